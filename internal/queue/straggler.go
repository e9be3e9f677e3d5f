package queue

import (
	"math"
	"slices"
	"time"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// holdsUp reports whether a straggler's function is still running, and has not been abandoned.
func (h *hostRunner) holdsUp(call *entry.Call) bool {
	q := h.epoch.queue
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	return h.running != 0 && time.Now().Before(h.abandonAt)
}

// awaitStraggler waits until the function that was running when the queue stopped
// has returned or is abandoned, unless it is the caller or waits for the caller.
func (q *Queue) awaitStraggler(call *entry.Call) error {
	_, err := q.awaitStragglerOrGiveWay(call)
	return err
}

func (q *Queue) awaitStragglerOrGiveWay(call *entry.Call) (gaveWay bool, err error) {
	for h := q.straggler.Load(); h != nil && !gaveWay; h = q.straggler.Load() {
		if !h.holdsUp(call) {
			q.straggler.CompareAndSwap(h, nil)
		} else if caller := callingHost(); caller != nil {
			gaveWay, err = caller.pauseUnlessBehind(call, h)
		} else {
			err = call.Pause()
		}
		if err != nil {
			return false, h.locate(err)
		}
	}
	return gaveWay, nil
}

// locate adds to a timeout that it was for a straggler.
func (h *hostRunner) locate(err error) error {
	if !isTimeout(err) {
		return err
	}
	q := h.epoch.queue
	e := errs.WithOrigin(err, errs.Origin{Group: q.group.resets.Group, Resets: h.epoch.resets})
	e.Stream, e.Operation = q.name, KindHost
	e.Detail += "; the GPU has stopped, but a host function on " + q.printableName() + " is still running"
	return e
}

// awaitStragglerBeforeWork keeps new work from running beside a straggler. A
// function that cannot wait for it is told that the stream was reset.
func (q *Queue) awaitStragglerBeforeWork(call *entry.Call) error {
	if gaveWay, err := q.awaitStragglerOrGiveWay(call); !gaveWay {
		return err
	}
	// This is not the owner's report, so the error's origin covers no loss.
	return errs.New(errs.InvalidState, "%s was reset while the calling host function, or one that waits for it, was running", q.printableName())
}

// awaitHostFunctions is awaitStraggler for every queue.
func (g *Group) awaitHostFunctions(call *entry.Call) (err error) {
	for _, q := range g.Queues() {
		err = errs.First(err, q.awaitStraggler(call))
	}
	return err
}

// awaitOrAbandonHostFunctions waits for every straggler, also of closed queues.
// When the call's time is up, it abandons those that are left.
func (g *Group) awaitOrAbandonHostFunctions(call *entry.Call) error {
	for _, h := range g.stragglers(call) {
		err := h.epoch.queue.awaitStraggler(call)
		if isTimeout(err) {
			h.abandon(call)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (h *hostRunner) abandon(call *entry.Call) {
	q := h.epoch.queue
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	h.abandonAt = time.Time{}
}

// hostPoint is a place in a runner's functions.
type hostPoint struct {
	runner *hostRunner
	number uint64
}

// over reports whether no function up to p is running or can still start.
func (p hostPoint) over(call *entry.Call) bool {
	h := p.runner
	q := h.epoch.queue
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	return h.returned >= p.number || h.stopped && h.running == 0
}

// unfinishedHostFunctions returns the functions that may reach memory which was
// made when the group had been reset this often. A straggler from before then
// cannot have been given it.
func (g *Group) unfinishedHostFunctions(call *entry.Call, resets uint64) (points []hostPoint) {
	for _, q := range g.Queues() {
		q.mu.Lock(&call.Held)
		if h := q.epoch.Load().host; h != nil {
			points = append(points, hostPoint{h, h.last})
		}
		q.mu.Unlock(&call.Held)
	}
	for _, h := range g.stragglers(call) {
		if h.epoch.resets >= resets {
			points = append(points, hostPoint{h, math.MaxUint64})
		}
	}
	return slices.DeleteFunc(points, func(p hostPoint) bool { return p.over(call) })
}

func (g *Group) addStraggler(call *entry.Call, runner *hostRunner) {
	h := &g.heldBack
	h.mu.Lock(&call.Held)
	defer h.mu.Unlock(&call.Held)
	h.stragglers = append(h.stragglers, runner)
}

// stragglers returns those that are still running, abandoned or not.
func (g *Group) stragglers(call *entry.Call) []*hostRunner {
	h := &g.heldBack
	h.mu.Lock(&call.Held)
	defer h.mu.Unlock(&call.Held)
	h.stragglers = slices.DeleteFunc(h.stragglers, func(runner *hostRunner) bool {
		return hostPoint{runner, math.MaxUint64}.over(call)
	})
	return slices.Clone(h.stragglers)
}
