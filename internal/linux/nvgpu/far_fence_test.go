package nvgpu_test

import (
	"bytes"
	"runtime"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

// inBubble runs a test on fake time. There a goroutine that is left behind fails the test.
func inBubble(t *testing.T, config machine.Config, test func(*testing.T, *board)) {
	synctest.Test(t, func(t *testing.T) { test(t, newBoard(t, config)) })
}

// aWhile is many periods of the watcher, and less than the 30 s after which release 36 gives a fence up.
// It is no multiple of the period, so that a test never goes on in the very instant that a watcher wakes.
const aWhile = time.Second + time.Microsecond

// ownGoroutines counts those that run the driver's code. The caller runs none.
func ownGoroutines() (count int) {
	stacks := make([]byte, 1<<20)
	for stack := range bytes.SplitSeq(stacks[:runtime.Stack(stacks, true)], []byte("\n\n")) {
		if bytes.Contains(stack, []byte("/nvgpu.")) {
			count++
		}
	}
	return count
}

// count returns where the calls of an ioctl are counted from now on.
func (b *board) count(request ioctl.Request) *int {
	calls := new(int)
	b.before[request.Number] = func() { *calls++ }
	return calls
}

func TestAFenceSignalsHoweverFarAheadItIs(t *testing.T) {
	for _, lead := range []uint64{998, 999, 1000, 1001, 2000, 1<<16 - 1, 1 << 16} {
		forEveryEnding(t, func(t *testing.T, b *board, l *lane, end func()) {
			l.hang()
			far := l.export(firstNumber + lead)
			end()
			if !b.signalled(far, patience) {
				t.Fatalf("the fence that was %d ahead has not signalled", lead)
			}
			wantError(t, b.verdictOn(far), errs.GPUFault)
		})
	}
}

func TestAFenceBeyondTheDeepestQueueIsRefused(t *testing.T) {
	l := newLane(newBoard(t, machine.Config{}))
	wantError(t, second(l.fences.Export(me, l.Channel, l.queued+1<<16+1)), errs.BadParameter, "65537", "65536")
}

// The next run of a syncpoint gives its first value out as a fence of good work.
func TestASyncpointEndsBeyondItsFailedFences(t *testing.T) {
	b := newBoard(t, machine.Config{})
	l := newLane(b)
	l.status.Finished.Add(1) // The increment that follows this never comes.
	var next abi.CreateFenceArgs
	tamper(b, abi.CreateFence, func(args *abi.CreateFenceArgs) { next = *args })
	l.export(l.queued + 1000)
	check(t, l.group.Stop(me))
	if !b.kernel.Hardware().Syncpoint(next.ID).Reached(next.Threshold + 1) {
		t.Error("the syncpoint has stopped on the failed threshold, or short of it")
	}
}

func TestOnlyAFarFenceCostsAnything(t *testing.T) {
	inBubble(t, machine.Config{}, func(t *testing.T, b *board) {
		l, neighbour := newNeighbours(b)
		resets := b.count(abi.ForceReset)
		l.export(l.queued + 998)
		if ownGoroutines() != 0 {
			t.Error("a near fence has a goroutine")
		}
		l.export(l.queued + 1000)
		l.export(l.queued + 999)
		time.Sleep(aWhile)
		if ownGoroutines() != 1 {
			t.Errorf("two far fences have %d goroutines", ownGoroutines())
		}
		l.submit(0)
		l.submit(0)
		time.Sleep(aWhile)
		if ownGoroutines() != 0 {
			t.Error("the goroutine has outlived the distance")
		}
		l.reset(neighbour)
		if *resets != 0 {
			t.Errorf("%d forced resets, with no far fence", *resets)
		}

		// Each reset serves every channel of the group.
		fences := []int{l.export(l.queued + 3000), neighbour.export(neighbour.queued + 5000)}
		time.Sleep(aWhile)
		check(t, l.group.Stop(me))
		if *resets != 5 || ownGoroutines() != 0 || !b.signalled(fences[0], 0) || !b.signalled(fences[1], 0) {
			t.Errorf("after Stop: %d forced resets, %d goroutines", *resets, ownGoroutines())
		}
	})
}

func TestAFarFenceSignalsAfterAFaultThatNobodyLooksAt(t *testing.T) {
	forEverySubmit(t, func(t *testing.T, config machine.Config) {
		inBubble(t, config, func(t *testing.T, b *board) {
			l := newLane(b)
			before := l.export(l.queued + 1<<16 - 1000)
			b.intercept = failOnce(abi.ForceReset, syscall.ENOMEM)
			l.fault()
			time.Sleep(aWhile)
			after := l.export(firstNumber + 1<<16)
			time.Sleep(aWhile)
			if !b.signalled(before, 0) || !b.signalled(after, 0) || l.notified() != 31 || ownGoroutines() != 0 {
				t.Errorf("a fence is pending, the code is %d, or %d goroutines are left", l.notified(), ownGoroutines())
			}
		})
	})
}

func failOnce(request ioctl.Request, errno syscall.Errno) func(machine.Call) syscall.Errno {
	return func(c machine.Call) (result syscall.Errno) {
		if c.Request == request.Name {
			result, errno = errno, 0
		}
		return result
	}
}

func TestClosingAChannelWithAFarFenceSparesItsNeighbour(t *testing.T) {
	forEverySubmit(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		l, neighbour := newNeighbours(b)
		l.hang()
		far, waiting := l.export(firstNumber+1<<16), neighbour.hang()
		check(t, l.Close(me))
		if !b.signalled(far, 0) || b.signalled(waiting, 0) || l.notified() != 0 || ownGoroutines() != 0 {
			t.Error("the wrong fence has signalled, the notifier was written, or the goroutine is left")
		}
		neighbour.openGate(1 << 32)
		check(t, b.verdictOn(waiting))
	})
}

func TestAChannelThatCannotLeaveTakesItsGroupAlong(t *testing.T) {
	for name, errno := range map[string]syscall.Errno{abi.R36.OpenTSG.Name: syscall.EMFILE, abi.UnbindChannel.Name: syscall.EAGAIN} {
		b := newBoard(t, machine.Config{})
		l, neighbour := newNeighbours(b)
		far := l.export(l.queued + 5000)
		b.fail[name] = errno
		err := l.Close(me)
		clear(b.fail)
		const forcedReset = 43
		if !b.signalled(far, 0) || neighbour.notified() != forcedReset || (err != nil) != (errno == syscall.EMFILE) {
			t.Errorf("with %v: %v, and the neighbour has code %d", errno, err, neighbour.notified())
		}
	}
}

func TestTheWatcherRespectsLockdown(t *testing.T) {
	if !tags.Safety {
		t.Skip("only the safety build locks down")
	}
	inBubble(t, machine.Config{}, func(t *testing.T, b *board) {
		l := newLane(b)
		l.export(l.queued + 5000)
		l.fault()
		b.lockDown()
		calls := b.kernel.Usage().SystemCalls
		time.Sleep(aWhile)
		if b.kernel.Usage().SystemCalls != calls || ownGoroutines() != 0 {
			t.Error("the watcher made a system call in lockdown, or is still there")
		}
	})
}

func TestAPanicOfTheWatcherReachesStop(t *testing.T) {
	inBubble(t, machine.Config{}, func(t *testing.T, b *board) {
		l := newLane(b)
		stale := testutil.Must(l.spec.Ring.MapView(me))
		check(t, l.spec.Ring.Revoke(me, stale))
		b.before[abi.ForceReset.Number] = func() { stale[0] = 1 }
		far := l.export(l.queued + 5000)
		l.fault()
		time.Sleep(aWhile)
		synctest.Wait()
		l.export(l.queued) // The driver goes on working.
		clear(b.before)
		wantError(t, l.group.Stop(me), errs.Resource, "watching a fence")
		if !b.signalled(far, 0) {
			t.Error("Stop has not finished the watcher's job")
		}
	})
}
