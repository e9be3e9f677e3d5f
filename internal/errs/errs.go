// Package errs holds the library's one error type and its sentinels, which
// package nvrmgpu re-exports.
//
// Every error has one kind, which is a sentinel, and may have a cause, such as
// an errno. Both match under errors.Is. Inner layers make an error with its
// kind and detail, and the entry point's wrapper adds the name of the call.
//
// Error is public under another name, so what only the library needs of it is
// reached through functions here, and never through fields or methods.
package errs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The sentinels. Package nvrmgpu documents each one.
//
//nolint:staticcheck // The package's name is their prefix: errs.Timeout.
var (
	InvalidHandle       = errors.New("invalid handle")
	InvalidDVMSState    = errors.New("invalid DVMS state")
	Hardware            = errors.New("hardware error")
	OutOfOrderFree      = errors.New("closed out of order")
	InsufficientMemory  = errors.New("insufficient memory")
	Resource            = errors.New("resource error")
	Lockdown            = errors.New("locked down")
	FatalConsistency    = errors.New("fatal consistency error")
	FatalLogic          = errors.New("fatal logic error")
	FatalOS             = errors.New("fatal OS error")
	FatalUncheckedPanic = errors.New("fatal unchecked panic")
	BadParameter        = errors.New("bad parameter")
	NotSupported        = errors.New("not supported")
	InvalidState        = errors.New("invalid state")
	Timeout             = errors.New("timeout")
	DeviceNotFound      = errors.New("device not found")
	AccessDenied        = errors.New("access denied")
	GPUFault            = errors.New("GPU fault")
	DeviceLost          = errors.New("device lost")
	WorkDropped         = error(workDropped{})
)

// workDropped is a sentinel that matches GPUFault too.
type workDropped struct{}

func (workDropped) Error() string { return "work dropped" }
func (workDropped) Unwrap() error { return GPUFault }

// Error is the concrete type of every error that the library returns.
type Error struct {
	// Call is the entry point that failed, such as "Stream.Launch".
	Call string
	// Kind is the sentinel that the error matches under errors.Is.
	Kind error
	// Detail says what was wrong, with the values and limits involved.
	Detail string
	// Cause is the errno or other error underneath, if there is one.
	Cause error

	// Stream, Operation, Kernel and Address say where the work stands after
	// a GPU fault or a timeout. Each is zero where it is not known.
	Stream    string
	Operation string
	Kernel    string
	Address   uint64

	deviceLost bool
	origin     Origin
	fdProblem  string // see BadDescriptor
}

// Origin says when and where an error arose, so that a later Recover can tell
// whether a Reset has already dealt with it. It holds only numbers, so that an
// error which the application keeps does not keep a closed object alive.
type Origin struct {
	// Group identifies the channel group. It is 0 for an error of no group.
	Group uint64
	// Resets is how often that group had been reset.
	Resets uint64
	// Lasting is set if the error sticks to the group until it is reset.
	Lasting bool

	// For a timeout that a stream's owner was told of: the stream, the number of
	// the operation that was awaited, and that of the last one queued by then.
	Stream, Awaited, Queued uint64
}

// OriginOf returns where e arose.
func OriginOf(e *Error) Origin { return e.origin }

// WithOrigin returns a copy of err that arose at origin.
func WithOrigin(err error, origin Origin) *Error {
	e := From(err)
	e.origin = origin
	return e
}

// WithDeviceLost returns a copy of err that also matches DeviceLost.
func WithDeviceLost(err error) *Error {
	e := From(err)
	e.deviceLost = true
	return e
}

// New returns an error of the given kind.
//
//go:noinline
func New(kind error, format string, args ...any) *Error {
	return Wrap(kind, nil, format, args...)
}

// Wrap returns an error of the given kind that also matches cause. Like the other
// functions here that hundreds of error paths call, it is not inlined, since each
// copy would add to the size of the user's firmware.
//
//go:noinline
func Wrap(kind, cause error, format string, args ...any) *Error {
	return &Error{Kind: kind, Detail: fmt.Sprintf(format, args...), Cause: cause}
}

// Bad returns an error of kind BadParameter. The text should name the field,
// its value and the limit.
//
//go:noinline
func Bad(format string, args ...any) error {
	return New(BadParameter, format, args...)
}

// Error gives the call, the kind, the detail and the cause, in that order.
func (e *Error) Error() string {
	text, lost := "nvrmgpu", ""
	if e.deviceLost {
		lost = DeviceLost.Error()
	}
	for _, part := range [...]string{e.Call, lost, message(e.Kind), e.Detail, message(e.Cause)} {
		if part != "" {
			text += ": " + part
		}
	}
	return text
}

func message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// Is reports whether target is the error's kind.
func (e *Error) Is(target error) bool {
	return errors.Is(e.Kind, target) || e.deviceLost && target == DeviceLost
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

// From returns err as an *Error that the caller may change. The result is a
// copy, because a sticky error is handed to many calls. A foreign error
// becomes the cause of an error of kind Resource.
//
//go:noinline
func From(err error) *Error {
	if e, ok := err.(*Error); ok {
		own := *e
		return &own
	}
	return &Error{Kind: Resource, Cause: err}
}

// First returns the first error that is not nil, or nil. It is cmp.Or with less code at
// each call, which mostly has two errors and so builds no list.
//
//go:noinline
func First(first, second error, more ...error) error {
	return cmp.Or(first, second, cmp.Or(more...))
}

// InCall returns err as an *Error that names call.
func InCall(call string, err error) error {
	e := From(err)
	e.Call = call
	return e
}

// Printable returns a user's label as it is, or quoted if it holds anything that
// could break a line or steer a terminal.
func Printable(label string) string {
	if !utf8.ValidString(label) || strings.ContainsFunc(label, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(label)
	}
	return label
}

// IsFatal reports whether err locked its domain down, or found it locked down.
func IsFatal(err error) bool {
	kinds := []error{OutOfOrderFree, Lockdown, FatalConsistency, FatalLogic, FatalOS, FatalUncheckedPanic}
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}
