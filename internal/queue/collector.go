package queue

import (
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// startCollector makes sure that there is one, if anything is held.
func (g *Group) startCollector(call *entry.Call) {
	h := &g.heldBack
	h.mu.Lock(&call.Held)
	defer h.mu.Unlock(&call.Held)
	if h.collector == nil && !h.closing && h.count.Load() > 0 {
		h.collector = make(chan struct{})
		go g.runCollector(h.collector)
	}
}

func (g *Group) nudgeCollector() {
	select {
	case g.heldBack.nudge <- struct{}{}:
	default:
	}
}

func (g *Group) runCollector(ended chan struct{}) {
	defer close(ended)
	ticker := time.NewTicker(entry.LongestSleep)
	defer ticker.Stop()
	goOn := true
	step := func(call *entry.Call) { goOn = g.collectorStep(call) }
	for goOn {
		select {
		case <-ticker.C:
		case <-g.heldBack.nudge:
		}
		if !core.InBackground(&g.scope, "the release of held-back memory", step) {
			return
		}
	}
}

// collectorStep reports whether the collector must go on. There is nobody to tell
// of an error; a fault that it finds reaches the application as the group's.
func (g *Group) collectorStep(call *entry.Call) bool {
	h := &g.heldBack
	_ = g.lookForFault(call)
	_, _ = g.Collect(call)

	h.mu.Lock(&call.Held)
	goOn, afterwards := h.count.Load() > 0 && !h.closing, h.afterwards
	if !goOn {
		h.collector = nil
	}
	h.mu.Unlock(&call.Held)
	if !tags.Safety && !goOn && afterwards != nil {
		call.Overdue = true
		_ = afterwards(call)
	}
	return goOn
}

// stopCollector returns once there is none, and keeps a new one from starting.
func (g *Group) stopCollector(call *entry.Call) {
	h := &g.heldBack
	h.mu.Lock(&call.Held)
	ended := h.collector
	h.closing = true
	h.mu.Unlock(&call.Held)
	if ended != nil {
		g.nudgeCollector()
		<-ended
	}
}

// freeHeldBack frees the held-back memory of a group with no channel, and then
// calls release. If a host function still holds some, it leaves that to the collector.
func (g *Group) freeHeldBack(call *entry.Call, owner *core.Object, release func(*entry.Call) error) (err error) {
	h := &g.heldBack
	if !tags.Safety {
		err = g.awaitOrAbandonHostFunctions(call)
		if len(g.stragglers(call)) > 0 {
			// A function that is just returning should not leave the release for later.
			time.Sleep(time.Millisecond)
		}
	}
	h.anyReady(call)
	freeErr := h.free(call.Fork(), h.listReady(call))
	if tags.Safety || h.count.Load() == 0 {
		return errs.First(err, freeErr, release(call))
	}
	dependencies := owner.TakeDependencies()
	h.mu.Lock(&call.Held)
	h.closing = false
	h.afterwards = func(call *entry.Call) error { return errs.First(release(call), dependencies.End(call)) }
	h.mu.Unlock(&call.Held)
	g.startCollector(call)
	return errs.First(err, freeErr)
}
