// The AVX2 executor. Each operation is a frameless routine that ends by jumping to the next one's.
// The routines stand in the order of their codes, because the assembler fills a table only from its start.
//
//	DI  the Machine       R8   the frame                 AX, BX, CX  rows A, B, C
//	SI  the current Op    R9   the end of the constants  DX          row D
//	R10 the routines      Y13  0x80000000                Y14         0x7fffffff

#include "go_asm.h"
#include "textflag.h"

#define ROUTINE(code, name) \
	DATA routines<>+(8*code)(SB)/8, $name<>(SB); \
	TEXT name<>(SB), NOSPLIT|NOFRAME, $0

#define DISPATCH MOVL Op_Code(SI), AX; MOVQ (R10)(AX*8), AX; JMP AX
#define NEXT ADDQ $Op__size, SI; DISPATCH

#define SOURCE(field, r) MOVLQSX field(SI), r; MOVQ R8, R11; TESTQ r, r; CMOVQMI R9, R11; ADDQ R11, r
#define DESTINATION MOVL Op_D(SI), DX; ADDQ R8, DX

// A body turns eight lanes of A, which it finds in Y0, into eight lanes of D, which it leaves there.
#define EIGHT(body, at) VMOVDQU at(AX), Y0; body(at); VMOVDQU Y0, at(DX)
#define UNARY(body) SOURCE(Op_A, AX); DESTINATION; EIGHT(body, 0); EIGHT(body, 32); EIGHT(body, 64); EIGHT(body, 96); NEXT
#define BINARY(body) SOURCE(Op_B, BX); UNARY(body)
#define TERNARY(body) SOURCE(Op_C, CX); BINARY(body)

#define ONE_NAN VCMPPS $3, Y0, Y0, Y1; VBLENDVPS Y1, Y14, Y0, Y0

// func runVector(m *Machine, op *Op) int
TEXT ·runVector(SB), NOSPLIT, $8-24
	MOVQ m+0(FP), DI
	MOVQ op+8(FP), SI
	MOVQ Machine_Frame(DI), R8
	MOVQ (Machine_Constants+8)(DI), R9
	SHLQ $7, R9
	ADDQ Machine_Constants(DI), R9
	LEAQ routines<>(SB), R10
	VPCMPEQD Y0, Y0, Y0
	VPSLLD $31, Y0, Y13
	VPSRLD $1, Y0, Y14
	MOVL Op_Code(SI), AX
	MOVQ (R10)(AX*8), AX
	CALL AX
	VZEROUPPER
	SUBQ op+8(FP), SI
	SHRQ $5, SI
	MOVQ SI, ret+16(FP)
	RET

#define FOLLOW(at) \
	VPADDD at(CX), Y8, Y0; VPCMPEQD at(AX), Y0, Y0; VPCMPEQD at(BX), Y9, Y1; VPAND Y1, Y0, Y0; \
	VMOVMSKPS Y0, SI; SHLL $(at/4), SI; ORL SI, DX

// func followVector(low, high, steps *Row, start, upper uint32) uint32
TEXT ·followVector(SB), NOSPLIT, $0-36
	MOVQ low+0(FP), AX
	MOVQ high+8(FP), BX
	MOVQ steps+16(FP), CX
	VBROADCASTSS start+24(FP), Y8
	VBROADCASTSS upper+28(FP), Y9
	XORL DX, DX
	FOLLOW(0); FOLLOW(32); FOLLOW(64); FOLLOW(96)
	VZEROUPPER
	MOVL DX, ret+32(FP)
	RET

#define FILL(from, to) VMOVDQU from, (to); VMOVDQU from, 32(to); VMOVDQU from, 64(to); VMOVDQU from, 96(to)

// func fillVector(r *Row, v uint32)
TEXT ·fillVector(SB), NOSPLIT, $0-12
	MOVQ r+0(FP), DX
	VBROADCASTSS v+8(FP), Y0
	FILL(Y0, DX)
	VZEROUPPER
	RET

// BITS gathers the condition at a row into AX. It narrows the lanes to bytes, which leaves their groups of four shuffled.
#define BITS(row) \
	VMOVDQU (row), Y0; VMOVDQU 64(row), Y1; VPACKSSDW 32(row), Y0, Y0; VPACKSSDW 96(row), Y1, Y1; VPACKSSWB Y1, Y0, Y0; \
	VMOVDQU unshuffle<>(SB), Y1; VPERMD Y0, Y1, Y0; VPMOVMSKB Y0, AX

// func lanesVector(r *Row) uint32
TEXT ·lanesVector(SB), NOSPLIT, $0-12
	MOVQ r+0(FP), CX
	BITS(CX)
	VZEROUPPER
	MOVL AX, ret+8(FP)
	RET

// func highestVector(r *Row, offset uint32) uint32
TEXT ·highestVector(SB), NOSPLIT, $0-20
	MOVQ r+0(FP), AX
	VBROADCASTSS offset+8(FP), Y4
	VPADDD (AX), Y4, Y0; VPADDD 32(AX), Y4, Y1; VPADDD 64(AX), Y4, Y2; VPADDD 96(AX), Y4, Y3
	VPMAXUD Y1, Y0, Y0; VPMAXUD Y3, Y2, Y2; VPMAXUD Y2, Y0, Y0
	VEXTRACTI128 $1, Y0, X1; VPMAXUD X1, X0, X0
	VPSHUFD $0x4e, X0, X1; VPMAXUD X1, X0, X0
	VPSHUFD $0xb1, X0, X1; VPMAXUD X1, X0, X0
	VMOVD X0, AX
	VZEROUPPER
	MOVL AX, ret+16(FP)
	RET

// func prefetch(address, size uintptr)
TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVQ address+0(FP), AX
	MOVQ size+8(FP), BX
	PREFETCHT0 (AX)
	PREFETCHT0 -1(AX)(BX*1)
	RET

// GUARD leaves in R12 the lanes that pass the guard, and goes to done if there are none.
#define GUARD \
	MOVL Machine_Active(DI), R12; CMPL Op_C(SI), $0; JEQ guarded; \
	SOURCE(Op_C, CX); BITS(CX); XORL Op_Flip(SI), AX; ANDL AX, R12; \
guarded: \
	TESTL R12, R12; JEQ done

ROUTINE(const_Stop, stop)
	GUARD
	MOVL R12, Machine_Lanes(DI)
	RET

done:
	NEXT

// SPLIT turns eight addresses into offsets from Low, in Y8, and differences from High, in Y9.
#define SPLIT(at, offset, stray) VMOVDQU at(AX), offset; VPSUBD Y8, offset, offset; VPXOR at(BX), Y9, stray

// SPARE clears both in the lanes that take no part. Each word of Y8 holds the lanes, and those of Y9 are 1 to 128.
#define SPARE(offset, stray) VPAND Y8, Y9, Y10; VPSIGND Y10, offset, offset; VPSIGND Y10, stray, stray; VPSRLD $8, Y8, Y8

// ADMIT finishes or refuses the operation, or else goes on with the lanes in R12, their offsets in Y0 to Y3 and in the
// Machine, the window's bytes in R13 and row D in DX. It tests the largest offset, and the union of their low bits.
#define ADMIT(logSize) \
	GUARD; MOVL Op_Window(SI), R13; IMULQ $Window__size, R13; ADDQ Machine_Windows(DI), R13; CMPL Window_Span(R13), $0; JEQ refuse; \
	VPBROADCASTD Window_Low(R13), Y8; VPBROADCASTD Window_High(R13), Y9; SOURCE(Op_A, AX); SOURCE(Op_B, BX); \
	SPLIT(0, Y0, Y4); SPLIT(32, Y1, Y5); SPLIT(64, Y2, Y6); SPLIT(96, Y3, Y7); CMPL R12, $-1; JEQ all; \
	VMOVD R12, X8; VPBROADCASTD X8, Y8; VPBROADCASTD counting<>+4(SB), Y9; VPSLLVD counting<>(SB), Y9, Y9; \
	SPARE(Y0, Y4); SPARE(Y1, Y5); SPARE(Y2, Y6); SPARE(Y3, Y7); \
all: \
	VPOR Y5, Y4, Y4; VPOR Y7, Y6, Y6; VPOR Y6, Y4, Y4; \
	VPOR Y1, Y0, Y5; VPOR Y3, Y2, Y6; VPOR Y6, Y5, Y5; VPSLLD $(32-logSize), Y5, Y5; VPOR Y5, Y4, Y4; \
	VPMAXUD Y1, Y0, Y5; VPMAXUD Y3, Y2, Y6; VPMAXUD Y6, Y5, Y5; \
	VPBROADCASTD Window_Span(R13), Y6; VPMAXUD Y5, Y6, Y6; VPCMPEQD Y5, Y6, Y5; VPOR Y5, Y4, Y4; VPTEST Y4, Y4; JEQ admitted; \
refuse: \
	MOVL R12, Machine_Lanes(DI); RET; \
admitted: \
	VMOVDQU Y0, Machine_offsets(DI); VMOVDQU Y1, (Machine_offsets+32)(DI); \
	VMOVDQU Y2, (Machine_offsets+64)(DI); VMOVDQU Y3, (Machine_offsets+96)(DI); \
	MOVL Window_Keep(R13), AX; ANDL AX, Window_Span(R13); MOVQ Window_Bytes(R13), R13; DESTINATION

// LANES runs a body for each lane in R12, with the lane in CX and its offset in AX, and ends the operation.
#define LANES(body) \
some: \
	BSFL R12, CX; MOVL Machine_offsets(DI)(CX*4), AX; body; LEAL -1(R12), AX; ANDL AX, R12; JNE some; \
done: \
	NEXT
#define LOAD(widen, word) widen (4*word)(R13)(AX*1), BX; MOVL BX, (128*word)(DX)(CX*4)
#define STORE(narrow, word) MOVL (128*word)(DX)(CX*4), BX; narrow BX, (4*word)(R13)(AX*1)

// The rest serves an access in which every lane takes part. It goes by groups of eight lanes, which start at so many
// bytes into a row. Loads put whole vectors together in registers: a later operation would stall on reading one that
// had been stored in pieces.
#define WHOLE CMPL R12, $-1; JNE some
#define OFFSET(at, lane, r) MOVL (Machine_offsets+at+4*lane)(DI), r
#define GROUPS(body) body(0); body(32); body(64); body(96); NEXT

// STEPS clears Y4 only if the offsets of each group are the first one's plus Y8.
#define STEP(offset, low) VPBROADCASTD low, Y5; VPADDD Y8, Y5, Y5; VPXOR offset, Y5, Y5; VPOR Y5, Y4, Y4
#define STEPS VPXOR Y4, Y4, Y4; STEP(Y0, X0); STEP(Y1, X1); STEP(Y2, X2); STEP(Y3, X3); VPTEST Y4, Y4

// ADJACENT runs a body if the words of each group lie side by side in memory, and SAME if each group has one address.
#define ADJACENT(body) VMOVDQU counting<>(SB), Y8; VPSLLD $2, Y8, Y8; STEPS; JNE apart; GROUPS(body); apart:
#define SAME(body) VPXOR Y8, Y8, Y8; STEPS; JNE differ; GROUPS(body); differ:
#define REPEAT(word, at) VPBROADCASTD (4*word)(R13)(AX*1), Y4; VMOVDQU Y4, (128*word+at)(DX)

// GATHER leaves a group's values in Y4, each repeated to fill its lane. The processor's own gather is slower on most.
#define PICK(spread, at, lane) OFFSET(at, lane, AX); spread (R13)(AX*1), Y5; VPBLENDD $(1<<lane), Y5, Y4, Y4
#define GATHER(spread, at) \
	OFFSET(at, 0, AX); spread (R13)(AX*1), Y4; PICK(spread, at, 1); PICK(spread, at, 2); PICK(spread, at, 3); \
	PICK(spread, at, 4); PICK(spread, at, 5); PICK(spread, at, 6); PICK(spread, at, 7)

#define GATHER_U8(at) GATHER(VPBROADCASTB, at); VPSRLD $24, Y4, Y4; VMOVDQU Y4, at(DX)
ROUTINE(const_LoadU8, loadU8); ADMIT(0); WHOLE; GROUPS(GATHER_U8); LANES(LOAD(MOVBLZX, 0))

#define GATHER_S8(at) GATHER(VPBROADCASTB, at); VPSRAD $24, Y4, Y4; VMOVDQU Y4, at(DX)
ROUTINE(const_LoadS8, loadS8); ADMIT(0); WHOLE; GROUPS(GATHER_S8); LANES(LOAD(MOVBLSX, 0))

#define GATHER_U16(at) GATHER(VPBROADCASTW, at); VPSRLD $16, Y4, Y4; VMOVDQU Y4, at(DX)
ROUTINE(const_LoadU16, loadU16); ADMIT(1); WHOLE; GROUPS(GATHER_U16); LANES(LOAD(MOVWLZX, 0))

#define GATHER_S16(at) GATHER(VPBROADCASTW, at); VPSRAD $16, Y4, Y4; VMOVDQU Y4, at(DX)
ROUTINE(const_LoadS16, loadS16); ADMIT(1); WHOLE; GROUPS(GATHER_S16); LANES(LOAD(MOVWLSX, 0))

#define LOAD_EIGHT(at) OFFSET(at, 0, AX); VMOVDQU (R13)(AX*1), Y4; VMOVDQU Y4, at(DX)
#define REPEAT_32(at) OFFSET(at, 0, AX); REPEAT(0, at)
#define GATHER_32(at) GATHER(VPBROADCASTD, at); VMOVDQU Y4, at(DX)
ROUTINE(const_Load32, load32); ADMIT(2); WHOLE; ADJACENT(LOAD_EIGHT); SAME(REPEAT_32); GROUPS(GATHER_32); LANES(LOAD(MOVL, 0))

// PAIRS loads the values of four lanes: two neighbours, and those four lanes on.
#define PAIR(at, lane, place, to) OFFSET(at, lane, AX); VPBROADCASTQ (R13)(AX*1), Y6; VPBLENDD $(3<<(2*place)), Y6, to, to
#define PAIRS(at, lane, to) \
	OFFSET(at, lane, AX); VPBROADCASTQ (R13)(AX*1), to; PAIR(at, (lane+1), 1, to); PAIR(at, (lane+4), 2, to); PAIR(at, (lane+5), 3, to)
#define GATHER_64(at) \
	PAIRS(at, 0, Y4); PAIRS(at, 2, Y5); VSHUFPS $0x88, Y5, Y4, Y6; VSHUFPS $0xdd, Y5, Y4, Y7; VMOVDQU Y6, at(DX); VMOVDQU Y7, (128+at)(DX)
#define LOAD_64 LOAD(MOVL, 0); LOAD(MOVL, 1)
ROUTINE(const_Load64, load64); ADMIT(3); WHOLE; GROUPS(GATHER_64); LANES(LOAD_64)

// TRANSPOSE turns the 4×4 words in each half of Y4 to Y7.
#define TRANSPOSE \
	VPUNPCKLDQ Y5, Y4, Y8; VPUNPCKHDQ Y5, Y4, Y9; VPUNPCKLDQ Y7, Y6, Y10; VPUNPCKHDQ Y7, Y6, Y11; \
	VPUNPCKLQDQ Y10, Y8, Y4; VPUNPCKHQDQ Y10, Y8, Y5; VPUNPCKLQDQ Y11, Y9, Y6; VPUNPCKHQDQ Y11, Y9, Y7
#define QUADS(at, lane, half, to) OFFSET(at, lane, AX); OFFSET(at, (lane+4), BX); VMOVDQU (R13)(AX*1), half; VINSERTI128 $1, (R13)(BX*1), to, to
#define GATHER_128(at) \
	QUADS(at, 0, X4, Y4); QUADS(at, 1, X5, Y5); QUADS(at, 2, X6, Y6); QUADS(at, 3, X7, Y7); TRANSPOSE; \
	VMOVDQU Y4, at(DX); VMOVDQU Y5, (128+at)(DX); VMOVDQU Y6, (256+at)(DX); VMOVDQU Y7, (384+at)(DX)
#define REPEAT_128(at) REPEAT_32(at); REPEAT(1, at); REPEAT(2, at); REPEAT(3, at)
#define LOAD_128 LOAD_64; LOAD(MOVL, 2); LOAD(MOVL, 3)
ROUTINE(const_Load128, load128); ADMIT(4); WHOLE; SAME(REPEAT_128); GROUPS(GATHER_128); LANES(LOAD_128)

// Stores go in the order of the lanes, so that the last one to an address wins. FOUR makes those of four lanes. All its
// loads come first, since a load may have to wait for the addresses of the stores before it.
#define TWO(narrow, offsets, values) \
	MOVL offsets, R11; SHRQ $32, offsets; narrow values, (R13)(R11*1); SHRQ $32, values; narrow values, (R13)(offsets*1)
#define FOUR(narrow, at) \
	MOVQ (Machine_offsets+at)(DI), AX; MOVQ (Machine_offsets+at+8)(DI), BX; MOVQ (at)(DX), CX; MOVQ (at+8)(DX), R12; \
	TWO(narrow, AX, CX); TWO(narrow, BX, R12)

#define SCATTER_8(at) FOUR(MOVB, at); FOUR(MOVB, at+16)
ROUTINE(const_Store8, store8); ADMIT(0); WHOLE; GROUPS(SCATTER_8); LANES(STORE(MOVB, 0))

#define SCATTER_16(at) FOUR(MOVW, at); FOUR(MOVW, at+16)
ROUTINE(const_Store16, store16); ADMIT(1); WHOLE; GROUPS(SCATTER_16); LANES(STORE(MOVW, 0))

#define STORE_EIGHT(at) OFFSET(at, 0, AX); VMOVDQU at(DX), Y4; VMOVDQU Y4, (R13)(AX*1)
#define SCATTER_32(at) FOUR(MOVL, at); FOUR(MOVL, at+16)
ROUTINE(const_Store32, store32); ADMIT(2); WHOLE; ADJACENT(STORE_EIGHT); GROUPS(SCATTER_32); LANES(STORE(MOVL, 0))

#define OFFSETS(at, lane) OFFSET(at, lane, AX); OFFSET(at, (lane+1), BX); OFFSET(at, (lane+2), CX); OFFSET(at, (lane+3), R11)
#define FOUR_PAIRS(at) \
	OFFSETS(at, 0); VMOVDQU (at)(DX), X4; VPUNPCKHDQ (128+at)(DX), X4, X5; VPUNPCKLDQ (128+at)(DX), X4, X4; \
	VMOVQ X4, (R13)(AX*1); VMOVHPS X4, (R13)(BX*1); VMOVQ X5, (R13)(CX*1); VMOVHPS X5, (R13)(R11*1)
#define SCATTER_64(at) FOUR_PAIRS(at); FOUR_PAIRS(at+16)
#define STORE_64 STORE(MOVL, 0); STORE(MOVL, 1)
ROUTINE(const_Store64, store64); ADMIT(3); WHOLE; GROUPS(SCATTER_64); LANES(STORE_64)

#define SCATTER_128(at) \
	VMOVDQU at(DX), Y4; VMOVDQU (128+at)(DX), Y5; VMOVDQU (256+at)(DX), Y6; VMOVDQU (384+at)(DX), Y7; TRANSPOSE; \
	OFFSETS(at, 0); VMOVDQU X4, (R13)(AX*1); VMOVDQU X5, (R13)(BX*1); VMOVDQU X6, (R13)(CX*1); VMOVDQU X7, (R13)(R11*1); \
	OFFSETS(at, 4); VEXTRACTI128 $1, Y4, (R13)(AX*1); VEXTRACTI128 $1, Y5, (R13)(BX*1); \
	VEXTRACTI128 $1, Y6, (R13)(CX*1); VEXTRACTI128 $1, Y7, (R13)(R11*1)
#define STORE_128 STORE_64; STORE(MOVL, 2); STORE(MOVL, 3)
ROUTINE(const_Store128, store128); ADMIT(4); WHOLE; GROUPS(SCATTER_128); LANES(STORE_128)

#define MOVE(at)
ROUTINE(const_Move, move); UNARY(MOVE)

#define FLUSH(at) VPAND Y14, Y0, Y1; VPSRLD $23, Y1, Y1; VPSIGND Y1, Y14, Y1; VPOR Y13, Y1, Y1; VPAND Y1, Y0, Y0
ROUTINE(const_Flush, flush); UNARY(FLUSH)

#define INT_TO_FLOAT(at) VCVTDQ2PS Y0, Y0
ROUTINE(const_IntToFloat, intToFloat); UNARY(INT_TO_FLOAT)

// The conversion gives 0x80000000 for all that it cannot hold. Y3 is 2^31.
#define FLOAT_TO_INT(at) VCMPPS $13, Y3, Y0, Y1; VCMPPS $7, Y0, Y0, Y2; VCVTTPS2DQ Y0, Y0; VPXOR Y1, Y0, Y0; VPAND Y2, Y0, Y0
ROUTINE(const_FloatToInt, floatToInt); VCVTDQ2PS Y14, Y3; UNARY(FLOAT_TO_INT)

#define ROUND_EVEN(at) VROUNDPS $8, Y0, Y0; ONE_NAN
ROUTINE(const_RoundEven, roundEven); UNARY(ROUND_EVEN)

#define ROUND_DOWN(at) VROUNDPS $9, Y0, Y0; ONE_NAN
ROUTINE(const_RoundDown, roundDown); UNARY(ROUND_DOWN)

#define ROUND_UP(at) VROUNDPS $10, Y0, Y0; ONE_NAN
ROUTINE(const_RoundUp, roundUp); UNARY(ROUND_UP)

#define ROUND_ZERO(at) VROUNDPS $11, Y0, Y0; ONE_NAN
ROUTINE(const_RoundZero, roundZero); UNARY(ROUND_ZERO)

// LOOK_UP gives the entry in Y3 for each low nibble in Y0, and that in Y4 for each high nibble in Y1.
#define TABLE(n, to) VBROADCASTI128 tables<>+(16*n)(SB), to
#define LOOK_UP VPSRLD $4, Y0, Y1; VPAND Y5, Y0, Y0; VPAND Y5, Y1, Y1; VPSHUFB Y0, Y3, Y0; VPSHUFB Y1, Y4, Y1
#define WORDS(value, half, to) MOVL $value, R11; VMOVD R11, half; VPBROADCASTD half, to

#define COUNT_ONES(at) LOOK_UP; VPADDB Y1, Y0, Y0; VPMULLD Y6, Y0, Y0; VPSRLD $24, Y0, Y0
ROUTINE(const_CountOnes, countOnes); TABLE(0, Y3); TABLE(0, Y4); WORDS(0x0f0f0f0f, X5, Y5); WORDS(0x01010101, X6, Y6); UNARY(COUNT_ONES)

// It reads the exponent of A as a float. The bit eight below the highest is cleared first, so that nothing rounds up.
#define LEADING_ZEROS(at) \
	VPSRLD $8, Y0, Y1; VPANDN Y0, Y1, Y0; VCVTDQ2PS Y0, Y0; VPSRLD $23, Y0, Y0; VPSUBUSW Y0, Y3, Y0; VPMINUD Y4, Y0, Y0
ROUTINE(const_LeadingZeros, leadingZeros); WORDS(158, X3, Y3); WORDS(32, X4, Y4); UNARY(LEADING_ZEROS)

#define REVERSE(at) LOOK_UP; VPOR Y1, Y0, Y0; VPSHUFB Y6, Y0, Y0
ROUTINE(const_Reverse, reverse); TABLE(1, Y4); VPSLLD $4, Y4, Y3; WORDS(0x0f0f0f0f, X5, Y5); TABLE(2, Y6); UNARY(REVERSE)

#define ADD(at) VPADDD at(BX), Y0, Y0
ROUTINE(const_Add, add); BINARY(ADD)

#define SUB(at) VPSUBD at(BX), Y0, Y0
ROUTINE(const_Sub, sub); BINARY(SUB)

#define MUL(at) VPMULLD at(BX), Y0, Y0
ROUTINE(const_Mul, mul); BINARY(MUL)

#define AND(at) VPAND at(BX), Y0, Y0
ROUTINE(const_And, and); BINARY(AND)

#define AND_NOT(at) VMOVDQU at(BX), Y1; VPANDN Y0, Y1, Y0
ROUTINE(const_AndNot, andNot); BINARY(AND_NOT)

#define OR(at) VPOR at(BX), Y0, Y0
ROUTINE(const_Or, or); BINARY(OR)

#define XOR(at) VPXOR at(BX), Y0, Y0
ROUTINE(const_Xor, xor); BINARY(XOR)

#define SHIFT_LEFT(at) VPSLLVD at(BX), Y0, Y0
ROUTINE(const_ShiftLeft, shiftLeft); BINARY(SHIFT_LEFT)

#define SHIFT_RIGHT(at) VPSRLVD at(BX), Y0, Y0
ROUTINE(const_ShiftRight, shiftRight); BINARY(SHIFT_RIGHT)

#define SHIFT_SIGNED(at) VPSRAVD at(BX), Y0, Y0
ROUTINE(const_ShiftSigned, shiftSigned); BINARY(SHIFT_SIGNED)

#define EQUAL(at) VPCMPEQD at(BX), Y0, Y0
ROUTINE(const_Equal, equal); BINARY(EQUAL)

#define LESS_U(at) VPXOR Y13, Y0, Y0; VPXOR at(BX), Y13, Y1; VPCMPGTD Y0, Y1, Y0
ROUTINE(const_LessU, lessU); BINARY(LESS_U)

#define LESS_S(at) VMOVDQU at(BX), Y1; VPCMPGTD Y0, Y1, Y0
ROUTINE(const_LessS, lessS); BINARY(LESS_S)

#define NOT_EQUAL(at) EQUAL(at); VPXOR Y3, Y0, Y0
ROUTINE(const_NotEqual, notEqual); VPCMPEQD Y3, Y3, Y3; BINARY(NOT_EQUAL)

#define NOT_LESS_U(at) VPMAXUD at(BX), Y0, Y1; VPCMPEQD Y1, Y0, Y0
ROUTINE(const_NotLessU, notLessU); BINARY(NOT_LESS_U)

#define NOT_LESS_S(at) VPMAXSD at(BX), Y0, Y1; VPCMPEQD Y1, Y0, Y0
ROUTINE(const_NotLessS, notLessS); BINARY(NOT_LESS_S)

#define MIN_U(at) VPMINUD at(BX), Y0, Y0
ROUTINE(const_MinU, minU); BINARY(MIN_U)

#define MIN_S(at) VPMINSD at(BX), Y0, Y0
ROUTINE(const_MinS, minS); BINARY(MIN_S)

#define MAX_U(at) VPMAXUD at(BX), Y0, Y0
ROUTINE(const_MaxU, maxU); BINARY(MAX_U)

#define MAX_S(at) VPMAXSD at(BX), Y0, Y0
ROUTINE(const_MaxS, maxS); BINARY(MAX_S)

#define F_ADD(at) VADDPS at(BX), Y0, Y0; ONE_NAN
ROUTINE(const_FAdd, fAdd); BINARY(F_ADD)

#define F_MUL(at) VMULPS at(BX), Y0, Y0; ONE_NAN
ROUTINE(const_FMul, fMul); BINARY(F_MUL)

#define F_DIV(at) VDIVPS at(BX), Y0, Y0; ONE_NAN
ROUTINE(const_FDiv, fDiv); BINARY(F_DIV)

// Each NaN is replaced by the other operand. Picking in both orders and merging the results settles the sign of zero.
#define EXTREME(pick, merge, at) \
	VMOVDQU at(BX), Y2; VCMPPS $3, Y0, Y0, Y1; VBLENDVPS Y1, Y2, Y0, Y0; VCMPPS $3, Y2, Y2, Y1; VBLENDVPS Y1, Y0, Y2, Y2; \
	pick Y2, Y0, Y1; pick Y0, Y2, Y0; merge Y1, Y0, Y0; ONE_NAN
#define F_MIN(at) EXTREME(VMINPS, VPOR, at)
ROUTINE(const_FMin, fMin); BINARY(F_MIN)

#define F_MAX(at) EXTREME(VMAXPS, VPAND, at)
ROUTINE(const_FMax, fMax); BINARY(F_MAX)

#define F_EQUAL(at) VCMPPS $0, at(BX), Y0, Y0
ROUTINE(const_FEqual, fEqual); BINARY(F_EQUAL)

#define F_LESS(at) VCMPPS $1, at(BX), Y0, Y0
ROUTINE(const_FLess, fLess); BINARY(F_LESS)

#define F_LESS_EQUAL(at) VCMPPS $2, at(BX), Y0, Y0
ROUTINE(const_FLessEqual, fLessEqual); BINARY(F_LESS_EQUAL)

#define ADD3(at) ADD(at); VPADDD at(CX), Y0, Y0
ROUTINE(const_Add3, add3); TERNARY(ADD3)

#define ADD_SUB(at) ADD(at); VPSUBD at(CX), Y0, Y0
ROUTINE(const_AddSub, addSub); TERNARY(ADD_SUB)

#define MUL_ADD(at) MUL(at); VPADDD at(CX), Y0, Y0
ROUTINE(const_MulAdd, mulAdd); TERNARY(MUL_ADD)

// The wide multiplications take the even lanes, so the odd ones are moved there for a second. Y4 is zero.
#define MUL_HIGH(wide, at) \
	VPSRLQ $32, Y0, Y1; VMOVSHDUP at(BX), Y2; wide Y2, Y1, Y1; wide at(BX), Y0, Y0; \
	VMOVDQU at(CX), Y2; VPSRLQ $32, Y2, Y3; VPBLENDD $0xaa, Y4, Y2, Y2; VPADDQ Y3, Y1, Y1; VPADDQ Y2, Y0, Y0; \
	VPSRLQ $32, Y0, Y0; VPBLENDD $0xaa, Y1, Y0, Y0
#define MUL_HIGH_U(at) MUL_HIGH(VPMULUDQ, at)
ROUTINE(const_MulHighU, mulHighU); VPXOR Y4, Y4, Y4; TERNARY(MUL_HIGH_U)

#define MUL_HIGH_S(at) MUL_HIGH(VPMULDQ, at)
ROUTINE(const_MulHighS, mulHighS); VPXOR Y4, Y4, Y4; TERNARY(MUL_HIGH_S)

#define SELECT(at) VMOVDQU at(BX), Y1; VPXOR Y1, Y0, Y0; VPAND at(CX), Y0, Y0; VPXOR Y1, Y0, Y0
ROUTINE(const_Select, select); TERNARY(SELECT)

// Products of matrices are long runs of this one, on rows of the frame and with no NaN. That case has a loop of its own.
#define F_MUL_ADD(at) VMOVDQU at(CX), Y1; VFMADD132PS at(BX), Y1, Y0; ONE_NAN
#define FUSED(at, to) VMOVDQU at(R8)(CX*1), to; VMOVDQU at(R8)(AX*1), Y4; VFMADD231PS at(R8)(BX*1), Y4, to
ROUTINE(const_FMulAdd, fMulAdd)
again:
	MOVL Op_A(SI), AX; MOVL Op_B(SI), BX; MOVL Op_C(SI), CX; MOVL Op_D(SI), DX
	MOVL AX, R11; ORL BX, R11; ORL CX, R11; JMI general
	FUSED(0, Y0); FUSED(32, Y1); FUSED(64, Y2); FUSED(96, Y3)
	VCMPPS $3, Y1, Y0, Y4; VCMPPS $3, Y3, Y2, Y5; VORPS Y5, Y4, Y4; VTESTPS Y4, Y4; JNE general
	VMOVDQU Y0, (R8)(DX*1); VMOVDQU Y1, 32(R8)(DX*1); VMOVDQU Y2, 64(R8)(DX*1); VMOVDQU Y3, 96(R8)(DX*1)
	ADDQ $Op__size, SI; CMPL Op_Code(SI), $const_FMulAdd; JEQ again
	DISPATCH

general:
	TERNARY(F_MUL_ADD)

// Each quarter of A, in Y4 to Y7, offers a value. Bits 3 and 4 of B, moved to the sign, choose among them.
#define PERMUTE(at) \
	VMOVDQU at(BX), Y8; VPERMD Y4, Y8, Y0; VPERMD Y5, Y8, Y1; VPERMD Y6, Y8, Y2; VPERMD Y7, Y8, Y3; \
	VPSLLD $28, Y8, Y9; VBLENDVPS Y9, Y1, Y0, Y0; VBLENDVPS Y9, Y3, Y2, Y2; VPSLLD $27, Y8, Y9; VBLENDVPS Y9, Y2, Y0, Y0; VMOVDQU Y0, at(DX)
ROUTINE(const_Permute, permute)
	SOURCE(Op_A, AX); SOURCE(Op_B, BX); DESTINATION
	VMOVDQU (AX), Y4; VMOVDQU 32(AX), Y5; VMOVDQU 64(AX), Y6; VMOVDQU 96(AX), Y7
	GROUPS(PERMUTE)

ROUTINE(const_Ballot, ballot)
	SOURCE(Op_A, CX); DESTINATION; BITS(CX)
	ANDL Machine_Active(DI), AX; VMOVD AX, X0; VPBROADCASTD X0, Y0
	FILL(Y0, DX)
	NEXT

// For doubles, the rows of the high words of A, B, C and D are in R12, R13, R14 and R15. JOIN makes eight doubles in two
// registers, in an order that SEPARATE undoes. A body turns four of A into four of D, given the same four of B and C.
#define UPPER(field, r) SOURCE((Op__size+field), r)
#define JOIN(low, high, at, first, second) VMOVDQU at(low), first; VPUNPCKHDQ at(high), first, second; VPUNPCKLDQ at(high), first, first
#define SEPARATE(at) VSHUFPS $0x88, Y1, Y0, Y2; VSHUFPS $0xdd, Y1, Y0, Y3; VMOVDQU Y2, at(DX); VMOVDQU Y3, at(R15)
#define JOIN_A(at) JOIN(AX, R12, at, Y0, Y1)
#define JOIN_AB(at) JOIN_A(at); JOIN(BX, R13, at, Y2, Y3)
#define JOIN_ABC(at) JOIN_AB(at); JOIN(CX, R14, at, Y4, Y5)
#define EIGHT_DOUBLES(join, body, at) join(at); body(Y0, Y2, Y4); body(Y1, Y3, Y5); SEPARATE(at)
#define DOUBLES(join, body) \
	SOURCE(Op_A, AX); UPPER(Op_A, R12); DESTINATION; MOVL (Op__size+Op_D)(SI), R15; ADDQ R8, R15; VPCMPEQD Y7, Y7, Y7; VPSLLQ $51, Y7, Y7; \
	EIGHT_DOUBLES(join, body, 0); EIGHT_DOUBLES(join, body, 32); EIGHT_DOUBLES(join, body, 64); EIGHT_DOUBLES(join, body, 96); \
	ADDQ $Op__size, SI; NEXT
#define TWO_DOUBLES(join, body) SOURCE(Op_B, BX); UPPER(Op_B, R13); DOUBLES(join, body)
#define ONE_DOUBLE_NAN(a) VCMPPD $3, a, a, Y6; VBLENDVPD Y6, Y7, a, a

#define D_ROUND_EVEN(a, b, c) VROUNDPD $8, a, a; ONE_DOUBLE_NAN(a)
ROUTINE(const_DRoundEven, dRoundEven); DOUBLES(JOIN_A, D_ROUND_EVEN)

#define D_ROUND_DOWN(a, b, c) VROUNDPD $9, a, a; ONE_DOUBLE_NAN(a)
ROUTINE(const_DRoundDown, dRoundDown); DOUBLES(JOIN_A, D_ROUND_DOWN)

#define D_ROUND_UP(a, b, c) VROUNDPD $10, a, a; ONE_DOUBLE_NAN(a)
ROUTINE(const_DRoundUp, dRoundUp); DOUBLES(JOIN_A, D_ROUND_UP)

#define D_ROUND_ZERO(a, b, c) VROUNDPD $11, a, a; ONE_DOUBLE_NAN(a)
ROUTINE(const_DRoundZero, dRoundZero); DOUBLES(JOIN_A, D_ROUND_ZERO)

#define D_ADD(a, b, c) VADDPD b, a, a; ONE_DOUBLE_NAN(a)
ROUTINE(const_DAdd, dAdd); TWO_DOUBLES(JOIN_AB, D_ADD)

#define D_MUL(a, b, c) VMULPD b, a, a; ONE_DOUBLE_NAN(a)
ROUTINE(const_DMul, dMul); TWO_DOUBLES(JOIN_AB, D_MUL)

#define D_DIV(a, b, c) VDIVPD b, a, a; ONE_DOUBLE_NAN(a)
ROUTINE(const_DDiv, dDiv); TWO_DOUBLES(JOIN_AB, D_DIV)

#define D_EQUAL(a, b, c) VCMPPD $0, b, a, a
ROUTINE(const_DEqual, dEqual); TWO_DOUBLES(JOIN_AB, D_EQUAL)

#define D_LESS(a, b, c) VCMPPD $1, b, a, a
ROUTINE(const_DLess, dLess); TWO_DOUBLES(JOIN_AB, D_LESS)

#define D_LESS_EQUAL(a, b, c) VCMPPD $2, b, a, a
ROUTINE(const_DLessEqual, dLessEqual); TWO_DOUBLES(JOIN_AB, D_LESS_EQUAL)

#define D_MUL_ADD(a, b, c) VFMADD213PD c, b, a; ONE_DOUBLE_NAN(a)
ROUTINE(const_DMulAdd, dMulAdd); SOURCE(Op_C, CX); UPPER(Op_C, R14); TWO_DOUBLES(JOIN_ABC, D_MUL_ADD)

GLOBL routines<>(SB), RODATA|NOPTR, $(8*const_codes)

// The numbers 0 to 7.
#define COUNT(n) DATA counting<>+(4*n)(SB)/8, $((n+1)<<32|n)
COUNT(0); COUNT(2); COUNT(4); COUNT(6)
GLOBL counting<>(SB), RODATA|NOPTR, $32

DATA unshuffle<>+0(SB)/8, $(4<<32|0)
DATA unshuffle<>+8(SB)/8, $(5<<32|1)
DATA unshuffle<>+16(SB)/8, $(6<<32|2)
DATA unshuffle<>+24(SB)/8, $(7<<32|3)
GLOBL unshuffle<>(SB), RODATA|NOPTR, $32

// For each nibble its count of ones, and its reverse. Then the order of bytes that reverses each word.
DATA tables<>+0(SB)/8, $0x0302020102010100
DATA tables<>+8(SB)/8, $0x0403030203020201
DATA tables<>+16(SB)/8, $0x0e060a020c040800
DATA tables<>+24(SB)/8, $0x0f070b030d050901
DATA tables<>+32(SB)/8, $0x0405060700010203
DATA tables<>+40(SB)/8, $0x0c0d0e0f08090a0b
GLOBL tables<>(SB), RODATA|NOPTR, $48
