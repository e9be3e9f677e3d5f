package compute

import (
	"encoding/binary"
	"reflect"
	"strconv"
	"strings"

	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/cubin"
	"github.com/nvrm-go/nvrm/internal/digits"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/queue"
)

// binding says how the Go struct of a [Kernel] becomes its parameters. Reflection
// works it out once. A launch then reads the struct's bytes in place, and builds no Arg.
type binding struct {
	runs             []boundRun
	pointers, images []boundHandle
	// values lists the parameters, and the fields of those with handles, that hold no handle.
	values []boundValue
}

// boundValue is a field that an operand may replace in a graph.
type boundValue struct {
	to     int
	name   string
	goType reflect.Type
}

// boundRun is bytes that are copied as they are, from an offset in the struct to one in the parameters.
type boundRun struct{ from, to, size int }

// boundHandle is a Slice, a *Texture or a *Surface in the struct.
type boundHandle struct {
	_        [0]func() // saves firmware a function for ==
	from, to int
	// name is its path, such as args.Frames[1].Luma.
	name string
	// constant is for a pointer, and surface and asRow are for an image.
	constant, surface, asRow bool
}

func newBinding(f *cubin.Function, args reflect.Type) (*binding, error) {
	b := new(binding)
	for i, p := range f.Params {
		field := args.Field(i)
		_, _, constant := parseTag(field.Tag)
		at := boundHandle{from: int(field.Offset), to: p.Offset, name: "args." + field.Name, constant: constant}
		if err := b.add(field.Type, at, p.Size); err != nil {
			return nil, errs.Bad("for kernel %s, %s", f.Demangled, errs.From(err).Detail)
		}
	}
	for i := range b.images {
		b.images[i].asRow = f.UsesAsRowAt(cubin.Param{Offset: b.images[i].to, Size: pointerBytes})
	}
	return b, nil
}

// parseTag returns -1 for a number that is missing or bad.
func parseTag(tag reflect.StructTag) (offset, size int, constant bool) {
	offset, size = -1, -1
	for _, item := range strings.Split(tag.Get("cuda"), ",") {
		key, value, _ := strings.Cut(item, "=")
		switch n, ok := digits.Parse(value, 10, 31); {
		case key == "const":
			constant = true
		case key == "offset" && ok:
			offset = int(n)
		case key == "size" && ok:
			size = int(n)
		}
	}
	return offset, size, constant
}

// add binds a value of type t, which stands for size bytes of the parameters.
func (b *binding) add(t reflect.Type, at boundHandle, size int) error {
	has := pointerBytes
	switch {
	case isPlain(t):
		has = int(t.Size())
		b.addRun(boundRun{at.from, at.to, has})
		b.values = append(b.values, boundValue{at.to, at.name, t})
	case t == reflect.TypeFor[*Texture]() || t == reflect.TypeFor[*Surface]():
		at.surface = t == reflect.TypeFor[*Surface]()
		b.images = append(b.images, at)
	case t.Kind() == reflect.Struct && t.NumField() == 2 && t.Field(1).Type == reflect.TypeFor[span]():
		at.from += int(t.Field(1).Offset)
		b.pointers = append(b.pointers, at)
	case t.Kind() == reflect.Struct:
		return b.addFields(t, at, size)
	case t.Kind() == reflect.Array && t.Len() > 0 && size%t.Len() == 0:
		return b.addElements(t, at, size/t.Len())
	default:
		return errs.Bad("%s is a %v, which cannot stand for %s", at.name, t, count(size, "byte"))
	}
	if has != size {
		return errs.Bad("%s has %s, but must have %d", at.name, count(has, "byte"), size)
	}
	return nil
}

func (b *binding) addRun(run boundRun) {
	if n := len(b.runs); n > 0 {
		if last := &b.runs[n-1]; last.from+last.size == run.from && last.to+last.size == run.to {
			last.size += run.size
			return
		}
	}
	b.runs = append(b.runs, run)
}

func (b *binding) addFields(t reflect.Type, at boundHandle, size int) error {
	end := 0
	for i := range t.NumField() {
		field := t.Field(i)
		offset, fieldSize, constant := parseTag(field.Tag)
		inner := boundHandle{from: at.from + int(field.Offset), to: at.to + offset, name: at.name + "." + field.Name, constant: constant}
		if offset < end || fieldSize < 1 || fieldSize > size-offset {
			return errs.Bad("%s has the tag %q; it needs an offset and a size within bytes %d to %d", inner.name, field.Tag, end, size)
		}
		if err := b.add(field.Type, inner, fieldSize); err != nil {
			return err
		}
		end = offset + fieldSize
	}
	return nil
}

func (b *binding) addElements(t reflect.Type, at boundHandle, stride int) error {
	for i := range t.Len() {
		inner := at
		inner.from, inner.to, inner.name = at.from+i*int(t.Elem().Size()), at.to+i*stride, at.name+"["+strconv.Itoa(i)+"]"
		if err := b.add(t.Elem(), inner, stride); err != nil {
			return err
		}
	}
	return nil
}

func (h *boundHandle) span(args []byte) *span { return memory.At[span](args, h.from) }

func (h *boundHandle) image(args []byte) Arg {
	if h.surface {
		return Surf(*memory.At[*Surface](args, h.from))
	}
	return Tex(*memory.At[*Texture](args, h.from))
}

// view is image(args).view() without the Arg.
func (h *boundHandle) view(args []byte) *imageView {
	if h.surface {
		if s := (*memory.At[*handle.Ref[surface]](args, h.from)).Object(); s != nil {
			return &s.imageView
		}
	} else if t := (*memory.At[*handle.Ref[texture]](args, h.from)).Object(); t != nil {
		return &t.imageView
	}
	return nil
}

// checkBound is the part of check that validates the struct of a Kernel, and the operands of its Record.
func (v *launch) checkBound(owner *gpuContext, r *recorder, args []byte, operands []Arg) error {
	f := v.function
	for i := range f.binding.pointers {
		field := &f.binding.pointers[i]
		s := field.span(args)
		if s.broken != 0 {
			return errs.Bad("%s %s", field.name, s.fault())
		}
		if s.buffer == nil {
			continue
		}
		switch b := usableBuffer(owner, r, s.buffer); {
		case b == nil:
			return refuseBuffer(owner, field.name, s.buffer)
		case b.readOnly && !field.constant:
			return errs.Bad("%s is %s, which is read-only, but kernel %s does not declare that pointer const", field.name, b, f.Demangled)
		}
		v.uses++
	}
	for i := range f.binding.images {
		field := &f.binding.images[i]
		switch image := field.view(args); {
		case image == nil:
			return core.NoHandle(field.name)
		case !image.usableIn(owner):
			return image.refusal(field.name)
		case image.input != nil && image.input.recorder != r:
			return image.foreignInput(field.name)
		}
		v.uses++
		v.shape.Textured = true
	}
	if len(operands) == 0 {
		return nil
	}
	return f.checkOperands(r, operands)
}

func (f *function) checkOperands(r *recorder, operands []Arg) error {
	values := f.binding.values
	if len(operands) != len(values) {
		return errs.Bad("kernel %s has %s with no pointer, but operands has %d", f.Demangled, count(len(values), "field"), len(operands))
	}
	for i, field := range values {
		switch operand := &operands[i]; {
		case operand.kind == argValue && operand.of == field.goType:
		case operand.kind != argParam || operand.of.(*input).goType != field.goType:
			return errs.Bad("operands[%d] is for %s, so it must be a Value or a Param of type %v", i, field.name, field.goType)
		case operand.of.(*input).recorder != r:
			return errs.Bad("%s is a Param of a graph; only its own Recorder takes it", field.name)
		}
	}
	return nil
}

// place returns what a graph must know of validated arguments, and puts the fixed operands in the parameters.
func (b *binding) place(parameters, args []byte, operands []Arg) (placed []placedArg) {
	for i := range b.pointers {
		field := &b.pointers[i]
		if buffer := field.span(args).buffer; buffer != nil {
			placed = append(placed, placedArg{Arg: Ptr(buffer, 0), offset: field.to, writes: !field.constant})
		}
	}
	for i := range b.images {
		field := &b.images[i]
		placed = append(placed, placedArg{Arg: field.image(args), offset: field.to, asRow: field.asRow})
	}
	for i, operand := range operands {
		offset := b.values[i].to
		if operand.kind == argValue {
			copy(parameters[offset:], operand.value())
		}
		placed = append(placed, placedArg{Arg: operand, offset: offset})
	}
	return placed
}

// use notes what validated arguments name.
func (b *binding) use(e *queue.Encoder, args []byte) {
	for i := range b.pointers {
		if named := b.pointers[i].span(args).buffer.object(); named != nil {
			e.Use(&named.resource)
		}
	}
	for i := range b.images {
		b.images[i].view(args).use(e)
	}
}

// write puts validated arguments in a launch's parameters.
func (b *binding) write(parameters, args []byte) {
	for _, run := range b.runs {
		copy(parameters[run.to:], args[run.from:run.from+run.size])
	}
	for i := range b.pointers {
		field, address := &b.pointers[i], uint64(0)
		if s := field.span(args); s.buffer != nil {
			address = s.buffer.object().address + uint64(s.offset)
		}
		binary.LittleEndian.PutUint64(parameters[field.to:], address)
	}
	for i := range b.images {
		field := &b.images[i]
		binary.LittleEndian.PutUint64(parameters[field.to:], field.view(args).handle(field.asRow))
	}
}
