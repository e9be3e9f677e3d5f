package nvgpu

import (
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
)

const (
	notifierBytes = 16

	// Release 36 shows as much patience when it unbinds by force.
	unbindAttempts = 12
	unbindPause    = 2 * time.Millisecond
)

// channel outlives the kernel's channel, which Restart replaces.
type channel struct {
	group        *group
	device       *device
	space        *addressSpace
	ring         *memory
	entries      uint32
	statusMemory *memory
	statusOffset int
	userMode     bool

	// run is nil while the channel is stopped. Sleep and the methods of fences,
	// which take no lock of the group's, reach the changing state only through it.
	run atomic.Pointer[run]
	// wakeup is that of the latest run. It stays after Stop, for observers.
	wakeup atomic.Pointer[backend.Wakeup]

	// These change only under the group's mutex, while nobody rings.
	file     linux.File
	boundTo  *linux.File // a TSG, or nil
	emptyTSG linux.File  // open only while a channel with a far fence is being closed
	user     userSubmit
	kernel   kernelSubmit
}

func newChannel(g *group, space *addressSpace, spec backend.ChannelSpec) (*channel, error) {
	d := g.device
	if err := d.needSyncpoints(); err != nil {
		return nil, err
	}
	ring, status := spec.Ring.(*memory), spec.Status.(*memory)
	if err := linux.CheckChannelSpec(spec, ring.dmabuf.ReadOnly || status.dmabuf.ReadOnly, 0); err != nil {
		return nil, err
	}
	return &channel{
		group: g, device: d, space: space,
		ring: ring, entries: uint32(spec.Entries),
		statusMemory: status, statusOffset: spec.StatusOffset,
		userMode: d.info.UserModeSubmit && !spec.KernelSubmit,
	}, nil
}

// status is valid until Close, because the memory outlives the channel.
func (c *channel) status() *backend.Status {
	return linux.StatusAt(c.statusMemory.bytes, c.statusOffset)
}

// start makes the kernel's channel, in the order that the kernel demands. If it
// fails, stop cleans up. The caller holds the group's mutex.
func (c *channel) start(caller backend.Caller, epoch *epoch) error {
	for _, step := range [...]func() error{c.open, c.setUpRing, c.setUpCompute} {
		if err := step(); err != nil {
			return err
		}
	}
	var syncpoint abi.GetUserSyncpointArgs
	if err := c.device.gate.Ioctl(&c.file, abi.GetUserSyncpoint, ioctl.BytesOf(&syncpoint)); err != nil {
		return err
	}
	if err := checkRange(abi.GetUserSyncpoint, syncpoint.GPUVA, 4, kernelEnd); err != nil {
		return err
	}
	r := newRun(c, epoch, syncpoint)
	c.device.ledger.begin(caller, r)
	c.wakeup.Store(&r.wakeup)
	c.run.Store(r)
	return nil
}

// open opens the channel, and binds it to its address space and then to its TSG.
func (c *channel) open() error {
	d := c.device
	subcontext, err := c.group.subcontext(c.space)
	if err != nil {
		return err
	}
	const graphicsRunlist = -1
	args := abi.OpenChannelArgs{ChannelFD: graphicsRunlist}
	if err := d.gate.Ioctl(&d.control, abi.OpenChannel, ioctl.BytesOf(&args)); err != nil {
		return err
	}
	if err := c.file.Adopt(args.ChannelFD, abi.OpenChannel); err != nil {
		return err
	}
	if err := d.gate.Ioctl(&c.space.file, abi.BindAS, ioctl.BytesOf(&abi.BindASArgs{ChannelFD: uint32(args.ChannelFD)})); err != nil {
		return err
	}
	return c.bind(&c.group.tsg, subcontext)
}

func (c *channel) bind(tsg *linux.File, subcontext uint32) error {
	args := abi.BindChannelArgs{ChannelFD: int32(c.file.FD()), SubcontextID: subcontext}
	if err := c.device.gate.Ioctl(tsg, abi.BindChannel, ioctl.BytesOf(&args)); err != nil {
		return err
	}
	c.boundTo = tsg
	return nil
}

func (c *channel) setUpRing() error {
	// The watchdog would kill long kernels, and time semaphore waits out.
	args := abi.WatchdogArgs{WDTStatus: abi.IOCTL_CHANNEL_DISABLE_WDT}
	if err := c.device.gate.Ioctl(&c.file, abi.Watchdog, ioctl.BytesOf(&args)); err != nil {
		return err
	}
	if c.userMode {
		return c.setUpUserSubmit()
	}
	return c.setUpKernelSubmit()
}

func (c *channel) setUpCompute() error {
	d := c.device
	if err := d.gate.Ioctl(&c.file, abi.AllocObjCtx, ioctl.BytesOf(&abi.AllocObjCtxArgs{ClassNum: d.info.ComputeClass})); err != nil {
		return err
	}
	// The kernel zeroes the notifier here.
	notifier := abi.SetErrorNotifierArgs{
		Offset: uint64(c.statusOffset + backend.NotifierOffset),
		Size:   notifierBytes,
		Mem:    uint32(c.statusMemory.dmabuf.FD()),
	}
	if err := d.gate.Ioctl(&c.file, abi.SetErrorNotifier, ioctl.BytesOf(&notifier)); err != nil {
		return err
	}
	// We take the finest preemption on offer, because the kernel resets a long
	// kernel that will not give way.
	for _, mode := range [...]uint32{abi.COMPUTE_PREEMPTION_MODE_CILP, abi.COMPUTE_PREEMPTION_MODE_CTA} {
		if d.traits.ComputePreemptionModeFlags&mode != 0 {
			return d.gate.Ioctl(&c.file, abi.SetPreemptionMode, ioctl.BytesOf(&abi.PreemptionModeArgs{ComputePreemptMode: mode}))
		}
	}
	return nil
}

// stop ends the channel's run, if it has one, and frees what start has made. The
// caller holds the group's mutex.
func (c *channel) stop(caller backend.Caller) error {
	r := c.run.Swap(nil)
	if r == nil {
		return c.closeInKernel()
	}
	return errs.First(c.endRun(caller, r), c.device.ledger.settle(caller, r.epoch))
}

func (c *channel) endRun(caller backend.Caller, r *run) error {
	// The run stays in the ledger until its work has really stopped, so that the
	// last word on it is true. It must leave even after a fatal error: a resource
	// manager then goes on to free the Status, which other sessions would read.
	defer c.device.ledger.end(caller, r)
	return errs.First(r.relay.End(caller), c.closeInKernel())
}

// closeInKernel ends the channel's work, which also advances its syncpoint.
func (c *channel) closeInKernel() error {
	// Closing alone does the same, but not while a child process that is about
	// to exec still shares the descriptor.
	err := c.unbind()
	c.boundTo = nil
	gate := c.device.gate
	return errs.First(err, gate.Close(&c.file), gate.Close(&c.emptyTSG), c.user.free())
}

// unbind takes the channel out of its TSG, if it is in one. The kernel says EAGAIN
// until the GPU's scheduler has seen that the channel is idle, and release 35
// answers a close at that point by aborting the TSG's other channels.
//
// A channel that stays busy stays bound, with no error: close unbinds it by force.
func (c *channel) unbind() error {
	for attempt := 0; attempt < unbindAttempts && c.boundTo != nil; attempt++ {
		if attempt > 1 {
			time.Sleep(unbindPause)
		}
		err := c.device.gate.Ioctl(c.boundTo, abi.UnbindChannel, ioctl.BytesOf(&ioctl.Int{Value: int32(c.file.FD())}))
		switch {
		case err == nil, linux.IsErrno(err, syscall.EBUSY, syscall.ETIMEDOUT):
			// With those two, a preemption timed out and the kernel has aborted the TSG.
			c.boundTo = nil
		case !linux.IsErrno(err, syscall.EAGAIN):
			return err
		}
	}
	return nil
}

func (c *channel) Wakeup() backend.Wakeup { return *c.wakeup.Load() }

func (c *channel) Close(caller backend.Caller) error {
	g := c.group
	g.mu.Lock(&caller.Held)
	defer g.mu.Unlock(&caller.Held)
	return unlessLost(errs.First(c.signalFarFenceAlone(caller), g.remove(caller, c)))
}
