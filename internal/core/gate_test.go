package core_test

import (
	"cmp"
	"fmt"
	"io"
	"runtime/debug"
	"testing"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

var (
	using   = core.EntryPoint{Name: "Use", Modes: backend.AllModes}
	making  = core.EntryPoint{Name: "Make", Modes: backend.Init}
	closing = core.EntryPoint{Name: "Close", Modes: backend.Init | backend.Deinit, Closes: true}
)

// enter does what a generated wrapper does. A nil object stands for a call with no handle.
func enter(r *fake.Rig, e core.EntryPoint, o *core.Object, body func(*entry.Call) error) (err error) {
	var g core.Gate
	if tags.Safety {
		defer g.Guard(&e, &err)
	} else {
		defer g.Leave()
	}
	if o == nil {
		err = g.EnterDomain(&e, r.Domain)
	} else {
		err = g.Enter(&e, &r.Domain.Latch, o.Base())
	}
	if err == nil {
		err = body(&g.Call)
	}
	return g.Exit(&e, err)
}

func failsWith(err error) func(*entry.Call) error { return func(*entry.Call) error { return err } }

func TestRefusalsWinInOrder(t *testing.T) {
	t.Attr("verifies", "SR-36")
	fake.OnDevice(t, fake.Options{Remote: true}, func(r *fake.Rig) {
		o := &must(r.Lib.OpenDevice(r.Call(), 0, false)).Object
		r.Want(enter(r, making, o, failsWith(fake.ErrBroken)), errs.Resource, "Make: ")
		r.Is("true", enter(r, using, o, failsWith(core.Unchanged(io.EOF))) == io.EOF)

		r.Fail(fake.Admit, fake.ErrBroken)
		r.Want(enter(r, making, o, works), errs.Resource)
		r.OK(enter(r, closing, o, works))
		r.Fail(fake.Admit, errs.New(errs.InvalidDVMSState, ""))
		r.Want(enter(r, closing, o, works), errs.InvalidDVMSState)

		r.OK(r.Domain.Advance(r.Call(), 1))
		r.Want(enter(r, making, o, works), cmp.Or(inSafety(errs.InvalidState), errs.InvalidDVMSState))
		r.Want(enter(r, making, nil, works), inSafety(errs.InvalidState))
		r.Fail(fake.Admit, nil)
		r.Want(enter(r, closing, o, works), inSafety(errs.InvalidState))
		r.OK(enter(r, using, o, works), r.Domain.Advance(r.Call(), 2))

		r.OK(enter(r, closing, o, o.Close))
		r.Want(enter(r, making, o, works), errs.InvalidHandle)
		r.Want(enter(r, closing, o, works), errs.InvalidHandle)
		if tags.Safety {
			err := enter(r, using, &r.Lib.Object, func(*entry.Call) error { panic("oops") })
			r.Want(err, errs.FatalUncheckedPanic, "Use: ", "oops")
			r.Want(enter(r, making, o, works), errs.Lockdown)
			r.Want(enter(r, using, nil, works), errs.Lockdown)
		}
		r.Want(using.NoHandle(), errs.InvalidHandle, "Use: ")
		r.Want(using.Unsupported(), errs.NotSupported, "Use: ")
	})
}

func TestACallThatLockdownInterruptsSaysSo(t *testing.T) {
	fake.OnDevice(t, fake.Options{}, func(r *fake.Rig) {
		err := enter(r, using, &r.Device.Object, func(*entry.Call) error {
			r.Is(fmt.Sprint(tags.Safety), debug.SetPanicOnFault(tags.Safety))
			r.LockDown()
			return errs.Bad("a consequence")
		})
		r.Want(err, cmp.Or(inSafety(errs.Lockdown), errs.BadParameter))
		r.Is("false", debug.SetPanicOnFault(false))
	})
}

func TestAPanicInTheBackgroundLocksDown(t *testing.T) {
	if !tags.Safety {
		t.Skip("the standard build never locks down")
	}
	fake.Run(t, fake.Options{}, func(r *fake.Rig) {
		r.Is("false", core.InBackground(r.Domain.Scope(), "a step", func(*entry.Call) { panic("oops") }))
		r.Want(r.Domain.Latch.Err(), errs.Lockdown)
		r.Is("false", core.InBackground(r.Domain.Scope(), "a step", func(*entry.Call) { r.T.Error("a step ran in lockdown") }))
	})
}

func TestASupervisorHearsOfALossThatACallMeetsAndOfNoOtherError(t *testing.T) {
	fake.OnDevice(t, fake.Options{}, func(r *fake.Rig) {
		stop := make(chan struct{})
		close(stop)
		r.Want(enter(r, using, &r.Device.Object, failsWith(fake.ErrBroken)), errs.Resource)
		r.Is("false", r.Domain.AwaitEnd("a test", stop) != nil)
		r.Want(enter(r, using, &r.Device.Object, failsWith(fake.ErrLost)), errs.DeviceLost)
		r.Is("true", r.Domain.AwaitEnd("a test", stop) != nil)
	})
}

func TestOnlyATimeoutOfNoGroupIsTiedToTheReceivers(t *testing.T) {
	fake.OnDevice(t, fake.Options{}, func(r *fake.Rig) {
		thing := newThing(r, &r.Device.Object, 0)
		thing.Resets = &core.ResetCount{Group: 7}
		group := func(err error) uint64 { return errs.OriginOf(errs.From(enter(r, using, thing, failsWith(err)))).Group }
		r.Is("7 0 3", group(fake.ErrSilent), group(fake.ErrBroken), group(errs.WithOrigin(fake.ErrSilent, errs.Origin{Group: 3})))
	})
}

func TestAPanicThatFollowsLockdownIsNoSecondFatalError(t *testing.T) {
	if !tags.Safety {
		t.Skip("the standard build never locks down")
	}
	fake.OnDevice(t, fake.Options{}, func(r *fake.Rig) {
		err := enter(r, using, &r.Device.Object, func(call *entry.Call) error {
			r.LockDown()
			r.Want(call.Pause(), errs.Lockdown)
			panic("a consequence")
		})
		r.Want(err, errs.Lockdown)
		r.Want(r.Domain.Latch.First().Err, errs.FatalLogic, "a test")
	})
}

func TestTheFlightRecorderEndsWithTheFaultThatLockedDown(t *testing.T) {
	if !tags.Safety {
		t.Skip("the standard build never locks down")
	}
	fake.Run(t, fake.Options{}, func(r *fake.Rig) {
		core.InBackground(r.Domain.Scope(), "outer", func(*entry.Call) {
			core.InBackground(r.Domain.Scope(), "inner", func(*entry.Call) { panic("the cause") })
			panic("a consequence")
		})
		notes := r.Domain.Recent()
		r.Is("1", len(notes))
		r.Is("nvrmgpu: inner: fatal unchecked panic: the cause", notes[0].Error)
	})
}
