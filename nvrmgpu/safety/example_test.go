package safety_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// A program makes its objects in Init, only uses them in Runtime, and closes
// them in Deinit.
func ExampleSetMode() {
	run := func(backend nvrmgpu.Backend) error {
		gpu, err := compute.Open(backend, nil)
		if err != nil {
			return err
		}
		defer func() {
			fmt.Println("Deinit:", safety.SetMode(backend, safety.Deinit), gpu.CloseAll())
		}()
		frame, err := gpu.CreateBuffer(4096, nil)
		if err != nil {
			return err
		}

		if err := safety.SetMode(backend, safety.Runtime); err != nil {
			return err
		}
		return gpu.Fill(context.Background(), &compute.Fill{Dst: compute.Region{Buffer: frame}, WidthBytes: 4096, Value: 0xFF})
	}

	board, err := sim.New(nil) // On a real board, pass nvrmgpu.KernelDriver() to run.
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("result:", run(board.Backend()), board.Close())
	// Output:
	// Deinit: <nil> <nil>
	// result: <nil> <nil>
}

// A supervisor learns of a fatal error in any goroutine, and takes the system
// to its safe state.
func ExampleWaitLockdown() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		if fault, err := safety.WaitLockdown(ctx, nvrmgpu.KernelDriver()); err == nil {
			log.Fatalf("the GPU is locked down: %v\n%s", fault.Err, fault.Stack)
		}
	}()
}

func ExampleLockdown() {
	if fault, locked := safety.Lockdown(nvrmgpu.KernelDriver()); locked {
		log.Fatalf("%s locked the GPU down at %v: %v", fault.Call, fault.Time, fault.Err)
	}
	fmt.Println("healthy, in mode", safety.CurrentMode(nvrmgpu.KernelDriver()))
	// Output: healthy, in mode Init
}

func ExampleIsFatal() {
	fmt.Println(safety.IsFatal(nvrmgpu.ErrGPUFault)) // Context.Reset recovers from this one.
	fmt.Println(safety.IsFatal(nvrmgpu.ErrOutOfOrderFree))
	// Output:
	// false
	// true
}

func ExampleCalls() {
	for _, call := range safety.Calls() {
		if call.Package == "compute" && !call.InSubset {
			fmt.Println(call.Name)
		}
	}
	// Output: Stream.RunHost
}

// After a failure, the flight recorder tells what led up to it. Firmware would
// save the records, as lines or with encoding/json.
func ExampleRecent() {
	run := func(backend nvrmgpu.Backend) (err error) {
		gpu, err := compute.Open(backend, &compute.ContextAttr{Label: "vision"})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, gpu.CloseAll()) }()
		frame, err := gpu.CreateBuffer(4096, nil)
		if err != nil {
			return err
		}
		stream, err := gpu.CreateStream(&compute.StreamAttr{Label: "left camera"})
		if err != nil {
			return err
		}
		return errors.Join(
			stream.Fill(&compute.Fill{Dst: compute.Region{Buffer: frame}, WidthBytes: 4096}),
			stream.Synchronize(context.Background()),
			stream.Copy(nil))
	}

	board, err := sim.New(nil)
	if err != nil {
		log.Fatal(err)
	}
	backend := board.Backend()
	if err := run(backend); err != nil {
		for _, record := range safety.Recent(backend) {
			record.Time = time.Time{} // This keeps the output the same on every run.
			fmt.Println(record)
		}
	}
	if err := board.Close(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// #1 compute.Open
	// #2 Context "vision": Context.CreateBuffer
	// #3 Context "vision": Context.CreateStream
	// #4 Stream "left camera": fill
	// #5 Stream "left camera": Stream.Synchronize
	// #6 Stream "left camera": nvrmgpu: Stream.Copy: bad parameter: the Copy is nil
	// #7 Context "vision": Context.CloseAll
}

// A supervisor can pick the failures out of the records.
func ExampleRecord() {
	board, err := sim.New(nil)
	if err != nil {
		log.Fatal(err)
	}
	gpu, err := compute.Open(board.Backend(), &compute.ContextAttr{Label: "vision"})
	if err != nil {
		log.Fatal(err)
	}
	_, _ = gpu.CreateBuffer(-1, nil) // Some part of the program drops this error.

	for _, record := range safety.Recent(board.Backend()) {
		if record.Error != "" {
			fmt.Println(record.Call, "failed on", record.Label)
		}
	}
	if err := errors.Join(gpu.CloseAll(), board.Close()); err != nil {
		log.Fatal(err)
	}
	// Output: Context.CreateBuffer failed on vision
}
