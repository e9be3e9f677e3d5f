// Package check finds the mistakes in a program that hardware lets pass.
//
// # What it is told
//
// The library tells it, through the tools interface, which ranges of memory are buffers, which modules are loaded,
// which operations are queued, and which completions the CPU has seen. Package gpu tells it of each launch or transfer
// ([Work]), of semaphores, and of cache maintenance. The engines tell it of every access to memory, through a [Probe].
// A program under "nvrmgpu run" tells it nothing, and is checked by whole mappings.
//
// # Order
//
// Races are found from ordering, not from timing, so they are found even when the result happens to be right. Each
// channel has a [Track] with a vector clock. A track's time is counted in epochs, and each semaphore release ends one.
// An acquire takes in the clock of the release that satisfied it. The CPU has a clock too, which takes in the
// completions that it sees, and which each operation takes in when it is queued. The CPU's own time is counted in
// ticks, one for each operation that it queues. Within a track, only the branches of a graph are unordered (branches.go).
//
// # History
//
// Memory is divided into pages. A visit is the bytes of one page that one work read, wrote or updated, with its epoch.
// Each page keeps the visits that later work could still race with. When work first touches a page, its probe lists the visits that are not ordered
// before it, and only if there are any are its accesses compared byte by byte. A visit also keeps witnesses: a few of
// its accesses, so that a finding which is made later can still name a thread and an instruction.
//
// The CPU's stores cannot be seen. So a buffer that the CPU can write is watched while work uses it: it is compared
// with a copy, and a difference counts as a visit by the CPU. Nor can its loads be seen. So the results that it has not
// waited for are withheld: the buffer has its old bytes until then.
//
// Where a bound on time or memory makes the checks skip or forget anything, [Checker.Lapses] says so.
//
// The simulated GPU has no data caches that could go stale. The checks follow what real ones would hold, and report an
// access at which they could have.
//
// # Locks
//
// The engine lock keeps work from running. Methods that stand for the tools interface take it when they need it, and
// all others expect the caller to hold it. The order is the engine lock, withholding.mu, page.mu, Checker.mu, and then
// the leaves. The package writes the simulated memory only to withhold results. Its goroutines live for one comparison
// of a large buffer, or for one tick of the timer that ends withholding.
package check

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/sim/mmu"
)

// maxFindings bounds the findings that wait to be taken.
const maxFindings = 256

// Checker holds the checks of one board.
type Checker struct {
	// ReportWaste adds findings for blocks of malloc that are never freed, and for buffers that no work touches. Set it
	// before the first use.
	ReportWaste bool

	enabled     bool
	engines     sync.Locker
	observed    atomic.Bool  // the tools interface has spoken
	exposed     atomic.Int32 // buffers that the CPU can write
	needsReview atomic.Bool  // watched or dirty is not empty, so a completion needs the engine lock

	// Guarded by the engine lock.
	memories       map[*mmu.Memory]*memory
	byID           map[uint64]*memory
	closedMappings []closedMapping
	heaps          []*heap
	syncpoints     map[uint64]written // the latest increment of each
	probes         []*Probe           // by thread
	slice          uint64             // counts the slices of work
	works          uint64             // the last id given to a work, or to the contents of an L1 cache
	watched        []*buffer
	due            []*buffer // about to be compared with their copies
	budget         int64     // the bytes that may still be compared
	comparer       comparer
	rewrites       rewrites
	l2             uint64 // counts the invalidations of the L2 cache
	dirty          []dirtyLine
	withholding    withholding
	sought         []sought // room for findStoredPointers
	tops           []uint16 // likewise

	// Guarded by mu. Only the holder of the engine lock changes a Track's clock, so it may read that without mu.
	mu       sync.Mutex
	tracks   []*Track          // by slot; slot 0 stands for the CPU
	counters map[uint32]*Track // by the id of the channel's syncpoint
	streams  map[uint64]stream // by ID
	made     map[string]int    // how many streams of each kind there have been
	seen     clock             // what the CPU knows to have finished
	spare    clock             // room for copyClock
	floor    clock             // room for settled

	pools pools

	findings struct {
		sync.Mutex
		list   []Finding
		known  map[findingKey]bool
		any    atomic.Bool // list is not empty
		lapses []string
		// ignored has the kinds and names that were given to Ignore, and silent what follows for each kind and symbol.
		ignored []findingKey
		silent  map[findingKey]bool
	}
}

// findingKey tells findings apart: a mistake that repeats is reported once.
type findingKey struct {
	kind        Kind
	kernel      string
	offset      uint64
	file        string
	line        int
	label, made string
}

// New returns a Checker. If it is not enabled, it only keeps the names of kernels.
func New(enabled bool, engines sync.Locker) *Checker {
	return &Checker{
		enabled: enabled, engines: engines, memories: map[*mmu.Memory]*memory{}, byID: map[uint64]*memory{},
		syncpoints: map[uint64]written{},
		counters:   map[uint32]*Track{}, streams: map[uint64]stream{}, made: map[string]int{},
		tracks: []*Track{nil}, seen: clock{0}, budget: maxBudget, l2: 1,
	}
}

func (c *Checker) report(f Finding) {
	f.ByMapping = !c.observed.Load()
	key := findingKey{f.Kind, f.Kernel, f.CodeOffset, f.File, f.Line, f.Label, f.Made}
	if f.Line != 0 { // the compiler makes many instructions of one line
		key.offset = 0
	}
	all := &c.findings
	all.Lock()
	defer all.Unlock()
	if all.ignored != nil && c.isIgnored(findingKey{kind: f.Kind, kernel: f.Kernel}) {
		return
	}
	// There is always room for the first gap.
	if all.known[key] {
		return
	}
	if len(all.known) >= maxFindings && (f.Kind != Gap || len(all.known) > maxFindings) {
		c.addLapse(lapseFindings)
		return
	}
	if all.known == nil {
		all.known = map[findingKey]bool{}
	}
	all.known[key] = true
	all.list = append(all.list, f)
	all.any.Store(true)
}

// Ignore turns off one kind of finding in one kernel. A gap in the simulator stays on.
func (c *Checker) Ignore(kind Kind, kernel string) {
	if kind == Gap || kernel == "" {
		return
	}
	all := &c.findings
	all.Lock()
	defer all.Unlock()
	all.ignored, all.silent = append(all.ignored, findingKey{kind: kind, kernel: kernel}), map[findingKey]bool{}
}

// isIgnored remembers its answers, since a meant race is reported at every access. The caller holds the findings' lock.
func (c *Checker) isIgnored(key findingKey) bool {
	all := &c.findings
	silent, known := all.silent[key]
	if !known {
		silent = slices.ContainsFunc(all.ignored, func(i findingKey) bool { return i.kind == key.kind && NamesKernel(i.kernel, key.kernel) })
		all.silent[key] = silent
	}
	return silent
}

// Take returns the findings so far. With forget, one that happens again is reported again. It needs no lock.
func (c *Checker) Take(forget bool) []Finding {
	all := &c.findings
	if !all.any.Load() {
		return nil
	}
	all.Lock()
	defer all.Unlock()
	list := all.list
	all.list = nil
	all.any.Store(false)
	if forget {
		all.known = nil
	}
	return list
}

// AddMemory makes m known.
func (c *Checker) AddMemory(m *mmu.Memory) {
	known := &memory{Memory: m}
	c.memories[m], c.byID[m.ID] = known, known
}

// AliasMemory makes the tools interface's reports about a second id count for m. It replaces any earlier alias.
func (c *Checker) AliasMemory(m *mmu.Memory, id uint64) {
	known := c.memories[m]
	c.forgetID(known.alias, known)
	known.alias, c.byID[id] = id, known
}

// OwnID returns the id that a memory has for the GPU, given either of its ids.
func (c *Checker) OwnID(id uint64) uint64 {
	c.engines.Lock()
	defer c.engines.Unlock()
	if m := c.byID[id]; m != nil {
		return m.ID
	}
	return id
}

func (c *Checker) forgetID(id uint64, of *memory) {
	if c.byID[id] == of {
		delete(c.byID, id)
	}
}

// RemoveMemory forgets m.
func (c *Checker) RemoveMemory(m *mmu.Memory) {
	known := c.memories[m]
	if known == nil {
		return
	}
	for _, b := range known.buffers {
		c.unwatch(b)
		if b.heap != nil {
			c.closeHeap(b.heap)
		}
	}
	delete(c.memories, m)
	c.forgetID(m.ID, known)
	c.forgetID(known.alias, known)
}
