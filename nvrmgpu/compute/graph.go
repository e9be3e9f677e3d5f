package compute

import (
	"cmp"
	"errors"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/graph"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/queue"
)

// Graph is a set of operations that is validated and encoded once, and
// then launched at a cost that does not depend on its length. It names all that
// it recorded until it is closed.
//
//nvrm:close safety Close waits for the graph's queued launches, then ends it.
type Graph handle.Ref[recordedGraph]

// GraphAttr holds the attributes of [Context.CreateGraph].
type GraphAttr struct {
	// Label names the graph in errors and traces.
	Label string
	// Copies is how many encoded copies the graph keeps: up to 64, and 4 by
	// default. Commands in flight are never rewritten, so each unfinished launch
	// with arguments takes a copy. Without any, one copy serves all the launches
	// on a stream. If a stream's own launches hold them all, its next launch waits
	// as on a full stream. If other streams hold any, it does not wait: it is
	// encoded afresh, at the cost of queuing its operations one by one.
	Copies int
}

const (
	defaultCopies = 4
	maxCopies     = 64
)

type recordedGraph struct {
	member
	encoded graph.Graph
	inputs  []*input
	// named lists the objects that its nodes name.
	named      []*queue.Resource
	mayOverlap []recordedTransfer
}

// CreateGraph calls record, and makes a graph of what it records. If record
// returns an error, so does CreateGraph, and nothing is made.
//
//nvrm:call Context.CreateGraph subset=safety modes=init
func createGraph(call *entry.Call, c *gpuContext, record func(*Recorder) error, attr *GraphAttr) (*Graph, error) {
	a, g := core.Defaults(attr), new(recordedGraph)
	copies := cmp.Or(a.Copies, defaultCopies)
	if err := checkRange("Copies", copies, 1, maxCopies); err != nil {
		return nil, err
	}
	if record == nil {
		return nil, errs.Bad("record is nil")
	}
	ref, err := core.Handle(g, g.join(call, c, core.ObjectSpec{
		Kind: "Graph", Label: a.Label, Release: g.release,
		Build: func(call *entry.Call) error {
			if err := g.record(call, record); err != nil {
				return err
			}
			return g.encoded.Encode(call, graph.Spec{
				Label: a.Label, Images: copies, Heap: c.driver, Clock: &c.eventClock, Observed: c.Lib().Observer.Operation != nil,
			})
		},
	}))
	return (*Graph)(ref), err
}

func (g *recordedGraph) record(call *entry.Call, record func(*Recorder) error) error {
	g.encoded.Resource, g.encoded.Traced = &g.resource, g.Lib().Observer.Span != nil
	r := &recorder{graph: g, named: map[*member]bool{}}
	r.Borrow(&g.Object, "Recorder", g.Label())
	latch := &g.Lib().Domain().Latch
	call.Held.MaySleep()
	if !tags.Safety {
		// The graph keeps the context alive, and record may close it.
		call.LeaveReceiver()
	}
	returned := false
	defer func() {
		if !returned {
			// record panicked or ended its goroutine, so nobody can be told of an error.
			_ = errs.First(r.finish(call), g.Abandon(call))
		}
	}()
	err := record((*Recorder)(handle.NewRef(r, latch)))
	returned = true
	if err := errs.First(latch.Err(), r.finish(call)); err != nil {
		return err
	}
	if err == nil {
		return r.unfinishedFork
	}
	return failureOf("record", err)
}

// failureOf returns the error for a function of the application's that has returned err.
func failureOf(function string, err error) error {
	failure := &errs.Error{Detail: function + " failed", Cause: err}
	if ours, ok := errors.AsType[*errs.Error](err); ok {
		failure.Kind = ours.Kind
	}
	return failure
}

func (g *recordedGraph) release(call *entry.Call) error {
	named := g.named
	g.named = nil
	return g.encoded.Close(call, &g.context.group, named)
}

// LaunchGraph queues g, with a buffer for each of its [Recorder.Input] calls.
// The inputs are checked for size, writability and overlap. A graph may be in
// flight several times at once, on any streams. For one with a [Param], use
// [Stream.LaunchGraphWith].
//
//nvrm:call Stream.LaunchGraph subset=safety modes=all kind=enqueue leave=direct
func launchGraph(call *entry.Call, s *stream, g *Graph, inputs ...*Buffer) error {
	object := (*handle.Ref[recordedGraph])(g).Object()
	switch {
	case object == nil:
		return core.NoHandle("g")
	case !object.usableIn(s.context):
		return object.refusal("g")
	}
	if len(inputs)+len(object.inputs) > 0 {
		if err := object.checkInputs(inputs); err != nil {
			return err
		}
	}
	return object.encoded.Launch(call, &s.queue, s.context.state.Load(), &graph.Arguments{
		Count: len(inputs),
		Input: func(index int) (*queue.Resource, uint64) {
			b := inputs[index].object()
			return &b.resource, b.address
		},
	})
}

// LaunchGraphWith is [Stream.LaunchGraph] with an argument for each of g's inputs
// and Params, in the order in which the graph made them. An input takes a [Ptr] at
// any offset that suits its uses, or the Arg of a [Slice]. A [Param] takes a [Value]
// of its very type. The values are copied before the call returns.
//
//nvrm:call Stream.LaunchGraphWith subset=safety modes=all kind=enqueue leave=direct
func launchGraphWith(call *entry.Call, s *stream, g *Graph, args ...Arg) error {
	object, err := argument(s.context, "g", (*handle.Ref[recordedGraph])(g))
	if err != nil {
		return err
	}
	if err := object.checkArguments(args); err != nil {
		return err
	}
	return object.encoded.Launch(call, &s.queue, s.context.state.Load(), &graph.Arguments{
		Count: len(args),
		Input: func(index int) (*queue.Resource, uint64) {
			if arg := &args[index]; arg.kind == argPointer {
				b := arg.buffer.object()
				return &b.resource, b.address + uint64(arg.n)
			}
			return nil, 0
		},
		Value: func(index int, to []byte) { copy(to, args[index].value()) },
	})
}
