package exec

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

const (
	lineBytes    = 64
	linesPerPage = 64
	pageBytes    = lineBytes * linesPerPage
	// maxSparePages bounds what a History keeps from one launch for the next, to about 40 MiB.
	maxSparePages = 1 << 13
	// recentPages is how many pages can be found with no lock, if they lie side by side.
	recentPages = 1 << 14
	// scatteredPieces is how many an access has before it pays to fetch their lines all at once.
	scatteredPieces = 8
	// recordsAhead is how far past its last record a page prefetches room.
	recordsAhead = 4
)

// History is what the blocks of one launch have done to global memory, for finding races between their threads. All the
// launch's workers share one. The zero value is ready. It grows with the bytes that are touched, and not with time.
type History struct {
	recent *[recentPages]atomic.Pointer[historyPage] // by the low bits of their numbers
	long   atomic.Bool                               // the launch has made so many loads that those of its inputs are no longer recorded
	_      [64]byte                                  // Every worker reads those all the time, so they share no cache line with the lock.

	mu      sync.Mutex // it may be taken under a page's
	pages   map[uint64]*historyPage
	used    []*historyPage
	spare   []*historyPage
	fenced  map[uint32]uint32 // for each block, the time of its latest fence that reaches other blocks
	workers []*Worker

	mappings []*mappingUse // the capacity holds spare ones
}

// mappingUse is what a launch has done to one mapping.
type mappingUse struct {
	base, size         uint64
	stored, passedOver atomic.Bool
}

type historyPage struct {
	pageHeader
	lines [linesPerPage]line
}

type pageHeader struct {
	mu        sync.Mutex
	number    uint64
	contended bool     // workers have met here, so each lets go of it at once
	free      uint32   // the first of a list of unused records
	records   []record // the first stands for none
}

// line has a bit for each byte in each of its sets. They let most accesses pass without a look at the records.
type line struct {
	stored, updated uint64 // by a plain store, and since then by an atomic or volatile one
	loaded, twice   uint64 // since the latest plain store, by one warp and by a second
	latest          uint32 // the first of its list of records
}

// record is what some neighbouring lanes of one instruction did to a line.
type record struct {
	bytes               uint64 // those that no later store has covered
	next                uint32
	block, time, offset uint32
	thread              uint16 // the first
	start               int16  // of its access, from the start of the line
	stride              uint8  // from there to the next thread's; zero if there is none, or the threads do not keep step
	deed                deed
}

type deed uint8

const (
	fetched deed = iota
	stored
	storedAlike // by several threads, all with the same value
	updated     // by an atomic or a volatile store
)

// threadAt returns the thread that touched a byte of the line.
func (r *record) threadAt(at int) uint16 {
	if r.stride == 0 {
		return r.thread
	}
	return r.thread + uint16((at-int(r.start))/int(r.stride))
}

// Reset forgets a launch. No worker may be bound to it any more.
func (h *History) Reset() {
	for _, page := range h.used {
		delete(h.pages, page.number)
		h.recent[page.number%recentPages].Store(nil)
	}
	h.spare = append(h.spare, h.used[:min(len(h.used), maxSparePages-len(h.spare))]...)
	clear(h.used)
	h.used, h.workers, h.mappings = h.used[:0], h.workers[:0], h.mappings[:0]
	h.long.Store(false)
	clear(h.fenced)
}

func (h *History) join(w *Worker) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pages == nil {
		h.pages, h.fenced = map[uint64]*historyPage{}, map[uint32]uint32{}
		h.recent = new([recentPages]atomic.Pointer[historyPage])
	}
	h.workers = append(h.workers, w)
}

// isScattered reports whether an access has many pieces, which seem to lie in many pages.
func isScattered(pieces []sm.Piece) bool {
	const near = scatteredPieces * pageBytes // on either side of the first
	return len(pieces) >= scatteredPieces && pieces[len(pieces)-1].Offset+near > 2*near
}

// prefetch starts to bring in what an access needs. Taken one by one, each under its lock, the misses would not overlap.
func (h *History) prefetch(a *sm.Access) {
	for i := range a.Pieces {
		address := a.First + a.Pieces[i].Offset
		if page := h.recent[address/pageBytes%recentPages].Load(); page != nil {
			vec.Prefetch(&page.pageHeader)
			vec.Prefetch(&page.lines[address/lineBytes%linesPerPage])
		}
	}
}

func (h *History) page(number uint64) *historyPage {
	slot := &h.recent[number%recentPages]
	page := slot.Load()
	if page == nil || page.number != number {
		page = h.findPage(number)
		slot.Store(page)
	}
	return page
}

func (h *History) findPage(number uint64) *historyPage {
	h.mu.Lock()
	defer h.mu.Unlock()
	page := h.pages[number]
	if page != nil {
		return page
	}
	if last := len(h.spare) - 1; last >= 0 {
		page, h.spare[last], h.spare = h.spare[last], nil, h.spare[:last]
		clear(page.lines[:])
	} else {
		page = &historyPage{pageHeader: pageHeader{records: make([]record, 1, 1+linesPerPage)}}
	}
	page.number, page.contended, page.free, page.records = number, false, 0, page.records[:1]
	h.pages[number], h.used = page, append(h.used, page)
	return page
}

func (h *History) mapping(base, size uint64) *mappingUse {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.mappings {
		if m.base == base && m.size == size {
			return m
		}
	}
	n := len(h.mappings)
	h.mappings = slices.Grow(h.mappings, 1)[:n+1]
	if h.mappings[n] == nil {
		h.mappings[n] = new(mappingUse)
	}
	*h.mappings[n] = mappingUse{base: base, size: size}
	return h.mappings[n]
}

func (h *History) noteFence(block, time uint32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fenced[block] = time
}

func (h *History) latestFence(block uint32) uint32 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fenced[block]
}

// isRunning reports whether a block is executing on some goroutine, and so may not have made a store that it has recorded.
func (h *History) isRunning(block uint32) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.workers {
		if w.global.running.Load() == uint64(block)+1 {
			return true
		}
	}
	return false
}

// add puts a copy of r, for some bytes, at the head of a line's list.
func (p *historyPage) add(l *line, r *record, bytes uint64) {
	i := p.free
	if i != 0 {
		p.free = p.records[i].next
	} else {
		i = uint32(len(p.records))
		p.records = append(p.records, record{})
		if ahead := int(i) + recordsAhead; ahead < cap(p.records) && i%2 == 0 { // two share a cache line
			vec.Prefetch(&p.records[:ahead+1][ahead])
		}
	}
	added := &p.records[i]
	added.block, added.time, added.offset = r.block, r.time, r.offset // not as a whole; see noteGlobal
	added.thread, added.start, added.stride, added.deed = r.thread, r.start, r.stride, r.deed
	added.bytes, added.next, l.latest = bytes, l.latest, i
}

// forget drops what is known of some bytes of a line.
func (p *historyPage) forget(l *line, bytes uint64) {
	l.updated, l.loaded, l.twice = l.updated&^bytes, l.loaded&^bytes, l.twice&^bytes
	for link := &l.latest; *link != 0; {
		i, r := *link, &p.records[*link]
		if r.bytes &^= bytes; r.bytes == 0 {
			*link, r.next, p.free = r.next, p.free, i
		} else {
			link = &r.next
		}
	}
}
