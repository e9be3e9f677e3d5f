// Package entry describes one call of an entry point: the locks that it holds,
// and the time that it has left.
//
// The generated wrapper of each entry point makes a [Call] on its stack, and
// passes it to everything that the call does. All the waits of a call therefore
// share one clock, and that is how a Timeout bounds the whole call, whatever its
// parts. The clock starts when the call first has to wait, so that a call which
// never waits never reads it.
//
// A pointer that is passed to an interface or to a stored function is allocated.
// Enqueues and waits must not allocate, so they give backends a plain value
// ([Call.Backend]), and stored functions a copy ([Call.Fork]).
package entry

import (
	"context"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

const (
	// LongestSleep bounds every single sleep. It is how late a call may see that
	// its context has ended, its object was closed or its domain locked down.
	LongestSleep = 10 * time.Millisecond
	// shortestPause is the first sleep of a call that has nothing to sleep on.
	shortestPause = 200 * time.Microsecond
)

// Scope is what all the calls on one object have in common.
type Scope struct {
	Latch   *fatal.Latch
	Timeout time.Duration
	// Remote is set if the backend's requests go to another process.
	Remote bool
	// Receiver is the object itself, or nil.
	Receiver Receiver
}

// Receiver is the object that a call is made on.
type Receiver interface {
	// ErrIfClosed returns nil for as long as the object is open.
	ErrIfClosed() error
	// LeaveCall ends a call that was counted as in flight.
	LeaveCall()
}

// Call is one call of an entry point, or one step of a goroutine of the library.
type Call struct {
	_    [0]func() // saves firmware a function for ==
	Held lockorder.Held
	// InFlight says that the call is counted on its receiver. Such a call stops
	// waiting when another goroutine closes the receiver.
	InFlight bool
	// Overdue marks the release of memory that was held back; see backend.Caller.
	Overdue bool

	hasDeadline bool

	Scope *Scope
	// Timeout starts as the scope's. Context may be nil.
	Timeout time.Duration
	Context context.Context

	deadline, start time.Time
}

// Start returns a call for a goroutine of the library.
func Start(scope *Scope) *Call { return &Call{Scope: scope, Timeout: scope.Timeout} }

// Fork returns a copy of c on the heap, with the same limits and the same clock.
//
//go:noinline
func (c *Call) Fork() *Call {
	fork := *c
	fork.InFlight = false
	return &fork
}

// SetDeadline adds a limit to the call. The earliest of its limits wins.
func (c *Call) SetDeadline(deadline time.Time) { c.deadline, c.hasDeadline = deadline, true }

// NeverWait makes every wait of the call end at once with a timeout.
func (c *Call) NeverWait() { c.SetDeadline(time.Time{}) }

// LeaveReceiver stops counting the call as in flight.
func (c *Call) LeaveReceiver() {
	if c.InFlight {
		c.InFlight = false
		c.Scope.Receiver.LeaveCall()
	}
}

// elapsed starts the clock if need be, and returns the time and how long it has run.
func (c *Call) elapsed() (time.Time, time.Duration) {
	now := time.Now()
	if c.start.IsZero() {
		c.start = now
	}
	return now, now.Sub(c.start)
}

// TimedOut reports whether the call has lasted for the whole of its Timeout.
func (c *Call) TimedOut() bool {
	_, elapsed := c.elapsed()
	return elapsed >= c.Timeout
}

// Left returns how much longer the call may wait, or the error that ends it.
func (c *Call) Left() (time.Duration, error) {
	if err := c.Scope.Latch.Err(); err != nil {
		return 0, err
	}
	if c.InFlight {
		if err := c.Scope.Receiver.ErrIfClosed(); err != nil {
			return 0, err
		}
	}
	now, elapsed := c.elapsed()
	left := c.Timeout - elapsed
	if c.Context != nil {
		if err := c.Context.Err(); err != nil {
			return 0, errs.Wrap(errs.Timeout, err, "the work had not finished when the call's context ended")
		}
		// The context's own timer ends the wait, so that its Err is set by then.
		if deadline, ok := c.Context.Deadline(); ok {
			left = min(left, max(deadline.Sub(now), time.Microsecond))
		}
	}
	if left <= 0 {
		return 0, errs.Wrap(errs.Timeout, context.DeadlineExceeded, "the work has not finished within the Timeout of %v", c.Timeout)
	}
	if c.hasDeadline {
		left = min(left, c.deadline.Sub(now))
	}
	if left <= 0 {
		return 0, errDeadline
	}
	return left, nil
}

// errDeadline is made once, because a call that never waits meets it and must
// not allocate. Errors are copied before they are changed.
var errDeadline error = &errs.Error{
	Kind: errs.Timeout, Cause: context.DeadlineExceeded, Detail: "the work has not finished by the deadline",
}

// Continue is for a call of many steps, none of which may have to wait. It
// returns the error that ends the call, if a limit has passed.
func (c *Call) Continue() error {
	// A context makes its Done channel on first use, so Err is asked instead.
	if !c.TimedOut() && (c.Context == nil || c.Context.Err() == nil) {
		return nil
	}
	_, err := c.Left()
	return err
}

// Pause sleeps briefly, for a call that waits for something which cannot wake
// it. The longer the call has waited, the longer it sleeps.
func (c *Call) Pause() error {
	c.Held.MaySleep()
	left, err := c.Left()
	if err != nil {
		return err
	}
	_, elapsed := c.elapsed()
	time.Sleep(min(max(elapsed/8, shortestPause), LongestSleep, left))
	return nil
}

// Backend describes the call to a backend, for a request that may take all the
// time that is left. It is small, but a copy in each caller would add 6 KiB to firmware.
//
//go:noinline
func (c *Call) Backend() backend.Caller {
	caller := backend.Caller{Held: c.Held, Overdue: c.Overdue}
	if c.Scope.Remote {
		caller.Deadline = c.end()
	}
	return caller
}

// Briefly is Backend for a request that the caller will repeat if it times out.
// The caller can then see its context end, or its receiver close, in between.
func (c *Call) Briefly() backend.Caller {
	caller := backend.Caller{Held: c.Held, Overdue: c.Overdue}
	if c.Scope.Remote {
		caller.Deadline, _ = c.elapsed()
	}
	return caller
}

// end returns the earliest of the call's limits, or the present if that has passed.
func (c *Call) end() time.Time {
	now, elapsed := c.elapsed()
	left := c.Timeout - elapsed
	if c.hasDeadline {
		left = min(left, c.deadline.Sub(now))
	}
	if c.Context != nil {
		if deadline, ok := c.Context.Deadline(); ok {
			left = min(left, deadline.Sub(now))
		}
	}
	return now.Add(max(left, 0))
}
