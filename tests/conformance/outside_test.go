//go:build !nosim

package conformance_test

import (
	"context"
	"errors"
	"syscall"
	"testing"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
	"github.com/nvrm-go/nvrm/tests/internal/target"
)

// These tests work with devices that neither see the CPU's caches nor have syncpoints.

func closeLater(t *testing.T, fd int) int {
	t.Cleanup(func() { check(t, syscall.Close(fd)) })
	return fd
}

func sameText(t *testing.T, what string, got []byte, want string) {
	t.Helper()
	if string(got) != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func TestACamerasFrameIsNeverStale(t *testing.T) {
	t.Attr("verifies", "SR-82")
	const at = 70000
	for name, create := range map[string]func(*testing.T, *compute.Context, *sim.Board) (*compute.Buffer, int){
		"imported": func(t *testing.T, c *compute.Context, board *sim.Board) (*compute.Buffer, int) {
			fd := must(board.CreateDMABuf(2 * at))
			return must(c.ImportBuffer(fd, &compute.ImportAttr{ReadOnly: true})), fd
		},
		"exported after Bytes": func(t *testing.T, c *compute.Context, _ *sim.Board) (*compute.Buffer, int) {
			target.Need(t, target.Supports().Export)
			b := must(c.CreateBuffer(2*at, &compute.BufferAttr{Dedicated: true}))
			must(b.Bytes())
			return b, must(b.Export())
		},
		"shared": func(t *testing.T, c *compute.Context, board *sim.Board) (*compute.Buffer, int) {
			fd := must(board.CreateDMABuf(2 * at))
			return must(c.ImportShared(must(c.ImportBuffer(fd, nil)), nil)), fd
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig := target.New(t, nil)
			c, board := openOn(t, rig.Backend, nil), rig.Board
			frame, fd := create(t, c, board)
			closeLater(t, fd)
			s, kept := must(c.CreateStream(nil)), must(frame.Bytes())[at:][:3]

			check(t, board.WriteDMABuf(fd, at, []byte("one")))
			// The simulator holds a write back only from mappings of the dma-buf itself, and only if it made them.
			if rig.Server == nil && (name != "exported after Bytes" || !target.OpenRM()) {
				sameText(t, "before the library knows", kept, "\x00\x00\x00")
			}
			copied := must(c.CreateBuffer(2*at, nil))
			check(t, c.Copy(t.Context(), flat(copied, frame, 2*at)))
			sameText(t, "the GPU's copy", must(copied.Bytes())[at:][:3], "one")
			must(frame.Bytes())
			sameText(t, "after Bytes", kept, "one")

			arrive := gate(t, board, s)
			check(t, board.WriteDMABuf(fd, at, []byte("two")))
			arrive()
			check(t, s.Synchronize(t.Context()))
			sameText(t, "after a fence", kept, "two")

			if !safety.Enabled {
				arrive = gate(t, board, s)
				check(t, s.RunHost(func() { sameText(t, "in a host function", kept, "six") }))
				check(t, board.WriteDMABuf(fd, at, []byte("six")))
				arrive()
				check(t, s.Synchronize(t.Context()))
			}
		})
	}
}

func TestReadsAndWritesOfImportedMemoryAreBracketed(t *testing.T) {
	rig := target.New(t, nil)
	lib := must(nvrmgpu.Open(&nvrmgpu.LibOpenAttr{Backend: rig.Backend}))
	device := must(lib.OpenDevice(0, nil))
	fd := closeLater(t, must(rig.Board.CreateDMABuf(16)))
	mem := must(device.ImportMemory(fd, nil))
	defer func() { check(t, errors.Join(mem.Close(), device.Close(), lib.Close())) }()

	got := make([]byte, 4)
	check(t, rig.Board.WriteDMABuf(fd, 0, []byte("ab")))
	must(mem.WriteAt([]byte("c"), 2))
	check(t, rig.Board.WriteDMABuf(fd, 3, []byte("d")))
	must(mem.ReadAt(got, 0))
	sameText(t, "ReadAt", got, "abcd")
	check(t, rig.Board.WriteDMABuf(fd, 0, []byte("X")))
	sameText(t, "Bytes", must(mem.Bytes())[:4], "Xbcd")

	// The first of the two calls ends an access, or begins one.
	for after := range 2 {
		for _, call := range []func() error{
			func() error { return errorOf(mem.Bytes()) },
			func() error { return errorOf(mem.ReadAt(got, 0)) },
			func() error { return errorOf(mem.WriteAt(got, 0)) },
		} {
			rig.Board.Inject(failingSync(after))
			refused(t, call(), nvrmgpu.ErrResource, "DMA_BUF_IOCTL_SYNC")
		}
	}
	refused(t, rig.Board.WriteDMABuf(fd, -1, got), nvrmgpu.ErrBadParameter, "offsetBytes is -1")
	refused(t, rig.Board.WriteDMABuf(1<<20, 0, got), nvrmgpu.ErrBadParameter, "dma-buf")
}

func failingSync(after int) sim.Fault {
	return sim.Fault{Kind: sim.SystemCall, Call: "DMA_BUF_IOCTL_SYNC", Errno: syscall.EIO, After: after}
}

// The simulator cannot hold the CPU's writes back, so a failing ioctl shows that each hand-over makes one.
func TestEachHandOverPassesTheCPUsWritesOn(t *testing.T) {
	c, board := openBoard(t, nil)
	s, done := must(c.CreateStream(nil)), must(c.CreateEvent(nil))
	own := must(c.CreateBuffer(1, &compute.BufferAttr{Dedicated: true}))
	frame := must(c.ImportBuffer(closeLater(t, must(board.CreateDMABuf(1))), nil))

	injection := board.Inject(failingSync(0))
	must(own.Bytes())
	can := target.Supports()
	if can.Export {
		must(must(c.ImportShared(own, nil)).Bytes())
	}
	gate(t, board, s)()
	check(t, errors.Join(s.Record(done), s.Synchronize(t.Context())))
	if injection.Fired() {
		t.Fatal("memory that no other device has, or that the CPU leaves alone, was brought up to date")
	}
	refused(t, errorOf(frame.Bytes()), nvrmgpu.ErrResource)
	must(frame.Bytes())

	if can.ExportFence {
		board.Inject(failingSync(0))
		refused(t, errorOf(done.ExportFence()), nvrmgpu.ErrResource, "DMA_BUF_IOCTL_SYNC")
	}

	board.Inject(failingSync(0))
	gate(t, board, s)()
	refused(t, s.Synchronize(t.Context()), nvrmgpu.ErrResource, "DMA_BUF_IOCTL_SYNC")
	check(t, s.Synchronize(t.Context()))

	if can.Export {
		board.Inject(failingSync(0))
		refused(t, errorOf(own.Export()), nvrmgpu.ErrResource, "DMA_BUF_IOCTL_SYNC")
	}

	if !safety.Enabled {
		board.Inject(failingSync(0))
		check(t, s.RunHost(func() {}))
		err := s.Synchronize(t.Context())
		refused(t, err, nvrmgpu.ErrGPUFault, "may not have reached other devices")
		check(t, c.Recover(err))
	}

	board.Inject(failingSync(0))
	refused(t, frame.Close(), nvrmgpu.ErrResource, "DMA_BUF_IOCTL_SYNC")
}

// softwareGate is gate with a fence that is no syncpoint.
func softwareGate(t *testing.T, board *sim.Board, s *compute.Stream) (signal func(ok bool)) {
	fd, signal, err := board.CreateSoftwareFence()
	check(t, err)
	check(t, s.WaitFence(fd))
	check(t, syscall.Close(fd))
	return signal
}

func TestFencesThatAreNoSyncpointsHoldWorkInOrder(t *testing.T) {
	c, board := openBoard(t, nil)
	s, b := must(c.CreateStream(nil)), must(c.CreateBuffer(1, nil))
	var signals [3]func(bool)
	var events [3]*compute.Event
	for i := range events {
		events[i] = must(c.CreateEvent(nil))
	}
	before := board.Usage().Descriptors
	for i := range signals {
		signals[i] = softwareGate(t, board, s)
		check(t, errors.Join(s.Fill(fill(b, 1, byte(i+1))), s.Record(events[i])))
	}
	signals[2](true)
	signals[0](true)
	check(t, events[0].Synchronize(t.Context()))
	ctx, cancel := context.WithTimeout(t.Context(), brief)
	defer cancel()
	refused(t, events[1].Synchronize(ctx), nvrmgpu.ErrTimeout, "fence")
	signals[1](true)
	check(t, s.Synchronize(t.Context()))
	sameText(t, "the buffer", must(b.Bytes()), "\x03")
	if after := board.Usage().Descriptors; after > before+1 { // A resource manager may keep one to sleep on.
		t.Errorf("%d descriptors are open, and %d were before", after, before)
	}
}

func TestFailureTravelsWithAFenceThatIsNoSyncpoint(t *testing.T) {
	c, board := openBoard(t, nil)
	s := must(c.CreateStream(nil))
	for _, early := range []bool{false, true} {
		for _, ok := range []bool{false, true} {
			fd, signal, err := board.CreateSoftwareFence()
			check(t, err)
			if early {
				signal(ok)
			}
			check(t, errors.Join(s.WaitFence(fd), syscall.Close(fd)))
			signal(ok)
			if err = s.Synchronize(t.Context()); !ok {
				refused(t, err, nvrmgpu.ErrGPUFault, "error status")
			}
			check(t, c.Recover(err))
		}
	}
}

// The board reports a descriptor that is left behind as a leak.
func TestResetDropsAFenceThatIsNoSyncpoint(t *testing.T) {
	c, board := openBoard(t, nil)
	s := must(c.CreateStream(nil))
	old := softwareGate(t, board, s)
	softwareGate(t, board, s)
	check(t, errors.Join(c.Reset(), s.Acknowledge()))

	signal := softwareGate(t, board, s)
	old(true)
	ctx, cancel := context.WithTimeout(t.Context(), brief)
	defer cancel()
	refused(t, s.Synchronize(ctx), nvrmgpu.ErrTimeout)
	signal(true)
	check(t, s.Synchronize(t.Context()))
}

// The kernel gives equal mappings one address, so another address shows another page kind.
func TestABlockLinearMappingHasItsOwnKind(t *testing.T) {
	lib := must(nvrmgpu.Open(&nvrmgpu.LibOpenAttr{Backend: target.Backend(t)}))
	device := must(lib.OpenDevice(0, nil))
	mem, space := must(device.CreateMemory(1, nil)), must(device.CreateAddressSpace(nil))
	defer func() { check(t, errors.Join(space.Close(), mem.Close(), device.Close(), lib.Close())) }()
	var addresses [3]uint64
	for i := range addresses {
		mapping := must(space.CreateMapping(mem, &nvrmgpu.MappingAttr{BlockLinear: i == 2}))
		defer func() { check(t, mapping.Close()) }()
		addresses[i] = must(mapping.Info()).Address
	}
	if target.OpenRM() {
		return // Every mapping has an address of its own, and one page kind serves both layouts.
	}
	if addresses[0] != addresses[1] || addresses[1] == addresses[2] {
		t.Errorf("two pitch mappings and a block-linear one are at %#x", addresses)
	}
}
