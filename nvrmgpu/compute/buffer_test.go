package compute

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// A Thor's driver cannot flush L2, so nothing that another device may get is cached there.
func TestAGPUOnlyBufferIsCachedUnlessItCouldNeverBeFlushed(t *testing.T) {
	for _, model := range []sim.Model{sim.AGXOrin, sim.AGXThor, sim.RTX3090} {
		onBoardWith(t, setup{board: sim.Attr{Model: model}}, func(r *rig) {
			for _, attr := range []BufferAttr{{}, {Dedicated: true}, {GPUOnly: true}, {GPUOnly: true, Dedicated: true}} {
				b, got := must(r.gpu.CreateBuffer(1, &attr)), []byte{0}
				want := attr.GPUOnly && (!attr.Dedicated || model != sim.AGXThor)
				equal(r, fmt.Sprintf("on %v, whether %+v is cached", model, attr), b.object().cached, want)
				r.ok(r.stream.Fill(fillOf(b, 1, 7)), r.stream.Copy(copyOf(Region{Host: got}, Region{Buffer: b}, 1)))
				equal(r, "its byte", got[0], 7)
			}
		})
	}
}

func TestAnObserverHearsOnceThatAnAddressIsKnown(t *testing.T) {
	var sizes []int
	onBoardWith(t, observing(tools.Observer{Addressed: func(e tools.Extent) { sizes = append(sizes, e.Size) }}), func(r *rig) {
		b := r.buffer(12)
		equal(r, "the second Info", must(b.Info()), must(b.Info()))
		equal(r, "what was told", fmt.Sprint(sizes), "[12]")
	})
}

func TestASharedBufferIsUndoneIfItsDescriptorCannotBeClosed(t *testing.T) {
	onFake(t, func(r *rig, backend *fake.Backend) {
		b := must(r.gpu.CreateBuffer(1, &BufferAttr{Dedicated: true}))
		fd := must(b.Export())
		defer func() { r.ok(must(r.context().device.Backend.Sharing()).CloseExport(r.lateCall().Backend(), fd)) }()
		before := backend.Objects()
		for _, failing := range [][]fake.Request{{fake.Close}, {fake.ExportMemory}, {fake.ImportMemory}, {fake.ImportMemory, fake.Close}} {
			for _, request := range failing {
				backend.FailNext(request, 1, fake.ErrBroken)
			}
			shared, err := r.gpu.ImportShared(b, nil)
			r.fails(err, nvrmgpu.ErrResource, "broken")
			equal(r, "the buffer", shared, nil)
			equal(r, fmt.Sprint("the count of objects after a failed ", failing), backend.Objects(), before)
		}
	})
}

func TestAVariableIsViewedOnlyAsATypeThatItIsAlignedFor(t *testing.T) {
	onBoard(t, func(r *rig) {
		table := must(r.module(featureKernels).OpenVariable("table"))
		equal(r, "the address modulo 8", must(table.Info()).Address%8, 4)
		holds(r, must(SliceOf[int32](table)), 10, 20, 30, 40)
		r.refused(errorOf(View[int64](table)), "T is int64, aligned to 8")
		r.refused(errorOf(SliceOf[float64](table)), "T is float64, aligned to 8")
	})
}

func TestTheLimitsOfStagingBytes(t *testing.T) {
	onBoardWith(t, unchecked, func(r *rig) {
		const limits = "; it must be a power of two from 4096 to 268435456"
		for size, refusal := range map[int]string{
			2 << 10: "2048" + limits, 4 << 10: "", 12 << 10: "12288" + limits, 256 << 20: "", 512 << 20: "536870912" + limits,
		} {
			r.judged(errorOf(r.gpu.CreateStream(&StreamAttr{StagingBytes: size})), refusal)
		}
	})
}

func TestSharedPagesStayCachedUntilTheirLastBufferIsClosed(t *testing.T) {
	onBoard(t, func(r *rig) {
		fd := must(r.board.CreateDMABuf(1))
		importing := func(ask, want bool) *Buffer {
			r.Helper()
			b := must(r.gpu.ImportBuffer(fd, &ImportAttr{GPUCached: ask}))
			equal(r, "that it is cached", b.object().cached, want)
			return b
		}
		first, second := importing(true, true), importing(false, true)
		r.ok(first.Close(), importing(false, true).Close(), second.Close())
		r.ok(importing(false, false).Close(), syscall.Close(fd))
	})
}
