package compute

import (
	"context"
	"testing"

	"github.com/nvrm-go/nvrm/internal/testutil/fake"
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

// endingContext is cancelled when it is asked for its channel, which a transfer does before each part.
type endingContext struct {
	context.Context
	cancel func()
}

func (c endingContext) Done() <-chan struct{} {
	c.cancel()
	return c.Context.Done()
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
