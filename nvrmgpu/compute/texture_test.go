package compute

import (
	"testing"
)

func TestTheLimitsOfAnImageInABuffer(t *testing.T) {
	onBoardWith(t, unchecked, func(r *rig) {
		const size, mostPitch = 4 << 20, 2<<20 - 32
		b := r.buffer(size)
		for _, c := range []struct {
			source  TextureSource
			refusal string
		}{
			{TextureSource{Width: 32, OffsetBytes: size - 32}, ""},
			{TextureSource{Width: 33, OffsetBytes: size - 32}, "ends at byte 4194305"},
			{TextureSource{Width: 1, OffsetBytes: size + 1}, "OffsetBytes is 4194305; it must be from 0 to 4194304"},
			{TextureSource{Width: 1, OffsetBytes: 16}, "PitchBytes is 32 and OffsetBytes 16; both must be multiples of 32"},
			{TextureSource{Width: 33, OffsetBytes: 16}, "PitchBytes is 64 and"},
			{TextureSource{Width: 32, OffsetBytes: 16}, "PitchBytes is 32 and"},
			{TextureSource{Width: 1, PitchBytes: 48}, "PitchBytes is 48 and OffsetBytes 0"},
			{TextureSource{Width: 65536, Height: 64}, ""},
			{TextureSource{Width: 64, Height: 65536}, ""},
			{TextureSource{Width: 32, Height: 65537}, "Height is 65537; it must be from 1 to 65536"},
			{TextureSource{Width: 1, Height: 2, PitchBytes: mostPitch}, ""},
			{TextureSource{Width: 65536, PitchBytes: mostPitch + 32}, "PitchBytes is 2097152; it must be from 65536 to 2097120"},
			{TextureSource{Width: 65537, PitchBytes: mostPitch + 32, Dimensions: 1}, ""},
		} {
			c.source.Buffer = b
			r.judged(errorOf(r.gpu.CreateTexture(c.source, nil)), c.refusal)
		}
	})
}

func TestASamplersSettingsMustAgree(t *testing.T) {
	onBoard(t, func(r *rig) {
		source := TextureSource{Array: r.array(ArrayShape{Width: 4}), Format: FormatInt8}
		for _, c := range []struct {
			attr    TextureAttr
			refusal string
		}{
			{TextureAttr{MipFilter: FilterLinear}, ""},
			{TextureAttr{MipFilter: FilterLinear, ReadIntegers: true}, "Filter and MipFilter must be FilterNearest"},
			{TextureAttr{MipFilter: 2}, "MipFilter is 2; it must be from 0 to 1"},
			{TextureAttr{Address: [3]AddressMode{1: -1}}, "Address[1] is -1; it must be from 0 to 3"},
			{TextureAttr{Address: [3]AddressMode{2: AddressMirror}}, "Address[2] wraps or mirrors"},
			{TextureAttr{Address: [3]AddressMode{AddressWrap, AddressMirror, AddressBorder}, NormalizedCoordinates: true}, ""},
			{TextureAttr{BorderColor: [4]float32{-128, 127}, ReadIntegers: true}, ""},
			{TextureAttr{BorderColor: [4]float32{-129}, ReadIntegers: true}, "BorderColor[0] is -129"},
			{TextureAttr{BorderColor: [4]float32{2: 128}, ReadIntegers: true}, "BorderColor[2] is 128"},
		} {
			r.judged(errorOf(r.gpu.CreateTexture(source, &c.attr)), c.refusal)
		}
	})
}

func TestARefusalCountsTheLevelsThatATextureSees(t *testing.T) {
	onBoard(t, func(r *rig) {
		source := TextureSource{Array: r.array(ArrayShape{Width: 8, Levels: 4}), Level: 1}
		r.refused(errorOf(r.gpu.CreateTexture(source, nil)), "the texture has 3 mip levels")
	})
}

func TestALinearFilterBlendsNoBorderIntoALine(t *testing.T) {
	onBoard(t, func(r *rig) {
		source, out := TextureSource{Buffer: sliceWith[float32](r, 8).Buffer(), Width: 1, Format: FormatFloat32}, sliceWith[float32](r, 0)
		texture := must(r.gpu.CreateTexture(source, &TextureAttr{Filter: FilterLinear, Address: [3]AddressMode{AddressBorder, AddressBorder}}))
		r.ok(r.stream.Launch(r.oneThread("../../internal/bringup/images.fatbin", "sample_line"), Tex(texture), Value(int32(0)), out.Arg()))
		holds(r, out, 8)
	})
}
