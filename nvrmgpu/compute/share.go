package compute

import (
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// ImportAttr holds the attributes of [Context.ImportBuffer], [Context.ImportShared]
// and [Context.ImportArray].
type ImportAttr struct {
	// Label names the buffer or array in errors, traces and the simulator's reports.
	Label string
	// ReadOnly keeps the CPU and the GPU from writing to the buffer. A
	// read-only descriptor needs it.
	ReadOnly bool
	// GPUCached is as in [BufferAttr]. It is ignored if the context has the same
	// memory already, which is then cached in both buffers or in neither.
	GPUCached bool
}

// ImportBuffer makes a buffer of a whole dma-buf, such as a camera's frame. The
// descriptor stays the caller's, and may be closed at once.
//
//nvrm:call Context.ImportBuffer subset=safety modes=init
func importBuffer(call *entry.Call, c *gpuContext, fd int, attr *ImportAttr) (*Buffer, error) {
	return c.importBuffer(call, fd, core.Defaults(attr), 0)
}

// importBuffer keeps only the first size bytes, unless size is 0.
func (c *gpuContext) importBuffer(call *entry.Call, fd int, attr ImportAttr, size int) (*Buffer, error) {
	b := importedBuffer(c, &attr)
	ref, err := core.Handle(b, b.join(call, c, core.ObjectSpec{
		Kind: "Buffer", Label: attr.Label, Release: b.release,
		Build: func(call *entry.Call) error { return b.importPages(call, fd, size, tools.Buffer, attr.Label) },
	}))
	return (*Buffer)(ref), err
}

func importedBuffer(c *gpuContext, attr *ImportAttr) *buffer {
	return &buffer{member: member{context: c}, readOnly: attr.ReadOnly, cached: attr.GPUCached, shareable: true}
}

// importPages gives b the memory of a dma-buf, mapped for this kind of use.
func (b *buffer) importPages(call *entry.Call, fd, size int, kind tools.RangeKind, label string) error {
	c := b.context
	imported, err := memory.Import(call, c.device, fd, size, b.readOnly)
	if err != nil {
		return err
	}
	b.share(call, imported.PagesID())
	block, err := c.space.Adopt(call, imported, memory.BlockSpec{GPUCached: b.cached, Kind: kind, Label: label})
	if err != nil {
		b.unshare(call)
		return err
	}
	if b.cached {
		c.space.ShareCached()
	}
	b.settle(memory.Whole(block), new(atomic.Bool))
	b.announceShared()
	return nil
}

// ImportShared maps the memory of b, a Dedicated or imported buffer of any
// context, into this one. Either buffer may be closed first. Order the two
// contexts' work with [Event.ExportFence] and [Stream.WaitFence].
//
//nvrm:call Context.ImportShared subset=safety modes=init
func importShared(call *entry.Call, c *gpuContext, b *Buffer, attr *ImportAttr) (*Buffer, error) {
	source := b.object()
	if source == nil {
		return nil, core.NoHandle("b")
	}
	if !source.Enter() {
		return nil, source.refusal("b")
	}
	defer source.Leave()
	if source.Lib().Domain() != c.Lib().Domain() {
		return nil, errs.Bad("b is %s of another backend", source)
	}
	a := core.Defaults(attr)
	a.ReadOnly = a.ReadOnly || source.readOnly
	if err := source.requireShareable(); err != nil {
		return nil, err
	}
	var shared *Buffer
	var importErr error
	err := source.region.Block.Lend(call, a.ReadOnly, func(fd int) {
		source.share(call, source.region.Block.PagesID())
		shared, importErr = c.importBuffer(call, fd, a, source.size)
	})
	if err == nil && shared != nil && source.region.Block.Outside() {
		err = shared.object().region.Block.MarkOutside(call)
	}
	if err != nil && shared != nil {
		return nil, errs.First(err, shared.object().Close(call))
	}
	return shared, errs.First(importErr, err)
}

// Export returns a dma-buf descriptor for a Dedicated or imported buffer. The
// caller closes it. Its size is rounded up to whole pages.
//
//nvrm:call Buffer.Export subset=safety modes=init
func exportBuffer(call *entry.Call, b *buffer) (fd int, err error) { return b.export(call, false) }

// ExportReadOnly is [Buffer.Export] for a receiver that may only read.
//
//nvrm:call Buffer.ExportReadOnly subset=safety modes=init
func exportReadOnly(call *entry.Call, b *buffer) (fd int, err error) { return b.export(call, true) }

func (b *buffer) export(call *entry.Call, readOnly bool) (int, error) {
	if err := b.requireShareable(); err != nil {
		return -1, err
	}
	fd, err := b.region.Block.Export(call, readOnly)
	if err == nil {
		b.share(call, b.region.Block.PagesID())
		b.announceShared()
	}
	return fd, err
}

func (b *buffer) announceShared() {
	if tell := b.context.Lib().Observer.Share; tell != nil {
		tell(b.region.Extent())
	}
}

func (b *buffer) requireShareable() error {
	if !b.shareable {
		return errs.Bad("%s has no allocation of its own; create it with BufferAttr.Dedicated", b)
	}
	return nil
}

// ExportFence returns a sync_file descriptor that signals when the event's
// latest record has finished, so that another device or process can wait for
// it without our CPU. The caller closes it. It never waits for queued work.
//
// The fence also signals when the work fails or is reset. [Stream.WaitFence] on
// the same backend tells that from success, but no other receiver can.
//
//nvrm:call Event.ExportFence subset=safety modes=all
func exportFence(call *entry.Call, e *event) (fd int, err error) {
	return e.context.own.queue.ExportFence(call, e.state.Point(call))
}

// WaitFence makes the stream's later work wait, on the GPU, for a sync_file
// such as a camera's. The descriptor stays the caller's, and may be closed at once.
// A fence that is no syncpoint is watched by a goroutine, which tells the GPU.
//
// If the fence is one of failed work, the context faults with [nvrmgpu.ErrGPUFault]
// once the stream gets past it. The library knows that of every fence that was
// exported on the same backend, and of any other that has an error status.
//
//nvrm:call Stream.WaitFence subset=safety modes=all kind=enqueue
func waitFence(call *entry.Call, s *stream, fd int) error { return s.queue.WaitFence(call, fd) }
