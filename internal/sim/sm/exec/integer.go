package exec

import (
	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// sum is an addition in progress. The hardware negates by inverting and adding one, which shows in the carries.
type sum struct {
	b         *builder
	total     vec.Ref
	extended  bool // it goes on from lower words, which have added the one of any negation
	wantCarry bool // without it, the carries stay false and cost nothing

	oneCarry, twoCarries vec.Ref // conditions: there were at least so many
}

func (l *lowerer) newSum(extended, wantCarry bool) *sum {
	return &sum{b: &l.builder, total: zero, extended: extended, wantCarry: wantCarry, oneCarry: zero, twoCarries: zero}
}

// become moves to a new total, which is less than either addend if the addition carried.
func (s *sum) become(total, addend vec.Ref) {
	if s.wantCarry && s.total != zero {
		carry := s.b.binary(vec.LessU, total, addend)
		s.twoCarries = s.b.binary(vec.Or, s.twoCarries, s.b.binary(vec.And, s.oneCarry, carry))
		s.oneCarry = s.b.binary(vec.Or, s.oneCarry, carry)
	}
	s.total = total
}

func (s *sum) add(x vec.Ref, negated bool) {
	switch {
	case !negated:
		s.become(s.b.binary(vec.Add, s.total, x), x)
	case s.extended:
		s.add(s.b.not(x), false)
	case s.wantCarry:
		s.add(s.b.not(x), false)
		s.carryIn(ones)
	default:
		s.total = s.b.binary(vec.Sub, s.total, x)
	}
}

// carryIn adds one where the condition holds. A condition that holds is -1, so it is subtracted.
func (s *sum) carryIn(condition vec.Ref) { s.become(s.b.binary(vec.Sub, s.total, condition), s.total) }

// carry returns a carry that comes in. Only an extended addition has any.
func (l *lowerer) carry(o sass.Operand) vec.Ref {
	if o.Kind == sass.Absent {
		return zero
	}
	return l.condition(o)
}

// addThree is A+B+C. Three addends can carry twice, so it has two predicates for carries out and two for carries in.
func (l *lowerer) addThree(in *sass.Instruction) {
	s := l.newSum(l.has(sass.Extended), isKept(in.U) || isKept(in.V))
	for _, o := range [...]sass.Operand{in.A, in.B, in.C} {
		s.add(l.word(o), o.Negate)
	}
	s.carryIn(l.carry(in.P))
	s.carryIn(l.carry(in.Q))
	l.result(s.total)
	l.setPredicate(in.U, s.oneCarry)
	l.setPredicate(in.V, s.twoCarries)
}

// shiftAndAdd is (A<<Shift)+B. With High it takes the upper word of the 64-bit C:A after the shift.
func (l *lowerer) shiftAndAdd(in *sass.Instruction) {
	var shifted vec.Ref
	switch {
	case !l.has(sass.High):
		shifted = l.with(vec.ShiftLeft, l.word(in.A), in.Shift)
	case l.has(sass.SignExtend):
		shifted = l.with(vec.ShiftSigned, l.word(in.A), 32-in.Shift)
	default:
		upper := l.with(vec.ShiftLeft, l.word(in.C), in.Shift)
		shifted = l.binary(vec.Or, upper, l.with(vec.ShiftRight, l.word(in.A), 32-in.Shift))
	}
	s := l.newSum(l.has(sass.Extended), isKept(in.U))
	s.add(shifted, in.A.Negate)
	s.add(l.word(in.B), in.B.Negate)
	s.carryIn(l.carry(in.P))
	l.result(s.total)
	l.setPredicate(in.U, s.oneCarry)
}

// multiplyAdd is A×B+C: the low word, the high word, or both.
func (l *lowerer) multiplyAdd(in *sass.Instruction) {
	switch {
	case l.has(sass.Wide):
		l.resultValue(l.wideProduct(in), true)
	case l.has(sass.High):
		l.result(l.wideProduct(in)[1])
	default: // the low word is the same for signed and unsigned factors
		s := l.newSum(l.has(sass.Extended), false)
		s.add(l.binary(vec.Mul, l.word(in.A), l.word(in.B)), false)
		s.add(l.word(in.C), in.C.Negate)
		s.carryIn(l.carry(in.P))
		l.result(s.total)
	}
}

// wideProduct is A×B+C in 64 bits. It sets the carry out of them.
func (l *lowerer) wideProduct(in *sass.Instruction) pair {
	x, y, addend := l.word(in.A), l.word(in.B), l.pair(in.C)
	upper := bySign(vec.MulHighU, in.Type.Signed())
	if !l.has(sass.Extended) && !in.C.Negate && !isKept(in.U) && in.P.Kind == sass.Absent { // as for every address
		high := l.binary(vec.Add, l.ternary(upper, x, y, addend[0]), addend[1])
		return pair{l.binary(vec.Add, l.binary(vec.Mul, x, y), addend[0]), high}
	}
	low, high := l.newSum(l.has(sass.Extended), true), l.newSum(true, isKept(in.U))
	high.add(l.binary(upper, x, y), false)
	low.add(l.binary(vec.Mul, x, y), false)
	low.add(addend[0], in.C.Negate)
	low.carryIn(l.carry(in.P))
	high.add(addend[1], in.C.Negate)
	high.carryIn(low.oneCarry)
	l.setPredicate(in.U, high.oneCarry)
	return pair{low.total, high.total}
}

// firstDotByte is the first of the bytes of B that each mode of IDP uses.
var firstDotByte = map[sass.Modifier]uint32{sass.FourBytes: 0, sass.TwoLowBytes: 0, sass.TwoHighBytes: 2}

// dotProduct multiplies the four bytes or two halves of A by bytes of B, and adds the products to C.
func (l *lowerer) dotProduct(in *sass.Instruction) {
	width, firstByte := in.TypeA.Bits(), meaning(l, firstDotByte, in.Mode)
	total := l.word(in.C)
	for i := range 32 / width {
		x := l.field(l.word(in.A), i*width, width, in.TypeA.Signed())
		y := l.field(l.word(in.B), 8*(firstByte+i), 8, in.TypeB.Signed())
		total = l.ternary(vec.MulAdd, x, y, total)
	}
	l.result(total)
}

func (l *lowerer) distance(x, y vec.Ref, signed bool) vec.Ref {
	return l.binary(vec.Sub, l.binary(bySign(vec.MaxU, signed), x, y), l.binary(bySign(vec.MinU, signed), x, y))
}

// difference is |A-B|+C.
func (l *lowerer) difference(in *sass.Instruction) {
	l.result(l.binary(vec.Add, l.distance(l.word(in.A), l.word(in.B), in.Type.Signed()), l.word(in.C)))
}

// byteDifferences is |A-B| for each of four bytes. It packs them, or with Accumulate adds them all to C.
func (l *lowerer) byteDifferences(in *sass.Instruction) {
	signed, accumulate := in.Type.Signed(), l.has(sass.Accumulate)
	total := zero
	if accumulate {
		total = l.word(in.C)
	}
	for low := uint32(0); low < 32; low += 8 {
		part := l.distance(l.field(l.word(in.A), low, 8, signed), l.field(l.word(in.B), low, 8, signed), signed)
		if !accumulate {
			part = l.with(vec.ShiftLeft, part, low)
		}
		total = l.binary(vec.Add, total, part)
	}
	l.result(total)
}

func (l *lowerer) absolute(in *sass.Instruction) {
	x := l.word(in.A)
	l.result(l.binary(vec.MaxS, x, l.binary(vec.Sub, zero, x)))
}

// integerExtreme is the minimum where P holds, and the maximum elsewhere.
func (l *lowerer) integerExtreme(in *sass.Instruction) {
	x, y, signed := l.word(in.A), l.word(in.B), in.Type.Signed()
	wantLeast := l.condition(in.P)
	l.result(l.choose(wantLeast, l.binary(bySign(vec.MinU, signed), x, y), l.binary(bySign(vec.MaxU, signed), x, y)))
}

func (l *lowerer) compareIntegers(in *sass.Instruction) {
	x, y := l.word(in.A), l.word(in.B)
	holds := l.integerRelation(in.Compare, x, y, in.Type.Signed())
	if l.has(sass.ExtendedCompare) { // where the upper words are equal, the lower ones decide
		holds = l.choose(l.binary(vec.Equal, x, y), l.condition(in.Q), holds)
	}
	l.setOutcomes(holds, l.not(holds))
}

func (l *lowerer) integerRelation(c sass.Comparison, x, y vec.Ref, signed bool) vec.Ref {
	const ordered = sass.Less | sass.Equal | sass.Greater
	switch c & ordered {
	case 0:
		return zero
	case sass.Less:
		return l.binary(bySign(vec.LessU, signed), x, y)
	case sass.Equal:
		return l.binary(vec.Equal, x, y)
	case sass.Greater:
		return l.binary(bySign(vec.LessU, signed), y, x)
	}
	return l.not(l.integerRelation(c^ordered, x, y, signed))
}
