package queue

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/hal"
)

// maxFenceConditions is the most conditions that an imported fence may stand for.
const maxFenceConditions = 16

// fenceRoom bounds the bytes that a wait for a fence takes, with those that it may skip at the ring's end.
const fenceRoom = 2 * 4 * ((maxFenceConditions+1)*hal.SemaphoreWords + frameWords)

// importedFences is what a queue knows of the sync_files that it waits for.
//
// A fence signals even when its work failed, and the GPU then goes on. So each
// import gets a sequence number, which the GPU stores in the channel's status once
// it is past the fence. Before any wait in the group succeeds, the backend is asked
// about the fences that have been passed. A failed one faults the group.
type importedFences struct {
	_ [0]func() // saves firmware a function for ==
	// The sequence numbers of the latest import, and of the latest fence that was
	// passed and found good.
	imported, checked atomic.Uint64

	// importing is held from an import until its wait is queued, and guards the rest.
	importing  entry.Semaphore
	conditions [maxFenceConditions]backend.Threshold
	wait       outsideWait
}

// forgetAll makes every import so far count as dealt with, and returns the latest.
func (f *importedFences) forgetAll() uint64 {
	latest := f.imported.Load()
	raise(&f.checked, latest)
	return latest
}

var waitForFence = Describe(KindWait, "fence")

// errEpochOver says that a Reset has made the backend forget an import.
var errEpochOver = errors.New("the epoch has ended")

// WaitFence makes the queue's later work wait, on the GPU, for a sync_file.
func (q *Queue) WaitFence(call *entry.Call, fd int) error {
	fences, err := q.group.device.Backend.Fences()
	if err = errs.First(core.CheckDescriptor(fd), err); err != nil {
		return err
	}
	if tags.Safety {
		err = q.fences.importing.Acquire(call)
	} else {
		err = takeTurn(call, q.fences.importing, func() Point { return q.roomForFence(call) })
	}
	if err != nil {
		return q.Report(call, q.Tail(), err)
	}
	defer q.fences.importing.Release()
	q.group.importsFences.Store(true)
	for {
		if err := q.tryWaitFence(call, fences, fd); err != errEpochOver {
			return err
		}
	}
}

// roomForFence returns the point that must be reached before there can be room to wait for a fence.
func (q *Queue) roomForFence(call *entry.Call) Point {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	p := Point{q.epoch.Load(), q.epoch.Load().base}
	if !q.closed && q.full(q.head+fenceRoom, 0) {
		p.number = q.reclaimed + 1
	}
	return p
}

func (q *Queue) tryWaitFence(call *entry.Call, fences backend.Fences, fd int) error {
	wait := &q.fences.wait
	*wait = outsideWait{epoch: q.epoch.Load(), fence: q.fences.imported.Add(1), descriptor: fd}
	n, err := fences.Import(call.Backend(), q.channel, fd, wait.fence, q.fences.conditions[:])
	if errors.Is(err, errs.GPUFault) {
		// The channel is stopped.
		return errs.First(q.attend(call), errEpochOver)
	}
	if err != nil {
		return q.locate(call, err)
	}
	if !tags.Safety {
		wait.producers = q.group.producers(call, q.fences.conditions[:n])
		defer clear(wait.producers) // They would keep closed streams on the heap.
	}
	op := &Operation{Description: &waitForFence, Words: (n + 1) * hal.SemaphoreWords, outside: wait}
	p, err := q.Submit(call, op, func(e *Encoder) {
		for _, condition := range q.fences.conditions[:n] {
			if condition.Address < backend.StatusBytes {
				condition.Address += q.statusAddress(q.slot)
			}
			e.Words = hal.AcquireCounter(e.Words, condition.Address, condition.Value)
		}
		e.Words = hal.Release(e.Words, q.statusAddress(q.slot)+backend.FencesPassedOffset, wait.fence)
	})
	if p.epoch == nil {
		return errs.First(err, fences.Cancel(call.Backend(), q.channel, wait.fence))
	}
	return err
}

func (q *Queue) hasUncheckedFence() bool {
	checked := q.fences.checked.Load()
	return q.fences.imported.Load() > checked && q.status.FencesPassed.Load() > checked
}

// checkFences asks the backend about the fences that the group has passed, if
// there are new ones. It returns the backend's error.
func (g *Group) checkFences(call *entry.Call) error {
	if !g.importsFences.Load() {
		return nil
	}
	for _, q := range g.Queues() {
		if !q.hasUncheckedFence() {
			continue
		}
		passed := min(q.status.FencesPassed.Load(), q.fences.imported.Load())
		fences, _ := g.device.Backend.Fences() // The import has had it.
		if err := fences.Check(call.Briefly(), g.backend); err != nil {
			return err
		}
		if err := g.device.RenewAccess(call.Briefly()); err != nil {
			return err
		}
		raise(&q.fences.checked, passed)
	}
	return nil
}

// verifyFences reports whether no work of the group has followed a failed fence.
// If some has, it stops the group. With no error, the caller asks again.
func (g *Group) verifyFences(call *entry.Call) (good bool, _ error) {
	switch err := g.checkFences(call); {
	case err == nil:
		return true, nil
	case errors.Is(err, errs.GPUFault):
		return false, g.check(call)
	case errors.Is(err, errs.Timeout):
		return false, nil
	default:
		return false, err
	}
}

// ExportFence returns a sync_file for p, or -1 and an error. q is any open queue
// of p's group; it serves if p needs no channel of its own any more.
func (q *Queue) ExportFence(call *entry.Call, p Point) (int, error) {
	fences, err := q.group.device.Backend.Fences()
	if err != nil {
		return -1, err
	}
	fd, err := q.exportFence(call, fences, p)
	if err != nil {
		return -1, p.afterStopped(call, cmp.Or(p.Queue(), q).locate(call, err))
	}
	return fd, nil
}

// exportFence holds the group's control, so that p's channel is neither closed
// nor restarted between the look at p and the export.
func (q *Queue) exportFence(call *entry.Call, fences backend.Fences, p Point) (int, error) {
	g := q.group
	if p.epoch != nil {
		if err := p.epoch.queue.flush(call); err != nil {
			return -1, err
		}
	}
	if err := g.device.RenewAccess(call.Backend()); err != nil {
		return -1, err
	}
	if err := g.control.Acquire(call); err != nil {
		return -1, err
	}
	defer g.control.Release()
	if err := errs.First(g.inspect(call), g.Fault(), p.Dropped()); err != nil {
		return -1, err
	}
	if p.epoch == nil || p.epoch.end.Load() != nil {
		p = Point{q.epoch.Load(), q.epoch.Load().base}
	}
	if tell := q.lib.Observer.Fenced; tell != nil {
		tell(p.epoch.channel, p.number-p.epoch.base)
	}
	return fences.Export(call.Backend(), p.epoch.queue.channel, p.number)
}
