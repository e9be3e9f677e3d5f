package nvgpu

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
)

const (
	megahertz = 1_000_000
	// frequencyBits holds any frequency in Hz, up to 34 GHz.
	frequencyBits = 36
	// settleTime is how long closing a request waits for the arbiter.
	settleTime = time.Second
)

var domainNames = [...]string{backend.MemoryClock: "memory", backend.GraphicsClock: "graphics"}

func (m *manager) hasArbiter() bool { return m.device.supports(abi.FLAGS_SUPPORT_CLOCK_CONTROLS) }

// ClockDomains asks for each domain by name. Asked for all at once, the kernel
// confuses two numberings of its domains and fails.
func (m *manager) ClockDomains(backend.Caller) ([]backend.ClockRange, error) {
	var domains []backend.ClockRange
	for domain := range backend.ClockDomain(len(domainNames)) {
		bounds, exists, err := m.findDomain(domain)
		if err != nil {
			return nil, err
		}
		if exists {
			domains = append(domains, bounds)
		}
	}
	if len(domains) == 0 {
		return nil, errs.New(errs.NotSupported, "%s has neither a clock arbiter nor a devfreq entry", m.device.info.Name)
	}
	return domains, nil
}

func (m *manager) findDomain(domain backend.ClockDomain) (bounds backend.ClockRange, exists bool, err error) {
	if !m.hasArbiter() {
		if domain != backend.GraphicsClock {
			return bounds, false, nil
		}
		points, err := m.devfreqNumbers("available_frequencies")
		if len(points) == 0 {
			return bounds, false, err
		}
		return backend.ClockRange{Domain: domain, MinHz: points[0], MaxHz: points[len(points)-1]}, true, nil
	}
	entry := abi.ClkRange{ClkDomain: uint32(domain)}
	args := abi.ClkRangeArgs{
		Flags:           abi.CLK_FLAG_SPECIFIC_DOMAINS,
		NumEntries:      1,
		ClkRangeEntries: ioctl.PointerTo(&entry),
	}
	exists, err = m.query(abi.ClkGetRange, ioctl.BytesOf(&args))
	if entry.MinHz > entry.MaxHz || entry.MaxHz>>frequencyBits != 0 {
		return bounds, false, linux.Nonsense("the %s clock ranges from %d to %d Hz",
			domainNames[domain], entry.MinHz, entry.MaxHz)
	}
	return backend.ClockRange{Domain: domain, MinHz: entry.MinHz, MaxHz: entry.MaxHz}, exists, err
}

// bounds returns the range of a domain that must exist.
func (m *manager) bounds(domain backend.ClockDomain) (backend.ClockRange, error) {
	if domain < 0 || int(domain) >= len(domainNames) {
		return backend.ClockRange{}, errs.Bad("the clock domain is %d; it must be from 0 to %d",
			domain, len(domainNames)-1)
	}
	bounds, exists, err := m.findDomain(domain)
	if err == nil && !exists {
		err = errs.New(errs.NotSupported, "%s has no %s clock of its own", m.device.info.Name, domainNames[domain])
	}
	return bounds, err
}

// devfreqNumbers returns the frequencies in one of the governor's files, in
// ascending order, and none if there is no governor.
func (m *manager) devfreqNumbers(name string) ([]uint64, error) {
	directory, err := m.findDevfreq()
	if directory == "" {
		return nil, err
	}
	path := directory + "/" + name
	text, err := m.device.gate.ReadText(path)
	if err != nil {
		return nil, err
	}
	var numbers []uint64
	for field := range strings.FieldsSeq(text) {
		hz, err := linux.ParseNumber(path, field, frequencyBits)
		if err != nil {
			return nil, err
		}
		if hz < 0 {
			return nil, linux.Nonsense("%s holds %d Hz", path, hz)
		}
		numbers = append(numbers, uint64(hz))
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), nil
}

func (m *manager) ClockPoints(_ backend.Caller, domain backend.ClockDomain) ([]uint64, error) {
	if _, err := m.bounds(domain); err != nil {
		return nil, err
	}
	if !m.hasArbiter() {
		return m.devfreqNumbers("available_frequencies")
	}
	args := abi.ClkVFPointsArgs{ClkDomain: uint32(domain)}
	if err := m.control(abi.ClkGetVFPoints, ioctl.BytesOf(&args)); err != nil || args.MaxEntries == 0 {
		return nil, err
	}
	points := make([]uint64, args.MaxEntries)
	args.ClkVFPointEntries = ioctl.PointerTo(&points[0])
	if err := m.control(abi.ClkGetVFPoints, ioctl.BytesOf(&args)); err != nil {
		return nil, err
	}
	if int(args.NumEntries) > len(points) {
		return nil, linux.Nonsense("%s gave %d points in room for %d",
			abi.ClkGetVFPoints.Name, args.NumEntries, len(points))
	}
	points = points[:args.NumEntries]
	slices.Sort(points)
	return slices.Compact(points), nil
}

func (m *manager) ReadClock(_ backend.Caller, domain backend.ClockDomain, kind backend.ClockKind) (uint64, error) {
	if err := linux.CheckClockKind(kind); err != nil {
		return 0, err
	}
	if _, err := m.bounds(domain); err != nil {
		return 0, err
	}
	if m.hasArbiter() {
		entry := abi.ClkInfo{ClkType: uint16(kind), ClkDomain: uint32(domain)}
		args := abi.ClkGetInfoArgs{
			Flags:          abi.CLK_FLAG_SPECIFIC_DOMAINS,
			NumEntries:     1,
			ClkInfoEntries: ioctl.PointerTo(&entry),
		}
		_, err := m.query(abi.ClkGetInfo, ioctl.BytesOf(&args))
		if entry.FreqHz>>frequencyBits != 0 {
			return 0, linux.Nonsense("the %s clock reads %d Hz", domainNames[domain], entry.FreqHz)
		}
		return entry.FreqHz, err
	}
	if kind == backend.TargetClock {
		return 0, nil // Without an arbiter nothing can have been asked for.
	}
	current, err := m.devfreqNumbers("cur_freq")
	if len(current) != 1 {
		return 0, errs.First(err, linux.Nonsense("devfreq's cur_freq holds %d frequencies", len(current)))
	}
	return current[0], nil
}

func (m *manager) RequestClocks(_ backend.Caller, targets []backend.ClockTarget) (backend.ClockRequest, error) {
	if len(targets) == 0 {
		return nil, errs.Bad("there are 0 clock targets; at least 1 is needed")
	}
	if !m.hasArbiter() {
		return nil, errs.New(errs.NotSupported, "%s has no clock arbiter", m.device.info.Name)
	}
	entries, err := m.clockEntries(targets)
	if err != nil {
		return nil, err
	}
	args := abi.ClkSetInfoArgs{NumEntries: uint16(len(entries)), ClkInfoEntries: ioctl.PointerTo(&entries[0])}
	if err := m.control(abi.ClkSetInfo, ioctl.BytesOf(&args)); err != nil {
		return nil, err
	}
	request := &clockRequest{gate: m.device.gate}
	if err := request.completion.Adopt(args.CompletionFD, abi.ClkSetInfo); err != nil {
		return nil, err
	}
	return request, nil
}

// clockEntries checks the targets, and returns the last one for each domain, since
// the kernel takes only one.
func (m *manager) clockEntries(targets []backend.ClockTarget) ([]abi.ClkInfo, error) {
	var entries []abi.ClkInfo
	known := map[backend.ClockDomain]backend.ClockRange{}
	for _, target := range targets {
		if _, ok := known[target.Domain]; !ok {
			bounds, err := m.bounds(target.Domain)
			if err != nil {
				return nil, err
			}
			known[target.Domain] = bounds
		}
		if bounds := known[target.Domain]; target.Hz < bounds.MinHz || target.Hz > bounds.MaxHz {
			return nil, errs.Bad("the %s clock's target is %d Hz; it must be from %d to %d",
				domainNames[target.Domain], target.Hz, bounds.MinHz, bounds.MaxHz)
		}
		// The kernel would cut the frequency down to whole MHz, but a target is a minimum.
		roundedUp := (target.Hz + megahertz - 1) / megahertz * megahertz
		domain := uint32(target.Domain)
		entries = slices.DeleteFunc(entries, func(e abi.ClkInfo) bool { return e.ClkDomain == domain })
		entries = append(entries, abi.ClkInfo{ClkDomain: domain, FreqHz: roundedUp})
	}
	return entries, nil
}

type clockRequest struct {
	gate       *linux.Gate
	completion linux.File
	served     atomic.Bool // kept here, because the kernel tells only one poll
}

func (r *clockRequest) Wait(_ backend.Caller, timeout time.Duration) (bool, error) {
	if r.served.Load() {
		return true, nil
	}
	ready, err := r.gate.Poll(&r.completion, timeout)
	if ready {
		r.served.Store(true)
	}
	return r.served.Load(), err
}

// Close waits first, because the kernel drops a request that is closed before
// the arbiter has seen it.
func (r *clockRequest) Close(caller backend.Caller) error {
	_, err := r.Wait(caller, settleTime)
	return errs.First(err, r.gate.Close(&r.completion))
}
