package sim_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// greet is the code under test: it sends a text through the GPU and back.
func greet(backend nvrmgpu.Backend) (text string, err error) {
	gpu, err := compute.Open(backend, nil)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, gpu.CloseAll()) }()
	greeting := []byte("hello")
	buffer, err := gpu.CreateBuffer(len(greeting), nil)
	if err != nil {
		return "", err
	}
	upload := compute.Copy{Dst: compute.Region{Buffer: buffer}, Src: compute.Region{Host: greeting}, WidthBytes: len(greeting)}
	if err := gpu.Copy(context.Background(), &upload); err != nil {
		return "", err
	}
	bytes, err := buffer.Bytes()
	return string(bytes), err
}

func Example() {
	board, err := sim.New(&sim.Attr{Model: sim.OrinNano, Release: 35})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(greet(board.Backend()))
	if err := board.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: hello <nil>
}

func ExampleBoard_Inject() {
	board, err := sim.New(nil)
	if err != nil {
		log.Fatal(err)
	}
	injection := board.Inject(sim.Fault{Kind: sim.MMUFault})
	_, err = greet(board.Backend())
	fmt.Println(injection.Fired(), errors.Is(err, nvrmgpu.ErrGPUFault))
	fmt.Println(greet(board.Backend())) // A fault fires once.
	if err := board.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// true true
	// hello <nil>
}

func ExampleBoard_TakeFindings() {
	board, err := sim.New(&sim.Attr{Checks: sim.ChecksOn})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := nvrmgpu.Open(&nvrmgpu.LibOpenAttr{Backend: board.Backend()}); err != nil {
		log.Fatal(err)
	}
	if board.Close() != nil {
		for _, finding := range board.TakeFindings() {
			fmt.Printf("%v: %s\n", finding.Kind, finding.Detail)
		}
	}
	// Output: leak: Lib was never closed
}

// Hold shows what a program does while the GPU has not got to its work.
func ExampleBoard_Hold() {
	board := must(sim.New(nil))
	gpu := must(compute.Open(board.Backend(), nil))
	stream, buffer := must(gpu.CreateStream(nil)), must(gpu.CreateBuffer(4, nil))

	release := board.Hold()
	queued := stream.Fill(&compute.Fill{Dst: compute.Region{Buffer: buffer}, WidthBytes: 4, Value: 1})
	fmt.Println("done while held:", must(stream.Done()))
	release()

	fmt.Println(errors.Join(queued, stream.Synchronize(context.Background()), gpu.CloseAll(), board.Close()))
	// Output:
	// done while held: false
	// <nil>
}

// A bit that is stuck at 1 in the copy engine spoils every word that it writes.
func ExampleUnit() {
	board := must(sim.New(nil))
	board.Inject(sim.Fault{Kind: sim.StuckBit, Unit: sim.CopyEngine, Bit: 0, StuckAt: 1})
	fmt.Println(greet(board.Backend()))
	if err := board.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: iello <nil>
}
