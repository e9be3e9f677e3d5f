package handle

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/testutil/fataltest"
)

// none is a call that holds no lock. The tests that share it do not run in parallel.
var none = entry.Start(&entry.Scope{Latch: new(fatal.Latch), Timeout: time.Hour})

// family makes objects with one-letter names, and notes the order of their release.
type family struct {
	t        *testing.T
	released string
}

func (f *family) add(name string, needs ...*Header) *Header {
	h := new(Header)
	h.Init(name, "", func(*entry.Call) error { f.released += name; return nil })
	for _, target := range needs {
		f.want(h.DependOn(none, target), nil, f.released)
	}
	f.want(h.Built(none), nil, f.released)
	return h
}

func (f *family) want(err, kind error, released string) {
	f.t.Helper()
	if !errors.Is(err, kind) || f.released != released {
		f.t.Fatalf("got %v with %q released, want %v with %q", err, f.released, kind, released)
	}
}

func TestAClosedObjectIsReleasedOnceAndRefusesEverything(t *testing.T) {
	t.Attr("verifies", "SR-01 SR-02")
	f := &family{t: t}
	a := f.add("a")
	if !a.Live() || !a.Enter() {
		t.Fatal("a new object is not open")
	}
	a.Leave()
	f.want(a.Close(none), nil, "a")
	f.want(a.Close(none), errs.InvalidHandle, "a")
	f.want(f.add("b").DependOn(none, a), errs.InvalidHandle, "a")
	if a.Enter() || a.Live() || a.state.Load() != closedBit {
		t.Errorf("a closed object has the state %#x", a.state.Load())
	}
}

func TestDependantsMayGoInAnyOrder(t *testing.T) {
	for _, order := range []string{"abc", "acb", "bac", "bca", "cab", "cba"} {
		f := &family{t: t}
		parent := f.add("p")
		children := []*Header{f.add("a", parent), f.add("b", parent), f.add("c", parent)}
		for i, name := range order {
			if tags.Safety {
				newest := max(order[i], order[min(i+1, 2)], order[2])
				fataltest.Raises(t, errs.OutOfOrderFree, "p is still needed by "+string(newest), func() { _ = parent.Close(none) })
			}
			f.want(children[name-'a'].Close(none), nil, order[:i+1])
		}
		f.want(parent.Close(none), nil, order+"p")
	}
}

func TestTheStandardBuildPutsOffAnEarlyRelease(t *testing.T) {
	if tags.Safety {
		t.Skip("an early Close is fatal")
	}
	f := &family{t: t}
	root := f.add("r")
	parent := f.add("p", root)
	a, b := f.add("a", parent), f.add("b", parent)
	f.want(root.Close(none), nil, "")
	f.want(parent.Close(none), nil, "")
	f.want(a.Close(none), nil, "a")
	f.want(b.Close(none), nil, "abpr")
}

func TestACloseDuringACallIsFatal(t *testing.T) {
	if !tags.Safety {
		t.Skip("the standard build waits for the call")
	}
	t.Attr("verifies", "SR-06")
	f := &family{t: t}
	alone, parent := f.add("a"), f.add("p")
	f.add("c", parent)
	// With a dependant as well, the call in flight wins.
	for _, h := range []*Header{alone, parent} {
		h.Enter()
		h.Enter()
		fataltest.Raises(t, errs.FatalLogic, "2 call(s)", h.RequireIdle)
		h.Leave()
		fataltest.Raises(t, errs.FatalLogic, "1 call(s)", func() { _ = h.Close(none) })
	}
}

func TestEveryWayInChecksTheHeader(t *testing.T) {
	t.Attr("verifies", "SR-09")
	f := &family{t: t}
	for _, use := range []func(h, child *Header){
		func(h, _ *Header) { h.Live() },
		func(h, _ *Header) { h.Enter() },
		func(h, _ *Header) { _ = h.Close(none) },
		func(h, _ *Header) { _ = h.CloseAll(none) },
		func(h, child *Header) { _ = child.DependOn(none, h) },
		func(_, child *Header) { _ = child.Close(none) },
	} {
		h := f.add("h")
		child := f.add("c", h)
		h.magic = 0xbad
		fataltest.Raises(t, errs.FatalConsistency, "0xbad", func() { use(h, child) })
	}
}

func TestAbandonSkipsTheReleaseAndFreesTheParent(t *testing.T) {
	f := &family{t: t}
	parent := f.add("p")
	child := f.add("c", parent)
	f.want(child.Abandon(none), nil, "")
	f.want(child.Close(none), errs.InvalidHandle, "")
	f.want(parent.Close(none), nil, "p")
}

func TestCloseAllClosesEachBeforeWhatItNeeds(t *testing.T) {
	f := &family{t: t}
	root := f.add("r")
	// The graph is older than the buffer that it names.
	graph, buffer, other := f.add("g", root), f.add("b", root), f.add("o", root)
	f.want(graph.DependOn(none, buffer), nil, "")
	other.release = func(*entry.Call) error { return errs.Timeout }
	f.want(root.CloseAll(none), errs.Timeout, "gbr")
	f.want(root.CloseAll(none), errs.InvalidHandle, "gbr")
}

func TestCloseAllLeavesItsParentToAnObjectThatIsBeingClosed(t *testing.T) {
	f := &family{t: t}
	root := f.add("r")
	child := f.add("c", root)
	child.release = func(call *entry.Call) error {
		f.want(root.CloseAll(call), nil, "")
		return nil
	}
	f.want(child.Close(none), nil, "r")
}

func TestCloseAllReachesTheDependantsOfALingeringObject(t *testing.T) {
	if tags.Safety {
		t.Skip("an early Close is fatal")
	}
	f := &family{t: t}
	root := f.add("r")
	parent := f.add("p", root)
	f.add("c", parent)
	f.want(parent.Close(none), nil, "")
	f.want(root.CloseAll(none), nil, "cpr")
}

func TestAnObjectThatIsClosedDuringItsConstructionIsReleasedByItsMaker(t *testing.T) {
	f := &family{t: t}
	root, child := f.add("r"), new(Header)
	child.Init("c", "", func(*entry.Call) error { f.released += "c"; return nil })
	f.want(child.DependOn(none, root), nil, "")
	f.want(root.CloseAll(none), nil, "")
	f.want(child.Built(none), errs.InvalidHandle, "cr")
}

func TestAReleaseCanKeepWhatItDependsOn(t *testing.T) {
	f := &family{t: t}
	root := f.add("r")
	child := f.add("c", root)
	var kept Dependencies
	child.release = func(*entry.Call) error { kept = child.TakeDependencies(); return nil }
	f.want(root.CloseAll(none), nil, "")
	f.want(kept.End(none), nil, "r")
}

func TestTheStandardBuildReleasesOnlyOnceTheCallsHaveLeft(t *testing.T) {
	if tags.Safety {
		t.Skip("a Close during a call is fatal")
	}
	for stay, kind := range map[time.Duration]error{time.Second: nil, 3 * time.Second: errs.Timeout} {
		synctest.Test(t, func(t *testing.T) {
			var released atomic.Bool
			h := (&family{t: t}).add("h")
			h.release = func(*entry.Call) error { released.Store(true); return nil }
			h.Enter()
			time.AfterFunc(stay, func() {
				if released.Load() {
					t.Error("the object was released during a call")
				}
				h.Leave()
			})
			err := h.Close(entry.Start(&entry.Scope{Timeout: 2 * time.Second}))
			if !errors.Is(err, kind) || released.Load() != (kind == nil) {
				t.Errorf("Close gave %v, and released is %t", err, released.Load())
			}
			if time.Sleep(2 * time.Second); !released.Load() {
				t.Error("the object was never released")
			}
		})
	}
}

func TestNames(t *testing.T) {
	var plain, labelled Header
	plain.Init("Buffer", "", nil)
	labelled.Init("Buffer", "a\nb", nil)
	if plain.String() != "Buffer" || labelled.Label() != "a\nb" || !strings.Contains(labelled.Closed().Error(), `Buffer "a\nb" is closed`) {
		t.Errorf("got %q and %q", &plain, &labelled)
	}
}

func TestRef(t *testing.T) {
	object, latch := new(int), new(fatal.Latch)
	ref := *NewRef(object, latch)
	if ref.Object() != object || ref.Latch() != latch || (*Ref[int])(nil).Object() != nil || new(Ref[int]).Object() != nil {
		t.Error("a Ref gave the wrong object or latch")
	}
}

func TestTheCountOfCallsNeverRunsIntoTheClosedBit(t *testing.T) {
	h := (&family{t: t}).add("h")
	h.state.Store(closedBit - 1)
	if h.Enter() || !h.Live() {
		t.Errorf("the state is %#x", h.state.Load())
	}
}

func TestACloseWithNoTimeLeftGivesCallsTheirGraceAndThenLeavesTheReleaseToThem(t *testing.T) {
	if tags.Safety {
		t.Skip("a Close during a call is fatal")
	}
	synctest.Test(t, func(t *testing.T) {
		var released atomic.Bool
		h := (&family{t: t}).add("h")
		h.release = func(*entry.Call) error { released.Store(true); return nil }
		h.Enter()
		start := time.Now()
		if err := h.Close(entry.Start(new(entry.Scope))); !errors.Is(err, errs.Timeout) || time.Since(start) != callsGrace {
			t.Errorf("Close gave %v after %v", err, time.Since(start))
		}
		time.Sleep(time.Second)
		early := released.Load()
		h.Leave()
		if time.Sleep(2 * entry.LongestSleep); early || !released.Load() {
			t.Errorf("released during the call: %t; after it: %t", early, released.Load())
		}
	})
}

func TestACallThatEndsTheLastDependantOfItsReceiverDoesNotWaitForItself(t *testing.T) {
	if tags.Safety {
		t.Skip("an early Close is fatal")
	}
	synctest.Test(t, func(t *testing.T) {
		var released atomic.Bool
		f := &family{t: t}
		parent := f.add("p")
		parent.release = func(*entry.Call) error { released.Store(true); return nil }
		child := f.add("c", parent)
		call := entry.Start(&entry.Scope{Timeout: time.Second, Receiver: Receiver{parent}})
		call.InFlight = parent.Enter()
		f.want(parent.Close(none), nil, "")
		f.want(child.Close(call), nil, "c")
		call.LeaveReceiver()
		if time.Sleep(2 * entry.LongestSleep); !released.Load() {
			t.Error("the receiver was never released")
		}
	})
}

func TestCloseAllGoesOnBelowAChildThatIsBeingClosed(t *testing.T) {
	f := &family{t: t}
	root := f.add("r")
	child := f.add("c", root)
	f.add("a", child)
	// The child's CloseAll has come as far as its newest dependant when the root's begins.
	f.add("b", child).release = func(*entry.Call) error {
		f.want(root.CloseAll(none), nil, "a")
		return nil
	}
	f.want(child.CloseAll(none), nil, "acr")
}

func TestACallInFlightSeesThatItsReceiverWasAbandoned(t *testing.T) {
	f := &family{t: t}
	h := f.add("a")
	h.Enter()
	f.want(Receiver{h}.ErrIfClosed(), nil, "")
	f.want(h.Abandon(none), nil, "")
	f.want(Receiver{h}.ErrIfClosed(), errs.InvalidHandle, "")
}

func TestTheRefOfANilHandleHasNoObject(t *testing.T) {
	type public Ref[int]
	object := new(int)
	if Of((*public)(NewRef(object, nil))).Object() != object || Of((*public)(nil)).Object() != nil {
		t.Error("a handle gives another object than its own")
	}
}
