package fatal

import (
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/flight"
)

// Record describes the error that ended the use of a domain.
type Record struct {
	_     [0]func() // saves firmware a function for ==
	Err   *errs.Error
	Time  time.Time
	Stack string
}

// NewRecord notes that err has arisen now, on this goroutine.
func NewRecord(err *errs.Error) *Record {
	return &Record{Err: err, Time: time.Now(), Stack: string(debug.Stack())}
}

// Latch is one domain's lockdown state. Once tripped it stays tripped. The
// zero value is ready to use.
type Latch struct {
	first atomic.Pointer[Record]
	// tripped is made on first use, so that the zero value works.
	tripped atomic.Pointer[chan struct{}]

	// History is what led up to the lockdown. It is here because a call can reach
	// the latch even when its object is corrupt.
	History flight.Recorder
}

// Trip locks the domain down because of err. It returns err to the first
// caller and a lockdown error to later ones, so a fatal code appears once.
func (l *Latch) Trip(err *errs.Error) error {
	if l.first.CompareAndSwap(nil, NewRecord(errs.From(err))) {
		close(l.signal())
		return err
	}
	return l.refusal()
}

// Tripped returns a channel that is closed at lockdown.
func (l *Latch) Tripped() <-chan struct{} { return l.signal() }

func (l *Latch) signal() chan struct{} {
	if made := l.tripped.Load(); made != nil {
		return *made
	}
	fresh := make(chan struct{})
	l.tripped.CompareAndSwap(nil, &fresh)
	return *l.tripped.Load()
}

// First returns the first-fault record, or nil before lockdown.
func (l *Latch) First() *Record { return l.first.Load() }

// Err returns an error of kind errs.Lockdown once the latch has tripped, and
// nil before. In the standard build it is always nil, and free.
func (l *Latch) Err() error {
	if !tags.Safety || l.first.Load() == nil {
		return nil
	}
	return l.refusal()
}

// refusal quotes the first fault without wrapping it, so that only the call
// that met the fault matches its code.
func (l *Latch) refusal() error {
	first := l.first.Load().Err
	return errs.New(errs.Lockdown, "after %v in %s", first.Kind, first.Call)
}
