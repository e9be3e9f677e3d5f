package flight

import (
	"runtime"
	"strconv"
	"sync"
	"testing"
)

func call(id uint64) *Note { return &Note{Call: "call", Object: Object{ID: id}} }

func TestOnlyALikeCallThatFollowsAtOnceIsARepeat(t *testing.T) {
	t.Attr("verifies", "SR-72")
	failure := func(text string) *Note { return &Note{Call: "call", Object: Object{ID: 1}, Error: text} }
	for name, c := range map[string]struct {
		second  func(*Recorder)
		repeats uint64
	}{
		"the same":       {func(r *Recorder) { r.Error(failure("late")) }, 1},
		"another error":  {func(r *Recorder) { r.Error(failure("later")) }, 0},
		"another object": {func(r *Recorder) { n := failure("late"); n.Object.ID++; r.Error(n) }, 0},
		"another call":   {func(r *Recorder) { n := failure("late"); n.Call = "other"; r.Error(n) }, 0},
		"after an operation": {func(r *Recorder) {
			r.NewTrack(Object{}).Add(&Work{})
			r.Error(failure("late"))
		}, 0},
	} {
		var r Recorder
		r.Error(failure("late"))
		c.second(&r)
		if notes := r.Read(nil); notes[0].Repeats != c.repeats || uint64(len(notes)) != 2-c.repeats {
			t.Errorf("%s: got %+v", name, notes)
		}
	}

	var r Recorder
	r.Call(call(0))
	r.Call(call(0))
	if notes := r.Read(nil); len(notes) != 1 || notes[0].Repeats != 1 {
		t.Errorf("got %+v", notes)
	}
	for id := range uint64(Calls) {
		r.Call(call(1 + id))
	}
	if last := r.Read(nil)[Calls-1]; last.Repeats != 0 {
		t.Errorf("%+v has the repeats of the note that it replaced", last)
	}
}

func TestNobodyWaitsForAStoppedWriterOrReader(t *testing.T) {
	t.Attr("verifies", "SR-73 SR-74")
	var r Recorder
	r.Call(call(1))
	r.slots[1].users.Store(writing) // It has the first note.
	r.slots[2].users.Store(1)
	r.Call(call(1))
	if notes := r.Read(nil); len(notes) != 1 || notes[0].Sequence != 2 || r.slots[2].note.Sequence != 0 {
		t.Errorf("got %+v", notes)
	}

	for i := range r.slots {
		r.slots[i].users.Store(1)
	}
	r.Call(call(2))
	if notes := r.Read(nil); len(notes) != 2 || notes[1].Object.ID != 1 {
		t.Errorf("with a reader in every slot, got %+v", notes)
	}
}

func TestATrackHidesTheSlotThatIsBeingWritten(t *testing.T) {
	t.Attr("verifies", "SR-73")
	var r Recorder
	track, old := r.NewTrack(Object{}), &Work{Name: "old"}
	for added := 1; added <= 3*Operations; added++ {
		track.Add(old)
		track.slots[added%len(track.slots)].work.Store(&Work{Name: "half written"})
		notes := r.Read([]*Track{track})
		if len(notes) != min(added, Operations) {
			t.Fatalf("after %d operations there are %d notes", added, len(notes))
		}
		for i, n := range notes {
			if n.Work != old || n.Sequence != uint64(added-len(notes)+i+1) {
				t.Fatalf("after %d operations, note %d is %+v", added, i, n)
			}
		}
	}
}

// Each note is made so that its parts can be checked against each other.
func TestNoNoteIsTornWhileOthersWrite(t *testing.T) {
	t.Attr("verifies", "SR-73")
	const rounds = 20_000
	var calls, operations Recorder
	track := operations.NewTrack(Object{})
	works := make([]Work, 7)
	var writers sync.WaitGroup
	writers.Go(func() {
		for sequence := 1; sequence <= 20*rounds; sequence++ {
			track.Add(&works[sequence%len(works)])
		}
	})
	for writer := range uint64(2) {
		writers.Go(func() {
			for id := writer; id < 2*rounds; id += 2 {
				name := strconv.FormatUint(id, 10)
				calls.Call(&Note{Call: name, Object: Object{Label: name, ID: id}})
			}
		})
	}
	finished := make(chan struct{})
	go func() { writers.Wait(); close(finished) }()
	for last := false; !last; runtime.Gosched() {
		select {
		case <-finished:
			last = true
		default:
		}
		for _, n := range operations.Read([]*Track{track}) {
			if n.Work != &works[n.Sequence%uint64(len(works))] {
				t.Fatalf("operation %d has the work of another", n.Sequence)
			}
		}
		for _, n := range calls.Read(nil) {
			if n.Call != strconv.FormatUint(n.Object.ID, 10) || n.Object.Label != n.Call {
				t.Fatalf("%+v is torn", n)
			}
		}
	}
}
