package exec

import (
	"slices"

	"github.com/nvrm-go/nvrm/internal/sim/sm"

	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// warp is 32 threads. Those that have diverged form paths, of which one runs and the others are parked.
type warp struct {
	index int
	frame []vec.Row
	live  uint32 // the lanes that have not exited

	active uint32 // the running path's lanes; zero if none runs
	pc     uint64
	parked []path // the latest is resumed first, which keeps nested calls in order
	spread uint32 // the lanes that activeRow holds

	convergence [16]uint32 // the convergence barriers: the lanes that each BSYNC waits for
	yields      int        // since the running path last gave way
	reduction   uint32     // of the latest barrier that reduced
}

// path is some lanes of a warp that are at the same place.
type path struct {
	pc    uint64 // where they go on
	lanes uint32
	waits reason
	// collective says that they can go on from the place of any other such path that they wait with.
	collective bool
	key        uint32
}

func (q path) joins(other path) bool { return other.pc == q.pc || other.collective && q.collective }

// reason is what a parked path waits for.
type reason uint8

const (
	forNothing     reason = iota
	forConvergence        // key is a convergence barrier
	forLanes              // key is the mask of a WARPSYNC
	forBlock              // key is a barrier of the block
)

// setUp gives the warp its frame, and fills the rows that never change. It takes the position of its first thread in a
// block of this shape, and returns that of the next warp's.
func (p *warp) setUp(index int, frame []vec.Row, thread, shape sm.Dim) sm.Dim {
	p.index, p.frame, p.spread = index, frame, 0
	if p.parked == nil {
		p.parked = make([]path, 0, warpSize)
	}
	row := func(r vec.Ref) *vec.Row { return &frame[r/vec.Next] }
	clear(frame[zeroRows/vec.Next : laneRow/vec.Next])
	x, y, z := row(threadRows), row(nth(threadRows, 1)), row(nth(threadRows, 2))
	for lane := range warpSize {
		row(laneRow)[lane] = uint32(lane)
		row(threadIndexRow)[lane] = uint32(warpSize*index + lane)
		x[lane], y[lane], z[lane] = thread.X, thread.Y, thread.Z
		thread.X++
		if thread.X == shape.X {
			thread.X, thread.Y = 0, thread.Y+1
		}
		if thread.Y == shape.Y {
			thread.Y, thread.Z = 0, thread.Z+1
		}
	}
	// Rows that were another warp's registers may now be uniform ones, whose lanes must agree. Only UR2 is read before
	// it is written: it tells sm_87 code whether the convergence barriers need clearing.
	row(nth(uniformRows, 2)).Fill(0)
	return thread
}

// start puts all the given lanes at the first instruction.
func (p *warp) start(lanes uint32, pc uint64) {
	p.live, p.active, p.pc = lanes, lanes, pc
	p.parked, p.yields = p.parked[:0], 0
}

// park takes lanes out of the running path.
func (p *warp) park(lanes uint32, pc uint64, waits reason, key uint32) {
	p.active &^= lanes
	p.parked = append(p.parked, path{pc: pc, lanes: lanes, waits: waits, key: key})
}

// waiting returns the lanes that wait for one thing.
func (p *warp) waiting(waits reason, key uint32) (lanes uint32) {
	for i := range p.parked {
		if q := &p.parked[i]; q.waits == waits && q.key == key {
			lanes |= q.lanes
		}
	}
	return lanes
}

// wake readies the paths among these lanes that wait for one thing, and joins those that go on from the same place.
func (p *warp) wake(waits reason, key, lanes uint32) {
	if len(p.parked) == 1 && p.parked[0].waits == waits && p.parked[0].key == key {
		p.parked[0].waits = forNothing
		return
	}
	var storage [warpSize]path
	woken, kept := storage[:0], p.parked[:0]
	for _, q := range p.parked {
		if q.waits != waits || q.key != key || q.lanes&lanes == 0 {
			kept = append(kept, q)
		} else if i := slices.IndexFunc(woken, q.joins); i >= 0 {
			woken[i].lanes |= q.lanes
		} else {
			woken = append(woken, path{pc: q.pc, lanes: q.lanes, collective: q.collective})
		}
	}
	p.parked = append(kept, woken...)
}

// settle wakes the paths for which all of their warp's lanes have come.
func (p *warp) settle() {
	for i := 0; i < len(p.parked); i++ {
		q, members := p.parked[i], uint32(0)
		switch q.waits {
		case forConvergence:
			// While a callee uses the barrier, it does not name the lanes that wait in the caller.
			members = p.convergence[q.key]
			if members&q.lanes == 0 {
				continue
			}
		case forLanes:
			members = q.key | q.lanes
		default:
			continue
		}
		if members&p.live&^p.waiting(q.waits, q.key) == 0 {
			p.wake(q.waits, q.key, members)
			i = -1 // waking has reordered the paths
		}
	}
}

// abandonConvergence lets the latest lanes that wait at a BSYNC go on without the rest. Converging is only an
// optimisation, and must never be what stops a thread.
func (p *warp) abandonConvergence() bool {
	for _, q := range slices.Backward(p.parked) {
		if q.waits == forConvergence {
			lanes := p.waiting(q.waits, q.key) & p.convergence[q.key]
			if lanes&q.lanes == 0 {
				lanes = q.lanes
			}
			p.convergence[q.key] &^= lanes
			p.wake(q.waits, q.key, lanes)
			return true
		}
	}
	return false
}

// resume makes a ready path the running one, if there is any.
func (p *warp) resume() bool {
	for i := len(p.parked) - 1; i >= 0; i-- {
		if q := &p.parked[i]; q.waits == forNothing {
			p.active, p.pc = q.lanes, q.pc
			for ; i+1 < len(p.parked); i++ { // nearly always the last, so this beats slices.Delete
				p.parked[i] = p.parked[i+1]
			}
			p.parked = p.parked[:i]
			return true
		}
	}
	return p.abandonConvergence() && p.resume()
}

// leave notes that the running path does not simply go on. Unless the caller says otherwise, what is left of it
// continues at the next instruction.
func (w *Worker) leave() *warp {
	w.left = true
	w.warp.pc = w.pc() + sass.Size
	return w.warp
}

// jump sends lanes to target. If they are not the whole path, the warp divides, and the rest of the path runs first.
func (w *Worker) jump(lanes uint32, target uint64) {
	p := w.leave()
	if lanes == p.active {
		p.pc = target
	} else {
		p.park(lanes, target, forNothing, 0)
	}
}

// wait parks lanes at the next instruction.
func (w *Worker) wait(lanes uint32, waits reason, key uint32) {
	p := w.leave()
	p.park(lanes, p.pc, waits, key)
}

// rejoin is the quick way through a BSYNC at the end of an if, where the latest parked path has all the other lanes of
// the barrier and waits at the same place. It reports whether that is so.
func (w *Worker) rejoin(lanes, barrier uint32) bool {
	p := w.warp
	last := len(p.parked) - 1
	if last < 0 || lanes != p.active {
		return false
	}
	q := &p.parked[last]
	if q.waits != forConvergence || q.key != barrier || q.pc != w.pc()+sass.Size || q.lanes != p.convergence[barrier]&p.live&^lanes {
		return false
	}
	w.leave().active |= q.lanes
	p.parked = p.parked[:last]
	return true
}

func (w *Worker) exit(lanes uint32) {
	p := w.leave()
	p.active &^= lanes
	p.live &^= lanes
	w.onExit(lanes)
	if p.live == 0 {
		w.alive &^= 1 << p.index
	}
	if len(p.parked) > 0 || w.barriersInUse != 0 {
		p.settle()
		w.settleBarriers()
	}
}

// yield is executed on each round of a loop that may be waiting for another thread.
func (w *Worker) yield() {
	const patience, gridPatience = 128, 4
	w.warp.yields++
	// A block's only running warp is most likely polling the grid's barrier, so the other blocks should run.
	w.sleeping = w.sleeping || w.launch.Cooperative && w.warp.yields >= gridPatience && w.runnable&w.alive == 1<<w.warp.index
	if w.warp.yields >= patience || w.sleeping {
		w.giveWay()
	}
}

// giveWay lets the warp's other paths, and the block's other warps, run first.
func (w *Worker) giveWay() {
	p := w.leave()
	p.yields, w.turn = 0, 0
	otherIsReady := slices.ContainsFunc(p.parked, func(q path) bool { return q.waits == forNothing })
	if otherIsReady || p.abandonConvergence() {
		p.parked = slices.Insert(p.parked, 0, path{pc: p.pc, lanes: p.active})
		p.active = 0
	}
}
