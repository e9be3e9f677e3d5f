package queue

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
)

func TestWithdrawingCountsAsAWaitOnlyForTheChannelsThatUsedIt(t *testing.T) {
	var seen []uint32
	inGroupWith(t, observing(tools.Observer{
		Operation: func(*tools.Operation) {},
		Completed: func(channel uint32, _ uint64) { seen = append(seen, channel) },
	}), func(r *rig) {
		r.queue(Spec{})
		q, used := r.queue(Spec{}), new(Resource)
		r.submit(q, 1, used)
		gpu(q).Run(1)
		r.Is("freed", must(r.dispose(used, Reach{})))
		r.Is("[2]", seen)

		// A Close on another goroutine may still have the channel in its list.
		stale := r.group.Queues()
		must(r.try(q, aLaunch, 2))
		gpu(q).Run(1)
		r.OK(q.Close(r.Call(), DropWork))
		current := r.group.queues.Swap(&stale)
		r.Is("freed", must(r.dispose(used, Reach{Kernels: true})))
		r.group.queues.Store(current)
	})
}

func TestWithdrawWaitsForTheLastUseAndNoOtherWork(t *testing.T) {
	t.Attr("verifies", "SR-31")
	inGroup(t, func(r *rig) {
		r.queue(Spec{})
		q, other := r.queue(Spec{}), new(Resource)
		finished, first, middle, last := &Resource{Owner: &r.Device.Object}, new(Resource), new(Resource), new(Resource)
		r.submit(q, 0, finished)
		gpu(q).Run(1)
		r.submit(q, 1, first, middle)
		r.submit(q, 2, other, middle)
		r.submit(q, 3)
		r.submit(q, 4, last, other)
		r.submit(q, 5, other)
		withdraw := func(resource *Resource) int {
			r.Is("freed", must(r.dispose(resource, Reach{})))
			return gpu(q).Done()
		}
		r.RunInSleeps(true)
		r.Is("1 2 3 5", withdraw(finished), withdraw(first), withdraw(middle), withdraw(last))
		r.Is("1", q.last-q.reclaimed)

		_, err := q.TrySubmit(r.Call(), &Operation{Description: &aCopy, Uses: 2}, func(e *Encoder) {
			e.Use(other)
			r.Is("false", e.UsesClosed())
			e.Use(finished)
			r.Is("true", e.UsesClosed())
		})
		r.Want(err, errs.InvalidHandle, "Device is closed")

		r.On(fake.Sleep, func() error { gpu(q).Run(1); return fake.ErrBroken })
		freed, err := r.dispose(other, Reach{})
		r.Want(err, errs.Resource)
		r.Is("freed", freed)

		r.On(fake.Sleep, nil)
		r.RunInSleeps(false)
		stuck := new(Resource)
		r.submit(q, 6, stuck)
		held, err := r.dispose(stuck, Reach{})
		r.Want(err, errs.Timeout)
		r.Is("held", held)
	})
}

func TestAMappingIsHeldBackUntilItsChannelsAreGone(t *testing.T) {
	t.Attr("verifies", "SR-31")
	inGroup(t, func(r *rig) {
		a, b := r.queue(Spec{}), r.queue(Spec{})
		users := []User{{a, timeout}, {b, timeout}}
		quick := must(r.space.Map(r.Call(), r.group.statusMemory, backend.MapSpec{}))
		held := must(r.space.Map(r.Call(), r.group.statusMemory, backend.MapSpec{}))
		mapped := func(m memory.Mapping) bool { return r.At(m.Address) != nil }
		r.OK(ReleaseAfterAll(r.Call(), users, quick.Free))
		r.submit(b, 1)
		r.Want(ReleaseAfterAll(r.Call(), users, held.Free), errs.Timeout)
		r.OK(a.Close(r.Call(), DropWork))
		r.Is("false true", mapped(quick), mapped(held))
		r.Want(b.Close(r.Call(), DropWork), errs.Timeout)
		r.Is("false", mapped(held))

		var late flag
		r.OK(ReleaseAfterAll(r.Call(), users, late.free))
		r.Is("freed", &late)
	})
}

func TestWhatAClosedGraphNamedIsHeldBackForItsLastLaunch(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, buffer, first, second := r.queue(Spec{}), new(Resource), new(Resource), new(Resource)
		r.submit(q, 1, first)
		r.submit(q, 2, second)
		r.Want(errorOf(r.dispose(first, Reach{}, buffer)), errs.Timeout)
		r.Want(errorOf(r.dispose(second, Reach{}, buffer)), errs.Timeout)
		held := must(r.dispose(buffer, Reach{}))
		for _, want := range []string{"held", "freed"} {
			gpu(q).Run(1)
			fake.Settle()
			r.Is(want, held)
		}
	})
}

func TestACloseBehindOverdueWorkDoesNotWaitButStillFindsAFault(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, first, second := r.queue(Spec{}), new(Resource), new(Resource)
		r.Want(q.Wait(r.Call(), r.submit(q, 1, first, second)), errs.Timeout)
		r.Takes(0, func() {
			held, err := r.dispose(first, Reach{})
			r.Want(err, errs.Timeout, "already outlasted")
			r.Is("held", held)
			gpu(q).Fault(mmuFault)
			freed, err := r.dispose(second, Reach{})
			r.Want(err, errs.GPUFault)
			r.Is("freed", freed)
		})
	})
}

func TestWhatClosedGraphsNamedIsHeldBackForAllTheirLaunches(t *testing.T) {
	t.Attr("verifies", "SR-31")
	for _, order := range []string{"aab", "baa"} {
		inGroup(t, func(r *rig) {
			queues, buffer := map[rune]*Queue{'a': r.named("a"), 'b': r.named("b")}, new(Resource)
			launch := func(on rune) *Resource {
				graph := new(Resource)
				r.submit(queues[on], 0, graph)
				return graph
			}
			closeGraph := func(graph *Resource) { r.Want(errorOf(r.dispose(graph, Reach{}, buffer, buffer)), errs.Timeout) }
			// Neither finished nor repeated launches pile up in a buffer that outlives many graphs.
			closeGraph(launch('b'))
			gpu(queues['b']).RunAll()
			onB := launch('b')
			closeGraph(launch('a'))
			r.Is("1", len(buffer.inherited))

			earlier, later := launch('a'), launch('a')
			closeGraph(onB)
			closeGraph(later)
			closeGraph(earlier)
			held := must(r.dispose(buffer, Reach{}))
			gpu(queues['a']).Run(1)
			for _, next := range order {
				fake.Settle()
				r.Is("held", held)
				gpu(queues[next]).Run(1)
			}
			fake.Settle()
			r.Is("freed", held)
		})
	}
}

func TestACloseReportsNeitherALossNorAKnownFault(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, used := r.queue(Spec{}), new(Resource)
		r.submit(q, 1, used)
		closing := fake.Go(func() error { return errorOf(r.dispose(used, Reach{})) })
		r.reset()
		r.OK(closing())

		q.Acknowledge()
		r.Want(q.Wait(r.Call(), r.submit(q, 2)), errs.Timeout)
		r.Want(r.fault(mmuFault), errs.GPUFault, "MMU fault")
		r.OK(q.Close(r.Call(), DropWork))
	})
}

func TestAKnownFaultDoesNotHideALockdownFromAClose(t *testing.T) {
	needLockdown(t)
	inGroup(t, func(r *rig) {
		r.submit(r.queue(Spec{}), 1)
		r.Want(r.fault(mmuFault), errs.GPUFault, "MMU fault")
		r.LockDown()
		r.Want(r.group.Quiesce(r.Call(), fake.ErrBroken), errs.Lockdown)
	})
}

func TestQuiesceStopsOnlyWorkThatOutlastsIt(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.submit(q, 1)
		r.RunInSleeps(true)
		r.OK(r.group.Quiesce(r.Call(), fake.ErrBroken), r.group.Fault())
		r.RunInSleeps(false)
		stuck := r.submit(q, 2)
		r.Want(r.group.Quiesce(r.Call(), fake.ErrBroken), errs.Timeout)
		r.Want(stuck.Dropped(), errs.WorkDropped, "the cause was resource error: broken")
	})
}

func TestWorkThatTimedOutAWaitForTheGroupHoldsUpNoClose(t *testing.T) {
	inGroup(t, func(r *rig) {
		a, b := r.named("a"), r.named("b")
		r.submit(a, 1)
		r.submit(b, 2)
		r.Want(r.group.Synchronize(r.Call()), errs.Timeout, "on a is copy")
		r.Takes(0, func() { r.Want(b.Close(r.Call(), DropWork), errs.Timeout, "already outlasted") })
	})
}

func TestACloseWaitsAgainOnceTheOverdueWorkHasFinished(t *testing.T) {
	t.Attr("verifies", "SR-31")
	inGroup(t, func(r *rig) {
		q, used := r.queue(Spec{}), new(Resource)
		r.Want(q.Wait(r.Call(), r.submit(q, 1)), errs.Timeout)
		r.submit(q, 2, used)
		gpu(q).Run(1)
		r.RunInSleeps(true)
		r.Is("freed", must(r.dispose(used, Reach{})))
	})
}
