package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

var (
	// smallBoard has four SMs, so that the self-test is quick.
	smallBoard = sim.Attr{Model: sim.OrinNano, LowPower: true}
	shortPlan  = plan{cycles: 5, period: time.Millisecond, deadline: time.Minute, testEvery: 4, faultBudget: 2}
)

// trial is the firmware's world. It fails the test if a wrong position is ever published.
type trial struct {
	*testing.T
	board      *sim.Board
	afterCycle func(n int)

	published  int
	recovered  []error
	safeStates chan struct{}
	incidents  bytes.Buffer
}

// inTrial runs body on a fake clock, and on a board that reports any race or leak.
func inTrial(t *testing.T, attr sim.Attr, body func(*trial)) {
	synctest.Test(t, func(t *testing.T) {
		body(&trial{T: t, board: sim.ForTest(t, &attr), afterCycle: func(int) {}, safeStates: make(chan struct{}, 2)})
	})
}

func (t *trial) outputs() outputs {
	return outputs{
		publish:   t.publish,
		recovered: func(fault error) { t.recovered = append(t.recovered, fault) },
		safeState: func() { t.safeStates <- struct{}{} },
		incidents: &t.incidents,
	}
}

func (t *trial) publish(tracks []Track) {
	t.published++
	for i, track := range tracks {
		if want := float32(t.published*(i%32+1)) / 64; track.Position != want {
			t.Errorf("cycle %d: track %d is at %v, want %v", t.published, i, track.Position, want)
			break
		}
	}
	t.afterCycle(t.published)
}

// injectAfter arms faults once so many cycles have been published.
func (t *trial) injectAfter(cycle int, faults ...sim.Fault) {
	inject := func(n int) {
		for i := 0; n == cycle && i < len(faults); i++ {
			t.board.Inject(faults[i])
		}
	}
	inject(0)
	t.afterCycle = inject
}

func (t *trial) run() error { return run(t.Context(), t.board.Backend(), shortPlan, t.outputs()) }

// wantRunning checks that the firmware ran its cycles, through these faults.
func (t *trial) wantRunning(err error, cycles int, faults ...error) {
	t.Helper()
	if err != nil || t.published != cycles || len(t.safeStates) > 0 || t.incidents.Len() > 0 {
		t.Errorf("after %d cycles and %d safe states it gave %v", t.published, len(t.safeStates), err)
	}
	if !slices.EqualFunc(t.recovered, faults, errors.Is) {
		t.Errorf("it recovered from %v, want %v", t.recovered, faults)
	}
}

// wantSafeState checks that the firmware stopped for a reason, and returns what it saved.
func (t *trial) wantSafeState(err error, cycles int, reason error, text string) (saved incident) {
	t.Helper()
	if !errors.Is(err, reason) || t.published != cycles || len(t.safeStates) != 1 {
		t.Errorf("after %d cycles and %d safe states it gave %v, want %v", t.published, len(t.safeStates), err, reason)
	}
	if err := json.Unmarshal(t.incidents.Bytes(), &saved); err != nil || !strings.Contains(saved.Reason, text) {
		t.Errorf("it saved the reason %q (%v), want %q", saved.Reason, err, text)
	}
	return saved
}

func (t *trial) wantRecord(saved incident, text string) {
	t.Helper()
	if !slices.ContainsFunc(saved.Recent, func(r safety.Record) bool { return strings.Contains(r.String(), text) }) {
		t.Errorf("no record says %q in %v", text, saved.Recent)
	}
}

func TestPositionsFollowTheirVelocities(t *testing.T) {
	for _, model := range []sim.Model{sim.OrinNano, sim.AGXXavier, sim.AGXThor} {
		inTrial(t, sim.Attr{Model: model, LowPower: true}, func(t *trial) {
			t.afterCycle = func(int) {
				if mode := safety.CurrentMode(t.board.Backend()); mode != safety.Runtime {
					t.Errorf("the loop runs in %v", mode)
				}
			}
			t.wantRunning(t.run(), shortPlan.cycles)
		})
	}
}

func TestAFaultThatPassesCostsNoCycle(t *testing.T) {
	for name, c := range map[string]struct {
		cycle int
		fault sim.Fault
		want  error
	}{
		"a flip in the first computation":  {1, sim.Fault{Kind: sim.BitFlip}, errDisagree},
		"a flip in the second computation": {1, sim.Fault{Kind: sim.BitFlip, After: 1}, errDisagree},
		"a flip at start-up":               {0, sim.Fault{Kind: sim.BitFlip}, nvrmgpu.ErrHardware},
		"a hang":                           {2, sim.Fault{Kind: sim.Hang}, nvrmgpu.ErrTimeout},
		"a hang in the self-test":          {4, sim.Fault{Kind: sim.Hang}, nvrmgpu.ErrTimeout},
		"an MMU fault":                     {2, sim.Fault{Kind: sim.MMUFault}, nvrmgpu.ErrGPUFault},
	} {
		t.Run(name, func(t *testing.T) {
			inTrial(t, smallBoard, func(t *trial) {
				t.injectAfter(c.cycle, c.fault)
				t.wantRunning(t.run(), shortPlan.cycles, c.want)
			})
		})
	}
}

func TestAFaultThatLastsLeadsToTheSafeState(t *testing.T) {
	stuck := func(unit sim.Unit) sim.Fault { return sim.Fault{Kind: sim.StuckBit, Unit: unit, SM: 2, StuckAt: 1} }
	for name, c := range map[string]struct {
		cycle, published int
		fault            sim.Fault
		blamed           string
	}{
		"from the start":          {0, 0, stuck(sim.FloatUnit), "the float unit of SM 2"},
		"that spoils a result":    {2, 2, stuck(sim.FloatUnit), "the float unit of SM 2"},
		"that leaves results out": {2, 2, sim.Fault{Kind: sim.DeadSM, SM: 1}, "SM 1 took a block"},
		"that lies hidden":        {2, 4, stuck(sim.TensorUnit), "the tensor unit of SM 2"},
	} {
		t.Run(name, func(t *testing.T) {
			inTrial(t, smallBoard, func(t *trial) {
				t.injectAfter(c.cycle, c.fault)
				t.wantRecord(t.wantSafeState(t.run(), c.published, errLasting, c.blamed), c.blamed)
			})
		})
	}
}

func TestOneFaultOverTheBudgetLeadsToTheSafeState(t *testing.T) {
	fault := sim.Fault{Kind: sim.IllegalInstruction, Kernel: "advance"}
	inTrial(t, smallBoard, func(t *trial) {
		t.injectAfter(1, fault, fault)
		t.wantRunning(t.run(), shortPlan.cycles, nvrmgpu.ErrGPUFault, nvrmgpu.ErrGPUFault)
	})
	inTrial(t, smallBoard, func(t *trial) {
		t.injectAfter(1, fault, fault, fault)
		t.wantRecord(t.wantSafeState(t.run(), 1, errBudgetSpent, "cycle 2"), `Stream "tracker": launch advance`)
	})
}

func TestALostGPULeadsToTheSafeState(t *testing.T) {
	inTrial(t, smallBoard, func(t *trial) {
		t.injectAfter(1, sim.Fault{Kind: sim.GPULost})
		t.wantSafeState(t.run(), 1, nvrmgpu.ErrDeviceLost, "device lost")
	})
}

func TestALockdownLeadsToTheSafeStateWhileTheLoopIsBusy(t *testing.T) {
	if !safety.Enabled {
		t.Skip("only the safety build locks down")
	}
	inTrial(t, smallBoard, func(t *trial) {
		other, err := compute.Open(t.board.Backend(), nil)
		if err == nil {
			_, err = other.CreateEvent(nil)
		}
		if err != nil {
			t.Fatal(err)
		}
		t.afterCycle = func(int) {
			_ = safety.SetMode(t.board.Backend(), safety.Deinit)
			_ = other.Close() // before its event, which is fatal
			if time.Sleep(time.Second); len(t.safeStates) == 0 {
				t.Error("the safe state waits for the loop")
			}
		}
		t.wantRecord(t.wantSafeState(t.run(), 1, nvrmgpu.ErrOutOfOrderFree, "Context.Close"), "closed out of order")
	})
}

func TestTheSafeStateNeedsNoRoomForItsIncident(t *testing.T) {
	inTrial(t, smallBoard, func(t *trial) {
		t.injectAfter(0, sim.Fault{Kind: sim.DeadSM})
		out := t.outputs()
		reader, writer := io.Pipe()
		out.incidents, _ = writer, reader.Close()
		err := run(t.Context(), t.board.Backend(), shortPlan, out)
		if !errors.Is(err, errLasting) || !errors.Is(err, io.ErrClosedPipe) || len(t.safeStates) != 1 {
			t.Errorf("after %d safe states it gave %v", len(t.safeStates), err)
		}
	})
}

func TestAPanicLeadsToTheSafeStateAndGoesOn(t *testing.T) {
	inTrial(t, smallBoard, func(t *trial) {
		planted := errors.New("planted")
		t.afterCycle = func(int) { panic(planted) }
		defer func() {
			err, _ := recover().(error)
			t.wantRecord(t.wantSafeState(err, 1, planted, "panic: planted"), "launch advance")
		}()
		_ = t.run()
	})
}

func TestAStopIsOrderly(t *testing.T) {
	inTrial(t, smallBoard, func(t *trial) {
		ctx, stop := context.WithCancel(t.Context())
		t.afterCycle = func(int) { stop() }
		t.wantRunning(run(ctx, t.board.Backend(), shortPlan, t.outputs()), 1)
	})
}

func TestACycleAllocatesNothing(t *testing.T) {
	attr := smallBoard
	attr.Checks = sim.ChecksOff
	gpu, err := compute.Open(sim.ForTest(t, &attr).Backend(), nil)
	if err != nil {
		t.Fatal(err)
	}
	w, err := newWorker(gpu, shortPlan, outputs{publish: func([]Track) {}})
	if err != nil {
		t.Fatal(err)
	}
	allocations := testing.AllocsPerRun(20, func() { err = errors.Join(err, w.cycle(shortPlan.testEvery)) })
	if err = errors.Join(err, gpu.CloseAll()); allocations != 0 || err != nil {
		t.Errorf("a cycle with a self-test allocates %v times, and gives %v", allocations, err)
	}
}

func TestRunningOutOfMemoryAnywhereInInitLeadsToTheSafeState(t *testing.T) {
	for after, struck := 0, true; struck; after++ {
		inTrial(t, smallBoard, func(t *trial) {
			fault := t.board.Inject(sim.Fault{Kind: sim.OutOfMemory, After: after, Persistent: true})
			err := t.run()
			if struck = fault.Fired(); !struck {
				t.wantRunning(err, shortPlan.cycles)
			} else {
				t.wantRecord(t.wantSafeState(err, 0, nvrmgpu.ErrInsufficientMemory, "insufficient memory"), "insufficient memory")
			}
		})
	}
}
