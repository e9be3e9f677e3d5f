package queue

import (
	"sync/atomic"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

// Hold is the work that can still get at some memory. The zero Hold has none.
type Hold struct {
	points        []Point
	hostFunctions []hostPoint
}

// heldMemory is the memory of a closed object, and the work that it waits for.
type heldMemory struct {
	Hold
	free func(*entry.Call) error
}

// heldBack is a group's held-back memory.
//
// Every wait that returns collects what has become free, so memory is back by the
// time that the application knows the work to be over. While anything is held, a
// goroutine, the collector, does the same for an application that never waits.
type heldBack struct {
	// count lets a wait see cheaply that there is nothing to do.
	count atomic.Int64
	// nudge wakes the collector early.
	nudge chan struct{}

	mu lockorder.HeldBack
	// Each piece of memory is filed under one thing that it waits for, so that a
	// look costs little however much is held. ready waits for nothing more.
	byEpoch map[*epoch]*shelf[Point]
	byHost  map[*hostRunner]*shelf[hostPoint]
	ready   []heldMemory
	// stragglers lists the host functions that were running when their queues stopped.
	stragglers []*hostRunner

	// collector is closed by that goroutine as it ends, and is nil if there is none.
	collector chan struct{}
	// closing keeps the collector away while the group is freed.
	closing bool
	// afterwards is the rest of a Free that had to leave memory held back.
	afterwards func(*entry.Call) error
}

// shelf holds the memory that waits for one epoch or one runner.
type shelf[P any] struct {
	// earliest is the first of the points that the memory waits for there.
	earliest P
	memory   []heldMemory
}

// Release calls free once the work in hold is over: at once if it is already.
func (g *Group) Release(call *entry.Call, hold Hold, free func(*entry.Call) error) error {
	if hold.prune(call) {
		return free(call)
	}
	g.holdBack(call, heldMemory{hold, free})
	g.startCollector(call)
	return nil
}

// prune drops the work that is over from the front of h, and reports whether all is.
func (h *Hold) prune(call *entry.Call) bool {
	for len(h.points) > 0 && h.points[0].Over() {
		// A trace reads a graph's memory when its launch is reclaimed.
		h.points[0].epoch.queue.reclaimFinished(call)
		h.points = h.points[1:]
	}
	for !tags.Safety && len(h.hostFunctions) > 0 && h.hostFunctions[0].over(call) {
		h.hostFunctions = h.hostFunctions[1:]
	}
	return len(h.points) == 0 && (tags.Safety || len(h.hostFunctions) == 0)
}

func (g *Group) holdBack(call *entry.Call, m heldMemory) {
	h := &g.heldBack
	h.mu.Lock(&call.Held)
	defer h.mu.Unlock(&call.Held)
	h.file(call, m)
	h.count.Add(1)
}

// file puts m under the first thing that it still waits for. The caller holds h.mu.
func (h *heldBack) file(call *entry.Call, m heldMemory) {
	switch {
	case m.prune(call):
		h.ready = append(h.ready, m)
	case tags.Safety || len(m.points) > 0:
		p := m.points[0]
		s := shelfOf(&h.byEpoch, p.epoch, p)
		s.earliest.number, s.memory = min(s.earliest.number, p.number), append(s.memory, m)
	default:
		p := m.hostFunctions[0]
		s := shelfOf(&h.byHost, p.runner, p)
		s.earliest.number, s.memory = min(s.earliest.number, p.number), append(s.memory, m)
	}
}

func shelfOf[K comparable, P any](shelves *map[K]*shelf[P], key K, p P) *shelf[P] {
	if *shelves == nil {
		*shelves = map[K]*shelf[P]{}
	}
	if (*shelves)[key] == nil {
		(*shelves)[key] = &shelf[P]{earliest: p}
	}
	return (*shelves)[key]
}

// anyReady files again the memory whose first wait is over, and reports whether
// some waits for nothing more, or is being freed by another goroutine.
func (h *heldBack) anyReady(call *entry.Call) bool {
	h.mu.Lock(&call.Held)
	defer h.mu.Unlock(&call.Held)
	var due []heldMemory
	for e, s := range h.byEpoch {
		if s.earliest.Over() {
			due = append(due, s.memory...)
			delete(h.byEpoch, e)
		}
	}
	if !tags.Safety {
		for runner, s := range h.byHost {
			if s.earliest.over(call) {
				due = append(due, s.memory...)
				delete(h.byHost, runner)
			}
		}
	}
	for _, m := range due {
		h.file(call, m)
	}
	return len(h.ready) > 0
}

// collectAfter ends a wait whose result is err, and frees what has become free.
func (g *Group) collectAfter(call *entry.Call, err error) error {
	if g.heldBack.count.Load() != 0 && !isTimeout(err) {
		g.CollectQuietly(call)
	}
	return err
}

// CollectQuietly is Collect for a call that is about something else, and so must
// not fail for it.
func (g *Group) CollectQuietly(call *entry.Call) { _, _ = g.Collect(call) }

// Collect frees the held-back memory whose work is over, and reports whether there
// was any. What it cannot get to in time is left to the collector.
func (g *Group) Collect(call *entry.Call) (freed bool, err error) {
	h := &g.heldBack
	if h.count.Load() == 0 {
		return false, nil
	}
	if h.anyReady(call) {
		freed, err = g.freeReady(call.Fork())
	}
	g.startCollector(call)
	return freed, err
}

func (g *Group) freeReady(call *entry.Call) (freed bool, err error) {
	if err := g.control.Acquire(call); err != nil {
		return false, err
	}
	defer g.control.Release()
	ready := g.heldBack.listReady(call)
	// A channel must not go before the fences that it has passed are checked.
	if err := g.inspect(call); err != nil {
		return false, err
	}
	err = g.heldBack.free(call, ready)
	g.nudgeCollector()
	return len(ready) > 0, err
}

func (h *heldBack) listReady(call *entry.Call) []heldMemory {
	h.mu.Lock(&call.Held)
	defer h.mu.Unlock(&call.Held)
	return h.ready
}

// free frees a result of listReady. The memory stays listed until it is freed, so
// that another collection waits for this one.
func (h *heldBack) free(call *entry.Call, ready []heldMemory) (err error) {
	call.Overdue = true
	for _, m := range ready {
		err = errs.First(err, m.free(call))
	}
	h.mu.Lock(&call.Held)
	defer h.mu.Unlock(&call.Held)
	h.ready = append([]heldMemory(nil), h.ready[len(ready):]...)
	h.count.Add(-int64(len(ready)))
	return err
}
