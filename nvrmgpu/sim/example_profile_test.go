package sim_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// runThreshold runs a kernel on 1,000 black pixels, on a new board, and closes that.
//
//	2  extern "C" __global__ void threshold(unsigned char *pixels, int n, int level, int *saturated) {
//	3    int i = blockIdx.x * blockDim.x + threadIdx.x;
//	4    if (i >= n)
//	5      return;
//	6    int value = pixels[i];
//	7    if (value < level)
//	8      pixels[i] = 0;
//	9    if (value == 255)
//	10     atomicAdd(saturated, 1);
//	11 }
func runThreshold(attr *sim.Attr) *sim.Board {
	const n, level = 1000, 50
	board := must(sim.New(attr))
	gpu := must(compute.Open(board.Backend(), nil))
	module := must(gpu.OpenModule(must(os.ReadFile("../../examples/coverage/threshold.fatbin")), nil))
	threshold, stream := must(module.Function("threshold")), must(gpu.CreateStream(nil))
	pixels, saturated := must(compute.CreateSlice[uint8](gpu, n, nil)), must(compute.CreateSlice[int32](gpu, 1, nil))

	launch := threshold.Cover(compute.Dim{X: n}).Launch(threshold)
	queued := stream.Launch(launch, pixels.Arg(), compute.Value(int32(n)), compute.Value(int32(level)), saturated.Arg())
	if err := errors.Join(queued, stream.Synchronize(context.Background()), gpu.CloseAll(), board.Close()); err != nil {
		log.Fatal(err)
	}
	return board
}

func ExampleProfile() {
	board := runThreshold(&sim.Attr{Profile: true})
	for _, p := range board.Profiles() {
		fmt.Printf("%s: %d launch, whose blocks fill %.0f%% of an SM\n", p.Kernel, p.Launches, 100*p.Occupancy)
	}
	// Output: threshold: 1 launch, whose blocks fill 100% of an SM
}

// A warp that reads 32 neighbouring bytes makes one transaction. More would mean scattered accesses.
func ExampleCounts() {
	total := runThreshold(&sim.Attr{Profile: true}).Profiles()[0].Total
	fmt.Println(total.GlobalTransactions, "transactions for", total.GlobalRequests, "requests")
	// Output: 64 transactions for 64 requests
}

// Only the warp at the end of the image splits, where it checks its index.
func ExampleLineProfile() {
	for _, line := range runThreshold(&sim.Attr{Profile: true}).Profiles()[0].Lines {
		if line.DivergentBranches > 0 {
			fmt.Printf("%s:%d diverges in %d of %d warps\n", line.File, line.Line, line.DivergentBranches, line.Branches)
		}
	}
	// Output: threshold.cu:4 diverges in 1 of 32 warps
}

// In LCOV, "DA:" starts a line's number and how often it ran. No pixel was saturated,
// so every thread left at line 9.
func ExampleBoard_WriteCoverage() {
	var lcov strings.Builder
	if err := runThreshold(&sim.Attr{Coverage: true}).WriteCoverage(&lcov); err != nil {
		log.Fatal(err)
	}
	for line := range strings.Lines(lcov.String()) {
		if strings.HasPrefix(line, "DA:") && strings.HasSuffix(line, ",0\n") {
			fmt.Print(line)
		}
	}
	// Output:
	// DA:10,0
	// DA:11,0
}
