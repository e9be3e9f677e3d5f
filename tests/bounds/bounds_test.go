//go:build linux && !nosim

package bounds

import (
	"flag"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
	"github.com/nvrm-go/nvrm/tests/internal/calls"
)

var only = flag.String("call", "", "make only the calls whose names contain this")

func TestMain(m *testing.M) {
	runtime.MemProfileRate = 0
	os.Exit(m.Run())
}

// way is a way to a GPU, and the column of the page's table that bounds it.
type way struct {
	name    string
	column  int
	attr    sim.Attr
	managed bool
	// perSleep is the system calls of one sleep.
	perSleep int64
}

const openRM = 2

var ways = []way{
	{"nvgpu", 0, sim.Attr{}, false, 3},
	{"nvgpu, kernel submit", 1, sim.Attr{Release: 35, NoUserModeSubmit: true}, false, 1},
	{"OpenRM", openRM, sim.Attr{Model: sim.RTX4090}, false, 1},
	{"resource manager", 3, sim.Attr{}, true, 0},
}

// unbounded are the calls that the page leaves out: those that recover, and those that touch
// no GPU and make their result on the heap.
var unbounded = []string{
	"compute.Context.Reset", "compute.Context.Recover",
	"safety.Calls", "safety.Recent", "safety.WaitLockdown", "nvrmgpu.KernelDriver", "nvrmgpu.ResourceManager", "compute.ParamOf", "compute.Ptxas",
}

// documented returns the page's largest counts, by call and column.
func documented(t *testing.T) map[string][]int64 {
	page := string(must(os.ReadFile("../../docs/runtime.md")))
	table, name := map[string][]int64{}, regexp.MustCompile("`([\\w.]+)`")
	for _, row := range regexp.MustCompile(`(?m)^\| (.*) \| (\d+) \| (\d+) \| (\d+) \| (\d+) \|$`).FindAllStringSubmatch(page, -1) {
		for _, call := range name.FindAllStringSubmatch(row[1], -1) {
			for _, cell := range row[2:] {
				table[call[1]] = append(table[call[1]], must(strconv.ParseInt(cell, 10, 64)))
			}
		}
	}
	for _, id := range unbounded {
		if _, short, _ := strings.Cut(id, "."); !strings.Contains(page, short+"`") {
			t.Errorf("the page does not say that %s is left out", id)
		}
	}
	return table
}

func TestEveryRuntimeCallFromItsFirstUse(t *testing.T) {
	t.Attr("verifies", "SR-29 SR-35 SR-74 SR-75")
	trials := slices.Clone(rareTrials)
	for _, c := range calls.All() {
		if c.InSubset && c.Runtime && !slices.Contains(unbounded, c.Package+"."+c.Name) {
			trials = append(trials, tableTrials(c)...)
		}
	}
	trials = slices.DeleteFunc(trials, func(c trial) bool { return !strings.Contains(c.id, *only) })
	table := documented(t)
	for _, w := range ways {
		t.Run(w.name, func(t *testing.T) {
			if (testing.Short() || !safety.Enabled) && w.column > 0 {
				t.Skip("the builds share their backends, so only the full run of the safety build takes every way")
			}
			largest := map[string]int64{}
			for _, trial := range trials {
				_, name, _ := strings.Cut(trial.id, ".")
				if w.column != openRM || !strings.Contains(name, "Export") {
					largest[name] = max(largest[name], trial.run(t, w))
				}
			}
			for name, count := range largest {
				if row := append(table[name], 0, 0, 0, 0); count != row[w.column] {
					t.Errorf("the largest count of %s is %d, but the page gives %d", name, count, row[w.column])
				}
			}
		})
	}
}

// cost is what a trial's call took, the first time or the second.
type cost struct {
	// calls leaves out sleeps. Behind a resource manager it counts commands.
	calls, opens, maps int64
	allocations        []string
}

// run checks one trial, and returns its count of system calls.
func (trial trial) run(t *testing.T, w way) int64 {
	// A reply that takes over 10 ms is left to a goroutine, and its request may be made again.
	late := func(stack string) bool { return strings.Contains(stack, "handOver") && strings.Contains(stack, "qnx") }
	c := trial.measure(t, w, false)
	for tries := 0; tries < 50 && slices.ContainsFunc(c.allocations, late); tries++ {
		c = trial.measure(t, w, false)
	}
	for _, stack := range c.allocations {
		t.Errorf("%s %s allocates in %s", trial.id, trial.how, strings.ReplaceAll(stack, module, ""))
	}
	if c.maps > 0 {
		t.Errorf("%s %s opens or maps a file", trial.id, trial.how)
	}
	if c.opens > 0 && !trial.keeps && !w.managed {
		trial.measure(t, w, true)
	}
	if trial.crowd {
		return 0
	}
	return c.calls
}

// measure makes the call twice on a new board. If it is starved, there is no descriptor to be had.
func (trial trial) measure(t *testing.T, w way, starved bool) (c cost) {
	s := newScene(t, w)
	defer s.scope.End()
	call := trial.prepare(s)
	if s.Has("Lib") {
		check(safety.SetMode(s.Backend, safety.Runtime))
		defer func() { check(safety.SetMode(s.Backend, safety.Deinit)) }()
	}
	m := s.meter
	m.on.Store(true)
	defer m.on.Store(false)
	m.starved.Store(starved)
	defer m.starved.Store(false)
	count := func() int64 { return m.calls.Load() - w.perSleep*m.sleeps.Load() }
	if w.managed {
		count = func() int64 { return int64(s.server.Commands()) }
	}
	opens, maps := m.opens.Load(), m.maps.Load()
	c.allocations = allocationsOf(func() {
		for range 2 {
			before := count()
			if err := call(); err != nil {
				t.Errorf("%s %s, with descriptors refused %t: %v", trial.id, trial.how, starved, err)
			}
			c.calls = max(c.calls, count()-before)
		}
	})
	c.opens, c.maps = m.opens.Load()-opens, m.maps.Load()-maps
	return c
}

func TestEachImportWithASliceAddsTwoSystemCalls(t *testing.T) {
	t.Attr("verifies", "SR-75")
	s := newScene(t, ways[0])
	defer s.scope.End()
	export := calls.Named("nvrmgpu.Fence.Export")
	handles := s.Handles(export)
	var frames []*compute.Buffer
	for range 3 {
		frames = append(frames, s.make("compute.Context.ImportBuffer").(*compute.Buffer))
		must(frames[len(frames)-1].Bytes())
	}
	s.meter.on.Store(true)
	for closed, frame := range []*compute.Buffer{nil, frames[1], frames[0], frames[2]} {
		check(frame.Close())
		before := s.meter.calls.Load()
		must(export.Invoke(s.Env, handles...))
		if got, want := s.meter.calls.Load()-before, int64(1+2*(len(frames)-closed)); got != want {
			t.Errorf("with %d imports closed, an export made %d system calls, want %d", closed, got, want)
		}
	}
}

// The control shows that the count would see the faults.
func TestTheRingsAreTouchedAsInitEnds(t *testing.T) {
	t.Attr("verifies", "SR-76")
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	faultsInMode := func(mode safety.Mode) int64 {
		s := newScene(t, ways[0])
		defer s.scope.End()
		gpu := calls.Get[*compute.Context](s.Fixture)
		stream, buffer := keep(s, must(gpu.CreateStream(nil))), keep(s, must(gpu.CreateBuffer(1900, nil)))
		host := slices.Repeat([]byte{1}, 1900)
		upload := &compute.Copy{Dst: compute.Region{Buffer: buffer}, Src: compute.Region{Host: host}, WidthBytes: len(host)}
		release := s.hold()
		// What is in the ring already must survive.
		check(stream.Copy(upload), safety.SetMode(s.Backend, mode), safety.SetMode(s.Backend, mode))
		release()
		if check(stream.Synchronize(t.Context())); !slices.Equal(must(buffer.Bytes()), host) {
			t.Error("the upload is wrong")
		}

		s.hold()
		var before, after unix.Rusage
		check(unix.Getrusage(unix.RUSAGE_THREAD, &before))
		for range 1000 {
			if err := stream.Copy(upload); err != nil {
				t.Fatal(err)
			}
		}
		check(unix.Getrusage(unix.RUSAGE_THREAD, &after), safety.SetMode(s.Backend, safety.Deinit))
		return after.Minflt - before.Minflt
	}
	control := faultsInMode(safety.Init)
	if control < 100 {
		t.Skipf("untouched rings took only %d page faults, so this system's pages are too large to tell", control)
	}
	if faults := faultsInMode(safety.Runtime); faults > control/10 {
		t.Errorf("1,000 enqueues took %d page faults in Runtime, and %d in Init", faults, control)
	}
}
