package conformance_test

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"
	"syscall"
	"testing"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/tests/internal/switches"
	"github.com/nvrm-go/nvrm/tests/internal/target"
)

func TestSmallBuffersAreAlignedAndApart(t *testing.T) {
	t.Attr("verifies", "SR-47")
	c := open(t)
	var infos []compute.BufferInfo
	for size := 1; size <= 1<<20; size += size/3 + 1 {
		for _, near := range []int{size, (size + 255) &^ 255, (size + 255) &^ 255} {
			infos = append(infos, must(must(c.CreateBuffer(near, nil)).Info()))
		}
	}
	slices.SortFunc(infos, func(a, b compute.BufferInfo) int { return cmp.Compare(a.Address, b.Address) })
	for i, info := range infos {
		if info.Address%256 != 0 || i > 0 && info.Size <= 512<<10 && infos[i-1].Address+uint64(infos[i-1].Size) >= info.Address {
			t.Fatalf("%+v follows %+v", info, infos[max(i-1, 0)])
		}
	}
}

func TestFreedRangesAreReusedLastAndZeroed(t *testing.T) {
	t.Attr("verifies", "SR-47")
	c := open(t)
	const size = 20000
	var order []uint64
	for {
		b := must(c.CreateBuffer(size, nil))
		address, view := must(b.Info()).Address, must(b.Bytes())
		if !bytes.Equal(view, make([]byte, size)) {
			t.Fatalf("the buffer at %#x is not zeroed", address)
		}
		check(t, c.Fill(context.Background(), fill(b, size, 0xFF)))
		check(t, b.Close())
		if slices.Contains(order, address) {
			if len(order) < 4 || address != order[0] {
				t.Fatalf("%#x came back after %#x", address, order)
			}
			return
		}
		order = append(order, address)
	}
}

func TestOutOfMemoryGivesTheFiguresAndTheContextGoesOn(t *testing.T) {
	target.Risks(t, switches.Memory)
	c := open(t)
	refused(t, errorOf(c.CreateBuffer(1<<39, nil)), nvrmgpu.ErrInsufficientMemory, "asked for 549755813888 bytes", "held", "available")
	refused(t, errorOf(c.CreateBuffer(math.MaxInt, nil)), nvrmgpu.ErrInsufficientMemory, "9223372036854775807")
	check(t, c.Fill(context.Background(), fill(must(c.CreateBuffer(1, nil)), 1, 1)))
}

func TestTwoContextsShareABufferAndAFence(t *testing.T) {
	t.Attr("verifies", "SR-48 SR-49")
	backend := target.Backend(t)
	first, second := openOn(t, backend, nil), openOn(t, backend, nil)
	refused(t, errorOf(must(first.CreateBuffer(1<<20, nil)).Export()), nvrmgpu.ErrBadParameter, "BufferAttr.Dedicated")
	refused(t, errorOf(second.ImportShared(must(first.CreateBuffer(1, nil)), nil)), nvrmgpu.ErrBadParameter, "BufferAttr.Dedicated")

	target.Need(t, target.Supports().Export)
	original := must(first.CreateBuffer(100, &compute.BufferAttr{Dedicated: true}))
	shared, result := must(second.ImportShared(original, nil)), must(second.CreateBuffer(100, nil))
	producer, consumer := must(first.CreateStream(&compute.StreamAttr{Batch: true})), must(second.CreateStream(nil))
	written := must(first.CreateEvent(nil))
	// The first fence is of an event that was never recorded.
	for round := range 3 {
		if target.Supports().ExportFence {
			fence := must(written.ExportFence())
			check(t, consumer.WaitFence(fence))
			check(t, syscall.Close(fence))
		} else {
			check(t, written.Synchronize(context.Background()))
		}
		check(t, consumer.Copy(flat(result, shared, 100)))
		check(t, consumer.Synchronize(context.Background()))
		if got := must(result.Bytes())[99]; got != byte(round) {
			t.Fatalf("round %d: got %d", round, got)
		}
		check(t, producer.Fill(fill(original, 100, byte(round+1))))
		check(t, producer.Record(written))
	}
	check(t, written.Synchronize(context.Background()))
	check(t, original.Close())
	if view := must(shared.Bytes()); len(view) != 100 || view[0] != 3 {
		t.Errorf("after the original's Close the buffer is %v", view)
	}
}

func TestTwoContextsShareAGPUOnlyBuffer(t *testing.T) {
	backend := target.Backend(t)
	first, second := openOn(t, backend, nil), openOn(t, backend, nil)
	original := must(first.CreateBuffer(100, &compute.BufferAttr{Dedicated: true, GPUOnly: true}))
	check(t, syscall.Close(must(original.Export())))
	if !target.Supports().Export {
		refused(t, errorOf(second.ImportShared(original, nil)), nvrmgpu.ErrNotSupported, "imported")
		return
	}
	shared, result := must(second.ImportShared(original, nil)), must(second.CreateBuffer(100, nil))
	for round := range byte(3) {
		check(t, first.Fill(t.Context(), fill(original, 100, round)))
		check(t, second.Copy(t.Context(), flat(result, shared, 100)))
		if got := must(result.Bytes())[99]; got != round {
			t.Fatalf("round %d: got %d", round, got)
		}
	}
}

func TestAReadOnlyExportStaysReadOnly(t *testing.T) {
	target.Need(t, target.Supports().ExportReadOnly)
	t.Attr("verifies", "SR-48")
	c := open(t)
	b := must(c.CreateBuffer(10, &compute.BufferAttr{Dedicated: true}))
	copy(must(b.Bytes()), "frame")
	fd := must(b.ExportReadOnly())
	refused(t, errorOf(c.ImportBuffer(fd, nil)), nvrmgpu.ErrBadParameter, "ReadOnly")
	imported := must(c.ImportBuffer(fd, &compute.ImportAttr{ReadOnly: true, Label: "camera"}))
	s := must(c.CreateStream(nil))
	refused(t, s.WaitFence(fd), nvrmgpu.ErrBadParameter)
	check(t, syscall.Close(fd))

	refused(t, s.Fill(fill(imported, 1, 0)), nvrmgpu.ErrBadParameter, `"camera"`, "read-only")
	got := make([]byte, 5)
	check(t, s.Copy(&compute.Copy{Dst: compute.Region{Host: got}, Src: compute.Region{Buffer: imported}, WidthBytes: 5}))
	if string(got) != "frame" || !must(must(c.ImportShared(imported, nil)).Info()).ReadOnly {
		t.Errorf("got %q, or a writable buffer", got)
	}
	for _, bad := range []int{-1, 1 << 32} {
		refused(t, errorOf(c.ImportBuffer(bad, nil)), nvrmgpu.ErrBadParameter, "fd is")
		refused(t, s.WaitFence(bad), nvrmgpu.ErrBadParameter, "fd is")
	}
}
