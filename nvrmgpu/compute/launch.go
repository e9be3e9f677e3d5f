package compute

import (
	"cmp"
	"encoding/binary"
	"strconv"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/cubin"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/queue"
)

// Launch describes one run of a kernel.
type Launch struct {
	Function *Function
	// Grid counts blocks, and Block the threads in each.
	Grid, Block Dim
	// SharedBytes is each block's dynamic shared memory.
	SharedBytes int
	// Cooperative keeps all the blocks on the GPU together, so that the kernel can
	// synchronise its grid. A kernel that does so is refused without it, and so is a
	// grid of more blocks than the SMs hold; see [Function.Occupancy].
	Cooperative bool
}

// Dim is a size on three axes. A zero Y or Z means 1; a zero X is an error.
type Dim struct{ X, Y, Z int }

// Cover returns the smallest grid of blocks that covers size. It never fails: a
// bad size or block gives a grid that a launch refuses.
//
//nvrm:exempt
func Cover(size, block Dim) Dim {
	return Dim{cover(size.X, block.X), cover(cmp.Or(size.Y, 1), cmp.Or(block.Y, 1)), cover(cmp.Or(size.Z, 1), cmp.Or(block.Z, 1))}
}

func cover(size, block int) int {
	if size <= 0 || block <= 0 {
		return min(size, block)
	}
	return (size-1)/block + 1
}

// pointerBytes is the size of a pointer, and of a texture or surface object.
const pointerBytes = 8

// launch is a Launch that has been validated with its arguments.
type launch struct {
	function *function
	shape    hal.Shape
	// uses counts the module and the arguments that are handles.
	uses int
}

// check validates l and args for a call in owner. r is the recorder, if it is for a graph.
func (v *launch) check(owner *gpuContext, r *recorder, l *Launch, args []Arg) error {
	if l == nil {
		return errs.Bad("the Launch is nil")
	}
	f := (*handle.Ref[function])(l.Function).Object()
	switch {
	case f == nil:
		return core.NoHandle("Function")
	case !f.usableIn(owner):
		return f.refusal("Function's module")
	}
	v.function, v.uses = f, 1
	if err := v.checkShape(l); err != nil {
		return err
	}
	if l.Cooperative || f.SynchronisesGrid {
		if err := v.checkCooperative(l); err != nil {
			return err
		}
	}
	if f.binding != nil {
		if args[0].large == nil {
			return errs.Bad("args is nil")
		}
		return v.checkBound(owner, r, args[0].held(), args[1:])
	}
	if len(args) != len(f.Params) {
		return errs.Bad("kernel %s takes %s, but args has %d", f.Demangled, count(len(f.Params), "argument"), len(args))
	}
	for i, parameter := range f.parameters {
		// The commonest arguments are passed here, which saves a call for each.
		switch arg := &args[i]; {
		case arg.kind == argValue && arg.n == parameter.Size && arg.class&parameter.takes != 0:
		case arg.kind == argPointer && parameter.Size == pointerBytes && arg.class&parameter.takes != 0 && arg.pointsInto(usableBuffer(owner, r, arg.buffer)):
			v.uses++
		default:
			if err := v.checkArg(owner, r, i, arg); err != nil {
				return err
			}
		}
	}
	return nil
}

// pointsInto reports whether a pointer's offset lies within b, which may be nil.
func (a *Arg) pointsInto(b *buffer) bool { return b != nil && uint(a.n) <= uint(b.size) }

// orOne returns n, or 1 for the zero that stands for it. It is cheaper than cmp.Or.
func orOne(n int) int {
	if n == 0 {
		return 1
	}
	return n
}

// within reports whether n is from 1 to most.
func within(n, most int) bool { return uint(n-1) < uint(most) }

func (v *launch) checkShape(l *Launch) error {
	f := v.function
	grid := Dim{l.Grid.X, orOne(l.Grid.Y), orOne(l.Grid.Z)}
	block := Dim{l.Block.X, orOne(l.Block.Y), orOne(l.Block.Z)}
	if !within(block.X, hal.MaxThreads) || !within(block.Y, hal.MaxThreads) || !within(block.Z, hal.MaxBlockZ) ||
		!within(grid.X, hal.MaxGridX) || !within(grid.Y, hal.MaxGridYZ) || !within(grid.Z, hal.MaxGridYZ) ||
		!within(l.SharedBytes+1, f.maxDynamic+1) {
		return cmp.Or(
			checkRange("Block.X", block.X, 1, hal.MaxThreads), checkRange("Block.Y", block.Y, 1, hal.MaxThreads),
			checkRange("Block.Z", block.Z, 1, hal.MaxBlockZ), checkRange("Grid.X", grid.X, 1, hal.MaxGridX),
			checkRange("Grid.Y", grid.Y, 1, hal.MaxGridYZ), checkRange("Grid.Z", grid.Z, 1, hal.MaxGridYZ),
			checkRange("SharedBytes", l.SharedBytes, 0, f.maxDynamic))
	}
	if threads := block.X * block.Y * block.Z; threads > f.MaxBlockThreads {
		return errs.Bad("Block is %d×%d×%d, which is %d threads; the limit of kernel %s is %d", block.X, block.Y, block.Z, threads, f.Demangled, f.MaxBlockThreads)
	}
	if need := f.RequiredBlock; need[0] != 0 && need != [3]int{block.X, block.Y, block.Z} {
		return errs.Bad("Block is %d×%d×%d; kernel %s requires %d×%d×%d", block.X, block.Y, block.Z, f.Demangled, need[0], need[1], need[2])
	}
	v.shape.Grid = [3]uint32{uint32(grid.X), uint32(grid.Y), uint32(grid.Z)}
	v.shape.Block = [3]uint32{uint32(block.X), uint32(block.Y), uint32(block.Z)}
	v.shape.DynamicSharedBytes = l.SharedBytes
	return nil
}

func volume(d [3]uint32) int { return int(d[0]) * int(d[1]) * int(d[2]) }

// checkCooperative follows checkShape.
func (v *launch) checkCooperative(l *Launch) error {
	f := v.function
	if !l.Cooperative {
		return errs.Bad("kernel %s synchronises its grid, so it needs a cooperative launch: set Launch.Cooperative", f.Demangled)
	}
	blocks, threads := volume(v.shape.Grid), volume(v.shape.Block)
	sms, each := f.context.device.Info.SMs, f.kernel.BlocksPerSM(threads, l.SharedBytes)
	if blocks > sms*each {
		return errs.Bad("Grid has %d blocks; the limit of this cooperative launch is %d, because each of %d SMs holds %s "+
			"of kernel %s, with %d threads of %d registers and %d bytes of shared memory",
			blocks, sms*each, sms, count(each, "block"), f.Demangled, threads, f.Registers, f.SharedBytes+l.SharedBytes)
	}
	v.shape.Cooperative = true
	return nil
}

func (f *function) prints() bool { return f.Calls&cubin.Printf != 0 }

func argName(i int) string { return "args[" + strconv.Itoa(i) + "]" }

func (v *launch) checkArg(owner *gpuContext, r *recorder, i int, arg *Arg) error {
	size := pointerBytes
	switch arg.kind {
	case argValue:
		size = arg.n
	case argParam:
		if arg.of.(*input).recorder != r {
			return errs.Bad("%s is a Param of a graph; only its own Recorder takes it", argName(i))
		}
		size = arg.n
	case argPointer:
		b := usableBuffer(owner, r, arg.buffer)
		if b == nil {
			return refuseBuffer(owner, argName(i), arg.buffer)
		}
		if !arg.pointsInto(b) {
			return errs.Bad("%s has offsetBytes %d; it must be from 0 to the buffer's size of %d", argName(i), arg.n, b.size)
		}
		v.uses++
	case argTexture, argSurface:
		switch image := arg.view(); {
		case image == nil:
			return core.NoHandle(argName(i))
		case !image.usableIn(owner):
			return image.refusal(argName(i))
		case image.input != nil && image.input.recorder != r:
			return image.foreignInput(argName(i))
		}
		v.uses++
		v.shape.Textured = true
	case argNotPlain:
		return errs.Bad("%s is a Value of type %s, which holds a pointer; pass memory with Ptr", argName(i), string(arg.held()))
	case argBrokenSlice:
		return errs.Bad("%s %s", argName(i), string(arg.held()))
	default:
		return errs.Bad("%s is a zero Arg; make one with Ptr, Value, Tex or Surf", argName(i))
	}
	if want := v.function.Params[i].Size; size != want {
		hint := ""
		if arg.kind == argValue && size == 8 && want == 4 {
			hint = " (Go's int and float64 have 8: use int32 or float32)"
		}
		return errs.Bad("%s has %d bytes, but that parameter of kernel %s has %d%s", argName(i), size, v.function.Demangled, want, hint)
	}
	if f := v.function; arg.class&f.parameters[i].takes == 0 {
		return errs.Bad("%s is %v, but that parameter of kernel %s has the type %s", argName(i), arg.class, f.Demangled, f.ParamTypes()[i])
	}
	return nil
}

func (v *imageView) foreignInput(field string) error {
	return errs.Bad("%s is %s, whose memory is an input of a graph; only its own Recorder takes it", field, v)
}

// view returns the texture or surface that the argument names, or nil.
func (a *Arg) view() *imageView {
	switch image := a.of.(type) {
	case *Texture:
		if t := (*handle.Ref[texture])(image).Object(); t != nil {
			return &t.imageView
		}
	case *Surface:
		if s := (*handle.Ref[surface])(image).Object(); s != nil {
			return &s.imageView
		}
	}
	return nil
}

// member returns the object that a validated argument names, or nil.
func (a *Arg) member() *member {
	switch a.kind {
	case argPointer:
		return &a.buffer.object().member
	case argTexture, argSurface:
		return &a.view().member
	}
	return nil
}

// parametersOffset is where the parameters start in a launch's data.
func (f *function) parametersOffset() int { return f.kernel.BankOffset + f.ParamBase }

// writeArgs puts validated arguments in a launch's parameters.
func (f *function) writeArgs(parameters []byte, args []Arg) {
	if f.binding != nil {
		f.binding.write(parameters, args[0].held())
		return
	}
	for i, parameter := range f.Params[:len(args)] {
		switch at, arg := parameter.Offset, &args[i]; {
		case arg.kind == argPointer:
			binary.LittleEndian.PutUint64(parameters[at:at+8], arg.buffer.object().address+uint64(arg.n))
		case arg.kind == argTexture || arg.kind == argSurface:
			binary.LittleEndian.PutUint64(parameters[at:at+8], arg.view().handle(f.UsesAsRow(i)))
		case arg.n == 4:
			*(*[4]byte)(parameters[at : at+4]) = [4]byte(arg.inline[:])
		case arg.kind != argParam: // which each launch of its graph writes
			copy(parameters[at:], arg.value())
		}
	}
}

// Launch queues a kernel. It copies args before it returns, and checks their count
// and sizes against the kernel's parameters. Unless the kernel is extern "C", it checks
// their types too: an integer may have either sign, a uint64 may stand for a pointer,
// and a struct or an array for anything of its size.
//
//nvrm:call Stream.Launch subset=safety modes=all kind=enqueue leave=direct
func streamLaunch(call *entry.Call, s *stream, l *Launch, args ...Arg) error {
	c := s.context
	var v launch
	if err := v.check(c, nil, l, args); err != nil {
		return err
	}
	f := v.function
	if !tags.Safety && f.prints() {
		s.queue.ExpectOutput()
	}
	op := &queue.Operation{
		Description: &f.description, Engines: queue.ComputeEngine,
		Words: hal.StateWords + hal.LaunchWords, DataBytes: f.kernel.DataBytes, Uses: v.uses,
	}
	_, err := s.queue.Submit(call, op, func(e *queue.Encoder) {
		e.Use(&f.resource)
		for i := range args {
			// As in check, the commonest arguments are spared a call.
			if arg := &args[i]; arg.kind == argPointer {
				e.Use(&arg.buffer.object().resource)
			} else if arg.kind == argBound {
				f.binding.use(e, arg.held())
			} else if arg.kind != argValue {
				arg.member().use(e)
			}
		}
		e.BeginLaunches(c.state.Load())
		data, address := e.Data()
		e.Words = f.kernel.Launch(e.Words, memory.View[uint32](data), address, &v.shape)
		f.writeArgs(data[f.parametersOffset():], args)
	})
	return err
}
