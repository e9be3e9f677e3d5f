package selftest

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// This file computes on the CPU what selftest.cu computes on the GPU. The two have the same
// names and constants, and the kernel's comments say why each answer is exact.

const (
	threads      = 128
	warpThreads  = 32
	rounds       = 8
	side         = 16
	elements     = side * side
	tensorRounds = 2

	golden = 0x9E3779B1
)

// row has a word from each thread of a block.
type row [threads]uint32

// signatures has a row for each unit from IntegerUnit to TensorUnit. A unit's test uses
// only those before it, so the first that is wrong is the one to blame.
type signatures [TensorUnit - IntegerUnit + 1]row

func (s *signatures) of(unit Unit) *row { return &s[unit-IntegerUnit] }

// compute makes s the right answer for a seed.
func (s *signatures) compute(seed uint32) {
	var tensorStates [threads]generator
	for t := range threads {
		state := generator(seed + uint32(t)*golden)
		s.of(IntegerUnit)[t] = integerSignature(state)
		s.of(SharedMemory)[t] = seed
		s.of(FloatUnit)[t] = floatSignature(state + 1)
		tensorStates[t] = state + 2
	}
	tensorSignatures(s.of(TensorUnit), &tensorStates)
}

// generator gives each 32-bit number once before it repeats any.
type generator uint32

func (g *generator) next() uint32 {
	*g = *g*0x2C9277B5 + 0xAC564B05
	x := uint32(*g^*g>>15) * 0x85EBCA6B
	return x ^ x>>13
}

func fold(signature uint32, results ...uint32) uint32 {
	for _, result := range results {
		signature = bits.RotateLeft32(signature, 5)*golden + result
	}
	return signature
}

func integerSignature(g generator) uint32 {
	signature := uint32(g)
	for range rounds {
		a, b := g.next(), g.next()
		high, _ := bits.Mul32(a, b)
		shifted := uint32((uint64(b)<<32 | uint64(a)) >> (g % 32))
		permuted := b&0xFF | a&0xFF<<8 | b>>24<<16 | a>>16<<24
		dot := uint32(g)
		for i := range 4 {
			dot += (a >> (8 * i) & 0xFF) * (b >> (8 * i) & 0xFF)
		}
		signature = fold(signature,
			high, min(a, b)-a&^b, shifted+uint32(bits.OnesCount32(a)+bits.LeadingZeros32(b)), bits.Reverse32(a)^permuted, dot)
	}
	return signature
}

func toSingle(x uint32) float32 { return math.Float32frombits(x&0x81FFFFFF + 0x3F000000) }

func toDouble(high, low uint32) float64 {
	return math.Float64frombits(uint64(high&0x803FFFFF+0x3FE00000)<<32 | uint64(low))
}

func floatSignature(g generator) uint32 {
	const bothAre1024 = 0x64006400
	signature := uint32(g)
	for range rounds {
		x, y, z := g.next(), g.next(), g.next()
		a, b, c := toSingle(x), toSingle(y), toSingle(z)
		// With these magnitudes a*b + c has at most 52 bits, so it is rounded only once.
		fused := float32(float64(a)*float64(b) + float64(c))
		d := math.Float64bits((toDouble(x, y) + toDouble(y, z)) * toDouble(z, x))
		halves := bothAre1024 + (x&31)*(y&31) + (x>>16&31)*(y>>16&31)<<16
		signature = fold(signature, math.Float32bits(a+b), math.Float32bits(b*c), math.Float32bits(fused), uint32(d), uint32(d>>32), halves)
	}
	return signature
}

func tensorSignatures(signatures *row, states *[threads]generator) {
	for t, state := range states {
		signatures[t] = uint32(state)
	}
	for range tensorRounds {
		var factors [2 * elements]byte
		for t := range states {
			binary.LittleEndian.PutUint32(factors[4*t:], states[t].next())
		}
		rows, columns := factors[:elements], factors[elements:]
		for i := range elements {
			addend, product := int32(states[i%threads].next()), int32(0)
			for k := range side {
				product += int32(int8(rows[i/side*side+k])) * int32(int8(columns[i%side*side+k]))
			}
			for warp := range threads / warpThreads {
				signature := &signatures[warp*warpThreads+i%warpThreads]
				*signature = fold(*signature, math.Float32bits(float32(product+addend>>9)), uint32(product+addend>>1))
			}
		}
	}
}
