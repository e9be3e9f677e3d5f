package nvgpu

import (
	"math"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/lists"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

// group outlives the kernel's TSG, which Restart replaces.
type group struct {
	device *device
	spec   backend.GroupSpec
	// epoch is the latest one. It stays after Stop, because Check still reads it.
	epoch atomic.Pointer[epoch]

	mu          lockorder.ChannelGroup
	tsg         linux.File // closed while the group is stopped
	channels    []*channel
	subcontexts map[*addressSpace]uint32
}

func (d *device) CreateGroup(caller backend.Caller, spec backend.GroupSpec) (backend.Group, error) {
	g := &group{device: d, spec: spec}
	if err := g.start(caller); err != nil {
		return nil, errs.First(err, g.stop(caller))
	}
	return g, nil
}

// start opens the TSG and its channels, and begins an epoch. If it fails, stop
// cleans up.
func (g *group) start(caller backend.Caller) error {
	if err := g.device.openTSG(&g.tsg); err != nil {
		return err
	}
	g.subcontexts = map[*addressSpace]uint32{}
	if err := g.schedule(); err != nil {
		return err
	}
	next := new(epoch)
	for _, c := range g.channels {
		if err := c.start(caller, next); err != nil {
			return err
		}
	}
	g.epoch.Store(next)
	return nil
}

func (d *device) openTSG(tsg *linux.File) error {
	var args abi.OpenTSGArgs
	if err := d.gate.Ioctl(&d.control, d.release.OpenTSG, ioctl.BytesOf(&args)); err != nil {
		return err
	}
	return tsg.Adopt(int32(args.TSGFD), d.release.OpenTSG)
}

// schedule applies the settings that differ from the kernel's defaults.
func (g *group) schedule() error {
	d := g.device
	if g.spec.Interleave != 0 {
		args := abi.InterleaveArgs{Level: uint32(g.spec.Interleave)}
		if err := d.gate.Ioctl(&g.tsg, abi.SetInterleave, ioctl.BytesOf(&args)); err != nil {
			return err
		}
	}
	if g.spec.Timeslice == 0 {
		return nil
	}
	micros := min(max(g.spec.Timeslice.Microseconds(), 0), math.MaxUint32)
	err := d.gate.Ioctl(&g.tsg, abi.SetTimeslice, ioctl.BytesOf(&abi.TimesliceArgs{TimesliceUS: uint32(micros)}))
	if linux.IsErrno(err, syscall.EINVAL) {
		return errs.Bad("Timeslice is %v; the kernel's limits are 1ms and 50ms unless root has changed them",
			g.spec.Timeslice)
	}
	return err
}

// stop ends all work, signals every fence, and closes the channels and the TSG.
func (g *group) stop(caller backend.Caller) (err error) {
	// A forced reset reaches only the channels that are still bound, so these come first.
	for _, c := range g.channels {
		err = errs.First(err, c.signalFarFenceWithGroup(caller))
	}
	for _, c := range g.channels {
		err = errs.First(err, c.stop(caller))
	}
	return errs.First(err, g.device.gate.Close(&g.tsg))
}

func (g *group) CreateChannel(
	caller backend.Caller, space backend.AddressSpace, spec backend.ChannelSpec,
) (backend.Channel, error) {
	c, err := newChannel(g, space.(*addressSpace), spec)
	if err != nil {
		return nil, err
	}
	g.mu.Lock(&caller.Held)
	defer g.mu.Unlock(&caller.Held)
	switch {
	case !g.tsg.IsOpen():
		return nil, g.device.errStopped()
	case len(g.channels) == linux.MaxChannels:
		return nil, errs.New(errs.Resource, "a channel group holds at most %d channels", linux.MaxChannels)
	}
	if err := c.start(caller, g.epoch.Load()); err != nil {
		return nil, errs.First(err, g.remove(caller, c))
	}
	g.channels = append(g.channels, c)
	return c, nil
}

func (d *device) errStopped() error {
	return errs.First(d.gate.Err(), d.health.Mark(errs.New(errs.GPUFault, "the channel group has been stopped")))
}

// subcontext returns the id that ties the group's channels to an address
// space. It is an asynchronous one, as CUDA's are. The caller holds mu.
func (g *group) subcontext(space *addressSpace) (uint32, error) {
	if id, ok := g.subcontexts[space]; ok {
		return id, nil
	}
	d := g.device
	const firstAsynchronous = 1
	id := uint32(firstAsynchronous)
	switch {
	case d.release.CreatesSubcontexts:
		args := abi.CreateSubcontextArgs{Type: abi.TSG_SUBCONTEXT_TYPE_ASYNC, ASFD: int32(space.file.FD())}
		if err := d.gate.Ioctl(&g.tsg, abi.CreateSubcontext, ioctl.BytesOf(&args)); err != nil {
			return 0, err
		}
		id = args.VEID
	case len(g.subcontexts) > 0:
		// The kernel would accept it, but it maps the TSG's context in the first space only.
		return 0, errs.New(errs.NotSupported,
			"on Jetson Linux %s all channels of a group must be in one address space", d.release.Versions)
	}
	g.subcontexts[space] = id
	return id, nil
}

// remove stops a channel, and gives up its subcontext if it was the last user.
// The caller holds mu.
func (g *group) remove(caller backend.Caller, c *channel) error {
	d := g.device
	g.channels = lists.Remove(g.channels, c)
	id, created := g.subcontexts[c.space]
	inUse := slices.ContainsFunc(g.channels, func(other *channel) bool { return other.space == c.space })
	if !created || inUse || !d.release.CreatesSubcontexts || !g.tsg.IsOpen() {
		return c.stop(caller)
	}
	// It is forgotten first: the kernel may free it with the channel, and a
	// resource manager goes on using the group if stop ends in a fatal error.
	delete(g.subcontexts, c.space)
	return errs.First(c.stop(caller), d.gate.Ioctl(&g.tsg, abi.DeleteSubcontext, ioctl.BytesOf(&abi.DeleteSubcontextArgs{VEID: id})))
}

func (g *group) Stop(caller backend.Caller) error {
	g.mu.Lock(&caller.Held)
	defer g.mu.Unlock(&caller.Held)
	d := g.device
	if !g.tsg.IsOpen() {
		return errs.First(d.gate.Err(), d.lossIfKnown())
	}
	// To the library, the loss of the GPU looks like any other fault until it
	// hears otherwise here. Stopping may succeed on a lost GPU, so we ask.
	return d.health.Mark(errs.First(g.stop(caller), d.checkPresent()))
}

func (g *group) Restart(caller backend.Caller) error {
	g.mu.Lock(&caller.Held)
	defer g.mu.Unlock(&caller.Held)
	if g.tsg.IsOpen() {
		return errs.New(errs.InvalidState, "a channel group must be stopped before it is restarted")
	}
	if err := g.start(caller); err != nil {
		return errs.First(err, g.stop(caller))
	}
	return nil
}

func (g *group) Close(caller backend.Caller) error {
	g.mu.Lock(&caller.Held)
	defer g.mu.Unlock(&caller.Held)
	return unlessLost(g.stop(caller))
}
