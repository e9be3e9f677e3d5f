package compute_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/nvrm-go/nvrm/internal/kernels"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// saxpyImage is what nvcc -fatbin makes of
//
//	extern "C" __global__ void saxpy(int n, float alpha, const float *x, float *y)
//
// A program would embed it with go:embed.
var saxpyImage = kernels.Fatbin("saxpy")

// check and must keep the examples short. A real program handles its errors.
func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// openSimulated opens a context on a simulated board, until done is called.
func openSimulated() (gpu *compute.Context, board *sim.Board, done func()) {
	board = must(sim.New(nil))
	gpu = must(compute.Open(board.Backend(), nil))
	return gpu, board, func() { check(errors.Join(gpu.CloseAll(), board.Close())) }
}

func Example() {
	board := must(sim.New(nil)) // on a Jetson, open nvrmgpu.KernelDriver() instead
	gpu := must(compute.Open(board.Backend(), nil))
	saxpy := must(must(gpu.OpenModule(saxpyImage, nil)).Function("saxpy"))
	stream := must(gpu.CreateStream(nil))

	x, y := must(gpu.CreateBuffer(12, nil)), must(gpu.CreateBuffer(12, nil))
	copy(must(compute.View[float32](x)), []float32{1, 2, 3})

	launch := &compute.Launch{Function: saxpy, Grid: compute.Dim{X: 1}, Block: compute.Dim{X: 32}}
	check(stream.Launch(launch, compute.Value(int32(3)), compute.Value(float32(10)), compute.Ptr(x, 0), compute.Ptr(y, 0)))
	check(stream.Synchronize(context.Background()))
	fmt.Println(must(compute.View[float32](y)))

	check(errors.Join(gpu.CloseAll(), board.Close()))
	// Output: [10 20 30]
}

// Open is the short way to a context. This one picks the device itself.
func ExampleContext() {
	board := must(sim.New(&sim.Attr{Model: sim.TwoGPUs}))
	lib := must(nvrmgpu.Open(&nvrmgpu.LibOpenAttr{Backend: board.Backend()}))
	device := must(lib.OpenDevice(1, nil))

	gpu := must(compute.CreateContext(device, &compute.ContextAttr{Label: "planner", Timeout: 5 * time.Second}))
	buffer := must(gpu.CreateBuffer(1024, nil))
	fmt.Println(must(buffer.Info()).Size, "bytes; integrated:", must(device.Info()).Integrated)

	// CloseAll closes the buffer too. The device and the library are still ours.
	check(errors.Join(gpu.CloseAll(), device.Close(), lib.Close(), board.Close()))
	// Output: 1024 bytes; integrated: false
}

// A camera's frame is used where it lies, once the camera's fence has signalled.
func ExampleContext_ImportBuffer() {
	gpu, board, done := openSimulated()
	defer done()
	stream, result := must(gpu.CreateStream(nil)), must(gpu.CreateBuffer(5, nil))
	dmabuf := must(board.CreateDMABuf(4096)) // on a board, these two come from the camera's driver
	fence, signal, err := board.CreateFence()
	check(err)

	frame := must(gpu.ImportBuffer(dmabuf, &compute.ImportAttr{Label: "camera", ReadOnly: true}))
	check(stream.WaitFence(fence))
	check(stream.Copy(&compute.Copy{Dst: compute.Region{Buffer: result}, Src: compute.Region{Buffer: frame}, WidthBytes: 5}))

	pixels := must(syscall.Mmap(dmabuf, 0, 4096, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED))
	copy(pixels, "frame")
	signal()

	check(stream.Synchronize(context.Background()))
	fmt.Printf("%s\n", must(result.Bytes()))
	check(errors.Join(syscall.Munmap(pixels), syscall.Close(fence), syscall.Close(dmabuf)))
	// Output: frame
}

// A fill takes the same box as a copy. This one draws a square in a 4 x 3 picture.
func ExampleFill() {
	gpu, _, done := openSimulated()
	defer done()

	picture := must(gpu.CreateBuffer(4*3, nil))
	check(gpu.Fill(context.Background(), &compute.Fill{
		Dst:        compute.Region{Buffer: picture, XBytes: 1, Y: 1, PitchBytes: 4},
		WidthBytes: 2, Height: 2, Value: 9,
	}))
	fmt.Println(must(compute.View[[4]byte](picture)))
	// Output: [[0 0 0 0] [0 9 9 0] [0 9 9 0]]
}

func ExampleBuffer() {
	gpu, _, done := openSimulated()
	defer done()

	buffer := must(gpu.CreateBuffer(8, nil))
	check(gpu.Fill(context.Background(), &compute.Fill{Dst: compute.Region{Buffer: buffer}, WidthBytes: 6, Value: 500, ElementBytes: 2}))
	fmt.Println(must(compute.View[uint16](buffer)))
	// Output: [500 500 500 0]
}

func ExampleCopy() {
	gpu, _, done := openSimulated()
	defer done()
	ctx := context.Background()
	picture := []byte("....." + ".ab.." + ".cd..")
	frame, crop := must(gpu.CreateBuffer(len(picture), nil)), make([]byte, 4)

	// A flat copy needs two memories and a size.
	check(gpu.Copy(ctx, &compute.Copy{
		Dst:        compute.Region{Buffer: frame},
		Src:        compute.Region{Host: picture},
		WidthBytes: len(picture),
	}))

	// A crop adds the source's origin and pitch, and a height.
	check(gpu.Copy(ctx, &compute.Copy{
		Dst:        compute.Region{Host: crop},
		Src:        compute.Region{Buffer: frame, XBytes: 1, Y: 1, PitchBytes: 5},
		WidthBytes: 2, Height: 2,
	}))
	fmt.Printf("%s\n", crop)
	// Output: abcd
}

func ExampleArray() {
	gpu, _, done := openSimulated()
	defer done()
	ctx := context.Background()

	volume := must(gpu.CreateArray(compute.ArrayShape{Width: 2, Height: 2, Depth: 2}, nil))
	check(gpu.Copy(ctx, &compute.Copy{
		Dst: compute.Region{Array: volume}, Src: compute.Region{Host: []byte("abcdefgh")},
		WidthBytes: 2, Height: 2, Depth: 2,
	}))
	column := make([]byte, 2)
	check(gpu.Copy(ctx, &compute.Copy{
		Dst: compute.Region{Host: column}, Src: compute.Region{Array: volume, XBytes: 1, Y: 1},
		WidthBytes: 1, Depth: 2,
	}))
	fmt.Printf("%s\n", column)
	// Output: dh
}

func ExampleEvent() {
	gpu, _, done := openSimulated()
	defer done()
	producer, consumer := must(gpu.CreateStream(nil)), must(gpu.CreateStream(nil))
	frame, result := must(gpu.CreateBuffer(4, nil)), must(gpu.CreateBuffer(4, nil))
	ready, finished := must(gpu.CreateEvent(nil)), must(gpu.CreateEvent(nil))

	check(producer.Fill(&compute.Fill{Dst: compute.Region{Buffer: frame}, WidthBytes: 4, Value: 7}))
	check(producer.Record(ready))

	check(consumer.WaitEvent(ready)) // returns at once; the GPU does the waiting
	check(consumer.Copy(&compute.Copy{Dst: compute.Region{Buffer: result}, Src: compute.Region{Buffer: frame}, WidthBytes: 4}))
	check(consumer.Record(finished))

	check(finished.WaitUntil(time.Now().Add(10 * time.Second)))
	fmt.Println(must(result.Bytes())[3], must(finished.Since(ready)) > 0)
	// Output: 7 true
}

func ExampleGraph() {
	gpu, _, done := openSimulated()
	defer done()
	saxpy := must(must(gpu.OpenModule(saxpyImage, nil)).Function("saxpy"))
	launch := &compute.Launch{Function: saxpy, Grid: compute.Dim{X: 1}, Block: compute.Dim{X: 32}}
	stream, total := must(gpu.CreateStream(nil)), must(gpu.CreateBuffer(4, nil))
	frames := []*compute.Buffer{must(gpu.CreateBuffer(4, nil)), must(gpu.CreateBuffer(4, nil))}
	must(compute.View[float32](frames[0]))[0], must(compute.View[float32](frames[1]))[0] = 1, 20

	accumulate := must(gpu.CreateGraph(func(r *compute.Recorder) error {
		frame := r.Input(4)
		return r.Launch(launch, compute.Value(int32(1)), compute.Value(float32(2)), compute.Ptr(frame, 0), compute.Ptr(total, 0))
	}, nil))
	for _, frame := range frames {
		check(stream.LaunchGraph(accumulate, frame))
	}

	check(stream.Synchronize(context.Background()))
	fmt.Println(must(compute.View[float32](total)))
	// Output: [42]
}

func ExampleModule() {
	gpu, _, done := openSimulated()
	defer done()

	module := must(gpu.OpenModule(kernels.Fatbin("globals"), nil))
	fmt.Println(must(must(module.Function("globals")).Info()).ParameterBytes)
	gain := must(module.OpenVariable("gain")) // __constant__ float gain[8]
	fmt.Println(must(compute.View[float32](gain)))
	// Output:
	// [8 8 4]
	// [1 2 3 4 -1 -2 -3 -4]
}

// The texture unit interpolates a curve between its points, for the kernel
//
//	extern "C" __global__ void tone_curve(cudaTextureObject_t curve, const float *in, float *out) {
//	  out[threadIdx.x] = tex1D<float>(curve, in[threadIdx.x]);
//	}
func ExampleTexture() {
	gpu, _, done := openSimulated()
	defer done()
	module := must(gpu.OpenModule(must(os.ReadFile("../../tests/kernels/code/texture.fatbin")), nil))
	stream := must(gpu.CreateStream(nil))
	points, in, out := must(gpu.CreateBuffer(8, nil)), must(gpu.CreateBuffer(12, nil)), must(gpu.CreateBuffer(12, nil))
	copy(must(compute.View[float32](points)), []float32{10, 20})
	copy(must(compute.View[float32](in)), []float32{0.5, 1, 7}) // a texel's centre, between two, and past the end

	curve := must(gpu.CreateTexture(
		compute.TextureSource{Buffer: points, Width: 2, Format: compute.FormatFloat32},
		&compute.TextureAttr{Filter: compute.FilterLinear}))
	launch := &compute.Launch{Function: must(module.Function("tone_curve")), Grid: compute.Dim{X: 1}, Block: compute.Dim{X: 3}}
	check(stream.Launch(launch, compute.Tex(curve), compute.Ptr(in, 0), compute.Ptr(out, 0)))

	check(stream.Synchronize(context.Background()))
	fmt.Println(must(compute.View[float32](out)))
	// Output: [10 15 20]
}

// A kernel changes an array in place, through a surface:
//
//	extern "C" __global__ void invert(cudaSurfaceObject_t picture, int w, int h) {
//	  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
//	  if (x >= w || y >= h) return;
//	  uchar4 p = surf2Dread<uchar4>(picture, 4 * x, y);
//	  surf2Dwrite(make_uchar4(~p.x, ~p.y, ~p.z, p.w), picture, 4 * x, y);
//	}
func ExampleSurface() {
	gpu, _, done := openSimulated()
	defer done()
	ctx, stream := context.Background(), must(gpu.CreateStream(nil))
	module := must(gpu.OpenModule(must(os.ReadFile("../../tests/kernels/code/surface.fatbin")), nil))
	pixels := []byte{255, 0, 0, 255, 10, 20, 30, 40}
	array := must(gpu.CreateArray(compute.ArrayShape{Width: 1, Height: 2, ElementBytes: 4}, nil))
	check(gpu.Copy(ctx, &compute.Copy{Dst: compute.Region{Array: array}, Src: compute.Region{Host: pixels}, WidthBytes: 4, Height: 2}))

	picture := must(gpu.CreateSurface(compute.TextureSource{Array: array}, nil))
	launch := &compute.Launch{Function: must(module.Function("invert")), Grid: compute.Dim{X: 1}, Block: compute.Dim{X: 8, Y: 8}}
	check(stream.Launch(launch, compute.Surf(picture), compute.Value(int32(1)), compute.Value(int32(2))))

	// The copy comes after the launch, which uses the array through the surface.
	check(gpu.Copy(ctx, &compute.Copy{Dst: compute.Region{Host: pixels}, Src: compute.Region{Array: array}, WidthBytes: 4, Height: 2}))
	fmt.Printf("%d\n", pixels)
	// Output: [0 255 255 255 245 235 225 40]
}

func ExampleContext_Recover() {
	gpu, board, done := openSimulated()
	defer done()
	stream := must(gpu.CreateStream(&compute.StreamAttr{Label: "camera"}))
	erase := &compute.Fill{Dst: compute.Region{Buffer: must(gpu.CreateBuffer(64, nil))}, WidthBytes: 64}
	board.Inject(sim.Fault{Kind: sim.MMUFault})

	for frame := range 2 {
		err := stream.Fill(erase)
		if err == nil {
			err = stream.Synchronize(context.Background())
		}
		if err != nil {
			check(gpu.Recover(err)) // buffers, modules and graphs are all still there
		}

		if fault, ok := errors.AsType[*nvrmgpu.Error](err); ok {
			fmt.Println("frame", frame, "was lost in a", fault.Operation, "on", fault.Stream)
		} else {
			fmt.Println("frame", frame, "is right")
		}
	}
	// Output:
	// frame 0 was lost in a fill on camera
	// frame 1 is right
}

// A program that waits only on its context tells each stream that it knows of the loss.
func ExampleStream_Acknowledge() {
	gpu, board, done := openSimulated()
	defer done()
	stream := must(gpu.CreateStream(nil))
	erase := &compute.Fill{Dst: compute.Region{Buffer: must(gpu.CreateBuffer(64, nil))}, WidthBytes: 64}
	board.Inject(sim.Fault{Kind: sim.MMUFault})
	check(stream.Fill(erase))

	if err := gpu.Synchronize(context.Background()); err != nil {
		check(gpu.Recover(err))
		check(stream.Acknowledge())
	}

	fmt.Println(stream.Fill(erase), gpu.Synchronize(context.Background()))
	// Output: <nil> <nil>
}

func ExampleStream() {
	gpu, _, done := openSimulated()
	defer done()
	stream := must(gpu.CreateStream(&compute.StreamAttr{Label: "camera", Batch: true}))
	buffer := must(gpu.CreateBuffer(4, nil))

	// The second fill starts when the first has finished.
	check(stream.Fill(&compute.Fill{Dst: compute.Region{Buffer: buffer}, WidthBytes: 4, Value: 1}))
	check(stream.Fill(&compute.Fill{Dst: compute.Region{Buffer: buffer, XBytes: 2}, WidthBytes: 2, Value: 2}))
	check(stream.Flush()) // one doorbell for both

	check(stream.Synchronize(context.Background()))
	fmt.Printf("%v\n", must(buffer.Bytes()))
	// Output: [1 1 2 2]
}

func ExampleLaunch() {
	gpu, _, done := openSimulated()
	defer done()
	saxpy := must(must(gpu.OpenModule(saxpyImage, nil)).Function("saxpy"))
	stream := must(gpu.CreateStream(nil))
	const n = 1000
	x, y := must(gpu.CreateBuffer(4*n, nil)), must(gpu.CreateBuffer(4*n, nil))
	must(compute.View[float32](x))[n-1] = 21

	block := compute.Dim{X: 256}
	launch := &compute.Launch{Function: saxpy, Grid: compute.Cover(compute.Dim{X: n}, block), Block: block}
	check(stream.Launch(launch, compute.Value(int32(n)), compute.Value(float32(2)), compute.Ptr(x, 0), compute.Ptr(y, 0)))
	check(stream.Synchronize(context.Background()))
	fmt.Println(launch.Grid.X, "blocks:", must(compute.View[float32](y))[n-1])
	// Output: 4 blocks: 42
}

func ExampleFunction_SuggestBlock() {
	gpu, _, done := openSimulated()
	defer done()
	saxpy := must(must(gpu.OpenModule(saxpyImage, nil)).Function("saxpy"))
	const n = 1 << 20

	best := must(saxpy.SuggestBlock(nil))
	launch := &compute.Launch{Function: saxpy, Block: best.Block, Grid: compute.Cover(compute.Dim{X: n}, best.Block)}
	fmt.Println(launch.Grid.X, "blocks of", launch.Block.X, "threads, of which", best.Blocks, "run at once")
	// Output: 1366 blocks of 768 threads, of which 32 run at once
}

func ExampleOccupancy() {
	gpu, _, done := openSimulated()
	defer done()
	saxpy := must(must(gpu.OpenModule(saxpyImage, nil)).Function("saxpy"))

	for _, threads := range []int{32, 256, 1024} {
		o := must(saxpy.Occupancy(compute.Dim{X: threads}, 0))
		fmt.Printf("%d x %d threads fill %.0f%% of an SM\n", o.BlocksPerSM, threads, 100*o.Share)
	}
	// Output:
	// 16 x 32 threads fill 33% of an SM
	// 6 x 256 threads fill 100% of an SM
	// 1 x 1024 threads fill 67% of an SM
}
