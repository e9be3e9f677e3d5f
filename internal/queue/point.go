package queue

import (
	"cmp"
	"runtime"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/config"
	"github.com/nvrm-go/nvrm/internal/entry"
)

// spins is how often a wait yields before it sleeps: some 100 µs. It is a count,
// because a fake clock stands still while a goroutine runs.
const spins = 512

// Point is a place in a queue's work: the end of one operation, and so of all
// before it. The zero Point has always been reached.
type Point struct {
	epoch  *epoch
	number uint64
}

// Queue returns the point's queue, or nil for the zero Point.
func (p Point) Queue() *Queue {
	if p.epoch == nil {
		return nil
	}
	return p.epoch.queue
}

// Over reports whether the GPU is done with the work, because it has finished or
// was stopped. That says that its memory is free, and not that it went well.
func (p Point) Over() bool {
	if p.epoch == nil || p.epoch.end.Load() != nil {
		return true
	}
	finished := p.epoch.queue.status.Finished.Load()
	return finished >= p.number && finished <= p.epoch.last.Load()
}

// Dropped returns the error for work that was stopped before it finished, or nil.
func (p Point) Dropped() error {
	if p.epoch == nil {
		return nil
	}
	if end := p.epoch.end.Load(); end != nil && p.number > end.finished {
		return end.loss.err
	}
	return nil
}

// poll reports whether the work has finished well. The group's fault wins even if
// it has, because a fault sticks. poll waits only while the group is being stopped
// or reset.
func (p Point) poll(call *entry.Call) (bool, error) {
	e := p.epoch
	q, g := e.queue, e.queue.group
	for {
		if end := e.end.Load(); end != nil {
			return p.outcome(call, end)
		}
		finished := q.status.Finished.Load()
		// The GPU can be one ahead of last, which an enqueue raises after the doorbell.
		// A look under the locks tells that from nonsense.
		if troubled(q.notifier) || finished < e.base || finished > e.last.Load() {
			if err := g.check(call); err != nil {
				return false, err
			}
			continue
		}
		reached := finished >= p.number
		if reached && p.number > e.verified.Load() {
			if good, err := g.verifyFences(call); !good {
				return false, err
			}
		}
		// The status may belong to a later epoch by now.
		if e.end.Load() != nil {
			continue
		}
		if reached {
			raise(&e.verified, p.number)
			g.hostReturns.Load() // See the field.
		}
		// The group had no fault just now, since that would have ended the epoch first.
		return reached, nil
	}
}

// outcome is poll for a point whose epoch has ended.
func (p Point) outcome(call *entry.Call, end *epochEnd) (bool, error) {
	g := p.epoch.queue.group
	if !end.closed && g.resets.Count.Load() == p.epoch.resets {
		// Either the group has a fault, or a Reset is in progress and must end first.
		if err := g.check(call); err != nil {
			return false, err
		}
	}
	err := cmp.Or(p.Dropped(), g.Fault())
	return err == nil, err
}

// raise makes a at least value.
func raise(a *atomic.Uint64, value uint64) {
	for old := a.Load(); old < value; old = a.Load() {
		a.CompareAndSwap(old, value)
	}
}

// wait spins briefly, then sleeps, until the work has finished or failed or the
// call must end.
func (p Point) wait(call *entry.Call) error {
	call.Held.MaySleep()
	q := p.epoch.queue
	if !tags.Safety && !p.Over() {
		if h := callingHost(); h != nil {
			h.awaiting.Store(&hostWait{p, h.doubt})
			defer h.awaiting.Store(nil)
		}
	}
	for round := 0; ; round++ {
		flushed, err := q.tryFlush(call)
		done := false
		if err == nil {
			done, err = p.poll(call)
		}
		if !tags.Safety && err == nil && q.prints.Load() {
			err = p.attendToOutput(call, done)
		}
		if err == nil && !done {
			err = p.rest(call, round, flushed)
		}
		if done || err != nil {
			return cmp.Or(call.Scope.Latch.Err(), p.locate(call, err))
		}
	}
}

// rest lets some time pass between two polls.
func (p Point) rest(call *entry.Call, round int, flushed bool) error {
	q := p.epoch.queue
	// A channel that is being stopped ends every sleep at once, and a wait that spun
	// would take the CPU from whoever is stopping it.
	if p.epoch.ending.Load() {
		return q.group.check(call)
	}
	// If the work is not on its way, or is over and could not be verified, then a
	// resource manager is silent and no wake-up will come.
	if !flushed || round > spins && q.group.importsFences.Load() && p.Over() {
		return call.Pause()
	}
	left, err := call.Left()
	if err != nil {
		return err
	}
	if style := q.lib.Settings.Wait; style == config.WaitSpin || style == config.WaitAuto && round < spins {
		runtime.Gosched()
		return nil
	}
	return q.group.explain(call, q.channel.Sleep(call.Briefly(), p.number, min(left, entry.LongestSleep)))
}

// awaitResults is await for a caller that will use the work's results.
func (p Point) awaitResults(call *entry.Call) error {
	if err := p.await(call); err != nil {
		return err
	}
	return p.epoch.queue.group.handOver(call, p)
}

// await is a wait that the application asked for, by someone who does not speak
// for the queue's owner.
func (p Point) await(call *entry.Call) error {
	if err := p.wait(call); err != nil {
		return err
	}
	p.observed(call)
	return nil
}

// observed tells the observer that the application knows the point to be reached.
func (p Point) observed(call *entry.Call) {
	e := p.epoch
	q := e.queue
	if tell := q.lib.Observer.Completed; tell != nil && e.end.Load() == nil {
		tell(e.channel, p.number-e.base)
	}
	if !tags.Safety && q.lib.Observer.Span != nil {
		p.ReportSpans(call)
	}
}

// ask is a wait that only looks. It still starts batched work.
func (p Point) ask(call *entry.Call, withOutput bool) (bool, error) {
	call.NeverWait()
	if _, err := p.epoch.queue.tryFlush(call); err != nil {
		return false, err
	}
	done, err := p.poll(call)
	if !tags.Safety && err == nil && withOutput && p.epoch.queue.prints.Load() {
		done, err = p.printed(call, done)
	}
	if done {
		p.observed(call)
	}
	return done, err
}

// notYet turns the timeout of a call that never waits into a plain no.
func notYet(done bool, err error) (bool, error) {
	if isTimeout(err) {
		return false, nil
	}
	return done && err == nil, err
}

// Wait is the owner's wait for the results up to a point of its own queue.
func (q *Queue) Wait(call *entry.Call, p Point) error {
	if p.epoch == nil {
		return nil
	}
	return q.group.collectAfter(call, q.Report(call, p, p.awaitResults(call)))
}

// Synchronize is the owner's wait for all the work queued so far.
func (q *Queue) Synchronize(call *entry.Call) error {
	// The loss is read after the tail, so a Reset in between shows in one or the other.
	tail := q.Tail()
	if err := q.pendingLoss(); err != nil {
		return q.group.collectAfter(call, q.Report(call, tail, err))
	}
	return q.Wait(call, tail)
}

// Done is Synchronize without the wait.
func (q *Queue) Done(call *entry.Call) (bool, error) {
	call.NeverWait()
	tail := q.Tail()
	done, err := false, q.pendingLoss()
	if err == nil {
		done, err = tail.ask(call, true)
	}
	if done {
		err = q.group.handOver(call, tail)
	}
	if saysStopped(err) {
		err = q.reportStop(call, err)
	}
	return notYet(done, q.group.collectAfter(call, err))
}

// WaitForEvent is the wait for an event or a fence that was recorded at p, in g.
func (g *Group) WaitForEvent(call *entry.Call, p Point) error {
	if p.epoch == nil {
		return g.lookForFault(call)
	}
	err := p.await(call)
	if err == nil {
		p.handedOver() // A record is a hand-over in itself.
	}
	if isTimeout(err) {
		err = p.epoch.queue.noteTimeout(call, p, err)
	}
	return g.collectAfter(call, p.reportToEvent(call, err))
}

// EventDone is WaitForEvent without the wait.
func (g *Group) EventDone(call *entry.Call, p Point) (bool, error) {
	call.NeverWait()
	if p.epoch == nil {
		return notYet(true, g.Fault())
	}
	done, err := p.ask(call, true)
	if done {
		p.handedOver()
	}
	return notYet(done, g.collectAfter(call, p.reportToEvent(call, err)))
}

// Finished reports whether the work has finished well. Unlike EventDone, its error
// does not count as telling the queue's owner of a loss.
func (p Point) Finished(call *entry.Call) (bool, error) {
	if p.epoch == nil {
		return true, nil
	}
	done, err := p.ask(call, false)
	return notYet(done, p.afterStopped(call, err))
}
