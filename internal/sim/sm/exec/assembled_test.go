package exec

import (
	"encoding/binary"
	"math"
	"math/bits"
	"math/rand/v2"
	"testing"

	"github.com/nvrm-go/nvrm/internal/sim/sm"
)

// fields are the parts of an instruction, by their lowest bits.
type fields map[uint]uint64

// Numbers as the encoding has them.
const (
	truePredicate = 7
	zeroRegister  = 255
	specialBlockX = 37
)

// assemble makes an instruction of bits 11:0 and other fields. It has no guard unless they give one.
func assemble(opcode uint64, parts ...fields) word {
	all := fields{0: opcode, 12: truePredicate}
	for _, part := range parts {
		for low, value := range part {
			all[low] = value
		}
	}
	var w word
	for low, value := range all {
		binary.LittleEndian.PutUint64(w[:], binary.LittleEndian.Uint64(w[:])|value<<low)
		binary.LittleEndian.PutUint64(w[8:], binary.LittleEndian.Uint64(w[8:])|value>>(64-low)|value<<(low-64))
	}
	return w
}

var (
	exitWord = assemble(0x94d, fields{87: truePredicate})
	spinWord = assemble(0x947, fields{34: 1<<48 - 4, 87: truePredicate})
)

func moveWord(register, value uint64) word {
	return assemble(0x802, fields{16: register, 32: value, 72: 0xf})
}

// withResult puts code between instructions that set R1 to R3 and UR1 to UR3 to the first three parameters, and ones
// that store R4 through the fourth.
func withResult(code ...word) []byte {
	var words []word
	for i := range uint64(3) {
		words = append(words, assemble(0xa02, fields{16: 1 + i, 40: 0x58 + i, 72: 0xf}), assemble(0xab9, fields{16: 1 + i, 40: 0x58 + i, 73: 4}))
	}
	return join(append(append(words, code...),
		assemble(0xb82, fields{16: 8, 24: zeroRegister, 40: 0x5c, 73: 5}), assemble(0x386, fields{24: 8, 32: 4, 72: 1, 73: 4}), exitWord, spinWord))
}

// checkAssembled covers what the compiler emits too rarely to be drawn from it on purpose.
func checkAssembled(t *testing.T, counts map[string]uint64) {
	const program, start = 1 << 32, 1<<32 + 6*16
	abc, ab, b := fields{16: 4, 24: 1, 32: 2, 64: 3, 91: 1}, fields{16: 4, 24: 1, 32: 2, 91: 1}, fields{16: 4, 32: 2, 91: 1}
	noCarry, proceed := fields{81: truePredicate}, fields{87: truePredicate}
	fromUniform := assemble(0xc02, fields{16: 4, 32: 4, 72: 0xf, 91: 1})
	uniform := func(code ...word) []word { return append(code, fromUniform) }
	firstOfPredicates := assemble(0x803, fields{16: 4, 24: zeroRegister, 32: 1})
	signs := func(a, b, c uint32) uint32 { return (a&^b | c) >> 31 }
	const signsTable = 0xf0&^0xcc | 0xaa

	// With zeros for factors, a product is what it adds to them: 1.5, if UP0 says that a is less than b.
	const addend, up0, notUP0 = 0x3fc00000, 7, 15
	isLess := assemble(0x28c, fields{24: 1, 32: 2, 68: 7, 76: 1, 81: 0o70, 87: 7, 91: 1})
	addingIf := func(opcode, predicate uint64, form fields) []word {
		code := []word{isLess, moveWord(12, addend), moveWord(13, 0), moveWord(14, 0), moveWord(15, 0)}
		return append(code, assemble(opcode, fields{16: 4, 24: zeroRegister, 32: zeroRegister, 64: 12, 87: predicate}, form))
	}
	ifLess := func(less, otherwise uint32) func(a, b, _ uint32) uint32 {
		return func(a, b, _ uint32) uint32 { return map[bool]uint32{true: less, false: otherwise}[a < b] }
	}

	random := rand.New(rand.NewPCG(5, 6))
	for name, c := range map[string]struct {
		code []word
		want func(a, b, c uint32) uint32
	}{
		"UIADD3": {uniform(assemble(0x290, abc, fields{63: 1, 81: 0o77})), func(a, b, c uint32) uint32 { return a - b + c }},
		"UIMAD":  {uniform(assemble(0x2a4, abc, noCarry)), func(a, b, c uint32) uint32 { return a*b + c }},
		"ULEA":   {uniform(assemble(0x291, abc, noCarry, fields{75: 3, 80: 1})), func(a, b, c uint32) uint32 { return c<<3 | a>>29 + b }},
		"ULOP3":  {uniform(assemble(0x292, abc, noCarry, fields{72: 0x6a})), func(a, b, c uint32) uint32 { return a&b ^ c }},
		"UPRMT":  {uniform(assemble(0x296, abc)), func(a, b, c uint32) uint32 { return permuted(a, c, b, b>>4, b>>8, b>>12) }},
		"USHF":   {uniform(assemble(0x299, abc, fields{73: 2, 76: 1, 80: 1})), func(_, b, c uint32) uint32 { return uint32(int32(c) >> b) }},
		"USGXT":  {uniform(assemble(0x29a, ab)), func(a, b, _ uint32) uint32 { return a & (1<<b - 1) }},
		"UBMSK":  {uniform(assemble(0x29b, ab)), func(a, b, _ uint32) uint32 { return (1<<b - 1) << a }},
		"UFLO":   {uniform(assemble(0x2bd, b, noCarry)), func(_, b, _ uint32) uint32 { return uint32(31 - bits.LeadingZeros32(b)) }},
		"UBREV":  {uniform(assemble(0x2be, b)), func(_, b, _ uint32) uint32 { return bits.Reverse32(b) }},
		"UPOPC":  {uniform(assemble(0x2bf, b)), func(_, b, _ uint32) uint32 { return uint32(bits.OnesCount32(b)) }},
		"UISETP, USEL": {
			uniform(assemble(0x28c, fields{24: 1, 32: 2, 68: 7, 76: 1, 81: 0o70, 87: 7, 91: 1}), assemble(0x287, ab)),
			func(a, b, _ uint32) uint32 { return min(a, b) },
		},
		"UR2UP, UPLOP3, UP2UR": {uniform(
			assemble(0x884, fields{24: 1, 32: 7, 91: 1}),
			assemble(0x89c, fields{87: 0, 77: 1, 68: 2, 64: signsTable & 7, 72: signsTable >> 3, 81: 0o73}),
			assemble(0x883, fields{16: 4, 24: 2, 32: 15, 91: 1}),
		), func(a, b, _ uint32) uint32 { return b&^15 | a&7 | signs(a<<31, a<<30, a<<29)<<3 }},
		"R2P, P2R": {
			[]word{assemble(0x804, fields{24: 1, 32: 0x7f, 76: 1}), assemble(0x803, fields{16: 4, 24: 2, 32: 0x55, 76: 2})},
			func(a, b, _ uint32) uint32 { return b&^0x550000 | a<<8&0x550000 },
		},
		"F2IP": {[]word{assemble(0x243, fields{16: 4, 24: 1, 32: 2, 64: 3, 74: 1, 76: 1})}, func(a, b, c uint32) uint32 {
			signedByte := func(x uint32) uint32 {
				if whole := math.RoundToEven(singleValue(x)); !math.IsNaN(whole) {
					return uint32(uint8(int8(min(max(whole, -128), 127))))
				}
				return 0
			}
			return c<<16 | signedByte(a)<<8 | signedByte(b)
		}},
		"HMMA if":     {addingIf(0x23c, up0, fields{76: 1}), ifLess(addend, 0)},
		"IMMA unless": {addingIf(0x237, notUP0, fields{74: 1}), ifLess(0, addend)},
		"BMMA if":     {addingIf(0x23d, up0, fields{74: 1, 80: 1}), ifLess(addend, 0)},
		"DMMA unless": {addingIf(0x23f, notUP0, nil), ifLess(0, addend)},
		"FSWZADD": {
			[]word{moveWord(1, 0x40400000), moveWord(2, 0x40e00000), assemble(0x822, fields{16: 4, 24: 1, 32: 0b10_10_10_10, 64: 2})},
			func(_, _, _ uint32) uint32 { return math.Float32bits(-3 + 7) },
		},
		"PLOP3 of signs": {[]word{assemble(0x21f, fields{24: 1, 32: 2, 64: 3, 72: signsTable, 81: 0o70}), firstOfPredicates}, signs},
		"R2UR":           {uniform(assemble(0x3c2, fields{16: 4, 24: 3}, noCarry)), func(_, _, c uint32) uint32 { return c }},
		"S2UR":           {uniform(assemble(0x9c3, fields{16: 4, 72: specialBlockX})), func(_, _, _ uint32) uint32 { return 1 }},
		"LEPC":           {[]word{assemble(0x34e, fields{16: 4})}, func(_, _, _ uint32) uint32 { return start - program }},
		"BRXU": {
			[]word{moveWord(4, 9), assemble(0x882, fields{16: 6, 32: 16}), assemble(0x882, fields{16: 7}), assemble(0x958, proceed, fields{24: 6, 91: 1}), moveWord(4, 8)},
			func(_, _, _ uint32) uint32 { return 9 },
		},
		"BRA.U.ANY": {
			[]word{isLess, moveWord(4, 9), assemble(0x547, proceed, fields{16: 4, 32: 1, 84: 1, 91: 1}), moveWord(4, 8)},
			ifLess(9, 8),
		},
		"CALL.ABS, RET.ABS": {
			[]word{moveWord(20, start-program+48), moveWord(21, 1), assemble(0x943, proceed, fields{34: (program + 0x800) / 4, 86: 1})},
			func(_, _, _ uint32) uint32 { return 42 },
		},
		"ULEPC": {uniform(assemble(0x9ce, fields{16: 4, 24: 0x30, 91: 1})), func(_, _, _ uint32) uint32 { return start - program + 0x40 }},
	} {
		b := newBoard(t, int(pick(name == "ULEPC" || name == "BRA.U.ANY", 90, 87)))
		b.worker.Counts = counts
		memory, out := make([]byte, 0x1000), b.put([]uint32{0})
		copy(memory, withResult(c.code...))
		copy(memory[0x800:], join([]word{moveWord(4, 42), assemble(0x950, proceed, fields{24: 20, 85: 1, 86: 1}), spinWord}))
		b.regions = append(b.regions, sm.Region{Base: program, Bytes: memory})
		for range 50 {
			in := []uint32{uint32(integers(random)), uint32(integers(random)), uint32(integers(random)), 0}
			if name == "F2IP" {
				in[0], in[1] = uint32(floats(single)(random)), uint32(floats(single)(random))
			}
			l := b.launchAt(program, flat(2), flat(5))
			copy(l.Banks[0][0x160:], append(encode(t, in), encode(t, out)...))
			b.run(l)
			if got, want := get[uint32](b, out, 1)[0], c.want(in[0], in[1], in[2]); got != want {
				t.Errorf("%s of %#x gives %#x, want %#x", name, in[:3], got, want)
				break
			}
		}
	}
}
