package handle

import (
	"strconv"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

const (
	magic = 0x6e76726d_68646c31

	// The state word holds the count of calls in flight, and this bit.
	closedBit = 1 << 30
)

// Header is the life cycle of one object.
type Header struct {
	magic uint64
	state atomic.Uint32

	kind, label string
	release     func(*entry.Call) error

	// needs is changed only by whoever is making or releasing the object.
	needs Dependencies

	mu     lockorder.Handle
	newest *link // the list of dependants
	// building is set until the constructor has finished.
	building bool
	// lingering marks a closed object whose release is left to its last
	// dependant, or to its constructor.
	lingering bool
}

// Dependencies are the objects that one object keeps from being released.
type Dependencies []*link

// link is one dependency, as an element of the target's list of dependants.
type link struct {
	dependant, target *Header
	newer, older      *link
}

// Init makes the header live, and starts the object's construction. Built or
// Abandon ends that. release frees the object's resources; it runs once, after
// Close and after the release of every dependant.
func (h *Header) Init(kind, label string, release func(*entry.Call) error) {
	h.magic, h.kind, h.label, h.release, h.building = magic, kind, label, release, true
}

// Built ends a construction that succeeded. If the object was closed meanwhile,
// as part of its parent, it is released now and the result is an error.
func (h *Header) Built(call *entry.Call) error {
	h.mu.Lock(&call.Held)
	h.building = false
	due := h.takeDue()
	h.mu.Unlock(&call.Held)
	if due {
		// The caller is told that its object is gone, which says more than this could.
		_ = releaseAll(call, []*Header{h})
	}
	if !h.Live() {
		return h.Closed()
	}
	return nil
}

// takeDue reports, to one caller only, that a lingering object is no longer
// needed. The caller holds h.mu.
func (h *Header) takeDue() bool {
	if !h.lingering || h.building || h.newest != nil {
		return false
	}
	h.lingering = false
	return true
}

// String names the object for messages.
func (h *Header) String() string {
	if h.label == "" {
		return h.kind
	}
	return h.kind + " " + strconv.Quote(h.label)
}

// Kind returns the name of the object's public type.
func (h *Header) Kind() string { return h.kind }

// Label returns the user's name for the object.
func (h *Header) Label() string { return h.label }

// Live reports whether the object is open. A corrupt header is fatal in the
// safety build.
func (h *Header) Live() bool {
	h.verify()
	return h.state.Load() < closedBit
}

func (h *Header) verify() {
	if tags.Safety && h.magic != magic {
		panic(fatal.CorruptHeader(h.magic))
	}
}

// Enter counts a call in flight and reports whether the object is open. Leave
// must follow if it is.
func (h *Header) Enter() bool {
	h.verify()
	if h.state.Add(1) < closedBit {
		return true
	}
	h.Leave()
	return false
}

// Leave ends a call that Enter counted.
func (h *Header) Leave() { h.state.Add(^uint32(0)) }

// Closed returns the error for a use of the object after Close.
func (h *Header) Closed() error {
	return errs.New(errs.InvalidHandle, "%s is closed", h)
}

// DependOn makes h a dependant of target until h is released.
func (h *Header) DependOn(call *entry.Call, target *Header) error {
	target.verify()
	target.mu.Lock(&call.Held)
	defer target.mu.Unlock(&call.Held)
	if !target.Live() {
		return target.Closed()
	}
	l := &link{dependant: h, target: target, older: target.newest}
	if l.older != nil {
		l.older.newer = l
	}
	target.newest = l
	h.needs = append(h.needs, l)
	return nil
}

// unlink removes l from its target's list, and reports whether the target was
// only lingering for it.
func (l *link) unlink(call *entry.Call) bool {
	target := l.target
	target.verify()
	target.mu.Lock(&call.Held)
	defer target.mu.Unlock(&call.Held)
	if l.older != nil {
		l.older.newer = l.newer
	}
	if l.newer != nil {
		l.newer.older = l.older
	} else {
		target.newest = l.older
	}
	return target.takeDue()
}

// dependants lists those of h, the newest first.
func (h *Header) dependants(call *entry.Call) (list []*Header) {
	h.verify()
	h.mu.Lock(&call.Held)
	defer h.mu.Unlock(&call.Held)
	for l := h.newest; l != nil; l = l.older {
		list = append(list, l.dependant)
	}
	return list
}

// Receiver is an object as the calls on it see it. The methods are not Header's own,
// because the linker would then keep them for every kind of object, including
// those outside the safety subset.
type Receiver struct{ Header *Header }

// LeaveCall counts one call fewer as in flight.
func (r Receiver) LeaveCall() { r.Header.Leave() }

// ErrIfClosed returns the error for a call on the object, once it is closed.
func (r Receiver) ErrIfClosed() error {
	if r.Header.Live() {
		return nil
	}
	return r.Header.Closed()
}
