package queue

import (
	"context"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/config"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

// countingContext ends after it has been asked so many times.
type countingContext struct {
	context.Context
	left int
}

func (c *countingContext) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestTheEarliestBoundEndsAWait(t *testing.T) {
	t.Attr("verifies", "SR-27")
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		p := r.submit(q, 1)
		expire := func(call *entry.Call, sleeps string, words ...string) {
			r.T.Helper()
			err := q.Wait(call, p)
			r.Want(err, errs.Timeout, words...)
			r.Want(err, context.DeadlineExceeded)
			r.Is(sleeps, r.Sleeps())
		}
		call := r.Call()
		expire(call, "[10ms 10ms 5ms]", "Timeout of 25ms")
		expire(call, "[]")
		call = r.Call()
		call.SetDeadline(time.Now().Add(12 * time.Millisecond))
		expire(call, "[10ms 2ms]", "by the deadline")
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Millisecond)
		defer cancel()
		call = r.Call()
		call.Context = ctx
		r.Want(q.Wait(call, p), context.DeadlineExceeded, "context ended")
		r.Is("3ms", r.Sleeps()[0])

		r.Fail(fake.Sleep, fake.ErrBroken)
		r.Want(q.Wait(r.Call(), p), errs.Resource)
		r.OK(q.Wait(nil, Point{}))
		r.Is("true true <nil>", r.finished(Point{}), Point{}.Over(), Point{}.Dropped())
	})
}

func TestAWaitSpinsAsConfiguredBeforeItSleeps(t *testing.T) {
	inGroup(t, func(r *rig) {
		p := r.submit(r.queue(Spec{}), 1)
		sleeps := func(style config.Wait, polls int) int {
			call := r.CallFor(time.Hour)
			r.Lib.Settings.Wait, call.Context = style, &countingContext{context.Background(), polls}
			r.Want(p.await(call), context.Canceled)
			return len(r.Sleeps())
		}
		r.Is("2 0 3", sleeps(config.WaitAuto, spins+2), sleeps(config.WaitSpin, spins+2), sleeps(config.WaitSleep, 3))
	})
}

func TestLockdownEndsAWaitWithinOneSleep(t *testing.T) {
	needLockdown(t)
	t.Attr("verifies", "SR-13")
	inGroup(t, func(r *rig) {
		p := r.submit(r.queue(Spec{}), 1)
		time.AfterFunc(time.Millisecond, r.LockDown)
		r.Takes(10*time.Millisecond, func() { r.Want(p.await(r.CallFor(time.Hour)), errs.Lockdown) })
	})
}

func TestAWaitDuringAStopGivesWayToIt(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{Batch: true})
		p := r.submit(q, 1)
		reset := r.resetDuring(fake.Stop)
		r.Takes(time.Millisecond, func() { r.Want(r.await(p), errs.WorkDropped) })
		r.Is("[] 0", r.Sleeps(), gpu(q).Rings())
		r.OK(reset())
	})
}

func TestAQuestionDuringAResetGetsAPlainNo(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		p := r.submit(q, 1)
		gpu(q).RunAll()
		reset := r.resetDuring(fake.Restart)
		r.Takes(0, func() { r.Is("false false", r.finished(p), must(q.Done(r.Call()))) })
		r.OK(r.await(p), reset())
		r.Is("true", r.finished(p))
	})
}

func TestAWaitRingsAgainUntilTheGPUHasTheWork(t *testing.T) {
	inGroupWith(t, remote, func(r *rig) {
		q := r.queue(Spec{})
		r.FailNext(fake.Ring, 3, fake.ErrUnconfirmed)
		r.RunInSleeps(true)
		p := r.submit(q, 1)
		r.Takes(400*time.Microsecond, func() { r.OK(r.await(p)) })
		r.Is("1 1", gpu(q).Rings(), len(r.Sleeps()))
	})
}

func TestAPlainWaitDoesNotTakeTheQueuesLock(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, enqueue := r.queue(Spec{}), r.Call()
		p := r.submit(q, 1)
		r.RunInSleeps(true)
		q.mu.Lock(&enqueue.Held)
		defer q.mu.Unlock(&enqueue.Held)
		r.OK(q.Wait(r.Call(), p))
	})
}
