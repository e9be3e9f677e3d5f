package nvrmgpu

import (
	"cmp"
	"context"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/handle"
)

// ClockDomain names one of a GPU's clocks.
type ClockDomain int

// The clock domains. An integrated GPU has only the graphics clock.
const (
	ClockGraphics ClockDomain = iota // of the SMs: GPCCLK
	ClockMemory                      // of a discrete GPU's own memory: MCLK
)

// String returns "graphics" or "memory".
func (d ClockDomain) String() string { return core.EnumName(d, "ClockDomain", "graphics", "memory") }

// backendDomains is indexed by ClockDomain, whose zero value is the clock that every GPU has.
var backendDomains = [...]backend.ClockDomain{ClockGraphics: backend.GraphicsClock, ClockMemory: backend.MemoryClock}

func (d ClockDomain) forBackend() (backend.ClockDomain, error) {
	if d < 0 || int(d) >= len(backendDomains) {
		return 0, errs.Bad("the domain is %d; it must be ClockGraphics (0) or ClockMemory (1)", int(d))
	}
	return backendDomains[d], nil
}

// ClockKind picks one of a domain's three frequencies.
type ClockKind int

// The kinds of frequency.
const (
	// ClockEffective is how fast the clock runs now.
	ClockEffective ClockKind = iota
	// ClockActual is what the arbiter last programmed. A governor or a thermal
	// limit may have changed the clock since.
	ClockActual
	// ClockRequested is the minimum that this Device asked for, or 0.
	ClockRequested
)

// String returns "effective", "actual" or "requested".
func (k ClockKind) String() string {
	return core.EnumName(k, "ClockKind", "effective", "actual", "requested")
}

// ClockDomainInfo is a clock domain with the range that can be asked for.
type ClockDomainInfo struct {
	Domain   ClockDomain
	Min, Max Frequency
}

// ListClockDomains returns the GPU's clocks, the graphics clock first. With
// none it returns [ErrNotSupported].
//
//nvrm:call Device.ListClockDomains subset=standard modes=all
func listClockDomains(call *entry.Call, d *core.Device) (list []ClockDomainInfo, err error) {
	found, err := d.Backend.Manage().ClockDomains(call.Backend())
	for domain, wanted := range backendDomains {
		for _, bounds := range found {
			if bounds.Domain == wanted {
				list = append(list, ClockDomainInfo{ClockDomain(domain), Frequency(bounds.MinHz), Frequency(bounds.MaxHz)})
			}
		}
	}
	return list, err
}

// ListClockPoints returns the frequencies that a domain can run at, lowest
// first. The list can change with the temperature.
//
//nvrm:call Device.ListClockPoints subset=standard modes=all
func listClockPoints(call *entry.Call, d *core.Device, domain ClockDomain) (points []Frequency, err error) {
	id, err := domain.forBackend()
	if err != nil {
		return nil, err
	}
	found, err := d.Backend.Manage().ClockPoints(call.Backend(), id)
	for _, hz := range found {
		points = append(points, Frequency(hz))
	}
	return points, err
}

// ReadClock returns one of a domain's frequencies, or [ErrNoReading] while
// the kernel has none.
//
//nvrm:call Device.ReadClock subset=standard modes=all
func readClock(call *entry.Call, d *core.Device, domain ClockDomain, which ClockKind) (Frequency, error) {
	kinds := [...]backend.ClockKind{ClockEffective: backend.EffectiveClock, ClockActual: backend.ActualClock, ClockRequested: backend.TargetClock}
	id, err := domain.forBackend()
	if err != nil {
		return 0, err
	}
	if which < 0 || int(which) >= len(kinds) {
		return 0, errs.Bad("the clock kind is %d; it must be from 0 to %d", int(which), len(kinds)-1)
	}
	hz, err := d.Backend.Manage().ReadClock(call.Backend(), id, kinds[which])
	if err == nil && hz == 0 && which != ClockRequested {
		err = errs.New(ErrNoReading, "the %v clock has no %v frequency at present", domain, which)
	}
	return Frequency(hz), err
}

// ClockTarget asks for a domain to run at Min or faster. Min must be within
// the domain's range.
type ClockTarget struct {
	Domain ClockDomain
	Min    Frequency
}

// SetClocks asks for minimum frequencies, and waits until the arbiter has
// acted. The request replaces this Device's earlier one for each domain, and
// lasts until the Device is closed. The last target for a domain wins. Other
// clients may ask for more, and heat or the power mode may allow less.
//
//nvrm:call Device.SetClocks subset=standard modes=all
func setClocks(call *entry.Call, d *core.Device, ctx context.Context, targets ...ClockTarget) error {
	request, err := requestClocks(call, d, targets)
	if err != nil {
		return err
	}
	call.Context = ctx
	return cmp.Or(request.Wait(call), request.Close(call))
}

// ClockRequest is a request that the arbiter may not have served yet.
//
//nvrm:close standard Close ends the handle and leaves the request in force. It gives the arbiter up
//nvrm:close to a second to serve the request first.
type ClockRequest handle.Ref[core.ClockRequest]

// CreateClockRequest is [Device.SetClocks] without the wait, so that several
// GPUs can settle at once.
//
//nvrm:call Device.CreateClockRequest subset=standard modes=all
func createClockRequest(call *entry.Call, d *core.Device, targets ...ClockTarget) (*ClockRequest, error) {
	ref, err := core.Handle(requestClocks(call, d, targets))
	return (*ClockRequest)(ref), err
}

func requestClocks(call *entry.Call, d *core.Device, targets []ClockTarget) (*core.ClockRequest, error) {
	const maxTargets = 64
	if len(targets) > maxTargets {
		return nil, errs.Bad("there are %d targets; the limit is %d", len(targets), maxTargets)
	}
	list := make([]backend.ClockTarget, len(targets))
	for i, target := range targets {
		id, err := target.Domain.forBackend()
		if err != nil {
			return nil, err
		}
		if target.Min < 0 {
			return nil, errs.Bad("targets[%d].Min is %v; it cannot be below 0", i, target.Min)
		}
		list[i] = backend.ClockTarget{Domain: id, Hz: uint64(target.Min)}
	}
	return d.RequestClocks(call, list)
}

// Wait waits until the arbiter has served the request, ctx ends or the default
// timeout passes. It may be repeated, also after [ErrTimeout].
//
//nvrm:call ClockRequest.Wait subset=standard modes=all kind=wait
func waitClockRequest(call *entry.Call, r *core.ClockRequest, ctx context.Context) error {
	call.Context = ctx
	return r.Wait(call)
}

// ReadTime returns the GPU's timer, which stamps device events and queued
// work. Only differences have a meaning. Reading it wakes a sleeping GPU.
//
//nvrm:call Device.ReadTime subset=standard modes=all
func readTime(call *entry.Call, d *core.Device) (time.Duration, error) {
	nanoseconds, err := d.Backend.Manage().Time(call.Backend())
	return time.Duration(nanoseconds), err
}
