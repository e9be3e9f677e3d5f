package queue

import (
	"fmt"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
)

func TestObserversHearOfOperations(t *testing.T) {
	var heard []string
	inGroupWith(t, observing(tools.Observer{
		Operation: func(op *tools.Operation) {
			heard = append(heard, fmt.Sprintf("{%v %v %v %v %v %v}", op.Channel, op.Number, op.Stream, op.Kind, op.Name, op.Uses))
		},
		Completed: func(channel uint32, number uint64) { heard = append(heard, fmt.Sprint("seen ", channel, number)) },
	}), func(r *rig) {
		one, two, three, hidden := r.resource(1), r.resource(2), r.resource(3), r.resource(4)
		hidden.Memory[0].Hidden = true
		q := r.queue(Spec{ID: 9})
		first := r.submit(q, 1, one)
		second := must(r.try(q, aLaunch, 2, two, hidden, three))
		r.Is("false", r.finished(first))
		gpu(q).Run(2)
		r.OK(errorOf(first.Finished(r.Call())), r.await(second), r.group.Reset(r.Call()), r.await(second))
		at := func(used *Resource) uint64 { return used.Memory[0].Address() }
		r.Is(fmt.Sprintf("[{1 1 9 copy  [{{2 0 1} %d}]} {1 2 9 launch k [{{3 0 2} %d} {{4 0 3} %d}]} seen 1 1 seen 1 2]",
			at(one), at(two), at(three)), heard)
	})
}

// oneNode is a graph whose only node takes the middle half of its time.
type oneNode struct{ node *Description }

func (g oneNode) Running([]byte) []RunningNode {
	if g.node == nil {
		return nil
	}
	return []RunningNode{{4, g.node}}
}

func (g oneNode) Times(start, end uint64, report func(*Description, int, uint64, uint64)) {
	report(g.node, 0, start+fake.Tick/4, end-fake.Tick/4)
}

func TestSpansLieOnTheCPUsClock(t *testing.T) {
	if tags.Safety {
		t.Skip("the safety build has no trace")
	}
	var heard []string
	var zero time.Time
	inGroupWith(t, observing(tools.Observer{Span: func(s tools.Span) {
		heard = append(heard, fmt.Sprint(s.Kind, s.Node, s.Queued.Sub(zero), s.Start.Sub(zero), s.End.Sub(zero)))
	}}), func(r *rig) {
		q := r.queue(Spec{})
		zero = time.Now()
		r.SetClock(1e9)
		r.submit(q, 1)
		time.Sleep(time.Microsecond)
		last := must(r.try(q, Description{Kind: KindGraph, Graph: oneNode{&Description{Kind: KindFill}}}, 2))
		time.Sleep(time.Millisecond)
		gpu(q).Run(2)
		Point{}.ReportSpans(r.Call())
		last.ReportSpans(r.Call())
		r.Is("[copyfalse 0s 0s 1µs graphfalse 1µs 2µs 3µs filltrue 1µs 2.25µs 2.75µs]", heard)

		heard = nil
		r.RunInSleeps(true)
		r.OK(r.await(r.submit(q, 3)))
		r.Is("1", len(heard))

		// A GPU clock that runs fast is pulled back, since work ends before it is seen to.
		var c clock
		at := func(start, end uint64, queued, seen time.Duration) time.Duration {
			return c.place(start, end, zero.Add(queued), zero.Add(seen)).Sub(zero)
		}
		r.Is("10ns 110ns 250ns", at(100, 110, 10, 500), at(200, 210, 20, 500), at(900, 950, 30, 300))
		r.Is("300ns 900ns", at(950, 960, 40, 800), at(1000, 1010, 900, 999))
	})
}

func TestATimestampIsReadFromWhereTheGPUWritesIt(t *testing.T) {
	inGroup(t, func(r *rig) {
		q, stamp := r.queue(Spec{}), r.block(hal.TimestampBytes)
		r.SetClock(1 << 40)
		must(q.Submit(r.Call(), &Operation{Description: &aCopy, Words: hal.SemaphoreWords}, func(e *Encoder) {
			e.Words = hal.Timestamp(e.Words, stamp.Address)
		}))
		gpu(q).RunAll()
		r.Is(fmt.Sprint(uint64(1<<40+fake.Tick)), ReadTimestamp(stamp.Bytes))
	})
}
