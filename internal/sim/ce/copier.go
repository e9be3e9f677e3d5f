package ce

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/sim/mmu"
	"github.com/nvrm-go/nvrm/internal/sim/tile"
)

const (
	sliceBytes   = 1 << 20   // what one Run moves on one thread
	partBytes    = 128 << 10 // what a thread takes at a time
	threadBytes  = 4 << 20   // what each thread moves in one Run on several threads
	watchedBytes = 1 << 20   // the same for a watched line. The checks go over it again, and the cache should still hold it
	maxThreads   = 4         // more would only wait for memory
)

// Copier carries out transfers. The zero value is ready, for one goroutine at a time.
type Copier struct {
	movers [maxThreads]mover
	errors [maxThreads]error

	// The slice that several threads are moving. They take it in parts of partRows lines. The first part is shorter by
	// skew, so that the others start at the edge of a block. If partRows is zero, the parts are pieces of one line.
	slice          Transfer
	partRows, skew uint64
	partsTaken     atomic.Uint64

	helpersStarted atomic.Int32
	helpers        sync.WaitGroup
	help           func() // kept, so that starting a helper allocates nothing
}

// Watchers gives the watcher of each thread, or nil.
type Watchers interface {
	Watcher(thread int) Watcher
}

// GainsFromThreads reports whether more threads would speed t up. One keeps up with memory unless it has to tile, or
// has a Watcher.
func (t *Transfer) GainsFromThreads(watched bool) bool {
	if t.mode == swizzling {
		return false
	}
	if !t.dst.tiled && !t.src.tiled {
		bytes := t.length * t.dst.element
		apart := t.mode == filling || max(t.src.address, t.dst.address)-min(t.src.address, t.dst.address) >= bytes
		return watched && apart && t.lines == 1 && bytes-t.x*t.dst.element >= watchedBytes
	}
	rowBytes := t.length * t.dst.element
	return t.x == 0 && rowBytes <= partBytes && (t.lines-t.y)*rowBytes >= sliceBytes
}

// Run continues t for about a millisecond at most, on up to so many threads. Give it more than one only if t gains
// from them. The error is an *mmu.Fault.
func (c *Copier) Run(t *Transfer, space *mmu.Space, threads int, watchers Watchers) (done bool, err error) {
	for _, s := range [...]*side{&t.src, &t.dst} {
		if !s.tiled {
			continue
		}
		if err := space.CheckTiles(s.address, s == &t.dst); err != nil {
			return false, err
		}
	}
	threads = min(threads, maxThreads)
	for i := range threads {
		c.movers[i].begin(space, watchers.Watcher(i))
	}
	if threads == 1 {
		err = c.movers[0].run(t, sliceBytes)
	} else {
		err = c.runParallel(t, threads)
	}
	// Mappings may change before the next call, so none is remembered.
	for i := range threads {
		c.movers[i].begin(nil, nil)
	}
	return t.y == t.lines, err
}

// takeLine makes the slice a piece of t's one line.
func (c *Copier) takeLine(t *Transfer, threads int) {
	c.slice, c.partRows = *t, 0
	c.slice.length = min(t.x+uint64(threads)*watchedBytes/t.dst.element, t.length)
	if t.x = c.slice.length; t.x == t.length {
		t.x, t.y = 0, t.lines
	}
}

// takeRows makes the slice some lines of t, in parts that end where a row of blocks does, or if that is too much a row of GOBs.
func (c *Copier) takeRows(t *Transfer, threads int) {
	tiled, rowBytes := &t.src, t.length*t.dst.element
	if t.dst.tiled {
		tiled = &t.dst
	}
	unit := tiled.surface.BlockRows()
	if unit*rowBytes > threadBytes {
		unit = tile.GOBHeight
	}
	c.partRows = max(partBytes/rowBytes/unit, 1) * unit
	c.skew = (tiled.y + t.y) % unit
	parts := uint64(threads) * (threadBytes / (c.partRows * rowBytes))

	c.slice = *t
	c.slice.lines = min(t.y+parts*c.partRows-c.skew, t.lines)
	t.y = c.slice.lines
}

// runParallel moves a slice of t.
func (c *Copier) runParallel(t *Transfer, threads int) error {
	if t.src.tiled || t.dst.tiled {
		c.takeRows(t, threads)
	} else {
		c.takeLine(t, threads)
	}
	c.errors = [maxThreads]error{}
	c.partsTaken.Store(0)
	c.helpersStarted.Store(0)
	if c.help == nil {
		c.help = func() {
			defer c.helpers.Done()
			c.moveParts(int(c.helpersStarted.Add(1)))
		}
	}
	for range threads - 1 {
		c.helpers.Add(1)
		go c.help()
	}
	c.moveParts(0)
	c.helpers.Wait()
	return cmp.Or(c.errors[:]...)
}

// moveParts takes parts of the slice until there is none left, or one faults.
func (c *Copier) moveParts(thread int) {
	for c.errors[thread] == nil {
		part, taken := c.slice, c.partsTaken.Add(1)
		if c.partRows == 0 {
			elements := partBytes / part.dst.element
			part.x += (taken - 1) * elements
			part.length = min(part.x+elements, part.length)
		} else {
			end := c.slice.y + taken*c.partRows - c.skew
			part.y = max(end, c.slice.y+c.partRows) - c.partRows
			part.lines = min(end, c.slice.lines)
		}
		if part.y >= part.lines || part.x >= part.length {
			return
		}
		c.errors[thread] = c.movers[thread].run(&part, math.MaxInt)
	}
}
