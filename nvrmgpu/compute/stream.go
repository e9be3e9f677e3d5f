package compute

import (
	"cmp"
	"context"
	"strconv"

	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/queue"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// MaxStreams is the most streams that a context has open at once.
const MaxStreams = 64

// Stream is a queue of work that runs in order. Streams are independent of each
// other, until [Stream.WaitEvent] orders them.
//
// Its calls return once their work is queued. On a full stream they wait up to
// the context's Timeout, and queue nothing if they fail.
//
// When a Reset takes work from a stream, the stream refuses its next call, once,
// with [nvrmgpu.ErrWorkDropped]. It is spared that if its owner already knows:
// [Stream.Acknowledge] was called, or one of its own calls, or a wait for one of its
// events, has failed on that work. A timeout counts too, but only for the work
// queued before it, and not if the reset is a [Context.Recover] of another error. If
// only a timeout or an event's wait has said so, a Synchronize or Done with nothing
// new queued still reports the loss. Goroutines that share a stream share its reports.
//
//nvrm:close safety Close waits for the stream's work, then ends the stream. If the wait times
//nvrm:close out, the work goes on, and the stream is freed once it is over.
type Stream handle.Ref[stream]

// StreamAttr holds the attributes of [Context.CreateStream].
type StreamAttr struct {
	// Label names the stream in errors, traces and the simulator's reports.
	Label string
	// Batch keeps work back until [Stream.Flush], so that many operations cost
	// one doorbell. Every wait for that work, by the CPU or by another stream,
	// flushes it too.
	Batch bool
	// QueueDepth is how many operations can be unfinished at once: up to 65,536,
	// and 1,088 by default. Each has 2 KiB for its commands, arguments and staged
	// bytes, and a larger one takes the room of several.
	QueueDepth int
	// StagingBytes is how much of a Host slice moves in one operation: a power
	// of two from 4 KiB to 256 MiB, and 512 KiB by default. A longer copy takes
	// several operations, and may be partly done if it fails.
	StagingBytes int
}

const (
	defaultStagingBytes = 512 << 10
	minStagingBytes     = 4 << 10
	maxStagingBytes     = 256 << 20
)

type stream struct {
	member
	queue queue.Queue

	// readback stages the copies to a Host slice. Whoever holds readbackTurn may use it.
	readback     *memory.Block
	readbackTurn entry.Semaphore
}

// CreateStream makes a stream. Past [MaxStreams] it returns [nvrmgpu.ErrResource].
//
//nvrm:call Context.CreateStream subset=safety modes=init
func createStream(call *entry.Call, c *gpuContext, attr *StreamAttr) (*Stream, error) {
	return newStream(call, c, core.Defaults(attr), false)
}

func newStream(call *entry.Call, c *gpuContext, a StreamAttr, ownerless bool) (*Stream, error) {
	s := new(stream)
	ref, err := core.Handle(s, s.join(call, c, core.ObjectSpec{
		Kind: "Stream", Label: a.Label,
		Build: func(call *entry.Call) error {
			name := cmp.Or(a.Label, "stream "+strconv.Itoa(int(c.streamsMade.Add(1))))
			spec := queue.Spec{Name: name, ID: s.Serial(), Owner: &s.Object, Depth: a.QueueDepth, Batch: a.Batch, Ownerless: ownerless}
			return s.open(call, c, spec, a.StagingBytes)
		},
		Release: func(call *entry.Call) error { return s.queue.Close(call, queue.KeepWork) },
	}))
	return (*Stream)(ref), err
}

func (s *stream) open(call *entry.Call, c *gpuContext, spec queue.Spec, stagingBytes int) (err error) {
	staging := cmp.Or(stagingBytes, defaultStagingBytes)
	if staging < minStagingBytes || staging > maxStagingBytes || staging&(staging-1) != 0 {
		return errs.Bad("StagingBytes is %d; it must be a power of two from %d to %d, or 0 for the default",
			staging, minStagingBytes, maxStagingBytes)
	}
	s.context, s.readbackTurn = c, entry.NewSemaphore()
	spec.DataBytes, spec.Freed = staging, s.freeReadback
	// The context's own stream is not counted.
	spec.Limit, spec.LimitText = MaxStreams+1, "a context has at most "+count(MaxStreams, "stream")
	if err := s.queue.Open(call, &c.group, c.space, spec); err != nil {
		return err
	}
	if s.readback, err = c.space.Allocate(call, staging, memory.BlockSpec{Kind: tools.Driver, Label: "staging"}); err != nil {
		return errs.First(err, s.queue.Close(call, queue.DropWork))
	}
	s.queue.SetReadback(call, s.readback.Bytes)
	return nil
}

func (s *stream) freeReadback(call *entry.Call) error {
	if s.readback == nil {
		return nil
	}
	return s.readback.Free(call)
}

// Synchronize waits for the work queued so far. Nil vouches for all of it, back to
// the last failure that the stream has reported.
//
//nvrm:call Stream.Synchronize subset=safety modes=all kind=wait
func synchronizeStream(call *entry.Call, s *stream, ctx context.Context) error {
	call.Context = ctx
	return s.queue.Synchronize(call)
}

// Done reports whether the work queued so far has finished, without waiting. True
// vouches for as much as a nil from [Stream.Synchronize].
//
//nvrm:call Stream.Done subset=safety modes=all
func streamDone(call *entry.Call, s *stream) (bool, error) { return s.queue.Done(call) }

// Flush starts the work that a stream with [StreamAttr.Batch] has kept back.
//
//nvrm:call Stream.Flush subset=safety modes=all
func flush(call *entry.Call, s *stream) error { return s.queue.Flush(call) }

// Acknowledge says that the stream's owner knows that Reset dropped the stream's
// work, so that the stream need not report it. It covers no work that is dropped
// later. A program that waits only on its context calls it on each stream after
// [Context.Recover].
//
//nvrm:call Stream.Acknowledge subset=safety modes=all
func acknowledge(_ *entry.Call, s *stream) error {
	s.queue.Acknowledge()
	return nil
}

// RunHost queues fn. It runs on a goroutine of the library once the stream's
// earlier work has finished, and the later work waits for it to return. So fn
// must not wait for that later work. It is not called if the context faults or
// is reset first. If it ends its goroutine, as t.Fatal does, the context faults.
//
// fn counts as using every buffer whose Bytes or View the program has taken.
//
//nvrm:call Stream.RunHost subset=standard modes=all kind=enqueue
func runHost(call *entry.Call, s *stream, fn func()) error {
	if fn == nil {
		return errs.Bad("fn is nil")
	}
	return s.queue.SubmitHost(call, fn)
}
