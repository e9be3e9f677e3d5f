package queue

import (
	"errors"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

func TestAFaultSticksUntilReset(t *testing.T) {
	t.Attr("verifies", "SR-28")
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		finished, lost := r.submit(q, 1), r.submit(q, 2)
		gpu(q).Run(1)
		gpu(q).Fault(mmuFault)
		r.Want(r.enqueue(q), errs.GPUFault, "MMU fault (notifier code 31) in copy on q")
		gpu(q).Notify(0, 0)
		r.Want(r.enqueue(q), errs.GPUFault)
		r.Want(errorOf(finished.Finished(r.Call())), errs.GPUFault)
		r.Want(errorOf(r.open(Spec{})), errs.GPUFault)
		r.Is("true true", gpu(q).Stopped(), lost.Over())

		r.FailNext(fake.Restart, 1, fake.ErrBroken)
		r.Want(r.group.Reset(r.Call()), errs.Resource)
		r.Want(r.enqueue(q), errs.Resource, "must be called again: broken")
		r.Want(errorOf(finished.Finished(r.Call())), errs.Resource)
		r.reset()
		r.Is("true true", r.finished(finished), lost.Over())
		r.Want(errorOf(lost.Finished(r.Call())), errs.GPUFault, "MMU fault")

		dropped := r.submit(q, 4)
		r.reset()
		r.Want(q.Wait(r.Call(), dropped), errs.GPUFault, "the context was reset")
		r.RunInSleeps(true)
		r.Ran()
		r.OK(r.await(r.submit(q, 5)))
		r.Is("[bind bind 5]", r.Ran())
	})
}

// resetDuring makes the next such request take a millisecond, and starts a Reset. It
// returns once the Reset is inside that request.
func (r *rig) resetDuring(request fake.Request) (wait func() error) {
	r.Once(request, func() error { time.Sleep(time.Millisecond); return nil })
	return fake.Go(func() error { return r.group.Reset(r.Call()) })
}

func TestCallsInTheMiddleOfAReset(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, idle, used := r.queue(Spec{}), r.queue(Spec{}), new(Resource)
		dropped, before := r.submit(q, 1, used), idle.Tail()
		reset := r.resetDuring(fake.Restart)
		// The status says that all is finished by now, but the work still counts as dropped.
		r.Is("true true", q.status.Finished.Load() == dropped.number, dropped.Over())
		r.Want(dropped.Dropped(), errs.WorkDropped)
		r.Takes(0, func() { r.Is("freed", must(r.dispose(used, Reach{}))) })

		r.Takes(time.Millisecond, func() { r.Is("false", r.submit(idle, 2).epoch == before.epoch) })
		r.OK(reset())
	})
}

func TestNobodyHearsOfAStopBeforeTheBackendHasConfirmedIt(t *testing.T) {
	for _, request := range []fake.Request{fake.Stop, fake.CheckFences} {
		inGroupWith(t, remote, func(r *rig) {
			q := r.queue(Spec{})
			r.passFence(q)
			r.Fail(request, fake.ErrSilent)
			r.Want(r.group.Abort(r.Call(), fake.ErrBroken), errs.Timeout, "the resource manager is not answering")
			r.Want(r.enqueue(q), errs.Timeout)
			r.OK(r.group.Fault())

			r.Fail(request, nil)
			r.Want(r.enqueue(q), errs.Resource, "broken")
			r.OK(r.group.Abort(r.Call(), errs.New(errs.Hardware, "a later cause")))
			r.Want(r.group.Fault(), errs.Resource, "broken")
		})
	}
}

func TestLockdownEndsAStopAndTheCollector(t *testing.T) {
	needLockdown(t)
	inGroupWith(t, remote, func(r *rig) {
		q := r.queue(Spec{})
		must(r.try(q, aLaunch, 1))
		held := must(r.dispose(new(Resource), Reach{Kernels: true}))
		r.On(fake.Stop, func() error { r.LockDown(); return nil })
		r.Want(r.group.Reset(r.Call()), errs.Lockdown)
		fake.Settle()
		r.Is("held 0", held, r.Count(fake.Restart))
	})
}

func TestTheEndOfAResourceManagerExplainsWhatItsCleanUpShows(t *testing.T) {
	inGroupWith(t, remote, func(r *rig) {
		q := r.queue(Spec{})
		r.Fail(fake.Admit, fake.ErrBroken)
		gpu(q).Fault(mmuFault)
		r.Want(r.enqueue(q), errs.Resource, "broken")
	})
}

func TestAResetThatGetsNoAnswerMustBeRepeated(t *testing.T) {
	inGroupWith(t, remote, func(r *rig) {
		q := r.queue(Spec{})
		r.Fail(fake.Stop, fake.ErrSilent)
		r.Want(r.group.Reset(r.Call()), errs.Timeout)
		r.OK(r.group.Fault())

		r.Fail(fake.Stop, nil)
		r.Want(r.enqueue(q), errs.Resource, "must be called again")
		r.reset()
		r.OK(r.enqueue(q))
		gpu(q).RunAll()
	})
}

func TestAResetThatFailsNeverPassesForALaterCallsOwnError(t *testing.T) {
	inGroupWith(t, remote, func(r *rig) {
		q := r.queue(Spec{})
		for _, kind := range []error{errs.Timeout, errs.InvalidHandle} {
			r.FailNext(fake.Restart, 1, errs.New(kind, "cut short"))
			r.Want(r.group.Reset(r.Call()), kind)
			err := r.enqueue(q)
			r.Want(err, errs.Resource, "Reset failed, and must be called again: cut short")
			r.Is("false", errors.Is(err, kind))
		}
	})
}

func TestAResetGoesOnFromAStopThatGotNoAnswer(t *testing.T) {
	inGroupWith(t, remote, func(r *rig) {
		q := r.queue(Spec{})
		lost := r.submit(q, 1)
		r.Fail(fake.Stop, fake.ErrSilent)
		r.Want(r.group.Abort(r.Call(), fake.ErrBroken), errs.Timeout)
		r.Fail(fake.Stop, nil)
		r.reset()
		r.Want(lost.Dropped(), errs.WorkDropped, "the cause was resource error: broken")

		// The work has stopped already, so the failure takes the place of the fault at once.
		r.Want(r.fault(mmuFault), errs.GPUFault, "MMU fault")
		r.FailNext(fake.Stop, 1000, fake.ErrSilent)
		r.Want(r.group.Reset(r.Call()), errs.Timeout)
		r.Want(r.group.Fault(), errs.Resource, "Reset failed")
	})
}

func TestACallWaitsForTheGroupsControlOnlyWithinItsTimeout(t *testing.T) {
	t.Attr("verifies", "SR-27")
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		objects := r.Objects()
		r.withControlTaken(func() {
			r.Takes(3*timeout, func() {
				r.Want(errorOf(r.open(Spec{Depth: 1})), errs.Timeout)
				r.Want(r.group.Reset(r.Call()), errs.Timeout)
				r.Want(r.group.Abort(r.Call(), fake.ErrBroken), errs.Timeout)
			})
		})
		r.Is("true 0", r.Objects() == objects, r.Count(fake.Stop))
		r.OK(r.enqueue(q))
	})
}

func TestASupervisorFindsALostDeviceThatNoCallHasMet(t *testing.T) {
	inGroup(t, func(r *rig) {
		r.Fail(fake.Stop, fake.ErrLost)
		gpu(r.queue(Spec{})).Fault(79)
		stop := make(chan struct{})
		time.AfterFunc(time.Second, func() { close(stop) })
		r.Is("true", r.Domain.AwaitEnd("WaitLockdown", stop) != nil)
		r.Want(r.group.Fault(), errs.DeviceLost)
	})
}

func TestOnlyCallsThatMeetAFaultNeedTheGroupsControl(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, closed := r.queue(Spec{}), r.queue(Spec{})
		beforeReset := q.Tail()
		r.reset()
		beforeClose := closed.Tail()
		r.OK(closed.Close(r.Call(), DropWork))
		r.withControlTaken(func() {
			r.Takes(0, func() {
				r.OK(q.Admit(r.Call()), r.await(beforeReset), r.await(beforeClose))
				r.FailNext(fake.Ring, 1, fake.ErrBroken)
				r.Want(r.enqueue(q), errs.Resource, "broken")
			})
			gpu(q).Fault(mmuFault)
			r.Takes(timeout, func() { r.Want(q.Synchronize(r.Call()), errs.Timeout) })
		})
	})
}

func TestADeviceThatAResetFindsLostIsRecordedWithTheFaultBeforeIt(t *testing.T) {
	inGroup(t, func(r *rig) {
		r.submit(r.queue(Spec{}), 1)
		r.Want(r.fault(mmuFault), errs.GPUFault, "MMU fault")
		r.Fail(fake.Stop, fake.ErrLost)
		r.Want(r.group.Reset(r.Call()), errs.DeviceLost)
		r.Want(r.Domain.AwaitEnd("WaitLockdown", nil).Err, errs.DeviceLost, "MMU fault (notifier code 31) in copy on q")
	})
}
