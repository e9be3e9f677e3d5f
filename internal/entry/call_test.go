package entry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
)

const timeout = 25 * time.Millisecond

func newCall() *Call { return Start(&Scope{Latch: new(fatal.Latch), Timeout: timeout}) }

// takes requires that do lasts exactly this long on the fake clock, and gives an
// error of a kind, or nil for a nil kind.
func takes(t *testing.T, want time.Duration, kind error, do func() error) {
	t.Helper()
	start := time.Now()
	if err := do(); !errors.Is(err, kind) || time.Since(start) != want {
		t.Fatalf("got %v after %v, want %v after %v", err, time.Since(start), kind, want)
	}
}

func TestACallOfManyStepsEndsWithItsLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call := newCall()
		takes(t, 0, nil, call.Continue)
		time.Sleep(timeout)
		takes(t, 0, errs.Timeout, call.Continue)

		ctx, cancel := context.WithCancel(t.Context())
		call = newCall()
		call.Context = ctx
		takes(t, 0, nil, call.Continue)
		cancel()
		takes(t, 0, context.Canceled, call.Continue)
	})
}

func TestAResourceManagerIsGivenTheEarliestLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call := newCall()
		call.Scope.Remote = true
		wantLeft := func(want time.Duration) {
			t.Helper()
			if got := time.Until(call.Backend().Deadline); got != want {
				t.Errorf("the request has %v, want %v", got, want)
			}
		}
		wantLeft(timeout)
		call.Context = t.Context() // which has no deadline
		wantLeft(timeout)
		call.SetDeadline(time.Now().Add(9 * time.Millisecond))
		wantLeft(9 * time.Millisecond)
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Millisecond)
		defer cancel()
		call.Context = ctx
		wantLeft(4 * time.Millisecond)
		time.Sleep(timeout)
		wantLeft(0)
	})
}

func TestARequestGetsOnlyWhatIsLeftOfTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call := newCall()
		call.Scope.Remote = true
		first := call.Backend().Deadline
		time.Sleep(timeout / 5)
		if second := call.Backend().Deadline; !second.Equal(first) {
			t.Errorf("the second request has %v longer than the first", second.Sub(first))
		}
	})
}

func TestPausesGrowWithTheWaitAndEndAtItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call := newCall()
		takes(t, shortestPause, nil, call.Pause)
		time.Sleep(8*time.Millisecond - shortestPause)
		takes(t, time.Millisecond, nil, call.Pause)
		call.SetDeadline(time.Now().Add(time.Microsecond))
		takes(t, time.Microsecond, nil, call.Pause)
		takes(t, 0, errs.Timeout, call.Pause)
	})
}

// closedReceiver counts the calls that leave it.
type closedReceiver struct{ left int }

func (*closedReceiver) ErrIfClosed() error { return errs.InvalidHandle }
func (r *closedReceiver) LeaveCall()       { r.left++ }

func TestOnlyACallInFlightEndsWithItsReceiver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call, receiver := newCall(), new(closedReceiver)
		call.Scope.Receiver, call.InFlight = receiver, true
		takes(t, 0, errs.InvalidHandle, call.Pause)
		call.LeaveReceiver()
		call.LeaveReceiver()
		if takes(t, shortestPause, nil, call.Pause); receiver.left != 1 {
			t.Errorf("the call left %d times", receiver.left)
		}
	})
}
