package queue

import (
	"context"
	"runtime"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// What kernels print is written before a wait for them returns. Only the waits of a
// queue that may print look at the printer, and so only they can be held up by a slow
// writer. An error that says that work has stopped waits for the output too, as it does
// for a host function, but not for a Write that has outlasted the Timeout.

// outputDue says that the output of the work up to a number is written with a pass of the printer.
type outputDue struct{ number, pass uint64 }

// ExpectOutput comes before the enqueue of work that may print, or that waits for such work.
func (q *Queue) ExpectOutput() {
	if !q.prints.Load() {
		q.prints.Store(true)
	}
}

// printed follows a poll of a queue that may print, and takes its first result. It
// reports whether the work has finished and its output is written. While the work runs
// it keeps the ring from filling, and shows how far a kernel that hangs has come.
func (p Point) printed(call *entry.Call, finished bool) (bool, error) {
	e, printer := p.epoch, p.epoch.queue.group.Routines.Printer()
	switch {
	case printer == nil || p.number <= e.printed.Load():
		return finished, nil
	case !finished:
		printer.Request(&call.Held)
		return false, nil
	}
	// A caller that polls must not ask for a new pass each time, or other queues'
	// output could keep it waiting for ever.
	known, due := e.outputDue.Load(), outputDue{number: p.number}
	if known != nil && known.number >= p.number {
		due = *known
	} else {
		due.pass = printer.Request(&call.Held)
	}
	written, blocked := printer.Progress(&call.Held, due.pass)
	switch {
	case written:
		raise(&e.printed, due.number)
	case e.end.Load() != nil && blocked >= e.queue.group.scope.Timeout:
		// The Write was abandoned when the work stopped.
		return true, nil
	case blocked >= call.Timeout:
		return false, p.locateOutput(errs.Wrap(errs.Timeout, context.DeadlineExceeded,
			"a Write has outlasted the Timeout of %v", call.Timeout))
	case known == nil || *known != due:
		e.outputDue.Store(new(due))
	}
	return written, nil
}

// attendToOutput is printed for a wait. If the work has finished, it waits for the output.
func (p Point) attendToOutput(call *entry.Call, finished bool) error {
	for round := 0; ; round++ {
		if written, err := p.printed(call, finished); written || !finished || err != nil {
			return err
		}
		if err := pauseForOutput(call, round); err != nil {
			return p.locateOutput(err)
		}
	}
}

func pauseForOutput(call *entry.Call, round int) error {
	if round >= spins {
		return call.Pause()
	}
	runtime.Gosched()
	_, err := call.Left()
	return err
}

// locateOutput adds to a timeout that it was for the writer.
func (p Point) locateOutput(err error) error {
	if !isTimeout(err) {
		return err
	}
	e, q := errs.From(err), p.epoch.queue
	e.Stream = q.name
	e.Detail += "; the work on " + q.printableName() + " has finished, but ContextAttr.Output has not taken all that it printed"
	return e
}

// awaitLastOutput waits for what was printed before the group last stopped.
func (g *Group) awaitLastOutput(call *entry.Call) error {
	printer := g.Routines.Printer()
	if tags.Safety || printer == nil {
		return nil
	}
	for round, patience := 0, g.scope.Timeout; ; round++ {
		written, blocked := printer.Flushed(&call.Held)
		if written || blocked >= patience {
			return nil
		}
		if err := pauseForOutput(call, round); isTimeout(err) {
			e := errs.WithOrigin(err, g.resets.Now())
			e.Detail += "; the GPU has stopped, but ContextAttr.Output has not taken all that it printed"
			return e
		} else if err != nil {
			return err
		}
	}
}
