package check

import (
	"bytes"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	partBytes      = 64 << 10 // what a thread compares at a time
	partsPerThread = 8        // fewer are done before another thread has woken
	maxCrew        = 8        // more threads only wait for memory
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

// comparer compares a buffer with its copy.
type comparer struct {
	crew          crew
	now, expected []byte
	refresh       bool
	differs       []bool // for each part
}

// run reports which parts of two slices of one length differ. With refresh, it then makes expected equal to now. The
// result is valid until the next call.
func (c *comparer) run(now, expected []byte, refresh bool) []bool {
	parts := (len(now) + partBytes - 1) / partBytes
	c.now, c.expected, c.refresh = now, expected, refresh
	c.differs = slices.Grow(c.differs[:0], parts)[:parts]
	c.crew.run(c, parts)
	c.now, c.expected = nil, nil
	return c.differs
}

func (c *comparer) do(part int) {
	low, high := part*partBytes, min((part+1)*partBytes, len(c.now))
	now, expected := c.now[low:high], c.expected[low:high]
	c.differs[part] = !bytes.Equal(now, expected)
	if c.differs[part] && c.refresh {
		copy(expected, now)
	}
}

// rewrites is the pages of watched buffers that a slice of work has written from end to end.
type rewrites struct {
	crew  crew
	pages []rewrite
}

// rewrite takes a page into its buffer's copy. It first saves what that had in old, unless that is nil.
type rewrite struct{ old, expected, now []byte }

const pagesPerPart = partBytes / pageBytes

func (r *rewrites) run() {
	if len(r.pages) > 0 {
		r.crew.run(r, (len(r.pages)+pagesPerPart-1)/pagesPerPart)
		clear(r.pages)
		r.pages = r.pages[:0]
	}
}

func (r *rewrites) do(part int) {
	for _, p := range r.pages[part*pagesPerPart : min((part+1)*pagesPerPart, len(r.pages))] {
		copy(p.old, p.expected)
		copy(p.expected, p.now)
	}
}
