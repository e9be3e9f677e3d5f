package openrm

import (
	"errors"
	"math"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
)

// sharing exchanges memory as dma-bufs. Each export would make a new dma-buf, with
// another identity, so memory keeps its first and hands out duplicates.
type sharing struct{ device *device }

func (s *sharing) Import(_ backend.Caller, fd int, readOnly bool) (backend.Memory, error) {
	m := s.device.newMemory()
	m.dmabuf.ReadOnly = readOnly
	if err := m.wrap(fd); err != nil {
		return nil, errs.First(err, m.free())
	}
	return m, nil
}

func (m *memory) wrap(fd int) error {
	d := m.device
	if err := m.dmabuf.Borrow(fd); err != nil {
		return err
	}
	info, err := d.gate.Fstat(&m.dmabuf.File)
	switch {
	case err != nil:
		return err
	case info.Size <= 0:
		return errs.BadDescriptor(fd, nil, "is not a dma-buf")
	case info.Size > math.MaxUint32:
		return errs.BadDescriptor(fd, nil, "has %d bytes; OpenRM imports at most %d", info.Size, uint32(math.MaxUint32))
	}
	m.id, m.dmabufID, m.size = info.Inode, info.Inode, int(info.Size)
	params := abi.OSDescriptorParams{
		Attr:       abi.NVOS32_ATTR_LOCATION_PCI | abi.NVOS32_ATTR_PHYSICALITY_NONCONTIGUOUS | abi.NVOS32_ATTR_COHERENCY_CACHED,
		Descriptor: uint64(m.dmabuf.FD()), DescriptorType: abi.NVOS32_DESCRIPTOR_TYPE_OS_FILE_HANDLE, Limit: uint64(m.size - 1),
	}
	if m.dmabuf.ReadOnly {
		params.Attr2 = abi.NVOS32_ATTR2_PROTECTION_USER_READ_ONLY | abi.NVOS32_ATTR2_PROTECTION_DEVICE_READ_ONLY
	}
	m.handle, err = d.alloc(d.device, abi.OSDescriptor, ioctl.BytesOf(&params))
	if errors.Is(err, abi.NV_ERR_OPERATING_SYSTEM) {
		return errs.BadDescriptor(fd, abi.NV_ERR_OPERATING_SYSTEM, "is not a dma-buf, or is one that the GPU cannot reach")
	}
	if err == nil {
		m.bytes, err = m.dmabuf.MmapBorrowed(fd, m.size)
	}
	return err
}

func (s *sharing) Export(caller backend.Caller, mem backend.Memory, readOnly bool) (int, error) {
	m := mem.(*memory)
	switch {
	case readOnly:
		return -1, errs.New(errs.NotSupported, "the OpenRM kernel driver makes no read-only dma-bufs")
	case m.dmabuf.ReadOnly:
		return -1, errs.Bad("the memory was imported read-only, so it can only be exported read-only")
	}
	if _, err := s.ReadOnlyID(caller, m); err != nil {
		return -1, err
	}
	return s.device.gate.Dup(m.dmabuf.FD())
}

// ReadOnlyID gives the ID of every import of mem, read-only or not.
func (*sharing) ReadOnlyID(caller backend.Caller, mem backend.Memory) (uint64, error) {
	m := mem.(*memory)
	m.mu.Lock(&caller.Held)
	defer m.mu.Unlock(&caller.Held)
	if m.dmabuf.IsOpen() {
		return m.dmabufID, nil
	}
	d := m.device
	if !d.info.Integrated && !m.isVideo() {
		return 0, errs.New(errs.NotSupported,
			"on a card the OpenRM kernel driver makes dma-bufs only of video memory, such as a Dedicated GPUOnly buffer")
	}
	args := &abi.ExportArgs{FD: -1, HClient: d.root, TotalObjects: 1, NumObjects: 1, TotalSize: uint64(m.size)}
	args.Handles[0], args.Sizes[0] = m.handle, uint64(m.size)
	if m.bytes != nil {
		args.BAllowMmap = 1
	}
	if err := d.call(&d.node, abi.ExportDMABuf, ioctl.BytesOf(args), &args.Status, ioctl.Request{}); err != nil {
		return 0, err
	}
	if err := m.dmabuf.Adopt(args.FD, abi.ExportDMABuf); err != nil {
		return 0, err
	}
	info, err := d.gate.Fstat(&m.dmabuf.File)
	if err != nil {
		return 0, errs.First(err, d.gate.Close(&m.dmabuf.File))
	}
	m.dmabufID = info.Inode
	return m.dmabufID, nil
}

func (s *sharing) CloseExport(_ backend.Caller, fd int) error { return s.device.gate.CloseFD(fd) }

func (*sharing) Access(caller backend.Caller, mem backend.Memory, step backend.AccessStep) error {
	return mem.(*memory).dmabuf.Access(caller, step)
}

func (s *sharing) RenewAccess(caller backend.Caller) error {
	return s.device.card.driver.kept.Renew(caller)
}
