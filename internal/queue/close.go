package queue

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// Withdraw makes r unusable, and waits for the queued work that uses it and for no
// other. It returns the work that can still get at r's memory, which the caller
// passes to Release. named lists what that work reaches through r.
func (g *Group) Withdraw(call *entry.Call, r *Resource, reach Reach, named ...*Resource) (Hold, error) {
	// An enqueue reads this under its queue's lock, which lastUses takes next.
	// So either it sees the flag, or we see its use.
	r.withdrawn.Store(true)
	uses, launches := g.lastUses(call, r)
	var hold Hold
	if !tags.Safety && reach.HostFunctions {
		hold.hostFunctions = g.unfinishedHostFunctions(call, reach.Resets)
	}
	err := drain(call, uses, r)
	hold.points = append(uses, g.passOn(call, r, uses, named)...)
	if reach.Kernels {
		hold.points = append(hold.points, launches...)
	}
	return hold, err
}

// lastUses returns each queue's last unfinished operation that uses r, and its last
// unfinished launch.
func (g *Group) lastUses(call *entry.Call, r *Resource) (uses, launches []Point) {
	for _, q := range g.Queues() {
		q.mu.Lock(&call.Held)
		q.reclaim()
		e, reclaimed, launch := q.epoch.Load(), q.reclaimed, q.lastLaunch
		use := q.lastUse(q.usesHead, func(used *Resource) bool { return used == r })
		closed := q.closed
		q.mu.Unlock(&call.Held)
		if closed {
			continue
		}
		if launch > reclaimed {
			launches = append(launches, Point{e, launch})
		}
		if use != 0 {
			uses = append(uses, Point{e, use})
		} else if r.users.Load()&q.userBit() != 0 {
			// The application has waited for that work, however early it finished.
			Point{e, reclaimed}.observed(call)
		}
	}
	return uses, launches
}

// reclaimFinished forgets what has finished, after which no record leads to the
// memory of a closed graph.
func (q *Queue) reclaimFinished(call *entry.Call) {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	q.reclaim()
	q.encoder.Description = nil
}

// passOn returns the unfinished work that reaches r through closed objects, such as a
// graph that named it. All work that reaches r also reaches the resources that r
// names, so it adds that work and uses to each one's list.
func (g *Group) passOn(call *entry.Call, r *Resource, uses []Point, named []*Resource) []Point {
	g.heldBack.mu.Lock(&call.Held)
	defer g.heldBack.mu.Unlock(&call.Held)
	inherited := r.inherited
	r.inherited = nil
	for _, p := range slices.DeleteFunc(slices.Concat(uses, inherited), Point.Over) {
		for _, heir := range named {
			// A later point of an epoch stands for the earlier ones.
			heir.inherited = append(slices.DeleteFunc(heir.inherited, func(old Point) bool {
				return old.Over() || old.epoch == p.epoch && old.number <= p.number
			}), p)
		}
	}
	return inherited
}

// drain is the wait of a Close. It vouches for nothing, so it does not report a
// loss, nor a fault that an earlier call has returned. The points are uses of r, unless that is nil.
func drain(call *entry.Call, points []Point, r *Resource) (err error) {
	for i, p := range points {
		known := p.epoch.queue.group.Fault() != nil
		waitErr := p.drain(call, r)
		if isTimeout(waitErr) {
			markOverdue(call, points[i:])
			return errs.First(err, waitErr)
		}
		if !isDropped(waitErr) && (!known || !saysStopped(waitErr)) {
			err = errs.First(err, waitErr)
		}
	}
	return err
}

// behindOverdue reports whether p is unfinished, and stands behind work that has already outlasted the Timeout.
func (p Point) behindOverdue() bool {
	// Over would not do for the overdue work: it is false while the GPU is ahead of an enqueue.
	return p.epoch.queue.status.Finished.Load() < p.epoch.overdue.Load() && !p.Over()
}

func (p Point) drain(call *entry.Call, r *Resource) (err error) {
	e := p.epoch
	if !tags.Safety {
		if h := callingHost(); h != nil {
			if p, err = h.toDrain(call, p, r); err != nil || p.epoch == nil {
				return p.afterStopped(call, err)
			}
		}
	}
	if !p.behindOverdue() {
		err := p.afterStopped(call, p.await(call))
		if !tags.Safety && err == nil {
			// The epoch may have ended with a host function in it, and nothing lost after that.
			return e.queue.awaitStraggler(call)
		}
		return err
	}
	if _, err := p.poll(call); err != nil {
		return p.afterStopped(call, err)
	}
	return p.locate(call, overdueError(call))
}

// markOverdue notes that the work up to each point has outlasted a whole Timeout,
// if that is what ended the call. No Close waits for that work again.
func markOverdue(call *entry.Call, points []Point) {
	if call.TimedOut() {
		for _, p := range points {
			raise(&p.epoch.overdue, p.number)
		}
	}
}

func overdueError(call *entry.Call) error {
	return errs.Wrap(errs.Timeout, context.DeadlineExceeded, "the work has already outlasted the Timeout of %v", call.Timeout)
}

// Quiesce is the wait of a CloseAll. If the work does not finish in time, it stops
// it, so that closing each object does not wait again.
func (g *Group) Quiesce(call *entry.Call, reason error) error {
	var tails []Point
	for _, q := range g.Queues() {
		tails = append(tails, q.Tail())
	}
	err := drain(call, tails, nil)
	if isTimeout(err) {
		// If even that times out, closing the channels stops the work.
		_ = g.Abort(call, reason)
		if !tags.Safety {
			for _, h := range g.stragglers(call) {
				h.abandon(call)
			}
		}
	}
	return err
}

// User is a queue that may use some memory, and the Timeout of waits for it.
type User struct {
	Queue   *Queue
	Timeout time.Duration
}

// ReleaseAfterAll waits for all the work of some queues, of any groups, and then
// calls free. If the work does not finish in time, free is called once it is over.
func ReleaseAfterAll(call *entry.Call, users []User, free func(*entry.Call) error) (err error) {
	// Each group that holds the memory back has a share in it, and so has this call.
	var shares atomic.Int32
	shares.Store(1)
	freeShare := func(call *entry.Call) error {
		if shares.Add(-1) > 0 {
			return nil
		}
		return free(call)
	}
	for _, user := range users {
		q := user.Queue
		if !q.visit(call) {
			continue
		}
		call.Timeout = user.Timeout
		tail := []Point{q.Tail()}
		shares.Add(1)
		err = errs.First(err, drain(call, tail, nil), q.group.Release(call, Hold{points: tail}, freeShare))
		q.group.visitors.Done()
	}
	return errs.First(err, freeShare(call))
}

// visit makes the caller a visitor of q's group, unless q is closed.
func (q *Queue) visit(call *entry.Call) bool {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	if !q.closed {
		q.group.visitors.Add(1)
	}
	return !q.closed
}
