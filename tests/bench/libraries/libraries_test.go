// Package libraries_test times the simulator on kernels from NVIDIA's header libraries, and checks their results.
//
// It compiles its kernels with the nvcc on PATH, and skips those whose headers it cannot find; CPATH adds directories.
// build/bench also builds it against the first release, so it must use only what that release exports.
package libraries_test

import (
	"bytes"
	"context"
	"embed"
	"flag"
	"math/big"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

var (
	cubins  = flag.String("cubins", "", "a `directory` that keeps the compiled kernels from run to run")
	checked = flag.Bool("checks", false, "turn the simulator's checks on")
	counted = flag.Bool("count", false, "count the warp instructions, which takes time")
)

//go:embed testdata
var sources embed.FS

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// compile returns the code of testdata/name.cu, which includes header.
func compile(b *testing.B, name, header string) []byte {
	if *cubins == "" {
		*cubins = b.TempDir()
		b.Cleanup(func() { *cubins = "" })
	}
	output := filepath.Join(*cubins, name+".cubin")
	if code, err := os.ReadFile(output); err == nil {
		return code
	}
	if _, err := exec.LookPath("nvcc"); err != nil {
		b.Skip("no nvcc on PATH")
	}
	source := filepath.Join(*cubins, name+".cu")
	if err := os.WriteFile(source, must(sources.ReadFile("testdata/"+name+".cu")), 0o600); err != nil {
		b.Fatal(err)
	}
	args := []string{"-std=c++17", "--expt-relaxed-constexpr", "-arch=sm_87", "-cubin", source, "-o", output}
	if text, err := exec.CommandContext(b.Context(), "nvcc", args...).CombinedOutput(); bytes.Contains(text, []byte(header+": No such file")) {
		b.Skipf("no %s in CPATH", header)
	} else if err != nil {
		b.Fatalf("nvcc: %v\n%s", err, text)
	}
	return must(os.ReadFile(output))
}

// rig is a module and a stream, on a board of their own.
type rig struct {
	*testing.B
	board  *sim.Board
	gpu    *compute.Context
	stream *compute.Stream
	module *compute.Module
}

func newRig(b *testing.B, name, header string) *rig {
	code := compile(b, name, header)
	attr := &sim.Attr{Checks: sim.ChecksOff, CountInstructions: *counted}
	if *checked {
		attr.Checks = sim.ChecksOn
	}
	r := &rig{B: b, board: sim.ForTest(b, attr)}
	r.gpu = must(compute.Open(r.board.Backend(), nil))
	b.Cleanup(func() { r.check(r.gpu.CloseAll()) })
	r.stream, r.module = must(r.gpu.CreateStream(nil)), must(r.gpu.OpenModule(code, nil))
	return r
}

func (r *rig) check(err error) {
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) launch(kernel string, grid compute.Dim, threads int, args ...compute.Arg) {
	r.check(r.stream.Launch(&compute.Launch{Function: must(r.module.Function(kernel)), Grid: grid, Block: compute.Dim{X: threads}}, args...))
}

func (r *rig) wait() { r.check(r.stream.Synchronize(context.Background())) }

// time reports the CPU time of some work, which has run once before.
func (r *rig) time(queue func()) {
	used := func() time.Duration {
		var usage syscall.Rusage
		r.check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	queue()
	r.wait()
	var instructions uint64
	for _, n := range r.board.InstructionCounts() {
		instructions += n
	}
	before := used()
	for r.Loop() {
		queue()
		r.wait()
	}
	each := (used() - before) / time.Duration(r.N)
	r.ReportMetric(float64(each), "cpu-ns/op")
	if *counted {
		r.ReportMetric(float64(instructions), "instructions/op")
	}
}

func expect[T comparable](r *rig, got, want []T) {
	if !slices.Equal(got, want) {
		r.Error("the result is wrong")
	}
}

// buffer returns n elements of so many bytes each, as a kernel's argument and as a slice.
func buffer[T any](r *rig, n, size int) (compute.Arg, []T) {
	b := must(r.gpu.CreateBuffer(n*size, nil))
	return compute.Ptr(b, 0), must(compute.View[T](b))
}

func randomKeys(r *rig, n int) (compute.Arg, []uint32) {
	arg, keys := buffer[uint32](r, n, 4)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range keys {
		keys[i] = random.Uint32()
	}
	return arg, keys
}

func number(n int) compute.Arg { return compute.Value(int32(n)) }

const cubHeader = "cub/block/block_load.cuh"

func BenchmarkRadixSort(b *testing.B) {
	const n, tiles, digits = 1 << 18, 1 << 18 / 4096, 256
	r := newRig(b, "cub", cubHeader)
	in, keys := randomKeys(r, n)
	between, _ := buffer[uint32](r, n, 4)
	out, got := buffer[uint32](r, n, 4)
	scratch := must(r.gpu.CreateBuffer(4*digits*(1+tiles), nil))
	var starts [4]compute.Arg
	for pass := range starts {
		var places []int32
		starts[pass], places = buffer[int32](r, digits+1, 4)
		for _, key := range keys {
			places[key>>(8*pass)%digits+1]++
		}
		for digit := range digits {
			places[digit+1] += places[digit]
		}
	}
	r.time(func() {
		for pass, way := range [...][2]compute.Arg{{in, between}, {between, out}, {out, between}, {between, out}} {
			r.check(r.stream.Fill(&compute.Fill{Dst: compute.Region{Buffer: scratch}, WidthBytes: 4 * digits * (1 + tiles)}))
			r.launch("sort_pass", compute.Dim{X: tiles}, 256, way[0], way[1], starts[pass], compute.Ptr(scratch, 0), number(n), number(8*pass))
		}
	})
	expect(r, got, slices.Sorted(slices.Values(keys)))
}

func BenchmarkBlockRadixSort(b *testing.B) {
	const n, tile = 1 << 18, 1024
	r := newRig(b, "cub", cubHeader)
	in, keys := randomKeys(r, n)
	out, got := buffer[uint32](r, n, 4)
	r.time(func() { r.launch("sort_tiles", compute.Dim{X: n / tile}, 128, in, out) })
	want := slices.Clone(keys)
	for part := range slices.Chunk(want, tile) {
		slices.Sort(part)
	}
	expect(r, got, want)
}

func BenchmarkScan(b *testing.B) {
	const n, tile, scratchBytes = 1 << 21, 128 * 12, 1 << 16
	r := newRig(b, "cub", cubHeader)
	in, values := randomKeys(r, n)
	out, got := buffer[uint32](r, n, 4)
	scratch, _ := buffer[byte](r, scratchBytes, 1)
	r.time(func() {
		grid := compute.Dim{X: (n + tile - 1) / tile}
		r.launch("prepare_scan", grid, 32, scratch, number(scratchBytes))
		r.launch("scan", grid, 128, in, out, scratch, number(scratchBytes), number(n))
	})
	want := slices.Clone(values)
	for i := 1; i < n; i++ {
		want[i] += want[i-1]
	}
	expect(r, got, want)
}

func BenchmarkPlainGEMM(b *testing.B)  { gemm(b, "plain") }
func BenchmarkAmpereGEMM(b *testing.B) { gemm(b, "ampere") }

func gemm(b *testing.B, kernel string) {
	const n = 384
	r := newRig(b, "cutlass", "cutlass/gemm/device/gemm.h")
	left, x := buffer[float32](r, n*n, 4)
	right, y := buffer[float32](r, n*n, 4)
	product, got := buffer[float32](r, n*n, 4)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range x { // small enough for every sum to be exact
		x[i], y[i] = float32(random.IntN(31)-15), float32(random.IntN(31)-15)
	}
	r.time(func() { r.launch(kernel, compute.Dim{X: n / 128, Y: n / 128}, 256, left, right, product, number(n)) })
	want := make([]float32, n*n)
	for i, factor := range x {
		for j, v := range y[i%n*n:][:n] {
			want[i/n*n+j] += factor * v
		}
	}
	expect(r, got, want)
}

// recurrence is one half of L'Ecuyer's MRG32k3a: a matrix that takes three numbers one step on, modulo m.
type recurrence struct {
	m      int64
	matrix [3][3]int64
}

func (r recurrence) apply(v [3]int64) (next [3]int64) {
	for i, row := range r.matrix {
		var sum, term big.Int
		for j, factor := range row {
			sum.Add(&sum, term.Mul(big.NewInt(factor), big.NewInt(v[j])))
		}
		next[i] = sum.Mod(&sum, big.NewInt(r.m)).Int64()
	}
	return next
}

// squared returns the recurrence that takes two steps at once.
func (r recurrence) squared() recurrence {
	twice := r
	for j := range 3 {
		for i, v := range r.apply([3]int64{r.matrix[0][j], r.matrix[1][j], r.matrix[2][j]}) {
			twice.matrix[i][j] = v
		}
	}
	return twice
}

func BenchmarkMRG32k3a(b *testing.B) {
	const threads, count = 512, 128
	r := newRig(b, "curand", "curand_kernel.h")
	out, got := buffer[float64](r, threads*count, 8)
	r.time(func() { r.launch("draw", compute.Dim{X: threads / 128}, 128, out, number(count)) })

	const m1, m2 = 4294967087, 4294944443
	first := recurrence{m1, [3][3]int64{{0, 1, 0}, {0, 0, 1}, {-810728, 1403580, 0}}}
	second := recurrence{m2, [3][3]int64{{0, 1, 0}, {0, 0, 1}, {-1370589, 0, 527612}}}
	for range 76 { // subsequences lie 2^76 steps apart
		first, second = first.squared(), second.squared()
	}
	want, startX, startY := make([]float64, len(got)), [3]int64{12345, 12345, 12345}, [3]int64{12345, 12345, 12345}
	for thread := range threads {
		x, y := startX, startY
		for i := range count {
			x = [3]int64{x[1], x[2], ((1403580*x[1]-810728*x[0])%m1 + m1) % m1}
			y = [3]int64{y[1], y[2], ((527612*y[2]-1370589*y[0])%m2 + m2) % m2}
			want[i*threads+thread] = float64((x[2]-y[2]+m1-1)%m1+1) * 2.3283065498378288e-10 // cuRAND's scale, about 1/m1
		}
		startX, startY = first.apply(startX), second.apply(startY)
	}
	expect(r, got, want)
}
