package exec

import (
	"math/bits"

	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// These instructions exchange values between the lanes that execute them together. The mask that CUDA's *_sync
// functions take is not among their operands: the compiler gathers those lanes first, with WARPSYNC.

// shuffle gives each lane the value of A in another. C divides the warp into segments, and a lane that would read
// outside its own keeps its value and gets a false predicate.
func (l *lowerer) shuffle(in *sass.Instruction) {
	const laneMask = warpSize - 1
	x, by := l.word(in.A), l.with(vec.And, l.word(in.B), laneMask)
	// The bits of a lane's number that name its segment, and the last lane that may be read, or for Up the first.
	segment := l.field(l.word(in.C), 8, 5, false)
	bound := l.choose(segment, laneRow, l.with(vec.And, l.word(in.C), laneMask))

	var from, outside vec.Ref
	switch in.Mode {
	case sass.Indexed:
		from = l.choose(segment, laneRow, by)
	case sass.Up:
		from = l.binary(vec.Sub, laneRow, by)
	case sass.Down:
		from = l.binary(vec.Add, laneRow, by)
	default:
		from = l.binary(vec.Xor, laneRow, by)
	}
	if in.Mode == sass.Up {
		outside = l.binary(vec.LessS, from, bound)
	} else {
		outside = l.binary(vec.LessS, bound, from)
	}
	from = l.choose(outside, laneRow, from)

	out := l.across(vec.Permute, x, from)
	l.current.shuffle = &shuffleRows{from, out}
	l.doForChecks(func(w *Worker, _ uint32) { w.onWarpSync() })
	l.result(out)
	l.setPredicate(in.U, l.not(outside))
}

// broadcast lowers an instruction that gives the whole warp a value in D and a condition in U.
func (l *lowerer) broadcast(in *sass.Instruction, f func(w *Worker, lanes uint32) (uint32, bool)) {
	// Every lane of a uniform row must be written, whichever of them are active, so the step writes it directly.
	value, condition := l.rows(in.D, 1, sinkRows), l.predicateRow(in.U, sinkRows)
	if in.D.Kind == sass.Register {
		value = l.newRow()
		l.result(value)
	}
	if in.U.Kind == sass.Predicate {
		condition = l.newRow()
		l.setPredicate(in.U, condition)
	}
	l.do(func(w *Worker, lanes uint32) {
		v, holds := f(w, lanes)
		w.row(value).Fill(v)
		w.row(condition).Fill(vec.Condition(holds))
	})
}

// vote gives the lanes in which P holds, and whether those are all of them, any, or all or none.
func (l *lowerer) vote(in *sass.Instruction) {
	vote, wantAll, wantAny := l.condition(in.P), in.Mode == sass.All, in.Mode == sass.Any
	if l.guard == unguarded && !l.uniform && in.D.Kind != sass.UniformRegister && in.U.Kind != sass.UniformPredicate {
		ballot := l.across(vec.Ballot, vote, zero)
		all, nobody := l.binary(vec.Equal, l.across(vec.Ballot, l.not(vote), zero), zero), l.binary(vec.Equal, ballot, zero)
		l.result(ballot)
		switch {
		case wantAll:
			l.setPredicate(in.U, all)
		case wantAny:
			l.setPredicate(in.U, l.not(nobody))
		default:
			l.setPredicate(in.U, l.binary(vec.Or, all, nobody))
		}
		return
	}
	l.broadcast(in, func(w *Worker, lanes uint32) (uint32, bool) {
		ballot := w.row(vote).Lanes() & lanes
		switch {
		case wantAll:
			return ballot, ballot == lanes
		case wantAny:
			return ballot, ballot != 0
		}
		return ballot, ballot == lanes || ballot == 0
	})
}

// elect picks the first of the lanes in which P holds. It gives that lane's number, and sets U there alone.
func (l *lowerer) elect(in *sass.Instruction) {
	candidates, to, chosen := l.condition(in.P), l.rows(in.D, 1, sinkRows), l.newRow()
	l.do(func(w *Worker, lanes uint32) {
		lane := uint32(bits.TrailingZeros32(lanes & w.row(candidates).Lanes()))
		w.row(chosen).Fill(lane)
		w.row(to).Fill(lane)
	})
	l.setPredicate(in.U, l.binary(vec.Equal, laneRow, chosen))
}

// match gives each lane those that have its value. With All it gives zero unless that is every lane.
func (l *lowerer) match(in *sass.Instruction) {
	x, out, all := l.value(in.A, in.Type.Bits() == 64), l.newRow(), in.Mode == sass.All
	l.do(func(w *Worker, lanes uint32) {
		values, result := w.wide(x), w.row(out)
		for rest := lanes; rest != 0; {
			group := values.matching(rest, firstLane(rest))
			for each := group; each != 0; each &= each - 1 {
				result[firstLane(each)] = group & vec.Condition(!all || group == lanes)
			}
			rest &^= group
		}
	})
	l.result(out)
	l.setPredicate(in.U, l.nonZero(out))
}

var warpReductions = map[sass.Modifier]vec.Code{
	sass.And: vec.And, sass.Or: vec.Or, sass.Xor: vec.Xor, sass.Add: vec.Add, sass.Min: vec.MinU, sass.Max: vec.MaxU,
}

func (l *lowerer) reduceInWarp(in *sass.Instruction) {
	code, x := meaning(l, warpReductions, in.Mode), l.word(in.A)
	if code == vec.MinU || code == vec.MaxU {
		code = bySign(code, in.Type.Signed())
	}
	l.broadcast(in, func(w *Worker, lanes uint32) (uint32, bool) {
		var values vec.Row
		row, n := w.row(x), 0
		for ; lanes != 0; lanes &= lanes - 1 {
			values[n] = row[firstLane(lanes)]
			n++
		}
		for ; n > 1; n -= n / 2 { // fold the upper half onto the lower
			lower, upper := values[:n/2], values[n-n/2:n]
			vec.Apply(code, lower, lower, upper, upper)
		}
		return values[0], false
	})
}

// toUniform copies the first active lane, and sets its predicate in the lanes that differ from it.
func (l *lowerer) toUniform(in *sass.Instruction) {
	x, to, first := l.word(in.A), l.rows(in.D, 1, sinkRows), l.newRow()
	l.do(func(w *Worker, lanes uint32) {
		v := w.row(x)[firstLane(lanes)]
		w.row(first).Fill(v)
		w.row(to).Fill(v)
	})
	differs := l.not(l.binary(vec.Equal, x, first))
	if l.has(sass.KeepDiffers) {
		differs = l.binary(vec.Or, differs, l.predicateRow(in.U, sinkRows))
	}
	l.setPredicate(in.U, differs)
}
