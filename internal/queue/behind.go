package queue

import (
	"slices"
	"weak"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/entry"
)

// Work is behind a running host function if it cannot finish until the function returns.
// That is the rest of its stream, what waits for that through events and exported fences,
// and what follows another host function that waits for any of these in the library.
//
// Such a chain may lead through any context of the process, so it is followed backwards,
// from the work in question.

// queuedWait says that an operation waits, on the GPU, for other work of this process.
type queuedWait struct {
	waiter uint64
	// The pointer is weak so that it keeps no closed stream on the heap.
	epoch  weak.Pointer[epoch]
	number uint64
}

// noteWait remembers that operation number waits for p. Work that was queued while the
// process had no host function cannot get behind one. The caller holds q.mu.
func (q *Queue) noteWait(number uint64, p Point) {
	if hostGoroutines.count.Load() == 0 {
		return
	}
	if len(q.waits) == cap(q.waits) {
		q.waits = slices.DeleteFunc(q.waits, func(w queuedWait) bool { return w.waiter <= q.reclaimed })
		q.waits = slices.Grow(q.waits, len(q.waits))
	}
	q.waits = append(q.waits, queuedWait{number, weak.Make(p.epoch), p.number})
}

// producers returns the work of this process that the conditions of a fence stand for.
func (g *Group) producers(call *entry.Call, conditions []backend.Threshold) (points []Point) {
	if hostGoroutines.count.Load() == 0 {
		return nil
	}
	for _, tenant := range g.device.Lib().Domain().Tenants(call) {
		for _, q := range tenant.Group.(*Group).Queues() {
			for _, condition := range conditions {
				if e := q.epoch.Load(); condition.Producer == e.channel {
					points = append(points, Point{e, condition.Number})
				}
			}
		}
	}
	return points
}

// doubt says how readily a wait gives way. Most of that is how far it rests on a guess about who uses some memory.
type doubt uint8

const (
	certain         doubt = iota // the work names the memory, or the program has asked for the wait
	kernelsMayUse                // the program has read its address
	functionsMayUse              // the program has a slice of it
	canHoldBack                  // a Close loses nothing by giving way, since it holds the memory back
)

// hostWait is what a running host function waits for.
type hostWait struct {
	Point
	doubt doubt
}

// link says that one operation cannot finish before another has.
type link struct{ waiter, awaited Point }

// end returns the point that stands for the return of the running function. Once its
// epoch has ended no operation waits for it, so that point comes after them all.
func (h *hostRunner) end() Point {
	if h.epoch.end.Load() != nil {
		return Point{h.epoch, everything}
	}
	return Point{h.epoch, h.running}
}

// links returns what e waits for outside itself, but for waits with more doubt than limit.
func (e *epoch) links(call *entry.Call, limit doubt) (links []link) {
	q := e.queue
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	if h := e.host; h != nil {
		if w := h.awaiting.Load(); w != nil && w.doubt <= limit {
			links = append(links, link{h.end(), w.Point})
		}
	}
	if e.end.Load() != nil {
		return links
	}
	for _, w := range q.waits {
		if awaited := w.epoch.Value(); awaited != nil && w.waiter > q.reclaimed {
			links = append(links, link{Point{e, w.waiter}, Point{awaited, w.number}})
		}
	}
	return links
}

// firstBehind returns the first operation up to w's that is behind h's running function, or 0.
// It does not count a wait with more doubt than w, since that one will give way.
func (h *hostRunner) firstBehind(call *entry.Call, w hostWait) uint64 {
	links, seen := w.epoch.links(call, w.doubt), map[*epoch]bool{w.epoch: true}
	for i := 0; i < len(links); i++ {
		if e := links[i].awaited.epoch; !seen[e] {
			seen[e] = true
			links = append(links, e.links(call, w.doubt)...)
		}
	}
	first := map[*epoch]uint64{h.epoch: h.end().number}
	behind := func(p Point) bool {
		number, ok := first[p.epoch]
		return ok && number <= p.number
	}
	for grew := true; grew; {
		grew = false
		for _, l := range links {
			if behind(l.awaited) && !behind(l.waiter) {
				first[l.waiter.epoch], grew = l.waiter.number, true
			}
		}
	}
	if !behind(w.Point) {
		return 0
	}
	return first[w.epoch]
}
