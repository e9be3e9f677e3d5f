package fake

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

var pageBytes = os.Getpagesize()

// Addresses start above 32 bits, so that both of their words matter.
const firstAddress = 5 << 32

type memoryState struct {
	allocated int
	// buffers holds every dma-buf that was ever made. Each one's ID is its index plus one.
	buffers []*dmabuf
	// cpuMappings stay reserved until the test ends, so that a stale touch faults.
	cpuMappings [][]byte
	// gpuMappings is sorted by address. No address is used twice.
	gpuMappings []gpuMapping
	addressed   uint64
	exports     map[int]*export
	lastExport  int
	// revokeFailed excuses the pages that are left when memory is closed.
	revokeFailed bool
}

// dmabuf is the pages behind an allocation and its imports.
type dmabuf struct {
	id    uint64
	file  *os.File
	bytes []byte
	users int
}

// readOnlyBit makes a read-only export a second dma-buf, as it is on a board.
const readOnlyBit = 1 << 32

func (b *Backend) mapFile(file *os.File, size int) []byte {
	bytes := testutil.Must(unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	b.cpuMappings = append(b.cpuMappings, bytes)
	return bytes
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func (b *Backend) newBuffer(size int) *dmabuf {
	file := testutil.Must(newFile())
	check(file.Truncate(int64(size)))
	buffer := &dmabuf{id: uint64(len(b.buffers) + 1), file: file, bytes: b.mapFile(file, size)}
	b.buffers = append(b.buffers, buffer)
	b.allocated += size
	return buffer
}

func newFile() (*os.File, error) {
	file, err := os.CreateTemp("", "nvrm-fake")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

func (b *Backend) leaveBuffer(buffer *dmabuf) {
	buffer.users--
	if buffer.users == 0 {
		b.allocated -= len(buffer.bytes)
		check(cmp.Or(unix.Mprotect(buffer.bytes, unix.PROT_NONE), buffer.file.Close()))
	}
}

// freeAll gives the memory back to the system, at the end of a test.
func (b *Backend) freeAll() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, bytes := range b.cpuMappings {
		check(unix.Munmap(bytes))
	}
	for _, buffer := range b.buffers {
		if buffer.users > 0 {
			check(buffer.file.Close())
		}
	}
}

// Allocated returns the bytes of all the live allocations.
func (b *Backend) Allocated() int { return locked(b, func() int { return b.allocated }) }

// Memory is the backend.Memory of this backend.
type Memory struct {
	*object
	Placement backend.Placement
	// Mapped is how the memory was last mapped for the GPU.
	Mapped backend.MapSpec

	buffer            *dmabuf
	readOnly, exposed bool
	views             []*view
}

type view struct {
	bytes   []byte
	revoked []bool // for each page
}

func (d device) CreateMemory(caller backend.Caller, spec backend.MemorySpec) (backend.Memory, error) {
	b := d.b
	if err := b.begin(CreateMemory, caller); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	size := (spec.Size + pageBytes - 1) / pageBytes * pageBytes
	if b.allocated+size > b.Capacity {
		return nil, errs.New(errs.InsufficientMemory, "full")
	}
	m := &Memory{object: b.newObject(d.object), Placement: spec.Placement, buffer: b.newBuffer(size)}
	m.buffer.users++
	return m, nil
}

func (d device) FlushL2(caller backend.Caller) error { return d.b.begin(FlushL2, caller) }

func (d device) AvailableMemory(caller backend.Caller) (free, total int64, err error) {
	return int64(d.b.Capacity - d.b.Allocated()), int64(d.b.Capacity), d.b.begin(AvailableMemory, caller)
}

// ID implements backend.Memory.
func (m *Memory) ID() uint64 {
	if m.readOnly {
		return m.buffer.id | readOnlyBit
	}
	return m.buffer.id
}

// Size implements backend.Memory.
func (m *Memory) Size() int { return len(m.buffer.bytes) }

// Bytes implements backend.Memory.
func (m *Memory) Bytes() []byte {
	if m.Placement == backend.GPUOnly {
		return nil
	}
	return m.buffer.bytes
}

// Expose implements backend.Memory.
func (m *Memory) Expose() {
	m.b.mu.Lock()
	defer m.b.mu.Unlock()
	m.exposed = true
}

// Exposed reports whether Expose has been called.
func (m *Memory) Exposed() bool { return locked(m.b, func() bool { return m.exposed }) }

// Closed reports whether Close has been called.
func (m *Memory) Closed() bool { return locked(m.b, func() bool { return m.closed }) }

// MapView implements backend.Memory.
func (m *Memory) MapView(caller backend.Caller) ([]byte, error) {
	if err := m.b.begin(MapView, caller); err != nil {
		return nil, err
	}
	m.b.mu.Lock()
	defer m.b.mu.Unlock()
	v := &view{bytes: m.b.mapFile(m.buffer.file, m.Size()), revoked: make([]bool, m.Size()/pageBytes)}
	m.views = append(m.views, v)
	return v.bytes, nil
}

// pagesOf returns the revocation flags of the pages that hold part of a view.
func (m *Memory) pagesOf(part []byte) []bool {
	for _, v := range m.views {
		if offset := addressOf(part) - addressOf(v.bytes); offset >= 0 && offset+len(part) <= len(v.bytes) {
			return v.revoked[offset/pageBytes : (offset+len(part)+pageBytes-1)/pageBytes]
		}
	}
	panic("the slice is in no view of the memory")
}

// Revoke implements backend.Memory.
func (m *Memory) Revoke(caller backend.Caller, pages []byte) error {
	err := m.b.begin(Revoke, caller)
	m.b.mu.Lock()
	defer m.b.mu.Unlock()
	if err != nil {
		m.b.revokeFailed = true
		return err
	}
	m.b.require(len(pages) > 0 && addressOf(pages)%pageBytes == 0 && len(pages)%pageBytes == 0, "Revoke takes whole pages")
	revoked := m.pagesOf(pages)
	m.b.require(!slices.Contains(revoked, true), "each page of a view is revoked once")
	for i := range revoked {
		revoked[i] = true
	}
	return unix.Mprotect(pages, unix.PROT_NONE)
}

// Reaches reports whether any byte of a slice of a view still leads to the memory.
func (m *Memory) Reaches(slice []byte) bool {
	return locked(m.b, func() bool { return slices.Contains(m.pagesOf(slice), false) })
}

// Close implements backend.Memory.
func (m *Memory) Close(caller backend.Caller) error {
	return m.closeWith(caller, func() {
		for _, v := range m.views {
			m.b.require(m.b.revokeFailed || !slices.Contains(v.revoked, false), "a view is revoked before its memory is closed")
		}
		m.b.leaveBuffer(m.buffer)
	})
}

type gpuMapping struct {
	*object
	address uint64
	bytes   []byte
}

type addressSpace struct{ *object }

func (d device) CreateAddressSpace(caller backend.Caller) (backend.AddressSpace, error) {
	wrap := func(o *object) backend.AddressSpace { return addressSpace{o} }
	return create(d.b, CreateAddressSpace, caller, wrap, d.object)
}

func (s addressSpace) Map(caller backend.Caller, mem backend.Memory, spec backend.MapSpec) (uint64, error) {
	b, m := s.b, mem.(*Memory)
	return create(b, Map, caller, func(o *object) uint64 {
		address := firstAddress + b.addressed
		b.addressed += uint64(m.Size() + pageBytes)
		b.gpuMappings = append(b.gpuMappings, gpuMapping{o, address, m.buffer.bytes})
		m.Mapped = spec
		return address
	}, s.object, m.object)
}

func (s addressSpace) Unmap(caller backend.Caller, address uint64) error {
	b := s.b
	err := b.begin(Unmap, caller)
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.gpuMappings, func(m gpuMapping) bool { return m.address == address })
	b.gpuMappings[i].end()
	b.gpuMappings = slices.Delete(b.gpuMappings, i, i+1)
	return err
}

// find returns what the GPU sees from an address to the end of its mapping, or nil.
func (b *Backend) find(address uint64) []byte {
	for _, m := range b.gpuMappings {
		if offset := address - m.address; offset < uint64(len(m.bytes)) {
			return m.bytes[offset:]
		}
	}
	return nil
}

// at is find for an address that the GPU touches.
func (b *Backend) at(address uint64) []byte {
	bytes := b.find(address)
	if bytes == nil {
		panic(fmt.Sprintf("the GPU touched the unmapped address %#x", address))
	}
	return bytes
}

// At returns what the GPU sees from an address on, or nil if nothing is mapped there.
func (b *Backend) At(address uint64) []byte {
	return locked(b, func() []byte { return b.find(address) })
}

// NewestMapping returns what the GPU sees of the memory that was mapped last.
func (b *Backend) NewestMapping() []byte {
	return locked(b, func() []byte { return b.gpuMappings[len(b.gpuMappings)-1].bytes })
}

// export is a dma-buf descriptor.
type export struct {
	*object
	buffer   *dmabuf
	readOnly bool
}

type sharing struct{ device *object }

func (d device) Sharing() (backend.Sharing, error) {
	if err := d.b.begin(Sharing, backend.Caller{}); err != nil {
		return nil, err
	}
	return sharing{d.object}, nil
}

func (s sharing) Export(caller backend.Caller, mem backend.Memory, readOnly bool) (int, error) {
	b, buffer := s.device.b, mem.(*Memory).buffer
	return create(b, ExportMemory, caller, func(o *object) int {
		buffer.users++
		b.lastExport++
		b.exports[b.lastExport] = &export{o, buffer, readOnly}
		return b.lastExport
	})
}

func (s sharing) CloseExport(caller backend.Caller, fd int) error {
	b := s.device.b
	e := locked(b, func() *export { return b.exports[fd] })
	return e.closeWith(caller, func() {
		delete(b.exports, fd)
		b.leaveBuffer(e.buffer)
	})
}

func (s sharing) Import(caller backend.Caller, fd int, readOnly bool) (backend.Memory, error) {
	b := s.device.b
	e := locked(b, func() *export { return b.exports[fd] })
	switch {
	case e == nil:
		return nil, errs.Bad("%d is no dma-buf", fd)
	case e.readOnly && !readOnly:
		return nil, errs.Bad("%d is read-only", fd)
	}
	return create(b, ImportMemory, caller, func(o *object) backend.Memory {
		e.buffer.users++
		return &Memory{object: o, buffer: e.buffer, readOnly: e.readOnly}
	}, s.device)
}

func (s sharing) ReadOnlyID(caller backend.Caller, mem backend.Memory) (uint64, error) {
	if err := s.device.b.begin(ReadOnlyID, caller); err != nil {
		return 0, err
	}
	return mem.ID() | readOnlyBit, nil
}

func (s sharing) Access(caller backend.Caller, _ backend.Memory, _ backend.AccessStep) error {
	return s.device.b.begin(Access, caller)
}

func (s sharing) RenewAccess(caller backend.Caller) error {
	return s.device.b.begin(RenewAccess, caller)
}
