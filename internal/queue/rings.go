package queue

import (
	"math/bits"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/hal"
)

// rings is a queue's four rings, which all fill and empty in the order of its
// operations. The queue's lock guards them.
//
//	gpfifo   GPU memory. Each entry points the GPU at a run of commands.
//	words    GPU memory: the command ring. Each operation's data, then its commands.
//	records  Go memory. One for each operation, at its number.
//	uses     Go memory. The resources that each operation uses.
//
// A position counts from the queue's start and only rises, so that a full ring
// differs from an empty one. The head is where the next operation goes, and the
// tail is where the oldest one that has not been reclaimed starts.
type rings struct {
	// last is the number of the last operation queued. reclaimed is that of the
	// last one whose room has been taken back; the GPU may be further.
	last, reclaimed uint64
	// shown is the last number that a batching queue has told the GPU of.
	shown uint64

	gpfifo []uint64
	// put is the index of the next entry.
	put uint32

	words      []uint32
	head, tail uint64
	// headOffset is where head lies in the command ring, in bytes.
	headOffset int

	records []record

	uses               []*Resource
	usesHead, usesTail uint64

	// checksum covers the heads, in the safety build.
	checksum uint64
}

// record is what the queue remembers of an operation until it is reclaimed.
type record struct {
	description *Description
	// How far the command ring and the ring of uses are free once it has finished.
	commandsEnd, usesEnd uint64
	// dataOffset is where its data lies in the command ring.
	dataOffset int32
	// descriptor is the application's number for the fence that it waits for.
	descriptor int32
}

func (r *rings) record(number uint64) *record { return &r.records[number&uint64(len(r.records)-1)] }

func (r *rings) use(position uint64) **Resource { return &r.uses[position&uint64(len(r.uses)-1)] }

// restart empties the rings, for a channel that starts after operation last.
func (r *rings) restart(last uint64) {
	r.last, r.reclaimed, r.shown = last, last, last
	r.put = 0
	r.tail, r.usesTail = r.head, r.usesHead
	r.checksum = r.sum()
}

func (r *rings) sum() uint64 {
	return r.last ^ bits.RotateLeft64(r.head, 13) ^ bits.RotateLeft64(r.usesHead, 26) ^
		uint64(r.headOffset)<<37 ^ uint64(r.put)<<19
}

// place returns where size bytes go next in the command ring, as an offset and
// as a position. They do not wrap: what is left at the ring's end is skipped.
func (r *rings) place(size int, aligned bool) (offset int, position uint64) {
	offset = r.headOffset
	if aligned {
		offset = (offset + hal.DataAlign - 1) &^ (hal.DataAlign - 1)
	}
	if ringBytes := 4 * len(r.words); offset+size > ringBytes {
		return 0, r.head + uint64(ringBytes-r.headOffset)
	}
	return offset, r.head + uint64(offset-r.headOffset)
}

// full reports whether one more operation, which ends at a position of the
// command ring, would overwrite one that has not been reclaimed. The GPFIFO has
// room whenever the records do.
func (q *Queue) full(end uint64, uses int) bool {
	return q.last-q.reclaimed >= q.depth ||
		end-q.tail > uint64(4*len(q.words)) ||
		q.usesHead+uint64(uses)-q.usesTail > uint64(len(q.uses))
}

// push writes a GPFIFO entry at put, and returns the index after it.
func (r *rings) push(put uint32, entry uint64) uint32 {
	r.gpfifo[put] = entry
	return (put + 1) & uint32(len(r.gpfifo)-1)
}

// reclaim takes back the room of the operations that have finished. It reports
// whether the GPU's number makes sense.
func (q *Queue) reclaim() bool {
	if q.epoch.Load().end.Load() != nil {
		return true
	}
	finished := q.status.Finished.Load()
	if finished <= q.reclaimed || finished > q.last {
		return finished == q.reclaimed
	}
	if !tags.Safety && q.spans != nil {
		q.reportSpans(finished)
	}
	q.reclaimUpTo(finished)
	return true
}

// reclaimUpTo forgets the operations up to number, so that the rings keep no
// closed object on the Go heap.
func (r *rings) reclaimUpTo(number uint64) {
	if number == r.reclaimed {
		return
	}
	last := *r.record(number)
	clearRing(r.uses, r.usesTail, last.usesEnd)
	clearRing(r.records, r.reclaimed+1, number+1)
	r.reclaimed, r.tail, r.usesTail = number, last.commandsEnd, last.usesEnd
}

// clearRing zeroes the positions from start up to end.
func clearRing[T any](ring []T, start, end uint64) {
	first, count := int(start&uint64(len(ring)-1)), int(end-start)
	beforeWrap := min(count, len(ring)-first)
	clear(ring[first : first+beforeWrap])
	clear(ring[:count-beforeWrap])
}
