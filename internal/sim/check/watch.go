package check

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/nvrm-go/nvrm/internal/tools"
)

// The CPU's stores cannot be seen, so a buffer that it can write is compared with a copy: when an operation that uses
// it is queued, when the GPU first touches a page, and when a completion is seen. Comparing is paid for from a budget
// of bytes, to which each operation and each page of work adds. That keeps many small operations on a large buffer
// cheap. When the budget has run out, an operation is not watched, which is a lapse.
const (
	maxWatchedBytes = 256 << 20
	maxBudget       = 1 << 30
	operationBudget = 32 << 10
	kernelBudget    = 4 * pageBytes // for each page touched
	copyBudget      = 3 * pageBytes // so a copy of whole buffers pays for being watched
)

// watch is a buffer's part in that.
type watch struct {
	exposed  bool   // the program has a slice of it, or it is shared
	shared   bool   // it has been imported or exported
	withheld int    // its pages with withheld results
	expected []byte // the copy, with the GPU's own writes
	scanned  uint64 // the CPU's tick when expected was last right
	listed   bool   // in Checker.watched
	user     *Track // of the latest operation that uses it; nil for any
	used     uint64 // that operation's tick
}

// Expose is told that the program has been given a slice of some memory.
func (c *Checker) Expose(e tools.Extent) {
	c.engines.Lock()
	defer c.engines.Unlock()
	if m := c.byID[e.Memory]; m != nil && m.at(e.Offset) == nil {
		m.exposed = true
	}
	if b := c.bufferAt(e); b != nil && c.expose(b) {
		c.withholdEarlier(b)
	}
}

// Share is told that a buffer has been imported or exported. Anyone may have a mapping of it from then on.
func (c *Checker) Share(e tools.Extent) {
	c.engines.Lock()
	defer c.engines.Unlock()
	if b := c.bufferAt(e); b != nil {
		b.shared = true
		c.releaseResults(func(r *result) bool { return r.buffer == b })
		c.expose(b)
	}
}

// expose reports whether that is news.
func (c *Checker) expose(b *buffer) bool {
	if b.exposed {
		return false
	}
	b.exposed = true
	c.exposed.Add(1)
	c.mu.Lock()
	b.used = c.seen[0]
	busy := c.inUse(b)
	c.mu.Unlock()
	if busy {
		c.startWatching(b, nil, b.used)
	}
	return true
}

func (c *Checker) unwatch(b *buffer) {
	if b.withheld > 0 {
		c.releaseResults(func(r *result) bool { return r.buffer == b })
	}
	if b.exposed {
		c.exposed.Add(-1)
	}
	if b.listed {
		c.watched = slices.DeleteFunc(c.watched, func(other *buffer) bool { return other == b })
	}
	b.watch = watch{}
	c.dirty = slices.DeleteFunc(c.dirty, func(d dirtyLine) bool { return d.buffer == b })
}

func (c *Checker) watchUses(uses []tools.Use, t *Track, tick uint64) {
	c.addBudget(operationBudget)
	for _, use := range uses {
		if b := c.bufferAt(use.Extent); b != nil && b.exposed {
			c.startWatching(b, t, tick)
		}
	}
}

func (c *Checker) addBudget(bytes int) { c.budget = min(c.budget+int64(bytes), maxBudget) }

// spend pays for one comparison of b, if there is budget for so many.
func (c *Checker) spend(b *buffer, times int64) bool {
	const overhead = 256
	cost := int64(b.high-b.low) + overhead
	if cost > maxWatchedBytes+overhead {
		c.lapse(lapseSize)
		return false
	}
	if c.budget < times*cost {
		c.lapse(lapseBudget)
		return false
	}
	c.budget -= cost
	return true
}

// startWatching brings b's copy up to date. That is of use only if there is budget to compare it once more.
func (c *Checker) startWatching(b *buffer, t *Track, tick uint64) {
	if b.scanned == tick || !c.spend(b, 2) {
		return
	}
	if b.listed && b.expected != nil {
		c.scanAll(b)
	} else {
		if b.expected == nil {
			b.expected = make([]byte, b.high-b.low)
		}
		c.comparer.run(b.memory.Bytes[b.low:b.high], b.expected, true)
	}
	if !b.listed {
		c.watched = append(c.watched, b)
	}
	b.scanned, b.listed, b.user, b.used = tick, true, t, tick
	c.needsReview.Store(true)
}

func (c *Checker) scanWatched() {
	for _, b := range c.watched {
		if b.expected != nil && c.spend(b, 1) {
			c.scanAll(b)
		}
	}
}

// inUse reports whether the CPU has yet to see the end of the last operation that may use b. The caller holds mu.
func (c *Checker) inUse(b *buffer) bool {
	pending := func(t *Track) bool { return t.open && t.seenTick() < min(b.used, t.lastTick) }
	if b.user != nil {
		return pending(b.user)
	}
	return slices.ContainsFunc(c.tracks[1:], pending)
}

// retireWatched stops watching the buffers whose work the CPU has seen finish.
func (c *Checker) retireWatched() {
	c.watched = slices.DeleteFunc(c.watched, func(b *buffer) bool {
		b.listed = b.withheld > 0 || c.inUse(b)
		return !b.listed
	})
}

// scanAll is scan for the whole of b.
func (c *Checker) scanAll(b *buffer) {
	for i, differs := range c.comparer.run(b.memory.Bytes[b.low:b.high], b.expected, false) {
		if low := b.low + i*partBytes; differs {
			c.scan(b, low, min(low+partBytes, b.high))
		}
	}
}

// scan looks for the CPU's changes to b between two offsets in its memory.
func (c *Checker) scan(b *buffer, low, high int) {
	for low < high {
		end := min(low-low%pageBytes+pageBytes, high)
		now, expected := b.memory.Bytes[low:end], b.expected[low-b.low:end-b.low]
		if !bytes.Equal(now, expected) {
			c.noteChange(c.page(b.memory, low), low%pageBytes, now, expected, b.scanned)
		}
		low = end
	}
}

// noteChange reports the work that has already touched the changed bytes, and leaves word for work that is yet to.
func (c *Checker) noteChange(p *page, offset int, now, expected []byte, tick uint64) {
	change := pop(&c.pools, &c.pools.visits)
	change.tick = tick
	changed := &change.bytes[writing]
	changed.addChanges(&c.pools, offset, now, expected)
	changed.runs(func(low, high int) {
		if low < high {
			copy(expected[low-offset:high-offset], now[low-offset:])
		}
	})
	for _, r := range p.results {
		changed.runs(func(low, high int) { r.bytes.remove(&c.pools, low, high) }) // The CPU's store came later.
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.keepChange(p, change)
	for _, v := range p.visits {
		// It expects the change, or was queued after it, or the CPU had waited for it.
		if v.signals || v.tick > tick || v.epoch <= c.seen.get(v.track.slot) {
			continue
		}
		for m := range modes {
			if at := v.bytes[m].common(changed); at >= 0 {
				by := v.witnessOf(at)
				f := v.findingBy(HostRace, by, v.base+uint64(at))
				f.Detail = hostRaceDetail(&v.Work, m, p.memory.locate(&f, p.offset+at)) + by.caveat()
				c.report(f)
				break
			}
		}
	}
}

// keepChange adds a change to its page, and drops those that all the work still to run was queued after. The caller
// holds mu.
func (c *Checker) keepChange(p *page, change *visit) {
	settled := c.settled()
	p.changes = slices.DeleteFunc(p.changes, func(old *visit) bool {
		if old.tick == change.tick {
			change.bytes[writing].addSet(&c.pools, &old.bytes[writing])
		} else if old.tick >= settled[0] {
			return false
		}
		c.recycle(old)
		return true
	})
	p.changes = append(p.changes, change)
}

func hostRaceDetail(w *Work, m mode, where string) string {
	return fmt.Sprintf("the CPU changed %s after queueing %s, whose %v touches it, and before waiting for it",
		where, w.name(), m)
}

// scanPage is scan for the buffers in a page, before the GPU touches it.
func (c *Checker) scanPage(p *page) {
	p.watched = false
	if len(c.watched) == 0 {
		return
	}
	for _, b := range p.buffers() {
		if b.listed && b.expected != nil {
			p.watched = true
			c.scan(b, max(b.low, p.offset), min(b.high, p.offset+pageBytes))
		}
	}
}

// takeWrites withholds what a finished visit has written, and takes it into the buffers' copies. Whole pages are left
// to c.rewrites.
func (c *Checker) takeWrites(v *visit, written *copyUpdater) {
	p, bytes := v.page, &v.bytes[writing]
	if p.watched && p.rewritten != c.slice && bytes.bits == nil && bytes.high-bytes.low == pageBytes {
		if all := p.buffers(); len(all) == 1 && all[0].covers(p) && all[0].listed && all[0].expected != nil {
			page := rewrite{expected: all[0].expected[p.offset-all[0].low:][:pageBytes], now: p.data()}
			if r, made := c.addResult(all[0], v); made {
				page.old = r.other
			}
			p.rewritten, c.rewrites.pages = c.slice, append(c.rewrites.pages, page)
			return
		}
	}
	c.withhold(v)
	if p.rewritten != c.slice {
		written.add(p, bytes)
		written.add(p, &v.bytes[updating])
	}
}

func (b *buffer) covers(p *page) bool { return b.low <= p.offset && p.offset+pageBytes <= b.high }

// copyUpdater takes what the GPU wrote into the buffers' copies, so that it is not blamed on the CPU. It joins runs
// that adjoin, since long ones move faster.
type copyUpdater struct {
	buffer    *buffer
	low, high int // in its memory
}

func (m *copyUpdater) add(p *page, written *byteSet) {
	if !p.watched || written.empty() {
		return
	}
	buffers := p.buffers()
	written.runs(func(low, high int) {
		for _, b := range buffers {
			from, to := max(p.offset+low, b.low), min(p.offset+high, b.high)
			if from >= to || !b.listed || b.expected == nil {
				continue
			}
			if b != m.buffer || from != m.high {
				m.flush()
				m.buffer, m.low = b, from
			}
			m.high = to
		}
	})
}

func (m *copyUpdater) flush() {
	if b := m.buffer; b != nil {
		copy(b.expected[m.low-b.low:], b.memory.Bytes[m.low:m.high])
	}
}
