package gpu

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/internal/sim/check"
	"github.com/nvrm-go/nvrm/internal/sim/chip"
	"github.com/nvrm-go/nvrm/internal/sim/grid"
	"github.com/nvrm-go/nvrm/internal/sim/mmu"
)

// Channels is the number of channels on a GPU. Their ids start at 0, and the caller hands them out.
const Channels = 512

// TokenChannelMask selects the channel's id in a doorbell token. The bits above it may name a runlist.
const TokenChannelMask = 0xFFFF

// Spec describes a GPU.
type Spec struct {
	Chip *chip.Chip
	SMs  int
	// OnLost, if not nil, is called when an injected fault takes the GPU away, before its groups' OnFault.
	OnLost func()
}

// GPU is one GPU of a System.
type GPU struct {
	system    *System
	spec      Spec
	channels  [Channels]atomic.Pointer[Channel]
	lost      atomic.Bool
	loadMeter loadMeter
}

// loadWindow is the time constant of the load's running average.
const loadWindow = 100 * time.Millisecond

// loadMeter measures how much of the time a GPU has work.
type loadMeter struct {
	mu      sync.Mutex
	working int           // the channels that have a backlog
	since   time.Duration // when working last changed
	load    float64       // at that time
}

// at lets the load decay toward 0 or 1 for the time since the last change.
func (m *loadMeter) at(now time.Duration) float64 {
	level := float64(min(m.working, 1))
	return level + (m.load-level)*math.Exp(-float64(now-m.since)/float64(loadWindow))
}

func (g *GPU) addBusyChannels(channels int) {
	m := &g.loadMeter
	m.mu.Lock()
	defer m.mu.Unlock()
	now := g.system.now()
	m.load, m.since = m.at(now), now
	m.working += channels
}

// AddGPU adds a GPU.
func (s *System) AddGPU(spec Spec) *GPU {
	s.defects.noteGPU(&spec)
	return &GPU{system: s, spec: spec}
}

// Doorbell tells the channel with this token that its GP_PUT has moved. A token that names no channel is ignored.
func (g *GPU) Doorbell(token uint32) {
	if id := token & TokenChannelMask; id < Channels {
		if c := g.channels[id].Load(); c != nil && c.needsRing() {
			c.ring()
		}
	}
}

// Load returns the share of about the last tenth of a second in which the GPU had work, from 0 to 1000.
func (g *GPU) Load() int {
	g.loadMeter.mu.Lock()
	defer g.loadMeter.mu.Unlock()
	return int(math.Round(1000 * g.loadMeter.at(g.system.now())))
}

// Lost reports whether an injected fault has taken the GPU away. It then runs nothing.
func (g *GPU) Lost() bool { return g.lost.Load() }

// Mapping is a run of GPU addresses. For a syncpoint shim, leave Memory nil and set Stride: one syncpoint's writable
// page has Syncpoint, and Size equal to Stride; the view of them all is ReadOnly, with a Size of Syncpoints strides.
type Mapping = mmu.Mapping

// Space is a GPU address space. The caller picks the addresses. It needs no closing, but its mappings must go before
// their Memory does.
type Space struct {
	system *System
	tables mmu.Space
	caches grid.Caches
	qmds   check.QMDCache
	// codeInL2 says that code has been fetched through L2 since the instruction caches were emptied, which was at the
	// count codeLoadedAt of the system's L2 invalidations.
	codeInL2     bool
	codeLoadedAt uint64
}

// NewSpace returns an empty address space.
func (g *GPU) NewSpace() *Space { return &Space{system: g.system} }

// Map adds m, unless it is empty, passes the end of its memory or overlaps another mapping.
func (s *Space) Map(m Mapping) error {
	s.system.engines.Lock()
	defer s.system.engines.Unlock()
	return s.tables.Map(m)
}

// Unmap removes the mapping that starts at address, if there is one. Work that still uses it gets an MMU fault.
func (s *Space) Unmap(address uint64) {
	s.system.engines.Lock()
	defer s.system.engines.Unlock()
	if m := s.tables.Unmap(address); m != nil {
		s.system.checker.Unmapped(&s.tables, m)
		s.system.emptyL2()
	}
}
