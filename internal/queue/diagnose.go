package queue

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// notified is the notifier's status once the kernel has written a code.
const notified = 0xFFFF

func notifierMeaning(code uint32) string {
	switch code {
	case 8:
		return "watchdog or context-switch timeout"
	case 11, 39, 40, 41:
		return "copy engine error"
	case 12:
		return "software method"
	case 13:
		return "compute exception or illegal method"
	case 24:
		return "semaphore timeout"
	case 31:
		return "MMU fault"
	case 32:
		return "pushbuffer error"
	case 43:
		return "forced reset"
	case 45:
		return "removed after another error"
	case 48:
		return "double-bit ECC error"
	case 69:
		return "class error"
	case 79:
		return "the GPU has fallen off the bus"
	}
	return "channel error"
}

// findFailure returns why the group's work cannot go on, or nil if it can. The
// error says that it could not find out. The caller holds g.control.
func (g *Group) findFailure(call *entry.Call) (*errs.Error, error) {
	for _, q := range g.Queues() {
		switch state := q.notifier.NotifierStatus.Load() >> 16; state {
		case 0:
			if nonsense := q.checkFinished(call); nonsense != nil {
				return nonsense, nil
			}
		case notified:
			return g.blame(call, q.notifier.NotifierCode.Load()), nil
		default:
			return errs.New(errs.Hardware, "the error notifier of %s has status %#x; it can only be 0 or %#x", q.printableName(), state, notified), nil
		}
	}
	result := untilAnswered(call, func() error { return g.checkFences(call) })
	if errors.Is(result.answer, errs.GPUFault) {
		return g.blameFence(errs.From(result.answer)), nil
	}
	if result.answer != nil {
		return nil, result.answer
	}
	return nil, result.unanswered
}

// checkFinished returns an error if the GPU claims a number that it cannot have reached.
func (q *Queue) checkFinished(call *entry.Call) *errs.Error {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	finished := q.status.Finished.Load()
	if finished >= q.reclaimed && finished <= q.last {
		return nil
	}
	nonsense := errs.New(errs.Hardware, "the semaphore of %s reads %#x; it can only be from %#x to %#x", q.printableName(), finished, q.reclaimed, q.last)
	nonsense.Stream = q.name
	return nonsense
}

// position says where a queue's work stands: at its oldest unfinished operation.
type position struct {
	_     [0]func() // saves firmware a function for ==
	queue *Queue
	// operation and kernel are for the fields of an error, and text for its message.
	// They are empty if there is no unfinished operation.
	operation, kernel, text string
	onlyWaits               bool
}

// position describes the oldest operation that has not been reclaimed. The caller holds q.mu.
func (q *Queue) position() position {
	if q.reclaimed == q.last {
		return position{queue: q}
	}
	r := q.record(q.reclaimed + 1)
	running := r.description
	p := position{queue: q, operation: running.String()}
	if running.Graph != nil {
		nodes, separator := running.Graph.Running(q.commands.Bytes[r.dataOffset:]), ","
		for _, node := range nodes {
			p.operation += fmt.Sprintf("%s node %d: %s", separator, node.Index, node.Description)
			separator = " or"
		}
		if len(nodes) == 1 {
			running = nodes[0].Description
		}
	}
	if running.Kind == KindLaunch {
		p.kernel = running.Name
	}
	p.text, p.onlyWaits = p.operation, running.onlyWaits()
	if running == &waitForFence {
		p.text += fmt.Sprintf(" (descriptor %d when it was queued)", r.descriptor)
	}
	return p
}

func (q *Queue) currentPosition(call *entry.Call) position {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	q.reclaim()
	return q.position()
}

func (q *Queue) printableName() string { return errs.Printable(q.name) }

// count returns such as "1 operation" or "2 operations".
func count(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.FormatUint(n, 10) + " " + noun
}

// locate adds to a timeout where the work before p stands.
func (p Point) locate(call *entry.Call, err error) error {
	if err == nil {
		return nil
	}
	return p.epoch.queue.locate(call, err)
}

// locate adds to a timeout where the queue's work stands, unless it says so already.
func (q *Queue) locate(call *entry.Call, err error) error {
	if !isTimeout(err) || err.(*errs.Error).Stream != "" {
		return err
	}
	e, p := errs.From(err), q.currentPosition(call)
	e.Stream, e.Operation, e.Kernel = q.name, p.operation, p.kernel
	switch {
	case p.text == "":
		e.Detail += "; " + q.printableName() + " has no unfinished operation"
	case q.unflushed.Load():
		e.Detail += "; the GPU may not have been given " + p.text + " on " + q.printableName()
	default:
		e.Detail += "; the oldest unfinished operation on " + q.printableName() + " is " + p.text
	}
	return e
}

// blame names the operation behind a fault. The kernel gives every channel of
// the group the same code, so the suspects are the operations that were
// running. An observer may know which of them it was.
func (g *Group) blame(call *entry.Call, code uint32) *errs.Error {
	fault := errs.New(errs.GPUFault, "%s (notifier code %d)", notifierMeaning(code), code)
	var running, waiting []position
	for _, q := range g.Queues() {
		p := q.currentPosition(call)
		if p.text == "" {
			continue
		}
		if explain := q.lib.Observer.Explain; explain != nil {
			if detail, ok := explain(q.epoch.Load().channel); ok {
				return withExplanation(accuse(fault, p), detail.Address, detail.Text)
			}
		}
		// Work that is kept back in a batch has not started.
		if p.onlyWaits || q.batch && q.nothingShown(call) {
			waiting = append(waiting, p)
		} else {
			running = append(running, p)
		}
	}
	if len(running) == 0 {
		running = waiting
	}
	return accuse(fault, running...)
}

// nothingShown reports whether the GPU has finished all that it was told of.
func (q *Queue) nothingShown(call *entry.Call) bool {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	return q.shown <= q.reclaimed
}

// accuse adds the suspects to a fault. Only a single one goes into its fields.
func accuse(fault *errs.Error, suspects ...position) *errs.Error {
	places := make([]string, len(suspects))
	for i, p := range suspects {
		places[i] = " in " + p.text + " on " + p.queue.printableName()
	}
	fault.Detail += strings.Join(places, " or")
	if len(suspects) == 1 {
		p := suspects[0]
		fault.Stream, fault.Operation, fault.Kernel = p.queue.name, p.operation, p.kernel
	}
	return fault
}

func withExplanation(fault *errs.Error, address uint64, text string) *errs.Error {
	fault.Address = address
	if address != 0 {
		fault.Detail += fmt.Sprintf(" at address %#x", address)
	}
	if text != "" {
		fault.Detail += ": " + text
	}
	return fault
}

// blameFence names the queues that may have passed the failed fence in fault.
func (g *Group) blameFence(fault *errs.Error) *errs.Error {
	var suspects []position
	for _, q := range g.Queues() {
		if q.hasUncheckedFence() {
			operation := waitForFence.String()
			suspects = append(suspects, position{queue: q, operation: operation, text: operation})
		}
	}
	fault.Detail += ","
	return accuse(fault, suspects...)
}
