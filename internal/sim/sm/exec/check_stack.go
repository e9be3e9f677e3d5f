package exec

// Kernels that spill registers or index a local array do so in their hottest loops. These are the quick ways through the
// checks for such an access when nothing is wrong with it. Any other takes the general way.

// warpsLocalDoubts returns the doubts of the running warp's local memory, and how many of them each lane has.
func (w *Worker) warpsLocalDoubts() (words []uint32, each uint32) {
	if w.junk.localReady>>w.warp.index&1 == 0 {
		w.fillLocal()
	}
	each = uint32(w.launch.LocalBytes / 4)
	return w.junk.local.words[uint32(w.warp.index)*warpSize*each:], each
}

// passesAsStack reports whether an access to local memory is of whole words inside each lane's stack. If so, it has done
// all that the checks do with it.
func (w *Worker) passesAsStack(a *access, lanes uint32) bool {
	if a.size < 4 || w.launch.Registers <= stackPointerRegister {
		return false
	}
	words, each := w.warpsLocalDoubts()
	base, bottoms := w.row(a.base[0]), w.row(nth(registerRows, stackPointerRegister))
	size, displacement, start := uint32(a.size), uint32(a.displacement), windowSize-4*each
	top := min(uint32(constantAt(w.launch.Banks[0], w.arch.stackPointerAt)), windowSize)
	if top < size {
		return false
	}
	// A warp's stacks are nearly always of one depth, and then one test serves. An access that is misaligned will fault.
	if floor := max(bottoms.Highest(0), start); floor > top-size || base.Highest(displacement-floor) > top-size-floor {
		for rest := lanes; rest != 0; rest &= rest - 1 {
			lane := firstLane(rest)
			if offset := base[lane] + displacement; offset < max(bottoms[lane], start) || offset > top-size {
				return false
			}
		}
	}
	for step := uint32(0); a.write && step < size; step += 4 {
		for rest := lanes; rest != 0; rest &= rest - 1 {
			lane := firstLane(rest)
			words[uint32(lane)*each+(base[lane]+displacement+step-start)/4] = 0
		}
	}
	return true
}

// nearLocalJunk is doubts.near for local memory.
func (w *Worker) nearLocalJunk(a *access) bool {
	words, each := w.warpsLocalDoubts()
	base, all := w.row(a.base[0]), uint32(0)
	for step := uint32(0); step < uint32(a.size); step += 4 {
		shift := uint32(a.displacement) + step - (windowSize - 4*each)
		for lanes := w.warp.active; lanes != 0; lanes &= lanes - 1 {
			lane := firstLane(lanes)
			if i := (base[lane] + shift) / 4; i < each {
				all |= words[uint32(lane)*each+i]
			}
		}
	}
	return all != 0
}
