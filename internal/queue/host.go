package queue

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/hal"
)

// forever is the Timeout of a wait that only the end of an epoch bounds.
const forever = math.MaxInt64

// hostRunner runs the host functions of one epoch. The queue's lock guards it.
//
// Each function is an operation that holds the channel at its gate, a word in the
// channel's status. A goroutine, which lives only while functions are pending,
// waits for the work before each, calls it, and opens the gate.
//
// Nothing can stop a function that is running when its group stops. Its runner is
// then a straggler: errors that say that its work has stopped wait for it, and so
// does the queue's next work. After one Timeout it is abandoned, and only holds
// back memory that it may still reach. The next epoch has a runner of its own.
type hostRunner struct {
	epoch   *epoch
	pending []hostFunction
	// started is set while the goroutine exists.
	started bool

	// The numbers of the last function queued, of the one that is running or else 0,
	// and of the last that returned.
	last, running, returned uint64
	// stopped is set when the group stops, after which no function starts.
	stopped bool
	// abandonAt is when a straggler is given up.
	abandonAt time.Time
	// awaiting is the work for which the running function waits in the library; see reentry.go.
	awaiting atomic.Pointer[hostWait]
	// doubt is that of the function's next wait. Only the runner's goroutine uses it.
	doubt doubt
}

type hostFunction struct {
	number uint64
	fn     func()
}

var hostDescription = Describe(KindHost, "")

// SubmitHost queues fn. It is not called if the work before it fails or is reset.
func (q *Queue) SubmitHost(call *entry.Call, fn func()) error {
	op := &Operation{Description: &hostDescription, Words: hal.SemaphoreWords, outside: &outsideWait{hostFunction: fn}}
	_, err := q.Submit(call, op, func(e *Encoder) {
		e.Words = hal.Acquire(e.Words, q.statusAddress(q.slot)+backend.GateOffset, q.last+1)
	})
	return err
}

// addHostFunction is called under the queue's lock, once the operation is queued.
func (e *epoch) addHostFunction(number uint64, fn func()) {
	if e.host == nil {
		e.host = &hostRunner{epoch: e}
	}
	h := e.host
	h.pending, h.last = append(h.pending, hostFunction{number, fn}), number
	if !h.started {
		h.started = true
		hostGoroutines.count.Add(1)
		go h.run()
	}
}

// stop lets no more functions start, and returns h if that makes it a straggler.
// h may be nil. The caller holds the queue's lock.
func (h *hostRunner) stop(closing bool) *hostRunner {
	if h == nil || h.stopped {
		return nil
	}
	h.stopped, h.pending = true, nil
	if h.running == 0 {
		return nil
	}
	// A Close does not wait again for work that has already outlasted the Timeout.
	if !closing || h.epoch.overdue.Load() < h.running {
		h.abandonAt = time.Now().Add(h.epoch.queue.group.scope.Timeout)
	}
	return h
}

func (h *hostRunner) run() {
	g := h.epoch.queue.group
	goroutine := currentGoroutine()
	hostGoroutines.byName.Store(goroutine, h)
	defer hostGoroutines.count.Add(-1)
	defer hostGoroutines.byName.Delete(goroutine)
	for {
		call := entry.Start(&g.scope)
		call.Timeout = forever
		next, ok := h.next(call)
		if !ok {
			return
		}
		err := Point{h.epoch, next.number - 1}.awaitResults(call)
		if err != nil && !saysStopped(err) {
			// Nobody else would learn why the gate stays shut.
			h.abort(call, err)
		}
		g.visitors.Done()
		if err == nil && h.begin(call, next.number) {
			h.call(call, next)
		}
	}
}

// next takes the oldest pending function, and makes the goroutine a visitor of the
// group, whose statuses it is about to read.
func (h *hostRunner) next(call *entry.Call) (next hostFunction, ok bool) {
	q := h.epoch.queue
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	if len(h.pending) == 0 {
		h.started = false
		return next, false
	}
	next, h.pending[0] = h.pending[0], hostFunction{}
	h.pending = h.pending[1:]
	q.group.visitors.Add(1)
	return next, true
}

func (h *hostRunner) begin(call *entry.Call, number uint64) bool {
	q := h.epoch.queue
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	if !h.stopped {
		h.running = number
	}
	return !h.stopped
}

func (h *hostRunner) call(call *entry.Call, f hostFunction) {
	g := h.epoch.queue.group
	returned := false
	var failure error
	defer func() {
		g.hostReturns.Add(1)
		if h.finish(call, returned) {
			h.abort(call, errs.First(failure, h.exited()))
			g.visitors.Done()
		}
		g.nudgeCollector()
	}()
	f.fn()
	failure = h.passOnWrites(call)
	returned = failure == nil
}

// passOnWrites lets other devices see what a function has written, before a fence that follows it signals.
func (h *hostRunner) passOnWrites(call *entry.Call) error {
	q := h.epoch.queue
	g := q.group
	if !q.lib.Domain().KeepsAccess.Load() {
		return nil
	}
	q.mu.Lock(&call.Held)
	stopped := h.stopped
	if !stopped {
		g.visitors.Add(1)
		defer g.visitors.Done()
	}
	q.mu.Unlock(&call.Held)
	if stopped {
		return nil
	}
	if err := g.device.RenewAccess(entry.Start(&g.scope).Backend()); err != nil {
		return errs.Wrap(errs.GPUFault, err, "what a host function on %s wrote may not have reached other devices", q.printableName())
	}
	return nil
}

// finish notes that the running function is over, and opens the gate if it
// returned. Otherwise it reports whether the group must be stopped, and then makes
// the goroutine a visitor.
func (h *hostRunner) finish(call *entry.Call, returned bool) (mustAbort bool) {
	q := h.epoch.queue
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	h.returned, h.running = h.running, 0
	switch {
	case h.stopped:
		return false
	case !returned:
		q.group.visitors.Add(1)
		return true
	}
	q.status.Gate.Store(h.returned)
	// The GPU polls the gate by itself, so a prod that fails only costs time.
	_ = q.ring(call, q.put)
	return false
}

// exited returns the fault of a function that ended its goroutine, as t.Fatal does.
func (h *hostRunner) exited() error {
	q := h.epoch.queue
	fault := errs.New(errs.GPUFault, "a host function on %s ended its goroutine without returning", q.printableName())
	fault.Stream, fault.Operation = q.name, KindHost
	return fault
}

// abort stops the group for cause, unless the runner's epoch is over anyway.
func (h *hostRunner) abort(call *entry.Call, cause error) {
	g := h.epoch.queue.group
	call.Timeout = forever
	if g.control.Acquire(call) != nil {
		return
	}
	defer g.control.Release()
	if h.epoch.end.Load() == nil {
		// If a resource manager is silent, the next caller finishes the stop.
		call.NeverWait()
		_ = g.abort(call, cause)
	}
}
