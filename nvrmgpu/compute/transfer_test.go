package compute

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// hostCopy returns a copy that the GPU has no part in, and where it puts a 1.
func hostCopy() (*Copy, *byte) {
	dst := make([]byte, 1)
	return copyOf(Region{Host: dst}, Region{Host: []byte{1}}, 1), &dst[0]
}

func TestACopyOnTheCPUKeepsItsStreamsOrder(t *testing.T) {
	onBoard(t, func(r *rig) {
		c, copied := hostCopy()
		r.stall(r.stream)
		r.fails(r.stream.Copy(c), nvrmgpu.ErrTimeout, "wait")
		r.ok(r.stream.Fill(fillOf(r.buffer(1), 1, 1)), r.gpu.Reset())
		r.fails(r.stream.Copy(c), nvrmgpu.ErrWorkDropped)
		equal(r, "the byte after two failures", *copied, 0)
		r.ok(r.stream.Copy(c))
		equal(r, "the byte", *copied, 1)
	})
}

func TestAFaultedContextCopiesNothingOnTheCPU(t *testing.T) {
	onBoard(t, func(r *rig) {
		c, copied := hostCopy()
		r.board.Inject(sim.Fault{Kind: sim.MMUFault})
		r.fails(r.gpu.Fill(r.Context(), fillOf(r.buffer(1), 1, 1)), nvrmgpu.ErrGPUFault)
		r.fails(r.gpu.Copy(r.Context(), c), nvrmgpu.ErrGPUFault)
		equal(r, "the byte", *copied, 0)
	})
}

// endingContext is cancelled once it has said that it is live. A transfer asks that as it begins, and before each part.
type endingContext struct {
	context.Context
	cancel func()
}

func (c endingContext) Err() error {
	defer c.cancel()
	return c.Context.Err()
}

func TestACancelledContextEndsACopyOnTheCPU(t *testing.T) {
	onBoard(t, func(r *rig) {
		c, copied := hostCopy()
		ctx, cancel := context.WithCancel(r.Context())
		r.fails(r.gpu.Copy(endingContext{ctx, cancel}, c), context.Canceled)
		equal(r, "the byte", *copied, 0)
	})
}

func TestAHostSourceIsReadOnlyAfterCachedResultsAreFlushed(t *testing.T) {
	onFake(t, func(r *rig, backend *fake.Backend) {
		work := backend.NewestChannel()
		cached, other := must(r.gpu.CreateBuffer(1, &BufferAttr{GPUCached: true})), Region{Buffer: r.buffer(1)}
		r.ok(r.stream.Fill(fillOf(cached, 1, 1)))
		work.RunAll()
		backend.Work()

		backend.Fail(fake.FlushL2, fake.ErrBroken)
		upload := copyOf(other, Region{Host: must(cached.Bytes())}, 1)
		r.fails(r.gpu.Copy(r.Context(), upload), nvrmgpu.ErrResource, "broken")
		equal(r, "the count of copies without a flush", len(backend.Work()), 0)
		backend.Fail(fake.FlushL2, nil)
		r.ok(r.gpu.Copy(r.Context(), upload))
		equal(r, "the count of copies", len(backend.Work()), 1)
	})
}

func TestADownloadWaitsForTheStagingMemoryOnlyUntilItsDeadline(t *testing.T) {
	onBoard(t, func(r *rig) {
		src, first, second := Region{Buffer: sliceWith[byte](r, 7).Buffer()}, []byte{0}, []byte{0}
		release := r.board.Hold()
		firstResult := fake.Go(func() error { return r.gpu.Copy(r.Context(), copyOf(Region{Host: first}, src, 1)) })
		ctx, cancel := context.WithTimeout(r.Context(), timeout/2)
		defer cancel()
		r.fails(r.gpu.Copy(ctx, copyOf(Region{Host: second}, src, 1)), context.DeadlineExceeded)
		release()
		r.ok(firstResult())
		equal(r, "what the two got", [...]byte{first[0], second[0]}, [...]byte{7, 0})
	})
}

func TestAFillOfAHostSliceRepeatsItsElement(t *testing.T) {
	onBoard(t, func(r *rig) {
		host := []byte("................")
		r.ok(r.stream.Fill(&Fill{Dst: Region{Host: host, PitchBytes: 8}, WidthBytes: 6, Height: 2, Value: 'b'<<8 | 'a', ElementBytes: 2}))
		equal(r, "the slice", string(host), "ababab..ababab..")
	})
}

func TestAnEmptyCopyQueuesNothing(t *testing.T) {
	onBoard(t, func(r *rig) {
		b, before := Region{Buffer: r.buffer(1)}, r.board.Usage().Doorbells
		r.ok(r.stream.Copy(copyOf(b, b, 0)))
		equal(r, "the count of doorbells", r.board.Usage().Doorbells, before)
	})
}

func TestADownloadHandsOverWithItsFirstAndLastParts(t *testing.T) {
	var numbers []uint64
	onBoardWith(t, observing(tools.Observer{HandedOver: func(_ uint32, number uint64) { numbers = append(numbers, number) }}), func(r *rig) {
		const size = 4 * minStagingBytes
		s := must(r.gpu.CreateStream(&StreamAttr{StagingBytes: minStagingBytes}))
		r.ok(s.Copy(copyOf(Region{Host: make([]byte, size)}, Region{Buffer: r.buffer(size)}, size)))
		equal(r, "the list of operations that handed over", fmt.Sprint(numbers), "[1 4]")
	})
}

func TestALargeFillTakesNoMoreOperationsThanItNeeds(t *testing.T) {
	var sizes []int
	onBoardWith(t, observing(tools.Observer{Span: func(s tools.Span) { sizes = append(sizes, s.Bytes) }}), func(r *rig) {
		b := r.buffer(2 * maxPieces * planeBytes)
		before := r.board.Usage().Doorbells
		r.ok(r.stream.Fill(planes(b, maxPieces, 1)), r.stream.Fill(planes(b, maxPieces+3, 1)), r.stream.Synchronize(r.Context()))
		equal(r, "the count of doorbells", r.board.Usage().Doorbells-before, 3)
		if !tags.Safety {
			equal(r, "the list of sizes in the trace", fmt.Sprint(sizes), "[2048 2048 6]")
		}
	})
}

func TestTheContextsCopyComesAfterWorkOnTheBufferOfItsHostSlice(t *testing.T) {
	onBoard(t, func(r *rig) {
		src, dst := r.buffer(1), sliceWith[byte](r, 0)
		host := must(src.Bytes())
		time.AfterFunc(timeout/2, r.stall(r.stream))
		r.ok(r.stream.Fill(fillOf(src, 1, 7)), r.gpu.Copy(r.Context(), copyOf(Region{Buffer: dst.Buffer()}, Region{Host: host}, 1)))
		holds(r, dst, 7)
	})
}

func TestLostWorkStillConcernsOtherNamesForAClosedObjectsMemory(t *testing.T) {
	for name, twoNames := range map[string]func(*rig) (lost *Buffer, other Region){
		"a shared buffer": func(r *rig) (*Buffer, Region) {
			b := must(r.gpu.CreateBuffer(1, &BufferAttr{Dedicated: true}))
			return b, Region{Buffer: must(r.gpu.ImportShared(b, nil))}
		},
		"a variable": func(r *rig) (*Buffer, Region) {
			b := must(r.module(workloadKernels).OpenVariable("variable"))
			return b, Region{Buffer: must(r.module(workloadKernels).OpenVariable("variable"))}
		},
		"a plane": func(r *rig) (*Buffer, Region) {
			b := must(r.gpu.CreateBuffer(512, &BufferAttr{Dedicated: true}))
			return b, Region{Array: r.planeOf(b, 0)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBoard(t, func(r *rig) {
				lost, other := twoNames(r)
				r.stall(r.stream)
				r.ok(r.stream.Fill(fillOf(lost, 1, 1)), r.gpu.Reset(), lost.Close())
				r.fails(r.gpu.Copy(r.Context(), copyOf(Region{Host: []byte{0}}, other, 1)), nvrmgpu.ErrWorkDropped)
			})
		})
	}
}

func TestAnObserverHearsOnlyOfCopiesThatTouchAHostSlice(t *testing.T) {
	var sizes []int
	onBoardWith(t, observing(tools.Observer{HostCopy: func(bytes int) { sizes = append(sizes, bytes) }}), func(r *rig) {
		a, b, host := Region{Buffer: r.buffer(3)}, Region{Buffer: r.buffer(3)}, Region{Host: make([]byte, 3)}
		r.ok(r.gpu.Copy(r.Context(), copyOf(a, host, 1)), r.gpu.Copy(r.Context(), copyOf(host, a, 2)), r.gpu.Copy(r.Context(), copyOf(a, b, 3)))
		equal(r, "what it has heard", fmt.Sprint(sizes), "[1 2]")
	})
}

func TestACopyFlushesBeforehandOnlyIfTheCPUGoesFirst(t *testing.T) {
	onFake(t, func(r *rig, backend *fake.Backend) {
		work, cached := backend.NewestChannel(), must(r.gpu.CreateBuffer(1, &BufferAttr{GPUCached: true}))
		flushesFor := func(c *Copy) int {
			r.ok(r.stream.Fill(fillOf(cached, 1, 1)))
			work.RunAll()
			before := backend.Count(fake.FlushL2)
			r.ok(r.gpu.Copy(r.Context(), c))
			return backend.Count(fake.FlushL2) - before
		}
		onCPU, _ := hostCopy()
		equal(r, "the count of flushes for a copy on the CPU", flushesFor(onCPU), 1)
		// The one flush hands the copy's own result over.
		equal(r, "that for a copy on the GPU", flushesFor(copyOf(Region{Buffer: r.buffer(1)}, Region{Buffer: cached}, 1)), 1)
	})
}
