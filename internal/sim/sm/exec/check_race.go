package exec

import (
	"bytes"
	"math"
	"math/bits"

	"github.com/nvrm-go/nvrm/internal/sim/sm"

	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// races finds two threads that touch a shared byte, one of them writing, with no barrier between them. It goes by the
// barriers and not by the order of this run.
//
// Time moves on at each barrier. A touch is ordered before the present if it is older than the block's latest barrier,
// or is of the same warp and older than the warp's latest synchronisation, or is of the same thread. A load is also
// ordered before a later store of its warp: the compiler relies on that, and moves away the shuffle that said so.
type races struct {
	on           bool
	now          uint32
	blockStarted uint32
	blockSynced  uint32
	warpSynced   [maxWarps]uint32
	cells        []cell
	shift        int           // a cell stands for 1<<shift bytes: a word, until the kernel touches less
	written      bool          // since the block's latest barrier
	arrivals     bool          // the launch uses an arrival barrier, which a load in any of its functions may poll
	pendingReads []pendingRead // since the block's latest barrier; they matter only once something is written
}

const maxPendingReads = 1024

// cell keeps the latest write and two reads. If the readers are of several warps, so are these two.
type cell struct {
	write touch
	reads [2]touch
}

// touch is one thread's access to a cell. It is passed by value, which keeps it in registers.
type touch struct {
	time   uint32
	offset uint32 // of the instruction
	thread uint16
	atomic bool
}

func (t touch) warp() uint16 { return t.thread / warpSize }
func (t touch) lane() uint16 { return t.thread % warpSize }

// pendingRead is a warp's load that has not been entered in the cells.
type pendingRead struct {
	base                vec.Row
	displacement, lanes uint32
	size                int
	first               touch // of lane 0
}

// reset prepares for a launch with this much shared memory, or with on clear turns the check off.
func (r *races) reset(on bool, sharedBytes int) {
	r.on, r.arrivals = on, false
	if r.on {
		r.shift = 2
		r.cells = resized(r.cells, (sharedBytes+3)/4)
	}
}

// tick moves time on. When the count wraps, everything that happened is forgotten. startBlock wraps it early, so that
// this does not happen within a block.
func (r *races) tick() uint32 {
	r.now++
	if r.now == 0 {
		clear(r.cells[:cap(r.cells)])
		clear(r.warpSynced[:])
		r.now, r.blockStarted, r.blockSynced = 1, 0, 1
		r.pendingReads = r.pendingReads[:0]
	}
	return r.now
}

func (r *races) startBlock() {
	if r.now > math.MaxInt32 {
		r.now = math.MaxUint32
	}
	r.syncBlock()
	r.blockStarted = r.now
}

func (r *races) syncBlock() {
	if r.on {
		r.blockSynced = r.tick()
		r.written, r.pendingReads = false, r.pendingReads[:0]
	}
}

func (r *races) syncWarp(index int) {
	if r.on {
		r.warpSynced[index] = r.tick()
	}
}

// concurrent reports whether nothing orders an earlier touch before a later one.
func (r *races) concurrent(earlier, later touch) bool {
	return earlier.time >= r.blockSynced && earlier.thread != later.thread &&
		(earlier.warp() != later.warp() || earlier.time >= r.warpSynced[later.warp()%maxWarps]) &&
		(!earlier.atomic || !later.atomic)
}

// span returns the cells of an access, or none if it is out of range and about to fault.
func (r *races) span(offset uint32, size int) []cell {
	first := int(offset >> r.shift)
	if end := first + size>>r.shift; end <= len(r.cells) {
		return r.cells[first:end]
	}
	return nil
}

// refine splits the cells until an access of this size covers whole ones.
func (r *races) refine(size int) {
	by, count := r.shift-bits.TrailingZeros(uint(size)), len(r.cells)
	coarse := r.cells
	r.cells = resized(r.cells, count<<by)
	for i := len(r.cells) - 1; i >= 0; i-- {
		r.cells[i] = coarse[i>>by]
	}
	r.shift -= by
}

// read records a load in one of the two places that a cell has for them.
func (c *cell) read(t touch, blockSynced uint32) {
	kept, other := &c.reads[0], &c.reads[1]
	// The second place takes it, unless that would lose the only load of another warp.
	if kept.time >= blockSynced && kept.thread != t.thread &&
		(kept.thread^t.thread >= warpSize || other.time < blockSynced || other.thread^t.thread < warpSize) {
		kept = other
	}
	*kept = t
}

func (r *races) applyPendingReads() {
	synced := r.blockSynced
	for i := range r.pendingReads {
		p := &r.pendingReads[i]
		t := p.first
		for lanes := p.lanes; lanes != 0; lanes &= lanes - 1 {
			t.thread = p.first.thread + uint16(firstLane(lanes))
			cells := r.span(p.base[firstLane(lanes)]+p.displacement, p.size)
			for j := range cells {
				cells[j].read(t, synced)
			}
		}
	}
	r.pendingReads = r.pendingReads[:0]
}

// enterLoads records the loads of some lanes, where t is that of lane 0. It stops at a lane that may race with a store,
// and returns the lanes that are left. Having no calls, this loop and the next are far quicker than the general one.
func (r *races) enterLoads(t touch, lanes uint32, base *vec.Row, displacement uint32, size int) uint32 {
	all, shift, synced, first := r.cells, uint(r.shift)%32, r.blockSynced, t.thread
	count, warpSynced := uint(size)>>shift, r.warpSynced[t.warp()%maxWarps]
	for ; lanes != 0; lanes &= lanes - 1 {
		t.thread = first + uint16(firstLane(lanes))
		i := uint((base[firstLane(lanes)] + displacement) >> shift)
		for end := i + count; i < end; i++ {
			if i >= uint(len(all)) {
				return lanes
			}
			c := &all[i]
			if c.write.time >= synced && c.write.thread != t.thread && (c.write.thread^t.thread >= warpSize || c.write.time >= warpSynced) {
				return lanes
			}
			c.read(t, synced)
		}
	}
	return 0
}

// enterStores is the same for stores, and stops at one to a cell that another warp has touched since the barrier.
func (r *races) enterStores(t touch, lanes uint32, base *vec.Row, displacement uint32, size int) uint32 {
	all, shift, synced, first := r.cells, uint(r.shift)%32, r.blockSynced, t.thread
	count, warpSynced := uint(size)>>shift, r.warpSynced[t.warp()%maxWarps]
	for ; lanes != 0; lanes &= lanes - 1 {
		t.thread = first + uint16(firstLane(lanes))
		i := uint((base[firstLane(lanes)] + displacement) >> shift)
		for end := i + count; i < end; i++ {
			if i >= uint(len(all)) {
				return lanes
			}
			c := &all[i]
			if c.write.time >= synced && c.write.thread != t.thread && (c.write.thread^t.thread >= warpSize || c.write.time >= warpSynced) ||
				c.reads[0].time >= synced && (c.reads[0].thread^t.thread >= warpSize || c.reads[1].time >= synced && c.reads[1].thread^t.thread >= warpSize) {
				return lanes
			}
			c.write = t
		}
	}
	return 0
}

// note checks and records one warp's access, before it happens.
func (r *races) note(w *Worker, a *access, lanes uint32, base *vec.Row, displacement uint32) {
	if !r.on {
		return
	}
	if a.synchronizes {
		r.arrivals = true
		r.syncBlock()
		return
	}
	if a.size < 1<<r.shift {
		r.refine(a.size)
	}
	first := uint16(warpSize * w.warp.index)
	t := touch{time: r.now, offset: uint32(w.reportedPC(lanes) - w.launch.Program), thread: first}
	t.atomic = a.atomic || a.scoped || a.besideAtomics || r.arrivals && !a.write
	if !a.write && !r.written && len(r.pendingReads) < maxPendingReads {
		r.pendingReads = append(r.pendingReads, pendingRead{})
		p := &r.pendingReads[len(r.pendingReads)-1]
		p.base, p.displacement = *base, displacement
		p.lanes, p.size, p.first = lanes, a.size, t
		return
	}
	r.applyPendingReads()
	r.written = r.written || a.write
	for rest := lanes; ; rest &= rest - 1 {
		if a.write {
			rest = r.enterStores(t, rest, base, displacement, a.size)
		} else {
			rest = r.enterLoads(t, rest, base, displacement, a.size)
		}
		if rest == 0 {
			return
		}
		r.noteLane(w, a, t, rest, base[firstLane(rest)]+displacement)
	}
}

// noteLane is note for the first of the lanes, where t is the touch of lane 0.
func (r *races) noteLane(w *Worker, a *access, t touch, lanes, offset uint32) {
	lane, cells := firstLane(lanes), r.span(offset, a.size)
	t.thread += uint16(lane)
	for i := range cells {
		c := &cells[i]
		if r.concurrent(c.write, t) && (!a.write || !w.rewrites(a, lane, offset, c.write, t)) {
			w.reportRace(a, lanes, offset, c.write, "wrote")
		}
		if !a.write {
			c.read(t, r.blockSynced)
			continue
		}
		for _, read := range c.reads {
			if read.warp() != t.warp() && r.concurrent(read, t) {
				w.reportRace(a, lanes, offset, read, "read")
			}
		}
		c.write = t
	}
}

// rewrites reports whether a store puts the same bytes as the write that it races with. Many threads that raise one
// flag do that, and their order makes no difference.
func (w *Worker) rewrites(a *access, lane int, offset uint32, earlier, later touch) bool {
	if a.code == vec.Stop || earlier.atomic || int(offset)+a.size > len(w.shared) {
		return false
	}
	var mine, theirs [16]byte
	w.machine.Transfer(a.code, a.data, lane, mine[:])
	if earlier.warp() != later.warp() || earlier.offset != later.offset {
		return bytes.Equal(mine[:a.size], w.shared[offset:][:a.size])
	}
	// A lane of this very instruction has not stored yet.
	w.machine.Transfer(a.code, a.data, int(earlier.lane()), theirs[:])
	return mine == theirs
}

func (w *Worker) reportRace(a *access, lanes, offset uint32, other touch, verb string) {
	if w.isNew(sm.SharedRace, w.pc()) {
		f := w.describeAccess(sm.SharedRace, a, lanes, offset,
			"no barrier lies between this and thread %v, which %s it", w.launch.Thread(int(other.thread)), verb)
		f.OtherOffset = uint64(int32(other.offset)) // a function may lie before its kernel
		w.checker.Finding(f)
	}
}
