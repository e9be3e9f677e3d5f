package routines

import (
	"cmp"
	"io"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/cubin"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/printf"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// The sizes of the heap. Its granules are counted in 32 bits, with room to spare for sums.
const (
	DefaultHeapBytes = 8 << 20
	MaxHeapBytes     = 16 << 30

	granuleBytes = 16
	// The heap starts with four words, and three words of marks for every 32 granules.
	headerBytes, marksBytes, granulesPerMarks = 16, 12, 32
)

// Runtime is the memory that the routines use in one context. The zero Runtime has
// none, and takes every call but Link.
type Runtime struct {
	spec Spec

	// turn is held while memory is added. A region's Block is nil until it is made.
	turn                entry.Semaphore
	mailbox, ring, heap memory.Region

	// These are set once, and read without a lock.
	shared  atomic.Pointer[mailbox]
	printer atomic.Pointer[printf.Printer]
}

// Spec describes a Runtime.
type Spec struct {
	_     [0]func() // saves firmware a function for ==
	Space *memory.Space
	// Uncached gives memory that the CPU and the GPU can use at the same time.
	Uncached  *memory.Heap
	Output    io.Writer
	HeapBytes int
}

// Open readies r. It makes no memory.
func (r *Runtime) Open(spec Spec) { r.spec, r.turn = spec, entry.NewSemaphore() }

// Link makes the memory that a library needs, writes the library to dst, and points
// the module's loaded code at it. It leaves nothing behind if it fails, and otherwise
// fills in report for observers.
func (r *Runtime) Link(call *entry.Call, l *Library, dst cubin.Part, module *cubin.Module, code []byte, report *tools.Routines) error {
	if l.calls == 0 {
		return nil
	}
	if err := r.turn.Acquire(call); err != nil {
		return err
	}
	defer r.turn.Release()
	if err := r.allocate(call, l.calls); err != nil {
		return err
	}
	box := &memory.View[mailbox](r.mailbox.Bytes())[0]
	r.shared.Store(box)
	if r.heap.Block != nil && box.granuleCount.Load() == 0 {
		box.heap, box.granules = r.heap.Address(), r.heap.Address()+uint64(r.marksBytes())
		box.granuleCount.Store(uint32(r.granules()))
	}
	var ring uint64
	if !tags.Safety && r.ring.Block != nil {
		ring = r.ring.Address()
		r.printer.CompareAndSwap(nil, printf.NewPrinter(&memory.View[printf.Ring](r.ring.Bytes())[0], r.spec.Output))
		box.prints.Store(1)
	}
	l.load(dst, module, code, r.mailbox.Address(), ring)
	*report = tools.Routines{
		Address: dst.Address, Size: l.Bytes,
		Malloc: l.entry(dst, cubin.Malloc), AlignedMalloc: l.entry(dst, cubin.AlignedMalloc), Free: l.entry(dst, cubin.Free),
	}
	if r.heap.Block != nil {
		report.Heap = tools.Use{Extent: r.heap.Extent(), Address: r.heap.Address()}
	}
	return nil
}

func (r *Runtime) granules() int {
	return fatal.RoundUp(cmp.Or(r.spec.HeapBytes, DefaultHeapBytes), granuleBytes) / granuleBytes
}

func (r *Runtime) marksBytes() int {
	return fatal.RoundUp(headerBytes+(r.granules()/granulesPerMarks+1)*marksBytes, memory.Align)
}

// allocate makes all the regions that some routines need and that r lacks, or none.
func (r *Runtime) allocate(call *entry.Call, calls cubin.Routines) (err error) {
	var made []*memory.Region
	add := func(region *memory.Region, label string, from *memory.Heap, size int) {
		if err != nil || region.Block != nil {
			return
		}
		request := memory.Request{Size: size, Dedicated: from != r.spec.Uncached, Kind: tools.Driver, Label: label}
		if *region, err = from.Allocate(call, request); err != nil {
			failure := errs.From(err)
			failure.Detail, err = "making "+label+": "+failure.Detail, failure
			return
		}
		made = append(made, region)
	}
	add(&r.mailbox, "the mailbox of the driver's routines", r.spec.Uncached, memory.SizeOf[mailbox]())
	if !tags.Safety && calls&cubin.Printf != 0 {
		add(&r.ring, "the buffer of printf", r.spec.Uncached, memory.SizeOf[printf.Ring]())
	}
	// A module that only frees, as any virtual destructor does, needs no heap.
	if calls&(cubin.Malloc|cubin.AlignedMalloc) != 0 {
		gpuOnly := memory.NewHeap(r.spec.Space, memory.BlockSpec{Placement: backend.GPUOnly, GPUCached: true})
		add(&r.heap, "the heap of ContextAttr.HeapBytes", gpuOnly, r.marksBytes()+r.granules()*granuleBytes)
	}
	if err != nil {
		return errs.First(err, free(call, made...))
	}
	return nil
}

func free(call *entry.Call, regions ...*memory.Region) (err error) {
	for _, region := range regions {
		if region.Block != nil {
			err = errs.First(err, region.Free(call))
			*region = memory.Region{}
		}
	}
	return err
}

// Printer returns nil until a module calls printf, and always in the safety build.
func (r *Runtime) Printer() *printf.Printer {
	if tags.Safety {
		return nil
	}
	return r.printer.Load()
}

// Stopped is told that the GPU has stopped for cause, which may be nil, before it
// starts again. It returns cause with what a routine has said about it.
func (r *Runtime) Stopped(call *entry.Call, cause *errs.Error) *errs.Error {
	if p := r.Printer(); !tags.Safety && p != nil {
		p.Stopped(&call.Held)
	}
	box := r.shared.Load()
	if box == nil {
		return cause
	}
	if description := box.failure.take(); description != "" && cause != nil {
		cause = errs.From(cause)
		cause.Detail = description + ": " + cause.Detail
	}
	return cause
}

// Free releases the memory, once no work can reach it.
func (r *Runtime) Free(call *entry.Call) error {
	if p := r.Printer(); !tags.Safety && p != nil {
		p.Close(&call.Held)
	}
	// A stale handle keeps the Runtime on the Go heap, and must not keep the writer.
	r.spec.Output = nil
	r.printer.Store(nil)
	r.shared.Store(nil)
	return free(call, &r.mailbox, &r.ring, &r.heap)
}
