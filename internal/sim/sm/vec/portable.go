package vec

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/nvrm-go/nvrm/internal/sim/sm/softfloat"
)

func (m *Machine) runPortable(ops []Op, at int) int {
	for ; ; at++ {
		op := &ops[at]
		switch {
		case op.Code.OnDoubles():
			at++
			m.applyToDoubles(op, &ops[at])
		case op.Code == Permute:
			values, to := *m.Row(op.A), m.Row(op.D)
			for i, lane := range m.Row(op.B) {
				to[i] = values[lane%32]
			}
		case op.Code == Ballot:
			m.Row(op.D).Fill(lanesPortable(m.Row(op.A)) & m.Active)
		case op.Code.Computes():
			Apply(op.Code, m.Row(op.D)[:], m.Row(op.A)[:], m.Row(op.B)[:], m.Row(op.C)[:])
		default:
			lanes := m.Active
			if op.C != 0 {
				lanes &= lanesPortable(m.Row(op.C)) ^ op.Flip
			}
			if lanes != 0 && (op.Code == Stop || !m.access(op, lanes)) {
				m.Lanes = lanes
				return at
			}
		}
	}
}

func lanesPortable(r *Row) (lanes uint32) {
	for i, v := range r {
		lanes |= v >> 31 << i
	}
	return lanes
}

func (m *Machine) applyToDoubles(low, high *Op) {
	const double, nearest = softfloat.Double, softfloat.Nearest
	for i := range len(Row{}) {
		value := func(low, high Ref) float64 {
			return math.Float64frombits(uint64(m.Row(high)[i])<<32 | uint64(m.Row(low)[i]))
		}
		both := func(holds bool) uint64 { return uint64(int32(Condition(holds))) }
		a, b, d := value(low.A, high.A), value(low.B, high.B), uint64(0)
		switch low.Code {
		case DAdd:
			d = double.Round(a+b, nearest)
		case DMul:
			d = double.Round(a*b, nearest)
		case DDiv:
			d = double.Round(a/b, nearest)
		case DEqual:
			d = both(a == b)
		case DLess:
			d = both(a < b)
		case DLessEqual:
			d = both(a <= b)
		case DMulAdd:
			d = double.FMA(a, b, value(low.C, high.C), nearest)
		default:
			d = double.Round(softfloat.Integral(a, softfloat.Mode(low.Code-DRoundEven)), nearest)
		}
		m.Row(low.D)[i], m.Row(high.D)[i] = uint32(d), uint32(d>>32)
	}
}

func followPortable(low, high, steps *Row, start, upper uint32) (lanes uint32) {
	for i := range low {
		lanes |= Condition(low[i] == start+steps[i] && high[i] == upper) & (1 << i)
	}
	return lanes
}

// Size returns the bytes that a load or store moves for each lane.
func (c Code) Size() int { return int(sizes[c]) }

var sizes = [Move]uint8{
	LoadU8: 1, LoadS8: 1, LoadU16: 2, LoadS16: 2, Load32: 4, Load64: 8, Load128: 16,
	Store8: 1, Store16: 2, Store32: 4, Store64: 8, Store128: 16,
}

func (m *Machine) access(op *Op, lanes uint32) bool {
	window, low, high := &m.Windows[op.Window], m.Row(op.A), m.Row(op.B)
	misaligned := uint32(op.Code.Size() - 1)
	for i := range m.offsets {
		offset := low[i] - window.Low
		if lanes>>i&1 != 0 && (offset >= window.Span || offset&misaligned != 0 || high[i] != window.High) {
			return false
		}
		m.offsets[i] = offset
	}
	window.Span &= window.Keep
	for ; lanes != 0; lanes &= lanes - 1 {
		lane := bits.TrailingZeros32(lanes)
		m.Transfer(op.Code, op.D, lane, window.Bytes[m.offsets[lane]:])
	}
	return true
}

// Transfer does one lane's part of a load or store, between memory and the rows that start at data.
func (m *Machine) Transfer(code Code, data Ref, lane int, memory []byte) {
	rows := m.Frame[data>>7:]
	first := &rows[0][lane]
	switch code {
	case LoadU8:
		*first = uint32(memory[0])
	case LoadS8:
		*first = uint32(int8(memory[0]))
	case LoadU16:
		*first = uint32(binary.LittleEndian.Uint16(memory))
	case LoadS16:
		*first = uint32(int16(binary.LittleEndian.Uint16(memory)))
	case Store8:
		memory[0] = byte(*first)
	case Store16:
		binary.LittleEndian.PutUint16(memory, uint16(*first))
	case Load32, Load64, Load128:
		for i := range code.Size() / 4 {
			rows[i][lane] = binary.LittleEndian.Uint32(memory[4*i:])
		}
	default:
		for i := range code.Size() / 4 {
			binary.LittleEndian.PutUint32(memory[4*i:], rows[i][lane])
		}
	}
}

// Apply computes one of the operations from Move to FMulAdd for each element of d. It defines what the vector code must
// do.
func Apply(code Code, d, a, b, c []uint32) {
	a, b, c = a[:len(d)], b[:len(d)], c[:len(d)]
	// each is inlined with its argument, which leaves one plain loop for every operation.
	each := func(f func(a, b, c uint32) uint32) {
		for i := range d {
			d[i] = f(a[i], b[i], c[i])
		}
	}
	switch code {
	case Move:
		copy(d, a)
	case Flush:
		each(func(a, _, _ uint32) uint32 { return uint32(softfloat.Single.Flush(uint64(a))) })
	case IntToFloat:
		each(func(a, _, _ uint32) uint32 { return math.Float32bits(float32(int32(a))) })
	case FloatToInt:
		each(func(a, _, _ uint32) uint32 { return floatToInt(float64(float(a))) })
	case RoundEven, RoundDown, RoundUp, RoundZero:
		mode := softfloat.Mode(code - RoundEven)
		each(func(a, _, _ uint32) uint32 { return result(float32(softfloat.Integral(float64(float(a)), mode))) })
	case CountOnes:
		each(func(a, _, _ uint32) uint32 { return uint32(bits.OnesCount32(a)) })
	case LeadingZeros:
		each(func(a, _, _ uint32) uint32 { return uint32(bits.LeadingZeros32(a)) })
	case Reverse:
		each(func(a, _, _ uint32) uint32 { return bits.Reverse32(a) })
	case Add:
		each(func(a, b, _ uint32) uint32 { return a + b })
	case Sub:
		each(func(a, b, _ uint32) uint32 { return a - b })
	case Mul:
		each(func(a, b, _ uint32) uint32 { return a * b })
	case And:
		each(func(a, b, _ uint32) uint32 { return a & b })
	case AndNot:
		each(func(a, b, _ uint32) uint32 { return a &^ b })
	case Or:
		each(func(a, b, _ uint32) uint32 { return a | b })
	case Xor:
		each(func(a, b, _ uint32) uint32 { return a ^ b })
	case ShiftLeft:
		each(func(a, b, _ uint32) uint32 { return a << b })
	case ShiftRight:
		each(func(a, b, _ uint32) uint32 { return a >> b })
	case ShiftSigned:
		each(func(a, b, _ uint32) uint32 { return uint32(int32(a) >> b) })
	case Equal:
		each(func(a, b, _ uint32) uint32 { return Condition(a == b) })
	case LessU:
		each(func(a, b, _ uint32) uint32 { return Condition(a < b) })
	case LessS:
		each(func(a, b, _ uint32) uint32 { return Condition(int32(a) < int32(b)) })
	case NotEqual:
		each(func(a, b, _ uint32) uint32 { return Condition(a != b) })
	case NotLessU:
		each(func(a, b, _ uint32) uint32 { return Condition(a >= b) })
	case NotLessS:
		each(func(a, b, _ uint32) uint32 { return Condition(int32(a) >= int32(b)) })
	case MinU:
		each(func(a, b, _ uint32) uint32 { return min(a, b) })
	case MinS:
		each(func(a, b, _ uint32) uint32 { return uint32(min(int32(a), int32(b))) })
	case MaxU:
		each(func(a, b, _ uint32) uint32 { return max(a, b) })
	case MaxS:
		each(func(a, b, _ uint32) uint32 { return uint32(max(int32(a), int32(b))) })
	case FAdd:
		each(func(a, b, _ uint32) uint32 { return result(float(a) + float(b)) })
	case FMul:
		each(func(a, b, _ uint32) uint32 { return result(float(a) * float(b)) })
	case FDiv:
		each(func(a, b, _ uint32) uint32 { return result(float(a) / float(b)) })
	case FMin:
		each(func(a, b, _ uint32) uint32 { return result(min(number(a, b), number(b, a))) })
	case FMax:
		each(func(a, b, _ uint32) uint32 { return result(max(number(a, b), number(b, a))) })
	case FEqual:
		each(func(a, b, _ uint32) uint32 { return Condition(float(a) == float(b)) })
	case FLess:
		each(func(a, b, _ uint32) uint32 { return Condition(float(a) < float(b)) })
	case FLessEqual:
		each(func(a, b, _ uint32) uint32 { return Condition(float(a) <= float(b)) })
	case Add3:
		each(func(a, b, c uint32) uint32 { return a + b + c })
	case AddSub:
		each(func(a, b, c uint32) uint32 { return a + b - c })
	case MulAdd:
		each(func(a, b, c uint32) uint32 { return a*b + c })
	case MulHighU:
		each(func(a, b, c uint32) uint32 { return uint32((uint64(a)*uint64(b) + uint64(c)) >> 32) })
	case MulHighS:
		each(func(a, b, c uint32) uint32 { return uint32((int64(int32(a))*int64(int32(b)) + int64(c)) >> 32) })
	case Select:
		each(func(a, b, c uint32) uint32 { return a&c | b&^c })
	case FMulAdd:
		each(func(a, b, c uint32) uint32 {
			return uint32(softfloat.Single.FMA(float64(float(a)), float64(float(b)), float64(float(c)), softfloat.Nearest))
		})
	}
}

// Condition returns a lane of a condition.
func Condition(holds bool) uint32 {
	if holds {
		return on
	}
	return 0
}

func float(x uint32) float32 { return math.Float32frombits(x) }

func isNaN(x uint32) bool { return x&math.MaxInt32 > 0x7f800000 }

func result(x float32) uint32 {
	if raw := math.Float32bits(x); !isNaN(raw) {
		return raw
	}
	return math.MaxInt32
}

// number returns x, or other if x is a NaN.
func number(x, other uint32) float32 {
	if isNaN(x) {
		return float(other)
	}
	return float(x)
}

func floatToInt(x float64) uint32 {
	if math.IsNaN(x) {
		return 0
	}
	return uint32(int32(min(max(x, math.MinInt32), math.MaxInt32)))
}
