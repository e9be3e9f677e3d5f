package bench_test

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
	"github.com/nvrm-go/nvrm/tests/bind"
)

// held times batches of calls with the GPU held still, so that only the driver
// runs, and lets the GPU do the work in between. One iteration is one batch.
// It reports the median batch's time for each call.
func (r *rig) held(calls int, batch func()) {
	r.warm(r.stream)
	var times []time.Duration
	for r.Loop() {
		times = append(times, r.timeHeld(func() { counted(batch) }))
	}
	r.reportMedian(times, calls)
}

// counted runs a batch between the two functions at which build/bench has callgrind count instructions.
func counted(batch func()) {
	beginCount()
	batch()
	endCount()
}

//go:noinline
func beginCount() {}

//go:noinline
func endCount() {}

func (r *rig) timeHeld(batch func()) time.Duration {
	defer r.wait()
	defer r.board.Hold()()
	start := time.Now()
	batch()
	return time.Since(start)
}

func (r *rig) reportMedian(times []time.Duration, calls int) {
	slices.Sort(times)
	r.ReportMetric(float64(times[len(times)/2])/float64(calls), "ns/call")
	r.ReportMetric(float64(calls), "calls/op")
}

// warm takes a stream once round its command ring, in which uploads are staged,
// so that no page is touched for the first time while the clock runs.
func (r *rig) warm(s *compute.Stream) {
	const size = 16 << 20
	b := must(r.gpu.CreateBuffer(size, nil))
	r.check(s.Copy(&compute.Copy{Dst: compute.Region{Buffer: b}, Src: compute.Region{Host: make([]byte, size)}, WidthBytes: size}))
	r.check(b.Close())
}

const batchCalls = 1000

func copyOf(dst, src *compute.Buffer, size int) *compute.Copy {
	return &compute.Copy{Dst: compute.Region{Buffer: dst}, Src: compute.Region{Buffer: src}, WidthBytes: size}
}

// checkedCopy describes a small copy, whose result is checked in the end.
func (r *rig) checkedCopy() *compute.Copy {
	src, from := buffer[byte](r, 256, true)
	dst, to := buffer[byte](r, 256, false)
	r.Cleanup(func() {
		if !bytes.Equal(to, from) {
			r.Error("the copy is wrong")
		}
	})
	return copyOf(dst, src, 256)
}

// copier returns a function that describes and queues calls copies on s.
func (r *rig) copier(s *compute.Stream, calls int) func() {
	c := r.checkedCopy()
	return func() {
		for range calls {
			// Not copyOf, whose result may go to the heap.
			r.check(s.Copy(&compute.Copy{Dst: compute.Region{Buffer: c.Dst.Buffer}, Src: compute.Region{Buffer: c.Src.Buffer}, WidthBytes: c.WidthBytes}))
		}
	}
}

func BenchmarkEnqueueCopy(b *testing.B) {
	r := newRig(b, sim.ChecksOff)
	r.held(batchCalls, r.copier(r.stream, batchCalls))
}

// adder returns a function that queues vecadd over one warp, and checks it in the end.
func (r *rig) adder(calls int) func() {
	const n = 32
	f := r.kernel("vecadd")
	x, in := buffer[float32](r, n, true)
	sum, out := buffer[float32](r, n, false)
	r.Cleanup(func() {
		for i := range out {
			if out[i] != 2*in[i] {
				r.Errorf("sum %d is %v", i, out[i])
			}
		}
	})
	return func() {
		for range calls {
			r.check(r.stream.Launch(&compute.Launch{Function: f, Grid: compute.Dim{X: 1}, Block: compute.Dim{X: n}},
				compute.Ptr(x, 0), compute.Ptr(x, 0), compute.Ptr(sum, 0), compute.Value(int32(n))))
		}
	}
}

func BenchmarkEnqueueLaunch(b *testing.B) {
	r := newRig(b, sim.ChecksOff)
	r.held(batchCalls, r.adder(batchCalls))
}

// launcher returns a function that launches a graph of copies batchCalls times,
// and checks the copy in the end.
func (r *rig) launcher(nodes int) func() {
	c := r.checkedCopy()
	g := must(r.gpu.CreateGraph(func(recorder *compute.Recorder) error {
		for range nodes {
			r.check(recorder.Copy(c))
		}
		return nil
	}, nil))
	return func() {
		for range batchCalls {
			r.check(r.stream.LaunchGraph(g))
		}
	}
}

// timeGraph is held for the batches that launcher makes, for a graph of so many nodes.
func (r *rig) timeGraph(nodes, calls int, launcher func(nodes int) func()) {
	batch, short := launcher(nodes), launcher(1)
	r.warm(r.stream)
	var times []time.Duration
	for r.Loop() {
		// Any batch is slow just after the GPU has run a million nodes. So
		// that both graphs start alike, each follows a few short batches.
		for range 5 {
			r.timeHeld(short)
		}
		times = append(times, r.timeHeld(func() { counted(batch) }))
	}
	r.reportMedian(times, calls)
}

func BenchmarkLaunchGraph(b *testing.B) {
	for _, nodes := range []int{1, 1000} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			r := newRig(b, sim.ChecksOff)
			r.timeGraph(nodes, batchCalls, r.launcher)
		})
	}
}

// A graph with arguments has at most 64 launches in flight, so a batch takes several graphs.
const graphCopies, suppliedGraphs = 64, 16

// supplier is launcher for graphs of kernels, of which the last takes three inputs and a value.
func (r *rig) supplier(nodes int) func() {
	const n = 32
	x, in := buffer[float32](r, n, true)
	sum, out := buffer[float32](r, n, false)
	r.Cleanup(func() {
		if out[n-1] != 2*in[n-1] {
			r.Errorf("the last sum is %v", out[n-1])
		}
	})
	launch, p := &compute.Launch{Function: r.kernel("vecadd"), Grid: compute.Dim{X: 1}, Block: compute.Dim{X: n}}, compute.Ptr(x, 0)
	var graphs [suppliedGraphs]*compute.Graph
	for i := range graphs {
		graphs[i] = must(r.gpu.CreateGraph(func(recorder *compute.Recorder) error {
			for range nodes - 1 {
				r.check(recorder.Launch(launch, p, p, p, compute.Value(int32(0))))
			}
			input := func() compute.Arg { return compute.Ptr(recorder.Input(4*n), 0) }
			return recorder.Launch(launch, input(), input(), input(), compute.Param[int32](recorder))
		}, &compute.GraphAttr{Copies: graphCopies}))
	}
	return func() {
		for _, g := range graphs {
			for range graphCopies {
				r.check(r.stream.LaunchGraphWith(g, compute.Ptr(x, 0), compute.Ptr(x, 0), compute.Ptr(sum, 0), compute.Value(int32(n))))
			}
		}
	}
}

func BenchmarkLaunchGraphWith(b *testing.B) {
	for _, nodes := range []int{1, 100} {
		b.Run(fmt.Sprint(nodes), func(b *testing.B) {
			r := newRig(b, sim.ChecksOff)
			r.timeGraph(nodes, suppliedGraphs*graphCopies, r.supplier)
		})
	}
}

// BenchmarkStreams reports the time for each copy while this many goroutines
// queue them, each on its own stream of one context.
func BenchmarkStreams(b *testing.B) {
	for _, goroutines := range []int{1, 2} {
		b.Run(fmt.Sprint(goroutines), func(b *testing.B) {
			const calls = 4096
			r := newRig(b, sim.ChecksOff)
			var work []func()
			for range goroutines {
				s := must(r.gpu.CreateStream(&compute.StreamAttr{QueueDepth: calls}))
				r.warm(s)
				work = append(work, r.copier(s, calls))
			}
			var times []time.Duration
			for b.Loop() {
				release := r.board.Hold()
				times = append(times, together(work))
				release()
				r.wait()
			}
			r.reportMedian(times, calls*goroutines)
		})
	}
}

// together runs the functions at once, and returns the time from when all had
// a core until the last one ended.
func together(work []func()) time.Duration {
	var ready atomic.Int32
	var group sync.WaitGroup
	starts, ends := make([]time.Time, len(work)), make([]time.Time, len(work))
	for i, do := range work {
		group.Go(func() {
			for ready.Add(1); int(ready.Load()) < len(work); {
				if runtime.GOMAXPROCS(0) < len(work) {
					runtime.Gosched()
				}
			}
			starts[i] = time.Now()
			do()
			ends[i] = time.Now()
		})
	}
	group.Wait()
	return slices.MaxFunc(ends, time.Time.Compare).Sub(slices.MinFunc(starts, time.Time.Compare))
}

// BenchmarkLiveObjects times calls beside this many open buffers.
func BenchmarkLiveObjects(b *testing.B) {
	batches := []struct {
		name string
		make func(*rig) func()
	}{
		{"copy", func(r *rig) func() { return r.copier(r.stream, batchCalls) }},
		{"launch", func(r *rig) func() { return r.adder(batchCalls) }},
		{"buffer", func(r *rig) func() {
			return func() {
				for range batchCalls {
					r.check(must(r.gpu.CreateBuffer(64, nil)).Close())
				}
			}
		}},
	}
	for _, live := range []int{10_000, 100_000} {
		for _, batch := range batches {
			b.Run(fmt.Sprint(batch.name, "/", live), func(b *testing.B) {
				// A board for tests would keep a stack for each object.
				r := &rig{B: b, board: must(sim.New(nil))}
				b.Cleanup(func() { r.check(r.gpu.CloseAll()); r.check(r.board.Close()) })
				r.gpu = must(compute.Open(r.board.Backend(), nil))
				r.stream = must(r.gpu.CreateStream(nil))
				for range live {
					must(r.gpu.CreateBuffer(64, nil))
				}
				r.held(batchCalls, batch.make(r))
			})
		}
	}
}

// BenchmarkEnqueueBoundLaunch is BenchmarkEnqueueLaunch through generated bindings.
func BenchmarkEnqueueBoundLaunch(b *testing.B) {
	const n = 32
	r := newRig(b, sim.ChecksOff)
	kernels := must(bind.OpenVision(r.gpu))
	in, _ := buffer[float32](r, n, true)
	out, sums := buffer[float32](r, n, false)
	x, sum := must(compute.SliceOf[float32](in)), must(compute.SliceOf[float32](out))
	r.held(batchCalls, func() {
		for range batchCalls {
			shape := compute.Shape{Grid: compute.Dim{X: 1}, Block: compute.Dim{X: n}}
			r.check(kernels.Vecadd(r.stream, shape, bind.VecaddArgs{A: x, B: x, Sum: sum, N: n}))
		}
	})
	for i, value := range must(x.View()) {
		if sums[i] != 2*value {
			b.Errorf("sum %d is %v", i, sums[i])
		}
	}
}
