package exec

import (
	"fmt"
	"slices"

	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// This file has the hooks through which execution tells the checks what happens. Each is cheap when the launch has no
// Checker. The checks on shared and local memory and on barriers are in the files check_*.go. Those on global memory
// need to know about buffers and other launches, so the Checker gets each access and does them itself.

// checks is the part of a Worker that only the checks use.
type checks struct {
	checker    sm.Checker
	reported   []findingKey
	races      races
	absent     absentees
	latestCall int // the index of an instruction
	junk       junk
	global     globalRaces
	calls      libraryCalls

	fencedSystem bool // as sm.Access.Fenced

	// Of the access in progress.
	offsets    vec.Row // of each lane, within its space
	report     sm.Access
	footprints *[keptFootprints]footprint // made when a checker first needs one
}

// onCompiled is called once for each program, whether or not its first launch has a Checker.
func (p *program) onCompiled() {
	p.markAtomicLoads()
	p.markQuietLoads()
	p.markForTwins()
}

func (w *Worker) onBind() {
	w.checker, w.reported = w.launch.Checker, w.reported[:0]
	w.races.reset(w.checker != nil, w.launch.SharedBytes)
	w.junk.twinned = 0
	w.bindHistory()
}

func (w *Worker) onBlockStart() {
	w.absent.reset()
	clear(w.calls.inLibrary[:])
	w.fencedSystem = false
	w.races.startBlock()
	if w.checker != nil {
		w.startJunk()
		w.startHistory()
	}
}

// onRun and onRunEnd are called around each Run.
func (w *Worker) onRun() {
	if w.checker != nil {
		w.global.running.Store(uint64(w.global.block) + 1)
	}
}

func (w *Worker) onRunEnd() {
	if w.checker != nil {
		w.global.running.Store(0)
		w.global.view.unlock(w.global.view.held)
		w.releaseJunk()
	}
}

// onPathEnd is called when the running path has executed the instructions from w.first to w.index of w.code, which have
// no taken branch between them. Counting here costs nothing for each instruction.
func (w *Worker) onPathEnd() {
	if w.Counts != nil {
		w.countPath()
	}
	if w.code.arch.probed {
		w.reportPath()
	}
}

// countPath notes where a path starts and ends. A running sum of that gives how often each instruction has run.
func (w *Worker) countPath() {
	code := w.code
	if len(code.paths) == 0 {
		code.paths = resized(code.paths, len(code.instructions)+1)
		clear(code.paths)
	}
	code.paths[w.first]++
	code.paths[w.index+1]--
}

// addCounts moves what countPath has noted to w.Counts.
func (w *Worker) addCounts() {
	for i := range w.programs {
		code := &w.programs[i]
		var count uint64
		for j := range len(code.paths) - 2 { // the last instruction is not the kernel's
			if count += code.paths[j]; count != 0 {
				w.Counts[string(code.instructions[j].mnemonic)] += count
			}
		}
		code.paths = code.paths[:0]
	}
}

// onAccess is called before some lanes touch memory.
func (w *Worker) onAccess(a *access, lanes uint32) {
	if w.checker != nil {
		w.checkAccess(a, lanes)
	}
}

// mustSee reports whether every execution of a load or store has to reach onAccess. If not, its window may stay open.
func (w *Worker) mustSee(a *access) bool {
	return w.checker != nil && (!a.quiet || w.watchesEveryLoad())
}

func (w *Worker) watchesEveryLoad() bool { return w.absent.watching() || w.junk.shared.count != 0 }

func (w *Worker) checkAccess(a *access, lanes uint32) {
	if a.space == shared {
		w.checkShared(a, lanes, w.row(a.base[0]), uint32(a.displacement))
		return
	}
	if a.space == local && w.passesAsStack(a, lanes) {
		return
	}
	bases, displacement := w.wide(a.base), uint64(a.displacement)
	if a.space == global {
		w.onGlobalAccess(a, lanes, bases, displacement)
		return
	}
	var lanesIn [generic]uint32 // for each real space
	for ; lanes != 0; lanes &= lanes - 1 {
		lane := firstLane(lanes)
		space, offset := w.classify(a.space, bases.get(lane)+displacement)
		lanesIn[space] |= 1 << lane
		w.offsets[lane] = uint32(offset)
	}
	w.onGlobalAccess(a, lanesIn[global], bases, displacement)
	w.checkLocal(a, lanesIn[local])
	if a.write && !a.atomic {
		w.settleLocal(a, lanesIn[local])
	}
	if lanesIn[shared] != 0 {
		w.checkShared(a, lanesIn[shared], &w.offsets, 0)
	}
}

// onGlobalAccess is onAccess for global addresses that need not be in registers, such as those of texels.
func (w *Worker) onGlobalAccess(a *access, lanes uint32, bases wideRows, displacement uint64) {
	if w.checker == nil || lanes == 0 {
		return
	}
	if w.footprints == nil {
		w.footprints = new([keptFootprints]footprint)
	}
	f := &w.footprints[w.index&(keptFootprints-1)]
	first := bases.get(firstLane(lanes))
	if !f.fits(bases, first, lanes, a.size) {
		f.trace(bases, lanes, a.size)
	}
	r := &w.report
	r.Write, r.Atomic, r.Strong, r.Texture = a.write, a.atomic, a.strong, a.texture
	r.Signals = (a.strong || a.atomic) && w.maySignal(a, lanes)
	r.First, r.Size, r.Lanes, r.Pieces = first+displacement, a.size, lanes, f.pieces
	r.Offset, r.Block, r.FirstThread = w.reportedPC(lanes)-w.launch.Program, w.block, warpSize*w.warp.index
	r.InRoutine, r.Fenced = w.launch.Routines.Holds(w.pc()), w.fencedSystem
	r.Low, r.High, r.Displacement = bases.low, bases.high, displacement
	w.checker.Access(r)
	if w.global.history != nil && !a.texture {
		w.noteGlobal(a, f)
	}
}

// maySignal reports whether a strong access or an atomic may be meant to meet the CPU: its scope says so, or it can
// poll. An atomic that only accumulates or draws a ticket cannot, and to clear its counter too early is a common mistake.
func (w *Worker) maySignal(a *access, lanes uint32) bool {
	if a.scope != sass.GPUScope || !a.atomic {
		return a.scope == sass.GPUScope || a.scope == sass.SystemScope
	}
	lane := firstLane(lanes)
	return !w.code.instructions[w.index].mnemonic.Reduces() && (!a.counts || w.row(a.operands[0])[lane]|w.row(a.operands[1])[lane] == 0)
}

// onWarpSync is called at an instruction that orders the accesses of a warp's lanes: __syncwarp or a shuffle.
func (w *Worker) onWarpSync() { w.races.syncWarp(w.warp.index) }

// onMatrix is called at an instruction of the tensor cores. Like a shuffle it orders the warp's accesses. With lanes
// missing, its result is undefined.
func (w *Worker) onMatrix(lanes uint32) {
	if w.checker == nil {
		return
	}
	w.onWarpSync()
	if lanes != allLanes && w.isNew(sm.DivergentBarrier, w.pc()) {
		f := w.describe(sm.DivergentBarrier, lanes)
		f.Detail = fmt.Sprintf("a matrix instruction needs all 32 threads of its warp, and only lanes %#08x execute it", lanes)
		w.checker.Finding(f)
	}
}

func (w *Worker) onFence(scope sass.Scope) {
	// A fence means that the kernel orders its threads by flags or locks, which the race check cannot follow. The fence
	// with which nvcc -G ends every kernel means nothing of the kind.
	if scope != sass.ChannelScope {
		w.races.syncBlock()
	}
	if scope == sass.SystemScope && !w.launch.Routines.Holds(w.pc()) {
		w.fencedSystem = true
	}
	if g := &w.global; g.history != nil && (scope == sass.GPUScope || scope == sass.SystemScope) {
		g.history.noteFence(g.block, w.races.now)
	}
}

// onBarrierArrival is called when lanes come to a barrier that is for this many threads, or for all if that is zero.
func (w *Worker) onBarrierArrival(b *barrier, expected, lanes uint32) {
	if w.checker != nil && expected == 0 {
		w.checkSameBarrier(b, lanes)
	}
}

// onBarrierOpen is called before the threads that wait at a barrier go on.
func (w *Worker) onBarrierOpen(b *barrier) {
	if w.checker != nil && b.expected == 0 {
		w.checkAbsentees(b.first)
	}
	w.races.syncBlock()
}

func (w *Worker) onExit(lanes uint32) {
	if w.checker != nil && w.launch.Barriers != 0 {
		w.noteExit(lanes)
	}
}

type findingKey struct {
	kind sm.FaultKind
	pc   uint64
}

// isNew reports whether a finding is the first of its kind at an instruction, and remembers it.
func (w *Worker) isNew(kind sm.FaultKind, pc uint64) bool {
	if slices.Contains(w.reported, findingKey{kind, pc}) {
		return false
	}
	w.reported = append(w.reported, findingKey{kind, pc})
	return true
}

// describeAccess places a finding at the access in progress, and the first of the lanes.
func (w *Worker) describeAccess(kind sm.FaultKind, a *access, lanes, offset uint32, format string, args ...any) *sm.Fault {
	f := w.describe(kind, lanes)
	f.Address, f.Size, f.Write = uint64(offset), a.size, a.write
	f.Detail = fmt.Sprintf(format, args...)
	return f
}
