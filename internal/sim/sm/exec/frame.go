package exec

import (
	"math/bits"

	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

const (
	warpSize = 32
	allLanes = ^uint32(0)
	signBit  = 1 << 31
)

// How many of each kind of row a frame has. The registers come last, because their number depends on the launch.
const (
	widestAccess        = 4 // the rows of a 16-byte load or store
	predicateCount      = 7
	temporaryCount      = 63
	uniformRegisterRows = 80
	maxRegisters        = 255
)

// The rows of a warp's frame. A predicate is a row whose lanes are all ones or zero, and a uniform register is a row
// whose lanes are equal. So one lowering serves an instruction and its uniform twin.
const (
	sinkRows          vec.Ref = 0                                // take what is written to RZ or PT
	zeroRows                  = sinkRows + widestAccess*vec.Next // stand for RZ where a row of the frame is needed
	activeRow                 = zeroRows + widestAccess*vec.Next // holds in the lanes of the running path
	laneRow                   = activeRow + vec.Next
	threadRows                = laneRow + vec.Next // the thread's x, y and z
	threadIndexRow            = threadRows + 3*vec.Next
	returnRows                = threadIndexRow + vec.Next // the two words of Rpc
	predicateRows             = returnRows + 2*vec.Next
	uniformPredicates         = predicateRows + predicateCount*vec.Next
	temporaryRows             = uniformPredicates + predicateCount*vec.Next // live only within one instruction
	uniformRows               = temporaryRows + temporaryCount*vec.Next
	registerRows              = uniformRows + uniformRegisterRows*vec.Next
)

// The first two constants of every program. As conditions they are false and true.
const (
	zero = -1 * vec.Next
	ones = -2 * vec.Next
)

// nth returns the row that lies n after first.
func nth(first vec.Ref, n uint32) vec.Ref { return first + vec.Ref(n)*vec.Next }

// pair is a 64-bit value, low word first.
type pair [2]vec.Ref

// none stands for a pair that is not used.
var none = pair{zero, zero}

// wideRows are the two rows of a pair.
type wideRows struct{ low, high *vec.Row }

// row and wide find rows for the running warp. They are how a step gets at its operands.
func (w *Worker) row(r vec.Ref) *vec.Row { return w.machine.Row(r) }
func (w *Worker) wide(p pair) wideRows   { return wideRows{w.row(p[0]), w.row(p[1])} }

func (r wideRows) get(lane int) uint64    { return uint64(r.high[lane])<<32 | uint64(r.low[lane]) }
func (r wideRows) put(lane int, v uint64) { r.low[lane], r.high[lane] = uint32(v), uint32(v>>32) }

// matching returns those of the lanes that have the same value as one lane.
func (r wideRows) matching(lanes uint32, lane int) uint32 {
	return lanes & vec.Follow(r.low, r.high, &noSteps, r.low[lane], r.high[lane])
}

var noSteps vec.Row

// firstLane returns the lowest of the lanes. With lanes &= lanes - 1, which drops that one, it makes the usual loop
// over a mask. The final & tells the compiler that the result is an index within a row.
func firstLane(lanes uint32) int { return bits.TrailingZeros32(lanes) & (warpSize - 1) }
