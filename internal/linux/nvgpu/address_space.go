package nvgpu

import (
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
)

// The kernel keeps its own mappings in the 4 GiB above an address space's end.
// Both ranges lie below the two windows, which therefore need no reservation,
// and below 2^40, which is all that a GPFIFO entry can name.
const (
	addressStart = 2 << 20
	kernelEnd    = min(backend.LocalWindow, backend.SharedWindow)
	addressEnd   = kernelEnd - 4<<30
)

type addressSpace struct {
	device *device
	file   linux.File
	// syncpoints is where the GPU reads every syncpoint. It is zero on a GPU that cannot.
	syncpoints abi.GetSyncROMapArgs
}

func (d *device) CreateAddressSpace(caller backend.Caller) (backend.AddressSpace, error) {
	args := abi.AllocASArgs{
		Flags:        abi.IOCTL_ALLOC_AS_FLAGS_UNIFIED_VA,
		VARangeStart: addressStart,
		VARangeEnd:   addressEnd,
	}
	if err := d.gate.Ioctl(&d.control, abi.AllocAS, ioctl.BytesOf(&args)); err != nil {
		return nil, err
	}
	space := &addressSpace{device: d}
	err := space.file.Adopt(args.ASFD, abi.AllocAS)
	if err == nil && d.supports(abi.FLAGS_SUPPORT_SYNCPOINT_ADDRESS) {
		err = space.mapSyncpoints()
	}
	if err != nil {
		return nil, errs.First(err, space.Close(caller))
	}
	return space, nil
}

func (s *addressSpace) mapSyncpoints() error {
	if err := s.device.gate.Ioctl(&s.file, abi.GetSyncROMap, ioctl.BytesOf(&s.syncpoints)); err != nil {
		return err
	}
	size := uint64(s.syncpoints.SyncSize) * uint64(s.syncpoints.NumSyncpoints)
	return checkRange(abi.GetSyncROMap, s.syncpoints.BaseGPUVA, size, kernelEnd)
}

// checkRange checks GPU addresses that the kernel has chosen.
func checkRange(from ioctl.Request, address, size, end uint64) error {
	if address%pageBytes != 0 || address < addressStart || address > end || size > end-address {
		return linux.Nonsense("%s gave %d bytes at GPU address %#x, which is no page from %#x to %#x",
			from.Name, size, address, addressStart, end)
	}
	return nil
}

// blockLinearKind returns the page kind of uncompressed block-linear memory.
// Turing numbered the kinds anew. That of pitch memory is 0 on every chip.
func blockLinearKind(smVersion int) int16 {
	const turing, genericMemory, generic16Bx2 = 75, 0x06, 0xfe
	if smVersion >= turing {
		return genericMemory
	}
	return generic16Bx2
}

func (s *addressSpace) Map(caller backend.Caller, mem backend.Memory, spec backend.MapSpec) (uint64, error) {
	m := mem.(*memory)
	args := abi.MapBufferArgs{
		Flags:     s.device.release.MapFlags,
		ComprKind: abi.NV_KIND_INVALID,
		DmabufFD:  uint32(m.dmabuf.FD()),
		PageSize:  pageBytes, // Release 39 asks for a valid one, and earlier releases ignore it.
	}
	if spec.BlockLinear {
		args.IncomprKind = blockLinearKind(s.device.info.SMVersion)
	}
	if spec.GPUCached {
		args.Flags |= abi.MAP_BUFFER_FLAGS_CACHEABLE
	}
	if spec.ReadOnly || m.dmabuf.ReadOnly {
		args.Flags |= abi.MAP_BUFFER_ACCESS_READ_ONLY << abi.MAP_BUFFER_FLAGS_ACCESS_BITMASK_OFFSET
	}
	if err := s.device.gate.Ioctl(&s.file, abi.MapBuffer, ioctl.BytesOf(&args)); err != nil {
		return 0, err
	}
	if err := checkRange(abi.MapBuffer, args.Offset, uint64(m.size), addressEnd); err != nil {
		return 0, errs.First(err, s.Unmap(caller, args.Offset))
	}
	return args.Offset, nil
}

func (s *addressSpace) Unmap(_ backend.Caller, address uint64) error {
	gate := s.device.gate
	err := gate.TryIoctl(&s.file, abi.UnmapBuffer, ioctl.BytesOf(&abi.UnmapBufferArgs{Offset: address}))
	return gate.FailedRelease(err, abi.UnmapBuffer.Name)
}

func (s *addressSpace) Close(backend.Caller) error { return s.device.gate.Close(&s.file) }
