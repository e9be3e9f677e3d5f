package core

import (
	"slices"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/flight"
	"github.com/nvrm-go/nvrm/internal/lists"
)

// closedTracks is how many closed queues the flight recorder still tells of.
const closedTracks = 16

// trackList is the tracks of a domain's queues: first the closed ones, in the order
// that they were closed. It is read without a lock, so it is replaced and never changed.
type trackList struct {
	all    []*flight.Track
	closed int
}

// OpenTrack returns the track for a new queue of owner.
func (d *Domain) OpenTrack(call *entry.Call, owner flight.Object) *flight.Track {
	d.mu.Lock(&call.Held)
	defer d.mu.Unlock(&call.Held)
	t, old := d.Latch.History.NewTrack(owner), d.tracks.Load()
	d.tracks.Store(&trackList{append(slices.Clip(old.all), t), old.closed})
	return t
}

// CloseTrack says that t gets no more operations.
func (d *Domain) CloseTrack(call *entry.Call, t *flight.Track) {
	d.mu.Lock(&call.Held)
	defer d.mu.Unlock(&call.Held)
	old := d.tracks.Load()
	closed := min(old.closed, closedTracks-1)
	others := lists.Remove(slices.Clone(old.all[old.closed-closed:]), t)
	d.tracks.Store(&trackList{lists.Insert(others, closed, t), closed + 1})
}

// Recent reads the flight recorder. It takes no lock.
func (d *Domain) Recent() []flight.Note { return d.Latch.History.Read(d.tracks.Load().all) }

// Identity names o in the flight recorder. o may be nil.
//
//go:noinline
func (o *Object) Identity() flight.Object {
	if o == nil {
		return flight.Object{}
	}
	return flight.Object{Kind: o.Kind(), Label: o.Label(), ID: o.id}
}
