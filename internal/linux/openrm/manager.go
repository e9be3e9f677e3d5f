package openrm

import (
	"errors"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

const (
	// temperatureUnit is one degree in the driver's fixed-point form.
	temperatureUnit = 256
	// maxRereads bounds the attempts at a reading that the firmware keeps changing.
	maxRereads = 10
	// valuesOffset is where a group's values follow its timestamp.
	valuesOffset = 8
)

// manager serves the readings that the GPU's firmware publishes in a shared page. The
// driver has no public way to list or to set clocks. None of this is linked into a safety build.
type manager struct {
	device *device
	limit  linux.ThermalLimit

	// mu guards the page until it has been mapped. That waits for the first reading,
	// because from then on the firmware polls its sensors.
	mu   lockorder.SharedPage
	page []byte
}

func (m *manager) close() error { return m.device.gate.Munmap(m.page) }

func (m *manager) Time(backend.Caller) (uint64, error) { return m.device.time() }

func (m *manager) sharedPage(caller backend.Caller) ([]byte, error) {
	m.mu.Lock(&caller.Held)
	defer m.mu.Unlock(&caller.Held)
	if m.page != nil {
		return m.page, nil
	}
	d := m.device
	params := abi.SharedDataParams{
		PolledDataMask: abi.NV00DE_RUSD_POLL_CLOCK | abi.NV00DE_RUSD_POLL_PERF | abi.NV00DE_RUSD_POLL_POWER | abi.NV00DE_RUSD_POLL_THERMAL,
	}
	data, err := d.alloc(d.subdevice, abi.SharedData, ioctl.BytesOf(&params))
	if err != nil {
		return nil, err
	}
	var w window
	err = d.mapForCPU(&w, controlNode, sys.ReadOnly, abi.MapMemoryArgs{
		HDevice: d.subdevice, HMemory: data, Length: uint64(d.card.branch.SharedDataBytes), Flags: abi.NVOS33_FLAGS_ACCESS_READ_ONLY,
	})
	if err != nil {
		return nil, errs.First(err, d.gate.Munmap(w.bytes), d.free(&data))
	}
	m.page = w.bytes
	return m.page, nil
}

// read returns the word at an offset in the values of a group, if the firmware has one at present.
func (m *manager) read(caller backend.Caller, group, offset int) (value uint32, ok bool, err error) {
	page, err := m.sharedPage(caller)
	if err == nil {
		_, err = m.device.time() // The page of a lost GPU keeps its last readings.
	}
	if err != nil {
		return 0, false, err
	}
	stamp := linux.LongAt(page, group)
	for range maxRereads {
		before := atomic.LoadUint64(stamp)
		value = atomic.LoadUint32(linux.WordAt(page, group+valuesOffset+offset))
		// Zero is no reading. From RUSD_SEQ_START on the stamp is a count, which is odd during a write.
		if atomic.LoadUint64(stamp) == before && (before < abi.RUSD_SEQ_START || before%2 == 0) {
			return value, before != 0, nil
		}
	}
	return 0, false, nil
}

func (m *manager) errNoClockControl() error {
	return errs.New(errs.NotSupported, "the OpenRM kernel driver of %s can neither list nor set clocks; they can only be read",
		m.device.info.Name)
}

func (m *manager) ClockDomains(backend.Caller) ([]backend.ClockRange, error) {
	return nil, m.errNoClockControl()
}

func (m *manager) ClockPoints(backend.Caller, backend.ClockDomain) ([]uint64, error) {
	return nil, m.errNoClockControl()
}

func (m *manager) RequestClocks(backend.Caller, []backend.ClockTarget) (backend.ClockRequest, error) {
	return nil, m.errNoClockControl()
}

func (m *manager) ReadClock(caller backend.Caller, domain backend.ClockDomain, kind backend.ClockKind) (uint64, error) {
	if err := linux.CheckClockKind(kind); err != nil {
		return 0, err
	}
	index, branch := abi.RUSD_CLK_PUBLIC_DOMAIN_GRAPHICS, m.device.card.branch
	switch {
	case domain == backend.GraphicsClock:
	case domain != backend.MemoryClock:
		return 0, errs.Bad("the clock domain is %d; it must be from 0 to %d", domain, backend.GraphicsClock)
	case m.device.info.Integrated:
		return 0, errs.New(errs.NotSupported, "%s has no memory clock of its own", m.device.info.Name)
	default:
		index = abi.RUSD_CLK_PUBLIC_DOMAIN_MEMORY
	}
	if kind == backend.TargetClock {
		return 0, nil
	}
	megahertz, ok, err := m.read(caller, branch.Clocks, index*branch.ClockBytes)
	if !ok {
		return 0, err
	}
	return uint64(megahertz) * 1_000_000, nil
}

func (m *manager) Sensors(caller backend.Caller, quantity backend.Quantity) ([]backend.Sensor, error) {
	if err := linux.CheckQuantity(quantity); err != nil || quantity == backend.Voltage || quantity == backend.Current {
		return nil, err
	}
	switch _, err := m.sharedPage(caller); {
	case errors.Is(err, errs.NotSupported):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return []backend.Sensor{{Name: "gpu"}}, nil
}

func (m *manager) ReadSensor(caller backend.Caller, quantity backend.Quantity, name string) (int64, bool, error) {
	sensors, err := m.Sensors(caller, quantity)
	if err == nil {
		_, err = linux.PickSensor(m.device.info.Name, quantity, sensors, name)
	}
	if err != nil {
		return 0, false, err
	}
	switch branch := m.device.card.branch; quantity {
	case backend.Temperature:
		fixed, ok, err := m.read(caller, branch.Temperatures, 0)
		return int64(int32(fixed)) * 1000 / temperatureUnit, ok, err
	case backend.Power:
		milliwatts, ok, err := m.read(caller, branch.Power, 0)
		return int64(milliwatts) * 1000, ok, err
	default:
		percent, ok, err := m.read(caller, branch.Load, 0)
		return int64(min(percent, 100)) * 10, ok, err
	}
}

func (m *manager) SetThermalLimit(caller backend.Caller, millidegrees int64) error {
	if err := linux.CheckThermalLimit(millidegrees); err != nil {
		return err
	}
	if _, err := m.sharedPage(caller); err != nil {
		return err
	}
	m.limit.Set(millidegrees)
	return nil
}

func (m *manager) OpenEvents(caller backend.Caller, mask uint32) (backend.EventSource, error) {
	events, err := linux.NewEvents(m, &m.limit, mask)
	if err == nil {
		err = events.Sample(caller)
	}
	if err != nil {
		return nil, err
	}
	return events, nil
}
