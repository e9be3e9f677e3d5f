package openrm

import (
	"errors"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
	"github.com/nvrm-go/nvrm/internal/lists"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

// ownRunlistEngine is a copy engine with a runlist of its own. The first two share that of graphics.
const ownRunlistEngine = abi.NV2080_ENGINE_TYPE_COPY0 + 2

// group outlives the kernel's group. That is made for one address space, so it exists
// only while the group has channels and is not stopped.
type group struct {
	device   *device
	spec     backend.GroupSpec
	suspects suspects

	mu      lockorder.ChannelGroup
	stopped bool
	// inUse says that the kernel's group has been handed out, and so may have work.
	inUse         bool
	channels      []*channel
	handle, share handle
}

func (d *device) CreateGroup(_ backend.Caller, spec backend.GroupSpec) (backend.Group, error) {
	if spec.Interleave != 0 && d.info.Traits.Has(backend.NoInterleave) {
		return nil, errs.New(errs.NotSupported,
			"Priority is %d, but the OpenRM kernel driver lets only a process with CAP_SYS_NICE set one", spec.Interleave)
	}
	if d.options.NoBoost {
		return &group{device: d, spec: spec}, nil
	}
	// Without this a card may stay at its lowest clock. It lasts until the device is closed.
	boost := abi.Boost{
		Flags:    abi.NV2080_CTRL_PERF_BOOST_FLAGS_CMD_BOOST_TO_MAX | abi.NV2080_CTRL_PERF_BOOST_FLAGS_CUDA_YES,
		Duration: abi.NV2080_CTRL_PERF_BOOST_DURATION_INFINITE,
	}
	if err := optional(d.command(d.subdevice, abi.PerfBoost, ioctl.BytesOf(&boost))); err != nil {
		return nil, err
	}
	return &group{device: d, spec: spec}, nil
}

func (d *device) engine() uint32 {
	if d.options.CopyGroup {
		return ownRunlistEngine
	}
	return abi.NV2080_ENGINE_TYPE_GRAPHICS
}

// allocate makes the kernel's group. If it fails, the caller frees g.handle.
func (g *group) allocate(space *addressSpace) (err error) {
	d := g.device
	g.handle, err = d.alloc(d.device, abi.ChannelGroup, ioctl.BytesOf(&abi.GroupParams{HVASpace: space.handle, EngineType: d.engine()}))
	if err == nil && d.options.ContextShare {
		params := abi.ContextShareParams{HVASpace: space.handle, Flags: abi.NV_CTXSHARE_ALLOCATION_FLAGS_SUBCONTEXT_ASYNC}
		g.share, err = d.alloc(g.handle, abi.ContextShare, ioctl.BytesOf(&params))
	}
	if err == nil && g.spec.Interleave != 0 {
		err = g.setInterleave(uint32(g.spec.Interleave))
	}
	if err == nil && g.spec.Timeslice != 0 {
		err = d.command(g.handle, abi.SetTimeslice, ioctl.BytesOf(&abi.Timeslice{TimesliceUs: uint64(g.spec.Timeslice.Microseconds())}))
	}
	return err
}

func (g *group) setInterleave(level uint32) error {
	return g.device.command(g.handle, abi.SetInterleave, ioctl.BytesOf(&abi.Interleave{TSGInterleaveLevel: level}))
}

// start makes the kernel's channel for c, and its group if c is the first.
func (g *group) start(caller backend.Caller, c *channel) error {
	first := g.handle == 0
	if first {
		// The kernel does not clear the notifier. Once a group exists, nor may we.
		c.notifier.NotifierStatus.Store(0)
		c.notifier.NotifierCode.Store(0)
		if err := g.allocate(c.space); err != nil {
			return err
		}
	}
	return c.start(caller, first)
}

// halt frees the kernel's group with its channels, which ends their work.
func (g *group) halt(caller backend.Caller) error {
	d := g.device
	if g.handle == 0 {
		return nil
	}
	for _, c := range g.channels {
		c.endRun(caller)
		c.handle = 0
	}
	// Either call stops the work. If neither goes through, only the end of the client does.
	var err error
	if g.inUse {
		err = d.command(g.handle, abi.ScheduleGroup, ioctl.BytesOf(new(abi.Schedule)))
	}
	freeErr := d.tryFree(&g.handle)
	if g.inUse = false; err != nil && freeErr != nil {
		d.abandoned.Store(true)
		err = errs.First(err, d.disconnect())
	}
	if errors.Is(err, errs.DeviceLost) {
		err = nil
	}
	err = errs.First(optional(err), d.released(abi.Free, freeErr))
	for _, c := range g.channels {
		err = errs.First(err, c.endImports(caller))
	}
	return err
}

func (g *group) CreateChannel(caller backend.Caller, space backend.AddressSpace, spec backend.ChannelSpec) (backend.Channel, error) {
	c, err := newChannel(g, space.(*addressSpace), spec)
	if err != nil {
		return nil, err
	}
	g.mu.Lock(&caller.Held)
	defer g.mu.Unlock(&caller.Held)
	switch {
	case g.stopped:
		return nil, g.device.errStopped()
	case len(g.channels) == linux.MaxChannels:
		return nil, errs.New(errs.Resource, "a channel group holds at most %d channels", linux.MaxChannels)
	case len(g.channels) > 0 && g.channels[0].space != c.space:
		return nil, errs.New(errs.NotSupported, "under the OpenRM kernel driver all channels of a group must be in one address space")
	case len(g.channels) > 0 && g.channels[0].statusMemory != c.statusMemory:
		return nil, errs.Bad("all channels of a group must have their status in one allocation, which holds their notifier")
	}
	g.channels = append(g.channels, c)
	if err = c.prepare(caller); err == nil {
		err = g.start(caller, c)
	}
	if err != nil {
		return nil, errs.First(err, g.remove(caller, c))
	}
	g.inUse = true
	return c, nil
}

func (d *device) errStopped() error {
	return errs.First(d.gate.Err(), d.health.Mark(errs.New(errs.GPUFault, "the channel group has been stopped")))
}

// remove frees a channel, and with the last one the kernel's group. The caller holds mu.
func (g *group) remove(caller backend.Caller, c *channel) error {
	c.endRun(caller)
	g.channels = lists.Remove(g.channels, c)
	if len(g.channels) == 0 {
		return errs.First(g.halt(caller), c.endImports(caller), c.freeMemory(caller))
	}
	return errs.First(g.device.free(&c.handle), c.endImports(caller), c.freeMemory(caller))
}

func (g *group) Stop(caller backend.Caller) (err error) {
	g.mu.Lock(&caller.Held)
	defer g.mu.Unlock(&caller.Held)
	d := g.device
	g.stopped = true
	// To the library, the loss of the GPU looks like any other fault until it hears otherwise here.
	if err = errs.First(g.halt(caller), d.gate.Err()); err == nil {
		_, err = d.time()
	}
	return d.health.Mark(err)
}

func (g *group) Restart(caller backend.Caller) error {
	g.mu.Lock(&caller.Held)
	defer g.mu.Unlock(&caller.Held)
	if !g.stopped {
		return errs.New(errs.InvalidState, "a channel group must be stopped before it is restarted")
	}
	g.suspects.clear(caller)
	for _, c := range g.channels {
		if err := g.start(caller, c); err != nil {
			return errs.First(err, g.halt(caller))
		}
	}
	g.stopped, g.inUse = false, g.handle != 0
	return nil
}

func (g *group) Close(caller backend.Caller) error {
	g.mu.Lock(&caller.Held)
	defer g.mu.Unlock(&caller.Held)
	return errs.First(g.halt(caller), g.device.gate.Err())
}
