// Package flight is the flight recorder: what a domain did last, kept in memory of a
// fixed size for whoever asks after a failure. It makes no system call.
//
// Every note takes the next number of one sequence, and goes into a ring for its
// sort, so that frequent notes cannot push out rare ones. A [Recorder] has a ring
// for calls, one for errors and one for fatal errors. Each queue has a [Track] for its
// operations. Reading merges them by number.
//
// Nobody ever waits here. A writer that stopped halfway, or a lock that a fatal error
// left held, can therefore hold up neither a reader nor another writer. Notes hold
// only text and numbers, so they keep no closed object alive, and nothing that the
// application does with an error can change them.
package flight

import (
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/internal/lists"
)

// How many notes of each sort a Recorder keeps.
const (
	Calls  = 128
	Errors = 32
	// Several calls can meet a fatal error before one of them locks the domain down.
	fatalErrors = 4
)

// Object names the receiver of a call. It is zero for a call that has none.
type Object struct {
	Kind, Label string
	ID          uint64
}

// Note is a call that has returned, or an operation that was queued.
type Note struct {
	_ [0]func() // It spares firmware the code that would compare notes and rings.

	Sequence uint64
	// Repeats counts the like calls that followed with no other note between.
	Repeats uint64
	Time    time.Time
	Object  Object
	// One of Call and Work is set. Error is the text of the call's error.
	Call, Error string
	Work        *Work
}

// Recorder holds a domain's latest calls. The zero value is ready to use.
type Recorder struct {
	// Every enqueue writes sequence, so it keeps off the cache lines that they only read.
	_        [64]byte
	sequence atomic.Uint64
	_        [64]byte

	nextCall, nextError, nextFatal atomic.Uint64
	slots                          [Calls + Errors + fatalErrors]slot
}

// Call notes a call that succeeded.
func (r *Recorder) Call(n *Note) { r.add(r.slots[:Calls], &r.nextCall, n) }

// Error notes a call that failed.
func (r *Recorder) Error(n *Note) { r.add(r.slots[Calls:][:Errors], &r.nextError, n) }

// Fatal notes a call that is about to lock the domain down.
func (r *Recorder) Fatal(n *Note) { r.add(r.slots[Calls+Errors:], &r.nextFatal, n) }

// add puts n in a ring, whose length is a power of two. It passes over a slot that
// somebody is using, and drops n only if that happens for a whole lap.
func (r *Recorder) add(ring []slot, next *atomic.Uint64, n *Note) {
	mask := uint64(len(ring) - 1)
	if ring[next.Load()&mask].repeat(n, r.sequence.Load()) {
		return
	}
	n.Sequence = r.sequence.Add(1)
	for range ring {
		if ring[next.Add(1)&mask].write(n) {
			return
		}
	}
}

// Read returns the notes of r and of the tracks, oldest first.
func (r *Recorder) Read(tracks []*Track) []Note {
	notes := make([]Note, 0, len(r.slots)+len(tracks)*Operations)
	for i := range r.slots {
		notes = r.slots[i].appendTo(notes)
	}
	for _, t := range tracks {
		notes = t.appendTo(notes)
	}
	lists.Sort(notes, func(i, j int) bool { return notes[i].Sequence < notes[j].Sequence })
	return notes
}

// slot is a place in a ring. It has one writer or any number of readers at a time.
type slot struct {
	// users counts the readers. A writer adds writing, which makes it negative.
	users   atomic.Int32
	repeats atomic.Uint64
	note    Note
}

const writing = -1 << 30

func (s *slot) write(n *Note) bool {
	if !s.users.CompareAndSwap(0, writing) {
		return false
	}
	s.note = *n
	s.repeats.Store(0)
	s.users.Add(-writing)
	return true
}

// repeat counts n as a repeat of the slot's note, if that is like n and is the latest of all.
func (s *slot) repeat(n *Note, latest uint64) bool {
	old := &s.note
	same := s.users.Add(1) > 0 && old.Sequence == latest && old.Object.ID == n.Object.ID && old.Call == n.Call && old.Error == n.Error
	if same {
		s.repeats.Add(1)
	}
	s.users.Add(-1)
	return same
}

func (s *slot) appendTo(notes []Note) []Note {
	if s.users.Add(1) > 0 && s.note.Sequence != 0 {
		notes = append(notes, s.note)
		notes[len(notes)-1].Repeats = s.repeats.Load()
	}
	s.users.Add(-1)
	return notes
}
