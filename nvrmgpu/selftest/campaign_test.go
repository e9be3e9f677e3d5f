package selftest_test

import (
	"errors"
	"flag"
	"math/rand/v2"
	"testing"

	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu/selftest"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

var faultsPerChip = flag.Int("faults", 0, "how many faults the campaign gives each chip; by default 28 for a Jetson and 7 for a card")

// sharedKiB is the shared memory of an SM, as CUDA's programming guide gives it.
var sharedKiB = map[int]int{72: 96, 86: 100, 87: 164, 89: 100, 90: 228, 110: 228}

// targets has what the campaign breaks, in turn, and the unit that should get the blame.
var targets = [...]struct {
	name   string
	kind   sim.FaultKind
	unit   sim.Unit
	blamed selftest.Unit
}{
	{"integer unit", sim.StuckBit, sim.IntegerUnit, selftest.IntegerUnit},
	{"float unit", sim.StuckBit, sim.FloatUnit, selftest.FloatUnit},
	{"tensor unit", sim.StuckBit, sim.TensorUnit, selftest.TensorUnit},
	{"shared memory", sim.StuckBit, sim.SharedMemory, selftest.SharedMemory},
	{"copy engine", sim.StuckBit, sim.CopyEngine, selftest.CopyEngine},
	{"dead SM", sim.DeadSM, 0, selftest.WholeSM},
	{"own page", sim.BadPage, 0, 0},
}

// draw picks evenly among all the places that a fault can have.
func (r *rig) draw(dice *rand.Rand, kind sim.FaultKind, unit sim.Unit) sim.Fault {
	info := must(must(r.gpu.Device()).Info())
	f := sim.Fault{Kind: kind, Unit: unit, SM: dice.IntN(info.SMCount), Bit: dice.IntN(32), StuckAt: dice.IntN(2)}
	switch {
	case kind == sim.DeadSM:
		f.Bit, f.StuckAt = 0, 0
	case kind == sim.BadPage:
		memory := must(selftest.Buffers(r.test)[dice.IntN(2)].Info())
		f.SM, f.Address = 0, memory.Address+dice.Uint64N(uint64(memory.Size))
	case unit == sim.CopyEngine:
		f.SM = 0
	case unit == sim.SharedMemory:
		f.Offset = 4 * dice.IntN(sharedKiB[info.SMVersion]<<10/4)
	default:
		f.Lane = dice.IntN(128)
	}
	return f
}

type score struct{ faults, detected, named int }

// Each fault gets one run. The only ones that may be missed lie in the KiB of shared
// memory that the system keeps from every kernel.
func TestCampaign(t *testing.T) {
	t.Attr("verifies", "SR-69")
	dice := rand.New(rand.NewPCG(testutil.Seed(), 0))
	var scores [len(targets)]score
	for _, model := range chips {
		count := *faultsPerChip
		if count == 0 && model <= sim.AGXThor {
			count = 4 * len(targets)
		} else if count == 0 && !testing.Short() {
			count = len(targets)
		}
		r := newRig(t, sim.Attr{Model: model, Checks: sim.ChecksOff})
		reachable := must(must(r.gpu.Device()).Info()).MaxSharedBytes
		for i := range count {
			target, s := targets[i%len(targets)], &scores[i%len(targets)]
			fault := r.draw(dice, target.kind, target.unit)
			injection := r.board.Inject(fault)
			failure, detected := errors.AsType[*selftest.Failure](r.run())
			injection.Clear()

			want := selftest.Failure{Unit: target.blamed, SM: fault.SM}
			if fault.Unit == sim.CopyEngine {
				want.SM = selftest.NoSM
			}
			named := detected && *failure == want
			s.faults++
			if detected {
				s.detected++
			}
			if named {
				s.named++
			}
			if !named && (!detected || target.blamed != 0) && !isReserved(model, fault, reachable) {
				t.Errorf("%v: %+v gave %v", model, fault, failure)
			}
		}
		r.want(r.run(), nil)
	}

	var total score
	for i, s := range scores {
		t.Logf("%-13s %5d faults, %5d detected, %5d with the right unit and SM", targets[i].name, s.faults, s.detected, s.named)
		total.faults, total.detected = total.faults+s.faults, total.detected+s.detected
	}
	t.Logf("%.2f%% of %d faults were detected", 100*float64(total.detected)/float64(total.faults), total.faults)
	// In a short campaign, one miss is more than a hundredth.
	if total.faults >= 1000 && total.detected*100 < total.faults*99 {
		t.Error("that is under 99%")
	}
}

// isReserved reports whether a fault lies in shared memory that no block is given. From sm_90 on, that comes first.
func isReserved(model sim.Model, f sim.Fault, reachable int) bool {
	if model == sim.H100 || model == sim.AGXThor {
		return f.Unit == sim.SharedMemory && f.Offset < 1<<10
	}
	return f.Offset >= reachable
}
