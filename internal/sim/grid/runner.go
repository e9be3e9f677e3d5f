package grid

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/sim/chip"
	"github.com/nvrm-go/nvrm/internal/sim/host"
	"github.com/nvrm-go/nvrm/internal/sim/mmu"
	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/exec"
)

const (
	// quantum is how many warp instructions a thread runs between two looks at whether to stop.
	quantum = 2048
	// blockCost is what starting a block counts for, so that empty blocks use up a quantum too.
	blockCost = 16
	// quantaPerBatch is how long the short blocks that a thread takes at once should last. In a grid of two dimensions,
	// that has to put several rows of blocks between two threads, or they would work on the same pages.
	quantaPerBatch = 128
	// cautiousBatch is how many it takes after a quantum in which just one ended. They may be long ones that each wait
	// for the last, as those of a scan do, and a batch of those keeps the other threads waiting.
	cautiousBatch = 8
	// stallQuanta is how many quanta pass without a block ending before more are made resident, in case the others
	// are waiting for them.
	stallQuanta = 256
	// quantaPerYield is how often a helper thread yields, since the program under test needs the cores too.
	quantaPerYield = 8
)

// Machine is what a launch runs on.
type Machine struct {
	Chip   *chip.Chip
	SMs    int
	Health Health
	Space  *mmu.Space
	Caches *Caches
	Clock  func() uint64
	Random *rand.Rand        // if not nil, it orders blocks and warps
	Counts map[string]uint64 // if not nil, it gains the warp instructions of each launch that stops, by opcode
}

// Supervisor controls one call of Runner.Run.
type Supervisor interface {
	// Checker returns the checker for one of the threads, or nil.
	Checker(thread int) sm.Checker
	// Continue is asked after each quantum of the calling thread.
	Continue(quanta int) bool
}

// A slot holds one resident block.
type slot struct {
	launch  sm.Launch
	worker  exec.Worker
	checker checkerProxy
	bound   bool // the worker is bound to the launch
	active  bool // and is in the middle of a block

	taken            batch  // the blocks that it will start next
	blocksPerQuantum uint64 // how many ended in its latest quantum
	lastSlice        uint64 // in which it had a turn
}

// batchSize returns how many blocks the slot should take at once, if other threads take blocks too.
func (s *slot) batchSize() uint64 {
	if s.blocksPerQuantum == 1 {
		return cautiousBatch
	}
	return quantaPerBatch * s.blocksPerQuantum
}

// A checkerProxy lets a bound worker's checker change from one Run to the next.
type checkerProxy struct{ sm.Checker }

// Runner runs one launch at a time. The zero value is ready, and it keeps its storage from launch to launch.
type Runner struct {
	// Launch is what Start has read. The caller may set its CheckedSharedBytes before the first Run.
	Launch sm.Launch
	// Resources is what the descriptor gives the launch.
	Resources Resources
	// NewObserver, which the caller may set before the first Run, makes the Observer of each resident block.
	NewObserver func() sm.Observer
	// Invalidated is the caches that the descriptor invalidated.
	Invalidated Cache
	// Releases follow the launch, and then the descriptor at Dependent runs, unless that is zero.
	Releases  []host.Semaphore
	Dependent uint64

	counts      map[string]uint64
	banks       [8][]byte
	descriptors descriptors
	history     exec.History
	placement   placement

	slots       []*slot
	resident    int // the slots in use
	maxResident int // the blocks that the SMs would hold

	blocks  uint64
	order   []uint32 // in a seeded run, the order of starting within each group of this many blocks
	long    bool     // the launch has outlasted one quantum
	slices  uint64   // counts the calls of Run
	stalled int      // the quanta since a block last ended
	inOrder bool     // blocks seem to wait for each other, so threads take them one at a time

	// The threads of one Run share these.
	queue          blockQueue
	ended          atomic.Uint64 // blocks
	stop           atomic.Bool
	fault          atomic.Pointer[sm.Fault]
	threads        int
	helpersStarted atomic.Int32
	helpers        sync.WaitGroup
	help           func() // kept, so that starting a helper allocates nothing
}

// Start reads and checks the request's descriptor and its constant banks.
func (r *Runner) Start(m *Machine, request *Request) error {
	r.counts = m.Counts
	r.descriptors = descriptors{m.Caches, m.Space, request.headers, request.samplers}
	l := &r.Launch
	*l = sm.Launch{
		Memory: memory{m.Space}, Descriptors: &r.descriptors, Clock: m.Clock,
		SharedWindow: request.sharedWindow, LocalWindow: request.localWindow,
		Headers: request.headers, Samplers: request.samplers,
	}
	var q qmd
	if err := q.read(m.Chip, m.Space, request.Descriptor); err != nil {
		return fmt.Errorf("QMD: %w", err)
	}
	if err := q.decode(l); err != nil {
		return err
	}
	if err := q.checkBacking(request, m.Space, m.SMs); err != nil {
		return err
	}
	r.Resources = q.resources(l, request)
	r.Invalidated = Cache(q.Get(m.Chip.QMD.Invalidations))
	m.Caches.Invalidate(r.Invalidated)
	if err := r.readBanks(m, &q); err != nil {
		return err
	}
	r.Releases = q.appendReleases(r.Releases[:0])
	r.Dependent = q.dependent()
	r.resetBlocks(m)
	return nil
}

func (r *Runner) readBanks(m *Machine, q *qmd) error {
	layout := m.Chip.QMD
	for i := range r.banks {
		if !q.IsSet(layout.BankValid.At(i)) {
			continue
		}
		address, size := q.Get(layout.BankAddress.At(i)), q.Get(layout.BankBytes.At(i))
		if address%m.Chip.BankAlignment != 0 || size > maxBankBytes {
			return fmt.Errorf("constant bank %d of %d bytes at %#x is over 64 KiB or not aligned to %d",
				i, size, address, m.Chip.BankAlignment)
		}
		if hole, ok := errors.AsType[*mmu.Fault](m.Space.Probe(address, size, false)); ok {
			r.Launch.Overhangs[i] = sm.Overhang{Bank: address, From: uint32(hole.Address - address), To: uint32(size)}
			size = hole.Address - address
		}
		if r.banks[i] == nil {
			r.banks[i] = []byte{} // A bank with no bytes is still bound.
		}
		bank, err := m.Caches.bank(r.banks[i], m.Space, address, int(size), q.IsSet(layout.BankInvalidate.At(i)))
		if err != nil {
			return fmt.Errorf("constant bank %d: %w", i, err)
		}
		r.banks[i], r.Launch.Banks[i] = bank, bank
	}
	return nil
}

// resetBlocks puts all the launch's blocks in the queue.
func (r *Runner) resetBlocks(m *Machine) {
	r.resident = 0
	r.placement.reset(m.SMs, m.Health)
	r.maxResident = m.SMs * r.Resources.BlocksPerSM
	r.blocks = volume(r.Launch.Grid)
	r.queue.reset(r.blocks)
	r.ended.Store(0)
	r.fault.Store(nil)
	r.long, r.stalled, r.inOrder = false, 0, false
	// All the blocks that fit start at once, and no more, so a grid that is too large hangs as it would on a board.
	if r.Launch.Cooperative = exec.IsCooperative(&r.Launch); r.Launch.Cooperative {
		r.resident, r.inOrder = int(min(r.blocks, uint64(r.maxResident))), true
	}
	r.order = r.order[:0]
	if m.Random != nil {
		r.shuffle(m.Random, m.SMs)
	}
}

// shuffle reorders blocks only among as many as the SMs start together, so a block may still wait for an earlier one.
func (r *Runner) shuffle(random *rand.Rand, sms int) {
	r.Launch.Seed = random.Uint64() | 1
	for i := range min(uint64(sms), r.blocks) {
		j := random.Uint64N(i + 1)
		r.order = append(r.order, 0)
		r.order[i], r.order[j] = r.order[j], uint32(i)
	}
}

// block returns the position of the nth block to start.
func (r *Runner) block(n uint64) sm.Dim {
	if size := uint64(len(r.order)); size != 0 && n-n%size+size <= r.blocks {
		n += uint64(r.order[n%size]) - n%size
	}
	x, y := uint64(r.Launch.Grid.X), uint64(r.Launch.Grid.Y)
	return sm.Dim{X: uint32(n % x), Y: uint32(n / x % y), Z: uint32(n / x / y)}
}

// Run continues the launch on up to so many threads, until it ends or s says to stop.
func (r *Runner) Run(threads int, s Supervisor) (done bool, fault *sm.Fault) {
	if !r.long {
		threads = 1 // waking another thread would cost more than a short launch does
	}
	threads = int(min(uint64(min(threads, r.maxResident)), max(r.blocks-r.ended.Load(), 1)))
	r.prepare(threads, s)
	before, quanta := r.ended.Load(), 0
	for range r.threads - 1 {
		r.helpers.Add(1)
		go r.help()
	}
	for turn := 0; r.runQuantum(0, &turn); {
		quanta++
		if !r.long || !s.Continue(quanta) {
			r.stop.Store(true)
		}
	}
	// The calling thread may have run out of blocks first. The others end their quantum, and are shared out again.
	r.stop.Store(true)
	r.helpers.Wait()
	for _, s := range r.slots[:r.resident] {
		r.queue.takeBack(&s.taken, s.blocksPerQuantum == 0)
	}
	r.long = true
	r.stalled += quanta
	if r.ended.Load() != before {
		r.stalled = 0
	}
	fault = r.fault.Load()
	return fault != nil || r.ended.Load() == r.blocks, fault
}

// prepare shares the resident blocks among the threads, those in progress first.
func (r *Runner) prepare(threads int, s Supervisor) {
	r.resident = max(r.resident, threads)
	if r.stalled >= stallQuanta && !r.queue.empty() {
		r.makeRoom()
	}
	for len(r.slots) < r.resident {
		r.slots = append(r.slots, new(slot))
	}
	r.slices++
	if r.Launch.Cooperative { // No block passes a barrier until all have run, so those that have waited longest go first.
		slices.SortStableFunc(r.slots[:r.resident], func(a, b *slot) int { return cmp.Compare(a.lastSlice, b.lastSlice) })
	} else if r.resident > threads { // Rotate, so that each slot gets its turn however short the slices are.
		first := r.slots[0]
		copy(r.slots, r.slots[1:r.resident])
		r.slots[r.resident-1] = first
	}
	if r.queue.empty() { // The last blocks move to the front, so that they fall to different threads.
		active := 0
		for i, slot := range r.slots[:r.resident] {
			if slot.active {
				r.slots[i], r.slots[active] = r.slots[active], slot
				active++
			}
		}
	}
	for i, slot := range r.slots[:r.resident] {
		slot.checker.Checker = s.Checker(i % threads)
		if slot.bound {
			slot.worker.ForgetRegions() // Mappings may have changed since the last slice.
		}
	}
	r.threads = threads
	r.stop.Store(false)
	r.helpersStarted.Store(0)
	if r.help == nil {
		r.help = r.helper
	}
}

// makeRoom lets more blocks start, since the resident ones may be waiting for them. A GPU starts blocks in order, so
// those that a thread's batch has held back get room even when the SMs are full.
func (r *Runner) makeRoom() {
	r.stalled, r.inOrder = 0, true
	if r.queue.hasReturned() {
		r.resident *= 2
	} else {
		r.resident = max(r.resident, min(2*r.resident, r.maxResident))
	}
}

func (r *Runner) helper() {
	defer r.helpers.Done()
	thread := int(r.helpersStarted.Add(1))
	for turn, quanta := 0, 1; r.runQuantum(thread, &turn); quanta++ {
		if quanta%quantaPerYield == 0 {
			runtime.Gosched()
		}
	}
}

// runQuantum runs the next of a thread's slots that has work. It returns false if none has, or it is time to stop.
func (r *Runner) runQuantum(thread int, turn *int) bool {
	own := (r.resident - thread + r.threads - 1) / r.threads
	for range own {
		s := r.slots[thread+*turn%own*r.threads]
		*turn++
		if r.stop.Load() {
			return false
		}
		if r.runSlot(s) {
			return true
		}
	}
	return false
}

// runSlot runs blocks in s for a quantum, and reports whether there was any.
func (r *Runner) runSlot(s *slot) bool {
	s.lastSlice = r.slices
	var ended uint64
	var fault *sm.Fault
	for left := quantum; left > 0 && fault == nil; {
		if !s.active {
			if s.taken.empty() {
				most := uint64(1)
				if r.threads > 1 && !r.inOrder {
					most = s.batchSize()
				}
				s.taken = r.queue.take(most, r.threads)
			}
			if s.taken.empty() {
				break
			}
			fault = r.bind(s)
			if fault != nil {
				break
			}
			n, alive := s.taken.next, false
			s.taken.next++
			if s.worker.SM, alive = r.placement.place(n); !alive {
				ended, left = ended+1, left-blockCost
				continue
			}
			s.worker.Start(r.block(n))
			s.active = true
		}
		before := s.worker.Executed()
		var done bool
		done, fault = s.worker.Run(quantum)
		if !done {
			break
		}
		s.active = false
		ended++
		left -= int(s.worker.Executed()-before) + blockCost
	}
	if fault != nil {
		r.fault.CompareAndSwap(nil, fault)
		r.stop.Store(true)
	}
	s.blocksPerQuantum = ended
	return r.ended.Add(ended) < r.blocks && (s.active || ended != 0)
}

func (r *Runner) bind(s *slot) *sm.Fault {
	if s.bound {
		return nil
	}
	s.launch, s.bound = r.Launch, true
	if s.checker.Checker != nil {
		s.launch.Checker, s.worker.History = &s.checker, &r.history
	}
	if r.NewObserver != nil {
		s.launch.Observer = r.NewObserver()
	}
	s.worker.Defects = r.placement.Defects
	s.launch.Observer = s.worker.WithStuckCells(s.launch.Observer)
	if r.counts != nil && s.worker.Counts == nil {
		s.worker.Counts = map[string]uint64{}
	}
	return s.worker.Bind(&s.launch, &r.descriptors.caches.code)
}

// Stop abandons the launch, if it has not ended, and lets go of its memory.
func (r *Runner) Stop() {
	for _, s := range r.slots[:r.resident] {
		if s.bound {
			s.worker.Stop()
		}
		if s.launch.Observer != nil {
			s.launch.Observer.Done()
		}
		for opcode, n := range s.worker.Counts {
			r.counts[opcode] += n
			delete(s.worker.Counts, opcode)
		}
		s.launch, s.checker = sm.Launch{}, checkerProxy{}
		s.bound, s.active, s.blocksPerQuantum = false, false, 0
	}
	r.history.Reset()
	r.Launch, r.descriptors, r.resident, r.NewObserver = sm.Launch{}, descriptors{}, 0, nil
}
