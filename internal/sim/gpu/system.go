// Package gpu is the simulated GPU as a kernel driver sees it, and the one scheduler that runs its engines.
//
// # Objects
//
// A [System] is the GPUs of one board, with the memory, syncpoints and timer that they share. A [GPU] has address
// spaces ([Space]) and channel groups ([Group]). A group's [Channel]s fault together. A channel takes work either from
// a ring in the program's memory, after [GPU.Doorbell], or from the driver, through [Channel.Submit]. The package knows
// nothing of ioctls, so any driver can be built on it.
//
// # Running work
//
// One goroutine, the scheduler, gives each channel that has work a turn. In its turn a channel fetches and executes
// methods. A launch or a copy is not run when it is fetched: it joins the channel's backlog. The backlog runs only when
// a method has to wait for idle, or when the channel can fetch no further, and then it runs last first. Hardware is
// free to overlap work that nothing orders, and this makes a missing wait give a wrong result at once.
//
// The channels of a group share a run queue, which stays with one of them through a wait for idle. So work that ends
// with such a wait keeps the group's other channels waiting, as on a board, while other groups go on.
//
// Work runs in slices of about a millisecond at most, and a turn has at most one. A slice of a large launch or copy
// uses several threads, all of which have ended when the slice does.
//
// # Locks
//
// The scheduler holds the engine lock for each turn. A method that changes what the GPU can reach takes the same lock,
// so it waits for the slice in progress, and once it returns the GPU no longer touches what was taken away. A doorbell
// takes no lock. Every method is safe from any goroutine.
//
// Callbacks run with no lock of this package held, so they may call it and may take the caller's own locks. One that is
// already on its way can arrive after the Close or Disarm of its object.
package gpu

import (
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/internal/sim/ce"
	"github.com/nvrm-go/nvrm/internal/sim/check"
	"github.com/nvrm-go/nvrm/internal/sim/grid"
	"github.com/nvrm-go/nvrm/internal/sim/mmu"
	"github.com/nvrm-go/nvrm/internal/sim/tally"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// Config describes a System.
type Config struct {
	// ReportWaste is as in check.Checker.
	ReportWaste bool
	// Seed, if not zero, runs all work on one worker, in an order of channels, blocks and warps that it picks. So that
	// the order does not depend on timing, work then runs while a Waiter is armed, or after a pause in submissions.
	Seed uint64
	// Checks turns on the search for mistakes; see package check.
	Checks bool
	// CountInstructions makes InstructionCounts work, and kernels slower.
	CountInstructions bool
	// Tally, if not nil, counts what kernels execute.
	Tally *tally.Tally
	// OnFinding, if not nil, gets each finding in place of TakeFindings.
	OnFinding func(check.Finding)
}

// System is the GPUs of one board, with the memory, syncpoints and timer that they share.
type System struct {
	config  Config
	start   time.Time
	checker *check.Checker
	clock   func() uint64 // for kernels; nil in a seeded run, which counts instructions instead
	asleep  atomic.Bool   // the scheduler needs a wake-up to notice anything
	wakeUp  chan struct{}
	ended   chan struct{}

	channels atomic.Pointer[[]*Channel] // those that may run, highest interleave first; replaced, never changed
	holds    atomic.Int32               // calls of Hold that have not been released
	closed   atomic.Bool
	_        [cacheLine]byte // a doorbell reads only what lies above

	events       atomic.Uint64 // counts what may have unblocked a channel, and the doorbells of a seeded run
	timer        atomic.Uint64 // the last reading of Time
	syncpoints   syncpoints
	faultDetails sync.Map // the tools.FaultDetail of each channel that has faulted, by its counter's id

	// The engine lock is held while work runs. It guards the fields below, and all state of groups, spaces and channels
	// that does not say otherwise.
	engines    engineLock
	random     *rand.Rand     // nil without a seed
	runners    []*grid.Runner // that are free
	copier     ce.Copier
	lastLaunch grid.Resources
	injections []*Injection      // that are armed
	counts     map[string]uint64 // nil without CountInstructions
	defects    defects

	l2Invalidations uint64
	commands        CommandCounts
	scheduler
}

// engineLock is a mutex that tells the scheduler when someone else wants it. The scheduler then ends its slice early
// and yields, for it would otherwise take the mutex again before the other goroutine woke.
type engineLock struct {
	mu     sync.Mutex
	wanted atomic.Int32
}

func (l *engineLock) Lock() {
	if !l.mu.TryLock() {
		l.wanted.Add(1)
		l.mu.Lock()
		l.wanted.Add(-1)
	}
}

func (l *engineLock) Unlock() { l.mu.Unlock() }

// New starts a System with no GPU. Inside a synctest bubble, it belongs to that bubble.
func New(config Config) *System {
	s := &System{config: config, start: time.Now(), wakeUp: make(chan struct{}, 1), ended: make(chan struct{})}
	s.checker = check.New(config.Checks, &s.engines)
	s.checker.ReportWaste = config.ReportWaste
	s.channels.Store(new([]*Channel))
	if config.Seed != 0 {
		s.random = rand.New(rand.NewPCG(config.Seed, 0))
	} else {
		s.clock = s.Time
	}
	if config.CountInstructions {
		s.counts = map[string]uint64{}
	}
	go s.schedule()
	return s
}

// Close stops all work and waits for the System's goroutines to end. A callback must not call it.
func (s *System) Close() {
	s.closed.Store(true)
	s.notify()
	<-s.ended
	s.checker.Close()
	s.forwardFindings()
}

// Hold stops the GPUs until a Release. Doorbells and jobs are remembered. Holds nest.
func (s *System) Hold() {
	s.engines.Lock()
	defer s.engines.Unlock()
	s.holds.Add(1)
}

// Release undoes one Hold.
func (s *System) Release() {
	s.holds.Add(-1)
	s.notify()
}

// WhileStill calls f between two slices of work.
func (s *System) WhileStill(f func()) {
	s.engines.Lock()
	defer s.engines.Unlock()
	f()
}

// AddSleepers counts those who wait for an interrupt, or with a negative number stop. To a seeded run each is an armed Waiter.
func (s *System) AddSleepers(n int32) {
	s.syncpoints.armed.Add(n)
	if s.config.Seed != 0 && n > 0 {
		s.notify()
	}
}

// now returns the time since the System started.
func (s *System) now() time.Duration { return time.Since(s.start) }

// uptimeAtStart is how long a board has been up when its program starts. In nanoseconds, it needs more than 32 bits.
const uptimeAtStart = 10 * time.Minute

// Time reads the GPU timer: nanoseconds since the board booted, and more than at any earlier reading.
func (s *System) Time() uint64 {
	now := uint64(uptimeAtStart + s.now())
	for {
		last := s.timer.Load()
		next := max(now, last+1)
		if s.timer.CompareAndSwap(last, next) {
			return next
		}
	}
}

// Observer returns the callbacks through which the library tells of buffers, modules and operations. It sets neither
// Call nor Span.
func (s *System) Observer() tools.Observer {
	c := s.checker
	o := tools.Observer{Module: c.Module, Explain: s.explain}
	if s.config.Checks {
		o.Object, o.Range, o.Expose, o.Operation, o.Completed = c.Object, c.Range, c.Expose, c.Operation, c.Completed
		o.HandedOver, o.Fenced, o.Share, o.Addressed, o.HostCopy = c.HandedOver, c.Fenced, c.Share, c.Addressed, c.HostCopy
	}
	if t := s.config.Tally; t != nil {
		o = tools.Merge(o, tools.Observer{Module: func(loaded tools.Module) {
			loaded.Memory = c.OwnID(loaded.Memory)
			t.Module(loaded)
		}})
	}
	return o
}

// Tally returns that of the Config.
func (s *System) Tally() *tally.Tally { return s.config.Tally }

func (s *System) explain(counter uint32) (tools.FaultDetail, bool) {
	stored, _ := s.faultDetails.Load(counter)
	detail, ok := stored.(tools.FaultDetail)
	return detail, ok
}

// TakeFindings returns the findings so far, and forgets them. A mistake that repeats is reported once.
func (s *System) TakeFindings() []check.Finding { return s.checker.Take(true) }

// Lapses says in what ways the checks have looked at less than everything so far.
func (s *System) Lapses() []string { return s.checker.Lapses() }

// Ignore turns off one kind of finding in one kernel.
func (s *System) Ignore(kind check.Kind, kernel string) { s.checker.Ignore(kind, kernel) }

func (s *System) forwardFindings() {
	if s.config.OnFinding != nil {
		for _, f := range s.checker.Take(false) {
			s.config.OnFinding(f)
		}
	}
}

// InstructionCounts returns how often a warp has executed each opcode, over the launches that have ended.
func (s *System) InstructionCounts() map[string]uint64 {
	s.engines.Lock()
	defer s.engines.Unlock()
	return maps.Clone(s.counts)
}

// LastLaunch returns the resources of the launch that started last.
func (s *System) LastLaunch() grid.Resources {
	s.engines.Lock()
	defer s.engines.Unlock()
	return s.lastLaunch
}

// Memory is one physical allocation.
type Memory = mmu.Memory

// AddMemory makes bytes, which are page-aligned, a physical allocation. The id is its dma-buf's inode number.
func (s *System) AddMemory(bytes []byte, id uint64) *Memory {
	m := &Memory{Bytes: bytes, ID: id}
	s.engines.Lock()
	defer s.engines.Unlock()
	s.checker.AddMemory(m)
	return m
}

// AliasMemory gives m a second id, in place of any earlier one: the inode number of its read-only dma-buf.
func (s *System) AliasMemory(m *Memory, id uint64) {
	s.engines.Lock()
	defer s.engines.Unlock()
	s.checker.AliasMemory(m, id)
}

// RemoveMemory is called when no mapping or channel uses m any more, and before its bytes are unmapped.
func (s *System) RemoveMemory(m *Memory) {
	s.engines.Lock()
	defer s.engines.Unlock()
	s.checker.RemoveMemory(m)
}
