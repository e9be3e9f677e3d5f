package compute

import (
	"bytes"
	"encoding/binary"
	"reflect"

	"github.com/nvrm-go/nvrm/internal/memory"
)

// inlineBytes is the largest value that an Arg holds without allocating.
const inlineBytes = 128

type argKind uint8

const (
	argNone argKind = iota
	argPointer
	argTexture
	argSurface
	argValue
	argNotPlain
	argBrokenSlice
	argParam
	argBound // all the arguments of a Kernel
)

// Arg is one argument of a kernel. [Slice.Arg], [Ptr], [Value], [Tex], [Surf] and
// [Param] make them; they never fail, and the launch reports a bad one.
type Arg struct {
	kind  argKind
	class class
	// n is a pointer's offset, or else the size of what inline or large holds.
	n      int
	buffer *Buffer
	// of is a *Texture, a *Surface, a Param's *input, or the reflect.Type of a value or
	// of a Slice's elements. They share a field, since a launch copies its Args.
	of any
	// large holds a value past inlineBytes, the name of a type that is not plain,
	// what is wrong with a Slice, or the struct of a Kernel's arguments. It is no slice,
	// because the compiler copies an Arg much faster while that has under 192 bytes.
	large *byte
	// inline holds a smaller value, or the size of a Slice.
	inline [inlineBytes]byte
}

// Ptr is the argument that points offsetBytes into b. For a null pointer, use
// Value(uint64(0)).
//
//nvrm:exempt
func Ptr(b *Buffer, offsetBytes int) (arg Arg) {
	arg.kind, arg.class, arg.buffer, arg.n = argPointer, classPointer, b, offsetBytes
	return arg
}

// Tex is the argument for a cudaTextureObject_t parameter.
//
//nvrm:exempt
func Tex(t *Texture) Arg { return Arg{kind: argTexture, class: classImage, of: t} }

// Surf is the argument for a cudaSurfaceObject_t parameter.
//
//nvrm:exempt
func Surf(s *Surface) Arg { return Arg{kind: argSurface, class: classImage, of: s} }

// Value is the argument with the bytes of v. T holds no pointer, and has the
// size of the kernel's parameter: C's int is int32, and float is float32. A
// value of more than 128 bytes is copied to the heap, so make its Arg once.
//
//nvrm:exempt
func Value[T any](v T) (arg Arg) {
	value := memory.BytesOf(&v)
	t := reflect.TypeFor[T]()
	arg.kind, arg.class, arg.n, arg.of = argValue, valueClasses[t.Kind()], len(value), t
	switch {
	case arg.class == 0 || arg.class == classBytes && !isPlain(t):
		name := []byte(t.String())
		arg.kind, arg.large, arg.n = argNotPlain, &name[0], len(name)
	case len(value) > inlineBytes:
		arg.large = &bytes.Clone(value)[0]
	default:
		copy(arg.inline[:], value)
	}
	return arg
}

func (a *Arg) held() []byte { return memory.BytesAt(a.large, a.n) }

// sliceBytes returns the size of the Slice that the argument comes from.
func (a *Arg) sliceBytes() int { return int(binary.LittleEndian.Uint64(a.inline[:])) }

func (a *Arg) value() []byte {
	if a.n > inlineBytes {
		return a.held()
	}
	return a.inline[:a.n]
}
