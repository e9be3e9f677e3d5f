package nvgpu_test

import (
	"cmp"
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

// scenario uses a device. It hands undo whatever it must close.
type scenario func(b *board, d backend.Device, undo func(closeFunc)) error

// play runs a scenario from a new session, and closes all on every path.
func (b *board) play(index int, run scenario) error {
	return b.guard(func() error {
		s := testutil.Must(b.driver.Open(me, &b.latch))
		steps := []closeFunc{s.Close}
		undo := func(step closeFunc) { steps = append(steps, step) }
		err := second(s.ListDevices(me))
		if err == nil {
			var d backend.Device
			d, err = s.OpenDevice(me, index)
			if err == nil {
				undo(d.Close)
				err = run(b, d, undo)
			}
		}
		for _, step := range slices.Backward(steps) {
			err = cmp.Or(err, step(me))
		}
		return err
	})
}

// work makes every system call of the safety subset.
func work(b *board, d backend.Device, undo func(closeFunc)) error {
	l, err := build(b.t, d, nil, undo)
	if err != nil {
		return err
	}
	for _, step := range []func(*board, backend.Device, *lane, func(closeFunc)) error{useMemory, useFences, useFarFences} {
		if err := step(b, d, l, undo); err != nil {
			return err
		}
	}
	return nil
}

// given closes a descriptor as the application would, which is no part of the test.
func given(fd int) closeFunc { return func(backend.Caller) error { return syscall.Close(fd) } }

func useMemory(_ *board, d backend.Device, l *lane, undo func(closeFunc)) error {
	if _, _, err := d.AvailableMemory(me); err != nil {
		return err
	}
	view, err := l.spec.Ring.MapView(me)
	if err != nil {
		return err
	}
	undo(func(backend.Caller) error { return l.spec.Ring.Revoke(me, view) })
	sharing := testutil.Must(d.Sharing())
	fd, err := sharing.Export(me, l.spec.Status, false)
	if err != nil {
		return err
	}
	undo(func(backend.Caller) error { return sharing.CloseExport(me, fd) })
	twin, err := sharing.Import(me, fd, false)
	if err != nil {
		return err
	}
	undo(twin.Close)
	readOnly, err := sharing.Export(me, twin, true)
	if err != nil {
		return err
	}
	undo(given(readOnly))
	return second(sharing.ReadOnlyID(me, twin))
}

func useFences(b *board, _ backend.Device, l *lane, undo func(closeFunc)) error {
	l.queue(0)
	if err := cmp.Or(second(l.Ring(me, l.put)), l.Sleep(me, l.queued, 0)); err != nil {
		return err
	}
	own, err := l.fences.Export(me, l.Channel, l.queued)
	if err != nil {
		return err
	}
	undo(given(own))
	camera, signal, err := b.kernel.CreateFence()
	check(b.t, err)
	undo(given(camera))
	defer signal()
	// The first is cancelled, the next two are passed, and the last is left for Stop.
	for sequence, fd := range []int{camera, own, camera, camera} {
		if _, err := l.fences.Import(me, l.Channel, fd, uint64(sequence+1), make([]backend.Threshold, 1)); err != nil {
			return err
		}
		if sequence == 0 {
			if err := l.fences.Cancel(me, l.Channel, 1); err != nil {
				return err
			}
		}
	}
	// No system call may depend on when the GPU runs, so the test plays its part.
	for l.status.Finished.Load() != l.queued {
		runtime.Gosched()
	}
	l.status.FencesPassed.Store(3)
	return l.verdict()
}

// useFarFences needs one more recovery step than the kernel takes by itself, in Stop and then in Close.
func useFarFences(_ *board, d backend.Device, l *lane, undo func(closeFunc)) error {
	lead := map[string]uint64{"r35": 1 << 16, "r36": 1000}[d.Info().ABI]
	exportFar := func() error {
		fd, err := l.fences.Export(me, l.Channel, l.queued+lead)
		if err == nil {
			undo(given(fd))
		}
		return err
	}
	for _, step := range []func() error{
		exportFar, func() error { return l.group.Stop(me) }, func() error { return l.group.Restart(me) }, exportFar,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// sweep holds a scenario to the errno policy, failing each system call in turn.
func sweep(t *testing.T, config machine.Config, index int, run scenario) {
	errnos := []syscall.Errno{syscall.ENOMEM, syscall.EINTR, syscall.EMFILE, syscall.EIO}
	if testing.Short() {
		errnos = errnos[:2]
	}
	for _, errno := range errnos {
		for _, forGood := range []bool{false, true} {
			for n := 0; failNth(t, newBoard(t, config), n, errno, forGood, func(b *board) error { return b.play(index, run) }); n++ {
				if t.Failed() {
					t.FailNow()
				}
			}
		}
	}
}

// failNth reports whether there was an nth call.
func failNth(t *testing.T, b *board, n int, errno syscall.Errno, forGood bool, run func(*board) error) bool {
	defer b.kernel.Close()
	var failures []machine.Call
	calls, inLockdown := 0, 0
	made := map[string]int{} // each ioctl's count, up to the first failure
	b.intercept = func(c machine.Call) syscall.Errno {
		if b.latch.Err() != nil {
			inLockdown++
		}
		calls++
		if failures == nil {
			made[c.Request]++
		}
		if calls == n+1 || calls > n && forGood {
			failures = append(failures, c)
			return errno
		}
		return 0
	}
	err := run(b)
	if len(failures) == 0 {
		check(t, err)
		return false
	}
	// An interrupted close has worked; any other interrupted call is made again.
	releases := func(c machine.Call) bool {
		cannotFail := []string{"close", "munmap", "revoke", abi.Free.Name, abi.UnmapBuffer.Name}
		return slices.Contains(cannotFail, cmp.Or(c.Request, c.Name)) && (errno != syscall.EINTR || forGood && c.Name != "close")
	}
	releaseFailed := slices.ContainsFunc(failures, releases)
	first := failures[0]
	// A sleep gets by in a shortage. It makes the scenario's first fence.
	inSleep := first.Request == abi.SyncptWait.Name || first.Request == abi.CreateFence.Name && made[first.Request] == 1
	sleepGotBy := inSleep && !forGood && (errno == syscall.ENOMEM || errno == syscall.EMFILE)
	// Three imports read a status. The fourth reading decides a fence that has been passed.
	cannotVouch := first.Request == ioctl.GetSyncFileInfo.Name && made[first.Request] == 4
	var want error
	switch {
	case tags.Safety && releaseFailed:
		want = errs.FatalOS
	case errno == syscall.EINTR && !forGood:
	case errno == syscall.EINTR && !slices.ContainsFunc(failures, func(c machine.Call) bool { return c.Name != "close" }):
	case sleepGotBy:
	case cannotVouch:
		want = errs.GPUFault
	case errno == syscall.ENOMEM && !releases(first):
		want = errs.InsufficientMemory
	default:
		want = errs.Resource
	}
	if !errors.Is(err, want) || err != nil && !errors.Is(err, errno) || inLockdown > 0 {
		t.Errorf("%v (for good: %v) at call %d, %+v, gave %v, want %v; %d calls in lockdown", errno, forGood, n, failures[0], err, want, inLockdown)
	}

	b.intercept, b.mayLeak = nil, true
	if held := b.held(); held != "" && !releaseFailed {
		t.Errorf("%v at call %d, %+v, left %s", errno, n, failures[0], held)
	}
	if b.latch.Err() == nil {
		if err := run(b); err != nil {
			t.Errorf("after %v at call %d, %+v, the retry gave %v", errno, n, failures[0], err)
		}
	}
	return true
}

func TestErrnoPolicy(t *testing.T) {
	t.Run("r36", func(t *testing.T) { sweep(t, machine.Config{PoweredOff: true}, 0, work) })
	t.Run("r35 in kernel mode", func(t *testing.T) { sweep(t, machine.Config{Release: machine.R35, NoUserMode: true}, 0, work) })
}

func TestInterruptionsAreBounded(t *testing.T) {
	b := newBoard(t, machine.Config{})
	d := b.open(0)
	b.fail["ioctl"] = syscall.EINTR
	before := b.kernel.Usage().SystemCalls
	wantError(t, second(d.CreateAddressSpace(me)), errs.Resource, "ALLOC_AS")
	if calls := b.kernel.Usage().SystemCalls - before; calls != 8 {
		t.Errorf("%d attempts", calls)
	}
}

func TestLockdownTouchesNothing(t *testing.T) {
	if !tags.Safety {
		t.Skip("only the safety build locks down")
	}
	forEverySubmit(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		d := b.open(0)
		l := laneOn(b, d, nil)
		l.queue(0)
		fence, sharing := testutil.Must(l.fences.Export(me, l.Channel, l.queued)), testutil.Must(d.Sharing())
		defer func() { check(t, syscall.Close(fence)) }()
		before := b.kernel.Usage()
		b.mayLeak = b.latch.Trip(errs.New(errs.FatalLogic, "a test")) != nil
		for _, err := range []error{
			second(l.Ring(me, 0)), second(l.Ring(me, l.put)), l.Sleep(me, l.queued, patience),
			second(l.fences.Export(me, l.Channel, l.queued+5000)), second(l.fences.Import(me, l.Channel, fence, 1, nil)), l.verdict(),
			second(sharing.Export(me, l.spec.Ring, false)), second(sharing.ReadOnlyID(me, l.spec.Ring)), second(l.spec.Ring.MapView(me)),
			second(b.session().ListDevices(me)), second(d.CreateMemory(me, backend.MemorySpec{Size: 1})), l.space.Unmap(me, l.address),
			l.group.Stop(me), l.group.Stop(me), l.group.Restart(me), l.Sleep(me, l.queued, patience), second(l.Ring(me, 0)),
		} {
			wantError(t, err, errs.Lockdown)
		}
		if after := b.kernel.Usage(); after != before {
			t.Errorf("from %+v to %+v", before, after)
		}
	})
}

func TestLockdownWhileTheLedgerIsSettledEndsTheCall(t *testing.T) {
	if !tags.Safety {
		t.Skip("only the safety build locks down")
	}
	for _, call := range []func(l *lane, finished int) error{
		func(l *lane, _ int) error { return second(l.fences.Export(me, l.Channel, l.queued)) },
		func(l *lane, finished int) error { return l.tryImport(finished, l.conditions[:]) },
	} {
		b := newBoard(t, machine.Config{})
		l := newLane(b)
		finished := l.export(l.queued)
		fence, signal := b.camera(b.kernel.CreateFence)
		l.waitFor(fence)
		signal()
		check(t, l.await())
		b.before[ioctl.GetSyncFileInfo.Number] = b.lockDown
		wantError(t, call(l, finished), errs.Lockdown)
	}
}

func TestNonsenseIsAHardwareError(t *testing.T) {
	// A descriptor that the kernel made and then misreported cannot be closed.
	const lost = "a negative descriptor from "
	for name, lie := range map[string]func(*board){
		"no SM":        func(b *board) { tamper(b, abi.NumVSMs, func(a *abi.NumVSMsArgs) { a.NumVSMs = 0 }) },
		"too many SMs": func(b *board) { tamper(b, abi.NumVSMs, func(a *abi.NumVSMsArgs) { a.NumVSMs = 17 }) },
		"all ones":     func(b *board) { b.changeTraits(func(c *abi.Characteristics) { c.NumGPC = 1<<32 - 1 }) },
		"free memory": func(b *board) {
			tamper(b, abi.R36.QueryHeapParams, func(a *abi.QueryHeapArgs) { a.Free = a.Total + 1 })
		},
		"4 GiB of L2":            func(b *board) { b.changeTraits(func(c *abi.Characteristics) { c.L2CacheSize = 1 << 32 }) },
		"all memory":             func(b *board) { tamper(b, abi.R36.QueryHeapParams, func(a *abi.QueryHeapArgs) { a.Total = 1 << 63 }) },
		"counters inside a page": func(b *board) { tamper(b, abi.GetSyncROMap, func(a *abi.GetSyncROMapArgs) { a.BaseGPUVA += 8 }) },
		"a mapping in a window": func(b *board) {
			tamper(b, abi.MapBuffer, func(a *abi.MapBufferArgs) { a.Offset = backend.SharedWindow })
		},
		"counters past the end": func(b *board) { tamper(b, abi.GetSyncROMap, func(a *abi.GetSyncROMapArgs) { a.SyncSize = 1 << 31 }) },
		"no counter address":    func(b *board) { tamper(b, abi.GetUserSyncpoint, func(a *abi.GetUserSyncpointArgs) { a.GPUVA = 0 }) },
		lost + "ALLOC_AS":       func(b *board) { tamper(b, abi.AllocAS, func(a *abi.AllocASArgs) { a.ASFD = -1 }) },
		lost + "OPEN_TSG":       func(b *board) { tamper(b, abi.R36.OpenTSG, func(a *abi.OpenTSGArgs) { a.TSGFD = 1 << 31 }) },
		lost + "OPEN_CHANNEL":   func(b *board) { tamper(b, abi.OpenChannel, func(a *abi.OpenChannelArgs) { a.ChannelFD = -1 }) },
		"a short dma-buf":       func(b *board) { b.shrink = true },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBoard(t, machine.Config{})
			lie(b)
			b.mayLeak = strings.HasPrefix(name, lost)
			wantError(t, b.play(0, work), errs.Hardware)
		})
	}
}

func TestManualListsEveryTrustedIoctl(t *testing.T) {
	_, trusted, _ := strings.Cut(string(testutil.Must(os.ReadFile("../../../docs/safety-manual.md"))), "## System calls that are trusted")
	forEverySubmit(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		b.intercept = func(c machine.Call) syscall.Errno {
			if c.Name == "ioctl" && !strings.Contains(trusted, "`"+c.Request+"`") {
				t.Errorf("docs/safety-manual.md does not list %s", c.Request)
			}
			return 0
		}
		check(t, b.play(0, work))
	})
}
