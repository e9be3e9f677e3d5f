package check

import (
	"math/bits"
	"sync/atomic"
)

// sheetClasses is how many sizes of sheet are pooled: each power of two up to pageBytes.
const sheetClasses = 15

// sheet is a copy of one buffer's bytes in one page. Those who need the same bytes share a sheet, which spares a pass
// over memory: a buffer's copy with the result that keeps its old bytes, and the two sides of a transfer. A shared sheet
// never changes, so its users need no common lock. One that a user abandons without drop is left to the garbage collector.
type sheet struct {
	bytes []byte
	users atomic.Int32
}

func sheetClass(size int) int { return bits.Len(uint(size - 1)) }

// newSheet returns a sheet that has one user and any contents.
func (p *pools) newSheet(size int) *sheet {
	class := sheetClass(size)
	s := pop(p, &p.sheets[class])
	if s.bytes == nil {
		s.bytes = make([]byte, 1<<class)
	}
	s.bytes = s.bytes[:size]
	s.users.Store(1)
	return s
}

func (s *sheet) share() *sheet {
	s.users.Add(1)
	return s
}

func (p *pools) drop(s *sheet) {
	if s.users.Add(-1) == 0 {
		push(p, &p.sheets[sheetClass(len(s.bytes))], s)
	}
}

// edit returns the bytes of *s for changing. If the sheet is shared, it first puts a copy in its place.
func (p *pools) edit(s **sheet) []byte {
	if old := *s; old.users.Load() > 1 {
		*s = p.newSheet(len(old.bytes))
		copy((*s).bytes, old.bytes)
		p.drop(old)
	}
	return (*s).bytes
}

// overwrite is edit for a caller that will set every byte.
func (p *pools) overwrite(s **sheet) []byte {
	if old := *s; old.users.Load() > 1 {
		*s = p.newSheet(len(old.bytes))
		p.drop(old)
	}
	return (*s).bytes
}

// pageCopy is what a watched buffer should hold in one page.
type pageCopy struct {
	sheet   *sheet
	differs bool // from the buffer, as the comparer last found
}

// copyAt returns b's copy of the page that holds an offset in its memory, and the offset at which that copy starts.
func (b *buffer) copyAt(offset int) (s **sheet, start int) {
	return &b.expected[offset/pageBytes-b.low/pageBytes].sheet, max(offset-offset%pageBytes, b.low)
}

// pageCount returns how many pages b has bytes in.
func (b *buffer) pageCount() int {
	if b.low == b.high {
		return 0
	}
	return (b.high-1)/pageBytes - b.low/pageBytes + 1
}

// inPage returns the offsets in its memory of b's bytes in the ith of those.
func (b *buffer) inPage(i int) (low, high int) {
	start := (b.low/pageBytes + i) * pageBytes
	return max(start, b.low), min(start+pageBytes, b.high)
}
