package random

import (
	"bytes"
	"context"
	"embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/nvrm-go/nvrm/internal/testutil"
)

//go:embed prelude
var prelude embed.FS

// expected is what a program gives on the host.
type expected struct {
	Words   [resultWords]uint64
	Trapped uint64
}

// batch is programs that are compiled together, because starting nvcc costs as much as several kernels.
type batch struct {
	dir      string
	programs []program
}

// write saves the source as kernels.cu in the batch's directory, which must be new or empty.
func (b batch) write() error {
	headers, err := fs.Sub(prelude, "prelude")
	if err != nil {
		return err
	}
	if err := os.CopyFS(b.dir, headers); err != nil {
		return err
	}
	var kernels, calls strings.Builder
	for _, p := range b.programs {
		kernels.WriteString(p.source)
		calls.WriteString("run(" + p.name + ");\n")
	}
	source := fmt.Sprintf("#include \"common.cuh\"\n%s#ifndef __CUDACC__\nint main() {\n%s}\n#endif\n", &kernels, &calls)
	return os.WriteFile(filepath.Join(b.dir, "kernels.cu"), []byte(source), 0o600)
}

// cubin compiles for the GPU, and also returns the PTX. Neither compiler may fuse a multiplication with an addition on its own.
func (b batch) cubin(ctx context.Context, sm int, options []string) (image, ptx []byte, err error) {
	args := append([]string{fmt.Sprint("-arch=sm_", sm), "-cubin", "-fmad=false", "-w", "-keep", "kernels.cu", "-o", "kernels.cubin"}, options...)
	if _, err := b.run(ctx, nil, nvccFor(sm), args...); err != nil {
		return nil, nil, err
	}
	if ptx, err = os.ReadFile(filepath.Join(b.dir, "kernels.ptx")); err != nil {
		return nil, nil, err
	}
	image, err = os.ReadFile(filepath.Join(b.dir, "kernels.cubin"))
	return image, ptx, err
}

// crashed reports whether one of nvcc's programs died of a segmentation fault, as ptxas 13.0 does on a few kernels.
func crashed(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 128+int(syscall.SIGSEGV)
}

// nvccFor prefers CUDA 13 for sm_90 too, since for that chip ptxas 12.6 crashes on about one kernel in twelve.
func nvccFor(sm int) string {
	if sm == 90 {
		sm = 100
	}
	return testutil.CUDA(sm, "nvcc")
}

// onHost compiles and runs the programs on the host.
func (b batch) onHost(ctx context.Context) ([]expected, error) {
	if _, err := b.run(ctx, nil, "c++", "-std=c++17", "-ffp-contract=off", "-frounding-math", "-fno-builtin", "-w", "-x", "c++", "kernels.cu", "-o", "host"); err != nil {
		return nil, err
	}
	var input []byte
	for _, p := range b.programs {
		for _, word := range append(p.params[:], p.input...) {
			input = binary.LittleEndian.AppendUint64(input, word)
		}
	}
	output, err := b.run(ctx, input, "./host")
	if err != nil {
		return nil, err
	}
	results := make([]expected, len(b.programs))
	_, err = binary.Decode(output, binary.LittleEndian, results)
	return results, err
}

func (b batch) run(ctx context.Context, input []byte, program string, args ...string) ([]byte, error) {
	var messages bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = b.dir, bytes.NewReader(input), &messages
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%.2000s", program, err, &messages)
	}
	return output, nil
}
