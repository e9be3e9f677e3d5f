package queue

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/cubin"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/routines"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// outputRig is a group with a printer, each of whose Writes blocks until it is let through.
type outputRig struct {
	*rig
	q *Queue
	// dropped is the ring's count of dropped calls. Raising it is the least that gives output.
	dropped *atomic.Uint32
	writes  atomic.Int32
	gate    chan struct{}
}

func withOutput(t *testing.T, test func(*outputRig)) {
	t.Helper()
	if tags.Safety {
		t.Skip("the safety build prints nothing")
	}
	inGroup(t, func(base *rig) {
		r := &outputRig{rig: base, q: base.queue(Spec{}), gate: make(chan struct{})}
		heap := memory.NewHeap(r.space, memory.BlockSpec{})
		r.group.Routines.Open(routines.Spec{Space: r.space, Uncached: heap, Output: r})
		module := &cubin.Module{Functions: []cubin.Function{{Calls: cubin.Printf}}}
		library := must(routines.For(module, 87))
		r.OK(r.group.Routines.Link(r.Call(), &library, cubin.Part{Bytes: make([]byte, library.Bytes)}, module, nil, new(tools.Routines)))
		r.dropped = &memory.View[atomic.Uint32](r.NewestMapping())[2]
		func() {
			defer close(r.gate)
			test(r)
		}()
		r.OK(r.owner.Close(r.Call()), errorOf(heap.DropSpare(r.Call())))
	})
}

func (r *outputRig) Write(text []byte) (int, error) {
	r.writes.Add(1)
	<-r.gate
	return len(text), nil
}

func (r *outputRig) letOneThrough() {
	r.gate <- struct{}{}
	synctest.Wait()
}

// start queues a kernel that prints and goes on running.
func (r *outputRig) start() Point {
	r.q.ExpectOutput()
	r.dropped.Add(1)
	return must(r.try(r.q, aLaunch, 0))
}

// print runs a kernel that prints.
func (r *outputRig) print() Point {
	p := r.start()
	gpu(r.q).RunAll()
	return p
}

// done asks for an event at p, and lets the printer get as far as it can.
func (r *outputRig) done(p Point) bool {
	defer synctest.Wait()
	return must(r.group.EventDone(r.Call(), p))
}

func TestOnlyTheWaitsOfWorkThatMayPrintWaitForTheWriter(t *testing.T) {
	withOutput(t, func(r *outputRig) {
		quiet, follower := r.named("quiet"), r.named("follower")
		p := r.print()
		r.OK(follower.WaitOnGPU(r.Call(), &aWait, p))
		r.OK(quiet.WaitOnGPU(r.Call(), &aWait, r.submit(quiet, 1)))
		gpu(follower).RunAll()
		gpu(quiet).RunAll()
		r.Is("false false true true", r.done(p), r.done(follower.Tail()), r.done(quiet.Tail()), r.finished(p))
		r.Takes(0, func() { r.OK(quiet.Synchronize(r.Call())) })

		time.AfterFunc(time.Millisecond, func() { r.gate <- struct{}{} })
		start := time.Now()
		r.OK(r.await(p))
		r.Is("true true", time.Since(start) >= time.Millisecond, r.done(follower.Tail()))
	})
}

func TestAQueueMayExpectOutputBeforeAnyModulePrints(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		q.ExpectOutput()
		p := r.submit(q, 1)
		r.Is("false", must(q.Done(r.Call())))
		r.RunInSleeps(true)
		r.OK(r.await(p))

		lost := r.lose(q)
		r.Want(r.await(lost), errs.WorkDropped)
		r.Want(errorOf(r.group.EventDone(r.Call(), lost)), errs.WorkDropped)
	})
}

func TestAWaitShowsWhatAKernelThatHangsHasPrinted(t *testing.T) {
	withOutput(t, func(r *outputRig) {
		r.Want(r.await(r.start()), errs.Timeout, "the oldest unfinished operation on q is launch k")
		r.Is("1 3", r.writes.Load(), len(r.Sleeps()))
	})
}

func TestLaterOutputDoesNotKeepAPollerWaiting(t *testing.T) {
	withOutput(t, func(r *outputRig) {
		for range 2 {
			first := r.print()
			r.Is("false", r.done(first))
			r.dropped.Add(1)
			r.Is("false", r.done(first))
			second := r.print()
			r.letOneThrough()
			r.Is("true false true", r.done(first), r.done(second), r.done(first))
			r.dropped.Add(1)
			r.letOneThrough()
			r.Is("true", r.done(second))
		}
	})
}

func TestNobodyWaitsAgainForAWriteThatHasOutlastedTheTimeout(t *testing.T) {
	withOutput(t, func(r *outputRig) {
		p := r.print()
		r.Is("false", r.done(p))
		const words = "the work on q has finished, but ContextAttr.Output has not taken all that it printed"
		r.Takes(timeout, func() { r.Want(r.await(p), errs.Timeout, words) })
		r.Takes(0, func() {
			r.Want(r.await(p), errs.Timeout, "a Write has outlasted the Timeout of 25ms", words)
			// A Reset abandons it.
			r.reset()
			r.OK(r.await(p))
		})
	})
}

func TestAWaitForTheWriterSpinsBeforeItSleeps(t *testing.T) {
	withOutput(t, func(r *outputRig) {
		p := r.print()
		for polls, slept := range map[int]time.Duration{spins: 0, spins + 1: 200 * time.Microsecond} {
			call := r.Call()
			call.Context = &countingContext{context.Background(), polls}
			r.Takes(slept, func() { r.Want(p.await(call), context.Canceled) })
		}
	})
}

func TestAFaultAndAResetWaitForTheLastOutput(t *testing.T) {
	withOutput(t, func(r *outputRig) {
		finished := r.print()
		p := r.start()
		gpu(r.q).Fault(mmuFault)
		r.Want(p.await(r.CallFor(time.Millisecond)), errs.Timeout, "the GPU has stopped, but ContextAttr.Output has not taken all")
		r.Takes(time.Millisecond, func() { r.OK(r.group.Reset(r.CallFor(time.Millisecond))) })
		r.Is("false", r.done(finished))
		r.Takes(0, func() { r.OK(r.group.check(r.Call())) })
		r.letOneThrough()
		r.Is("true", r.done(finished))

		r.q.Acknowledge()
		p = r.start()
		gpu(r.q).Fault(mmuFault)
		waiting := fake.Go(func() error { return r.await(p) })
		r.letOneThrough()
		r.Want(waiting(), errs.GPUFault, "MMU fault")
	})
}
