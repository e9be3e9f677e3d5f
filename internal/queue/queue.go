package queue

import (
	"cmp"
	"math/bits"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/flight"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/lockorder"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// The sizes of a channel's rings.
const (
	// DefaultDepth leaves room for 1,024 operations behind a few that are stuck.
	DefaultDepth = 1088
	MaxDepth     = 65536

	// Each queued operation has this much room on average.
	bytesPerOperation = 2048
	usesPerOperation  = 15
	// A graph's commands are a segment in its own memory. Its launch takes one GPFIFO
	// entry for that, one before and one after.
	entriesPerOperation = 3

	// MaxWords and MaxUses bound one operation, on any channel.
	MaxWords = 32 << 10
	MaxUses  = 4096
	// minDataBytes holds the largest parameters of a kernel.
	minDataBytes = 64 << 10
)

// Spec describes a queue.
type Spec struct {
	// Name is for messages, and ID for observers.
	Name string
	ID   uint64
	// Owner is the stream or channel, for the flight recorder. It may be nil.
	Owner *core.Object
	// Limit is the most channels that the group may have with this one.
	// LimitText says so in the user's terms.
	Limit     int
	LimitText string

	Depth int // 0 means DefaultDepth
	// Batch keeps the doorbell back until a flush or a wait.
	Batch bool
	// DataBytes is the most data that one operation may need.
	DataBytes int
	// Ownerless says that every caller waits for its own work, so that there is
	// nobody to tell of a loss afterwards.
	Ownerless bool
	// Freed, if not nil, is called once the channel is closed.
	Freed func(*entry.Call) error
}

// Queue is a channel with its rings.
type Queue struct {
	MaxDataBytes int

	// These do not change once the queue is open.
	name     string
	id       uint64
	lib      *core.Lib
	group    *Group
	space    *memory.Space
	channel  backend.Channel
	batch    bool
	depth    uint64
	freed    func(*entry.Call) error
	slot     int
	status   *backend.Status
	notifier *backend.Notifier
	// statuses is the group's statuses in this channel's address space.
	statuses     memory.Mapping
	gpfifoMemory *memory.Allocation
	commands     *memory.Block

	// These are read without the lock. epoch is the latest one.
	epoch atomic.Pointer[epoch]
	// loss is dropped work that the owner has yet to be told of.
	loss atomic.Pointer[loss]
	// ownerless is also set once the owner has closed its stream.
	ownerless atomic.Bool
	// straggler is the host function that was running when the queue last stopped,
	// until it returns or is abandoned.
	straggler atomic.Pointer[hostRunner]
	// unflushed is set while the GPU may not have been shown the last operation.
	unflushed atomic.Bool
	// prints is set for good by work that may print; see output.go.
	prints atomic.Bool
	fences importedFences

	mu lockorder.Queue
	// stopped is set from when the group stops until it restarts, and for good with closed.
	stopped, closed bool
	rings
	// state is the engine state that the last operation left.
	state *hal.State
	l2    l2State
	// The numbers of the last operation that launches a kernel, and of the last
	// that waits for a fence or for another queue.
	lastLaunch, lastWait uint64
	// waits may still have some that have been reclaimed; see behind.go.
	waits []queuedWait
	// completion holds the commands that end every operation, but for its number.
	completion [completionWords]uint32
	encoder    Encoder
	track      *flight.Track
	readback   []byte
	spans      *spans // nil unless an observer wants them; the safety build has no trace
	report     tools.Operation
}

// epoch is the life of one backend channel: from a queue's start or a Reset until
// the group next stops or the queue is closed. Points refer to it, so what became
// of an operation is known for as long as anyone can ask, and no longer.
type epoch struct {
	_     [0]func() // saves firmware a function for ==
	queue *Queue
	// resets is how often the group had been reset when the epoch began.
	resets uint64
	// base is the number before the epoch's first operation.
	base uint64
	// channel names the backend channel to observers.
	channel uint32
	// ending is set when the queue stops taking work, and end once the GPU has stopped.
	ending atomic.Bool
	end    atomic.Pointer[epochEnd]
	// host is nil until a host function is queued. The queue's lock guards it.
	host *hostRunner

	// verified is a number up to which no work has followed a failed fence.
	verified atomic.Uint64
	// overdue is the last number of the work that has outlasted a whole Timeout.
	overdue atomic.Uint64
	// printed is a number up to which the work's output has been written.
	printed   atomic.Uint64
	outputDue atomic.Pointer[outputDue]
	// lastTimeout is the latest timeout that the owner was told of.
	lastTimeout atomic.Pointer[errs.Origin]

	// last is the number of the last operation queued. Every enqueue writes it, so
	// it keeps off the cache lines that others only read.
	_    [64]byte
	last atomic.Uint64
	_    [64]byte
}

// epochEnd says how an epoch ended.
type epochEnd struct {
	// finished is the last number whose work can be trusted.
	finished uint64
	// loss describes the operations after that, and is nil if there were none.
	loss *loss
	// closed says that the queue was closed, and that its group went on.
	closed bool
}

func powerOfTwo(atLeast int) int { return 1 << bits.Len(uint(atLeast-1)) }

// Open makes q a new channel of g, whose commands use the addresses of space.
func (q *Queue) Open(call *entry.Call, g *Group, space *memory.Space, spec Spec) error {
	if spec.Depth < 0 || spec.Depth > MaxDepth {
		return errs.Bad("QueueDepth is %d; it must be from 1 to %d, or 0 for the default", spec.Depth, MaxDepth)
	}
	// A closed stream whose work has finished since must not count against the limit.
	if err := g.collectAfter(call, g.Fault()); err != nil {
		return err
	}
	depth := cmp.Or(spec.Depth, DefaultDepth)
	q.name, q.id, q.freed = spec.Name, spec.ID, spec.Freed
	q.lib, q.group, q.space = g.device.Lib(), g, space
	q.batch, q.depth = spec.Batch, uint64(depth)
	q.ownerless.Store(spec.Ownerless)
	q.MaxDataBytes = max(spec.DataBytes, minDataBytes)
	q.records = make([]record, powerOfTwo(depth+1))
	q.uses = make([]*Resource, powerOfTwo(max(depth*usesPerOperation, MaxUses)))
	q.fences.importing = entry.NewSemaphore()
	q.encoder.queue = q
	if !tags.Safety && q.lib.Observer.Span != nil {
		q.spans = newSpans(len(q.records))
	}
	if err := q.allocate(call, depth); err != nil {
		return err
	}
	if err := g.join(call, q, &spec); err != nil {
		return errs.First(err, q.freeMemory(call))
	}
	return nil
}

func (q *Queue) allocate(call *entry.Call, depth int) (err error) {
	entries := powerOfTwo(depth*entriesPerOperation + backend.SpareEntries)
	gpfifo := backend.MemorySpec{Size: entries * 8, Placement: backend.SystemWriteCombined}
	if q.gpfifoMemory, err = memory.Allocate(call, q.group.device, gpfifo); err != nil {
		return err
	}
	// An operation lies in one piece, so the ring holds the largest one twice.
	largest := q.MaxDataBytes + 4*MaxWords + bytesPerOperation
	size := fatal.RoundUp(max(depth*bytesPerOperation+q.MaxDataBytes, 2*largest), hal.DataAlign)
	if q.commands, err = q.space.Allocate(call, size, memory.BlockSpec{Kind: tools.Driver, Label: "commands"}); err != nil {
		return errs.First(err, q.gpfifoMemory.Free(call))
	}
	if q.statuses, err = q.space.Map(call, q.group.statusMemory, backend.MapSpec{}); err != nil {
		return errs.First(err, q.commands.Free(call), q.gpfifoMemory.Free(call))
	}
	q.gpfifo, q.words = memory.View[uint64](q.gpfifoMemory.Bytes), memory.View[uint32](q.commands.Bytes)
	// They are zero already; see touch.go.
	clear(q.gpfifo)
	clear(q.records)
	clear(q.uses)
	return nil
}

func (q *Queue) freeMemory(call *entry.Call) error {
	return errs.First(q.statuses.Free(call), q.commands.Free(call), q.gpfifoMemory.Free(call))
}

// Unfinished says what Close does with work that outlasts its wait.
type Unfinished bool

// KeepWork lets the work go on, and frees the queue once it is over. DropWork ends it.
const (
	KeepWork Unfinished = true
	DropWork Unfinished = false
)

// Close waits for the queue's work, and then frees the queue.
func (q *Queue) Close(call *entry.Call, unfinished Unfinished) error {
	q.ownerless.Store(true)
	q.loss.Store(nil)
	var hold Hold
	tail := []Point{q.Tail()}
	err := drain(call, tail, nil)
	if unfinished == KeepWork {
		hold.points = tail
	}
	// Closing a channel needs the group's control. If Collect cannot get that in time,
	// the collector goroutine closes the channel later.
	q.group.holdBack(call, heldMemory{Hold: hold, free: q.free})
	_, freeErr := q.group.Collect(call)
	if freeErr == nil {
		// Work that went with the channel may have held a mapping back. That must be
		// freed now, since the caller may close its address space next.
		_, freeErr = q.group.Collect(call)
	}
	return errs.First(err, freeErr)
}

// free closes the channel without waiting for its work. A second call does
// nothing. The caller holds the group's control.
func (q *Queue) free(call *entry.Call) error {
	if q.commands == nil {
		return nil
	}
	err := errs.First(q.group.leave(call, q), q.freeMemory(call))
	q.lib.Domain().CloseTrack(call, q.track)
	q.forgetRings(call)
	if q.freed != nil {
		err = errs.First(err, q.freed(call))
	}
	return err
}

// forgetRings lets go of the Go memory of a closed queue, which events may still point at.
func (q *Queue) forgetRings(call *entry.Call) {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	q.rings, q.commands, q.spans, q.track, q.encoder = rings{}, nil, nil, nil, Encoder{}
	q.waits = nil
}

// Slot is the channel's index in its group: the lowest that was free.
func (q *Queue) Slot() int { return q.slot }

// statusAddress is where q's commands find the status of the channel in a slot.
func (q *Queue) statusAddress(slot int) uint64 {
	return q.statuses.Address + uint64(q.group.statusesStart+slot*backend.StatusBytes)
}

// Tail returns the point of the last operation queued.
func (q *Queue) Tail() Point {
	e := q.epoch.Load()
	return Point{e, e.last.Load()}
}

// prepareStatus makes everything up to last count as over, before the backend
// starts a channel. The GPU is not using the status.
func (q *Queue) prepareStatus(last uint64) {
	q.status.Finished.Store(last)
	q.status.Gate.Store(last)
	q.status.FencesPassed.Store(q.fences.forgetAll())
}

// beginEpoch starts to use a fresh backend channel, after operation last.
func (q *Queue) beginEpoch(call *entry.Call, last uint64) {
	wakeup := q.channel.Wakeup()
	next := &epoch{queue: q, resets: q.group.resets.Count.Load(), base: last, channel: wakeup.Channel}
	next.last.Store(last)
	next.verified.Store(last)

	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	q.restart(last)
	q.prepareCompletion(wakeup)
	q.state, q.l2, q.stopped = nil, l2State{}, false
	q.unflushed.Store(false)
	q.epoch.Store(next)
}

// stop makes the queue take no more work, and start no more host functions.
func (q *Queue) stop(call *entry.Call, closed bool) {
	q.mu.Lock(&call.Held)
	e := q.epoch.Load()
	e.ending.Store(true)
	var running *hostRunner
	if !tags.Safety {
		running = e.host.stop(closed)
	}
	q.stopped, q.closed = true, closed
	if !tags.Safety && running != nil {
		q.straggler.Store(running)
	}
	q.mu.Unlock(&call.Held)
	if !tags.Safety && running != nil {
		q.group.addStraggler(call, running)
	}
}

// endEpoch fixes what became of the work of a queue that the GPU has stopped, the
// first time that it is called. cause is the fault, if there was one. fencesGood
// says that no work has followed a failed fence.
func (q *Queue) endEpoch(call *entry.Call, cause *errs.Error, fencesGood bool) {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	e := q.epoch.Load()
	if e.end.Load() != nil {
		return
	}
	q.reclaim()
	end := &epochEnd{finished: q.reclaimed, closed: q.closed}
	// Work can have followed a failed fence directly, or by way of an event.
	if verified := e.verified.Load(); !fencesGood && q.lastWait > verified {
		end.finished = min(end.finished, verified)
	}
	if end.finished < q.last {
		end.loss = q.newLoss(end.finished, cause)
		if !q.ownerless.Load() {
			q.loss.Store(end.loss)
		}
	}
	q.reclaimUpTo(q.last)
	e.end.Store(end)
}
