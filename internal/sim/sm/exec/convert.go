package exec

import (
	"math"

	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/softfloat"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// floatSource returns a source of any format, in the low bits of a pair and with its modifiers applied.
func (l *lowerer) floatSource(o sass.Operand, format softfloat.Format) pair {
	switch format {
	case double:
		return l.double(o)
	case single:
		return pair{l.signedSingle(o), zero}
	}
	return pair{l.withSign(o, l.field(l.word(o), o.Select.LowBit(), 16, false), halfSign), zero}
}

// In a conversion, FlushToZero applies only to single precision.
func (l *lowerer) flushesIn(format softfloat.Format) bool {
	return l.has(sass.FlushToZero) && format == single
}

func (l *lowerer) floatToFloat(in *sass.Instruction) {
	to, from, mode := l.format(in.Type), l.format(in.TypeA), l.rounding()
	flushSource, flushResult := l.flushesIn(from), l.flushesIn(to)
	l.resultValue(l.eachWide(func(x, _, _ uint64) uint64 {
		return flushedBits(to, to.Round(valueOf(from, x, flushSource), mode), flushResult)
	}, l.floatSource(in.A, from), none, none), to == double)
}

// wholeFloat rounds a single to a whole number, which stays a float.
func (l *lowerer) wholeFloat(x vec.Ref, mode softfloat.Mode) vec.Ref {
	return l.unary(vec.RoundEven+vec.Code(mode), x)
}

func (l *lowerer) roundFloat(in *sass.Instruction) {
	format, mode := l.format(in.Type), l.rounding()
	x := l.floatSource(in.A, format)
	if l.flushesIn(format) {
		x[0] = l.unary(vec.Flush, x[0])
	}
	if format == single {
		l.result(l.wholeFloat(x[0], mode))
		return
	}
	if format == double {
		l.resultValue(l.onDoubles(vec.DRoundEven+vec.Code(mode), x, none, none), true)
		return
	}
	l.result(l.each(func(x, _, _ uint32) uint32 {
		return uint32(format.Round(softfloat.Integral(format.Value(uint64(x)), mode), softfloat.Nearest))
	}, x[0], zero, zero))
}

// wholeWord rounds a single to a signed word, which is zero for a NaN.
func (l *lowerer) wholeWord(x vec.Ref, mode softfloat.Mode) vec.Ref {
	if mode != softfloat.Zero {
		x = l.wholeFloat(x, mode)
	}
	return l.unary(vec.FloatToInt, x)
}

// rangeOf returns the least and the greatest value of an integer type, the first in two's complement.
func rangeOf(t sass.Type) (least, most uint64) {
	most = math.MaxUint64 >> (64 - t.Bits())
	if t.Signed() {
		return ^(most >> 1), most >> 1
	}
	return 0, most
}

// clamped limits a signed word to the range of a narrower type.
func (l *lowerer) clamped(x vec.Ref, t sass.Type) vec.Ref {
	least, most := rangeOf(t)
	return l.with(vec.MinS, l.with(vec.MaxS, x, uint32(least)), uint32(most))
}

// floatToInteger rounds and clamps. A NaN becomes the integer with only its top bit set, unless NaNToZero is given.
func (l *lowerer) floatToInteger(in *sass.Instruction) {
	from, mode, width := l.format(in.TypeA), l.rounding(), in.Type.Bits()
	x, zeroForNaN := l.floatSource(in.A, from), l.has(sass.NaNToZero)
	if from == single && zeroForNaN && (width < 32 || in.Type == sass.S32) {
		whole := l.wholeWord(l.flushed(x[0]), mode)
		if width < 32 {
			whole = l.clamped(whole, in.Type)
		}
		l.result(whole)
		return
	}

	flush := l.flushesIn(from)
	least, most := rangeOf(in.Type)
	var forNaN uint64
	if !zeroForNaN {
		forNaN = least | 1<<(width-1)
	}
	if from == double && width <= 32 {
		l.result(l.doubleToWord(x, in.Type, mode, uint32(forNaN)))
		return
	}
	l.resultValue(l.eachWide(func(x, _, _ uint64) uint64 {
		whole := softfloat.Integral(valueOf(from, x, flush), mode)
		switch {
		case math.IsNaN(whole):
			return forNaN
		case whole <= float64(int64(least)):
			return least
		case whole >= float64(most):
			return most
		case whole < 0:
			return uint64(int64(whole))
		}
		return uint64(whole)
	}, x, none, none), width == 64)
}

func (l *lowerer) integerToFloat(in *sass.Instruction) {
	to, mode := l.format(in.Type), l.rounding()
	width, signed := in.TypeA.Bits(), in.TypeA.Signed()
	x := l.value(in.A, width == 64)
	if width < 32 {
		x[0] = l.field(x[0], in.A.Select.LowBit(), width, signed)
	}
	switch {
	case to == single && (width < 32 || in.TypeA == sass.S32 && mode == softfloat.Nearest):
		l.result(l.unary(vec.IntToFloat, x[0]))
		return
	case to == single && in.TypeA == sass.U32 && mode == softfloat.Nearest:
		// Each half converts exactly, and the fused sum rounds once.
		high := l.unary(vec.IntToFloat, l.field(x[0], 16, 16, false))
		low := l.unary(vec.IntToFloat, l.field(x[0], 0, 16, false))
		l.result(l.ternary(vec.FMulAdd, high, l.number(math.Float32bits(1<<16)), low))
		return
	case to == double && width <= 32:
		l.resultValue(l.wordToDouble(x[0], signed), true)
		return
	case signed && width < 64:
		x[1] = l.with(vec.ShiftSigned, x[0], 31)
	}
	l.resultValue(l.eachWide(func(x, _, _ uint64) uint64 {
		if signed && int64(x) < 0 {
			return to.FromInteger(true, -x, mode)
		}
		return to.FromInteger(false, x, mode)
	}, x, none, none), to == double)
}

func (l *lowerer) narrow(in *sass.Instruction) { l.result(l.clamped(l.word(in.A), in.Type)) }

// pack clamps two words and puts them side by side, y lowest, below as much of C as there is room for.
func (l *lowerer) pack(in *sass.Instruction, x, y vec.Ref) {
	width := in.Type.Bits()
	packed := l.with(vec.ShiftRight, l.word(in.C), in.C.Select.LowBit())
	for _, part := range [...]vec.Ref{x, y} {
		packed = l.choose(l.number(1<<width-1), l.clamped(part, in.Type), l.with(vec.ShiftLeft, packed, width))
	}
	l.result(packed)
}

func (l *lowerer) narrowAndPack(in *sass.Instruction) { l.pack(in, l.word(in.A), l.word(in.B)) }

func (l *lowerer) floatsToBytes(in *sass.Instruction) {
	mode := l.rounding()
	l.pack(in, l.wholeWord(l.word(in.A), mode), l.wholeWord(l.word(in.B), mode))
}

// packHalves rounds B to the low half of its result. The high half is A, rounded too, or a half of C.
func (l *lowerer) packHalves(in *sass.Instruction) {
	format, mode := l.format(in.Type), l.rounding()
	rectify, finite := l.has(sass.Rectify), l.has(sass.SaturateFinite)
	convert := func(x uint32) uint32 {
		half := format.Round(singleValue(x), mode)
		if finite && half&^halfSign == format.Infinity() {
			half--
		}
		if rectify {
			half = clampHalf(format, half, false)
		}
		return uint32(half)
	}
	if in.Mode == sass.MergeC {
		high := l.field(l.word(in.C), in.C.Select.LowBit(), 16, false)
		l.result(l.each(func(x, y, _ uint32) uint32 { return x<<16 | convert(y) }, high, l.word(in.B), zero))
		return
	}
	l.result(l.each(func(x, y, _ uint32) uint32 { return convert(x)<<16 | convert(y) }, l.word(in.A), l.word(in.B), zero))
}
