package queue

import (
	"fmt"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// exported describes the backend's exports, each as its queue and the count of its
// operations, since this was last called.
func (r *rig) exported() (list []string) {
	for _, e := range r.Exported() {
		for _, q := range r.group.Queues() {
			if gpu(q) == e.Channel {
				list = append(list, fmt.Sprint(q.name, e.Number-firstNumber))
			}
		}
	}
	return list
}

func TestAnExportNeverWaitsForQueuedWork(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, spare := r.queue(Spec{Depth: 256}), r.named("spare")
		export := func(p Point) error {
			fd, err := spare.ExportFence(r.Call(), p)
			r.Is(fmt.Sprint(map[bool]int{true: fake.ExportedFD, false: -1}[err == nil]), fd)
			return err
		}
		first := r.submit(q, 0)
		var last Point
		for range 202 {
			last = r.submit(q, 0)
		}
		r.Takes(0, func() { r.OK(export(first), export(Point{}), export(last)) })
		r.Is("[q1 spare0 q203]", r.exported())

		r.FailNext(fake.ExportFence, 1, fake.ErrBroken)
		r.Want(export(last), errs.Resource)
		gpu(q).Run(1)
		r.reset()
		r.Want(export(last), errs.WorkDropped)
		r.OK(export(first))
		r.Is("[spare0]", r.exported())
		r.FailNext(fake.Restart, 1, fake.ErrBroken)
		r.Want(r.group.Reset(r.Call()), errs.Resource)
		r.Want(export(Point{}), errs.Resource, "Reset failed")
	})
}

// passFence takes q past a good fence, which nobody has checked yet.
func (r *rig) passFence(q *Queue) {
	fence := r.NewFence()
	r.OK(q.WaitFence(r.Call(), fence.FD))
	fence.Signal()
	gpu(q).RunAll()
}

func TestNothingSucceedsWhileAPassedFenceCannotBeChecked(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.passFence(q)
		r.Fail(fake.CheckFences, fake.ErrBroken)
		r.Want(q.Synchronize(r.Call()), errs.Resource)
		r.Want(errorOf(r.open(Spec{})), errs.Resource)
		r.Fail(fake.CheckFences, nil)
		r.OK(q.Synchronize(r.Call()))
	})
}

func TestAResetDuringTheCheckOfAFenceDoesNotHideItsFailure(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, fence := r.queue(Spec{}), r.NewFence()
		r.OK(q.WaitFence(r.Call(), fence.FD))
		fence.Fail()
		gpu(q).RunAll()
		// After the Reset the backend has forgotten the fence, and finds nothing wrong.
		r.Once(fake.CheckFences, func() error { return r.group.Reset(r.Call()) })
		r.Want(q.Synchronize(r.Call()), errs.WorkDropped)
	})
}

func TestASlowImportHoldsUpAnotherOnlyWithinItsTimeout(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, fence := r.queue(Spec{}), r.NewFence()
		r.Once(fake.ImportFence, func() error { time.Sleep(2 * timeout); return nil })
		slow := fake.Go(func() error { return q.WaitFence(r.Call(), fence.FD) })
		r.Takes(timeout, func() { r.Want(q.WaitFence(r.Call(), fence.FD), errs.Timeout) })
		r.OK(slow())
		r.Is("1", gpu(q).Imports())
	})
}

func TestAWaitForAFenceThatAResetHasForgottenIsNotQueued(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		op := &Operation{Description: &waitForFence, outside: &outsideWait{epoch: q.epoch.Load()}}
		r.reset()
		before := q.Tail()
		_, err := q.TrySubmit(r.Call(), op, func(*Encoder) {})
		r.Is("true true", err == errEpochOver, q.Tail() == before)
	})
}

// passFailedFence takes q past a fence of failed work, which nobody has checked yet.
func (r *rig) passFailedFence(q *Queue) {
	fence := r.NewFence()
	r.OK(q.WaitFence(r.Call(), fence.FD))
	fence.Fail()
	gpu(q).RunAll()
}

func TestAFailedFenceSpoilsOnlyTheWorkThatMayHaveFollowedIt(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, checked, pending, apart := r.queue(Spec{}), r.named("checked"), r.named("pending"), r.named("apart")
		r.passFence(checked)
		r.OK(checked.Synchronize(r.Call()))
		unspoilt := []Point{r.submit(checked, 1), r.submit(apart, 2)}
		gpu(checked).RunAll()
		gpu(apart).RunAll()
		r.OK(pending.WaitFence(r.Call(), r.NewFence().FD))
		r.passFailedFence(q)
		spoilt := q.Tail()

		err := r.await(spoilt)
		r.Want(err, errs.GPUFault)
		r.Is("a fence's work failed, in wait fence on q", errs.From(err).Detail)
		r.reset()
		r.Is("true true", r.finished(unspoilt[0]), r.finished(unspoilt[1]))
		r.Want(spoilt.Dropped(), errs.WorkDropped)
	})
}

func TestAWaitSucceedsOnlyOnceTheCPUCanSeeWhatAFencesWorkWrote(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.passFence(q)
		r.Domain.KeepsAccess.Store(true)
		r.FailNext(fake.RenewAccess, 1, fake.ErrBroken)
		r.Want(q.Synchronize(r.Call()), errs.Resource)
		r.OK(q.Synchronize(r.Call()))
		r.Is("2", r.Count(fake.RenewAccess))
	})
}

func TestAWaitStopsSpinningWhileTheCheckOfAFenceGoesUnanswered(t *testing.T) {
	inGroupWith(t, remote, func(r *rig) {
		q := r.queue(Spec{})
		r.passFence(q)
		r.Fail(fake.CheckFences, fake.ErrSilent)
		r.Is("false", must(q.Done(r.Call())))
		r.Want(q.Synchronize(r.Call()), errs.Timeout)
		r.Is(fmt.Sprint(spins+1), len(r.Sleeps()))
		r.Fail(fake.CheckFences, nil)
		r.OK(q.Synchronize(r.Call()))
	})
}

func TestALongWaitForUnfinishedWorkKeepsSleepingInTheBackend(t *testing.T) {
	inGroup(t, func(r *rig) {
		const sleeps = spins + 10
		q := r.queue(Spec{})
		waitLong := func() int {
			r.Want(q.Synchronize(r.CallFor(sleeps*entry.LongestSleep)), errs.Timeout)
			return len(r.Sleeps())
		}
		r.submit(q, 1)
		r.Is(fmt.Sprint(sleeps), waitLong())
		r.OK(q.WaitFence(r.Call(), r.NewFence().FD))
		r.Is(fmt.Sprint(sleeps), waitLong())
	})
}

func TestAWaitForAFenceThatFailsLeavesNoImport(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, fence := r.queue(Spec{}), r.NewFence()
		r.Want(q.WaitFence(r.Call(), -1), errs.BadParameter, "fd is -1")
		for _, request := range []fake.Request{fake.Fences, fake.ImportFence, fake.Ring} {
			r.FailNext(request, 1, fake.ErrBroken)
			r.Want(q.WaitFence(r.Call(), fence.FD), errs.Resource, "broken")
		}
		r.Is("0 true", gpu(q).Imports(), q.Tail().Over())
		r.Want(r.fault(mmuFault), errs.GPUFault, "MMU fault")
		r.Want(q.WaitFence(r.Call(), fence.FD), errs.GPUFault, "MMU fault")
	})
}

func TestAFenceThatMeetsAResetIsImportedAgain(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, fence := r.queue(Spec{}), r.NewFence()
		reset := r.resetDuring(fake.Restart)
		r.OK(q.WaitFence(r.Call(), fence.FD), reset())
		r.Is("2 1", r.Count(fake.ImportFence), gpu(q).Imports())
	})
}

// fixedFences imports every fence as the same conditions.
type fixedFences struct {
	backend.Fences
	conditions []backend.Threshold
}

func (f fixedFences) Import(_ backend.Caller, _ backend.Channel, _ int, _ uint64, into []backend.Threshold) (int, error) {
	return copy(into, f.conditions), nil
}

func TestALowAddressOfAFenceLiesInItsChannelsStatus(t *testing.T) {
	inGroup(t, func(r *rig) {
		r.queue(Spec{})
		q := r.queue(Spec{})
		conditions := []backend.Threshold{{Address: backend.RelayedOffset, Value: 7}, {Address: backend.StatusBytes, Value: 8}}
		r.OK(q.tryWaitFence(r.Call(), fixedFences{conditions: conditions}, 0))
		want := hal.AcquireCounter(nil, q.statuses.Address+backend.StatusBytes+backend.RelayedOffset, 7)
		want = hal.AcquireCounter(want, backend.StatusBytes, 8)
		r.Is(fmt.Sprint(want), q.words[hal.BindWords:][:len(want)])
	})
}

func TestAnExportThatFailsGivesNoDescriptor(t *testing.T) {
	var heard []uint64
	inGroupWith(t, observing(tools.Observer{Fenced: func(_ uint32, n uint64) { heard = append(heard, n) }}), func(r *rig) {
		q := r.queue(Spec{Batch: true})
		p := r.submit(q, 1)
		refused := func(kind error, words string) {
			fd, err := q.ExportFence(r.Call(), p)
			r.Want(err, kind, words)
			r.Is("-1 [] []", fd, r.exported(), heard)
		}
		r.Domain.KeepsAccess.Store(true)
		for _, request := range []fake.Request{fake.Fences, fake.Ring, fake.RenewAccess} {
			r.FailNext(request, 1, fake.ErrBroken)
			refused(errs.Resource, "broken")
		}
		r.withControlTaken(func() { refused(errs.Timeout, "on q is copy") })
		must(q.ExportFence(r.Call(), p))
		r.Is("[q1] [1]", r.exported(), heard)
	})
}

func TestAWaitHasRoomForTheLargestFence(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.OK(q.tryWaitFence(r.Call(), fixedFences{conditions: make([]backend.Threshold, maxFenceConditions)}, 0))
		r.Is(fmt.Sprint(hal.BindWords+(maxFenceConditions+1)*hal.SemaphoreWords+completionWords), q.head/4)
	})
}

func TestWorkThatWasFoundGoodNeedsNoCheckOfLaterFences(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.passFence(q)
		good := q.Tail()
		r.OK(r.await(good))
		r.passFence(q)
		r.Fail(fake.CheckFences, fake.ErrBroken)
		r.OK(r.await(good))
		r.Fail(fake.CheckFences, nil)
	})
}

func TestAFenceThatWasNeverImportedIsNotChecked(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.passFence(q)
		r.OK(q.Synchronize(r.Call()))
		q.status.FencesPassed.Store(99)
		r.RunInSleeps(true)
		r.OK(r.await(r.submit(q, 1)))
		r.Is("1", r.Count(fake.CheckFences))
	})
}
