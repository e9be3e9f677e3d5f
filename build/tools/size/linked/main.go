// Command linked uses the safety subset as firmware does, through a binding and through
// plain launches. It is built for its size, and never run.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/tests/bind/small"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	var backend nvrmgpu.Backend
	gpu := must(compute.Open(backend, nil))
	f := must(must(gpu.OpenModule(must(os.ReadFile(os.Args[1])), nil)).Function("kernel"))
	kernels, pixels := must(small.OpenBrighten(gpu)), must(compute.CreateSlice[uint8](gpu, 1, nil))
	stream, event, frame := must(gpu.CreateStream(nil)), must(gpu.CreateEvent(nil)), must(gpu.ImportBuffer(3, nil))
	array := must(gpu.CreateArray(compute.ArrayShape{Width: 1}, nil))
	texture := must(gpu.CreateTexture(compute.TextureSource{Array: array}, nil))
	surface := must(gpu.CreateSurface(compute.TextureSource{Array: array}, nil))
	graph := must(gpu.CreateGraph(func(r *compute.Recorder) error {
		return r.Launch(&compute.Launch{Function: f}, compute.Tex(texture), compute.Surf(surface), compute.Ptr(r.Input(1), 0))
	}, nil))
	log.Println(safety.SetMode(backend, safety.Runtime), stream.WaitFence(4), stream.LaunchGraph(graph, frame),
		stream.Copy(&compute.Copy{Dst: compute.Region{Buffer: must(gpu.CreateBuffer(1, nil))}}),
		kernels.Brighten(stream, kernels.BrightenShape(compute.Dim{X: 1}), small.BrightenArgs{Pixels: pixels}),
		stream.Launch(&compute.Launch{Function: f}, compute.Value(1)), stream.Record(event), must(event.ExportFence()),
		gpu.Recover(event.WaitUntil(time.Now())), stream.Synchronize(context.Background()), len(must(pixels.View())),
		safety.Recent(backend), gpu.CloseAll())
}
