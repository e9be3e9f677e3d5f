package exec

import (
	"fmt"
	"math"

	"github.com/nvrm-go/nvrm/internal/sim/sm"

	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

const (
	windowSize = 1 << 24 // of the generic addresses that stand for local memory, and before sm_90 of those for shared memory
	maxRegions = 16      // that a worker keeps
)

// addressOf returns the address of one lane's access.
func (w *Worker) addressOf(a *access, lane int) uint64 {
	return w.wide(a.base).get(lane) + uint64(a.displacement)
}

// classify returns the space that an address lies in, and its offset there.
func (w *Worker) classify(in space, address uint64) (space, uint64) {
	switch {
	case in == shared || in == local:
		return in, uint64(uint32(address))
	case in == global:
	case address-w.launch.SharedWindow < w.arch.sharedWindowBytes:
		return shared, address - w.launch.SharedWindow
	case address-w.launch.LocalWindow < windowSize:
		return local, address - w.launch.LocalWindow
	}
	return global, address
}

// inWindow reports whether an address stands for shared or local memory. The SM refuses a global access there, whatever
// is mapped.
func (w *Worker) inWindow(address uint64) bool {
	in, _ := w.classify(generic, address)
	return in != global
}

// betweenWindows returns the part of a region around address that lies in neither window.
func (w *Worker) betweenWindows(region sm.Region, address uint64) sm.Region {
	for _, window := range [...][2]uint64{{w.launch.SharedWindow, w.arch.sharedWindowBytes}, {w.launch.LocalWindow, windowSize}} {
		if start, end := window[0], window[0]+window[1]; start > address {
			region.Bytes = region.Bytes[:min(uint64(len(region.Bytes)), start-region.Base)]
		} else if end <= address && end > region.Base {
			region.Base, region.Bytes = end, region.Bytes[end-region.Base:]
		}
	}
	return region
}

// regions keeps the latest translations of one address space, as a TLB does.
type regions struct {
	memory sm.Memory
	known  [maxRegions]sm.Region
	count  int // ever added
}

func (r *regions) reset(memory sm.Memory) {
	clear(r.known[:min(r.count, maxRegions)])
	r.memory, r.count = memory, 0
}

// find returns the region that holds address, or nil. For a write it is Writable if the address space allows.
func (r *regions) find(address uint64, write bool) *sm.Region {
	var slot *sm.Region
	for i := range min(r.count, maxRegions) {
		if known := &r.known[i]; address-known.Base < uint64(len(known.Bytes)) {
			if known.Writable || !write {
				return known
			}
			slot = known
		}
	}
	region, ok := r.memory.Translate(address, write)
	if !ok || address-region.Base >= uint64(len(region.Bytes)) {
		return nil
	}
	if slot == nil {
		slot = &r.known[r.count%maxRegions]
		r.count++
	}
	*slot = region
	return slot
}

// bytes returns size bytes at address, or nil if they are not all in one region.
func (r *regions) bytes(address uint64, size int) []byte {
	region := r.find(address, false)
	if region == nil || int(address-region.Base)+size > len(region.Bytes) {
		return nil
	}
	return region.Bytes[address-region.Base:][:size]
}

// locate returns the bytes at one lane's address. If there are none it faults and returns nil.
func (w *Worker) locate(a *access, lane int, address uint64) []byte {
	in, address := w.classify(a.space, address)
	size := uint64(a.size)
	kind, detail := sm.Misaligned, ""
	switch {
	case address&(size-1) != 0:
	case in == shared:
		if address < uint64(len(w.shared)) && address+size <= uint64(len(w.shared)) {
			return w.shared[address : address+size]
		}
		kind, detail = sm.SharedOutOfRange, fmt.Sprintf("the block has %d bytes", len(w.shared))
	case in == local:
		each := uint64(w.launch.LocalBytes)
		offset := address - (windowSize - each) // a thread's memory ends where the window does
		if offset < each && offset+size <= each {
			return w.local[uint64(w.warp.index*warpSize+lane)*each+offset:][:size]
		}
		kind, detail = sm.LocalOutOfRange, fmt.Sprintf("the thread has %d bytes, from %#x", each, windowSize-each)
	case w.inWindow(address):
		kind, detail = sm.WrongSpace, "a global access cannot reach the windows of shared and local memory"
	default:
		region := w.regions.find(address, a.write)
		switch {
		case region == nil || address-region.Base+size > uint64(len(region.Bytes)):
			kind = sm.Unmapped
		case a.write && !region.Writable:
			kind = sm.ReadOnly
		default:
			return region.Bytes[address-region.Base:][:size]
		}
	}
	w.failAt(kind, 1<<lane, address, a.size, a.write, detail)
	return nil
}

// reach is some memory that an access may touch, and its address. It spares the lanes that stay in it a call of locate.
type reach struct {
	base  uint64
	bytes []byte
}

// reachOf returns the shared or global memory around the first lane's address, if there is any.
func (w *Worker) reachOf(a *access, lanes uint32) reach {
	address := w.addressOf(a, firstLane(lanes))
	switch in, offset := w.classify(a.space, address); {
	case in == shared:
		return reach{address - offset, w.shared}
	case in == global && !w.inWindow(address):
		if region := w.regions.find(address, a.write); region != nil && (region.Writable || !a.write) {
			part := w.betweenWindows(*region, address)
			return reach{part.Base, part.Bytes}
		}
	}
	return reach{}
}

// at returns the bytes of an access, or nil if it is misaligned or out of reach.
func (r *reach) at(address uint64, size int) []byte {
	if offset := address - r.base; offset < uint64(len(r.bytes)) && address&uint64(size-1) == 0 {
		if rest := r.bytes[offset:]; size <= len(rest) {
			return rest[:size]
		}
	}
	return nil
}

// transfer does a load or store lane by lane. It is the path of the unusual ones, and of all that fault.
func (w *Worker) transfer(a *access, lanes uint32) {
	bases, near := w.wide(a.base), w.reachOf(a, lanes)
	data := wideRows{w.row(a.data), w.row(a.data)}
	if a.size == 8 {
		data.high = w.row(nth(a.data, 1))
	}
	for ; lanes != 0; lanes &= lanes - 1 {
		lane := firstLane(lanes)
		address := bases.get(lane) + uint64(a.displacement)
		memory := near.at(address, a.size)
		if memory == nil {
			if memory = w.locate(a, lane, address); memory == nil {
				return
			}
		}
		switch {
		case !a.strong || a.size != 4 && a.size != 8:
			w.machine.Transfer(a.code, a.data, lane, memory)
		case a.write:
			storeAtomically(memory, data.get(lane))
		case a.size == 8:
			data.put(lane, loadAtomically(memory))
		default:
			data.low[lane] = uint32(loadAtomically(memory))
		}
	}
}

// runInWindow runs a load or store that a Stop follows, and moves its window if need be. It reports whether one served.
func (w *Worker) runInWindow(ops []vec.Op, a *access, lanes uint32) bool {
	n := ops[0].Window
	window := &w.code.open[n]
	if window.Span = w.code.spans[n]; w.machine.Run(ops, 0) != 0 {
		return true
	}
	if w.aim(n, a, lanes); w.machine.Run(ops, 0) != 0 {
		return true
	}
	window.Span &= window.Keep
	return false
}

// aim points an instruction's window at the memory around the first lane's address. Unless the kernel strays from
// there, the vector code does this access, and all later ones too if they need no checking.
func (w *Worker) aim(n uint32, a *access, lanes uint32) {
	window, span := &w.code.open[n], &w.code.spans[n]
	if a.space == local {
		*span = uint32(len(w.local))
		*window = vec.Window{Bytes: w.local, Span: *span, Keep: vec.Condition(!w.mustSee(a))}
		return
	}
	base, size := w.wide(a.base).get(firstLane(lanes)), uint64(a.size)
	if uint32(base>>32) == window.High && uint32(base)-window.Low < *span {
		return // it is in the right place, and another lane has strayed
	}
	in, offset := w.classify(a.space, base+uint64(a.displacement))
	var memory []byte
	switch in {
	case shared:
		start, end := w.ownShared()
		memory, offset = w.shared[start:end], offset-uint64(start)
	case global:
		region := w.regions.find(offset, a.write)
		if region == nil || a.write && !region.Writable || w.inWindow(offset) {
			return
		}
		if part := w.betweenWindows(*region, offset); part.Base%size == 0 {
			memory, offset = part.Bytes, offset-part.Base
		}
	}
	if offset >= uint64(len(memory)) || offset+size > uint64(len(memory)) || offset%size != 0 { // the sum can wrap
		return
	}

	// The window is in terms of the base register, so the vector code need not add the displacement.
	before, after := offset, uint64(len(memory))-offset-size
	if a.space != shared { // the window must not cross a multiple of 4 GiB of the base register
		const reach = 1<<30 - 1
		before = min(before, uint64(uint32(base)), reach) &^ (size - 1)
		after = min(after, uint64(math.MaxUint32-uint32(base)), reach)
	}
	*span = uint32(before + after + 1)
	*window = vec.Window{
		Bytes: memory[offset-before:], Low: uint32(base - before), High: uint32(base >> 32), Span: *span,
		Keep: vec.Condition(!w.mustSee(a)),
	}
}
