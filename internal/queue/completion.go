package queue

import (
	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/hal"
)

const (
	// completionWords holds the release of an operation's number, and the wake-up.
	completionWords = 2 * hal.SemaphoreWords
	// wakeWords is the part of that which the GPU runs after the number shows.
	wakeWords = hal.SemaphoreWords
	// frameWords bounds all that the queue puts around an operation's own commands:
	// the binding of the engines' classes, two timestamps, three cache operations and
	// the completion.
	frameWords = hal.BindWords + 2*hal.SemaphoreWords + 2*hal.InvalidateWords + hal.FlushWords + completionWords
)

// prepareCompletion encodes the completion once for an epoch.
func (q *Queue) prepareCompletion(wakeup backend.Wakeup) {
	hal.Wake(hal.ReleaseWhenIdle(q.completion[:0], q.statusAddress(q.slot), 0), wakeup.Address)
}

// encodeOperation writes all the commands of the operation with this number, and
// returns how many words they have. It is the one place that chooses the barriers
// and releases around an operation. A traced one has its timestamps at an offset
// of the command ring. first marks the first operation of an epoch.
//
// Each operation ends by waiting until the engines are idle. Other code relies on
// what follows from that: an operation starts only when the one before it has
// finished, a timestamp taken at once comes after all earlier work, and the oldest
// unfinished operation is the one that is running.
func (q *Queue) encodeOperation(op *Operation, encode func(*Encoder), number uint64, stamps int, first bool) int {
	e := &q.encoder
	room := cap(e.Words)
	e.maintained = q.space.SharesCachedMemory.Load()
	if first || e.maintained || !tags.Safety && q.spans != nil {
		q.encodeFramed(op, encode, number, stamps, first)
	} else {
		encode(e)
	}
	length := len(e.Words) + completionWords
	if tags.Safety && (length > room || e.usesEnd-q.usesHead > uint64(op.Uses)) {
		outOfRoom()
	}
	completion := (*[completionWords]uint32)(e.Words[len(e.Words):length])
	*completion = q.completion
	hal.SetPayload(completion[:], number)
	return length
}

// encodeFramed writes an operation's own commands, with what few operations need around them.
func (q *Queue) encodeFramed(op *Operation, encode func(*Encoder), number uint64, stamps int, first bool) {
	e := &q.encoder
	if d := q.group.device; first && d.Info.Traits.Has(backend.CopyOnly) {
		e.Words = d.Chip.BindCopy(e.Words)
	} else if first {
		e.Words = d.Chip.Bind(e.Words)
	}
	if !tags.Safety && q.spans != nil {
		q.spans.note(number, q.commands.Bytes[stamps:], op.Bytes)
		e.Words = hal.Timestamp(e.Words, q.commands.Address+uint64(stamps))
	}
	if e.maintained {
		e.Words = q.l2.before(e.Words, op, q.group.device.Chip)
	}
	encode(e)
	if e.maintained {
		e.Words = q.l2.after(e.Words, op, q.group.device.Chip)
	}
	if !tags.Safety && q.spans != nil {
		e.Words = hal.TimestampWhenIdle(e.Words, q.commands.Address+uint64(stamps+hal.TimestampBytes))
	}
}
