package memory

import "unsafe"

// View returns the whole elements of T that fit in b, which is aligned for T.
// T holds no pointer.
func View[T any](b []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))/unsafe.Sizeof(element))
}

// BytesOf returns the bytes of *v. If that holds a pointer, they are only read.
func BytesOf[T any](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

// AddressOf returns where b starts, only to compare it with another slice.
func AddressOf(b []byte) int { return int(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

// SizeOf returns the size of a T.
func SizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// At returns the T at an offset of b. If T holds a pointer, b is from BytesOf a value that has a T there.
func At[T any](b []byte, offset int) *T { return (*T)(unsafe.Pointer(&b[offset])) }

// FirstByte returns where *v starts, or nil.
func FirstByte[T any](v *T) *byte { return (*byte)(unsafe.Pointer(v)) }

// BytesAt returns the size bytes from first on, which belong to one object.
func BytesAt(first *byte, size int) []byte { return unsafe.Slice(first, size) }
