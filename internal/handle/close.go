package handle

import (
	"cmp"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
)

// A call in flight sees within one sleep that its receiver was closed. So Close
// waits this long for such calls even if its own time is up.
const (
	callsGrace = 10 * entry.LongestSleep
	callsPoll  = 100 * time.Microsecond
)

// Close ends the object. In the safety build a call in flight or a dependant is
// fatal. The standard build closes the handle all the same, and puts off the
// release until the dependants are gone, so that they stay safe to use.
func (h *Header) Close(call *entry.Call) error {
	if !h.markClosed(call, false) {
		return h.Closed()
	}
	return h.releaseIfDue(call)
}

// CloseAll closes h and everything that depends on it, each object before those
// it needs, and returns the first error.
func (h *Header) CloseAll(call *entry.Call) error {
	if !h.markClosed(call, true) {
		return h.Closed()
	}
	return h.closeTree(call)
}

// closeTree follows markClosed, after which h gets no new dependant.
func (h *Header) closeTree(call *entry.Call) (err error) {
	// The calls on h may be using its dependants, or making one.
	h.awaitCalls(call)
	for _, dependant := range h.dependants(call) {
		err = errs.First(err, dependant.closeWithParent(call))
	}
	return errs.First(err, h.releaseIfDue(call))
}

func (h *Header) closeWithParent(call *entry.Call) (err error) {
	if h.markClosed(call, true) {
		return h.closeTree(call)
	}
	// Whoever closed it sees to its release, but it may be lingering.
	for _, dependant := range h.dependants(call) {
		err = errs.First(err, dependant.closeWithParent(call))
	}
	return err
}

// markClosed closes the handle, and reports whether it was open.
func (h *Header) markClosed(call *entry.Call, withDependants bool) bool {
	h.verify()
	h.mu.Lock(&call.Held)
	defer h.mu.Unlock(&call.Held)
	if !h.Live() {
		return false
	}
	h.RequireIdle() // before the mark, so that a waiter hears of the lockdown and not of a Close
	if tags.Safety && h.newest != nil && !withDependants {
		fatal.Raise(errs.OutOfOrderFree, "%s is still needed by %s", h, h.newest.dependant)
	}
	h.requireNoCalls(h.state.Or(closedBit))
	return true
}

// releaseIfDue releases a closed object, or leaves that to what still needs it.
func (h *Header) releaseIfDue(call *entry.Call) error {
	h.mu.Lock(&call.Held)
	h.lingering = true
	due := h.takeDue()
	h.mu.Unlock(&call.Held)
	if !due {
		return nil
	}
	return releaseAll(call, []*Header{h})
}

// RequireIdle makes a call in flight fatal in the safety build.
func (h *Header) RequireIdle() { h.requireNoCalls(h.state.Load()) }

func (h *Header) requireNoCalls(state uint32) {
	if calls := state % closedBit; tags.Safety && calls != 0 {
		fatal.Raise(errs.FatalLogic, "%s was closed with %d call(s) on it in flight", h, calls)
	}
}

// awaitCalls waits until no call is in flight on a closed object, and reports
// whether that happened in time. The safety build has made sure of it already.
func (h *Header) awaitCalls(call *entry.Call) bool {
	if tags.Safety {
		return true
	}
	for waited := time.Duration(0); h.state.Load() != closedBit; waited += callsPoll {
		if call.TimedOut() && waited >= callsGrace {
			return false
		}
		time.Sleep(callsPoll)
	}
	return true
}

// GiveWay follows the Leave of a call during which the object was closed. It lets
// that Close go on first, so that the call's error seldom comes before the release.
func GiveWay() { time.Sleep(2 * callsPoll) }

// Abandon ends an object without its release function: one whose construction
// failed, or that owns nothing. Calls in flight may finish.
func (h *Header) Abandon(call *entry.Call) error {
	h.state.Or(closedBit)
	return h.TakeDependencies().End(call)
}

// TakeDependencies is for a release function that has to leave some of its work
// for later. What h depends on then stays until the caller ends the result.
func (h *Header) TakeDependencies() Dependencies {
	needs := h.needs
	h.needs = nil
	return needs
}

// End gives the dependencies up, and releases whatever lingered for them.
func (d Dependencies) End(call *entry.Call) error { return releaseAll(call, d.unlink(call, nil)) }

// unlink adds to due the targets that lingered only for d.
func (d Dependencies) unlink(call *entry.Call, due []*Header) []*Header {
	for _, l := range d {
		if l.unlink(call) {
			due = append(due, l.target)
		}
	}
	return due
}

// releaseAll releases the objects, then whatever lingered for them. In the safety build
// none has a call in flight, since that would have made its Close fatal.
func releaseAll(call *entry.Call, due []*Header) (err error) {
	for len(due) > 0 {
		h := due[0]
		due = due[1:]
		if !tags.Safety && call.InFlight && call.Scope.Receiver == (Receiver{h}) {
			// Another goroutine closed the call's receiver, which lingered for something that
			// this call made and has now ended. The call must not wait for itself.
			go h.releaseLater(call.Scope)
			continue
		}
		if !tags.Safety && !h.awaitCalls(call) {
			go h.releaseLater(call.Scope)
			err = cmp.Or[error](err, errs.New(errs.Timeout,
				"a call on %s has not returned within the Timeout of %v; the object is freed when it has", h, call.Timeout))
			continue
		}
		err = errs.First(err, h.release(call))
		// A copy of the handle keeps the header, which must not keep the rest.
		h.release = nil
		due = h.TakeDependencies().unlink(call, due)
	}
	return err
}

// releaseLater releases h once its last call has left. Nobody hears of an error.
func (h *Header) releaseLater(scope *entry.Scope) {
	for h.state.Load() != closedBit {
		time.Sleep(entry.LongestSleep)
	}
	call := entry.Start(scope)
	call.Overdue = true
	_ = releaseAll(call, []*Header{h})
}
