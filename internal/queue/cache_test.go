package queue

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// cached returns a queue in a space that shares cached memory, and a function that queues work for an engine.
func (r *rig) cached(spec Spec) (*Queue, func(id uint64) Point) {
	q := r.queue(spec)
	r.space.SharesCachedMemory.Store(true)
	return q, func(id uint64) Point {
		op := Operation{Description: &aCopy, Engines: CopyEngine, Words: hal.SemaphoreWords}
		return must(q.Submit(r.Call(), &op, func(e *Encoder) { e.Words = hal.Release(e.Words, fake.MarkerAddress, id) }))
	}
}

func TestCachedMemoryIsMaintainedOnlyAtHandOvers(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, work := r.cached(Spec{})
		r.RunInSleeps(true)
		work(1)
		work(2)
		r.OK(q.Synchronize(r.Call()), q.Synchronize(r.Call()), r.group.Synchronize(r.Call()))
		work(3)
		r.OK(r.group.Synchronize(r.Call()))
		r.Is("[bind bind invalidate 1 2 invalidate 3] 2", r.Ran(), r.Count(fake.FlushL2))
	})
}

func TestAFlushThatFails(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, work := r.cached(Spec{})
		work(1)
		gpu(q).RunAll()
		r.FailNext(fake.FlushL2, 2, fake.ErrBroken)
		r.Want(q.Synchronize(r.Call()), errs.Resource)
		_, err := q.Done(r.Call())
		r.Want(err, errs.Resource)
		r.Is("true true 3", must(q.Done(r.Call())), must(q.Done(r.Call())), r.Count(fake.FlushL2))
	})
}

// handOver queues an operation that hands results over, as the record of an event does.
func (r *rig) handOver(q *Queue, engines Engines) Point {
	return must(q.Submit(r.Call(), &Operation{Description: &aCopy, Engines: engines, HandsOver: true}, func(*Encoder) {}))
}

func TestAQueuedHandOverFlushesOnlyWhatAnEngineMayHaveLeft(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, work := r.cached(Spec{})
		ran := func() []string {
			gpu(q).RunAll()
			return r.Ran()
		}
		r.handOver(q, 0)
		r.Is("[bind bind]", ran())
		work(1)
		r.handOver(q, 0)
		r.handOver(q, 0)
		r.Is("[invalidate 1 flush invalidate]", ran())
		r.handOver(q, CopyEngine)
		r.handOver(q, 0)
		r.Is("[invalidate flush invalidate]", ran())

		work(2)
		r.Is("[invalidate 2]", ran())
		r.OK(q.Synchronize(r.Call()))
		r.handOver(q, 0)
		r.Is("[] 1", ran(), r.Count(fake.FlushL2))

		// Whoever signals a fence may have written to the memory.
		work(3)
		r.passFence(q)
		work(4)
		r.Is("[invalidate 3 invalidate 4]", ran())
	})
}

func TestAWaitFlushesUnlessAHandOverOrAResetHas(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, work := r.cached(Spec{})
		flushesFor := func(p Point) int {
			before := r.Count(fake.FlushL2)
			r.OK(q.Wait(r.Call(), p))
			return r.Count(fake.FlushL2) - before
		}
		first, second := work(1), work(2)
		r.handOver(q, 0)
		gpu(q).Run(1)
		r.Is("1", flushesFor(first))
		gpu(q).RunAll()
		r.Is("0", flushesFor(second))

		beforeReset := work(3)
		gpu(q).RunAll()
		r.reset()
		work(4)
		r.Is("0", flushesFor(beforeReset))
	})
}

func TestOnlyFinishedWorkIsHandedOver(t *testing.T) {
	var heard []uint64
	inGroupWith(t, observing(tools.Observer{HandedOver: func(_ uint32, n uint64) { heard = append(heard, n) }}), func(r *rig) {
		q, work := r.cached(Spec{})
		first, second := work(1), work(2)
		gpu(q).Run(1)
		r.OK(r.group.HandOverFinished(r.Call()))
		r.Is("false [1] 1", must(r.group.EventDone(r.Call(), second)), heard, r.Count(fake.FlushL2))

		gpu(q).Run(1)
		r.OK(r.group.WaitForEvent(r.Call(), first))
		r.Is("true [1 1 2]", must(r.group.EventDone(r.Call(), second)), heard)

		// Observers know no channel of an epoch that has ended.
		r.reset()
		r.OK(r.group.WaitForEvent(r.Call(), first))
		r.Is("3", len(heard))
	})
}
