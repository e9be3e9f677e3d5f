package compute

import (
	"reflect"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/queue"
)

// Kernel is a [Function] whose arguments are the fields of a struct A. The code that
// nvrmbind generates is built on it, and most programs use it only through that.
// Errors and traces call it by its name in the source, such as "vision::blur<3>".
type Kernel[A any] struct {
	_ [0]*A // So a Kernel does not convert to one of another type.
	// bound is a twin of plain that has a binding. Its first Arg has the bytes of an A.
	plain, bound *Function
}

// Bind finds a kernel as [Module.Function] does, and checks that A has a field of
// the right size for each of its parameters, in their order.
//
// A field is a [Slice], a *[Texture], a *[Surface], a type with no pointer, or an
// array or struct of those. Go cannot lay out a struct that holds the first three as
// CUDA does, so each of its fields has a tag such as `cuda:"offset=8,size=4"`.
// "const" in a tag lets the Slices of that field be of read-only buffers.
//
//nvrm:call Bind subset=safety modes=init handle=Module
func bind[A any](call *entry.Call, m *module, name string) (Kernel[A], error) {
	plain, bound, err := m.bind(call, name, reflect.TypeFor[A]())
	return Kernel[A]{plain: plain, bound: bound}, err
}

func (m *module) bind(call *entry.Call, name string, args reflect.Type) (plain, bound *Function, err error) {
	if plain, err = moduleFunction(call, m, name); err != nil {
		return nil, nil, err
	}
	twin := *(*handle.Ref[function])(plain).Object()
	if args.Kind() != reflect.Struct || args.NumField() != len(twin.Params) {
		return nil, nil, errs.Bad("A is %v; kernel %s needs a struct of %s", args, twin.Demangled, count(len(twin.Params), "field"))
	}
	if twin.binding, err = newBinding(twin.Function, args); err != nil {
		return nil, nil, err
	}
	twin.description = queue.Describe(queue.KindLaunch, m.layout.SourceName(twin.Function))
	return plain, (*Function)(handle.NewRef(&twin, &m.Lib().Domain().Latch)), nil
}

// Function returns the kernel without its type.
func (k Kernel[A]) Function() *Function { return k.plain }

// Launch is [Stream.Launch] with the fields of args. It refuses a read-only buffer
// for a pointer that is not const.
//
//nvrm:through Stream.Launch
func (k Kernel[A]) Launch(s *Stream, shape Shape, args *A) error {
	return s.Launch(shape.Launch(k.bound), Arg{kind: argBound, large: memory.FirstByte(args), n: memory.SizeOf[A]()})
}

// Record is [Recorder.Launch] with the fields of args, whose Slices and textures may
// be of the graph's inputs. If there are operands, each is a [Value] or a [Param] that
// takes the place of the next field that holds no Slice, texture or surface, and has
// its type. A struct or an array that does hold one counts as its fields, in their order.
//
//nvrm:through Recorder.Launch
func (k Kernel[A]) Record(r *Recorder, shape Shape, args *A, operands ...Arg) error {
	return r.Launch(shape.Launch(k.bound), append([]Arg{{kind: argBound, large: memory.FirstByte(args), n: memory.SizeOf[A]()}}, operands...)...)
}
