package selftest

import (
	"strconv"

	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// Unit is a part of the GPU that the test can blame.
type Unit int

// The units. Every answer also passes through memory, so a fault in the test's own
// pages shows as one of the unit whose answer lay there.
const (
	CopyEngine Unit = iota + 1
	IntegerUnit
	SharedMemory
	FloatUnit
	TensorUnit
	// WholeSM says that an SM took a block, and gave no report on it or a damaged one.
	WholeSM
)

// String returns a name such as "tensor unit".
func (u Unit) String() string {
	return core.EnumName(u, "Unit", "no unit", "copy engine", "integer unit", "shared memory", "float unit", "tensor unit", "whole SM")
}

// NoSM is the [Failure.SM] of the copy engine, and of an SM that cannot be named.
const NoSM = -1

// Failure is a wrong answer, which [errors.As] finds in the error of [Test.Run]. It
// matches [nvrmgpu.ErrHardware]. If several parts are faulty, it names one of them.
type Failure struct {
	Unit Unit
	// SM is the number that the SM's kernels read from %smid, or NoSM.
	SM int
}

// Error names the unit and the SM.
func (f *Failure) Error() string {
	sm := "SM " + strconv.Itoa(f.SM)
	if f.SM == NoSM {
		sm = "an unknown SM"
	}
	switch f.Unit {
	case CopyEngine:
		return "the copy engine gave a wrong answer"
	case WholeSM:
		return sm + " took a block, and its report is missing or damaged"
	}
	return "the " + f.Unit.String() + " of " + sm + " gave a wrong answer"
}

// Is reports whether target is [nvrmgpu.ErrHardware].
func (f *Failure) Is(target error) bool { return target == errs.Hardware }

func wrongAnswer(unit Unit, sm int) error {
	return &errs.Error{Kind: errs.Hardware, Cause: &Failure{Unit: unit, SM: sm}}
}
