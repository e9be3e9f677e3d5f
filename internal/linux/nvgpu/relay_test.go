package nvgpu_test

import (
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

func (b *board) softwareFence() (fd int, signal func(syscall.Errno)) {
	fd, signal, err := b.kernel.CreateSoftwareFence()
	check(b.t, err)
	return b.own(fd), signal
}

func (l *lane) tryImport(fd int, into []backend.Threshold) error {
	l.imports++
	return second(l.fences.Import(me, l.Channel, fd, l.imports, into))
}

func TestASignalledSoftwareFenceNeedsNoRelay(t *testing.T) {
	forEveryRelease(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		l := newLane(b)
		fd, signal := b.softwareFence()
		signal(syscall.EIO)
		l.waitFor(fd)
		wantError(t, l.finish(), errs.GPUFault, "error status")
		if relayed := l.status.Relayed.Load(); relayed != 0 {
			t.Errorf("%d fences were relayed", relayed)
		}
	})
}

func TestACancelledFenceHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard(t, machine.Config{})
		l := newLane(b)
		never, _ := b.softwareFence()
		fd, signal := b.softwareFence()
		before := b.held()
		// The first is the one that the goroutine polls, and the others wait behind it.
		for range 3 {
			check(t, l.tryImport(never, l.conditions[:]))
			check(t, l.fences.Cancel(me, l.Channel, l.imports))
		}
		l.waitFor(fd)
		check(t, l.fences.Cancel(me, l.Channel, l.imports+1))
		time.Sleep(time.Second)
		if l.status.FencesPassed.Load() != 0 {
			t.Error("the channel got past a pending fence")
		}
		signal(0)
		check(t, l.finish())
		if after := b.held(); after != before {
			t.Errorf("the kernel holds %s, and held %s", after, before)
		}
	})
}

func TestARefusedSoftwareFenceLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard(t, machine.Config{})
		l := newLane(b)
		fd, _ := b.softwareFence()
		before := b.held()
		wantError(t, l.tryImport(fd, nil), errs.BadParameter, "the limit is 0")
		var spare int
		b.intercept = func(c machine.Call) syscall.Errno {
			if c.Name == "dup" {
				if spare--; spare < 0 {
					return syscall.EMFILE
				}
			}
			return 0
		}
		for descriptors := range 2 { // The relay and the ledger each keep one.
			spare = descriptors
			wantError(t, l.tryImport(fd, l.conditions[:]), errs.Resource, "ulimit")
		}
		time.Sleep(time.Second)
		if after := b.held(); after != before {
			t.Errorf("the kernel holds %s, and held %s", after, before)
		}

		b.before[ioctl.GetSyncFileInfo.Number] = func() { check(t, l.group.Stop(me)) }
		wantError(t, l.tryImport(fd, l.conditions[:]), errs.GPUFault)
	})
}

func TestTheRelayOutlastsAShortage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard(t, machine.Config{})
		l := newLane(b)
		var short atomic.Bool
		short.Store(true)
		b.intercept = func(c machine.Call) syscall.Errno {
			if c.Name == "poll" && short.Load() {
				return syscall.ENOMEM
			}
			return 0
		}
		fd, signal := b.softwareFence()
		l.waitFor(fd)
		signal(0)
		time.Sleep(time.Second)
		short.Store(false)
		check(t, l.finish())
	})
}

func TestStopEndsTheRelayOfAFenceThatNeverSignals(t *testing.T) {
	inBubble(t, machine.Config{}, func(t *testing.T, b *board) {
		l := newLane(b)
		fd, _ := b.softwareFence()
		check(t, l.tryImport(fd, l.conditions[:]))
		if check(t, l.group.Stop(me)); l.status.Relayed.Load() != 0 {
			t.Error("the fence was relayed")
		}
	})
}

func TestTheRelayPassesNothingOnInLockdown(t *testing.T) {
	if !tags.Safety {
		t.Skip("only the safety build locks down")
	}
	inBubble(t, machine.Config{}, func(t *testing.T, b *board) {
		l := newLane(b)
		fd, signal := b.softwareFence()
		check(t, l.tryImport(fd, l.conditions[:]))
		b.lockDown()
		signal(0)
		if time.Sleep(aWhile); l.status.Relayed.Load() != 0 {
			t.Error("the fence was relayed")
		}
	})
}

func TestAPanicInTheRelayIsReportedByStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard(t, machine.Config{})
		l := newLane(b)
		b.intercept = func(c machine.Call) syscall.Errno {
			if c.Name == "poll" {
				panic("broken")
			}
			return 0
		}
		fd, _ := b.softwareFence()
		l.waitFor(fd)
		synctest.Wait()
		wantError(t, l.group.Stop(me), errs.Resource, "relaying a fence", "broken")
	})
}

func TestAnUnknownStepOfAccessIsRefused(t *testing.T) {
	d := newBoard(t, machine.Config{}).open(0)
	mem := keep(t, testutil.Must(d.CreateMemory(me, backend.MemorySpec{Size: 1})))
	wantError(t, testutil.Must(d.Sharing()).Access(me, mem, 3), errs.BadParameter, "is 3")
}
