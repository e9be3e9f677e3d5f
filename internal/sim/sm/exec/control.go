package exec

import (
	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// control gives the step of an instruction that acts only where the predicate P holds, besides its guard.
func (l *lowerer) control(s step) {
	also := l.condition(l.in.P)
	if also == ones {
		l.do(s)
		return
	}
	l.do(func(w *Worker, lanes uint32) {
		lanes &= w.row(also).Lanes()
		if lanes != 0 {
			s(w, lanes)
		}
	})
}

// unconditional reports whether a control instruction acts in every thread that comes to it.
func (l *lowerer) unconditional() bool {
	return l.guard == unguarded && l.in.P == sass.Operand{Kind: sass.True}
}

// knownTarget notes where a branch or call goes, and returns that address.
func (l *lowerer) knownTarget(how flow) uint64 {
	l.current.flow, l.current.target = how, l.in.Target
	l.furthest = max(l.furthest, l.in.Target)
	return l.in.Target
}

func (l *lowerer) branch(in *sass.Instruction) {
	target := l.knownTarget(branches)
	switch in.Mode {
	case "":
		l.current.final = l.unconditional()
		l.spins = target == l.address && l.guard == unguarded
		l.current.jumps = in.P == sass.Operand{Kind: sass.True}
		l.control(func(w *Worker, lanes uint32) { w.jump(lanes, target) })
	case sass.IfUnanimous:
		l.control(func(w *Worker, lanes uint32) {
			if lanes == w.warp.active {
				w.jump(lanes, target)
			}
		})
	case sass.IfAny:
		l.control(func(w *Worker, _ uint32) { w.jump(w.warp.active, target) })
	default: // it asks whether all the live lanes of a mask are here
		members, ifTogether := ones, in.Mode == sass.IfConverged
		if in.B.Kind != sass.Absent {
			members = l.inverted(in.B)
		}
		oneMask := l.unconditional() // a predicate says whether the lanes' masks differ
		l.idles = oneMask && !ifTogether
		l.control(func(w *Worker, lanes uint32) {
			together := lanes == w.warp.active && w.row(members)[0]&w.warp.live&^lanes == 0
			if together && oneMask {
				w.onMask(lanes, w.row(members)[0])
			}
			if together == ifTogether {
				w.jump(lanes, target)
			}
		})
	}
}

// branchIndirect sends each lane to the target plus its own 64-bit value of A.
func (l *lowerer) branchIndirect(in *sass.Instruction) {
	l.jumpTo(in.Target, l.pair(in.A))
}

func (l *lowerer) jumpTo(base uint64, offsets pair) {
	l.current.flow = anywhere
	l.control(func(w *Worker, lanes uint32) {
		targets := w.wide(offsets)
		for lanes != 0 {
			group := targets.matching(lanes, firstLane(lanes))
			target := base + targets.get(firstLane(lanes))
			w.onFarJump(group, target)
			w.jump(group, target)
			lanes &^= group
		}
	})
}

// call is only a jump, because the compiler keeps the return address in registers.
func (l *lowerer) call(in *sass.Instruction) {
	if l.has(sass.Absolute) || in.A.Kind != sass.Absent { // it may leave this program
		l.branchIndirect(in)
		return
	}
	target := l.knownTarget(calls)
	l.control(func(w *Worker, lanes uint32) {
		w.latestCall = w.index
		w.jump(lanes, target)
	})
}

func (l *lowerer) ret(in *sass.Instruction) {
	l.branchIndirect(in)
	l.current.flow = returns
}

func (l *lowerer) programCounter(in *sass.Instruction) {
	l.resultValue(pair{l.number(uint32(in.Target)), l.number(uint32(in.Target >> 32))}, true)
}

func (l *lowerer) exit(*sass.Instruction) {
	l.current.final = l.unconditional()
	l.control((*Worker).exit)
}

func (l *lowerer) trap(*sass.Instruction) {
	l.do(func(w *Worker, lanes uint32) { w.fail(sm.Trap, lanes, "") })
}

func (l *lowerer) yield(*sass.Instruction) { l.control(func(w *Worker, _ uint32) { w.yield() }) }

// sleep takes no time. It lets the block's other threads run, and then returns to the Worker's caller.
func (l *lowerer) sleep(*sass.Instruction) {
	l.control(func(w *Worker, _ uint32) {
		w.giveWay()
		w.sleeping = true
	})
}

// planConvergence records the lanes that a later BSYNC is to wait for. It has no use for the address of that BSYNC.
func (l *lowerer) planConvergence(in *sass.Instruction) {
	n := in.D.Value
	l.control(func(w *Worker, lanes uint32) { w.warp.convergence[n] = lanes })
}

func (l *lowerer) converge(in *sass.Instruction) {
	n := in.D.Value
	l.idles = l.unconditional()
	l.control(func(w *Worker, lanes uint32) {
		members := w.warp.convergence[n]
		if members&lanes != 0 && members&w.warp.live&^lanes != 0 && !w.rejoin(lanes, n) {
			w.wait(lanes, forConvergence, n)
			w.warp.settle()
		}
	})
}

// leaveConvergence takes lanes out of a barrier, as when they break out of a loop.
func (l *lowerer) leaveConvergence(in *sass.Instruction) {
	n := in.D.Value
	l.control(func(w *Worker, lanes uint32) {
		w.warp.convergence[n] &^= lanes
		w.warp.settle()
	})
}

// moveConvergence saves or restores a convergence barrier, as a function does with those of its caller.
func (l *lowerer) moveConvergence(in *sass.Instruction) {
	to, from, keep := in.D.Value, in.A.Value, vec.Condition(!l.has(sass.Clear))
	switch {
	case in.D.Kind == sass.ActiveLanes:
		l.setActiveLanes(from)
	case in.A.Kind == sass.ActiveLanes:
		l.do(func(w *Worker, _ uint32) { w.warp.convergence[to] = w.warp.active })
	case in.A.Kind != sass.ConvergenceBarrier:
		saved := l.word(in.A)
		l.do(func(w *Worker, lanes uint32) { w.warp.convergence[to] = w.row(saved)[firstLane(lanes)] })
	case in.D.Kind == sass.ConvergenceBarrier:
		l.do(func(w *Worker, _ uint32) {
			w.warp.convergence[to] = w.warp.convergence[from]
			w.warp.convergence[from] &= keep
		})
	default:
		out := l.newRow()
		l.do(func(w *Worker, _ uint32) {
			w.row(out).Fill(w.warp.convergence[from])
			w.warp.convergence[from] &= keep
		})
		l.result(out)
	}
}

// warpSync holds lanes until all that their mask names have come. With Exclusive, each mask's lanes go on alone.
func (l *lowerer) warpSync(in *sass.Instruction) {
	if l.has(sass.Collective) {
		l.beginCollective(in)
		return
	}
	masks, exclusive := pair{l.word(in.A), zero}, l.has(sass.Exclusive)
	l.idles = l.unconditional() && !exclusive
	l.control(func(w *Worker, lanes uint32) {
		w.onWarpSync()
		rows := w.wide(masks)
		for rest := lanes; rest != 0; {
			group, mask := rows.matching(rest, firstLane(rest)), rows.low[firstLane(rest)]
			w.onMask(group, mask)
			if mask&w.warp.live&^lanes != 0 || exclusive && group != lanes {
				w.wait(group, forLanes, mask)
			}
			rest &^= group
		}
		w.warp.settle()
	})
}

// beginCollective is how code from sm_90 on brings lanes to one shuffle, say, from several places in the source. Each place
// has its own copy of that instruction, with the same registers. Older code calls a function that they share.
func (l *lowerer) beginCollective(in *sass.Instruction) {
	masks, back := pair{l.word(in.A), zero}, in.Target
	l.current.flow, l.current.target, l.furthest = calls, l.address+sass.Size, max(l.furthest, back)
	l.control(func(w *Worker, lanes uint32) {
		w.onWarpSync()
		rows, returns := w.wide(masks), w.wide(returnAddress)
		for rest := lanes; rest != 0; rest &= rest - 1 {
			returns.put(firstLane(rest), back)
		}
		for rest := lanes; rest != 0; {
			group, mask := rows.matching(rest, firstLane(rest)), rows.low[firstLane(rest)]
			w.onMask(group, mask)
			if mask&w.warp.live&^group != 0 || group != lanes {
				w.wait(group, forLanes, mask)
				w.warp.parked[len(w.warp.parked)-1].collective = true
			}
			rest &^= group
		}
		w.warp.settle()
	})
}

// returnAddress is Rpc.
var returnAddress = pair{returnRows, nth(returnRows, 1)}

func (l *lowerer) endCollective(*sass.Instruction) {
	l.jumpTo(0, returnAddress)
	l.current.flow = returns
}

// nop is all that is left of __syncwarp where the compiler knows that the warp is together.
func (l *lowerer) nop(*sass.Instruction) { l.doForChecks(func(w *Worker, _ uint32) { w.onWarpSync() }) }
