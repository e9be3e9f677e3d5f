package entry

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
)

func acquiring(s Semaphore, call *Call) func() error { return func() error { return s.Acquire(call) } }

func TestASemaphorePassesStraightToAWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSemaphore()
		takes(t, 0, nil, acquiring(s, newCall()))
		time.AfterFunc(time.Millisecond, s.Release)
		takes(t, time.Millisecond, nil, acquiring(s, newCall()))
		takes(t, timeout, errs.Timeout, acquiring(s, newCall()))
		if len(s.timers) != backend.ReadyCallers {
			t.Errorf("two waits in turn left %d timers", len(s.timers))
		}
	})
}

func TestASemaphoreKeepsOnlySoManyTimers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSemaphore()
		takes(t, 0, nil, acquiring(s, newCall()))
		var waiting sync.WaitGroup
		for range spareTimers + 1 {
			waiting.Go(func() { _ = s.Acquire(newCall()) })
		}
		if waiting.Wait(); len(s.timers) != spareTimers {
			t.Errorf("it keeps %d", len(s.timers))
		}
	})
}
