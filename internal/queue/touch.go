package queue

import (
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/memory"
)

// The first touch of a page is a fault, which takes as long as dozens of enqueues. The
// small rings are touched when they are made. The command ring and the staging memory
// have megabytes, of which most programs use little, so they are left until Init ends.

// SetReadback names memory that the CPU reads the queue's results from, until the queue is freed.
func (q *Queue) SetReadback(call *entry.Call, bytes []byte) {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	q.readback = bytes
}

// touch brings in the pages that later operations will use. Work may be running.
func (q *Queue) touch(call *entry.Call) {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	if q.closed {
		return
	}
	// Only the free part may be written, and the rest has been. The step is the least
	// that a page can hold of the ring, which need not start or end with one.
	size := uint64(4 * len(q.words))
	for position := q.head; position < q.tail+size; position += hal.DataAlign {
		q.words[position%size/4] = 0
	}
	readback := memory.View[atomic.Uint32](q.readback)
	for i := 0; i < len(readback); i += hal.DataAlign / 4 {
		readback[i].Load()
	}
}
