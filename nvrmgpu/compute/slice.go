package compute

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/memory"
)

// Slice is a range of a [Buffer] whose elements are of type T, which holds no
// pointer. It is a plain value, and owns nothing: to free the memory, close
// [Slice.Buffer]. The zero Slice is a null pointer.
type Slice[T any] struct {
	_ [0]*T // So a Slice does not convert to one of another type.
	span
}

// span is a Slice without its type.
type span struct {
	buffer *Buffer
	// offset counts bytes, and length elements.
	offset, length int
	// broken is set by a Sub that is out of range. Then offset and length are its
	// from and to, and broken is one more than the length that it was taken from.
	broken int
}

// CreateSlice makes a buffer of n zeroed elements, and returns all of it.
//
//nvrm:call CreateSlice subset=safety modes=init handle=Context
func createSlice[T any](call *entry.Call, c *gpuContext, n int, attr *BufferAttr) (Slice[T], error) {
	element := reflect.TypeFor[T]()
	if err := checkElement(element, 0); err != nil {
		return Slice[T]{}, err
	}
	size := int(element.Size())
	if err := checkRange("n", n, 1, memory.MaxBytes/size); err != nil {
		return Slice[T]{}, err
	}
	b, err := createBuffer(call, c, n*size, attr)
	if err != nil {
		return Slice[T]{}, err
	}
	return Slice[T]{span: span{buffer: b, length: n}}, nil
}

// SliceOf returns as many whole elements of b as fit. b may be GPUOnly, imported,
// a module's variable, or the input of a graph.
//
//nvrm:call SliceOf subset=safety modes=all handle=Buffer
func sliceOf[T any](_ *entry.Call, b *buffer, self *Buffer) (Slice[T], error) {
	if err := checkElement(reflect.TypeFor[T](), b.address); err != nil {
		return Slice[T]{}, err
	}
	return Slice[T]{span: span{buffer: self, length: b.size / memory.SizeOf[T]()}}, nil
}

// checkElement refuses a type that the GPU cannot share, in memory at this address.
func checkElement(element reflect.Type, address uint64) error {
	switch {
	case !isPlain(element):
		return errs.Bad("T is %v, which holds a pointer", element)
	case element.Size() == 0:
		return errs.Bad("T is %v, whose size is 0; it must be at least 1", element)
	case address%uint64(element.Align()) != 0:
		return errs.Bad("T is %v, aligned to %d, but the buffer is at %#x", element, element.Align(), address)
	}
	return nil
}

// Len returns the count of elements. It is 0 after a Sub that was out of range.
func (s Slice[T]) Len() int {
	if s.broken != 0 {
		return 0
	}
	return s.length
}

// Buffer returns the whole buffer that s is a range of, or nil for the zero Slice.
func (s Slice[T]) Buffer() *Buffer { return s.buffer }

// Sub returns the elements that s[from:to] would give of a Go slice. It never
// panics: if that range is not within s, the call that takes the result reports it.
func (s Slice[T]) Sub(from, to int) Slice[T] {
	switch {
	case s.broken != 0:
	case from < 0 || from > to || to > s.length:
		s.offset, s.length, s.broken = from, to, s.length+1
	default:
		s.offset, s.length = s.offset+from*memory.SizeOf[T](), to-from
	}
	return s
}

// fault says what is wrong with a broken span.
func (s *span) fault() string {
	return fmt.Sprintf("comes from Sub(%d, %d) of a Slice of %s; the range must lie within those", s.offset, s.length, count(s.broken-1, "element"))
}

// View returns the elements in the GPU's own memory, by the rules of [Buffer.Bytes].
//
//nvrm:through View
func (s Slice[T]) View() ([]T, error) {
	if s.broken != 0 {
		return nil, &errs.Error{Call: "Slice.View", Kind: errs.BadParameter, Detail: "the Slice " + s.fault()}
	}
	all, err := View[T](s.buffer)
	if err != nil {
		return nil, err
	}
	return all[s.offset/memory.SizeOf[T]():][:s.length:s.length], nil
}

// Arg returns the argument that points at the first element.
func (s Slice[T]) Arg() (arg Arg) {
	switch {
	case s.broken != 0:
		fault := []byte(s.fault())
		return Arg{kind: argBrokenSlice, large: &fault[0], n: len(fault)}
	case s.buffer == nil:
		return Arg{kind: argValue, class: classPointer, n: pointerBytes}
	}
	t := reflect.TypeFor[T]()
	arg.kind, arg.class, arg.buffer, arg.n, arg.of = argPointer, pointerClasses[t.Kind()], s.buffer, s.offset, t
	binary.LittleEndian.PutUint64(arg.inline[:], uint64(s.length*memory.SizeOf[T]()))
	return arg
}
