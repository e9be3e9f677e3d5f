package exec

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// Junk is a value that a kernel has no right to rely on: memory that nothing wrote, the target of a copy that it has not
// waited for, or what a shuffle takes from a lane that is absent. Correct kernels load junk and drop it all the time, so
// a load is no finding. This file follows where junk lies in memory, and check_twin.go finds out whether it matters.

// Unwritten memory holds these, which are far from zero as an integer and as a float. A twin finds zeros there.
const (
	junkByte = 0x7f
	junkWord = 0x7f7f7f7f
)

func fill[T any](s []T, value T) {
	if len(s) > 0 {
		s[0] = value
	}
	for done := 1; done < len(s); done *= 2 {
		copy(s[done:], s[:done])
	}
}

// resizedJunk is resized for shared or local memory.
func resizedJunk(memory []byte, n int) []byte {
	if n > cap(memory) {
		memory = make([]byte, n)
		fill(memory, junkByte)
	}
	return memory[:n]
}

// doubts says where shared or local memory depends on junk.
type doubts struct {
	memory []byte
	words  []uint32 // the bits in which a twin sees something else
	count  int      // of the words that are not zero; kept up for shared memory only
	staged []byte   // the twin's view, at the places of the access in progress
}

// junk is the state of the checks for junk in one block.
type junk struct {
	shared, local doubts
	localReady    uint32 // a bit for each warp whose local memory has been filled
	twinned       uint32 // a bit for each warp that has a twin
	twins         []twin
	copies        []pendingCopies // for each warp
	copying       []uint32        // for each shared word, how many of those are to it; empty until the block's first
	latest        origin
	held          []*sm.Fault // findings that wait for the end of the block
	started       uint64      // Worker.executed at its start
	alone         [2]vec.Op   // one access, and a Stop
}

// origin is an instruction that got junk at first hand.
type origin struct {
	kind     sm.FaultKind
	by       arrival
	mnemonic string
	space    string
	offset   uint64 // in that space, or the lane that a shuffle read
	size     int
	// tile says that the instruction is for shared memory alone, whose structs must be set in full if they are copied out.
	tile bool
}

// startJunk gives a block shared memory that is all junk. Few kernels use local memory, so that is filled on first use.
func (w *Worker) startJunk() {
	j := &w.junk
	j.localReady, j.twinned, j.held, j.started, j.latest = 0, 0, j.held[:0], w.executed, origin{}
	j.copies = resized(j.copies, len(w.warps))
	j.copying = j.copying[:0]
	for i := range j.copies {
		j.copies[i].list = j.copies[i].list[:0]
	}
	if j.shared.count = 0; len(w.shared) == 0 {
		j.shared.words = j.shared.words[:0]
		return
	}
	start, end := w.ownShared()
	start, end = start/4, end/4
	j.shared.memory, j.shared.words, j.shared.count = w.shared, resized(j.shared.words, len(w.shared)/4), end-start
	fill(w.shared[4*start:4*end], junkByte)
	clear(j.shared.words[:start])
	fill(j.shared.words[start:end], junkWord)
	clear(j.shared.words[end:])
	w.watchQuietLoads()
}

// watchQuietLoads makes the loads that the race check can do without reach the checks, or lets them pass again.
func (w *Worker) watchQuietLoads() {
	keep := vec.Condition(!w.watchesEveryLoad())
	for i := range w.programs {
		code := &w.programs[i]
		for _, n := range code.quietWindows {
			code.open[n].Keep = keep
			code.open[n].Span &= keep
		}
	}
}

// doubtsAt returns the memory that one lane touches, and the offset there. It returns nil for an access that is global or
// is about to fault.
func (w *Worker) doubtsAt(a *access, lane int) (*doubts, uint32) {
	in, offset := w.classify(a.space, w.addressOf(a, lane))
	j, size := &w.junk, uint64(a.size)
	switch {
	case in == global || offset&(size-1) != 0:
	case in == shared:
		if offset+size <= 4*uint64(len(j.shared.words)) {
			return &j.shared, uint32(offset)
		}
	default:
		each := uint64(w.launch.LocalBytes)
		if offset -= windowSize - each; offset < each && offset+size <= each {
			if j.localReady>>w.warp.index&1 == 0 {
				w.fillLocal()
			}
			return &j.local, uint32(uint64(w.warp.index*warpSize+lane)*each + offset)
		}
	}
	return nil, 0
}

func (w *Worker) fillLocal() {
	j, first := &w.junk, w.warp.index*warpSize*w.launch.LocalBytes
	end := min(first+warpSize*w.launch.LocalBytes, len(w.local))
	j.localReady |= 1 << w.warp.index
	j.local.memory, j.local.words = w.local, resized(j.local.words, len(w.local)/4)
	fill(w.local[first:end], junkByte)
	fill(j.local.words[first/4:end/4], junkWord)
}

// span returns the words of an access, and the bits that it covers in each. It returns none if that is out of range.
func (d *doubts) span(offset uint32, size int) (words []uint32, bits uint32) {
	first := int(offset / 4)
	end := first + (size+3)/4
	if end > len(d.words) {
		return nil, 0
	}
	if size < 4 {
		return d.words[first:end], (1<<(8*size) - 1) << (offset % 4 * 8)
	}
	return d.words[first:end], ^uint32(0)
}

func (d *doubts) any(offset uint32, size int) bool {
	words, bits := d.span(offset, size)
	var all uint32
	for _, word := range words {
		all |= word
	}
	return all&bits != 0
}

// set gives the bytes of an access those of a pattern.
func (d *doubts) set(offset uint32, size int, pattern uint32) {
	words, bits := d.span(offset, size)
	for i, old := range words {
		words[i] = old&^bits | pattern&bits
		d.count += int(min(words[i], 1)) - int(min(old, 1))
	}
}

// stage makes the twin's view of an access.
func (d *doubts) stage(offset uint32, size int) {
	d.staged = resized(d.staged, max(len(d.memory), 16))[:len(d.memory)]
	for at := offset &^ 3; at < offset+uint32(size); at += 4 {
		binary.LittleEndian.PutUint32(d.staged[at:], binary.LittleEndian.Uint32(d.memory[at:])^d.words[at/4])
	}
}

// compare sets the doubts of an access from what the warp and its twin have stored.
func (d *doubts) compare(offset uint32, size int) {
	for at := offset; at < offset+uint32(size); at += 4 {
		d.set(at, min(size, 4), binary.LittleEndian.Uint32(d.memory[at&^3:])^binary.LittleEndian.Uint32(d.staged[at&^3:]))
	}
}

// setShared is doubts.set for some lanes of an access to shared memory.
func (w *Worker) setShared(size int, lanes uint32, base *vec.Row, displacement, pattern uint32) {
	d := &w.junk.shared
	before := d.count
	if before == 0 && pattern == 0 {
		return
	}
	if size >= 4 && pattern == 0 { // the usual store
		words, cleared := d.words, uint32(0)
		for ; lanes != 0; lanes &= lanes - 1 {
			if i := int((base[firstLane(lanes)] + displacement) / 4); i+size/4 <= len(words) {
				for j, word := range words[i : i+size/4] {
					cleared += min(word, 1)
					words[i+j] = 0
				}
			}
		}
		d.count -= int(cleared)
	}
	for ; lanes != 0; lanes &= lanes - 1 {
		if offset := base[firstLane(lanes)] + displacement; pattern != 0 || d.any(offset, size) {
			d.set(offset, size, pattern)
		}
	}
	if (before == 0) != (d.count == 0) {
		w.watchQuietLoads()
	}
}

// settleLocal notes that some lanes store to local memory.
func (w *Worker) settleLocal(a *access, lanes uint32) {
	for ; lanes != 0; lanes &= lanes - 1 {
		if d, offset := w.doubtsAt(a, firstLane(lanes)); d != nil {
			d.set(offset, a.size, 0)
		}
	}
}

// meetsJunk reports whether an instruction is about to give junk to one of the lanes.
func (w *Worker) meetsJunk(in *instruction, lanes uint32) bool {
	if in.access == nil {
		return w.absentSources(in.shuffle, lanes) != 0
	}
	return in.mayMeetJunk && w.firstInDoubt(in.access, lanes) >= 0 ||
		w.checksHeap() && w.findHeapJunk(in.access, lanes).lanes != 0
}

// firstInDoubt returns the first of the lanes that reads junk, or -1.
func (w *Worker) firstInDoubt(a *access, lanes uint32) int {
	if lanes &^= a.unaddressed; a.space == shared {
		if d := &w.junk.shared; d.count == 0 || !d.near(a.size, w.row(a.base[0]), uint32(a.displacement)) {
			return -1
		}
	} else if a.space == local && !w.nearLocalJunk(a) {
		return -1
	}
	for ; lanes != 0; lanes &= lanes - 1 {
		if d, offset := w.doubtsAt(a, firstLane(lanes)); d != nil && d.any(offset, a.size) {
			return firstLane(lanes)
		}
	}
	return -1
}

// near is a quick test of whether any lane of a warp, active or not, points at a word that is in doubt.
func (d *doubts) near(size int, base *vec.Row, displacement uint32) bool {
	words, all := d.words, uint32(0)
	if size == 16 {
		for _, address := range base {
			if i := int((address + displacement) / 4); i+4 <= len(words) {
				four := (*[4]uint32)(words[i:])
				all |= four[0] | four[1] | four[2] | four[3]
			}
		}
		return all != 0
	}
	for step := uint32(0); step < uint32(size); step += 4 {
		for _, address := range base {
			if i := int((address + displacement + step) / 4); i < len(words) {
				all |= words[i]
			}
		}
	}
	return all != 0
}

// noteOrigin works out where the junk that a lane is about to read has come from.
func (w *Worker) noteOrigin(t *twin, a *access, lane int) {
	j := &w.junk
	d, offset := w.doubtsAt(a, lane)
	_, address := w.classify(a.space, w.addressOf(a, lane))
	o := w.originHere(sm.Unwritten, lane, address)
	o.space, o.size, o.tile = "local", a.size, a.space == shared
	if d == &j.shared {
		o.space = "shared"
	}
	untouched := false
	for at := offset; at < offset+uint32(a.size); at++ {
		untouched = untouched || d.memory[at] == junkByte && byte(d.words[at/4]>>(at%4*8)) == junkByte
	}
	switch {
	case w.isBeingCopied(d, offset, a.size):
		o.kind = sm.UnwaitedCopy
	case !untouched && j.latest.kind != 0: // another thread has passed it on
		o = j.latest
	}
	t.origin, j.latest = o, o
}

func (w *Worker) originHere(kind sm.FaultKind, lane int, offset uint64) origin {
	mnemonic := string(w.code.instructions[w.index].mnemonic)
	return origin{kind: kind, by: arrival{w.reportedPC(1 << lane), w.warp.index, 1 << lane}, mnemonic: mnemonic, offset: offset}
}

// reportJunk notes that junk decides something at the instruction in progress, such as "what it stores".
func (w *Worker) reportJunk(t *twin, lanes uint32, what string) {
	o := &t.origin
	f := w.describe(o.kind, lanes)
	if o.kind == sm.Unwritten {
		if !w.isNew(o.kind, w.pc()) {
			return
		}
		f.Detail = fmt.Sprintf("%s depends on %s memory at %#x, which nothing had written when thread %v read it",
			what, o.space, o.offset, w.thread(o.by))
		f.Address, f.OtherOffset = o.offset, o.by.pc-w.launch.Program
	} else { // Here the mistake is the read, and not the use.
		if !w.isNew(o.kind, o.by.pc) {
			return
		}
		f.Detail = fmt.Sprintf("no wait has covered the cp.async to it, and that decides %s", what)
		f.Address, f.Size = o.offset, o.size
		if o.kind == sm.WrongMask {
			f.Address = 0
			f.Detail = fmt.Sprintf("it reads lane %d, which does not take part, and that decides %s", o.offset, what)
		}
		f.Instruction, f.Thread = o.mnemonic, w.thread(o.by)
		f.Offset, f.OtherOffset = o.by.pc-w.launch.Program, f.Offset
	}
	w.junk.held = append(w.junk.held, f)
}

// releaseJunk hands over the findings about junk. They are held back because a missing barrier or a bad index makes a
// thread read junk too, and then only that cause is reported.
func (w *Worker) releaseJunk() {
	const patience = 1 << 20 // instructions; junk may keep a block from ever ending
	j := &w.junk
	if len(j.held) == 0 || w.alive != 0 && w.executed-j.started < patience {
		return
	}
	causes := [...]sm.FaultKind{sm.SharedRace, sm.DivergentBarrier, sm.SharedOutOfRange, sm.LocalOutOfRange}
	if !slices.ContainsFunc(w.reported, func(k findingKey) bool { return slices.Contains(causes[:], k.kind) }) {
		for _, f := range j.held {
			w.checker.Finding(f)
		}
	}
	j.held = j.held[:0]
}

// checkArrival finds an arrival at a cuda::barrier that was never initialised. Such a block may well hang.
func (w *Worker) checkArrival(a *access, lanes uint32) {
	lane := w.firstInDoubt(a, lanes)
	if lane < 0 || !w.isNew(sm.Unwritten, w.pc()) {
		return
	}
	_, offset := w.classify(a.space, w.addressOf(a, lane))
	w.checker.Finding(w.describeAccess(sm.Unwritten, a, 1<<lane, uint32(offset),
		"it arrives at a barrier that nothing has initialised"))
}
