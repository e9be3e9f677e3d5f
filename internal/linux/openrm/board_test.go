package openrm_test

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu"
	"github.com/nvrm-go/nvrm/internal/linux/openrm"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/sim/openrm/rmapi"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu"
)

// me is the caller of every test. It holds no lock.
var me backend.Caller

var (
	thor = machine.Config{Model: machine.AGXThor}
	card = machine.Config{Model: machine.H100}
)

// board is the simulated kernel behind a layer that can make it fail or lie.
type board struct {
	sys.System
	t       *testing.T
	kernel  *machine.Kernel
	latch   fatal.Latch
	options openrm.Options

	// fail fails system calls by their name, ioctl or path, and refuse classes, commands and ioctls.
	fail      map[string]syscall.Errno
	refuse    map[string]rmapi.Status
	intercept func(name string, releases bool) (syscall.Errno, rmapi.Status)
	answers   map[uint32]func(arg uintptr)
	stat      func(*sys.FileInfo)
	poll      func()            // runs after each
	instead   map[string]string // the paths that are opened in place of others
	mayLeak   bool
}

func newBoard(t *testing.T, config machine.Config) *board {
	b := &board{t: t, fail: map[string]syscall.Errno{}, refuse: map[string]rmapi.Status{}, answers: map[uint32]func(uintptr){}}
	config.Intercept = func(c machine.Call) syscall.Errno {
		if b.intercept != nil {
			errno, _ := b.intercept(c.Name, c.Releases)
			return errno
		}
		return max(b.fail[c.Name], b.fail[c.Request], b.fail[c.Path], b.fail[c.Name+" "+c.Path])
	}
	config.OpenRM.Refuse = func(name string) rmapi.Status {
		if b.intercept != nil {
			_, status := b.intercept(name, name == "NV_ESC_RM_FREE" || name == "NV_ESC_RM_UNMAP_MEMORY")
			return status
		}
		return b.refuse[name]
	}
	b.kernel = machine.New(config)
	b.System = b.kernel.System()
	t.Cleanup(func() {
		if !b.mayLeak {
			b.requireEmpty("at the end")
		}
		b.kernel.Close()
		b.kernel.Unmap()
	})
	return b
}

func (b *board) requireEmpty(when string) {
	usage := b.kernel.Usage()
	if usage.SystemCalls, usage.Doorbells = 0, 0; usage != (machine.Usage{}) {
		b.t.Fatalf("%s the board holds %+v", when, usage)
	}
}

func (b *board) Ioctl(fd int, request uint32, arg uintptr) error {
	err := b.System.Ioctl(fd, request, arg)
	if change := b.answers[request]; change != nil && err == nil {
		change(arg)
	}
	return err
}

func (b *board) Stat(path string) (sys.FileInfo, error) { return b.restat(b.System.Stat(path)) }
func (b *board) Fstat(fd int) (sys.FileInfo, error)     { return b.restat(b.System.Fstat(fd)) }

func (b *board) Poll(fd int, timeout time.Duration) (bool, error) {
	if b.poll != nil {
		defer b.poll()
	}
	return b.System.Poll(fd, timeout)
}

func (b *board) Open(path string, access sys.Access) (int, error) {
	return b.System.Open(cmp.Or(b.instead[path], path), access)
}

func (b *board) restat(info sys.FileInfo, err error) (sys.FileInfo, error) {
	if b.stat != nil {
		b.stat(&info)
	}
	return info, err
}

func (b *board) drivers() []linux.Driver { return []linux.Driver{nvgpu.New(), openrm.New(b.options)} }

func (b *board) session() backend.Session {
	return keep(b.t, must(linux.New(b, b.drivers()...).Open(me, &b.latch)))
}

func (b *board) open() backend.Device { return keep(b.t, must(b.session().OpenDevice(me, 0))) }

// backend gives the board to the public API, with the simulator's checks.
func (b *board) backend() nvrmgpu.Backend {
	observer := b.kernel.Hardware().Observer()
	return nvrmgpu.Backend(core.BackendOf(core.NewDomain(linux.New(b, b.drivers()...), &observer)))
}

// guard does what an entry point does with a fatal error.
func (b *board) guard(call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = b.latch.Trip(fatal.Recovered(value))
		}
	}()
	return call()
}

// lockDown leaves whatever is open behind, as lockdown does.
func (b *board) lockDown() { b.mayLeak = b.latch.Trip(errs.New(errs.FatalLogic, "a test")) != nil }

func must[T any](value T, err error) T { return testutil.Must(value, err) }

func second[T any](_ T, err error) error { return err }

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

type closer interface{ Close(backend.Caller) error }

// keep closes an object when the test ends.
func keep[T closer](t *testing.T, object T) T {
	t.Cleanup(func() {
		if err := object.Close(me); err != nil && !errors.Is(err, errs.Lockdown) {
			t.Error(err)
		}
	})
	return object
}

func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		t.Fatalf("got %v, want %q with %q", err, kind, words)
	}
}

// lane is a channel with all that it needs.
type lane struct {
	backend.Channel
	device backend.Device
	group  backend.Group
	space  backend.AddressSpace
	spec   backend.ChannelSpec
	status *backend.Status
}

func (b *board) lane() *lane {
	t, l := b.t, &lane{device: b.open()}
	l.space = keep(t, must(l.device.CreateAddressSpace(me)))
	l.spec = backend.ChannelSpec{
		Ring:   keep(t, must(l.device.CreateMemory(me, backend.MemorySpec{Size: 4096}))),
		Status: keep(t, must(l.device.CreateMemory(me, backend.MemorySpec{Size: 4096}))), StatusOffset: backend.StatusBytes, Entries: 8,
	}
	l.status = linux.StatusAt(l.spec.Status.Bytes(), l.spec.StatusOffset)
	l.group = keep(t, must(l.device.CreateGroup(me, backend.GroupSpec{})))
	l.Channel = keep(t, must(l.group.CreateChannel(me, l.space, l.spec)))
	return l
}
