package nvgpu_test

import (
	"cmp"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

func TestSubmitAroundTheRing(t *testing.T) {
	forEverySubmit(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		l := newLane(b)
		for range 10 { // batches of five, so some straddle the ring's end
			for range 4 {
				l.queue(0)
			}
			l.submit(0)
			check(t, l.await())
		}
		testutil.Must(l.Ring(me, l.put))
		if !b.signalled(l.export(firstNumber+50), patience) || b.signalled(l.export(firstNumber+51), 0) {
			t.Error("50 entries did not advance the syncpoint by 50")
		}
		if rang := b.kernel.Usage().Doorbells > 0; rang == config.NoUserMode {
			t.Errorf("the doorbell rang: %v", rang)
		}
		wantError(t, second(l.Ring(me, ringEntries)), errs.BadParameter, "16")
	})
}

func TestSleepLastsUntilItsTimeout(t *testing.T) {
	forEveryRelease(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		l := newLane(b)
		start := time.Now()
		check(t, l.Sleep(me, l.queued+1, 1500*time.Microsecond))
		if slept := time.Since(start); slept < 1500*time.Microsecond {
			t.Errorf("slept for %v", slept)
		}
		check(t, l.Sleep(me, l.queued+1, -time.Millisecond)) // to release 35, -1 means for ever

		b.fail["poll"], b.fail[abi.SyncptWait.Name] = syscall.EINTR, syscall.EINTR
		check(t, l.Sleep(me, l.queued+1, patience))
	})
}

func TestHotCallsAllocateNothing(t *testing.T) {
	forEverySubmit(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		l := newLane(b)
		b.intercept = func(machine.Call) syscall.Errno { return 0 }
		camera, _, err := b.kernel.CreateFence()
		check(t, err)
		b.own(camera)
		var into [1]backend.Threshold
		if allocations := testing.AllocsPerRun(200, func() {
			l.submit(0)
			fence := testutil.Must(l.fences.Export(me, l.Channel, l.queued))
			l.waitFor(fence)
			check(t, b.Close(fence))
			testutil.Must(l.fences.Import(me, l.Channel, camera, l.imports+1, into[:]))
			check(t, l.fences.Cancel(me, l.Channel, l.imports+1))
			check(t, l.await())
			check(t, l.verdict())
		}); allocations != 0 {
			t.Errorf("%v allocations", allocations)
		}
	})
}

func TestSleepNeedsNoDescriptor(t *testing.T) {
	forEveryRelease(t, func(t *testing.T, config machine.Config) {
		synctest.Test(t, func(t *testing.T) {
			b := newBoard(t, config)
			l := newLane(b)
			for _, errno := range []syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM} {
				b.fail["ioctl"] = errno
				start := time.Now()
				check(t, l.Sleep(me, l.queued+1, patience))
				if slept := time.Since(start); slept != time.Millisecond {
					t.Errorf("with %v it slept for %v", errno, slept)
				}
			}
			b.fail["ioctl"] = syscall.EIO
			wantError(t, l.Sleep(me, l.queued+1, patience), errs.Resource)
			clear(b.fail)
		})
	})
}

func TestFaultStopAndRestart(t *testing.T) {
	forEverySubmit(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		l := newLane(b)
		l.submit(0)
		check(t, l.await())
		l.fault()
		l.queue(0)
		if _, err := l.Ring(me, l.put); config.NoUserMode {
			wantError(t, err, errs.GPUFault)
		}
		wantError(t, l.group.Restart(me), errs.InvalidState, "stopped")

		before := l.Wakeup()
		l.reset()
		l.submit(0)
		l.submit(0)
		check(t, l.await())
		if l.notified() != 0 || l.Wakeup() == before {
			t.Errorf("the notifier has code %d, and the wake-up went from %+v to %+v", l.notified(), before, l.Wakeup())
		}
	})
}

func TestStopEndsAHang(t *testing.T) {
	forEverySubmit(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		l := newLane(b)
		l.submit(1)
		fence := l.export(l.queued)
		woken := make(chan error)
		for range 3 {
			go func() { woken <- l.Sleep(me, l.queued, 20*time.Millisecond) }()
		}
		check(t, l.group.Stop(me))
		check(t, cmp.Or(<-woken, <-woken, <-woken))
		if !b.signalled(fence, 0) || l.status.Finished.Load() == l.queued {
			t.Error("the fence did not signal, or the work ran")
		}
	})
}

func TestAStoppedGroupTakesNoWork(t *testing.T) {
	b := newBoard(t, machine.Config{})
	l := newLane(b)
	fence, wakeup := l.export(l.queued), l.Wakeup()
	check(t, l.group.Stop(me))
	calls := b.kernel.Usage().SystemCalls
	check(t, l.group.Stop(me))
	if b.kernel.Usage().SystemCalls != calls || l.Wakeup() != wakeup {
		t.Error("a second Stop made a system call, or the wake-up has changed")
	}
	b.fail[abi.GetUserSyncpoint.Name] = syscall.ENOMEM
	wantError(t, l.group.Restart(me), errs.InsufficientMemory)
	clear(b.fail)
	for _, err := range []error{
		second(l.Ring(me, 0)), second(l.fences.Export(me, l.Channel, 0)), second(l.group.CreateChannel(me, l.space, l.spec)),
		second(l.fences.Import(me, l.Channel, fence, 1, make([]backend.Threshold, 1))),
	} {
		wantError(t, err, errs.GPUFault, "stopped")
	}
	check(t, cmp.Or(l.Sleep(me, l.queued+1, patience), l.fences.Cancel(me, l.Channel, 1), l.verdict()))
	check(t, l.group.Restart(me))
	l.submit(0)
	check(t, l.await())
}

// These are how the kernel says that it had to use force. The work has stopped.
func TestStopSurvivesAHardUnbind(t *testing.T) {
	b := newBoard(t, machine.Config{})
	l := newLane(b)
	for _, errno := range []syscall.Errno{syscall.EAGAIN, syscall.EBUSY, syscall.ETIMEDOUT} {
		b.fail[abi.UnbindChannel.Name] = errno
		l.reset()
	}
}

func TestClosingAChannelSparesItsNeighbour(t *testing.T) {
	forEverySubmit(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		l := newLane(b)
		for _, refusals := range []int{0, 5} { // before the simulated kernel's own
			b.intercept = func(c machine.Call) syscall.Errno {
				if c.Request == abi.UnbindChannel.Name && refusals > 0 {
					refusals--
					return syscall.EAGAIN
				}
				return 0
			}
			check(t, testutil.Must(l.group.CreateChannel(me, l.space, l.spec)).Close(me))
			if refusals > 0 || b.signalled(l.export(l.queued+1), 0) {
				t.Fatalf("the kernel had %d refusals left, or it has aborted the group", refusals)
			}
			l.submit(0)
			check(t, l.await())
		}
	})
}

// closedStdin gives a new dma-buf descriptor 0 whenever that is free.
type closedStdin struct {
	sys.System
	behindZero int // 0 while it is free
}

func (s *closedStdin) real(fd int) int { return cmp.Or(fd, s.behindZero) }

func (s *closedStdin) Dup(fd int) (int, error)            { return s.System.Dup(s.real(fd)) }
func (s *closedStdin) Fstat(fd int) (sys.FileInfo, error) { return s.System.Fstat(s.real(fd)) }

func (s *closedStdin) Mmap(fd, size int, access sys.Access) ([]byte, error) {
	return s.System.Mmap(s.real(fd), size, access)
}

func (s *closedStdin) Close(fd int) error {
	if fd == 0 {
		fd, s.behindZero = s.behindZero, 0
	}
	return s.System.Close(fd)
}

func TestChannelsWorkWithStandardInputClosed(t *testing.T) {
	b := newBoard(t, machine.Config{})
	system := &closedStdin{System: b.System}
	b.System = system
	tamper(b, abi.GetFD, func(args *abi.HandleFDArgs) {
		if system.behindZero == 0 {
			system.behindZero, args.FD = int(args.FD), 0
		}
	})
	l := newLane(b)
	l.submit(0)
	check(t, l.await())
}

func TestFullKernelRingSubmitsNothing(t *testing.T) {
	b := newBoard(t, machine.Config{NoUserMode: true})
	l := newLane(b)
	l.queue(0)
	b.fail[abi.SubmitGPFIFO.Name] = syscall.EAGAIN
	if testutil.Must(l.Ring(me, l.put)) != backend.Refused {
		t.Error("the entry was taken")
	}
	clear(b.fail)
	for range ringEntries - backend.SpareEntries - 1 { // a full ring of jobs that cannot end
		l.submit(1)
	}
	if !b.signalled(l.export(firstNumber+1), patience) {
		t.Error("the refused entry was lost")
	}
}

func TestAddressSpacesOfOneGroup(t *testing.T) {
	forEveryRelease(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		d := b.open(0)
		l := laneOn(b, d, nil)
		for range 70 { // more than there are subcontexts
			space := testutil.Must(d.CreateAddressSpace(me))
			c, err := l.group.CreateChannel(me, space, l.spec)
			if config.Release == machine.R35 {
				wantError(t, err, errs.NotSupported, "one address space")
			} else {
				check(t, err)
				check(t, c.Close(me))
			}
			check(t, space.Close(me))
		}
	})
}

func TestChannelLimits(t *testing.T) {
	b := newBoard(t, machine.Config{})
	d := b.open(0)
	l := laneOn(b, d, nil)
	sharing := testutil.Must(d.Sharing())
	readOnly := keep(t, testutil.Must(sharing.Import(me, b.own(testutil.Must(sharing.Export(me, l.spec.Ring, true))), true)))
	unmapped := keep(t, testutil.Must(d.CreateMemory(me, backend.MemorySpec{Size: 1, Placement: backend.GPUOnly})))
	for word, change := range map[string]func(*backend.ChannelSpec){
		"Entries is 4":       func(s *backend.ChannelSpec) { s.Entries = 4 },
		"Entries is 24":      func(s *backend.ChannelSpec) { s.Entries = 24 },
		"Entries is 1048576": func(s *backend.ChannelSpec) { s.Entries = 1 << 20 },
		"Offset is -128":     func(s *backend.ChannelSpec) { s.StatusOffset = -128 },
		"Offset is 64":       func(s *backend.ChannelSpec) { s.StatusOffset = 64 },
		"by the CPU":         func(s *backend.ChannelSpec) { s.Ring = unmapped },
		"from 0 to":          func(s *backend.ChannelSpec) { s.StatusOffset = len(l.page) },
		"must be writable":   func(s *backend.ChannelSpec) { s.Ring = readOnly },
		"writable":           func(s *backend.ChannelSpec) { s.Status = readOnly },
	} {
		spec := l.spec
		change(&spec)
		wantError(t, second(l.group.CreateChannel(me, l.space, spec)), errs.BadParameter, word)
	}
	wantError(t, second(d.CreateGroup(me, backend.GroupSpec{Timeslice: 1<<32*time.Microsecond + 2*time.Millisecond})), errs.BadParameter, "Timeslice")

	l.spec.KernelSubmit = true
	for range 127 {
		keep(t, testutil.Must(l.group.CreateChannel(me, l.space, l.spec)))
	}
	wantError(t, second(l.group.CreateChannel(me, l.space, l.spec)), errs.Resource, "128")
}

func TestPreemptionIsTheFinestOnOffer(t *testing.T) {
	for offered, want := range map[uint32]uint32{7: abi.COMPUTE_PREEMPTION_MODE_CILP, 3: abi.COMPUTE_PREEMPTION_MODE_CTA, 1: 0} {
		b := newBoard(t, machine.Config{})
		b.changeTraits(func(traits *abi.Characteristics) { traits.ComputePreemptionModeFlags = offered })
		var got uint32
		tamper(b, abi.SetPreemptionMode, func(args *abi.PreemptionModeArgs) { got = args.ComputePreemptMode })
		newLane(b)
		if got != want {
			t.Errorf("of modes %#b it chose %d, want %d", offered, got, want)
		}
	}
}

func TestWorkNeedsSyncpoints(t *testing.T) {
	d := newBoard(t, machine.Config{}).without(abi.FLAGS_SUPPORT_SYNCPOINT_ADDRESS).open(0)
	wantError(t, second(build(t, d, nil, func(step closeFunc) { keep(t, step) })), errs.NotSupported, "syncpoints")
	wantError(t, second(d.Fences()), errs.NotSupported, "syncpoints")
}
