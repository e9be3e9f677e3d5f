package queue

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/entry"
)

// A host function may call the library, and some calls wait for work that the caller has
// not named: Context.Copy and Close for the work that uses their memory, and an error
// that says that work has stopped for other host functions. If that work is behind the
// function (behind.go), the wait gives way: the call comes before the work.
//
// Such a wait looks again after each sleep, since another function may have begun to
// wait for this one. While it looks it counts as waiting for nothing, so of two that
// need each other, just one gives way. The safety build has no host functions.

// hostGoroutines holds the runners of the process that have a goroutine.
var hostGoroutines struct {
	// count rises before the enqueue of a host function returns. While it is zero, nothing here costs anything.
	count  atomic.Int32
	byName sync.Map
}

// currentGoroutine names the calling goroutine, by the first words of its stack
// trace. Go has no other way to tell that a call comes from inside a host function.
func currentGoroutine() string {
	var trace [40]byte
	name, _, _ := strings.Cut(string(trace[:runtime.Stack(trace[:], false)]), "[")
	return name
}

// callingHost returns the runner from whose function the call comes, or nil.
func callingHost() *hostRunner {
	if hostGoroutines.count.Load() == 0 {
		return nil
	}
	found, _ := hostGoroutines.byName.Load(currentGoroutine())
	// Only a runner's own goroutine changes running, so this needs no lock.
	if h, ok := found.(*hostRunner); ok && h.running != 0 {
		return h
	}
	return nil
}

// oneSleep returns a copy of call that ends after one sleep, or nil if call ends by then.
func oneSleep(call *entry.Call) *entry.Call {
	if left, _ := call.Left(); left <= entry.LongestSleep {
		return nil
	}
	brief := call.Fork()
	brief.SetDeadline(time.Now().Add(entry.LongestSleep))
	return brief
}

// waitUnlessBehind waits for w, but returns at once with the result of firstBehind if that is not 0.
func (h *hostRunner) waitUnlessBehind(call *entry.Call, w hostWait) (first uint64, _ error) {
	h.doubt = w.doubt
	defer func() { h.doubt = certain }()
	for {
		if first := h.firstBehind(call, w); first != 0 {
			return first, nil
		}
		brief := oneSleep(call)
		if brief == nil {
			return 0, w.wait(call)
		}
		// Not every timeout means that the sleep is over: a stuck writer of printf's output gives one too.
		err := w.wait(brief)
		if _, over := brief.Left(); over == nil || !isTimeout(err) {
			return 0, err
		}
	}
}

// dependency is Queue.dependency for a call from inside h's running function. It waits for the
// surest uses first, so that a guess which gives way does not take those along.
func (h *hostRunner) dependency(call *entry.Call, q *Queue, targets []Target) (needed, finished Point, err error) {
	for doubt := certain; doubt <= functionsMayUse && err == nil; doubt++ {
		surer := slices.Clone(targets)
		for i := range surer {
			surer[i].Kernels = surer[i].Kernels && doubt >= kernelsMayUse
			surer[i].HostFunctions = surer[i].HostFunctions && doubt >= functionsMayUse
		}
		for limit := uint64(everything); ; {
			var first uint64
			if needed, finished, err = q.dependency(call, surer, limit); needed.epoch != nil {
				first, err = h.waitUnlessBehind(call, hostWait{needed, doubt})
			}
			if first == 0 {
				break
			}
			limit = first - 1
		}
	}
	return needed, finished, err
}

// toDrain returns what a Close from inside h's running function waits for in place of p. That is
// the last use of r that is not behind the function, or with no r the last operation. There may be none.
func (h *hostRunner) toDrain(call *entry.Call, p Point, r *Resource) (_ Point, err error) {
	w := hostWait{p, certain}
	if r != nil {
		w.doubt = canHoldBack
	}
	for w.epoch != nil {
		var first uint64
		if w.behindOverdue() {
			first = h.firstBehind(call, w)
		} else {
			first, err = h.waitUnlessBehind(call, w)
		}
		if first == 0 {
			break
		}
		if w.number = first - 1; r != nil {
			w.Point = w.lastUse(call, r)
		}
	}
	return w.Point, err
}

// lastUse returns the last unreclaimed operation up to p that uses r, or the zero Point.
func (p Point) lastUse(call *entry.Call, r *Resource) Point {
	q := p.epoch.queue
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	if p.epoch.end.Load() != nil {
		return Point{} // The rings may be gone.
	}
	if p.number = q.lastUse(q.usesUpTo(p.number), func(used *Resource) bool { return used == r }); p.number == 0 {
		return Point{}
	}
	return p
}

// TakeTurn acquires a semaphore for a caller that will then wait for all the work of q.
func (q *Queue) TakeTurn(call *entry.Call, turn entry.Semaphore) error {
	if tags.Safety {
		return turn.Acquire(call)
	}
	return takeTurn(call, turn, q.Tail)
}

// takeTurn acquires a semaphore. Other functions cannot see what its holder waits for. So if that
// takes long, a host function waits for needed, which it would have to wait for afterwards in any case.
func takeTurn(call *entry.Call, turn entry.Semaphore, needed func() Point) error {
	for callingHost() != nil {
		brief := oneSleep(call)
		if brief == nil {
			break
		}
		if turn.Acquire(brief) == nil {
			return nil
		}
		if err := needed().wait(call); err != nil {
			return err
		}
	}
	return turn.Acquire(call)
}

// pauseUnlessBehind is Call.Pause for a function that waits for a straggler. It returns
// true, at once, if that is the function itself or is behind it.
func (h *hostRunner) pauseUnlessBehind(call *entry.Call, straggler *hostRunner) (bool, error) {
	w := hostWait{Point{straggler.epoch, everything}, certain}
	if h.firstBehind(call, w) != 0 {
		return true, nil
	}
	h.awaiting.Store(&w)
	defer h.awaiting.Store(nil)
	return false, call.Pause()
}

// usesUpTo returns where the uses of the operations up to limit end. The caller holds q.mu.
func (q *Queue) usesUpTo(limit uint64) uint64 {
	if limit > q.reclaimed {
		return q.record(limit).usesEnd
	}
	return q.usesTail
}

// lastReaching returns the last unreclaimed operation up to limit that may reach memory
// without naming it, or 0. The caller holds q.mu.
func (q *Queue) lastReaching(reach Reach, limit uint64) uint64 {
	for number := limit; number > q.reclaimed; number-- {
		if d := q.record(number).description; reach.Kernels && d.Launches || reach.HostFunctions && d.Kind == KindHost {
			return number
		}
	}
	return 0
}
