package grid

import (
	"cmp"
	"slices"
	"sync"
)

// A batch is blocks that follow each other in the order of starting, from next up to end.
type batch struct{ next, end uint64 }

func (b batch) empty() bool { return b.next == b.end }

func (b batch) size() uint64 { return b.end - b.next }

// A blockQueue hands out the blocks of a launch that have not started. A thread takes short blocks in batches, because
// neighbours mostly touch the same cache lines, which would otherwise pass from core to core. With the checks on they also
// need the same locks.
type blockQueue struct {
	mu       sync.Mutex
	fresh    batch           // those that no thread has taken yet
	returned []returnedBatch // those that were taken and given back; the first to start is last
}

type returnedBatch struct {
	batch
	awaited bool // a running block may be waiting for one of them, so they go out one at a time
}

func (q *blockQueue) reset(blocks uint64) {
	q.fresh = batch{0, blocks}
	q.returned = q.returned[:0]
}

// take returns at most so many blocks, and fewer near the end, which these threads should reach together.
func (q *blockQueue) take(most uint64, threads int) batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	from, left, last := &q.fresh, q.fresh.size(), len(q.returned)-1
	if last >= 0 {
		from = &q.returned[last].batch
		if left += from.size(); q.returned[last].awaited {
			most = 1
		}
	}
	wanted := max(min(most, left/uint64(2*threads)), 1)
	taken := batch{from.next, from.next + min(wanted, from.size())}
	if from.next = taken.end; last >= 0 && from.empty() {
		q.returned = q.returned[:last]
	}
	return taken
}

// takeBack is given the blocks of a batch that have not started, since running ones may be waiting for them. They go
// out again first. Like the methods below, it is only called while no thread runs.
func (q *blockQueue) takeBack(rest *batch, awaited bool) {
	if !rest.empty() {
		q.returned = append(q.returned, returnedBatch{*rest, awaited})
		slices.SortFunc(q.returned, func(a, b returnedBatch) int { return cmp.Compare(b.next, a.next) })
	}
	*rest = batch{}
}

// hasReturned reports whether blocks that were taken back have yet to start.
func (q *blockQueue) hasReturned() bool { return len(q.returned) > 0 }

func (q *blockQueue) empty() bool { return !q.hasReturned() && q.fresh.empty() }
