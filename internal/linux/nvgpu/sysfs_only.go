package nvgpu

import (
	"path"
	"strings"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

// Readings is the part of a backend.Manager that sysfs can serve.
type Readings interface {
	ClockDomains(backend.Caller) ([]backend.ClockRange, error)
	ReadClock(backend.Caller, backend.ClockDomain, backend.ClockKind) (uint64, error)
	Sensors(backend.Caller, backend.Quantity) ([]backend.Sensor, error)
	ReadSensor(caller backend.Caller, quantity backend.Quantity, name string) (int64, bool, error)
}

// FindInSysfs finds the integrated GPU without opening any device node. Of its info,
// only Name, Chip and Integrated are set. Nothing needs closing. With no such GPU,
// the error is of kind errs.DeviceNotFound. It is no part of the safety subset.
func FindInSysfs(system sys.System) (backend.DeviceInfo, Readings, error) {
	// A device without traits offers no ioctl, so its manager turns to sysfs.
	d := &device{gate: linux.NewLoneGate(system), node: &gpuNode{}}
	governors, err := d.gate.Children(devfreqClass, "")
	if err != nil {
		return backend.DeviceInfo{}, nil, err
	}
	for _, governor := range governors {
		// A container may hide the device tree, but not what uevent quotes from it.
		description, err := d.gate.ReadText(governor + "/device/uevent")
		if err != nil && !linux.IsAbsent(err) {
			return backend.DeviceInfo{}, nil, err
		}
		_, rest, found := strings.Cut(description, "OF_COMPATIBLE_0=nvidia,")
		chip, _, _ := strings.Cut(rest, "\n")
		if found && governsGPU(path.Base(governor), chip) {
			d.info = backend.DeviceInfo{Name: "sysfs:" + governor, Chip: chip, Integrated: true}
			return d.info, &manager{device: d}, nil
		}
	}
	return backend.DeviceInfo{}, nil, errs.New(errs.DeviceNotFound, "there is no GPU under %s", devfreqClass)
}
