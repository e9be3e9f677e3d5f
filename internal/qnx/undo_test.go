//go:build linux

package qnx

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/qnx/transport"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
)

func TestALateAnswerIsUndoneOnlyIfItDidSomething(t *testing.T) {
	s := startScripted(t)
	d, _ := s.open(t)
	sent := s.record()
	refusal := func(kind error) []byte { return (&wire.Writer{Buffer: new(wire.Buffer)}).Finish(errs.New(kind, "no")) }
	failed := refusal(errs.Resource)
	closed, dropped := command{wire.CloseObject, [4]uint64{5, 1}}, command{wire.DropHandle, [4]uint64{8}}
	for name, c := range map[string]struct {
		undo  func(*session, lateAnswer)
		reply []byte
		want  []command
	}{
		"an object":              {closeLateObject, words(5), []command{closed}},
		"no object":              {closeLateObject, failed, nil},
		"a handle":               {dropLateHandle, words(8), []command{dropped}},
		"no handle":              {dropLateHandle, failed, nil},
		"memory":                 {freeLateMemory, words(5, 99, 4096, 8), []command{dropped, closed}},
		"GPUOnly memory":         {freeLateMemory, words(5, 99, 4096, 0), []command{closed}},
		"an import":              {cancelLateImport, words(0), []command{{wire.CancelImport, [4]uint64{3, 4}}}},
		"no import":              {cancelLateImport, failed, nil},
		"a close":                {repeatLateClose, words(), nil},
		"a close in a new state": {repeatLateClose, refusal(errs.InvalidDVMSState), []command{closed}},
	} {
		c.undo(d.session, lateAnswer{args: []uint64{5, 0, 3, 4}, reply: c.reply})
		if got := sent(); !slices.Equal(got, c.want) {
			t.Errorf("after %s the server got %v, want %v", name, got, c.want)
		}
	}
}

func TestALateDescriptorIsClosedExceptInLockdown(t *testing.T) {
	s := startScripted(t)
	d, _ := s.open(t)
	staysOpen := func() bool {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
			t.Fatal(err)
		}
		defer transport.CloseDescriptor(ends[0])
		closeLateDescriptor(d.session, lateAnswer{result: transport.Result{FD: ends[1]}})
		_, err := unix.Read(ends[0], make([]byte, 1))
		return err == unix.EAGAIN && unix.Close(ends[1]) == nil
	}
	if staysOpen() {
		t.Error("it stays open")
	}
	if tags.Safety {
		sent := s.record()
		_ = d.session.latch.Trip(errs.New(errs.FatalLogic, "a test"))
		if dropLateLoan(d.session, lateAnswer{}); !staysOpen() || sent() != nil {
			t.Error("something was undone in lockdown")
		}
	}
}

func TestTheGraceRunsFromTheOldestEntryOfTheBacklog(t *testing.T) {
	var b backlog
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	wantOldest := func(second int64) {
		t.Helper()
		if got := b.oldest(me, at(9)); got != at(second) {
			t.Errorf("the oldest is of second %d, want %d", got.Unix(), second)
		}
	}
	wantOldest(9)
	b.enter(orders{})
	b.late = []time.Time{at(5), at(7)}
	wantOldest(5)
	b.postponed = []postponed{{since: at(3)}}
	wantOldest(3)
}

func TestARequestWaitsOnlyForItsOwnOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b backlog
		own, other := orders{new(order)}, orders{new(order)}
		start := time.Now()
		for i, o := range []orders{other, own} {
			b.enter(o)
			b.late = append(b.late, start)
			time.AfterFunc(time.Duration(i+2)*time.Second, func() { b.forgetLate(me, start, o) })
		}
		for _, c := range []struct {
			until, ends time.Duration
			clear       bool
		}{{0, 0, false}, {time.Second, time.Second, false}, {time.Hour, 3 * time.Second, true}} {
			if got := b.await(me, own, start.Add(c.until)); got != c.clear || time.Since(start) != c.ends {
				t.Errorf("a wait of up to %v gave %v after %v", c.until, got, time.Since(start))
			}
		}
	})
}
