package kernel

import (
	"encoding/binary"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Read fails, and does not crash, on memory that is not mapped.
func (Self) Read(address uint64, into []byte) bool {
	return address != 0 && GuardedCopy(into, bytesAt(address, len(into))) || len(into) == 0
}

// Write fails, and does not crash, on memory that is not mapped or not writable.
func (Self) Write(address uint64, from []byte) bool {
	return address != 0 && GuardedCopy(bytesAt(address, len(from)), from) || len(from) == 0
}

// bytesAt is the caller's memory, which may not exist. Addresses that no
// process can have give nil.
//
//go:nocheckptr
func bytesAt(address uint64, size int) []byte {
	if address < 4096 || address >= 1<<48 {
		return nil
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), size)
}

// GuardedCopy copies between slices of one length. A memory fault is a failure, and no crash.
func GuardedCopy(to, from []byte) (ok bool) {
	before := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(before)
		_ = recover() // ok is still false
	}()
	copy(to, from)
	return len(to) == len(from)
}

// BytesOf is the memory of a value that holds no Go pointer.
func BytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// SliceBytes is the memory of values that hold no Go pointer.
func SliceBytes[T any](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}

// ViewAs is the T at the start of memory, which must be aligned for it.
func ViewAs[T any](memory []byte) *T {
	var one T
	return (*T)(unsafe.Pointer(unsafe.SliceData(memory[:unsafe.Sizeof(one)])))
}

// LoadWord reads a word that the program may be writing. It is atomic if the word is aligned.
func LoadWord(memory []byte) uint32 {
	if addressOf(memory)%4 != 0 {
		return binary.LittleEndian.Uint32(memory)
	}
	return atomic.LoadUint32(ViewAs[uint32](memory))
}

// StoreWord writes a word that the program may be reading. It is atomic if the word is aligned.
func StoreWord(memory []byte, value uint32) {
	if addressOf(memory)%4 != 0 {
		binary.LittleEndian.PutUint32(memory, value)
		return
	}
	atomic.StoreUint32(ViewAs[uint32](memory), value)
}

func addressOf(memory []byte) uint64 {
	return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(memory))))
}

// wordAfter reads the word that follows *word in a mapped page.
//
//go:nocheckptr
func wordAfter(word *uint32) uint32 { return *(*uint32)(unsafe.Add(unsafe.Pointer(word), 4)) }

// mapPages maps the start of a file, shared.
func mapPages(fd, size, protection int) ([]byte, syscall.Errno) {
	// Linux reserves nothing for such a mapping, but without the flag QEMU refuses one that is larger than the host's memory.
	start, err := unix.MmapPtr(fd, 0, nil, uintptr(size), protection, unix.MAP_SHARED|unix.MAP_NORESERVE)
	if err != nil {
		return nil, errnoOf(err)
	}
	return unsafe.Slice((*byte)(start), size), 0
}

// replaceWithZeros puts private zero pages in a mapping's place.
func replaceWithZeros(memory []byte) syscall.Errno {
	const protection = unix.PROT_READ | unix.PROT_WRITE
	const flags = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_NORESERVE | unix.MAP_FIXED
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(unsafe.SliceData(memory)), uintptr(len(memory)), protection, flags)
	return errnoOf(err)
}

// replacePages puts the pages of a file, from an offset, in the place of some that are mapped.
func replacePages(memory []byte, fd int, offset uint64, protection int) syscall.Errno {
	const flags = unix.MAP_SHARED | unix.MAP_FIXED
	_, err := unix.MmapPtr(fd, int64(offset), unsafe.Pointer(unsafe.SliceData(memory)), uintptr(len(memory)), protection, flags)
	return errnoOf(err)
}

func unmapPages(memory []byte) {
	if memory != nil {
		// It fails only for a range that mapPages did not return.
		_ = unix.MunmapPtr(unsafe.Pointer(unsafe.SliceData(memory)), uintptr(len(memory)))
	}
}
