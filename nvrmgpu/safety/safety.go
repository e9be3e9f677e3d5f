// Package safety is the integrator's side of the library: the operating modes,
// the lockdown status and the list of the safety subset.
//
// Mode and lockdown belong to a [nvrmgpu.Backend]: the kernel driver has them
// once for the whole process, and so has each resource-manager path and each
// simulated board. The package works in both builds, but only the safety build
// enforces modes or ever locks down.
package safety

import (
	"context"
	"slices"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/nvrmgpu"
)

// Enabled reports whether the program was built with -tags safety.
const Enabled = tags.Safety

// Mode is a phase of the program's life. It limits which calls are allowed.
type Mode int

// The modes, in the order that they advance.
const (
	Init    Mode = iota // every call
	Runtime             // no opening, creating or closing
	Deinit              // no opening or creating
)

// String returns "Init", "Runtime" or "Deinit".
func (m Mode) String() string { return core.EnumName(m, "Mode", core.ModeNames[:]...) }

// SetMode advances the backend's mode. Going back is [nvrmgpu.ErrInvalidState].
// The mode starts again at Init once the backend's last Lib is closed. With no Lib
// open it stays Init, and the safety build refuses Runtime with ErrInvalidState.
//
// The step from Init to Runtime touches every page of the open streams' rings, so that
// no later enqueue waits for the kernel to supply one.
//
//nvrm:call SetMode subset=safety modes=all backend=b
func setMode(call *entry.Call, b nvrmgpu.Backend, m Mode) error {
	return core.Backend(b).Domain().Advance(call, int(m))
}

// CurrentMode returns the backend's mode. It never fails.
//
//nvrm:exempt
func CurrentMode(b nvrmgpu.Backend) Mode { return Mode(core.Backend(b).Domain().Step()) }

// Fault is the first fatal error on a backend, or the loss of one of its GPUs.
type Fault struct {
	// Err is the error that the call returned.
	Err error
	// Call is the entry point that met it, such as "Device.Close".
	Call string
	Time time.Time
	// Stack is that of the goroutine, where the fault was found.
	Stack string
}

// Lockdown reports whether the backend is locked down, and why. It never fails.
//
//nvrm:exempt
func Lockdown(b nvrmgpu.Backend) (Fault, bool) {
	first := core.Backend(b).Domain().Latch.First()
	if first == nil {
		return Fault{}, false
	}
	return faultOf(first), true
}

func faultOf(r *fatal.Record) Fault {
	return Fault{Err: errs.From(r.Err), Call: r.Err.Call, Time: r.Time, Stack: r.Stack}
}

// WaitLockdown waits until the backend is locked down or one of its GPUs is lost,
// and returns why. A lost GPU is no lockdown; its Fault's Err matches
// [nvrmgpu.ErrDeviceLost]. The wait notices it even if no other call does. The
// error is nil in both cases. If ctx ends first, the error matches
// [nvrmgpu.ErrTimeout] and the context's.
//
//nvrm:exempt
func WaitLockdown(ctx context.Context, b nvrmgpu.Backend) (Fault, error) {
	const call = "safety.WaitLockdown"
	if ctx == nil {
		return Fault{}, errs.InCall(call, errs.Bad("ctx is nil; only a context bounds this wait"))
	}
	if end := core.Backend(b).Domain().AwaitEnd(call, ctx.Done()); end != nil {
		return faultOf(end), nil
	}
	return Fault{}, errs.InCall(call, errs.Wrap(errs.Timeout, ctx.Err(), "no lockdown"))
}

// IsFatal reports whether err is a fatal error or [nvrmgpu.ErrLockdown]: one
// after which no call on its backend will work again.
//
//nvrm:exempt
func IsFatal(err error) bool { return errs.IsFatal(err) }

// Call describes an entry point of the library.
type Call struct {
	// Package is "nvrmgpu", "compute", "safety" or "selftest". Name is such as "Open" or "Stream.Launch".
	Package, Name string
	// InSubset is false for a call that the safety build refuses.
	InSubset bool
	// Init, Runtime and Deinit say in which modes the call is allowed.
	Init, Runtime, Deinit bool
	// Exempt marks a call that touches no GPU, and so works in lockdown.
	Exempt bool
}

// Calls lists every entry point, with its place in the safety subset.
//
//nvrm:exempt
func Calls() []Call { return slices.Clone(calls[:]) }
