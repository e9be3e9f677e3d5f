package nvrmgpu

import (
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/handle"
)

// DefaultDevice is the index that stands for the configured default GPU, or
// else the first one listed.
const DefaultDevice = core.DefaultDevice

// Device is an open GPU. Objects of two Devices do not mix, even on one GPU.
//
//nvrm:close safety Close closes the device, after everything made from it, and withdraws its
//nvrm:close clock requests.
type Device handle.Ref[core.Device]

// DeviceOpenAttr holds the attributes of [Lib.OpenDevice].
type DeviceOpenAttr struct {
	// KernelSubmit makes every submission a system call. By default that is
	// only the fallback for a kernel without user-mode submit.
	KernelSubmit bool
}

// OpenDevice opens the GPU with an index from [Lib.ListDevices], or
// [DefaultDevice]. With no GPU it returns [ErrDeviceNotFound]. An index that is
// not listed matches both that and [ErrBadParameter].
//
//nvrm:call Lib.OpenDevice subset=safety modes=init
func openDevice(call *entry.Call, l *core.Lib, index int, attr *DeviceOpenAttr) (*Device, error) {
	ref, err := core.Handle(l.OpenDevice(call, index, core.Defaults(attr).KernelSubmit))
	return (*Device)(ref), err
}

// DeviceInfo describes a GPU. It does not change while the device is open.
type DeviceInfo struct {
	Name       string // as in [DeviceListEntry]
	Chip       string // such as "ga10b"
	ABI        string // of the kernel driver: nvgpu's "r35", "r36" or "r39", or OpenRM's "580", "590" or "595"
	Integrated bool

	// SMVersion is the architecture of its code: 87 for nvcc -arch=sm_87.
	SMVersion int
	// SMCount is the number of SMs that the power mode leaves on.
	SMCount int
	L2Bytes int
	// MaxSharedBytes is the most shared memory that a block can have.
	MaxSharedBytes int

	// The class numbers, which say what commands a [Channel] takes.
	HostClass, CopyClass, ComputeClass uint32
	// UserModeSubmit says that a submission makes no system call.
	UserModeSubmit bool

	// VideoMemoryBytes is the size of the GPU's own memory, which holds GPUOnly
	// buffers, arrays, code and stacks. It is 0 if those are in system memory.
	VideoMemoryBytes int64
	Supports         Capabilities
}

// Capabilities says what a GPU's kernel driver can do. A call that needs what it
// lacks gives [ErrNotSupported], with the reason. Under nvgpu, a Jetson has them all.
type Capabilities struct {
	// WaitFence is waiting for a sync_file, and ExportFence is making one.
	WaitFence, ExportFence bool
	// Export is making a dma-buf of memory that the CPU maps, and sharing a Dedicated
	// buffer between contexts. Importing a dma-buf and exporting a GPUOnly buffer always work.
	Export bool
	// ExportReadOnly is making a dma-buf that its receiver cannot write.
	ExportReadOnly bool
	// Priority is any priority but [PriorityLow].
	Priority bool
	// KernelSubmit is the attribute of that name in [DeviceOpenAttr].
	KernelSubmit bool
	// Clocks is listing and setting clocks. [Device.ReadClock] does not need it.
	Clocks bool
	// GPUCached is the attribute of that name. It is a hint, so where the driver lacks
	// it the memory bypasses L2 and there is no error.
	GPUCached bool
}

// Info describes the GPU.
//
//nvrm:call Device.Info subset=safety modes=all
func deviceInfo(_ *entry.Call, d *core.Device) (DeviceInfo, error) {
	i := &d.Info
	_, noFences := d.Backend.Fences()
	return DeviceInfo{
		Name: i.Name, Chip: i.Chip, ABI: i.ABI, Integrated: i.Integrated,
		SMVersion: i.SMVersion, SMCount: i.SMs, L2Bytes: i.L2Bytes, MaxSharedBytes: d.Chip.MaxSharedBytes(),
		HostClass: i.HostClass, CopyClass: i.CopyClass, ComputeClass: i.ComputeClass,
		UserModeSubmit: i.UserModeSubmit, VideoMemoryBytes: i.VideoBytes,
		Supports: Capabilities{
			WaitFence: noFences == nil, ExportFence: noFences == nil && !i.Traits.Has(backend.NoFenceExport),
			Export: !i.Traits.Has(backend.NoSystemExport), ExportReadOnly: !i.Traits.Has(backend.NoReadOnlyExport),
			Priority: !i.Traits.Has(backend.NoInterleave), KernelSubmit: !i.Traits.Has(backend.NoKernelSubmit),
			Clocks: !i.Traits.Has(backend.NoClockControl), GPUCached: !i.Traits.Has(backend.CachesOnlyGPUOnly),
		},
	}, nil
}
