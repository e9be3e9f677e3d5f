package nvgpu

import (
	"runtime/debug"
	"sync"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

// A fence must signal even if its work dies. Each time that the kernel recovers or
// unbinds a channel, it advances the channel's syncpoint by the release's
// RecoveryStep. A far fence is one that a single step would not get past, so the
// kernel must be made to take more. There are two ways:
//
//   - FORCE_RESET recovers the whole TSG, also one that has faulted already. The
//     notifiers keep their first code. This serves after a fault and in Stop.
//   - A channel that is closed alone must spare its neighbours. It is bound to an
//     empty TSG and unbound again, as often as is needed.
//
// A fault may come while nobody calls the library, and another device may be
// waiting for the fence. So a goroutine watches the notifier while a fence is far.

const (
	// maxLead is how far a fence may lie ahead of its channel: the deepest queue.
	maxLead = 1 << 16
	// watchPeriod is how often the notifier is read while a fence is far.
	watchPeriod = 10 * time.Millisecond
)

// farFence is the farthest fence of a run.
type farFence struct {
	resetsBefore uint64 // the epoch's forced resets from before the run

	// These are made beforehand, so that an export allocates nothing.
	watch    func() // the watcher
	tick     *time.Timer
	quit     chan struct{} // closed when ending is set
	quitOnce sync.Once

	mu      lockorder.FarFence
	number  uint64 // 0 if no fence has been far
	ending  bool   // the run is being stopped, and takes no more far fences
	watched bool

	watcher sync.WaitGroup
	crash   error // the watcher's panic, to be read once it has ended
}

// extraSteps returns how many more recovery steps than one the syncpoint needs to
// get past the threshold of number, if the work stops at finished.
//
// The syncpoint may be one short of finished, because it advances second. It must
// end beyond the threshold and not on it, since its next run starts from there and
// gives out that value as a fence of good work.
func (d *device) extraSteps(number, finished uint64) uint64 {
	if number <= finished {
		return 0
	}
	return (min(number-finished, maxLead) + 1) / d.release.RecoveryStep
}

// noteIfFar prepares for a fence of this number to signal whatever happens.
func (c *channel) noteIfFar(caller backend.Caller, r *run, number uint64) error {
	d, far := c.device, &r.far
	finished := d.ledger.finished(caller, r)
	if number > finished && number-finished > maxLead {
		return errs.Bad("the fence is %d operations ahead of its channel; the limit is %d", number-finished, maxLead)
	}
	if d.extraSteps(number, finished) == 0 {
		return nil
	}
	far.mu.Lock(&caller.Held)
	defer far.mu.Unlock(&caller.Held)
	if far.ending {
		return d.errStopped()
	}
	far.number = max(far.number, number)
	if !far.watched {
		far.watched = true
		far.watcher.Add(1)
		go far.watch()
	}
	return nil
}

// stepsOwed returns how many steps the run's far fence still needs, beside the one
// that the fault or the last unbind supplies. The caller holds r.far.mu.
func (c *channel) stepsOwed(caller backend.Caller, r *run) uint64 {
	needed := c.device.extraSteps(r.far.number, c.device.ledger.finished(caller, r))
	taken := r.epoch.forcedResets.Load() - r.far.resetsBefore
	return needed - min(taken, needed)
}

// forceResets kills the channel's whole group, as often as its far fence needs.
// The caller holds r.far.mu.
func (c *channel) forceResets(caller backend.Caller, r *run) error {
	gate := c.device.gate
	for c.stepsOwed(caller, r) > 0 {
		if err := gate.TryIoctlValue(&c.file, abi.ForceReset, 0); err != nil {
			return gate.Failed(err, abi.ForceReset.Name)
		}
		r.epoch.forcedResets.Add(1)
	}
	return nil
}

// watchFarFence is the watcher. It touches the channel's Status and its descriptor,
// so whoever ends the run waits for it first.
func (c *channel) watchFarFence(r *run) {
	defer r.far.watcher.Done()
	// No entry point stands above this goroutine to catch a panic, so it leaves
	// one for the call that ends the run.
	debug.SetPanicOnFault(true)
	defer func() {
		if value := recover(); value != nil {
			r.far.crash = errs.New(errs.Resource, "watching a fence for a fault: %s", fatal.Recovered(value).Detail)
		}
	}()
	for {
		r.far.tick.Reset(watchPeriod)
		select {
		case <-r.far.quit:
			return
		case <-r.far.tick.C:
		}
		if !c.tendFarFence(backend.Caller{}, r) {
			return
		}
	}
}

// tendFarFence signals the fence if the group has faulted, and reports whether the
// watcher is still needed.
func (c *channel) tendFarFence(caller backend.Caller, r *run) bool {
	d, far := c.device, &r.far
	far.mu.Lock(&caller.Held)
	defer far.mu.Unlock(&caller.Held)
	if d.gate.Err() == nil {
		if c.status().NotifierStatus.Load()>>16 != 0 {
			// After a failure the next tick tries again, and so does the end of
			// the run, which has a caller to tell.
			_ = c.forceResets(caller, r)
		}
		if c.stepsOwed(caller, r) > 0 && !d.health.Lost.Load() {
			return true
		}
	}
	far.watched = false
	return false
}

// endWatcher refuses further far fences, and waits until the watcher has gone.
func (far *farFence) endWatcher(caller backend.Caller) error {
	far.mu.Lock(&caller.Held)
	far.ending = true
	far.quitOnce.Do(func() { close(far.quit) })
	far.mu.Unlock(&caller.Held)
	far.watcher.Wait()
	return far.crash
}

// signalFarFenceWithGroup comes before the stop of a channel whose whole group is
// being stopped.
func (c *channel) signalFarFenceWithGroup(caller backend.Caller) error {
	r := c.run.Load()
	if r == nil {
		return nil
	}
	err := r.far.endWatcher(caller)
	r.far.mu.Lock(&caller.Held)
	defer r.far.mu.Unlock(&caller.Held)
	return errs.First(err, c.forceResets(caller, r))
}

// signalFarFenceAlone comes before the stop of a channel whose group goes on.
func (c *channel) signalFarFenceAlone(caller backend.Caller) error {
	r := c.run.Load()
	if r == nil {
		return nil
	}
	err := r.far.endWatcher(caller)
	r.far.mu.Lock(&caller.Held)
	defer r.far.mu.Unlock(&caller.Held)
	steps := c.stepsOwed(caller, r)
	if steps == 0 {
		return err
	}
	failure := c.device.openTSG(&c.emptyTSG)
	if failure == nil {
		failure = c.unbind()
	}
	if c.boundTo == nil {
		failure = c.rebind(steps)
	} else {
		// The channel cannot leave, so the group dies with it. The neighbours see
		// that as a fault, which is better than a fence that never signals.
		failure = errs.First(failure, c.forceResets(caller, r))
	}
	return errs.First(err, failure)
}

// rebind takes an unbound channel through the empty TSG, once for each step. That
// runs none of its work, because binding does not put a channel back on the runlist.
func (c *channel) rebind(steps uint64) error {
	// The kernel makes subcontext 0 by itself, for the first channel's address space.
	const subcontext = 0
	for range steps {
		if err := errs.First(c.bind(&c.emptyTSG, subcontext), c.unbind()); err != nil {
			return err
		}
	}
	return nil
}
