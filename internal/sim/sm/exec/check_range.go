package exec

import (
	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// The hardware gives a block more shared memory, and a thread more local memory, than the kernel asked for. These
// checks find the accesses that land in that slack. One that lies beyond it faults, and needs no finding.

const stackPointerRegister = 1

// checkLocal finds accesses that the thread's memory holds but its stack does not. The offsets are in w.offsets.
func (w *Worker) checkLocal(a *access, lanes uint32) {
	if lanes == 0 || w.launch.Registers <= stackPointerRegister {
		return
	}
	top := uint32(constantAt(w.launch.Banks[0], w.arch.stackPointerAt))
	bottoms := w.row(nth(registerRows, stackPointerRegister))
	for ; lanes != 0; lanes &= lanes - 1 {
		offset, bottom := w.offsets[firstLane(lanes)], bottoms[firstLane(lanes)]
		faults := offset >= windowSize || int(offset) < windowSize-w.launch.LocalBytes
		inStack := offset >= bottom && offset+uint32(a.size) <= top
		if !faults && !inStack && w.isNew(sm.LocalOutOfRange, w.pc()) {
			w.checker.Finding(w.describeAccess(sm.LocalOutOfRange, a, lanes, offset,
				"the stack is the %d bytes from %#x", top-bottom, bottom))
		}
	}
}

// ownShared returns the part of shared memory that the kernel may touch without a finding.
func (w *Worker) ownShared() (start, end int) {
	if w.checker == nil || w.launch.CheckedSharedBytes == 0 {
		return 0, len(w.shared)
	}
	start = min(w.arch.ownSharedAt, len(w.shared))
	return start, min(start+max(w.launch.CheckedSharedBytes, 0), len(w.shared))
}

// inScratch reports whether an access is to the driver's scratch space. Where that follows the kernel's own memory, code
// reaches it by generic addresses.
func (w *Worker) inScratch(a *access, offset uint32) bool {
	const scratchBytes = 0x180
	start := uint32(constantAt(w.launch.Banks[0], w.arch.scratchAt))
	if w.arch.ownSharedAt != 0 {
		return start != 0 && offset-start < scratchBytes
	}
	return a.space == generic && start != 0 && offset >= start
}

// checkShared runs every check on an access to shared memory.
func (w *Worker) checkShared(a *access, lanes uint32, base *vec.Row, displacement uint32) {
	if start, limit := w.ownShared(); limit-start < len(w.shared) {
		w.checkSharedRange(a, lanes, base, displacement, start, limit)
	}
	if w.absent.watching() && !a.write && !a.besideAtomics {
		w.checkWritten(a, lanes, base, displacement)
	}
	if a.synchronizes {
		w.checkArrival(a, lanes)
	}
	if a.write && !a.atomic {
		w.setShared(a.size, lanes, base, displacement, 0)
	}
	if a.afterCopies { // the barrier's own order cannot be followed, so they count as done
		w.finishCopies(len(w.junk.copies[w.warp.index].list))
	}
	if !a.quiet {
		w.races.note(w, a, lanes, base, displacement)
	}
}

func (w *Worker) checkSharedRange(a *access, lanes uint32, base *vec.Row, displacement uint32, start, limit int) {
	highest := base.Highest(displacement - uint32(start)) // An address below the start wraps.
	if int(highest)+a.size <= limit-start {
		return
	}
	for ; lanes != 0; lanes &= lanes - 1 {
		offset := base[firstLane(lanes)] + displacement
		end := int(offset) + a.size
		if int(offset) >= start && end <= limit || end > len(w.shared) || w.inScratch(a, offset) {
			continue
		}
		if w.isNew(sm.SharedOutOfRange, w.pc()) {
			w.checker.Finding(w.describeAccess(sm.SharedOutOfRange, a, lanes, offset,
				"the block has %d bytes, static and Launch.SharedBytes together", limit-start))
		}
	}
}
