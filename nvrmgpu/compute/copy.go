package compute

import (
	"context"

	"github.com/nvrm-go/nvrm/internal/entry"
)

// Copy describes every copy: of a box of bytes, between any two kinds of
// memory. Its zero values are the defaults, so a flat copy needs only the two
// memories and WidthBytes. The two sides may not share a byte.
type Copy struct {
	Dst, Src Region
	// The size of the box. A zero Height or Depth means 1; a zero WidthBytes
	// copies nothing.
	WidthBytes, Height, Depth int
}

// Region says where a box lies.
//
// In Host or Buffer memory, the byte at (x, y, z) of the box is at
//
//	OffsetBytes + ((Z+z)*Rows + Y+y)*PitchBytes + XBytes+x
//
// XBytes+WidthBytes must fit the pitch, and Y+Height the rows, unless that field
// is zero and no byte's address depends on it. So in a flat copy XBytes is a
// plain offset.
type Region struct {
	// Exactly one of these three is set. A Host slice is finished with when the
	// call returns: a source is staged, and a destination is waited for.
	Host   []byte
	Buffer *Buffer
	Array  *Array

	// The origin of the box. Level is an array's mip level.
	XBytes, Y, Z, Level int
	// The bytes in a row and the rows in a slice. Zero means WidthBytes, and
	// Height. They are ignored for an array.
	PitchBytes, Rows int
	// OffsetBytes is where row 0 of slice 0 starts in Host or Buffer memory, as
	// for the second plane of a frame. For an array it must be 0.
	OffsetBytes int
}

// Fill describes setting every element of a box to one value.
type Fill struct {
	Dst Region
	// The size of the box, as in [Copy].
	WidthBytes, Height, Depth int
	Value                     uint32
	// ElementBytes is the size of Value: 1, 2 or 4. Zero means 1. The box's
	// width, offsets and pitch are multiples of it.
	ElementBytes int
}

// Copy makes a copy and returns when it is done. It comes after the queued work
// that uses either side's memory, on any stream, and waits for no other. While a
// stream has lost such work and has not reported that, it returns
// [nvrmgpu.ErrWorkDropped].
//
//nvrm:call Context.Copy subset=safety modes=all kind=wait
func contextCopy(call *entry.Call, c *gpuContext, ctx context.Context, cp *Copy) error {
	var t transfer
	if err := t.checkCopy(c, nil, cp); err != nil {
		return err
	}
	call.Context = ctx
	return c.complete(call, &t)
}

// Fill makes a fill and returns when it is done. It is ordered as
// [Context.Copy] is.
//
//nvrm:call Context.Fill subset=safety modes=all kind=wait
func contextFill(call *entry.Call, c *gpuContext, ctx context.Context, f *Fill) error {
	var t transfer
	if err := t.checkFill(c, nil, f); err != nil {
		return err
	}
	call.Context = ctx
	return c.complete(call, &t)
}

// Copy queues a copy. With a Host destination it also waits for it.
//
//nvrm:call Stream.Copy subset=safety modes=all kind=enqueue leave=direct
func streamCopy(call *entry.Call, s *stream, c *Copy) error {
	if flat, err := s.tryFlatCopy(call, c); flat {
		return err
	}
	var t transfer
	if err := t.checkCopy(s.context, nil, c); err != nil {
		return err
	}
	_, err := s.run(call, &t)
	return err
}

// Fill queues a fill. With a Host destination it also waits for it.
//
//nvrm:call Stream.Fill subset=safety modes=all kind=enqueue leave=direct
func streamFill(call *entry.Call, s *stream, f *Fill) error {
	var t transfer
	if err := t.checkFill(s.context, nil, f); err != nil {
		return err
	}
	_, err := s.run(call, &t)
	return err
}
