package core

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// MaxLabelBytes limits the label of an object.
const MaxLabelBytes = 256

var lastID atomic.Uint64

// Object is embedded in whatever a handle can name.
type Object struct {
	handle.Header
	// Resets is that of the channel group that the object belongs to, or nil.
	Resets *ResetCount

	lib   *Lib
	id    uint64
	scope entry.Scope
}

// ResetCount counts the resets of one channel group.
type ResetCount struct {
	Group uint64
	Count atomic.Uint64
}

// Now returns the origin of an error that arises in the group at present.
func (r *ResetCount) Now() errs.Origin { return errs.Origin{Group: r.Group, Resets: r.Count.Load()} }

// ObjectSpec says how to make and end an object.
type ObjectSpec struct {
	Kind, Label string
	// Needs lists what the object depends on, its parent first.
	Needs []*Object
	// Timeout bounds the calls on the object. Zero means the parent's.
	Timeout time.Duration
	// Build leaves nothing behind if it fails.
	Build   func(*entry.Call) error
	Release func(*entry.Call) error
}

// Base returns the Object of whatever embeds it.
func (o *Object) Base() *Object { return o }

// Lib returns the library instance that the object belongs to.
func (o *Object) Lib() *Lib { return o.lib }

// Serial identifies the object to observers. It is not called ID, because the linker would
// keep a copy for every type of object, in case one were used as a backend.Memory.
func (o *Object) Serial() uint64 { return o.id }

// Scope returns the limits of the calls on the object.
func (o *Object) Scope() *entry.Scope { return &o.scope }

// Create brings the object to life. What it needs cannot be released from
// before Build runs until after Release.
func (o *Object) Create(call *entry.Call, spec ObjectSpec) error {
	if len(spec.Label) > MaxLabelBytes {
		return errs.Bad("Label has %d bytes; the limit is %d", len(spec.Label), MaxLabelBytes)
	}
	if len(spec.Needs) > 0 {
		o.inherit(spec.Needs[0])
	}
	o.id = lastID.Add(1)
	o.scope.Receiver, o.scope.Timeout = handle.Receiver{Header: &o.Header}, cmp.Or(spec.Timeout, o.scope.Timeout)
	report, release := tools.Object{ID: o.id, Kind: spec.Kind, Label: spec.Label}, spec.Release
	o.Init(spec.Kind, spec.Label, func(call *entry.Call) error {
		// The release may be part of another object's Close, with another Timeout.
		call.Timeout = min(call.Timeout, o.scope.Timeout)
		err := release(call)
		report.Closed = true
		o.lib.reportObject(report)
		return err
	})
	for _, need := range spec.Needs {
		if err := o.DependOn(call, &need.Header); err != nil {
			return errs.First(err, o.Abandon(call))
		}
	}
	if err := spec.Build(call); err != nil {
		return errs.First(err, o.Abandon(call))
	}
	o.lib.reportObject(report)
	return o.Built(call)
}

func (o *Object) inherit(parent *Object) {
	o.lib, o.scope, o.Resets = parent.lib, parent.scope, parent.Resets
}

// Close ends the handle; see [handle.Header.Close].
func (o *Object) Close(call *entry.Call) error {
	o.reportClosing()
	return o.Header.Close(call)
}

// CloseAll closes the object with its dependants; see [handle.Header.CloseAll].
func (o *Object) CloseAll(call *entry.Call) error {
	o.reportClosing()
	return o.Header.CloseAll(call)
}

func (o *Object) reportClosing() {
	if tell := o.lib.Observer.Closing; tell != nil {
		tell(o.id)
	}
}

// Borrow makes o live under parent, as an object that owns nothing and that
// its maker ends with Abandon. Closing such an object releases nothing.
func (o *Object) Borrow(parent *Object, kind, label string) {
	o.inherit(parent)
	o.id, o.scope.Receiver = parent.id, handle.Receiver{Header: &o.Header}
	o.Init(kind, label, nil)
}

// Handle returns the handle for a new object, or else the error.
func Handle[P interface{ Base() *Object }](object P, err error) (*handle.RefBy[P], error) {
	if err != nil {
		return nil, err
	}
	return handle.NewRef(object, &object.Base().lib.domain.Latch), nil
}

// Defaults returns the attributes that attr points to; nil means all zero.
func Defaults[T any](attr *T) T {
	if attr == nil {
		var zero T
		return zero
	}
	return *attr
}

// CheckDescriptor refuses a number that is no descriptor, and might become one
// if it were cut to 32 bits.
func CheckDescriptor(fd int) error {
	const maxDescriptor = 1<<31 - 1
	if fd < 0 || fd > maxDescriptor {
		return errs.Bad("fd is %d; it must be from 0 to %d", fd, maxDescriptor)
	}
	return nil
}
