package compute

import (
	"cmp"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/memory"
)

// transfer is a copy or fill that has been validated. Waited-for, queued and
// recorded ones all come through here.
type transfer struct {
	dst, src side
	memory.Box
	// fillBytes is 0 for a copy.
	fillBytes int
	fillValue uint32
}

// side is a Region that has been validated.
type side struct {
	host   []byte
	buffer *buffer
	array  *array

	// In host or buffer memory: where the box lies. An array has only End, which is its size.
	memory.Layout
	// In an array: the level and the origin.
	level   *hal.Level
	x, y, z int
}

// checkCopy validates c for a call in owner. r is the recorder, if it is for a graph.
func (t *transfer) checkCopy(owner *gpuContext, r *recorder, c *Copy) error {
	if c == nil {
		return errs.Bad("the Copy is nil")
	}
	if err := t.checkDestination(owner, r, &c.Dst, c.WidthBytes, c.Height, c.Depth); err != nil {
		return err
	}
	if err := t.src.check("Src", owner, r, &c.Src, t.Box); err != nil {
		return err
	}
	return t.checkOverlap(t.dst.location(), t.src.location())
}

// checkFill is checkCopy for a fill.
func (t *transfer) checkFill(owner *gpuContext, r *recorder, f *Fill) error {
	if f == nil {
		return errs.Bad("the Fill is nil")
	}
	t.fillBytes, t.fillValue = cmp.Or(f.ElementBytes, 1), f.Value
	if err := checkPowerOfTwo("ElementBytes", t.fillBytes, 4); err != nil {
		return err
	}
	if most := uint64(1)<<(8*t.fillBytes) - 1; uint64(f.Value) > most {
		return errs.Bad("Value is %#x; with ElementBytes %d the limit is %#x", f.Value, t.fillBytes, most)
	}
	if err := t.checkDestination(owner, r, &f.Dst, f.WidthBytes, f.Height, f.Depth); err != nil {
		return err
	}
	const element = "the fill's element"
	err := cmp.Or(
		checkMultiple("", "WidthBytes", f.WidthBytes, t.fillBytes, element),
		checkMultiple("Dst.", "XBytes", f.Dst.XBytes, t.fillBytes, element),
		checkMultiple("Dst.", "OffsetBytes", f.Dst.OffsetBytes, t.fillBytes, element))
	if err == nil && f.Dst.Array == nil {
		err = checkMultiple("Dst.", "PitchBytes", f.Dst.PitchBytes, t.fillBytes, element)
	}
	return err
}

func (t *transfer) checkDestination(owner *gpuContext, r *recorder, dst *Region, width, height, depth int) error {
	if width|height|depth < 0 {
		return negative("", []string{"WidthBytes", "Height", "Depth"}, width, height, depth)
	}
	t.Box = memory.Box{Width: width, Height: cmp.Or(height, 1), Depth: cmp.Or(depth, 1)}
	if err := t.dst.check("Dst", owner, r, dst, t.Box); err != nil {
		return err
	}
	if b := t.dst.buffer; b != nil && b.readOnly {
		return errs.Bad("Dst.Buffer is %s, which is read-only", b)
	}
	if a := t.dst.array; a != nil && a.readOnly() {
		return errs.Bad("Dst.Array is %s, which is read-only", a)
	}
	return nil
}

// negative names the first of the values that is below zero.
func negative(prefix string, fields []string, values ...int) error {
	i := 0
	for values[i] >= 0 {
		i++
	}
	return errs.Bad("%s%s is %d; it must be at least 0", prefix, fields[i], values[i])
}

func checkMultiple(prefix, field string, value, unit int, of string) error {
	if value&(unit-1) != 0 {
		return errs.Bad("%s%s is %d, which splits %s of %d bytes", prefix, field, value, of, unit)
	}
	return nil
}

func (s *side) check(name string, owner *gpuContext, r *recorder, region *Region, size memory.Box) error {
	if err := s.checkMemory(name, owner, r, region); err != nil {
		return err
	}
	if region.XBytes|region.Y|region.Z|region.Level|region.PitchBytes|region.Rows|region.OffsetBytes < 0 {
		return negative(name+".", []string{"XBytes", "Y", "Z", "Level", "PitchBytes", "Rows", "OffsetBytes"},
			region.XBytes, region.Y, region.Z, region.Level, region.PitchBytes, region.Rows, region.OffsetBytes)
	}
	levels := 1
	if s.array != nil {
		levels = len(s.array.levels)
	}
	switch {
	case region.Level >= levels:
		return errs.Bad("%s.Level is %d, but the memory has %s", name, region.Level, count(levels, "level"))
	case s.array != nil && region.OffsetBytes != 0:
		return errs.Bad("%s.OffsetBytes is %d; for an array it must be 0", name, region.OffsetBytes)
	case size.Width == 0:
		return nil
	case s.array != nil:
		return s.checkArray(name, region, size)
	}
	return s.checkLinear(name, region, size)
}

func (s *side) checkMemory(name string, owner *gpuContext, r *recorder, region *Region) (err error) {
	switch host, buffer, array := region.Host != nil, region.Buffer != nil, region.Array != nil; {
	case host && (buffer || array) || buffer && array:
		err = errs.Bad("%s has more than one of Host, Buffer and Array; it needs exactly 1", name)
	case buffer:
		s.buffer, err = bufferArgument(owner, r, name, ".Buffer", region.Buffer)
	case array:
		s.array, err = arrayArgument(owner, name, region.Array)
	case !host:
		err = errs.Bad("%s has none of Host, Buffer and Array; it needs exactly 1", name)
	case r != nil:
		err = errs.Bad("%s.Host is set, but a graph cannot hold a Host slice; use a Buffer", name)
	default:
		s.host = region.Host
	}
	return err
}

// usableBuffer returns the buffer behind b if it can be an argument of a call
// in owner, and otherwise nil. r is the recorder that makes the call, if any.
func usableBuffer(owner *gpuContext, r *recorder, b *Buffer) *buffer {
	object := b.object()
	if object == nil || !object.usableIn(owner) || object.input != nil && object.input.recorder != r {
		return nil
	}
	return object
}

// bufferArgument is usableBuffer with an error, which names the field prefix+suffix.
func bufferArgument(owner *gpuContext, r *recorder, prefix, suffix string, b *Buffer) (*buffer, error) {
	if object := usableBuffer(owner, r, b); object != nil {
		return object, nil
	}
	return nil, refuseBuffer(owner, prefix+suffix, b)
}

// refuseBuffer says why usableBuffer returned nil.
func refuseBuffer(owner *gpuContext, field string, b *Buffer) error {
	object, err := argument(owner, field, (*handle.Ref[buffer])(b))
	if err != nil {
		return err
	}
	return errs.Bad("%s is %s, which stands for an input of a graph; only its own Recorder takes it", field, object)
}

func (s *side) checkArray(name string, r *Region, size memory.Box) error {
	level, element := &s.array.levels[r.Level], s.array.shape.ElementBytes
	switch {
	case (r.XBytes|size.Width)&(element-1) != 0:
		return cmp.Or(
			checkMultiple(name+".", "XBytes", r.XBytes, element, "the array's element"),
			checkMultiple("", "WidthBytes", size.Width, element, name+".Array's element"))
	case r.XBytes > level.WidthBytes-size.Width:
		return errs.Bad("%s.XBytes %d + WidthBytes %d is past the %d bytes in a row of level %d", name, r.XBytes, size.Width, level.WidthBytes, r.Level)
	case r.Y > level.Height-size.Height:
		return errs.Bad("%s.Y %d + Height %d is past the %d rows of level %d", name, r.Y, size.Height, level.Height, r.Level)
	case r.Z > level.Depth-size.Depth:
		return errs.Bad("%s.Z %d + Depth %d is past the %d slices of level %d", name, r.Z, size.Depth, level.Depth, r.Level)
	}
	s.level, s.x, s.y, s.z, s.End = level, r.XBytes, r.Y, r.Z, s.array.region.Size
	return nil
}

func (s *side) checkLinear(name string, r *Region, size memory.Box) error {
	pitch, rows := r.PitchBytes, r.Rows
	manySlices := r.Z > 0 || size.Depth > 1
	manyRows := manySlices || r.Y > 0 || size.Height > 1
	if pitch == 0 {
		pitch = size.Width
	}
	if rows == 0 {
		rows = size.Height
	}
	if (r.PitchBytes != 0 || manyRows) && r.XBytes > pitch-size.Width {
		return errs.Bad("%s.PitchBytes is %d%s, less than XBytes %d + WidthBytes %d", name, pitch, byDefault(r.PitchBytes), r.XBytes, size.Width)
	}
	if (r.Rows != 0 || manySlices) && r.Y > rows-size.Height {
		return errs.Bad("%s.Rows is %d%s, less than Y %d + Height %d", name, rows, byDefault(r.Rows), r.Y, size.Height)
	}

	// lastRow is the offset of the box's last row, from row 0 of slice 0.
	lastRow, ok := 0, true
	if manyRows {
		lastRow, ok = offsetOfRow(r.Y, size.Height-1, r.Z, size.Depth-1, rows, pitch)
	}
	end, ok1 := fatal.TryAdd(lastRow, r.XBytes)
	end, ok2 := fatal.TryAdd(end, size.Width)
	end, ok3 := fatal.TryAdd(end, r.OffsetBytes)
	limit, kind := len(s.host), "Host"
	if s.buffer != nil {
		limit, kind = s.buffer.size, "Buffer"
	}
	if !ok || !ok1 || !ok2 || !ok3 {
		return errs.Bad("%s overflows with OffsetBytes %d, XBytes %d, Y %d, Z %d, PitchBytes %d and Rows %d for WidthBytes %d, Height %d and Depth %d; %s.%s has %d bytes",
			name, r.OffsetBytes, r.XBytes, r.Y, r.Z, pitch, rows, size.Width, size.Height, size.Depth, name, kind, limit)
	}
	if end > limit {
		return errs.Bad("%s.%s has %d bytes, but the box ends at byte %d (OffsetBytes %d, XBytes %d, Y %d, Z %d, PitchBytes %d, Rows %d; WidthBytes %d, Height %d, Depth %d)",
			name, kind, limit, end, r.OffsetBytes, r.XBytes, r.Y, r.Z, pitch, rows, size.Width, size.Height, size.Depth)
	}

	// A step that is never taken may be huge, so it gets its natural size.
	s.Start, s.End, s.Pitch = (r.Z*rows+r.Y)*pitch+r.start(), end, pitch
	if size.Height == 1 {
		s.Pitch = size.Width
	}
	s.SlicePitch = rows * pitch
	if size.Depth == 1 {
		s.SlicePitch = s.Pitch * size.Height
	}
	return nil
}

// offsetOfRow returns ((z+dz)*rows + y+dy) * pitch, and whether that fits.
func offsetOfRow(y, dy, z, dz, rows, pitch int) (int, bool) {
	z, ok1 := fatal.TryAdd(z, dz)
	y, ok2 := fatal.TryAdd(y, dy)
	row, ok3 := fatal.TryMul(z, rows)
	row, ok4 := fatal.TryAdd(row, y)
	offset, ok5 := fatal.TryMul(row, pitch)
	return offset, ok1 && ok2 && ok3 && ok4 && ok5
}

func byDefault(field int) string {
	if field == 0 {
		return " (the default for 0)"
	}
	return ""
}

// member is what queued work must keep alive for the side, or nil.
func (s *side) member() *member {
	switch {
	case s.buffer != nil:
		return &s.buffer.member
	case s.array != nil:
		return &s.array.member
	}
	return nil
}

// arrayArgument returns the array of a side. It builds no text unless it fails.
func arrayArgument(owner *gpuContext, side string, a *Array) (*array, error) {
	ref := (*handle.Ref[array])(a)
	if object := ref.Object(); object != nil && object.usableIn(owner) {
		return object, nil
	}
	return argument(owner, side+".Array", ref)
}
