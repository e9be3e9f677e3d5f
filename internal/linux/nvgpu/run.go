package nvgpu

import (
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
)

// maxAge is how far back thresholds of a syncpoint are told apart. The hardware
// compares them by signed difference, so a fence that is 2^31 steps old would
// count as pending again. This leaves a margin below that.
const maxAge = 1 << 30

// An epoch is one life of a group, from its creation or Restart until its Stop.
type epoch struct {
	_ [0]func() // saves firmware a function for ==
	// hasImported spares Check the ledger's lock in a group that imports no fence.
	hasImported atomic.Bool
	// forcedResets counts those of the TSG. Each has advanced all its channels' syncpoints.
	forcedResets atomic.Uint64

	// taint is set once a channel has got past a fence of failed work. The
	// ledger's lock guards it.
	taint error
}

// A run is one life of a channel, with the syncpoint that the kernel gave it.
type run struct {
	// These never change.
	device *device
	epoch  *epoch
	wakeup backend.Wakeup // its Channel is the syncpoint's id
	start  uint32         // the syncpoint's value when the run began
	base   uint64         // Status.Finished when the run began

	far   farFence
	relay linux.Relay

	// The ledger's lock guards the rest.
	status   *backend.Status // nil once the run has ended
	finished uint64          // Status.Finished when it was last read, and at least base
	passed   uint64          // Status.FencesPassed when it was last read
	clean    uint64          // the work up to this number finished before any taint
	exported uint64          // the highest number that a fence was made of, and at least base
	watches  watchQueue
}

func newRun(c *channel, epoch *epoch, syncpoint abi.GetUserSyncpointArgs) *run {
	base := c.status().Finished.Load()
	r := &run{
		device: c.device,
		epoch:  epoch,
		wakeup: backend.Wakeup{Channel: syncpoint.SyncpointID, Address: syncpoint.GPUVA},
		start:  syncpoint.SyncpointMax,
		base:   base,
		far:    farFence{resetsBefore: epoch.forcedResets.Load(), quit: make(chan struct{}), tick: time.NewTimer(watchPeriod)},
		status: c.status(), finished: base, clean: base, exported: base,
		// The queue drops watches only once they take half of its storage.
		watches: watchQueue{storage: make([]watch, 0, 2*backend.ReadyFences)},
	}
	r.far.watch = func() { c.watchFarFence(r) }
	r.relay.Start(c.device.gate, r.status, nil)
	return r
}

// pointOf returns the threshold that the syncpoint reaches when the operation with
// this number has finished. For a number of an earlier run it is reached already.
func (r *run) pointOf(number uint64) abi.FencePoint {
	steps := max(number, r.base) - r.base
	return abi.FencePoint{ID: r.wakeup.Channel, Threshold: r.start + uint32(steps)}
}

// numberOf is the reverse of pointOf, for the points that the run has exported.
func (r *run) numberOf(point abi.FencePoint) (number uint64, ok bool) {
	newest := r.pointOf(r.exported)
	age := uint64(newest.Threshold - point.Threshold)
	return r.exported - age, point.ID == newest.ID && age < min(r.exported-r.base, 2*maxAge)
}

func (r *run) readFinished() {
	if r.status != nil {
		r.finished = max(r.status.Finished.Load(), r.base)
	}
}

func (r *run) readPassed() {
	if r.status != nil {
		r.passed = r.status.FencesPassed.Load()
	}
}

// markClean vouches for the finished work, unless the group is tainted. The caller
// has judged every fence that the group had passed when that work was seen.
func (r *run) markClean() {
	if r.epoch.taint == nil {
		r.clean = r.finished
	}
}
