// Package abi holds the ioctl numbers, argument structs and constants of the
// nvgpu, nvmap and host1x drivers in Jetson Linux 35, 36 and 39, for 64-bit
// processes. It touches nothing.
//
// Constants keep their C names, less the prefix that their group gives. A
// struct's comment starts with its C name, and padding is a visible field.
// Where a later release only appended fields, one struct serves every release,
// because the kernel copies as many bytes as the ioctl number says.
//
// Everything else that differs between releases is a field of [Release]. The
// driver reads those fields, and never asks which release it has.
package abi

import "github.com/nvrm-go/nvrm/internal/linux/ioctl"

// Release is one ABI of the kernel driver.
type Release struct {
	Name string
	// Versions are the versions of Jetson Linux that have this ABI.
	Versions string

	// CharacteristicsSize tells the releases apart.
	CharacteristicsSize uint64
	// ReadCharacteristics converts the release's own struct, as the kernel has written it.
	ReadCharacteristics func(raw []byte) Characteristics
	// OlderLayout names earlier versions, if there are any, whose
	// characteristics have the same size but whose fields lie elsewhere.
	OlderLayout string

	OpenTSG, SetupBind, Alloc, QueryHeapParams ioctl.Request
	// MapFlags must be set in every MAP_BUFFER_EX.
	MapFlags uint32
	// CreatesSubcontexts says that the kernel hands out subcontext ids. Otherwise
	// the caller picks one, and a TSG works in a single address space.
	CreatesSubcontexts bool

	// FenceNode is the device that takes the three requests below.
	FenceNode string
	// CreateFence makes a sync_file. It takes SyncFenceCreateArgs if
	// FenceTakesList is set, and CreateFenceArgs otherwise.
	CreateFence    ioctl.Request
	FenceTakesList bool
	// ExtractFence lists the syncpoints and thresholds of a sync_file.
	ExtractFence ioctl.Request
	// WaitSyncpoint sleeps without a sync_file. It is zero if there is no such request.
	WaitSyncpoint ioctl.Request
	// RecoveryStep is how far the kernel advances a channel's user syncpoint
	// each time that it recovers or unbinds the channel.
	RecoveryStep uint64
}

// Releases lists the supported releases, oldest first.
var Releases = [...]*Release{&R35, &R36, &R39}

// R35 is Jetson Linux 35.4 and later.
var R35 = Release{
	Name:                "r35",
	Versions:            "35.4 to 35.6",
	CharacteristicsSize: 312,
	ReadCharacteristics: readCharacteristicsR35,
	OlderLayout:         "35.1 to 35.3",
	OpenTSG:             ioctl.Request{Number: 0xc0084709, Name: "NVGPU_GPU_IOCTL_OPEN_TSG"},
	SetupBind:           ioctl.Request{Number: 0xc0504880, Name: "NVGPU_IOCTL_CHANNEL_SETUP_BIND"},
	Alloc:               ioctl.Request{Number: 0x40104e03, Name: "NVMAP_IOC_ALLOC"},
	QueryHeapParams:     ioctl.Request{Number: 0x80284e69, Name: "NVMAP_IOC_QUERY_HEAP_PARAMS"},
	MapFlags:            MAP_BUFFER_FLAGS_DIRECT_KIND_CTRL,
	FenceNode:           "/dev/nvhost-ctrl",
	CreateFence:         SyncFenceCreate,
	FenceTakesList:      true,
	ExtractFence:        SyncFileExtract,
	WaitSyncpoint:       SyncptWait,
	RecoveryStep:        0x10000,
}

// R36 is Jetson Linux 36.
var R36 = Release{
	Name:                "r36",
	Versions:            "36",
	CharacteristicsSize: 328,
	ReadCharacteristics: readCharacteristics,
	OpenTSG:             ioctl.Request{Number: 0xc0184709, Name: "NVGPU_GPU_IOCTL_OPEN_TSG"},
	SetupBind:           ioctl.Request{Number: 0xc0684880, Name: "NVGPU_IOCTL_CHANNEL_SETUP_BIND"},
	Alloc:               ioctl.Request{Number: 0x40144e03, Name: "NVMAP_IOC_ALLOC"},
	QueryHeapParams:     ioctl.Request{Number: 0x80304e69, Name: "NVMAP_IOC_QUERY_HEAP_PARAMS"},
	CreatesSubcontexts:  true,
	FenceNode:           "/dev/host1x-fence",
	CreateFence:         CreateFence,
	ExtractFence:        FenceExtract,
	RecoveryStep:        1000,
}

// R39 is Jetson Linux 39. Its structs come from headers of 2025 that are taken to
// be this release's. Its fence node and its RecoveryStep are assumed to be R36's.
var R39 = func() Release {
	r := R36
	r.Name, r.Versions = "r39", "39"
	r.CharacteristicsSize, r.ReadCharacteristics = 336, readCharacteristicsR39
	r.Alloc.Number = 0x40204e03
	return r
}()

// CharacteristicsSizeR32 identifies release 32, so that it can be refused by name.
const CharacteristicsSizeR32 = 256

func readCharacteristics(raw []byte) (c Characteristics) {
	copy(ioctl.BytesOf(&c), raw)
	return c
}

func readCharacteristicsR35(raw []byte) Characteristics {
	var c CharacteristicsR35
	copy(ioctl.BytesOf(&c), raw)
	return c.convert()
}

func readCharacteristicsR39(raw []byte) Characteristics {
	var c CharacteristicsR39
	copy(ioctl.BytesOf(&c), raw)
	return c.convert()
}
