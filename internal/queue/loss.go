package queue

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// loss is the work of one queue that was unfinished when its group stopped.
//
// It stays in Queue.loss until the queue's owner knows of it: one of the owner's
// own calls has failed with the fault or with the loss itself, or the owner has
// acknowledged it. Until then the queue takes no work, and no wait for the whole
// queue succeeds.
//
// A timeout or an event's wait is weaker evidence, since the owner may only have
// been polling. We then say that the owner suspects the loss: it may queue new work,
// which ends the loss, but a wait with nothing new queued still reports it.
type loss struct {
	err *errs.Error
	// resets is that of the epoch, and first and last are the lost numbers.
	resets, first, last uint64
	// footprint is the memory that the lost work would have used.
	footprint footprint
	suspected atomic.Bool
}

// refusesWork reports whether l, which may be nil, stands in the way of an enqueue.
func (l *loss) refusesWork() bool { return l != nil && !l.suspected.Load() }

// newLoss describes the operations after finished. The caller holds q.mu, and has
// not yet reclaimed the unfinished ones.
func (q *Queue) newLoss(finished uint64, cause *errs.Error) *loss {
	e := q.epoch.Load()
	l := &loss{resets: e.resets, first: finished + 1, last: q.last, footprint: q.unfinishedFootprint(finished)}
	reason := "the context was reset"
	if q.closed {
		reason = "it was closed"
	}
	position := q.position()
	l.err = errs.New(errs.WorkDropped, "%s lost %s, because %s", q.printableName(), count(l.last-finished, "operation"), reason)
	l.err.Stream, l.err.Operation, l.err.Kernel = q.name, position.operation, position.kernel
	if position.text != "" {
		l.err.Detail += "; the oldest unfinished one was " + position.text
	}
	if cause != nil {
		l.err.Detail += "; the cause was " + cause.Kind.Error() + ": " + cause.Detail
		if cause.Stream == q.name {
			l.err.Address = cause.Address
		}
	}
	l.err = errs.WithOrigin(l.err, errs.Origin{Group: q.group.resets.Group, Resets: e.resets})
	if cause != nil && errors.Is(cause, errs.DeviceLost) {
		l.err = errs.WithDeviceLost(l.err)
	}
	return l
}

// The errors of this package are *errs.Error, so these need no errors.Is, which
// the hot paths would pay for.

func isTimeout(err error) bool {
	e, ok := err.(*errs.Error)
	return ok && e.Kind == errs.Timeout
}

func isDropped(err error) bool {
	e, ok := err.(*errs.Error)
	return ok && e.Kind == errs.WorkDropped
}

// saysStopped reports whether err tells its receiver that work has stopped: it is
// a group's fault, or a loss.
func saysStopped(err error) bool {
	e, ok := err.(*errs.Error)
	return ok && (e.Kind == errs.WorkDropped || errs.OriginOf(e).Lasting)
}

// pendingLoss returns the error that the owner must be given in place of success.
// While the group is still stopped it returns nil, since the caller's wait for the
// queue's tail then gives the right error: the group's fault, or the loss once the
// Reset in progress has ended.
func (q *Queue) pendingLoss() error {
	l := q.loss.Load()
	if l == nil || l.resets == q.group.resets.Count.Load() {
		return nil
	}
	return cmp.Or[error](q.group.Fault(), l.err)
}

// Admit returns what an enqueue would be refused with, for an owner's call that
// queues nothing.
func (q *Queue) Admit(call *entry.Call) error {
	if q.group.Fault() != nil || troubled(q.notifier) || q.loss.Load().refusesWork() || !tags.Safety && q.straggler.Load() != nil {
		return q.attend(call)
	}
	return nil
}

// Resume is Admit for new work that the CPU does in the queue's order.
func (q *Queue) Resume(call *entry.Call) error {
	l := q.loss.Load()
	if err := q.Admit(call); err != nil {
		return err
	}
	if l != nil && l.suspected.Load() {
		q.loss.CompareAndSwap(l, nil)
	}
	return nil
}

// attend finds out why the queue takes no work. It returns nil if the reason has passed.
func (q *Queue) attend(call *entry.Call) error {
	err := q.group.check(call)
	if err == nil && q.isClosed(call) {
		err = errs.New(errs.InvalidHandle, "%s is closed", q.printableName())
	}
	if err == nil && q.loss.Load().refusesWork() {
		err = q.pendingLoss()
	}
	if !tags.Safety && err == nil {
		err = q.awaitStragglerBeforeWork(call)
	}
	return q.Report(call, q.Tail(), err)
}

func (q *Queue) isClosed(call *entry.Call) bool {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	return q.closed
}

// Report takes the result of one of the owner's calls, which waited for p, and
// notes what the owner will know from it. It returns the error to give.
func (q *Queue) Report(call *entry.Call, p Point, err error) error {
	switch {
	case err == nil:
		return nil
	case isTimeout(err):
		return q.noteTimeout(call, p, q.locate(call, err))
	case saysStopped(err):
		return q.reportStop(call, err)
	}
	return err
}

// reportStop is Report for an error that says that work has stopped.
func (q *Queue) reportStop(call *entry.Call, err error) error {
	if !tags.Safety {
		if waitErr := q.awaitStraggler(call); waitErr != nil {
			return waitErr
		}
	}
	// A waiter that wakes late must not take the report of a later loss.
	if l := q.loss.Load(); l != nil && l.resets <= errs.OriginOf(err.(*errs.Error)).Resets {
		q.loss.CompareAndSwap(l, nil)
	}
	return err
}

// afterStopped returns err, but if that says that p's work has stopped, only once
// a host function of that work has too.
func (p Point) afterStopped(call *entry.Call, err error) error {
	if tags.Safety || p.epoch == nil || !saysStopped(err) {
		return err
	}
	return errs.First(p.epoch.queue.awaitStraggler(call), err)
}

// reportToEvent is Report for the wait for an event at p.
func (p Point) reportToEvent(call *entry.Call, err error) error {
	err = p.afterStopped(call, err)
	if saysStopped(err) && p.Dropped() != nil {
		p.epoch.end.Load().loss.suspected.Store(true)
	}
	return err
}

// noteTimeout remembers that the owner is told that the wait for p has timed out,
// and puts that in the error too, for Recover.
func (q *Queue) noteTimeout(call *entry.Call, p Point, err error) error {
	if p.Queue() != q {
		return err
	}
	e := p.epoch
	origin := &errs.Origin{Group: q.group.resets.Group, Resets: e.resets, Stream: q.id, Awaited: p.number, Queued: e.last.Load()}
	if earlier := e.lastTimeout.Load(); earlier != nil && earlier.Queued == origin.Queued {
		origin.Awaited = max(origin.Awaited, earlier.Awaited)
	}
	e.lastTimeout.Store(origin)
	markOverdue(call, []Point{p})
	return errs.WithOrigin(err, *origin)
}

// spareAfterTimeout makes q's latest loss suspected, if a timeout has told the
// owner of it. For a Recover, only the errors that it was given count.
func (q *Queue) spareAfterTimeout(recovering []errs.Origin) {
	e := q.epoch.Load()
	l := e.end.Load().loss
	if l == nil {
		return
	}
	timeouts := recovering
	if last := e.lastTimeout.Load(); recovering == nil && last != nil {
		timeouts = []errs.Origin{*last}
	}
	// The awaited work must be among the lost, and nothing queued since the timeout.
	coversLoss := func(t errs.Origin) bool { return t.Stream == q.id && t.Awaited >= l.first && t.Queued >= l.last }
	if slices.ContainsFunc(timeouts, coversLoss) {
		l.suspected.Store(true)
	}
}

// Acknowledge notes that the owner knows of the work that the queue has lost so far.
func (q *Queue) Acknowledge() { q.loss.Store(nil) }

// unreportedLosses returns an error that names every queue with a pending loss, or nil.
func (g *Group) unreportedLosses() error {
	var first error
	var names []string
	for _, q := range g.Queues() {
		if err := q.pendingLoss(); err != nil {
			first, names = errs.First(first, err), append(names, q.printableName())
		}
	}
	if !isDropped(first) {
		return first
	}
	return unreported(first, names...)
}

// unreported is the error of a call that is not the owner's, and that a loss stands in the way of.
func unreported(loss error, streams ...string) error {
	e := errs.From(loss)
	e.Detail = "lost work has not been reported or acknowledged on " + strings.Join(streams, ", ") +
		" (wait for each stream, or call its Acknowledge): " + e.Detail
	return e
}
