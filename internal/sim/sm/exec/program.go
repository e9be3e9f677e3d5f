package exec

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

const maxProgram = 1 << 18 // instructions; longer code runs as several programs

// program is lowered code, from one address to the end of its function. It never changes, and workers share it.
type program struct {
	base uint64
	arch *architecture
	code []byte // a copy of what was lowered

	// There is one more instruction than the code has: a jump to whatever follows.
	instructions []instruction
	// The same instructions twice. The first stream serves while all of a warp's live threads run together. It need not
	// spare any lane, because the others have exited. The second keeps the registers of the lanes that are parked.
	together, divided stream

	constants []constant
	windows   int
	registers uint8 // the most that an instruction needs
	banks     uint8 // a bit for each constant bank that any reads

	quietWindows []uint32 // those of the loads that the race check does not need
}

// stream is the vector operations of a program. The Tag of each is the index of its instruction.
type stream struct {
	ops    []vec.Op
	starts []int32 // the first operation of each instruction

	halting []vec.Op // see haltingOps
	halted  sync.Once
}

// compile lowers code up to the end of its function. Nothing marks that but the branch to itself that the compiler puts
// there. So the end is the first such branch, or the first word that makes no sense, which no earlier branch jumps
// over.
func compile(code []byte, base uint64, arch *architecture) *program {
	return compileWith(code, base, arch, nil)
}

// compileWith is compile for a launch that may lack parts of its constant banks.
func compileWith(code []byte, base uint64, arch *architecture, missing *overhangs) *program {
	p, l := &program{base: base, arch: arch}, newLowerer(arch)
	l.missing = missing
	length := 0
	for length+sass.Size <= len(code) && len(p.instructions) < maxProgram {
		err := l.lower(code[length:], base+uint64(length))
		if arch.probed && err == nil {
			l.addProbe()
		}
		p.add(l)
		length += sass.Size
		if (l.spins || err != nil) && l.furthest <= l.address {
			break
		}
	}
	end := base + uint64(length)
	l.begin(end)
	l.do(func(w *Worker, lanes uint32) { w.jump(lanes, end) })
	p.add(l)

	p.code, p.constants, p.windows = bytes.Clone(code[:length]), l.constants, int(l.windows)
	p.onCompiled()
	return p
}

// add appends the instruction that l has just lowered.
func (p *program) add(l *lowerer) {
	for i := range l.ops {
		l.ops[i].Tag = uint32(len(p.instructions))
	}
	p.divided.add(l, !l.uniform) // a uniform register has no lane to spare
	if l.idles {
		l.skipUnchecked(&l.ops[len(l.ops)-1])
	}
	p.together.add(l, false)
	p.instructions = append(p.instructions, l.current)
	p.registers = max(p.registers, l.current.registers)
	p.banks |= l.current.banks
}

func (s *stream) add(l *lowerer, divided bool) {
	s.starts = append(s.starts, int32(len(s.ops)))
	s.ops = l.emit(s.ops, l.guard, divided)
}

func (p *program) holds(pc uint64) bool       { return pc-p.base < uint64(len(p.code)) }
func (p *program) indexOf(pc uint64) int      { return int((pc - p.base) / sass.Size) }
func (p *program) addressOf(index int) uint64 { return p.base + uint64(index)*sass.Size }

// fits returns a fault at the first instruction that needs a register or a constant bank which the launch does not give
// it. The vector code trusts its operands, so this is what keeps it inside the frame.
func (p *program) fits(launch *sm.Launch) *sm.Fault {
	var unbound uint8
	for i, bank := range launch.Banks {
		if bank == nil {
			unbound |= 1 << i
		}
	}
	if int(p.registers) <= launch.Registers && p.banks&unbound == 0 {
		return nil
	}
	for i, in := range p.instructions {
		f := &sm.Fault{Instruction: string(in.mnemonic), Offset: p.addressOf(i) - launch.Program}
		if int(in.registers) > launch.Registers {
			f.Kind = sm.IllegalInstruction
			f.Detail = fmt.Sprintf("R%d is used, and the launch has %d registers", in.registers-1, launch.Registers)
			return f
		}
		if in.banks&unbound != 0 {
			f.Kind = sm.ConstantOutOfRange
			f.Detail = fmt.Sprintf("bank %d is not bound", firstLane(uint32(in.banks&unbound)))
			return f
		}
	}
	return nil
}
