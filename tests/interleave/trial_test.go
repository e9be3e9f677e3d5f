//go:build !nosim

package interleave

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/tests/internal/target"
	"github.com/nvrm-go/nvrm/tests/internal/workload"
)

// trial is one call, stopped at one point for one strike.
type trial struct {
	*scene
	t       *testing.T
	subject *subject
	strike  strike
	culprit *compute.Stream // whose kernel faults

	plan     *plan
	striking atomic.Bool
	returned chan struct{}
	result   any
	err      error

	mu    sync.Mutex
	place string
	// told says that the own stream has reported the loss of its work.
	told bool
	// stoppedBy names the first call that said that the own work had stopped before it ran.
	stoppedBy string
}

func newTrial(t *testing.T, s *stage, c *subject, k strike, timeout time.Duration) *trial {
	tr := &trial{t: t, subject: c, strike: k, place: "no stop", returned: make(chan struct{})}
	tr.scene = newScene(t, s, c, timeout)
	return tr
}

func (tr *trial) errorf(format string, args ...any) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.t.Errorf("%s, with %s at %s: %s", tr.subject.name, tr.strike.name, tr.place, fmt.Sprintf(format, args...))
}

// start makes the call, and reports whether it has stopped. If not, it has returned.
func (tr *trial) start(stopAt int) (stopped bool) {
	tr.plan = tr.stepper.follow(&plan{stopAt: stopAt, stopAll: tr.strike.silences, onSleep: tr.openGatesForSleeper})
	go func() {
		defer close(tr.returned)
		tr.result, tr.err = tr.subject.call(tr.scene)
		tr.checkCall()
	}()
	select {
	case name := <-tr.plan.reached:
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.place = fmt.Sprintf("stop %d, %s", stopAt, name)
		return true
	case <-tr.returned:
		return false
	}
}

// openGatesForSleeper lets the work finish that the call, or the strike, has the right to wait for.
func (tr *trial) openGatesForSleeper() {
	reach := tr.subject.mayWaitFor()
	if tr.strike.closes && tr.striking.Load() {
		reach = allWork
	}
	if reach >= ownWork {
		tr.ownGate.open()
	}
	if reach == allWork {
		tr.distantGate.open()
	}
}

// run returns how many points the call passed.
func (tr *trial) run(stopAt int) (points int) {
	blow := tr.strike.prepare(tr)
	settle()
	struck := make(chan struct{})
	if tr.start(stopAt) {
		tr.striking.Store(true)
		go func() {
			defer close(struck)
			blow()
		}()
		awaitOrBlock(struck)
	} else {
		close(struck)
	}
	close(tr.plan.resume)
	tr.await("the call", tr.returned)
	tr.await("the strike", struck)
	points = tr.stepper.endPlan()
	tr.finish()
	return points
}

func (tr *trial) await(what string, done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(2 * patience):
		tr.errorf("rule 7: %s has not returned", what)
		panic(allStacks()) // The goroutine cannot be ended.
	}
}

// explain reports whether there is an error, and fails the test unless the strike or the call accounts for it.
func (tr *trial) explain(what string, err error) bool {
	if err == nil {
		return false
	}
	excuses := slices.Clone(tr.strike.excuses)
	switch name := tr.subject.Name; {
	case name == "Context.Reset", name == "Context.Recover":
		excuses = append(excuses, nvrmgpu.ErrWorkDropped)
	case tr.subject.Closes():
		excuses = append(excuses, nvrmgpu.ErrInvalidHandle)
	}
	mayLockDown := safety.Enabled && (tr.strike.closes || tr.subject.Closes())
	excused := slices.ContainsFunc(excuses, func(kind error) bool { return errors.Is(err, kind) })
	if mayLockDown && safety.IsFatal(err) {
		excused = errors.Is(err, nvrmgpu.ErrLockdown) || errors.Is(err, nvrmgpu.ErrOutOfOrderFree) ||
			errors.Is(err, nvrmgpu.ErrFatalLogic) && strings.Contains(err.Error(), "in flight")
	}
	if !excused {
		tr.errorf("%s gave %v", what, err)
	}
	if errors.Is(err, nvrmgpu.ErrGPUFault) && !errors.Is(err, nvrmgpu.ErrDeviceLost) && tr.gpu != nil && !namesAStream(err) {
		tr.errorf("rule 9: %s does not say where the work stands: %v", what, err)
	}
	return true
}

func namesAStream(err error) bool {
	return slices.ContainsFunc([]string{"own", "bystander", "culprit", "intruder", "consumer", "self-test", "stream "}, func(label string) bool {
		return strings.Contains(err.Error(), label)
	})
}

// sawOwnWork takes at once what a call has said of the own stream's work.
func (tr *trial) sawOwnWork(what string, vouched bool, err error, byStream bool) {
	ran := tr.marked(ownMark)
	tr.explain(what, err)
	failed := errors.Is(err, nvrmgpu.ErrGPUFault)
	tr.mu.Lock()
	told := tr.told
	tr.told = told || failed && byStream
	if failed && !ran && tr.stoppedBy == "" {
		tr.stoppedBy = fmt.Sprintf("%s gave %q", what, err)
	}
	tr.mu.Unlock()
	if vouched && err == nil && !ran && (!told || !byStream) {
		tr.errorf("rules 1 and 2: %s gave nil, but the work has not run", what)
	}
}

// checkCall runs as soon as the call has returned.
func (tr *trial) checkCall() {
	c := tr.subject
	if tr.gpu == nil {
		tr.explain("the call", tr.err)
		return
	}
	bystanderRan := tr.marked(bystanderMark)
	tr.sawOwnWork("the call", c.vouches >= ownWork, tr.err, c.takes("Stream"))
	if tr.err != nil {
		return
	}
	if c.vouches == allWork && !bystanderRan {
		tr.errorf("rules 1 and 2: the call gave nil, but the bystander's work has not run")
	}
	if c.Name == "Context.Copy" && tr.result != byte(queuedValue) {
		tr.errorf("rule 5: the call gave nil, and copied %d in place of %d", tr.result, queuedValue)
	}
}

// finish lets all work run that still can, and checks what the owners are told of it.
func (tr *trial) finish() {
	if tr.err == nil {
		tr.fixture.Keep(tr.subject.Call, tr.result)
	}
	if made, isStream := tr.result.(*compute.Stream); isStream && tr.err == nil {
		_ = tr.runJob("the new stream", made) // first, so that no other call finds a fault for it
	}
	tr.openGates()
	if tr.gpu != nil {
		tr.checkReports()
	}
	if err := tr.fixture.Close(); !tr.lockedDown() {
		tr.explain("closing the scene", err)
	}
	if tr.stoppedBy != "" && tr.marked(ownMark) {
		tr.errorf("rule 3: the work ran after %s", tr.stoppedBy)
	}
	if tr.fit() {
		tr.checkNothingIsHeld()
	}
}

// fit reports whether the stage can serve another trial.
func (tr *trial) fit() bool { return !tr.strike.final && !tr.lockedDown() }

func (tr *trial) checkReports() {
	got := make([]byte, 1)
	err := tr.gpu.Copy(bg, workload.Download(got, tr.buffer))
	copiedStale := !tr.explain("a later Context.Copy", err) && got[0] == 0 && !tr.told

	ownErr := tr.own.Synchronize(bg)
	tr.sawOwnWork("the owner's next wait", true, ownErr, true)
	// A stream that has been closed has nobody to report to.
	if copiedStale && !errors.Is(ownErr, nvrmgpu.ErrInvalidHandle) {
		tr.errorf("rule 5: a later Context.Copy gave nil, and bytes that lost work should have written")
	}
	bystanderErr := tr.bystander.Synchronize(bg)
	if !tr.explain("the bystander's wait", bystanderErr) && !tr.marked(bystanderMark) {
		tr.errorf("rules 1 and 2: the bystander's wait gave nil, but its work has not run")
	}

	consumerErr := tr.consumer.Synchronize(bg)
	switch {
	case consumerErr == nil && !tr.marked(ownMark) && target.Supports().ExportFence:
		tr.errorf("rule 4: a stream that waited for the work's fence gave nil, but the work has not run")
	case errors.Is(consumerErr, nvrmgpu.ErrGPUFault) && tr.fit():
		mustAll(tr.neighbour.Recover(consumerErr))
	case !errors.Is(consumerErr, nvrmgpu.ErrGPUFault):
		tr.explain("the consumer's wait", consumerErr)
	}

	// A loss is reported once, and after Recover all is as new.
	if tr.culprit != nil {
		ownErr = errors.Join(ownErr, tr.culprit.Synchronize(bg))
	}
	cause := errors.Join(ownErr, bystanderErr)
	if !tr.fit() || errors.Is(cause, nvrmgpu.ErrInvalidHandle) || tr.explain("Recover", tr.gpu.Recover(cause)) {
		return
	}
	for _, stream := range []*compute.Stream{tr.own, tr.bystander} {
		if err := tr.runJob("a job after Recover", stream); errors.Is(err, nvrmgpu.ErrGPUFault) {
			tr.errorf("rule 2: a job after Recover gave %v", err)
		}
	}
}

func (tr *trial) runJob(what string, stream *compute.Stream) error {
	tr.marks[laterMark] = 0
	err := stream.Fill(tr.mark(laterMark))
	if err == nil {
		err = stream.Synchronize(bg)
	}
	if !tr.explain(what, err) && !tr.marked(laterMark) {
		tr.errorf("rule 1: the calls of %s gave nil, but its work has not run", what)
	}
	return err
}

// checkNothingIsHeld looks more than once, because a server frees in its own time.
func (tr *trial) checkNothingIsHeld() {
	for deadline := time.Now().Add(patience); !tr.isIdle(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			tr.errorf("rule 8: the board held %+v, and now holds %+v", tr.idle, tr.board.Usage())
			return
		}
	}
}
