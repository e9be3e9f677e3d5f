package bench_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"
)

// These do none of our work. They show what the machine adds to the figures that depend mostly on it.

// spin keeps a core busy for about a nanosecond a round, and touches no memory.
//
//go:noinline
func spin(rounds int) {
	x := uint64(rounds)
	for range rounds {
		x = x*x + 1
	}
	runtime.KeepAlive(x)
}

// BenchmarkSeparateLoops is BenchmarkStreams for goroutines that share nothing.
func BenchmarkSeparateLoops(b *testing.B) {
	for _, goroutines := range []int{1, 2} {
		b.Run(fmt.Sprint(goroutines), func(b *testing.B) {
			const calls, roundsPerCall = 4096, 64
			work := slices.Repeat([]func(){func() { spin(calls * roundsPerCall) }}, goroutines)
			var times []time.Duration
			for b.Loop() {
				times = append(times, together(work))
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2])/float64(calls*goroutines), "ns/call")
		})
	}
}

// BenchmarkBusyLoop is BenchmarkRoundTrip for a loop of about the same length.
func BenchmarkBusyLoop(b *testing.B) {
	times := make([]time.Duration, 0, 1<<20)
	for b.Loop() {
		start := time.Now()
		spin(2000)
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)*999/1000]), "p99.9-ns")
}
