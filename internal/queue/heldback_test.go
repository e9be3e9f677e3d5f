package queue

import (
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

// holdFor returns memory that is held back for a new launch on q. The collector
// looks at it only once the fake clock moves.
func (r *rig) holdFor(q *Queue) *flag {
	must(r.try(q, aLaunch, 0))
	held := must(r.dispose(new(Resource), byKernels))
	fake.Settle()
	return held
}

func TestAWaitFreesWhatWasHeldBackUnlessItsTimeIsUp(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		held, launch := r.holdFor(q), q.Tail()
		later := r.submit(q, 1)
		gpu(q).Run(1)
		r.Want(q.Wait(r.CallFor(time.Millisecond), later), errs.Timeout)
		r.Is("held", held)
		r.OK(q.Wait(r.Call(), launch))
		r.Is("freed", held)
	})
}

func TestHeldBackMemoryAndSpareMemoryAreGivenUpWhenMemoryIsShort(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		held := r.holdFor(q)
		r.Is("false held", r.Domain.ReclaimMemory(r.Call()), held)
		gpu(q).RunAll()
		r.Is("true freed false", r.Domain.ReclaimMemory(r.Call()), held, r.Domain.ReclaimMemory(r.Call()))
		r.dropSpare = func() bool { return true }
		r.Is("true", r.Domain.ReclaimMemory(r.Call()))

		// A group need not have spare memory.
		r.dropSpare = nil
		g := new(Group)
		r.OK(g.Open(r.Call(), &r.owner, r.Device, GroupSpec{}))
		r.Is("false", r.Domain.ReclaimMemory(r.Call()))
		r.OK(g.Free(r.Call(), &r.owner, new(flag).free))
	})
}

func TestAQueueThatKeepsItsWorkIsFreedOnceThatIsOver(t *testing.T) {
	t.Attr("verifies", "SR-31")
	inGroup(t, func(r *rig) {
		var freed flag
		q := r.queue(Spec{Freed: freed.free})
		p := r.submit(q, 1)
		r.Want(q.Close(r.Call(), KeepWork), errs.Timeout)
		fake.Settle()
		r.Is("held false", &freed, gpu(q).Closed())
		gpu(q).RunAll()
		fake.Settle()
		r.Is("freed true true", &freed, gpu(q).Closed(), r.finished(p))
	})
}

func TestTheCollectorClosesAChannelThatItsCloseCouldNot(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.withControlTaken(func() { r.Want(q.Close(r.Call(), DropWork), errs.Timeout) })
		fake.Settle()
		r.Is("true", gpu(q).Closed())

		// A channel stays until the fences that it has passed have been checked.
		q = r.queue(Spec{})
		r.passFence(q)
		r.Fail(fake.CheckFences, fake.ErrBroken)
		r.Want(q.Close(r.Call(), DropWork), errs.Resource)
		fake.Settle()
		r.Is("false", gpu(q).Closed())
		r.Fail(fake.CheckFences, nil)
		fake.Settle()
		r.Is("true", gpu(q).Closed())
	})
}

func TestMemoryThatIsHeldBackWhileItsGroupIsFreedGoesWithTheGroup(t *testing.T) {
	inGroup(t, func(r *rig) {
		var late flag
		p := r.submit(r.queue(Spec{}), 1)
		// The first Close is that of the channel.
		r.Once(fake.Close, func() error {
			r.OK(r.group.Release(r.Call(), Hold{points: []Point{p}}, late.free))
			r.Is("held true", &late, r.group.heldBack.collector == nil)
			return nil
		})
		r.OK(r.owner.Close(r.Call()))
		r.Is("freed", &late)
	})
}

func TestAGroupWhoseChannelsMayStillRunFreesNothing(t *testing.T) {
	needLockdown(t)
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		held, objects := r.holdFor(q), r.Objects()
		finish := func(*entry.Call) error { r.T.Error("the group's memory was freed"); return nil }
		time.AfterFunc(time.Second, r.LockDown)
		r.withControlTaken(func() { r.Want(r.group.Free(r.Call(), &r.owner, finish), errs.Lockdown) })
		r.Is("held true", held, r.Objects() == objects)
	})
}

func TestClosingWhatIsIdleTakesNoTimeAndLeavesNoGoroutine(t *testing.T) {
	inGroup(t, func(r *rig) {
		r.Takes(0, func() {
			r.OK(r.queue(Spec{}).Close(r.Call(), KeepWork))
			r.Is("true", r.group.heldBack.collector == nil)
			r.OK(r.owner.Close(r.Call()))
		})
	})
}

func TestOnlyOneOfTwoCollectionsAtOnceFreesTheMemory(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		held := r.holdFor(q)
		gpu(q).RunAll()
		var first, second bool
		var results [2]func() error
		r.withControlTaken(func() {
			results[0] = fake.Go(func() (err error) { first, err = r.group.Collect(r.Call()); return err })
			results[1] = fake.Go(func() (err error) { second, err = r.group.Collect(r.Call()); return err })
		})
		r.OK(results[0](), results[1]())
		r.Is("freed true", held, first != second)
	})
}

func TestAHostFunctionHoldsBackOnlyMemoryThatHasASliceAndOnlyWhileItRuns(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		release := r.stickInHostFunction(r.queue(Spec{}))
		plain, sliced := must(r.dispose(new(Resource), Reach{})), must(r.dispose(new(Resource), byHostFunctions))
		fake.Settle()
		r.Is("freed held", plain, sliced)
		release()
		r.Is("freed", sliced)
	})
}
