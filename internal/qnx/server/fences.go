package server

import (
	"slices"
	"sync"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/qnx/transport"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
)

// The driver holds something for each exported fence until it signals, and for each
// imported one until its channel has got past it. So both count against a quota.

// channelArg takes a channel, and returns its device's Fences with it.
func (r *request) channelArg() (*channel, backend.Fences) {
	c := objectArg[*channel](r, "channel")
	if r.bad != nil {
		return nil, nil
	}
	fences, err := c.group.device.Fences()
	r.bad = err
	return c, fences
}

func (r *request) exportFence() error {
	c, fences := r.channelArg()
	number := r.args.Word()
	if r.bad != nil {
		return r.bad
	}
	return r.offer(r.account.exports.add(c, r.server.config.Quotas.Pending, func() (int, error) {
		return fences.Export(ourselves, c.Channel, number)
	}))
}

func (r *request) importFence() error {
	c, fences := r.channelArg()
	sequence := r.args.Word()
	room := r.numberArg("the room for conditions", 0, wire.MaxThresholds)
	if r.bad != nil {
		return r.bad
	}
	return r.account.imports.add(pendingImport{c, sequence}, r.server.config.Quotas.Pending, func() error {
		count, err := fences.Import(ourselves, c.Channel, r.fd, sequence, r.thresholds[:room])
		if err != nil {
			return err
		}
		r.reply.Words(uint64(count))
		for _, threshold := range r.thresholds[:count] {
			r.reply.Words(threshold.Address, uint64(threshold.Value), uint64(threshold.Producer), threshold.Number)
		}
		return nil
	})
}

func (r *request) cancelImport() error {
	c, fences := r.channelArg()
	sequence := r.args.Word()
	if r.bad != nil {
		return r.bad
	}
	return r.account.imports.cancel(pendingImport{c, sequence}, func() error {
		return fences.Cancel(ourselves, c.Channel, sequence)
	})
}

func (r *request) checkFences() error {
	g := objectArg[*group](r, "channel group")
	if r.bad != nil {
		return r.bad
	}
	fences, err := g.device.Fences()
	if err != nil {
		return err
	}
	return fences.Check(ourselves, g.Group)
}

// exports are a process's exported fences that had not signalled when last seen.
type exports struct {
	mu      sync.Mutex
	pending []pendingExport
}

type pendingExport struct {
	channel *channel
	fd      int // our own copy
}

// add makes a fence within the quota, and returns its descriptor.
func (e *exports) add(c *channel, limit int, export func() (int, error)) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	// A channel's fences signal in order, so looking at the oldest is usually enough.
	for len(e.pending) > 0 && transport.Signalled(e.pending[0].fd) {
		transport.CloseDescriptor(e.pending[0].fd)
		e.pending = slices.Delete(e.pending, 0, 1)
	}
	if len(e.pending) >= limit {
		e.forget(func(old pendingExport) bool { return transport.Signalled(old.fd) })
	}
	if len(e.pending) >= limit {
		return -1, overQuota(limit, "pending fences")
	}
	fd, err := export()
	if err != nil {
		return -1, err
	}
	ours, err := duplicate(fd, "keeping a fence")
	if err != nil {
		transport.CloseDescriptor(fd)
		return -1, err
	}
	e.pending = append(e.pending, pendingExport{c, ours})
	return fd, nil
}

func (e *exports) forgetChannel(c *channel) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.forget(func(old pendingExport) bool { return old.channel == c })
}

// forget drops the fences that are done. The caller holds mu.
func (e *exports) forget(done func(pendingExport) bool) {
	e.pending = slices.DeleteFunc(e.pending, func(old pendingExport) bool {
		if !done(old) {
			return false
		}
		transport.CloseDescriptor(old.fd)
		return true
	})
}

// imports are a process's imported fences that had not been passed when last seen,
// oldest first. Its lock also makes the imports of each channel run one at a time.
type imports struct {
	mu      sync.Mutex
	pending []pendingImport
}

type pendingImport struct {
	channel  *channel
	sequence uint64
}

// passed takes the client's word. If that is false, the driver takes it too, and
// drops what it holds. The driver has a limit of its own for a client that changes
// its word in between.
func (i pendingImport) passed() bool { return i.channel.fencesPassed.Load() >= i.sequence }

// add runs an import within the quota.
func (is *imports) add(next pendingImport, limit int, run func() error) error {
	is.mu.Lock()
	defer is.mu.Unlock()
	// Looking only when the storage is full keeps it as small as what is really pending.
	if len(is.pending) >= min(limit, cap(is.pending)) {
		is.pending = slices.DeleteFunc(is.pending, pendingImport.passed)
	}
	if len(is.pending) >= limit {
		return overQuota(limit, "imported fences that are still awaited")
	}
	if err := run(); err != nil {
		return err
	}
	is.pending = append(is.pending, next)
	return nil
}

// cancel runs the cancellation of an import, if that is its channel's latest. The
// driver would keep any other, and then the quota must go on counting it.
func (is *imports) cancel(cancelled pendingImport, run func() error) error {
	is.mu.Lock()
	defer is.mu.Unlock()
	for index, latest := range slices.Backward(is.pending) {
		if latest.channel != cancelled.channel {
			continue
		}
		if latest != cancelled {
			break
		}
		is.pending = slices.Delete(is.pending, index, index+1)
		return run()
	}
	return nil
}

func (is *imports) forget(gone func(pendingImport) bool) {
	is.mu.Lock()
	defer is.mu.Unlock()
	is.pending = slices.DeleteFunc(is.pending, gone)
}
