package hal

// Methods of the copy engine and their values, from clc3b5.h and clc7b5.h.
const (
	LAUNCH_DMA         = 0x300
	OFFSET_IN_UPPER    = 0x400
	SET_REMAP_CONST_A  = 0x700
	SET_DST_BLOCK_SIZE = 0x70C
	SET_SRC_BLOCK_SIZE = 0x728
	SRC_ORIGIN_X       = 0x744
	DST_ORIGIN_X       = 0x74C

	LAUNCH_DMA_DATA_TRANSFER_TYPE_NON_PIPELINED = 2
	LAUNCH_DMA_FLUSH_ENABLE_TRUE                = 1 << 2
	LAUNCH_DMA_SRC_MEMORY_LAYOUT_PITCH          = 1 << 7
	LAUNCH_DMA_DST_MEMORY_LAYOUT_PITCH          = 1 << 8
	LAUNCH_DMA_MULTI_LINE_ENABLE_TRUE           = 1 << 9
	LAUNCH_DMA_REMAP_ENABLE_TRUE                = 1 << 10

	SET_REMAP_COMPONENTS_DST_X_CONST_A = 4
	remapSizeShift                     = 16
	BLOCK_SIZE_GOB_HEIGHT_FERMI_8      = 1 << 12
)

// plainCopy returns the LAUNCH_DMA of one line between pitched memories. It starts
// after the copy before it, and flushes its writes.
func plainCopy() uint32 {
	return LAUNCH_DMA_DATA_TRANSFER_TYPE_NON_PIPELINED | LAUNCH_DMA_FLUSH_ENABLE_TRUE |
		LAUNCH_DMA_SRC_MEMORY_LAYOUT_PITCH | LAUNCH_DMA_DST_MEMORY_LAYOUT_PITCH
}

// MaxLine bounds the lengths, counts and pitches of one launch of the copy
// engine. Their fields have 32 bits.
const MaxLine = 1 << 30

// PieceWords is the most words of one piece of a Transfer. A piece is one launch
// of the copy engine.
const PieceWords = 28

// PieceSites returns where the two addresses lie in a piece that starts at a
// byte offset of some memory.
func PieceSites(offset int) (dst, src AddressSite) {
	return AddressSite{Offset: offset + 3*4, upperFirst: true}, AddressSite{Offset: offset + 1*4, upperFirst: true}
}

// Surface is one side of a Transfer.
type Surface struct {
	// Address is that of the box's first byte, or of a block-linear level.
	Address uint64
	// A pitched side has the bytes between rows and between slices.
	Pitch, SlicePitch int
	// A block-linear side has its level and the box's origin there.
	Level   *Level
	X, Y, Z int
}

// Transfer is a validated copy or fill of a box that is not empty. The copy
// engine has no depth and 32-bit counts, so it runs as one or more pieces.
type Transfer struct {
	_                    [0]func() // saves firmware a function for ==
	Dst, Src             Surface
	Width, Height, Depth int
	// FillBytes is the size of FillValue, or 0 for a copy.
	FillBytes int
	FillValue uint32

	// Plan sets these. Each slice is across pieces wide and down pieces high.
	rowsPerPiece, across, down int
}

// Plan merges rows and slices that follow each other, and returns the number
// of pieces. It comes before Piece.
func (t *Transfer) Plan() int {
	if t.FillBytes != 0 {
		t.Src = Surface{Pitch: t.Dst.Pitch, SlicePitch: t.Dst.SlicePitch}
	}
	if t.Dst.Level == nil && t.Src.Level == nil {
		t.mergeRows()
		if t.Height == 1 {
			t.Dst.Pitch, t.Src.Pitch = t.Dst.SlicePitch, t.Src.SlicePitch
		}
		if t.Dst.SlicePitch == t.Dst.Pitch*t.Height && t.Src.SlicePitch == t.Src.Pitch*t.Height {
			t.Height, t.Depth = t.Height*t.Depth, 1
			t.mergeRows()
		}
	}
	t.across = (t.Width-1)/MaxLine + 1
	if max(t.Dst.Pitch, t.Src.Pitch) > MaxLine {
		t.rowsPerPiece, t.down = 1, t.Height
	} else {
		t.rowsPerPiece, t.down = MaxLine, (t.Height-1)/MaxLine+1
	}
	return t.across * t.down * t.Depth
}

func (t *Transfer) mergeRows() {
	if t.Dst.Pitch == t.Width && t.Src.Pitch == t.Width {
		t.Width, t.Height = t.Width*t.Height, 1
	}
}

// Piece appends piece i.
func (t *Transfer) Piece(w []uint32, i int) []uint32 {
	var x, y, z int
	if i > 0 {
		x = i % t.across * MaxLine
		y = i / t.across % t.down * t.rowsPerPiece
		z = i / t.across / t.down
	}
	length, rows := min(t.Width-x, MaxLine), min(t.Height-y, t.rowsPerPiece)
	launch := plainCopy()
	// With remapping on, lengths and origins count elements.
	unit := 1
	if t.FillBytes != 0 {
		unit = t.FillBytes
		length /= unit
	}
	var srcPitch, dstPitch uint32
	if rows > 1 {
		launch |= LAUNCH_DMA_MULTI_LINE_ENABLE_TRUE
		srcPitch, dstPitch = uint32(t.Src.Pitch), uint32(t.Dst.Pitch)
	}
	src, dst := t.Src.at(x, y, z), t.Dst.at(x, y, z)
	w = append(w, header(subCopy, OFFSET_IN_UPPER, 8), upper(src), uint32(src), upper(dst), uint32(dst),
		srcPitch, dstPitch, uint32(length), uint32(rows))
	if t.FillBytes != 0 {
		launch |= LAUNCH_DMA_REMAP_ENABLE_TRUE
		components := SET_REMAP_COMPONENTS_DST_X_CONST_A | uint32(unit-1)<<remapSizeShift
		w = append(w, header(subCopy, SET_REMAP_CONST_A, 3), t.FillValue, 0, components)
	}
	if t.Src.Level != nil {
		launch = launch&^LAUNCH_DMA_SRC_MEMORY_LAYOUT_PITCH | LAUNCH_DMA_MULTI_LINE_ENABLE_TRUE
		w = t.Src.blockState(w, SET_SRC_BLOCK_SIZE, SRC_ORIGIN_X, unit, x, y, z)
	}
	if t.Dst.Level != nil {
		launch = launch&^LAUNCH_DMA_DST_MEMORY_LAYOUT_PITCH | LAUNCH_DMA_MULTI_LINE_ENABLE_TRUE
		w = t.Dst.blockState(w, SET_DST_BLOCK_SIZE, DST_ORIGIN_X, unit, x, y, z)
	}
	return append(w, immediate(subCopy, LAUNCH_DMA, launch))
}

// at returns the address for a piece at (x, y, z) in the box.
func (s *Surface) at(x, y, z int) uint64 {
	if s.Level != nil {
		return s.Address + uint64((s.Z+z)*s.Level.LayerBytes)
	}
	return s.Address + uint64(x+y*s.Pitch+z*s.SlicePitch)
}

// From returns the surface of the part of the box that starts at (x, y, z).
func (s *Surface) From(x, y, z int) Surface {
	part := *s
	if s.Level == nil {
		part.Address = s.at(x, y, z)
	}
	part.X, part.Y, part.Z = s.X+x, s.Y+y, s.Z+z
	return part
}

func (s *Surface) blockState(w []uint32, blockMethod, originMethod uint32, unit, x, y, z int) []uint32 {
	l := s.Level
	depth, slice := l.Depth, s.Z+z
	if l.LayerBytes != 0 { // each layer is an image of its own, at its own address
		depth, slice = 1, 0
	}
	blockSize := BLOCK_SIZE_GOB_HEIGHT_FERMI_8 | uint32(l.BlockDepthLog2<<8|l.BlockHeightLog2<<4)
	return append(w,
		header(subCopy, blockMethod, 5), blockSize,
		uint32(l.paddedWidth()/unit), uint32(l.Height), uint32(depth), uint32(slice),
		header(subCopy, originMethod, 2), uint32((s.X+x)/unit), uint32(s.Y+y))
}

// FlatCopy appends a copy of at most MaxLine bytes: the one piece of the
// commonest Transfer, without its planning.
func FlatCopy(w []uint32, dst, src uint64, size int) []uint32 {
	return append(w, header(subCopy, OFFSET_IN_UPPER, 8), upper(src), uint32(src), upper(dst), uint32(dst),
		0, 0, uint32(size), 1, immediate(subCopy, LAUNCH_DMA, plainCopy()))
}

// Pieces appends n pieces, from first on.
func (t *Transfer) Pieces(w []uint32, first, n int) []uint32 {
	for i := range n {
		w = t.Piece(w, first+i)
	}
	return w
}
