package check

import "github.com/nvrm-go/nvrm/internal/sim/mmu"

// Spoil is told that faulty memory has changed some of its bytes, from low up to high. It has the copies of watched
// buffers changed likewise, or the CPU would get the blame. spoil gets each copy with its offset in the memory.
func (c *Checker) Spoil(m *mmu.Memory, low, high int, spoil func(offset int, copied []byte)) {
	known := c.memories[m]
	if known == nil {
		return
	}
	for _, b := range known.buffers[known.after(low):] {
		from, to := max(low, b.low), min(high, b.high)
		if from >= to {
			return
		}
		for b.expected != nil && from < to {
			expected, start := b.copyAt(from)
			end := min(from-from%pageBytes+pageBytes, to)
			spoil(from, c.pools.edit(expected)[from-start:end-start])
			from = end
		}
	}
}
