package nvgpu

import (
	"syscall"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
)

// maxDrain bounds the reads of one look at the kernel's queue, which is shorter.
const maxDrain = 64

func (m *manager) hasEvents() bool { return m.device.supports(abi.FLAGS_SUPPORT_DEVICE_EVENTS) }

func (m *manager) SetThermalLimit(_ backend.Caller, millidegrees int64) error {
	if err := linux.CheckThermalLimit(millidegrees); err != nil {
		return err
	}
	if m.device.supports(abi.FLAGS_SUPPORT_SET_THERM_ALERT_LIMIT) {
		args := abi.TemperatureArgs{Temperature: int32(millidegrees * temperatureUnit / 1000)}
		return m.control(abi.SetThermAlertLimit, ioctl.BytesOf(&args))
	}
	sensors, err := m.sensors(backend.Temperature)
	if err != nil {
		return err
	}
	if len(sensors) == 0 || m.hasEvents() {
		return errs.New(errs.NotSupported, "%s has no thermal alert", m.device.info.Name)
	}
	m.limit.Set(millidegrees)
	return nil
}

func (m *manager) OpenEvents(caller backend.Caller, mask uint32) (backend.EventSource, error) {
	events, err := linux.NewEvents(m, &m.limit, mask)
	if err != nil {
		return nil, err
	}
	var source backend.EventSource = events
	if m.hasEvents() {
		s := &eventSource{Events: events, manager: m}
		source, err = s, s.subscribe(mask)
	} else {
		err = events.Sample(caller)
	}
	if err != nil {
		return nil, errs.First(err, source.Close(caller))
	}
	return source, nil
}

// eventSource takes events from the kernel's queue.
type eventSource struct {
	*linux.Events
	manager *manager
	queue   linux.File
}

// Next sleeps until it is worth reading the queue again. The next call does that.
func (s *eventSource) Next(caller backend.Caller, timeout time.Duration) (backend.Event, bool, error) {
	if err := s.drain(caller); err != nil {
		return backend.Event{}, false, err
	}
	if event, ok := s.Take(caller); ok || timeout <= 0 {
		return event, ok, nil
	}
	_, err := s.manager.device.gate.Poll(&s.queue, timeout)
	return backend.Event{}, false, err
}

// subscribe opens the kernel's queue. One poll may stand for several events, so
// the queue is read until it is empty, which must not block.
func (s *eventSource) subscribe(mask uint32) error {
	args := abi.GetEventFDArgs{Flags: mask}
	if err := s.manager.control(abi.GetEventFD, ioctl.BytesOf(&args)); err != nil {
		return err
	}
	if err := s.queue.Adopt(args.EventFD, abi.GetEventFD); err != nil {
		return err
	}
	return s.manager.device.gate.Ioctl(&s.queue, ioctl.SetNonBlocking, ioctl.BytesOf(&ioctl.Int{Value: 1}))
}

func (s *eventSource) drain(caller backend.Caller) error {
	gate := s.manager.device.gate
	var info abi.EventInfo
	for range maxDrain {
		switch n, err := gate.TryRead(&s.queue, ioctl.BytesOf(&info)); {
		case err == syscall.EAGAIN:
			return nil
		case err != nil:
			return gate.Failed(err, "read events")
		case n != len(ioctl.BytesOf(&info)) || info.EventID > backend.EventGPULost:
			return linux.Nonsense("the kernel gave an event of %d bytes with id %d", n, info.EventID)
		}
		s.Post(caller, 1<<info.EventID, info.Timestamp)
	}
	return nil
}

func (s *eventSource) Close(backend.Caller) error { return s.manager.device.gate.Close(&s.queue) }
