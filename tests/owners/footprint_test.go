//go:build !nosim

package owners

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// footprint is what the process holds. With a resource manager it includes the server's part.
type footprint struct {
	gpuBytes, heapBytes                       int64
	boardDescriptors, descriptors, goroutines int
}

// These allow for spares, which come and go but do not grow with the number of jobs.
var (
	// An open context keeps an empty slab or two, and a resource manager some idle watchers.
	sparesInUse = footprint{gpuBytes: 8 << 20, heapBytes: 2 << 20, boardDescriptors: 8, descriptors: 24, goroutines: 16}
	// The board keeps what it has allocated for its GPU.
	sparesAfterClose = footprint{heapBytes: 2 << 20, goroutines: 16}
)

func measure(board *sim.Board) footprint {
	time.Sleep(time.Microsecond) // The runtime opens two descriptors for its first timer.
	usage := board.Usage()
	return footprint{usage.MemoryBytes, liveHeap(), usage.Descriptors, testutil.OpenDescriptors(), runtime.NumGoroutine()}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // The first only moves what is in a sync.Pool aside.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func (f footprint) plus(g footprint) footprint {
	return footprint{
		f.gpuBytes + g.gpuBytes, f.heapBytes + g.heapBytes,
		f.boardDescriptors + g.boardDescriptors, f.descriptors + g.descriptors, f.goroutines + g.goroutines,
	}
}

func (f footprint) within(limit footprint) bool {
	return f.gpuBytes <= limit.gpuBytes && f.heapBytes <= limit.heapBytes && f.goroutines <= limit.goroutines &&
		f.boardDescriptors <= limit.boardDescriptors && f.descriptors <= limit.descriptors
}

func (f footprint) String() string {
	return fmt.Sprintf("%d KiB of GPU memory, %d KiB of heap, %d descriptors of the board and %d of the process, %d goroutines",
		f.gpuBytes>>10, f.heapBytes>>10, f.boardDescriptors, f.descriptors, f.goroutines)
}

// awaitFootprint looks more than once, because what was held back is freed by another goroutine.
func awaitFootprint(t *testing.T, board *sim.Board, limit footprint) footprint {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		now := measure(board)
		if now.within(limit) || t.Failed() {
			return now
		}
		if time.Now().After(deadline) {
			t.Errorf("at rest there are %v;\nthe limits are %v", now, limit)
		}
	}
}
