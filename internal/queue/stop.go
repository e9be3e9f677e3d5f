package queue

import (
	"cmp"
	"errors"
	"slices"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// troubled reports whether the kernel has written the channel's error notifier.
func troubled(n *backend.Notifier) bool { return n.NotifierStatus.Load()>>16 != 0 }

// Fault returns the fault that sticks to the group, if one has been found.
func (g *Group) Fault() error {
	if fault := g.fault.Load(); fault != nil {
		return fault
	}
	return nil
}

// lookForFault is Fault, after a quick look at the notifiers.
func (g *Group) lookForFault(call *entry.Call) error {
	if slices.ContainsFunc(g.Queues(), func(q *Queue) bool { return troubled(q.notifier) }) {
		return g.check(call)
	}
	return g.Fault()
}

// check looks at every channel, stops the group if its work has failed, and
// returns its fault. It waits for a stop or a Reset that is in progress, so nil
// means that the group is running.
func (g *Group) check(call *entry.Call) error {
	err := g.findFault(call)
	if !tags.Safety && saysStopped(err) {
		return errs.First(g.awaitLastOutput(call), err)
	}
	return err
}

func (g *Group) findFault(call *entry.Call) error {
	if fault := g.Fault(); fault != nil {
		return fault
	}
	if err := g.control.Acquire(call); err != nil {
		return err
	}
	defer g.control.Release()
	return errs.First(g.inspect(call), g.Fault())
}

// explain puts the group's fault in place of a backend's error that only hints at it.
func (g *Group) explain(call *entry.Call, err error) error {
	if err == nil || !errors.Is(err, errs.GPUFault) && !errors.Is(err, errs.DeviceLost) {
		return err
	}
	return errs.First(g.check(call), err)
}

// inspect is the part of check that holds g.control. Its own errors say only that
// it could not find out, or could not finish the stop in time.
func (g *Group) inspect(call *entry.Call) error {
	if g.Fault() != nil {
		return nil
	}
	if !g.stopping {
		cause, err := g.findFailure(call)
		if cause == nil {
			return err
		}
		g.beginStop(call, cause)
	}
	return g.finishStop(call).unanswered
}

// Abort stops all work, and makes cause the group's fault unless it has one.
func (g *Group) Abort(call *entry.Call, cause error) error {
	if err := g.control.Acquire(call); err != nil {
		return err
	}
	defer g.control.Release()
	return g.abort(call, cause)
}

func (g *Group) abort(call *entry.Call, cause error) error {
	if g.Fault() != nil {
		return nil
	}
	g.beginStop(call, errs.From(cause))
	return g.finishStop(call).unanswered
}

// beginStop makes every queue refuse work. The first cause is the one that counts.
func (g *Group) beginStop(call *entry.Call, cause *errs.Error) {
	g.stopping, g.stopCause = true, cmp.Or(g.stopCause, cause)
	for _, q := range g.Queues() {
		q.stop(call, false)
	}
}

// finishStop has the backend stop the GPU, and only then tells anyone that the
// work has stopped. If a resource manager does not answer in time, the group stays
// in between, and the next caller goes on from here. Whatever the backend's answer
// is, the work has stopped.
func (g *Group) finishStop(call *entry.Call) reply {
	stopped := untilAnswered(call, func() error { return g.backend.Stop(call.Briefly()) })
	if stopped.unanswered != nil {
		return stopped
	}
	// Stopping signals the group's own fences, so its channels may just have passed one.
	fences := untilAnswered(call, func() error { return g.checkFences(call) })
	if fences.unanswered != nil {
		return fences
	}

	cause := g.stopCause
	switch ended := g.device.Lib().SessionEnded(); {
	case ended != nil:
		// Whatever the statuses showed came from the resource manager's clean-up.
		cause = errs.From(ended)
	case errors.Is(stopped.answer, errs.DeviceLost):
		cause = errs.WithDeviceLost(cmp.Or(cause, errs.From(stopped.answer)))
		g.device.Lib().Domain().NoteLoss(call, cause)
	}
	cause = g.Routines.Stopped(call, cause)
	for _, q := range g.Queues() {
		q.endEpoch(call, cause, fences.answer == nil)
	}
	g.stopping, g.stopCause = false, nil
	if cause != nil && g.Fault() == nil {
		g.setFault(cause)
	}
	return stopped
}

func (g *Group) setFault(cause *errs.Error) {
	origin := g.resets.Now()
	origin.Lasting = true
	g.fault.Store(errs.WithOrigin(cause, origin))
}

// reply is the result of a request that was repeated while the backend was silent.
type reply struct {
	// answer is the backend's. unanswered is the error that ended the call first.
	answer, unanswered error
}

func untilAnswered(call *entry.Call, request func() error) reply {
	for {
		err := request()
		if locked := call.Scope.Latch.Err(); locked != nil {
			return reply{unanswered: locked}
		}
		if !errors.Is(err, errs.Timeout) {
			return reply{answer: err}
		}
		if err := call.Pause(); err != nil {
			silent := errs.From(err)
			silent.Detail += ", and the resource manager is not answering"
			return reply{unanswered: silent}
		}
	}
}

// Reset stops all queued work, clears the fault and gives every channel a new
// start. If it fails, that failure sticks until the next Reset.
func (g *Group) Reset(call *entry.Call) error { return g.reset(call, nil) }

// reset is Reset or, given the origins of some errors, the Recover from those.
func (g *Group) reset(call *entry.Call, recovering []errs.Origin) error {
	if err := g.restartIfDue(call, recovering); err != nil {
		return err
	}
	if !tags.Safety {
		// A host function may call the library, so this wait must not hold g.control.
		if err := g.awaitOrAbandonHostFunctions(call); err != nil {
			return err
		}
		// A writer that is too slow for this call holds up later waits, and not the Reset.
		_ = g.awaitLastOutput(call)
	}
	_, err := g.Collect(call)
	return err
}

func (g *Group) restartIfDue(call *entry.Call, recovering []errs.Origin) error {
	if err := g.control.Acquire(call); err != nil {
		return err
	}
	defer g.control.Release()
	resets := g.resets.Count.Load()
	if recovering != nil && !slices.ContainsFunc(recovering, func(o errs.Origin) bool { return o.Resets == resets }) {
		return g.obstacleToWork()
	}
	err := g.stopAndRestart(call, recovering)
	g.resetFailed = err != nil
	if err == nil || errors.Is(err, errs.Lockdown) {
		return err
	}
	failure := errs.From(err)
	failure.Detail = "Reset failed, and must be called again: " + failure.Detail
	if failure.Kind == errs.Timeout || failure.Kind == errs.InvalidHandle {
		// Later calls must not take it for a timeout of their own.
		failure.Kind, failure.Cause = errs.Resource, nil
	}
	if g.stopping && g.Fault() == nil {
		g.stopCause = cmp.Or(g.stopCause, failure)
	} else {
		g.setFault(failure)
	}
	return err
}

func (g *Group) stopAndRestart(call *entry.Call, recovering []errs.Origin) error {
	cause := g.fault.Load()
	if cause == nil && !g.stopping {
		// A fault that nobody has met yet explains the loss. If the look itself fails,
		// finishStop assumes the worst of the fences.
		cause, _ = g.findFailure(call)
	}
	g.beginStop(call, cause)
	stopped := g.finishStop(call)
	if err := errs.First(stopped.unanswered, stopped.answer); err != nil {
		return err
	}
	queues := g.Queues()
	for _, q := range queues {
		q.prepareStatus(q.Tail().number)
	}
	if err := g.backend.Restart(call.Backend()); err != nil {
		return err
	}
	for _, q := range queues {
		q.spareAfterTimeout(recovering)
	}
	// Whoever sees the new count finds the old fault gone, and the losses decided.
	g.fault.Store(nil)
	g.resets.Count.Add(1)
	for _, q := range queues {
		q.beginEpoch(call, q.Tail().number)
	}
	return nil
}
