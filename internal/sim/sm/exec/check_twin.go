package exec

import (
	"math"
	"slices"

	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// twin is a second frame for a warp that has read junk. It gets other junk, and then executes the same instructions.
// Junk matters if the two come to differ in what they would do to global memory. No rule has to say how junk passes
// through an instruction, so a value that is masked, multiplied by zero or not selected is never reported.
//
// The twin has no effect on the kernel, and always takes the warp's own way at a branch.
type twin struct {
	frame   []vec.Row
	origin  origin // of the junk that the warp read last
	paths   int    // that it has run
	padding paddingLoads

	steered uint32 // the lanes that are where they are because of junk
	until   uint64 // the address at which the other way has joined theirs
}

func (t *twin) row(w *Worker, r vec.Ref) *vec.Row {
	if r < 0 {
		return w.row(r)
	}
	return &t.frame[r/vec.Next]
}

// differs returns the lanes in which the twin has another value in one of the rows.
func (t *twin) differs(w *Worker, rows ...vec.Ref) (lanes uint32) {
	for _, r := range rows {
		if mine, theirs := w.row(r), t.row(w, r); *mine != *theirs {
			for lane := range mine {
				lanes |= min(mine[lane]^theirs[lane], 1) << lane
			}
		}
	}
	return lanes
}

// mirror gives the twin some lanes of the warp's own rows.
func (t *twin) mirror(w *Worker, first vec.Ref, count int, lanes uint32) {
	for i := range uint32(count) {
		mine, theirs := w.row(nth(first, i)), t.row(w, nth(first, i))
		if lanes == allLanes {
			*theirs = *mine
			continue
		}
		for rest := lanes; rest != 0; rest &= rest - 1 {
			theirs[firstLane(rest)] = mine[firstLane(rest)]
		}
	}
}

// onlyComputes has the instructions whose step does nothing but fill rows from rows, so that a twin can run it too. For
// any other, the twin takes the warp's result.
var onlyComputes = map[sass.Mnemonic]bool{
	sass.IDP: true, sass.VABSDIFF: true, sass.VABSDIFF4: true, sass.PRMT: true, sass.UPRMT: true,
	sass.FLO: true, sass.UFLO: true, sass.BREV: true, sass.UBREV: true, sass.POPC: true, sass.UPOPC: true,
	sass.SHF: true, sass.USHF: true, sass.SGXT: true, sass.USGXT: true, sass.BMSK: true, sass.UBMSK: true,
	sass.FADD: true, sass.FMUL: true, sass.FFMA: true, sass.FCHK: true, sass.MUFU: true, sass.FMNMX: true,
	sass.DADD: true, sass.DMUL: true, sass.DFMA: true, sass.DSETP: true,
	sass.HADD2: true, sass.HMUL2: true, sass.HFMA2: true, sass.HMNMX2: true, sass.HSET2: true, sass.HSETP2: true,
	sass.I2F: true, sass.I2FP: true, sass.F2F: true, sass.F2FP: true, sass.FRND: true, sass.F2I: true, sass.F2IP: true,
	sass.I2I: true, sass.I2IP: true,
	sass.FMNMX3: true, sass.VHMNMX: true, sass.QMMA: true, sass.ELECT: true,
	sass.HMMA: true, sass.IMMA: true, sass.BMMA: true, sass.DMMA: true, sass.MOVM: true,
	sass.VOTE: true, sass.VOTEU: true, sass.SHFL: true, sass.MATCH: true, sass.REDUX: true, sass.R2UR: true,
}

// haltingOps returns the stream's operations with a plain Stop in the place of every step, load and store.
func (s *stream) haltingOps() []vec.Op {
	s.halted.Do(func() {
		s.halting = slices.Clone(s.ops)
		for i, op := range s.halting {
			if !op.Code.Computes() {
				s.halting[i] = vec.Op{Code: vec.Stop}
			}
		}
	})
	return s.halting
}

// twinOf returns the warp's twin, and makes one if there is none.
func (w *Worker) twinOf(p *warp) *twin {
	j := &w.junk
	if j.twinned == 0 {
		j.twins = resized(j.twins, len(w.warps))
	}
	t := &j.twins[p.index]
	if j.twinned>>p.index&1 == 0 {
		j.twinned |= 1 << p.index
		*t = twin{frame: append(t.frame[:0], p.frame...), origin: j.latest}
	}
	return t
}

// runTwinned is the rest of runPath, from the start of one instruction, for a warp that has junk or is about to.
func (w *Worker) runTwinned(p *warp, s *stream, index int) {
	t, m, ops := w.twinOf(p), &w.machine, s.haltingOps()
	t.mirror(w, activeRow, 1, allLanes)
	for at := int(s.starts[index]); !w.left; at++ {
		m.Frame = t.frame
		m.Run(ops, at)
		m.Frame = p.frame
		at = m.Run(ops, at)

		op, lanes, others := &s.ops[at], m.Active, m.Active // the last are the twin's
		if op.C != 0 {
			lanes &= w.row(op.C).Lanes() ^ op.Flip
			others = lanes ^ t.differs(w, op.C)&m.Active
		}
		w.index = int(op.Tag)
		in := &w.code.instructions[w.index]
		if t.steered != 0 && (w.pc() >= t.until || in.mnemonic == sass.BSYNC || in.mnemonic == sass.BAR) {
			t.steered &^= m.Active
		}
		switch {
		case lanes|others == 0:
		case op.Code == vec.Stop && op.Window == probeWindow:
			w.onProbe(in.probe)
		case in.access != nil:
			w.accessInBoth(t, in, op, lanes, others)
		default:
			w.stepInBoth(t, in, lanes, others)
		}
	}
	const pathsPerComparison = 8
	if t.paths++; t.paths%pathsPerComparison == 0 && t.steered == 0 && t.agrees(p) {
		w.junk.twinned &^= 1 << p.index
	}
}

// agrees reports whether all junk has left the warp's registers.
func (t *twin) agrees(p *warp) bool {
	const predicates, temporaries, registers = predicateRows / vec.Next, temporaryRows / vec.Next, uniformRows / vec.Next
	return slices.Equal(t.frame[predicates:temporaries], p.frame[predicates:temporaries]) &&
		slices.Equal(t.frame[registers:], p.frame[registers:])
}

// stepInTwin runs a step on the twin's frame and its view of memory, unseen by the checks.
func (w *Worker) stepInTwin(t *twin, in *instruction, lanes uint32) {
	checker, shared, local := w.checker, w.shared, w.local
	w.checker, w.shared, w.local, w.machine.Frame = nil, w.junk.shared.staged, w.junk.local.staged, t.frame
	in.step(w, lanes)
	w.checker, w.shared, w.local, w.machine.Frame = checker, shared, local, w.warp.frame
	w.fault, w.left = nil, false
}

func (w *Worker) stepInBoth(t *twin, in *instruction, lanes, others uint32) {
	if in.onlyComputes && others != 0 {
		w.stepInTwin(t, in, others)
	}
	if lanes != others && (in.flow == branches || in.mnemonic == sass.EXIT) {
		w.steer(t, in, lanes, lanes^others)
	}
	if lanes == 0 {
		return
	}
	in.step(w, lanes)
	if in.shuffle != nil {
		w.spoilShuffle(t, in.shuffle, lanes)
	} else if !in.onlyComputes && !w.left {
		t.mirror(w, temporaryRows, int(in.temporaries), allLanes)
		t.mirror(w, in.result, int(in.results), lanes) // a step may write these itself
	}
}

// steer handles a branch or exit that junk decides for some lanes. That alone is no finding, since a division, say,
// branches on a value that may be dropped later. It is one if a store to global memory lies on only one of the ways.
func (w *Worker) steer(t *twin, in *instruction, taken, decided uint32) {
	until := uint64(math.MaxUint64)
	if in.flow == branches {
		until = max(in.target, w.pc()+sass.Size)
	}
	if t.steered == 0 || until < t.until {
		t.until = until
	}
	t.steered |= decided
	if in.flow != branches {
		t.steered &^= taken
	}
	const reach = 64 // instructions
	for i := w.index + 1; taken&decided != 0 && i < min(w.index+reach, len(w.code.instructions)); i++ {
		next := &w.code.instructions[i]
		if w.code.addressOf(i) >= until || next.flow != onward || next.mnemonic == sass.EXIT {
			return
		}
		if a := next.access; a != nil && a.space == global && a.write && !next.guarded {
			w.reportJunk(t, taken&decided, "whether a store happens")
			return
		}
	}
}

// accessInBoth does a load, store or atomic. Only the warp itself touches real memory.
func (w *Worker) accessInBoth(t *twin, in *instruction, op *vec.Op, lanes, others uint32) {
	a, either := in.access, lanes|others
	strayed, outside := t.differs(w, a.base[:]...)&either, w.globalLanes(a, either)
	var changed uint32 // the lanes in which the two would not write the same
	if a.write {
		changed = (t.dataDiffers(w, a) | (lanes ^ others)) & either
		w.checkUse(t, a, lanes&outside, others&outside, strayed, changed)
	}

	// The twin does its own access to shared and local memory, if that makes a difference.
	var places [warpSize]struct {
		*doubts
		offset uint32
	}
	var staged uint32
	if own := either &^ (strayed | outside | a.unaddressed); own != 0 && !a.copies {
		reader := -1
		if !a.write || a.atomic {
			reader = w.firstInDoubt(a, own)
		}
		if reader >= 0 {
			w.noteOrigin(t, a, reader)
		}
		for ; own != 0 && (reader >= 0 || changed != 0); own &= own - 1 {
			p := &places[firstLane(own)]
			if p.doubts, p.offset = w.doubtsAt(a, firstLane(own)); p.doubts != nil {
				p.stage(p.offset, a.size)
				staged |= 1 << firstLane(own)
				if reader >= 0 && !w.isBeingCopied(p.doubts, p.offset, a.size) {
					t.padding.note(w, firstLane(own), p.doubts, p.offset, a.size)
				}
			}
		}
	}
	var fromHeap heapJunk
	if w.checksHeap() {
		if fromHeap = w.findHeapJunk(a, lanes&outside); fromHeap.lanes != 0 {
			w.noteHeapOrigin(t, a, firstLane(fromHeap.lanes))
		}
	}
	mirrored := lanes &^ staged
	if in.mnemonic == sass.LDSM { // each lane's result comes from the addresses of others
		mirrored = vec.Condition(staged != either&^a.unaddressed)
	}
	if staged&others != 0 {
		w.stepInTwin(t, in, staged&others)
	}

	if lanes != 0 {
		w.runAccess(in, op, lanes)
	}
	if w.fault != nil {
		if lanes&strayed != 0 {
			w.reportJunk(t, lanes&strayed, "the address")
		}
		return
	}
	if a.code == vec.Stop {
		t.mirror(w, temporaryRows, int(in.temporaries), mirrored)
	} else if !a.write {
		t.mirror(w, a.data, (a.size+3)/4, mirrored)
		fromHeap.clearIn(w, t, a)
	}
	if a.write && staged != 0 {
		for ; staged != 0; staged &= staged - 1 {
			p := &places[firstLane(staged)]
			p.compare(p.offset, a.size)
		}
		w.watchQuietLoads()
	}
}

// runAccess does what runPath does for one access.
func (w *Worker) runAccess(in *instruction, op *vec.Op, lanes uint32) {
	if op.Code != vec.Stop {
		w.onAccess(in.access, lanes)
		if w.junk.alone[0] = *op; w.runInWindow(w.junk.alone[:], in.access, lanes) {
			return
		}
	}
	in.step(w, lanes)
}

func (w *Worker) globalLanes(a *access, lanes uint32) (found uint32) {
	if a.space != generic {
		return lanes & vec.Condition(a.space == global)
	}
	for ; lanes != 0; lanes &= lanes - 1 {
		if !w.inWindow(w.addressOf(a, firstLane(lanes))) {
			found |= 1 << firstLane(lanes)
		}
	}
	return found
}

// dataDiffers returns the lanes in which the twin has other data for a store or atomic.
func (t *twin) dataDiffers(w *Worker, a *access) (lanes uint32) {
	if a.atomic {
		return t.differs(w, a.operands[:]...)
	}
	for i := 0; i < a.size && !a.copies; i += 4 {
		lanes |= t.differs(w, nth(a.data, uint32(i/4)))
	}
	return lanes
}

// checkUse looks for junk in a write to global memory, which the warp makes in lanes and its twin in others.
func (w *Worker) checkUse(t *twin, a *access, lanes, others, strayed, changed uint32) {
	switch decided := lanes ^ others | lanes&t.steered; {
	case a.scoped: // libraries publish a record with the result of a partial tile, which nobody reads
	case decided != 0:
		w.reportJunk(t, decided, "whether a store happens")
	case lanes&strayed != 0:
		w.reportJunk(t, lanes&strayed, "the address of a store")
	default:
		for changed &= lanes; changed != 0; changed &= changed - 1 {
			if a.atomic || w.storesJunk(t, a, lanes, firstLane(changed)) {
				w.reportJunk(t, changed, "the value of a store")
				return
			}
		}
	}
}
