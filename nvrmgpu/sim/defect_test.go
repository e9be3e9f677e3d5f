package sim_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/nvrm-go/nvrm/internal/kernels"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// odd runs the job once from zeros, and returns the elements that are not 1. Its block
// n has the 64 elements from 64n on.
func (j *job) odd(t *testing.T) map[int]float32 {
	t.Helper()
	y, odd := must(compute.View[float32](j.y)), map[int]float32{}
	clear(y)
	check(t, j.run())
	for i, value := range y {
		if value != 1 {
			odd[i] = value
		}
	}
	return odd
}

func (j *job) wantOdd(t *testing.T, value float32, from, to int) {
	t.Helper()
	odd := j.odd(t)
	for i := from; i < to; i++ {
		same(t, "an element", odd[i], value)
	}
	same(t, "wrong elements", len(odd), to-from)
}

func TestALastingFaultOutlivesResetUntilItIsCleared(t *testing.T) {
	for _, c := range []struct {
		fault    sim.Fault
		value    float32
		from, to int
	}{
		{sim.Fault{Kind: sim.StuckBit, Unit: sim.FloatUnit, SM: 2, Lane: 35, Bit: 31, StuckAt: 1}, -1, 163, 164},
		{sim.Fault{Kind: sim.StuckBit, Unit: sim.FloatUnit, Bit: 23}, 0.5, 0, 1},
		{sim.Fault{Kind: sim.DeadSM, SM: 3}, 0, 192, 256},
		// These are out of the job's way.
		{sim.Fault{Kind: sim.StuckBit, Unit: sim.FloatUnit, Bit: 23, StuckAt: 1}, 0, 0, 0},
		{sim.Fault{Kind: sim.StuckBit, Unit: sim.FloatUnit, Lane: 64, Bit: 23}, 0, 0, 0},
		{sim.Fault{Kind: sim.StuckBit, Unit: sim.FloatUnit, SM: 4, Bit: 23}, 0, 0, 0},
		{sim.Fault{Kind: sim.StuckBit, Unit: sim.TensorUnit, Bit: 23}, 0, 0, 0},
		{sim.Fault{Kind: sim.BusySM, SM: 1, Persistent: true}, 0, 0, 0},
	} {
		for _, attr := range []sim.Attr{{}, {Model: sim.AGXThor, Coverage: true}} {
			board := sim.ForTest(t, &attr)
			j := openJob(t, board)
			c.fault.After = 1
			fault := board.Inject(c.fault)
			j.wantOdd(t, 0, 0, 0)
			same(t, "fired early", fault.Fired(), false)
			j.wantOdd(t, c.value, c.from, c.to)
			same(t, "fired", fault.Fired(), true)
			check(t, j.gpu.Reset())
			j.wantOdd(t, c.value, c.from, c.to)
			fault.Clear()
			j.wantOdd(t, 0, 0, 0)
		}
	}
}

func TestABusySMPassesItsBlockOnForOneLaunch(t *testing.T) {
	board := sim.ForTest(t, nil)
	j := openJob(t, board)
	board.Inject(sim.Fault{Kind: sim.DeadSM, SM: 2})
	board.Inject(sim.Fault{Kind: sim.BusySM, SM: 0})
	j.wantOdd(t, 0, 64, 128)
	j.wantOdd(t, 0, 128, 192)
}

func TestAStuckIntegerBitSpoilsAddresses(t *testing.T) {
	board := sim.ForTest(t, &sim.Attr{Checks: sim.ChecksOff})
	j := openJob(t, board)
	board.Inject(sim.Fault{Kind: sim.StuckBit, Unit: sim.IntegerUnit, Bit: 0, StuckAt: 1})
	if err := j.run(); !errors.Is(err, nvrmgpu.ErrGPUFault) {
		t.Errorf("got %v", err)
	}
}

func TestABadPageSpoilsWhatTheCPUAndTheGPUWrite(t *testing.T) {
	for _, input := range []bool{true, false} {
		board := sim.ForTest(t, nil) // which must not blame the CPU
		j := openJob(t, board)
		own := must(j.gpu.CreateBuffer(4*elements, &compute.BufferAttr{Dedicated: true}))
		if input {
			copy(must(own.Bytes()), must(j.x.Bytes()))
			j.x = own
		} else {
			j.y = own
		}
		board.Inject(sim.Fault{Kind: sim.BadPage, Address: must(own.Info()).Address + 4095, Bit: 23})
		j.wantOdd(t, 0.5, 0, elements)
	}
}

func TestAStuckBitOfTheCopyEngineFollowsTheAddress(t *testing.T) {
	board := sim.ForTest(t, nil)
	j := openJob(t, board)
	board.Inject(sim.Fault{Kind: sim.StuckBit, Unit: sim.CopyEngine, Bit: 17, StuckAt: 1})
	check(t, j.gpu.Fill(t.Context(), &compute.Fill{Dst: compute.Region{Buffer: j.y, XBytes: 1}, WidthBytes: 9, Value: 1}))
	if got, want := must(j.y.Bytes())[:12], []byte{0, 1, 3, 1, 1, 1, 3, 1, 1, 1, 0, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAStuckBitOfSharedMemoryIsOneCell(t *testing.T) {
	board := sim.ForTest(t, nil)
	j := openJob(t, board)
	sum := compute.Launch{
		Function: must(must(j.gpu.OpenModule(kernels.Fatbin("reduce_shared"), nil)).Function("reduce_shared")),
		Grid:     compute.Dim{X: 1}, Block: compute.Dim{X: elements}, SharedBytes: 4 * elements,
	}
	// The last cell holds one of the terms and no partial sum.
	board.Inject(sim.Fault{Kind: sim.StuckBit, Unit: sim.SharedMemory, Offset: 4 * (elements - 1), Bit: 31, StuckAt: 1})
	check(t, j.stream.Launch(&sum, compute.Ptr(j.x, 0), compute.Ptr(j.y, 0), compute.Value(int32(elements))))
	check(t, j.stream.Synchronize(t.Context()))
	same(t, "sum", must(compute.View[float32](j.y))[0], elements-2)
}

func TestALastingFaultThatMakesNoSenseIsRefused(t *testing.T) {
	board := must(sim.New(nil))
	defer func() { check(t, board.Close()) }()
	for range 4 {
		check(t, board.Inject(sim.Fault{Kind: sim.StuckBit, Unit: sim.TensorUnit}).Err())
	}
	for text, fault := range map[string]sim.Fault{
		"Unit is 0; it must be from 1 to 5":      {Kind: sim.StuckBit},
		"Unit is 1; a fault of kind DeadSM":      {Kind: sim.DeadSM, Unit: sim.IntegerUnit},
		"SM is 16; it must be from 0 to 15":      {Kind: sim.DeadSM, SM: 16},
		"SM is -1":                               {Kind: sim.BusySM, SM: -1},
		"SM is 1; a fault of kind Hang":          {Kind: sim.Hang, SM: 1},
		"StuckBit in the unit copy does not use": {Kind: sim.StuckBit, Unit: sim.CopyEngine, SM: 1},
		"Lane is 128; it must be from 0 to 127":  {Kind: sim.StuckBit, Unit: sim.FloatUnit, Lane: 128},
		"Lane is 1; a fault":                     {Kind: sim.StuckBit, Unit: sim.SharedMemory, Lane: 1},
		"it must be from 0 to 167932":            {Kind: sim.StuckBit, Unit: sim.SharedMemory, Offset: math.MaxInt},
		"Offset is 2; it must be a multiple":     {Kind: sim.StuckBit, Unit: sim.SharedMemory, Offset: 2},
		"Bit is 32":                              {Kind: sim.BadPage, Address: 1, Bit: 32},
		"StuckAt is 2":                           {Kind: sim.BadPage, Address: 1, StuckAt: 2},
		"Address is 0":                           {Kind: sim.BadPage},
		"Address is 0x10; a fault":               {Kind: sim.DeadSM, Address: 16},
		"Kernel":                                 {Kind: sim.DeadSM, Kernel: "saxpy"},
		"4 stuck bits already":                   {Kind: sim.StuckBit, Unit: sim.IntegerUnit},
	} {
		if err := board.Inject(fault).Err(); !errors.Is(err, nvrmgpu.ErrBadParameter) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
}
