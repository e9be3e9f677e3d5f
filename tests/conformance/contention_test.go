//go:build !nosim

package conformance_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
	"github.com/nvrm-go/nvrm/tests/internal/target"
)

// spy is a context that acts whenever a wait looks at its deadline.
type spy struct {
	context.Context
	look func()
}

func (s spy) Deadline() (time.Time, bool) {
	s.look()
	return time.Time{}, false
}

func TestACopyFailsIfResetDroppedAPartOfIt(t *testing.T) {
	t.Attr("verifies", "SR-40")
	c, board := openBoard(t, nil)
	const size = 8 << 20
	b := must(c.CreateBuffer(size, nil))
	injection := board.Inject(sim.Fault{Kind: sim.Hang, After: 1})
	release, looks := board.Hold(), 0
	// The second look comes from the wait for room, which the first part's end satisfies.
	ctx := spy{context.Background(), func() {
		if looks++; looks == 2 {
			release()
			for start := time.Now(); !injection.Fired(); {
				if time.Since(start) > time.Minute {
					t.Fatal("the copy had not queued its second part")
				}
				time.Sleep(time.Millisecond)
			}
			check(t, c.Reset())
		}
	}}
	err := c.Copy(ctx, &compute.Copy{Dst: compute.Region{Buffer: b}, Src: compute.Region{Host: make([]byte, size)}, WidthBytes: size})
	refused(t, err, nvrmgpu.ErrGPUFault, "reset")
}

func TestReadersOfOneContextTakeTurns(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	c := open(t)
	b := must(c.CreateBuffer(1, nil))
	read := func() error {
		return c.Copy(context.Background(), &compute.Copy{Dst: compute.Region{Host: make([]byte, 1)}, Src: compute.Region{Buffer: b}, WidthBytes: 1})
	}
	const turns, most = 20, 2000
	var stop atomic.Bool
	var rival sync.WaitGroup
	started, rivalReads := make(chan struct{}), 0
	rival.Go(func() {
		close(started)
		for ; !stop.Load() && rivalReads < most; rivalReads++ {
			if err := read(); err != nil {
				t.Error(err)
			}
		}
	})
	<-started
	for range turns {
		check(t, read())
	}
	stop.Store(true)
	rival.Wait()
	if rivalReads == most {
		t.Errorf("%d reads had to wait for %d of another goroutine", turns, most)
	}
}

func TestAStalledStreamKeepsOnlyItsOwnCopyOfAGraph(t *testing.T) {
	c, board := openBoard(t, nil)
	stalled := must(c.CreateStream(nil))
	// A batched launch cannot finish until somebody waits for it.
	batch := &compute.StreamAttr{Batch: true}
	streams := []*compute.Stream{must(c.CreateStream(batch)), must(c.CreateStream(batch))}
	g := must(c.CreateGraph(func(r *compute.Recorder) error { return r.Fill(fill(r.Input(1), 1, 1)) }, nil))
	defer gate(t, board, stalled)()
	check(t, stalled.LaunchGraph(g, must(c.CreateBuffer(1, nil))))
	for _, s := range streams {
		b := must(c.CreateBuffer(1, nil))
		for range 9 {
			check(t, s.LaunchGraph(g, b))
		}
	}
}

func TestARecordingThatNeverReturnsLeavesNothing(t *testing.T) {
	c := must(compute.Open(target.Backend(t), nil))
	b := must(c.CreateBuffer(1, nil))
	var recording sync.WaitGroup
	recording.Go(func() {
		must(c.CreateGraph(func(r *compute.Recorder) error {
			if err := r.Fill(fill(b, 1, 1)); err != nil {
				t.Error(err)
			}
			runtime.Goexit() // as t.Fatal does
			return nil
		}, nil))
	})
	recording.Wait()
	check(t, b.Close())
	check(t, c.Close())
}
