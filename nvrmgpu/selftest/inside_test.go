package selftest

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// These tests make up what a real GPU may report and the simulated one never does.

const seed = 0x1234567

var right = func() (s signatures) {
	s.compute(seed)
	return s
}()

// from returns the report of a block that started on one SM and ended on another.
func from(start, end uint32) (r report) {
	r.signatures = right
	for t := range threads {
		r.places[t] = start | end<<16
		r.seals[t] = r.places[t] ^ seed
	}
	return r
}

func on(sm uint32) report { return from(sm, sm) }

func changed(r report, change func(*report)) report {
	change(&r)
	return r
}

func TestTheSurveyOfThreeSMs(t *testing.T) {
	t.Attr("verifies", "SR-68 SR-69 SR-70")
	const again, passed = "false <nil>", "true <nil>"
	failed := func(unit Unit, sm int) string { return fmt.Sprint(false, wrongAnswer(unit, sm)) }
	wrongFloat := func(r *report) { r.signatures.of(FloatUnit)[77]++ }
	type launch struct {
		reports []report
		want    string
	}
	for name, launches := range map[string][]launch{
		"numbers with gaps":         {{[]report{on(900), on(0), on(7)}, passed}},
		"two blocks on one SM":      {{[]report{on(0), on(1), on(1)}, again}, {[]report{on(1), on(0), on(0)}, again}, {[]report{on(2), on(2), on(2)}, passed}},
		"a block that moved":        {{[]report{on(0), on(1), from(2, 1)}, again}, {[]report{on(0), on(1), from(1, 2)}, again}},
		"a warp that started later": {{[]report{on(0), on(1), changed(on(2), func(r *report) { r.places[64], r.seals[64] = 0, seed })}, again}},
		"a wrong block that moved":  {{[]report{on(0), on(1), changed(from(2, 1), wrongFloat)}, failed(FloatUnit, NoSM)}},
		"a second block is checked": {{[]report{on(0), on(1), changed(on(1), wrongFloat)}, failed(FloatUnit, 1)}},
		"a damaged place":           {{[]report{on(0), changed(on(1), func(r *report) { r.places[0] ^= 2 }), on(2)}, failed(WholeSM, 1)}},
		"another run's report": {{[]report{on(0), on(2), changed(on(1), func(r *report) {
			for t := range threads {
				r.seals[t]++
			}
		})}, failed(WholeSM, 1)}},
		"a dead SM among gaps":       {{[]report{on(0), {}, on(7)}, failed(WholeSM, NoSM)}},
		"a dead SM that once passed": {{[]report{on(0), on(4), on(7)}, passed}, {[]report{on(0), {}, on(7)}, failed(WholeSM, 4)}},
		"an SM that dies while another is busy": {
			{[]report{on(0), on(1), on(1)}, again}, {[]report{{}, on(1), on(1)}, failed(WholeSM, NoSM)},
		},
		"a run after one that passed": {{[]report{on(0), on(1), on(2)}, passed}, {[]report{on(0), on(1), on(1)}, again}},
	} {
		s := newSurvey(3)
		for i, l := range launches {
			complete, err := s.read(l.reports, seed, &right)
			if got := fmt.Sprint(complete, err); got != l.want {
				t.Errorf("%s, launch %d: got %s, want %s", name, i, got, l.want)
			}
			if complete {
				s.begin()
			}
		}
	}
}

func open(t *testing.T) *compute.Context {
	board := sim.ForTest(t, &sim.Attr{Model: sim.OrinNano, LowPower: true, Checks: sim.ChecksOff})
	gpu := testutil.Must(compute.Open(board.Backend(), nil))
	t.Cleanup(func() { testutil.Must(0, gpu.CloseAll()) })
	return gpu
}

func TestEachRunHasNewDataWhichASeedRepeats(t *testing.T) {
	t.Attr("verifies", "SR-70")
	gpu := open(t)
	data := func(attr *Attr) (runs [2][2]uint32) {
		test := testutil.Must(Create(gpu, attr))
		for i := range runs {
			testutil.Must(0, test.Run(time.Now().Add(time.Minute)))
			inside := handle.Of(test).Object()
			runs[i] = [...]uint32{inside.copies.copied[0], inside.reports[0].signatures.of(TensorUnit)[0]}
		}
		return runs
	}
	first, same, other := data(&Attr{Seed: 1}), data(&Attr{Seed: 1}), data(&Attr{Seed: 2})
	if first[0][0] == first[1][0] || first[0][1] == first[1][1] || first != same || first == other {
		t.Errorf("seed 1 gave %x and %x, and seed 2 gave %x", first, same, other)
	}
}

// No fault can be made to strike between two enqueues of a run, so this takes the steps itself.
func TestAResetOrARefusalAmongTheOperationsIsNoWrongAnswer(t *testing.T) {
	t.Attr("verifies", "SR-70")
	gpu := open(t)
	inside := handle.Of(testutil.Must(Create(gpu, nil))).Object()
	call, began := entry.Start(inside.Scope()), inside.Resets.Now()
	if err := inside.await(call, nvrmgpu.ErrResource, began); err != nvrmgpu.ErrResource {
		t.Errorf("a refusal gave %v", err)
	}
	testutil.Must(0, gpu.Reset())
	if err := inside.await(call, nil, began); !errors.Is(err, nvrmgpu.ErrWorkDropped) || gpu.Recover(err) != nil {
		t.Errorf("a reset gave %v", err)
	}
}
