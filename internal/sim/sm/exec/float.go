package exec

import (
	"math"

	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/softfloat"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// Single and double precision with the usual rounding have vector operations. Everything else goes through package
// softfloat, lane by lane, so that the bits are the same on every host.

const (
	single = softfloat.Single
	double = softfloat.Double

	singleOne = 0x3f800000
)

var (
	formats = map[sass.Type]softfloat.Format{
		sass.F16: softfloat.Half, sass.BF16: softfloat.BFloat, sass.F32: single, sass.F64: double,
	}
	roundings = map[sass.Rounding]softfloat.Mode{
		sass.ToNearest: softfloat.Nearest, sass.TowardMinus: softfloat.Down,
		sass.TowardPlus: softfloat.Up, sass.TowardZero: softfloat.Zero,
	}
)

func (l *lowerer) format(t sass.Type) softfloat.Format { return meaning(l, formats, t) }
func (l *lowerer) rounding() softfloat.Mode            { return meaning(l, roundings, l.in.Rounding) }

// flushed applies the instruction's FlushToZero to a single-precision value.
func (l *lowerer) flushed(x vec.Ref) vec.Ref {
	if l.has(sass.FlushToZero) {
		return l.unary(vec.Flush, x)
	}
	return x
}

func flushedBits(format softfloat.Format, x uint64, flush bool) uint64 {
	if flush {
		return format.Flush(x)
	}
	return x
}

func valueOf(format softfloat.Format, x uint64, flush bool) float64 {
	return format.Value(flushedBits(format, x, flush))
}

func singleValue(x uint32) float64 { return float64(math.Float32frombits(x)) }

// signedSingle returns a single-precision source with its own modifiers applied, and float with the instruction's too.
func (l *lowerer) signedSingle(o sass.Operand) vec.Ref { return l.withSign(o, l.word(o), signBit) }
func (l *lowerer) float(o sass.Operand) vec.Ref        { return l.flushed(l.signedSingle(o)) }

func (l *lowerer) saturated(x vec.Ref) vec.Ref {
	if l.has(sass.Saturate) {
		return l.with(vec.FMin, l.binary(vec.FMax, x, zero), singleOne)
	}
	return x
}

// floatResult finishes FADD, FMUL and FFMA.
func (l *lowerer) floatResult(x vec.Ref) { l.result(l.saturated(l.flushed(x))) }

func (l *lowerer) floatAdd(in *sass.Instruction) {
	if in.TypeA != "" {
		l.mixedMultiplyAdd(in.A, sass.Operand{}, in.B)
		return
	}
	x, y, mode := l.float(in.A), l.float(in.B), l.rounding()
	if mode == softfloat.Nearest {
		l.floatResult(l.binary(vec.FAdd, x, y))
		return
	}
	l.floatResult(l.each(func(x, y, _ uint32) uint32 {
		return uint32(single.Add(singleValue(x), singleValue(y), mode))
	}, x, y, zero))
}

var scales = map[sass.Modifier]float64{
	sass.Over8: 0.125, sass.Over4: 0.25, sass.Over2: 0.5, "": 1, sass.Times2: 2, sass.Times4: 4, sass.Times8: 8,
}

func (l *lowerer) floatMultiply(in *sass.Instruction) {
	x, y, mode := l.float(in.A), l.float(in.B), l.rounding()
	scale := meaning(l, scales, in.Mode)
	if mode == softfloat.Nearest && scale == 1 {
		l.floatResult(l.binary(vec.FMul, x, y))
		return
	}
	l.floatResult(l.each(func(x, y, _ uint32) uint32 {
		return uint32(single.Round(singleValue(x)*scale*singleValue(y), mode)) // a double holds the product exactly
	}, x, y, zero))
}

func (l *lowerer) floatMultiplyAdd(in *sass.Instruction) {
	if in.TypeA != "" {
		l.mixedMultiplyAdd(in.A, in.B, in.C)
		return
	}
	x, y, z, mode := l.float(in.A), l.float(in.B), l.float(in.C), l.rounding()
	if mode == softfloat.Nearest {
		l.floatResult(l.ternary(vec.FMulAdd, x, y, z))
		return
	}
	l.floatResult(l.each(func(x, y, z uint32) uint32 {
		return uint32(single.FMA(singleValue(x), singleValue(y), singleValue(z), mode))
	}, x, y, z))
}

// mixedMultiplyAdd is a×b+c in single precision, where a and b are halves. An absent b is one.
func (l *lowerer) mixedMultiplyAdd(a, b, c sass.Operand) {
	format, mode := l.format(l.in.TypeA), l.rounding()
	factor := l.number(uint32(format.Round(1, softfloat.Nearest)))
	if b.Kind != sass.Absent {
		factor = l.floatSource(b, format)[0]
	}
	l.result(l.saturated(l.each(func(x, y, z uint32) uint32 {
		return uint32(single.FMA(format.Value(uint64(x)), format.Value(uint64(y)), singleValue(z), mode))
	}, l.floatSource(a, format)[0], factor, l.signedSingle(c))))
}

func (l *lowerer) selectFloat(in *sass.Instruction) {
	x, y := l.float(in.A), l.float(in.B)
	l.result(l.choose(l.condition(in.P), x, y))
}

// ordered holds where neither source is a NaN.
func (l *lowerer) ordered(x, y vec.Ref) vec.Ref {
	return l.binary(vec.And, l.binary(vec.FEqual, x, x), l.binary(vec.FEqual, y, y))
}

// floatExtreme is the minimum where P holds, and the maximum elsewhere.
func (l *lowerer) floatExtreme(in *sass.Instruction) {
	x, y := l.float(in.A), l.float(in.B)
	value := l.choose(l.condition(in.P), l.binary(vec.FMin, x, y), l.binary(vec.FMax, x, y))
	if l.has(sass.KeepNaN) {
		value = l.choose(l.ordered(x, y), value, l.number(uint32(single.NaN())))
	}
	if l.has(sass.XorSign) {
		value = l.choose(l.with(vec.And, l.binary(vec.FEqual, value, value), signBit), l.xorOfSigns(l.word), value)
	}
	l.result(value)
}

// xorOfSigns returns a row with the sign that XorSign gives, which comes from the sources before their absolute values.
func (l *lowerer) xorOfSigns(read func(sass.Operand) vec.Ref) vec.Ref {
	a, b := l.in.A, l.in.B
	if a.Negate || b.Negate || a.Select == sass.BothFromSingle || b.Select == sass.BothFromSingle {
		l.refuse("a source's modifier does not go with %s", sass.XorSign)
	}
	a.Absolute, b.Absolute = false, false
	return l.binary(vec.Xor, read(a), read(b))
}

// extreme returns the lesser or greater of two floats. A NaN loses to a number.
func extreme(x, y float64, least bool) float64 {
	switch {
	case math.IsNaN(x):
		return y
	case math.IsNaN(y):
		return x
	case least:
		return min(x, y)
	}
	return max(x, y)
}

func holds(c sass.Comparison, x, y float64) bool {
	switch {
	case x < y:
		return c&sass.Less != 0
	case x > y:
		return c&sass.Greater != 0
	case x == y:
		return c&sass.Equal != 0
	}
	return c&sass.Unordered != 0
}

// relation is holds in vector operations. compare does the three comparisons of singles, or the same for another type.
func relation[T any](l *lowerer, c sass.Comparison, x, y T, compare func(code vec.Code, x, y T) vec.Ref) vec.Ref {
	switch c {
	case 0:
		return zero
	case sass.Less:
		return compare(vec.FLess, x, y)
	case sass.Greater:
		return compare(vec.FLess, y, x)
	case sass.Equal:
		return compare(vec.FEqual, x, y)
	case sass.Less | sass.Equal:
		return compare(vec.FLessEqual, x, y)
	case sass.Greater | sass.Equal:
		return compare(vec.FLessEqual, y, x)
	case sass.Less | sass.Greater:
		return l.binary(vec.Or, compare(vec.FLess, x, y), compare(vec.FLess, y, x))
	case sass.Less | sass.Equal | sass.Greater:
		return l.binary(vec.And, compare(vec.FEqual, x, x), compare(vec.FEqual, y, y))
	}
	return l.not(relation(l, sass.Always^c, x, y, compare)) // one that holds for a NaN is the inverse of one that does not
}

func (l *lowerer) floatRelation(c sass.Comparison, x, y vec.Ref) vec.Ref {
	return relation(l, c, x, y, l.binary)
}

func (l *lowerer) compareFloats(in *sass.Instruction) {
	outcome := l.floatRelation(in.Compare, l.float(in.A), l.float(in.B))
	l.setOutcomes(outcome, l.not(outcome))
}

// floatSet is a comparison whose result goes to a register.
func (l *lowerer) floatSet(in *sass.Instruction) {
	outcome := l.combined(l.floatRelation(in.Compare, l.float(in.A), l.float(in.B)))
	if l.has(sass.AsFloat) {
		outcome = l.with(vec.And, outcome, singleOne)
	}
	l.result(outcome)
}

// checkDivision says whether the short sequence for A/B might overflow or lose bits. The hardware's bounds are not
// published. These are narrower than they need be, which only sends more divisions down the compiler's exact path.
func (l *lowerer) checkDivision(in *sass.Instruction) {
	const bias, reach = 127, 48
	moderate := func(o sass.Operand) vec.Ref {
		exponent := l.field(l.signedSingle(o), 23, 8, false)
		return l.with(vec.LessU, l.with(vec.Sub, exponent, bias-reach), 2*reach)
	}
	l.setPredicate(in.U, l.not(l.binary(vec.And, moderate(in.A), moderate(in.B))))
}

// functions are those of MUFU. The hardware approximates them; these are the exact values, rounded.
var functions = map[sass.Modifier]func(float64) float64{
	sass.Cosine:               func(x float64) float64 { return sineOfTurns(0.25 - math.Abs(x-math.Round(x))) },
	sass.Sine:                 sineOfTurns,
	sass.Exp2:                 math.Exp2,
	sass.Log2:                 func(x float64) float64 { return math.Log(x) / math.Ln2 },
	sass.Reciprocal:           reciprocal,
	sass.DoubleReciprocal:     reciprocal,
	sass.ReciprocalRoot:       reciprocalRoot,
	sass.DoubleReciprocalRoot: reciprocalRoot,
	sass.SquareRoot:           math.Sqrt,
	sass.Tanh:                 math.Tanh,
}

func reciprocal(x float64) float64     { return 1 / x }
func reciprocalRoot(x float64) float64 { return 1 / math.Sqrt(x) }

// sineOfTurns takes its angle in whole turns, as the hardware does. It reduces the angle exactly before it multiplies
// by π.
func sineOfTurns(x float64) float64 {
	if math.Abs(x) > 0.25 {
		x -= math.Round(x)
	}
	if math.Abs(x) > 0.25 {
		x = math.Copysign(0.5, x) - x
	}
	return math.Sin(2 * math.Pi * x)
}

func (l *lowerer) function(in *sass.Instruction) {
	f, format := meaning(l, functions, in.Mode), l.format(in.Type)
	var x vec.Ref
	var shift int
	if format == double { // it sees and gives only the high word
		x, shift = l.signedSingle(in.A), 32
	} else {
		x = l.floatSource(in.A, format)[0]
	}
	if in.Mode == sass.Reciprocal && format == single { // every division starts with this one
		l.result(l.unary(vec.Flush, l.binary(vec.FDiv, l.number(singleOne), l.unary(vec.Flush, x))))
		return
	}
	if in.Mode == sass.DoubleReciprocal && format == double {
		l.result(l.flushedHigh(l.onDoubles(vec.DDiv, l.doubleNumber(1), pair{zero, l.flushedHigh(x)}, none)[1]))
		return
	}
	flush := in.Mode != sass.Tanh && format != softfloat.Half
	l.result(l.each(func(x, _, _ uint32) uint32 {
		y := format.Round(f(valueOf(format, uint64(x)<<shift, flush)), softfloat.Nearest)
		return uint32(flushedBits(format, y, flush) >> shift)
	}, x, zero, zero))
}
