package openrm

import (
	"math/bits"
	"strconv"
	"syscall"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

// maxUnits is more GPCs, TPCs, SMs or warps than any GPU has.
const maxUnits = 1024

// device is an open GPU.
type device struct {
	client
	card    *card
	options Options

	// These do not change between start and Close.
	node, interrupts linux.File
	info             backend.DeviceInfo
	userModeClass    ioctl.Request
	registers        window

	sleepers sleepers
	manager  backend.Manager // nil in the safety build
	// closeManager is nil in the safety build too.
	closeManager func() error

	sharing sharing // kept here, so that Sharing allocates nothing
}

func (c *card) newDevice(caller backend.Caller, gate *linux.Gate) *device {
	d := &device{card: c, options: c.driver.options}
	d.health = c.driver.known.Health(caller, c.node)
	d.gate, d.sharing.device = gate.ForGPU(d.isLost), d
	return d
}

// start opens the device. If it fails, Close frees what it has made.
func (d *device) start(caller backend.Caller) error {
	if err := d.connect(); err != nil {
		return err
	}
	if d.info.ComputeClass == 0 {
		return errs.New(errs.NotSupported, "%s has no compute class; a GPU that is split by MIG has none", d.card.Name())
	}
	for _, step := range [...]func() error{d.describeUnits, d.describeChip, d.mapRegisters, d.subscribe} {
		if err := step(); err != nil {
			return err
		}
	}
	if !tags.Safety {
		m := &manager{device: d}
		d.manager, d.closeManager = m, m.close
	}
	return d.probeInterleave(caller)
}

// connect makes the client with its device and subdevice, and chooses the classes.
func (d *device) connect() error {
	if err := d.gate.OpenNode(&d.control, controlNode, sys.ReadWrite); err != nil {
		return err
	}
	if err := d.openNode(&d.node); err != nil {
		return err
	}
	root := abi.AllocArgs{HClass: abi.Client.Number} // The kernel picks a client's handle.
	if err := d.call(&d.control, abi.Alloc, ioctl.BytesOf(&root), &root.Status, abi.Client); err != nil {
		return err
	}
	d.root = root.HObjectNew
	id := abi.IDInfo{GPUID: d.card.id}
	err := d.command(d.root, abi.GetIDInfo, ioctl.BytesOf(&id))
	if err == nil {
		d.device, err = d.alloc(d.root, abi.Device, ioctl.BytesOf(&abi.DeviceParams{DeviceID: id.DeviceInstance, HClientShare: d.root}))
	}
	if err == nil {
		d.subdevice, err = d.alloc(d.device, abi.Subdevice, ioctl.BytesOf(&abi.SubdeviceParams{SubDeviceID: id.SubDeviceInstance}))
	}
	if err != nil {
		return err
	}
	return d.chooseClasses()
}

// openNode opens the GPU's node, which starts the GPU, and lets the client be used through it.
func (d *device) openNode(f *linux.File) error {
	if err := d.gate.OpenNode(f, d.card.node, sys.ReadWrite); err != nil {
		return err
	}
	return d.gate.Ioctl(f, abi.RegisterFD, ioctl.BytesOf(&abi.RegisterFDArgs{CtlFD: int32(d.control.FD())}))
}

// chooseClasses takes the newest class of each engine. The low byte of a class says which
// engine it is for, and the high byte its generation.
func (d *device) chooseClasses() error {
	const host, copyEngine, compute, firstGeneration = 0x6F, 0xB5, 0xC0, 0xA000
	var list abi.ClassList
	if err := d.command(d.device, abi.GetClassList, ioctl.BytesOf(&list)); err != nil {
		return err
	}
	if int(list.NumClasses) > len(list.ClassList) {
		return linux.Nonsense("the GPU reports %d classes in room for %d", list.NumClasses, len(list.ClassList))
	}
	d.userModeClass = abi.TuringUserMode
	for _, class := range list.ClassList[:list.NumClasses] {
		switch engine := class & 0xFF; {
		case class == abi.HopperUserMode.Number:
			d.userModeClass = abi.HopperUserMode
		case class < firstGeneration:
		case engine == host:
			d.info.HostClass = max(d.info.HostClass, class)
		case engine == copyEngine:
			d.info.CopyClass = max(d.info.CopyClass, class)
		case engine == compute:
			d.info.ComputeClass = max(d.info.ComputeClass, class)
		}
	}
	return nil
}

// describeUnits counts the SMs. The library sizes memory by these numbers, so they are checked for sense.
func (d *device) describeUnits() error {
	list := [...]abi.Info{
		{Index: abi.NV2080_CTRL_GR_INFO_INDEX_SM_VERSION}, {Index: abi.NV2080_CTRL_GR_INFO_INDEX_MAX_WARPS_PER_SM},
		{Index: abi.NV2080_CTRL_GR_INFO_INDEX_LITTER_NUM_TPC_PER_GPC}, {Index: abi.NV2080_CTRL_GR_INFO_INDEX_LITTER_NUM_SM_PER_TPC},
	}
	query := abi.GRInfo{GRInfoListSize: uint32(len(list)), GRInfoList: ioctl.PointerTo(&list)}
	var gpcs abi.GPCMask
	err := d.commandInPlace(d.subdevice, abi.GetGRInfo, ioctl.BytesOf(&query))
	if err == nil {
		err = d.command(d.subdevice, abi.GetGPCMask, ioctl.BytesOf(&gpcs))
	}
	liveTPCs := 0
	for rest := gpcs.GPCMask; rest != 0 && err == nil; rest &= rest - 1 {
		tpcs := abi.TPCMask{GPCID: uint32(bits.TrailingZeros32(rest))}
		err = d.command(d.subdevice, abi.GetTPCMask, ioctl.BytesOf(&tpcs))
		liveTPCs += bits.OnesCount32(tpcs.TPCMask)
	}
	if err != nil {
		return err
	}
	version, i := list[0].Data, &d.info
	i.SMVersion, i.WarpsPerSM, i.SMsPerTPC = int(10*(version>>8)+version&0xFF), int(list[1].Data), int(list[3].Data)
	if version == abi.NV2080_CTRL_GR_INFO_SM_VERSION_10_01 {
		i.SMVersion = 110 // CUDA 13 gave Thor a new number.
	}
	i.TPCs, i.SMs = bits.OnesCount32(gpcs.GPCMask)*int(list[2].Data), liveTPCs*i.SMsPerTPC
	if min(i.SMs, i.WarpsPerSM) == 0 || max(i.SMs, i.WarpsPerSM, i.TPCs) > maxUnits || liveTPCs > i.TPCs {
		return linux.Nonsense("the GPU reports %d SMs in %d of %d TPCs, and %d warps an SM; each must be from 1 to %d",
			i.SMs, liveTPCs, i.TPCs, i.WarpsPerSM, maxUnits)
	}
	return nil
}

func (d *device) describeChip() error {
	var arch abi.ArchInfo
	if err := d.command(d.subdevice, abi.GetArchInfo, ioctl.BytesOf(&arch)); err != nil {
		return err
	}
	l2Bytes, heapKiB, err := d.memoryInfo(abi.NV2080_CTRL_FB_INFO_INDEX_L2CACHE_SIZE)
	i := &d.info
	i.Name, i.Chip, i.ABI = d.card.Name(), chipName(&arch), d.card.branch.Name
	i.L2Bytes, i.VideoBytes, i.Integrated, i.UserModeSubmit = int(l2Bytes), heapKiB<<10, heapKiB == 0, true
	i.Traits = backend.NoReadOnlyExport | backend.NoKernelSubmit | backend.NoFenceExport | backend.NoClockControl |
		backend.CachesOnlyGPUOnly | backend.NotifierAtStart
	if !i.Integrated {
		i.Traits |= backend.NoSystemExport
	}
	if d.options.CopyGroup {
		i.Traits |= backend.CopyOnly
	}
	return err
}

// chipName returns such as "gh100" or "gb10b".
func chipName(arch *abi.ArchInfo) string {
	family := "nv" + strconv.FormatUint(uint64(arch.Architecture>>4), 16)
	switch arch.Architecture {
	case abi.NV2080_CTRL_MC_ARCH_INFO_ARCHITECTURE_GA100:
		family = "ga10"
	case abi.NV2080_CTRL_MC_ARCH_INFO_ARCHITECTURE_GH100:
		family = "gh10"
	case abi.NV2080_CTRL_MC_ARCH_INFO_ARCHITECTURE_AD100:
		family = "ad10"
	case abi.NV2080_CTRL_MC_ARCH_INFO_ARCHITECTURE_GB100:
		family = "gb10"
	}
	return family + strconv.FormatUint(uint64(arch.Implementation), 16)
}

// memoryInfo returns one figure of the memory system, and the size of video memory.
func (d *device) memoryInfo(index uint32) (value, heapKiB int64, err error) {
	query := abi.FBInfo{FBInfoListSize: 2}
	query.FBInfoList[0].Index, query.FBInfoList[1].Index = index, abi.NV2080_CTRL_FB_INFO_INDEX_HEAP_SIZE
	err = d.command(d.subdevice, abi.GetFBInfo, ioctl.BytesOf(&query))
	return int64(query.FBInfoList[0].Data), int64(query.FBInfoList[1].Data), err
}

// mapRegisters maps the doorbell, once for all channels.
func (d *device) mapRegisters() error {
	var params []byte
	if d.userModeClass == abi.HopperUserMode {
		params = ioctl.BytesOf(&abi.UserModeParams{BBar1Mapping: 1})
	}
	registers, err := d.alloc(d.subdevice, d.userModeClass, params)
	if err != nil {
		return err
	}
	return d.mapForCPU(&d.registers, d.card.node, sys.ReadWrite,
		abi.MapMemoryArgs{HDevice: d.subdevice, HMemory: registers, Length: abi.NVC361_NV_USERMODE__SIZE})
}

// probeInterleave finds out whether the process may set a group's interleave, by trying it on an empty one.
func (d *device) probeInterleave(caller backend.Caller) error {
	space, err := d.newAddressSpace()
	if err != nil {
		return err
	}
	g := &group{device: d}
	if err = g.allocate(space); err == nil {
		// A sandbox that does not know the command may give EINVAL.
		if err = g.setInterleave(1); err != nil && (optional(err) == nil || linux.IsErrno(err, syscall.EINVAL)) {
			d.info.Traits, err = d.info.Traits|backend.NoInterleave, nil
		}
	}
	return errs.First(err, d.free(&g.handle), space.Close(caller))
}

func (d *device) Info() backend.DeviceInfo { return d.info }

func (d *device) Manage() backend.Manager { return d.manager }

func (d *device) Sharing() (backend.Sharing, error) { return &d.sharing, nil }

func (d *device) AvailableMemory(backend.Caller) (free, total int64, err error) {
	if d.info.Integrated {
		return d.gate.SystemMemory()
	}
	free, total, err = d.memoryInfo(abi.NV2080_CTRL_FB_INFO_INDEX_HEAP_FREE)
	if err == nil && free > total {
		err = linux.Nonsense("the GPU reports %d KiB free out of %d", free, total)
	}
	if err != nil {
		return 0, 0, err
	}
	return free << 10, total << 10, nil
}

// AvailableSystemMemory makes the device a backend.Card.
func (d *device) AvailableSystemMemory() (free, total int64, err error) { return d.gate.SystemMemory() }

// FlushL2 has nothing to do, since L2 holds no line that the CPU could see in memory.
func (d *device) FlushL2(backend.Caller) error { return d.gate.Err() }

func (d *device) Close(backend.Caller) (err error) {
	if !tags.Safety && d.closeManager != nil {
		err = d.closeManager()
	}
	// Closing the nodes frees the client too, but not while a child process shares them.
	root := d.root
	return errs.First(err, d.gate.Munmap(d.registers.bytes), d.free(&root), d.disconnect())
}

// disconnect closes the descriptors that keep the client alive.
func (d *device) disconnect() error {
	return errs.First(d.gate.Close(&d.interrupts), d.gate.Close(&d.node), d.gate.Close(&d.control))
}
