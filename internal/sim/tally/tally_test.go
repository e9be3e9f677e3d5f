package tally

import (
	"bytes"
	"math"
	"os"
	"reflect"
	"testing"

	"github.com/nvrm-go/nvrm/internal/cubin"
	"github.com/nvrm-go/nvrm/internal/sim/lcov"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

// The counts are tested through the public API, in tests/coverage.

func TestOnlyTheToolkitsHeadersAreLeftOut(t *testing.T) {
	for path, want := range map[string]bool{
		"/usr/local/cuda-12.6/targets/aarch64-linux/include/cuda_fp16.hpp":   true,
		"/usr/local/cuda/include/cub/block/block_scan.cuh":                   true,
		"/usr/include/sm_30_intrinsics.hpp":                                  true,
		"/venv/site-packages/nvidia/cuda_runtime/include/mma.hpp":            true,
		"C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v12.6/include/x": true,
		"/home/ann/cuda-filters/include/blur.cuh":                            false,
		"/home/ann/robot/cuda/include/blur.cuh":                              false,
		"/home/ann/robot/targets/orin/include/blur.cuh":                      false,
	} {
		if toolkitDirectory.MatchString(path) != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
}

// Whatever cubin is accepted gives a tracefile that reads back.
func TestALineThatNoTracefileCanHoldIsLeftOut(t *testing.T) {
	reader := codeReader{files: map[[2]string]sourceFile{}}
	for line, want := range map[int]int{math.MaxInt32: 1, math.MaxInt32 + 1: 0} {
		var frame cubin.Frame
		frame.File, frame.Line = "kernel.cu", line
		if got := len(reader.trace(&frame).lines); got != want {
			t.Errorf("line %d gives %d lines, want %d", line, got, want)
		}
	}
}

func FuzzCoverage(f *testing.F) {
	for _, build := range []string{"sm_87", "sm_72", "debug"} {
		f.Add(testutil.Must(os.ReadFile("../../../tests/coverage/testdata/branches." + build + ".cubin")))
	}
	// A tracefile cannot hold these names as they are.
	image := testutil.Must(os.ReadFile("../../../tests/coverage/testdata/branches.sm_87.cubin"))
	for _, name := range []string{"\x00ick", "    ", "4ick", "pi\nk"} {
		f.Add(bytes.ReplaceAll(image, []byte("pick"), []byte(name)))
	}
	f.Fuzz(func(t *testing.T, image []byte) {
		counts := New(Config{})
		if counts.Expect(image) != nil {
			return
		}
		var text bytes.Buffer
		written := counts.Coverage()
		testutil.Must(0, written.Write(&text))
		if read, err := lcov.Read(&text); err != nil || !reflect.DeepEqual(read.Keys(), written.Keys()) {
			t.Errorf("%v, or the records differ", err)
		}
	})
}
