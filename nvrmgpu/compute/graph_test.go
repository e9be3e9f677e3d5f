package compute

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/graph"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/queue"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

var oneCopy = &GraphAttr{Copies: 1}

// occupy makes a stalled stream hold the only copy of g, so that other streams encode
// it afresh. Its launch runs once release is called.
func (r *rig) occupy(g *Graph, args ...Arg) (release func()) {
	s := r.newStream()
	release = r.stall(s)
	r.ok(s.LaunchGraphWith(g, args...))
	return release
}

// bothWays runs a test with launches from the graph's own copy, and then with launches that
// are encoded afresh. The test calls prepare with its graph, and with arguments to spare.
func bothWays(t *testing.T, s setup, test func(r *rig, prepare func(*Graph, ...Arg))) {
	t.Run("from a copy", func(t *testing.T) {
		onBoardWith(t, s, func(r *rig) { test(r, func(*Graph, ...Arg) {}) })
	})
	t.Run("afresh", func(t *testing.T) {
		onBoardWith(t, s, func(r *rig) { test(r, func(g *Graph, args ...Arg) { r.occupy(g, args...) }) })
	})
}

func TestAParamMayHaveAnySize(t *testing.T) {
	type pose struct{ scale, _, x, y float32 }
	bothWays(t, setup{}, func(r *rig, prepare func(*Graph, ...Arg)) {
		move := r.oneThread(visionKernels, "move_points")
		g := r.graph(oneCopy, func(rec *Recorder) error {
			return rec.Launch(move, InputOf[float32](rec, 2).Arg(), Value(int32(1)), Param[pose](rec))
		})
		prepare(g, sliceWith[float32](r, 0, 0).Arg(), Value(pose{}))
		xy := sliceWith[float32](r, 1, 2)
		r.ok(r.stream.LaunchGraphWith(g, xy.Arg(), Value(pose{scale: 2, x: 10, y: 20})), r.stream.Synchronize(r.Context()))
		equal(r, "the point", [2]float32(must(xy.View())), [2]float32{12, 24})
	})
}

func TestAReadOnlyInputIsRefusedForItsRealFault(t *testing.T) {
	onBoard(t, func(r *rig) {
		out, b := sliceWith[int32](r, 1), r.readOnly(8)
		g := r.graph(nil, func(rec *Recorder) error {
			return rec.Copy(copyOf(Region{Buffer: out.Buffer()}, Region{Buffer: InputOf[int32](rec, 1).Buffer()}, 4))
		})
		r.refused(r.stream.LaunchGraphWith(g, Ptr(b, 2)), "args[0] starts at byte 2", "aligned to 4")
		r.refused(r.stream.LaunchGraphWith(g, Ptr(b, 5)), "args[0] has 3 bytes; the graph needs at least 4")
		r.ok(r.stream.LaunchGraphWith(g, Ptr(b, 4)))
		holds(r, out, 0)
	})
}

func TestATimeoutInAnEmptyGraphNamesNoNode(t *testing.T) {
	onBoard(t, func(r *rig) {
		g := r.graph(&GraphAttr{Label: "empty"}, nothing)
		release := r.board.Hold()
		r.ok(r.stream.LaunchGraph(g))
		r.fails(r.stream.Synchronize(r.Context()), nvrmgpu.ErrTimeout, "is graph empty: ")
		release()
		r.sync()
	})
}

// The launch takes two operations when it is encoded afresh, and only the last hands the results over.
func TestAnEventInALargeGraphHandsCachedResultsOverOnce(t *testing.T) {
	const count = 2000
	bothWays(t, unchecked, func(r *rig, prepare func(*Graph, ...Arg)) {
		e, b := r.event(), must(r.gpu.CreateBuffer(count*planeBytes, &BufferAttr{GPUCached: true}))
		g := r.graph(oneCopy, func(rec *Recorder) error {
			return errors.Join(rec.Fill(planes(rec.Input(count*planeBytes), count, 7)), rec.Record(e))
		})
		prepare(g, Ptr(r.buffer(count*planeBytes), 0))
		before := r.board.Usage().CacheFlushes
		r.ok(r.stream.LaunchGraph(g, b), e.Synchronize(r.Context()))
		equal(r, "the count of bytes set", bytes.Count(must(b.Bytes()), []byte{7}), 2*count)
		// That is an invalidation before the work, and a flush and another after it.
		equal(r, "the count of flushes", r.board.Usage().CacheFlushes-before, 3)
	})
}

// A real GPU may turn to another stream between a launch's commands and its kernels. The
// simulated one does not, so this looks at what the launches have left in the pool.
func TestNoTwoStreamsShareTheHeaderOfAnInputsTexture(t *testing.T) {
	bothWays(t, unchecked, func(r *rig, prepare func(*Graph, ...Arg)) {
		const widest = graph.MaxHeaders
		read, integers := r.oneThread(workloadKernels, "read_texture"), &TextureAttr{ReadIntegers: true}
		g := r.graph(oneCopy, func(rec *Recorder) (err error) {
			in, out := rec.Input(widest), InputOf[uint32](rec, widest)
			for i := range widest {
				texture := must(r.gpu.CreateTexture(TextureSource{Buffer: in, Width: 1 + i}, integers))
				err = errors.Join(err, rec.Launch(read, out.Sub(i, i+1).Arg(), Tex(texture)))
			}
			return err
		})
		prepare(g, Ptr(r.buffer(widest), 0), Ptr(r.buffer(4*widest), 0))
		streams := []*Stream{r.stream}
		for {
			s, err := r.gpu.CreateStream(&StreamAttr{QueueDepth: 2, StagingBytes: minStagingBytes})
			if err != nil {
				r.fails(err, nvrmgpu.ErrResource, "at most 64 streams")
				break
			}
			streams = append(streams, s)
		}

		var inputs []*Buffer
		for i, s := range []*Stream{streams[0], streams[1], streams[len(streams)-2], streams[len(streams)-1]} {
			in, out := r.buffer(widest), must(CreateSlice[uint32](r.gpu, widest, nil))
			must(in.Bytes())[0] = byte(10 + i)
			r.ok(s.LaunchGraph(g, in, out.Buffer()), s.Synchronize(r.Context()))
			for _, texel := range must(out.View()) {
				equal(r, "a texel", texel, uint32(10+i))
			}
			inputs = append(inputs, in)
		}
		pool := r.context().textures.block.Bytes
		for i, in := range inputs {
			for width := 1; width <= widest; width++ {
				// A texture of the buffer itself has the same header.
				twin := (*handle.Ref[texture])(must(r.gpu.CreateTexture(TextureSource{Buffer: in, Width: width}, integers))).Object()
				header := pool[twin.index*hal.DescriptorBytes:][:hal.DescriptorBytes]
				kept := bytes.Count(pool[streamHeaders*hal.DescriptorBytes:headerPoolBytes], header)
				equal(r, fmt.Sprintf("the count of launch %d's headers of width %d", i, width), kept, 1)
			}
		}
	})
}

func TestALaunchThatACloseOvertakesQueuesNothing(t *testing.T) {
	bothWays(t, setup{}, func(r *rig, prepare func(*Graph, ...Arg)) {
		g := r.graph(&GraphAttr{Label: "graph", Copies: 1}, func(rec *Recorder) error { return rec.Fill(fillOf(rec.Input(1), 1, 1)) })
		closed := must(r.gpu.CreateBuffer(1, &BufferAttr{Label: "input"}))
		lateLaunch := func(in *Buffer) error {
			b, s := in.object(), (*handle.Ref[stream])(r.stream).Object()
			args := graph.Arguments{Count: 1, Input: func(int) (*queue.Resource, uint64) { return &b.resource, b.address }}
			before := r.board.Usage().Doorbells
			err := (*handle.Ref[recordedGraph])(g).Object().encoded.Launch(r.lateCall(), &s.queue, r.context().state.Load(), &args)
			equal(r, "the count of doorbells", r.board.Usage().Doorbells, before)
			return err
		}
		prepare(g, Ptr(r.buffer(1), 0))
		r.ok(closed.Close())
		r.fails(lateLaunch(closed), nvrmgpu.ErrInvalidHandle, `"input" is closed`)
		r.ok(r.gpu.Reset(), g.Close())
		r.fails(lateLaunch(r.buffer(1)), nvrmgpu.ErrInvalidHandle, `"graph" is closed`)
	})
}

func TestALaunchThatReportsALossQueuesNoNode(t *testing.T) {
	bothWays(t, setup{}, func(r *rig, prepare func(*Graph, ...Arg)) {
		g, word := r.graph(oneCopy, func(rec *Recorder) error { return rec.Fill(fillOf(rec.Input(1), 1, 1)) }), r.buffer(1)
		r.stall(r.stream)
		r.ok(r.stream.Fill(fillOf(r.buffer(1), 1, 1)), r.gpu.Reset())
		prepare(g, Ptr(r.buffer(1), 0))
		err := r.stream.LaunchGraph(g, word)
		if r.fails(err, nvrmgpu.ErrWorkDropped); strings.Contains(err.Error(), "were queued") {
			r.Errorf("the error is %q", err)
		}
		r.ok(r.stream.Synchronize(r.Context()))
		equal(r, "the byte", must(word.Bytes())[0], 0)
	})
}

func TestALaunchWaitsUntilItsStreamHasFinishedWithACopy(t *testing.T) {
	onBoard(t, func(r *rig) {
		g, words := r.graph(oneCopy, func(rec *Recorder) error { return rec.Fill(fillOf(rec.Input(1), 1, 7)) }), sliceWith[byte](r, 0, 0)
		start := time.Now()
		time.AfterFunc(timeout/2, r.stall(r.stream))
		r.ok(r.stream.LaunchGraphWith(g, words.Arg()), r.stream.LaunchGraphWith(g, words.Sub(1, 2).Arg()))
		if waited := time.Since(start); waited < timeout/2 {
			r.Errorf("the second launch returned after %v", waited)
		}
		holds(r, words, 7, 7)
	})
}

// The stream has room for the descriptors of a few dozen launches in one operation.
func TestALongChainOfKernelsRunsWholeAndInOrder(t *testing.T) {
	bothWays(t, unchecked, func(r *rig, prepare func(*Graph, ...Arg)) {
		mix, want := r.oneThread(workloadKernels, "mix"), uint32(0)
		g := r.graph(oneCopy, func(rec *Recorder) (err error) {
			word := InputOf[uint32](rec, 1).Arg()
			for k := range uint32(200) {
				err, want = errors.Join(err, rec.Launch(mix, word, word, Value(k))), want*3+k
			}
			return err
		})
		prepare(g, Ptr(r.buffer(4), 0))
		s, word := must(r.gpu.CreateStream(&StreamAttr{QueueDepth: 8, StagingBytes: minStagingBytes})), sliceWith[uint32](r, 0)
		r.ok(s.LaunchGraphWith(g, word.Arg()), s.Synchronize(r.Context()))
		equal(r, "the word", must(word.View())[0], want)
	})
}

func TestAnEventThatAGraphRecordsTwiceHasTheLaterTime(t *testing.T) {
	bothWays(t, setup{}, func(r *rig, prepare func(*Graph, ...Arg)) {
		twice, between := r.event(), r.event()
		g := r.graph(oneCopy, func(rec *Recorder) error {
			fill := fillOf(rec.Input(1), 1, 1)
			return errors.Join(rec.Record(twice), rec.Fill(fill), rec.Record(between), rec.Fill(fill), rec.Record(twice))
		})
		prepare(g, Ptr(r.buffer(1), 0))
		r.ok(r.stream.LaunchGraph(g, r.buffer(1)), twice.Synchronize(r.Context()))
		if elapsed := must(twice.Since(between)); elapsed <= 0 {
			r.Errorf("it is %v after the event between its records", elapsed)
		}
	})
}

func TestAnEventKeepsItsTimeWhileBranchesRun(t *testing.T) {
	onBoard(t, func(r *rig) {
		before, inside, after, kernel := r.event(), r.event(), r.event(), launching(r.oneThread(featureKernels, "empty"))
		g := r.graph(nil, inOrder(recording(inside), parallel(kernel, kernel, kernel)))
		r.ok(r.stream.Record(before), r.stream.LaunchGraph(g), r.stream.Record(after), after.Synchronize(r.Context()))
		if first, second := must(inside.Since(before)), must(after.Since(inside)); first <= 0 || second <= 0 {
			r.Errorf("the events are %v and %v apart", first, second)
		}
	})
}

func TestALaunchAfterAResetStandsAtItsFirstNode(t *testing.T) {
	onBoard(t, func(r *rig) {
		fill, kernel := filling(fillOf(r.buffer(1), 1, 1)), launching(r.oneThread(featureKernels, "empty"))
		g := r.graph(oneCopy, inOrder(fill, fill, parallel(kernel, kernel)))
		r.board.Inject(sim.Fault{Kind: sim.Hang, After: 1})
		r.ok(r.stream.LaunchGraph(g))
		r.fails(r.stream.Synchronize(r.Context()), nvrmgpu.ErrTimeout, "graph, node 1: fill: ")
		r.ok(r.gpu.Reset())
		defer r.board.Hold()()
		r.ok(r.stream.LaunchGraph(g))
		r.fails(r.stream.Synchronize(r.Context()), nvrmgpu.ErrTimeout, "graph, node 0: fill: ")
	})
}

// The times of these graphs end on both sides of a boundary at which the commands start.
func TestATracedGraphTimesEachNodeAndNeverWaitsForACopy(t *testing.T) {
	var nodes atomic.Int32
	onBoardWith(t, observing(tools.Observer{Span: func(s tools.Span) {
		if s.Node {
			nodes.Add(1)
		}
	}}), func(r *rig) {
		r.standardOnly()
		word := sliceWith[byte](r, 0)
		for count := 14; count <= 17; count++ {
			g := r.graph(oneCopy, inOrder(slices.Repeat([]step{filling(fillOf(word.Buffer(), 1, byte(count)))}, count)...))
			release := r.stall(r.stream)
			r.ok(r.stream.LaunchGraph(g), r.stream.LaunchGraph(g))
			release()
			holds(r, word, byte(count))
			nodes.Store(0)
			r.ok(r.stream.LaunchGraph(g), r.stream.Synchronize(r.Context()))
			equal(r, "the count of nodes timed", int(nodes.Load()), count)
		}
	})
}

// blockedWriter's Write returns once it is closed.
type blockedWriter chan struct{}

func (w blockedWriter) Write(text []byte) (int, error) {
	<-w
	return len(text), nil
}

func TestAGraphThatPrintsNothingDoesNotWaitForAnotherStreamsOutput(t *testing.T) {
	var output blockedWriter
	onBoardWith(t, setup{output: &output}, func(r *rig) {
		r.standardOnly()
		output = make(blockedWriter) // A channel belongs to the clock under which it is made.
		printing := r.newStream()
		quiet := r.graph(nil, launching(r.oneThread(featureKernels, "empty")))
		r.ok(printing.Launch(r.oneThread("../../internal/cubin/testdata/printf.cubin", "calls"), Value(uint64(0))))
		printed := fake.Go(func() error { return printing.Synchronize(r.Context()) })
		r.ok(r.stream.LaunchGraph(quiet), r.stream.Synchronize(r.Context()))
		close(output)
		r.ok(printed())
	})
}

func TestAnInputMayNotMakeACopyOverlapAFixedBuffer(t *testing.T) {
	onBoard(t, func(r *rig) {
		b := r.buffer(16)
		fixed := Region{Buffer: b, OffsetBytes: 8}
		from := r.graph(nil, func(rec *Recorder) error { return rec.Copy(copyOf(fixed, Region{Buffer: rec.Input(4)}, 4)) })
		to := r.graph(nil, func(rec *Recorder) error { return rec.Copy(copyOf(Region{Buffer: rec.Input(4)}, fixed, 4)) })
		for offset, refusal := range map[int]string{4: "", 5: "in node 0: Dst and Src overlap", 11: "overlap", 12: ""} {
			r.judged(r.stream.LaunchGraphWith(from, Ptr(b, offset)), refusal)
			r.judged(r.stream.LaunchGraphWith(to, Ptr(b, offset)), refusal)
		}
	})
}

func TestAValueAndASliceOfOneTypeDoNotStandForEachOther(t *testing.T) {
	onBoard(t, func(r *rig) {
		g := r.graph(nil, func(rec *Recorder) error {
			InputOf[int32](rec, 1)
			Param[int32](rec)
			return nil
		})
		slice, value := sliceWith[int32](r, 0).Arg(), Value(int32(0))
		r.ok(r.stream.LaunchGraphWith(g, slice, value))
		r.refused(r.stream.LaunchGraphWith(g, value, value), "args[0] is a Value of type int32")
		r.refused(r.stream.LaunchGraphWith(g, slice, slice), "args[1] is a Slice of int32")
	})
}

func TestAnInputIsAlignedByItsAddressAndNotItsOffset(t *testing.T) {
	onBoard(t, func(r *rig) {
		table, read := must(r.module(featureKernels).OpenVariable("table")), r.oneThread(workloadKernels, "read_texture")
		equal(r, "the address modulo 32", must(table.Info()).Address%32, 4)
		g := r.graph(nil, func(rec *Recorder) error {
			return rec.Launch(read, Ptr(r.buffer(4), 0), Tex(must(r.gpu.CreateTexture(TextureSource{Buffer: rec.Input(1), Width: 1}, nil))))
		})
		for _, offset := range []int{0, 4} {
			r.refused(r.stream.LaunchGraphWith(g, Ptr(table, offset)), "aligned to 32")
		}
	})
}
