package nvgpu_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

const (
	control = "/dev/nvgpu/igpu0/ctrl"
	// firstTextFD is above any descriptor of the process or the simulated kernel.
	firstTextFD = 1<<31 - 2
)

// me is the caller of every test. It holds no lock.
var me backend.Caller

// board is the simulated kernel behind a layer that can make it lie.
type board struct {
	sys.System
	t      *testing.T
	kernel *machine.Kernel
	latch  fatal.Latch
	driver backend.Driver

	// fail fails calls, by the name of the call or ioctl, by "call path", or by path.
	fail      map[string]syscall.Errno
	intercept func(machine.Call) syscall.Errno
	// before and answers run around an ioctl, by its number, outside the kernel's lock.
	before  map[uint32]func()
	answers map[uint32]func(arg uintptr)
	// files are added or replaced, and aliases stand for other paths.
	files, aliases         map[string]string
	strays                 []string // are listed in every directory
	stats                  map[string]sys.FileInfo
	unread                 string // of the one text file that is open
	shrink                 bool   // every dma-buf seems empty
	duplicatesStayWritable bool
	mayLeak                bool
}

func newBoard(t *testing.T, config machine.Config) *board {
	b := &board{
		t: t, fail: map[string]syscall.Errno{}, before: map[uint32]func(){}, answers: map[uint32]func(uintptr){},
		files: map[string]string{}, aliases: map[string]string{}, stats: map[string]sys.FileInfo{},
	}
	config.Intercept = func(c machine.Call) syscall.Errno {
		if b.intercept != nil {
			return b.intercept(c)
		}
		return max(b.fail[c.Name], b.fail[c.Request], b.fail[c.Path], b.fail[c.Name+" "+c.Path])
	}
	b.kernel = machine.New(config)
	b.System = b.kernel.System()
	b.driver = linux.New(b, nvgpu.New())
	t.Cleanup(func() {
		if held := b.held(); held != "" && !b.mayLeak {
			t.Errorf("left behind: %s", held)
		}
		b.kernel.Close()
		b.kernel.Unmap()
	})
	return b
}

// held describes what is still open, or is empty.
func (b *board) held() string {
	usage := b.kernel.Usage()
	usage.SystemCalls, usage.Doorbells = 0, 0
	if usage == (machine.Usage{}) {
		return ""
	}
	return fmt.Sprintf("%+v", usage)
}

func (b *board) Ioctl(fd int, request uint32, arg uintptr) error {
	if request == abi.DupHandle.Number && b.duplicatesStayWritable {
		argument[abi.DupHandleArgs](arg).AccessFlags = 0
	}
	if before := b.before[request]; before != nil {
		before()
	}
	err := b.System.Ioctl(fd, request, arg)
	if change := b.answers[request]; change != nil && err == nil {
		change(arg)
	}
	return err
}

func (b *board) Open(path string, access sys.Access) (int, error) {
	if text, ok := b.files[path]; ok {
		b.unread = text
		return firstTextFD, nil
	}
	return b.System.Open(b.resolve(path), access)
}

func (b *board) resolve(path string) string {
	if target, ok := b.aliases[path]; ok {
		return target
	}
	return path
}

func (b *board) Stat(path string) (sys.FileInfo, error) {
	if info, ok := b.stats[path]; ok {
		return info, nil
	}
	return b.System.Stat(b.resolve(path))
}

func (b *board) ReadDir(path string) ([]string, error) {
	names, err := b.System.ReadDir(path)
	return append(names, b.strays...), err
}

func (b *board) Fstat(fd int) (sys.FileInfo, error) {
	info, err := b.System.Fstat(fd)
	if b.shrink {
		info.Size = 0
	}
	return info, err
}

func (b *board) Read(fd int, into []byte) (int, error) {
	if fd != firstTextFD {
		return b.System.Read(fd, into)
	}
	n := copy(into, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

func (b *board) Close(fd int) error {
	if fd == firstTextFD {
		return nil
	}
	return b.System.Close(fd)
}

// changeTraits alters what an r36 GPU says of itself.
func (b *board) changeTraits(change func(*abi.Characteristics)) {
	tamper(b, abi.GetCharacteristics, func(args *abi.GetCharacteristicsArgs) {
		if traits := behind[abi.Characteristics](args.GPUCharacteristicsBufAddr); traits != nil {
			change(traits)
		}
	})
}

func (b *board) without(flags uint64) *board {
	b.changeTraits(func(traits *abi.Characteristics) { traits.Flags &^= flags })
	return b
}

func (b *board) session() backend.Session {
	return keep(b.t, testutil.Must(b.driver.Open(me, &b.latch)))
}

func (b *board) open(index int) backend.Device {
	return keep(b.t, testutil.Must(b.session().OpenDevice(me, index)))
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

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// keep closes an object when the test ends.
func keep[T interface{ Close(backend.Caller) error }](t *testing.T, object T) T {
	t.Cleanup(func() {
		if err := object.Close(me); err != nil && !errors.Is(err, errs.Lockdown) {
			t.Error(err)
		}
	})
	return object
}

func second[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	var ours *errs.Error
	if !errors.As(err, &ours) || ours.Kind != kind {
		t.Fatalf("got %v, want an error of kind %q", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

func forEveryRelease(t *testing.T, test func(*testing.T, machine.Config)) {
	for _, release := range []machine.Release{machine.R35, machine.R36, machine.R39} {
		t.Run(fmt.Sprint("r", release), func(t *testing.T) { test(t, machine.Config{Release: release}) })
	}
}

func forEverySubmit(t *testing.T, test func(*testing.T, machine.Config)) {
	forEveryRelease(t, func(t *testing.T, config machine.Config) {
		t.Run("user mode", func(t *testing.T) { test(t, config) })
		config.NoUserMode = true
		t.Run("kernel mode", func(t *testing.T) { test(t, config) })
	})
}
