package memory

import (
	"container/list"
	"errors"
	"fmt"
	"math/bits"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/lockorder"
	"github.com/nvrm-go/nvrm/internal/tools"
)

const (
	// Align is the alignment of carved memory, and the least gap after it.
	Align = 256
	// maxCarved is the largest size that is carved. Anything larger is worth
	// its own descriptor.
	maxCarved = 512 << 10
	// Slots have 2, 3, 4, 6, 8, 12, ... times Align bytes.
	sizeClasses = 22

	// A new slab is as large as its class's live slots together, within these bounds.
	minSlabBytes = 256 << 10
	minSlabSlots = 4
	maxSlabBytes = 32 << 20
)

// Heap carves small regions from slabs. A slab has slots of one size, so every
// step takes constant time. A freed slot is reused only when no fresh one is
// left, and then oldest first, so that a stale GPU pointer finds nobody's data
// for as long as possible.
//
// A slot that the application had a slice of is not reused while that slice
// still leads to it: the slot is "dead". A slab with no live slot is freed, dead
// slots and all. So that a few long-lived buffers cannot keep many dead slots
// for ever, a slab can also get a new view: it is mapped again at other CPU
// addresses, and the old view's pages are revoked as soon as no live slot lies
// in them. A dead slot whose old pages are all revoked can be used again.
type Heap struct {
	space *Space
	spec  BlockSpec

	mu      lockorder.Heap
	classes [sizeClasses]sizeClass
	// spare is the one empty slab that is kept, so that making and closing a
	// buffer in a loop makes few system calls.
	spare *slab
}

type sizeClass struct {
	_ [0]func() // saves firmware a function for ==
	// available lists the slabs with a slot to give, and renewable those with
	// enough newly dead slots to be worth a new view.
	available, renewable list.List
	liveSlots            int
}

// NewHeap returns an empty heap. Only the placement and caching of spec matter.
func NewHeap(space *Space, spec BlockSpec) *Heap { return &Heap{space: space, spec: spec} }

// classOf returns the smallest class whose slots hold size bytes and a gap.
func classOf(size int) (index, slotBytes int) {
	units := (size+Align-1)/Align + 1
	power := bits.Len(uint(units - 1))
	if power >= 2 && units <= 3<<(power-2) {
		return 2*power - 3, 3 << (power - 2) * Align
	}
	return 2*power - 2, 1 << power * Align
}

// Request describes a region that is asked of a heap.
type Request struct {
	Size int
	// Dedicated asks for a block of its own.
	Dedicated bool
	Kind      tools.RangeKind
	Label     string
}

// Allocate returns a zeroed region.
func (h *Heap) Allocate(call *entry.Call, request Request) (Region, error) {
	if request.Dedicated || request.Size > maxCarved {
		spec := h.spec
		spec.Kind, spec.Label = request.Kind, request.Label
		b, err := h.space.Allocate(call, request.Size, spec)
		if err != nil {
			return Region{}, err
		}
		return Whole(b), nil
	}
	r, err := h.carve(call, request.Size)
	if err != nil {
		failure := errs.From(err)
		failure.Detail = fmt.Sprintf("making room for a size of %d: %s", request.Size, failure.Detail)
		return Region{}, failure
	}
	r.lease.kind = request.Kind
	if err := h.zero(call, &r); err != nil {
		return Region{}, errs.First(err, r.Free(call))
	}
	h.space.Device.Lib().Announce(tools.Range{
		Extent: r.Extent(), Kind: request.Kind, Label: request.Label, GPUOnly: h.spec.Placement == backend.GPUOnly,
	})
	return r, nil
}

// inVideoMemory reports whether the heap's slabs are out of the CPU's sight.
func (h *Heap) inVideoMemory() bool {
	return h.spec.Placement == backend.GPUOnly && h.space.Device.Info.VideoBytes > 0
}

// zero clears a slot that has just been taken.
func (h *Heap) zero(call *entry.Call, r *Region) error {
	switch {
	case !r.lease.reused:
	case h.inVideoMemory():
		return r.writeVideo(call, nil)
	case h.spec.GPUCached && r.lease.kind == tools.Buffer:
		// L2 may hold the earlier owner's writes, which would land after the zeros.
		if err := h.space.Device.Backend.FlushL2(call.Backend()); err != nil {
			return err
		}
	}
	clear(r.bytes)
	return nil
}

// carve takes a slot. The backend is never asked anything under h.mu, since a
// resource manager may be slow to answer.
func (h *Heap) carve(call *entry.Call, size int) (Region, error) {
	index, slotBytes := classOf(size)
	class := &h.classes[index]
	for {
		r, renewable, liveSlots := h.takeSlot(call, class, size)
		switch {
		case r.Block != nil:
			return r, nil
		case renewable == nil:
			return h.carveNewSlab(call, class, size, slotBytes, liveSlots)
		}
		if err := h.renew(call, renewable); err != nil {
			return Region{}, err
		}
	}
}

// takeSlot returns a slot, or else a slab that the caller must renew, if any.
func (h *Heap) takeSlot(call *entry.Call, class *sizeClass, size int) (_ Region, renewable *slab, liveSlots int) {
	h.mu.Lock(&call.Held)
	defer h.mu.Unlock(&call.Held)
	if first := class.available.Front(); first != nil {
		return first.Value.(*slab).take(size), nil, 0
	}
	if first := class.renewable.Front(); first != nil && first.Value.(*slab).beginRenewal() {
		return Region{}, first.Value.(*slab), 0
	}
	return Region{}, nil, class.liveSlots
}

func (h *Heap) carveNewSlab(call *entry.Call, class *sizeClass, size, slotBytes, liveSlots int) (Region, error) {
	slots := max(min(max(liveSlots*slotBytes, minSlabBytes), maxSlabBytes)/slotBytes, minSlabSlots)
	s, err := h.newSlab(call, class, slots, slotBytes)
	// A slab's other slots are spare memory too, so make do with fewer.
	for errors.Is(err, errs.InsufficientMemory) && h.mayShrink(call, slots, slotBytes) {
		slots = max(slots/4, 1)
		s, err = h.newSlab(call, class, slots, slotBytes)
	}
	if err != nil {
		return Region{}, err
	}
	h.mu.Lock(&call.Held)
	defer h.mu.Unlock(&call.Held)
	s.whenAvailable = class.available.PushFront(s)
	return s.take(size), nil
}

// mayShrink reports whether it is worth trying a smaller slab than one that failed.
// It is not worth it to fit the smallest slab into what is left of a quota.
func (h *Heap) mayShrink(call *entry.Call, slots, slotBytes int) bool {
	spec := backend.MemorySpec{Size: slots * slotBytes}
	if h.inVideoMemory() {
		spec.Placement = backend.GPUOnly
	}
	return slots > 1 && (spec.Size > minSlabBytes || !call.Scope.Remote) && mayLackRoom(call, h.space.Device, spec)
}

func (h *Heap) newSlab(call *entry.Call, class *sizeClass, slots, slotBytes int) (*slab, error) {
	spec := h.spec
	spec.Kind = tools.Pool
	if !h.inVideoMemory() {
		// The CPU zeroes the slots, so it maps even a slab that the application cannot reach.
		spec.Placement = backend.SystemCached
	}
	b, err := h.space.Allocate(call, fatal.Mul(slots, slotBytes), spec)
	if err != nil {
		return nil, err
	}
	s := &slab{heap: h, class: class, block: b, slotBytes: slotBytes, slots: slots}
	if s.view, err = newView(call, b); err != nil {
		return nil, errs.First(err, b.Free(call))
	}
	return s, nil
}

// renew follows beginRenewal, and gives the slab its new view.
func (h *Heap) renew(call *entry.Call, s *slab) error {
	next, err := newView(call, s.block)
	unused, switchErr := func() (*slab, error) {
		h.mu.Lock(&call.Held)
		defer h.mu.Unlock(&call.Held)
		err := s.endRenewal(call, next)
		return h.settle(s), err
	}()
	return errs.First(err, switchErr, unused.free(call))
}

func (h *Heap) free(call *entry.Call, r *Region) error {
	h.space.Device.Lib().Announce(tools.Range{Extent: r.Extent(), Kind: r.lease.kind, Closed: true})
	unused, err := func() (*slab, error) {
		h.mu.Lock(&call.Held)
		defer h.mu.Unlock(&call.Held)
		err := r.lease.slab.giveBack(call, r)
		return h.settle(r.lease.slab), err
	}()
	return errs.First(err, unused.free(call))
}

// settle keeps s as the spare if it has become empty and is worth it. It returns
// the slab that the caller must free, if any. The caller holds h.mu.
func (h *Heap) settle(s *slab) (unused *slab) {
	if s.users > 0 {
		return nil
	}
	unused = s
	if s.whenAvailable != nil && s.block.Size <= minSlabBytes {
		unused, h.spare = h.spare, s
	}
	unused.unlist()
	return unused
}

// DropSpare frees the empty slab that the heap keeps, and reports whether there
// was one. A heap with no region in use then holds nothing.
func (h *Heap) DropSpare(call *entry.Call) (bool, error) {
	h.mu.Lock(&call.Held)
	spare := h.spare
	h.spare = nil
	spare.unlist()
	h.mu.Unlock(&call.Held)
	return spare != nil, spare.free(call)
}
