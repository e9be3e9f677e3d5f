package compute_test

import (
	"context"
	"fmt"

	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
)

// saxpyArgs has a field for each of saxpy's parameters. nvrmbind writes such types.
type saxpyArgs struct {
	N     int32
	Alpha float32
	X     compute.Slice[float32] `cuda:"const"`
	Y     compute.Slice[float32]
}

// One buffer holds both vectors, and the kernel gets a half for each.
func ExampleSlice() {
	gpu, _, done := openSimulated()
	defer done()
	saxpy := must(must(gpu.OpenModule(saxpyImage, nil)).Function("saxpy"))
	stream, vectors := must(gpu.CreateStream(nil)), must(compute.CreateSlice[float32](gpu, 6, nil))
	x, y := vectors.Sub(0, 3), vectors.Sub(3, 6)
	copy(must(x.View()), []float32{1, 2, 3})

	launch := saxpy.Cover(compute.Dim{X: x.Len()}).Launch(saxpy)
	check(stream.Launch(launch, compute.Value(int32(x.Len())), compute.Value(float32(10)), x.Arg(), y.Arg()))
	check(stream.Synchronize(context.Background()))
	fmt.Println(must(vectors.View()))
	// Output: [1 2 3 10 20 30]
}

// A shape has a thread for each pixel, and a few more past the edges.
func ExampleShape() {
	block := compute.Dim{X: 32, Y: 8}
	shape := compute.Shape{Grid: compute.Cover(compute.Dim{X: 1920, Y: 1083}, block), Block: block}
	fmt.Println(shape.Grid.X, "by", shape.Grid.Y, "blocks")
	// Output: 60 by 136 blocks
}

// This is what a generated binding does.
func ExampleKernel() {
	gpu, _, done := openSimulated()
	defer done()
	saxpy := must(compute.Bind[saxpyArgs](must(gpu.OpenModule(saxpyImage, nil)), "saxpy"))
	stream := must(gpu.CreateStream(nil))
	x, y := must(compute.CreateSlice[float32](gpu, 3, nil)), must(compute.CreateSlice[float32](gpu, 3, nil))
	copy(must(x.View()), []float32{1, 2, 3})

	shape := saxpy.Function().Cover(compute.Dim{X: 3})
	check(saxpy.Launch(stream, shape, &saxpyArgs{N: 3, Alpha: 10, X: x, Y: y}))
	check(stream.Synchronize(context.Background()))
	fmt.Println(must(y.View()))
	// Output: [10 20 30]
}

// The graph fixes the length, and each launch supplies its own gain.
func ExampleOperand() {
	gpu, _, done := openSimulated()
	defer done()
	saxpy := must(compute.Bind[saxpyArgs](must(gpu.OpenModule(saxpyImage, nil)), "saxpy"))
	stream, shape := must(gpu.CreateStream(nil)), saxpy.Function().Cover(compute.Dim{X: 2})
	x, total := must(compute.CreateSlice[float32](gpu, 2, nil)), must(compute.CreateSlice[float32](gpu, 2, nil))
	copy(must(x.View()), []float32{1, 2})

	accumulate := must(gpu.CreateGraph(func(r *compute.Recorder) error {
		n, gain := compute.Fixed(int32(2)), compute.ParamOf[float32](r)
		return saxpy.Record(r, shape, &saxpyArgs{X: x, Y: total}, n.Arg(), gain.Arg())
	}, nil))
	for _, gain := range []float32{1, 100} {
		check(stream.LaunchGraphWith(accumulate, compute.Value(gain)))
	}

	check(stream.Synchronize(context.Background()))
	fmt.Println(must(total.View()))
	// Output: [101 202]
}

// Each thread needs 256 bytes of shared memory, which limits the block.
func ExampleBlockAttr() {
	gpu, _, done := openSimulated()
	defer done()
	kernel := must(must(gpu.OpenModule(saxpyImage, nil)).Function("saxpy"))

	best := must(kernel.SuggestBlock(&compute.BlockAttr{SharedBytesPerThread: 256}))
	fmt.Println(best.Block.X, "threads with", best.SharedBytes>>10, "KiB")
	// Output: 640 threads with 160 KiB
}

// A Half keeps about three decimal digits, and reaches 65,504.
func ExampleHalf() {
	fmt.Println(compute.HalfOf(3.14159).Float32(), compute.HalfOf(70000).Float32())
	// Output: 3.140625 +Inf
}

// A BFloat16 keeps about two decimal digits, and has the range of a float32.
func ExampleBFloat16() {
	fmt.Println(compute.BFloat16Of(1.2345).Float32(), compute.BFloat16Of(70000).Float32())
	// Output: 1.234375 70144
}
