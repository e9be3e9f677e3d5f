package memory

import (
	"container/list"
	"os"
	"slices"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// slab is a block that is cut into slots of one size. Its heap's lock guards it.
type slab struct {
	heap             *Heap
	class            *sizeClass
	block            *Block
	slotBytes, slots int

	// view is the CPU mapping through which new slots are given out.
	view *view
	// users counts the live slots, and a renewal in progress.
	users int
	// touched is how many slots have ever been given out.
	touched int
	// reusable holds the offsets of freed slots, oldest first.
	reusable []int
	dead     []deadSlot
	// newlyDead counts the slots that have died since the last renewal.
	newlyDead int

	// These are the slab's places in its class's lists, or nil.
	whenAvailable, whenRenewable *list.Element
}

// deadSlot is a freed slot that a stale slice may still reach through a view.
type deadSlot struct {
	view         *view
	offset, size int
}

func (s *slab) take(size int) Region {
	offset, fresh := s.touched*s.slotBytes, s.touched < s.slots
	if fresh {
		s.touched++
	} else {
		offset, s.reusable = s.reusable[0], s.reusable[1:]
	}
	if s.touched == s.slots && len(s.reusable) == 0 {
		leaveList(&s.class.available, &s.whenAvailable)
	}
	s.use()
	s.class.liveSlots++
	return Region{
		Block: s.block, Offset: offset, Size: size, bytes: s.view.take(offset, size),
		lease: &lease{slab: s, view: s.view, reused: !fresh},
	}
}

func (s *slab) use() {
	s.users++
	if s.heap.spare == s {
		s.heap.spare = nil
	}
}

func (s *slab) giveBack(call *entry.Call, r *Region) error {
	s.users--
	s.class.liveSlots--
	if r.Exposed() {
		s.bury(deadSlot{r.lease.view, r.Offset, r.Size})
	} else {
		s.offer(r.Offset)
	}
	return r.lease.view.giveBack(call, r.Offset, r.Size)
}

func (s *slab) offer(offset int) {
	s.reusable = append(s.reusable, offset)
	if s.whenAvailable == nil {
		s.whenAvailable = s.class.available.PushBack(s)
	}
}

// bury notes a dead slot. A renewal costs as much as the slab has pages and dead
// slots, so it waits until a quarter of the slots have died.
func (s *slab) bury(slot deadSlot) {
	s.dead = append(s.dead, slot)
	s.newlyDead++
	if s.whenRenewable == nil && s.newlyDead >= s.slots/4 {
		s.whenRenewable = s.class.renewable.PushBack(s)
	}
}

// maxStragglers bounds the live slots of the whole process that lie in old views.
// Each can split a mapping in two, and Linux allows a process 65,530 mappings.
// Past the bound slabs are not renewed, and are freed only once they are empty.
const maxStragglers = 4096

var stragglers atomic.Int64

// beginRenewal reports whether s may have a new view. If so, s stays until endRenewal.
func (s *slab) beginRenewal() bool {
	if stragglers.Load()+int64(s.users) > maxStragglers {
		return false
	}
	leaveList(&s.class.renewable, &s.whenRenewable)
	s.newlyDead = 0
	s.use()
	return true
}

// endRenewal switches to the next view, unless that is nil, and offers the dead
// slots that nothing can reach any more.
func (s *slab) endRenewal(call *entry.Call, next *view) error {
	s.users--
	if next == nil {
		return nil
	}
	old := s.view
	s.view = next
	err := old.retire(call)
	s.dead = slices.DeleteFunc(s.dead, func(slot deadSlot) bool {
		revoked := slot.view.revoked(slot.offset, slot.size)
		if revoked {
			s.offer(slot.offset)
		}
		return revoked
	})
	return err
}

// unlist takes s, which may be nil, out of its class.
func (s *slab) unlist() {
	if s != nil {
		leaveList(&s.class.available, &s.whenAvailable)
		leaveList(&s.class.renewable, &s.whenRenewable)
	}
}

func leaveList(l *list.List, place **list.Element) {
	if *place != nil {
		l.Remove(*place)
		*place = nil
	}
}

// free releases a slab that is empty and unlisted. It does nothing to nil.
func (s *slab) free(call *entry.Call) error {
	if s == nil {
		return nil
	}
	err := s.view.retire(call)
	s.dead, s.reusable = nil, nil
	return errs.First(err, s.block.Free(call))
}

// view is one CPU mapping of a slab. Once it is retired, each of its pages is
// revoked as soon as no live slot lies there. A slab in video memory has the nil
// view, which gives no bytes.
type view struct {
	block *Block
	bytes []byte
	// users counts, for each page, the live slots that were given out through it.
	users     []int16
	liveSlots int
	retired   bool
	// damaged is set if a page could not be revoked.
	damaged bool
}

var pageBytes = os.Getpagesize()

func newView(call *entry.Call, b *Block) (*view, error) {
	if b.Bytes == nil {
		return nil, nil
	}
	bytes, err := b.Backend.MapView(call.Backend())
	if err != nil {
		return nil, err
	}
	return &view{block: b, bytes: bytes, users: make([]int16, (len(bytes)+pageBytes-1)/pageBytes)}, nil
}

// pagesOf returns the range of pages that holds some bytes.
func pagesOf(offset, size int) (first, end int) {
	return offset / pageBytes, (offset+size-1)/pageBytes + 1
}

func (v *view) take(offset, size int) []byte {
	if v == nil {
		return nil
	}
	v.count(offset, size, +1)
	return v.bytes[offset : offset+size : offset+size]
}

func (v *view) count(offset, size int, change int16) {
	v.liveSlots += int(change)
	for page, end := pagesOf(offset, size); page < end; page++ {
		v.users[page] += change
	}
}

func (v *view) giveBack(call *entry.Call, offset, size int) error {
	if v == nil {
		return nil
	}
	v.count(offset, size, -1)
	if !v.retired {
		return nil
	}
	stragglers.Add(-1)
	first, end := pagesOf(offset, size)
	return v.revokeUnused(call, first, end)
}

func (v *view) retire(call *entry.Call) error {
	if v == nil {
		return nil
	}
	v.retired = true
	stragglers.Add(int64(v.liveSlots))
	return v.revokeUnused(call, 0, len(v.users))
}

// revokeUnused revokes each run of pages from first to end that has no user.
func (v *view) revokeUnused(call *entry.Call, first, end int) (err error) {
	for page := first; page < end; page++ {
		start := page
		for page < end && v.users[page] == 0 {
			page++
		}
		if page > start {
			pages := v.bytes[start*pageBytes : min(page*pageBytes, len(v.bytes))]
			err = errs.First(err, v.block.Backend.Revoke(call.Backend(), pages))
		}
	}
	v.damaged = v.damaged || err != nil
	return err
}

// revoked reports whether no byte of a range can be reached any more through v, which is retired.
func (v *view) revoked(offset, size int) bool {
	first, end := pagesOf(offset, size)
	return !v.damaged && slices.Max(v.users[first:end]) == 0
}
