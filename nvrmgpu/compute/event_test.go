package compute

import (
	"errors"
	"runtime"
	"testing"

	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/tools"
	"github.com/nvrm-go/nvrm/nvrmgpu"
)

// once holds a step that an observer takes at its next callback.
type once struct{ step func() }

func (o *once) take() {
	if step := o.step; step != nil {
		o.step = nil
		step()
	}
}

func TestSinceTakesOnlyAnOpenEventOfItsContext(t *testing.T) {
	onBoard(t, func(r *rig) {
		other := must(Open(r.backend, nil))
		e, closed, foreign := r.event(), r.event(), must(other.CreateEvent(nil))
		r.ok(r.stream.Record(e), e.Synchronize(r.Context()), closed.Close())
		r.fails(errorOf(e.Since(nil)), nvrmgpu.ErrInvalidHandle, "start")
		r.fails(errorOf(e.Since(closed)), nvrmgpu.ErrInvalidHandle, "start is Event, which is closed")
		r.refused(errorOf(e.Since(foreign)), "start is Event of another context")
		equal(r, "the time since itself", must(e.Since(e)), 0)
		r.ok(other.CloseAll())
	})
}

func TestAnEventThatIsRecordedAgainWhileItsTimeIsReadHasNotFinished(t *testing.T) {
	var completed once
	onBoardWith(t, observing(tools.Observer{Completed: func(uint32, uint64) { completed.take() }}), func(r *rig) {
		start, end := must(r.gpu.CreateEvent(&EventAttr{Label: "start"})), r.event()
		r.ok(r.stream.Record(start), r.stream.Record(end), end.Synchronize(r.Context()))
		defer r.stall(r.stream)()
		completed.step = func() { r.ok(r.stream.Record(start)) }
		r.fails(errorOf(end.Since(start)), nvrmgpu.ErrInvalidState, `"start" has not finished`)
	})
}

func TestAnEventHasNoTimeFromAGraphThatWasClosedWhileItRan(t *testing.T) {
	onBoard(t, func(r *rig) {
		e := r.event()
		g := r.graph(nil, func(rec *Recorder) error { return rec.Record(e) })
		release := r.stall(r.stream)
		r.ok(r.stream.LaunchGraph(g))
		r.fails(g.Close(), nvrmgpu.ErrTimeout)
		equal(r, "whether the event is done", must(e.Done()), false)
		release()
		r.ok(e.Synchronize(r.Context()))
		r.fails(errorOf(e.Since(e)), nvrmgpu.ErrInvalidState, "its graph was closed while it ran")
	})
}

// An event follows only its first few graphs. A later one tells it of each launch, after the doorbell.
func TestAnEventKeepsNothingOfAGraphThatIsClosedDuringItsLaunch(t *testing.T) {
	var queued once
	onBoardWith(t, observing(tools.Observer{Operation: func(*tools.Operation) { queued.take() }}), func(r *rig) {
		e, word := r.event(), sliceWith[byte](r, 0)
		var g *Graph
		for range 9 {
			g = r.graph(nil, func(rec *Recorder) error { return errors.Join(rec.Fill(fillOf(word.Buffer(), 1, 7)), rec.Record(e)) })
		}
		closed := make(chan error)
		queued.step = func() {
			go func() { closed <- g.Close() }()
			for !(*handle.Ref[recordedGraph])(g).Object().resource.Withdrawn() {
				runtime.Gosched()
			}
		}
		r.ok(r.stream.LaunchGraph(g), <-closed, e.Synchronize(r.Context()))
		holds(r, word, 7)
		r.fails(errorOf(e.Since(e)), nvrmgpu.ErrInvalidState, "its graph was closed while it ran")
	})
}
