package openrm

import (
	"errors"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
)

// handle names an object of a client. Zero is none.
type handle = uint32

const (
	// Our handles count up from firstHandle and wrap, below those that the kernel picks.
	firstHandle, handleCount = 1 << 30, 1 << 30
	// maxHandleAttempts is more than the objects that can follow each other in a client.
	maxHandleAttempts = 1 << 20

	// allocRoom holds the parameters of any class with room to spare. The kernel copies
	// its own size of them, and a Jetson's copy of the driver may have longer ones.
	allocRoom = 1024
)

// client is one connection to the kernel driver. Only its atomic fields change once it is open.
type client struct {
	_       [0]func() // saves firmware a function for ==
	gate    *linux.Gate
	health  *linux.Health
	control linux.File

	root, device, subdevice handle
	lastHandle              atomic.Uint32
	// abandoned says that its descriptors were closed, as the only way left to stop its work.
	abandoned atomic.Bool
}

// call makes an ioctl that leaves its result in *status. about is its class or command, if it has one.
func (c *client) call(f *linux.File, request ioctl.Request, args []byte, status *abi.Status, about ioctl.Request) error {
	if c.abandoned.Load() {
		return errs.WithDeviceLost(errs.New(errs.Resource, "the kernel driver refused to stop some work, so the device was disconnected"))
	}
	err := c.gate.TryIoctl(f, request, args)
	if err == nil && *status == abi.NV_OK {
		return nil
	}
	what := request.Name
	if about.Name != "" {
		what += " of " + about.Name + " (0x" + strconv.FormatUint(uint64(about.Number), 16) + ")"
	}
	if err != nil {
		return c.gate.Failed(err, what)
	}
	kind := errs.Resource
	switch *status {
	case abi.NV_ERR_GPU_IS_LOST:
		c.health.Lost.Store(true)
	case abi.NV_ERR_NO_MEMORY:
		kind = errs.InsufficientMemory
	case abi.NV_ERR_INSUFFICIENT_PERMISSIONS:
		kind = errs.AccessDenied
	case abi.NV_ERR_NOT_SUPPORTED, abi.NV_ERR_INVALID_CLASS:
		kind = errs.NotSupported
	}
	return c.health.Mark(errs.Wrap(kind, *status, "%s", what))
}

// release is call for an ioctl on the control node that frees something, and so cannot
// fail in a correct program.
func (c *client) release(request ioctl.Request, args []byte, status *abi.Status) error {
	return c.released(request, c.tryRelease(request, args, status))
}

// tryRelease may return a bare errno or status, for released.
func (c *client) tryRelease(request ioctl.Request, args []byte, status *abi.Status) error {
	if c.abandoned.Load() || !c.control.IsOpen() {
		return nil // Closing it has freed everything.
	}
	err := c.gate.TryIoctl(&c.control, request, args)
	switch {
	case err != nil || *status == abi.NV_OK:
		return err
	case *status == abi.NV_ERR_GPU_IS_LOST:
		c.health.Lost.Store(true)
		return nil // Nothing runs there, and closing the descriptors frees what is left.
	}
	return *status
}

func (c *client) released(request ioctl.Request, err error) error {
	return c.gate.FailedRelease(err, request.Name)
}

// withHandle calls create with new handles until it has had one that is not in use.
func (c *client) withHandle(create func(handle) error) (handle, error) {
	for attempt := 1; ; attempt++ {
		h := firstHandle + c.lastHandle.Add(1)%handleCount
		err := create(h)
		if err == nil {
			return h, nil
		}
		if !errors.Is(err, abi.NV_ERR_INSERT_DUPLICATE_NAME) || attempt == maxHandleAttempts {
			return 0, err
		}
	}
}

// alloc makes an object. params is nil, or the bytes of a struct with no pointer, which it updates.
func (c *client) alloc(parent handle, class ioctl.Request, params []byte) (handle, error) {
	return c.withHandle(func(h handle) error {
		args := abi.AllocArgs{HRoot: c.root, HObjectParent: parent, HObjectNew: h, HClass: class.Number}
		room := new([allocRoom]byte)
		if copy(room[:], params) > 0 {
			args.PAllocParms = ioctl.PointerTo(room)
		}
		err := c.call(&c.control, abi.Alloc, ioctl.BytesOf(&args), &args.Status, class)
		if err == nil {
			copy(params, room[:])
		}
		return err
	})
}

// command sends a control to an object. params is the bytes of a struct with no pointer, which
// it updates. The kernel gets a copy, so that the program needs no description of each type for the heap.
func (c *client) command(object handle, command ioctl.Request, params []byte) error {
	own := make([]byte, len(params))
	copy(own, params)
	err := c.commandInPlace(object, command, own)
	copy(params, own)
	return err
}

func (c *client) commandInPlace(object handle, command ioctl.Request, params []byte) error {
	args := abi.ControlArgs{
		HClient: c.root, HObject: object, Cmd: command.Number,
		Params: ioctl.PointerTo(&params[0]), ParamsSize: uint32(len(params)),
	}
	return c.call(&c.control, abi.Control, ioctl.BytesOf(&args), &args.Status, command)
}

// free frees the object in *h, if there is one, with its children and its mappings.
func (c *client) free(h *handle) error { return c.released(abi.Free, c.tryFree(h)) }

func (c *client) tryFree(h *handle) error {
	args := abi.FreeArgs{HRoot: c.root, HObjectOld: *h}
	if *h == 0 {
		return nil
	}
	*h = 0
	return c.tryRelease(abi.Free, ioctl.BytesOf(&args), &args.Status)
}

// optional drops the kernel's refusal of something that we can do without.
func optional(err error) error {
	if _, refused := errors.AsType[abi.Status](err); refused && !errors.Is(err, errs.DeviceLost) {
		return nil
	}
	return err
}

// time reads the GPU's timer, which is also the cheapest way to ask whether it is there.
func (c *client) time() (uint64, error) {
	var now abi.Time
	err := c.command(c.subdevice, abi.GetTime, ioctl.BytesOf(&now))
	return now.TimeNsec, err
}

// isLost reports whether the GPU is gone for good. The gate calls it with the errno of every
// system call that has failed. The node of a lost GPU gives EINVAL or EIO, as other things do,
// so the control node is asked.
func (c *client) isLost(failure error) bool {
	if (failure == syscall.EINVAL || failure == syscall.EIO) && c.subdevice != 0 && !c.health.Lost.Load() {
		var now abi.Time
		args := abi.ControlArgs{
			HClient: c.root, HObject: c.subdevice, Cmd: abi.GetTime.Number,
			Params: ioctl.PointerTo(&now), ParamsSize: uint32(len(ioctl.BytesOf(&now))),
		}
		// Only the loss matters here, and tryRelease notes that without coming back.
		_ = c.tryRelease(abi.Control, ioctl.BytesOf(&args), &args.Status)
	}
	return c.health.Lost.Load()
}

// window is a mapping for the CPU that has been prepared with a descriptor of its own.
type window struct {
	bytes []byte
	// cookie is the kernel's name for it, which is 0 until it has been prepared.
	cookie uint64
}

// mapForCPU maps part of an object. node is the control node for system memory, and
// otherwise the GPU's. If it fails, the caller still unmaps or frees the object.
func (c *client) mapForCPU(w *window, node string, access sys.Access, args abi.MapMemoryArgs) error {
	var fresh linux.File
	if err := c.gate.OpenNode(&fresh, node, sys.ReadWrite); err != nil {
		return err
	}
	args.HClient, args.FD = c.root, int32(fresh.FD())
	err := c.call(&c.control, abi.MapMemory, ioctl.BytesOf(&args), &args.Status, ioctl.Request{})
	if err == nil {
		w.cookie = args.PLinearAddress
		w.bytes, err = c.gate.Mmap(&fresh, int(args.Length), access)
	}
	return errs.First(err, c.gate.Close(&fresh))
}
