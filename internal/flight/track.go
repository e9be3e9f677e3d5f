package flight

import "sync/atomic"

// Operations is how many of a track's latest operations can be read.
const Operations = 63

// Work says what an operation is. It is an allocation of its own, so that a track does not
// keep the module, event or graph that it speaks of. It never changes.
type Work struct{ Kind, Name string }

// Track holds the latest operations of one queue. It has one writer at a time.
type Track struct {
	_        [0]func() // saves firmware a function for ==
	owner    Object
	sequence *atomic.Uint64
	next     uint
	// The slot to be written next cannot be read, so there is one to spare.
	slots [Operations + 1]struct {
		sequence atomic.Uint64
		work     atomic.Pointer[Work]
	}
}

// NewTrack returns a track whose operations take their numbers from r.
func (r *Recorder) NewTrack(owner Object) *Track { return &Track{owner: owner, sequence: &r.sequence} }

// Add notes an operation.
func (t *Track) Add(w *Work) {
	s := &t.slots[t.next%uint(len(t.slots))]
	t.next++
	// The store costs much more than the load.
	if s.work.Load() != w {
		s.work.Store(w)
	}
	s.sequence.Store(t.sequence.Add(1))
}

func (t *Track) appendTo(notes []Note) []Note {
	before := &t.slots[Operations]
	for i := range t.slots {
		s := &t.slots[i]
		// The writer comes to a slot only after it has given the one before a higher number.
		// If it has yet to do that after these loads, they saw one and the same operation.
		sequence := s.sequence.Load()
		work := s.work.Load()
		if before.sequence.Load() < sequence {
			notes = append(notes, Note{Sequence: sequence, Object: t.owner, Work: work})
		}
		before = s
	}
	return notes
}
