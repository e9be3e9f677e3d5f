package compute

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/nvrm-go/nvrm/internal/graph"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// step records a part of a graph.
type step = func(*Recorder) error

func inOrder(steps ...step) step {
	return func(rec *Recorder) (err error) {
		for _, s := range steps {
			err = errors.Join(err, s(rec))
		}
		return err
	}
}

func parallel(branches ...step) step {
	return func(rec *Recorder) error { return rec.Parallel(branches...) }
}

func launching(l *Launch) step { return func(rec *Recorder) error { return rec.Launch(l) } }

func filling(f *Fill) step { return func(rec *Recorder) error { return rec.Fill(f) } }

func recording(e *Event) step { return func(rec *Recorder) error { return rec.Record(e) } }

// idleWaitsOf counts those of a launch of g, after a first launch has set the engines up.
func (r *rig) idleWaitsOf(g *Graph) uint64 {
	r.ok(r.stream.LaunchGraph(g), r.stream.Synchronize(r.Context()))
	before := r.board.Usage()
	r.ok(r.stream.LaunchGraph(g), r.stream.Synchronize(r.Context()))
	return r.board.Usage().IdleWaits - before.IdleWaits
}

// Each node counts 12 words beside its own, and 6 more in a branch. The graph's end counts 12.
func TestTheLimitOnAGraphsWordsIsExact(t *testing.T) {
	onBoardWith(t, unchecked, func(r *rig) {
		const plainWords, deepWords, pieceWords = 12 + 5, 12 + 20, 28
		deepModule := must(r.gpu.OpenModule(must(os.ReadFile(featureKernels)), &ModuleAttr{ExtraStackBytes: 512}))
		plain, deep := launching(r.oneThread(featureKernels, "empty")), launching(oneThread.Launch(must(deepModule.Function("empty"))))
		const pieces = 74_897
		huge := planes(r.buffer(2*pieces*planeBytes), 2*pieces, 1)
		for _, c := range []struct {
			nodes step
			words int
		}{
			{inOrder(plain, plain), 2 * plainWords},
			{inOrder(plain, deep), plainWords + deepWords},
			{inOrder(deep, deep), deepWords + plainWords},
			{inOrder(deep, plain, deep), deepWords + 2*plainWords},
			{inOrder(parallel(deep, plain), plain), deepWords + 6 + plainWords + 6 + plainWords},
			{inOrder(parallel(deep), deep), deepWords + 6 + deepWords},
		} {
			_, err := r.gpu.CreateGraph(inOrder(c.nodes, filling(huge)), nil)
			r.refused(err, fmt.Sprintf("would have %d words of commands; the limit is 2097151", c.words+12+2*pieces*pieceWords+12))
		}

		// These 27 launches and one fill come to the limit itself.
		huge.Depth = (graph.MaxWords - 27*plainWords - 24) / pieceWords
		equal(r, "the count of words", 27*plainWords+24+huge.Depth*pieceWords, graph.MaxWords)
		_, err := r.gpu.CreateGraph(func(rec *Recorder) error {
			for range 27 {
				r.ok(plain(rec))
			}
			r.ok(rec.Fill(huge))
			r.refused(plain(rec), "would have 2097168 words")
			return io.EOF // This spares the encoding.
		}, nil)
		r.fails(err, io.EOF)
	})
}

func TestAGraphThatIsNotTracedHasNoRoomForTimes(t *testing.T) {
	size := 0
	onBoardWith(t, observing(tools.Observer{Range: func(made tools.Range) { size = made.Size }}), func(r *rig) {
		const nodes, nodeBytes = 100, 4 * (12 + 28)
		fill := filling(fillOf(r.buffer(1), 1, 1))
		r.graph(oneCopy, inOrder(slices.Repeat([]step{fill}, nodes)...))
		if size < nodes*nodeBytes || size > nodes*nodeBytes+512 {
			r.Errorf("the graph takes %d bytes", size)
		}
	})
}

func TestAGraphWaitsForIdleOnlyBetweenItsStages(t *testing.T) {
	onBoardWith(t, unchecked, func(r *rig) {
		l := r.oneThread(featureKernels, "empty")
		cooperative := *l
		cooperative.Cooperative = true
		kernel, alone := launching(l), launching(&cooperative)
		waits := func(steps ...step) uint64 { return r.idleWaitsOf(r.graph(nil, inOrder(steps...))) }
		one := waits(kernel)
		equal(r, "the count of waits in a chain", waits(kernel, kernel, kernel), one)
		equal(r, "that with a fork before a kernel", waits(parallel(kernel, kernel), kernel), one+1)
		equal(r, "that with a fork before kernels that run alone", waits(parallel(kernel, kernel), alone, alone, kernel), one+1)
	})
}

func TestThePiecesOfOneFillNeedNoWaitBetweenThem(t *testing.T) {
	bothWays(t, unchecked, func(r *rig, prepare func(*Graph, ...Arg)) {
		waits := func(pieces int) uint64 {
			g := r.graph(oneCopy, filling(planes(r.buffer(pieces*planeBytes), pieces, 1)))
			prepare(g)
			return r.idleWaitsOf(g)
		}
		equal(r, "the count of waits for three pieces", waits(3), waits(1))
	})
}

func TestAGraphWithNoEventFlushesNothingAndLeavesTheEventsClockAlone(t *testing.T) {
	bothWays(t, unchecked, func(r *rig, prepare func(*Graph, ...Arg)) {
		g := r.graph(oneCopy, filling(fillOf(must(r.gpu.CreateBuffer(1, &BufferAttr{GPUCached: true})), 1, 1)))
		prepare(g)
		flushes := func(launches int) uint64 {
			before := r.board.Usage().CacheFlushes
			for range launches {
				r.ok(r.stream.LaunchGraph(g))
			}
			r.ok(r.stream.Synchronize(r.Context()))
			return r.board.Usage().CacheFlushes - before
		}
		equal(r, "the count of flushes for three launches", flushes(3), flushes(1))
	})
	onBoard(t, func(r *rig) {
		r.ok(r.stream.LaunchGraph(r.graph(nil, nothing)))
		equal(r, "that the clock, which all streams share, is unwritten", reflect.DeepEqual(&r.context().eventClock, new(graph.Clock)), true)
	})
}

// A launch from a copy is one operation, however large the graph.
func TestOneCopyServesAllTheLaunchesOfAStreamThatHaveNoArguments(t *testing.T) {
	operations := 0
	onBoardWith(t, observing(tools.Observer{Operation: func(*tools.Operation) { operations++ }}), func(r *rig) {
		g := r.graph(&GraphAttr{Copies: 2}, filling(planes(r.buffer(1000*planeBytes), 1000, 1)))
		other := r.newStream()
		defer r.board.Hold()()
		r.ok(r.stream.LaunchGraph(g), r.stream.LaunchGraph(g), r.stream.LaunchGraph(g), other.LaunchGraph(g))
		equal(r, "the count of operations", operations, 4)
	})
}
