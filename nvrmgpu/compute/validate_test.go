package compute

import (
	"bytes"
	"fmt"
	"math"
	"syscall"
	"testing"

	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/nvrmgpu"
)

func TestASideHasExactlyOneMemory(t *testing.T) {
	onBoard(t, func(r *rig) {
		other, host, b, a := Region{Buffer: r.buffer(1)}, make([]byte, 1), r.buffer(1), r.array(ArrayShape{Width: 1})
		for _, region := range []Region{{Host: host, Buffer: b}, {Host: host, Array: a}, {Buffer: b, Array: a}, {Host: host, Buffer: b, Array: a}} {
			r.refused(r.stream.Copy(copyOf(region, other, 1)), "Dst has more than one")
			r.refused(r.stream.Copy(copyOf(other, region, 1)), "Src has more than one")
		}
		r.refused(r.stream.Copy(copyOf(other, Region{}, 1)), "Src has none")
		r.refused(r.stream.Copy(nil), "the Copy is nil")
		r.graph(nil, func(rec *Recorder) error {
			r.refused(rec.Copy(copyOf(other, Region{Host: host}, 1)), "Src.Host is set, but a graph cannot")
			return nil
		})
	})
}

func TestAFlatCopyTakesOnlyBuffersThatItMayUse(t *testing.T) {
	onBoard(t, func(r *rig) {
		plain, readOnly, closed := Region{Buffer: r.buffer(1)}, Region{Buffer: r.readOnly(1)}, Region{Buffer: r.buffer(1)}
		r.ok(closed.Buffer.Close(), r.stream.Copy(copyOf(plain, readOnly, 1)))
		r.refused(r.stream.Copy(copyOf(readOnly, plain, 1)), "Dst.Buffer", "read-only")
		r.fails(r.stream.Copy(copyOf(plain, closed, 1)), nvrmgpu.ErrInvalidHandle, "Src.Buffer")
		r.fails(r.stream.Copy(copyOf(closed, plain, 1)), nvrmgpu.ErrInvalidHandle, "Dst.Buffer")
	})
}

// The two buffers are carved from one allocation, so their offsets in it count too.
func TestEveryFlatCopyBetweenTwoSmallBuffers(t *testing.T) {
	onBoardWith(t, unchecked, func(r *rig) {
		const size = 4
		r.buffer(size)
		first, second := r.buffer(size), r.buffer(size)
		for _, src := range []*Buffer{first, second} {
			for n := range 5 * 5 * 5 {
				to, from, width := n%5, n/5%5, 1+n/25
				copy(must(first.Bytes()), "abcd")
				copy(must(second.Bytes()), "wxyz")
				want := []byte("wxyz")
				err := r.stream.Copy(copyOf(Region{Buffer: second, XBytes: to / 2, OffsetBytes: to - to/2}, Region{Buffer: src, OffsetBytes: from}, width))
				switch {
				case to+width > size:
					r.refused(err, fmt.Sprintf("Dst.Buffer has 4 bytes, but the box ends at byte %d ", to+width))
				case from+width > size:
					r.refused(err, fmt.Sprintf("Src.Buffer has 4 bytes, but the box ends at byte %d ", from+width))
				case src == second && max(to, from) < min(to, from)+width:
					r.refused(err, fmt.Sprintf("byte %d of Dst's memory is byte %[1]d of Src's", max(to, from)))
				default:
					r.ok(err)
					copy(want[to:], map[*Buffer]string{first: "abcd", second: "wxyz"}[src][from:][:width])
				}
				holds(r, must(SliceOf[byte](second)), want...)
			}
		}
	})
}

func TestABoxMustLieWithinItsMemory(t *testing.T) {
	onBoardWith(t, unchecked, func(r *rig) {
		const most = math.MaxInt
		src, b := Region{Buffer: r.buffer(1000)}, r.buffer(100)
		a := r.array(ArrayShape{Width: 5, Height: 6, Depth: 7, ElementBytes: 2, Levels: 2})
		for _, c := range []struct {
			dst           Region
			width, height int
			depth         int
			refusal       string
		}{
			{Region{Array: a, XBytes: 6, Y: 3, Z: 5}, 4, 3, 2, ""},
			{Region{Array: a, XBytes: 8}, 4, 3, 2, "Dst.XBytes 8 + WidthBytes 4 is past the 10 bytes"},
			{Region{Array: a, Y: 4}, 4, 3, 2, "Dst.Y 4 + Height 3 is past the 6 rows"},
			{Region{Array: a, Z: 6}, 4, 3, 2, "Dst.Z 6 + Depth 2 is past the 7 slices"},
			{Region{Array: a, OffsetBytes: 2}, 2, 1, 1, "Dst.OffsetBytes is 2; for an array"},
			{Region{Buffer: b, Level: 1}, 1, 1, 1, "Dst.Level is 1, but the memory has 1 level"},

			{Region{Buffer: b, XBytes: 6, Y: 2, Z: 1, PitchBytes: 10, Rows: 4, OffsetBytes: 20}, 4, 2, 1, ""},
			{Region{Buffer: b, XBytes: 6, Y: 2, Z: 1, PitchBytes: 10, Rows: 4, OffsetBytes: 21}, 4, 2, 1, "ends at byte 101 "},
			{Region{Buffer: b, XBytes: 7, PitchBytes: 10}, 4, 1, 1, "Dst.PitchBytes is 10, less than XBytes 7 + WidthBytes 4"},
			{Region{Buffer: b, Y: 3, Rows: 4}, 4, 2, 1, "Dst.Rows is 4, less than Y 3 + Height 2"},
			// The defaults bind only where an address depends on them.
			{Region{Buffer: b, XBytes: 1}, 4, 1, 1, ""},
			{Region{Buffer: b, XBytes: 1, Y: 1}, 4, 1, 1, "PitchBytes is 4 (the default for 0)"},
			{Region{Buffer: b, XBytes: 1, Z: 1}, 4, 1, 1, "PitchBytes is 4 (the default for 0)"},
			{Region{Buffer: b, Y: 1}, 4, 2, 1, ""},
			{Region{Buffer: b, Y: 1, Z: 1}, 4, 2, 1, "Rows is 2 (the default for 0)"},
			{Region{Buffer: b, Y: 1}, 4, 2, 2, "Rows is 2 (the default for 0)"},
			// A step that is never taken may have any size.
			{Region{Buffer: b, PitchBytes: most, Rows: most}, 4, 1, 1, ""},
			{Region{Buffer: b, Rows: most}, 4, 2, 1, ""},

			{Region{Buffer: b, Z: most}, 1, 1, 2, "Dst overflows"},
			{Region{Buffer: b, Y: most}, 1, 2, 1, "Dst overflows"},
			{Region{Buffer: b, Z: 2, Rows: most}, 1, 1, 1, "Dst overflows"},
			{Region{Buffer: b, Z: 1, Y: 1, Rows: most}, 1, 1, 1, "Dst overflows"},
			{Region{Buffer: b, Y: 2, PitchBytes: most}, 1, 1, 1, "Dst overflows"},
			{Region{Buffer: b, Y: 1, XBytes: 1, PitchBytes: most}, 1, 1, 1, "Dst overflows"},
			// These products come to 2^64.
			{Region{Buffer: b, Z: 4, Rows: 1 << 62}, 1, 1, 1, "Dst overflows"},
			{Region{Buffer: b, Y: 4, PitchBytes: 1 << 62}, 1, 1, 1, "Dst overflows"},
			{Region{Buffer: b, XBytes: most}, 1, 1, 1, "Dst overflows"},
			{Region{Buffer: b, OffsetBytes: most}, 1, 1, 1, "Dst overflows"},
			{Region{Buffer: b, OffsetBytes: most, XBytes: most}, 3, 1, 1, "Dst overflows"},
		} {
			r.judged(r.stream.Copy(&Copy{Dst: c.dst, Src: src, WidthBytes: c.width, Height: c.height, Depth: c.depth}), c.refusal)
		}
		r.sync()
	})
}

func TestAFillKeepsToWholeElements(t *testing.T) {
	onBoard(t, func(r *rig) {
		b, a := r.buffer(64), r.array(ArrayShape{Width: 4})
		for _, c := range []struct {
			fill    Fill
			refusal string
		}{
			{Fill{Dst: Region{Buffer: b}, WidthBytes: 1, Value: 0xff}, ""},
			{Fill{Dst: Region{Buffer: b}, WidthBytes: 2, Value: 0xffff, ElementBytes: 2}, ""},
			{Fill{Dst: Region{Buffer: b}, WidthBytes: 2, Value: 0x10000, ElementBytes: 2}, "the limit is 0xffff"},
			{Fill{Dst: Region{Buffer: b}, WidthBytes: 8, ElementBytes: 8}, "ElementBytes is 8; it must be a power of two from 1 to 4"},
			{Fill{Dst: Region{Buffer: b}, WidthBytes: 8, ElementBytes: math.MinInt}, "ElementBytes is -9223372036854775808"},
			{Fill{Dst: Region{Buffer: b}, WidthBytes: 6, ElementBytes: 4}, "WidthBytes is 6, which splits"},
			{Fill{Dst: Region{Buffer: b, XBytes: 2}, WidthBytes: 4, ElementBytes: 4}, "Dst.XBytes is 2, which splits"},
			{Fill{Dst: Region{Buffer: b, OffsetBytes: 1}, WidthBytes: 4, ElementBytes: 4}, "Dst.OffsetBytes is 1, which splits"},
			{Fill{Dst: Region{Buffer: b, PitchBytes: 6}, WidthBytes: 4, ElementBytes: 4}, "Dst.PitchBytes is 6, which splits"},
			{Fill{Dst: Region{Array: a, PitchBytes: 6}, WidthBytes: 4, ElementBytes: 4}, ""},
		} {
			r.judged(r.stream.Fill(&c.fill), c.refusal)
		}
	})
}

func TestBoxesInOneArrayMayTouchButNotOverlap(t *testing.T) {
	onBoardWith(t, unchecked, func(r *rig) {
		a := r.array(ArrayShape{Width: 8, Height: 8, Depth: 8, Levels: 2})
		box := func(dst Region) error {
			return r.stream.Copy(&Copy{Dst: dst, Src: Region{Array: a, XBytes: 2, Y: 2, Z: 2}, WidthBytes: 2, Height: 2, Depth: 2})
		}
		for at, refusal := range []string{"", "overlap", "overlap", "overlap", ""} {
			r.judged(box(Region{Array: a, XBytes: at, Y: 2, Z: 2}), refusal)
			r.judged(box(Region{Array: a, XBytes: 2, Y: at, Z: 2}), refusal)
			r.judged(box(Region{Array: a, XBytes: 2, Y: 2, Z: at}), refusal)
		}
		r.ok(box(Region{Array: a, XBytes: 2, Y: 2, Z: 2, Level: 1}))
	})
}

func TestRowsInOneBufferOverlapOnlyIfTheyShareAByte(t *testing.T) {
	onBoardWith(t, unchecked, func(r *rig) {
		r.buffer(1) // So that the next does not start its allocation.
		b := r.buffer(64)
		const width, height, depth = 2, 2, 2
		bytesOf := func(at Region) (set uint64) {
			for n := range width * height * depth {
				set |= 1 << (at.OffsetBytes + (n/4*at.Rows+n/2%2)*at.PitchBytes + n%2)
			}
			return set
		}
		src := Region{Buffer: b, OffsetBytes: 20, PitchBytes: 5, Rows: 3}
		for n := range 45 * 3 {
			dst := Region{Buffer: b, OffsetBytes: n / 3, PitchBytes: 2 + n%3*2, Rows: 2}
			if dst.OffsetBytes+3*dst.PitchBytes+width > 64 {
				continue
			}
			refusal := ""
			for at := 63; at >= 0; at-- {
				if bytesOf(dst)&bytesOf(src)>>at&1 != 0 {
					refusal = fmt.Sprintf("byte %d of Dst's memory is byte %[1]d of Src's", at)
				}
			}
			r.judged(r.stream.Copy(&Copy{Dst: dst, Src: src, WidthBytes: width, Height: height, Depth: depth}), refusal)
		}
	})
}

// weights lies low in the program's address space, as embedded files do.
var weights = [...]byte{1, 2, 3, 4}

func TestAHostSliceNeverOverlapsAGPUOnlyBuffer(t *testing.T) {
	onBoardWith(t, unchecked, func(r *rig) {
		address := memory.AddressOf(weights[:])
		if address > 1<<30 {
			r.Skip("the program is not loaded at a low address")
		}
		b := must(r.gpu.CreateBuffer(address+len(weights), &BufferAttr{GPUOnly: true}))
		there, host, want := Region{Buffer: b, OffsetBytes: address}, Region{Host: weights[:]}, weights
		r.ok(r.stream.Copy(copyOf(there, host, len(weights))))
		clear(weights[:])
		r.ok(r.stream.Copy(copyOf(host, there, len(weights))))
		if !bytes.Equal(weights[:], want[:]) {
			r.Errorf("%v came back", weights)
		}
	})
}

// The general path gives the same result, but an enqueue through it costs more.
func TestEveryLegalFlatCopyTakesTheShortPath(t *testing.T) {
	onBoardWith(t, unchecked, func(r *rig) {
		one, other := must(r.gpu.CreateBuffer(8, &BufferAttr{Dedicated: true})), must(r.gpu.CreateBuffer(8, &BufferAttr{Dedicated: true}))
		low, high := Region{Buffer: one}, Region{Buffer: one, XBytes: 1, OffsetBytes: 3}
		for _, c := range []*Copy{
			copyOf(low, high, 4), copyOf(high, low, 4), {Dst: low, Src: Region{Buffer: other}, WidthBytes: 8, Height: 1, Depth: 1},
		} {
			flat, err := (*handle.Ref[stream])(r.stream).Object().tryFlatCopy(r.lateCall(), c)
			r.ok(err)
			equal(r, fmt.Sprintf("that %+v is flat", *c), flat, true)
		}
	})
}

func TestAPlaneMayTouchTheOtherSideButNotOverlapIt(t *testing.T) {
	onBoardWith(t, unchecked, func(r *rig) {
		whole := must(r.gpu.CreateBuffer(4096, &BufferAttr{Dedicated: true}))
		plane := Region{Array: r.planeOf(whole, 1024)}
		for offset, refusal := range map[int]string{1020: "", 1021: "may overlap", 1535: "may overlap", 1536: ""} {
			r.judged(r.stream.Copy(copyOf(plane, Region{Buffer: whole, OffsetBytes: offset}, 4)), refusal)
			r.judged(r.stream.Copy(copyOf(Region{Buffer: whole, OffsetBytes: offset}, plane, 4)), refusal)
		}
	})
}

func TestAPlaneIsOverHalfAsHighAsItsBlocks(t *testing.T) {
	onBoard(t, func(r *rig) {
		fd := must(r.board.CreateDMABuf(4096))
		for height, refusal := range map[int]string{16: "it must be over 16, so set it to the block's 32 rows", 17: ""} {
			r.judged(errorOf(r.gpu.ImportArray(fd, Plane{Width: 1, Height: height, BlockHeightLog2: 2}, nil)), refusal)
		}
		r.ok(syscall.Close(fd))
	})
}
