package nvgpu

import (
	"slices"
	"strings"
	"syscall"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
)

const (
	thermalClass  = "/sys/class/thermal"
	powerMonitors = "/sys/bus/i2c/drivers/ina3221"

	// poweredOff is what the thermal zone of a GPU that is off reads, in millidegrees.
	poweredOff = -256_000
	fullLoad   = 1000
	// temperatureUnit is one degree in the ioctls' fixed-point form.
	temperatureUnit = 256
)

type sensor struct {
	backend.Sensor
	// read gives false when there is no reading at present.
	read func() (int64, bool, error)
}

func (m *manager) Sensors(_ backend.Caller, quantity backend.Quantity) ([]backend.Sensor, error) {
	sensors, err := m.sensors(quantity)
	return describe(sensors), err
}

func describe(sensors []sensor) (list []backend.Sensor) {
	for _, s := range sensors {
		list = append(list, s.Sensor)
	}
	return list
}

func (m *manager) ReadSensor(_ backend.Caller, quantity backend.Quantity, name string) (int64, bool, error) {
	sensors, err := m.sensors(quantity)
	if err != nil {
		return 0, false, err
	}
	i, err := linux.PickSensor(m.device.info.Name, quantity, describe(sensors), name)
	if err != nil {
		return 0, false, err
	}
	return sensors[i].read()
}

func (m *manager) sensors(quantity backend.Quantity) (sensors []sensor, err error) {
	if err := linux.CheckQuantity(quantity); err != nil {
		return nil, err
	}
	if found := m.found[quantity].Load(); found != nil {
		return *found, nil
	}
	switch own, offered := m.ioctlSensor(quantity); {
	case offered:
		sensors = []sensor{own}
	case quantity == backend.Load:
		sensors, err = m.findLoad()
	case !m.device.info.Integrated: // The board's zones and rails are not this GPU's.
	case quantity == backend.Temperature:
		sensors, err = m.findThermalZones()
	default:
		sensors, err = m.findRails(quantity)
	}
	if err != nil || len(sensors) == 0 {
		return nil, err
	}
	m.found[quantity].Store(&sensors)
	return sensors, nil
}

// ioctlSensor returns the sensor that the kernel driver reads, if it offers one.
func (m *manager) ioctlSensor(quantity backend.Quantity) (s sensor, offered bool) {
	switch quantity {
	case backend.Voltage:
		return sensor{backend.Sensor{Name: "core"}, m.readVoltage}, m.device.supports(abi.FLAGS_SUPPORT_GET_VOLTAGE)
	case backend.Current:
		return sensor{backend.Sensor{Name: "bus"}, m.readCurrent}, m.device.supports(abi.FLAGS_SUPPORT_GET_CURRENT)
	case backend.Power:
		return sensor{backend.Sensor{Name: "bus"}, m.readPower}, m.device.supports(abi.FLAGS_SUPPORT_GET_POWER)
	case backend.Temperature:
		offered = m.device.supports(abi.FLAGS_SUPPORT_GET_TEMPERATURE)
		return sensor{backend.Sensor{Name: "internal"}, m.readTemperature}, offered
	}
	return sensor{}, false
}

// readVoltage reads the core's voltage. The kernel gives that one whichever is asked for.
func (m *manager) readVoltage() (int64, bool, error) {
	args := abi.VoltageArgs{Which: abi.VOLTAGE_CORE}
	ok, err := m.query(abi.GetVoltage, ioctl.BytesOf(&args))
	return int64(args.Voltage), ok, err
}

func (m *manager) readCurrent() (int64, bool, error) {
	var args abi.CurrentArgs
	ok, err := m.query(abi.GetCurrent, ioctl.BytesOf(&args))
	return int64(args.Currnt) * 1000, ok, err
}

func (m *manager) readPower() (int64, bool, error) {
	var args abi.PowerArgs
	ok, err := m.query(abi.GetPower, ioctl.BytesOf(&args))
	return int64(args.Power) * 1000, ok, err
}

func (m *manager) readTemperature() (int64, bool, error) {
	var args abi.TemperatureArgs
	ok, err := m.query(abi.GetTemperature, ioctl.BytesOf(&args))
	millidegrees := int64(args.Temperature) * 1000 / temperatureUnit
	return millidegrees, ok && millidegrees > poweredOff, err
}

// readInput reads a sensor's file. The drivers give these errnos for a sensor
// that is powered off or disabled.
func (m *manager) readInput(path string) (int64, bool, error) {
	value, err := m.device.gate.ReadNumber(path, 32)
	if linux.IsErrno(err, syscall.EAGAIN, syscall.EINVAL, syscall.ENODATA, syscall.ENODEV, syscall.ENOENT) {
		return 0, false, nil
	}
	return value, err == nil, err
}

func (m *manager) findLoad() ([]sensor, error) {
	paths := []string{"/sys/bus/pci/devices/" + m.device.node.pci + "/load"}
	if m.device.info.Integrated {
		paths = []string{"/sys/devices/platform/gpu.0/load", "/sys/devices/gpu.0/load"}
		devfreq, err := m.findDevfreq()
		if err != nil {
			return nil, err
		}
		if devfreq != "" {
			paths = append(paths, devfreq+"/device/load")
		}
	}
	for _, path := range paths {
		switch _, exists, err := m.device.gate.Stat(path); {
		case err != nil:
			return nil, err
		case exists:
			read := func() (int64, bool, error) { return m.readLoad(path) }
			return []sensor{{backend.Sensor{Name: "gpu"}, read}}, nil
		}
	}
	return nil, nil
}

func (m *manager) readLoad(path string) (int64, bool, error) {
	load, ok, err := m.readInput(path)
	if load < 0 || load > fullLoad {
		return 0, false, linux.Nonsense("%s holds %d; it must be from 0 to %d", path, load, fullLoad)
	}
	return load, ok, err
}

// findThermalZones goes by name, because the zones' numbers differ between boards.
func (m *manager) findThermalZones() ([]sensor, error) {
	zones, err := m.device.gate.Children(thermalClass, "thermal_zone")
	for _, zone := range zones {
		name, err := m.device.gate.ReadText(zone + "/type")
		if err != nil && !linux.IsAbsent(err) {
			return nil, err
		}
		if strings.HasPrefix(strings.ToLower(name), "gpu") {
			return []sensor{{backend.Sensor{Name: name}, func() (int64, bool, error) {
				millidegrees, ok, err := m.readInput(zone + "/temp")
				return millidegrees, ok && millidegrees > poweredOff, err
			}}}, nil
		}
	}
	return nil, err
}

// findRails finds the power monitors' channels that have the GPU in their label.
func (m *manager) findRails(quantity backend.Quantity) ([]sensor, error) {
	chips, err := m.device.gate.Children(powerMonitors, "")
	if err != nil {
		return nil, err
	}
	var rails []sensor
	for _, chip := range chips {
		monitors, err := m.device.gate.Children(chip+"/hwmon", "hwmon")
		if err != nil {
			return nil, err
		}
		for _, monitor := range monitors {
			rails, err = m.appendRails(rails, monitor, quantity)
			if err != nil {
				return nil, err
			}
		}
	}
	return rails, nil
}

func (m *manager) appendRails(rails []sensor, monitor string, quantity backend.Quantity) ([]sensor, error) {
	for _, channel := range [...]string{"1", "2", "3"} {
		label, err := m.device.gate.ReadText(monitor + "/in" + channel + "_label")
		if err != nil && !linux.IsAbsent(err) {
			return nil, err
		}
		listed := slices.ContainsFunc(rails, func(s sensor) bool { return s.Name == label })
		if listed || !strings.Contains(label, "GPU") {
			continue
		}
		shared := strings.TrimPrefix(label, "VDD_") != "GPU"
		rails = append(rails, sensor{backend.Sensor{Name: label, Shared: shared}, func() (int64, bool, error) {
			return m.readRail(monitor+"/in"+channel+"_input", monitor+"/curr"+channel+"_input", quantity)
		}})
	}
	return rails, nil
}

// readRail reads files of millivolts and milliamperes, whose product is in microwatts.
func (m *manager) readRail(voltage, current string, quantity backend.Quantity) (int64, bool, error) {
	first := voltage
	if quantity == backend.Current {
		first = current
	}
	value, ok, err := m.readInput(first)
	if !ok || quantity != backend.Power {
		return value * 1000, ok, err
	}
	milliamperes, ok, err := m.readInput(current)
	return value * milliamperes, ok, err
}
