package linux

import (
	"runtime/debug"
	"sync"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

// relayPeriod is how soon a relay's goroutine sees that it should end.
const relayPeriod = 10 * time.Millisecond

// Relay passes on to one run of a channel the fences that the GPU cannot wait for.
// Each gets a ticket, and the channel waits until its Status.Relayed has reached
// that. A goroutine, which lives only while fences are pending, polls them in order
// and stores their tickets, whether they have failed or not.
type Relay struct {
	gate   *Gate
	status *backend.Status
	judge  func(caller backend.Caller, sequence uint64, fd int)
	// body is run. A go statement that names the method would allocate.
	body func()

	mu lockorder.FenceRelay
	// pending is not empty exactly while the goroutine runs. The first is the
	// goroutine's to close, since it polls that without the lock.
	pending    []relayedFence
	lastTicket uint32
	ending     bool  // the run is being stopped
	failure    error // the goroutine's first, for the call that ends the run

	goroutine sync.WaitGroup
}

type relayedFence struct {
	fd        int
	sequence  uint64
	ticket    uint32
	cancelled bool
}

// Start readies a new relay, before its channel runs. Unless judge is nil, it sees each
// fence that has signalled before the GPU does.
func (y *Relay) Start(gate *Gate, status *backend.Status, judge func(caller backend.Caller, sequence uint64, fd int)) {
	y.gate, y.status, y.judge = gate, status, judge
	y.body, y.pending = y.run, make([]relayedFence, 0, backend.ReadyFences)
	status.Relayed.Store(0)
}

// Add puts the condition that holds once the sync_file has signalled first in into.
// Once the relay has ended it gives stopped's error.
func (y *Relay) Add(caller backend.Caller, fd int, sequence uint64, into []backend.Threshold, stopped func() error) error {
	if len(into) == 0 {
		return errs.BadDescriptor(fd, nil, "is a fence of 1 condition; the limit is 0")
	}
	y.mu.Lock(&caller.Held)
	defer y.mu.Unlock(&caller.Held)
	if y.ending {
		return stopped()
	}
	twin, err := y.gate.Dup(fd)
	if err != nil {
		return err
	}
	y.lastTicket++
	y.pending = append(y.pending, relayedFence{fd: twin, sequence: sequence, ticket: y.lastTicket})
	if len(y.pending) == 1 {
		y.goroutine.Add(1)
		go y.body()
	}
	into[0] = backend.Threshold{Address: backend.RelayedOffset, Value: y.lastTicket}
	return nil
}

// run is the goroutine. It touches the channel's Status, so whoever ends the
// run waits for it first.
func (y *Relay) run() {
	defer y.goroutine.Done()
	debug.SetPanicOnFault(true)
	defer func() {
		if value := recover(); value != nil {
			y.failure = errs.New(errs.Resource, "relaying a fence: %s", fatal.Recovered(value).Detail)
		}
	}()
	for fd := y.advance(backend.Caller{}, false); fd >= 0; {
		var borrowed File
		borrowed.Own(fd)
		signalled, err := y.gate.Poll(&borrowed, relayPeriod)
		if err != nil {
			time.Sleep(relayPeriod) // Only a shortage makes poll fail, and that may pass.
		}
		fd = y.advance(backend.Caller{}, signalled)
	}
}

// advance deals with the result of a poll, and returns the descriptor to poll next, or -1.
func (y *Relay) advance(caller backend.Caller, signalled bool) int {
	y.mu.Lock(&caller.Held)
	defer y.mu.Unlock(&caller.Held)
	first := y.pending[0]
	switch {
	case y.ending || y.gate.Err() != nil:
		y.ending = true
		return -1
	case first.cancelled:
	case !signalled:
		return first.fd
	case y.judge != nil:
		y.judge(caller, first.sequence, first.fd)
	}
	// The descriptor goes first, so that a wait which succeeds finds it closed.
	y.failure = errs.First(y.failure, y.gate.CloseFD(first.fd))
	y.status.Relayed.Store(first.ticket)
	y.pending = y.pending[:copy(y.pending, y.pending[1:])]
	if len(y.pending) == 0 {
		return -1
	}
	return y.pending[0].fd
}

// Cancel forgets the newest fence, if it has this sequence number.
func (y *Relay) Cancel(caller backend.Caller, sequence uint64) error {
	y.mu.Lock(&caller.Held)
	defer y.mu.Unlock(&caller.Held)
	last := len(y.pending) - 1
	if last < 0 || y.pending[last].sequence != sequence {
		return nil
	}
	fence := &y.pending[last]
	fence.cancelled = true
	if last == 0 {
		return nil
	}
	y.pending = y.pending[:last]
	return y.gate.CloseFD(fence.fd)
}

// End refuses further fences, waits until the goroutine has gone, and closes what is left.
func (y *Relay) End(caller backend.Caller) error {
	y.mu.Lock(&caller.Held)
	y.ending = true
	y.mu.Unlock(&caller.Held)
	y.goroutine.Wait()

	y.mu.Lock(&caller.Held)
	defer y.mu.Unlock(&caller.Held)
	err := y.failure
	for _, fence := range y.pending {
		err = errs.First(err, y.gate.CloseFD(fence.fd))
	}
	y.pending, y.failure = nil, nil
	return err
}
