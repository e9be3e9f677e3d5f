package bench_test

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// churn keeps the garbage collector busy until stop is called. It has 16 MiB of small
// linked objects, and replaces them as fast as it can.
func churn() (stop func()) {
	type node struct {
		next *node
		_    [56]byte
	}
	var stopped atomic.Bool
	var group sync.WaitGroup
	group.Go(func() {
		lists := make([]*node, 4096)
		for i := 0; !stopped.Load(); i++ {
			var list *node
			for range 64 {
				list = &node{next: list}
			}
			lists[i%len(lists)] = list
		}
	})
	return func() { stopped.Store(true); group.Wait() }
}

// BenchmarkTail times single calls in the Runtime mode, with and without a busy garbage
// collector. The control shows what the machine and the Go runtime do to any code. One
// iteration has 1,000 of each call, so the 99.99th percentile needs some hundreds.
func BenchmarkTail(b *testing.B) {
	for _, name := range []string{"quiet", "collecting"} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b, sim.ChecksOff)
			enqueue, event, deadline := r.copier(r.stream, 1), must(r.gpu.CreateEvent(nil)), time.Now().Add(time.Hour)
			wait := func() { r.check(event.WaitUntil(deadline)) }
			roundTrip := func() { r.check(r.stream.Record(event)); wait() }
			r.check(safety.SetMode(r.board.Backend(), safety.Runtime))
			defer func() { r.check(safety.SetMode(r.board.Backend(), safety.Deinit)) }()
			if name == "collecting" {
				defer churn()()
			}

			times := map[string][]time.Duration{}
			measure := func(what string, call func()) {
				batch := slices.Grow(times[what], batchCalls)
				for range batchCalls {
					start := time.Now()
					call()
					batch = append(batch, time.Since(start))
				}
				times[what] = batch
			}
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for b.Loop() {
				release := r.board.Hold()
				measure("control", func() { spin(80) })
				measure("enqueue", enqueue)
				release()
				r.wait()
				measure("trip", roundTrip)
				measure("wait", wait)
			}
			runtime.ReadMemStats(&after)
			b.ReportMetric(float64(after.NumGC-before.NumGC), "collections")
			for what, all := range times {
				slices.Sort(all)
				b.ReportMetric(float64(all[len(all)/2]), what+"-p50-ns")
				b.ReportMetric(float64(all[len(all)*9999/10000]), what+"-p99.99-ns")
			}
		})
	}
}
