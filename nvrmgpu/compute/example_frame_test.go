package compute_test

import (
	"context"
	"fmt"
	"syscall"

	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
)

// Two cameras are branches of one graph, and each launch brings its own frames and gain.
func ExampleRecorder_Parallel() {
	gpu, _, done := openSimulated()
	defer done()
	saxpy := must(must(gpu.OpenModule(saxpyImage, nil)).Function("saxpy"))
	launch := &compute.Launch{Function: saxpy, Grid: compute.Dim{X: 1}, Block: compute.Dim{X: 32}}
	stream, frames := must(gpu.CreateStream(nil)), must(compute.CreateSlice[float32](gpu, 4, nil))
	totals, one := must(compute.CreateSlice[float32](gpu, 2, nil)), compute.Value(int32(1))
	copy(must(frames.View()), []float32{1, 2, 10, 20})

	both := must(gpu.CreateGraph(func(r *compute.Recorder) error {
		left, right := compute.InputOf[float32](r, 1), compute.InputOf[float32](r, 1)
		gain := compute.Param[float32](r)
		return r.Parallel(
			func(r *compute.Recorder) error {
				return r.Launch(launch, one, gain, left.Arg(), totals.Sub(0, 1).Arg())
			},
			func(r *compute.Recorder) error {
				return r.Launch(launch, one, gain, right.Arg(), totals.Sub(1, 2).Arg())
			},
		)
	}, nil))
	check(stream.LaunchGraphWith(both, frames.Sub(0, 1).Arg(), frames.Sub(1, 2).Arg(), compute.Value(float32(2))))
	check(stream.LaunchGraphWith(both, frames.Sub(2, 3).Arg(), frames.Sub(3, 4).Arg(), compute.Value(float32(4))))

	check(stream.Synchronize(context.Background()))
	fmt.Println(must(totals.View()))
	// Output: [42 84]
}

// A plane may start at any byte, whatever its pitch.
func ExampleRegion() {
	gpu, board, done := openSimulated()
	defer done()
	const pitch, chromaOffset = 6, 13 // as the camera's driver reports them
	dmabuf := must(board.CreateDMABuf(4096))
	check(board.WriteDMABuf(dmabuf, 0, []byte("YYYY..YYYY...uvuv..UVUV..")))
	chroma := make([]byte, 8)

	frame := must(gpu.ImportBuffer(dmabuf, &compute.ImportAttr{Label: "camera", ReadOnly: true}))
	check(gpu.Copy(context.Background(), &compute.Copy{
		Dst:        compute.Region{Host: chroma},
		Src:        compute.Region{Buffer: frame, OffsetBytes: chromaOffset, PitchBytes: pitch},
		WidthBytes: 4, Height: 2,
	}))

	fmt.Printf("%s\n", chroma)
	check(syscall.Close(dmabuf))
	// Output: uvuvUVUV
}

// The planes of a block-linear NV12 frame become two arrays, with no copy.
func ExamplePlane() {
	gpu, board, done := openSimulated()
	defer done()
	const chromaOffset = 1920 * 1152 // 1,080 rows, in whole blocks of 128
	dmabuf := must(board.CreateDMABuf(chromaOffset + 1920*640))
	check(board.WriteDMABuf(dmabuf, chromaOffset, []byte{90, 240}))

	attr := &compute.ImportAttr{ReadOnly: true}
	luma := must(gpu.ImportArray(dmabuf, compute.Plane{
		Width: 1920, Height: 1080, ElementBytes: 1, PitchBytes: 1920, BlockHeightLog2: 4,
	}, attr))
	chroma := must(gpu.ImportArray(dmabuf, compute.Plane{
		OffsetBytes: chromaOffset,
		Width:       960, Height: 540, ElementBytes: 2, PitchBytes: 1920, BlockHeightLog2: 4,
	}, attr))

	pixel := make([]byte, 2)
	check(gpu.Copy(context.Background(), &compute.Copy{Dst: compute.Region{Host: pixel}, Src: compute.Region{Array: chroma}, WidthBytes: 2}))
	fmt.Println(must(luma.Info()).Width, pixel[0], pixel[1])
	check(syscall.Close(dmabuf))
	// Output: 1920 90 240
}
