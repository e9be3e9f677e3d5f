package compute

import (
	"slices"
	"strconv"

	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/graph"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

// Recorder collects the operations of a graph, which run in the order that they
// are recorded, except in the branches of [Recorder.Parallel]. Each is validated as
// it is recorded. The Recorder is valid only inside the function given to
// [Context.CreateGraph].
type Recorder handle.Ref[recorder]

// maxNesting limits the calls of Parallel inside each other.
const maxNesting = 32

type recorder struct {
	core.Object
	graph *recordedGraph

	// mu guards the graph too, until finish.
	mu    lockorder.Recorder
	named map[*member]bool
	// failed is the error of an Input or a Param, which cannot return it.
	failed error
	// unfinishedFork is why a Parallel could not record all its branches.
	unfinishedFork error
	finished       bool
}

// add appends n, which names these objects. t is its transfer, and args are those of its launch.
func (r *recorder) add(call *entry.Call, n graph.Node, t *transfer, args []placedArg, named ...*member) error {
	r.mu.Lock(&call.Held)
	defer r.mu.Unlock(&call.Held)
	if r.finished {
		return r.Closed()
	}
	g := r.graph
	if words := g.encoded.WordsWith(&n); words > graph.MaxWords {
		return errs.Bad("the graph would have %d words of commands; the limit is %d", words, graph.MaxWords)
	}
	for _, a := range args {
		if err := g.noteUse(n.Launch, a); err != nil {
			return err
		}
	}
	for _, m := range named {
		// An input's stand-in is no resource.
		if m == nil || m.resource.Owner == nil || r.named[m] {
			continue
		}
		if err := g.DependOn(call, &m.Header); err != nil {
			return err
		}
		r.named[m] = true
		g.named = append(g.named, &m.resource)
		g.resource.Memory = append(g.resource.Memory, m.resource.Memory...)
	}
	if t != nil {
		g.noteInputs(t)
	}
	g.encoded.Add(n)
	return nil
}

func (r *recorder) addTransfer(call *entry.Call, t *transfer) error {
	if t.Width == 0 {
		return nil
	}
	// An input's stand-in has address 0, so the commands get the offset in the input.
	node := &graph.Transfer{Commands: t.commands(), Bytes: t.Bytes(), DstInput: t.dst.buffer.inputIndex(), SrcInput: t.src.buffer.inputIndex()}
	node.Pieces = node.Commands.Plan()
	return r.add(call, graph.Node{Description: t.description(), Transfer: node}, t, nil, t.dst.member(), t.src.member())
}

// Copy records a copy, which has no Host side.
//
//nvrm:call Recorder.Copy subset=safety modes=init
func recordCopy(call *entry.Call, r *recorder, c *Copy) error {
	t := new(transfer)
	if err := t.checkCopy(r.graph.context, r, c); err != nil {
		return err
	}
	return r.addTransfer(call, t)
}

// Fill records a fill, whose destination is not a Host slice.
//
//nvrm:call Recorder.Fill subset=safety modes=init
func recordFill(call *entry.Call, r *recorder, f *Fill) error {
	t := new(transfer)
	if err := t.checkFill(r.graph.context, r, f); err != nil {
		return err
	}
	return r.addTransfer(call, t)
}

// Launch records a launch, with its arguments as they are now.
//
//nvrm:call Recorder.Launch subset=safety modes=init
func recordLaunch(call *entry.Call, r *recorder, l *Launch, args ...Arg) error {
	var v launch
	if err := v.check(r.graph.context, r, l, args); err != nil {
		return err
	}
	f := v.function
	node := &graph.Launch{Kernel: f.kernel, Shape: v.shape, Parameters: make([]byte, f.ParamBytes), ParametersOffset: f.parametersOffset()}
	node.Prints = f.prints()
	f.writeArgs(node.Parameters, args)
	var placed []placedArg
	if f.binding != nil {
		placed = f.binding.place(node.Parameters, args[0].held(), args[1:])
	} else {
		for i := range args {
			placed = append(placed, placedArg{Arg: args[i], offset: f.Params[i].Offset, asRow: f.UsesAsRow(i)})
		}
	}
	named := []*member{f.member}
	for i := range placed {
		named = append(named, placed[i].member())
	}
	return r.add(call, graph.Node{Description: &f.description, Launch: node}, nil, placed, named...)
}

// Record records e. After a launch, e has the GPU's time at this point of the
// graph's latest launch, and it finishes when that whole launch has.
//
//nvrm:call Recorder.Record subset=safety modes=init
func recordEvent(call *entry.Call, r *recorder, e *Event) error {
	ev, err := argument(r.graph.context, "e", (*handle.Ref[event])(e))
	if err != nil {
		return err
	}
	return r.add(call, graph.Node{Description: &ev.state.Recording, Event: &ev.state}, nil, nil, &ev.member)
}

// Parallel records branches that may overlap, or run in any order. They all come
// after what was recorded before, and what is recorded next waits for all of them.
// So no branch may write what another reads or writes, other than by atomics, or
// wait for another. A branch may call Parallel too.
//
// Only kernels overlap. A copy, a fill, an event, a cooperative
// launch or a kernel with a large stack runs alone.
//
// Parallel calls each branch in turn with r, on which no other goroutine may record
// meanwhile. If one returns an error, so does Parallel, and CreateGraph fails.
//
//nvrm:call Recorder.Parallel subset=safety modes=init
func recordParallel(call *entry.Call, r *recorder, branches ...func(*Recorder) error) error {
	if i := slices.IndexFunc(branches, func(b func(*Recorder) error) bool { return b == nil }); i >= 0 {
		return errs.Bad("branches[%d] is nil", i)
	}
	depth, err := r.fork(call)
	if err != nil {
		return err
	}
	latch := &r.Lib().Domain().Latch
	for i, branch := range branches {
		if i > 0 {
			err = r.continueFork(call, depth, nil, (*graph.Graph).NextBranch)
		}
		if err != nil {
			return err
		}
		call.Held.MaySleep()
		if err := branch((*Recorder)(handle.NewRef(r, latch))); err != nil {
			return r.continueFork(call, depth, failureOf("branches["+strconv.Itoa(i)+"]", err), nil)
		}
	}
	return errs.First(latch.Err(), r.continueFork(call, depth, nil, (*graph.Graph).Join))
}

// fork opens a fork, and returns how many are open.
func (r *recorder) fork(call *entry.Call) (depth int, _ error) {
	r.mu.Lock(&call.Held)
	defer r.mu.Unlock(&call.Held)
	if r.finished {
		return 0, r.Closed()
	}
	g := &r.graph.encoded
	if g.Depth() == maxNesting {
		return 0, errs.Bad("the calls of Parallel would nest %d deep; the limit is %d", maxNesting+1, maxNesting)
	}
	g.Fork()
	return g.Depth(), nil
}

// continueFork takes the next step of the fork at depth, unless a branch has had a failure.
func (r *recorder) continueFork(call *entry.Call, depth int, failure error, step func(*graph.Graph)) error {
	r.mu.Lock(&call.Held)
	defer r.mu.Unlock(&call.Held)
	switch g := &r.graph.encoded; {
	case r.finished:
		return r.Closed()
	case failure != nil:
		r.unfinishedFork = failure
	case g.Depth() != depth:
		r.unfinishedFork = errs.First(r.unfinishedFork, openFork())
	case r.unfinishedFork == nil:
		step(g)
	}
	return r.unfinishedFork
}

// openFork is the error for a Parallel that has panicked, or that another goroutine is in.
func openFork() error {
	return errs.New(errs.InvalidState, "a call of Parallel has not returned")
}

// finish ends the recorder and its stand-ins.
func (r *recorder) finish(call *entry.Call) error {
	r.mu.Lock(&call.Held)
	defer r.mu.Unlock(&call.Held)
	r.finished, r.named = true, nil
	if r.graph.encoded.Depth() > 0 {
		r.unfinishedFork = errs.First(r.unfinishedFork, openFork())
	}
	err := errs.First(r.failed, r.Abandon(call))
	for _, in := range r.graph.inputs {
		if !in.isParam {
			err = errs.First(err, in.standIn.Abandon(call))
		}
	}
	return err
}
