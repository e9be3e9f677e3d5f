//go:build !nosim

package conformance_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
	"github.com/nvrm-go/nvrm/tests/internal/target"
)

var soakOperations = flag.Int64("soak", 30_000, "operations in the soak test")

const (
	soakWorkers  = 16
	soakContexts = 4
	soakFloats   = 32
)

// soaker is one goroutine's objects. It shares its context with others, whose
// faults and resets hit it too.
type soaker struct {
	c        *compute.Context
	random   *rand.Rand
	saxpy    *compute.Function
	s, other *compute.Stream
	x, y     *compute.Buffer
	array    *compute.Array
	graph    *compute.Graph
	handOver *compute.Event
	// resets counts the context's resets, once as each begins and once as it ends.
	resets *atomic.Int64
	done   *atomic.Int64
}

func newSoaker(c *compute.Context, seed uint64, resets, done *atomic.Int64) *soaker {
	w := &soaker{c: c, random: rand.New(rand.NewPCG(seed, 1)), saxpy: kernel(c, "saxpy"), resets: resets, done: done}
	w.s = must(c.CreateStream(&compute.StreamAttr{QueueDepth: 16, Batch: seed%2 == 0}))
	w.other = must(c.CreateStream(nil))
	w.x, w.y = must(c.CreateBuffer(4*soakFloats, nil)), must(c.CreateBuffer(4*soakFloats, nil))
	w.array = must(c.CreateArray(compute.ArrayShape{Width: soakFloats, ElementBytes: 4}, nil))
	w.graph = must(c.CreateGraph(func(r *compute.Recorder) error { return saxpy(r, w.saxpy, soakFloats, 2, w.x, r.Input(4*soakFloats)) }, nil))
	w.handOver = must(c.CreateEvent(nil))
	return w
}

// round adds to y a random number of times, and reads it back through another
// stream, an array and a new buffer.
func (w *soaker) round() error {
	const size = 4 * soakFloats
	const one = 0x3F800000
	resets := w.resets.Load()
	result := must(w.c.CreateBuffer(size, nil))
	err := errors.Join(
		w.s.Fill(&compute.Fill{Dst: compute.Region{Buffer: w.x}, WidthBytes: size, Value: one, ElementBytes: 4}),
		w.s.Copy(&compute.Copy{Dst: compute.Region{Buffer: w.y}, Src: compute.Region{Host: make([]byte, size)}, WidthBytes: size}))
	want, steps := float32(0), w.random.IntN(40)
	for i := 0; i < steps && err == nil; i++ {
		switch w.random.IntN(4) {
		case 0:
			err, want = saxpy(w.s, w.saxpy, soakFloats, 1, w.x, w.y), want+1
		case 1:
			err, want = w.s.LaunchGraph(w.graph, w.y), want+2
		case 2:
			err, want = w.s.Copy(flat(w.y, w.x, size)), 1
		default:
			err = w.s.Copy(flat(result, w.y, size))
		}
	}
	if err == nil {
		err = errors.Join(w.s.Record(w.handOver), w.other.WaitEvent(w.handOver),
			w.other.Copy(&compute.Copy{Dst: compute.Region{Array: w.array}, Src: compute.Region{Buffer: w.y}, WidthBytes: size}),
			w.other.Copy(&compute.Copy{Dst: compute.Region{Buffer: result}, Src: compute.Region{Array: w.array}, WidthBytes: size}))
	}
	// Only an injected hang takes this long, and then the context is reset.
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	if err = errors.Join(err, w.s.Synchronize(ctx), w.other.Synchronize(ctx)); err != nil {
		if !errors.Is(err, nvrmgpu.ErrGPUFault) && !errors.Is(err, nvrmgpu.ErrTimeout) {
			return err
		}
		return errors.Join(w.recover(resets), w.dispose(result))
	}
	// A Reset between two enqueues drops work without a word to this goroutine.
	if resets%2 == 0 && w.resets.Load() == resets {
		for i, got := range must(compute.View[float32](result)) {
			if got != want {
				return fmt.Errorf("float %d is %v, want %v", i, got, want)
			}
		}
		w.done.Add(int64(steps + 6))
	}
	return w.dispose(result)
}

// recover resets the context, unless another goroutine has since the round began.
func (w *soaker) recover(resets int64) error {
	if resets%2 != 0 || !w.resets.CompareAndSwap(resets, resets+1) {
		return nil
	}
	defer w.resets.Add(1)
	return resetPatiently(w.c)
}

// resetPatiently tries again after a timeout, since a busy machine can stall a Reset
// for longer than the soak's short Timeout.
func resetPatiently(c *compute.Context) error {
	err := c.Reset()
	for tries := 1; tries < 25 && errors.Is(err, nvrmgpu.ErrTimeout); tries++ {
		err = c.Reset()
	}
	return err
}

func (w *soaker) dispose(b *compute.Buffer) error {
	if err := b.Close(); !errors.Is(err, nvrmgpu.ErrGPUFault) && !errors.Is(err, nvrmgpu.ErrTimeout) {
		return err
	}
	return nil
}

type footprint struct {
	heapBytes               uint64
	gpuBytes                int64
	descriptors, goroutines int
}

// grewFrom allows for the rings of closed buffers, which fill up at first, and
// for pools, which keep a spare for each goroutine.
func (f footprint) grewFrom(warm footprint) bool {
	return f.heapBytes > warm.heapBytes+4<<20 || f.gpuBytes > warm.gpuBytes ||
		f.descriptors > warm.descriptors+2*soakWorkers || f.goroutines > warm.goroutines+soakWorkers
}

func measure(board *sim.Board) footprint {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return footprint{stats.HeapAlloc, board.Usage().MemoryBytes, testutil.OpenDescriptors(), runtime.NumGoroutine()}
}

func TestSoak(t *testing.T) {
	rig := target.New(t, unchecked)
	var done, faults atomic.Int64
	var resets [soakContexts]atomic.Int64
	var contexts []*compute.Context
	var workers []*soaker
	for i := range soakWorkers {
		if i < soakContexts {
			contexts = append(contexts, openOn(t, rig.Backend, &compute.ContextAttr{Timeout: 200 * time.Millisecond}))
		}
		workers = append(workers, newSoaker(contexts[i%soakContexts], uint64(i), &resets[i%soakContexts], &done))
	}
	runUntil := func(goal int64) footprint {
		var group sync.WaitGroup
		for _, w := range workers {
			group.Go(func() {
				for done.Load() < goal && !t.Failed() {
					if n := faults.Load(); done.Load() > 2500*n && done.Load() < goal-2000 && faults.CompareAndSwap(n, n+1) {
						rig.Board.Inject(sim.Fault{Kind: []sim.FaultKind{sim.MMUFault, sim.Hang, sim.IllegalInstruction, sim.MMUFault}[n%4]})
					}
					if err := w.round(); err != nil {
						t.Error(err)
					}
				}
			})
		}
		group.Wait()
		for _, c := range contexts {
			check(t, resetPatiently(c))
		}
		return measure(rig.Board)
	}
	total := *soakOperations
	if testing.Short() {
		total /= 3
	}
	warm, end := runUntil(total/3), runUntil(total)
	var resetCount int64
	for i := range resets {
		resetCount += resets[i].Load() / 2
	}
	t.Logf("%d checked operations, %d faults, %d resets; from %+v to %+v", done.Load(), faults.Load(), resetCount, warm, end)
	if resetCount == 0 {
		t.Error("no fault led to a reset")
	}
	// A resource manager's last watches end in their own time. A leak stays.
	for deadline := time.Now().Add(target.Patience); end.grewFrom(warm); end = measure(rig.Board) {
		if time.Now().After(deadline) {
			t.Fatalf("the footprint grew from %+v to %+v", warm, end)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
