package check

import (
	"slices"
	"sync"
)

const (
	// fewVisits is how many a page keeps without asking which of them can no longer matter.
	fewVisits = 8
	// maxVisits bounds those that still can. It is enough for a separate operation on each byte.
	maxVisits = pageBytes
)

// mode is a way to touch a byte.
type mode int

const (
	reading mode = iota
	writing
	updating // with an atomic
	modes
)

func (m mode) String() string { return [...]string{"read", "write", "atomic"}[m] }

// conflicts is false for two reads, and for two atomics.
func (m mode) conflicts(other mode) bool { return m != other || m == writing }

// visit is the bytes of one page that one launch or transfer touched, or that the CPU changed. A kernel's signals
// have a visit of their own, since they do not race with the CPU.
type visit struct {
	// What each access needs comes first, to share cache lines.
	base        uint64         // the GPU address of the page
	mayConflict [modes]bool    // an access in this mode must be compared with the page's past
	intoL1      [l1Caches]bool // it has read the page through that cache
	signals     bool           // as sm.Access.Signals
	wanted      int            // how many witnesses to keep
	witnesses   []witness
	bytes       [modes]byteSet

	Work             // without a track for the CPU
	epoch uint64     // of the track
	tick  uint64     // of the operation; for the CPU, of the last operation that was queued before the change
	room  [2]witness // for the first witnesses

	// While the visit is being made:
	page      *page
	source    *page          // that a transfer seems to have copied it from, or nil
	cacheable bool           // in L2, and the CPU may touch the same bytes
	unordered []*visit       // the page's visits that do not come before this one
	oldInL1   [l1Caches]bool // an earlier launch has read the page since that cache was invalidated
}

// page is the past of pageBytes of memory.
type page struct {
	memory  *memory
	offset  int
	visits  []*visit // by the GPU, oldest first
	changes []*visit // by the CPU, oldest first
	caches  cachedPage
	results []*result // that are withheld, one for each buffer

	rewritten uint64 // the latest slice that has put it in Checker.rewrites

	mu       sync.Mutex // for the first probe of a slice, which brings the page up to date
	prepared uint64     // the slice for which that was last done
	watched  bool       // it has bytes of a watched buffer
}

// page returns the page that holds an offset. Several probes may ask at once.
func (c *Checker) page(m *memory, offset int) *page {
	c.pools.mu.Lock()
	defer c.pools.mu.Unlock()
	if m.pages == nil {
		m.pages = make([]*page, (len(m.Bytes)+pageBytes-1)/pageBytes)
	}
	p := m.pages[offset/pageBytes]
	if p == nil {
		p = &page{memory: m, offset: offset - offset%pageBytes}
		m.pages[offset/pageBytes] = p
	}
	return p
}

func (p *page) data() []byte {
	return p.memory.Bytes[p.offset:min(p.offset+pageBytes, len(p.memory.Bytes))]
}

// buffers returns those that have bytes in the page.
func (p *page) buffers() []*buffer {
	all := p.memory.buffers[p.memory.after(p.offset):]
	n := 0
	for n < len(all) && all[n].low < p.offset+pageBytes {
		n++
	}
	return all[:n]
}

func (c *Checker) recycle(v *visit) {
	for m := range modes {
		v.bytes[m].reset(&c.pools)
	}
	clear(v.unordered)
	*v = visit{witnesses: v.witnesses[:0], unordered: v.unordered[:0]}
	push(&c.pools, &c.pools.visits, v)
}

// before reports whether the visit is ordered before w, which is running.
func (v *visit) before(w *Work) bool {
	switch v.track {
	case nil:
		return v.tick < w.track.clock[0]
	case w.track:
		return !v.place.parallel(&w.place)
	}
	return v.epoch <= w.track.clock.get(v.track.slot)
}

// supersedes reports whether anything that would race with old, which came before, also races with v.
func (v *visit) supersedes(old *visit) bool {
	if v.signals && !old.signals {
		return false
	}
	for m := range modes {
		if !old.bytes[m].within(&v.bytes[m], &v.bytes[writing]) {
			return false
		}
	}
	return true
}

// remember adds a finished visit to its page, or to the same work's visit from an earlier slice. It drops the visits
// that can no longer matter, and the oldest if there are too many.
func (c *Checker) remember(v *visit) {
	p := v.page
	i := len(p.visits) - 1
	for i >= 0 && (p.visits[i].track != v.track || p.visits[i].signals != v.signals) { // A track runs one work at a time.
		i--
	}
	if i >= 0 && p.visits[i].id == v.id {
		same := p.visits[i]
		for m := range modes {
			same.bytes[m].addSet(&c.pools, &v.bytes[m])
		}
		if p.watched {
			room := keptWitnesses - len(same.witnesses)
			same.witnesses = append(same.witnesses, v.witnesses[:min(len(v.witnesses), room)]...)
		}
		c.recycle(v)
		v = same
	} else {
		p.visits = append(p.visits, v)
	}
	var settled clock
	if len(p.visits) > fewVisits {
		c.mu.Lock()
		defer c.mu.Unlock()
		settled = c.settled()
	}
	if len(p.visits) > maxVisits {
		c.lapse(lapseVisits)
	}
	kept := p.visits[:0]
	for i, old := range p.visits {
		forgotten := i < len(p.visits)-maxVisits || old.epoch <= settled.get(old.track.slot)
		if old != v && (forgotten || old.before(&v.Work) && v.supersedes(old)) {
			c.recycle(old)
		} else {
			kept = append(kept, old)
		}
	}
	p.visits = kept
}

// forget wipes the past of a buffer's bytes, which are about to be someone else's.
func (c *Checker) forget(b *buffer) {
	for index := b.low / pageBytes; index*pageBytes < b.high && index < len(b.memory.pages); index++ {
		p := b.memory.pages[index]
		if p == nil {
			continue
		}
		low, high := max(b.low-p.offset, 0), min(b.high-p.offset, pageBytes)
		wipe := func(v *visit) bool {
			empty := true
			for m := range modes {
				v.bytes[m].remove(&c.pools, low, high)
				empty = empty && v.bytes[m].first() < 0
			}
			if empty {
				c.recycle(v)
			}
			return empty
		}
		p.visits, p.changes = slices.DeleteFunc(p.visits, wipe), slices.DeleteFunc(p.changes, wipe)
		p.caches.loaded.remove(&c.pools, low, high)
	}
}
