package queue

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/memory"
)

// Resource stands for an object in the operations that use it.
type Resource struct {
	// Owner names it in errors.
	Owner *core.Object
	// Memory is what an operation that uses it may touch: its own, and that of all
	// that it names. It does not change once operations can use the resource.
	Memory []Memory

	// withdrawn is set by Close, after which no operation can use the resource.
	withdrawn atomic.Bool
	// users has a bit for each queue that an observer saw touch its memory.
	users atomic.Uint64
	// inherited is the unfinished work of closed objects that named this one. The
	// group's HeldBack lock guards it.
	inherited []Point
}

// Memory is a region of the application's that an operation may touch.
type Memory struct {
	memory.Region
	// Resource is the one that the region belongs to.
	Resource *Resource
	// Hidden keeps the region out of what observers are told that an operation uses.
	Hidden bool
}

// Own makes region the resource's memory.
func (r *Resource) Own(region memory.Region, hidden bool) {
	r.Memory = []Memory{{Region: region, Resource: r, Hidden: hidden}}
}

// Withdrawn reports whether the resource has been closed.
func (r *Resource) Withdrawn() bool { return r.withdrawn.Load() }

func (q *Queue) userBit() uint64 { return 1 << (q.slot % 64) }

// Reach says what work may get at some memory without naming it.
type Reach struct {
	// Kernels may, once the application has read its address.
	Kernels bool
	// HostFunctions may, once the application has a slice of it.
	HostFunctions bool
	// Resets is how often the group had been reset when the memory was made.
	Resets uint64
}

// Target is the memory of a call that has to come after queued work.
type Target struct {
	// Memory is a buffer's or an array's, and Host a Go slice. One of them is set.
	Memory *Memory
	Host   []byte
	Reach
	// Aliased says that another object may have the same memory.
	Aliased bool
	// Read says that the call reads the memory, and does not only overwrite it.
	Read bool
}

func (t *Target) touches(m *Memory) bool {
	if t.Memory != nil {
		return m.Overlaps(&t.Memory.Region)
	}
	// The slice may have come from Buffer.Bytes.
	return m.Backs(t.Host)
}

// lastUse returns the number of the last unreclaimed operation with a resource
// that matches, or 0. It looks at the uses before end. The caller holds q.mu.
func (q *Queue) lastUse(end uint64, matches func(*Resource) bool) uint64 {
	var previous *Resource
	for position := end; position > q.usesTail; position-- {
		r := *q.use(position - 1)
		if r != previous && matches(r) {
			number := q.last
			for number-1 > q.reclaimed && q.record(number-1).usesEnd >= position {
				number--
			}
			return number
		}
		previous = r
	}
	return 0
}

// After waits for the queued work that uses any of the targets. It fails while a
// loss of such work has not been reported. It skips own, the queue that the caller
// is about to use, which keeps its own order.
func (g *Group) After(call *entry.Call, own *Queue, targets []Target) error {
	var caller *hostRunner
	if !tags.Safety {
		caller = callingHost()
	}
	for _, q := range g.Queues() {
		if q == own {
			continue
		}
		if err := q.after(call, caller, targets); err != nil {
			return q.Tail().afterStopped(call, err)
		}
	}
	return nil
}

// after is After for one queue. caller is nil unless a host function makes the call.
func (q *Queue) after(call *entry.Call, caller *hostRunner, targets []Target) (err error) {
	var needed, finished Point
	if !tags.Safety && caller != nil {
		needed, finished, err = caller.dependency(call, q, targets)
	} else {
		needed, finished, err = q.dependency(call, targets, everything)
	}
	switch {
	case needed.epoch != nil:
		if tags.Safety || err == nil {
			err = needed.await(call)
		}
		if isTimeout(err) {
			markOverdue(call, []Point{needed})
		}
		return err
	case finished.epoch == nil:
		return err
	case q.group.importsFences.Load() && finished.number > finished.epoch.verified.Load():
		// Finished work may have used the targets, and may have followed a failed fence.
		if err := finished.wait(call); err != nil {
			return err
		}
	}
	if q.lib.Observer.Completed != nil && q.mayHaveUsed(targets) {
		// The call comes after that work, however early it finished.
		finished.observed(call)
	}
	return nil
}

// everything is a number after that of any operation.
const everything = math.MaxUint64

// dependency returns the last unfinished operation up to limit that uses a target, and
// how far a running queue has come. Each may be the zero Point.
func (q *Queue) dependency(call *entry.Call, targets []Target, limit uint64) (needed, finished Point, _ error) {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	e := q.epoch.Load()
	ended := e.end.Load() != nil
	if l := q.loss.Load(); l != nil && l.concerns(targets) {
		if l.resets == q.group.resets.Count.Load() {
			// A wait finds out whether that is a fault, or a Reset in progress.
			return Point{e, q.last}, Point{}, nil
		}
		return Point{}, Point{}, unreported(l.err, q.printableName())
	}
	if ended {
		return Point{}, Point{}, nil
	}
	q.reclaim()
	usesEnd := q.usesHead
	if !tags.Safety && limit != everything {
		usesEnd = q.usesUpTo(limit)
	}
	number := q.lastUse(usesEnd, func(r *Resource) bool { return touchesAny(targets, r.Memory) })
	for i := range targets {
		if !tags.Safety && limit != everything {
			number = max(number, q.lastReaching(targets[i].Reach, limit))
			continue
		}
		if targets[i].Kernels {
			number = max(number, q.lastLaunch)
		}
		if !tags.Safety && targets[i].HostFunctions && e.host != nil {
			number = max(number, e.host.last)
		}
	}
	if number > q.reclaimed {
		needed = Point{e, number}
	}
	return needed, Point{e, q.reclaimed}, nil
}

func touchesAny(targets []Target, all []Memory) bool {
	for i := range all {
		for j := range targets {
			if targets[j].touches(&all[i]) {
				return true
			}
		}
	}
	return false
}

// mayHaveUsed reports whether finished work of q may have touched a target.
func (q *Queue) mayHaveUsed(targets []Target) bool {
	return slices.ContainsFunc(targets, func(t Target) bool {
		return t.Memory != nil && (t.Kernels || t.HostFunctions || t.Aliased || t.Memory.Resource.users.Load()&q.userBit() != 0)
	})
}

// footprint is what some work touches.
type footprint struct {
	memory []Memory
	// launches and hostFunctions say that it has some. unknown says that some of its
	// operations have been reclaimed, so that it may have touched anything.
	launches, hostFunctions, unknown bool
}

// unfinishedFootprint returns the footprint of the operations after finished. The
// caller holds q.mu.
func (q *Queue) unfinishedFootprint(finished uint64) footprint {
	host := q.epoch.Load().host
	f := footprint{launches: q.lastLaunch > finished, unknown: finished < q.reclaimed}
	f.hostFunctions = !tags.Safety && host != nil && host.last > finished
	seen := map[*Resource]bool{}
	for position := q.usesTail; position < q.usesHead; position++ {
		if r := *q.use(position); !seen[r] {
			seen[r] = true
			f.memory = append(f.memory, r.Memory...)
		}
	}
	return f
}

// concerns reports whether the lost work used a target. An owner that suspects the
// loss may overwrite its memory, as it does when it starts the job again.
func (l *loss) concerns(targets []Target) bool {
	f := &l.footprint
	for i := range targets {
		t := &targets[i]
		if l.suspected.Load() && !t.Read {
			continue
		}
		if f.unknown && t.Memory != nil || f.launches && t.Kernels || !tags.Safety && f.hostFunctions && t.HostFunctions {
			return true
		}
		for j := range f.memory {
			// A later buffer can have a closed one's place, but not its dma-buf.
			m := &f.memory[j]
			if t.touches(m) && (t.Aliased || !m.Resource.withdrawn.Load()) {
				return true
			}
		}
	}
	return false
}
