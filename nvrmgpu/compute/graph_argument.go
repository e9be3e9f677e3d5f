package compute

import (
	"cmp"
	"reflect"
	"strconv"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/graph"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/memory"
)

// maxInputs limits the inputs and Params of a graph, together.
const maxInputs = 1024

// input is what a graph knows about one argument of its launches: an Input or a Param.
type input struct {
	recorder *recorder
	index    int
	isParam  bool
	// goType is that of a Param, or of the elements of an input from InputOf.
	goType reflect.Type

	standIn buffer
	// written says that the graph is known to write to it.
	written bool
	// align is what its address must be a multiple of.
	align int
}

// inputIndex returns the index of the input that b stands for, if it does. b may be nil.
func (b *buffer) inputIndex() int {
	if b == nil || b.input == nil {
		return graph.NoInput
	}
	return b.input.index
}

// addInput appends in to the graph's arguments, and gives it a stand-in of size bytes unless
// it is a Param. If there is a refusal, it returns false, and CreateGraph will fail.
func (r *recorder) addInput(call *entry.Call, in *input, size int, refusal error) bool {
	r.mu.Lock(&call.Held)
	defer r.mu.Unlock(&call.Held)
	g := r.graph
	r.failed = cmp.Or(r.failed, refusal, checkRange("the count of inputs and Params", len(g.inputs)+1, 1, maxInputs))
	if r.failed != nil || r.finished {
		return false
	}
	in.recorder, in.index = r, len(g.inputs)
	g.inputs = append(g.inputs, in)
	if b := &in.standIn; !in.isParam {
		b.Borrow(&g.Object, "Buffer", "input "+strconv.Itoa(in.index))
		b.context, b.size = g.context, size
		b.input, b.location.input = in, in
	}
	return true
}

func (in *input) handle() *Buffer {
	return (*Buffer)(handle.NewRef(&in.standIn, &in.standIn.Lib().Domain().Latch))
}

// Input returns a buffer of minBytes that stands for the next argument of the
// graph's launches. It needs no Close. Only this Recorder's calls take it, and
// [Context.CreateTexture] and [Context.CreateSurface], whose result in turn only
// this Recorder takes. If minBytes is bad, CreateGraph fails.
//
//nvrm:call Recorder.Input subset=safety modes=init
func recordInput(call *entry.Call, r *recorder, minBytes int) *Buffer {
	in := &input{align: 1}
	if !r.addInput(call, in, minBytes, checkRange("Recorder.Input's minBytes", minBytes, 1, memory.MaxBytes)) {
		return nil
	}
	return in.handle()
}

// InputOf is [Recorder.Input] for at least n elements of type T. A launch refuses
// a [Slice] of another type for it.
//
//nvrm:call InputOf subset=safety modes=init handle=Recorder
func inputOf[T any](call *entry.Call, r *recorder, n int) Slice[T] {
	element, size := reflect.TypeFor[T](), memory.SizeOf[T]()
	refusal := cmp.Or(checkElement(element, 0), checkRange("InputOf's n", n, 1, memory.MaxBytes/max(size, 1)))
	in := &input{goType: element, align: element.Align()}
	if !r.addInput(call, in, n*size, refusal) {
		return Slice[T]{}
	}
	return Slice[T]{span: span{buffer: in.handle(), length: n}}
}

// Param returns a kernel's argument that stands for the next argument of the
// graph's launches, which is a [Value] of type T. Only r's launches take it, and
// any number of them may. If T holds a pointer or has no size, CreateGraph fails.
//
//nvrm:call Param subset=safety modes=init handle=Recorder
func param[T any](call *entry.Call, r *recorder) Arg {
	in := &input{isParam: true, goType: reflect.TypeFor[T]()}
	if !r.addInput(call, in, 0, checkElement(in.goType, 0)) {
		return Arg{}
	}
	return Arg{kind: argParam, class: valueClasses[in.goType.Kind()], n: memory.SizeOf[T](), of: in}
}

// Operand is a kernel's argument of type T in a graph. One from [Fixed] is the same
// in every launch, and one from [ParamOf] is supplied by each. Bindings take them.
// The zero Operand is T's zero value.
type Operand[T any] struct {
	fixed T
	param *Arg
}

// Fixed returns the Operand that is v in every launch.
//
//nvrm:exempt
func Fixed[T any](v T) Operand[T] { return Operand[T]{fixed: v} }

// ParamOf is [Param] with a result that keeps its type.
//
//nvrm:exempt
func ParamOf[T any](r *Recorder) Operand[T] { return Operand[T]{param: new(Param[T](r))} }

// Arg returns the argument for [Recorder.Launch].
func (o Operand[T]) Arg() Arg {
	if o.param != nil {
		return *o.param
	}
	return Value(o.fixed)
}

// placedArg is a validated argument at an offset of a launch's parameters.
type placedArg struct {
	Arg
	offset int
	// asRow is as for imageView.handle.
	asRow bool
	// writes says that the kernel is known to be free to write through a pointer.
	writes bool
}

// noteUse notes what each launch of the graph must put in l for the argument, if anything.
func (g *recordedGraph) noteUse(l *graph.Launch, a placedArg) error {
	use := graph.Use{Offset: a.offset}
	switch b, v := a.buffer.object(), a.view(); {
	case a.kind == argParam:
		use.Kind, use.Argument = graph.CopyValue, a.of.(*input).index
	case b != nil && b.input != nil:
		use.Kind, use.Argument = graph.AddAddress, b.input.index
		b.input.written = b.input.written || a.writes
	case v != nil && v.input != nil:
		index, ok := g.encoded.HeaderIndex(graph.Header{Header: v.inputHeader(a.asRow), Input: v.input.index})
		if !ok {
			return errs.Bad("with %s the graph would have more than %d textures and surfaces of its inputs", v, graph.MaxHeaders)
		}
		hal.ParameterSite(a.offset).Set(l.Parameters, v.context.device.Chip.TextureHandle(streamHeaders+index, v.sampler()))
		use.Kind = graph.AddHeaders
		v.input.align, v.input.written = hal.TexturePitchAlign, v.input.written || v.surface
	default:
		return nil
	}
	l.Uses = append(l.Uses, use)
	return nil
}

// noteInputs remembers what each launch must check for the transfer that is added next.
func (g *recordedGraph) noteInputs(t *transfer) {
	dst, src := t.dst.buffer, t.src.buffer
	if dst != nil && dst.input != nil {
		dst.input.written, dst.input.align = true, max(dst.input.align, t.fillBytes)
	}
	if t.fillBytes == 0 && (dst.inputIndex() != graph.NoInput || src.inputIndex() != graph.NoInput) {
		g.mayOverlap = append(g.mayOverlap, recordedTransfer{t, g.encoded.Len()})
	}
}

// recordedTransfer is a copy of which at least one side is an input.
type recordedTransfer struct {
	*transfer
	node int
}

func inputName(i int) string { return "inputs[" + strconv.Itoa(i) + "]" }

// checkInputs validates those of LaunchGraph.
func (g *recordedGraph) checkInputs(inputs []*Buffer) error {
	for _, in := range g.inputs {
		if in.isParam {
			return errs.Bad("argument %d of %s is a Param, so it needs LaunchGraphWith", in.index, g)
		}
	}
	if len(inputs) != len(g.inputs) {
		return errs.Bad("%s takes %s, but inputs has %d", g, count(len(g.inputs), "input"), len(inputs))
	}
	for i, in := range g.inputs {
		b := usableBuffer(g.context, nil, inputs[i])
		if b == nil {
			return refuseBuffer(g.context, inputName(i), inputs[i])
		}
		if !in.fits(b, 0, b.size) {
			return in.misfit(inputName(i), b, 0, b.size)
		}
	}
	return g.checkOverlaps(func(i int) location { return inputs[i].object().location })
}

// checkArguments validates those of LaunchGraphWith.
func (g *recordedGraph) checkArguments(args []Arg) error {
	if len(args) != len(g.inputs) {
		return errs.Bad("%s takes %s, but args has %d", g, count(len(g.inputs), "argument"), len(args))
	}
	for i, in := range g.inputs {
		if err := in.check(g.context, &args[i]); err != nil {
			return err
		}
	}
	if g.mayOverlap == nil {
		return nil
	}
	return g.checkOverlaps(func(i int) location {
		l := args[i].buffer.object().location
		l.offset += args[i].n
		return l
	})
}

// check validates the argument that a launch in c supplies for in.
func (in *input) check(c *gpuContext, a *Arg) error {
	// A type assertion would allocate, when the Go runtime decides to cache its result.
	goType := a.of
	switch {
	case a.kind == argBrokenSlice:
		return errs.Bad("%s %s", argName(in.index), string(a.held()))
	case in.isParam && a.kind == argValue && goType == any(in.goType):
		return nil
	case in.isParam:
		return errs.Bad("%s is %s; the graph's Param takes a Value of type %v", argName(in.index), a.describe(), in.goType)
	case a.kind != argPointer:
		return errs.Bad("%s is %s; the graph's input takes a Ptr or a Slice", argName(in.index), a.describe())
	case goType != nil && in.goType != nil && goType != any(in.goType):
		return errs.Bad("%s is %s; the graph's input has elements of type %v", argName(in.index), a.describe(), in.goType)
	}
	b := usableBuffer(c, nil, a.buffer)
	switch {
	case b == nil:
		return refuseBuffer(c, argName(in.index), a.buffer)
	case !a.pointsInto(b):
		return errs.Bad("%s has offsetBytes %d; it must be from 0 to the buffer's size of %d", argName(in.index), a.n, b.size)
	}
	size := b.size - a.n
	if goType != nil {
		size = a.sliceBytes()
	}
	if !in.fits(b, a.n, size) {
		return in.misfit(argName(in.index), b, a.n, size)
	}
	return nil
}

// describe says what the argument is, for an error.
func (a *Arg) describe() string {
	switch goType, typed := a.of.(reflect.Type); {
	case a.kind == argPointer && typed:
		return "a Slice of " + goType.String()
	case typed:
		return "a Value of type " + goType.String()
	}
	return [...]string{
		argNone: "a zero Arg", argPointer: "a Ptr", argTexture: "a texture", argSurface: "a surface", argValue: "a zero Slice", argParam: "a Param",
	}[a.kind]
}

// fits reports whether size bytes at an offset of b can be the input.
func (in *input) fits(b *buffer, offset, size int) bool {
	return size >= in.standIn.size && (!b.readOnly || !in.written) && (b.address+uint64(offset))&uint64(in.align-1) == 0
}

// misfit says why fits was false.
func (in *input) misfit(name string, b *buffer, offset, size int) error {
	switch {
	case size < in.standIn.size:
		return errs.Bad("%s has %d bytes; the graph needs at least %d", name, size, in.standIn.size)
	case b.readOnly && in.written:
		return errs.Bad("%s is %s, which is read-only, but the graph writes to it", name, b)
	}
	return errs.Bad("%s starts at byte %d of %s; the graph needs it aligned to %d", name, offset, b, in.align)
}

// checkOverlaps refuses inputs, which lie where locate says, if they make a copy overlap itself.
func (g *recordedGraph) checkOverlaps(locate func(index int) location) error {
	actual := func(s *side) location {
		if index := s.buffer.inputIndex(); index != graph.NoInput {
			return locate(index)
		}
		return s.location()
	}
	for _, t := range g.mayOverlap {
		if err := t.checkOverlap(actual(&t.dst), actual(&t.src)); err != nil {
			return errs.Bad("with these inputs, in node %d: %s", t.node, errs.From(err).Detail)
		}
	}
	return nil
}
