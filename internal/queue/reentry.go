package queue

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/entry"
)

// A host function may call the library, and two kinds of call wait for work that the
// caller has not named: Context.Copy and Close, for the work that uses their memory.
// Some of that work is behind the function, which means that it cannot finish until
// the function returns: the rest of its stream, what waits for that through events and
// exported fences, and what follows another host function that waits for any of these.
// That work comes after the call, so the call does not wait for it.
//
// The chain may lead through any context of the process, so it is followed backwards,
// from the work that the call would wait for. The safety build has no host functions.

// hostGoroutines holds the runners of the process that have a goroutine.
var hostGoroutines struct {
	// count rises before the enqueue of a host function returns. While it is zero, nothing here costs anything.
	count  atomic.Int32
	byName sync.Map
}

// currentGoroutine names the calling goroutine, by the first words of its stack
// trace. Go has no other way to tell that a call comes from inside a host function.
func currentGoroutine() string {
	var trace [40]byte
	name, _, _ := strings.Cut(string(trace[:runtime.Stack(trace[:], false)]), "[")
	return name
}

// callingHost returns the runner from whose function the call comes, or nil.
func callingHost() *hostRunner {
	if hostGoroutines.count.Load() == 0 {
		return nil
	}
	found, _ := hostGoroutines.byName.Load(currentGoroutine())
	// Only a runner's own goroutine changes running, so this needs no lock.
	if h, ok := found.(*hostRunner); ok && h.running != 0 {
		return h
	}
	return nil
}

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

// link says that one operation cannot finish before another has.
type link struct{ waiter, awaited Point }

// links returns what the unfinished work of e waits for, outside e.
func (e *epoch) links(call *entry.Call) (links []link) {
	q := e.queue
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	if e.end.Load() != nil {
		return nil
	}
	if h := e.host; h != nil {
		if awaited := h.awaiting.Load(); awaited != nil {
			links = append(links, link{Point{e, h.running}, *awaited})
		}
	}
	for _, w := range q.waits {
		if awaited := w.epoch.Value(); awaited != nil && w.waiter > q.reclaimed {
			links = append(links, link{Point{e, w.waiter}, Point{awaited, w.number}})
		}
	}
	return links
}

// firstBehind returns the first operation up to p that is behind h's running function, or 0.
func (h *hostRunner) firstBehind(call *entry.Call, p Point) uint64 {
	links, seen := p.epoch.links(call), map[*epoch]bool{p.epoch: true}
	for i := 0; i < len(links); i++ {
		if e := links[i].awaited.epoch; !seen[e] {
			seen[e] = true
			links = append(links, e.links(call)...)
		}
	}
	first := map[*epoch]uint64{h.epoch: h.running}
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
	if !behind(p) {
		return 0
	}
	return first[p.epoch]
}

// waitUnlessBehind waits for p, but returns at once with the result of firstBehind if that is not 0.
// It leaves it to the caller's own wait to report that the call's time is up.
//
// It looks again after each sleep, since another host function may have begun to wait for this
// one. While it looks it counts as waiting for nothing, so of two that need each other just one gives way.
func (h *hostRunner) waitUnlessBehind(call *entry.Call, p Point) (first uint64, _ error) {
	for {
		if first := h.firstBehind(call, p); first != 0 {
			return first, nil
		}
		left, err := call.Left()
		if err != nil {
			return 0, nil //nolint:nilerr // See above.
		}
		brief := call.Fork()
		brief.SetDeadline(time.Now().Add(min(left, entry.LongestSleep)))
		if err := p.wait(brief); !isTimeout(err) {
			return 0, err
		}
	}
}

// drainUnlessBehind reports whether p is behind a host function that makes the call.
// If a host function makes it and mayWait is set, it waits for as long as p is not.
func (p Point) drainUnlessBehind(call *entry.Call, mayWait bool) (bool, error) {
	h := callingHost()
	if h == nil {
		return false, nil
	}
	if !mayWait {
		return h.firstBehind(call, p) != 0, nil
	}
	first, err := h.waitUnlessBehind(call, p)
	return first != 0, err
}

// dependency is Queue.dependency for a call from inside h's running function.
func (h *hostRunner) dependency(call *entry.Call, q *Queue, targets []Target) (needed, finished Point, err error) {
	if q == h.epoch.queue {
		// All that comes before the function has finished, or else is lost.
		_, finished, err = q.dependency(call, targets, h.running-1)
		return Point{}, finished, err
	}
	for last := uint64(everything); ; {
		if needed, finished, err = q.dependency(call, targets, last); needed.epoch == nil {
			return needed, finished, err
		}
		first, err := h.waitUnlessBehind(call, needed)
		if first == 0 {
			return needed, finished, err
		}
		last = first - 1
	}
}

// upTo returns the last operation that is not after last, and where its uses end. The caller holds q.mu.
func (q *Queue) upTo(last uint64) (number, usesEnd uint64) {
	if last = min(last, q.last); last <= q.reclaimed {
		return last, q.usesTail
	}
	return last, q.record(last).usesEnd
}
