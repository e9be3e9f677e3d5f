package core

import (
	"io"
	"slices"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/config"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// DefaultDevice stands for the configured device, or else the first one.
const DefaultDevice = -1

// Lib is a library instance. Its fields do not change once it is open.
type Lib struct {
	Object
	Settings config.Settings
	Observer tools.Observer

	domain  *Domain
	session backend.Session
	trace   io.Closer
}

// OpenLib starts a library instance in d.
func OpenLib(call *entry.Call, d *Domain) (*Lib, error) {
	l := &Lib{domain: d, Settings: config.Defaults(), Observer: d.observer}
	l.lib, l.scope = l, d.scope
	return l, l.Create(call, ObjectSpec{Kind: "Lib", Build: l.open, Release: l.close})
}

func (l *Lib) open(call *entry.Call) (err error) {
	if err := l.configure(); !tags.Safety && err != nil {
		return err
	}
	l.scope.Timeout = l.Settings.Timeout
	if l.session, err = l.domain.driver.Open(call.Backend(), &l.domain.Latch); err != nil {
		return errs.First(err, l.closeTrace())
	}
	l.domain.addLib(call)
	return nil
}

func (l *Lib) close(call *entry.Call) error {
	err := l.session.Close(call.Backend())
	l.domain.removeLib(call)
	return errs.First(err, l.closeTrace())
}

func (l *Lib) closeTrace() error {
	if tags.Safety || l.trace == nil {
		return nil
	}
	return l.trace.Close()
}

func (l *Lib) reportObject(report tools.Object) {
	if l.Observer.Object != nil {
		l.Observer.Object(report)
	}
}

// Domain returns the domain that the instance was opened in.
func (l *Lib) Domain() *Domain { return l.domain }

// Announce tells the observer of a range of memory.
func (l *Lib) Announce(r tools.Range) {
	if l.Observer.Range != nil {
		l.Observer.Range(r)
	}
}

// CheckTimeout checks a Timeout attribute.
func CheckTimeout(timeout time.Duration) error {
	if timeout < 0 {
		return errs.Bad("Timeout is %v; it must be positive, or 0 for the default", timeout)
	}
	return nil
}

// ListDevices probes the GPUs.
func (l *Lib) ListDevices(call *entry.Call) ([]backend.DeviceEntry, error) {
	return l.session.ListDevices(call.Backend())
}

// SessionEnded returns the error of a backend that has gone, and otherwise nil.
func (l *Lib) SessionEnded() error { return l.session.Admit("", backend.AllModes) }

// findDevice turns an index from the user into that of a listed GPU.
func (l *Lib) findDevice(call *entry.Call, index int) (int, error) {
	if index < DefaultDevice {
		return 0, errs.Bad("index is %d; it must be that of a listed device, or %d for the default", index, DefaultDevice)
	}
	list, err := l.ListDevices(call)
	if err != nil {
		return 0, err
	}
	if len(list) == 0 {
		// The backend knows best why there is none.
		return max(index, 0), nil
	}
	indices := make([]int, len(list))
	for i, listed := range list {
		indices[i] = listed.Index
	}
	field, cause := "index", errs.DeviceNotFound
	if index == DefaultDevice {
		// A wrong setting must not pass for a machine with no GPU.
		field, cause, index = "the configured default device", nil, l.Settings.DefaultDevice
	}
	switch {
	case index == DefaultDevice:
		return indices[0], nil
	case !slices.Contains(indices, index):
		return 0, errs.Wrap(errs.BadParameter, cause, "%s is %d; the listed devices are %v", field, index, indices)
	}
	return index, nil
}
