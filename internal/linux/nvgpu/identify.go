package nvgpu

import (
	"strconv"
	"strings"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
)

// identify tells the kernel's ABI by the size of the GPU's characteristics, and
// then reads them.
func identify(gate *linux.Gate, control *linux.File) (*abi.Release, abi.Characteristics, error) {
	var args abi.GetCharacteristicsArgs // With a size of 0 it only asks for the size.
	if err := gate.Ioctl(control, abi.GetCharacteristics, ioctl.BytesOf(&args)); err != nil {
		return nil, abi.Characteristics{}, err
	}
	release, err := releaseWithSize(args.GPUCharacteristicsBufSize)
	if err != nil {
		return nil, abi.Characteristics{}, err
	}
	raw := make([]byte, release.CharacteristicsSize)
	args.GPUCharacteristicsBufAddr = ioctl.PointerTo(&raw[0])
	if err := gate.Ioctl(control, abi.GetCharacteristics, ioctl.BytesOf(&args)); err != nil {
		return nil, abi.Characteristics{}, err
	}
	traits := release.ReadCharacteristics(raw)
	// In the older layout the name starts four bytes sooner, so only its last letter is read.
	if release.OlderLayout != "" && len(chipName(&traits)) == 1 {
		return nil, traits, unsupported("is from Jetson Linux " + release.OlderLayout + ", whose fields lie elsewhere")
	}
	return release, traits, nil
}

func releaseWithSize(size uint64) (*abi.Release, error) {
	var known []string
	for _, release := range abi.Releases {
		if release.CharacteristicsSize == size {
			return release, nil
		}
		known = append(known, strconv.FormatUint(release.CharacteristicsSize, 10)+" ("+release.Name+")")
	}
	if size == abi.CharacteristicsSizeR32 {
		return nil, unsupported("is from Jetson Linux 32 (r32)")
	}
	return nil, unsupported("has an unknown ABI: its characteristics take " + strconv.FormatUint(size, 10) +
		" bytes, not " + strings.Join(known, " or "))
}

func unsupported(problem string) error {
	var versions []string
	for _, release := range abi.Releases {
		versions = append(versions, release.Versions)
	}
	last := len(versions) - 1
	return errs.New(errs.NotSupported, "the kernel driver %s; only Jetson Linux %s and %s are supported",
		problem, strings.Join(versions[:last], ", "), versions[last])
}

func chipName(traits *abi.Characteristics) string {
	name, _, _ := strings.Cut(string(traits.Chipname[:]), "\x00")
	return name
}
