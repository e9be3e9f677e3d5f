// Package vec runs straight lists of simple operations on rows of 32 lanes. The SM lowers its common instructions to
// them, so that a run of instructions costs one call and only this small set needs vector code.
//
// There are three executors with the same results bit for bit: portable Go, AVX2 and NEON. The assembly checks the
// addresses of loads and stores but trusts the Refs and window numbers in an Op. The package touches only the Machine
// and the windows that it is given.
package vec

// Row is one 32-bit value for each lane of a warp. A condition is all ones where it holds, and zero elsewhere.
type Row [32]uint32

// Fill sets every lane to v.
func (r *Row) Fill(v uint32) {
	if accelerated {
		fillVector(r, v)
		return
	}
	for i := range r {
		r[i] = v
	}
}

// Spread makes r the condition that holds in the given lanes.
func (r *Row) Spread(lanes uint32) {
	for i := 0; i < len(r); i += 4 {
		*(*[4]uint32)(r[i:]) = nibbles[lanes>>i&15]
	}
}

const on = ^uint32(0)

var nibbles = [16][4]uint32{
	{0, 0, 0, 0}, {on, 0, 0, 0}, {0, on, 0, 0}, {on, on, 0, 0}, {0, 0, on, 0}, {on, 0, on, 0}, {0, on, on, 0}, {on, on, on, 0},
	{0, 0, 0, on}, {on, 0, 0, on}, {0, on, 0, on}, {on, on, 0, on}, {0, 0, on, on}, {on, 0, on, on}, {0, on, on, on}, {on, on, on, on},
}

// Lanes returns the lanes in which the condition r holds.
func (r *Row) Lanes() uint32 {
	if accelerated {
		return lanesVector(r)
	}
	return lanesPortable(r)
}

// Highest returns the greatest sum of a lane and offset. The sums wrap.
func (r *Row) Highest(offset uint32) (highest uint32) {
	if accelerated {
		return highestVector(r, offset)
	}
	for _, v := range r {
		highest = max(highest, v+offset)
	}
	return highest
}

// Follow returns the lanes in which low is start plus steps, and high is upper.
func Follow(low, high, steps *Row, start, upper uint32) uint32 {
	if accelerated {
		return followVector(low, high, steps, start, upper)
	}
	return followPortable(low, high, steps, start, upper)
}

// Ref names a row by its offset in bytes: from the start of the frame, or if negative from the end of the constants.
type Ref int32

// Next is the distance from a row of the frame to the one after it.
const Next Ref = 128

// Code is an operation. Unless its comment says otherwise it sets D from A and B, lane by lane. Floats are single
// precision and round to nearest, and a NaN result is 0x7fffffff.
type Code uint32

// The operations.
const (
	Stop Code = iota // return to the caller, if any lane passes the guard

	// Loads and stores act on the lanes that pass the guard. B:A is the address, and D the first row of data. If one
	// of those lanes is misaligned or outside the window, they do nothing and act as Stop.
	LoadU8
	LoadS8
	LoadU16
	LoadS16
	Load32
	Load64
	Load128
	Store8
	Store16
	Store32
	Store64
	Store128

	Move       // A
	Flush      // A, or the zero of its sign if it is subnormal
	IntToFloat // of a signed A
	FloatToInt // A, truncated and clamped to signed; 0 for a NaN
	RoundEven  // A as a whole number; the four are in the order of the rounding modes
	RoundDown
	RoundUp
	RoundZero
	CountOnes
	LeadingZeros
	Reverse // the bits of A

	Add
	Sub
	Mul
	And
	AndNot // A &^ B
	Or
	Xor
	ShiftLeft // shifts take all 32 bits of B
	ShiftRight
	ShiftSigned
	Equal
	LessU
	LessS
	NotEqual
	NotLessU
	NotLessS
	MinU
	MinS
	MaxU
	MaxS
	FAdd
	FMul
	FDiv
	FMin // a NaN loses to a number, and -0 is less than +0
	FMax
	FEqual
	FLess
	FLessEqual

	Add3     // A + B + C
	AddSub   // A + B - C
	MulAdd   // A*B + C
	MulHighU // the upper word of A*B + C, where C is unsigned
	MulHighS
	Select // A's bits where C's are set, else B's
	FMulAdd

	// These two go across lanes.
	Permute // A's lane that the low five bits of B name
	Ballot  // a bit for each active lane in which the condition A holds

	// An operation on doubles takes two Ops with the same code. The first names the rows of the low words, and the second
	// those of the high words. It reads all its sources before it writes. A NaN result is 0xfff8<<48.
	DRoundEven
	DRoundDown
	DRoundUp
	DRoundZero
	DAdd
	DMul
	DDiv
	DEqual // a comparison gives its condition in both words
	DLess
	DLessEqual
	DMulAdd

	codes
)

// Computes reports whether the operation only computes D from its sources, and so is not a Stop, a load or a store.
func (c Code) Computes() bool { return c >= Move }

// OnDoubles reports whether the operation takes two Ops.
func (c Code) OnDoubles() bool { return c >= DRoundEven }

// Op is one operation and its operands.
type Op struct {
	Code    Code
	D       Ref    // always in the frame
	A, B, C Ref    // for Stop, loads and stores C is the guard: a condition, or zero for none
	Flip    uint32 // all ones inverts the guard
	Window  uint32 // an index in Machine.Windows
	Tag     uint32 // the caller's own
}

// Window is the memory that a load or store may touch. The zero value is closed.
type Window struct {
	Bytes     []byte
	Low, High uint32 // the address of Bytes[0]; offsets from Low wrap and do not carry into High
	Span      uint32 // an access may start at offsets below it; less than 1<<31
	Keep      uint32 // is ANDed into Span after each access: zero closes the window again
}

// Machine is the state that operations act on.
type Machine struct {
	Frame, Constants []Row
	Windows          []Window
	Active           uint32 // the lanes that may pass a guard
	Lanes            uint32 // those that passed the guard of the operation at which Run stopped

	offsets Row // of the access in progress, whose data may overwrite its address
}

// Row returns the row that r names.
func (m *Machine) Row(r Ref) *Row {
	if r < 0 {
		return &m.Constants[len(m.Constants)+int(r>>7)]
	}
	return &m.Frame[r>>7]
}

// Run executes ops from index at, and returns the index of the one that stopped it. Some lane must be active, and
// the last of ops must be a Stop with no guard.
func (m *Machine) Run(ops []Op, at int) int {
	if accelerated {
		return at + runVector(m, &ops[at])
	}
	return m.runPortable(ops, at)
}
