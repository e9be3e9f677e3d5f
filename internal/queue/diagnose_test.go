package queue

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/tools"
)

func TestAFaultIsBlamedOnWhatWasRunning(t *testing.T) {
	var explained *Queue
	inGroupWith(t, observing(tools.Observer{Explain: func(channel uint32) (tools.FaultDetail, bool) {
		return tools.FaultDetail{Address: 0xbad, Text: "a wild write"}, explained != nil && channel == gpu(explained).Wakeup().Channel
	}}), func(r *rig) {
		a, b, batch := r.named("a"), r.named("b"), r.queue(Spec{Batch: true})
		blame := func(onA, onB Description) *errs.Error {
			r.reset()
			for _, q := range r.group.Queues() {
				q.Acknowledge()
			}
			r.submit(a, 0)
			gpu(a).Run(1)
			must(r.try(a, onA, 0))
			must(r.try(b, onB, 0))
			r.submit(batch, 0)
			return r.fault(13)
		}
		const cause = "compute exception or illegal method (notifier code 13) in "
		e := blame(aLaunch, aWait)
		r.Is(cause+"launch k on a a k", e.Detail, e.Stream, e.Kernel)
		e = blame(aLaunch, aCopy)
		r.Is(cause+"launch k on a or in copy on b", e.Detail, e.Stream+e.Kernel)
		r.Is(cause+"host on a or in wait on b or in copy on q", blame(Description{Kind: KindHost}, aWait).Detail)
		e = blame(aWait, Description{Kind: KindGraph, Name: "g", Graph: oneNode{&aLaunch}})
		r.Is("graph g, node 4: launch k k", e.Operation, e.Kernel)
		e = blame(aWait, Description{Kind: KindGraph, Name: "g", Graph: oneNode{}})
		r.Is("graph g", e.Operation, e.Kernel)
		explained = b
		r.Is(cause+"copy on b at address 0xbad: a wild write", blame(aLaunch, aCopy).Detail)
	})
}

func TestEachNotifierCodeHasItsMeaning(t *testing.T) {
	inGroup(t, func(r *rig) {
		r.queue(Spec{})
		for code, meaning := range map[uint32]string{
			8: "watchdog", 11: "copy engine", 12: "software method", 24: "semaphore timeout",
			32: "pushbuffer", 43: "forced reset", 45: "another error", 48: "ECC", 69: "class error", 79: "off the bus", 99: "channel error",
		} {
			r.Want(r.fault(code), errs.GPUFault, meaning)
			r.reset()
		}
	})
}

func TestNonsenseFromTheGPUIsAHardwareError(t *testing.T) {
	t.Attr("verifies", "SR-24")
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{Depth: 1})
		for _, damage := range []func(Point){
			func(p Point) { q.status.Finished.Store(p.number + 1) },
			func(p Point) { q.status.Finished.Store(p.number - 2) },
			func(Point) { gpu(q).Notify(1, 0) },
		} {
			for _, notice := range []func() error{
				func() error { return errorOf(q.Done(r.Call())) },
				func() error { return r.enqueue(q) },
			} {
				p := r.submit(q, 1)
				damage(p)
				r.Is("false", p.Over())
				r.Want(notice(), errs.Hardware, " of q ")
				r.Is("true", gpu(q).Stopped())
				r.reset()
			}
		}
	})
}

func TestBatchedWorkIsASuspectOnlyOnceItHasBeenShown(t *testing.T) {
	inGroup(t, func(r *rig) {
		batch, other := r.queue(Spec{Batch: true}), r.named("other")
		r.submit(batch, 1)
		r.OK(batch.Flush(r.Call()))
		r.submit(other, 2)
		r.Want(r.fault(mmuFault), errs.GPUFault, "in copy on q or in copy on other")
	})
}

func TestAnExplanationNeedsNeitherAnAddressNorAText(t *testing.T) {
	inGroupWith(t, observing(tools.Observer{
		Explain: func(uint32) (tools.FaultDetail, bool) { return tools.FaultDetail{}, true },
	}), func(r *rig) {
		r.submit(r.named("a"), 1)
		r.submit(r.named("b"), 2)
		r.Is("MMU fault (notifier code 31) in copy on a", r.fault(mmuFault).Detail)
	})
}

func TestAFaultThatOnlyAResetFindsExplainsTheLosses(t *testing.T) {
	inGroupWith(t, observing(tools.Observer{
		Explain: func(uint32) (tools.FaultDetail, bool) { return tools.FaultDetail{Address: 0xbad}, true },
	}), func(r *rig) {
		a, b := r.named("a"), r.named("b")
		guilty, innocent := r.submit(a, 1), r.submit(b, 2)
		gpu(a).Fault(mmuFault)
		r.reset()
		r.Want(innocent.Dropped(), errs.WorkDropped, "the cause was GPU fault: MMU fault (notifier code 31) in copy on a")
		r.Is("true 0", errs.From(guilty.Dropped()).Address == 0xbad, errs.From(innocent.Dropped()).Address)
	})
}

func TestATimeoutSaysOnceWhereTheWorkStands(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		e := errs.From(q.Wait(r.Call(), must(r.try(q, aLaunch, 1))))
		r.Is("the work has not finished within the Timeout of 25ms; the oldest unfinished operation on q is launch k", e.Detail)
		r.Is("q launch k k", e.Stream, e.Operation, e.Kernel)
	})
}
