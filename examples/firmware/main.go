// Firmware is the frame of a program for the safety build:
//
//	go run -tags safety ./examples/firmware
//
// Each cycle advances the positions of some tracked objects, and publishes them only if
// two computations agree (tracker.go). The GPU tests itself at start-up and between
// cycles, and may have a few faults that pass (worker.go). Anything worse leads to the
// safe state, in which the flight recorder is saved (firmware.go).
//
// To see that happen, give it a faulty GPU:
//
//	go build -tags safety ./examples/firmware
//	go run ./cmd/nvrmgpu run --inject StuckBit,unit=float,sm=3,bit=29,after=50 -- ./firmware
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("firmware: ")
	var p plan
	flag.IntVar(&p.cycles, "cycles", 100, "how many cycles to run")
	flag.DurationVar(&p.period, "period", 10*time.Millisecond, "the time between cycles")
	flag.DurationVar(&p.deadline, "deadline", 5*time.Second, "the time that one computation or self-test may take")
	flag.IntVar(&p.testEvery, "test-every", 10, "how many cycles lie between two self-tests")
	flag.IntVar(&p.faultBudget, "faults", 3, "how many faults to recover from; it may be 0")
	if flag.Parse(); flag.NArg() > 0 || p.cycles < 1 || p.period <= 0 || p.deadline <= 0 || p.testEvery < 1 || p.faultBudget < 0 {
		log.Print("it takes only these flags, each above zero")
		flag.PrintDefaults()
		os.Exit(2)
	}

	var cycles int
	var last float32
	out := outputs{
		publish:   func(tracks []Track) { cycles, last = cycles+1, tracks[len(tracks)-1].Position },
		recovered: func(fault error) { log.Print("recovered from: ", fault) },
		safeState: func() { log.Print("entering the safe state") },
		incidents: os.Stdout, // On a board, a file that was opened with O_APPEND and O_SYNC.
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := runAnywhere(ctx, p, out)
	stop()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("ran %d cycles; the last object is at %v (safety build: %v)\n", cycles, last, safety.Enabled)
}

// runAnywhere falls back on the simulated board. Firmware that ships calls run
// itself, and then links none of the simulator.
func runAnywhere(ctx context.Context, p plan, out outputs) error {
	if hasGPU() {
		return run(ctx, nvrmgpu.Backend{}, p, out)
	}
	log.Print("no GPU found; running on the simulated board")
	board, err := sim.New(nil)
	if err != nil {
		return err
	}
	return errors.Join(run(ctx, board.Backend(), p, out), board.Close())
}

// hasGPU leaves any other trouble for run to meet.
func hasGPU() bool {
	gpu, err := compute.Open(nvrmgpu.Backend{}, nil)
	_ = gpu.Close()
	return !errors.Is(err, nvrmgpu.ErrDeviceNotFound)
}
