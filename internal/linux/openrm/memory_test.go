package openrm_test

import (
	"bytes"
	"syscall"
	"testing"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/kernels"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
	"github.com/nvrm-go/nvrm/internal/sim/openrm/rmapi"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
)

var gpuOnly = backend.MemorySpec{Size: 1, Placement: backend.GPUOnly}

func (b *board) context() *compute.Context {
	c := must(compute.Open(b.backend(), nil))
	b.t.Cleanup(func() { check(b.t, c.CloseAll()) })
	return c
}

func TestWhatGoesInVideoMemory(t *testing.T) {
	b := newBoard(t, card)
	c, watcher := b.context(), b.open()
	b.refuse["NV01_MEMORY_LOCAL_USER"] = rmapi.NV_ERR_INVALID_STATE
	wantError(t, second(c.OpenModule(kernels.Fatbin("saxpy"), nil)), errs.Resource, "NV01_MEMORY_LOCAL_USER")
	clear(b.refuse)
	b.refuse["NV_ESC_RM_MAP_MEMORY"] = rmapi.NV_ERR_INVALID_STATE // Only code needs a window.
	wantError(t, second(c.OpenModule(kernels.Fatbin("saxpy"), nil)), errs.Resource, "NV_ESC_RM_MAP_MEMORY")
	clear(b.refuse)
	must(c.OpenModule(kernels.Fatbin("saxpy"), nil))
	for what, create := range map[string]func() error{
		"a small buffer": func() error { return second(c.CreateBuffer(1, &compute.BufferAttr{GPUOnly: true})) },
		"a large buffer": func() error { return second(c.CreateBuffer(9<<20, &compute.BufferAttr{GPUOnly: true})) },
		"an array":       func() error { return second(c.CreateArray(compute.ArrayShape{Width: 1024, Height: 1024}, nil)) },
		"local memory": func() error {
			return second(c.OpenModule(kernels.Fatbin("saxpy"), &compute.ModuleAttr{ExtraStackBytes: 4096}))
		},
	} {
		before := b.kernel.Usage()
		free, _, _ := watcher.AvailableMemory(me)
		check(t, create())
		left, _, _ := watcher.AvailableMemory(me)
		if after := b.kernel.Usage(); left >= free || after.Mappings != before.Mappings {
			t.Errorf("%s took %d bytes of video memory, and the board from %+v to %+v", what, free-left, before, after)
		}
	}
}

func TestAReusedSlotOfVideoMemoryIsZeroed(t *testing.T) {
	c := newBoard(t, card).context()
	const size = 20001
	got, seen := make([]byte, size), map[uint64]bool{}
	for reused := 0; reused < 3; {
		buffer := must(c.CreateBuffer(size, &compute.BufferAttr{GPUOnly: true}))
		whole, address := compute.Region{Buffer: buffer}, must(buffer.Info()).Address
		check(t, c.Copy(t.Context(), &compute.Copy{Dst: compute.Region{Host: got}, Src: whole, WidthBytes: size}))
		if !bytes.Equal(got, make([]byte, size)) {
			t.Fatalf("the buffer at %#x is not zeroed", address)
		}
		check(t, c.Fill(t.Context(), &compute.Fill{Dst: whole, WidthBytes: size, Value: 0xFF}), buffer.Close())
		if seen[address] {
			reused++
		}
		seen[address] = true
	}
}

func TestAWriteReachesVideoMemoryThroughSeveralWindows(t *testing.T) {
	const total, offset, size = 10 << 20, 4096 + 8, 9<<20 + 3
	b := newBoard(t, card)
	d := b.open()
	video := keep(t, must(d.CreateMemory(me, backend.MemorySpec{Size: total, Placement: backend.GPUOnly})))
	source, want := keep(t, must(d.CreateMemory(me, backend.MemorySpec{Size: size}))), make([]byte, total)
	for i := range source.Bytes() {
		source.Bytes()[i] = byte(i%251 + 1)
	}
	write := video.(backend.VideoMemory).Write
	check(t, write(me, offset, size, source), write(me, 8192, 11, nil))
	copy(want[offset:offset+size], source.Bytes())
	clear(want[8192:][:11])

	// The simulator's dma-buf is a memory file, which the test can read behind its back.
	fd, got := must(must(d.Sharing()).Export(me, video, false)), make([]byte, total)
	if must(syscall.Pread(fd, got, 0)); !bytes.Equal(got, want) {
		t.Error("video memory holds other bytes")
	}
	check(t, b.Close(fd))
	wantError(t, write(me, 4, 8, nil), errs.BadParameter, "offset is 4")
	wantError(t, write(me, -8, 8, nil), errs.BadParameter, "offset is -8")
	wantError(t, write(me, 8, -1, nil), errs.BadParameter, "the size -1")
	wantError(t, write(me, 8, total-7, nil), errs.BadParameter, "the size 10485753", "within 10485760 bytes")
	wantError(t, write(me, 0, total, source), errs.BadParameter, "source")
	wantError(t, source.(backend.VideoMemory).Write(me, 0, 8, nil), errs.BadParameter, "not video")
	wantError(t, second(video.MapView(me)), errs.BadParameter, "GPUOnly")
	wantError(t, second(video.(backend.Mappable).OpenMapping(me)), errs.BadParameter, "GPUOnly")
}

func TestEveryNameOfMemoryShowsTheSameBytes(t *testing.T) {
	b := newBoard(t, thor)
	d := b.open()
	sharing, own := must(d.Sharing()), keep(t, must(d.CreateMemory(me, backend.MemorySpec{Size: 1})))
	own.Bytes()[0] = 42
	own.Expose()
	fd := must(sharing.Export(me, own, false))
	imported := keep(t, must(sharing.Import(me, fd, true)))
	check(t, sharing.CloseExport(me, fd), sharing.Access(me, imported, backend.KeepAccess), sharing.RenewAccess(me))
	if id := must(sharing.ReadOnlyID(me, own)); id != imported.ID() {
		t.Errorf("the IDs are %d and %d", id, imported.ID())
	}
	for _, m := range []backend.Memory{own, imported} {
		view, fd := must(m.MapView(me)), must(m.(backend.Mappable).OpenMapping(me))
		mapped := must(b.Mmap(fd, 1, sys.ReadOnly))
		if view[0] != 42 || mapped[0] != 42 || m.Bytes()[0] != 42 {
			t.Errorf("got %d, %d and %d", view[0], mapped[0], m.Bytes()[0])
		}
		check(t, m.Revoke(me, view), b.Munmap(mapped), b.Close(fd))
	}
	wantError(t, second(sharing.Export(me, own, true)), errs.NotSupported, "read-only")
	wantError(t, second(sharing.Export(me, imported, false)), errs.BadParameter, "read-only")
}

func TestWhatCannotBeShared(t *testing.T) {
	b := newBoard(t, card)
	d := b.open()
	sharing := must(d.Sharing())
	wantError(t, second(sharing.Export(me, keep(t, must(d.CreateMemory(me, backend.MemorySpec{Size: 1}))), false)), errs.NotSupported, "video memory")
	fd := must(sharing.Export(me, keep(t, must(d.CreateMemory(me, gpuOnly))), false))
	defer func() { check(t, b.Close(fd)) }()
	wantError(t, second(sharing.Import(me, fd, false)), errs.BadParameter, "cannot map")
	for size, words := range map[int64]string{0: "not a dma-buf", 1 << 32: "at most 4294967295"} {
		b.stat = func(info *sys.FileInfo) { info.Size = size }
		wantError(t, second(sharing.Import(me, fd, false)), errs.BadParameter, words)
	}
	b.stat, b.refuse["NV01_MEMORY_SYSTEM_OS_DESCRIPTOR"] = nil, rmapi.NV_ERR_OPERATING_SYSTEM
	wantError(t, second(sharing.Import(me, fd, false)), errs.BadParameter, "cannot reach")

	c := b.context()
	wantError(t, second(c.ImportShared(must(c.CreateBuffer(1, &compute.BufferAttr{Dedicated: true})), nil)), errs.NotSupported, "imported")
	wantError(t, second(c.CreateBuffer(1<<39, nil)), errs.InsufficientMemory, "available: ")
	wantError(t, second(c.CreateBuffer(1<<39, &compute.BufferAttr{GPUOnly: true})), errs.InsufficientMemory, "available in video memory")
}

func TestAMappingsAddressIsChecked(t *testing.T) {
	b := newBoard(t, card)
	d := b.open()
	space, m := keep(t, must(d.CreateAddressSpace(me))), keep(t, must(d.CreateMemory(me, gpuOnly)))
	address := must(space.Map(me, m, backend.MapSpec{ReadOnly: true}))
	check(t, space.Unmap(me, address))
	wantError(t, space.Unmap(me, address), errs.BadParameter, "nothing is mapped")
	for _, wrong := range []uint64{0, 0x1001, 1 << 40} {
		tamper(b, abi.MapMemoryDMA, func(args *abi.MapDMAArgs) { args.DmaOffset = wrong })
		wantError(t, second(space.Map(me, m, backend.MapSpec{})), errs.Hardware, "NV_ESC_RM_MAP_MEMORY_DMA")
	}
}

func TestSmallBuffersFillTheLastOfVideoMemory(t *testing.T) {
	config := card
	config.MemoryBytes = 32 << 20
	b := newBoard(t, config)
	c := b.context()
	var err error
	for err == nil {
		_, err = c.CreateBuffer(100<<10, &compute.BufferAttr{GPUOnly: true})
	}
	wantError(t, err, errs.InsufficientMemory, "in video memory")
	if free, _, _ := b.open().AvailableMemory(me); free > 128<<10 {
		t.Errorf("%d bytes are still free", free)
	}
}

func TestAWriteEndsAtTheFirstWindowThatFails(t *testing.T) {
	const size = 9 << 20
	b := newBoard(t, card)
	video := keep(t, must(b.open().CreateMemory(me, backend.MemorySpec{Size: size, Placement: backend.GPUOnly})))
	windows := 0
	tamper(b, abi.MapMemory, func(*abi.MapMemoryArgs) { windows++ })
	b.refuse[abi.MapMemory.Name] = rmapi.NV_ERR_NO_MEMORY
	if wantError(t, video.(backend.VideoMemory).Write(me, 0, size, nil), errs.InsufficientMemory, abi.MapMemory.Name); windows != 1 {
		t.Errorf("it asked for %d windows", windows)
	}
}

func TestMemoryThatMakesNoSenseIsRefused(t *testing.T) {
	d := newBoard(t, card).open()
	wantError(t, second(d.CreateMemory(me, backend.MemorySpec{})), errs.BadParameter, "size is 0")
	wantError(t, second(d.CreateMemory(me, backend.MemorySpec{Size: 1, Placement: -1})), errs.BadParameter, "placement is -1")
}

func TestTheGPUCannotWriteToAReadOnlyImport(t *testing.T) {
	b := newBoard(t, thor)
	l := b.lane()
	sharing := must(l.device.Sharing())
	fd := must(sharing.Export(me, l.spec.Ring, false))
	imported := keep(t, must(sharing.Import(me, fd, true)))
	check(t, sharing.CloseExport(me, fd))

	var flags uint32
	tamper(b, abi.MapMemoryDMA, func(args *abi.MapDMAArgs) { flags = args.Flags })
	if check(t, l.space.Unmap(me, must(l.space.Map(me, imported, backend.MapSpec{})))); flags&abi.NVOS46_FLAGS_ACCESS_READ_ONLY == 0 {
		t.Errorf("it is mapped with the flags %#x", flags)
	}
	asRing, asStatus := l.spec, l.spec
	asRing.Ring, asStatus.Status = imported, imported
	wantError(t, second(l.group.CreateChannel(me, l.space, asRing)), errs.BadParameter, "must be writable")
	wantError(t, second(l.group.CreateChannel(me, l.space, asStatus)), errs.BadParameter, "must be writable")
}

func TestAnExportThatGivesNoDescriptorIsAHardwareError(t *testing.T) {
	b := newBoard(t, card)
	d := b.open()
	var made int32
	tamper(b, abi.ExportDMABuf, func(args *abi.ExportArgs) { made, args.FD = args.FD, -1 })
	wantError(t, second(must(d.Sharing()).Export(me, keep(t, must(d.CreateMemory(me, gpuOnly))), false)), errs.Hardware, "descriptor -1")
	check(t, b.Close(int(made)))
}
