package queue

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/lists"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/routines"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// MaxQueues is the most channels that a group holds.
const MaxQueues = 128

// The bounds of a group's attributes.
const (
	maxInterleave = 2
	minTimeslice  = time.Millisecond
	maxTimeslice  = 50 * time.Millisecond
)

// firstNumber puts the 32-bit carry of a channel's numbers among its first
// operations, where every test meets it.
const firstNumber = 1<<32 - 8

// Group is a channel group: the unit of scheduling, of faults and of recovery.
type Group struct {
	// Routines is the memory of its kernels' printf, assert and malloc. Its owner opens it.
	Routines routines.Runtime

	device  *core.Device
	backend backend.Group
	// scope limits the calls that the group's own goroutines make.
	scope  entry.Scope
	resets core.ResetCount
	tenant core.Tenant

	// statuses has a slot for each channel. It belongs to the group, so that it
	// outlives a channel: a late waiter, on the CPU or the GPU, still reads mapped
	// memory, and the numbers in a slot only rise.
	statuses     []backend.Status
	statusMemory *memory.Allocation
	// statusesStart is the offset of the first slot. It is 0 unless the channels share a
	// notifier, which then comes first.
	statusesStart int
	// visitors counts the waits that read statuses, and that no call on the
	// group's own objects covers.
	visitors sync.WaitGroup

	// queues is sorted by slot. It is read without a lock, so it is replaced and
	// never changed.
	queues atomic.Pointer[[]*Queue]
	// fault is set only once the GPU has stopped, and sticks until Reset.
	fault atomic.Pointer[errs.Error]
	// importsFences is set for good by the first WaitFence.
	importsFences atomic.Bool
	// hostReturns counts the host functions that have returned. Waits load it only
	// for the race detector, which does not see the GPU order them after those.
	hostReturns atomic.Uint32

	heldBack heldBack
	clock    clock

	control entry.Semaphore
	// The rest is guarded by control. stopping is set from when the queues take no
	// more work until the backend has confirmed the stop. stopCause will then be
	// the fault, and is nil if a Reset stops work that has not failed.
	stopping  bool
	stopCause *errs.Error
	// resetFailed is set from a Reset that failed until one succeeds.
	resetFailed bool
	// lastNumbers holds the last number that each free slot saw.
	lastNumbers [MaxQueues]uint64
}

// GroupSpec describes a group.
type GroupSpec struct {
	backend.GroupSpec
	// DropSpare, if not nil, frees the memory that the group's owner can do
	// without, and reports whether there was any.
	DropSpare func(*entry.Call) bool
}

// Check refuses attributes that are out of range.
func (spec *GroupSpec) Check() error {
	if spec.Interleave < 0 || spec.Interleave > maxInterleave {
		return errs.Bad("Priority is %d; it must be from 0 (low) to %d (high)", spec.Interleave, maxInterleave)
	}
	if spec.Timeslice != 0 && (spec.Timeslice < minTimeslice || spec.Timeslice > maxTimeslice) {
		return errs.Bad("Timeslice is %v; it must be from %v to %v, or 0 for the default", spec.Timeslice, minTimeslice, maxTimeslice)
	}
	return nil
}

// Open makes g a group with no channel, for the object owner.
func (g *Group) Open(call *entry.Call, owner *core.Object, d *core.Device, spec GroupSpec) (err error) {
	if err := spec.Check(); err != nil {
		return err
	}
	if d.Info.Traits.Has(backend.NotifierAtStart) {
		g.statusesStart = backend.StatusBytes
	}
	size := g.statusesStart + MaxQueues*backend.StatusBytes
	if g.statusMemory, err = memory.Allocate(call, d, backend.MemorySpec{Size: size}); err != nil {
		return err
	}
	if g.backend, err = d.Backend.CreateGroup(call.Backend(), spec.GroupSpec); err != nil {
		return errs.First(err, g.statusMemory.Free(call))
	}
	g.device, g.scope, g.control = d, *owner.Scope(), entry.NewSemaphore()
	g.resets.Group, owner.Resets = owner.Serial(), &g.resets
	g.statuses = memory.View[backend.Status](g.statusMemory.Bytes[g.statusesStart:])
	g.queues.Store(new([]*Queue))
	g.heldBack.nudge = make(chan struct{}, 1)
	g.announceStatuses(false)

	if !tags.Safety {
		g.tenant.Group = g
	}
	// What these find reaches the group's owner as its fault.
	g.tenant.Inspect = func(call *entry.Call) { _ = g.lookForFault(call) }
	g.tenant.Touch = func(call *entry.Call) {
		for _, q := range g.Queues() {
			q.touch(call)
		}
	}
	g.tenant.Reclaim = func(call *entry.Call) bool {
		freed, _ := g.Collect(call)
		return spec.DropSpare != nil && spec.DropSpare(call) || freed
	}
	d.Lib().Domain().AddTenant(call, &g.tenant)
	return nil
}

func (g *Group) announceStatuses(closed bool) {
	extent := g.statusMemory.Extent(0, g.statusMemory.Size)
	g.device.Lib().Announce(tools.Range{Extent: extent, Kind: tools.Driver, Label: "channel status", Closed: closed})
}

// Queues returns the open channels. The caller does not change the slice.
func (g *Group) Queues() []*Queue { return *g.queues.Load() }

// join gives q the lowest free slot and its backend channel.
func (g *Group) join(call *entry.Call, q *Queue, spec *Spec) error {
	if err := g.control.Acquire(call); err != nil {
		return err
	}
	defer g.control.Release()
	// The kernel lets a channel join a group that has faulted, and never tells it.
	if err := errs.First(g.inspect(call), g.Fault()); err != nil {
		return err
	}
	queues := g.Queues()
	if len(queues) >= spec.Limit {
		return errs.New(errs.Resource, "%s", spec.LimitText)
	}
	for q.slot < len(queues) && queues[q.slot].slot == q.slot {
		q.slot++
	}
	q.status = &g.statuses[q.slot]
	q.notifier = &q.status.Notifier
	if g.statusesStart > 0 {
		q.notifier = &memory.View[backend.Notifier](g.statusMemory.Bytes)[0]
	}
	last := max(g.lastNumbers[q.slot], firstNumber)
	q.prepareStatus(last)
	var err error
	q.channel, err = g.backend.CreateChannel(call.Backend(), q.space.Backend, backend.ChannelSpec{
		Ring: q.gpfifoMemory.Backend, Entries: len(q.gpfifo),
		Status: g.statusMemory.Backend, StatusOffset: g.statusesStart + q.slot*backend.StatusBytes,
		KernelSubmit: g.device.KernelSubmit,
	})
	if err != nil {
		return err
	}
	q.track = q.lib.Domain().OpenTrack(call, spec.Owner.Identity())
	q.beginEpoch(call, last)
	queues = lists.Insert(slices.Clone(queues), q.slot, q)
	g.queues.Store(&queues)
	// A fault since the look above shows only in the older channels. Stopping the
	// group for it stops q too, even if the backend has yet to confirm that.
	_ = g.inspect(call)
	return nil
}

// leave closes q's backend channel, with whatever is still queued there. The
// caller holds g.control.
func (g *Group) leave(call *entry.Call, q *Queue) error {
	q.stop(call, true)
	err := q.channel.Close(call.Backend())
	q.endEpoch(call, nil, true)
	g.lastNumbers[q.slot] = q.Tail().number
	queues := lists.Remove(slices.Clone(g.Queues()), q)
	g.queues.Store(&queues)
	return err
}

// Synchronize waits for all that is queued on every channel. It fails while any
// channel has lost work that its owner has not been told of.
func (g *Group) Synchronize(call *entry.Call) error {
	var room [MaxQueues]Point
	tails := room[:0]
	for _, q := range g.Queues() {
		tails = append(tails, q.Tail())
	}
	// The losses are read after the tails, so a Reset in between shows in one or the other.
	err := g.unreportedLosses()
	for i := 0; i < len(tails) && err == nil; i++ {
		err = tails[i].await(call)
		if isTimeout(err) {
			markOverdue(call, tails[i:])
		}
	}
	if err == nil {
		err = g.handOver(call, tails...)
	}
	if !saysStopped(err) {
		return g.collectAfter(call, err)
	}
	if isDropped(err) {
		err = errs.First(g.unreportedLosses(), err)
	}
	if !tags.Safety {
		err = errs.First(g.awaitHostFunctions(call), err)
	}
	return g.collectAfter(call, err)
}

// Free stops the work that is left, and releases the group with its remaining
// channels. Then it calls finish, which frees what that work could reach. If an
// abandoned host function still holds memory back, the group's goroutine calls
// finish later, and owner keeps its dependencies until then.
func (g *Group) Free(call *entry.Call, owner *core.Object, finish func(*entry.Call) error) error {
	g.device.Lib().Domain().RemoveTenant(call, &g.tenant)
	g.stopCollector(call)
	// Whoever else can still hold control does so for one brief request. Only a lockdown
	// ends this wait, and then the channels may still run, so nothing is freed.
	patient := call.Fork()
	patient.Timeout = forever
	if err := g.control.Acquire(patient); err != nil {
		return err
	}
	err := g.closeChannels(call)
	g.visitors.Wait()
	_ = g.Routines.Stopped(call, nil) // It only passes a cause on.
	err = errs.First(err, g.awaitLastOutput(call))
	release := func(call *entry.Call) error {
		g.announceStatuses(true)
		return errs.First(g.backend.Close(call.Backend()), g.statusMemory.Free(call), g.Routines.Free(call), finish(call))
	}
	return errs.First(err, g.freeHeldBack(call, owner, release))
}

// closeChannels frees every queue, and releases g.control, which the caller holds.
func (g *Group) closeChannels(call *entry.Call) (err error) {
	defer g.control.Release()
	for _, q := range g.Queues() {
		err = errs.First(err, q.free(call))
	}
	return err
}
