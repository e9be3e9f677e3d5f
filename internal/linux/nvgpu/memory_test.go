package nvgpu_test

import (
	"errors"
	"os"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

func TestMemory(t *testing.T) {
	forEveryRelease(t, func(t *testing.T, config machine.Config) {
		config.MemoryBytes = 1 << 20
		d := newBoard(t, config).open(0)
		mem := keep(t, testutil.Must(d.CreateMemory(me, backend.MemorySpec{Size: 4097})))
		size := len(mem.Bytes())
		if size != mem.Size() || size < 8192 || size%4096 != 0 || slices.Max(mem.Bytes()) != 0 {
			t.Errorf("got %d bytes, the largest %d", size, slices.Max(mem.Bytes()))
		}
		if free, total, err := d.AvailableMemory(me); err != nil || total != 1<<20 || free != total-int64(size) {
			t.Errorf("%d of %d bytes are free: %v", free, total, err)
		}
		wantError(t, second(d.CreateMemory(me, backend.MemorySpec{})), errs.BadParameter, "size is 0")
		wantError(t, second(d.CreateMemory(me, backend.MemorySpec{Size: 1, Placement: 3})), errs.BadParameter, "placement is 3")
		// Past 32 bits, a size cut short would fit.
		for _, size := range []int{1 << 20, 1<<32 + 4096, 1<<63 - 1} {
			wantError(t, second(d.CreateMemory(me, backend.MemorySpec{Size: size})), errs.InsufficientMemory)
		}
	})
}

func TestCachedMemoryNeedsCoherence(t *testing.T) {
	d := newBoard(t, machine.Config{}).without(abi.FLAGS_SUPPORT_IO_COHERENCE).open(0)
	wantError(t, second(d.CreateMemory(me, backend.MemorySpec{Size: 1})), errs.NotSupported, "coherence")
}

func TestSharing(t *testing.T) {
	forEveryRelease(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		d := b.open(0)
		mem := keep(t, testutil.Must(d.CreateMemory(me, backend.MemorySpec{Size: 1})))
		sharing := testutil.Must(d.Sharing())
		writable, readOnly := b.own(testutil.Must(sharing.Export(me, mem, false))), b.own(testutil.Must(sharing.Export(me, mem, true)))

		twin := keep(t, testutil.Must(sharing.Import(me, writable, false)))
		twin.Bytes()[5] = 42
		reader := keep(t, testutil.Must(sharing.Import(me, readOnly, true)))
		if mem.Bytes()[5] != 42 || reader.Bytes()[5] != 42 || twin.ID() != mem.ID() {
			t.Error("the imports do not share the allocation")
		}
		if other := keep(t, testutil.Must(d.CreateMemory(me, backend.MemorySpec{Size: 1}))); other.ID() == mem.ID() {
			t.Error("two allocations have one ID")
		}
		wantError(t, second(sharing.Import(me, readOnly, false)), errs.BadParameter, "read-only")
		wantError(t, second(sharing.Export(me, reader, false)), errs.BadParameter, "read-only")
		wantError(t, second(sharing.Import(me, b.own(testutil.Must(sharing.Export(me, twin, true))), false)), errs.BadParameter, "read-only")

		camera := keep(t, testutil.Must(sharing.Import(me, b.own(testutil.Must(b.kernel.CreateDMABuf(1<<16))), false)))
		if len(camera.Bytes()) != 1<<16 {
			t.Errorf("the camera's buffer has %d bytes", len(camera.Bytes()))
		}
		wantError(t, second(sharing.Export(me, camera, true)), errs.NotSupported, "nvmap's own")
		b.duplicatesStayWritable = true
		wantError(t, second(sharing.Export(me, twin, true)), errs.NotSupported, "nvmap's own")

		file := testutil.Must(os.Open(os.DevNull))
		defer func() { check(t, file.Close()) }()
		for fd, why := range map[int]string{int(file.Fd()): "not a dma-buf", -1: "must be from 0", 1 << 32: "must be from 0", 1 << 19: "not open"} {
			wantError(t, second(sharing.Import(me, fd, false)), errs.BadParameter, why)
		}
		b.fail["mmap"] = syscall.EPERM
		wantError(t, second(sharing.Import(me, writable, false)), errs.BadParameter, "cannot map")
	})
}

// own closes a descriptor when the test ends.
func (b *board) own(fd int) int {
	b.t.Cleanup(func() { check(b.t, b.Close(fd)) })
	return fd
}

func TestMappings(t *testing.T) {
	forEveryRelease(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		d := b.open(0)
		space := keep(t, testutil.Must(d.CreateAddressSpace(me)))
		mem := testutil.Must(d.CreateMemory(me, backend.MemorySpec{Size: 1 << 20}))
		var addresses []uint64
		for _, spec := range []backend.MapSpec{{}, {}, {ReadOnly: true}, {GPUCached: true}} {
			addresses = append(addresses, testutil.Must(space.Map(me, mem, spec)))
		}
		if addresses[2] == addresses[0] || addresses[3] == addresses[0] || slices.Max(addresses)+1<<20 > backend.LocalWindow {
			t.Errorf("the addresses are %#x", addresses)
		}
		for _, address := range addresses {
			check(t, space.Unmap(me, address))
		}
		check(t, mem.Close(me))
		if usage := b.kernel.Usage(); usage.GPUMappings != 0 || usage.MemoryBytes != 0 {
			t.Errorf("after unmapping: %+v", usage)
		}
	})
}

func TestExposedMemoryStaysReserved(t *testing.T) {
	b := newBoard(t, machine.Config{})
	mem := testutil.Must(b.open(0).CreateMemory(me, backend.MemorySpec{Size: 1}))
	stale, mappings := mem.Bytes(), b.kernel.Usage().Mappings
	mem.Expose()
	check(t, mem.Close(me))
	if usage := b.kernel.Usage(); usage.Mappings != mappings-1 || usage.MemoryBytes != 0 {
		t.Errorf("after Close: %+v", usage)
	}
	wantRevoked(t, stale)
}

// wantRevoked requires that a touch of the pages faults, and that their addresses are still taken.
func wantRevoked(t *testing.T, stale []byte) {
	t.Helper()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() == nil || unix.Msync(stale, unix.MS_ASYNC) != nil {
			t.Error("the stale slice can be written, or its addresses are free")
		}
	}()
	stale[0] = 1
}

func TestAViewIsRevokedPageByPage(t *testing.T) {
	page := os.Getpagesize()
	mem := keep(t, testutil.Must(newBoard(t, machine.Config{}).open(0).CreateMemory(me, backend.MemorySpec{Size: 2 * page})))
	view := testutil.Must(mem.MapView(me))
	check(t, mem.Revoke(me, view[:page]))
	wantRevoked(t, view[:page])
	view[page] = 7
	check(t, mem.Revoke(me, view[page:]))
	if mem.Bytes()[0] != 0 || mem.Bytes()[page] != 7 {
		t.Error("the view was not of the same memory")
	}
}

func TestGPUOnlyMemoryHasNoMapping(t *testing.T) {
	b := newBoard(t, machine.Config{}).without(abi.FLAGS_SUPPORT_IO_COHERENCE)
	d := b.open(0)
	mappings := b.kernel.Usage().Mappings
	mem := keep(t, testutil.Must(d.CreateMemory(me, backend.MemorySpec{Size: 1 << 20, Placement: backend.GPUOnly})))
	if mem.Bytes() != nil || mem.Size() != 1<<20 || b.kernel.Usage().Mappings != mappings {
		t.Errorf("%d bytes have a mapping of %d", mem.Size(), len(mem.Bytes()))
	}
	mem.Expose()
	wantError(t, second(mem.MapView(me)), errs.BadParameter, "GPUOnly")
	space := keep(t, testutil.Must(d.CreateAddressSpace(me)))
	check(t, space.Unmap(me, testutil.Must(space.Map(me, mem, backend.MapSpec{GPUCached: true}))))
}

func TestReadOnlyImportsHaveOneKnownID(t *testing.T) {
	forEveryRelease(t, func(t *testing.T, config machine.Config) {
		b := newBoard(t, config)
		d := b.open(0)
		sharing := testutil.Must(d.Sharing())
		mem := keep(t, testutil.Must(d.CreateMemory(me, backend.MemorySpec{Size: 1})))
		twin := keep(t, testutil.Must(sharing.Import(me, b.own(testutil.Must(sharing.Export(me, mem, false))), false)))
		id := testutil.Must(sharing.ReadOnlyID(me, mem))
		if id == mem.ID() {
			t.Fatal("the read-only dma-buf has the writable one's ID")
		}
		// Each round leaves no holder of the read-only dma-buf but mem.
		for _, exporter := range []backend.Memory{mem, twin, mem} {
			fd := testutil.Must(sharing.Export(me, exporter, true))
			reader := testutil.Must(sharing.Import(me, fd, true))
			if reader.ID() != id || testutil.Must(sharing.ReadOnlyID(me, reader)) != id || testutil.Must(sharing.ReadOnlyID(me, mem)) != id {
				t.Errorf("the import has ID %#x, want %#x", reader.ID(), id)
			}
			check(t, errors.Join(reader.Close(me), sharing.CloseExport(me, fd)))
		}
		camera := keep(t, testutil.Must(sharing.Import(me, b.own(testutil.Must(b.kernel.CreateDMABuf(1))), false)))
		if testutil.Must(sharing.ReadOnlyID(me, camera)) != camera.ID() {
			t.Error("a foreign dma-buf has a second ID")
		}
	})
}

func TestAReadOnlyImportIsAlwaysMappedReadOnly(t *testing.T) {
	b := newBoard(t, machine.Config{})
	d := b.open(0)
	sharing, space := testutil.Must(d.Sharing()), keep(t, testutil.Must(d.CreateAddressSpace(me)))
	fd := b.own(testutil.Must(sharing.Export(me, keep(t, testutil.Must(d.CreateMemory(me, backend.MemorySpec{Size: 1}))), false)))
	var access uint32
	tamper(b, abi.MapBuffer, func(args *abi.MapBufferArgs) { access = args.Flags >> abi.MAP_BUFFER_FLAGS_ACCESS_BITMASK_OFFSET & 3 })
	for _, readOnly := range []bool{true, false} {
		imported := keep(t, testutil.Must(sharing.Import(me, fd, readOnly)))
		check(t, space.Unmap(me, testutil.Must(space.Map(me, imported, backend.MapSpec{}))))
		if (access == abi.MAP_BUFFER_ACCESS_READ_ONLY) != readOnly {
			t.Errorf("with ReadOnly %v the GPU's access is %d", readOnly, access)
		}
	}
}
