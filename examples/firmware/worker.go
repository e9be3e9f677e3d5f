package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/selftest"
)

var (
	errLasting     = errors.New("the fault lasts")
	errBudgetSpent = errors.New("the budget of faults is spent")
)

// worker runs the cycles, and decides which faults to live with.
type worker struct {
	plan
	out     outputs
	gpu     *compute.Context
	test    *selftest.Test
	tracker *tracker
	faults  int // so far
}

func newWorker(gpu *compute.Context, p plan, out outputs) (w *worker, err error) {
	w = &worker{plan: p, out: out, gpu: gpu}
	if w.test, err = selftest.Create(gpu, nil); err != nil {
		return nil, err
	}
	if w.tracker, err = newTracker(gpu); err != nil {
		return nil, err
	}
	return w, nil
}

// loop allocates nothing while all goes well, so it gives the garbage collector no cause to run.
func (w *worker) loop(ctx context.Context) error {
	ticker := time.NewTicker(w.period)
	defer ticker.Stop()
	for n := 1; n <= w.cycles; n++ {
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
		if ctx.Err() != nil { // It wins over a tick.
			return nil
		}
		if err := w.cycle(n); err != nil {
			return fmt.Errorf("cycle %d: %w", n, err)
		}
	}
	return nil
}

func (w *worker) cycle(n int) error {
	if err := w.untilRight(w.tracker.advance); err != nil {
		return err
	}
	w.out.publish(w.tracker.tracks)
	// The self-test uses the time before the next cycle. It finds a fault that lies
	// hidden, before a second one can make both computations wrong alike.
	if n%w.testEvery == 0 {
		return w.selfTest()
	}
	return nil
}

func (w *worker) selfTest() error { return w.untilRight(w.test.Run) }

// untilRight repeats a step for as long as its faults can be recovered from.
func (w *worker) untilRight(step func(deadline time.Time) error) error {
	for {
		fault := step(time.Now().Add(w.deadline))
		if fault == nil {
			return nil
		}
		if err := w.recoverFrom(fault); err != nil {
			return err
		}
		w.out.recovered(fault)
	}
}

// recoverFrom returns nil if the GPU can be trusted again.
func (w *worker) recoverFrom(fault error) error {
	// A wrong answer leaves nothing to reset. Recover ends a hang or clears a GPU fault,
	// and returns what it cannot mend, such as a lost GPU or a lockdown.
	_, failedTest := errors.AsType[*selftest.Failure](fault)
	if !failedTest && !errors.Is(fault, errDisagree) {
		if err := w.gpu.Recover(fault); err != nil {
			return err
		}
	}
	if err := w.test.Run(time.Now().Add(w.deadline)); err != nil {
		return fmt.Errorf("%w: %w; before that: %w", errLasting, err, fault)
	}
	// Faults that keep coming have a cause that the self-test cannot see.
	if w.faults++; w.faults > w.faultBudget {
		return fmt.Errorf("%w: %w", errBudgetSpent, fault)
	}
	return nil
}
