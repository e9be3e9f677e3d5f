package queue

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

// stickInHostFunction starts a host function that runs until release is called.
func (r *rig) stickInHostFunction(q *Queue) (release func()) {
	released := make(chan struct{})
	r.OK(q.SubmitHost(r.Call(), func() { <-released }))
	synctest.Wait()
	return func() {
		close(released)
		fake.Settle()
	}
}

func TestAFaultIsReportedOnlyOnceItsHostFunctionHasReturned(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		release := r.stickInHostFunction(q)
		gpu(q).Fault(mmuFault)
		r.Want(q.Synchronize(r.CallFor(time.Millisecond)), errs.Timeout, "a host function on q is still running")
		release()
		r.Want(q.Synchronize(r.Call()), errs.GPUFault, "MMU fault")
	})
}

func TestAnAbandonedHostFunctionHoldsMemoryBackBeyondItsGroup(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		release := r.stickInHostFunction(q)
		r.Takes(time.Millisecond, func() { r.OK(r.group.Reset(r.CallFor(time.Millisecond))) })
		q.Acknowledge()
		r.Takes(0, func() { r.OK(r.enqueue(q)) })
		gpu(q).RunAll()

		older := must(r.dispose(new(Resource), Reach{HostFunctions: true}))
		newer := must(r.dispose(new(Resource), Reach{HostFunctions: true, Resets: 1}))
		r.OK(r.owner.Close(r.Call()))
		fake.Settle()
		// In the end only the library and the device are left.
		r.Is("held freed true", older, newer, r.Objects() > 2)
		release()
		r.Is("freed 2", older, r.Objects())
	})
}

func TestQuiesceWaitsOnlyOnceForAHostFunction(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		defer r.stickInHostFunction(q)()
		r.Takes(timeout, func() {
			r.Want(r.group.Quiesce(r.Call(), fake.ErrBroken), errs.Timeout)
			r.Want(q.Synchronize(r.Call()), errs.Resource, "broken")
		})
	})
}

func TestAHostFunctionNeverWaitsForItself(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		q, used := r.queue(Spec{}), new(Resource)
		results := make(chan error)
		r.Takes(0, func() {
			r.OK(q.SubmitHost(r.Call(), func() {
				results <- errorOf(r.try(q, aCopy, 1, used))
				results <- errorOf(r.dispose(used, Reach{}))
				results <- r.group.Reset(r.Call())
				q.Acknowledge()
				results <- r.enqueue(q)
			}))
			r.OK(<-results, <-results, <-results)
			r.Want(<-results, errs.InvalidState, "q was reset while the calling host function, or one that waits for it, was running")
		})
	})
}

func TestAHostFunctionThatEndsItsGoroutineIsAFault(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.OK(q.SubmitHost(r.Call(), runtime.Goexit))
		r.Want(q.Synchronize(r.Call()), errs.GPUFault, "a host function on q ended its goroutine")
	})
}

// runFor starts a host function that takes some time. The result is set once it has returned.
func (r *rig) runFor(q *Queue, duration time.Duration) *atomic.Bool {
	returned := new(atomic.Bool)
	r.OK(q.SubmitHost(r.Call(), func() {
		time.Sleep(duration)
		returned.Store(true)
	}))
	synctest.Wait()
	return returned
}

func TestAResetWaitsForEveryHostFunctionThatIsRunning(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		a, b := r.named("a"), r.named("b")
		quick, slow := r.runFor(a, time.Millisecond), r.runFor(b, 5*time.Millisecond)
		r.Want(r.fault(mmuFault), errs.GPUFault, "MMU fault")
		r.reset()
		r.Is("true true", quick.Load(), slow.Load())

		// Unlike a Close, it also waits for one that has outlasted a Timeout.
		a.Acknowledge()
		overdue := r.runFor(a, timeout+5*time.Millisecond)
		r.Want(a.Synchronize(r.Call()), errs.Timeout)
		r.reset()
		r.Is("true", overdue.Load())
	})
}

func TestWorkOnTheCPUDoesNotRunBesideAStraggler(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		returned := r.runFor(q, 5*time.Millisecond)
		reset := fake.Go(func() error { return r.group.Reset(r.Call()) })
		q.Acknowledge()
		r.OK(q.Resume(r.Call()))
		r.Is("true", returned.Load())
		r.OK(reset())
	})
}

func TestClosingWaitsForAHostFunctionUnlessItHasOutlastedTheTimeout(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		returned := r.runFor(r.queue(Spec{}), 5*time.Millisecond)
		r.OK(r.owner.Close(r.Call()))
		r.Is("true", returned.Load())
	})
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		defer r.stickInHostFunction(q)()
		r.Want(q.Synchronize(r.Call()), errs.Timeout)
		r.Takes(time.Millisecond, func() { r.OK(r.owner.Close(r.Call())) })
	})
}

func TestAGroupIsFreedAtOnceIfItsAbandonedHostFunctionIsJustReturning(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.runFor(q, timeout+time.Millisecond/2)
		held := must(r.dispose(new(Resource), byHostFunctions))
		r.Want(q.Synchronize(r.Call()), errs.Timeout)
		r.OK(r.owner.Close(r.Call()))
		r.Is("freed 2", held, r.Objects())
	})
}
