//go:build linux && !nosim

package bounds

import (
	"bytes"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

const module = "github.com/nvrm-go/nvrm/"

// meter stands between the library and the simulated kernel, and counts. The system calls
// that it leaves alone serve only to find a GPU, to read its sensors and to free things.
type meter struct {
	sys.System
	// These leave out the library's own goroutines.
	calls, sleeps, opens, maps atomic.Int64
	// on is set while a call is measured.
	on atomic.Bool
	// starved makes it refuse every new descriptor.
	starved atomic.Bool
	// onSleep is called before each sleep, and before each refusal.
	onSleep atomic.Pointer[func()]
}

func (m *meter) count(also *atomic.Int64) {
	if !m.on.Load() || bytes.Contains(debug.Stack(), []byte("created by "+module+"internal/linux")) {
		return
	}
	m.calls.Add(1)
	if also != nil {
		also.Add(1)
	}
	if wake := m.onSleep.Load(); wake != nil && (also == &m.sleeps || also == &m.opens && m.starved.Load()) {
		(*wake)()
	}
}

func (m *meter) mayOpen() bool {
	m.count(&m.opens)
	return !m.starved.Load()
}

func (m *meter) Dup(fd int) (int, error) {
	if !m.mayOpen() {
		return -1, syscall.EMFILE
	}
	return m.System.Dup(fd)
}

func (m *meter) Ioctl(fd int, request uint32, arg uintptr) error {
	switch request {
	case abi.CreateFence.Number, abi.SyncFenceCreate.Number:
		if !m.mayOpen() {
			return syscall.EMFILE
		}
	case abi.SyncptWait.Number:
		m.count(&m.sleeps)
	default:
		m.count(nil)
	}
	return m.System.Ioctl(fd, request, arg)
}

func (m *meter) Poll(fd int, timeout time.Duration) (bool, error) {
	m.count(&m.sleeps)
	return m.System.Poll(fd, timeout)
}

func (m *meter) Close(fd int) error {
	m.count(nil)
	return m.System.Close(fd)
}

// No Runtime call needs a path or a mapping.

func (m *meter) Open(path string, access sys.Access) (int, error) {
	m.count(&m.maps)
	return m.System.Open(path, access)
}

func (m *meter) Mmap(fd, size int, access sys.Access) ([]byte, error) {
	m.count(&m.maps)
	return m.System.Mmap(fd, size, access)
}

// allocationsOf runs do, and returns the stack of each allocation that the library made
// meanwhile, on any goroutine. The simulator and the resource manager share the process,
// so the allocations are told apart by a profile that leaves none out.
func allocationsOf(do func()) (stacks []string) {
	// A collection publishes the profile. It also makes the next tiny object start a block,
	// without which that would not show.
	runtime.MemProfileRate = 1
	runtime.GC()
	before := profile()
	do()
	runtime.MemProfileRate = 0
	runtime.GC()
	for stack, count := range profile() {
		if count > before[stack] {
			if names := functionsOf(stack[:]); byLibrary(names) {
				stacks = append(stacks, strings.Join(names, " < "))
			}
		}
	}
	return stacks
}

var records = make([]runtime.MemProfileRecord, 1<<14)

func profile() map[[32]uintptr]int64 {
	n, fits := runtime.MemProfile(records, true)
	if !fits {
		panic("the profile has too many stacks")
	}
	counts := make(map[[32]uintptr]int64, n)
	for i := range records[:n] {
		counts[records[i].Stack0] += records[i].AllocObjects
	}
	return counts
}

func functionsOf(stack []uintptr) (names []string) {
	frames := runtime.CallersFrames(stack)
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		names = append(names, frame.Function)
	}
	return names
}

// schedulers is what the Go runtime allocates for itself, when a goroutine blocks or starts.
var schedulers = []string{"runtime.acquireSudog", "runtime.(*timers).addHeap", "runtime.malg", "runtime.allgadd", "runtime.allocm", "time.Sleep"}

// byLibrary reports whether the innermost of the project's functions is the library's.
func byLibrary(names []string) bool {
	hasPrefix := func(name string, prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, module+prefix) })
	}
	ours := slices.IndexFunc(names, func(name string) bool { return hasPrefix(name, "") })
	return ours >= 0 && !hasPrefix(names[ours], "tests/") &&
		!slices.ContainsFunc(names[:ours], func(name string) bool { return slices.Contains(schedulers, name) }) &&
		!slices.ContainsFunc(names, func(name string) bool { return hasPrefix(name, "internal/sim/", "nvrmgpu/sim", "internal/qnx/server") })
}
