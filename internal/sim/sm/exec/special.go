package exec

import (
	"strings"

	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// special reads a special register. A 64-bit read of a clock's low word gets its high word too.
func (l *lowerer) special(in *sass.Instruction) {
	value := none
	if read, changes := changingSpecials[in.Special]; changes {
		value = l.newPair()
		l.do(func(w *Worker, _ uint32) {
			v := read(w)
			w.row(value[0]).Fill(uint32(v))
			w.row(value[1]).Fill(uint32(v >> 32))
		})
	} else {
		value[0] = l.blockSpecial(in.Special)
	}
	l.resultValue(value, in.Type == sass.B64)
}

// changingSpecials are those that need a step.
var changingSpecials = map[sass.Special]func(*Worker) uint64{
	sass.VirtualID:       func(w *Worker) uint64 { return uint64(w.warp.index) << 8 },
	sass.ClockLow:        (*Worker).clock,
	sass.ClockHigh:       func(w *Worker) uint64 { return w.clock() >> 32 },
	sass.GlobalTimerLow:  (*Worker).globalTimer,
	sass.GlobalTimerHigh: func(w *Worker) uint64 { return w.globalTimer() >> 32 },
}

// clock counts instructions, so that a run can be repeated.
func (w *Worker) clock() uint64 { return w.executed + uint64(w.index-w.first) }

func (w *Worker) globalTimer() uint64 {
	if w.launch.Clock != nil {
		return w.launch.Clock()
	}
	return w.clock()
}

// blockSpecial returns a special register that is the same in every thread of a block, or else asks threadSpecial.
func (l *lowerer) blockSpecial(name sass.Special) vec.Ref {
	if strings.HasPrefix(string(name), string(sass.Counter)) { // no profiler has started it
		return zero
	}
	switch name {
	case sass.SpecialZero, sass.RankInCluster, sass.ClusterKind:
		return zero
	case sass.SMID:
		return l.constant(smNumber)
	case sass.VirtualConfiguration:
		return l.number(l.arch.warpsPerSM << 8)
	case sass.SharedWindowHigh:
		return l.constant(constant{source: sharedWindowHigh})
	case sass.BlockX:
		return l.constant(constant{blockCoordinate, 0})
	case sass.BlockY:
		return l.constant(constant{blockCoordinate, 1})
	case sass.BlockZ:
		return l.constant(constant{blockCoordinate, 2})
	case sass.SharedSize:
		return l.constant(constant{source: sharedBytes})
	case sass.LocalBottom:
		return l.binary(vec.Sub, l.number(windowSize), l.constant(constant{source: localBytes}))
	}
	if l.uniform {
		l.refuse("a uniform register cannot hold %s", name)
	}
	return l.threadSpecial(name)
}

func (l *lowerer) threadSpecial(name sass.Special) vec.Ref {
	// What the result does not need of these is pruned.
	own := l.binary(vec.ShiftLeft, l.number(1), laneRow)
	below := l.binary(vec.Add, own, ones)
	upTo := l.binary(vec.Or, own, below)
	switch name {
	case sass.LaneID:
		return laneRow
	case sass.ThreadX:
		return threadRows
	case sass.ThreadY:
		return nth(threadRows, 1)
	case sass.ThreadZ:
		return nth(threadRows, 2)
	case sass.OwnLane:
		return own
	case sass.LanesBelow:
		return below
	case sass.LanesUpTo:
		return upTo
	case sass.LanesAbove:
		return l.not(upTo)
	case sass.LanesFrom:
		return l.not(below)
	}
	l.refuse("the simulator lacks %s", name)
	return zero
}
