package compute

import (
	"cmp"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/memory"
)

// location says which bytes a memory is, so that two can be compared.
type location struct {
	// At most one of these is set. With neither, the memory is the CPU's address space.
	allocation *memory.Allocation
	input      *input

	offset int
}

func (l location) sameMemory(other location) bool {
	if l.allocation != nil && other.allocation != nil {
		return l.allocation.SamePages(other.allocation)
	}
	return l.allocation == other.allocation && l.input == other.input
}

func (s *side) location() location {
	switch {
	case s.buffer != nil:
		return s.buffer.location
	case s.array != nil:
		return location{allocation: s.array.region.Block.Allocation, offset: s.array.region.Offset}
	}
	return location{offset: memory.AddressOf(s.host)}
}

// checkOverlap refuses a copy whose sides, if they are at these locations, share a byte.
func (t *transfer) checkOverlap(dst, src location) error {
	switch {
	case t.Width == 0:
		return nil
	case t.dst.array != nil && t.dst.array == t.src.array:
		return t.checkArrayOverlap()
	case t.dst.host != nil:
		src = t.src.cpuLocation()
	case t.src.host != nil:
		dst = t.dst.cpuLocation()
	}
	if !dst.sameMemory(src) || dst.offset+t.dst.End <= src.offset+t.src.Start || src.offset+t.src.End <= dst.offset+t.dst.Start {
		return nil
	}
	if a := cmp.Or(t.dst.array, t.src.array); a != nil {
		return errs.Bad("Dst and Src may overlap: %s is a plane of a dma-buf, and the other side reaches into that plane", a)
	}
	return t.checkRows(dst.offset, src.offset)
}

// cpuLocation is the side's location for comparing it with a Host slice, which may
// have come from Buffer.Bytes. A buffer that the CPU has not mapped keeps its own.
func (s *side) cpuLocation() location {
	if s.buffer != nil && s.buffer.region.Bytes() != nil {
		return location{offset: memory.AddressOf(s.buffer.region.Bytes())}
	}
	return s.location()
}

// checkRows walks both sides' rows in the order of their addresses. Boxes may
// interleave without touching.
func (t *transfer) checkRows(dstBase, srcBase int) error {
	rows := t.Height * t.Depth
	for d, s := 0, 0; d < rows && s < rows; {
		dstRow, srcRow := dstBase+t.dst.Row(d%t.Height, d/t.Height), srcBase+t.src.Row(s%t.Height, s/t.Height)
		switch {
		case dstRow+t.Width <= srcRow:
			d++
		case srcRow+t.Width <= dstRow:
			s++
		default:
			shared := max(dstRow, srcRow)
			return errs.Bad("Dst and Src overlap: byte %d of Dst's memory is byte %d of Src's", shared-dstBase, shared-srcBase)
		}
	}
	return nil
}

func (t *transfer) checkArrayOverlap() error {
	d, s := &t.dst, &t.src
	apart := func(a, b, size int) bool { return a+size <= b || b+size <= a }
	if d.level != s.level || apart(d.x, s.x, t.Width) || apart(d.y, s.y, t.Height) || apart(d.z, s.z, t.Depth) {
		return nil
	}
	return errs.Bad("Dst and Src overlap in %s: the boxes of %d×%d×%d are at (%d, %d, %d) and (%d, %d, %d)",
		d.array, t.Width, t.Height, t.Depth, d.x, d.y, d.z, s.x, s.y, s.z)
}
