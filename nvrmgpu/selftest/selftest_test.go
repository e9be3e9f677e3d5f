package selftest_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/nvrmgpu/selftest"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// chips has a board for each architecture.
var chips = []sim.Model{sim.AGXXavier, sim.RTX3090, sim.OrinNano, sim.RTX4090, sim.H100, sim.AGXThor}

// operations is how many a run has, if one launch reaches every SM.
const operations = 4

func must[T any](value T, err error) T { return testutil.Must(value, err) }

type rig struct {
	t     testing.TB
	board *sim.Board
	gpu   *compute.Context
	test  *selftest.Test
}

// newRig leaves the test to CloseAll. The board reports any finding or leak.
func newRig(t testing.TB, attr sim.Attr) *rig {
	r := &rig{t: t, board: sim.ForTest(t, &attr)}
	r.gpu = must(compute.Open(r.board.Backend(), &compute.ContextAttr{Timeout: time.Hour}))
	r.test = must(selftest.Create(r.gpu, &selftest.Attr{Seed: uint32(testutil.Seed())}))
	t.Cleanup(func() { r.want(r.gpu.CloseAll(), nil) })
	return r
}

// smallRig has four SMs.
func smallRig(t testing.TB) *rig { return newRig(t, sim.Attr{Model: sim.OrinNano, LowPower: true}) }

func (r *rig) run() error { return r.test.Run(time.Now().Add(time.Minute)) }

func (r *rig) want(err, kind error, texts ...string) {
	r.t.Helper()
	if !errors.Is(err, kind) || kind != nvrmgpu.ErrHardware && errors.Is(err, nvrmgpu.ErrHardware) {
		r.t.Fatalf("got %v, want %v", err, kind)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			r.t.Errorf("%q does not say %q", err, text)
		}
	}
}

func (r *rig) wantFailure(err error, want selftest.Failure, texts ...string) {
	r.t.Helper()
	r.want(err, nvrmgpu.ErrHardware, texts...)
	got, _ := errors.AsType[*selftest.Failure](err)
	if got == nil || *got != want || !errors.Is(got, nvrmgpu.ErrHardware) || errors.Is(got, nvrmgpu.ErrGPUFault) {
		r.t.Errorf("got %v, want %v", err, &want)
	}
}

func TestAHealthyGPUPassesWithNoFinding(t *testing.T) {
	t.Attr("verifies", "SR-68")
	for _, model := range chips {
		t.Run(model.String(), func(t *testing.T) {
			if testing.Short() && model > sim.AGXThor {
				t.Skip("a card has many SMs to check")
			}
			r := newRig(t, sim.Attr{Model: model, ReportWaste: true})
			r.want(r.run(), nil)
		})
	}
}

func TestItRunsTheInstructionsThatItClaims(t *testing.T) {
	r := newRig(t, sim.Attr{Model: sim.OrinNano, Checks: sim.ChecksOff, CountInstructions: true})
	r.want(r.run(), nil)
	counts := r.board.InstructionCounts()
	for name := range strings.FieldsSeq("IADD3 IMAD IMNMX IDP LOP3 SHF PRMT POPC FLO BREV FADD FMUL FFMA DADD DMUL HADD2 HFMA2 HMMA IMMA LDS STS") {
		if counts[name] == 0 {
			t.Errorf("it ran no %s", name)
		}
	}
}

func TestItPassesInAnyOrderAndMode(t *testing.T) {
	t.Attr("verifies", "SR-68")
	r := newRig(t, sim.Attr{Model: sim.OrinNano, LowPower: true, Seed: testutil.Seed()})
	for _, mode := range []safety.Mode{safety.Init, safety.Runtime, safety.Deinit} {
		r.want(safety.SetMode(r.board.Backend(), mode), nil)
		r.want(r.run(), nil)
	}
}

func TestABitFlipInAnyOperationIsDetectedAndTheNextRunPasses(t *testing.T) {
	t.Attr("verifies", "SR-69 SR-70")
	r := smallRig(t)
	for after := range operations {
		r.board.Inject(sim.Fault{Kind: sim.BitFlip, After: after})
		want := selftest.Failure{Unit: selftest.CopyEngine, SM: selftest.NoSM}
		if after == operations-1 {
			want = selftest.Failure{Unit: selftest.IntegerUnit}
		}
		err := r.run()
		r.wantFailure(err, want)
		if got := r.gpu.Recover(err); got != err {
			t.Errorf("Recover gave %v for a wrong answer", got)
		}
		r.want(r.run(), nil)
	}
	late := r.board.Inject(sim.Fault{Kind: sim.BitFlip, After: operations})
	if r.want(r.run(), nil); late.Fired() {
		t.Errorf("a run has more than %d operations", operations)
	}
}

func TestALastingFaultIsNamedUntilItIsMended(t *testing.T) {
	t.Attr("verifies", "SR-69 SR-70")
	r := smallRig(t)
	for text, c := range map[string]struct {
		fault sim.Fault
		want  selftest.Failure
	}{
		"the integer unit of SM 1 gave a wrong answer": {
			sim.Fault{Kind: sim.StuckBit, Unit: sim.IntegerUnit, SM: 1, Bit: 28, StuckAt: 1}, selftest.Failure{Unit: selftest.IntegerUnit, SM: 1},
		},
		"the float unit of SM 2": {
			sim.Fault{Kind: sim.StuckBit, Unit: sim.FloatUnit, SM: 2, Lane: 127}, selftest.Failure{Unit: selftest.FloatUnit, SM: 2},
		},
		"the tensor unit of SM 3": {
			sim.Fault{Kind: sim.StuckBit, Unit: sim.TensorUnit, SM: 3, Lane: 40, Bit: 30}, selftest.Failure{Unit: selftest.TensorUnit, SM: 3},
		},
		"the shared memory of SM 0": {
			sim.Fault{Kind: sim.StuckBit, Unit: sim.SharedMemory, Offset: 163<<10 - 4}, selftest.Failure{Unit: selftest.SharedMemory},
		},
		"Test.Run: hardware error: the copy engine": {
			sim.Fault{Kind: sim.StuckBit, Unit: sim.CopyEngine, Bit: 17}, selftest.Failure{Unit: selftest.CopyEngine, SM: selftest.NoSM},
		},
		"SM 2 took a block, and its report is missing": {sim.Fault{Kind: sim.DeadSM, SM: 2}, selftest.Failure{Unit: selftest.WholeSM, SM: 2}},
	} {
		// The right answers of this run must not stand in for those of the next.
		r.want(r.run(), nil)
		fault := r.board.Inject(c.fault)
		r.wantFailure(r.run(), c.want, text)
		r.want(r.gpu.Reset(), nil)
		r.wantFailure(r.run(), c.want)
		fault.Clear()
	}
	r.want(r.run(), nil)

	r.board.Inject(sim.Fault{Kind: sim.DeadSM, SM: 0})
	r.board.Inject(sim.Fault{Kind: sim.DeadSM, SM: 1})
	r.wantFailure(r.run(), selftest.Failure{Unit: selftest.WholeSM, SM: selftest.NoSM}, "an unknown SM")
}

func TestAnSMThatGetsNoBlockIsTestedByAnotherLaunch(t *testing.T) {
	t.Attr("verifies", "SR-68")
	r := smallRig(t)
	r.board.Inject(sim.Fault{Kind: sim.BusySM, SM: 3})
	r.want(r.run(), nil)

	r.board.Inject(sim.Fault{Kind: sim.BusySM, SM: 3})
	r.board.Inject(sim.Fault{Kind: sim.StuckBit, Unit: sim.FloatUnit, SM: 3})
	r.wantFailure(r.run(), selftest.Failure{Unit: selftest.FloatUnit, SM: 3})
}

func TestAnSMThatNeverGetsABlockNeitherPassesNorIsBlamed(t *testing.T) {
	t.Attr("verifies", "SR-68")
	r := newRig(t, sim.Attr{Model: sim.OrinNano, LowPower: true, Checks: sim.ChecksOff})
	r.want(r.run(), nil)
	busy := r.board.Inject(sim.Fault{Kind: sim.BusySM, SM: 1, Persistent: true})
	r.want(r.run(), nvrmgpu.ErrResource, "only 3 of the 4 SMs")
	busy.Clear()
	r.want(r.run(), nil)
}

func TestItRunsAgainAfterRecover(t *testing.T) {
	t.Attr("verifies", "SR-70 SR-71")
	synctest.Test(t, func(t *testing.T) {
		r := smallRig(t)
		for after := range operations {
			for kind, want := range map[sim.FaultKind]error{sim.Hang: nvrmgpu.ErrTimeout, sim.MMUFault: nvrmgpu.ErrGPUFault} {
				r.board.Inject(sim.Fault{Kind: kind, After: after})
				deadline := time.Now().Add(time.Second)
				err := r.test.Run(deadline)
				r.want(err, want, "self-test")
				if late := time.Since(deadline); late > 0 {
					t.Errorf("it returned %v late", late)
				}
				r.want(r.run(), want)
				r.want(r.gpu.Recover(err), nil)
				// The application cannot reach the test's stream, so that must have no loss to report.
				r.want(r.gpu.Synchronize(t.Context()), nil)
				r.want(r.run(), nil)
			}
		}
	})
}

func TestTheLateWorkOfOneRunDoesNotSpoilTheNext(t *testing.T) {
	t.Attr("verifies", "SR-70")
	synctest.Test(t, func(t *testing.T) {
		r := smallRig(t)
		for after := range operations {
			r.board.Inject(sim.Fault{Kind: sim.Delay, After: after, Delay: 2 * time.Second})
			r.want(r.test.Run(time.Now().Add(time.Second)), nvrmgpu.ErrTimeout)
			r.want(r.run(), nil)
		}
	})
}

func TestAPastDeadlineQueuesNothing(t *testing.T) {
	t.Attr("verifies", "SR-71")
	r := smallRig(t)
	before := r.board.Usage().Doorbells
	r.want(r.test.Run(time.Time{}), nvrmgpu.ErrTimeout, "self-test has no unfinished operation")
	if rung := r.board.Usage().Doorbells - before; rung != 0 {
		t.Errorf("it rang %d doorbells", rung)
	}
}

func TestARunWaitsForItsTurnOnlyUntilItsDeadline(t *testing.T) {
	t.Attr("verifies", "SR-70 SR-71")
	synctest.Test(t, func(t *testing.T) {
		r := smallRig(t)
		r.board.Inject(sim.Fault{Kind: sim.Hang})
		first := make(chan error)
		go func() { first <- r.run() }()
		synctest.Wait()
		start := time.Now()
		r.want(r.test.Run(start.Add(time.Second)), nvrmgpu.ErrTimeout, "the oldest unfinished operation on self-test is copy")
		if took := time.Since(start); took != time.Second {
			t.Errorf("it took %v", took)
		}
		r.want(r.gpu.Reset(), nil)
		r.want(<-first, nvrmgpu.ErrWorkDropped)
		r.want(r.run(), nil)
	})
}

func TestOtherGoroutinesAndResetsNeverMakeItBlameTheGPU(t *testing.T) {
	t.Attr("verifies", "SR-21 SR-70")
	r := newRig(t, sim.Attr{Model: sim.OrinNano, LowPower: true, Checks: sim.ChecksOff})
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			for i := range 10 {
				err := r.gpu.Recover(r.run())
				if i%3 == 0 {
					err = errors.Join(err, r.gpu.Reset())
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	r.want(r.run(), nil)
}

func TestARunAllocatesNothing(t *testing.T) {
	t.Attr("verifies", "SR-71")
	r := newRig(t, sim.Attr{Model: sim.OrinNano, LowPower: true, Checks: sim.ChecksOff})
	if n := testing.AllocsPerRun(20, func() { r.want(r.run(), nil) }); n != 0 {
		t.Errorf("a run allocates %v times", n)
	}
}

func TestCloseAllClosesIt(t *testing.T) {
	gpu := must(compute.Open(sim.ForTest(t, nil).Backend(), nil))
	r := &rig{t: t, test: must(selftest.Create(gpu, nil))}
	r.want(gpu.CloseAll(), nil)
	r.want(r.run(), nvrmgpu.ErrInvalidHandle, `Test "self-test" is closed`)
	r.want(r.test.Close(), nvrmgpu.ErrInvalidHandle)
}

func TestABadLabelLeavesNothing(t *testing.T) {
	gpu := must(compute.Open(sim.ForTest(t, nil).Backend(), nil))
	r := &rig{t: t}
	_, err := selftest.Create(gpu, &selftest.Attr{Label: strings.Repeat("x", 257)})
	r.want(err, nvrmgpu.ErrBadParameter, "selftest.Create", "Label has 257 bytes")
	r.want(gpu.Close(), nil)
}

func BenchmarkRun(b *testing.B) {
	for _, model := range []sim.Model{sim.OrinNano, sim.AGXOrin, sim.H100} {
		for _, checks := range []sim.Checks{sim.ChecksOn, sim.ChecksOff} {
			b.Run(fmt.Sprintf("%v/checks=%v", model, checks), func(b *testing.B) {
				r := newRig(b, sim.Attr{Model: model, Checks: checks})
				for b.Loop() {
					r.want(r.run(), nil)
				}
			})
		}
	}
}
