package linux

import (
	"errors"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

// maxAttempts bounds how often a system call is made while it gives EINTR.
const maxAttempts = 8

// Gate is a driver's only way to the kernel.
//
// Most of its methods return an *errs.Error. Those whose names start with Try
// return the bare errno, or the lockdown error, for callers that expect an errno
// and must not allocate. Such a caller passes what it does not handle itself to
// [Gate.Failed] or [Gate.FailedRelease].
type Gate struct {
	system sys.System
	latch  *fatal.Latch
	// gpuIsLost is nil in a gate that serves no particular GPU.
	gpuIsLost func(failure error) bool
	groupName func(id uint32) string
}

func newGate(system sys.System, latch *fatal.Latch) *Gate {
	return &Gate{system: system, latch: latch, groupName: usualGroupName}
}

// NewLoneGate returns a gate for a tool that works outside any session, so nothing locks it down.
func NewLoneGate(system sys.System) *Gate { return newGate(system, new(fatal.Latch)) }

// ForGPU returns a gate for the system calls of one GPU. It shows each errno
// that it reports to isLost, which says whether that GPU is gone for good.
func (g *Gate) ForGPU(isLost func(failure error) bool) *Gate {
	own := *g
	own.gpuIsLost = isLost
	return &own
}

// Err returns an error of kind errs.Lockdown once the domain is locked down.
func (g *Gate) Err() error { return g.latch.Err() }

// once makes a system call unless the domain is locked down.
func (g *Gate) once(call func() error) error {
	if err := g.latch.Err(); err != nil {
		return err
	}
	return call()
}

// retry is once, except that it repeats an interrupted system call.
func (g *Gate) retry(call func() error) error {
	err := g.once(call)
	for attempt := 1; attempt < maxAttempts && err == syscall.EINTR; attempt++ {
		err = g.once(call)
	}
	return err
}

// needsNoReport reports whether err is nil or already one of the library's errors.
func needsNoReport(err error) bool {
	_, ours := err.(*errs.Error)
	return err == nil || ours
}

func (g *Gate) lost(failure error) bool { return g.gpuIsLost != nil && g.gpuIsLost(failure) }

// Failed reports the result of a system call that may fail in a correct program.
func (g *Gate) Failed(err error, what string) error {
	if needsNoReport(err) {
		return err
	}
	kind := errs.Resource
	switch err {
	case syscall.ENOMEM:
		kind = errs.InsufficientMemory
	case syscall.EMFILE:
		what += " (raise the limit on open files, ulimit -n)"
	}
	report := errs.Wrap(kind, err, "%s", what)
	if g.lost(err) {
		return errs.WithDeviceLost(report)
	}
	return report
}

// FailedRelease reports the result of a system call that frees something, and
// so cannot fail in a correct program.
func (g *Gate) FailedRelease(err error, what string) error {
	switch {
	case needsNoReport(err):
		return err
	case !g.lost(err):
		return fatal.OS(err, "%s", what)
	case err == syscall.ENODEV:
		// The kernel refuses all work for a lost GPU, and frees what is left
		// when the last descriptor is closed.
		return nil
	}
	return g.Failed(err, what)
}

// Nonsense reports an answer that no sound kernel or GPU gives.
func Nonsense(format string, args ...any) error {
	return errs.New(errs.Hardware, format, args...)
}

// IsErrno reports whether err is, or wraps, one of the errnos.
func IsErrno(err error, errnos ...syscall.Errno) bool {
	for _, errno := range errnos {
		if errors.Is(err, errno) {
			return true
		}
	}
	return false
}

// Ioctl makes an ioctl that may fail in a correct program. args is [ioctl.BytesOf] its argument.
func (g *Gate) Ioctl(f *File, request ioctl.Request, args []byte) error {
	return g.Failed(g.TryIoctl(f, request, args), request.Name)
}

// TryIoctl gives the kernel a copy of args, and copies the answer back. So the caller's
// struct stays on its stack, and the program needs no description of each such type for the heap.
func (g *Gate) TryIoctl(f *File, request ioctl.Request, args []byte) error {
	own := slices.Clone(args)
	err := g.TryIoctlInPlace(f, request, ioctl.PointerTo(&own[0]))
	copy(args, own)
	return err
}

// IoctlInPlace is Ioctl for a caller that must not allocate, and so passes memory that it keeps.
func (g *Gate) IoctlInPlace(f *File, request ioctl.Request, arg ioctl.Pointer) error {
	return g.Failed(g.TryIoctlInPlace(f, request, arg), request.Name)
}

// TryIoctlInPlace is to IoctlInPlace as TryIoctl is to Ioctl.
func (g *Gate) TryIoctlInPlace(f *File, request ioctl.Request, arg ioctl.Pointer) error {
	err := g.TryIoctlValue(f, request, arg.Address())
	runtime.KeepAlive(arg)
	return err
}

// TryIoctlValue makes an ioctl whose argument is a plain number.
func (g *Gate) TryIoctlValue(f *File, request ioctl.Request, value uintptr) error {
	return g.retry(func() error { return g.system.Ioctl(f.FD(), request.Number, value) })
}

// TrySleepingIoctl makes an ioctl that sleeps. It returns EINTR at once, because
// another attempt would start the whole timeout again.
func (g *Gate) TrySleepingIoctl(f *File, request ioctl.Request, arg ioctl.Pointer) error {
	err := g.once(func() error { return g.system.Ioctl(f.FD(), request.Number, arg.Address()) })
	runtime.KeepAlive(arg)
	return err
}

// Mmap maps the first size bytes of a file.
func (g *Gate) Mmap(f *File, size int, access sys.Access) (mapping []byte, err error) {
	err = g.retry(func() (err error) {
		mapping, err = g.system.Mmap(f.FD(), size, access)
		return err
	})
	return mapping, g.Failed(err, "mmap")
}

// Munmap ends a whole mapping. It does nothing to a nil one.
func (g *Gate) Munmap(mapping []byte) error {
	if mapping == nil {
		return nil
	}
	return g.FailedRelease(g.retry(func() error { return g.system.Munmap(mapping) }), "munmap")
}

// Revoke ends whole pages of a mapping, and keeps their addresses out of use.
func (g *Gate) Revoke(pages []byte) error {
	return g.FailedRelease(g.retry(func() error { return g.system.Revoke(pages) }), "mmap over a freed mapping")
}

// EndMapping ends a mapping, which may be nil. If the application was given a slice of it,
// its addresses stay out of use, so that a stale slice reaches no later buffer.
func (g *Gate) EndMapping(mapping []byte, exposed bool) error {
	if exposed && mapping != nil {
		return g.Revoke(mapping)
	}
	return g.Munmap(mapping)
}

// Poll waits until a file is readable. It returns early when it is interrupted,
// as every sleep may.
func (g *Gate) Poll(f *File, timeout time.Duration) (ready bool, err error) {
	err = g.once(func() (err error) {
		ready, err = g.system.Poll(f.FD(), timeout)
		return err
	})
	if err == syscall.EINTR {
		return false, nil
	}
	return ready, g.Failed(err, "poll")
}

// Ring stores a channel's put index and rings its doorbell; see sys.System.
func (g *Gate) Ring(gpPut *uint32, put uint32, doorbell *uint32, token uint32) error {
	if tags.Safety && g.latch.Err() != nil { // The constant lets the standard build inline this.
		return g.latch.Err()
	}
	g.system.Ring(gpPut, put, doorbell, token)
	return nil
}
