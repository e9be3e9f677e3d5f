package queue

import "github.com/nvrm-go/nvrm/internal/entry"

// A host function may call Context.Copy, which waits for the work that uses its memory.
// Some of that work cannot run until the function returns: the rest of its own stream,
// what waits for that through events, and what stands behind another host function
// whose own Copy waits for any of these. All of it comes after the call, so the call
// does not wait for it. The safety build has no host functions, and none of this.

// slotPoint names an operation as the GPU does. The numbers in a slot only rise, so it
// stays true when a stream is closed, and keeps nothing of that stream on the heap.
type slotPoint struct {
	slot   int
	number uint64
}

// inSlot returns the zero slotPoint for the zero Point.
func (p Point) inSlot() slotPoint {
	if p.epoch == nil {
		return slotPoint{}
	}
	return slotPoint{p.epoch.queue.slot, p.number}
}

// awaitedBy returns where the queue notes what one of its waits is for.
func (q *Queue) awaitedBy(number uint64) *slotPoint {
	return &q.awaited[number&uint64(len(q.awaited)-1)]
}

// stalled gives, by slot, the first operation that cannot finish until some host function returns.
type stalled map[int]uint64

func (s stalled) has(p slotPoint) bool {
	first, ok := s[p.slot]
	return ok && first <= p.number
}

// callingHost returns the runner from whose function the call comes, or nil.
func (g *Group) callingHost(call *entry.Call) *hostRunner {
	for _, q := range g.Queues() {
		q.mu.Lock(&call.Held)
		h := q.epoch.Load().host
		running := h != nil && h.running != 0
		q.mu.Unlock(&call.Held)
		if running && h.look(call).isCaller {
			return h
		}
	}
	return nil
}

// dependency is Queue.dependency for a call from inside h's running function. It
// notes the answer in h.awaiting, which the caller clears when it has waited.
func (h *hostRunner) dependency(call *entry.Call, q *Queue, targets []Target) (needed, finished Point, err error) {
	// Functions take turns, so that of two which need each other, just the first waits.
	turn := &q.group.reentry
	if err := turn.Acquire(call); err != nil {
		return Point{}, Point{}, q.locate(call, err)
	}
	defer turn.Release()
	if needed, finished, err = q.dependency(call, targets, h.stalls(call)); q != h.epoch.queue {
		h.awaiting.Store(new(needed.inSlot()))
	}
	return needed, finished, err
}

// stalls finds all the work that cannot finish until h's running function returns.
func (h *hostRunner) stalls(call *entry.Call) stalled {
	own := h.epoch.queue
	// Only the calling goroutine changes h.running, so this needs no lock.
	s := stalled{own.slot: h.running}
	for grew := true; grew; {
		grew = false
		for _, q := range own.group.Queues() {
			if number := q.firstToWaitFor(call, s); number != 0 && !s.has(slotPoint{q.slot, number}) {
				s[q.slot], grew = number, true
			}
		}
	}
	return s
}

// firstToWaitFor returns the number of the queue's first operation that waits for any of s, or 0.
func (q *Queue) firstToWaitFor(call *entry.Call, s stalled) uint64 {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	if h := q.epoch.Load().host; h != nil {
		if awaiting := h.awaiting.Load(); awaiting != nil && s.has(*awaiting) {
			return h.running
		}
	}
	for number := q.reclaimed + 1; number <= q.lastWait; number++ {
		if q.record(number).description.Kind == KindWait && s.has(*q.awaitedBy(number)) {
			return number
		}
	}
	return 0
}

// before returns the last operation that is not in s, and where its uses end. The caller holds q.mu.
func (q *Queue) before(s stalled) (last, usesEnd uint64) {
	first, ok := s[q.slot]
	if !ok {
		return q.last, q.usesHead
	}
	// The record of a reclaimed operation is zero, which rightly leaves no use to look at.
	return first - 1, q.record(first - 1).usesEnd
}
