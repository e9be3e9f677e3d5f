package nvgpu

import (
	"errors"
	"syscall"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

// sharing exchanges memory as dma-bufs.
//
// nvmap gives an allocation up to two dma-bufs: a writable one, and a read-only
// one that it makes on demand and drops with its last handle or descriptor. A
// foreign dma-buf, which is one that another driver made, has no read-only twin.
type sharing struct{ device *device }

func (s *sharing) Import(_ backend.Caller, fd int, readOnly bool) (backend.Memory, error) {
	m := s.device.newMemory()
	m.dmabuf.ReadOnly, m.imported = readOnly, true
	if err := m.wrap(fd); err != nil {
		return nil, errs.First(err, m.free())
	}
	return m, nil
}

func (m *memory) wrap(fd int) error {
	d := m.device
	err := m.dmabuf.Borrow(fd)
	if err != nil {
		return err
	}
	args := abi.HandleFDArgs{FD: int32(m.dmabuf.FD())}
	if err := d.gate.Ioctl(&d.nvmap, abi.FromFD, ioctl.BytesOf(&args)); err != nil {
		return linux.BlameDescriptor(err, fd, "is not a dma-buf", syscall.EINVAL, syscall.EBADF)
	}
	m.handle = args.Handle
	if err := m.measure(1); err != nil {
		return err
	}
	m.bytes, err = m.dmabuf.MmapBorrowed(fd, m.size)
	return err
}

func (*sharing) Access(caller backend.Caller, mem backend.Memory, step backend.AccessStep) error {
	return mem.(*memory).dmabuf.Access(caller, step)
}

func (s *sharing) RenewAccess(caller backend.Caller) error { return s.device.kept.Renew(caller) }

func (*sharing) Export(_ backend.Caller, mem backend.Memory, readOnly bool) (int, error) {
	m := mem.(*memory)
	switch {
	case readOnly:
		return m.exportReadOnly()
	case m.dmabuf.ReadOnly:
		return -1, errs.Bad("the memory was imported read-only, so it can only be exported read-only")
	}
	return m.device.gate.Dup(m.dmabuf.FD())
}

func (s *sharing) CloseExport(_ backend.Caller, fd int) error { return s.device.gate.CloseFD(fd) }

func (m *memory) exportReadOnly() (int, error) {
	d := m.device
	handle, err := m.newReadOnlyHandle()
	if err != nil {
		return -1, err
	}
	var dmabuf linux.File
	err = errs.First(d.openDMABuf(&dmabuf, handle), d.freeHandle(handle))
	if err == nil && m.imported {
		err = d.refuseWritable(&dmabuf)
	}
	if err != nil {
		return -1, errs.First(err, d.gate.Close(&dmabuf))
	}
	return dmabuf.Disown(), nil
}

// newReadOnlyHandle returns a handle that the caller frees. Where the kernel
// refuses a foreign dma-buf, the error is of kind errs.NotSupported.
func (m *memory) newReadOnlyHandle() (uint32, error) {
	d := m.device
	args := abi.DupHandleArgs{Handle: m.handle, AccessFlags: abi.HANDLE_RO}
	err := d.gate.Ioctl(&d.nvmap, abi.DupHandle, ioctl.BytesOf(&args))
	if m.imported && linux.IsErrno(err, syscall.EINVAL) {
		return 0, errForeign()
	}
	return args.DupHandle, err
}

func errForeign() error {
	return errs.New(errs.NotSupported, "only nvmap's own dma-bufs can be made read-only")
}

// refuseWritable catches release 35, which answers a request for a read-only
// handle to a foreign dma-buf with a plain duplicate.
func (d *device) refuseWritable(dmabuf *linux.File) error {
	page, err := d.gate.Mmap(dmabuf, pageBytes, sys.ReadWrite)
	if linux.IsErrno(err, syscall.EACCES, syscall.EPERM) {
		return nil
	}
	return errs.First(err, d.gate.Munmap(page), errForeign())
}

func (*sharing) ReadOnlyID(caller backend.Caller, mem backend.Memory) (uint64, error) {
	m := mem.(*memory)
	m.mu.Lock(&caller.Held)
	defer m.mu.Unlock(&caller.Held)
	if m.readOnlyID != 0 {
		return m.readOnlyID, nil
	}
	handle, err := m.newReadOnlyHandle()
	if errors.Is(err, errs.NotSupported) {
		m.readOnlyID = m.id
		return m.id, nil
	}
	if err != nil {
		return 0, err
	}
	id, err := m.device.inodeOf(handle)
	if err != nil {
		return 0, errs.First(err, m.device.freeHandle(handle))
	}
	// The handle keeps the read-only dma-buf alive, and with it its inode number.
	m.readOnlyHandle, m.readOnlyID = handle, id
	return id, nil
}

// inodeOf returns the inode number of a handle's dma-buf.
func (d *device) inodeOf(handle uint32) (uint64, error) {
	var dmabuf linux.File
	var info sys.FileInfo
	err := d.openDMABuf(&dmabuf, handle)
	if err == nil {
		info, err = d.gate.Fstat(&dmabuf)
	}
	return info.Inode, errs.First(err, d.gate.Close(&dmabuf))
}
