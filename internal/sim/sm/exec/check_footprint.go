package exec

import (
	"math"

	"github.com/nvrm-go/nvrm/internal/sim/sm"

	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// keptFootprints is how many a worker keeps, each for the instructions with some low bits in their index.
const keptFootprints = 128

// footprint is where the lanes of an access lie relative to the first of them. Nearly every instruction has the same
// one in warp after warp, so it is worked out once and after that only compared.
type footprint struct {
	lanes        uint32 // zero if it is not to be used again
	size         int
	steps        vec.Row // from the low word of the first lane's address
	below, above uint32  // the longest steps down and up
	pieces       []sm.Piece
	mapping      uint // where in historyView.mappings its latest access lay
}

// fits reports whether an access has this footprint. It takes the base of the first lane too.
func (f *footprint) fits(bases wideRows, first uint64, lanes uint32, size int) bool {
	low, high := uint32(first), uint32(first>>32)
	return f.lanes == lanes && f.size == size && low >= f.below && low <= math.MaxUint32-f.above &&
		vec.Follow(bases.low, bases.high, &f.steps, low, high)&lanes == lanes
}

// trace makes f the footprint of an access.
func (f *footprint) trace(bases wideRows, lanes uint32, size int) {
	first := bases.get(firstLane(lanes))
	least, most, pieces := first, first, f.pieces[:0]
	if pieces == nil {
		pieces = make([]sm.Piece, 0, warpSize) // so that no later access allocates
	}
	for rest := lanes; rest != 0; rest &= rest - 1 {
		lane := firstLane(rest)
		address := bases.get(lane)
		f.steps[lane] = uint32(address - first)
		least, most = min(least, address), max(most, address)
		if n := len(pieces); n == 0 || !extend(&pieces[n-1], lane, address-first, size) {
			pieces = pieces[:n+1]
			p := &pieces[n] // It is filled in place, which is far quicker than a copy.
			p.Offset, p.Length, p.Solid, p.Bytes, p.Lanes, p.Stride = address-first, size, true, 1<<size-1, 1<<lane, 0
		}
	}
	f.lanes, f.size, f.pieces = lanes, size, pieces
	f.below, f.above = uint32(first-least), uint32(most-first)
	if least>>32 != most>>32 { // steps cannot describe it
		f.lanes = 0
	}
}

// extend adds a lane's access to a piece, and reports whether it could. It cannot if the access lies too far off.
func extend(p *sm.Piece, lane int, offset uint64, size int) bool {
	at := offset - p.Offset
	solid := p.Solid && at <= uint64(p.Length)
	if !solid && (at > uint64(64-size) || p.Length > 64) {
		return false
	}
	if p.Lanes&(p.Lanes-1) == 0 { // the second lane sets the stride
		p.Stride = int(at)
	}
	if int(at) != (lane-firstLane(p.Lanes))*p.Stride || p.Lanes>>(lane-1) == 0 {
		p.Stride = 0
	}
	p.Solid, p.Length = solid, max(p.Length, int(at)+size)
	p.Bytes |= (1<<size - 1) << at
	p.Lanes |= 1 << lane
	return true
}
