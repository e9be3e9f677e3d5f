// Package handle keeps the life cycle of the objects behind public handles. It
// makes no system call.
//
// An object is open from its constructor until Close, and is released, which
// frees what it owns, once nothing needs it any more. Two things need an object:
// its dependants, such as its children, and the calls that are in flight on it.
// In the safety build, closing an object that is still needed is a fatal error.
// The standard build closes the handle all the same and puts off the release:
// the last dependant does it, and calls in flight are first made to fail.
//
// A handle points at its object, which the garbage collector keeps for as long
// as any copy of the handle exists. So a stale handle always finds its own
// closed header, and never a newer object.
package handle

import "github.com/nvrm-go/nvrm/internal/fatal"

// Ref is the underlying type of every public handle. A type defined as a Ref
// has none of its methods, so only our packages can look inside.
type Ref[T any] = RefBy[*T]

// RefBy takes the pointer's type, because all pointers share one compiled copy of generic code.
type RefBy[P any] struct {
	object P
	// The latch is kept outside the object so that the right domain is locked
	// down even when the object is corrupt.
	latch *fatal.Latch
}

// NewRef returns a handle to object.
func NewRef[P any](object P, latch *fatal.Latch) *RefBy[P] {
	return &RefBy[P]{object: object, latch: latch}
}

// Object returns the object, or nil for a nil or zero-valued handle.
func (r *RefBy[P]) Object() (none P) {
	if r == nil {
		return none
	}
	return r.object
}

// Latch returns the latch of the object's domain.
func (r *RefBy[P]) Latch() *fatal.Latch { return r.latch }

// Of returns the Ref in a handle of another package, whose type of object the caller cannot name.
func Of[T any, H ~struct {
	object *T
	latch  *fatal.Latch
}](h *H) *Ref[T] {
	var r Ref[T]
	if h != nil {
		r = Ref[T](*h)
	}
	return &r
}
