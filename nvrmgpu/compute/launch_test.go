package compute

import (
	"strings"
	"testing"

	"github.com/nvrm-go/nvrm/nvrmgpu"
)

// recorded returns the error of a launch that is validated and never runs.
func (r *rig) recorded(l *Launch, args ...Arg) error {
	g, err := r.gpu.CreateGraph(func(rec *Recorder) error { return rec.Launch(l, args...) }, nil)
	r.ok(g.Close())
	return err
}

func TestTheLimitsOfALaunchsShape(t *testing.T) {
	onBoard(t, func(r *rig) {
		f, one := must(r.module(featureKernels).Function("empty")), Dim{X: 1}
		for _, c := range []struct {
			shape   Shape
			refusal string
		}{
			{Shape{Grid: Dim{1<<31 - 1, 65535, 65535}, Block: Dim{X: 1024}, SharedBytes: orinSharedBytes}, ""},
			{Shape{Grid: one, Block: Dim{X: 1, Y: 1024}}, ""},
			{Shape{Grid: one, Block: Dim{4, 4, 64}}, ""},
			{Shape{Grid: one, Block: Dim{X: 1025}}, "Block.X is 1025; it must be from 1 to 1024"},
			{Shape{Grid: one, Block: Dim{X: 1, Y: 1025}}, "Block.Y is 1025; it must be from 1 to 1024"},
			{Shape{Grid: one, Block: Dim{X: 1, Y: -1}}, "Block.Y is -1"},
			{Shape{Grid: one, Block: Dim{X: 1, Z: 65}}, "Block.Z is 65; it must be from 1 to 64"},
			{Shape{Grid: one, Block: Dim{5, 5, 41}}, "Block is 5×5×41, which is 1025 threads"},
			{Shape{Grid: Dim{X: 1 << 31}, Block: one}, "Grid.X is 2147483648; it must be from 1 to 2147483647"},
			{Shape{Grid: Dim{X: 1, Y: 65536}, Block: one}, "Grid.Y is 65536; it must be from 1 to 65535"},
			{Shape{Grid: Dim{X: 1, Z: 65536}, Block: one}, "Grid.Z is 65536; it must be from 1 to 65535"},
			{Shape{Grid: one, Block: one, SharedBytes: orinSharedBytes + 1}, "SharedBytes is 166913; it must be from 0 to 166912"},
		} {
			r.judged(r.recorded(c.shape.Launch(f)), c.refusal)
		}
	})
}

func TestAKernelThatRequiresABlockGetsNoOther(t *testing.T) {
	onBoard(t, func(r *rig) {
		f, required := must(must(r.gpu.OpenModule(requiringBlock(8, 4, 2), nil)).Function("bounded")), Dim{8, 4, 2}
		args := []Arg{Value(byte(0)), Value([3]float64{}), Value(int16(0)), Ptr(r.buffer(4), 0)}
		shape := f.Cover(Dim{17, 4, 3})
		equal(r, "the covering shape", shape, Shape{Grid: Dim{3, 1, 2}, Block: required})
		r.ok(r.recorded(shape.Launch(f), args...))
		shape.Block = Dim{8, 2, 4}
		r.refused(r.recorded(shape.Launch(f), args...), "Block is 8×2×4; kernel bounded requires 8×4×2")

		suggested := must(f.SuggestBlock(&BlockAttr{MaxThreads: 64, SharedBytes: 3, SharedBytesPerThread: 10}))
		equal(r, "the suggestion", suggested, must(f.Occupancy(required, 643)))
		r.refused(errorOf(f.SuggestBlock(&BlockAttr{MaxThreads: 63})), "requires 64 threads", "allow 63")
	})
}

func TestOnlyAValueOf8BytesInPlaceOf4GetsTheHintAboutInt(t *testing.T) {
	onBoard(t, func(r *rig) {
		p := Ptr(r.buffer(4), 0)
		mix, bounded := r.oneThread(workloadKernels, "mix"), r.oneThread(featureKernels, "bounded")
		for refusal, err := range map[string]error{
			"args[2] has 8 bytes, but that parameter of kernel mix has 4 (Go's int and float64 have 8: use int32 or float32)": r.recorded(mix, p, p, Value(1)),
			"args[2] has 8 bytes, but that parameter of kernel mix has 4":                                                     r.recorded(mix, p, p, p),
			"args[2] has 2 bytes, but that parameter of kernel mix has 4":                                                     r.recorded(mix, p, p, Value(int16(1))),
			"args[0] has 8 bytes, but that parameter of kernel bounded has 1":                                                 r.recorded(bounded, Value(1), p, p, p),
		} {
			if r.refused(err); !strings.HasSuffix(err.Error(), refusal) {
				r.Errorf("%q does not end with %q", err, refusal)
			}
		}
	})
}

func TestAValueKeepsItsBytesOnBothSidesOfTheInlineLimit(t *testing.T) {
	inline, large := Value([inlineBytes]byte{inlineBytes - 1: 7}), Value([inlineBytes + 1]byte{inlineBytes: 8})
	if a, b := inline.value(), large.value(); len(a) != 128 || a[127] != 7 || len(b) != 129 || b[128] != 8 {
		t.Errorf("got %v and %v", a, b)
	}
	if n := testing.AllocsPerRun(1, func() { inline = Value([inlineBytes]byte{}) }); n != 0 {
		t.Errorf("a value of 128 bytes allocates %v times", n)
	}
}

func TestAKernelRunsWithAllTheSharedMemory(t *testing.T) {
	onBoardWith(t, unchecked, func(r *rig) {
		mix, word := r.oneThread(workloadKernels, "mix"), sliceWith[uint32](r, 1)
		mix.SharedBytes = orinSharedBytes
		r.ok(r.stream.Launch(mix, word.Arg(), word.Arg(), Value(uint32(4))))
		holds(r, word, 7)
	})
}

func TestACooperativeLaunchCountsEveryAxisAndAllItsSharedMemory(t *testing.T) {
	onBoard(t, func(r *rig) {
		f := must(r.module(featureKernels).Function("bounded"))
		args := []Arg{Value(byte(0)), Value([3]float64{}), Value(int16(0)), Ptr(r.buffer(4), 0)}
		// Each of the 16 SMs has the shared memory for one such block.
		l := &Launch{Function: f, Grid: Dim{2, 2, 4}, Block: Dim{2, 3, 5}, SharedBytes: 100_000, Cooperative: true}
		r.ok(r.recorded(l, args...))
		l.Grid = Dim{2, 3, 3}
		r.refused(r.recorded(l, args...), "Grid has 18 blocks; the limit of this cooperative launch is 16", "30 threads", "100400 bytes")
	})
}

func TestOccupancyCountsEveryAxisAndTheLastByteOfSharedMemory(t *testing.T) {
	onBoard(t, func(r *rig) {
		f := must(r.module(featureKernels).Function("empty"))
		equal(r, "the count of blocks of 512 threads", must(f.Occupancy(Dim{8, 8, 8}, 0)).BlocksPerSM, 3)
		got := must(f.SuggestBlock(&BlockAttr{SharedBytesPerThread: orinSharedBytes / 32}))
		equal(r, "the suggestion", got, Occupancy{Block: Dim{32, 1, 1}, SharedBytes: orinSharedBytes, BlocksPerSM: 1, Blocks: 16, Share: 1.0 / 48})
	})
}

func TestCloseWaitsForALaunchThatTakesTheTexture(t *testing.T) {
	onBoard(t, func(r *rig) {
		read, out := r.oneThread(workloadKernels, "read_texture"), sliceWith[uint32](r, 0)
		texture := must(r.gpu.CreateTexture(TextureSource{Buffer: sliceWith[byte](r, 7).Buffer(), Width: 1}, &TextureAttr{ReadIntegers: true}))
		release := r.stall(r.stream)
		r.ok(r.stream.Launch(read, out.Arg(), Tex(texture)))
		r.fails(texture.Close(), nvrmgpu.ErrTimeout)
		release()
		holds(r, out, 7)
	})
}

func TestComplexNumbersHoldNoPointer(t *testing.T) {
	onBoard(t, func(r *rig) {
		holds(r, sliceWith(r, 1+2i), 1+2i)
		holds(r, sliceWith(r, [1]complex128{1 + 2i}), [1]complex128{1 + 2i})
	})
}

func TestAFloatingPointParameterTakesNoInteger(t *testing.T) {
	for _, cxx := range []string{"float", "double", "float const"} {
		takes := classesFor(cxx)
		if Value(1.0).class&takes == 0 || Value(1).class&takes != 0 || Value(uint(1)).class&takes != 0 {
			t.Errorf("%s takes the classes %b", cxx, uint16(takes))
		}
	}
}
