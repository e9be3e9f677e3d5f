package check

import (
	"fmt"
	"math/bits"

	"github.com/nvrm-go/nvrm/internal/cubin"
	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// window is a run of GPU addresses inside one mapping, one page and one buffer or gap. All accesses in it are treated
// alike, so a probe looks that up once and caches the window, much as a TLB would.
type window struct {
	low, high uint64
	slice     uint64      // for which it holds
	visit     *visit      // nil if accesses are not remembered
	plain     [modes]bool // an access in this mode needs only to be remembered
	signals   bool        // it serves the accesses with sm.Access.Signals, and no others
	noted     bool        // noteWrite has been told of a plain store to it
	memory    *memory
	offset    int             // of low in memory
	violation Kind            // what an access here is guilty of, or 0
	buffer    *buffer         // that holds it, or nil
	after     *cubin.Variable // whose padding it is, or nil
}

// visitKey tells a probe's visits apart.
type visitKey struct {
	page    *page
	signals bool
}

// reportKey keeps a loop from building the same finding again and again.
type reportKey struct {
	kind        Kind
	instruction uint64
}

// Probe checks the accesses of one thread during one slice of work. It is an sm.Checker and a ce.Watcher.
type Probe struct {
	checker *Checker
	work    *Work
	slice   uint64

	byInstruction [64][2]*window // the last that each instruction used, for its even and odd pieces
	byAddress     [512]window
	visits        map[visitKey]*visit
	order         []*visit // the same visits, as they were made
	reported      map[reportKey]bool
	unvisited     [][]byte // what a kernel may have written where no visit remembers it
	signalled     uint64   // the highest id that signal has been given
	justRead      int      // how many of the last visits a transfer's latest run of bytes made, if it read them

	access *sm.Access // nil for the copy engine
	lane   int        // of the access, while they are checked one by one

	// The lanes of the access that touch a heap are checked together, under one lock.
	inHeap    *heap
	heapLanes uint32
}

// Probe returns the probe for one thread of the next slice of w, or nil if checks are off. Commit ends the slice.
func (c *Checker) Probe(w *Work, thread int) *Probe {
	if !c.enabled {
		return nil
	}
	for len(c.probes) <= thread {
		c.probes = append(c.probes, &Probe{checker: c, visits: map[visitKey]*visit{}, reported: map[reportKey]bool{}})
	}
	p := c.probes[thread]
	p.work, p.slice = w, c.slice+1
	return p
}

// Commit makes what the probes have seen part of the past.
func (c *Checker) Commit() {
	c.slice++
	c.dropSignalled()
	for _, p := range c.probes {
		c.findStoredPointers(p)
		for _, v := range p.order {
			delete(p.visits, visitKey{v.page, v.signals})
			c.takeWrites(v)
			c.noteCached(v)
			if v.program != 0 {
				c.addBudget(kernelBudget)
			} else {
				c.addBudget(copyBudget)
			}
			c.remember(v)
		}
		if len(p.reported) > 0 {
			clear(p.reported)
		}
		clear(p.unvisited)
		p.order, p.unvisited, p.signalled, p.justRead, p.work = p.order[:0], p.unvisited[:0], 0, 0, nil
	}
	c.rewrites.run(&c.pools)
}

// Finding reports what the SM has found by itself.
func (p *Probe) Finding(f *sm.Fault) {
	if f.Kind == sm.LoadsPassedOver {
		p.checker.lapse(lapseLoads)
		return
	}
	finding := p.checker.describe(p.work, p.work.track.space, f)
	if f.Kind == sm.ConstantOutOfRange {
		p.work.function.module.padding().describeConstant(&finding)
	}
	p.checker.report(finding)
}

// Touch checks an access by the copy engine.
func (p *Probe) Touch(address, size uint64, write bool) {
	p.access = nil
	first := len(p.order)
	if !write {
		p.touch(address, address+size, reading)
		p.justRead = len(p.order) - first
		return
	}
	p.touch(address, address+size, writing)
	// A flat copy reads some pages, and then writes as many. This is only a guess, which rewrites.do tests.
	if written := p.order[first:]; len(written) == p.justRead {
		for i, v := range written {
			v.source = p.order[first-len(written)+i].page
		}
	}
	p.justRead = 0
}

func modeOf(a *sm.Access) mode {
	switch {
	case a.Atomic:
		return updating
	case a.Write:
		return writing
	}
	return reading
}

// Access checks an access by a warp.
func (p *Probe) Access(a *sm.Access) {
	m := modeOf(a)
	p.access = a
	if a.Strong && m == reading && !p.checker.observed.Load() {
		if memory := p.window(a.First).memory; memory != nil {
			memory.polled.Store(true)
		}
	}
	recent := &p.byInstruction[a.Offset/16%uint64(len(p.byInstruction))]
	maySignal := m != reading && (a.Strong || a.Atomic || a.Fenced || p.work.oneBlock)
	for i := range a.Pieces {
		piece, w := &a.Pieces[i], recent[i&1]
		address := a.First + piece.Offset
		if w == nil || !w.holds(address, p.slice, a.Signals) {
			w = p.window(address)
			recent[i&1] = w
		}
		if maySignal || m != reading && !w.noted {
			p.noteWrite(w, 0)
		}
		if !w.plain[m] || uint64(piece.Length) > w.high-address {
			p.checkPiece(w, piece, m)
			continue
		}
		// The piece lies in one window and can conflict with nothing, so it is only remembered.
		v := w.visit
		low, touched := int(address-v.base), &v.bytes[m]
		high := low + piece.Length
		v.noteRead(a)
		switch {
		case piece.Length <= 64 && touched.bits != nil:
			if !touched.bits.set(low, piece.Bytes) {
				continue // an earlier access is the witness
			}
			touched.widen(low, high)
		case piece.Solid:
			touched.add(&p.checker.pools, low, high)
		default:
			touched.useBitmap(&p.checker.pools, low, high).set(low, piece.Bytes)
		}
		if len(v.witnesses) < v.wanted {
			v.witness(a, bits.TrailingZeros32(piece.Lanes), low, high, piece.Stride)
		}
	}
	if p.heapLanes != 0 {
		p.checkHeap(p.inHeap, p.heapLanes)
		p.inHeap, p.heapLanes = nil, 0
	}
}

// checkPiece checks a piece of the present access that takes more than being remembered. It starts in w.
func (p *Probe) checkPiece(w *window, piece *sm.Piece, m mode) {
	if w.visit == nil && w.buffer != nil && w.buffer.variables != nil {
		p.checkVariable(w, piece.Lanes)
	}
	if w.visit == nil && w.buffer != nil && w.buffer.heap != nil {
		if p.inHeap != w.buffer.heap && p.heapLanes != 0 {
			p.checkHeap(p.inHeap, p.heapLanes)
			p.heapLanes = 0
		}
		p.inHeap, p.heapLanes = w.buffer.heap, p.heapLanes|piece.Lanes
	}
	if w.visit != nil || w.violation != 0 || uint64(piece.Length) > w.high-(p.access.First+piece.Offset) {
		p.touchEach(piece.Lanes, m)
	}
}

// touchEach checks some lanes of the present access one by one.
func (p *Probe) touchEach(lanes uint32, m mode) {
	for ; lanes != 0; lanes &= lanes - 1 {
		p.lane = bits.TrailingZeros32(lanes)
		address := p.access.Address(p.lane)
		p.touch(address, address+uint64(p.access.Size), m)
	}
}

func (w *window) holds(address, slice uint64, signals bool) bool {
	return w.slice == slice && w.low <= address && address < w.high && w.signals == signals
}

// touch checks and remembers a run of bytes.
func (p *Probe) touch(low, high uint64, m mode) {
	for address := low; address < high; {
		w := p.window(address)
		end := min(high, w.high)
		if m != reading {
			p.noteWrite(w, high-low)
		}
		if w.violation != 0 && !p.excused(w, address == low) && p.firstReport(w.violation) {
			f := p.finding(w.violation, address)
			where := p.locateViolation(&f, w)
			f.Detail = fmt.Sprintf("%d-byte %v at %#x by %s reaches %s", high-low, m, low, p.work.name(), where)
			p.checker.report(f)
		}
		if v := w.visit; v != nil {
			from, to := int(address-v.base), int(end-v.base)
			if v.mayConflict[m] {
				p.findConflicts(v, &byteSet{low: from, high: to}, m)
			}
			if a := p.access; a != nil {
				v.noteRead(a)
				if len(v.witnesses) < v.wanted {
					v.witness(a, p.lane, from, to, 0)
				}
			}
			v.bytes[m].add(&p.checker.pools, from, to)
		}
		if end <= address { // the last byte of the address space
			return
		}
		address = end
	}
}

// noteWrite comes before the present access, or a transfer of so many bytes, writes to the window.
func (p *Probe) noteWrite(w *window, bytes uint64) {
	a := p.access
	if w.buffer == nil {
		w.noted = true
		return
	}
	if !w.noted && w.visit == nil && a != nil {
		p.unvisited = append(p.unvisited, w.memory.around(w.offset, w.offset+int(w.high-w.low)))
	}
	w.noted = true
	switch {
	case a != nil && (a.Strong || a.Atomic || a.Fenced):
		p.signal(w.buffer, p.checker.works)
	case a != nil && p.work.oneBlock && a.Lanes&(a.Lanes-1) == 0, a == nil && bytes <= flagBytes:
		p.signal(w.buffer, p.work.id-1)
	}
}

// excused reports whether the present access may touch a window that has a violation. starts says that its first byte
// lies there.
func (p *Probe) excused(w *window, starts bool) bool {
	switch {
	case w.after != nil: // The compiler widens an access to a small variable, and it then ends in the padding.
		return !starts || p.meantVariable(w) != nil // checkVariable names the right one.
	case w.violation == OutOfBounds && w.buffer != nil: // A texture's handle can be stored, and is no address.
		return p.access == nil || p.access.Texture
	}
	return false
}

// locateViolation fills in what lies at the finding's address, and says it in words.
func (p *Probe) locateViolation(f *Finding, w *window) string {
	offset := w.offset + int(f.Address-w.low)
	switch {
	case w.after != nil:
		return w.buffer.variables.padding().locate(f, w.after, offset-w.buffer.low)
	case w.violation == OutOfBounds && w.buffer != nil:
		return w.buffer.locate(f, offset) + ", which the launch was not given" + p.checker.nearestGiven(p.work, f.Address)
	}
	return w.memory.locate(f, offset)
}

// firstReport reports whether the present instruction has yet to make a finding of this kind in this slice.
func (p *Probe) firstReport(kind Kind) bool {
	key := reportKey{kind: kind}
	if p.access != nil {
		key.instruction = p.access.Offset
	}
	known := p.reported[key]
	p.reported[key] = true
	return !known
}

func (p *Probe) finding(kind Kind, address uint64) Finding {
	var by witness
	if a := p.access; a != nil {
		by = witness{first: uint16(a.FirstThread + p.lane), offset: a.Offset, block: a.Block}
	}
	return p.work.findingBy(kind, by, address)
}

// findConflicts looks for a race or a stale cache between an access and its page's past.
func (p *Probe) findConflicts(v *visit, touched *byteSet, m mode) {
	page := v.page
	locate := func(kind Kind, at int) (Finding, string) {
		f := p.finding(kind, v.base+uint64(at))
		where := page.memory.locate(&f, page.offset+at)
		return f, where
	}
	for _, other := range v.unordered {
		for theirs := range modes {
			at := other.bytes[theirs].common(touched)
			switch {
			case at < 0 || !m.conflicts(theirs):
				continue
			case other.track == nil && p.firstReport(HostRace):
				f, where := locate(HostRace, at)
				f.Detail = hostRaceDetail(p.work, m, where)
				p.checker.report(f)
			case other.track != nil && !page.memory.polled.Load() && p.firstReport(StreamRace):
				f, where := locate(StreamRace, at)
				why := "with no event between them"
				if other.track == p.work.track {
					why = "in parallel branches of a graph"
				}
				f.Detail = fmt.Sprintf("%v of %s by %s, and %v by %s, %s", m, where, p.work.name(), theirs, other.name(), why)
				p.checker.report(f)
			}
		}
	}
	if m != reading {
		return
	}
	if at := page.caches.stale.common(touched); at >= 0 && v.cacheable && p.firstReport(StaleCache) {
		f, where := locate(StaleCache, at)
		f.Detail = fmt.Sprintf("%s read %s through a GPU-cacheable mapping; "+
			"the CPU has changed it, and L2 was not invalidated",
			p.work.name(), where)
		p.checker.report(f)
	}
	if p.access != nil && v.oldInL1[cacheOf(p.access)] && p.firstReport(StaleCache) {
		f, where := locate(StaleCache, touched.low)
		f.Detail = fmt.Sprintf("%s read %s, which an earlier launch may have left in the %s data cache: "+
			"it was not invalidated",
			p.work.name(), where, [l1Caches]string{globalL1: "global", textureL1: "texture"}[cacheOf(p.access)])
		p.checker.report(f)
	}
}

// window returns the window that holds address.
func (p *Probe) window(address uint64) *window {
	// The high bits count too, or buffers of one size would keep taking each other's places.
	index, signals := address>>12+address>>21*37, p.access != nil && p.access.Signals
	if signals {
		index += uint64(len(p.byAddress)) / 2
	}
	w := &p.byAddress[index%uint64(len(p.byAddress))]
	if w.holds(address, p.slice, signals) {
		return w
	}
	mapping, m, offset := p.checker.resolve(p.work.track.space, address)
	if m == nil { // the access is about to fault
		*w = window{low: address, high: address + 1, slice: p.slice, signals: signals}
		return w
	}
	// Narrow the page to the mapping, and then to the buffer or the gap that holds the offset.
	start := offset - offset%pageBytes
	low, high := max(start, int(mapping.Offset)), min(start+pageBytes, int(mapping.Offset+mapping.Size))
	*w = window{slice: p.slice, memory: m, signals: signals}
	var inside *buffer
	i := m.after(offset)
	switch {
	case i < len(m.buffers) && m.buffers[i].low <= offset:
		inside = m.buffers[i]
		low, high = max(low, inside.low), min(high, inside.high)
	case i < len(m.buffers):
		high = min(high, m.buffers[i].low)
	}
	if i > 0 {
		low = max(low, m.buffers[i-1].high)
	}
	if inside != nil && inside.variables != nil {
		from, to, after := inside.variables.padding().around(offset - inside.low)
		low, high, w.after = max(low, inside.low+from), inside.low+min(high-inside.low, to), after
	}
	w.low, w.high, w.offset, w.buffer = address-uint64(offset-low), address+uint64(high-offset), low, inside
	if inside != nil && !inside.touched.Load() {
		inside.touched.Store(true)
	}
	switch {
	case inside == nil && m.strict, w.after != nil:
		w.violation = OutOfBounds
	case inside != nil && inside.users == 0:
		w.violation = UseAfterFree
	case inside == nil || inside.kind != tools.Driver: // The library orders the use of its own memory itself.
		_, shared := m.sharedWithCPU(offset)
		w.visit = p.visit(visitKey{p.checker.page(m, offset), signals}, address-uint64(offset-start), mapping.Cacheable && shared)
		if inside != nil && !p.work.mayReach(inside, address-uint64(offset-inside.low)) {
			w.violation = OutOfBounds
		}
		for m := range modes {
			w.plain[m] = w.violation == 0 && !w.visit.mayConflict[m]
		}
	}
	return w
}

// visit returns the probe's visit to a page whose first byte has this GPU address.
func (p *Probe) visit(key visitKey, base uint64, cacheable bool) *visit {
	if v := p.visits[key]; v != nil && v.base == base && v.cacheable == cacheable {
		return v
	}
	c, t, page := p.checker, p.work.track, key.page
	v := pop(&c.pools, &c.pools.visits)
	v.Work, v.epoch, v.tick = *p.work, t.epoch+1, t.clock[0]
	v.page, v.base, v.cacheable, v.signals = page, base, cacheable, key.signals
	if v.witnesses == nil {
		v.witnesses = v.room[:0]
	}
	p.visits[key] = v
	p.order = append(p.order, v)

	page.mu.Lock()
	defer page.mu.Unlock()
	if page.prepared != p.slice {
		page.prepared = p.slice
		c.scanPage(page)
		c.showResults(page, p.work)
		c.findStale(page)
	}
	v.wanted = 1
	if page.watched {
		v.wanted = keptWitnesses
	}
	v.unordered = v.unordered[:0]
	for _, past := range [...][]*visit{page.visits, page.changes} {
		for _, old := range past {
			if !old.before(p.work) && (old.track != nil || !v.signals) {
				v.addUnordered(old)
			}
		}
	}
	for i, last := range page.caches.l1 {
		v.oldInL1[i] = v.program != 0 && last.contents == t.invalidated[i] && last.work != v.id
	}
	if v.oldInL1 != [l1Caches]bool{} || cacheable && !page.caches.stale.empty() {
		v.mayConflict[reading] = true
	}
	return v
}

func (v *visit) addUnordered(old *visit) {
	v.unordered = append(v.unordered, old)
	for theirs := range modes {
		for m := range modes {
			if !old.bytes[theirs].empty() && m.conflicts(theirs) {
				v.mayConflict[m] = true
			}
		}
	}
}
