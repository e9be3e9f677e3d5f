package gpu

import (
	"fmt"
	"runtime"
	"time"

	"github.com/nvrm-go/nvrm/internal/sim/ce"
	"github.com/nvrm-go/nvrm/internal/sim/check"
	"github.com/nvrm-go/nvrm/internal/sim/grid"
	"github.com/nvrm-go/nvrm/internal/sim/sm"
)

const (
	// maxBacklog is how many works an engine takes in before it must run them.
	maxBacklog = 16
	// holdBackTurns is how long work waits after a release has passed it.
	holdBackTurns = 4096

	// A slice of a launch is counted in the quanta of package grid.
	sliceQuanta     = 256 // while no other channel has work
	contendedQuanta = 4   // while one has, and in a seeded run
	quantaPerYield  = 8   // the program under test needs the cores too
)

// work is a launch or a transfer that an engine has taken in.
type work struct {
	check.Work
	launches bool // it is request, and not transfer
	request  grid.Request
	transfer ce.Transfer

	injection  *Injection
	due        time.Duration // when an injected delay ends
	firstWrite firstWrite
}

// backlog is the work that no wait for idle has yet forced to run. It runs as late as it may, and last first.
type backlog struct {
	works         []*work // the first count are in use, and the rest are kept for reuse
	count         int
	draining      bool         // nothing is fetched until it is empty
	started       bool         // the last work has begun
	runner        *grid.Runner // of that work
	heldBackTurns int          // see holdBackBehindRelease
}

// newWork returns a blank work, which addWork may then take in.
func (c *Channel) newWork() *work {
	if c.count == len(c.works) {
		c.works = append(c.works, new(work))
	}
	w := c.works[c.count]
	w.Work, w.launches, w.injection, w.firstWrite = check.Work{}, false, nil, firstWrite{}
	return w
}

func (c *Channel) addWork(w *work) {
	if w.launches || w.transfer.Moves() {
		if w.launches || !c.copying {
			w.injection = c.matchInjection(w)
		}
		c.copying = !w.launches
	}
	c.track.Fetched(&w.Work)
	c.count++
	if c.count == 1 {
		c.group.addToBacklogs(1)
	}
}

// holdBackBehindRelease is called before a release that does not wait for idle. The backlog then waits a while, so that
// a program which takes the release for the end of the work gets to see that the work has not been done.
func (c *Channel) holdBackBehindRelease() {
	if c.count > 0 {
		c.heldBackTurns = holdBackTurns
	}
}

func (c *Channel) dropWork() {
	if c.count > 0 {
		c.group.addToBacklogs(-1)
	}
	for _, w := range c.works[:c.count] {
		// A fault that has not happened yet waits for the next operation.
		if w.injection != nil && !w.injection.Fired() {
			c.system.injections = append(c.system.injections, w.injection)
		}
	}
	c.returnRunner()
	c.backlog = backlog{}
}

func (c *Channel) returnRunner() {
	if c.runner != nil {
		c.runner.Stop()
		c.system.runners, c.runner = append(c.system.runners, c.runner), nil
	}
}

// runBacklog runs one slice of one work.
func (c *Channel) runBacklog() outcome {
	s, last := c.system, c.count-1
	if c.heldBackTurns > 0 {
		c.heldBackTurns--
		runtime.Gosched()
		return advanced
	}
	if !c.started && s.random != nil {
		i := s.random.IntN(c.count)
		c.works[i], c.works[last] = c.works[last], c.works[i]
	}
	c.started = true
	w := c.works[last]
	if w.injection != nil {
		if result := c.applyInjection(w); result != advanced || c.stopped {
			return result
		}
	}
	c.spoilPages()
	if w.launches {
		c.runLaunch(w)
	} else {
		c.runTransfer(w)
	}
	return advanced
}

// finish takes w, which has ended, off the backlog.
func (c *Channel) finish(w *work) {
	if w.injection != nil {
		c.flipBit(w)
	}
	c.track.Finished()
	c.track.HideResults(&w.Work)
	c.count--
	c.started = false
	if c.count == 0 {
		c.draining = false
		c.group.addToBacklogs(-1)
	}
}

// passOn makes w, which has ended, the launch of its dependent descriptor. To the checks and to injected faults, that is
// a work of its own.
func (c *Channel) passOn(w *work) {
	if w.injection != nil {
		c.flipBit(w)
	}
	w.injection, w.firstWrite = c.matchInjection(w), firstWrite{}
	c.track.PassedOn(&w.Work)
	c.started = c.count == 1 // A seeded run may now turn to another chain.
}

func (c *Channel) runTransfer(w *work) {
	s, t := c.system, &w.transfer
	threads := 1
	if s.random == nil && t.GainsFromThreads(c.track != nil) {
		threads = runtime.GOMAXPROCS(0)
	}
	done, err := c.copySlice(t, threads)
	c.spoilPages()
	s.checker.Commit()
	switch {
	case err != nil:
		c.fail(CodeCopyEngine, fmt.Errorf("copy engine: %w", err))
	case !done:
		runtime.Gosched() // with one core, the program under test needs it too
	default:
		c.finish(w)
		if t.Releases {
			c.release(&t.Semaphore)
		}
		if t.Interrupts {
			c.interrupt()
		}
	}
}

// startLaunch reads the descriptor, now that the launch runs.
func (c *Channel) startLaunch(w *work) error {
	s, space := c.system, c.spec.Space
	if last := len(s.runners) - 1; last >= 0 {
		c.runner, s.runners = s.runners[last], s.runners[:last]
	} else {
		c.runner = new(grid.Runner)
	}
	machine := grid.Machine{
		Chip: c.group.gpu.spec.Chip, SMs: c.group.gpu.spec.SMs, Space: &space.tables, Caches: &space.caches,
		Clock: s.clock, Random: s.random, Counts: s.counts, Health: s.defects.forLaunch(),
	}
	if err := c.runner.Start(&machine, &w.request); err != nil {
		return err
	}
	s.lastLaunch = c.runner.Resources
	if t := s.config.Tally; t != nil {
		c.runner.NewObserver = t.Launched(&space.tables, &c.runner.Launch, s.lastLaunch.BlocksPerSM, machine.Chip.WarpsPerSM)
	}
	c.track.InvalidateL1(c.runner.Invalidated&grid.Data != 0, c.runner.Invalidated&grid.Texels != 0)
	space.noteCode(c.runner.Launch.Program)
	s.checker.Scheduled(&space.qmds, &space.tables, w.request.Descriptor)
	s.checker.Launched(&w.Work, machine.Chip, &space.tables, &c.runner.Launch)
	return nil
}

// runLaunch runs one slice of a launch. A seeded run needs one thread to be repeatable, and an injected fault needs one
// to have a first write.
func (c *Channel) runLaunch(w *work) {
	s, threads := c.system, 1
	if c.runner == nil {
		if err := c.startLaunch(w); err != nil {
			c.fail(CodeException, err)
			return
		}
	} else if s.random == nil && w.injection == nil {
		threads = runtime.GOMAXPROCS(0)
	}
	r := c.runner
	done, fault := r.Run(threads, (*supervisor)(c))
	c.spoilPages()
	s.checker.Commit()
	switch {
	case fault != nil:
		c.failLaunch(w, fault)
	case !done:
		runtime.Gosched()
	default:
		c.returnRunner()
		// A dependent descriptor takes the launch's place in the backlog.
		w.request.Descriptor = r.Dependent
		if r.Dependent == 0 {
			c.finish(w)
		} else {
			c.passOn(w)
		}
		for i := 0; i < len(r.Releases) && !c.stopped; i++ {
			if err := r.Releases[i].Validate(); err != nil {
				c.fail(CodeException, err)
			} else {
				c.release(&r.Releases[i])
			}
		}
	}
}

func (c *Channel) failLaunch(w *work, fault *sm.Fault) {
	text := c.system.checker.Faulted(&w.Work, &c.spec.Space.tables, fault)
	f := Fault{Code: CodeException, Channel: c, Text: text}
	switch fault.Kind {
	case sm.Unmapped, sm.ReadOnly:
		f.Code, f.Address = CodeMMU, fault.Address
	case sm.Misaligned:
		f.Address = fault.Address
	}
	c.group.fail(f)
}

// supervisor is a channel as its running work sees it. It is a grid.Supervisor and a ce.Watchers.
type supervisor Channel

func (c *supervisor) Watcher(thread int) ce.Watcher {
	if probe := c.system.checker.Probe(&c.works[c.count-1].Work, thread); probe != nil {
		return probe
	}
	return nil
}

func (c *supervisor) Checker(thread int) sm.Checker {
	var checker sm.Checker
	w := c.works[c.count-1]
	if probe := c.system.checker.Probe(&w.Work, thread); probe != nil {
		checker = probe
	}
	if w.injection != nil {
		w.firstWrite.next = checker
		return &w.firstWrite
	}
	return checker
}

// Continue ends a slice early if anyone is waiting. A seeded run's slices must not depend on that.
func (c *supervisor) Continue(quanta int) bool {
	s := c.system
	if s.random != nil {
		return quanta < contendedQuanta
	}
	if quanta%quantaPerYield == 0 {
		runtime.Gosched()
	}
	if s.engines.wanted.Load() > 0 || s.events.Load() != s.seenEvents {
		return false
	}
	if quanta < contendedQuanta {
		return true
	}
	return quanta < sliceQuanta && !s.contended((*Channel)(c))
}
