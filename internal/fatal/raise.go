// Package fatal is the safety build's reaction to faults: raising a fatal
// error, the lockdown that follows with its first-fault record, and checked
// arithmetic. It makes no system call.
//
// A fatal error travels as a panic from where it is found to the entry point's
// wrapper, which locks the domain down. So it cannot be dropped on the way,
// and no clean-up runs on state that can no longer be trusted. Code therefore
// defers its unlocks, and nothing else.
package fatal

import (
	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// raised tells our own panics from everyone else's.
type raised struct{ err *errs.Error }

// CorruptHeader is the word that an object's header holds in place of its magic number.
// To panic with one is to raise errs.FatalConsistency. Unlike a call of Raise, that leaves
// the check small enough to be inlined.
type CorruptHeader uint64

// Raise ends the current call with a fatal error of the given kind. Callers
// check tags.Safety first.
func Raise(kind error, format string, args ...any) {
	panic(raised{errs.New(kind, format, args...)})
}

// OS reports the failure of a system call that cannot fail in a correct
// program. The safety build raises errs.FatalOS; the standard build returns an
// error of kind errs.Resource.
func OS(cause error, format string, args ...any) error {
	err := errs.Wrap(errs.Resource, cause, format, args...)
	if tags.Safety {
		err.Kind = errs.FatalOS
		panic(raised{err})
	}
	return err
}

// Recovered turns the value of a recovered panic into the error it stands for.
func Recovered(value any) *errs.Error {
	switch r := value.(type) {
	case raised:
		return r.err
	case CorruptHeader:
		return errs.New(errs.FatalConsistency, "an object header holds %#x in place of its magic number", uint64(r))
	}
	return errs.New(errs.FatalUncheckedPanic, "%v", value)
}
