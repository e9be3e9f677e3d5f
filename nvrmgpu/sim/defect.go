package sim

import (
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/sim/gpu"
	"github.com/nvrm-go/nvrm/internal/sim/sm/exec"
)

// Unit is a part of the GPU that can have a [StuckBit].
type Unit int

// The units. In the first three, the bit is stuck in every 32-bit result that one [Fault.Lane] of one SM computes.
const (
	IntegerUnit  Unit = iota + 1 // integer arithmetic and logic, and so most addresses and loop counters
	FloatUnit                    // sums, products, minima and maxima in half, single and double precision
	TensorUnit                   // matrix products
	SharedMemory                 // one word of one SM's shared memory, at Fault.Offset
	CopyEngine                   // every word that a copy or fill writes
)

// String returns "integer", "float", "tensor", "shared" or "copy", as "nvrmgpu run --inject" takes them.
func (u Unit) String() string {
	return core.EnumName(u, "Unit", "none", "integer", "float", "tensor", "shared", "copy")
}

var smUnits = [...]exec.Unit{
	IntegerUnit: exec.IntegerUnit, FloatUnit: exec.FloatUnit, TensorUnit: exec.TensorUnit, SharedMemory: exec.SharedMemory, CopyEngine: 0,
}

var defectKinds = [...]gpu.DefectKind{StuckBit: gpu.StuckInSM, DeadSM: gpu.DeadSM, BadPage: gpu.BadPage, BusySM: gpu.BusySM}

// checkPlace checks the fields that say which part of the hardware is faulty.
func (f *Fault) checkPlace(hardware *gpu.System) error {
	const wordBits, wordBytes = 32, 4
	sms, sharedBytes := hardware.Size()
	stuck, what := f.Kind == StuckBit, f.Kind.String()
	if stuck {
		what += " in the unit " + f.Unit.String()
	}
	for _, field := range [...]struct {
		name               string
		used               bool
		value, least, most int
	}{
		{"Unit", stuck, int(f.Unit), int(IntegerUnit), int(CopyEngine)},
		{"SM", stuck && f.Unit != CopyEngine || f.Kind == DeadSM || f.Kind == BusySM, f.SM, 0, sms - 1},
		{"Lane", stuck && f.Unit < SharedMemory, f.Lane, 0, exec.UnitLanes - 1},
		{"Offset", f.Unit == SharedMemory, f.Offset, 0, sharedBytes - wordBytes},
		{"Bit", stuck || f.Kind == BadPage, f.Bit, 0, wordBits - 1},
		{"StuckAt", stuck || f.Kind == BadPage, f.StuckAt, 0, 1},
	} {
		if !field.used && field.value != 0 {
			return errs.Bad("Fault.%s is %d; a fault of kind %s does not use it", field.name, field.value, what)
		}
		if field.used && (field.value < field.least || field.value > field.most) {
			return errs.Bad("Fault.%s is %d; it must be from %d to %d", field.name, field.value, field.least, field.most)
		}
	}
	switch {
	case f.Offset%wordBytes != 0:
		return errs.Bad("Fault.Offset is %d; it must be a multiple of %d", f.Offset, wordBytes)
	case f.Kind == BadPage && f.Address == 0:
		return errs.Bad("Fault.Address is 0; it must be a GPU address, as Buffer.Info gives")
	case f.Kind != BadPage && f.Address != 0:
		return errs.Bad("Fault.Address is %#x; a fault of kind %s does not use it", f.Address, what)
	}
	return nil
}

// addDefect injects a fault of the hardware itself, which has been checked.
func (b *Board) addDefect(f *Fault) *Injection {
	d := &gpu.Defect{
		Kind: defectKinds[f.Kind], Address: f.Address, After: f.After, Once: f.Kind == BusySM && !f.Persistent,
		StuckBit: exec.StuckBit{SM: f.SM, Unit: smUnits[f.Unit], Place: f.Lane + f.Offset, Bit: f.Bit, One: f.StuckAt == 1},
	}
	if f.Unit == CopyEngine {
		d.Kind = gpu.StuckInCopyEngine
	}
	hardware := b.rig().Kernel().Hardware()
	if err := hardware.AddDefect(d); err != nil {
		return b.refuse(errs.Bad("%v", err))
	}
	return &Injection{fired: d.Begun, clear: func() { hardware.RemoveDefect(d) }}
}
