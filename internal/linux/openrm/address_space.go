package openrm

import (
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

// addressEnd keeps mappings below the two windows, and so below 2^40. The kernel picks
// addresses from the bottom up, so only a space that is nearly full comes there.
const addressEnd = min(backend.LocalWindow, backend.SharedWindow)

type addressSpace struct {
	device *device
	handle handle

	mu lockorder.Mappings
	// ranges holds the object that reserves each mapping's addresses. Freeing it unmaps.
	ranges map[uint64]handle
}

func (d *device) CreateAddressSpace(backend.Caller) (backend.AddressSpace, error) {
	s, err := d.newAddressSpace()
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (d *device) newAddressSpace() (*addressSpace, error) {
	h, err := d.alloc(d.device, abi.VASpace, ioctl.BytesOf(new(abi.VASpaceParams)))
	return &addressSpace{device: d, handle: h, ranges: map[uint64]handle{}}, err
}

// Map leaves spec.BlockLinear aside, since the kernel gives all memory the page kind that
// tiles need. It leaves spec.GPUCached aside too: how memory is cached was fixed with it.
func (s *addressSpace) Map(caller backend.Caller, mem backend.Memory, spec backend.MapSpec) (uint64, error) {
	d, m := s.device, mem.(*memory)
	align := max(m.align, bigPage)
	params := abi.MemoryParams{
		Owner: d.root, HVASpace: s.handle, Size: uint64(roundUp(m.size, align)), Alignment: uint64(align),
		Flags: abi.NVOS32_ALLOC_FLAGS_VIRTUAL | abi.NVOS32_ALLOC_FLAGS_MEMORY_HANDLE_PROVIDED | abi.NVOS32_ALLOC_FLAGS_IGNORE_BANK_PLACEMENT,
		Attr:  abi.NVOS32_ATTR_LOCATION_PCI | abi.NVOS32_ATTR_PHYSICALITY_NONCONTIGUOUS,
	}
	args := abi.MapDMAArgs{HClient: d.root, HDevice: d.device, HMemory: m.handle, Length: uint64(m.size)}
	if m.isVideo() {
		params.Flags |= abi.NVOS32_ALLOC_FLAGS_ALIGNMENT_FORCE
	} else {
		args.Flags = abi.NVOS46_FLAGS_CACHE_SNOOP_ENABLE
	}
	if d.info.Integrated && m.bytes != nil {
		args.Flags2 = abi.NVOS46_FLAGS2_GPU_CACHE_SNOOP_ENABLE // On a Thor it is this that makes a mapping coherent.
	}
	if spec.ReadOnly || m.dmabuf.ReadOnly {
		args.Flags |= abi.NVOS46_FLAGS_ACCESS_READ_ONLY
	}
	reserved, err := d.alloc(d.device, abi.VirtualMemory, ioctl.BytesOf(&params))
	if err != nil {
		return 0, err
	}
	args.HDma = reserved
	err = d.call(&d.control, abi.MapMemoryDMA, ioctl.BytesOf(&args), &args.Status, ioctl.Request{})
	address := args.DmaOffset
	if err == nil && (address == 0 || address%4096 != 0 || address > addressEnd-args.Length) {
		err = linux.Nonsense("%s gave %d bytes at GPU address %#x, which is no page from 0x1000 to %#x",
			abi.MapMemoryDMA.Name, m.size, address, addressEnd)
	}
	if err != nil {
		return 0, errs.First(err, d.free(&reserved))
	}
	s.mu.Lock(&caller.Held)
	defer s.mu.Unlock(&caller.Held)
	s.ranges[address] = reserved
	return address, nil
}

func (s *addressSpace) Unmap(caller backend.Caller, address uint64) error {
	s.mu.Lock(&caller.Held)
	reserved := s.ranges[address]
	delete(s.ranges, address)
	s.mu.Unlock(&caller.Held)
	if reserved == 0 {
		return errs.Bad("nothing is mapped at address %#x", address)
	}
	return s.device.free(&reserved)
}

// Close takes the remaining mappings with it, since the kernel frees what depends on the space.
func (s *addressSpace) Close(backend.Caller) error { return s.device.free(&s.handle) }
