package contract

import (
	"context"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/lockorder"
	"github.com/nvrm-go/nvrm/internal/queue"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/tests/internal/calls"
	"github.com/nvrm-go/nvrm/tests/internal/target"
)

// cause is a way to a fatal error.
type cause struct {
	name, verifies string
	kind           error
	call           string
	words          []string
	provoke        func(*calls.Fixture, *stuck) error
}

// insideACall runs fn under the guard of an entry point. It is for causes that
// no argument can bring about.
func insideACall(f *calls.Fixture, fn func()) error {
	_, err := calls.Get[*compute.Context](f).CreateGraph(func(*compute.Recorder) error { fn(); return nil }, nil)
	return err
}

// channelField returns the address of an unexported field of the fixture's channel.
func channelField[T any](f *calls.Fixture, path ...string) *T {
	field := reflect.ValueOf(calls.Get[*nvrmgpu.Channel](f)).Elem().FieldByName("object").Elem()
	for _, name := range path {
		field = field.FieldByName(name)
	}
	return (*T)(field.Addr().UnsafePointer())
}

func queueOf(f *calls.Fixture) *queue.Queue { return channelField[queue.Queue](f, "queue") }

// flipBit damages a field of the fixture's channel, as a stray write would.
func flipBit(f *calls.Fixture, path ...string) { *channelField[byte](f, path...) ^= 1 }

func damagedRing(field string) cause {
	return cause{"a damaged ring " + field, "SR-09", nvrmgpu.ErrFatalConsistency, "Channel.Submit", []string{"ring"},
		func(f *calls.Fixture, _ *stuck) error {
			flipBit(f, "queue", field)
			_, err := calls.Get[*nvrmgpu.Channel](f).Submit(nil)
			return err
		}}
}

var causes = []cause{
	{"a parent closed early", "SR-05", nvrmgpu.ErrOutOfOrderFree, "Lib.Close", []string{"Lib is still needed by Device"},
		func(f *calls.Fixture, _ *stuck) error { return calls.Get[*nvrmgpu.Lib](f).Close() }},
	{"memory closed before its mapping", "SR-05", nvrmgpu.ErrOutOfOrderFree, "Memory.Close", []string{`Mapping "view"`},
		func(f *calls.Fixture, _ *stuck) error {
			memory := calls.Get[*nvrmgpu.Memory](f)
			must(calls.Get[*nvrmgpu.AddressSpace](f).CreateMapping(memory, &nvrmgpu.MappingAttr{Label: "view"}))
			return memory.Close()
		}},
	{"a Close during a wait", "SR-06", nvrmgpu.ErrFatalLogic, "Channel.Close", []string{`Channel "stuck"`, "2 call(s)"},
		func(_ *calls.Fixture, s *stuck) error { return s.channel.Close() }},
	{"a CloseAll during a wait", "SR-06", nvrmgpu.ErrFatalLogic, "Context.CloseAll", []string{"in flight"},
		func(_ *calls.Fixture, s *stuck) error { return s.context.CloseAll() }},
	{"a sum that overflows", "SR-07", nvrmgpu.ErrFatalLogic, "Context.CreateGraph", []string{"9223372036854775807 + 255"},
		func(f *calls.Fixture, _ *stuck) error {
			return insideACall(f, func() { fatal.RoundUp(math.MaxInt, 256) })
		}},
	{"commands past their bound", "SR-07", nvrmgpu.ErrFatalLogic, "Context.CreateGraph", []string{"stays in its room"},
		func(f *calls.Fixture, _ *stuck) error {
			return insideACall(f, func() {
				_, _ = queueOf(f).TrySubmit(new(entry.Call), &queue.Operation{Description: new(queue.Description)}, func(e *queue.Encoder) {
					e.Words = append(e.Words, make([]uint32, 1000)...)
				})
			})
		}},
	{"locks out of order", "SR-08", nvrmgpu.ErrFatalLogic, "Context.CreateGraph", []string{"taking Queue while holding Heap"},
		func(f *calls.Fixture, _ *stuck) error {
			var call entry.Call
			var heap lockorder.Heap
			return insideACall(f, func() {
				heap.Lock(&call.Held)
				_, _ = queueOf(f).TrySubmit(&call, nil, nil)
			})
		}},
	{"a damaged header", "SR-09", nvrmgpu.ErrFatalConsistency, "Channel.Submit", []string{"header"},
		func(f *calls.Fixture, _ *stuck) error {
			flipBit(f, "magic")
			_, err := calls.Get[*nvrmgpu.Channel](f).Submit(nil)
			return err
		}},
	damagedRing("put"), damagedRing("head"),
	{"a fault on a mapping", "SR-11 SR-30", nvrmgpu.ErrFatalUncheckedPanic, "Memory.ReadAt", []string{"invalid memory address"},
		func(f *calls.Fixture, _ *stuck) error {
			device := calls.Get[*nvrmgpu.Device](f)
			closed := must(device.CreateMemory(4096, nil))
			stale := must(closed.Bytes())
			must(0, closed.Close())
			// This would get the same addresses, if they were free.
			_, err := must(device.CreateMemory(4096, nil)).ReadAt(stale, 0)
			return err
		}},
	{"a panic", "SR-11", nvrmgpu.ErrFatalUncheckedPanic, "Context.CreateGraph", []string{"out of ideas"},
		func(f *calls.Fixture, _ *stuck) error { return insideACall(f, func() { panic("out of ideas") }) }},
}

func TestFatalErrors(t *testing.T) {
	safetyOnly(t)
	t.Attr("verifies", "SR-12 SR-13 SR-14 SR-36 SR-73")
	for _, c := range causes {
		t.Run(c.name, func(t *testing.T) { testCause(t, ownEnv(t), c) })
	}
}

func testCause(t *testing.T, env *calls.Env, c cause) {
	t.Attr("verifies", c.verifies)
	f := fixture(t, env)
	handles, s, ctx := f.Everything(), newStuck(t, f, time.Hour), context.Background()
	var waiters []func() error
	for _, wait := range []func() error{
		func() error { return s.fence.Wait(ctx) },
		func() error { _, err := s.channel.Submit(nil); return err },
		func() error { return s.stream.Synchronize(ctx) },
		func() error { return s.context.Synchronize(ctx) },
		func() error { return s.event.WaitUntil(time.Now().Add(time.Hour)) },
		s.buffer.Close,
	} {
		waiters = append(waiters, inBackground(t, wait))
	}
	supervisor := inBackground(t, func() error { return must(safety.WaitLockdown(ctx, env.Backend)).Err })
	target.AwaitWaiters(t, len(waiters))

	start := time.Now()
	err := c.provoke(f, s)
	want(t, err, c.kind, append([]string{c.call}, c.words...)...)
	want(t, supervisor(), c.kind)
	for _, waiter := range waiters {
		want(t, waiter(), nvrmgpu.ErrLockdown)
	}
	requireSilence(t, env, func() { requireLockdown(t, f, handles) })

	fault, locked := safety.Lockdown(env.Backend)
	if !locked || fault.Err.Error() != err.Error() || !safety.IsFatal(err) || fault.Call != c.call {
		t.Errorf("after %q, Lockdown gives %t and %+v", err, locked, fault)
	}
	if fault.Time.Before(start) || fault.Time.After(time.Now()) || !strings.Contains(fault.Stack, "contract.testCause") {
		t.Errorf("the fault has the time %v and the stack\n%s", fault.Time, fault.Stack)
	}
	requireFlightRecord(t, env.Backend, c.call, err)
}

// requireFlightRecord requires that the fatal error is still the last, after all that lockdown has refused.
func requireFlightRecord(t *testing.T, backend nvrmgpu.Backend, call string, fatal error) {
	t.Helper()
	records := safety.Recent(backend)
	queued := slices.ContainsFunc(records, func(r safety.Record) bool { return r.Label == "stuck" && r.Operation == "submit" })
	if last := records[len(records)-1]; last.Call != call || last.Error != fatal.Error() || last.Time.IsZero() || !queued {
		t.Errorf("after %q, the flight recorder has %v", fatal, records)
	}
}

func TestOnlyTheFirstFatalErrorIsRecorded(t *testing.T) {
	safetyOnly(t)
	t.Attr("verifies", "SR-73")
	f := fixture(t, ownEnv(t))
	lib := calls.Get[*nvrmgpu.Lib](f)
	newStuck(t, f, time.Hour)
	var first error
	want(t, insideACall(f, func() { first = lib.Close(); panic("second") }), nvrmgpu.ErrLockdown)
	requireFlightRecord(t, f.Backend, "Lib.Close", first)
}

// requireLockdown makes every call. It also pins the refusals that win over lockdown.
func requireLockdown(t *testing.T, f *calls.Fixture, handles map[*calls.Call][]any) {
	t.Helper()
	for _, c := range calls.All() {
		switch {
		case c.Exempt:
			wantFrom(t, f, c, nil, nil)
		case !c.InSubset:
			wantFrom(t, f, c, handles[c], nvrmgpu.ErrNotSupported)
		default:
			wantFrom(t, f, c, handles[c], nvrmgpu.ErrLockdown)
		}
		if c.Closes() {
			wantFrom(t, f, c, []any{calls.Nil(c.Takes[0])}, nil)
		}
		if c.Closes() && c.InSubset {
			wantFrom(t, f, c, []any{calls.Zero(c.Takes[0])}, nvrmgpu.ErrInvalidHandle)
		}
	}
}

func TestAPanicPropagatesInTheStandardBuild(t *testing.T) {
	standardOnly(t)
	env := ownEnv(t)
	c := must(compute.Open(env.Backend, nil))
	defer func() {
		if value := recover(); value != "out of ideas" {
			t.Errorf("recovered %v", value)
		}
		want(t, c.CloseAll(), nil)
	}()
	_, _ = c.CreateGraph(func(*compute.Recorder) error { panic("out of ideas") }, nil)
}

func TestNoCallWaitsForEver(t *testing.T) {
	t.Attr("verifies", "SR-27")
	f := fixture(t, ownEnv(t))
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	soon, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	patient, hasty := newStuck(t, f, time.Hour), newStuck(t, f, 5*time.Millisecond)
	for name, c := range map[string]struct {
		wait  func() error
		cause error
	}{
		"a cancelled context": {func() error { return patient.fence.Wait(ended) }, context.Canceled},
		"a context's timer":   {func() error { return patient.stream.Synchronize(soon) }, context.DeadlineExceeded},
		"a deadline":          {func() error { return patient.event.WaitUntil(time.Now()) }, context.DeadlineExceeded},
		"the Timeout":         {func() error { return hasty.context.Synchronize(context.Background()) }, context.DeadlineExceeded},
		"a full ring":         {func() error { _, err := hasty.channel.Submit(nil); return err }, context.DeadlineExceeded},
		"Close":               {hasty.buffer.Close, context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			err := inBackground(t, c.wait)()
			want(t, err, nvrmgpu.ErrTimeout)
			want(t, err, c.cause)
		})
	}
}
