package nvgpu

import (
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
)

// manager serves clocks, sensors and events. It uses the ioctls that the device's
// flags offer, and sysfs for the rest. None of it is linked into a safety build.
type manager struct {
	device *device
	// found remembers each quantity's sensors, once there are any.
	found [backend.Load + 1]atomic.Pointer[[]sensor]
	// limit is the thermal limit of a GPU that has none of its own.
	limit linux.ThermalLimit
}

func (m *manager) Time(backend.Caller) (uint64, error) {
	var args abi.GPUTimeArgs
	err := m.control(abi.GetGPUTime, ioctl.BytesOf(&args))
	return args.GPUTimestamp, err
}

// control makes an ioctl on the control node.
func (m *manager) control(request ioctl.Request, args []byte) error {
	return m.device.gate.Ioctl(&m.device.control, request, args)
}

// query makes an ioctl that the device offers. EINVAL then means that there is
// no such value.
func (m *manager) query(request ioctl.Request, args []byte) (ok bool, err error) {
	err = m.control(request, args)
	if linux.IsErrno(err, syscall.EINVAL) {
		return false, nil
	}
	return err == nil, err
}

const devfreqClass = "/sys/class/devfreq"

// governsGPU judges a governor by its name, which in release 35 ends in the chip's.
func governsGPU(name, chip string) bool {
	return strings.HasSuffix(name, ".gpu") || strings.HasSuffix(name, "."+chip)
}

// findDevfreq returns the sysfs directory of an integrated GPU's frequency
// governor, or "" if there is none.
func (m *manager) findDevfreq() (string, error) {
	if !m.device.info.Integrated {
		return "", nil
	}
	names, err := m.device.gate.List(devfreqClass)
	for _, name := range names {
		if governsGPU(name, m.device.info.Chip) {
			return devfreqClass + "/" + name, nil
		}
	}
	return "", err
}
