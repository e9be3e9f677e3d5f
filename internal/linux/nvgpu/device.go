package nvgpu

import (
	"math"
	"syscall"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

const (
	pageBytes = 4096

	// Every supported GPU has two SMs in a TPC. The kernel does not say.
	smsPerTPC = 2
	// maxUnits is more GPCs, TPCs, SMs or warps than any GPU has.
	maxUnits = 1024
)

// device is an open GPU. Between start and Close, only scratch changes.
type device struct {
	gate   *linux.Gate
	node   *gpuNode
	ledger *ledger
	kept   *linux.KeptAccess
	health *linux.Health

	control, nvmap, fenceNode linux.File
	release                   *abi.Release
	traits                    abi.Characteristics
	info                      backend.DeviceInfo
	doorbellPage              []byte // nil without user-mode submit

	scratch scratchPool
	manager backend.Manager // nil in the safety build

	sharing sharing // kept here, so that Sharing allocates nothing
}

// start opens the device's nodes. If it fails, Close frees what it has opened.
func (d *device) start(caller backend.Caller) error {
	err := d.node.openControl(d.gate, &d.control)
	if err != nil {
		return err
	}
	d.release, d.traits, err = identify(d.gate, &d.control)
	if err != nil {
		return err
	}
	if err := d.describe(); err != nil {
		return err
	}
	if err := d.gate.OpenNode(&d.nvmap, nvmapNode, nvmapAccess); err != nil {
		return err
	}
	if err := d.gate.OpenNode(&d.fenceNode, d.release.FenceNode, sys.ReadWrite); err != nil {
		return err
	}
	if !tags.Safety {
		d.manager = &manager{device: d}
	}
	d.scratch.put(caller, new(scratch))
	return d.mapDoorbell()
}

// describe fills in info. The library sizes memory by these numbers, so they are
// checked for sense first.
func (d *device) describe() error {
	var live abi.NumVSMsArgs
	if err := d.gate.Ioctl(&d.control, abi.NumVSMs, ioctl.BytesOf(&live)); err != nil {
		return err
	}
	traits := &d.traits
	for _, count := range [...]uint32{traits.NumGPC, traits.NumTPCPerGPC, traits.SMArchWarpCount, live.NumVSMs} {
		if count == 0 || count > maxUnits {
			return linux.Nonsense(
				"the GPU reports %d GPCs of %d TPCs, %d SMs and %d warps an SM; each must be from 1 to %d",
				traits.NumGPC, traits.NumTPCPerGPC, live.NumVSMs, traits.SMArchWarpCount, maxUnits)
		}
	}
	major, minor := uint8(traits.SMArchSMVersion>>8), uint8(traits.SMArchSMVersion)
	d.info = backend.DeviceInfo{
		Name:         d.node.Name(),
		Chip:         chipName(traits),
		ABI:          d.release.Name,
		Integrated:   d.node.pci == "",
		HostClass:    traits.GPFIFOClass,
		CopyClass:    traits.DMACopyClass,
		ComputeClass: traits.ComputeClass,
		SMVersion:    10*int(major) + int(minor),
		SMs:          int(live.NumVSMs),
		TPCs:         int(traits.NumGPC * traits.NumTPCPerGPC),
		SMsPerTPC:    smsPerTPC,
		// The kernel counts the warps of a TPC: 96 on Orin, whose SM holds 48.
		WarpsPerSM: int(traits.SMArchWarpCount) / smsPerTPC,
		L2Bytes:    int(traits.L2CacheSize),
		MaxHz:      traits.MaxFreq,
	}
	if d.info.SMs > d.info.TPCs*smsPerTPC || traits.L2CacheSize > math.MaxInt32 {
		return linux.Nonsense("the GPU reports %d SMs in %d TPCs, and %d bytes of L2",
			d.info.SMs, d.info.TPCs, traits.L2CacheSize)
	}
	return nil
}

// mapDoorbell maps the doorbell once for all channels, because the kernel refuses
// a second mapping of one open file.
func (d *device) mapDoorbell() error {
	if !d.supports(abi.FLAGS_SUPPORT_USERMODE_SUBMIT) {
		return nil
	}
	page, err := d.gate.Mmap(&d.control, pageBytes, sys.ReadWrite)
	if linux.IsErrno(err, syscall.ENOSYS) {
		return nil // There is no doorbell after all, so the kernel submits.
	}
	if err != nil {
		return err
	}
	d.doorbellPage = page
	d.info.UserModeSubmit = true
	return nil
}

func (d *device) supports(flags uint64) bool { return d.traits.Flags&flags == flags }

// needSyncpoints refuses a GPU whose commands cannot reach syncpoints.
func (d *device) needSyncpoints() error {
	if d.supports(abi.FLAGS_SUPPORT_USER_SYNCPOINT | abi.FLAGS_SUPPORT_SYNCPOINT_ADDRESS) {
		return nil
	}
	return errs.New(errs.NotSupported, "%s has no user syncpoints, so it can be managed but cannot run work", d.info.Name)
}

func (d *device) Info() backend.DeviceInfo { return d.info }

func (d *device) Manage() backend.Manager { return d.manager }

func (d *device) Sharing() (backend.Sharing, error) { return &d.sharing, nil }

func (d *device) Fences() (backend.Fences, error) {
	if err := d.needSyncpoints(); err != nil {
		return nil, err
	}
	return &fences{}, nil
}

func (d *device) AvailableMemory(backend.Caller) (free, total int64, err error) {
	args := abi.QueryHeapArgs{HeapMask: abi.HEAP_IOVMM}
	if err := d.gate.Ioctl(&d.nvmap, d.release.QueryHeapParams, ioctl.BytesOf(&args)); err != nil {
		return 0, 0, err
	}
	if args.Total > math.MaxInt64 || args.Free > args.Total {
		return 0, 0, linux.Nonsense("nvmap reports %d bytes free out of %d", args.Free, args.Total)
	}
	return int64(args.Free), int64(args.Total), nil
}

func (d *device) FlushL2(caller backend.Caller) error {
	const flush, invalidate = 1, 2
	s := d.scratch.get(caller)
	defer d.scratch.put(caller, s)
	s.flush = abi.FlushL2Args{L2Flush: flush | invalidate}
	return d.gate.IoctlInPlace(&d.control, abi.FlushL2, ioctl.PointerTo(&s.flush))
}

func (d *device) Close(backend.Caller) error {
	page := d.doorbellPage
	d.doorbellPage = nil
	return errs.First(d.gate.Munmap(page), d.gate.Close(&d.fenceNode), d.gate.Close(&d.control), d.gate.Close(&d.nvmap))
}
