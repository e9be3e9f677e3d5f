package memory

import (
	"errors"
	"testing"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// A region of largeBytes has a slot of largeSlot bytes, and so a quarter of a new slab.
const (
	largeSlot  = minSlabBytes / 4
	largeBytes = largeSlot - Align
)

// heapRig is a heap, with the regions that are still to be freed.
type heapRig struct {
	*fake.Rig
	heap *Heap
	live map[*Region]bool
}

func inHeap(t *testing.T, spec BlockSpec, test func(*heapRig)) {
	t.Helper()
	inSpace(t, fake.Options{}, func(base *fake.Rig, space *Space) {
		r := &heapRig{base, NewHeap(space, spec), map[*Region]bool{}}
		test(r)
		for region := range r.live {
			r.free(region)
		}
		r.OK(errorOf(r.heap.DropSpare(r.Call())))
	})
}

func (r *heapRig) take(size int) *Region {
	region := must(r.heap.Allocate(r.Call(), Request{Size: size}))
	r.live[&region] = true
	return &region
}

func (r *heapRig) free(region *Region) {
	r.T.Helper()
	delete(r.live, region)
	r.OK(region.Free(r.Call()))
}

// slabWithDeadSlot fills a slab, and frees one slot of which a slice is kept.
func (r *heapRig) slabWithDeadSlot() (neighbour *Region, stale []byte) {
	neighbour, dead := r.take(largeBytes), r.take(largeBytes)
	r.take(largeBytes)
	r.take(largeBytes)
	stale = dead.Expose()
	r.free(dead)
	return neighbour, stale
}

func TestAFreedSlotIsReusedLastAndOldestFirst(t *testing.T) {
	for _, spec := range []BlockSpec{{}, {Placement: backend.GPUOnly}} {
		inHeap(t, spec, func(r *heapRig) {
			kept, second, third := r.take(largeBytes), r.take(largeBytes), r.take(largeBytes)
			copy(third.Bytes(), "secret")
			r.free(third)
			r.free(second)
			a, b, c, d := r.take(largeBytes), r.take(largeBytes), r.take(largeBytes), r.take(largeBytes)
			r.Is("3 2 1", a.Offset/largeSlot, b.Offset/largeSlot, c.Offset/largeSlot)
			r.Is("true false", c.Block == kept.Block, d.Block == kept.Block)
			if spec.Placement != backend.GPUOnly {
				r.Is("0", b.Bytes()[0])
			}
		})
	}
}

func TestAnExposedSlotIsReusedOnlyOnceItsSliceLeadsNowhere(t *testing.T) {
	inHeap(t, BlockSpec{}, func(r *heapRig) {
		neighbour, stale := r.slabWithDeadSlot()
		mem, inUse := fakeOf(neighbour.Block), neighbour.Expose()
		next := r.take(largeBytes)
		r.Is("true 1", next.Block == neighbour.Block, next.Offset/largeSlot)
		r.Is("false true true", mem.Reaches(stale), mem.Reaches(inUse), mem.Reaches(next.Bytes()))
		r.free(neighbour)
		r.Is("false", mem.Reaches(inUse))
	})
}

func TestADeadSlotStaysDeadBesideALiveOneInItsPage(t *testing.T) {
	const size, slot = Align, 2 * Align
	inHeap(t, BlockSpec{}, func(r *heapRig) {
		kept := r.take(size)
		for range minSlabBytes/slot - 1 {
			region := r.take(size)
			region.Expose()
			r.free(region)
		}
		for range (minSlabBytes - pageBytes) / slot {
			region := r.take(size)
			r.Is("true true", region.Block == kept.Block, region.Offset >= pageBytes)
		}
		r.Is("false", r.take(size).Block == kept.Block)
	})
}

func TestADeadSlotStaysDeadIfItsSlabCannotBeRenewed(t *testing.T) {
	for _, request := range []fake.Request{fake.MapView, fake.Revoke} {
		inHeap(t, BlockSpec{}, func(r *heapRig) {
			neighbour, _ := r.slabWithDeadSlot()
			r.FailNext(request, 1, fake.ErrBroken)
			r.Want(errorOf(r.heap.Allocate(r.Call(), Request{Size: largeBytes})), errs.Resource, "making room")
			r.Is("false", r.take(largeBytes).Block == neighbour.Block)
		})
	}
}

func TestRenewalsAreBoundedByTheSlotsInOldViews(t *testing.T) {
	// A renewal leaves the slab's three live slots in the old view.
	for others, renewed := range map[int64]string{maxStragglers - 3: "true", maxStragglers - 2: "false"} {
		inHeap(t, BlockSpec{}, func(r *heapRig) {
			stragglers.Add(others)
			defer stragglers.Add(-others)
			neighbour, _ := r.slabWithDeadSlot()
			r.Is(renewed, r.take(largeBytes).Block == neighbour.Block)
		})
	}
}

func TestASlabShrinksToTheMemoryThatIsLeft(t *testing.T) {
	inHeap(t, BlockSpec{}, func(r *heapRig) {
		r.Capacity = largeSlot
		r.Is("true", r.take(largeBytes).Block.Size == largeSlot)
		r.Want(errorOf(r.heap.Allocate(r.Call(), Request{Size: largeBytes})), errs.InsufficientMemory)
	})
}

func TestAReusedSlotIsGivenBackIfItsFlushFails(t *testing.T) {
	inHeap(t, BlockSpec{GPUCached: true}, func(r *heapRig) {
		for range 3 {
			r.take(largeBytes)
		}
		last := r.take(largeBytes)
		offset, block := last.Offset, last.Block
		r.free(last)
		r.FailNext(fake.FlushL2, 1, fake.ErrBroken)
		request := Request{Size: largeBytes, Kind: tools.Buffer}
		if _, err := r.heap.Allocate(r.Call(), request); !errors.Is(err, fake.ErrBroken) {
			t.Errorf("got %v, want the flush's error", err)
		}
		again := must(r.heap.Allocate(r.Call(), request))
		r.Is("true true", again.Block == block, again.Offset == offset)
		r.free(&again)
	})
}

func TestAHeapTriesOnlyOnceWhenASmallerSlabCouldNotHelp(t *testing.T) {
	inHeap(t, BlockSpec{}, func(r *heapRig) {
		// There is plenty of room, so the backend must lack something else.
		r.Fail(fake.CreateMemory, errs.New(errs.InsufficientMemory, "no handles"))
		for _, dedicated := range []bool{false, true} {
			r.Want(errorOf(r.heap.Allocate(r.Call(), Request{Size: 1, Dedicated: dedicated})), errs.InsufficientMemory, "no handles")
		}
		r.Fail(fake.CreateMemory, nil)
		r.FailNext(fake.MapView, 1, fake.ErrBroken)
		r.Want(errorOf(r.heap.Allocate(r.Call(), Request{Size: 1})), errs.Resource, "broken")
		r.Is("3 0", r.Count(fake.CreateMemory), r.Allocated())
	})
}
