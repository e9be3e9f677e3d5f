//go:build linux

package qnx

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/qnx/transport"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

// These tests bound times only from below, or by far less than the 30 s after which
// a connection breaks. So a busy machine cannot fail them.
const (
	shortGrace = 20 * time.Millisecond
	soonEnough = 5 * time.Second
)

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

// leftover is what a call that succeeds hands to its caller.
type leftover func(backend.Caller) error

func (l leftover) Close(caller backend.Caller) error { return l(caller) }

func descriptor(fd int, err error) (closer, error) {
	return leftover(func(backend.Caller) error { return unix.Close(fd) }), err
}

func nothing(err error) (closer, error) {
	return leftover(func(backend.Caller) error { return nil }), err
}

// everyCall has each call that makes requests and is no release.
func everyCall(r *relay, c *client) map[string]func(backend.Caller) (closer, error) {
	dmabuf := testutil.Must(c.sharing.Export(me, c.memory, false))
	camera, _, err := r.kernel.CreateFence()
	testutil.Must(0, err)
	r.t.Cleanup(func() { testutil.Must(0, errors.Join(unix.Close(dmabuf), unix.Close(camera))) })
	conditions := make([]backend.Threshold, 1)
	testutil.Must(c.fences.Import(me, c.channel, camera, 1, conditions))
	all := map[string]func(backend.Caller) (closer, error){
		"Open":        func(by backend.Caller) (closer, error) { return r.Open(by, new(fatal.Latch)) },
		"ListDevices": func(by backend.Caller) (closer, error) { return nothing(errorOf(c.ListDevices(by))) },
		"OpenDevice":  func(by backend.Caller) (closer, error) { return c.OpenDevice(by, 0) },
		"AvailableMemory": func(by backend.Caller) (closer, error) {
			_, _, err := c.device.AvailableMemory(by)
			return nothing(err)
		},
		"FlushL2":      func(by backend.Caller) (closer, error) { return nothing(c.device.FlushL2(by)) },
		"CreateMemory": func(by backend.Caller) (closer, error) { return c.device.CreateMemory(by, backend.MemorySpec{Size: 1}) },
		"Import":       func(by backend.Caller) (closer, error) { return c.sharing.Import(by, dmabuf, true) },
		"Export":       func(by backend.Caller) (closer, error) { return descriptor(c.sharing.Export(by, c.memory, true)) },
		"MapView": func(by backend.Caller) (closer, error) {
			view, err := c.memory.MapView(by)
			return leftover(func(backend.Caller) error { return c.memory.Revoke(me, view) }), err
		},
		"CreateAddressSpace": func(by backend.Caller) (closer, error) { return c.device.CreateAddressSpace(by) },
		"Map": func(by backend.Caller) (closer, error) {
			address, err := c.space.Map(by, c.memory, backend.MapSpec{})
			return leftover(func(backend.Caller) error { return c.space.Unmap(me, address) }), err
		},
		"CreateGroup":   func(by backend.Caller) (closer, error) { return c.device.CreateGroup(by, backend.GroupSpec{}) },
		"CreateChannel": func(by backend.Caller) (closer, error) { return c.newChannel(by, c.group) },
		"ExportFence":   func(by backend.Caller) (closer, error) { return descriptor(c.fences.Export(by, c.channel, 0)) },
		"ImportFence": func(by backend.Caller) (closer, error) {
			_, err := c.fences.Import(by, c.channel, camera, 2, conditions)
			return leftover(func(backend.Caller) error { return c.fences.Cancel(me, c.channel, 2) }), err
		},
		"Check": func(by backend.Caller) (closer, error) { return nothing(c.fences.Check(by, c.group)) },
	}
	if m := c.device.Manage(); m != nil {
		events := testutil.Must(m.OpenEvents(me, 1))
		target := []backend.ClockTarget{{Domain: backend.GraphicsClock, Hz: 612e6}}
		for name, call := range map[string]func(backend.Caller) error{
			"ClockDomains": func(by backend.Caller) error { return errorOf(m.ClockDomains(by)) },
			"ClockPoints":  func(by backend.Caller) error { return errorOf(m.ClockPoints(by, backend.GraphicsClock)) },
			"ReadClock": func(by backend.Caller) error {
				return errorOf(m.ReadClock(by, backend.GraphicsClock, backend.ActualClock))
			},
			"Sensors":         func(by backend.Caller) error { return errorOf(m.Sensors(by, backend.Load)) },
			"ReadSensor":      func(by backend.Caller) error { _, _, err := m.ReadSensor(by, backend.Load, ""); return err },
			"SetThermalLimit": func(by backend.Caller) error { return m.SetThermalLimit(by, 90_000) },
			"Time":            func(by backend.Caller) error { return errorOf(m.Time(by)) },
			"Next":            func(by backend.Caller) error { _, _, err := events.Next(by, 0); return err },
		} {
			all[name] = func(by backend.Caller) (closer, error) { return nothing(call(by)) }
		}
		all["RequestClocks"] = func(by backend.Caller) (closer, error) { return m.RequestClocks(by, target) }
		all["OpenEvents"] = func(by backend.Caller) (closer, error) { return m.OpenEvents(by, 1) }
	}
	return all
}

// The server falls silent at each request of each call in turn, and then answers after all.
func TestEveryLateRequestTimesOutAndIsUndone(t *testing.T) {
	r := startRelay(t)
	r.grace = shortGrace
	c := r.open()
	for name, call := range everyCall(r, c) {
		r.hold(func(request) bool { return false })
		made := testutil.Must(call(me))
		requests, _ := r.seen()
		testutil.Must(0, made.Close(me))
		before := r.settled()
		for n := range requests {
			r.hold(fromNth(n))
			var err error
			took := timed(func() { _, err = call(within(0)) })
			if !errors.Is(err, errs.Timeout) || !strings.Contains(err.Error(), r.path) || took > soonEnough {
				t.Fatalf("%s, held at request %d: %v after %v", name, n, err, took)
			}
			r.release()
			c.drain(t)
			eventually(t, func() string {
				if now := r.held(); now != before {
					return fmt.Sprintf("%s, held at request %d, went from %s to %s", name, n, before, now)
				}
				return ""
			})
		}
		testutil.Must(0, testutil.Must(call(me)).Close(me))
	}
}

// makeLate leaves one request unanswered, which is of no order.
func makeLate(t *testing.T, c *client) {
	t.Helper()
	_, _, err := c.device.AvailableMemory(within(0))
	wantError(t, "a held request", err, errs.Timeout)
}

func TestAServerThatHasBeenAnsweringGetsOneGrace(t *testing.T) {
	r := startRelay(t)
	c := r.open()
	r.hold(everything)
	if took := timed(func() { makeLate(t, c) }); took < 250*time.Millisecond {
		t.Errorf("a request past its deadline was given up after %v", took)
	}
	// The grace runs from when that request was sent, which on a busy machine is well after its call began.
	time.Sleep(time.Until(c.backlog.oldest(me, time.Now()).Add(grace)))
	for range 100 { // With a grace each, these would take 25 s.
		makeLate(t, c)
	}
	if arrived, _ := r.seen(); len(arrived) != 1 {
		t.Errorf("%d requests were sent, although their deadline had passed", len(arrived))
	}
	goroutines := runtime.NumGoroutine()
	for range 3 * transport.Lanes {
		if took := timed(func() { _, _ = c.ListDevices(within(10 * time.Millisecond)) }); took < 10*time.Millisecond {
			t.Errorf("a request was given up after %v, before its deadline", took)
		}
	}
	if piled := runtime.NumGoroutine() - goroutines; piled >= transport.Lanes {
		t.Errorf("%d goroutines have piled up", piled)
	}
	r.release()
	c.drain(t)
	r.hold(nth(0))
	time.AfterFunc(time.Millisecond, r.release)
	c.grace = soonEnough
	wantError(t, "the grace is back", errorOf(c.ListDevices(within(-time.Hour))), nil)
}

func TestALateRequestHoldsUpNoUnrelatedOne(t *testing.T) {
	r := startRelay(t)
	r.grace = shortGrace
	c := r.open()
	other := testutil.Must(c.device.CreateGroup(me, backend.GroupSpec{}))
	r.hold(nth(0))
	wantError(t, "Stop", c.group.Stop(within(0)), errs.Timeout)
	channel := testutil.Must(c.newChannel(within(soonEnough), other))
	if testutil.Must(ringUntilAnswered(channel, 0)) != backend.Taken {
		t.Error("another group cannot ring")
	}
	testutil.Must(0, channel.Close(within(soonEnough)))
}

func TestRingNeverWaitsLong(t *testing.T) {
	r := startRelay(t)
	c := r.open()
	neighbour := testutil.Must(c.newChannel(me, c.group))
	var strangers []backend.Channel
	for range transport.Lanes {
		strangers = append(strangers, testutil.Must(c.newChannel(me, testutil.Must(c.device.CreateGroup(me, backend.GroupSpec{})))))
	}
	r.hold(everything)
	want := func(what string, channel backend.Channel, wanted backend.Submission) time.Duration {
		t.Helper()
		return timed(func() {
			if got := testutil.Must(channel.Ring(within(time.Hour), 0)); got != wanted {
				t.Errorf("%s gave %v, want %v", what, got, wanted)
			}
		})
	}
	if took := want("the first Ring", c.channel, backend.Unconfirmed); took < 10*time.Millisecond || took > soonEnough {
		t.Errorf("the first Ring took %v", took)
	}
	took := timed(func() {
		for range 1000 { // At 10 ms each, these would take 10 s.
			want("the next Ring", c.channel, backend.Refused)
		}
	})
	if took > soonEnough {
		t.Errorf("Rings behind an unconfirmed one took %v", took)
	}
	want("a neighbour's Ring", neighbour, backend.Refused)
	for _, stranger := range strangers[1:] {
		want("another group's Ring", stranger, backend.Unconfirmed)
	}
	want("a Ring with no lane", strangers[0], backend.Refused)
	r.release()
	if testutil.Must(ringUntilAnswered(c.channel, 0)) != backend.Taken {
		t.Error("the channel stays refused")
	}
}

func TestNothingOvertakesALateRequestOfItsGroup(t *testing.T) {
	type step func(*client, backend.Caller) error
	ring := func(c *client, _ backend.Caller) error { return errorOf(c.channel.Ring(me, 0)) }
	stop := func(c *client, by backend.Caller) error { return c.group.Stop(by) }
	restart := func(c *client, by backend.Caller) error { return c.group.Restart(by) }
	r := startRelay(t)
	r.grace = shortGrace
	for lateName, late := range map[string]step{"Ring": ring, "Stop": stop, "Restart": restart} {
		for name, later := range map[string]step{
			"Ring": ring, "Stop": stop, "Restart": restart,
			"Channel.Close": func(c *client, by backend.Caller) error { return c.channel.Close(by) },
			"Group.Close":   func(c *client, by backend.Caller) error { return c.group.Close(by) },
		} {
			c := r.open()
			r.hold(nth(0))
			_ = late(c, within(0))
			_ = later(c, within(5*time.Millisecond))
			var patient sync.WaitGroup
			patient.Go(func() { _ = stop(c, me) })
			time.Sleep(5 * time.Millisecond)
			if _, passed := r.seen(); len(passed) != 0 {
				t.Errorf("%s or a patient Stop overtook a late %s: %v", name, lateName, passed)
			}
			r.release()
			patient.Wait()
			c.drain(t)
		}
	}
}

func TestReleasesAreCarriedOutInOrderOnceTheServerAnswers(t *testing.T) {
	r := startRelay(t)
	r.grace = shortGrace
	c := r.open()
	camera, _, err := r.kernel.CreateFence()
	testutil.Must(0, err)
	defer transport.CloseDescriptor(camera)
	before := r.settled()
	var want []request
	var releases []closer
	for range 3 * transport.Lanes {
		mem := testutil.Must(c.device.CreateMemory(me, backend.MemorySpec{Size: 1}))
		address := testutil.Must(c.space.Map(me, mem, backend.MapSpec{}))
		id := c.idOf(mem)
		want = append(want, request{wire.CloseObject, id + 1}, request{wire.CloseObject, id})
		releases = append(releases, leftover(func(by backend.Caller) error { return c.space.Unmap(by, address) }), mem)
	}
	testutil.Must(c.fences.Import(me, c.channel, camera, 1, make([]backend.Threshold, 1)))
	want = append(want, request{wire.CancelImport, c.idOf(c.channel)})
	releases = append(releases, leftover(func(by backend.Caller) error { return c.fences.Cancel(by, c.channel, 1) }))

	r.hold(nth(0))
	for _, release := range releases {
		wantError(t, "a release", release.Close(within(time.Millisecond)), errs.Timeout)
	}
	r.release()
	c.drain(t)
	if _, passed := r.seen(); !slices.Equal(passed, want) {
		t.Errorf("the server got %v, want %v", passed, want)
	}
	eventually(t, func() string { return strings.TrimPrefix(r.held(), before) })
}

func TestTheBacklogIsFreedInAStateThatAllowsNoClose(t *testing.T) {
	r := startRelay(t)
	r.grace = shortGrace
	c := r.open()
	before := r.settled()
	mem := testutil.Must(c.device.CreateMemory(me, backend.MemorySpec{Size: 1}))
	spare := testutil.Must(c.device.CreateMemory(me, backend.MemorySpec{Size: 1}))
	r.hold(nth(0))
	wantError(t, "a late Close", mem.Close(within(0)), errs.Timeout)
	wantError(t, "an unsent Close", spare.Close(within(0)), errs.Timeout)
	testutil.Must(0, SetState(r.serverPath, wire.Operational))
	r.release()
	c.drain(t)
	eventually(t, func() string { return strings.TrimPrefix(r.held(), before) })
}

func TestAHandleThatCouldNotBeUsedIsDropped(t *testing.T) {
	r := startRelay(t)
	r.grace = shortGrace
	c := r.open()
	camera, _, err := r.kernel.CreateFence()
	testutil.Must(0, err)
	defer transport.CloseDescriptor(camera)
	before := r.settled()
	handle := testutil.Must(c.fetchWord(me, terms{}, wire.ViewMemory, c.idOf(c.memory)))
	r.hold(nth(0))
	testutil.Must(c.channel.Ring(me, 0))
	time.Sleep(shortGrace)
	wantError(t, "opening a handle", errorOf(c.openHandle(within(0), handle)), errs.Timeout)
	// This lends its descriptor, and then waits in vain behind the Ring.
	_, err = c.fences.Import(within(100*time.Millisecond), c.channel, camera, 1, make([]backend.Threshold, 1))
	wantError(t, "Import", err, errs.Timeout)
	r.release()
	c.drain(t)
	eventually(t, func() string { return strings.TrimPrefix(r.held(), before) })
}

func TestASleepEndsWithItsTimeoutWhateverTheServerDoes(t *testing.T) {
	r := startRelay(t)
	c := r.open()
	r.hold(everything)
	// A sleep that waited out the grace for its watch would take 250 ms.
	var times []time.Duration
	for number := range uint64(3 * transport.Lanes) {
		times = append(times, timed(func() { testutil.Must(0, c.channel.Sleep(within(time.Hour), number+1, time.Millisecond)) }))
	}
	if late, unsent := slices.Min(times[:transport.Lanes]), slices.Min(times[transport.Lanes:]); max(late, unsent) > 100*time.Millisecond {
		t.Errorf("the sleeps took %v", times)
	}
	c.grace = shortGrace
	if took := timed(func() { testutil.Must(0, c.channel.Sleep(within(0), 99, time.Hour)) }); took > soonEnough {
		t.Errorf("a sleep outlasted its caller's deadline by %v", took)
	}
}

func TestClosingHangsUpOnASilentServer(t *testing.T) {
	r := startRelay(t)
	r.grace = shortGrace
	before, goroutines := r.settled(), runtime.NumGoroutine()
	c := r.open()
	r.hold(everything)
	wantError(t, "Export", errorOf(c.sharing.Export(within(0), c.memory, false)), errs.Timeout)
	wantError(t, "Close", c.memory.Close(within(0)), errs.Timeout)
	c.closed = true
	if took := timed(func() { wantError(t, "Session.Close", c.Close(within(shortGrace)), errs.Timeout) }); took > soonEnough {
		t.Errorf("closing took %v", took)
	}
	if entries := c.backlog.entries.Load(); entries != 0 {
		t.Errorf("%d entries of the backlog have outlived the session", entries)
	}
	r.release()
	eventually(t, func() string { return strings.TrimPrefix(r.held(), before) })
	eventually(t, func() string {
		return strings.Repeat("a goroutine is left; ", max(runtime.NumGoroutine()-goroutines, 0))
	})
}

func TestALateRequestThatIsNeverAnsweredBreaksTheConnection(t *testing.T) {
	r := startRelay(t)
	r.maxSilence = time.Second
	c := r.open()
	r.hold(everything)
	testutil.Must(c.channel.Ring(me, 0))
	wantError(t, "Stop", c.group.Stop(within(time.Hour)), errs.Resource)
	eventually(t, func() string {
		if !errors.Is(c.Admit("Call", backend.AllModes), errs.Resource) {
			return "calls are still admitted"
		}
		return ""
	})
	wantError(t, "Ring", errorOf(c.channel.Ring(me, 0)), errs.Resource)
}

func TestTheBacklogSendsNothingInLockdown(t *testing.T) {
	if !tags.Safety {
		t.Skip("only the safety build locks down")
	}
	r := startRelay(t)
	r.grace = shortGrace
	c := r.open()
	defer c.hangUp()
	r.hold(everything)
	wantError(t, "CreateChannel", errorOf(c.newChannel(within(0), c.group)), errs.Timeout)
	wantError(t, "Close", c.memory.Close(within(0)), errs.Timeout)
	var waiting sync.WaitGroup
	waiting.Go(func() { wantError(t, "a Stop that was waiting", c.group.Stop(me), errs.Lockdown) })
	time.Sleep(shortGrace)
	_ = c.latch.Trip(errs.New(errs.FatalLogic, "a test"))
	r.release()
	waiting.Wait()
	c.drain(t)
	if _, passed := r.seen(); len(passed) > 1 {
		t.Errorf("the server got %v", passed)
	}
}

// The clients of one server share its driver, and with it the knowledge of failed work.
func TestFailureTravelsBetweenClients(t *testing.T) {
	r := startRelay(t)
	producer, consumer := r.open(), r.open()
	fence := testutil.Must(producer.fences.Export(me, producer.channel, 5000))
	defer transport.CloseDescriptor(fence)
	producer.closed = true
	producer.hangUp() // as at its death
	eventually(t, func() string { return map[bool]string{false: "the fence is pending"}[transport.Signalled(fence)] })

	testutil.Must(consumer.fences.Import(me, consumer.channel, fence, 1, make([]backend.Threshold, 1)))
	testutil.Must(0, consumer.fences.Check(me, consumer.group))
	transport.Uint64At(consumer.memory.Bytes(), backend.StatusBytes+backend.FencesPassedOffset).Store(1)
	err := consumer.fences.Check(me, consumer.group)
	if wantError(t, "Check", err, errs.GPUFault); err != nil && !strings.Contains(err.Error(), "fence of failed work") {
		t.Errorf("the error is %v", err)
	}
	testutil.Must(0, errors.Join(consumer.group.Stop(me), consumer.group.Restart(me), consumer.fences.Check(me, consumer.group)))
}

func TestFencesAllocateNothingOnEitherSide(t *testing.T) {
	r := startRelay(t)
	r.path = r.serverPath // The relay allocates.
	c := r.open()
	testutil.Must(0, c.fences.Check(me, c.group))
	conditions, sequence := make([]backend.Threshold, 1), uint64(0)
	passed := transport.Uint64At(c.memory.Bytes(), backend.StatusBytes+backend.FencesPassedOffset)
	hot := func() {
		fence := testutil.Must(c.fences.Export(within(time.Hour), c.channel, 0))
		sequence++
		testutil.Must(c.fences.Import(me, c.channel, fence, sequence, conditions))
		testutil.Must(0, c.fences.Cancel(me, c.channel, sequence))
		testutil.Must(c.fences.Import(me, c.channel, fence, sequence, conditions))
		passed.Store(sequence)
		testutil.Must(0, c.fences.Check(me, c.group))
		transport.CloseDescriptor(fence)
	}
	for range 20 {
		hot()
	}
	if allocations := testing.AllocsPerRun(100, hot); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
