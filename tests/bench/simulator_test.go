package bench_test

import (
	"bytes"
	"context"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

func BenchmarkRoundTrip(b *testing.B) {
	r := newRig(b, sim.ChecksOff)
	launch := r.adder(1)
	times := make([]time.Duration, 0, 1<<20)
	for b.Loop() {
		start := time.Now()
		launch()
		r.check(r.stream.Synchronize(context.Background()))
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2]), "p50-ns")
	b.ReportMetric(float64(times[len(times)*999/1000]), "p99.9-ns")
}

// job is one piece of work, done by the GPU and by a plain Go loop.
type job struct {
	queue func() error
	plain func()
	// same compares the two results.
	same func() bool
}

// cpuTime returns what the process has used so far. Other programs on the machine change it less than they do the clock.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it cannot fail with these arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// compare times a job in Go, and on the simulator with checks off and on.
func compare(b *testing.B, prepare func(*rig) job) {
	for _, side := range []string{"go", "sim", "checked"} {
		b.Run(side, func(b *testing.B) {
			checks := sim.ChecksOff
			if side == "checked" {
				checks = sim.ChecksOn
			}
			r := newRig(b, checks)
			j := prepare(r)
			run := func() { r.check(j.queue()); r.wait() }
			// Both run once first, to touch their pages.
			run()
			j.plain()
			if side == "go" {
				run = j.plain
			}
			before := cpuTime()
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(cpuTime()-before)/float64(b.N), "cpu-ns/op")
			if !j.same() {
				b.Error("the results differ")
			}
			if lapses := r.board.Lapses(); len(lapses) > 0 {
				b.Errorf("the checks saved time: %q", lapses)
			}
		})
	}
}

func BenchmarkVecadd(b *testing.B) {
	const n = 1_000_000
	compare(b, func(r *rig) job {
		x, xs := buffer[float32](r, n, true)
		y, ys := buffer[float32](r, n, true)
		sum, got := buffer[float32](r, n, false)
		block, want := compute.Dim{X: 256}, make([]float32, n)
		launch := &compute.Launch{Function: r.kernel("vecadd"), Grid: compute.Cover(compute.Dim{X: n}, block), Block: block}
		return job{
			queue: func() error {
				return r.stream.Launch(launch, compute.Ptr(x, 0), compute.Ptr(y, 0), compute.Ptr(sum, 0), compute.Value(int32(n)))
			},
			plain: func() { vecadd(want, xs, ys) },
			same:  func() bool { return slices.Equal(got, want) },
		}
	})
}

func vecadd(sum, x, y []float32) {
	for i := range sum {
		sum[i] = x[i] + y[i]
	}
}

func BenchmarkNV12(b *testing.B) {
	const w, h = 1920, 1080
	compare(b, func(r *rig) job {
		frame, in := buffer[byte](r, w*h*3/2, true)
		rgb, got := buffer[byte](r, w*h*3, false)
		block, want := compute.Dim{X: 16, Y: 16}, make([]byte, w*h*3)
		launch := &compute.Launch{Function: r.kernel("nv12_to_rgb"), Grid: compute.Cover(compute.Dim{X: w, Y: h}, block), Block: block}
		return job{
			queue: func() error {
				return r.stream.Launch(launch, compute.Ptr(frame, 0), compute.Ptr(frame, w*h), compute.Ptr(rgb, 0),
					compute.Value(int32(w)), compute.Value(int32(h)), compute.Value(int32(w)))
			},
			plain: func() { nv12ToRGB(want, in[:w*h], in[w*h:], w, h) },
			same:  func() bool { return bytes.Equal(got, want) },
		}
	})
}

func nv12ToRGB(rgb, luma, chroma []byte, w, h int) {
	saturate := func(v int) byte { return byte(min(max(v>>8, 0), 255)) }
	for y := range h {
		for x := range w {
			uv, p := chroma[y/2*w+x&^1:], rgb[3*(y*w+x):]
			l, u, v := 298*(int(luma[y*w+x])-16)+128, int(uv[0])-128, int(uv[1])-128
			p[0], p[1], p[2] = saturate(l+409*v), saturate(l-100*u-208*v), saturate(l+516*u)
		}
	}
}

func BenchmarkMatmul(b *testing.B) {
	const n = 512
	compare(b, func(r *rig) job {
		left, a := buffer[float32](r, n*n, true)
		right, c := buffer[float32](r, n*n, true)
		// Small enough for every sum to be exact, fused or not.
		for i := range a {
			a[i] = float32(int(a[i]) % 16)
		}
		product, got := buffer[float32](r, n*n, false)
		block, want := compute.Dim{X: 16, Y: 16}, make([]float32, n*n)
		launch := &compute.Launch{Function: r.kernel("matmul"), Grid: compute.Cover(compute.Dim{X: n, Y: n}, block), Block: block}
		size := compute.Value(int32(n))
		return job{
			queue: func() error {
				return r.stream.Launch(launch, compute.Ptr(left, 0), compute.Ptr(right, 0), compute.Ptr(product, 0), size, size, size)
			},
			plain: func() { matmul(want, a, c, n) },
			same:  func() bool { return slices.Equal(got, want) },
		}
	})
}

func matmul(product, a, b []float32, n int) {
	clear(product)
	for i := range n {
		row := product[i*n:][:n]
		for k, factor := range a[i*n:][:n] {
			for j, v := range b[k*n:][:n] {
				row[j] += factor * v
			}
		}
	}
}

const copyBytes = 64 << 20

func BenchmarkFlatCopy(b *testing.B) {
	compare(b, func(r *rig) job {
		src, from := buffer[byte](r, copyBytes, true)
		dst, got := buffer[byte](r, copyBytes, false)
		_, want := buffer[byte](r, copyBytes, false)
		return job{
			queue: func() error { return r.stream.Copy(copyOf(dst, src, copyBytes)) },
			plain: func() { copy(want, from) },
			same:  func() bool { return bytes.Equal(got, want) },
		}
	})
}

func BenchmarkArrayCopy(b *testing.B) {
	const widthBytes, height = 16384, copyBytes / 16384
	compare(b, func(r *rig) job {
		src, from := buffer[byte](r, copyBytes, true)
		back, got := buffer[byte](r, copyBytes, false)
		_, want := buffer[byte](r, copyBytes, false)
		array := compute.Region{Array: must(r.gpu.CreateArray(compute.ArrayShape{Width: widthBytes / 4, Height: height, ElementBytes: 4}, nil))}
		return job{
			queue: func() error {
				return r.stream.Copy(&compute.Copy{Dst: array, Src: compute.Region{Buffer: src}, WidthBytes: widthBytes, Height: height})
			},
			plain: func() { copy(want, from) },
			same: func() bool {
				r.check(r.gpu.Copy(context.Background(), &compute.Copy{Dst: compute.Region{Buffer: back}, Src: array, WidthBytes: widthBytes, Height: height}))
				return bytes.Equal(got, want)
			},
		}
	})
}

// BenchmarkIdle reports the share of a core that an open board takes once its work is done.
func BenchmarkIdle(b *testing.B) {
	r := newRig(b, sim.ChecksOff)
	r.adder(1)()
	r.wait()
	used := func() time.Duration {
		var usage syscall.Rusage
		r.check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(100*float64(used()-before)/float64(b.Elapsed()), "%core")
}
