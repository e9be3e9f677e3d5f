package queue

import (
	"fmt"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

func TestAnEnqueueWaitsForItsCallsTimeout(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, op := r.queue(Spec{Depth: 1}), &Operation{Description: &aCopy}
		r.submit(q, 1)
		r.Want(errorOf(q.Submit(r.Call(), op, nil)), errs.Timeout, "25ms")
		r.Want(errorOf(q.Submit(r.CallFor(time.Millisecond), op, nil)), errs.Timeout, "1ms")
	})
}

func TestAFullQueueWaitsForItsOldestOperation(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{Depth: 2})
		first, second := r.submit(q, 1), r.submit(q, 2)
		r.Want(r.enqueue(q), errs.Timeout)
		r.Is("true 2", q.Tail() == second, gpu(q).Rings())
		r.RunInSleeps(true)
		r.submit(q, 4)
		r.Is("true false", first.Over(), second.Over())
		gpu(q).RunAll()
		r.Is("[bind bind 1 2 4]", r.Ran())
	})
}

// An enqueue raises its epoch's last number only after the doorbell.
func TestCloseWaitsWhileTheGPUIsAheadOfAnEnqueue(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		first, second := r.submit(q, 1), r.submit(q, 2)
		gpu(q).RunAll()
		first.epoch.last.Store(first.number)
		r.OK(r.group.control.Acquire(r.Call()))
		go func() {
			time.Sleep(time.Millisecond)
			first.epoch.last.Store(second.number)
			r.group.control.Release()
		}()
		r.OK(drain(r.Call(), []Point{first}, nil))
	})
}

func TestSegmentsStatesAndAcquires(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, other, segment := r.queue(Spec{}), r.queue(Spec{}), r.block(64)
		hal.Release(memory.View[uint32](segment.Bytes)[:0], fake.MarkerAddress, 2)
		encode := func(write func(*Encoder)) (words int) {
			must(q.Submit(r.Call(), &Operation{Description: &aCopy, Words: 200}, func(e *Encoder) {
				before := len(e.Words)
				write(e)
				words = len(e.Words) - before
			}))
			return words
		}
		encode(func(e *Encoder) {
			e.Words = hal.Release(e.Words, fake.MarkerAddress, 1)
			e.Call(segment.Address, hal.SemaphoreWords)
			e.Words = hal.Release(e.Words, fake.MarkerAddress, 3)
		})
		encode(func(e *Encoder) { e.Call(segment.Address, hal.SemaphoreWords) })
		r.OK(q.WaitOnGPU(r.Call(), &aWait, Point{}), q.WaitOnGPU(r.Call(), &aWait, r.submit(other, 4)))
		r.submit(q, 5)
		gpu(q).RunAll()
		r.Is("3", gpu(q).Done())
		gpu(other).RunAll()
		gpu(q).RunAll()
		r.Is("[bind bind 1 2 3 2 bind bind 4 5]", r.Ran())

		state := new(hal.State)
		loads := func() bool { return encode(func(e *Encoder) { e.BeginLaunches(state) }) > 1 }
		r.Is("true false", loads(), loads())
		gpu(q).RunAll()
		r.reset()
		r.Is("true", loads())
	})
}

func TestARingThatRefusesQueuesNothing(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.FailNext(fake.Ring, 3, fake.ErrRefused)
		r.Takes(600*time.Microsecond, func() { r.submit(q, 1) })
		r.Fail(fake.Ring, fake.ErrBroken)
		r.Want(r.enqueue(q), errs.Resource)
		r.Fail(fake.Ring, errs.New(errs.GPUFault, "stopped"))
		r.Want(r.enqueue(q), errs.GPUFault, "stopped")
		r.Fail(fake.Ring, fake.ErrRefused)
		r.Takes(timeout, func() { r.Want(r.enqueue(q), errs.Timeout, "oldest unfinished operation on q is copy") })
		r.Fail(fake.Ring, nil)
		r.submit(q, 3)
		gpu(q).RunAll()
		r.Is("[bind bind 1 3]", r.Ran())
	})
}

func TestBatchedWorkIsShownByAFlushOrAnyQuestion(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{Batch: true})
		r.OK(q.Flush(r.Call()))
		r.submit(q, 1)
		p := r.submit(q, 2)
		r.Is("0", gpu(q).Rings())
		r.Fail(fake.Ring, fake.ErrBroken)
		r.Want(errorOf(p.Finished(r.Call())), errs.Resource)
		r.Want(r.await(p), errs.Resource)
		r.FailNext(fake.Ring, 2, fake.ErrRefused)
		r.OK(q.Flush(r.Call()))
		r.Is("false 1", r.finished(p), gpu(q).Rings())
		r.Is("false 2", r.finished(r.submit(q, 3)), gpu(q).Rings())
		r.RunInSleeps(true)
		r.OK(r.await(r.submit(q, 4)))
	})
}

func TestBlockingEnqueuesWait(t *testing.T) {
	inGroup(t, func(r *rig) {
		r.Lib.Settings.Blocking = true
		r.RunInSleeps(true)
		r.Is(fmt.Sprint(!tags.Safety), r.submit(r.queue(Spec{}), 1).Over())
	})
}

func TestATimeoutSaysWhenTheGPUWasNotGivenTheWork(t *testing.T) {
	inGroup(t, func(r *rig) {
		batch, waiter := r.queue(Spec{Batch: true}), r.named("waiter")
		p := r.submit(batch, 1)
		r.Fail(fake.Ring, fake.ErrRefused)
		const words = "the GPU may not have been given copy on q"
		r.Want(batch.Flush(r.Call()), errs.Timeout, words)
		r.Want(waiter.WaitOnGPU(r.Call(), &aWait, p), errs.Timeout, words)
		r.Is("true", waiter.Tail().Over())
	})
}

func TestAFlushEndsWithTheBackendsError(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{Batch: true})
		r.submit(q, 1)
		r.FailNext(fake.Ring, 1, fake.ErrBroken)
		r.Want(q.Flush(r.Call()), errs.Resource, "broken")
		r.OK(q.Flush(r.Call()))
		r.Is("1", gpu(q).Rings())
	})
}
