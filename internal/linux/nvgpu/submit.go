package nvgpu

import (
	"syscall"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
)

// userSubmit is the state of user-mode submit. The GPU reads the library's ring
// itself, and learns of new entries from two stores: no system call is made.
type userSubmit struct {
	userd           *memory // the page in which the GPU and the CPU keep the ring's indices
	gpPut, doorbell *uint32
	token           uint32 // names the channel to the doorbell
}

// kernelSubmit is the state of kernel-mode submit. The kernel has a ring of its
// own, and an ioctl copies the new entries there.
type kernelSubmit struct {
	put   uint32 // the end of what has been submitted
	batch []byte // the new entries in a row, although the ring wraps
	args  abi.SubmitGPFIFOArgs
}

func (c *channel) setUpUserSubmit() error {
	d := c.device
	// Each run has a new USERD, because the kernel does not clear it.
	userd, err := d.allocate(backend.MemorySpec{Size: pageBytes, Placement: backend.SystemWriteCombined})
	if err != nil {
		return err
	}
	c.user = userSubmit{
		userd:    userd,
		gpPut:    linux.WordAt(userd.bytes, linux.GPPutOffset),
		doorbell: linux.WordAt(d.doorbellPage, linux.DoorbellOffset),
	}
	args := abi.SetupBindArgs{
		NumGPFIFOEntries: c.entries,
		Flags:            abi.CHANNEL_SETUP_BIND_FLAGS_USERMODE_SUPPORT | abi.CHANNEL_SETUP_BIND_FLAGS_DETERMINISTIC,
		USERDDmabufFD:    int32(userd.dmabuf.FD()),
		GPFIFODmabufFD:   int32(c.ring.dmabuf.FD()),
	}
	err = d.gate.Ioctl(&c.file, d.release.SetupBind, ioctl.BytesOf(&args))
	c.user.token = args.WorkSubmitToken
	return err
}

func (u *userSubmit) free() error {
	userd := u.userd
	if userd == nil {
		return nil
	}
	u.userd = nil
	return userd.free()
}

func (c *channel) setUpKernelSubmit() error {
	c.kernel = kernelSubmit{batch: make([]byte, c.entries*linux.EntryBytes)}
	args := abi.SetupBindArgs{
		// The kernel wants room for two entries of its own beside each of ours.
		NumGPFIFOEntries: 4 * c.entries,
		NumInflightJobs:  c.entries,
		// Release 39 gives a user syncpoint only to a deterministic channel.
		Flags: abi.CHANNEL_SETUP_BIND_FLAGS_DETERMINISTIC,
	}
	return c.device.gate.Ioctl(&c.file, c.device.release.SetupBind, ioctl.BytesOf(&args))
}

func (c *channel) Ring(_ backend.Caller, put uint32) (backend.Submission, error) {
	switch {
	case c.run.Load() == nil:
		return backend.Refused, c.device.errStopped()
	case put >= c.entries:
		return backend.Refused, errs.Bad("put is %d; it must be below %d", put, c.entries)
	case !c.userMode:
		return c.submitToKernel(put)
	}
	if err := c.device.gate.Ring(c.user.gpPut, put, c.user.doorbell, c.user.token); err != nil {
		return backend.Refused, err
	}
	return backend.Taken, nil
}

func (c *channel) submitToKernel(put uint32) (backend.Submission, error) {
	d, k := c.device, &c.kernel
	count := (put - k.put) & (c.entries - 1)
	if count == 0 {
		return backend.Taken, d.gate.Err()
	}
	batch, ring := k.batch[:count*linux.EntryBytes], c.ring.bytes[:c.entries*linux.EntryBytes]
	beforeWrap := copy(batch, ring[k.put*linux.EntryBytes:])
	copy(batch[beforeWrap:], ring)
	k.args = abi.SubmitGPFIFOArgs{
		GPFIFO:     ioctl.PointerTo(&batch[0]),
		NumEntries: count,
		// The library keeps mappings alive itself. The kernel's references would
		// make each submit cost as much as there are mappings.
		Flags: abi.SUBMIT_GPFIFO_FLAGS_SKIP_BUFFER_REFCOUNTING,
	}
	switch err := d.gate.TryIoctlInPlace(&c.file, abi.SubmitGPFIFO, ioctl.PointerTo(&k.args)); err {
	case nil:
		k.put = put
		return backend.Taken, nil
	case syscall.EAGAIN:
		return backend.Refused, nil
	case syscall.ETIMEDOUT:
		return backend.Refused, d.health.Mark(errs.Wrap(errs.GPUFault, err, "the kernel has stopped the channel"))
	default:
		return backend.Refused, d.gate.Failed(err, abi.SubmitGPFIFO.Name)
	}
}
