package ioctl

import "unsafe"

// Pointer is a __u64 field that holds an address in this process. The garbage
// collector sees it, so its target lives as long as the struct does.
type Pointer struct{ target unsafe.Pointer }

// PointerTo returns the address of target, which it makes the compiler put on the
// heap, where nothing moves.
func PointerTo[T any](target *T) Pointer { return escape(unsafe.Pointer(target)) }

// sink is never set. Escape analysis cannot know that.
var sink struct {
	open   bool
	target unsafe.Pointer
}

func escape(target unsafe.Pointer) Pointer {
	//nvrm:defensive The store never runs; it is there to make the compiler keep the target on the heap.
	if sink.open {
		sink.target = target
	}
	return Pointer{target}
}

// Address returns the pointer as an ioctl argument. The caller keeps p alive until
// the ioctl returns.
func (p Pointer) Address() uintptr { return uintptr(p.target) }

// BytesOf returns the memory of a struct, for the kernel to read or fill.
func BytesOf[T any](value *T) []byte {
	// Unlike unsafe.Slice this makes no code, and so the program holds no name for each instance.
	return (*[1 << 16]byte)(unsafe.Pointer(value))[:unsafe.Sizeof(*value):unsafe.Sizeof(*value)]
}
