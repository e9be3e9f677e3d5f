package exec

import (
	"encoding/binary"
	"sync"

	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/softfloat"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// update computes the new value of a location from the old one and the instruction's sources B and C.
type update func(old, b, c uint64) uint64

// updates has the operations on unsigned integers.
var updates = map[sass.Modifier]update{
	sass.Add:             func(old, b, _ uint64) uint64 { return old + b },
	sass.Min:             func(old, b, _ uint64) uint64 { return min(old, b) },
	sass.Max:             func(old, b, _ uint64) uint64 { return max(old, b) },
	sass.Increment:       func(old, b, _ uint64) uint64 { return pick(old >= b, 0, old+1) },
	sass.Decrement:       func(old, b, _ uint64) uint64 { return pick(old == 0 || old > b, b, old-1) },
	sass.And:             func(old, b, _ uint64) uint64 { return old & b },
	sass.Or:              func(old, b, _ uint64) uint64 { return old | b },
	sass.Xor:             func(old, b, _ uint64) uint64 { return old ^ b },
	sass.Exchange:        func(_, b, _ uint64) uint64 { return b },
	sass.CompareAndSwap:  swapIfEqual,
	sass.CompareAndStore: swapIfEqual,
	sass.CountLanes:      func(old, _, _ uint64) uint64 { return old + 1 },
	sass.Arrive:          arrive,
}

// floatUpdate is an operation on one word of floats, or on a double. Only halves have a minimum and a maximum.
func floatUpdate(t sass.Type, mode sass.Modifier) update {
	inHalves := func(format softfloat.Format) update {
		f := func(x, y uint64) uint64 { return addFloats(format, x, y) }
		if mode != sass.Add {
			f = func(x, y uint64) uint64 {
				return format.Round(extreme(format.Value(x), format.Value(y), mode == sass.Min), softfloat.Nearest)
			}
		}
		return func(old, b, _ uint64) uint64 { return f(old>>16, b>>16)<<16 | f(old&0xffff, b&0xffff) }
	}
	switch {
	case t == sass.F16x2 && (mode == sass.Add || mode == sass.Min || mode == sass.Max):
		return inHalves(softfloat.Half)
	case t == sass.BF16x2:
		return inHalves(softfloat.BFloat)
	case t == sass.F32 && mode == sass.Add:
		return func(old, b, _ uint64) uint64 { return addFloats(single, old, b) }
	case t == sass.F64 && mode == sass.Add:
		return func(old, b, _ uint64) uint64 { return addFloats(double, old, b) }
	}
	return nil
}

func pick(condition bool, x, y uint64) uint64 {
	if condition {
		return x
	}
	return y
}

func swapIfEqual(old, b, c uint64) uint64 { return pick(old == b, c, old) }

// addFloats flushes subnormals in single precision, and in no other, as the hardware's atomics do.
func addFloats(format softfloat.Format, x, y uint64) uint64 {
	flush := format == single
	return flushedBits(format, format.Add(valueOf(format, x, flush), valueOf(format, y, flush), softfloat.Nearest), flush)
}

// arrive counts a thread at an arrival barrier. Its low word is 2^30 less the threads that a phase takes. Its high word
// is 2^31 less those still to come, so that the last one's carry flips the top bit, which is the phase.
func arrive(old, _, _ uint64) uint64 {
	low, high := uint32(old), uint32(old>>32)+1
	if high&^signBit == 0 {
		high |= (low + 1<<30) &^ signBit
	}
	return uint64(high)<<32 | uint64(low)
}

func isSwap(mode sass.Modifier) bool {
	return mode == sass.CompareAndSwap || mode == sass.CompareAndStore
}

// updateOf returns what an atomic does.
func (l *lowerer) updateOf(in *sass.Instruction) update {
	if t := in.Type; !isInteger(t) && !isSwap(in.Mode) {
		f := floatUpdate(t, in.Mode)
		if f == nil {
			l.refuse("the operation %s on floats", in.Mode)
		}
		return f
	}
	f := meaning(l, updates, in.Mode)
	if in.Type.Signed() && (in.Mode == sass.Min || in.Mode == sass.Max) {
		sign := uint64(1) << (in.Type.Bits() - 1) // flipping it gives signed numbers the order of unsigned ones
		return func(old, b, _ uint64) uint64 { return f(old^sign, b^sign, 0) ^ sign }
	}
	return f
}

// atomicIn lowers every atomic. It gives the old value, except that RED gives nothing.
func atomicIn(where space) func(*lowerer, *sass.Instruction) {
	return func(l *lowerer, in *sass.Instruction) {
		a, wide := l.memoryOperand(where), in.Type.Bits() == 64
		a.size, a.swaps, a.synchronizes = int(in.Type.Bits()/8), isSwap(in.Mode), in.Mode == sass.Arrive
		a.counts = in.Mode == sass.Add || in.Mode == sass.Increment || in.Mode == sass.Decrement
		// The hardware leaves some generic atomics to the code that follows, and clears this. Here all are done.
		l.setPredicate(in.U, ones)
		if in.Words > 1 || in.Type == sass.B128 {
			l.modifyWords(a, in)
			return
		}
		b := l.value(in.B, wide)
		old := l.modify(a, l.updateOf(in), b, l.value(in.C, wide))
		if in.Mode == sass.CompareAndStore {
			stored := l.binary(vec.And, l.binary(vec.Equal, old[0], b[0]), l.binary(vec.Equal, old[1], b[1]))
			old = pair{l.with(vec.And, stored, 1), zero}
			if in.D.Kind == sass.Absent { // Blackwell's says so in a predicate
				l.setPredicate(in.U, stored)
			}
		}
		l.resultValue(old, wide)
	}
}

// modify applies f to each lane's location in turn, and returns the old values. It uses the host's atomics, because
// other workers and the CPU may be at the same location.
func (l *lowerer) modify(a *access, f update, b, c pair) pair {
	a.write, a.atomic, a.operands = true, true, [...]vec.Ref{b[0], b[1], c[0], c[1]}
	out, addend := l.newPair(), b[0]
	adds := a.space == shared && a.size == 4 && (l.in.Mode == sass.CountLanes || l.in.Mode == sass.Add && isInteger(l.in.Type))
	if l.in.Mode == sass.CountLanes {
		addend = l.number(1)
	}
	l.do(func(w *Worker, lanes uint32) {
		w.onAccess(a, lanes)
		if adds {
			if lanes = addInShared(w.shared, w.row(a.base[0]), uint32(a.displacement), w.row(addend), w.row(out[0]), lanes); lanes == 0 {
				return
			}
		}
		bases, first, second, result, near := w.wide(a.base), w.wide(b), w.wide(c), w.wide(out), w.reachOf(a, lanes)
		for ; lanes != 0; lanes &= lanes - 1 {
			lane := firstLane(lanes)
			address := bases.get(lane) + uint64(a.displacement)
			memory := near.at(address, a.size)
			if memory == nil {
				if memory = w.locate(a, lane, address); memory == nil {
					return
				}
			}
			old := loadAtomically(memory)
			for !swapAtomically(memory, old, f(old, first.get(lane), second.get(lane))) {
				old = loadAtomically(memory)
			}
			result.put(lane, old)
		}
	})
	return out
}

func isInteger(t sass.Type) bool {
	return t != sass.F16x2 && t != sass.BF16x2 && t != sass.F32 && t != sass.F64
}

// addInShared is the atomic of every histogram. It stops at a lane that would fault, and returns those that are left.
func addInShared(memory []byte, bases *vec.Row, displacement uint32, addends, old *vec.Row, lanes uint32) uint32 {
	for ; lanes != 0; lanes &= lanes - 1 {
		lane := firstLane(lanes)
		offset := uint64(bases[lane] + displacement)
		if offset%4 != 0 || offset+4 > uint64(len(memory)) {
			break
		}
		word := memory[offset : offset+4]
		value := binary.LittleEndian.Uint32(word)
		binary.LittleEndian.PutUint32(word, value+addends[lane])
		old[lane] = value
	}
	return lanes
}

// widestAtomics guards the atomics of 128 bits, which the host may lack. So they are whole only among themselves.
var widestAtomics sync.Mutex

// modifyWords lowers an atomic of several registers. One on floats is atomic for each of them, and not as a whole.
func (l *lowerer) modifyWords(a *access, in *sass.Instruction) {
	count, whole, swaps := max(uint32(in.Words), registersOf(in.Type)), in.Type == sass.B128, in.Mode == sass.CompareAndSwap
	if whole && !swaps && in.Mode != sass.Exchange {
		l.refuse("the operation %s on 128 bits", in.Mode)
	}
	f, b, c, out := l.updateOf(in), l.rows(in.B, count, zeroRows), l.rows(in.C, count, zeroRows), l.newRows(count)
	a.size, a.write, a.atomic = 4*int(count), true, true
	for i := range a.operands {
		a.operands[i] = nth(b, uint32(i)%count)
	}
	apply := func(w *Worker, lane int, memory []byte) {
		if whole {
			widestAtomics.Lock()
			defer widestAtomics.Unlock()
		}
		equal := true
		for i := range count {
			word, operand := memory[4*i:][:4], uint64(w.row(nth(b, i))[lane])
			old := loadAtomically(word)
			for !swaps && !swapAtomically(word, old, f(old, operand, 0)) {
				old = loadAtomically(word)
			}
			w.row(out[i])[lane], equal = uint32(old), equal && old == operand
		}
		for i := uint32(0); i < count && swaps && equal; i++ {
			storeAtomically(memory[4*i:][:4], uint64(w.row(nth(c, i))[lane]))
		}
	}
	l.eachAccess(a, apply)
	l.setRegisters(in.D, out...)
}
