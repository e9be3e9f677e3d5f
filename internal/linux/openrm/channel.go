package openrm

import (
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

const (
	// gpGetOffset is where USERD holds the ring's get index, on the chips that have one.
	gpGetOffset = 0x88
	// spareOffset lies past USERD's 512 bytes, in the same page.
	spareOffset = 2048
)

// channel outlives the kernel's channel, which Restart replaces.
type channel struct {
	group              *group
	device             *device
	space              *addressSpace
	ring, statusMemory *memory
	entries            uint32
	status             *backend.Status
	notifier           *backend.Notifier

	// prepare sets these.
	userd                     *memory
	userdWindow               window // if it is in video memory
	ringAddress, userdAddress uint64
	gpPut, gpGet, doorbell    *uint32

	// These change only under the group's mutex, while nobody rings.
	handle handle
	token  uint32 // names the channel to the doorbell
	// running changes under the sleepers' mutex too, and while it is set they may read status.
	running atomic.Bool
	// wakeup is that of the latest run. It stays after Stop, for observers.
	wakeup atomic.Pointer[backend.Wakeup]
	// relay is nil while the channel is stopped.
	relay atomic.Pointer[linux.Relay]
	// These are the arguments of the ioctls of an import and of the relay, which must not allocate.
	fileInfo, judgedInfo ioctl.SyncFileInfo
}

func newChannel(g *group, space *addressSpace, spec backend.ChannelSpec) (*channel, error) {
	ring, status := spec.Ring.(*memory), spec.Status.(*memory)
	if spec.KernelSubmit {
		return nil, errs.New(errs.NotSupported, "KernelSubmit is set, but the OpenRM kernel driver has only user-mode submit")
	}
	if err := linux.CheckChannelSpec(spec, ring.dmabuf.ReadOnly || status.dmabuf.ReadOnly, backend.StatusBytes); err != nil {
		return nil, err
	}
	return &channel{
		group: g, device: g.device, space: space, ring: ring, entries: uint32(spec.Entries), statusMemory: status,
		status:   linux.StatusAt(status.bytes, spec.StatusOffset),
		notifier: linux.NotifierAt(status.bytes, 0),
		doorbell: linux.WordAt(g.device.registers.bytes, linux.DoorbellOffset),
	}, nil
}

// prepare makes the memory and mappings that all of the channel's runs use. If it fails, freeMemory cleans up.
func (c *channel) prepare(caller backend.Caller) (err error) {
	d := c.device
	spec := backend.MemorySpec{Size: pageBytes, Placement: backend.SystemWriteCombined}
	if d.options.VideoUSERD && !d.info.Integrated {
		spec.Placement = backend.GPUOnly
	}
	if c.userd, err = d.allocate(spec); err != nil {
		return err
	}
	page := c.userd.bytes
	if c.userd.isVideo() {
		if err := c.userd.openWindow(&c.userdWindow, 0, pageBytes); err != nil {
			return err
		}
		page = c.userdWindow.bytes
	}
	c.gpPut, c.gpGet = linux.WordAt(page, linux.GPPutOffset), linux.WordAt(page, gpGetOffset)
	if c.ringAddress, err = c.space.Map(caller, c.ring, backend.MapSpec{}); err == nil && d.options.Polling {
		c.userdAddress, err = c.space.Map(caller, c.userd, backend.MapSpec{})
	}
	return err
}

func (c *channel) freeMemory(caller backend.Caller) (err error) {
	for _, address := range [...]uint64{c.ringAddress, c.userdAddress} {
		if address != 0 {
			err = errs.First(err, c.space.Unmap(caller, address))
		}
	}
	if c.userd == nil {
		return err
	}
	return errs.First(err, c.userd.closeWindow(&c.userdWindow), c.userd.free())
}

// start makes the kernel's channel. If it fails, the caller frees that or its group.
func (c *channel) start(caller backend.Caller, firstOfGroup bool) (err error) {
	d := c.device
	*c.gpPut, *c.gpGet = 0, 0
	sys.Barrier()
	params := abi.ChannelParams{
		HObjectError: c.statusMemory.handle, GPFifoOffset: c.ringAddress, GPFifoEntries: c.entries,
		HContextShare: c.group.share, EngineType: d.engine(),
	}
	params.HUserdMemory[0] = c.userd.handle
	class := ioctl.Request{Number: d.info.HostClass, Name: "the channel class"}
	if c.handle, err = d.alloc(c.group.handle, class, ioctl.BytesOf(&params)); err != nil {
		return err
	}
	var given abi.SubmitToken
	if err = c.addEngines(firstOfGroup); err == nil {
		err = d.command(c.handle, abi.GetSubmitToken, ioctl.BytesOf(&given))
	}
	if err == nil {
		err = d.command(c.handle, abi.ScheduleChannel, ioctl.BytesOf(&abi.Schedule{BEnable: 1}))
	}
	if err != nil {
		return err
	}
	wakeup := &backend.Wakeup{Channel: params.CID}
	if d.options.Polling {
		wakeup.Address = c.userdAddress + spareOffset // The wake-up is a store that nobody reads.
	}
	c.token = given.WorkSubmitToken
	c.wakeup.Store(wakeup)
	relay := new(linux.Relay)
	relay.Start(d.gate, c.status, c.judge)
	c.relay.Store(relay)
	d.sleepers.setRunning(caller, c, true)
	return nil
}

func (c *channel) addEngines(firstOfGroup bool) (err error) {
	d := c.device
	var copyParams []byte
	switch engine := (abi.CopyParams{Version: abi.NVB0B5_ALLOCATION_PARAMETERS_VERSION_1}); {
	case d.options.CopyGroup:
		engine.EngineType, copyParams = ownRunlistEngine, ioctl.BytesOf(&engine)
	case d.options.NameCopyEngine:
		engine.EngineType, copyParams = abi.NV2080_ENGINE_TYPE_COPY0, ioctl.BytesOf(&engine)
	}
	if !d.options.CopyGroup {
		err = c.addCompute(firstOfGroup)
	}
	if err == nil {
		_, err = d.alloc(c.handle, ioctl.Request{Number: d.info.CopyClass, Name: "the copy class"}, copyParams)
	}
	return err
}

func (c *channel) addCompute(firstOfGroup bool) error {
	d := c.device
	params := abi.ComputeParams{Version: 2}
	params.Size = uint32(len(ioctl.BytesOf(&params)))
	_, err := d.alloc(c.handle, ioctl.Request{Number: d.info.ComputeClass, Name: "the compute class"}, ioctl.BytesOf(&params))
	if err != nil || !firstOfGroup {
		return err
	}
	// With it a kernel that never ends gives way at once, to other processes and to Stop.
	finest := abi.Preemption{
		Flags: abi.NV2080_CTRL_GR_SET_CTXSW_PREEMPTION_MODE_FLAGS_CILP_SET, HChannel: c.group.handle,
		CILPPreemptMode: abi.NV2080_CTRL_SET_CTXSW_PREEMPTION_MODE_COMPUTE_CILP,
	}
	return optional(d.command(d.subdevice, abi.SetPreemption, ioctl.BytesOf(&finest)))
}

func (c *channel) endRun(caller backend.Caller) { c.device.sleepers.setRunning(caller, c, false) }

func (c *channel) Wakeup() backend.Wakeup { return *c.wakeup.Load() }

func (c *channel) Ring(_ backend.Caller, put uint32) (backend.Submission, error) {
	switch {
	case !c.running.Load():
		return backend.Refused, c.device.errStopped()
	case put >= c.entries:
		return backend.Refused, errs.Bad("put is %d; it must be below %d", put, c.entries)
	}
	if err := c.device.gate.Ring(c.gpPut, put, c.doorbell, c.token); err != nil {
		return backend.Refused, err
	}
	return backend.Taken, nil
}

func (c *channel) Close(caller backend.Caller) error {
	g := c.group
	g.mu.Lock(&caller.Held)
	defer g.mu.Unlock(&caller.Held)
	return g.remove(caller, c)
}
