package nvgpu

import (
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

// allocationTag marks our allocations in nvmap's accounts. Without one, the
// kernel logs a warning.
const allocationTag = 0x0900 << 16

// memory is an nvmap handle, its dma-buf and the CPU's mapping of that.
type memory struct {
	device *device
	handle uint32 // opaque; 0 is none
	dmabuf linux.DMABuf
	id     uint64 // the dma-buf's inode number
	size   int
	bytes  []byte // nil for GPUOnly memory

	imported bool
	exposed  atomic.Bool

	// The first ReadOnlyID sets these.
	mu             lockorder.ReadOnlyHandle
	readOnlyHandle uint32
	readOnlyID     uint64
}

func (d *device) newMemory() *memory {
	return &memory{device: d, dmabuf: linux.DMABuf{Gate: d.gate, Kept: d.kept}}
}

func (d *device) CreateMemory(_ backend.Caller, spec backend.MemorySpec) (backend.Memory, error) {
	m, err := d.allocate(spec)
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (d *device) allocate(spec backend.MemorySpec) (*memory, error) {
	// No address space could map more, and nvmap's own rounding stays clear of overflow.
	if err := linux.CheckMemorySpec(spec, addressEnd); err != nil {
		return nil, err
	}
	if spec.Placement == backend.SystemCached && !d.supports(abi.FLAGS_SUPPORT_IO_COHERENCE) {
		return nil, errs.New(errs.NotSupported, "%s does not see the CPU's caches (no I/O coherence)", d.info.Name)
	}
	m := d.newMemory()
	if err := m.allocate(spec); err != nil {
		return nil, errs.First(err, m.free())
	}
	return m, nil
}

func (m *memory) allocate(spec backend.MemorySpec) error {
	d := m.device
	create := abi.Create64Args{Size64: uint64(spec.Size+pageBytes-1) &^ (pageBytes - 1)}
	if err := d.gate.Ioctl(&d.nvmap, abi.Create64, ioctl.BytesOf(&create)); err != nil {
		return err
	}
	m.handle = uint32(create.Size64) // The handle comes back in the low half of the size.

	// GPUOnly memory is write-combined too, so that no CPU cache holds a line of it.
	cacheMode := uint32(abi.HANDLE_WRITE_COMBINE)
	if spec.Placement == backend.SystemCached {
		cacheMode = abi.HANDLE_INNER_CACHEABLE
	}
	const anyNode = -1
	alloc := abi.AllocArgs{
		Handle:   m.handle,
		HeapMask: abi.HEAP_IOVMM,
		Flags:    allocationTag | cacheMode,
		Align:    pageBytes,
		NUMANID:  anyNode,
	}
	if err := d.gate.Ioctl(&d.nvmap, d.release.Alloc, ioctl.BytesOf(&alloc)); err != nil {
		return err
	}
	if err := d.openDMABuf(&m.dmabuf.File, m.handle); err != nil {
		return err
	}
	if err := m.measure(spec.Size); err != nil {
		return err
	}
	if spec.Placement == backend.GPUOnly {
		return nil
	}
	var err error
	m.bytes, err = m.dmabuf.Mmap(m.size)
	return err
}

// openDMABuf makes a new dma-buf descriptor for a handle.
func (d *device) openDMABuf(dmabuf *linux.File, handle uint32) error {
	args := abi.HandleFDArgs{Handle: handle}
	if err := d.gate.Ioctl(&d.nvmap, abi.GetFD, ioctl.BytesOf(&args)); err != nil {
		return err
	}
	if args.FD != 0 {
		return dmabuf.Adopt(args.FD, abi.GetFD)
	}
	// The process has closed its standard input, and nvgpu takes descriptor 0 for "none".
	twin, err := d.gate.Dup(0)
	dmabuf.Own(twin)
	return errs.First(err, d.gate.CloseFD(0))
}

// freeHandle releases a handle, which is the ioctl's argument and not behind a pointer.
func (d *device) freeHandle(handle uint32) error {
	if handle == 0 {
		return nil
	}
	return d.gate.FailedRelease(d.gate.TryIoctlValue(&d.nvmap, abi.Free, uintptr(handle)), abi.Free.Name)
}

// measure learns the dma-buf's identity and its size, which the kernel has
// rounded up to its own pages.
func (m *memory) measure(atLeast int) error {
	info, err := m.device.gate.Fstat(&m.dmabuf.File)
	if err != nil {
		return err
	}
	if info.Size < int64(atLeast) {
		return linux.Nonsense("the dma-buf has %d bytes, fewer than %d", info.Size, atLeast)
	}
	m.id, m.size = info.Inode, int(info.Size)
	return nil
}

func (m *memory) ID() uint64    { return m.id }
func (m *memory) Size() int     { return m.size }
func (m *memory) Bytes() []byte { return m.bytes }
func (m *memory) Expose()       { m.exposed.Store(true) }

func (m *memory) MapView(backend.Caller) ([]byte, error) {
	if m.bytes == nil {
		return nil, errs.Bad("the memory is GPUOnly, so the CPU cannot map it")
	}
	return m.dmabuf.Mmap(m.size)
}

func (m *memory) Revoke(_ backend.Caller, pages []byte) error { return m.device.gate.Revoke(pages) }

func (m *memory) Close(caller backend.Caller) error {
	return errs.First(m.dmabuf.DropAccess(caller), m.free())
}

func (m *memory) free() error {
	d := m.device
	unmapped := d.gate.EndMapping(m.bytes, m.exposed.Load())
	return errs.First(unmapped, d.gate.Close(&m.dmabuf.File), d.freeHandle(m.readOnlyHandle), d.freeHandle(m.handle))
}
