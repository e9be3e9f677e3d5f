//go:build !nosim

package interleave

import (
	"flag"
	"runtime"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
	"github.com/nvrm-go/nvrm/tests/internal/target"
)

var every = flag.Bool("every", false, "try every strike at every stop, and not a sample")

// With one processor, goroutines take turns in much the same order in every run, and
// settle can tell when they have all come to rest.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	m.Run()
}

// sweeper runs trials on as few stages as it can.
type sweeper struct {
	t       *testing.T
	attr    sim.Attr
	managed bool
	stage   *stage
	trials  int
	// audits makes a stage prove that it gave back its descriptors, of which there were so many before it.
	audits      bool
	descriptors int
}

// Lockdown frees nothing, so each trial that ends in it keeps a client's sockets until
// the process ends. The whole sweep is therefore shared among several processes.
var (
	parts = flag.Int("parts", 1, "the number of runs that share the entry points")
	part  = flag.Int("part", 0, "which of those runs this is, from 0")
)

func (s *sweeper) try(t *testing.T, c *subject, k strike, stopAt int) (points int) {
	if s.stage == nil {
		if s.audits {
			s.descriptors = testutil.OpenDescriptors()
		}
		s.stage = newStage(s.t, s.attr, s.managed)
	}
	tr := newTrial(t, s.stage, c, k, patience)
	points = tr.run(stopAt)
	if s.trials++; !tr.fit() {
		s.clearStage()
	}
	return points
}

func (s *sweeper) clearStage() {
	if s.stage == nil {
		return
	}
	audit := s.audits && !s.stage.lockedDown()
	s.stage.scope.End()
	s.stage = nil
	for deadline := time.Now().Add(patience); audit && testutil.OpenDescriptors() > s.descriptors; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Errorf("rule 8: with no lockdown, there were %d descriptors, and are %d", s.descriptors, testutil.OpenDescriptors())
			return
		}
	}
}

// sample returns some of a call's stops, evenly spread. The offset shifts them, so
// that different strikes and seeds get different ones.
func sample(points, offset int, all bool) (stops []int) {
	const longestStride = 48
	stride := min(points, longestStride)
	if all {
		stride = 1
	}
	for stop := offset % max(stride, 1); stop < points; stop += stride {
		stops = append(stops, stop)
	}
	return stops
}

// chosen reports whether a run has time for the nth of some things: with -short, one in six.
func chosen(n int) bool { return *every || !testing.Short() || (n+seed())%6 == 0 }

func seed() int { return int(testutil.Seed() % 1000) }

func (s *sweeper) sweep(t *testing.T, c *subject, nth int) {
	points := s.try(t, c, noStrike, noStop)
	before := s.trials
	for i, k := range strikesOn(c, s.managed) {
		// A new stream can miss a fault only in a window so narrow that a sample would too.
		all := *every || c.name == "compute.Context.CreateStream" && k.name == "a fault"
		for _, stop := range sample(points, i+seed(), all) {
			if (all || chosen(nth+i)) && !t.Failed() {
				s.try(t, c, k, stop)
			}
		}
	}
	if t.Failed() {
		s.clearStage()
	}
	t.Logf("%d stops, %d trials", points, s.trials-before)
}

func TestEveryStopOfEveryEntryPoint(t *testing.T) {
	t.Attr("verifies", "SR-21 SR-28 SR-52 SR-53 SR-54 SR-55 SR-56 SR-58")
	s := &sweeper{t: t, audits: *every}
	s.attr, s.managed = target.Chosen(t)
	goroutines := runtime.NumGoroutine()
	for nth, c := range subjects() {
		if nth%*parts == *part {
			t.Run(c.name, func(t *testing.T) { s.sweep(t, c, nth) })
		}
	}
	s.clearStage()
	t.Logf("%d trials", s.trials)
	for deadline := time.Now().Add(patience); runtime.NumGoroutine() > goroutines; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("rule 8: there were %d goroutines, and are %d", goroutines, runtime.NumGoroutine())
		}
	}
}

// A resource manager that stops answering in the middle of a call holds the call no
// longer than its Timeout, and when it goes on, all is in order.
func TestASilentServerAtEveryStop(t *testing.T) {
	t.Attr("verifies", "SR-27")
	// Trials wait out their Timeout side by side. It is long enough for their scenes to be set.
	const timeout, sideBySide = time.Second, 48
	silence := strike{
		name: "a silent server", silences: true, excuses: []error{nvrmgpu.ErrTimeout, nvrmgpu.ErrWorkDropped},
	}
	counter := &sweeper{t: t, managed: true}
	counter.attr, _ = target.Chosen(t)
	defer counter.clearStage()

	var waiting []*trial
	finishAll := func() {
		for _, tr := range waiting {
			tr.outlastSilence()
			tr.scope.End()
		}
		waiting = nil
	}
	trials := 0
	for nth, c := range subjects() {
		// The calls of package nvrmgpu have no Timeout that can be set.
		if c.Package != "compute" || nth%*parts != *part || !*every && (nth+seed())%4 != 0 || !chosen(nth/4) {
			continue
		}
		for _, stop := range sample(counter.try(t, c, noStrike, noStop), nth+seed(), *every) {
			tr := newTrial(t, newStage(t, counter.attr, true), c, silence, timeout)
			tr.start(stop)
			waiting, trials = append(waiting, tr), trials+1
			if len(waiting) == sideBySide {
				finishAll()
			}
		}
	}
	finishAll()
	t.Logf("%d trials", trials)
}

func (tr *trial) outlastSilence() {
	tr.await("the call", tr.returned)
	close(tr.plan.resume)
	tr.stepper.endPlan()
	if name := tr.subject.Name; tr.err != nil && (name == "Context.Reset" || name == "Context.Recover") {
		tr.explain("the next Reset", tr.gpu.Reset())
	}
	tr.finish()
}
