package linux

import (
	"syscall"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

// DMABuf is the dma-buf of some memory, and the CPU's access to it.
type DMABuf struct {
	File
	Gate     *Gate
	Kept     *KeptAccess
	ReadOnly bool

	// These change under the lock of Kept.
	accessKept bool
	nextKept   *DMABuf
}

// KeptAccess lists the dma-bufs to which the CPU keeps access. All devices of a driver share
// one list, since one may wait for the fence of a frame that another has imported.
type KeptAccess struct {
	mu    lockorder.KeptAccess
	first *DMABuf // The buffers hold the links, so that nothing is allocated.
}

// syncArguments holds each combination of the flags at its own index. The kernel
// only reads them, so all calls share them and none allocates.
var syncArguments = [...]uint64{0, 1, 2, 3, 4, 5, 6, 7}

// Borrow takes a duplicate of a caller's descriptor.
func (b *DMABuf) Borrow(fd int) error {
	if err := CheckDescriptor(fd); err != nil {
		return err
	}
	twin, err := b.Gate.Dup(fd)
	b.Own(twin)
	return BlameDescriptor(err, fd, "is not open", syscall.EBADF)
}

// Mmap maps the first size bytes, for writing unless b is ReadOnly.
func (b *DMABuf) Mmap(size int) ([]byte, error) {
	access := sys.ReadWrite
	if b.ReadOnly {
		access = sys.ReadOnly
	}
	return b.Gate.Mmap(&b.File, size, access)
}

// MmapBorrowed is Mmap for what Borrow took from fd, which it blames for a refusal.
func (b *DMABuf) MmapBorrowed(fd, size int) ([]byte, error) {
	const notSupported = 524 // ENOTSUPP, which is meant to stay inside the kernel
	mapping, err := b.Mmap(size)
	err = BlameDescriptor(err, fd, "is read-only, so it must be imported as ReadOnly", syscall.EACCES)
	return mapping, BlameDescriptor(err, fd, "is a dma-buf that the CPU cannot map",
		syscall.EPERM, syscall.EINVAL, syscall.ENODEV, notSupported)
}

func (b *DMABuf) sync(flags int) error {
	flags |= ioctl.DMA_BUF_SYNC_READ
	if !b.ReadOnly {
		flags |= ioctl.DMA_BUF_SYNC_WRITE
	}
	return b.Gate.IoctlInPlace(&b.File, ioctl.SyncDMABuf, ioctl.PointerTo(&syncArguments[flags]))
}

func (b *DMABuf) beginAccess() error { return b.sync(0) }
func (b *DMABuf) endAccess() error   { return b.sync(ioctl.DMA_BUF_SYNC_END) }
func (b *DMABuf) renewAccess() error { return errs.First(b.endAccess(), b.beginAccess()) }

// Access is backend.Sharing's.
func (b *DMABuf) Access(caller backend.Caller, step backend.AccessStep) error {
	switch step {
	case backend.BeginAccess:
		return b.beginAccess()
	case backend.EndAccess:
		return b.endAccess()
	case backend.KeepAccess:
		return b.keepAccess(caller)
	}
	return errs.Bad("the step of the access is %d; it must be from 0 to %d", step, backend.KeepAccess)
}

func (b *DMABuf) keepAccess(caller backend.Caller) error {
	b.Kept.mu.Lock(&caller.Held)
	defer b.Kept.mu.Unlock(&caller.Held)
	if b.accessKept {
		return b.renewAccess()
	}
	if err := b.beginAccess(); err != nil {
		return err
	}
	b.accessKept, b.nextKept, b.Kept.first = true, b.Kept.first, b
	return nil
}

// Renew is backend.Sharing's RenewAccess.
func (k *KeptAccess) Renew(caller backend.Caller) (err error) {
	k.mu.Lock(&caller.Held)
	defer k.mu.Unlock(&caller.Held)
	for b := k.first; b != nil; b = b.nextKept {
		err = errs.First(err, b.renewAccess())
	}
	return err
}

// DropAccess ends the kept access, if there is one, as the memory is closed.
func (b *DMABuf) DropAccess(caller backend.Caller) error {
	if !b.accessKept {
		return nil
	}
	b.Kept.mu.Lock(&caller.Held)
	defer b.Kept.mu.Unlock(&caller.Held)
	link := &b.Kept.first
	for *link != b {
		link = &(*link).nextKept
	}
	*link, b.nextKept, b.accessKept = b.nextKept, nil, false
	return b.endAccess()
}
