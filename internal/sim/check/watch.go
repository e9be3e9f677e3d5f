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
	exposed  bool       // the program has a slice of it, or it is shared
	shared   bool       // it has been imported or exported
	withheld int        // its pages with withheld results
	expected []pageCopy // the copy, with the GPU's own writes
	due      bool       // in Checker.due
	scanned  uint64     // the CPU's tick when expected was last right
	listed   bool       // in Checker.watched
	user     *Track     // of the latest operation that uses it; nil for any
	used     uint64     // that operation's tick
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
		c.planWatching(b, b.used)
		c.startWatching(nil, b.used)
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
			c.planWatching(b, tick)
		}
	}
	c.startWatching(t, tick)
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

// planWatching makes b due to have its copy brought up to date. That is of use only if there is budget to compare it once
// more.
func (c *Checker) planWatching(b *buffer, tick uint64) {
	if b.due || b.scanned == tick || !c.spend(b, 2) {
		return
	}
	if b.expected == nil {
		b.expected = make([]pageCopy, b.pageCount())
	}
	b.due, c.due = true, append(c.due, b)
}

// startWatching watches the buffers that are due, for an operation.
func (c *Checker) startWatching(t *Track, tick uint64) {
	c.scanDue()
	for _, b := range c.due {
		if !b.listed {
			c.watched = append(c.watched, b)
		}
		b.scanned, b.listed, b.user, b.used = tick, true, t, tick
		c.needsReview.Store(true)
	}
	c.clearDue()
}

func (c *Checker) scanWatched() {
	for _, b := range c.watched {
		if b.expected != nil && c.spend(b, 1) {
			b.due, c.due = true, append(c.due, b)
		}
	}
	c.scanDue()
	c.clearDue()
}

// scanDue is scan for the whole of each buffer that is due.
func (c *Checker) scanDue() {
	c.comparer.run(&c.pools, c.due)
	for _, b := range c.due {
		for i := range b.expected {
			if b.expected[i].differs {
				low, high := b.inPage(i)
				c.scan(b, low, high)
			}
		}
	}
}

func (c *Checker) clearDue() {
	for i, b := range c.due {
		b.due, c.due[i] = false, nil
	}
	c.due = c.due[:0]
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

// scan looks for the CPU's changes to b in one page. It takes the offsets in the memory of all b's bytes there.
func (c *Checker) scan(b *buffer, low, high int) {
	if low >= high {
		return
	}
	expected, _ := b.copyAt(low)
	if now := b.memory.Bytes[low:high]; !bytes.Equal(now, (*expected).bytes) {
		c.noteChange(c.page(b.memory, low), low%pageBytes, now, c.pools.edit(expected), b.scanned)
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
func (c *Checker) takeWrites(v *visit) {
	p := v.page
	if !p.watched {
		return
	}
	c.withhold(v)
	if p.rewritten == c.slice {
		return
	}
	if expected := p.wholeCopy(); expected != nil && v.bytes[writing].full() {
		page := rewrite{expected: expected, now: p.data()}
		if v.source != nil {
			if source := v.source.wholeCopy(); source != nil {
				page.source = (*source).share()
			}
		}
		p.rewritten, c.rewrites.pages = c.slice, append(c.rewrites.pages, page)
		return
	}
	c.updateCopies(p, &v.bytes[writing])
	c.updateCopies(p, &v.bytes[updating])
}

// wholeCopy returns the copy of a page that lies wholly in one watched buffer, or nil.
func (p *page) wholeCopy() **sheet {
	b := p.memory.at(p.offset)
	if b == nil || b.high < p.offset+pageBytes || !b.listed || b.expected == nil {
		return nil
	}
	expected, _ := b.copyAt(p.offset)
	return expected
}

// updateCopies takes what the GPU wrote into the buffers' copies, so that it is not blamed on the CPU.
func (c *Checker) updateCopies(p *page, written *byteSet) {
	if written.empty() {
		return
	}
	for _, b := range p.buffers() {
		first, end := max(p.offset+written.low, b.low), min(p.offset+written.high, b.high)
		if first >= end || !b.listed || b.expected == nil {
			continue
		}
		s, start := b.copyAt(first)
		expected := c.pools.edit(s)
		written.runs(func(low, high int) {
			if from, to := max(p.offset+low, first), min(p.offset+high, end); from < to {
				copy(expected[from-start:], p.memory.Bytes[from:to])
			}
		})
	}
}
