//go:build !nosim

package conformance_test

import (
	"bytes"
	"math"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/nvrm-go/nvrm/internal/kernels"
	"github.com/nvrm-go/nvrm/internal/sim/grid"
	simrig "github.com/nvrm-go/nvrm/internal/sim/rig"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

func openModel(t *testing.T, model sim.Model) (*compute.Context, *sim.Board) {
	board := sim.ForTest(t, &sim.Attr{Model: model, Checks: sim.ChecksOff})
	return openOn(t, board.Backend(), nil), board
}

// launchIdle runs one block of a reference kernel with no elements, and returns what the GPU was asked for.
func launchIdle(t *testing.T, c *compute.Context, board *sim.Board, f *compute.Function, threads, sharedBytes int) grid.Resources {
	t.Helper()
	stream, scratch := must(c.CreateStream(nil)), must(c.CreateBuffer(8192, nil))
	var args []compute.Arg
	bySize := map[int]compute.Arg{
		4: compute.Value(int32(0)), 8: compute.Ptr(scratch, 0),
		12: compute.Value([3]int32{}), 40: compute.Value([10]int32{}), 48: compute.Value([12]int32{}),
	}
	for _, size := range must(f.Info()).ParameterBytes {
		args = append(args, bySize[size])
	}
	check(t, stream.Launch(&compute.Launch{Function: f, Grid: compute.Dim{X: 1}, Block: compute.Dim{X: threads}, SharedBytes: sharedBytes}, args...))
	check(t, stream.Synchronize(t.Context()))
	check(t, stream.Close())
	return (*simrig.Board)(board).Kernel().Hardware().LastLaunch()
}

func TestTheCarveOutKeepsOutNoBlockOfAReferenceKernel(t *testing.T) {
	for model, sm := range map[sim.Model]struct{ warps, blocks int }{sim.AGXOrin: {48, 16}, sim.AGXXavier: {64, 32}} {
		c, board := openModel(t, model)
		for _, name := range kernels.Names() {
			f := kernel(c, name)
			threads, shared := 256, 0
			switch name {
			case "local_median":
				threads = 64
			case "reduce_shared":
				shared = 4 * threads
			}
			warpsWithRegisters := 4 * (512 / ((must(f.Info()).Registers + 7) &^ 7))
			want := min(sm.blocks, min(sm.warps, warpsWithRegisters)/(threads/32))
			got, said := launchIdle(t, c, board, f, threads, shared), must(f.Occupancy(compute.Dim{X: threads}, shared))
			if got.BlocksPerSM != want || said.BlocksPerSM != want {
				t.Errorf("%s on %v: want %d blocks; the GPU has %+v, and Occupancy says %+v", name, model, want, got, said)
			}
		}
	}
}

// The counts of blocks are those of NVIDIA's occupancy calculator. The carve-outs are the smallest that hold them.
func TestOccupancyIsWhatALaunchGets(t *testing.T) {
	type row struct {
		kernel                           string
		threads, shared, blocks          int
		minKiB, targetKiB, maxKiB, warps int
	}
	for model, rows := range map[sim.Model][]row{
		sim.AGXOrin: {
			{"vecadd", 32, 0, 16, 32, 32, 100, 16},
			{"vecadd", 33, 0, 16, 32, 32, 100, 32},
			{"vecadd", 64, 10000, 15, 32, 164, 164, 30},
			{"vecadd", 32, 9472, 16, 32, 164, 164, 16},
			{"vecadd", 32, 9473, 15, 32, 164, 164, 15},
			{"vecadd", 256, 10000, 6, 32, 100, 100, 48},
			{"vecadd", 256, 60000, 2, 64, 132, 132, 16},
			{"vecadd", 1024, 166912, 1, 164, 164, 164, 32},
			{"transpose", 64, 0, 16, 32, 100, 100, 32},
			{"transpose", 256, 24000, 5, 32, 164, 164, 40},
		},
		sim.AGXXavier: {
			{"vecadd", 32, 0, 32, 32, 32, 96, 32},
			{"vecadd", 96, 0, 21, 32, 32, 96, 63},
			{"vecadd", 32, 3073, 29, 32, 96, 96, 29},
			{"transpose", 64, 0, 22, 32, 96, 96, 44},
		},
	} {
		c, board := openModel(t, model)
		size := map[sim.Model]struct{ sms, warps int }{sim.AGXOrin: {16, 48}, sim.AGXXavier: {8, 64}}[model]
		for _, r := range rows {
			f := kernel(c, r.kernel)
			want := compute.Occupancy{
				Block: compute.Dim{X: 1, Y: r.threads, Z: 1}, SharedBytes: r.shared, BlocksPerSM: r.blocks, Blocks: r.blocks * size.sms,
				Share: float64(r.warps) / float64(size.warps),
			}
			if got := must(f.Occupancy(compute.Dim{X: 1, Y: r.threads}, r.shared)); got != want {
				t.Errorf("%v: got %+v, want %+v", model, got, want)
			}
			got := launchIdle(t, c, board, f, r.threads, r.shared)
			if got.BlocksPerSM != r.blocks || got.MinCarveOutBytes != r.minKiB<<10 || got.CarveOutBytes != r.targetKiB<<10 || got.MaxCarveOutBytes != r.maxKiB<<10 {
				t.Errorf("%v, %+v: the launch got %+v", model, r, got)
			}
		}
	}
}

// The answers are those of NVIDIA's occupancy calculator.
func TestSuggestBlock(t *testing.T) {
	for _, r := range []struct {
		model           sim.Model
		attr            compute.BlockAttr
		threads, blocks int
	}{
		{sim.AGXOrin, compute.BlockAttr{}, 768, 2},
		{sim.AGXOrin, compute.BlockAttr{MaxThreads: 500}, 384, 4},
		{sim.AGXOrin, compute.BlockAttr{MaxThreads: 20}, 20, 16},
		{sim.AGXOrin, compute.BlockAttr{SharedBytesPerThread: 200}, 832, 1},
		{sim.AGXOrin, compute.BlockAttr{SharedBytes: 90000}, 1024, 1},
		{sim.AGXXavier, compute.BlockAttr{}, 1024, 2},
		{sim.AGXXavier, compute.BlockAttr{SharedBytesPerThread: 200}, 480, 1},
	} {
		c, _ := openModel(t, r.model)
		got := must(kernel(c, "vecadd").SuggestBlock(&r.attr))
		if got.Block != (compute.Dim{X: r.threads, Y: 1, Z: 1}) || got.BlocksPerSM != r.blocks ||
			got.SharedBytes != r.attr.SharedBytes+r.threads*r.attr.SharedBytesPerThread {
			t.Errorf("%+v: got %+v", r, got)
		}
	}
}

func TestOccupancyKeepsToAKernelsLimits(t *testing.T) {
	c, _ := openModel(t, sim.AGXOrin)
	f := kernel(c, "vecadd")
	refused(t, errorOf(f.Occupancy(compute.Dim{}, 0)), nvrmgpu.ErrBadParameter, "Block.X", "1024")
	refused(t, errorOf(f.Occupancy(compute.Dim{X: 64, Y: 64}, 0)), nvrmgpu.ErrBadParameter, "4096", "1024")
	refused(t, errorOf(f.Occupancy(compute.Dim{X: 1}, 166913)), nvrmgpu.ErrBadParameter, "SharedBytes", "166912")
	for text, attr := range map[string]compute.BlockAttr{
		"SharedBytes": {SharedBytes: -1}, "SharedBytesPerThread": {SharedBytesPerThread: math.MaxInt},
		"MaxThreads": {MaxThreads: 1025}, "166944 for the smallest block": {SharedBytesPerThread: 5217},
	} {
		refused(t, errorOf(f.SuggestBlock(&attr)), nvrmgpu.ErrBadParameter, text)
	}

	// This kernel has launch bounds of 128 threads. With another tag, the same attribute requires that block.
	image := must(os.ReadFile("../../internal/cubin/testdata/cuda12.cubin"))
	required := bytes.Replace(image, []byte{4, 0x05, 12, 0, 128, 0, 0, 0}, []byte{4, 0x10, 12, 0, 128, 0, 0, 0}, 1)
	for _, image := range [][]byte{image, required} {
		f = must(must(c.OpenModule(image, nil)).Function("bounded"))
		if got := must(f.SuggestBlock(nil)); got.Block != (compute.Dim{X: 128, Y: 1, Z: 1}) {
			t.Errorf("got %+v", got)
		}
	}
	refused(t, errorOf(f.SuggestBlock(&compute.BlockAttr{MaxThreads: 64})), nvrmgpu.ErrBadParameter, "requires 128", "64")
}

func TestAPlainKernelIsLaunchedAsOnTheRecordedOrin(t *testing.T) {
	c, board := openModel(t, sim.AGXOrin)
	got := launchIdle(t, c, board, kernel(c, "vecadd"), 256, 0)
	if got.Barriers != 1 || got.LocalBytes != 0x240 || got.LocalBytesPerTPC < 0x240*32*192 || got.PrefetchBytes < 256 {
		t.Errorf("got %+v", got)
	}
}

func TestModulesShareLocalMemoryAndGiveItBack(t *testing.T) {
	c, board := openModel(t, sim.AGXOrin)
	start := board.Usage().MemoryBytes
	wantMiB := func(when string, want int64) {
		t.Helper()
		// The modules' code takes a small slab of its own.
		if got := int64(board.Usage().MemoryBytes-start) >> 20; got < want || got > want+4 {
			t.Fatalf("%s the context has grown by %d MiB, and not %d", when, got, want)
		}
	}
	var opening sync.WaitGroup
	names := kernels.Names()
	modules := make([]*compute.Module, len(names))
	for i, name := range names {
		opening.Go(func() { modules[i] = must(c.OpenModule(kernels.Fatbin(name), nil)) })
	}
	opening.Wait()
	wantMiB("with the reference kernels", 39)
	deep := must(c.OpenModule(kernels.Fatbin("vecadd"), &compute.ModuleAttr{ExtraStackBytes: 1024}))
	wantMiB("with a deep stack", 39+75)

	// A stream that has run a deep kernel must not go on using that one's memory.
	stream, scratch := must(c.CreateStream(nil)), must(c.CreateBuffer(4, nil))
	run := func(m *compute.Module) {
		l, p := compute.Launch{Function: must(m.Function("vecadd")), Grid: compute.Dim{X: 1}, Block: compute.Dim{X: 1}}, compute.Ptr(scratch, 0)
		check(t, stream.Launch(&l, p, p, p, compute.Value(int32(1))))
		check(t, stream.Synchronize(t.Context()))
	}
	run(deep)
	check(t, deep.Close())
	run(modules[slices.Index(names, "vecadd")])

	check(t, stream.Close())
	for _, m := range modules {
		check(t, m.Close())
	}
	wantMiB("with no module", 0)
}
