package exec

import (
	"slices"

	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// step is the part of an instruction that is written in Go. It runs for the active lanes that pass the guard, if any
// do. It must not allocate, and should decide nothing that its lowering could have decided.
type step func(w *Worker, lanes uint32)

// instruction is what a program keeps of an instruction, besides its vector operations.
type instruction struct {
	step      step
	access    *access // of a load, store or atomic
	probe     *probe  // only in a program for an Observer
	target    uint64  // of a branch or call
	mnemonic  sass.Mnemonic
	flow      flow
	jumps     bool  // it is a branch that every lane takes which passes the guard
	final     bool  // it is a branch or exit that every thread takes
	registers uint8 // the count that it needs
	banks     uint8 // a bit for each constant bank that it reads

	// These are for the checks alone.
	shuffle                            *shuffleRows
	result                             vec.Ref // the first register that it sets
	results                            uint8   // how many
	temporaries                        uint8   // the count that it uses
	guarded, mayMeetJunk, onlyComputes bool
}

// flow says where a thread may go after an instruction, besides the next one. The checks use it to reason about code.
type flow uint8

const (
	onward     flow = iota
	branches        // to its target
	calls           // its target
	returns         // to the instruction after a call
	anywhere        // through a register
	joinsBlock      // only onward, and together with every other thread of the block
)

// lowerer turns the instructions of one program, one at a time, into vector operations and steps.
type lowerer struct {
	builder
	arch *architecture

	// Of the whole program.
	windows  uint32     // the number given out
	furthest uint64     // the highest target of a branch or call so far
	missing  *overhangs // nil for none

	// Of the instruction.
	in       *sass.Instruction
	address  uint64
	current  instruction
	guard    guard
	uniform  bool
	heeded   uint32 // a bit for each of its flags that the lowering has asked about
	spins    bool   // it is a branch to itself, as ends every function
	idles    bool   // in a warp that is together, its step has no effect but on the checks
	refusal  error
	unmapped *constant // the first missing one that it reads
}

func newLowerer(arch *architecture) *lowerer {
	l := &lowerer{arch: arch}
	l.known = make(map[constant]vec.Ref)
	l.number(0)          // becomes zero
	l.number(^uint32(0)) // becomes ones
	return l
}

// begin starts on an empty instruction with no guard.
func (l *lowerer) begin(address uint64) {
	l.ops, l.assignments, l.temporary = l.ops[:0], l.assignments[:0], temporaryRows
	l.address, l.current, l.guard = address, instruction{}, unguarded
	l.uniform, l.heeded, l.spins, l.idles, l.refusal, l.unmapped = false, 0, false, false, nil, nil
}

// lower decodes and lowers one instruction. If it cannot, it returns the reason and leaves a step that faults. So an
// instruction that the simulator lacks harms only a kernel that reaches it.
func (l *lowerer) lower(code []byte, address uint64) error {
	l.begin(address)
	in, err := l.arch.family.Decode(code, address)
	if err == nil {
		err = l.lowerDecoded(in)
	}
	if err != nil {
		kind, detail := sm.NotSimulated, err.Error()
		if [sass.Size]byte(code) == [sass.Size]byte{} { // the kernel has strayed out of its code
			kind = sm.IllegalInstruction
		}
		l.begin(address)
		l.do(func(w *Worker, lanes uint32) { w.fail(kind, lanes, detail) })
	}
	l.faultOnUnmapped()
	l.current.mnemonic = in.Mnemonic
	l.current.temporaries, l.current.guarded = uint8((l.temporary-temporaryRows)/vec.Next), l.guard != unguarded
	l.prune()
	return err
}

func (l *lowerer) lowerGuard() {
	l.guard = guard{l.predicateRow(l.in.Guard, ones), l.in.Guard.Negate}
	if l.guard == (guard{ones, true}) {
		l.guard = guard{row: zero}
	}
}

func (l *lowerer) lowerDecoded(in *sass.Instruction) error {
	l.in, l.uniform = in, in.Uniform
	l.lowerGuard()
	lowerings[in.Mnemonic](l, in)
	l.stickResults()

	// The decoder refuses a bit that nobody read. This does the same for a flag that it read and nobody acted on.
	for i, flag := range in.Flags {
		if l.heeded>>i&1 == 0 {
			l.refuse("the simulator lacks the modifier %s here", flag)
		}
	}
	if l.temporary+emitTemporaries*vec.Next > uniformRows {
		l.refuse("the simulator has too few temporary rows for this form")
	}
	return l.refusal
}

// has reports whether the instruction has a flag. Lowerings must ask here, and not ask the instruction.
func (l *lowerer) has(flag sass.Modifier) bool {
	i := slices.Index(l.in.Flags, flag)
	if i >= 0 {
		l.heeded |= 1 << i
	}
	return i >= 0
}

// refuse records why the instruction cannot run. The first reason is kept, and the lowering may carry on regardless.
func (l *lowerer) refuse(format string, args ...any) {
	if l.refusal == nil {
		l.refusal = l.in.Errorf(format, args...)
	}
}

// meaning looks up what a modifier or type stands for, and refuses the instruction if the table does not have it.
func meaning[K ~string, V any](l *lowerer, table map[K]V, name K) V {
	value, found := table[name]
	if !found {
		l.refuse("the simulator lacks the modifier %q here", name)
	}
	return value
}

// do gives the instruction its step. It has at most one. The operations added so far run before it, and later ones
// after.
func (l *lowerer) do(s step) { l.doUnless(vec.Op{Code: vec.Stop}, s) }

// doUnless is do with a load or store that the vector code tries first. The step runs only if that cannot.
func (l *lowerer) doUnless(op vec.Op, s step) {
	if l.guard != unguarded {
		op.C, op.Flip = l.guard.row, vec.Condition(l.guard.inverted)
	}
	l.ops, l.current.step = append(l.ops, op), s
}

// doForChecks is do for a step that only tells the checks something. Without them the vector code passes over it.
func (l *lowerer) doForChecks(s step) {
	l.do(s)
	l.skipUnchecked(&l.ops[len(l.ops)-1])
}

// skipUnchecked lets a Stop that has no guard take effect only in a launch with a Checker.
func (l *lowerer) skipUnchecked(stop *vec.Op) {
	if stop.C == 0 {
		stop.C = l.constant(constant{source: checking})
	}
}

// each computes f lane by lane, for what has no vector operation. It uses the instruction's step.
func (l *lowerer) each(f func(a, b, c uint32) uint32, a, b, c vec.Ref) vec.Ref {
	if v, known := l.numbersIn(a, b, c); known {
		return l.number(f(v[0], v[1], v[2]))
	}
	out, always := l.newRow(), l.uniformLanes()
	l.do(func(w *Worker, lanes uint32) {
		x, y, z, result := w.row(a), w.row(b), w.row(c), w.row(out)
		for lanes |= always; lanes != 0; lanes &= lanes - 1 {
			i := firstLane(lanes)
			result[i] = f(x[i], y[i], z[i])
		}
	})
	return out
}

// eachWide is each for 64-bit values.
func (l *lowerer) eachWide(f func(a, b, c uint64) uint64, a, b, c pair) pair {
	out := l.newPair()
	l.do(func(w *Worker, lanes uint32) {
		x, y, z, result := w.wide(a), w.wide(b), w.wide(c), w.wide(out)
		for ; lanes != 0; lanes &= lanes - 1 {
			i := firstLane(lanes)
			result.put(i, f(x.get(i), y.get(i), z.get(i)))
		}
	})
	return out
}

func (l *lowerer) newPair() pair { return pair{l.newRow(), l.newRow()} }

// uniformLanes returns the lanes that a step must compute even if they are not active. A uniform result needs them all.
func (l *lowerer) uniformLanes() uint32 { return vec.Condition(l.uniform) }
