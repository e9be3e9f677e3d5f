// Command app is the program of docs/getting-started.md. build/outside runs it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	brighten "github.com/nvrm-go/nvrm/tests/kernels/guide"
)

func main() {
	gpu, err := compute.Open(nvrmgpu.KernelDriver(), nil)
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(gpu), gpu.CloseAll()); err != nil {
		log.Fatal(err)
	}
}

func run(gpu *compute.Context) error {
	kernels, err := brighten.OpenBrighten(gpu)
	if err != nil {
		return err
	}
	stream, err := gpu.CreateStream(nil)
	if err != nil {
		return err
	}
	pixels, err := compute.CreateSlice[uint8](gpu, 3, nil)
	if err != nil {
		return err
	}
	view, err := pixels.View()
	if err != nil {
		return err
	}
	copy(view, []uint8{0, 100, 250})

	shape := kernels.BrightenShape(compute.Dim{X: 3})
	if err := kernels.Brighten(stream, shape, brighten.BrightenArgs{Pixels: pixels, N: 3, Amount: 10}); err != nil {
		return err
	}
	if err := stream.Synchronize(context.Background()); err != nil {
		return err
	}
	fmt.Printf("%d\n", view) // [10 110 255]
	return nil
}
