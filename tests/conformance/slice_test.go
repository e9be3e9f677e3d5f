package conformance_test

import (
	"math"
	"slices"
	"testing"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
)

func TestASubSliceIsThatRangeForTheCPUAndTheGPU(t *testing.T) {
	t.Attr("verifies", "SR-77")
	c := open(t)
	s, f := must(c.CreateStream(nil)), kernel(c, "saxpy")
	all := must(compute.CreateSlice[float32](c, 8, nil))
	copy(must(all.View()), []float32{0, 1, 2, 3, 4, 5, 6, 7})
	x, y := all.Sub(1, 3), all.Sub(2, 8).Sub(3, 5)
	check(t, s.Launch(f.Cover(compute.Dim{X: y.Len()}).Launch(f), compute.Value(int32(y.Len())), compute.Value(float32(10)), x.Arg(), y.Arg()))
	check(t, s.Synchronize(t.Context()))
	if got, want := must(all.View()), []float32{0, 1, 2, 3, 4, 15, 26, 7}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := must(y.View()); !slices.Equal(got, []float32{15, 26}) || cap(got) != 2 {
		t.Errorf("the range has %v, with room for %d", got, cap(got))
	}
	if triples := must(compute.SliceOf[[3]float32](all.Buffer())); triples.Len() != 2 || triples.Buffer() != y.Buffer() {
		t.Errorf("8 numbers make %d triples, in buffer %p and not %p", triples.Len(), triples.Buffer(), y.Buffer())
	}
	var null compute.Slice[float32]
	check(t, s.Launch(f.Cover(compute.Dim{X: 1}).Launch(f), compute.Value(int32(0)), compute.Value(float32(1)), null.Sub(0, 0).Arg(), all.Sub(8, 8).Arg()))
	check(t, s.Synchronize(t.Context()))
}

func TestABadSliceIsRefusedWithItsNumbers(t *testing.T) {
	t.Attr("verifies", "SR-77")
	c := open(t)
	s, f := must(c.CreateStream(nil)), kernel(c, "saxpy")
	all := must(compute.CreateSlice[float32](c, 8, nil))
	for words, bad := range map[string]compute.Slice[float32]{
		"Sub(-1, 2) of a Slice of 8 elements": all.Sub(-1, 2),
		"Sub(3, 2) of a Slice of 8 elements":  all.Sub(3, 2),
		"Sub(0, 9) of a Slice of 8 elements":  all.Sub(0, 9).Sub(0, 1),
		"Sub(0, 2) of a Slice of 1 element":   all.Sub(0, 1).Sub(0, 2),
		"Sub(0, 1) of a Slice of 0 elements":  compute.Slice[float32]{}.Sub(0, 1),
	} {
		err := s.Launch(f.Cover(compute.Dim{X: 1}).Launch(f), compute.Value(int32(0)), compute.Value(float32(1)), all.Arg(), bad.Arg())
		refused(t, err, nvrmgpu.ErrBadParameter, "args[3]", words)
		refused(t, errorOf(bad.View()), nvrmgpu.ErrBadParameter, words)
		if bad.Len() != 0 {
			t.Errorf("%s has %d elements", words, bad.Len())
		}
	}
	refused(t, errorOf(compute.CreateSlice[int32](c, 0, nil)), nvrmgpu.ErrBadParameter, "n is 0")
	refused(t, errorOf(compute.CreateSlice[int32](c, math.MaxInt/2+2, nil)), nvrmgpu.ErrBadParameter, "n is ")
	refused(t, errorOf(compute.CreateSlice[*int](c, 1, nil)), nvrmgpu.ErrBadParameter, "*int", "holds a pointer")
	refused(t, errorOf(compute.SliceOf[struct{}](all.Buffer())), nvrmgpu.ErrBadParameter, "size is 0")
	refused(t, errorOf(compute.Slice[int32]{}.View()), nvrmgpu.ErrInvalidHandle)
	refused(t, errorOf(must(compute.CreateSlice[int32](c, 1, &compute.BufferAttr{GPUOnly: true})).View()), nvrmgpu.ErrBadParameter, "GPUOnly")
}

func TestCoverFitsTheBlockToTheSize(t *testing.T) {
	c := open(t)
	s, f := must(c.CreateStream(nil)), kernel(c, "saxpy")
	dim := func(x, y, z int) compute.Dim { return compute.Dim{X: x, Y: y, Z: z} }
	for size, want := range map[compute.Dim]compute.Shape{
		{X: 1}:                {Grid: dim(1, 1, 1), Block: dim(32, 1, 1)},
		{X: 100}:              {Grid: dim(1, 1, 1), Block: dim(128, 1, 1)},
		{X: 1000}:             {Grid: dim(4, 1, 1), Block: dim(256, 1, 1)},
		{X: 1920, Y: 1081}:    {Grid: dim(60, 136, 1), Block: dim(32, 8, 1)},
		{X: 1000, Y: 2}:       {Grid: dim(8, 1, 1), Block: dim(128, 2, 1)},
		{X: 3, Y: 1000}:       {Grid: dim(1, 16, 1), Block: dim(4, 64, 1)},
		{X: 1, Y: 1, Z: 1000}: {Grid: dim(1, 1, 16), Block: dim(1, 1, 64)},
	} {
		if got := f.Cover(size); got != want {
			t.Errorf("%v is covered by %v, want %v", size, got, want)
		}
	}
	refused(t, s.Launch(f.Cover(compute.Dim{}).Launch(f)), nvrmgpu.ErrBadParameter, "Grid.X is 0")
	refused(t, s.Launch(f.Cover(dim(1, -2, 1)).Launch(f)), nvrmgpu.ErrBadParameter, "Grid.Y is -2")
	refused(t, s.Launch((*compute.Function)(nil).Cover(dim(1, 1, 1)).Launch(f)), nvrmgpu.ErrBadParameter, "Block.X is 0")
}
