package openrm

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/linux"
)

func TestTheEndOfAPollWakesEachFollowerOnce(t *testing.T) {
	var s sleepers
	var me backend.Caller
	c := &channel{status: new(backend.Status)}
	s.setRunning(me, c, true)
	for range 2 {
		_, leads := s.join(me, c, 1)
		awake, _ := s.join(me, c, 1)
		late, _ := s.join(me, c, 1)
		if !leads || len(awake.wake)+len(late.wake) != 0 {
			t.Fatal("nobody polls, or a follower starts awake")
		}
		if s.endPoll(me); len(awake.wake)+len(late.wake) != 2 {
			t.Fatal("a follower sleeps on")
		}
		<-awake.wake
		s.leave(me, awake)
		s.leave(me, late) // Its timer came first.
	}
	c.status.Finished.Store(1)
	if f, leads := s.join(me, c, 1); f != nil || leads {
		t.Error("it sleeps for work that has finished")
	}
}

func TestAFollowerSleepsUntilThePollEndsOrItsTimeIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var me backend.Caller
		d := &device{client: client{gate: linux.NewLoneGate(nil)}}
		c := &channel{device: d, status: new(backend.Status)}
		d.sleepers.setRunning(me, c, true)
		d.sleepers.join(me, c, 1)
		time.AfterFunc(maxSleep+time.Millisecond, func() { d.sleepers.endPoll(me) })
		for _, want := range []time.Duration{maxSleep, time.Millisecond} {
			start := time.Now()
			if err := c.Sleep(me, 1, time.Hour); err != nil || time.Since(start) != want {
				t.Errorf("got %v after %v, want nil after %v", err, time.Since(start), want)
			}
		}
	})
}

func TestAPollingSleepOnlyPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &device{client: client{gate: linux.NewLoneGate(nil)}}
		d.options.Polling = true
		c, start := &channel{device: d}, time.Now()
		if err := c.Sleep(backend.Caller{}, 1, time.Hour); err != nil || time.Since(start) != pollPause {
			t.Errorf("got %v after %v, want a pause of %v", err, time.Since(start), pollPause)
		}
	})
}
