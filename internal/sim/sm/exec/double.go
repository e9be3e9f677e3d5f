package exec

import (
	"math"

	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/softfloat"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

func (l *lowerer) double(o sass.Operand) pair {
	x := l.pair(o)
	return pair{x[0], l.withSign(o, x[1], signBit)}
}

func (l *lowerer) doubleNumber(v float64) pair {
	raw := math.Float64bits(v)
	return pair{l.number(uint32(raw)), l.number(uint32(raw >> 32))}
}

// flushedHigh returns the high word of a double, or of the zero of its sign if it is subnormal.
func (l *lowerer) flushedHigh(x vec.Ref) vec.Ref {
	subnormal := l.binary(vec.Equal, l.with(vec.And, x, uint32(double.Infinity()>>32)), zero)
	return l.binary(vec.AndNot, x, l.with(vec.ShiftRight, subnormal, 1))
}

// doubleResult lowers an operation on doubles: to nearest for the usual rounding, and to exact for the others.
func (l *lowerer) doubleResult(nearest vec.Code, exact func(x, y, z float64, mode softfloat.Mode) uint64) {
	x, y, z, mode := l.double(l.in.A), l.double(l.in.B), l.double(l.in.C), l.rounding()
	if mode == softfloat.Nearest {
		l.resultValue(l.onDoubles(nearest, x, y, z), true)
		return
	}
	l.resultValue(l.eachWide(func(a, b, c uint64) uint64 {
		return exact(math.Float64frombits(a), math.Float64frombits(b), math.Float64frombits(c), mode)
	}, x, y, z), true)
}

func (l *lowerer) doubleAdd(*sass.Instruction) {
	l.doubleResult(vec.DAdd, func(x, y, _ float64, mode softfloat.Mode) uint64 { return double.Add(x, y, mode) })
}

func (l *lowerer) doubleMultiply(*sass.Instruction) {
	l.doubleResult(vec.DMul, func(x, y, _ float64, mode softfloat.Mode) uint64 { return double.Multiply(x, y, mode) })
}

func (l *lowerer) doubleMultiplyAdd(*sass.Instruction) { l.doubleResult(vec.DMulAdd, double.FMA) }

var doubleComparisons = map[vec.Code]vec.Code{vec.FEqual: vec.DEqual, vec.FLess: vec.DLess, vec.FLessEqual: vec.DLessEqual}

// compareDoubles also serves fmin and fmax. It then says whether the first source wins, and whether both are NaN.
func (l *lowerer) compareDoubles(in *sass.Instruction) {
	x, y, least := l.double(in.A), l.double(in.B), l.has(sass.Minimum)
	if !l.has(sass.Maximum) && !least {
		outcome := relation(l, in.Compare, x, y, func(code vec.Code, x, y pair) vec.Ref {
			return l.onDoubles(doubleComparisons[code], x, y, none)[0]
		})
		l.setOutcomes(outcome, l.not(outcome))
		return
	}
	outcomes := l.eachWide(func(a, b, _ uint64) uint64 {
		x, y := math.Float64frombits(a), math.Float64frombits(b)
		first := math.Float64bits(extreme(x, y, least)) == a && !math.IsNaN(x)
		return uint64(vec.Condition(math.IsNaN(x) && math.IsNaN(y)))<<32 | uint64(vec.Condition(first))
	}, x, y, none)
	l.setOutcomes(outcomes[0], outcomes[1])
}

// Doubles just above 2^52 are whole numbers, one apart. So the low word of one is its distance from there, and a sum
// converts between words and doubles.
const wholeDoubles = 1 << 52

// wordToDouble converts exactly.
func (l *lowerer) wordToDouble(x vec.Ref, signed bool) pair {
	bias := vec.Condition(signed) & signBit
	biased := pair{l.with(vec.Xor, x, bias), l.doubleNumber(wholeDoubles)[1]}
	return l.onDoubles(vec.DAdd, biased, l.doubleNumber(-wholeDoubles-float64(bias)), none)
}

// doubleToWord rounds, and clamps to the range of a type of up to 32 bits.
func (l *lowerer) doubleToWord(x pair, t sass.Type, mode softfloat.Mode, forNaN uint32) vec.Ref {
	least, most := rangeOf(t)
	whole := l.onDoubles(vec.DRoundEven+vec.Code(mode), x, none, none)
	word := l.onDoubles(vec.DAdd, whole, l.doubleNumber(1.5*wholeDoubles), none)[0] // The half leaves room below.
	word = l.choose(l.onDoubles(vec.DLess, whole, l.doubleNumber(float64(int64(least))), none)[0], l.number(uint32(least)), word)
	word = l.choose(l.onDoubles(vec.DLess, l.doubleNumber(float64(most)), whole, none)[0], l.number(uint32(most)), word)
	return l.choose(l.onDoubles(vec.DEqual, x, x, none)[0], word, l.number(forNaN))
}
