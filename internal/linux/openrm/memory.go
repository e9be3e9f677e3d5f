package openrm

import (
	"os"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

var pageBytes = os.Getpagesize()

// The GPU's larger pages.
const bigPage, hugePage = 64 << 10, 2 << 20

// memory is a memory object, with the CPU's mapping of it.
type memory struct {
	device *device
	handle handle
	id     uint64
	size   int
	bytes  []byte // nil for GPUOnly memory
	// align is the size of the GPU's pages for video memory, and 0 for system memory.
	align int
	// mapping is the descriptor that maps the CPU's memory, unless that was imported.
	mapping linux.File
	exposed atomic.Bool

	// An import has these from the start. Otherwise the first ReadOnlyID or Export sets them.
	mu       lockorder.ReadOnlyHandle
	dmabuf   linux.DMABuf
	dmabufID uint64
}

func roundUp(size, unit int) int { return (size + unit - 1) &^ (unit - 1) }

func (d *device) newMemory() *memory {
	return &memory{device: d, dmabuf: linux.DMABuf{Gate: d.gate, Kept: &d.card.driver.kept}}
}

func (d *device) CreateMemory(_ backend.Caller, spec backend.MemorySpec) (backend.Memory, error) {
	m, err := d.allocate(spec)
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (d *device) allocate(spec backend.MemorySpec) (*memory, error) {
	err := linux.CheckMemorySpec(spec, addressEnd)
	if err != nil {
		return nil, err
	}
	m := d.newMemory()
	m.size = roundUp(spec.Size, pageBytes)
	switch spec.Placement {
	case backend.SystemCached:
		err = m.allocateMapped(abi.NVOS02_FLAGS_COHERENCY_CACHED)
	case backend.SystemWriteCombined:
		err = m.allocateMapped(abi.NVOS02_FLAGS_COHERENCY_WRITE_COMBINE)
	default:
		err = m.allocateGPUOnly()
	}
	if err != nil {
		return nil, errs.First(err, m.free())
	}
	// No dma-buf's inode number is as large.
	m.id = uint64(d.root)<<32 | uint64(m.handle)
	return m, nil
}

// allocateMapped makes system memory, in the call that also prepares a descriptor to map it.
func (m *memory) allocateMapped(coherency uint32) (err error) {
	d := m.device
	if err := d.gate.OpenNode(&m.mapping, controlNode, sys.ReadWrite); err != nil {
		return err
	}
	m.handle, err = d.withHandle(func(h handle) error {
		args := abi.AllocMemoryArgs{
			HRoot: d.root, HObjectParent: d.device, HObjectNew: h, HClass: abi.SystemMemory.Number,
			Flags: abi.NVOS02_FLAGS_PHYSICALITY_NONCONTIGUOUS | coherency, Limit: uint64(m.size - 1), FD: int32(m.mapping.FD()),
		}
		return d.call(&d.node, abi.AllocMemory, ioctl.BytesOf(&args), &args.Status, abi.SystemMemory)
	})
	if err == nil {
		m.bytes, err = d.gate.Mmap(&m.mapping, m.size, sys.ReadWrite)
	}
	return err
}

func (m *memory) allocateGPUOnly() (err error) {
	d := m.device
	// In system memory it is write-combined, so that no CPU cache holds a line of it.
	class, params := abi.SystemMemory, abi.MemoryParams{
		Attr: abi.NVOS32_ATTR_LOCATION_PCI | abi.NVOS32_ATTR_PHYSICALITY_NONCONTIGUOUS |
			abi.NVOS32_ATTR_PAGE_SIZE_4KB | abi.NVOS32_ATTR_COHERENCY_WRITE_COMBINE,
		Attr2: abi.NVOS32_ATTR2_GPU_CACHEABLE_YES,
	}
	if !d.info.Integrated {
		m.align = bigPage
		if m.size >= hugePage {
			m.align = hugePage
		}
		m.size = roundUp(m.size, m.align)
		class, params = abi.VideoMemory, abi.MemoryParams{
			Flags: abi.NVOS32_ALLOC_FLAGS_IGNORE_BANK_PLACEMENT | abi.NVOS32_ALLOC_FLAGS_ALIGNMENT_FORCE |
				abi.NVOS32_ALLOC_FLAGS_MEMORY_HANDLE_PROVIDED | abi.NVOS32_ALLOC_FLAGS_MAP_NOT_REQUIRED |
				abi.NVOS32_ALLOC_FLAGS_PERSISTENT_VIDMEM,
			Attr: abi.NVOS32_ATTR_PHYSICALITY_ALLOW_NONCONTIGUOUS, Alignment: uint64(m.align),
		}
	}
	params.Owner, params.Size = d.root, uint64(m.size)
	m.handle, err = d.alloc(d.device, class, ioctl.BytesOf(&params))
	return err
}

func (m *memory) ID() uint64    { return m.id }
func (m *memory) Size() int     { return m.size }
func (m *memory) Bytes() []byte { return m.bytes }
func (m *memory) Expose()       { m.exposed.Store(true) }

func (m *memory) isVideo() bool { return m.align != 0 }

func errGPUOnly() error { return errs.Bad("the memory is GPUOnly, so the CPU cannot map it") }

func (m *memory) MapView(backend.Caller) ([]byte, error) {
	switch {
	case m.bytes == nil:
		return nil, errGPUOnly()
	case m.mapping.IsOpen():
		return m.device.gate.Mmap(&m.mapping, m.size, sys.ReadWrite)
	}
	return m.dmabuf.Mmap(m.size)
}

// OpenMapping gives a descriptor of the control node. That reaches no GPU without one of the
// GPU's own node, and no client that was made through another descriptor.
func (m *memory) OpenMapping(backend.Caller) (int, error) {
	switch {
	case m.bytes == nil:
		return -1, errGPUOnly()
	case m.mapping.IsOpen():
		return m.device.gate.Dup(m.mapping.FD())
	}
	return m.device.gate.Dup(m.dmabuf.FD())
}

func (m *memory) Revoke(_ backend.Caller, pages []byte) error { return m.device.gate.Revoke(pages) }

func (m *memory) Close(caller backend.Caller) error {
	return errs.First(m.dmabuf.DropAccess(caller), m.free())
}

func (m *memory) free() error {
	d := m.device
	unmapped := d.gate.EndMapping(m.bytes, m.exposed.Load())
	return errs.First(unmapped, d.gate.Close(&m.mapping), d.gate.Close(&m.dmabuf.File), d.free(&m.handle))
}
