package compute

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/graph"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/lockorder"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/queue"
	"github.com/nvrm-go/nvrm/internal/routines"
	"github.com/nvrm-go/nvrm/nvrmgpu"
)

// Context is an address space and a channel group on one device. Objects of two
// contexts do not mix, and a fault in one leaves the others running.
//
//nvrm:close safety Close ends the context, after everything made from it. [Context.CloseAll]
//nvrm:close closes those too.
type Context handle.Ref[gpuContext]

// ContextAttr holds the attributes of [CreateContext] and [Open].
type ContextAttr struct {
	// Timeout bounds each call on the context and its objects as a whole, whatever
	// its deadline. The default is 30 s, unless configured.
	Timeout time.Duration
	// Label names the context in errors and traces.
	Label string
	// Priority says how often the context gets a turn on a busy GPU.
	Priority nvrmgpu.Priority
	// Output gets what kernels print with printf, before a wait for them returns. Nil
	// means standard output. It is written by one goroutine of the library at a time,
	// must not wait for the context's work, and its errors are ignored. The safety
	// build prints nothing.
	Output io.Writer
	// HeapBytes is the size of the heap of kernels' malloc and new: up to 16 GiB, and
	// 8 MiB by default. It is made when the first module that needs it is opened.
	HeapBytes int
}

type gpuContext struct {
	core.Object
	device *core.Device
	space  *memory.Space
	group  queue.Group
	// ownsDevice is set by Open: the Device and its Lib end with the context.
	ownsDevice bool
	// deviceHandle is what Context.Device returns.
	deviceHandle *nvrmgpu.Device

	// own is the stream behind the context's own Copy and Fill.
	own stream
	// The heaps of plain, GPUCached and GPUOnly buffers.
	plain, cached, gpuOnly *memory.Heap
	// code is the heap of modules' code, and driver that of their variables, of
	// events and of graphs.
	code, driver *memory.Heap
	local        memory.LocalPool

	// state is replaced, under mu, whenever streams must load it again.
	state       atomic.Pointer[hal.State]
	streamsMade atomic.Uint32
	eventClock  graph.Clock

	mu       lockorder.Pools
	textures texturePools
	shared   sharedPages
}

var windows = hal.Windows{Shared: backend.SharedWindow, Local: backend.LocalWindow}

// CreateContext makes a context on dev.
//
//nvrm:call CreateContext subset=safety modes=init handle=nvrmgpu.Device
func createContext(call *entry.Call, dev *core.Device, attr *ContextAttr) (*Context, error) {
	return newContext(call, dev, core.Defaults(attr), false)
}

// Open makes a context on the backend's default device. It opens a Lib and a
// Device for that, and they end with the context.
//
//nvrm:call Open subset=safety modes=init backend=b
func open(call *entry.Call, b nvrmgpu.Backend, attr *ContextAttr) (*Context, error) {
	a := core.Defaults(attr)
	if a.Timeout > 0 {
		call.Timeout = a.Timeout
	}
	lib, err := core.OpenLib(call, core.Backend(b).Domain())
	if err != nil {
		return nil, err
	}
	device, err := lib.OpenDevice(call, core.DefaultDevice, false)
	if err != nil {
		return nil, errs.First(err, lib.Close(call))
	}
	c, err := newContext(call, device, a, true)
	if err != nil {
		return nil, errs.First(err, device.Close(call), lib.Close(call))
	}
	return c, nil
}

func newContext(call *entry.Call, device *core.Device, attr ContextAttr, ownsDevice bool) (*Context, error) {
	if err := errs.First(core.CheckTimeout(attr.Timeout), checkRange("HeapBytes", attr.HeapBytes, 0, routines.MaxHeapBytes)); err != nil {
		return nil, err
	}
	call.Timeout = cmp.Or(attr.Timeout, call.Timeout)
	c := &gpuContext{device: device, ownsDevice: ownsDevice}
	c.deviceHandle = (*nvrmgpu.Device)(handle.NewRef(device, &device.Lib().Domain().Latch))
	c.state.Store(&hal.State{Windows: windows})
	ref, err := core.Handle(c, c.Create(call, core.ObjectSpec{
		Kind: "Context", Label: attr.Label, Needs: []*core.Object{&device.Object}, Timeout: attr.Timeout,
		Build:   func(call *entry.Call) error { return c.build(call, &attr) },
		Release: c.release,
	}))
	return (*Context)(ref), err
}

func (c *gpuContext) build(call *entry.Call, attr *ContextAttr) (err error) {
	spec := queue.GroupSpec{
		GroupSpec: backend.GroupSpec{Interleave: int(attr.Priority)},
		DropSpare: func(call *entry.Call) bool {
			// The caller is after memory, and can do nothing about an error.
			dropped, _ := c.dropSpareSlabs(call)
			return dropped
		},
	}
	if err := spec.Check(); err != nil {
		return err
	}
	if c.space, err = memory.NewSpace(call, c.device); err != nil {
		return err
	}
	c.plain, c.driver = memory.NewHeap(c.space, memory.BlockSpec{}), memory.NewHeap(c.space, memory.BlockSpec{})
	c.cached = memory.NewHeap(c.space, memory.BlockSpec{GPUCached: true})
	c.gpuOnly = memory.NewHeap(c.space, memory.BlockSpec{Placement: backend.GPUOnly, GPUCached: true})
	code := memory.BlockSpec{GPUCached: true}
	if c.device.Info.VideoBytes > 0 {
		code.Placement = backend.GPUOnly
	}
	c.code = memory.NewHeap(c.space, code)
	c.local.Space = c.space
	c.group.Routines.Open(routines.Spec{Space: c.space, Uncached: c.driver, Output: attr.Output, HeapBytes: attr.HeapBytes})
	if err := c.group.Open(call, &c.Object, c.device, spec); err != nil {
		return errs.First(err, c.space.Free(call))
	}
	if err := c.own.open(call, c, queue.Spec{Name: "the context's own stream", ID: c.Serial(), Owner: &c.Object, Ownerless: true}, 0); err != nil {
		return errs.First(err, c.group.Free(call, &c.Object, c.freeMemory))
	}
	return nil
}

func (c *gpuContext) dropSpareSlabs(call *entry.Call) (dropped bool, err error) {
	for _, heap := range []*memory.Heap{c.plain, c.cached, c.gpuOnly, c.code, c.driver} {
		one, dropErr := heap.DropSpare(call)
		dropped, err = dropped || one, errs.First(err, dropErr)
	}
	return dropped, err
}

func (c *gpuContext) release(call *entry.Call) error {
	err := c.group.Free(call, &c.Object, c.freeMemory)
	if c.ownsDevice {
		// These linger if the group has had to leave memory held back.
		err = errs.First(err, c.Abandon(call), c.device.Close(call), c.Lib().Close(call))
	}
	return err
}

// freeMemory frees what is left once all the context's objects and channels are gone.
func (c *gpuContext) freeMemory(call *entry.Call) error {
	_, err := c.dropSpareSlabs(call)
	return errs.First(err, c.textures.free(call), c.space.Free(call))
}

// changeState publishes a new engine state, which every stream loads before its
// next launch. Loading it also empties the GPU's caches of code and descriptors.
// The caller holds c.mu.
func (c *gpuContext) changeState(change func(*hal.State)) {
	next := *c.state.Load()
	change(&next)
	c.state.Store(&next)
}

// CloseAll waits for the queued work, closes everything that is still open
// under the context, each object before those it needs, and then the context.
// If the wait times out, the work is dropped. An error is only a diagnostic, and
// nil vouches for no result.
//
//nvrm:call Context.CloseAll subset=safety modes=init,deinit
func closeAll(call *entry.Call, c *gpuContext) error {
	c.RequireIdle()
	// The wait counts as a call in flight, since another goroutine may close c too.
	if !c.Enter() {
		return c.Closed()
	}
	call.InFlight = true
	err := c.group.Quiesce(call, c.Closed())
	call.LeaveReceiver()
	if errors.Is(err, errs.Lockdown) {
		return err
	}
	return errs.First(err, c.CloseAll(call))
}

// Reset stops all queued work and clears a fault. Most programs call
// [Context.Recover] instead, which resets only when that is needed.
//
// Those who wait for the stopped work wake with [nvrmgpu.ErrWorkDropped], and an
// event that had not finished gives that error until it is recorded again. A stream
// that lost work refuses its next call with it, once, unless its owner has already
// been told; see [Stream]. Every object stays usable, and memory keeps its contents,
// apart from what the stopped work was writing. Reset waits up to the Timeout for a
// host function that is running, and then abandons it.
//
//nvrm:call Context.Reset subset=safety modes=all kind=wait
func reset(call *entry.Call, c *gpuContext) error { return c.group.Reset(call) }

// Recover takes the error of a call in the context, and returns nil if work can
// go on. The work that failed must then be queued again.
//
// It resets the context for a fault, a timeout or a lasting [nvrmgpu.ErrHardware],
// unless a Reset has come since cause arose. So goroutines that all saw one fault
// reset once. It waits for a Reset in progress, and never resets for
// [nvrmgpu.ErrWorkDropped]. A cancellation, [nvrmgpu.ErrDeviceLost] and any other
// error it returns as they are, nil included. The cause may be wrapped or joined.
//
//nvrm:call Context.Recover subset=safety modes=all kind=wait
func recoverContext(call *entry.Call, c *gpuContext, cause error) error {
	if cause == nil {
		return nil
	}
	handled, err := c.group.Recover(call, cause)
	if !handled {
		return core.Unchanged(cause)
	}
	return err
}

// Synchronize waits for all the work queued so far, on every stream. While a
// stream has lost work that it has not reported or acknowledged, it returns
// [nvrmgpu.ErrWorkDropped] and names the stream.
//
//nvrm:call Context.Synchronize subset=safety modes=all kind=wait
func synchronizeContext(call *entry.Call, c *gpuContext, ctx context.Context) error {
	call.Context = ctx
	return c.group.Synchronize(call)
}

// Device returns the context's device, for its information, clocks and
// sensors. If the context came from [Open], it closes the device itself.
//
//nvrm:call Context.Device subset=safety modes=all
func contextDevice(_ *entry.Call, c *gpuContext) (*nvrmgpu.Device, error) {
	return c.deviceHandle, nil
}
