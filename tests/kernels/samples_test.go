package kernels

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/tests/internal/target"
	"github.com/nvrm-go/nvrm/tests/kernels/harness"
)

// The loader's samples hold every kind of relocation, in each form that nvcc writes.
func TestRelocatedCodeRuns(t *testing.T) {
	for _, file := range []string{"cuda12.cubin", "cuda13.cubin", "linked.cubin", "lz4.fatbin", "cuda13.fatbin"} {
		t.Run(file, func(t *testing.T) {
			gpu := harness.Open(t, target.Backend(t))
			if gpu.SM != 87 && file != "lz4.fatbin" {
				t.Skip("the sample is for sm_87")
			}
			if gpu.SM != 87 && gpu.SM != 72 {
				usePtxasFor(t, gpu.SM)
			}
			image, err := os.ReadFile("../../internal/cubin/testdata/" + file)
			gpu.Check(err)
			gpu.Load(image)
			doubled, squared, fibonacci := []int32{0}, []int32{0}, []int32{12}
			one := compute.Launch(blocks(1, 1))
			gpu.Check(gpu.Launch("indirect", one, doubled, 0))
			gpu.Check(gpu.Launch("indirect", one, squared, 1))
			gpu.Check(gpu.Launch("recursive", one, fibonacci))
			const operand = 30 + 5 + 20 // through three pointers
			if got, want := [3]int32{doubled[0], squared[0], fibonacci[0]}, [3]int32{2 * operand, operand * operand, 144}; got != want {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

// usePtxasFor puts first on PATH a ptxas that knows the chip, or skips the test.
func usePtxasFor(t *testing.T, sm int) {
	ptxas := exec.Command(testutil.CUDA(sm, "ptxas"), "--help")
	help, _ := ptxas.Output()
	if safety.Enabled || !bytes.Contains(help, fmt.Appendf(nil, "'sm_%d'", sm)) {
		t.Skip("the sample has only PTX for this GPU, which needs the standard build and a ptxas that knows the chip")
	}
	t.Setenv("PATH", filepath.Dir(ptxas.Path)+string(filepath.ListSeparator)+os.Getenv("PATH"))
}
