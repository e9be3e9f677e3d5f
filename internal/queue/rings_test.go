package queue

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/testutil/fataltest"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// The GPU runs only when the queue is full, so any overwriting shows.
func TestNoOperationOverwritesAnUnfinishedOne(t *testing.T) {
	for _, observer := range []tools.Observer{{}, {Span: func(tools.Span) {}}} {
		inGroupWith(t, observing(observer), func(r *rig) {
			q, dice := r.queue(Spec{Depth: 40}), rand.New(rand.NewPCG(testutil.Seed(), 2))
			r.space.SharesCachedMemory.Store(true)
			r.RunInSleeps(true)
			var sent [][]byte
			ran := 0
			r.OnMarker = func(id uint64) {
				if int(id) != ran || bytes.Count(sent[id], []byte{byte(id)}) != len(sent[id]) {
					r.T.Errorf("operation %d ran in place of %d, or with other data", id, ran)
				}
				ran++
			}
			for id := range 200 {
				large := id / 50 % 2
				padding := dice.IntN(8 + large*4000)
				op := Operation{Description: &aCopy, Words: hal.SemaphoreWords + padding, DataBytes: dice.IntN(3) * dice.IntN(20+large*30000)}
				must(q.Submit(r.Call(), &op, func(e *Encoder) {
					data, address := e.Data()
					r.Is("true true", len(data) == op.DataBytes, op.DataBytes == 0 || address%hal.DataAlign == 0)
					sent = append(sent, r.At(address)[:op.DataBytes])
					copy(data, bytes.Repeat([]byte{byte(id)}, op.DataBytes))
					e.Words = hal.Release(append(e.Words, make([]uint32, padding)...), fake.MarkerAddress, uint64(id))
				}))
				r.Is("true", int(q.head%uint64(len(q.commands.Bytes))) == q.headOffset%len(q.commands.Bytes))
			}
			r.OK(r.group.Synchronize(r.Call()))
			r.Is("200", ran)
		})
	}
}

func TestTheEdgesOfTheRings(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := &Queue{depth: 2, rings: rings{words: make([]uint32, 256), uses: make([]*Resource, 8), head: 5000, headOffset: 257}}
		place := func(size int, aligned bool) string { return fmt.Sprint(q.place(size, aligned)) }
		r.Is("257 5000 0 5767 512 5255 0 5767", place(767, false), place(768, false), place(512, true), place(513, true))
		q.headOffset = 256
		r.Is("256 5000", place(1, true))

		q.tail, q.usesTail, q.usesHead, q.reclaimed, q.last = 4000, 10, 13, 6, 7
		r.Is("false true true", q.full(5024, 5), q.full(5025, 5), q.full(5024, 6))
		q.last++
		r.Is("true", q.full(4000, 0))
	})
}

func TestOperationsLieEndToEndAndKeepTheirWakeUpUntilTheNextEnds(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.submit(q, 1)
		r.submit(q, 2)
		gpu(q).Run(2)
		q.reclaimFinished(r.Call())
		// Four words bind the classes, and each operation has three semaphores of six.
		r.Is("40 34", q.head/4, q.tail/4)
	})
}

// The record before an epoch's first operation belongs to the epoch before.
func TestAfterAResetTheRingsAreEmpty(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.submit(q, 1, new(Resource))
		r.reset()
		q.reclaimFinished(r.Call())
		r.Is("0 0", q.head-q.tail, q.usesHead-q.usesTail)
	})
}

func TestAnOperationStaysInItsRoom(t *testing.T) {
	t.Attr("verifies", "SR-07")
	inGroupWith(t, observing(tools.Observer{Span: func(tools.Span) {}}), func(r *rig) {
		// The first operation of a traced queue with cached memory has the largest frame.
		r.space.SharesCachedMemory.Store(true)
		op := Operation{Description: &aCopy, Engines: CopyEngine, HandsOver: true, Words: 3, Uses: 1}
		exceed := func(words, uses int) {
			must(r.queue(Spec{}).TrySubmit(r.Call(), &op, func(e *Encoder) {
				e.Words = append(e.Words, make([]uint32, words)...)
				for range uses {
					e.Use(new(Resource))
				}
			}))
		}
		// Each of the two invalidations is shorter on this chip than on some.
		room := op.Words + 2*(hal.InvalidateWords-len(r.group.device.Chip.InvalidateL2(nil)))
		if tags.Safety {
			room += 2 * hal.SemaphoreWords // It takes no timestamps.
		}
		exceed(room, 1)
		if tags.Safety {
			fataltest.Raises(r.T, errs.FatalLogic, "room", func() { exceed(room+1, 1) })
			fataltest.Raises(r.T, errs.FatalLogic, "room", func() { exceed(3, 2) })
			fataltest.Raises(r.T, errs.FatalLogic, "empty ring", func() {
				must(r.queue(Spec{}).TrySubmit(r.Call(), &Operation{Uses: MaxUses + 1}, nil))
			})
		}
	})
}

func TestDamageToAnyRingPositionIsFound(t *testing.T) {
	if !tags.Safety {
		t.Skip("the standard build has no checksum")
	}
	t.Attr("verifies", "SR-09")
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		r.submit(q, 1, new(Resource))
		gpu(q).Run(1)
		q.reclaimFinished(r.Call())
		for _, field := range [][]byte{
			memory.BytesOf(&q.last), memory.BytesOf(&q.head), memory.BytesOf(&q.usesHead),
			memory.BytesOf(&q.headOffset)[:4], memory.BytesOf(&q.put),
		} {
			for bit := range 8*len(field) - 5 {
				field[bit/8] ^= 1 << (bit % 8)
				fataltest.Raises(r.T, errs.FatalConsistency, "checksum", func() { r.submit(q, 2) })
				field[bit/8] ^= 1 << (bit % 8)
			}
		}
		r.submit(q, 2)
	})
}

func TestReclaimingFromAFullRingKeepsTheRecordsOfUnfinishedWork(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{Depth: 3})
		for _, name := range []string{"a", "b", "c"} {
			must(r.try(q, Description{Kind: KindLaunch, Name: name}, 0))
		}
		for _, running := range []string{"launch b", "launch c"} {
			gpu(q).Run(1)
			r.Want(q.Synchronize(r.Call()), errs.Timeout, running)
		}
	})
}

// SetMode may have taken the list of queues just before one was closed.
func TestAClosedQueueIsNotTouched(t *testing.T) {
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		q.stop(r.Call(), true)
		q.words[len(q.words)-hal.DataAlign/4] = 7
		q.touch(r.Call())
		r.Is("7", q.words[len(q.words)-hal.DataAlign/4])
	})
}

func TestTouchingWritesToAllOfTheFreeRingAndToNoQueuedWork(t *testing.T) {
	t.Attr("verifies", "SR-76")
	inGroup(t, func(r *rig) {
		q := r.queue(Spec{})
		// With the head on a step, one step too many would land on the oldest command.
		r.submit(q, 1)
		defer func(head uint64) { q.head = head }(q.head)
		q.head = (q.head/hal.DataAlign + 1) * hal.DataAlign
		const step = hal.DataAlign / 4
		free := q.words[q.head/4:]
		queued := slices.Clone(q.words[:q.head/4])
		for i := range free {
			free[i] = 7
		}
		q.touch(r.Call())
		if queued[0] == 0 || !slices.Equal(q.words[:len(queued)], queued) {
			t.Errorf("the queued commands were %x, and are %x", queued, q.words[:len(queued)])
		}
		for part := range slices.Chunk(free, step) {
			if !slices.Contains(part, 0) {
				t.Fatalf("%d words in a row were not touched", len(part))
			}
		}
	})
}
