package exec

import (
	"slices"

	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// A launch on a GPU with stuck bits runs a program of its own, in which each result of a faulty unit passes through a
// mask that depends on the SM and the lane. Other launches do not pay for that.

// Unit is a part of an SM that can have a stuck bit.
type Unit int

// The units.
const (
	IntegerUnit Unit = iota + 1
	FloatUnit
	TensorUnit
	SharedMemory
)

const (
	// UnitLanes is the width of an SM's units. Each of its four partitions runs every fourth warp of a block.
	UnitLanes = 4 * warpSize
	// MaxStuckResults is the most stuck bits outside shared memory for which every instruction has temporary rows.
	MaxStuckResults = 4
)

// units has the instructions that each unit computes. Plain moves, conversions, special functions and uniform
// instructions are in none.
var units = map[Unit][]sass.Mnemonic{
	IntegerUnit: {
		sass.IADD3, sass.VIADD, sass.LEA, sass.IMAD, sass.IDP, sass.IABS, sass.IMNMX, sass.VIMNMX, sass.VIMNMX3, sass.VIADDMNMX,
		sass.VABSDIFF, sass.VABSDIFF4, sass.LOP3, sass.SHF, sass.SGXT, sass.BMSK, sass.PRMT, sass.FLO, sass.BREV, sass.POPC,
	},
	FloatUnit: {
		sass.FADD, sass.FMUL, sass.FFMA, sass.FMNMX, sass.FMNMX3, sass.DADD, sass.DMUL, sass.DFMA,
		sass.HADD2, sass.HMUL2, sass.HFMA2, sass.HMNMX2, sass.VHMNMX,
	},
	TensorUnit: {sass.HMMA, sass.IMMA, sass.BMMA, sass.DMMA, sass.QMMA},
}

// StuckBit is one bit of one SM that always has the same value.
type StuckBit struct {
	SM   int
	Unit Unit
	// Place is the lane whose results have the bit, or in shared memory the offset of its word.
	Place int
	Bit   int
	One   bool
}

// Defects is the stuck bits of a GPU. It never changes, so workers share it.
type Defects struct {
	results, cells []StuckBit
	// architectures has a twin of each one, whose programs a CodeCache keeps apart.
	architectures map[*architecture]*architecture
}

// NewDefects returns nil if there is no stuck bit.
func NewDefects(bits []StuckBit) *Defects {
	if len(bits) == 0 {
		return nil
	}
	d := &Defects{architectures: map[*architecture]*architecture{}}
	for _, b := range bits {
		if b.Unit == SharedMemory {
			d.cells = append(d.cells, b)
		} else {
			d.results = append(d.results, b)
		}
	}
	for plain, probed := range probedArchitectures {
		for _, arch := range [...]*architecture{plain, probed} {
			twin := *arch
			twin.defects = d
			d.architectures[arch] = &twin
		}
	}
	return d
}

// applyTo returns the architecture that has the defects, which may be nil.
func (d *Defects) applyTo(arch *architecture) *architecture {
	if d == nil {
		return arch
	}
	return d.architectures[arch]
}

// stickResults puts the stuck bits of the instruction's unit into each register that it sets.
func (l *lowerer) stickResults() {
	// The compiler loads some constants as 0*0 + c in half precision, which is only a move.
	if l.arch.defects == nil || l.in.Mnemonic == sass.HFMA2 && l.in.A.Kind == sass.Zero && l.in.B.Kind == sass.Zero {
		return
	}
	var place vec.Ref // numbers the lanes of the whole GPU
	toZero, toOne := zero, zero
	for _, b := range l.arch.defects.results {
		if !slices.Contains(units[b.Unit], l.in.Mnemonic) {
			continue
		}
		if toZero == zero && toOne == zero {
			place = l.ternary(vec.MulAdd, l.constant(smNumber), l.number(UnitLanes), l.with(vec.And, threadIndexRow, UnitLanes-1))
		}
		mask := &toZero
		if b.One {
			mask = &toOne
		}
		*mask = l.binary(vec.Or, *mask, l.with(vec.And, l.with(vec.Equal, place, uint32(b.SM*UnitLanes+b.Place)), 1<<b.Bit))
	}
	for i, a := range l.assignments {
		if a.to < registerRows {
			continue
		}
		if toZero != zero {
			a.from = l.binary(vec.AndNot, a.from, toZero)
		}
		l.assignments[i].from = l.binary(vec.Or, a.from, toOne)
	}
}

// WithStuckCells returns the Observer to bind the worker with, in place of next, which may be nil. A bit of shared
// memory is stuck by putting it back before every access.
func (w *Worker) WithStuckCells(next sm.Observer) sm.Observer {
	if w.Defects == nil || w.Defects.cells == nil {
		return next
	}
	if next == nil {
		next = noObserver{}
	}
	return cellSticker{next, w}
}

type cellSticker struct {
	sm.Observer
	worker *Worker
}

func (s cellSticker) Requested(address uint64, r *sm.Request) {
	w := s.worker
	for _, b := range w.Defects.cells {
		if at := b.Place + b.Bit/8; b.SM == w.SM && at < len(w.shared) {
			w.shared[at] &^= 1 << (b.Bit % 8)
			if b.One {
				w.shared[at] |= 1 << (b.Bit % 8)
			}
		}
	}
	s.Observer.Requested(address, r)
}

type noObserver struct{}

func (noObserver) Ran(uint64, int, uint32)                {}
func (noObserver) Decided(uint64, uint32, uint32, uint32) {}
func (noObserver) Requested(uint64, *sm.Request)          {}
func (noObserver) Done()                                  {}
