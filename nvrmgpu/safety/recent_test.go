package safety_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/kernels"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

func must[T any](value T, err error) T { return testutil.Must(value, err) }

// flight is a context on a board of its own.
type flight struct {
	*testing.T
	backend nvrmgpu.Backend
	gpu     *compute.Context
	buffer  *compute.Buffer
}

func newFlight(t *testing.T) *flight {
	f := &flight{T: t, backend: sim.ForTest(t, &sim.Attr{Checks: sim.ChecksOff}).Backend()}
	f.gpu = must(compute.Open(f.backend, &compute.ContextAttr{Label: "gpu"}))
	t.Cleanup(func() { f.ok(f.gpu.CloseAll()) })
	f.buffer = must(f.gpu.CreateBuffer(256, &compute.BufferAttr{Label: "frame"}))
	return f
}

func (f *flight) ok(errs ...error) {
	f.Helper()
	if err := errors.Join(errs...); err != nil {
		f.Fatal(err)
	}
}

func (f *flight) stream(label string) *compute.Stream {
	return must(f.gpu.CreateStream(&compute.StreamAttr{Label: label, QueueDepth: 16, StagingBytes: 4096}))
}

func (f *flight) fill() *compute.Fill {
	return &compute.Fill{Dst: compute.Region{Buffer: f.buffer}, WidthBytes: 256}
}

func (f *flight) count(matches func(safety.Record) bool) int {
	return len(slices.DeleteFunc(safety.Recent(f.backend), func(r safety.Record) bool { return !matches(r) }))
}

func TestRecentTellsWhatWasDoneInOrder(t *testing.T) {
	t.Attr("verifies", "SR-72")
	f := newFlight(t)
	left, right := f.stream("left"), f.stream("right")
	event := must(f.gpu.CreateEvent(&compute.EventAttr{Label: "filled"}))
	graph := must(f.gpu.CreateGraph(func(r *compute.Recorder) error { return r.Fill(f.fill()) }, &compute.GraphAttr{Label: "clear"}))
	vecadd, p := must(must(f.gpu.OpenModule(kernels.Fatbin("vecadd"), nil)).Function("vecadd")), compute.Ptr(f.buffer, 0)
	launch := &compute.Launch{Function: vecadd, Grid: compute.Dim{X: 1}, Block: compute.Dim{X: 1}}
	start := time.Now()

	f.ok(safety.SetMode(f.backend, safety.Init), left.Fill(f.fill()), left.Record(event), right.WaitEvent(event), right.LaunchGraph(graph),
		right.Launch(launch, p, p, p, compute.Value(int32(1))), right.Synchronize(t.Context()), f.gpu.Fill(t.Context(), f.fill()))
	must(left.Done())
	must(left.Done())
	bad := left.Fill(nil)
	f.ok(left.Close())
	closed := left.Flush()
	want := []safety.Record{
		{Call: "safety.SetMode"},
		{Object: "Stream", Label: "left", Operation: "fill"},
		{Object: "Stream", Label: "left", Operation: "record", Name: "filled"},
		{Object: "Stream", Label: "right", Operation: "wait", Name: "filled"},
		{Object: "Stream", Label: "right", Operation: "graph", Name: "clear"},
		{Object: "Stream", Label: "right", Operation: "launch", Name: "vecadd"},
		{Object: "Stream", Label: "right", Call: "Stream.Synchronize", Time: start},
		{Object: "Context", Label: "gpu", Operation: "fill"},
		{Object: "Context", Label: "gpu", Call: "Context.Fill", Time: start},
		{Object: "Stream", Label: "left", Call: "Stream.Done", Repeats: 1},
		{Object: "Stream", Label: "left", Call: "Stream.Fill", Error: bad.Error(), Time: start},
		{Object: "Stream", Label: "left", Call: "Stream.Close"},
		{Object: "Stream", Label: "left", Call: "Stream.Flush", Error: closed.Error(), Time: start},
	}
	bad.(*nvrmgpu.Error).Detail = "the caller's own"

	all := safety.Recent(f.backend)
	before, ids := len(all)-len(want), map[uint64]string{}
	for i, got := range all[before:] {
		if label, seen := ids[got.ID]; seen && label != got.Label {
			t.Errorf("%v has the ID of %q", got, label)
		}
		ids[got.ID] = got.Label
		want[i].Sequence, want[i].ID = uint64(before+i+1), got.ID
		if !got.Time.Before(start) && !got.Time.After(time.Now()) {
			got.Time = start
		}
		if got != want[i] {
			t.Errorf("got %v, want %v", got, want[i])
		}
	}
	if other := safety.Recent(sim.ForTest(t, nil).Backend()); len(ids) != 4 || len(other) > 0 {
		t.Errorf("the IDs are %v, and another backend has %v", ids, other)
	}
}

func TestRecentHasAnErrorThatIsPassedOn(t *testing.T) {
	t.Attr("verifies", "SR-72")
	f := newFlight(t)
	if err := f.gpu.Recover(io.ErrClosedPipe); err != io.ErrClosedPipe {
		t.Fatal(err)
	}
	if f.count(func(r safety.Record) bool { return r.Error == "nvrmgpu: Context.Recover: "+io.ErrClosedPipe.Error() }) != 1 {
		t.Error(safety.Recent(f.backend))
	}
}

func TestErrorsThatDifferOnlyInTheirCauseAreNoRepeats(t *testing.T) {
	t.Attr("verifies", "SR-72")
	board := sim.ForTest(t, nil)
	f := &flight{T: t, backend: board.Backend(), gpu: must(compute.Open(board.Backend(), nil))}
	for _, errno := range []syscall.Errno{syscall.EIO, syscall.EBUSY} {
		board.Inject(sim.Fault{Kind: sim.SystemCall, Errno: errno})
		_, err := f.gpu.CreateBuffer(1, &compute.BufferAttr{Dedicated: true})
		if !errors.Is(err, errno) || f.count(func(r safety.Record) bool { return r.Error == err.Error() && r.Repeats == 0 }) != 1 {
			t.Errorf("after %v the records are %v", err, safety.Recent(f.backend))
		}
	}
	f.ok(f.gpu.Close())
}

type ownError struct{ text string }

func (e *ownError) Error() string { return e.text }

func TestTheApplicationsErrorsCannotHarmTheRecords(t *testing.T) {
	t.Attr("verifies", "SR-72 SR-73 SR-74")
	f := newFlight(t)
	last := func() string { records := safety.Recent(f.backend); return records[len(records)-1].Error }
	for name, passOn := range map[string]func(error){
		"Context.CreateGraph: record failed": func(err error) { _, _ = f.gpu.CreateGraph(func(*compute.Recorder) error { return err }, nil) },
		"Context.Recover":                    func(err error) { _ = f.gpu.Recover(err) },
	} {
		own := &ownError{"as it was"}
		passOn(own)
		if own.text = strings.Repeat("x", 1<<20); last() != "nvrmgpu: "+name+": as it was" {
			t.Errorf("an error that has changed since is recorded as %.100q", last())
		}
		if passOn(own); len(last()) != 4096 {
			t.Errorf("%s: %d bytes of a long error are kept", name, len(last()))
		}
		if passOn((*ownError)(nil)); !strings.Contains(last(), "nil pointer") {
			t.Errorf("%s: an error that cannot be printed is recorded as %q", name, last())
		}
	}
}

func TestABusyStreamAndPollsPushOutOnlyTheirOwnSort(t *testing.T) {
	t.Attr("verifies", "SR-72")
	f := newFlight(t)
	quiet, busy := f.stream("quiet"), f.stream("busy")
	f.ok(quiet.Fill(f.fill()), quiet.Synchronize(t.Context()))
	first := quiet.Copy(nil)
	for range 300 {
		f.ok(busy.Fill(f.fill()))
		must(busy.Done())
	}
	for range 300 {
		_ = busy.Fill(nil)
	}
	check := func(what string, want int, matches func(safety.Record) bool) {
		t.Helper()
		if got := f.count(matches); got != want {
			t.Errorf("%s: %d records, want %d", what, got, want)
		}
	}
	check("the first error", 1, func(r safety.Record) bool { return r.Error == first.Error() })
	check("the repeated error", 1, func(r safety.Record) bool { return r.Error != "" && r.Repeats == 299 })
	check("the quiet stream", 1, func(r safety.Record) bool { return r.Label == "quiet" && r.Operation != "" })
	check("the busy stream", 63, func(r safety.Record) bool { return r.Label == "busy" && r.Operation != "" })
	check("calls", 128, func(r safety.Record) bool { return r.Call != "" && r.Error == "" })
	for range 100 {
		_, _ = busy.Fill(nil), busy.Copy(nil)
	}
	check("errors", 32, func(r safety.Record) bool { return r.Error != "" })
}

func TestRecentKeepsTheStreamsThatWereClosedLast(t *testing.T) {
	t.Attr("verifies", "SR-72 SR-74")
	f := newFlight(t)
	f.ok(f.gpu.Fill(t.Context(), f.fill()))
	var streams []*compute.Stream
	for i := range 20 {
		s := f.stream(strconv.Itoa(i))
		f.ok(s.Fill(f.fill()))
		streams = append(streams, s)
	}
	for _, s := range slices.Backward(streams) {
		f.ok(s.Close())
	}
	var labels []string
	for _, r := range safety.Recent(f.backend) {
		if r.Operation != "" {
			labels = append(labels, r.Label)
		}
	}
	if got := strings.Join(labels, " "); got != "gpu 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15" {
		t.Error(got)
	}
}

func TestARecordIsOneLineAndSurvivesJSON(t *testing.T) {
	t.Attr("verifies", "SR-72")
	when := time.Date(2026, 3, 4, 5, 6, 7, 8000, time.FixedZone("", 3600))
	for _, c := range []struct {
		safety.Record
		line, json string
	}{
		{safety.Record{Sequence: 1, Call: "Open"}, "#1 Open", `{"sequence":1,"call":"Open"}`},
		{safety.Record{Sequence: 2, Object: "Stream", ID: 7, Call: "Stream.Done", Repeats: 2}, "#2 Stream 7: Stream.Done (3 times)",
			`{"sequence":2,"object":"Stream","id":7,"call":"Stream.Done","repeats":2}`},
		{safety.Record{Sequence: 3, Object: "Stream", Label: "a\"\n%s", Operation: "graph", Name: "\x1b[2J"}, `#3 Stream "a\"\n%s": graph "\x1b[2J"`,
			`{"sequence":3,"object":"Stream","label":"a\"\n%s","operation":"graph","name":"\u001b[2J"}`},
		{safety.Record{Sequence: 4, Time: when, Call: "Open", Error: "Open: two\nlines"}, `#4 2026-03-04T04:06:07.000008Z "Open: two\nlines"`,
			`{"sequence":4,"time":"2026-03-04T05:06:07.000008+01:00","call":"Open","error":"Open: two\nlines"}`},
	} {
		var back safety.Record
		line, encoded := fmt.Sprint(c.Record), must(json.Marshal(c.Record))
		if err := json.Unmarshal(encoded, &back); err != nil || line != c.line || string(encoded) != c.json || back.String() != line {
			t.Errorf("got %s and %s, which gives %v, %v", line, encoded, back, err)
		}
	}
}
