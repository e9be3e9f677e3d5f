package core

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/flight"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// EntryPoint is what the generated wrapper knows about its entry point.
type EntryPoint struct {
	Name  string
	Modes backend.Modes
	// Closes marks Close and CloseAll, which are not themselves calls in flight.
	Closes bool
	// When a call succeeds, the flight recorder has only the operations of one that
	// Enqueues, and the time too of one that Waits.
	Enqueues, Waits bool
}

// NoHandle returns the error for a call on a nil or zero-valued handle.
func (e *EntryPoint) NoHandle() error {
	return errs.InCall(e.Name, NoHandle("the handle"))
}

// NoHandle returns the error for a nil or zero-valued handle in field.
func NoHandle(field string) error {
	return errs.New(errs.InvalidHandle, "%s is nil or zero-valued", field)
}

// Unsupported returns the error for a call outside the safety subset.
func (e *EntryPoint) Unsupported() error {
	return errs.InCall(e.Name, errs.New(errs.NotSupported, "the call is outside the safety subset"))
}

func (e *EntryPoint) allowedIn(d *Domain) bool { return e.Modes&(1<<d.step.Load()) != 0 }

//go:noinline
func wrongMode(d *Domain) error {
	return errs.New(errs.InvalidState, "the call is not allowed in mode %s", ModeNames[d.Step()])
}

// Gate makes the checks around one call. The wrapper calls Enter or EnterDomain, the
// implementation, and Exit. It ends with a deferred Guard in the safety build, and
// with Leave in the standard build.
type Gate struct {
	Call entry.Call

	// object is the receiver, once its header has been found sound.
	object *Object
	domain *Domain
	latch  *fatal.Latch
	// start is when the call began, if it is observed.
	start    time.Time
	observed bool
	// quiet says that there is nobody to tell if the call succeeds.
	quiet        bool
	panicOnFault bool
}

// Enter makes the checks on a call's handle, in the order that errors win.
func (g *Gate) Enter(e *EntryPoint, latch *fatal.Latch, o *Object) error {
	if err := g.begin(latch); err != nil {
		return err
	}
	switch {
	case e.Closes && o.Live():
	case !e.Closes && o.Enter():
		g.Call.InFlight = true
	default:
		g.object = o
		return o.Closed()
	}
	lib := o.lib
	g.object, g.domain, g.quiet = o, lib.domain, e.Enqueues
	g.Call.Scope, g.Call.Timeout = &o.scope, o.scope.Timeout
	if !tags.Safety && lib.Observer.Call != nil {
		g.observed, g.quiet, g.start = true, false, time.Now()
	}
	if tags.Safety && !e.allowedIn(lib.domain) {
		return wrongMode(lib.domain)
	}
	if !o.scope.Remote {
		return nil
	}
	err := lib.session.Admit(e.Name, e.Modes)
	if err != nil && e.Closes && !errors.Is(err, errs.InvalidDVMSState) {
		// The backend has gone, and Close still frees our side.
		return nil
	}
	return err
}

// EnterDomain is Enter for a call that has no handle.
func (g *Gate) EnterDomain(e *EntryPoint, d *Domain) error {
	if err := g.begin(&d.Latch); err != nil {
		return err
	}
	g.domain, g.Call.Scope, g.Call.Timeout = d, &d.scope, d.scope.Timeout
	if tags.Safety && !e.allowedIn(d) {
		return wrongMode(d)
	}
	return nil
}

func (g *Gate) begin(latch *fatal.Latch) error {
	g.latch = latch
	if tags.Safety {
		g.panicOnFault = debug.SetPanicOnFault(true)
	}
	return latch.Err()
}

// Unchanged marks an error that the entry point must return as the very same value.
func Unchanged(err error) error { return unchanged{err} }

type unchanged struct{ error }

// Exit names the call in its error, and tells the flight recorder and the observer.
func (g *Gate) Exit(e *EntryPoint, err error) error {
	if err == nil && g.quiet {
		return nil
	}
	return g.report(e, err)
}

func (g *Gate) report(e *EntryPoint, err error) error {
	if passed, ok := err.(unchanged); ok {
		err = passed.error
		g.noteError(e, &errs.Error{Cause: err})
	} else if err != nil {
		// Lockdown stops a call's system calls, which can make it fail in other ways.
		own := g.withOrigin(errs.First(g.latch.Err(), err))
		g.noteError(e, own)
		err = own
		// The domain is known by now, since the refusals that come before it are no losses.
		if errors.Is(err, errs.DeviceLost) {
			g.domain.NoteLoss(&g.Call, err)
		}
	} else if tags.Safety || !e.Enqueues {
		note := flight.Note{Call: e.Name, Object: g.object.Identity()}
		if e.Waits {
			note.Time = time.Now()
		}
		g.latch.History.Call(&note)
	}
	if !tags.Safety && g.Call.InFlight && !g.object.Live() {
		g.Call.LeaveReceiver()
		handle.GiveWay()
	}
	if o := g.object; !tags.Safety && g.observed {
		o.lib.Observer.Call(tools.Call{Name: e.Name, Start: g.start, End: time.Now(), Object: o.id, Err: err})
	}
	return err
}

// noteError names the call in an error that nobody else has, and tells the flight recorder.
// It leaves out the refusals of lockdown, which would push out what led up to it.
func (g *Gate) noteError(e *EntryPoint, own *errs.Error) {
	own.Call = e.Name
	if own.Kind != errs.Lockdown {
		note := noteOf(own, g.object)
		g.latch.History.Error(&note)
	}
}

// noteOf takes the error's text at once. Its cause may be the application's, and so may
// change later, be of any length, or panic when it is printed, which fmt catches.
func noteOf(err *errs.Error, receiver *Object) flight.Note {
	return flight.Note{Call: err.Call, Object: receiver.Identity(), Time: time.Now(), Error: fmt.Sprintf("%.4096v", err)}
}

// withOrigin returns a copy of err. It ties a timeout to the receiver's channel group,
// if nothing has yet, so that Recover knows the error for one of its own.
func (g *Gate) withOrigin(err error) *errs.Error {
	e := errs.From(err)
	if g.object == nil || g.object.Resets == nil || e.Kind != errs.Timeout || errs.OriginOf(e).Group != 0 {
		return e
	}
	return errs.WithOrigin(e, g.object.Resets.Now())
}

// Leave ends a call in the standard build.
func (g *Gate) Leave() {
	if g.Call.InFlight {
		g.object.Leave()
	}
}

// Guard ends a call in the safety build. It turns a fatal error, a panic or a
// memory fault into lockdown.
func (g *Gate) Guard(e *EntryPoint, err *error) {
	debug.SetPanicOnFault(g.panicOnFault)
	if value := recover(); value != nil {
		*err = errs.InCall(e.Name, lockDown(g.latch, e.Name, g.object, value))
	}
	g.Leave()
}

func lockDown(latch *fatal.Latch, call string, receiver *Object, recovered any) error {
	fault := fatal.Recovered(recovered)
	fault.Call = call
	// The note comes first, so that a supervisor finds it as soon as it wakes.
	if latch.First() == nil {
		note := noteOf(fault, receiver)
		latch.History.Fatal(&note)
	}
	return latch.Trip(fault)
}

// InBackground runs step as a call that no entry point covers, such as one of a
// goroutine of the library. The call never waits. In the safety build a fatal
// error in it locks the domain down under the given name, and after lockdown
// step does not run. The result reports whether the domain is still sound.
func InBackground(scope *entry.Scope, name string, step func(*entry.Call)) (sound bool) {
	if tags.Safety {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer func() {
			if value := recover(); value != nil {
				_ = lockDown(scope.Latch, name, nil, value) // A supervisor hears of it.
			}
		}()
	}
	if scope.Latch.Err() != nil {
		return false
	}
	call := entry.Start(scope)
	call.NeverWait()
	step(call)
	return true
}
