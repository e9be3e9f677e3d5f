package memory

import (
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// Space is a GPU address space.
type Space struct {
	_       [0]func() // saves firmware a function for ==
	Device  *core.Device
	Backend backend.AddressSpace
	// SharesCachedMemory is set for good once the CPU or another device can see memory
	// that the GPU caches in L2. A kernel can reach any of it by address, so from then
	// on all work in the space is followed by cache maintenance before it is handed over.
	SharesCachedMemory atomic.Bool

	holders holders
}

// NewSpace returns an empty address space.
func NewSpace(call *entry.Call, d *core.Device) (*Space, error) {
	space, err := d.Backend.CreateAddressSpace(call.Backend())
	if err != nil {
		return nil, err
	}
	return &Space{Device: d, Backend: space}, nil
}

// ShareCached notes that the CPU or another device can see a mapping that asked to be cached.
func (s *Space) ShareCached() {
	if !s.Device.Info.Traits.Has(backend.CachesOnlyGPUOnly) {
		s.SharesCachedMemory.Store(true)
	}
}

// Retain keeps the address space until Free has been called once more.
func (s *Space) Retain() { s.holders.add() }

// Free releases the address space, unless it is retained.
func (s *Space) Free(call *entry.Call) error {
	if !s.holders.leave() {
		return nil
	}
	return s.Backend.Close(call.Backend())
}

// Mapping is an allocation as the GPU sees it in one address space. It retains
// both, so it can be held back after their owners have freed them.
type Mapping struct {
	*Allocation
	Address uint64

	space *Space
}

// Map maps the whole of a.
func (s *Space) Map(call *entry.Call, a *Allocation, spec backend.MapSpec) (Mapping, error) {
	spec.ReadOnly = spec.ReadOnly || a.ReadOnly
	address, err := s.Backend.Map(call.Backend(), a.Backend, spec)
	if err != nil {
		return Mapping{}, err
	}
	s.Retain()
	a.Retain()
	return Mapping{Allocation: a, Address: address, space: s}, nil
}

// Free unmaps. No queued work may reach the mapping.
func (m *Mapping) Free(call *entry.Call) error {
	return errs.First(m.space.Backend.Unmap(call.Backend(), m.Address), m.Allocation.Free(call), m.space.Free(call))
}

// Block is an allocation that only its one mapping keeps alive: what the library
// allocates for itself, and what compute's objects are made of.
type Block struct {
	_ [0]func() // saves firmware a function for ==
	Mapping
	// announced is the range that observers know the whole block as.
	announced tools.Range
}

// BlockSpec says what kind of memory a block is, and what observers are told of it.
type BlockSpec struct {
	_         [0]func() // saves firmware a function for ==
	Placement backend.Placement
	GPUCached bool
	Kind      tools.RangeKind
	Label     string
}

// Allocate returns a new zeroed block.
func (s *Space) Allocate(call *entry.Call, size int, spec BlockSpec) (*Block, error) {
	a, err := Allocate(call, s.Device, backend.MemorySpec{Size: size, Placement: spec.Placement})
	if err != nil {
		return nil, err
	}
	return s.Adopt(call, a, spec)
}

// Adopt makes a block of a, which the caller gives up whatever the result.
func (s *Space) Adopt(call *entry.Call, a *Allocation, spec BlockSpec) (*Block, error) {
	mapping, err := s.Map(call, a, backend.MapSpec{GPUCached: spec.GPUCached, BlockLinear: spec.Kind == tools.Array})
	if err = errs.First(err, a.Free(call)); err != nil {
		return nil, err
	}
	b := &Block{Mapping: mapping}
	b.announced = tools.Range{Extent: a.Extent(0, a.Size), Kind: spec.Kind, Label: spec.Label, GPUOnly: a.Bytes == nil}
	s.Device.Lib().Announce(b.announced)
	return b, nil
}

// Free unmaps and releases the block. No queued work may reach it.
func (b *Block) Free(call *entry.Call) error {
	b.announced.Closed = true
	b.Device.Lib().Announce(b.announced)
	return b.Mapping.Free(call)
}
