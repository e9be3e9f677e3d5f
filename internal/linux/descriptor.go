package linux

import (
	"errors"
	"math"
	"sync/atomic"
	"syscall"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

// File owns one descriptor. Its zero value, like a closed one, holds -1, so a
// late call gets EBADF and never reaches a number that has been reused.
type File struct{ fdPlusOne atomic.Int32 }

// FD returns the descriptor, or -1.
func (f *File) FD() int { return int(f.fdPlusOne.Load()) - 1 }

// IsOpen reports whether the file holds a descriptor.
func (f *File) IsOpen() bool { return f.FD() >= 0 }

// Own takes a descriptor over.
func (f *File) Own(fd int) { f.fdPlusOne.Store(int32(fd) + 1) }

// Disown gives the descriptor away. It returns -1 if there was none.
func (f *File) Disown() int { return int(f.fdPlusOne.Swap(0)) - 1 }

// Adopt takes over a descriptor that an ioctl has made.
func (f *File) Adopt(fd int32, from ioctl.Request) error {
	if fd < 0 {
		return Nonsense("%s gave descriptor %d", from.Name, fd)
	}
	f.Own(int(fd))
	return nil
}

// Close closes a file. It does nothing to one that is not open.
func (g *Gate) Close(f *File) error {
	if fd := f.Disown(); fd >= 0 {
		return g.CloseFD(fd)
	}
	return nil
}

// CloseFD closes a descriptor that no File owns. It never retries, because Linux
// has released the descriptor even when close reports EINTR.
func (g *Gate) CloseFD(fd int) error {
	err := g.once(func() error { return g.system.Close(fd) })
	if err == syscall.EINTR {
		return nil
	}
	return g.FailedRelease(err, "close")
}

// Dup returns a close-on-exec copy of a dma-buf or sync_file descriptor, or -1.
func (g *Gate) Dup(fd int) (twin int, err error) {
	err = g.retry(func() (err error) {
		twin, err = g.system.Dup(fd)
		return err
	})
	if err != nil {
		return -1, g.Failed(err, "dup")
	}
	return twin, nil
}

// Fstat describes a file.
func (g *Gate) Fstat(f *File) (info sys.FileInfo, err error) {
	err = g.retry(func() (err error) {
		info, err = g.system.Fstat(f.FD())
		return err
	})
	return info, g.Failed(err, "fstat")
}

// TryRead reads from a file's current position.
func (g *Gate) TryRead(f *File, into []byte) (n int, err error) {
	err = g.retry(func() (err error) {
		n, err = g.system.Read(f.FD(), into)
		return err
	})
	return n, err
}

// TryWrite writes a few bytes, which a device takes whole or not at all.
func (g *Gate) TryWrite(f *File, text string) error {
	return g.retry(func() error {
		_, err := g.system.Write(f.FD(), []byte(text))
		return err
	})
}

// SyncFileStatus returns the status of a sync_file, as ioctl.SyncFileInfo defines
// it. The caller supplies the ioctl's argument, so that nothing is allocated.
func (g *Gate) SyncFileStatus(fd int, info *ioctl.SyncFileInfo) (int32, error) {
	var borrowed File
	borrowed.Own(fd)
	*info = ioctl.SyncFileInfo{}
	err := g.IoctlInPlace(&borrowed, ioctl.GetSyncFileInfo, ioctl.PointerTo(info))
	return info.Status, err
}

// fenceFailure stands in for fmt.Errorf, which would add 11 KiB to the safety build.
type fenceFailure struct {
	text  string
	cause error
}

func (f *fenceFailure) Error() string { return f.text + ": " + f.cause.Error() }
func (f *fenceFailure) Unwrap() error { return f.cause }

// FenceFailure returns why a sync_file that has signalled counts as failed, or nil. It
// takes the results of SyncFileStatus.
func FenceFailure(status int32, unknown error) error {
	switch {
	case unknown != nil:
		// Nobody can vouch for the work. Only the errno is kept as a cause, so
		// that the error has one kind.
		return &fenceFailure{"the status of its sync_file cannot be read", errs.First(errors.Unwrap(unknown), errs.Resource)}
	case status < 0:
		return &fenceFailure{"its sync_file has an error status", syscall.Errno(-int64(status))}
	}
	return nil
}

// CheckDescriptor refuses a caller's number that the kernel would cut to 32 bits.
func CheckDescriptor(fd int) error {
	if fd < 0 || fd > math.MaxInt32 {
		return errs.Bad("fd is %d; it must be from 0 to %d", fd, math.MaxInt32)
	}
	return nil
}

// BlameDescriptor turns an error with one of the errnos into a bad parameter that
// says what is wrong with the caller's descriptor. It returns any other as it is.
func BlameDescriptor(err error, fd int, problem string, errnos ...syscall.Errno) error {
	for _, errno := range errnos {
		if IsErrno(err, errno) {
			return errs.BadDescriptor(fd, errno, "%s", problem)
		}
	}
	return err
}
