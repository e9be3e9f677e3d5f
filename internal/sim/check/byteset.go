package check

import (
	"math"
	"math/bits"
	"slices"
	"sync"
)

// pageBytes is the unit in which accesses are remembered.
const pageBytes = 16 << 10

type bitmap [pageBytes / 64]uint64

// set adds the bytes of a mask whose bit 0 stands for byte low, and reports whether any is new. They all lie in the page.
func (b *bitmap) set(low int, mask uint64) bool {
	first, next, shift := &b[uint(low)/64%uint(len(b))], &b[(uint(low)/64+1)%uint(len(b))], uint(low)%64
	rest := mask >> 1 >> (63 - shift) // This is mask >> (64 - shift), in a form that needs no test for a shift of 64.
	fresh := mask<<shift&^*first | rest&^*next
	*first |= mask << shift
	*next |= rest
	return fresh != 0
}

// pools keeps storage for reuse, so that the steady state allocates nothing.
type pools struct {
	mu      sync.Mutex
	bitmaps []*bitmap // all clear
	visits  []*visit
	sheets  [sheetClasses][]*sheet
}

// pop takes an item from one of the pools, which grow in batches.
func pop[T any](p *pools, list *[]*T) *T {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(*list) == 0 {
		batch := make([]T, 32)
		for i := range batch {
			*list = append(*list, &batch[i])
		}
	}
	last := len(*list) - 1
	item := (*list)[last]
	*list = (*list)[:last]
	return item
}

func push[T any](p *pools, list *[]*T, item *T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*list = append(*list, item)
}

// byteSet is a set of bytes in a page: all of [low, high), or with bits only some of them. Most work touches one run
// of bytes in a page, and so never needs a bitmap.
type byteSet struct {
	low, high int
	bits      *bitmap
}

func (s *byteSet) empty() bool { return s.low >= s.high }

// full reports whether the set has every byte of the page.
func (s *byteSet) full() bool {
	return s.high-s.low == pageBytes &&
		(s.bits == nil || !slices.ContainsFunc(s.bits[:], func(word uint64) bool { return word != math.MaxUint64 }))
}

// span returns the bits of word i that stand for bytes in [low, high).
func span(i, low, high int) uint64 {
	low, high = max(low-64*i, 0), min(high-64*i, 64)
	if low >= high {
		return 0
	}
	return ^uint64(0) >> (64 - (high - low)) << low
}

// word returns word i of the set as a bitmap.
func (s *byteSet) word(i int) uint64 {
	if s.bits != nil {
		return s.bits[i]
	}
	return span(i, s.low, s.high)
}

// useBitmap gives the set a bitmap, and widens its bounds to take in [low, high).
func (s *byteSet) useBitmap(p *pools, low, high int) *bitmap {
	if s.bits == nil {
		s.bits = pop(p, &p.bitmaps)
		s.fill(s.low, s.high)
	}
	s.widen(low, high)
	return s.bits
}

func (s *byteSet) widen(low, high int) {
	if s.empty() {
		s.low, s.high = low, high
	}
	s.low, s.high = min(s.low, low), max(s.high, high)
}

// fill sets a run of bits in the bitmap.
func (s *byteSet) fill(low, high int) {
	if low >= high {
		return
	}
	words, mask := s.bits[uint(low)/64:uint(high+63)/64], uint64(math.MaxUint64)<<(uint(low)%64)
	last := len(words) - 1
	for i := range last {
		words[i] |= mask
		mask = math.MaxUint64
	}
	words[last] |= mask & (math.MaxUint64 >> (uint(-high) % 64))
}

// add takes in a run of bytes. If that touches the set's one run, no bitmap is needed.
func (s *byteSet) add(p *pools, low, high int) {
	if s.bits == nil && (s.empty() || low <= s.high && high >= s.low) {
		s.widen(low, high)
		return
	}
	s.useBitmap(p, low, high)
	s.fill(low, high)
}

func (s *byteSet) addSet(p *pools, other *byteSet) {
	switch {
	case other.empty():
		return
	case other.bits == nil:
		s.add(p, other.low, other.high)
	default:
		to := s.useBitmap(p, other.low, other.high)
		for i := other.low / 64; 64*i < other.high; i++ {
			to[i] |= other.bits[i]
		}
	}
}

func (s *byteSet) remove(p *pools, low, high int) {
	switch {
	case low >= s.high || high <= s.low:
		return
	case low <= s.low && high >= s.high:
		s.reset(p)
	default:
		from := s.useBitmap(p, s.low, s.high)
		for i := low / 64; 64*i < high; i++ {
			from[i] &^= span(i, low, high)
		}
	}
}

func (s *byteSet) reset(p *pools) {
	if s.bits != nil {
		clear(s.bits[s.low/64 : (s.high+63)/64])
		push(p, &p.bitmaps, s.bits)
	}
	*s = byteSet{}
}

// common returns the first byte that is in both sets, or -1.
func (s *byteSet) common(other *byteSet) int {
	low, high := max(s.low, other.low), min(s.high, other.high)
	for i := low / 64; low < high && 64*i < high; i++ {
		if both := s.word(i) & other.word(i); both != 0 {
			return 64*i + bits.TrailingZeros64(both)
		}
	}
	return -1
}

// first returns the lowest byte in the set, or -1.
func (s *byteSet) first() int { return s.common(s) }

// within reports whether every byte of s is in a or in b.
func (s *byteSet) within(a, b *byteSet) bool {
	if s.empty() || a.bits == nil && a.low <= s.low && s.high <= a.high {
		return true
	}
	for i := s.low / 64; 64*i < s.high; i++ {
		if a.bits != nil && a.bits[i] == math.MaxUint64 {
			continue
		}
		if s.word(i)&^(a.word(i)|b.word(i)) != 0 {
			return false
		}
	}
	return true
}

// runs calls f for each run of bytes in the set. It may also call it for an empty run.
func (s *byteSet) runs(f func(low, high int)) {
	if s.bits == nil {
		f(s.low, s.high)
		return
	}
	low, high := 0, 0
	for i := s.low / 64; 64*i < s.high; i++ {
		if s.bits[i] == math.MaxUint64 && high == 64*i {
			high += 64
			continue
		}
		for w := s.bits[i]; w != 0; {
			start := bits.TrailingZeros64(w)
			end := start + bits.TrailingZeros64(^(w >> start))
			if 64*i+start != high {
				f(low, high)
				low = 64*i + start
			}
			high = 64*i + end
			w &^= span(0, start, end)
		}
	}
	f(low, high)
}

// addChanges adds the bytes at which two copies of part of a page differ. They start at offset.
func (s *byteSet) addChanges(p *pools, offset int, a, b []byte) {
	const stride = 64
	for ; len(a) > 0; offset += stride {
		n := min(stride, len(a))
		if string(a[:n]) != string(b[:n]) {
			to := s.useBitmap(p, offset, offset+n)
			for i := range n {
				if a[i] != b[i] {
					to[(offset+i)/64] |= 1 << ((offset + i) % 64)
				}
			}
		}
		a, b = a[n:], b[n:]
	}
}
