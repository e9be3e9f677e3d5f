//go:build !nosim

package random

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
	"github.com/nvrm-go/nvrm/tests/internal/target"
	"github.com/nvrm-go/nvrm/tests/kernels/harness"
)

var (
	firstSeed   = flag.Uint64("seed", 1, "the seed of the first kernel; the others follow it")
	kernelCount = flag.Uint64("kernels", 10, "how many kernels to generate")
	nvccOptions = flag.String("nvcc", "", "more options for nvcc, such as -G")
	keep        = flag.String("keep", "", "a new directory in which to keep the sources and cubins")
)

const batchSize = 10

func TestRandomKernels(t *testing.T) {
	if testing.Short() {
		t.Skip("compiling takes a few seconds")
	}
	for _, tool := range []string{"nvcc", "c++"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("needs %s on PATH", tool)
		}
	}
	counts := map[string]uint64{}
	for seed, end := *firstSeed, *firstSeed+*kernelCount; seed < end; seed += batchSize {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			b := batch{dir: t.TempDir()}
			if *keep != "" {
				b.dir = filepath.Join(*keep, fmt.Sprint(seed))
			}
			for s := seed; s < min(seed+batchSize, end); s++ {
				b.programs = append(b.programs, generate(s))
			}
			rig := target.New(t, func(attr *sim.Attr) { attr.CountInstructions = true })
			checkBatch(t, harness.Open(t, rig.Backend), b)
			for opcode, n := range rig.Board.InstructionCounts() {
				counts[opcode] += n
			}
		})
	}
	var table strings.Builder
	for i, opcode := range slices.Sorted(maps.Keys(counts)) {
		if i%5 == 0 {
			table.WriteString("\n")
		}
		fmt.Fprintf(&table, "%11d %-10s", counts[opcode], opcode)
	}
	t.Logf("%d kernels ran %d opcodes, this often for a warp:%s", *kernelCount, len(counts), &table)
}

func checkBatch(t *testing.T, gpu *harness.GPU, b batch) {
	gpu.Check(b.write())
	results, err := b.onHost(t.Context())
	gpu.Check(err)
	image, ptx, err := b.cubin(t.Context(), gpu.SM, strings.Fields(*nvccOptions))
	if crashed(err) {
		t.Logf("compiling again with no optimisation, after %v", err)
		image, ptx, err = b.cubin(t.Context(), gpu.SM, append(strings.Fields(*nvccOptions), "-Xptxas", "-O0"))
	}
	gpu.Check(err)
	gpu.Load(image)
	wrongCode := miscompiled(string(ptx))
	if len(wrongCode) > 2 {
		t.Errorf("the compiler's bug is too rare to have struck all of %v", wrongCode)
	}
	for i, p := range b.programs {
		if name := wrongCode[p.name]; name != "" {
			t.Logf("%s is left out: nvcc's PTX reads %s before it computes it", p.name, name)
			continue
		}
		got, want := make([]uint64, resultWords), results[i]
		err := gpu.Launch(p.name, compute.Launch{Grid: compute.Dim{X: blocks}, Block: compute.Dim{X: threads}},
			p.input, got, make([]byte, blocks*threads*cellsBytes), compute.Value(p.params))
		var problem string
		switch {
		case want.Trapped != 0:
			if !errors.Is(err, nvrmgpu.ErrGPUFault) || !strings.Contains(err.Error(), "trap") {
				problem = fmt.Sprintf("it should trap, and gave %v", err)
			}
		case err != nil:
			problem = err.Error()
		default:
			problem = difference(got, want.Words[:])
		}
		if problem != "" {
			t.Errorf("%s: %s\nto look at it alone: -seed %d -kernels 1 -keep DIR", p.name, problem, p.seed)
		}
		if err != nil {
			gpu.Check(gpu.Context.Reset())
		}
	}
}

func TestASeedGivesOneKernel(t *testing.T) {
	a, again, b := generate(7), generate(7), generate(8)
	if a.source != again.source || !slices.Equal(a.input, again.input) {
		t.Error("one seed gave two programs")
	}
	if strings.ReplaceAll(a.source, a.name, b.name) == b.source {
		t.Error("two seeds gave one program")
	}
}

func TestOnlyASumThatIsReadTooEarlyCountsAsMiscompiled(t *testing.T) {
	const use, define = "add.s32 %r3, %r2, 8;\n", "add.s32 %r2, %r1, 24;\n"
	for body, want := range map[string]string{
		use + define:                       "%r2",
		define + use:                       "",
		"mov.u32 %r2, 0;\n" + use + define: "",
		use + "$L__BB0_1:\n" + define:      "",
		use + ".func f(\n" + define:        "",
	} {
		if got := miscompiled(".visible .entry k(\n" + body)["k"]; got != want {
			t.Errorf("got %q, want %q for\n%s", got, want, body)
		}
	}
}
