package queue

import (
	"errors"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/hal"
)

// TrySubmit cannot wait, and cannot look at the group under the queue's lock.
// With these errors it asks Resolve to.
var (
	errFull      = errors.New("the rings are full")
	errNoRoom    = errors.New("the backend has no room")
	errAttention = errors.New("the queue is stopped, or has something to report")
)

// Submit queues an operation, which encode writes, and returns its point. If the
// rings are full it waits. If it returns the zero Point, it has queued nothing.
func (q *Queue) Submit(call *entry.Call, op *Operation, encode func(*Encoder)) (Point, error) {
	for {
		p, err := q.TrySubmit(call, op, encode)
		if err == nil {
			return p, q.Queued(call, p)
		}
		if err := q.Resolve(call, p, err); err != nil {
			return Point{}, err
		}
	}
}

// Queued follows a successful TrySubmit. When every enqueue is configured to
// block, it waits for the work.
func (q *Queue) Queued(call *entry.Call, p Point) error {
	if tags.Safety || !q.lib.Settings.Blocking {
		return nil
	}
	return q.WaitForRoom(call, p)
}

// WaitForRoom waits for p on the owner's behalf. Unlike Wait it hands nothing over and
// orders nothing for observers, since the application did not ask to wait.
func (q *Queue) WaitForRoom(call *entry.Call, p Point) error {
	return q.Report(call, p, p.wait(call))
}

// Resolve follows a TrySubmit that failed, and takes its results. It returns nil
// when another try may succeed.
func (q *Queue) Resolve(call *entry.Call, obstacle Point, err error) error {
	switch {
	case err == errFull:
		return q.WaitForRoom(call, obstacle)
	case err == errNoRoom:
		return q.Report(call, q.Tail(), call.Pause())
	case err == errAttention:
		return q.attend(call)
	case isDropped(err):
		// It was the work in Operation.After, which may be another queue's.
		return obstacle.afterStopped(call, err)
	}
	return q.Report(call, q.Tail(), q.group.explain(call, err))
}

// TrySubmit is one try of Submit, for callers that hold a lock of their own.
// encode runs under the queue's lock, at most once. If there is an error, the
// caller releases its lock and passes both results to Resolve.
func (q *Queue) TrySubmit(call *entry.Call, op *Operation, encode func(*Encoder)) (Point, error) {
	q.mu.Lock(&call.Held)
	defer q.mu.Unlock(&call.Held)
	if tags.Safety && q.checksum != q.sum() {
		fatal.Raise(errs.FatalConsistency, "the ring positions of %s do not match their checksum", q.name)
	}
	epoch, loss := q.epoch.Load(), q.loss.Load()
	if q.stopped || troubled(q.notifier) || loss.refusesWork() || !tags.Safety && q.straggler.Load() != nil {
		return Point{}, errAttention
	}
	// No Reset can come between this look and the enqueue, since it takes the lock too.
	if op.After.epoch != nil {
		if err := op.After.Dropped(); err != nil {
			return op.After, err
		}
	}
	if op.outside != nil && (tags.Safety || op.outside.epoch != nil) && op.outside.epoch != epoch {
		return Point{}, errEpochOver
	}

	// The operation's room has its data first, then any timestamps, then its commands.
	dataBytes := (op.DataBytes + 3) &^ 3
	if !tags.Safety && q.spans != nil {
		dataBytes = fatal.RoundUp(dataBytes, hal.TimestampBytes) + spanBytes
	}
	size := dataBytes + 4*(op.Words+frameWords)
	offset, position := q.place(size, dataBytes > 0)
	if q.full(position+uint64(size), op.Uses) {
		if obstacle, err := q.makeRoom(position+uint64(size), op.Uses); err != nil {
			return obstacle, err
		}
	}

	e, number := &q.encoder, q.last+1
	commands := offset + dataBytes
	e.Words = q.words[commands>>2 : commands>>2 : (offset+size)>>2]
	e.Description, e.state = op.Description, q.state
	e.dataOffset, e.dataBytes = offset, op.DataBytes
	e.usesEnd, e.segment = q.usesHead, 0
	words := q.encodeOperation(op, encode, number, commands-spanBytes, number == epoch.base+1)
	if closed := e.closed; closed != nil {
		return Point{}, q.takeBack(closed.Owner.Closed())
	}

	address, put := q.commands.Address+uint64(commands), q.put
	if e.segment == 0 {
		put = q.push(put, hal.Entry(address, words))
	} else {
		put = q.pushAroundSegment(address, words)
	}
	if q.lib.Observer.Operation != nil {
		q.reportOperation(epoch, number)
	}
	if q.batch {
		q.setUnflushed(true)
	} else if err := q.noteRing(q.channel.Ring(backend.Caller{Held: call.Held}, put)); err != nil {
		return Point{}, q.takeBack(err)
	}

	// Nothing above has moved a head, so up to here a failure queues nothing.
	used := dataBytes + 4*words
	q.last, q.put, q.state = number, put, e.state
	q.head, q.headOffset = position+uint64(used), offset+used
	q.usesHead = e.usesEnd
	// The GPU may not have read the wake-up yet when the number shows. So that part
	// of the room is reclaimed with the next operation.
	r := q.record(number)
	r.description, r.dataOffset = e.Description, int32(offset)
	r.commandsEnd, r.usesEnd = q.head-4*wakeWords, q.usesHead
	if op.Engines&ComputeEngine != 0 {
		q.lastLaunch = number
	}
	if e.maintained {
		q.l2.note(op, number)
	}
	if op.Engines == 0 && (op.Description.Kind == KindWait || !tags.Safety && op.outside != nil) {
		q.trackWait(epoch, op, number)
	}
	if tags.Safety {
		q.checksum = q.sum()
	}
	if loss != nil {
		// The owner knew of the loss, and has moved on.
		q.loss.CompareAndSwap(loss, nil)
	}
	q.track.Add(e.Description.work)
	epoch.last.Store(number)
	return Point{epoch, number}, nil
}

//go:noinline
func outOfRoom() { fatal.Check(false, "an operation stays in its room") }

// makeRoom reclaims what has finished. If the rings are still full, it returns the
// point of the oldest operation and errFull.
func (q *Queue) makeRoom(end uint64, uses int) (Point, error) {
	if !q.reclaim() {
		return Point{}, errAttention
	}
	if !q.full(end, uses) {
		return Point{}, nil
	}
	fatal.Check(q.reclaimed < q.last, "an operation fits in an empty ring")
	return Point{q.epoch.Load(), q.reclaimed + 1}, errFull
}

// takeBack forgets an operation that was encoded and then not queued.
func (q *Queue) takeBack(err error) error {
	e := &q.encoder
	clearRing(q.uses, q.usesHead, e.usesEnd)
	e.closed, e.Description = nil, nil
	return err
}

// pushAroundSegment writes the GPFIFO entries for an operation that calls a segment,
// and whose own commands are at address. It returns the index after them.
func (q *Queue) pushAroundSegment(address uint64, words int) uint32 {
	e, put := &q.encoder, q.put
	if e.callAt > 0 {
		put = q.push(put, hal.Entry(address, e.callAt))
	}
	put = q.push(put, e.segment)
	return q.push(put, hal.Entry(address+uint64(4*e.callAt), words-e.callAt))
}

// trackWait notes what the queue must remember of an operation that waits.
func (q *Queue) trackWait(e *epoch, op *Operation, number uint64) {
	w := op.outside
	if !tags.Safety && w != nil && w.hostFunction != nil {
		e.addHostFunction(number, w.hostFunction)
		return
	}
	q.lastWait = number
	if !tags.Safety {
		q.noteWait(number, op.After)
	}
	if w != nil {
		q.record(number).descriptor = int32(w.descriptor)
		if !tags.Safety {
			for _, p := range w.producers {
				q.noteWait(number, p)
			}
		}
	}
}

// ring tells the GPU of the entries up to put. The caller holds q.mu.
func (q *Queue) ring(call *entry.Call, put uint32) error {
	return q.noteRing(q.channel.Ring(backend.Caller{Held: call.Held}, put))
}

// noteRing takes the backend's answer to a ring. It is apart from ring so that an enqueue can inline it.
func (q *Queue) noteRing(result backend.Submission, err error) error {
	if err != nil {
		return err
	}
	if result == backend.Refused {
		return errNoRoom
	}
	q.shown = q.last
	q.setUnflushed(result == backend.Unconfirmed)
	return nil
}

// setUnflushed leaves out the store when it can, since that costs much more than a load.
func (q *Queue) setUnflushed(unflushed bool) {
	if q.unflushed.Load() != unflushed {
		q.unflushed.Store(unflushed)
	}
}

// tryFlush shows the GPU all that it may not have seen, and reports whether it has now.
func (q *Queue) tryFlush(call *entry.Call) (flushed bool, err error) {
	if !q.unflushed.Load() {
		return true, nil
	}
	q.mu.Lock(&call.Held)
	if !q.stopped {
		err = q.ring(call, q.put)
	}
	flushed = q.stopped || !q.unflushed.Load()
	q.mu.Unlock(&call.Held)
	if err == errNoRoom {
		return false, nil
	}
	return flushed, q.group.explain(call, err)
}

// flush makes sure that the GPU will get to the end of the queue with no further call.
func (q *Queue) flush(call *entry.Call) error {
	for {
		if flushed, err := q.tryFlush(call); flushed || err != nil {
			return err
		}
		if err := call.Pause(); err != nil {
			return q.locate(call, err)
		}
	}
}

// Flush is the owner's flush of a batch.
func (q *Queue) Flush(call *entry.Call) error {
	if err := q.Admit(call); err != nil {
		return err
	}
	return q.Report(call, q.Tail(), q.flush(call))
}

// WaitOnGPU queues a wait for p, which is a point of the same group.
func (q *Queue) WaitOnGPU(call *entry.Call, description *Description, p Point) error {
	other := p.Queue()
	if other != nil {
		if !tags.Safety && other.prints.Load() {
			q.ExpectOutput()
		}
		if err := other.flush(call); err != nil {
			return q.Report(call, Point{}, err)
		}
	}
	op := &Operation{Description: description, After: p, Words: hal.SemaphoreWords}
	_, err := q.Submit(call, op, func(e *Encoder) {
		if other != nil {
			e.Words = hal.Acquire(e.Words, q.statusAddress(other.slot), p.number)
		}
	})
	return err
}
