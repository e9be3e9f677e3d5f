package check

import (
	"bytes"
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	partBytes      = 64 << 10 // what a thread compares of each buffer at a time
	pagesPerPart   = partBytes / pageBytes
	partsPerThread = 8 // fewer are done before another thread has woken
	maxCrew        = 8 // more threads only wait for memory
)

// crew shares the parts of a job among several cores, if there are many. Its goroutines live for one call of run.
type crew struct {
	job     job
	parts   int
	next    atomic.Int64
	helpers sync.WaitGroup
	help    func() // kept, so that starting a helper allocates nothing
}

// job is work on memory, in parts of about partBytes that do not depend on each other.
type job interface{ do(part int) }

func (c *crew) run(j job, parts int) {
	c.job, c.parts = j, parts
	c.next.Store(0)
	if threads := parts / partsPerThread; threads > 1 {
		if c.help == nil {
			c.help = func() {
				defer c.helpers.Done()
				c.work()
			}
		}
		for range min(threads, maxCrew, runtime.GOMAXPROCS(0)) - 1 {
			c.helpers.Add(1)
			go c.help()
		}
	}
	c.work()
	c.helpers.Wait()
}

func (c *crew) work() {
	for part := int(c.next.Add(1)) - 1; part < c.parts; part = int(c.next.Add(1)) - 1 {
		c.job.do(part)
	}
}

// comparer compares buffers with their copies. It goes through them side by side, so that a sheet which two of them share
// is still in the cache for the second.
type comparer struct {
	crew    crew
	pools   *pools
	buffers []*buffer // the largest first
}

// run sets pageCopy.differs for each page of some buffers. Those that nobody was watching have their copies brought up to
// date instead.
func (c *comparer) run(p *pools, buffers []*buffer) {
	if len(buffers) == 0 {
		return
	}
	c.pools, c.buffers = p, append(c.buffers, buffers...)
	slices.SortFunc(c.buffers, func(a, b *buffer) int { return cmp.Compare(len(b.expected), len(a.expected)) })
	c.crew.run(c, (len(c.buffers[0].expected)+pagesPerPart-1)/pagesPerPart)
	clear(c.buffers)
	c.buffers = c.buffers[:0]
}

func (c *comparer) do(part int) {
	first := part * pagesPerPart
	for _, b := range c.buffers {
		if first >= len(b.expected) {
			return
		}
		for i := first; i < min(first+pagesPerPart, len(b.expected)); i++ {
			low, high := b.inPage(i)
			now, expected := b.memory.Bytes[low:high], &b.expected[i]
			expected.differs = false
			switch {
			case expected.sheet == nil:
				expected.sheet = c.pools.newSheet(len(now))
				copy(expected.sheet.bytes, now)
			case bytes.Equal(now, expected.sheet.bytes):
			case b.listed:
				expected.differs = true
			default:
				copy(c.pools.overwrite(&expected.sheet), now)
			}
		}
	}
}

// rewrites is the pages of watched buffers that a slice of work has written from end to end.
type rewrites struct {
	crew  crew
	pools *pools
	pages []rewrite
}

// rewrite takes a page into its buffer's copy.
type rewrite struct {
	expected **sheet
	now      []byte
	source   *sheet // a share of one that is likely to have the same bytes, or nil
}

func (r *rewrites) run(p *pools) {
	if len(r.pages) > 0 {
		r.pools = p
		r.crew.run(r, (len(r.pages)+pagesPerPart-1)/pagesPerPart)
		clear(r.pages)
		r.pages = r.pages[:0]
	}
}

func (r *rewrites) do(part int) {
	for _, p := range r.pages[part*pagesPerPart : min((part+1)*pagesPerPart, len(r.pages))] {
		if p.source != nil && bytes.Equal(p.now, p.source.bytes) {
			*p.expected, p.source = p.source, *p.expected
		} else {
			copy(r.pools.overwrite(p.expected), p.now)
		}
		if p.source != nil {
			r.pools.drop(p.source)
		}
	}
}
