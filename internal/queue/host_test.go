package queue

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

func TestHostFunctionsRunBetweenTheirNeighbours(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		r.queue(Spec{})
		q := r.queue(Spec{Depth: 4})
		var calls atomic.Int32
		host := func() error { return q.SubmitHost(r.Call(), func() { calls.Add(1) }) }
		settle := func() int32 {
			fake.Settle()
			return calls.Load()
		}
		r.submit(q, 1)
		r.OK(host(), host())
		last := r.submit(q, 2)
		r.Want(host(), errs.Timeout)
		for _, want := range []string{"0 1", "1 2", "2 4"} {
			called := settle()
			gpu(q).RunAll()
			r.Is(want, called, gpu(q).Done())
		}
		r.Is("true", last.Over())

		r.submit(q, 3)
		r.OK(host(), host())
		r.Is("2", settle())
		r.reset()
		r.Is("2 <nil>", settle(), r.group.Fault())
		q.Acknowledge()

		// One that is running during a Reset leaves the new epoch's gate alone.
		rings := gpu(q).Rings()
		r.OK(q.SubmitHost(r.Call(), func() { _ = r.group.Reset(r.Call()) }))
		r.Is("2 1 2", settle(), gpu(q).Rings()-rings, r.Count(fake.Restart))
		q.Acknowledge()

		r.Fail(fake.Sleep, fake.ErrBroken)
		r.submit(q, 4)
		r.OK(host())
		r.Is("2", settle())
		r.Want(r.group.Fault(), errs.Resource)
	})
}

func TestOpeningAGateShowsBatchedWorkToo(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{Batch: true})
		r.OK(q.SubmitHost(r.Call(), func() { r.submit(q, 1) }))
		synctest.Wait()
		r.OK(q.Flush(r.Call()))
		r.Is("2 2", gpu(q).Put(), gpu(q).Rings())
	})
}

func TestAGateOpensOnlyOnceOtherDevicesCanSeeWhatItsFunctionWrote(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.Domain.KeepsAccess.Store(true)
		r.RunInSleeps(true)
		r.OK(q.SubmitHost(r.Call(), func() {}), q.Synchronize(r.Call()))
		r.Is("1", r.Count(fake.RenewAccess))
		r.Fail(fake.RenewAccess, fake.ErrBroken)
		r.OK(q.SubmitHost(r.Call(), func() {}))
		r.Want(q.Synchronize(r.Call()), errs.GPUFault, "what a host function on q wrote may not have reached other devices")
	})
}
