package exec

import (
	"math/bits"

	"github.com/nvrm-go/nvrm/internal/sim/sm"
)

// This file is how a worker gets at its launch's History. Locking a page for each access, and recording loads of memory
// that nothing stores to, would cost more than running the kernel.

// recordedLoads is how many loads a worker records before the launch starts to pass over those of its inputs.
const recordedLoads = 1 << 13

// historyView is what a worker keeps of its History.
type historyView struct {
	pages    [64]*historyPage // the latest that it used
	numbers  [64]uint64       // of those, since another worker may have the page itself in its cache
	held     uint64           // a bit for each of those whose lock it holds
	brief    uint64           // those of them that other workers want too
	mappings [8]knownMapping
	next     int // in mappings, the one to replace
	loads    int
}

// knownMapping has a mapping's bounds at hand, which spares the search a visit to each.
type knownMapping struct {
	base, size uint64
	use        *mappingUse
}

// page returns the locked page of an address. It stays locked until unlock, or until the next call.
func (v *historyView) page(h *History, address uint64) *historyPage {
	number := address / pageBytes
	i := (number + number>>6*7) % uint64(len(v.pages))
	page := v.pages[i]
	if page == nil || v.numbers[i] != number {
		v.unlock(1 << i)
		page = h.page(number)
		v.pages[i], v.numbers[i] = page, number
	}
	if v.held>>i&1 != 0 {
		return page
	}
	v.unlock(v.brief)
	if !page.mu.TryLock() {
		v.unlock(v.held) // whoever waits holds nothing, so no two wait for each other
		page.mu.Lock()
		page.contended = true
	}
	v.held |= 1 << i
	if page.contended {
		v.brief |= 1 << i
	}
	return page
}

func (v *historyView) unlock(which uint64) {
	for rest := which & v.held; rest != 0; rest &= rest - 1 {
		v.pages[bits.TrailingZeros64(rest)].mu.Unlock()
	}
	v.held, v.brief = v.held&^which, v.brief&^which
}

// mappingOf returns what the launch has done to the mapping that holds an address, or nil if there is none.
func (w *Worker) mappingOf(address uint64) *mappingUse {
	v := &w.global.view
	for i := range v.mappings {
		if m := &v.mappings[i]; address-m.base < m.size {
			return m.use
		}
	}
	region := w.regions.find(address, false)
	if region == nil {
		return nil
	}
	v.next = (v.next + 1) % len(v.mappings)
	use := w.global.history.mapping(region.Base, uint64(len(region.Bytes)))
	v.mappings[v.next] = knownMapping{use.base, use.size, use}
	return use
}

// mappingOfAll is mappingOf for the whole access in progress, which has this footprint. It may fail to find one.
func (w *Worker) mappingOfAll(f *footprint) (*mappingUse, bool) {
	known := &w.global.view.mappings
	low, bytes := w.report.First-uint64(f.below), uint64(f.below)+uint64(f.above)
	if m := &known[f.mapping%uint(len(known))]; low-m.base < m.size && low+bytes-m.base < m.size && f.lanes != 0 {
		return m.use, true
	}
	f.mapping++ // The instruction's next accesses try the others in turn.
	return nil, false
}

// passesOver reports whether a load can go unrecorded, because it is of what seems to be only an input.
func (w *Worker) passesOver(m *mappingUse) bool {
	if m == nil || m.stored.Load() {
		return false
	}
	if !m.passedOver.Load() && !w.report.Strong {
		m.passedOver.Store(true)
		return !m.stored.Load()
	}
	return true
}

// noteStoreTo makes later loads from the mapping count, and says so if earlier ones should have. It reports whether
// there is a mapping.
func (w *Worker) noteStoreTo(m *mappingUse) bool {
	if m != nil && !m.stored.Load() && !m.stored.Swap(true) && m.passedOver.Load() {
		w.checker.Finding(w.describe(sm.LoadsPassedOver, w.report.Lanes))
	}
	return m != nil
}
