package exec

import (
	"github.com/nvrm-go/nvrm/internal/sim/gap"
	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

const turnLength = 1024 // instructions, after which a warp gives way at its next branch

// Run continues the block for about budget warp instructions, sharing them fairly among its warps. It returns done when
// the block has ended or faulted. Otherwise the block is paused, and the next Run resumes it. It returns early when the
// kernel sleeps. A budget of 1<<14 is a fraction of a millisecond.
func (w *Worker) Run(budget int) (done bool, fault *sm.Fault) {
	end := w.executed + uint64(max(budget, 1))
	w.sleeping = false
	w.onRun()
	defer w.onRunEnd()
	for w.alive != 0 && w.fault == nil {
		if w.executed >= end || w.sleeping {
			return false, nil
		}
		ready := w.runnable & w.alive
		if ready == 0 {
			w.deadlock()
			break
		}
		next := w.order[w.place]
		w.place++
		if w.place == len(w.warps) {
			w.place = 0
		}
		if ready>>next&1 != 0 {
			w.takeTurn(&w.warps[next])
		}
	}
	w.alive = 0
	return true, w.fault
}

// shuffleWarps draws a new order of turns, if the launch has a seed. It runs at every barrier, so its generator is a
// cut-down SplitMix64 and not that of math/rand.
func (w *Worker) shuffleWarps() {
	if w.launch.Seed == 0 {
		return
	}
	for i := len(w.warps) - 1; i > 0; i-- {
		w.random += 0x9e3779b97f4a7c15
		mixed := (w.random ^ w.random>>31) * 0xbf58476d1ce4e5b9
		j := (mixed >> 32) * uint64(i+1) >> 32
		w.order[i], w.order[j] = w.order[j], w.order[i]
	}
}

// takeTurn runs the paths of a warp until its turn is over or none can go on.
func (w *Worker) takeTurn(p *warp) {
	w.warp, w.machine.Frame, w.turn = p, p.frame, turnLength
	for w.fault == nil {
		if p.active == 0 && (p.live == 0 || !p.resume()) {
			w.runnable &^= 1 << p.index
			return
		}
		if w.turn <= 0 {
			return
		}
		if w.code.holds(p.pc) && p.pc%sass.Size == 0 || w.enter(p.pc) {
			w.runPath(p)
		}
	}
}

// runPath executes the running path up to its next jump, wait, exit or fault. This is the simulator's innermost loop.
func (w *Worker) runPath(p *warp) {
	code, m := w.code, &w.machine
	s := &code.together
	if p.active != p.live {
		s = &code.divided
		if p.spread != p.active {
			p.spread = p.active
			w.row(activeRow).Spread(p.active)
		}
	}
	first := code.indexOf(p.pc)
	w.first, w.left = first, false
	m.Active = p.active
	if w.junk.twinned>>p.index&1 != 0 {
		w.runTwinned(p, s, first)
		w.endPath()
		return
	}

	// The vector code stops at a step, or at a load or store whose window does not hold its addresses.
	at := m.Run(s.ops, int(s.starts[first]))
	for {
		op, lanes := &s.ops[at], m.Lanes
		w.index = int(op.Tag)
		in := &code.instructions[op.Tag]
		if in.jumps && lanes == m.Active && op.Window != probeWindow && w.turn > w.index-w.first+1 &&
			code.holds(in.target) && in.target%sass.Size == 0 {
			// The whole path takes a branch, as in a loop. This is what takeTurn would come to.
			w.endPath()
			w.first = code.indexOf(in.target)
			at = m.Run(s.ops, int(s.starts[w.first]))
			continue
		}
		if w.checker != nil && (in.mayMeetJunk || w.checksHeap() && in.access != nil) && w.meetsJunk(in, lanes) {
			w.runTwinned(p, s, w.index)
			break
		}
		if op.Code != vec.Stop {
			w.onAccess(in.access, lanes)
			window, next := &code.open[op.Window], at
			if span := code.spans[op.Window]; window.Span != span { // it may only have been closed for the checks
				window.Span = span
				next = m.Run(s.ops, at)
			}
			if next == at {
				w.aim(op.Window, in.access, lanes)
				next = m.Run(s.ops, at)
			}
			if next != at {
				at = next
				continue
			}
			// No window serves, so the step does the access. Close the window as the vector code would have.
			window.Span &= window.Keep
		} else if op.Window == probeWindow {
			w.onProbe(in.probe)
			at = m.Run(s.ops, at+1)
			continue
		}
		in.step(w, lanes)
		if w.left {
			break
		}
		at = m.Run(s.ops, at+1)
	}
	w.endPath()
}

func (w *Worker) endPath() {
	count := w.index - w.first + 1
	w.executed += uint64(count)
	w.turn -= count
	w.onPathEnd()
}

// pc returns the address of the instruction in progress.
func (w *Worker) pc() uint64 { return w.code.addressOf(w.index) }

// describe places a fault at the instruction in progress, and the first of the lanes.
func (w *Worker) describe(kind sm.FaultKind, lanes uint32) *sm.Fault {
	return &sm.Fault{
		Kind:        kind,
		Instruction: string(w.code.instructions[w.index].mnemonic),
		Offset:      w.reportedPC(lanes) - w.launch.Program,
		Block:       w.block,
		Thread:      w.thread(arrival{warp: w.warp.index, lanes: lanes}),
	}
}

// fail ends the block with a fault. The step that calls it must return without touching more memory.
func (w *Worker) fail(kind sm.FaultKind, lanes uint32, detail string) {
	w.fault, w.left = w.describe(kind, lanes), true
	w.fault.Detail = detail
}

// kindOfError returns the kind of fault for an error that may be a gap in the simulator.
func kindOfError(err error, otherwise sm.FaultKind) sm.FaultKind {
	if gap.Is(err) {
		return sm.NotSimulated
	}
	return otherwise
}

// failAt is fail for an access.
func (w *Worker) failAt(kind sm.FaultKind, lanes uint32, address uint64, size int, write bool, detail string) {
	w.fail(kind, lanes, detail)
	w.fault.Address, w.fault.Size, w.fault.Write = address, size, write
}

// deadlock faults at the place where the first thread waits.
func (w *Worker) deadlock() {
	w.warp = &w.warps[firstLane(w.alive)]
	stuck := w.warp.parked[0]
	pc := stuck.pc - sass.Size
	if w.enter(pc) {
		w.index = w.code.indexOf(pc)
		w.fail(sm.Deadlock, stuck.lanes, "the threads that it waits for wait elsewhere or have exited")
	}
}
