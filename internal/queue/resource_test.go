package queue

import (
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
)

func targetOf(resource *Resource) Target { return Target{Memory: &resource.Memory[0]} }

func sliceOf(resource *Resource) Target { return Target{Host: resource.Memory[0].Bytes()} }

func (t Target) reachedBy(reach Reach) Target {
	t.Reach = reach
	return t
}

func (t Target) aliased() Target {
	t.Aliased = true
	return t
}

func (t Target) read() Target {
	t.Read = true
	return t
}

var byKernels, byHostFunctions = Reach{Kernels: true}, Reach{HostFunctions: true}

// after is the wait of a copy by the context.
func (r *rig) after(targets ...Target) error { return r.group.After(r.Call(), nil, targets) }

func TestACallWaitsForTheWorkThatUsesItsMemoryAndNoOther(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, first, second, idle := r.queue(Spec{}), r.resource(8), r.resource(8), r.resource(8)
		r.submit(q, 1, first)
		r.submit(q, 2, second)
		must(r.try(q, aLaunch, 3))
		r.submit(q, 4)
		r.RunInSleeps(true)
		waitsFor := func(targets ...Target) int {
			r.OK(r.after(targets...))
			return gpu(q).Done()
		}
		// The caller's own queue keeps its order by itself.
		r.OK(r.group.After(r.Call(), q, []Target{targetOf(second)}))
		r.Is("0 0", waitsFor(targetOf(idle)), waitsFor(sliceOf(idle)))
		r.Is("1 2", waitsFor(targetOf(idle), targetOf(first)), waitsFor(sliceOf(second)))
		r.Is("3", waitsFor(targetOf(idle).reachedBy(byKernels)))
	})
}

func TestWorkThatTimedACopyOutDoesNotHoldUpAClose(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, used := r.queue(Spec{}), r.resource(8)
		r.submit(q, 1, used)
		r.FailNext(fake.Sleep, 1, fake.ErrBroken)
		r.Want(r.after(targetOf(used)), errs.Resource)
		r.Want(r.after(targetOf(used)), errs.Timeout, "the oldest unfinished operation on q is copy")
		r.Is("false", used.Withdrawn())
		r.Takes(0, func() { r.Want(errorOf(r.dispose(used, Reach{})), errs.Timeout, "already outlasted") })
		r.Is("true", used.Withdrawn())
	})
}

func TestACallDoesNotTrustFinishedWorkThatFollowedAFailedFence(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, used := r.queue(Spec{}), r.resource(8)
		r.passFence(q)
		r.OK(r.after(targetOf(used)), r.after(targetOf(used)))
		r.Is("1", r.Count(fake.CheckFences))

		r.passFailedFence(q)
		r.submit(q, 1, used)
		gpu(q).RunAll()
		r.Want(r.after(targetOf(used)), errs.GPUFault, "a fence's work failed")

		// The finished work's records are gone, so it may have touched any of the GPU's memory.
		r.reset()
		r.Want(r.after(targetOf(r.resource(8))), errs.WorkDropped)
		r.OK(r.after(Target{Host: make([]byte, 8)}))
	})
}

func TestAnUnreportedLossRefusesOnlyTheCallsThatItConcerns(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, used, closed, idle := r.queue(Spec{}), r.resource(8), r.resource(8), r.resource(8)
		refused := func(target Target) bool {
			err := r.after(targetOf(idle), target)
			if err != nil {
				r.Want(err, errs.WorkDropped, "has not been reported or acknowledged on q")
			}
			return err != nil
		}
		must(r.try(q, aLaunch, 1, idle))
		gpu(q).RunAll()
		r.submit(q, 2, used)
		lost := r.lose(q, used, closed)
		must(r.dispose(closed, Reach{}))
		r.Is("true true false", refused(targetOf(used)), refused(sliceOf(used)), refused(targetOf(idle).reachedBy(byKernels)))
		// A new buffer in a closed one's place has nothing to do with it, but another import has.
		r.Is("false true", refused(targetOf(closed)), refused(targetOf(closed).aliased()))
		r.Is("false", refused(targetOf(idle).aliased()))

		// An owner that suspects the loss may start again, but not read the results.
		r.Want(r.group.WaitForEvent(r.Call(), lost), errs.WorkDropped)
		r.Is("false true", refused(targetOf(used)), refused(targetOf(used).read()))
		q.Acknowledge()
		r.Is("false", refused(targetOf(used).read()))

		must(r.try(q, aLaunch, 3))
		r.reset()
		r.Is("false true", refused(targetOf(used)), refused(targetOf(used).reachedBy(byKernels)))
	})
}

func TestACallDuringAResetWaitsOnlyIfItsWorkWasLost(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, used, idle := r.queue(Spec{}), r.resource(8), r.resource(8)
		r.submit(q, 1, used)
		reset := r.resetDuring(fake.Restart)
		r.Takes(0, func() { r.OK(r.after(targetOf(idle))) })
		r.Takes(time.Millisecond, func() { r.Want(r.after(targetOf(used)), errs.WorkDropped) })
		r.OK(reset())
	})
}

func TestACallCountsAsAWaitForFinishedWorkThatMayHaveUsedItsMemory(t *testing.T) {
	waits := 0
	inGroupWith(t, observing(tools.Observer{
		Operation: func(*tools.Operation) {},
		Completed: func(uint32, uint64) { waits++ },
	}), func(r *rig) {
		q, used, idle := r.queue(Spec{}), r.resource(8), r.resource(8)
		r.submit(q, 1, used)
		gpu(q).RunAll()
		waitsOf := func(target Target) int {
			waits = 0
			r.OK(r.after(target))
			return waits
		}
		other := targetOf(idle)
		r.Is("1 0 0", waitsOf(targetOf(used)), waitsOf(other), waitsOf(sliceOf(idle)))
		r.Is("1 1 1", waitsOf(other.reachedBy(byKernels)), waitsOf(other.reachedBy(byHostFunctions)), waitsOf(other.aliased()))
	})
}

func TestHostFunctionsCountAsUsersOfMemoryThatHasASlice(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		q, plain := r.queue(Spec{}), targetOf(r.resource(8))
		sliced := plain.reachedBy(byHostFunctions)
		r.OK(r.after(sliced))
		release := r.stickInHostFunction(q)
		r.OK(r.after(plain))
		r.Want(r.after(sliced), errs.Timeout, "is host")
		release()
		gpu(q).RunAll()

		// A host function that makes the call does not wait for itself.
		result := make(chan error)
		r.OK(q.SubmitHost(r.Call(), func() { result <- r.after(sliced) }))
		r.OK(<-result)
		fake.Settle()
		gpu(q).RunAll()

		r.lose(q)
		r.OK(r.after(sliced))
		q.Acknowledge()
		r.submit(q, 1)
		r.OK(q.SubmitHost(r.Call(), func() {}))
		r.reset()
		r.OK(r.after(plain))
		r.Want(r.after(sliced), errs.WorkDropped)
	})
}

func TestACallLeavesABatchThatItDoesNotDependOnAlone(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, idle := r.queue(Spec{Batch: true}), targetOf(r.resource(8)).reachedBy(byKernels)
		showsBatch := func() bool {
			r.submit(q, 0)
			rings := gpu(q).Rings()
			r.OK(r.after(idle))
			return gpu(q).Rings() > rings
		}
		must(r.try(q, aLaunch, 1))
		r.OK(q.Flush(r.Call()))
		gpu(q).RunAll()
		r.Is("false", showsBatch())

		r.passFence(q)
		r.RunInSleeps(true)
		r.OK(q.Synchronize(r.Call()))
		r.Is("false", showsBatch())
	})
}
