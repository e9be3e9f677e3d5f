//go:build linux

package server

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/qnx"
	"github.com/nvrm-go/nvrm/internal/qnx/transport"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

func errorOf[T any](_ T, err error) error { return err }

func want(t testing.TB, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("got %v, want %v", err, kind)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q does not say %q", err, part)
		}
	}
}

func same(t *testing.T, got, wanted any) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Errorf("got %+v, want %+v", got, wanted)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// me is a caller with no deadline.
var me backend.Caller

type closer interface{ Close(backend.Caller) error }

type nothing struct{}

func (nothing) Close(backend.Caller) error { return nil }

// ring rings again until the server has taken the entries or failed, as the library
// does. On a busy machine any Ring can be late.
func ring(c backend.Channel, put uint32) (backend.Submission, error) {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		submission, err := c.Ring(me, put)
		if submission == backend.Taken || err != nil || time.Since(start) > time.Minute {
			return submission, err
		}
	}
}

type fixture struct {
	*Server
	*strict
	path string
	// stop closes the server, if that has not been done.
	stop func() error
}

// start runs a server over a strict backend. Nothing may outlive it.
func start(t testing.TB, quotas Quotas) fixture {
	dir := testutil.Must(os.MkdirTemp("", "qnx"))
	f := fixture{strict: &strict{t: t, events: make(chan backend.Event, 1)}, path: filepath.Join(dir, "s")}
	before := testutil.OpenDescriptors()
	f.Server = testutil.Must(Start(Config{Path: f.path, Driver: f.strict, Quotas: quotas}))
	f.stop = sync.OnceValue(f.Close)
	t.Cleanup(func() {
		want(t, errors.Join(f.stop(), os.Remove(dir)), nil)
		if f.live.Load() != 0 || len(f.accounts) != 0 || f.allocations.used.Load() != 0 || testutil.OpenDescriptors() > before {
			t.Errorf("left: %d objects, %d accounts, %d allocations, %d descriptors",
				f.live.Load(), len(f.accounts), f.allocations.used.Load(), testutil.OpenDescriptors()-before)
		}
	})
	return f
}

// stack is one object of each kind, made through the real client.
type stack struct {
	session backend.Session
	device  backend.Device
	memory  backend.Memory
	space   backend.AddressSpace
	group   backend.Group
	channel backend.Channel
	sharing backend.Sharing
	fences  backend.Fences
	hasGone bool // the server has
}

func (f fixture) open(t testing.TB) *stack {
	s := new(stack)
	s.session = testutil.Must(qnx.New(f.path).Open(me, new(fatal.Latch)))
	t.Cleanup(func() {
		if err := s.session.Close(me); !s.hasGone {
			want(t, err, nil)
		}
	})
	s.device = testutil.Must(s.session.OpenDevice(me, 0))
	s.memory = testutil.Must(s.device.CreateMemory(me, backend.MemorySpec{Size: 4096}))
	s.space = testutil.Must(s.device.CreateAddressSpace(me))
	s.group = testutil.Must(s.device.CreateGroup(me, backend.GroupSpec{}))
	s.channel = testutil.Must(s.newChannel())
	s.sharing, s.fences = testutil.Must(s.device.Sharing()), testutil.Must(s.device.Fences())
	return s
}

func (s *stack) newChannel() (backend.Channel, error) {
	return s.group.CreateChannel(me, s.space, backend.ChannelSpec{Ring: s.memory, Entries: 256, Status: s.memory})
}

func closing(fd int, err error) error {
	if err == nil {
		return unix.Close(fd)
	}
	return err
}

func TestValuesCross(t *testing.T) {
	f := start(t, Quotas{})
	s := f.open(t)
	told := func(wanted string) { t.Helper(); same(t, *f.told.Load(), wanted) }
	same(t, testutil.Must(s.session.ListDevices(me)), testutil.Must((*thing)(nil).ListDevices(me)))
	same(t, s.device.Info(), (*thing)(nil).Info())

	fd := testutil.Must(s.sharing.Export(me, s.memory, false))
	twin := testutil.Must(s.sharing.Import(me, fd, true))
	s.memory.Bytes()[4095] = 42
	same(t, []any{twin.Bytes()[4095], twin.ID()}, []any{byte(42), uint64(77)})
	want(t, errors.Join(s.sharing.Access(me, twin, backend.KeepAccess), s.sharing.RenewAccess(me), s.device.FlushL2(me)), nil)
	told("[2]")
	address := testutil.Must(s.space.Map(me, twin, backend.MapSpec{GPUCached: true, BlockLinear: true}))
	told("[{true true true}]") // read-only memory gives a read-only mapping
	same(t, testutil.Must(s.space.Map(me, twin, backend.MapSpec{})), address)
	want(t, errors.Join(s.space.Unmap(me, address), s.space.Unmap(me, address)), nil)
	want(t, s.space.Unmap(me, address), errs.BadParameter, "0x100000")

	var conditions [300]backend.Threshold
	same(t, conditions[:testutil.Must(s.fences.Import(me, s.channel, fd, 16, conditions[:]))], []backend.Threshold{{Address: 16, Value: 1}, {Address: 1 << 39, Value: 1 << 31, Producer: 7, Number: 1 << 33}})
	want(t, errorOf(s.fences.Import(me, s.channel, fd, 16, nil)), errs.BadParameter, fmt.Sprintf(": fd %d has", fd))
	want(t, errors.Join(unix.Close(fd), twin.Close(me)), nil)

	group := testutil.Must(s.device.CreateGroup(me, backend.GroupSpec{Interleave: 2, Timeslice: time.Second}))
	told("[{2 1s}]")
	channel := testutil.Must(group.CreateChannel(me, s.space, backend.ChannelSpec{Ring: s.memory, Entries: 512, Status: s.memory, StatusOffset: 3968, KernelSubmit: true}))
	told("[512 3968 true]")
	same(t, channel.Wakeup(), backend.Wakeup{Address: 512 << 30})
	same(t, testutil.Must(ring(channel, 511)), backend.Taken)
	same(t, testutil.Must(channel.Ring(me, 0)) != backend.Taken, true)
	want(t, closing(s.fences.Export(me, channel, 1<<40)), nil)
	told("[1099511627776]")

	neighbour := testutil.Must(group.CreateChannel(me, s.space, backend.ChannelSpec{Ring: s.memory, Entries: 8, Status: s.memory}))
	want(t, group.Restart(me), errs.InvalidState, "stopped")
	want(t, group.Stop(me), nil)
	want(t, errorOf(ring(channel, 1)), errs.GPUFault, "stopped")
	want(t, group.Restart(me), nil)
	same(t, []backend.Wakeup{channel.Wakeup(), neighbour.Wakeup()}, []backend.Wakeup{{Channel: 1, Address: 512 << 30}, {Channel: 1, Address: 8 << 30}})
	want(t, errors.Join(channel.Close(me), group.Stop(me), group.Restart(me), channel.Sleep(me, 1, time.Hour)), nil)
}

func TestViewsAndGPUOnlyMemory(t *testing.T) {
	f := start(t, Quotas{})
	s := f.open(t)
	fd := testutil.Must(s.sharing.Export(me, s.memory, false))
	reader := testutil.Must(s.sharing.Import(me, fd, true))
	want(t, s.sharing.CloseExport(me, fd), nil)
	want(t, unix.Close(fd), syscall.EBADF)
	unmapped := testutil.Must(s.device.CreateMemory(me, backend.MemorySpec{Size: 8192, Placement: backend.GPUOnly}))
	same(t, []any{unmapped.Bytes() == nil, unmapped.Size()}, []any{true, 8192})
	want(t, errorOf(unmapped.MapView(me)), errs.BadParameter, "GPUOnly")
	want(t, errorOf(s.group.CreateChannel(me, s.space, backend.ChannelSpec{Ring: unmapped, Entries: 8, Status: s.memory})), errs.BadParameter, "GPUOnly")
	want(t, unmapped.Close(me), nil)

	want(t, qnx.SetState(f.path, wire.Operational), nil)
	writable, readOnly := testutil.Must(s.memory.MapView(me)), testutil.Must(reader.MapView(me))
	writable[9] = 42
	same(t, []byte{s.memory.Bytes()[9], readOnly[9]}, []byte{42, 42})
	zeros := testutil.Must(unix.Open("/dev/zero", unix.O_RDONLY|unix.O_CLOEXEC, 0))
	defer transport.CloseDescriptor(zeros)
	want(t, errorOf(unix.Read(zeros, readOnly)), syscall.EFAULT)
	want(t, errors.Join(s.memory.Revoke(me, writable), reader.Revoke(me, readOnly)), nil)
	want(t, errorOf(unix.Read(zeros, writable)), syscall.EFAULT)
	for range 2 {
		same(t, testutil.Must(s.sharing.ReadOnlyID(me, s.memory)), uint64(78))
	}
}

func TestAMissingCapabilityCrossesWithItsReason(t *testing.T) {
	f := start(t, Quotas{})
	s := f.open(t)
	fd := sealed(1)
	defer transport.CloseDescriptor(fd)
	testutil.Must(s.fences.Import(me, s.channel, fd, 1, make([]backend.Threshold, 2)))
	f.lacking.Store(true)
	d := testutil.Must(s.session.OpenDevice(me, 0))
	for _, err := range []error{
		errorOf(d.Sharing()), errorOf(s.sharing.Import(me, fd, false)), errorOf(s.sharing.ReadOnlyID(me, s.memory)),
		errorOf(s.sharing.Export(me, s.memory, false)), s.sharing.Access(me, s.memory, backend.EndAccess), s.sharing.RenewAccess(me),
	} {
		want(t, err, errs.NotSupported, "it has no sharing")
	}
	for _, err := range []error{errorOf(d.Fences()), errorOf(s.fences.Export(me, s.channel, 1)), s.fences.Check(me, s.group)} {
		want(t, err, errs.NotSupported, "it has no fences")
	}
}

func TestALostGPUCrosses(t *testing.T) {
	f := start(t, Quotas{})
	s := f.open(t)
	f.trouble.Store(new(func() error { return errs.WithDeviceLost(errs.Wrap(errs.Resource, syscall.ENODEV, "gone")) }))
	want(t, s.group.Stop(me), errs.DeviceLost)
	want(t, s.channel.Sleep(me, 1, time.Hour), nil) // A pulse cannot say why.
	want(t, s.channel.Sleep(me, 1, time.Hour), errs.DeviceLost)
}

// The server ends its clients one by one, and each end can look like a fault to the others.
func TestOnceTheServerStopsEveryErrorIsItsEnd(t *testing.T) {
	f := start(t, Quotas{})
	s := f.open(t)
	s.hasGone = true
	var stopping sync.WaitGroup
	f.mu.Lock() // This holds Close before it breaks any connection.
	f.trouble.Store(new(func() error {
		stopping.Go(func() { want(t, f.stop(), nil) })
		eventually(t, "the client sees the end", func() bool { return s.session.Admit("Call", backend.AllModes) != nil })
		return errs.New(errs.Hardware, "an effect of the end")
	}))
	for _, err := range []error{s.group.Stop(me), s.session.Admit("Call", backend.AllModes), errorOf(s.channel.Ring(me, 1))} {
		want(t, err, errs.Resource, "has gone")
	}
	f.mu.Unlock()
	stopping.Wait()
	want(t, s.group.Stop(me), errs.Resource, "has gone")
}

func TestManagementCrosses(t *testing.T) {
	f := start(t, Quotas{})
	m, local := f.open(t).device.Manage(), (*thing)(nil)
	if tags.Safety {
		same(t, m, nil)
		return
	}
	told := func(wanted string) { t.Helper(); same(t, *f.told.Load(), wanted) }
	want(t, qnx.SetState(f.path, wire.Operational), nil)
	same(t, testutil.Must(m.ClockDomains(me)), testutil.Must(local.ClockDomains(me)))
	same(t, testutil.Must(m.ClockPoints(me, 1)), []uint64{1, 8})
	same(t, testutil.Must(m.ReadClock(me, 1, 3)), uint64(13))
	same(t, testutil.Must(m.Time(me)), uint64(1<<63))
	same(t, testutil.Must(m.Sensors(me, backend.Power)), testutil.Must(local.Sensors(me, backend.Power)))
	same(t, errorOf(m.Sensors(me, backend.Load)), errorOf(local.Sensors(me, backend.Load)))
	same(t, fmt.Sprint(m.ReadSensor(me, 3, "gpu-thermal")), "-5000 true <nil>")
	told("[3 gpu-thermal]")
	same(t, fmt.Sprint(m.ReadSensor(me, 3, "")), "-5000 false <nil>")
	want(t, m.SetThermalLimit(me, -1), nil)
	told("[-1]")

	want(t, errorOf(m.RequestClocks(me, make([]backend.ClockTarget, wire.MaxClockTargets))), nil)
	want(t, errorOf(m.RequestClocks(me, make([]backend.ClockTarget, wire.MaxClockTargets+1))), errs.BadParameter, "256", "255")
	request := testutil.Must(m.RequestClocks(me, []backend.ClockTarget{{Domain: 1, Hz: 2}, {Domain: 0, Hz: 1 << 33}}))
	told("[[{1 2} {0 8589934592}]]")
	same(t, testutil.Must(request.Wait(me, 0)), false)
	// A wait may return early, as when it takes over the watch of the one before.
	served := testutil.Must(request.Wait(me, time.Hour))
	same(t, served || testutil.Must(request.Wait(me, time.Hour)), true)

	events := testutil.Must(m.OpenEvents(me, 0x81))
	told("[129]")
	same(t, fmt.Sprint(events.Next(me, time.Millisecond)), "{0 0} false <nil>")
	f.events <- backend.Event{ID: 7, Time: 9}
	event, ok, err := events.Next(me, time.Hour)
	for tries := 0; !ok && err == nil && tries < 3; tries++ {
		event, ok, err = events.Next(me, time.Hour)
	}
	same(t, fmt.Sprint(event, ok, err), "{7 9} true <nil>")
	want(t, errors.Join(request.Close(me), events.Close(me)), nil)
}

func TestTheServerEnforcesTheModeTable(t *testing.T) {
	for state := wire.InitDone; state <= wire.DeinitPrepare; state++ {
		t.Run(state.String(), func(t *testing.T) {
			f := start(t, Quotas{})
			s := f.open(t)
			fd := sealed(1)
			defer transport.CloseDescriptor(fd)
			address, spare := testutil.Must(s.space.Map(me, s.memory, backend.MapSpec{})), testutil.Must(s.newChannel())
			heldBack := testutil.Must(s.device.CreateMemory(me, backend.MemorySpec{Size: 8192}))
			heldBackAt := testutil.Must(s.space.Map(me, heldBack, backend.MapSpec{}))
			want(t, qnx.SetState(f.path, state), nil)
			same(t, testutil.Must(qnx.StatusOf(f.path)), qnx.Status{State: state})
			before := f.live.Load()
			check := func(allowed bool, results map[string]error) {
				t.Helper()
				for call, err := range results {
					if allowed {
						want(t, err, nil)
					} else {
						want(t, err, errs.InvalidDVMSState, strings.TrimSpace(call)+" is not allowed in state "+state.String()+",")
					}
				}
			}
			other, err := qnx.New(f.path).Open(me, new(fatal.Latch))
			if err == nil {
				err = other.Close(me)
			}
			check(state == wire.InitDone, map[string]error{
				"Open":               err,
				"Admit":              s.session.Admit("Admit", backend.Init),
				"ListDevices":        errorOf(s.session.ListDevices(me)),
				"OpenDevice":         errorOf(s.session.OpenDevice(me, 0)),
				"CreateMemory":       errorOf(s.device.CreateMemory(me, backend.MemorySpec{Size: 1})),
				"ImportMemory":       errorOf(s.sharing.Import(me, fd, false)),
				"ExportMemory":       closing(s.sharing.Export(me, s.memory, false)),
				"CreateAddressSpace": errorOf(s.device.CreateAddressSpace(me)),
				"Map":                errorOf(s.space.Map(me, s.memory, backend.MapSpec{})),
				"CreateGroup":        errorOf(s.device.CreateGroup(me, backend.GroupSpec{})),
				"CreateChannel":      errorOf(s.newChannel()),
			})
			check(true, map[string]error{
				"Ring": errorOf(ring(s.channel, 1)), "Sleep": s.channel.Sleep(me, 1, time.Hour), "Stop": s.group.Stop(me), "Restart": s.group.Restart(me),
				"ExportFence": closing(s.fences.Export(me, s.channel, 1)),
				"ImportFence": errorOf(s.fences.Import(me, s.channel, fd, 16, make([]backend.Threshold, 2))),
				"Cancel":      s.fences.Cancel(me, s.channel, 16), "Check": s.fences.Check(me, s.group),
			})
			closable := state == wire.InitDone || state == wire.DeinitPrepare
			check(closable, map[string]error{"Close": spare.Close(me), "Close ": s.space.Unmap(me, address)})
			if !closable && f.live.Load() != before {
				t.Errorf("refused calls changed the number of objects from %d to %d", before, f.live.Load())
			}
			overdue, held := backend.Caller{Overdue: true}, f.live.Load()
			want(t, errors.Join(s.space.Unmap(overdue, heldBackAt), heldBack.Close(overdue)), nil)
			same(t, f.live.Load(), held-2)
			want(t, qnx.SetState(f.path, 4), errs.BadParameter, "4")
			if state != wire.InitDone {
				want(t, qnx.SetState(f.path, state-1), errs.InvalidDVMSState, state.String(), (state - 1).String())
			}
		})
	}
}

func TestBadArgumentsNeverReachTheBackend(t *testing.T) {
	f := start(t, Quotas{})
	s, stranger := f.open(t), f.open(t)
	loose, page := testutil.Must(unix.MemfdCreate("loose", unix.MFD_CLOEXEC)), sealed(1)
	defer transport.CloseDescriptor(loose)
	defer transport.CloseDescriptor(page)
	readOnly := testutil.Must(s.sharing.Import(me, page, true))
	otherSpace := testutil.Must(testutil.Must(s.session.OpenDevice(me, 7)).CreateAddressSpace(me))
	channel := func(space backend.AddressSpace, ring backend.Memory, entries, offset int) error {
		return errorOf(s.group.CreateChannel(me, space, backend.ChannelSpec{Ring: ring, Entries: entries, Status: s.memory, StatusOffset: offset}))
	}
	before := f.live.Load()
	for text, err := range map[string]error{
		"index is -2": errorOf(s.session.OpenDevice(me, -2)),
		"size is 0":   errorOf(s.device.CreateMemory(me, backend.MemorySpec{})),
		fmt.Sprintf("fd %d is not a dma-buf", loose): errorOf(s.sharing.Import(me, loose, false)),
		"fd -1 is not an open":                       errorOf(s.sharing.Import(me, -1, false)),
		"is no memory":                               errorOf(s.space.Map(me, stranger.memory, backend.MapSpec{})),
		"level is 3":                                 errorOf(s.device.CreateGroup(me, backend.GroupSpec{Interleave: 3})),
		"nanoseconds is -1":                          errorOf(s.device.CreateGroup(me, backend.GroupSpec{Timeslice: -1})),
		"two devices":                                channel(otherSpace, s.memory, 8, 0),
		"read-only":                                  channel(s.space, readOnly, 8, 0),
		"entries is 4":                               channel(s.space, s.memory, 4, 0),
		"entries is 24":                              channel(s.space, s.memory, 24, 0),
		"at most 512":                                channel(s.space, s.memory, 1024, 0),
		"offset is 4096":                             channel(s.space, s.memory, 8, 4096),
		"offset is 64":                               channel(s.space, s.memory, 8, 64),
		"placement is 3":                             errorOf(s.device.CreateMemory(me, backend.MemorySpec{Size: 1, Placement: 3})),
		"offset is -8":                               channel(s.space, s.memory, 8, -8),
		"256; it must be from 0":                     errorOf(ring(s.channel, 256)),
	} {
		want(t, err, errs.BadParameter, text)
	}
	same(t, f.live.Load(), before)
}

func TestClosesInAnyOrderAreDeferred(t *testing.T) {
	f := start(t, Quotas{})
	s := f.open(t)
	testutil.Must(s.space.Map(me, s.memory, backend.MapSpec{}))
	for _, o := range []closer{s.device, s.memory, s.space, s.group} {
		want(t, o.Close(me), nil)
	}
	want(t, s.group.Close(me), errs.InvalidHandle)
	same(t, testutil.Must(ring(s.channel, 1)), backend.Taken)
	want(t, s.channel.Close(me), nil)
	same(t, f.live.Load(), int64(1)) // the session
}

func TestQuotas(t *testing.T) {
	want(t, errorOf(Start(Config{Quotas: Quotas{Objects: -1}})), errs.BadParameter)
	t.Run("memory", func(t *testing.T) {
		f := start(t, Quotas{})
		s, second := f.open(t), f.open(t)                                                  // one process, so one account
		same(t, fmt.Sprint(s.device.AvailableMemory(me)), fmt.Sprint(48<<20, 64<<20, nil)) // whatever the quota
		all := testutil.Must(s.device.CreateMemory(me, backend.MemorySpec{Size: 32<<20 - 8192 - 100}))
		address := testutil.Must(s.space.Map(me, all, backend.MapSpec{}))
		want(t, all.Close(me), nil)
		page := sealed(1)
		defer transport.CloseDescriptor(page)
		want(t, errorOf(second.device.CreateMemory(me, backend.MemorySpec{Size: 1})), errs.InsufficientMemory, "1 bytes", "holds 33554432", "quota is 33554432")
		want(t, errorOf(s.sharing.Import(me, page, false)), errs.InsufficientMemory)
		want(t, s.space.Unmap(me, address), nil)
		want(t, errorOf(s.device.CreateMemory(me, backend.MemorySpec{Size: 1<<63 - 1})), errs.InsufficientMemory)
		want(t, errorOf(s.device.CreateMemory(me, backend.MemorySpec{Size: 32<<20 - 8192})), nil)
	})
	t.Run("allocations of all clients", func(t *testing.T) {
		f := start(t, Quotas{MemoryBytes: 2 * int64(os.Getpagesize())})
		s := f.open(t)
		const others = maxAllocations - 1
		f.allocations.take(others, maxAllocations)
		page := sealed(1)
		defer transport.CloseDescriptor(page)
		want(t, errorOf(s.device.CreateMemory(me, backend.MemorySpec{Size: 1})), errs.Resource, "limit of 24576 allocations")
		want(t, errorOf(s.sharing.Import(me, page, false)), errs.Resource, "limit of 24576 allocations")
		f.allocations.give(others)
		want(t, errorOf(s.device.CreateMemory(me, backend.MemorySpec{Size: 1})), nil)
	})
	t.Run("objects and channels", func(t *testing.T) {
		s := start(t, Quotas{Objects: 6, Channels: 1}).open(t)
		want(t, errorOf(s.newChannel()), errs.Resource, "quota of 1 channels")
		testutil.Must(s.device.CreateAddressSpace(me))
		want(t, errorOf(s.space.Map(me, s.memory, backend.MapSpec{})), errs.Resource, "quota of 6 objects")
		want(t, errors.Join(s.channel.Close(me), errorOf(s.newChannel())), nil)
	})
	t.Run("channel groups", func(t *testing.T) {
		s := start(t, Quotas{Channels: 2}).open(t)
		empty := testutil.Must(s.device.CreateGroup(me, backend.GroupSpec{}))
		want(t, errorOf(s.device.CreateGroup(me, backend.GroupSpec{})), errs.Resource, "quota of 2 channel groups")
		want(t, errors.Join(empty.Close(me), errorOf(s.device.CreateGroup(me, backend.GroupSpec{}))), nil)
	})
	t.Run("fences", func(t *testing.T) {
		s := start(t, Quotas{Pending: 2}).open(t)
		other := testutil.Must(s.newChannel())
		want(t, errors.Join(closing(s.fences.Export(me, other, 1)), closing(s.fences.Export(me, s.channel, 1))), nil)
		want(t, closing(s.fences.Export(me, s.channel, 1)), errs.Resource, "quota of 2 pending fences")
		for range 3 {
			want(t, errors.Join(errorOf(ring(s.channel, 1)), closing(s.fences.Export(me, s.channel, 1))), nil)
		}
		want(t, errors.Join(other.Close(me), closing(s.fences.Export(me, s.channel, 1))), nil)
	})
	t.Run("imported fences", func(t *testing.T) {
		f := start(t, Quotas{Pending: 2})
		s := f.open(t)
		fd, other, sequence := sealed(1), testutil.Must(s.newChannel()), uint64(0)
		defer transport.CloseDescriptor(fd)
		next := func(c backend.Channel) error {
			sequence++
			return errorOf(s.fences.Import(me, c, fd, sequence, make([]backend.Threshold, 2)))
		}
		want(t, errors.Join(next(s.channel), next(s.channel)), nil)
		want(t, s.fences.Cancel(me, s.channel, 1), nil) // The driver would keep it, since it is not the latest.
		want(t, next(other), errs.Resource, "quota of 2 imported fences")
		want(t, errors.Join(s.fences.Cancel(me, s.channel, 2), next(other)), nil)
		same(t, *f.told.Load(), "[cancel 2]")
		want(t, errors.Join(s.fences.Cancel(me, s.channel, 1), next(other), other.Close(me)), nil)
		want(t, errors.Join(next(s.channel), next(s.channel), s.group.Stop(me), next(s.channel), next(s.channel)), nil)
		transport.Uint64At(s.memory.Bytes(), backend.FencesPassedOffset).Store(sequence - 1)
		want(t, next(s.channel), nil)
		want(t, next(s.channel), errs.Resource, "quota")
	})
	t.Run("waits", func(t *testing.T) {
		f := start(t, Quotas{Pending: 3})
		s := f.open(t)
		var asleep, awake atomic.Int32
		wake := make(chan struct{})
		f.trouble.Store(new(func() error { asleep.Add(1); <-wake; return nil }))
		var sleepers sync.WaitGroup
		for range 10 {
			sleepers.Go(func() { want(t, s.channel.Sleep(me, 1, time.Hour), nil); awake.Add(1) })
		}
		eventually(t, "three wait and the rest are turned away", func() bool { return asleep.Load() == 3 && awake.Load() == 7 })
		close(wake)
		sleepers.Wait()
	})
	t.Run("connections", func(t *testing.T) {
		f := start(t, Quotas{})
		for range maxConnectionsOfProcess { // silent ones count too
			fd := testutil.Must(unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0))
			defer transport.CloseDescriptor(fd)
			want(t, unix.Connect(fd, &unix.SockaddrUnix{Name: f.path}), nil)
		}
		want(t, errorOf(qnx.StatusOf(f.path)), errs.Resource, "limit of connections")
	})
}

// Each call of the backend fails in turn: with an error, and with a panic.
func TestAFailureInTheBackendCostsOneRequest(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error": func() error { return errs.Wrap(errs.Resource, syscall.EIO, "broken") },
		"fatal": func() error { return fatal.OS(syscall.EIO, "broken") },
		"panic": func() error { panic("broken") },
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, Quotas{Objects: 8, Channels: 2, MemoryBytes: 8192})
			s := f.open(t)
			fd := sealed(1)
			defer transport.CloseDescriptor(fd)
			for _, use := range []func() (closer, error){
				func() (closer, error) { return s.session.OpenDevice(me, 0) },
				func() (closer, error) { return s.device.CreateMemory(me, backend.MemorySpec{Size: 1}) },
				func() (closer, error) { return s.device.CreateGroup(me, backend.GroupSpec{}) },
				func() (closer, error) { return s.newChannel() },
				func() (closer, error) { return nothing{}, s.group.Stop(me) },
				func() (closer, error) { return nothing{}, s.group.Restart(me) },
				func() (closer, error) { return nothing{}, errorOf(s.sharing.ReadOnlyID(me, s.memory)) },
				func() (closer, error) {
					return nothing{}, errorOf(s.fences.Import(me, s.channel, fd, 1, make([]backend.Threshold, 2)))
				},
				func() (closer, error) { return nothing{}, s.fences.Check(me, s.group) },
				func() (closer, error) { return nothing{}, closing(s.fences.Export(me, s.channel, 1)) },
			} {
				for failing, before := int32(1), f.live.Load(); ; failing++ {
					var calls atomic.Int32
					f.trouble.Store(new(func() error {
						if calls.Add(1) == failing {
							return fail()
						}
						return nil
					}))
					made, err := use()
					if calls.Load() < failing {
						want(t, err, nil)
						want(t, made.Close(me), nil)
						break
					}
					want(t, err, errs.Resource, "broken")
					same(t, f.live.Load(), before)
				}
			}
			f.trouble.Store(&fail)
			want(t, errorOf(ring(s.channel, 1)), errs.Resource, "broken")
			want(t, s.channel.Sleep(me, 1, time.Hour), nil) // a pulse cannot say why
			f.trouble.Store(nil)
			want(t, s.channel.Sleep(me, 0, time.Hour), nil) // another wait
			want(t, s.channel.Sleep(me, 1, time.Hour), errs.Resource, "broken")
			want(t, s.channel.Sleep(me, 1, time.Hour), nil)
		})
	}
}

func TestASlowRequestHoldsUpNoOther(t *testing.T) {
	f := start(t, Quotas{})
	s := f.open(t)
	inside, finish := make(chan struct{}), make(chan struct{})
	f.trouble.Store(new(func() error { f.trouble.Store(nil); close(inside); <-finish; return nil }))
	var slow sync.WaitGroup
	slow.Go(func() { want(t, errorOf(s.device.CreateAddressSpace(me)), nil) })
	<-inside
	for range 2 * transport.Lanes {
		testutil.Must(ring(s.channel, 1))
	}
	want(t, s.device.Close(me), nil) // during a call on it
	close(finish)
	slow.Wait()
}

func TestTheHotPathAllocatesNothingOnEitherSide(t *testing.T) {
	s := start(t, Quotas{}).open(t)
	hot := func() {
		want(t, cmp.Or(s.session.Admit("Call", backend.Init), errorOf(ring(s.channel, 1)), s.channel.Sleep(me, 1, time.Hour)), nil)
	}
	for range 2 * transport.Lanes {
		hot()
	}
	runtime.GC()
	same(t, testing.AllocsPerRun(50, hot), 0.0)
}

func TestGrants(t *testing.T) {
	grant := Grant{Users: []uint32{70001}, Groups: []uint32{44}}
	for who, covered := range map[*transport.Credentials]bool{
		{User: 0}: true, {User: uint32(os.Geteuid())}: true, {User: 70001}: true, {User: 70002, Groups: []uint32{5, 44}}: true,
		{User: 70002, Groups: []uint32{0, 70001}}: false, {User: 44}: os.Geteuid() == 44,
	} {
		same(t, grant.covers(*who), covered)
	}
}
