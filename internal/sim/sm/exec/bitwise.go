package exec

import (
	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

func (l *lowerer) move(in *sass.Instruction) {
	x := l.word(in.A)
	if in.Spared != 0 {
		x = l.choose(l.inQuad(uint32(in.Spared)), l.word(in.D), x)
	}
	l.result(x)
}

func (l *lowerer) selectInteger(in *sass.Instruction) {
	l.result(l.choose(l.condition(in.P), l.word(in.A), l.word(in.B)))
}

// logic is any function of three bits, given by its truth table. Its predicate says whether the result is not zero.
func (l *lowerer) logic(in *sass.Instruction) {
	// The table is indexed by the bits A, B, C. C is most often RZ, and making it the top bit lets the rest fold.
	var rotated uint32
	for abc := range 8 {
		cab := abc&1<<2 | abc>>1
		rotated |= uint32(in.Truth[0]) >> abc & 1 << cab
	}
	value := l.table(rotated, l.word(in.C), l.word(in.A), l.word(in.B))
	l.result(value)
	combine := vec.Or
	if l.has(sass.PredicateAnd) {
		combine = vec.And
	}
	l.setPredicate(in.U, l.binary(combine, l.nonZero(value), l.condition(in.P)))
}

// predicateLogic is two functions of three conditions.
func (l *lowerer) predicateLogic(in *sass.Instruction) {
	x, y, z := l.condition(in.A), l.condition(in.B), l.condition(in.C)
	l.setPredicate(in.U, l.table(uint32(in.Truth[0]), x, y, z))
	l.setPredicate(in.V, l.table(uint32(in.Truth[1]), x, y, z))
}

// firstPredicate returns the row of P0, or of UP0 in a uniform instruction.
func (l *lowerer) firstPredicate() vec.Ref {
	if l.uniform {
		return uniformPredicates
	}
	return predicateRows
}

// predicatesToRegister copies the predicates that the mask B names into one byte of A.
func (l *lowerer) predicatesToRegister(in *sass.Instruction) {
	low := in.A.Select.LowBit()
	mask := l.with(vec.ShiftLeft, l.with(vec.And, l.word(in.B), 0xff), low)
	packed := zero
	for i := range uint32(predicateCount) {
		bit := l.with(vec.And, mask, 1<<(low+i))
		packed = l.binary(vec.Or, packed, l.binary(vec.And, nth(l.firstPredicate(), i), bit))
	}
	l.result(l.binary(vec.Or, l.binary(vec.AndNot, l.word(in.A), mask), packed))
}

// registerToPredicates is the reverse.
func (l *lowerer) registerToPredicates(in *sass.Instruction) {
	x, mask, low := l.word(in.A), l.word(in.B), in.A.Select.LowBit()
	for i := range uint32(predicateCount) {
		p := nth(l.firstPredicate(), i)
		l.set(p, l.choose(l.field(mask, i, 1, true), l.field(x, low+i, 1, true), p))
	}
}

// bitCount returns a source that counts bits. It wraps at limit or stops there, as the instruction says.
func (l *lowerer) bitCount(o sass.Operand, limit uint32) vec.Ref {
	if l.has(sass.Wrap) {
		return l.with(vec.And, l.word(o), limit-1)
	}
	return l.with(vec.MinU, l.word(o), limit)
}

// shiftCount is bitCount for a plain shift, to which all counts from 32 up are the same.
func (l *lowerer) shiftCount(o sass.Operand, limit uint32) vec.Ref {
	if l.has(sass.Wrap) {
		return l.bitCount(o, limit)
	}
	return l.word(o)
}

// funnelShift shifts the 64-bit C:A by B, and gives the low word or the high one. The type limits the count.
func (l *lowerer) funnelShift(in *sass.Instruction) {
	width, upper := in.Type.Bits(), l.has(sass.High)
	shiftRight := bySign(vec.ShiftRight, in.Type.Signed())
	low, high, by := l.word(in.A), l.word(in.C), l.bitCount(in.B, width)
	// Whichever of these is negative is a huge count, and shifts everything out.
	rest, beyond := l.binary(vec.Sub, l.number(32), by), l.with(vec.Sub, by, 32)
	var value vec.Ref
	switch {
	case in.Mode == sass.Right && upper:
		value = l.binary(shiftRight, high, l.shiftCount(in.B, width))
	case in.Mode == sass.Right:
		value = l.binary(vec.Or, l.binary(vec.ShiftRight, low, by), l.binary(vec.ShiftLeft, high, rest))
		if width == 64 {
			value = l.choose(l.with(vec.LessU, by, 32), value, l.binary(shiftRight, high, beyond))
		}
	case upper:
		value = l.binary(vec.Or, l.binary(vec.ShiftLeft, high, by), l.binary(vec.ShiftRight, low, rest))
		if width == 64 {
			value = l.binary(vec.Or, value, l.binary(vec.ShiftLeft, low, beyond))
		}
	default:
		value = l.binary(vec.ShiftLeft, low, l.shiftCount(in.B, width))
	}
	l.result(value)
}

// extend keeps the low B bits of A, and fills the others with the sign or with zeros.
func (l *lowerer) extend(in *sass.Instruction) {
	spare := l.binary(vec.Sub, l.number(32), l.bitCount(in.B, 32))
	l.result(l.binary(bySign(vec.ShiftRight, in.Type.Signed()), l.binary(vec.ShiftLeft, l.word(in.A), spare), spare))
}

// bitMask gives B ones, from bit A up.
func (l *lowerer) bitMask(in *sass.Instruction) {
	low, width := l.shiftCount(in.A, 32), l.shiftCount(in.B, 32)
	l.result(l.binary(vec.ShiftLeft, l.not(l.binary(vec.ShiftLeft, ones, width)), low))
}

// permuteSelectors are the selectors that each mode of PRMT makes of the low two bits of B.
var permuteSelectors = map[sass.Modifier][4]uint32{
	sass.Forward4:       {0x3210, 0x4321, 0x5432, 0x6543},
	sass.Backward4:      {0x5670, 0x6701, 0x7012, 0x0123},
	sass.Replicate8:     {0x0000, 0x1111, 0x2222, 0x3333},
	sass.EdgeClampLeft:  {0x3210, 0x3211, 0x3222, 0x3333},
	sass.EdgeClampRight: {0x0000, 0x1110, 0x2210, 0x3210},
	sass.Replicate16:    {0x1010, 0x3232, 0x1010, 0x3232},
}

// permute picks four bytes from the eight of C:A. Each has four bits of the selector B: three for its number, and one
// that asks for its sign in its place.
func (l *lowerer) permute(in *sass.Instruction) {
	low, selector, high := l.word(in.A), l.word(in.B), l.word(in.C)
	if in.Mode != "" {
		selectors := meaning(l, permuteSelectors, in.Mode)
		inMode := func(low, b, high uint32) uint32 { return pickBytes(low, selectors[b&3], high) }
		l.result(l.each(inMode, low, selector, high))
	} else if fixed, known := l.numberIn(selector); known {
		l.result(l.fixedPermute(pair{low, high}, fixed))
	} else {
		l.result(l.each(pickBytes, low, selector, high))
	}
}

func pickBytes(low, selector, high uint32) (out uint32) {
	for i := range 4 {
		pick := selector >> (4 * i)
		value := uint8((uint64(high)<<32 | uint64(low)) >> (pick & 7 * 8))
		if pick&8 != 0 {
			value = uint8(int8(value) >> 7)
		}
		out |= uint32(value) << (8 * i)
	}
	return out
}

// fixedPermute turns a selector that is known into shifts and masks. Positions are in bits.
func (l *lowerer) fixedPermute(sources pair, selector uint32) vec.Ref {
	pickFor := func(to uint32) uint32 { return selector >> (to / 2) & 15 }
	out := zero
	for to := uint32(0); to < 32; {
		pick := pickFor(to)
		x, from, width := sources[pick>>2&1], pick&3*8, uint32(8)
		// Bytes that stay neighbours move together.
		for pick < 8 && max(to, from)+width < 32 && pickFor(to+width) == pick+width/8 {
			width += 8
		}
		switch {
		case pick >= 8:
			x = l.field(x, from+7, 1, true)
		case from > to:
			x = l.with(vec.ShiftRight, x, from-to)
		default:
			x = l.with(vec.ShiftLeft, x, to-from)
		}
		out = l.choose(l.number(uint32(uint64(1)<<width-1)<<to), x, out)
		to += width
	}
	return out
}

// leadingOne finds the highest bit that is set, or for a signed source that differs from the sign. With none it gives
// -1.
func (l *lowerer) leadingOne(in *sass.Instruction) {
	x := l.inverted(in.A)
	if in.Type.Signed() {
		x = l.binary(vec.Xor, x, l.with(vec.ShiftSigned, x, 31))
	}
	zeros := l.unary(vec.LeadingZeros, x)
	if l.has(sass.AsShift) {
		l.result(l.binary(vec.Or, zeros, l.binary(vec.Equal, x, zero)))
	} else {
		l.result(l.binary(vec.Sub, l.number(31), zeros))
	}
}

func (l *lowerer) reverseBits(in *sass.Instruction) { l.result(l.unary(vec.Reverse, l.word(in.A))) }
func (l *lowerer) countOnes(in *sass.Instruction)   { l.result(l.unary(vec.CountOnes, l.inverted(in.A))) }
