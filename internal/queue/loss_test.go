package queue

import (
	"errors"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

// ownersCalls returns each call with which the owner of q can learn of a failure.
func (r *rig) ownersCalls(q *Queue) []func() error {
	return []func() error{
		func() error { return r.enqueue(q) },
		func() error { return q.Admit(r.Call()) },
		func() error { return q.Resume(r.Call()) },
		func() error { return q.Flush(r.Call()) },
		func() error { return q.Synchronize(r.Call()) },
		func() error { return errorOf(q.Done(r.Call())) },
	}
}

func TestEachOfTheOwnersCallsReportsALossOnce(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		for _, call := range r.ownersCalls(q) {
			r.submit(q, 1)
			lost := r.lose(q)
			r.Want(call(), errs.WorkDropped, "q lost 2 operations, because the context was reset; the oldest unfinished one was copy")
			r.Is("true", q.Tail().number == lost.number)
			r.OK(call())
			gpu(q).RunAll()
		}
	})
}

func TestEachOfTheOwnersCallsFindsAFaultAndSoTellsOfItsLoss(t *testing.T) {
	t.Attr("verifies", "SR-28")
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		for _, call := range r.ownersCalls(q) {
			r.submit(q, 1)
			gpu(q).Fault(mmuFault)
			r.Want(call(), errs.GPUFault, "MMU fault")
			gpu(q).Notify(0, 0)
			r.Want(call(), errs.GPUFault, "MMU fault")
			r.reset()
			r.OK(call())
			gpu(q).RunAll()
		}
	})
}

func TestACallDuringAResetReportsTheLossUnlessItIsAcknowledgedMeanwhile(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.submit(q, 1)
		reset := r.resetDuring(fake.Restart)
		r.Takes(time.Millisecond, func() { r.Want(q.Synchronize(r.Call()), errs.WorkDropped) })
		r.OK(reset())

		r.submit(q, 2)
		reset = r.resetDuring(fake.Restart)
		resume := fake.Go(func() error { return q.Resume(r.Call()) })
		q.Acknowledge()
		r.OK(resume(), reset())
	})
}

func TestALateWaiterDoesNotTakeTheReportOfALaterLoss(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		earlier := r.lose(q)
		q.Acknowledge()
		r.lose(q)
		r.Want(q.Wait(r.Call(), earlier), errs.WorkDropped)
		r.Want(r.enqueue(q), errs.WorkDropped)
	})
}

func TestATimeoutSparesOnlyTheLossThatItToldOf(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		timeOut := func(p Point) { r.Want(q.Wait(r.CallFor(time.Millisecond), p), errs.Timeout) }
		spared := func() bool {
			r.reset()
			return q.Resume(r.Call()) == nil
		}
		timeOut(r.submit(q, 1))
		r.Is("true", spared())

		// Work was queued after the timeout.
		timeOut(r.submit(q, 1))
		r.submit(q, 2)
		r.Is("false", spared())

		// The awaited work has finished since, and only later work is lost.
		first, _ := r.submit(q, 1), r.submit(q, 2)
		timeOut(first)
		gpu(q).Run(1)
		r.Is("false", spared())

		// Two timeouts count together, unless work was queued between them.
		for _, queuedBetween := range []bool{false, true} {
			first, second := r.submit(q, 1), r.submit(q, 2)
			timeOut(second)
			if queuedBetween {
				r.submit(q, 3)
			}
			timeOut(first)
			gpu(q).Run(1)
			r.Is("true", spared() != queuedBetween)
		}
	})
}

func TestAnEventsWaitMakesItsOwnerSuspectOnlyTheLossOfThatEvent(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		event := r.submit(q, 1)
		r.Want(r.group.WaitForEvent(r.Call(), event), errs.Timeout)
		r.reset()
		r.OK(r.enqueue(q))
		gpu(q).RunAll()
		r.OK(q.Synchronize(r.Call()))

		event = r.lose(q)
		r.Want(errorOf(r.group.EventDone(r.Call(), event)), errs.WorkDropped)
		r.OK(q.Admit(r.Call()))
		r.Want(q.Synchronize(r.Call()), errs.WorkDropped)

		// This event's work has finished, though its wait gives the group's fault.
		event, _ = r.submit(q, 1), r.submit(q, 2)
		gpu(q).Run(1)
		gpu(q).Fault(mmuFault)
		r.Want(r.group.WaitForEvent(r.Call(), event), errs.GPUFault)
		r.Want(errorOf(r.group.EventDone(r.Call(), Point{})), errs.GPUFault)
		r.reset()
		r.Is("true", must(r.group.EventDone(r.Call(), Point{})))
		r.Want(r.enqueue(q), errs.WorkDropped)
	})
}

func TestNothingIsQueuedAfterAnotherQueuesLostWork(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, waiter := r.queue(Spec{}), r.named("waiter")
		lost := r.lose(q)
		r.Want(waiter.WaitOnGPU(r.Call(), &aWait, lost), errs.WorkDropped, "q lost 1 operation")
		r.Is("true", waiter.Tail().Over())
		r.Want(r.enqueue(q), errs.WorkDropped)
	})
}

func TestAWaitForTheGroupNamesEveryQueueWithAnUnreportedLoss(t *testing.T) {
	inGroup(t, func(r *rig) {
		a, b := r.named("a"), r.named("b")
		r.named("idle")
		r.submit(a, 1)
		r.submit(b, 2)
		waiting := fake.Go(func() error { return r.group.Synchronize(r.Call()) })
		r.reset()
		r.Want(waiting(), errs.WorkDropped, "acknowledged on a, b (")
		a.Acknowledge()
		r.Want(r.group.Synchronize(r.Call()), errs.WorkDropped, "acknowledged on b (")

		// A newer fault comes before the loss.
		gpu(a).Fault(mmuFault)
		r.Want(r.enqueue(a), errs.GPUFault, "MMU fault")
		err := r.group.Synchronize(r.Call())
		r.Want(err, errs.GPUFault, "MMU fault")
		r.Is("false", errors.Is(err, errs.WorkDropped))
	})
}
