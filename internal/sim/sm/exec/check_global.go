package exec

import (
	"fmt"
	"math/bits"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// globalRaces finds two threads of a launch that touch a byte of global memory, one of them with a plain store, with
// nothing to order them. Within a block it goes by the clock of the check for shared memory.
//
// Between blocks it does not follow which flag stands for which data. A store is ordered before another block's access
// if its own block has passed a fence since, and the other block has listened: it has read something with an atomic or a
// volatile load. A load needs no fence. So whatever a correct protocol orders counts as ordered.
type globalRaces struct {
	history  *History      // nil if the check is off
	block    uint32        // its linear index
	running  atomic.Uint64 // one more than that during Run, and otherwise zero
	listened bool
	view     historyView
	fence    struct{ block, time uint32 } // the latest answer of History.latestFence

	// Of the access in progress.
	data  vec.Ref
	lanes uint32 // of the piece
	line  uint64 // its address
	now   record
}

func (w *Worker) bindHistory() {
	g := &w.global
	if g.history = nil; w.checker != nil && w.History != nil {
		g.history, g.fence.time = w.History, 0
		g.view = historyView{}
		g.history.join(w)
	}
}

func (w *Worker) startHistory() {
	grid := w.launch.Grid
	w.global.block, w.global.listened = (w.block.Z*grid.Y+w.block.Y)*grid.X+w.block.X, false
}

// noteGlobal checks and records the access that w.report describes, before it happens.
func (w *Worker) noteGlobal(a *access, f *footprint) {
	g, report := &w.global, &w.report
	// Field by field, since the processor stalls on a wide copy of what it has just stored in parts.
	g.data, g.now.block, g.now.time, g.now.offset, g.now.deed = a.data, g.block, w.races.now, uint32(report.Offset), fetched
	switch {
	case a.atomic || a.strong && a.write:
		g.now.deed = updated
	case a.write:
		g.now.deed = stored
	}
	sparing := false
	if g.now.deed == fetched {
		if g.view.loads++; g.view.loads == recordedLoads {
			g.history.long.Store(true)
		}
		sparing = g.history.long.Load()
	}
	// Nearly always, one look at the mapping serves all the pieces.
	m, whole := w.mappingOfAll(f)
	if whole && sparing && w.passesOver(m) {
		g.listened = g.listened || a.strong
		return
	}
	if isScattered(report.Pieces) {
		g.history.prefetch(report)
	}
	for i := range report.Pieces {
		piece := &report.Pieces[i]
		address := report.First + piece.Offset
		if !whole && (g.now.deed == stored || sparing) {
			m = w.mappingOf(address)
		}
		if g.now.deed == stored && !w.noteStoreTo(m) || sparing && w.passesOver(m) {
			continue
		}
		if g.now.deed != stored || piece.Stride != 0 || piece.Lanes&(piece.Lanes-1) == 0 {
			w.notePiece(piece, address)
			continue
		}
		for lanes := piece.Lanes; lanes != 0; lanes &= lanes - 1 { // they may race with each other
			one := sm.Piece{Length: a.size, Solid: true, Lanes: lanes & -lanes}
			w.notePiece(&one, report.Address(firstLane(lanes)))
		}
	}
	g.view.unlock(g.view.brief)
	if a.strong && !a.write || a.atomic && !w.code.instructions[w.index].mnemonic.Reduces() {
		g.listened = true
	}
}

func (w *Worker) notePiece(piece *sm.Piece, address uint64) {
	g := &w.global
	g.lanes, g.line = piece.Lanes, address&^(lineBytes-1)
	g.now.thread, g.now.stride = uint16(w.report.FirstThread+firstLane(piece.Lanes)), uint8(piece.Stride)
	var page *historyPage
	for start := int(address % lineBytes); start+piece.Length > 0; start, g.line = start-lineBytes, g.line+lineBytes {
		var bytes uint64
		switch {
		case piece.Solid:
			bytes = byteRange(start, piece.Length)
		case start >= 0:
			bytes = piece.Bytes << start
		default:
			bytes = piece.Bytes >> -start
		}
		if page == nil || g.line%pageBytes == 0 {
			page = g.view.page(g.history, g.line)
		}
		g.now.start = int16(start)
		l := &page.lines[g.line/lineBytes%linesPerPage]
		if g.now.deed == stored && (l.stored|l.updated|l.loaded)&bytes == 0 && bytes != 0 { // the usual store, to an output
			l.stored |= bytes
			page.add(l, &g.now, bytes)
		} else {
			w.noteLine(page, l, bytes)
		}
	}
}

// byteRange returns the bytes of a line that lie in a range.
func byteRange(start, length int) uint64 {
	return (1<<uint(max(start+length, 0)) - 1) &^ (1<<uint(max(start, 0)) - 1)
}

func (w *Worker) noteLine(page *historyPage, l *line, bytes uint64) {
	g := &w.global
	if g.now.deed == stored {
		w.noteStore(page, l, bytes)
		return
	}
	if l.stored&bytes != 0 {
		for i := l.latest; i != 0; i = page.records[i].next {
			if r := &page.records[i]; r.deed == stored && r.bytes&bytes != 0 && !w.isOrdered(r) {
				w.compareLanes(r, r.bytes&bytes)
			}
		}
	}
	if g.now.deed == updated {
		if bytes &^= l.updated; bytes != 0 {
			l.updated |= bytes
			page.add(l, &g.now, bytes)
		}
		return
	}
	// A volatile load may be polling for a store. Of the others, each byte keeps two.
	if bytes &^= l.twice; bytes&l.loaded != 0 {
		if r := &page.records[l.latest]; r.deed == fetched && g.isOwnWarp(r) {
			bytes &^= r.bytes
		}
	}
	if bytes != 0 && !w.report.Strong {
		l.twice |= l.loaded & bytes
		l.loaded |= bytes
		page.add(l, &g.now, bytes)
	}
}

func (w *Worker) noteStore(page *historyPage, l *line, bytes uint64) {
	g := &w.global
	if g.listened { // It may be giving back a lock or a counter, which others go on to use with atomics.
		bytes &^= l.updated
	}
	var alike uint64
	if (l.stored|l.updated|l.loaded)&bytes != 0 {
		for i := l.latest; i != 0 && l.stored&bytes != 0; i = page.records[i].next {
			r := &page.records[i]
			switch common := r.bytes & bytes; {
			case common == 0 || r.deed != stored && r.deed != storedAlike:
			case !w.isOrdered(r):
				alike |= w.compareLanes(r, common)
			case r.deed == storedAlike: // the others that stored it may not be ordered
				alike |= w.unchanged(common)
			}
		}
		// A store that changes nothing does not race with loads or atomics either.
		for i := l.latest; i != 0 && (l.updated|l.loaded)&bytes&^alike != 0; i = page.records[i].next {
			r := &page.records[i]
			if (r.deed == fetched || r.deed == updated) && r.bytes&bytes&^alike != 0 && !w.isOrdered(r) {
				w.compareLanes(r, r.bytes&bytes&^alike)
			}
		}
		page.forget(l, bytes)
	}
	l.stored |= bytes
	if bytes != alike {
		page.add(l, &g.now, bytes&^alike)
	}
	if alike != 0 {
		page.add(l, &g.now, alike)
		page.records[l.latest].deed = storedAlike
	}
}

func (g *globalRaces) isOwnWarp(r *record) bool {
	return r.block == g.block && r.thread/warpSize == g.now.thread/warpSize
}

// isOrdered reports whether a record is plainly ordered before the access in progress.
func (w *Worker) isOrdered(r *record) bool {
	g := &w.global
	switch {
	case r.deed == fetched && g.listened:
		return true
	case r.block != g.block:
		if g.listened && (g.fence.block != r.block || g.fence.time <= r.time) {
			g.fence.block, g.fence.time = r.block, g.history.latestFence(r.block)
		}
		return g.listened && r.time < g.fence.time
	case r.time < w.races.blockSynced:
		return true
	case !g.isOwnWarp(r):
		return false
	}
	inStep := g.now.stride != 0 || g.lanes&(g.lanes-1) == 0
	sameThreads := inStep && r.thread == g.now.thread && r.start == g.now.start && r.stride == g.now.stride
	// The record of an atomic does not say which lane touched which byte.
	return sameThreads || r.deed == fetched || r.deed == updated || r.time < w.races.warpSynced[w.warp.index]
}

// compareLanes reports the race of each lane with an unordered record, in some bytes. It returns those of the bytes to
// which both have stored the same value.
func (w *Worker) compareLanes(r *record, bytes uint64) (alike uint64) {
	g := &w.global
	bothStore := g.now.deed == stored && (r.deed == stored || r.deed == storedAlike)
	if bothStore && r.block != g.block && g.history.isRunning(r.block) {
		return bytes // its value cannot be known yet
	}
	for lanes := g.lanes; lanes != 0; lanes &= lanes - 1 {
		lane := firstLane(lanes)
		start := int(w.report.Address(lane) - g.line)
		for common := bytes & byteRange(start, w.report.Size); common != 0; common &= common - 1 {
			at := bits.TrailingZeros64(common)
			switch other := r.threadAt(at); {
			case r.block == g.block && int(other) == w.report.FirstThread+lane:
			case bothStore && w.storesAlike(r, other, lane, at-start):
				alike |= 1 << at
			default:
				w.reportGlobalRace(r, other, lanes)
				return alike
			}
		}
	}
	return alike
}

// unchanged returns those of some bytes that already hold what the access stores.
func (w *Worker) unchanged(bytes uint64) (same uint64) {
	g := &w.global
	for lanes := g.lanes; lanes != 0; lanes &= lanes - 1 {
		address := w.report.Address(firstLane(lanes))
		start := int(address - g.line)
		for n, held := range w.regions.bytes(address, w.report.Size) {
			if held == w.storedByte(firstLane(lanes), n) {
				same |= byteRange(start+n, 1)
			}
		}
	}
	return same & bytes
}

// storedByte returns the nth byte that a lane stores.
func (w *Worker) storedByte(lane, n int) byte {
	return byte(w.row(nth(w.global.data, uint32(n/4)))[lane] >> (n % 4 * 8))
}

// storesAlike reports whether the nth byte that a lane stores is what another thread has stored there.
func (w *Worker) storesAlike(r *record, other uint16, lane, n int) bool {
	g, address := &w.global, w.report.Address(lane)
	mine, theirs := w.storedByte(lane, n), int(other%warpSize)
	if g.isOwnWarp(r) && r.offset == g.now.offset && w.report.Lanes>>theirs&1 != 0 && w.report.Address(theirs) == address {
		return mine == w.storedByte(theirs, n) // a lane of this very instruction has not stored yet
	}
	memory := w.regions.bytes(address+uint64(n), 1)
	return memory == nil || memory[0] == mine
}

var deedNames = [...]string{fetched: "read", stored: "wrote", storedAlike: "wrote", updated: "updated"}

func (w *Worker) reportGlobalRace(r *record, other uint16, lanes uint32) {
	if !w.isNew(sm.GlobalRace, w.pc()) {
		return
	}
	g, grid := &w.global, w.launch.Grid
	f, thread := w.describe(sm.GlobalRace, lanes), w.launch.Thread(int(other))
	f.Address, f.Size, f.Write = w.report.Address(firstLane(lanes)), w.report.Size, w.report.Write
	f.Detail = fmt.Sprintf("no barrier lies between this and thread %v, which %s it", thread, deedNames[r.deed])
	if r.block != g.block {
		block := sm.Dim{X: r.block % grid.X, Y: r.block / grid.X % grid.Y, Z: r.block / grid.X / grid.Y}
		f.Detail = fmt.Sprintf("no __threadfence and flag lie between this and thread %v of block %v, which %s it",
			thread, block, deedNames[r.deed])
	}
	f.OtherOffset = uint64(int32(r.offset))
	w.checker.Finding(f)
}
