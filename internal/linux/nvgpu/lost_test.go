package nvgpu_test

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/sim/gpu"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

// loseGPU takes the lane's GPU away, in the middle of a copy.
func (l *lane) loseGPU() {
	l.board.kernel.Hardware().Inject(gpu.Injected{Kind: gpu.Lost})
	const copyEngine, copyClass = 0x20000000 | 4<<13, 0xc7b5 // incrementing methods on subchannel 4
	target := l.address + 512
	l.endOperation(append(l.nextCommands(),
		copyEngine|1<<16, copyClass,
		copyEngine|2<<16|0x408/4, uint32(target>>32), uint32(target), // OFFSET_OUT
		copyEngine|1<<16|0x418/4, 1, // LINE_LENGTH_IN
		copyEngine|3<<16|0x700/4, 0, 0, 0x30004, // SET_REMAP_CONST_A, _B and _COMPONENTS
		copyEngine|1<<16|0x300/4, 0x582, // LAUNCH_DMA
	))
	l.ring()
	check(l.t, l.await())
}

func wantLost(t *testing.T, err, kind error) {
	t.Helper()
	wantError(t, err, kind)
	if !errors.Is(err, errs.DeviceLost) {
		t.Errorf("%v does not say that the GPU is lost", err)
	}
}

func TestStopFindsOutThatTheGPUIsLost(t *testing.T) {
	forEverySubmit(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		d, otherSession := b.open(0), b.open(0)
		l, other := laneOn(b, d, nil), laneOn(b, otherSession, nil)
		l.loseGPU()
		other.queued++ // The kernel kills one group after another, so wait until it has come to this one.
		check(t, other.await())
		wantLost(t, l.group.Stop(me), errs.Resource)

		probes := b.count(abi.GetGPUTime)
		wantLost(t, l.group.Stop(me), errs.Resource)
		wantLost(t, l.group.Restart(me), errs.Resource)
		wantLost(t, second(l.Ring(me, 0)), errs.GPUFault)
		wantLost(t, second(otherSession.CreateAddressSpace(me)), errs.Resource)
		wantLost(t, second(b.session().OpenDevice(me, 0)), errs.DeviceNotFound)
		if config.NoUserMode {
			wantLost(t, second(other.Ring(me, 1)), errs.GPUFault)
		}
		wantLost(t, other.group.Stop(me), errs.Resource)
		b.fail[abi.Create64.Name] = syscall.ENOMEM
		wantLost(t, second(d.CreateMemory(me, backend.MemorySpec{Size: 1})), errs.InsufficientMemory)
		if *probes != 0 {
			t.Errorf("%d more probes of a GPU that is known to be lost", *probes)
		}
	})
}

func TestAnyCallCanFindOutThatTheGPUIsLost(t *testing.T) {
	for name, find := range map[string]func(*board, backend.Device) error{
		"ioctl": func(_ *board, d backend.Device) error { return second(d.CreateGroup(me, backend.GroupSpec{})) },
		"open":  func(b *board, _ backend.Device) error { return second(b.session().OpenDevice(me, 0)) },
	} {
		b := newBoard(t, machine.Config{Model: machine.TwoGPUs})
		d, spared := b.open(0), b.open(1)
		laneOn(b, d, nil).loseGPU()
		if err := find(b, d); !errors.Is(err, errs.DeviceLost) || !errors.Is(err, syscall.ENODEV) {
			t.Errorf("%s gave %v", name, err)
		}
		b.fail[abi.AllocAS.Name] = syscall.EIO
		if err := second(spared.CreateAddressSpace(me)); errors.Is(err, errs.DeviceLost) {
			t.Errorf("the other GPU gives %v", err)
		}
	}
}

func TestAnUnconfirmedENODEVIsNoLoss(t *testing.T) {
	b := newBoard(t, machine.Config{})
	b.fail["open "+control] = syscall.ENODEV // The module is not loaded yet.
	failures := []error{second(b.session().OpenDevice(me, 0))}
	clear(b.fail)
	d := b.open(0)
	refusals := 1
	b.intercept = func(c machine.Call) syscall.Errno {
		if c.Request == abi.AllocAS.Name || c.Path == control && refusals > 0 {
			refusals--
			return syscall.ENODEV
		}
		return 0
	}
	failures = append(failures, second(b.session().OpenDevice(me, 0)), second(d.CreateAddressSpace(me)))
	for _, err := range failures {
		if !errors.Is(err, syscall.ENODEV) || errors.Is(err, errs.DeviceLost) {
			t.Errorf("got %v", err)
		}
	}
}

// The real kernel refuses these releases on a lost GPU, and the simulated one does not.
func TestClosingOnALostGPUIsNeverFatal(t *testing.T) {
	inBubble(t, machine.Config{}, func(t *testing.T, b *board) {
		check(t, b.play(0, func(_ *board, d backend.Device, undo func(closeFunc)) error {
			l := testutil.Must(build(t, d, nil, undo))
			l.board = b
			l.export(l.queued + 5000)
			for _, refused := range []string{abi.UnmapBuffer.Name, abi.UnbindChannel.Name, abi.DeleteSubcontext.Name, abi.ForceReset.Name} {
				b.fail[refused] = syscall.ENODEV
			}
			l.loseGPU()
			time.Sleep(aWhile)
			if ownGoroutines() != 0 {
				t.Error("the watcher goes on trying")
			}
			mem := testutil.Must(d.CreateMemory(me, backend.MemorySpec{Size: 1}))
			b.fail["close"] = syscall.EIO
			wantLost(t, mem.Close(me), errs.Resource)
			delete(b.fail, "close")
			return nil
		}))
	})
}

func TestALostGPUExcusesOnlyWhatTheKernelRefusesForItsLoss(t *testing.T) {
	b := newBoard(t, machine.Config{})
	l := newLane(b)
	l.loseGPU()
	wantLost(t, second(b.session().OpenDevice(me, 0)), errs.DeviceNotFound)
	b.fail[abi.UnbindChannel.Name] = syscall.EIO
	err := l.Close(me)
	if wantLost(t, err, errs.Resource); !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v", err)
	}
}
