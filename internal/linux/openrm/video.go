package openrm

import (
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

const (
	// maxWindow bounds one mapping through BAR1, which may have only 256 MiB for all processes.
	maxWindow = 8 << 20
	wordBytes = 8
)

func (m *memory) Write(_ backend.Caller, offset, size int, from backend.Memory) (err error) {
	var source []byte
	if from != nil {
		source = from.Bytes()
	}
	switch {
	case !m.isVideo():
		return errs.Bad("the memory is not video memory")
	case offset < 0 || offset%wordBytes != 0 || size < 0 || size > m.size-offset:
		return errs.Bad("the offset is %d and the size %d; the offset must be a multiple of %d, and both lie within %d bytes",
			offset, size, wordBytes, m.size)
	case from != nil && len(source) < size:
		return errs.Bad("the size is %d; the CPU has only %d bytes of the source", size, len(source))
	}
	for end := offset + size; offset < end && err == nil; {
		first := offset &^ (pageBytes - 1)
		part := min(end, first+maxWindow) - offset
		var w window
		if err = m.openWindow(&w, first, roundUp(offset-first+part, pageBytes)); err == nil {
			store(w.bytes[offset-first:], part, source)
		}
		err = errs.First(err, m.closeWindow(&w))
		offset, source = offset+part, source[min(part, len(source)):]
	}
	return err
}

// store writes size bytes from source, or zeros if it is empty. Some CPUs allow only aligned
// stores to a device, which rules out copy and clear.
func store(device []byte, size int, source []byte) {
	var value uint64
	at := 0
	for ; at+wordBytes <= size; at += wordBytes {
		if len(source) > 0 {
			value = *linux.LongAt(source, at)
		}
		*linux.LongAt(device, at) = value
	}
	for ; at < size; at++ {
		if len(source) > 0 {
			value = uint64(source[at])
		}
		device[at] = byte(value)
	}
	// The bus lets no read pass a write, so once this has returned the card has them all.
	sys.Barrier()
	atomic.LoadUint64(linux.LongAt(device, 0))
}

// openWindow maps whole pages of video memory. closeWindow follows, whatever the result.
func (m *memory) openWindow(w *window, offset, size int) error {
	d := m.device
	return d.mapForCPU(w, d.card.node, sys.ReadWrite, abi.MapMemoryArgs{
		HDevice: d.device, HMemory: m.handle, Offset: uint64(offset), Length: uint64(size), Flags: abi.NVOS33_FLAGS_MAPPING_REFLECTED,
	})
}

func (m *memory) closeWindow(w *window) error {
	d := m.device
	if w.cookie == 0 {
		return nil
	}
	args := abi.UnmapMemoryArgs{HClient: d.root, HDevice: d.device, HMemory: m.handle, PLinearAddress: w.cookie}
	return errs.First(d.gate.Munmap(w.bytes), d.release(abi.UnmapMemory, ioctl.BytesOf(&args), &args.Status))
}
