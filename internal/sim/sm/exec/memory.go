package exec

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// space is where an address points.
type space uint8

const (
	global space = iota
	local
	shared
	generic // one of the others, by the launch's windows
)

// access describes the memory operand of an instruction. A lane's address is its base plus the displacement.
type access struct {
	space        space
	base         pair
	displacement int64
	size         int
	write        bool
	atomic       bool
	strong       bool // volatile, or part of the memory model: other workers must see it at once

	// Of a plain load or store.
	code vec.Code
	data vec.Ref

	// These are for the checks alone.
	scoped        bool       // it is strong, in a scope narrower than the system, so it is an atomic load or store
	synchronizes  bool       // it is to an arrival barrier
	polls         bool       // it reads the phase of one
	swaps         bool       // it is a compare-and-swap
	counts        bool       // it is an atomic that adds or subtracts
	scope         sass.Scope // of an atomic or a strong access
	texture       bool       // the texture unit makes it
	quiet         bool       // it is a load from shared memory that no store can race with
	besideAtomics bool       // it is a load that does not race with atomics
	copies        bool       // it is the target of a cp.async
	afterCopies   bool       // it is an arrival that waits for those
	unaddressed   uint32     // the lanes whose addresses it does not use
	operands      [4]vec.Ref // of an atomic
}

// newAccess lowers an address, as far as its base.
func (l *lowerer) newAccess(in space, address sass.Address) *access {
	a := &access{space: in, displacement: address.Offset}
	if in == shared || in == local {
		scaled := l.with(vec.ShiftLeft, l.word(address.Base), address.Shift)
		a.base = pair{l.binary(vec.Add, scaled, l.word(address.Uniform)), zero}
		return a
	}
	a.base = l.value(address.Base, address.Wide)
	if offset := l.pair(address.Uniform); offset != none {
		low := l.binary(vec.Add, a.base[0], offset[0])
		carried := l.binary(vec.LessU, low, offset[0])
		a.base = pair{low, l.ternary(vec.AddSub, a.base[1], offset[1], carried)}
	}
	return a
}

// memoryOperand is newAccess for the instruction's own access, the one that the checks can find in the program.
func (l *lowerer) memoryOperand(in space) *access {
	l.current.access = l.newAccess(in, l.in.Memory)
	l.current.access.scope = l.in.Scope
	return l.current.access
}

var (
	loads = map[sass.Type]vec.Code{
		sass.U8: vec.LoadU8, sass.S8: vec.LoadS8, sass.U16: vec.LoadU16, sass.S16: vec.LoadS16,
		sass.B32: vec.Load32, sass.B64: vec.Load64, sass.B128: vec.Load128,
	}
	stores = map[sass.Type]vec.Code{
		sass.U8: vec.Store8, sass.S8: vec.Store8, sass.U16: vec.Store16, sass.S16: vec.Store16,
		sass.B32: vec.Store32, sass.B64: vec.Store64, sass.B128: vec.Store128,
	}
)

// registersOf returns how many registers hold a value of a type.
func registersOf(t sass.Type) uint32 { return (t.Bits() + 31) / 32 }

func loadFrom(from space) func(*lowerer, *sass.Instruction) {
	return func(l *lowerer, in *sass.Instruction) {
		a := l.memoryOperand(from)
		if in.Type == sass.B256 {
			l.transferWidest(a, in, in.D)
			return
		}
		a.code, a.data = meaning(l, loads, in.Type), l.rows(in.D, registersOf(in.Type), sinkRows)
		l.transfer(a, in)
	}
}

func storeTo(to space) func(*lowerer, *sass.Instruction) {
	return func(l *lowerer, in *sass.Instruction) {
		a := l.memoryOperand(to)
		if a.write = true; in.Type == sass.B256 {
			l.transferWidest(a, in, in.B)
			return
		}
		a.code, a.data = meaning(l, stores, in.Type), l.rows(in.B, registersOf(in.Type), zeroRows)
		l.transfer(a, in)
	}
}

// transfer finishes a load or store. It moves data straight to or from the registers, and only in the lanes that take
// part.
func (l *lowerer) transfer(a *access, in *sass.Instruction) {
	a.size = a.code.Size()
	a.strong = in.Order == sass.Strong || in.Order == sass.MMIO
	if a.strong { // it needs the host's atomic loads and stores, which the vector code does not use
		volatile := in.Scope == sass.SystemScope
		a.scoped = !volatile
		l.do(func(w *Worker, lanes uint32) {
			w.onAccess(a, lanes)
			w.transfer(a, lanes)
		})
		return
	}
	address := a.base
	if a.space == local {
		address = l.localAddress(a)
	}
	// runPath has told the checks of the access by the time that this step runs.
	op := vec.Op{Code: a.code, D: a.data, A: address[0], B: address[1], Window: l.windows}
	l.doUnless(op, func(w *Worker, lanes uint32) { w.transfer(a, lanes) })
	l.windows++
}

// eachAccess gives the instruction a step that calls f with the bytes of each lane's access, up to the first fault.
func (l *lowerer) eachAccess(a *access, f func(w *Worker, lane int, memory []byte)) {
	l.do(func(w *Worker, lanes uint32) {
		lanes &^= a.unaddressed
		w.onAccess(a, lanes)
		for ; lanes != 0; lanes &= lanes - 1 {
			lane := firstLane(lanes)
			memory := w.locate(a, lane, w.addressOf(a, lane))
			if memory == nil {
				return
			}
			f(w, lane, memory)
		}
	})
}

// transferWidest lowers a load or store of 256 bits, whose lower four registers start at low and whose upper four at C.
func (l *lowerer) transferWidest(a *access, in *sass.Instruction, low sass.Operand) {
	const words, all = 8, 0xff
	if a.write && in.Words != all {
		l.refuse("the simulator lacks a store of only some words")
	}
	staged := l.newRows(words)
	a.size, a.data, a.strong = 4*words, staged[0], in.Order == sass.Strong || in.Order == sass.MMIO
	register := func(i uint32) sass.Operand {
		o := [...]sass.Operand{low, in.C}[i/4]
		o.Value += i % 4
		return o
	}
	for i := uint32(0); i < words && a.write; i++ {
		l.ops = append(l.ops, vec.Op{Code: vec.Move, D: staged[i], A: l.word(register(i)), B: zero, C: zero})
	}
	l.eachAccess(a, func(w *Worker, lane int, memory []byte) {
		for i, row := range staged {
			if word := memory[4*i:][:4]; a.write {
				storeAtomically(word, uint64(w.row(row)[lane]))
			} else {
				w.row(row)[lane] = uint32(loadAtomically(word))
			}
		}
	})
	for i := uint32(0); i < words && !a.write; i++ {
		if in.Words>>i&1 != 0 {
			l.setRegisters(register(i), staged[i])
		}
	}
}

// localAddress is the offset of an access in the whole block's local memory, where each thread's part follows the last.
// Its high word is zero only if that is within the thread's own part, so the window refuses any other.
func (l *lowerer) localAddress(a *access) pair {
	each := l.constant(constant{source: localBytes})
	offset := l.ternary(vec.Add3, a.base[0], l.number(uint32(a.displacement-windowSize)), each)
	return pair{l.ternary(vec.MulAdd, threadIndexRow, each, offset), l.not(l.binary(vec.LessU, offset, each))}
}

// loadConstant reads the constant A, at an offset of B more bytes.
func (l *lowerer) loadConstant(in *sass.Instruction) {
	size, offset, index := in.Type.Bits()/8, in.A.Value, l.word(in.B)
	if size > 8 && in.Mnemonic != sass.LDCU {
		l.refuse("a constant of %d bytes", size)
	}
	var value []vec.Ref
	if index == zero && offset%size == 0 {
		for i := range registersOf(in.Type) {
			value = append(value, l.word(sass.Operand{Kind: sass.Constant, Bank: in.A.Bank, Value: offset&^3 + 4*i}))
		}
		value[0] = l.with(vec.ShiftRight, value[0], offset&3*8)
	} else {
		value = l.indexedConstant(l.useBank(in.A.Bank), index, offset, size)
	}
	if size < 4 {
		value[0] = l.field(value[0], 0, 8*size, in.Type.Signed())
	}
	l.setRegisters(in.D, value[:registersOf(in.Type)]...)
}

func (l *lowerer) indexedConstant(bank uint8, index vec.Ref, offset, size uint32) []vec.Ref {
	out, always := l.newRows(max(size/4, 2)), l.uniformLanes()
	l.do(func(w *Worker, lanes uint32) {
		indices, result := w.row(index), w.wide(pair(out))
		if w.checker != nil && bank == sm.VariablesBank {
			w.checkConstant(lanes, indices, offset, size)
		}
		for lanes |= always; lanes != 0; lanes &= lanes - 1 {
			at := (indices[firstLane(lanes)] + offset) % bankBytes
			if at&(size-1) != 0 {
				w.failAt(sm.Misaligned, lanes, uint64(at), int(size), false, "in a constant bank")
				return
			}
			if w.launch.Overhangs[bank].Touches(at, size) {
				w.failInOverhang(lanes, bank, at, size)
				return
			}
			result.put(firstLane(lanes), constantAt(w.launch.Banks[bank], at))
			if size > 8 {
				w.wide(pair(out[2:])).put(firstLane(lanes), constantAt(w.launch.Banks[bank], at+8))
			}
		}
	})
	return slices.Clone(out) // the step keeps its own
}

// constantAt returns eight bytes of a bank. As on the hardware, what lies past its end reads as zero.
func constantAt(bank []byte, at uint32) uint64 {
	if int(at)+8 <= len(bank) {
		return binary.LittleEndian.Uint64(bank[at:])
	}
	var padded [8]byte
	copy(padded[:], bank[min(int(at), len(bank)):])
	return binary.LittleEndian.Uint64(padded[:])
}

var spaces = map[sass.Modifier]space{sass.InGlobal: global, sass.InLocal: local, sass.InShared: shared, sass.InCluster: shared}

// querySpace says whether a generic address lies in a space. It touches no memory.
func (l *lowerer) querySpace(in *sass.Instruction) {
	a, want, out := l.newAccess(generic, in.Memory), meaning(l, spaces, in.Mode), l.newRow()
	l.do(func(w *Worker, lanes uint32) {
		for ; lanes != 0; lanes &= lanes - 1 {
			got, _ := w.classify(generic, w.addressOf(a, firstLane(lanes)))
			w.row(out)[firstLane(lanes)] = vec.Condition(got == want)
		}
	})
	l.setPredicate(in.U, out)
}

// copyToShared is cp.async, done at once. The lanes in which P does not hold read nothing, and store zeros.
func (l *lowerer) copyToShared(in *sass.Instruction) {
	size := int(in.Type.Bits() / 8)
	to, from := l.memoryOperand(shared), l.newAccess(global, in.From)
	to.size, to.write, to.copies, from.size = size, true, true, size
	reads, short := l.condition(in.P), zero
	if l.has(sass.ZeroFill) { // the low bits of the address count the last bytes, which are not read
		short = l.nonZero(l.with(vec.And, l.with(vec.Add, from.base[0], uint32(from.displacement)), uint32(size-1)))
	}
	staged := l.newRows(registersOf(in.Type))
	load, store := l.newMove(from, meaning(l, loads, in.Type), staged[0]), l.newMove(to, meaning(l, stores, in.Type), staged[0])
	l.do(func(w *Worker, lanes uint32) {
		reading := lanes & w.lanesOf(reads)
		whole := reading &^ w.row(short).Lanes()
		for i := 0; whole != lanes && i < len(staged); i++ {
			w.row(staged[i]).Fill(0)
		}
		w.onGlobalAccess(from, whole, w.wide(from.base), uint64(from.displacement))
		w.move(load, whole)
		for rest := reading &^ whole; rest != 0 && w.fault == nil; rest &= rest - 1 {
			w.loadShort(&load.access, firstLane(rest))
		}
		if w.fault == nil {
			w.onAccess(to, lanes)
			w.move(store, lanes)
			w.onCopy(to, lanes)
		}
	})
}

// loadShort does one lane's load for a cp.async that ends in zeros.
func (w *Worker) loadShort(a *access, lane int) {
	address := w.addressOf(a, lane)
	zeros := address & uint64(a.size-1)
	part := access{size: a.size - int(zeros)}
	w.onGlobalAccess(&part, 1<<lane, w.wide(a.base), uint64(a.displacement)-zeros)
	var padded [16]byte
	if memory := w.locate(a, lane, address-zeros); memory != nil {
		copy(padded[:part.size], memory)
		w.machine.Transfer(a.code, a.data, lane, padded[:])
	}
}

// move is a load or store that is part of a step, with a window of its own.
type move struct {
	access
	ops [2]vec.Op // the second is a Stop
}

func (l *lowerer) newMove(a *access, code vec.Code, data vec.Ref) *move {
	m := &move{access: *a}
	m.code, m.data = code, data
	m.ops[0] = vec.Op{Code: code, D: data, A: a.base[0], B: a.base[1], Window: l.windows}
	l.windows++
	return m
}

// move does a move for some lanes, unseen by the checks.
func (w *Worker) move(m *move, lanes uint32) {
	if lanes == 0 {
		return
	}
	active := w.machine.Active
	w.machine.Active = lanes
	if !w.runInWindow(m.ops[:], &m.access, lanes) {
		w.transfer(&m.access, lanes)
	}
	w.machine.Active = active
}

// Every result and every copy is ready at once, so only the checks care for groups of copies and the waits for them.
func (l *lowerer) closeCopyGroup(*sass.Instruction) {
	l.doForChecks(func(w *Worker, _ uint32) { w.onCopyGroup() })
}

func (l *lowerer) waitForCopies(in *sass.Instruction) {
	pending := in.Pending
	l.doForChecks(func(w *Worker, _ uint32) { w.onCopyWait(pending) })
}

func (l *lowerer) fence(in *sass.Instruction) {
	scope := in.Scope
	l.do(func(w *Worker, _ uint32) {
		// A swap and then a load order all the host's accesses around them.
		atomic.SwapUint32(&w.fenceWord, 0)
		atomic.LoadUint32(&w.fenceWord)
		w.onFence(scope)
	})
}
