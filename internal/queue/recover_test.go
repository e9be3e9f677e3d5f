package queue

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

// recoverFrom says what Recover makes of err.
func (r *rig) recoverFrom(err error) string {
	r.T.Helper()
	before := r.Count(fake.Restart)
	handled, err := r.group.Recover(r.Call(), err)
	r.OK(err)
	switch {
	case r.Count(fake.Restart) > before:
		return "reset"
	case handled:
		return "nothing"
	}
	return "foreign"
}

func TestRecoverLooksInsideWrappedAndJoinedErrors(t *testing.T) {
	inGroup(t, func(r *rig) {
		p := r.submit(r.queue(Spec{}), 1)
		fault := r.fault(mmuFault)
		r.Is("foreign foreign", r.recoverFrom(io.EOF), r.recoverFrom(errors.Join(fault, context.Canceled)))
		r.Is("nothing", r.recoverFrom(p.Dropped()))
		joined := errors.Join(io.EOF, fmt.Errorf("frame 7: %w", fault))
		r.Is("reset nothing", r.recoverFrom(joined), r.recoverFrom(joined))
	})
}

func TestRecoverJudgesABareSentinelByThePresentState(t *testing.T) {
	inGroup(t, func(r *rig) {
		r.queue(Spec{})
		r.Is("nothing nothing reset", r.recoverFrom(errs.WorkDropped), r.recoverFrom(errs.GPUFault), r.recoverFrom(errs.Timeout))
		r.Want(r.fault(mmuFault), errs.GPUFault)
		r.Is("nothing reset", r.recoverFrom(errs.WorkDropped), r.recoverFrom(errs.GPUFault))
	})
}

func TestRecoverDoesNotSayThatWorkCanGoOnAfterAFailedReset(t *testing.T) {
	inGroup(t, func(r *rig) {
		r.queue(Spec{})
		r.FailNext(fake.Restart, 1, fake.ErrBroken)
		r.Want(r.group.Reset(r.Call()), errs.Resource)
		err := errorOf(r.group.Recover(r.Call(), errs.WorkDropped))
		r.Want(err, errs.Resource, "Reset failed")
	})
}

func TestWorkOnTheCPUEndsALossThatATimeoutHasToldOf(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.Want(q.Wait(r.Call(), r.submit(q, 1)), errs.Timeout)
		r.reset()
		r.Want(r.group.Synchronize(r.Call()), errs.WorkDropped)
		r.OK(q.Resume(r.Call()), r.group.Synchronize(r.Call()))
	})
}

func TestRecoverLeavesAFatalErrorAndAnotherGroupsAlone(t *testing.T) {
	inGroup(t, func(r *rig) {
		other := newRig(r.Rig)
		r.queue(Spec{})
		other.queue(Spec{})
		fault := r.fault(mmuFault)
		r.Is("foreign", r.recoverFrom(other.fault(mmuFault)))
		r.Is("foreign", r.recoverFrom(errors.Join(fault, errs.New(errs.Lockdown, "earlier"))))
		r.Is("reset", r.recoverFrom(errs.Wrap(errs.Resource, fault, "recording")))
	})
}

func TestNothingRecoversALostDevice(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		earlier := r.lose(q).Dropped()
		q.Acknowledge()
		lost := r.submit(q, 1)
		r.Fail(fake.Stop, fake.ErrLost)
		r.On(fake.Sleep, func() error { gpu(q).Fault(79); return fake.ErrLost })
		err := q.Wait(r.Call(), lost)
		r.Want(err, errs.DeviceLost, "fallen off the bus (notifier code 79) in copy on q")
		r.Want(lost.Dropped(), errs.DeviceLost, "q lost 1 operation")
		r.Is("foreign", r.recoverFrom(err))
		r.Want(errorOf(r.group.Recover(r.Call(), earlier)), errs.DeviceLost)
		r.Is("1", r.Count(fake.Restart))
	})
}
