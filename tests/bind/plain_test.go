package bind

import (
	"slices"
	"testing"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
)

func TestAPlainLaunchChecksTheTypesInAMangledName(t *testing.T) {
	t.Attr("verifies", "SR-80")
	r := newRig(t, nil)
	floats, longs, texture := sliceOf[float32](r, 0, 0), sliceOf[uint64](r, 0), compute.Tex(r.images(sliceOf(r, texels(0, 0)...).Buffer()).Row)
	good := map[string][]compute.Arg{
		"move_points": {floats.Arg(), compute.Value(int32(0)), compute.Value(Pose{})},
		"gain<short>": {sliceOf[uint16](r, 0).Arg()},
		"mixed": {
			compute.Value(PairIntInt{}), longs.Arg(), compute.Value(1.0), compute.Value(true), texture, longs.Arg(), sliceOf(r, 0.0).Arg(), sliceOf[int32](r, 0).Arg(),
		},
	}
	for _, c := range []struct {
		kernel string
		index  int
		arg    compute.Arg
		// refusal is empty if the argument is taken.
		refusal string
	}{
		{"move_points", 0, compute.Value(uint64(0)), ""},
		{"move_points", 0, compute.Slice[int32]{}.Arg(), ""},
		{"move_points", 0, compute.Ptr(longs.Buffer(), 0), ""},
		{"move_points", 0, sliceOf(r, Float2{}).Arg(), ""},
		{"move_points", 0, sliceOf[byte](r, 0).Arg(), ""},
		{"move_points", 1, compute.Value(uint32(0)), ""},
		{"move_points", 1, compute.Value([4]byte{}), ""},
		{"gain<short>", 0, sliceOf[int16](r, 0).Arg(), ""},
		{"mixed", 0, compute.Value(1.5), ""},
		{"mixed", 4, compute.Value(int64(0)), ""},
		{"move_points", 0, compute.Value(0), "args[0] is a signed integer, but that parameter of kernel move_points(float*, int, Pose) has the type float*"},
		{"move_points", 0, compute.Value(0.0), "args[0] is a floating-point number"},
		{"move_points", 0, texture, "args[0] is a texture"},
		{"move_points", 0, sliceOf[int32](r, 0).Arg(), "args[0] is a Slice of 32-bit integers"},
		{"move_points", 1, compute.Value(float32(0)), "has the type int"},
		{"gain<short>", 0, floats.Arg(), "has the type short*"},
		{"mixed", 2, compute.Value(2), "has the type double"},
		{"mixed", 2, floats.Arg(), "has the type double"},
		{"mixed", 4, compute.Ptr(longs.Buffer(), 0), "args[4] is a pointer"},
		{"mixed", 5, floats.Arg(), "has the type long const volatile*"},
		{"mixed", 6, floats.Arg(), "args[6] is a Slice of float32"},
		{"mixed", 7, longs.Arg(), "has the type unsigned int*"},
	} {
		args := slices.Clone(good[c.kernel])
		args[c.index] = c.arg
		if err := r.stream.Launch(threads(1).Launch(must(r.Module().Function(c.kernel))), args...); c.refusal != "" {
			r.refused(err, nvrmgpu.ErrBadParameter, c.refusal)
		} else if err != nil {
			t.Error(err)
		}
	}
	r.check(r.stream.Synchronize(t.Context()))
}

// bindBlend returns the error for a first argument of type T.
func bindBlend[T any](r *rig) error {
	_, err := compute.Bind[struct {
		B    T
		Bias int32
	}](r.Module(), "blend")
	return err
}

func TestBindRefusesAStructThatDoesNotFit(t *testing.T) {
	t.Attr("verifies", "SR-78")
	r := newRig(t, nil)
	type ints = compute.Slice[int32]
	for word, err := range map[string]error{
		"args.B has 4 bytes, but must have 40":        bindBlend[int32](r),
		"args.B has 8 bytes, but must have 40":        bindBlend[ints](r),
		"args.B is a *int":                            bindBlend[*int](r),
		"which cannot stand for 40 bytes":             bindBlend[[3]ints](r),
		"args.B[0] has 8 bytes, but must have 10":     bindBlend[[4]ints](r),
		`args.B.P has the tag ""; it needs an offset`: bindBlend[struct{ P ints }](r),
		"within bytes 0 to 40": bindBlend[struct {
			P ints `cuda:"offset=36,size=8"`
		}](r),
		"within bytes 8 to 40": bindBlend[struct {
			P, Q ints `cuda:"offset=0,size=8"`
		}](r),
		"args.B.P has 8 bytes, but must have 4": bindBlend[struct {
			P ints `cuda:"offset=0,size=4"`
		}](r),
	} {
		r.refused(err, nvrmgpu.ErrBadParameter, "kernel blend", word)
	}
	_, err := compute.Bind[MovePointsArgs](r.Module(), "blend")
	r.refused(err, nvrmgpu.ErrBadParameter, "a struct of 2 fields")
	_, err = compute.Bind[MovePointsArgs](r.Module(), "absent")
	r.refused(err, nvrmgpu.ErrBadParameter, "no kernel")
}

func TestAKernelChecksItsOperands(t *testing.T) {
	r := newRig(t, nil)
	kernel, xy := must(compute.Bind[MovePointsArgs](r.Module(), "move_points")), sliceOf[float32](r, 1, 2)
	r.refused(kernel.Launch(r.stream, threads(1), nil), nvrmgpu.ErrBadParameter, "args is nil")
	r.refused(compute.Kernel[MovePointsArgs]{}.Launch(r.stream, threads(1), nil), nvrmgpu.ErrInvalidHandle, "Function")
	args, pose := &MovePointsArgs{Xy: xy, PointCount: 1, Pose: Pose{Scale: 3}}, compute.Value(Pose{})
	graph := must(r.gpu.CreateGraph(func(rec *compute.Recorder) error {
		r.refused(kernel.Record(rec, threads(1), args, pose), nvrmgpu.ErrBadParameter, "2 fields with no pointer, but operands has 1")
		r.refused(kernel.Record(rec, threads(1), args, xy.Arg(), pose), nvrmgpu.ErrBadParameter, "operands[0] is for args.PointCount")
		r.refused(kernel.Record(rec, threads(1), args, compute.Value(float32(1)), pose), nvrmgpu.ErrBadParameter, "args.PointCount", "type int32")
		return kernel.Record(rec, threads(1), args)
	}, nil))
	r.check(r.stream.LaunchGraph(graph))
	holds(r, xy, 3, 6)
}
