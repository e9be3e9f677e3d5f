package compute

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/kernels"
	"github.com/nvrm-go/nvrm/nvrmgpu"
)

// These mirror the kernels blend and paint of visionKernels.
type (
	blendPlane struct {
		Weight int16        `cuda:"offset=0,size=2"`
		Values Slice[int32] `cuda:"offset=8,size=8,const"`
	}
	blend struct {
		Planes [2]blendPlane `cuda:"offset=0,size=32"`
		Sum    Slice[int32]  `cuda:"offset=32,size=8"`
	}
	blendArgs[T any] struct {
		Blend T
		Bias  int32
	}
	images struct {
		Row     *Texture `cuda:"offset=8,size=8"`
		Picture *Texture `cuda:"offset=16,size=8"`
		Canvas  *Surface `cuda:"offset=24,size=8"`
	}
)

var oneThread = Shape{Grid: Dim{X: 1}, Block: Dim{X: 1}}

// bindBlend returns the error for a first argument of type T, which stands for 40 bytes.
func bindBlend[T any](r *rig) error {
	return errorOf(Bind[blendArgs[T]](r.module(visionKernels), "blend"))
}

func TestBindRefusesATypeOrATagThatSaysNothingUsable(t *testing.T) {
	onBoard(t, func(r *rig) {
		const badTag = "it needs an offset and a size within bytes 0 to 40"
		type ints = Slice[int32]
		r.refused(errorOf(Bind[int32](r.module(visionKernels), "blend")), "A is int32", "needs a struct of 2 fields")
		r.refused(bindBlend[[0]ints](r), "which cannot stand for 40 bytes")
		r.refused(bindBlend[struct {
			P ints `cuda:"offset=first,size=8"`
		}](r), badTag)
		r.refused(bindBlend[struct {
			P ints `cuda:"offset=0,size=all"`
		}](r), badTag)
		r.refused(bindBlend[struct {
			P ints `cuda:"offset=0,size=0"`
		}](r), badTag)
		r.refused(bindBlend[struct {
			P ints `cuda:"offset=33,size=8"`
		}](r), badTag)
		r.ok(bindBlend[struct {
			Flag bool `cuda:"offset=31,size=1"`
			P    ints `cuda:"offset=32,size=8,unknown=4"`
		}](r))
	})
}

func TestABoundKernelRefusesANilSurface(t *testing.T) {
	onBoard(t, func(r *rig) {
		paint := must(Bind[struct{ Images images }](r.module(visionKernels), "paint"))
		texture := must(r.gpu.CreateTexture(TextureSource{Buffer: r.buffer(1), Width: 1}, nil))
		err := paint.Launch(r.stream, oneThread, &struct{ Images images }{images{Row: texture, Picture: texture}})
		r.fails(err, nvrmgpu.ErrInvalidHandle, "args.Images.Canvas")
	})
}

func TestABoundKernelInAGraphTakesANullSliceAndParamsOfItsFieldsTypes(t *testing.T) {
	onBoard(t, func(r *rig) {
		kernel, sum := must(Bind[blendArgs[blend]](r.module(visionKernels), "blend")), sliceWith[int32](r, 0)
		args := &blendArgs[blend]{Blend: blend{Planes: [2]blendPlane{1: {Values: sliceWith[int32](r, 7)}}, Sum: sum}}
		g := r.graph(nil, func(rec *Recorder) error {
			weight, bias := Param[int16](rec), Value(int32(100))
			r.refused(kernel.Record(rec, oneThread, args, weight, weight, weight), "operands[2] is for args.Bias", "of type int32")
			return kernel.Record(rec, oneThread, args, weight, weight, bias)
		})
		r.ok(r.stream.LaunchGraphWith(g, Value(int16(3))))
		holds(r, sum, 121)
	})
}

func TestNeighbouringValuesOfABoundKernelAreCopiedAsOne(t *testing.T) {
	type args struct {
		N     int32
		Alpha float32
		X, Y  Slice[float32]
	}
	onBoard(t, func(r *rig) {
		saxpy, y := must(Bind[args](must(r.gpu.OpenModule(kernels.Fatbin("saxpy"), nil)), "saxpy")), sliceWith[float32](r, 1)
		r.ok(saxpy.Launch(r.stream, oneThread, &args{N: 1, Alpha: 10, X: sliceWith[float32](r, 2), Y: y}))
		holds(r, y, 21)
		equal(r, "the count of copies", len((*handle.Ref[function])(saxpy.bound).Object().binding.runs), 1)
	})
}
