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
