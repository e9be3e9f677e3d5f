package check

import (
	"slices"
	"sync"
)

// The CPU's loads cannot be seen, so a forgotten wait cannot be reported. It is made to show instead. Work runs as
// early as ever, and then the buffers that the program has slices of get their old bytes back, as on a board whose GPU
// has yet to get there. The results return for any work that touches their page, and for good once the CPU has seen
// their work finish.
//
// A program may also learn that work is over by polling memory, and that must go on working. So a store that looks like
// a flag gives up all the results that it could stand for, before it lands. For a flag that looks like any other
// result, there is a time limit; see patience.go.

// flagBytes is the largest transfer that looks like a flag, or a record of status.
const flagBytes = 64

// result is the bytes of one buffer in one page that the GPU has written, and the CPU has not waited for.
type result struct {
	buffer  *buffer
	page    *page
	bytes   byteSet
	other   *sheet       // the buffer's part of the page: the old bytes, or while it is hidden the new ones
	writers []releaseRef // the first epoch in which each track wrote
	hidden  bool
	void    bool   // it is being released
	shownBy *Track // in whose list it is, while it is not hidden
	lastUse uint64 // the id of the last work to touch the page
	since   uint64 // the tick of patience at which it was written
}

// withholding is a Checker's results. The engine lock guards it, and while probes run, mu does.
type withholding struct {
	mu      sync.Mutex
	results []*result // oldest first
	spare   []*result
	leaving []*result // room for releaseResults
	flagged bool      // a flag has been stored in this slice
	exempt  uint64    // works up to this id have nothing withheld
	off     bool      // for good
	timed   bool      // patience knows of the Checker
}

func everyResult(*result) bool { return true }

// part returns the offsets in the page of the buffer's bytes.
func (r *result) part() (low, high int) {
	return max(r.buffer.low-r.page.offset, 0), min(r.buffer.high-r.page.offset, pageBytes)
}

// withhold notes what a finished visit has written. The buffers' copies still have the old bytes.
func (c *Checker) withhold(v *visit) {
	if v.bytes[writing].empty() {
		return
	}
	for _, b := range v.page.buffers() {
		c.addResult(b, v)
	}
}

// withholdEarlier withholds what work has written to b before the program got its first slice. Nobody has seen the old
// bytes, so zeros stand in for them.
func (c *Checker) withholdEarlier(b *buffer) {
	if id := b.signalled.Load(); id > c.withholding.exempt {
		c.withholding.exempt = id
		c.releaseResults(everyResult)
	}
	for index := b.low / pageBytes; b.listed && index*pageBytes < b.high && index < len(b.memory.pages); index++ {
		p := b.memory.pages[index]
		if p == nil {
			continue
		}
		var r *result
		for _, v := range p.visits {
			if c.hasSeen(releaseRef{v.track, v.epoch}) {
				continue
			}
			if added, made := c.addResult(b, v); made {
				r = added
				clear(c.pools.overwrite(&r.other))
			}
		}
		if r != nil {
			c.exchange(r)
		}
	}
}

// addResult adds v's writes to the result of b in that page. One that it makes has the old bytes of b's copy.
func (c *Checker) addResult(b *buffer, v *visit) (r *result, made bool) {
	w, p := &c.withholding, v.page
	mine := byteSet{low: max(b.low-p.offset, 0), high: min(b.high-p.offset, pageBytes)}
	if w.off || v.id <= w.exempt || v.kind == "" || v.kind == "submit" ||
		b.shared || !b.listed || b.expected == nil || v.bytes[writing].common(&mine) < 0 {
		return nil, false
	}
	if i := slices.IndexFunc(p.results, func(r *result) bool { return r.buffer == b }); i >= 0 {
		r = p.results[i]
	} else {
		r, made = pop(&c.pools, &w.spare), true
		expected, _ := b.copyAt(p.offset + mine.low)
		*r = result{
			buffer: b, page: p, other: (*expected).share(), writers: r.writers[:0],
			lastUse: v.id, since: c.startPatience(),
		}
		p.results, w.results = append(p.results, r), append(w.results, r)
		b.withheld++
		r.listIn(v.track)
	}
	r.bytes.addSet(&c.pools, &v.bytes[writing])
	if !slices.ContainsFunc(r.writers, func(l releaseRef) bool { return l.track == v.track }) {
		r.writers = append(r.writers, releaseRef{v.track, v.epoch})
	}
	return r, made
}

func (r *result) listIn(t *Track) {
	if r.shownBy == nil {
		r.shownBy, t.shown = t, append(t.shown, r)
	}
}

// exchange hides a result that is shown, and shows one that is hidden.
func (c *Checker) exchange(r *result) {
	b, p := r.buffer, r.page
	first, end := r.part()
	c.scan(b, p.offset+first, p.offset+end) // What the CPU has changed meanwhile stays.
	now := p.data()[first:end]
	copied, _ := b.copyAt(p.offset + first)
	r.hidden = !r.hidden
	if r.bytes.full() {
		copy(now, r.other.bytes)
		*copied, r.other = r.other, *copied
		return
	}
	expected, other := c.pools.edit(copied), c.pools.edit(&r.other)
	r.bytes.runs(func(low, high int) {
		if low, high = max(low, first)-first, min(high, end)-first; low < high {
			copy(now[low:high], other[low:high])
			copy(other[low:high], expected[low:high])
			copy(expected[low:high], now[low:high])
		}
	})
}

// showResults comes before w touches a page, whose lock the caller holds.
func (c *Checker) showResults(p *page, w *Work) {
	for _, r := range p.results {
		if r.hidden {
			c.exchange(r)
		}
		r.lastUse = w.id
		c.mu.Lock() // against the other probes
		r.listIn(w.track)
		c.mu.Unlock()
	}
}

// HideResults hides what the track's work has written or looked at. It spares the pages of the work that has just
// finished, unless that is nil, since the next is likely to need them too.
func (t *Track) HideResults(finished *Work) {
	if t == nil {
		return
	}
	t.shown = slices.DeleteFunc(t.shown, func(r *result) bool {
		if finished != nil && r.lastUse == finished.id {
			return false
		}
		if !r.hidden {
			t.checker.exchange(r)
		}
		r.shownBy = nil
		return true
	})
}

func (c *Checker) hasSeen(l releaseRef) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return l.epoch <= c.seen.get(l.track.slot)
}

// waitedFor reports whether the CPU may read any part of a result.
func (c *Checker) waitedFor(r *result) bool { return slices.ContainsFunc(r.writers, c.hasSeen) }

// releaseResults shows some results for good. The oldest come first, so that data is there before its flag.
func (c *Checker) releaseResults(picks func(*result) bool) {
	w := &c.withholding
	w.results = slices.DeleteFunc(w.results, func(r *result) bool {
		if !picks(r) {
			return false
		}
		if r.hidden {
			c.exchange(r)
		}
		r.void, w.leaving = true, append(w.leaving, r)
		return true
	})
	for _, r := range w.leaving {
		if t := r.shownBy; t != nil {
			t.shown = slices.DeleteFunc(t.shown, func(other *result) bool {
				if other.void {
					other.shownBy = nil
				}
				return other.void
			})
		}
		r.page.results = slices.DeleteFunc(r.page.results, func(other *result) bool { return other == r })
		r.buffer.withheld--
		r.bytes.reset(&c.pools)
		c.pools.drop(r.other)
		r.buffer, r.page, r.other = nil, nil, nil
	}
	w.spare, w.leaving = append(w.spare, w.leaving...), w.leaving[:0]
}

// signal comes before a store to b that may be a flag for the results of the works up to id.
func (p *Probe) signal(b *buffer, id uint64) {
	switch {
	case !b.exposed:
		for old := b.signalled.Load(); old < id && !b.signalled.CompareAndSwap(old, id); {
			old = b.signalled.Load()
		}
		return
	case id <= p.signalled:
		return
	}
	p.signalled = id
	w := &p.checker.withholding
	w.mu.Lock()
	defer w.mu.Unlock()
	w.exempt = max(w.exempt, id)
	for _, r := range w.results {
		r.page.mu.Lock()
		if r.hidden {
			p.checker.exchange(r)
		}
		r.page.mu.Unlock()
	}
	w.flagged = true
}

// dropSignalled finishes what signal began, now that no probe runs.
func (c *Checker) dropSignalled() {
	if c.withholding.flagged {
		c.withholding.flagged = false
		c.releaseResults(everyResult)
	}
}

// HostCopy is told that the library is about to touch a slice, after the work that uses it. It may not have waited for
// that work, if it had finished already.
func (c *Checker) HostCopy(int) {
	if c.needsReview.Load() {
		c.engines.Lock()
		defer c.engines.Unlock()
		c.releaseResults(everyResult)
	}
}

// Close withholds nothing any more. It takes the engine lock.
func (c *Checker) Close() {
	c.engines.Lock()
	defer c.engines.Unlock()
	c.withholding.off = true
	c.releaseResults(everyResult)
	c.stopPatience()
}
