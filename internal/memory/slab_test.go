package memory

import (
	"fmt"
	"slices"
	"testing"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
)

func TestASizeGetsTheSmallestSlotThatLeavesAGap(t *testing.T) {
	var slots []int
	for slot := 2 * Align; len(slots) < sizeClasses; slot *= 2 {
		slots = append(slots, slot, slot+slot/2)
	}
	for units := 1; units <= maxCarved/Align; units++ {
		for _, size := range []int{(units-1)*Align + 1, units * Align} {
			want, _ := slices.BinarySearch(slots, size+Align)
			if index, slot := classOf(size); index != want || slot != slots[want] {
				t.Fatalf("%d bytes get class %d of %d bytes, want %d of %d", size, index, slot, want, slots[want])
			}
		}
	}
}

func TestOnlyASizeAboveTheLimitGetsABlockOfItsOwn(t *testing.T) {
	inHeap(t, BlockSpec{}, func(r *heapRig) {
		r.Is("true false", r.take(maxCarved).Block.Size > maxCarved, r.take(maxCarved+1).Block.Size > maxCarved+1)
	})
}

func TestANewSlabIsAsLargeAsItsClassesLiveSlots(t *testing.T) {
	inHeap(t, BlockSpec{}, func(r *heapRig) {
		var slots []int
		for range 17 {
			r.free(r.take(largeBytes))
			if region := r.take(largeBytes); len(r.live)%4 == 1 {
				slots = append(slots, region.Block.Size/largeSlot)
			}
		}
		r.Is("[4 4 8 8 16]", slots)
	})
}

func TestTheHeapKeepsOneEmptySlabIfItIsSmallAndHasASlotToGive(t *testing.T) {
	inHeap(t, BlockSpec{}, func(r *heapRig) {
		wantSpare := func(bytes int) {
			t.Helper()
			r.Is(fmt.Sprint(bytes, bytes > 0, 0), r.Allocated(), must(r.heap.DropSpare(r.Call())), r.Allocated())
		}
		r.free(r.take(largeBytes))
		wantSpare(minSlabBytes)

		r.free(r.take(largeSlot))
		wantSpare(0)

		for range minSlabBytes / largeSlot {
			dead := r.take(largeBytes)
			dead.Expose()
			r.free(dead)
		}
		wantSpare(0)

		// A slab that is in use again is no longer spare.
		r.free(r.take(largeBytes))
		live := r.take(largeBytes)
		r.Is("false false", must(r.heap.DropSpare(r.Call())), fakeOf(live.Block).Closed())
	})
}

func TestADeadSlotStaysDeadWhileAnyOfItsPagesHasALiveOne(t *testing.T) {
	slot := 3 * pageBytes / 4
	inHeap(t, BlockSpec{}, func(r *heapRig) {
		// The second slot starts in the first one's page, and ends in the next.
		kept := r.take(slot - Align)
		for range kept.Block.Size/slot - 1 {
			dead := r.take(slot - Align)
			dead.Expose()
			r.free(dead)
		}
		next := r.take(slot - Align)
		r.Is("true 2", next.Block == kept.Block, next.Offset/slot)
	})
}

func TestARangeLiesInNoPageBeyondItsLastByte(t *testing.T) {
	for size, want := range map[int]int{1: 2, pageBytes: 2, pageBytes + 1: 3} {
		if first, end := pagesOf(pageBytes, size); first != 1 || end != want {
			t.Errorf("%d bytes from the second page lie in pages [%d, %d)", size, first, end)
		}
	}
}

func TestOnlyACachedBuffersReusedSlotIsFlushed(t *testing.T) {
	for _, c := range []struct {
		cached  bool
		kind    tools.RangeKind
		flushes string
	}{{true, tools.Buffer, "1"}, {false, tools.Buffer, "0"}, {true, tools.Driver, "0"}} {
		inHeap(t, BlockSpec{GPUCached: c.cached}, func(r *heapRig) {
			for range minSlabBytes / largeSlot {
				r.free(r.take(largeBytes))
			}
			reused := must(r.heap.Allocate(r.Call(), Request{Size: largeBytes, Kind: c.kind}))
			r.Is(c.flushes, r.Count(fake.FlushL2))
			r.free(&reused)
		})
	}
}

func TestASlotIsGPUOnlyIfItsHeapIsAndOutOfSightOnlyOnACard(t *testing.T) {
	for _, c := range []struct {
		placement backend.Placement
		onCard    bool
		want      string // what observers hear, and whether the CPU has no mapping
	}{
		{backend.SystemCached, false, "false false"},
		{backend.SystemCached, true, "false false"},
		{backend.GPUOnly, false, "true false"},
		{backend.GPUOnly, true, "true true"},
	} {
		var heard tools.Range
		observer := &tools.Observer{Range: func(r tools.Range) { heard = r }}
		inSpace(t, fake.Options{Observer: observer}, func(r *fake.Rig, space *Space) {
			if c.onCard {
				r.Device.Info.VideoBytes = 1 << 30
			}
			heap := NewHeap(space, BlockSpec{Placement: c.placement})
			region := must(heap.Allocate(r.Call(), Request{Size: 1}))
			r.Is(c.want, heard.GPUOnly, region.Bytes() == nil)
			r.OK(region.Free(r.Call()), errorOf(heap.DropSpare(r.Call())))
		})
	}
}
