package queue

import (
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// Most of reentry.go is tested through the public API, in tests/contract.

// inFunction runs do as a host function, on a queue of its own.
func (r *rig) inFunction(do func(*hostRunner)) {
	returned := make(chan struct{})
	r.OK(r.named("caller").SubmitHost(r.Call(), func() {
		defer close(returned)
		do(callingHost())
	}))
	<-returned
}

func TestAFunctionsWaitReportsAStuckWriterAtOnce(t *testing.T) {
	withOutput(t, func(r *outputRig) {
		p := r.print()
		r.Want(r.await(p), errs.Timeout)
		r.inFunction(func(h *hostRunner) {
			r.Takes(0, func() {
				r.Want(errorOf(h.waitUnlessBehind(r.Call(), hostWait{Point: p})), errs.Timeout, "a Write has outlasted")
			})
		})
	})
}

func TestAClosedQueueHasNoLastUse(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, resource := r.named("q"), r.resource(64)
		p := r.submit(q, 1, resource)
		r.Is("true", p.lastUse(r.Call(), resource) == p)
		r.reset()
		r.OK(q.Close(r.Call(), DropWork))
		r.Is("true", p.lastUse(r.Call(), resource) == Point{})
		r.OK(errorOf(r.dispose(resource, Reach{})))
	})
}

func TestAFunctionWaitsForItsTurnAsLongAsItsCallAllows(t *testing.T) {
	needHostFunctions(t)
	inGroup(t, func(r *rig) {
		q, turn := r.named("q"), entry.NewSemaphore()
		r.OK(turn.Acquire(r.Call()))
		r.inFunction(func(*hostRunner) {
			r.Takes(timeout, func() { r.Want(q.TakeTurn(r.Call(), turn), errs.Timeout) })
			time.AfterFunc(15*time.Millisecond, turn.Release)
			r.Takes(15*time.Millisecond, func() { r.OK(q.TakeTurn(r.Call(), turn)) })
			r.submit(q, 1)
			r.Takes(timeout, func() { r.Want(q.TakeTurn(r.Call(), turn), errs.Timeout, "operation on q is copy") })
		})
		gpu(q).RunAll()
	})
}

func TestAFenceNeedsTheOldestOperationOnlyIfThereIsNoRoom(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{Depth: 2})
		oldest := r.submit(q, 1)
		r.Is("true", q.roomForFence(r.Call()).Over())
		head := q.head
		q.head = q.tail + uint64(4*len(q.words)) - 4
		r.Is("true", q.roomForFence(r.Call()) == oldest)
		q.head = head
		r.submit(q, 2)
		r.Is("true", q.roomForFence(r.Call()) == oldest)
		gpu(q).RunAll()
	})
}
