package entry

import (
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
)

// spareTimers is how many goroutines can queue for a Semaphore again and again
// without allocating.
const spareTimers = 256

// Semaphore is a lock whose holder may wait for the GPU or for another process.
// Unlike a ranked mutex, it is waited for only as long as the call's limits
// allow. It passes straight to a goroutine that waits for it, so a holder that
// loops cannot starve the others.
type Semaphore struct {
	taken  chan struct{}
	timers chan *time.Timer
}

// NewSemaphore returns a semaphore that nobody holds.
func NewSemaphore() Semaphore {
	s := Semaphore{taken: make(chan struct{}, 1), timers: make(chan *time.Timer, spareTimers)}
	for range backend.ReadyCallers {
		s.returnTimer(time.NewTimer(LongestSleep))
	}
	return s
}

// Acquire waits for the semaphore. Release must follow if it returns nil.
func (s Semaphore) Acquire(call *Call) error {
	call.Held.MaySleep()
	select {
	case s.taken <- struct{}{}:
		return nil
	default:
	}
	timer := s.borrowTimer()
	defer s.returnTimer(timer)
	for {
		left, err := call.Left()
		if err != nil {
			return err
		}
		timer.Reset(min(left, LongestSleep))
		select {
		case s.taken <- struct{}{}:
			return nil
		case <-timer.C:
		}
	}
}

// Release gives the semaphore up.
func (s Semaphore) Release() { <-s.taken }

func (s Semaphore) borrowTimer() *time.Timer {
	select {
	case timer := <-s.timers:
		return timer
	default:
		return time.NewTimer(LongestSleep)
	}
}

func (s Semaphore) returnTimer(timer *time.Timer) {
	timer.Stop()
	select {
	case s.timers <- timer:
	default:
	}
}
