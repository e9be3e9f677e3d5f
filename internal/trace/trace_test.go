package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/internal/tools"
)

const (
	sample = "testdata/trace-v1.json"
	us     = time.Microsecond
	label  = "left \"eye\"\\\n<ü>"
)

func open(t testing.TB, path string) *Writer {
	w := testutil.Must(Open(path))
	t.Cleanup(func() { _ = w.Close() })
	return w
}

func scratch(t testing.TB) string { return filepath.Join(t.TempDir(), "t.json") }

// load also holds the file to be whole JSON, by the standard library's judgement.
func load(t *testing.T, path string) *Trace {
	t.Helper()
	data := testutil.Must(os.ReadFile(path))
	if !json.Valid(data) {
		t.Fatalf("not JSON:\n%s", data)
	}
	return testutil.Must(Read(bytes.NewReader(data)))
}

func count(tr *Trace) (n int) {
	for _, track := range tr.Tracks {
		n += len(track.Slices)
	}
	return n
}

// play reports a graph launch, a wait that overlaps a copy, and a failure.
func play(w *Writer) {
	o := w.Observer()
	at := func(d time.Duration) time.Time { return w.timeline.origin.Add(d) }
	o.Object(tools.Object{ID: 7, Kind: "Stream", Label: label})
	o.Object(tools.Object{ID: 8, Kind: "Channel", Label: "copies"})
	o.Call(tools.Call{Name: "Stream.LaunchGraph", Object: 7, Start: at(10 * us), End: at(12*us + 7)})
	o.Span(tools.Span{Stream: 7, Kind: "launch", Name: "saxpy", Node: true, Queued: at(11 * us), Start: at(20 * us), End: at(50 * us)})
	o.Span(tools.Span{Stream: 7, Kind: "graph", Name: "frame", Queued: at(11 * us), Start: at(20 * us), End: at(60 * us)})
	o.Span(tools.Span{Stream: 8, Kind: "copy", Bytes: 4096, Queued: at(31 * us), Start: at(33 * us), End: at(64 * us)})
	o.Call(tools.Call{Name: "Stream.Synchronize", Object: 7, Start: at(13 * us), End: at(61 * us)})
	o.Call(tools.Call{Name: "Context.Copy", Object: 2, Start: at(30 * us), End: at(65 * us)})
	o.Object(tools.Object{ID: 7, Kind: "Stream", Label: label, Closed: true})
	o.Call(tools.Call{Name: "Stream.Close", Object: 7, Start: at(70 * us), End: at(71 * us), Err: errors.New("too late")})
}

func checkPlayed(t *testing.T, got *Trace) {
	t.Helper()
	want := &Trace{
		Program: "trace.test",
		Tracks: []Track{
			{1, "API calls 1", []Slice{
				{Kind: "call", Name: "Stream.LaunchGraph", Start: 10 * us, Duration: 2*us + 7},
				{Kind: "call", Name: "Stream.Synchronize", Start: 13 * us, Duration: 48 * us},
				{Kind: "call", Name: "Stream.Close", Start: 70 * us, Duration: us, Failed: true},
			}},
			{2, "API calls 2", []Slice{{Kind: "call", Name: "Context.Copy", Start: 30 * us, Duration: 35 * us}}},
			{1007, label, []Slice{
				{Kind: "graph", Name: "frame", Start: 20 * us, Duration: 40 * us},
				{Kind: "launch", Name: "saxpy", Start: 20 * us, Duration: 30 * us, Node: true},
			}},
			{1008, "copies", []Slice{{Kind: "copy", Name: "copy", Start: 33 * us, Duration: 31 * us, Bytes: 4096}}},
		},
		Arrows: []Arrow{{Point{1, 11 * us}, Point{1007, 20 * us}}, {Point{2, 31 * us}, Point{1008, 33 * us}}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTraceIsWholeWithoutClose(t *testing.T) {
	path := scratch(t)
	play(open(t, path))
	got := load(t, path)
	if self := filepath.Base(testutil.Must(os.Executable())); got.Program == self {
		got.Program = "trace.test"
	}
	checkPlayed(t, got)
	if n := bytes.Count(testutil.Must(os.ReadFile(path)), []byte(`"label":"left`)); n != 3 {
		t.Errorf("%d calls carry the stream's label, want 3", n)
	}
}

func TestAChannelWithNoLabelHasANamedTrack(t *testing.T) {
	path := scratch(t)
	o := open(t, path).Observer()
	o.Object(tools.Object{ID: 9, Kind: "Channel"})
	o.Span(tools.Span{Stream: 9, Kind: "submit"})
	if data := testutil.Must(os.ReadFile(path)); !bytes.Contains(data, []byte(`"tid":1009,"args":{"name":"stream 9"}`)) {
		t.Errorf("got\n%s", data)
	}
}

func TestVersion1Sample(t *testing.T) { checkPlayed(t, load(t, sample)) }

// The camera example of release 0.1.0 wrote this file, with a hang in its first frame.
func TestAReleasedProgramsTraceReadsWhole(t *testing.T) {
	const path = "testdata/camera-0.1.0.json"
	trace, data := load(t, path), testutil.Must(os.ReadFile(path))
	slices := 0
	for _, track := range trace.Tracks {
		slices += len(track.Slices)
	}
	wantSlices, wantArrows := bytes.Count(data, []byte(`"ph":"X"`)), bytes.Count(data, []byte(`"ph":"f"`))
	if trace.Cut || trace.Program != "camera" || slices != wantSlices || len(trace.Arrows) != wantArrows {
		t.Errorf("want %d slices and %d arrows, and got %+v", wantSlices, wantArrows, trace)
	}
}

func TestEveryCutStillReads(t *testing.T) {
	data := testutil.Must(os.ReadFile(sample))
	for n := bytes.IndexByte(data, '\n') - 1; n < bytes.LastIndexByte(data, ']'); n++ {
		tr, err := Read(bytes.NewReader(data[:n]))
		if err != nil || !tr.Cut {
			t.Fatalf("cut at %d: %+v, %v", n, tr, err)
		}
		zeroed, err := Read(bytes.NewReader(append(data[:n:n], make([]byte, len(data)-n)...)))
		if err != nil || !reflect.DeepEqual(zeroed, tr) {
			t.Fatalf("zeros from %d: %+v, %v", n, zeroed, err)
		}
		lines := data[:bytes.LastIndexByte(data[:n], '\n')+1]
		if whole := bytes.Count(lines, []byte(`"ph":"X"`)); count(tr) < whole {
			t.Fatalf("cut at %d: %d slices, want %d", n, count(tr), whole)
		}
	}
}

func call(w *Writer) {
	w.Observer().Call(tools.Call{Name: "Stream.Copy", Object: 1, Start: time.Now(), End: time.Now()})
}

func TestWritersOfOneProcessShareTheTimeline(t *testing.T) {
	path := scratch(t)
	_ = os.WriteFile(path, bytes.Repeat([]byte("an older trace "), 1e4), 0o600)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			w := testutil.Must(Open(path))
			for range 50 {
				call(w)
			}
			if err := errors.Join(w.Close(), w.Close()); err != nil {
				t.Error(err)
			}
			call(w) // too late to count
		})
	}
	group.Wait()
	w := open(t, path)
	call(w)
	if n := count(load(t, path)); n != 401 {
		t.Errorf("%d calls, want 401", n)
	}
	_ = errors.Join(w.Close(), os.Remove(path))
	call(open(t, path))
	if tr := load(t, path); count(tr) != 1 || tr.Tracks[0].Name != "API calls 1" {
		t.Errorf("after the file was removed: %+v", tr)
	}
}

func TestAnotherProcessKeepsItsFile(t *testing.T) {
	path := scratch(t)
	theirs, _, err := openLocked(path) // a lock belongs to the open file, so this acts as another process
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = theirs.Close() }()
	testutil.Must(theirs.WriteString("theirs"))
	call(open(t, path))
	ours := fmt.Sprintf("%s/t.%d.json", filepath.Dir(path), os.Getpid())
	if got := testutil.Must(os.ReadFile(path)); string(got) != "theirs" || count(load(t, ours)) != 1 {
		t.Errorf("their file holds %q", got)
	}
}

func TestDropsAreCounted(t *testing.T) {
	path := scratch(t)
	w := open(t, path)
	w.timeline.limit = 2000
	for range 100 {
		call(w)
	}
	tr := load(t, path)
	if size := testutil.Must(os.Stat(path)).Size(); size > 2000 || tr.Dropped == 0 || int64(count(tr))+tr.Dropped != 100 {
		t.Errorf("%d bytes, %d kept and %d dropped", size, count(tr), tr.Dropped)
	}
}

func TestAFullDiskLeavesAWholeTrace(t *testing.T) {
	path := scratch(t)
	w := open(t, path)
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_FSIZE, &limit); err != nil {
		t.Fatal(err)
	}
	// The limit cuts one write in the middle, as the end of a disk does.
	if err := unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 2000, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	for range 100 {
		call(w)
	}
	if err := unix.Setrlimit(unix.RLIMIT_FSIZE, &limit); err != nil {
		t.Fatal(err)
	}
	tr := load(t, path)
	if tr.Dropped == 0 || int64(count(tr))+tr.Dropped != 100 {
		t.Errorf("%d kept and %d dropped", count(tr), tr.Dropped)
	}
	if err := w.Close(); !errors.Is(err, errs.Resource) || !strings.Contains(err.Error(), fmt.Sprintf("lost %d events", tr.Dropped)) {
		t.Errorf("got %v", err)
	}
}

func TestBadPaths(t *testing.T) {
	for _, path := range []string{t.TempDir(), t.TempDir() + "/no/t.json", os.DevNull} {
		if _, err := Open(path); !errors.Is(err, errs.BadParameter) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	w := open(t, scratch(t))
	tl, o, start := w.timeline, w.Observer(), time.Now()
	for i := range 2 * maxObjects {
		o.Object(tools.Object{ID: uint64(i + 1), Kind: "Buffer", Label: "b"})
		tl.arrows.addWork(work{stream: 1}, nil)
	}
	orphans := len(tl.arrows.orphans)
	tl.arrows.orphans = nil
	for range 2 * maxEnqueues {
		tl.arrows.addCall(enqueue{stream: 2}, nil)
	}
	for range 2 * maxLanes {
		o.Call(tools.Call{Name: "Event.WaitUntil", Start: start, End: start.Add(time.Second)})
	}
	if len(tl.objects) > maxObjects || len(tl.lanes) > maxLanes || len(tl.arrows.enqueues) > maxEnqueues || orphans > maxOrphans {
		t.Errorf("%d objects, %d lanes, %d calls, %d orphans", len(tl.objects), len(tl.lanes), len(tl.arrows.enqueues), orphans)
	}
	if n := testing.AllocsPerRun(100, func() {
		o.Call(tools.Call{Name: "Stream.Copy", Object: 1, Start: start, End: start})
		o.Span(tools.Span{Stream: 1, Kind: "copy", Queued: start, Start: start, End: start})
	}); n != 0 {
		t.Errorf("an operation allocates %v times", n)
	}
}

func TestReaderRefusals(t *testing.T) {
	good := string(testutil.Must(os.ReadFile(sample)))
	for text, want := range map[string]string{
		"":                   "not a trace",
		`{"traceEvents":[]}`: "not a trace",
		`[{"name":"other"}]`: "not a trace",
		strings.Replace(good, `"version":1`, `"version":2`, 1):                     "version is 2",
		strings.Replace(good, `"ts":10.000`, `"ts":-1`, 1):                         "event 5: ts -1",
		strings.Replace(good, `"ts":10.000`, `"ts":x`, 1):                          "event 5",
		strings.ReplaceAll(good, `"node":`, `"bytes":9000000000000000000,"node":`): "bytes 9000000000000000000 is outside",
		strings.Repeat(" ", 5000) + good:                                           "limit of 4096 bytes",
	} {
		if _, err := read(strings.NewReader(text), 4096); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	checkPlayed(t, testutil.Must(Read(strings.NewReader(strings.ReplaceAll(good, "\n", "\r\n")))))
}

func FuzzRead(f *testing.F) {
	f.Add(testutil.Must(os.ReadFile(sample)))
	f.Fuzz(func(t *testing.T, data []byte) {
		tr, err := Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		for _, track := range tr.Tracks {
			for _, s := range track.Slices {
				if s.Start < 0 || s.Start+s.Duration < s.Start {
					t.Errorf("impossible slice %+v", s)
				}
			}
		}
	})
}

// BenchmarkCall shows what tracing adds to a call, beside a bare write of as many bytes.
func BenchmarkCall(b *testing.B) {
	b.Run("traced", func(b *testing.B) {
		o, now := open(b, scratch(b)).Observer(), time.Now()
		for b.Loop() {
			o.Call(tools.Call{Name: "Stream.Copy", Object: 1, Start: now, End: now})
		}
	})
	b.Run("write", func(b *testing.B) {
		f, line := testutil.Must(os.Create(scratch(b))), make([]byte, 110)
		defer func() { _ = f.Close() }()
		for b.Loop() {
			testutil.Must(f.Write(line))
		}
	})
}
