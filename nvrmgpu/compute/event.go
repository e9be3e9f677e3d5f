package compute

import (
	"context"
	"time"

	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/graph"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/queue"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// Event marks a point in a stream's work, with the GPU's time there. Every call
// speaks of its latest record. One that was never recorded counts as finished.
//
//nvrm:close safety Close waits for the event's queued records, then ends it. Close its graphs first.
type Event handle.Ref[event]

// EventAttr holds the attributes of [Context.CreateEvent].
type EventAttr struct {
	// Label names the event in errors and traces.
	Label string
}

type event struct {
	member
	state graph.Event
	// waiting describes a stream's waits for the event.
	waiting queue.Description
}

// CreateEvent makes an event.
//
//nvrm:call Context.CreateEvent subset=safety modes=init
func createEvent(call *entry.Call, c *gpuContext, attr *EventAttr) (*Event, error) {
	label := core.Defaults(attr).Label
	e := &event{waiting: queue.Describe(queue.KindWait, label)}
	e.state.Resource, e.state.Clock = &e.resource, &c.eventClock
	e.state.Recording = queue.Describe(queue.KindRecord, label)
	ref, err := core.Handle(e, e.join(call, c, core.ObjectSpec{
		Kind: "Event", Label: label,
		Build: func(call *entry.Call) (err error) {
			request := memory.Request{Size: (MaxStreams + 1) * hal.TimestampBytes, Kind: tools.Driver, Label: "event"}
			e.state.Times, err = c.driver.Allocate(call, request)
			return err
		},
		Release: func(call *entry.Call) error { return e.dispose(call, queue.Reach{}, e.state.Times.Free) },
	}))
	return (*Event)(ref), err
}

// Record queues a record of e: it finishes when the stream's earlier work has.
//
//nvrm:call Stream.Record subset=safety modes=all kind=enqueue
func streamRecord(call *entry.Call, s *stream, e *Event) error {
	ev, err := argument(s.context, "e", (*handle.Ref[event])(e))
	if err != nil {
		return err
	}
	return ev.state.Record(call, &s.queue)
}

// WaitEvent makes the stream's later work wait for e's latest record. The GPU
// does the waiting; the call returns at once.
//
//nvrm:call Stream.WaitEvent subset=safety modes=all kind=enqueue
func waitEvent(call *entry.Call, s *stream, e *Event) error {
	ev, err := argument(s.context, "e", (*handle.Ref[event])(e))
	if err != nil {
		return err
	}
	return s.queue.WaitOnGPU(call, &ev.waiting, ev.state.Point(call))
}

func (e *event) wait(call *entry.Call) error {
	return e.context.group.WaitForEvent(call, e.state.Point(call))
}

// Synchronize waits until the event has finished.
//
//nvrm:call Event.Synchronize subset=safety modes=all kind=wait
func synchronizeEvent(call *entry.Call, e *event, ctx context.Context) error {
	call.Context = ctx
	return e.wait(call)
}

// WaitUntil waits until the event has finished, and returns
// [nvrmgpu.ErrTimeout] at the deadline. It needs no context, so a loop with
// deadlines allocates nothing.
//
//nvrm:call Event.WaitUntil subset=safety modes=all kind=wait
func waitUntil(call *entry.Call, e *event, deadline time.Time) error {
	call.SetDeadline(deadline)
	return e.wait(call)
}

// Done reports whether the event has finished, without waiting.
//
//nvrm:call Event.Done subset=safety modes=all
func eventDone(call *entry.Call, e *event) (bool, error) {
	return e.context.group.EventDone(call, e.state.Point(call))
}

// Since returns the GPU time from start to this event. If either has not been
// recorded or has not finished, it returns [nvrmgpu.ErrInvalidState].
//
//nvrm:call Event.Since subset=safety modes=all
func since(call *entry.Call, e *event, start *Event) (time.Duration, error) {
	first := (*handle.Ref[event])(start).Object()
	if first == nil {
		return 0, core.NoHandle("start")
	}
	if !first.Enter() {
		return 0, first.refusal("start")
	}
	defer first.Leave()
	if first.context != e.context {
		return 0, first.refusal("start")
	}
	from, fromErr := first.state.Time(call)
	to, toErr := e.state.Time(call)
	if err := errs.First(fromErr, toErr); err != nil {
		return 0, err
	}
	return time.Duration(to - from), nil
}
