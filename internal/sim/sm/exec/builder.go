package exec

import (
	"slices"

	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// constant is a value that is the same in every lane of a block. Each gets a row outside the frame, which a Worker
// fills when it loads the program. That is how a kernel's parameters cost no more to read than a register.
type constant struct {
	source uint8 // a bank's number, or one of those below
	value  uint32
}

// The sources of a constant that is not in a bank.
const (
	immediate       = 128 + iota // the value itself
	blockCoordinate              // the value is an axis
	sharedBytes
	localBytes
	sharedWindowHigh
	checking // the condition that the launch has a Checker
)

// smNumber changes from block to block, so it is kept as a fourth coordinate.
var smNumber = constant{blockCoordinate, 3}

// builder collects the vector operations of one instruction at a time. Within an instruction every result is a new
// temporary, and registers change only at its end, so no lowering has to think about aliasing or about inactive lanes.
type builder struct {
	// Of the whole program.
	constants []constant
	known     map[constant]vec.Ref

	// Of the instruction.
	ops         []vec.Op
	assignments []assignment
	temporary   vec.Ref // the next free one
}

type assignment struct{ to, from vec.Ref }

func (b *builder) constant(c constant) vec.Ref {
	ref, ok := b.known[c]
	if !ok {
		b.constants = append(b.constants, c)
		ref = -vec.Ref(len(b.constants)) * vec.Next
		b.known[c] = ref
	}
	return ref
}

func (b *builder) number(v uint32) vec.Ref { return b.constant(constant{immediate, v}) }

// numberIn returns the value of r, if that is known now.
func (b *builder) numberIn(r vec.Ref) (uint32, bool) {
	if r >= 0 {
		return 0, false
	}
	c := b.constants[-r/vec.Next-1]
	return c.value, c.source == immediate
}

// numbersIn returns the values of three rows, if all are known now.
func (b *builder) numbersIn(x, y, z vec.Ref) (values [3]uint32, ok bool) {
	for i, r := range [...]vec.Ref{x, y, z} {
		value, known := b.numberIn(r)
		if !known {
			return values, false
		}
		values[i] = value
	}
	return values, true
}

// newRow returns a temporary. Successive calls give successive rows.
func (b *builder) newRow() vec.Ref {
	b.temporary += vec.Next
	return b.temporary - vec.Next
}

// newRows returns successive temporaries.
func (b *builder) newRows(count uint32) []vec.Ref {
	rows := make([]vec.Ref, count)
	for i := range rows {
		rows[i] = b.newRow()
	}
	return rows
}

// maker returns the index of the operation that computes r, or -1.
func maker(ops []vec.Op, r vec.Ref) int {
	return slices.IndexFunc(ops, func(op vec.Op) bool { return op.Code.Computes() && op.D == r })
}

// madeBy returns the operands of r, if this operation computed it.
func (b *builder) madeBy(code vec.Code, r vec.Ref) (x, y vec.Ref, ok bool) {
	if i := maker(b.ops, r); i >= 0 && b.ops[i].Code == code {
		return b.ops[i].A, b.ops[i].B, true
	}
	return 0, 0, false
}

// inverseOf returns x, if r was computed as not x.
func (b *builder) inverseOf(r vec.Ref) (vec.Ref, bool) {
	x, y, ok := b.madeBy(vec.Xor, r)
	return x, ok && y == ones
}

func (b *builder) unary(code vec.Code, x vec.Ref) vec.Ref     { return b.ternary(code, x, zero, zero) }
func (b *builder) binary(code vec.Code, x, y vec.Ref) vec.Ref { return b.ternary(code, x, y, zero) }
func (b *builder) not(x vec.Ref) vec.Ref                      { return b.binary(vec.Xor, x, ones) }

// across adds an operation that goes across lanes, and so is never folded.
func (b *builder) across(code vec.Code, x, y vec.Ref) vec.Ref {
	b.ops = append(b.ops, vec.Op{Code: code, D: b.newRow(), A: x, B: y, C: zero})
	return b.ops[len(b.ops)-1].D
}

// onDoubles adds an operation on doubles.
func (b *builder) onDoubles(code vec.Code, x, y, z pair) (out pair) {
	for i := range out {
		out[i] = b.newRow()
		b.ops = append(b.ops, vec.Op{Code: code, D: out[i], A: x[i], B: y[i], C: z[i]})
	}
	return out
}

// opposites has the comparisons whose inverse is an operation too.
var opposites = map[vec.Code]vec.Code{
	vec.Equal: vec.NotEqual, vec.LessU: vec.NotLessU, vec.LessS: vec.NotLessS,
	vec.NotEqual: vec.Equal, vec.NotLessU: vec.LessU, vec.NotLessS: vec.LessS,
}

// with applies an operation to x and a number.
func (b *builder) with(code vec.Code, x vec.Ref, v uint32) vec.Ref {
	return b.binary(code, x, b.number(v))
}

// choose is x where the condition holds, and y elsewhere.
func (b *builder) choose(condition, x, y vec.Ref) vec.Ref {
	return b.ternary(vec.Select, x, y, condition)
}

// field extracts bits of x.
func (b *builder) field(x vec.Ref, low, width uint32, signed bool) vec.Ref {
	if signed {
		return b.with(vec.ShiftSigned, b.with(vec.ShiftLeft, x, 32-low-width), 32-width)
	}
	// The shift has cleared the top bits, so the mask may include them. If it then is all ones, it folds away.
	mask := uint32(uint64(1)<<width-1) | ^(^uint32(0) >> low)
	return b.with(vec.And, b.with(vec.ShiftRight, x, low), mask)
}

// bySign picks between an operation on unsigned numbers and its signed twin, which follows it in package vec.
func bySign(unsigned vec.Code, signed bool) vec.Code {
	if signed {
		return unsigned + 1
	}
	return unsigned
}

// ternary returns a row that holds the result of an operation. It adds one only if it cannot fold or simplify it.
func (b *builder) ternary(code vec.Code, x, y, z vec.Ref) vec.Ref {
	if v, ok := b.numbersIn(x, y, z); ok {
		vec.Apply(code, v[:1], v[:1], v[1:2], v[2:])
		return b.number(v[0])
	}
	if simpler, ok := b.simplify(code, x, y, z); ok {
		return simpler
	}
	b.ops = append(b.ops, vec.Op{Code: code, D: b.newRow(), A: x, B: y, C: z})
	return b.ops[len(b.ops)-1].D
}

// simplify applies identities. Machine code is full of RZ, PT and multiplications by one.
func (b *builder) simplify(code vec.Code, x, y, z vec.Ref) (vec.Ref, bool) {
	switch code {
	case vec.Add, vec.Mul, vec.MulHighU, vec.MulHighS, vec.And, vec.Or, vec.Xor:
		if _, known := b.numberIn(x); known {
			x, y = y, x // these commute, and the cases below look for a number in y
		}
	}
	v, known := b.numberIn(y)
	switch code {
	case vec.Add, vec.Sub:
		if y == zero {
			return x, true
		}
		if p, q, ok := b.madeBy(vec.Add, x); ok {
			if code == vec.Sub {
				return b.ternary(vec.AddSub, p, q, y), true
			}
			return b.ternary(vec.Add3, p, q, y), true
		}
		if p, q, ok := b.madeBy(vec.Mul, x); ok && code == vec.Add {
			return b.ternary(vec.MulAdd, p, q, y), true
		}
		if p, q, ok := b.madeBy(vec.ShiftLeft, x); ok && code == vec.Add {
			if count, known := b.numberIn(q); known {
				return b.ternary(vec.MulAdd, p, b.number(1<<count), y), true
			}
		}
	case vec.Mul, vec.MulHighU, vec.MulHighS:
		if y == zero {
			return zero, true
		}
		return x, code == vec.Mul && known && v == 1
	case vec.ShiftLeft, vec.ShiftRight, vec.ShiftSigned:
		if known && v >= 32 && code != vec.ShiftSigned {
			return zero, true
		}
		return x, x == zero || y == zero
	case vec.LessU:
		return zero, x == y || y == zero
	case vec.And:
		if p, ok := b.inverseOf(y); ok {
			return b.binary(vec.AndNot, x, p), true
		}
		if y == zero {
			return zero, true
		}
		return x, y == ones
	case vec.Or:
		if y == ones {
			return ones, true
		}
		return x, y == zero
	case vec.Xor:
		if p, ok := b.inverseOf(x); ok && y == ones {
			return p, true
		}
		if i := maker(b.ops, x); i >= 0 && y == ones {
			if opposite, ok := opposites[b.ops[i].Code]; ok {
				return b.binary(opposite, b.ops[i].A, b.ops[i].B), true
			}
		}
		return x, y == zero
	case vec.Select:
		return b.simplifySelect(x, y, z)
	}
	return 0, false
}

func (b *builder) simplifySelect(x, y, condition vec.Ref) (vec.Ref, bool) {
	if p, ok := b.inverseOf(condition); ok {
		return b.choose(p, y, x), true
	}
	switch {
	case condition == ones || x == y:
		return x, true
	case condition == zero:
		return y, true
	case y == zero:
		return b.binary(vec.And, x, condition), true
	case x == ones:
		return b.binary(vec.Or, y, condition), true
	case x == zero:
		return b.binary(vec.AndNot, y, condition), true
	}
	return 0, false
}

// table computes a function of up to three inputs from its truth table, in which the first input is the top bit of
// the index.
func (b *builder) table(truth uint32, inputs ...vec.Ref) vec.Ref {
	if len(inputs) == 0 {
		return b.number(-(truth & 1))
	}
	half := uint32(1) << (len(inputs) - 1)
	// Split the table on the first input.
	unset, set := truth&(1<<half-1), truth>>half&(1<<half-1)
	rest := b.table(unset, inputs[1:]...)
	switch {
	case set == unset:
		return rest
	case set^unset == 1<<half-1:
		return b.binary(vec.Xor, rest, inputs[0])
	}
	return b.choose(inputs[0], b.table(set, inputs[1:]...), rest)
}

// set assigns to a register or predicate, at the end of the instruction. Of two assignments to one, the later wins.
func (b *builder) set(to, from vec.Ref) {
	b.assignments = slices.DeleteFunc(b.assignments, func(a assignment) bool { return a.to == to })
	if to != sinkRows && to != from {
		b.assignments = append(b.assignments, assignment{to, from})
	}
}
