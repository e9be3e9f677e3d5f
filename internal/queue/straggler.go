package queue

import (
	"math"
	"slices"
	"time"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// hostState is a look at a runner from outside its goroutine.
type hostState struct {
	running, abandoned bool
	// isCaller says that the look was made from inside the running function.
	isCaller bool
}

func (h *hostRunner) look(call *entry.Call) hostState {
	q := h.epoch.queue
	q.mu.Lock(&call.Held)
	running := h.running != 0
	abandoned := running && h.stopped && !time.Now().Before(h.abandonAt)
	q.mu.Unlock(&call.Held)
	return hostState{running: running, abandoned: abandoned, isCaller: callingHost() == h}
}

// awaitStraggler waits until the function that was running when the queue stopped
// has returned or is abandoned, unless the caller is that function.
func (q *Queue) awaitStraggler(call *entry.Call) error {
	for h := q.straggler.Load(); h != nil; h = q.straggler.Load() {
		switch state := h.look(call); {
		case !state.running || state.abandoned:
			q.straggler.CompareAndSwap(h, nil)
		case state.isCaller:
			return nil
		default:
			if err := call.Pause(); err != nil {
				return h.locate(err)
			}
		}
	}
	return nil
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

// awaitStragglerBeforeWork keeps new work from running beside a straggler. The
// straggler itself is told that its stream was reset.
func (q *Queue) awaitStragglerBeforeWork(call *entry.Call) error {
	if err := q.awaitStraggler(call); err != nil {
		return err
	}
	h := q.straggler.Load()
	if h == nil || !h.look(call).isCaller {
		return nil
	}
	// This is not the owner's report, so the error's origin covers no loss.
	return errs.New(errs.InvalidState, "%s was reset while the calling host function was running", q.printableName())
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
