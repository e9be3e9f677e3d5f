//go:build !nosim

package sweep

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/sim/kernel"
	"github.com/nvrm-go/nvrm/internal/sim/rig"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
	"github.com/nvrm-go/nvrm/tests/internal/calls"
	"github.com/nvrm-go/nvrm/tests/internal/resmgrtest"
	"github.com/nvrm-go/nvrm/tests/internal/target"
)

// maxAttempts is how often the manual says that an interrupted call is made.
const maxAttempts = 8

// fault fails the system call with this index, and if persistent all later ones.
type fault struct {
	index      int
	errno      syscall.Errno
	persistent bool
}

// sweeper tries the faults of one call, on as few boards as it can.
type sweeper struct {
	t     *testing.T
	call  *calls.Call
	attr  sim.Attr
	board *sim.Board
	// managed puts a resource manager between the call and the board. The
	// system calls that fail are then the server's.
	managed bool
	backend nvrmgpu.Backend
	scope   calls.Scope // ends with the board
	// brief gives each system call only one of the eight faults.
	brief bool
	// manual is the text of the safety manual.
	manual string
}

// strike is what one fault did.
type strike struct {
	fault
	// sleeps says that the call makes a fence only in order to sleep on it.
	sleeps bool
	// first is the first system call that failed, and repeats how often it was made in a row.
	first   kernel.Call
	repeats int
	// leaks says that a system call that frees something has failed, and
	// impossible that one has which cannot in a correct program.
	leaks, impossible bool

	result any
	err    error
}

// fatal reports whether the backend that met the fault gave up in mid-call.
func (s *strike) fatal() bool { return safety.Enabled && s.impossible }

func (s *strike) String() string {
	return fmt.Sprintf("system call %d (%s %s%s) failing with %q, persistent %t", s.index+1, s.first.Name, s.first.Request, s.first.Path, s.errno, s.persistent)
}

// invoke makes the call under a fault. The GPU stands still, with work queued,
// until the first system call, so that every call that can wait does sleep.
func (s *sweeper) invoke(f *calls.Fixture, handles []any, fault fault) *strike {
	release := func() {}
	if s.call.Name != "Event.Since" {
		release = s.board.Hold()
		s.queueWork(f, handles)
	}
	defer release()

	hit, seen, inRow, released := &strike{fault: fault}, 0, true, false
	var releasing sync.WaitGroup
	failure := &rig.Failure{Errno: fault.errno, Persistent: true, Fits: func(c kernel.Call) bool {
		if !released {
			released = true
			releasing.Go(release)
		}
		if c.Name == kernel.AllocateCall || s.managed && inWatch() {
			return false
		}
		if seen++; seen <= fault.index || seen > fault.index+1 && !fault.persistent {
			return false
		}
		// Only its Timeout bounds a wait whose sleeps are all interrupted, which has a test of its own.
		if fault.errno == syscall.EINTR && isSleep(c) && seen > fault.index+100 {
			return false
		}
		if hit.repeats == 0 {
			hit.first = c
		}
		if inRow = inRow && c == hit.first; inRow {
			hit.repeats++
		}
		// An interrupted close has succeeded, and any other release is tried again.
		if fault.errno != syscall.EINTR || fault.persistent && c.Name != "close" {
			hit.leaks, hit.impossible = hit.leaks || c.Releases, hit.impossible || cannotFail(c)
		}
		return true
	}}
	(*rig.Board)(s.board).Fail(failure)
	hit.sleeps = !strings.Contains(s.call.Name, "Export")
	hit.result, hit.err = s.call.Invoke(f.Env, handles...)
	failure.Disarm()
	releasing.Wait()
	return hit
}

// queueWork gives the call something to wait for, on each of its handles that can have work.
func (s *sweeper) queueWork(f *calls.Fixture, handles []any) {
	var err error
	for i, kind := range s.call.Takes {
		switch kind {
		case "Fence":
			handles[i], err = calls.Get[*nvrmgpu.Channel](f).Submit(nil)
		case "Channel":
			_, err = calls.Get[*nvrmgpu.Channel](f).Submit(nil)
		case "Stream", "Event":
			err = calls.Get[*compute.Stream](f).Record(calls.Get[*compute.Event](f))
		}
		if err != nil {
			s.t.Fatal(err)
		}
	}
}

// documented returns the error that the manual gives for a strike.
func documented(s *strike) error {
	switch {
	case s.errno == syscall.EINTR && !s.persistent:
		return nil
	case s.sleeps && s.first.Request == "HOST1X_IOCTL_CREATE_FENCE" && (s.errno == syscall.ENOMEM || s.errno == syscall.EMFILE):
		return nil // A wait needs no new descriptor.
	case s.errno == syscall.ENOMEM && !cannotFail(s.first):
		return nvrmgpu.ErrInsufficientMemory
	}
	return nvrmgpu.ErrResource
}

func (s *sweeper) checkError(hit *strike, locked bool) {
	if request := hit.first.Request; safety.Enabled && request != "" && !strings.Contains(s.manual, "`"+request+"`") {
		s.t.Errorf("the safety manual does not list %s as trusted", request)
	}
	switch kind := documented(hit); {
	case locked != errors.Is(hit.err, nvrmgpu.ErrFatalOS), locked != (hit.fatal() && !s.managed):
		s.t.Errorf("%v: lockdown is %t, after the error %v", hit, locked, hit.err)
	case locked:
	case hit.err == nil && hit.errno == syscall.EIO && s.asksADisplay(hit.first):
	case hit.fatal() && errors.Is(hit.err, nvrmgpu.ErrResource) && errors.Is(hit.err, hit.errno): // in the server
	case hit.errno == syscall.EINTR && (hit.first.Name == "close" || isSleep(hit.first)) && (hit.err == nil || errors.Is(hit.err, nvrmgpu.ErrResource) && hit.persistent):
	case kind == nil && hit.persistent && errors.Is(hit.err, hit.errno): // A later system call has failed too.
	case !errors.Is(hit.err, kind) || kind != nil && !errors.Is(hit.err, hit.errno):
		s.t.Errorf("%v: got %v, want %v with that errno", hit, hit.err, kind)
	}
	if hit.errno == syscall.EINTR && !cannotFail(hit.first) && !isSleep(hit.first) && hit.repeats > maxAttempts {
		s.t.Errorf("%v: it was made %d times", hit, hit.repeats)
	}
}

// asksADisplay reports whether c may be a question to a Tegra's display, which is left out if it does not answer.
func (s *sweeper) asksADisplay(c kernel.Call) bool {
	searches := s.call.Name == "Lib.ListDevices" || s.call.Name == "Lib.OpenDevice" || s.call.ID == "compute.Open"
	return searches && target.Info().Integrated && !cannotFail(c) &&
		(strings.HasPrefix(c.Request, "NV_ESC_") || c.Name == "open" && strings.HasPrefix(c.Path, "/dev/nvidia"))
}

// cannotFail lists the system calls whose failure the manual makes fatal.
func cannotFail(c kernel.Call) bool {
	return c.Name == "close" || c.Releases && c.Name != "ioctl" ||
		slices.Contains([]string{"NVMAP_IOC_FREE", "NVGPU_AS_IOCTL_UNMAP_BUFFER", "NV_ESC_RM_FREE", "NV_ESC_RM_UNMAP_MEMORY"}, c.Request)
}

// isSleep reports whether an interruption only ends c early.
func isSleep(c kernel.Call) bool {
	return c.Name == "poll" || c.Request == "NVHOST_IOCTL_CTRL_SYNCPT_WAITEX"
}

// inWatch reports whether a server is sleeping for a client on this goroutine. It
// does that beside the client's calls, which may have returned by the time it
// fails. So those failures have a test of their own.
func inWatch() bool { return bytes.Contains(debug.Stack(), []byte("server.(*watchers).work")) }

// try reports whether the call got as far as the fault.
func (s *sweeper) try(fault fault) (reached bool) {
	if s.board == nil {
		s.startBoard()
	}
	open := testutil.OpenDescriptors()
	f := calls.NewFixture(s.t, &calls.Env{Backend: s.backend, Board: s.board})
	handles := f.Handles(s.call)
	hit := s.invoke(f, handles, fault)
	_, locked := safety.Lockdown(f.Backend)
	if reached = hit.repeats > 0; reached {
		s.checkError(hit, locked)
	} else if hit.err != nil {
		s.t.Errorf("with no fault: %v", hit.err)
	}

	if hit.err != nil && !locked && !s.call.Closes() {
		// OpenRM has two ways to stop a group. If it refuses both, the library gives the device up.
		refusedToStop := hit.impossible && hit.persistent && target.OpenRM()
		if hit.result, hit.err = s.call.Invoke(f.Env, handles...); hit.err != nil && (!refusedToStop || !errors.Is(hit.err, nvrmgpu.ErrDeviceLost)) {
			s.t.Errorf("%v: the next try gave %v", hit, hit.err)
		}
	}
	if hit.err == nil {
		f.Keep(s.call, hit.result)
	}
	err := f.Close()
	if locked || hit.fatal() || hit.leaks {
		s.discardBoard()
	} else if held := calls.Held(s.board); err != nil || held != (sim.Usage{}) || !settles(testutil.OpenDescriptors, open) {
		s.t.Errorf("%v: closing gave %v, and left %+v and %d more descriptors in the process", hit, err, held, testutil.OpenDescriptors()-open)
	}
	return reached
}

func (s *sweeper) startBoard() {
	board, err := sim.New(&s.attr)
	if err != nil {
		s.t.Fatal(err)
	}
	s.board, s.backend, s.scope.TB = board, board.Backend(), s.t
	s.scope.Cleanup(func() {
		if err := board.Close(); err != nil {
			s.t.Error(err)
		}
	})
	if s.managed {
		s.backend = resmgrtest.StartOn(&s.scope, board, nil).Backend()
	}
}

func (s *sweeper) discardBoard() {
	s.scope.End()
	s.board = nil
}

// run returns the number of faults that struck.
func (s *sweeper) run() (struck int) {
	errnos := []syscall.Errno{syscall.ENOMEM, syscall.EMFILE, syscall.EIO, syscall.EINTR}
	for index := 0; !s.t.Failed(); index++ {
		before := struck
		for i := 0; i < 2*len(errnos) && !s.t.Failed(); i++ {
			if s.brief && i != index%(2*len(errnos)) {
				continue
			}
			if !s.try(fault{index, errnos[i/2], i%2 == 1}) {
				break
			}
			struck++
		}
		if struck == before {
			break
		}
	}
	if s.board != nil {
		s.discardBoard()
	}
	return struck
}

// settles reports whether count comes down to most. Goroutines, and a server's
// end of a connection, outlast the Close that ends them by a moment.
func settles(count func() int, most int) bool {
	for deadline := time.Now().Add(10 * time.Second); count() > most; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func TestEverySystemCallOfEveryEntryPoint(t *testing.T) {
	t.Attr("verifies", "SR-25 SR-26")
	attr, _ := target.Chosen(t)
	sweepAll(t, sweeper{attr: attr, brief: testing.Short()})
}

// It is brief unless NVRM_TEST_TARGET or the build asks for the resource manager.
func TestEverySystemCallOfTheResourceManager(t *testing.T) {
	attr, chosen := target.Chosen(t)
	sweepAll(t, sweeper{attr: attr, managed: true, brief: testing.Short() || !chosen})
}

// sweepAll runs a copy of s on each call of this build.
func sweepAll(t *testing.T, s sweeper) {
	manual, err := os.ReadFile("../../docs/safety-manual.md")
	if err != nil {
		t.Fatal(err)
	}
	total := 0
	for _, c := range calls.All() {
		if !c.Available() {
			continue
		}
		t.Run(c.ID, func(t *testing.T) {
			goroutines := runtime.NumGoroutine()
			own := s
			own.t, own.call, own.manual = t, c, string(manual)
			total += own.run()
			if !settles(runtime.NumGoroutine, goroutines) {
				t.Fatalf("there were %d goroutines, and are %d", goroutines, runtime.NumGoroutine())
			}
		})
	}
	t.Logf("%d faults struck", total)
}

// fillWhileSleepsFail returns the error of a wait for work that never ends.
func fillWhileSleepsFail(t *testing.T, board *sim.Board, backend nvrmgpu.Backend, timeout time.Duration, errno syscall.Errno) error {
	c, err := compute.Open(backend, &compute.ContextAttr{Timeout: timeout})
	if err != nil {
		t.Fatal(err)
	}
	buffer, err := c.CreateBuffer(1, nil)
	if err != nil {
		t.Fatal(err)
	}
	board.Inject(sim.Fault{Kind: sim.Hang})
	failure := &rig.Failure{Fits: isSleep, Errno: errno, Persistent: true}
	(*rig.Board)(board).Fail(failure)
	result := c.Fill(t.Context(), &compute.Fill{Dst: compute.Region{Buffer: buffer}, WidthBytes: 1})
	failure.Disarm()
	if err := errors.Join(c.Reset(), c.CloseAll()); err != nil {
		t.Error(err)
	}
	return result
}

func TestAWaitWhoseSleepsAreAllInterruptedEndsAtItsTimeout(t *testing.T) {
	t.Attr("verifies", "SR-26 SR-27")
	attr, _ := target.Chosen(t)
	board := sim.ForTest(t, &attr)
	if err := fillWhileSleepsFail(t, board, board.Backend(), 50*time.Millisecond, syscall.EINTR); !errors.Is(err, nvrmgpu.ErrTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestAFailedSleepOfTheResourceManagerReachesTheWait(t *testing.T) {
	attr, _ := target.Chosen(t)
	for errno, kind := range map[syscall.Errno]error{
		syscall.ENOMEM: nvrmgpu.ErrInsufficientMemory, syscall.EMFILE: nvrmgpu.ErrResource, syscall.EIO: nvrmgpu.ErrResource,
	} {
		server := resmgrtest.Start(t, &resmgrtest.Options{Board: attr})
		if err := fillWhileSleepsFail(t, server.Board, server.Backend(), time.Minute, errno); !errors.Is(err, kind) || !errors.Is(err, errno) {
			t.Errorf("got %v, want %v with %q", err, kind, errno)
		}
	}
}
