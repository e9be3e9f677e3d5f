// The NEON executor. Each operation is a frameless routine that ends by jumping to the next one's.
// The routines stand in the order of their codes, because the assembler fills a table only from its start.
//
//	R0  the Machine     R2  the frame                 R5, R6, R7  rows A, B, C     V0 to V7    A, then D
//	R1  the current Op  R3  the end of the constants  R8          row D            V8 to V15   B
//	R4  the routines    V30 0x7fffffff                V31         32               V16 to V23  C

#include "go_asm.h"
#include "textflag.h"

// Go's assembler lacks most vector instructions, so they are encoded here: d = op(n, m), on four words.
#define THREE(op, d, n, m) WORD $(op | (m)<<16 | (n)<<5 | (d))
#define TWO(op, d, n) THREE(op, d, n, 0)

#define A_ADD    0x4ea08400
#define A_SUB    0x6ea08400
#define A_MUL    0x4ea09c00
#define A_UPPER  0x40000000 // makes a widening instruction take the upper two words
#define A_UZP2   0x4e805800
#define A_AND    0x4e201c00
#define A_BIC    0x4e601c00
#define A_ORR    0x4ea01c00
#define A_EOR    0x6e201c00
#define A_BIF    0x6ee01c00 // takes n's bits where m's are clear
#define A_USHL   0x6ea04400
#define A_SSHL   0x4ea04400
#define A_NEG    0x6ea0b800
#define A_CMEQ   0x6ea08c00
#define A_CMTST  0x4ea08c00
#define A_CMHI   0x6ea03400
#define A_CMGT   0x4ea03400
#define A_UMIN   0x6ea06c00
#define A_SMIN   0x4ea06c00
#define A_UMAX   0x6ea06400
#define A_UMAXV  0x6eb0a800
#define A_SMAX   0x4ea06400
#define A_FADD   0x4e20d400
#define A_FMUL   0x6e20dc00
#define A_FDIV   0x6e20fc00
#define A_FMLA   0x4e20cc00
#define A_FMIN   0x4ea0f400
#define A_FMAX   0x4e20f400
#define A_FCMEQ  0x4e20e400
#define A_FCMGT  0x6ea0e400
#define A_FCMGE  0x6e20e400
#define A_SCVTF  0x4e21d800
#define A_FCVTZS 0x4ea1b800
#define A_FRINTN 0x4e218800
#define A_FRINTM 0x4e219800
#define A_FRINTP 0x4ea18800
#define A_FRINTZ 0x4ea19800
#define A_DOUBLE 0x00400000 // makes an instruction on floats act on two doubles
#define A_UMLAL  0x2ea08000
#define A_SMLAL  0x0ea08000
#define A_UXTL   0x2f20a400
#define A_UZP1   0x4e801800
#define A_ZIP1   0x4e803800
#define A_ZIP2   0x4e807800
#define A_CMHS   0x6ea03c00
#define A_CMGE   0x4ea03c00
#define A_NOT    0x6e205800
#define A_CLZ    0x6ea04800
#define A_CNT    0x4e205800 // of each byte, as is RBIT
#define A_RBIT   0x6e605800
#define A_REV32  0x6e200800
#define A_UADDLP 0x6e202800 // of bytes; with 1<<22, of halves

#define ROUTINE(code, name) \
	DATA routines<>+(8*code)(SB)/8, $name<>(SB); \
	TEXT name<>(SB), NOSPLIT|NOFRAME, $0

#define NEXT MOVWU.W Op__size(R1), R9; MOVD (R4)(R9<<3), R9; JMP (R9)

#define SOURCE(field, r) MOVW field(R1), r; CMP $0, r; CSEL LT, R3, R2, R9; ADD R9, r, r
#define DESTINATION MOVWU Op_D(R1), R8; ADD R2, R8, R8

#define LOAD_A SOURCE(Op_A, R5); VLD1.P 64(R5), [V0.S4, V1.S4, V2.S4, V3.S4]; VLD1 (R5), [V4.S4, V5.S4, V6.S4, V7.S4]
#define LOAD_B SOURCE(Op_B, R6); VLD1.P 64(R6), [V8.S4, V9.S4, V10.S4, V11.S4]; VLD1 (R6), [V12.S4, V13.S4, V14.S4, V15.S4]
#define LOAD_C SOURCE(Op_C, R7); VLD1.P 64(R7), [V16.S4, V17.S4, V18.S4, V19.S4]; VLD1 (R7), [V20.S4, V21.S4, V22.S4, V23.S4]
#define STORE_FIRST(to) VST1.P [V0.S4, V1.S4, V2.S4, V3.S4], 64(to); VST1 [V4.S4, V5.S4, V6.S4, V7.S4], (to)

// A body turns four lanes of A, in register i, into four lanes of D. It is given an instruction to do that with.
#define EACH(body, op) body(op, 0); body(op, 1); body(op, 2); body(op, 3); body(op, 4); body(op, 5); body(op, 6); body(op, 7)
#define UNARY(body, op) LOAD_A; DESTINATION; EACH(body, op); STORE_FIRST(R8); NEXT
#define BINARY(body, op) LOAD_B; UNARY(body, op)
#define TERNARY(body, op) LOAD_C; BINARY(body, op)

// func runVector(m *Machine, op *Op) int
TEXT ·runVector(SB), NOSPLIT, $0-24
	MOVD m+0(FP), R0
	MOVD op+8(FP), R1
	MOVD Machine_Frame(R0), R2
	LDP  Machine_Constants(R0), (R3, R9)
	ADD  R9<<7, R3, R3
	MOVD $routines<>(SB), R4
	MOVW $0x7fffffff, R9
	VDUP R9, V30.S4
	MOVW $32, R9
	VDUP R9, V31.S4
	MOVWU Op_Code(R1), R9
	MOVD (R4)(R9<<3), R9
	CALL (R9)
	MOVD op+8(FP), R9
	SUB  R9, R1, R1
	LSR  $5, R1, R1
	MOVD R1, ret+16(FP)
	RET

// BITS gathers the 32 conditions in V16 to V23 into R10. It narrows them to bytes, weighs those and adds them up.
#define BITS \
	VUZP1 V17.H8, V16.H8, V16.H8; VUZP1 V19.H8, V18.H8, V18.H8; VUZP1 V21.H8, V20.H8, V20.H8; VUZP1 V23.H8, V22.H8, V22.H8; \
	VUZP1 V18.B16, V16.B16, V16.B16; VUZP1 V22.B16, V20.B16, V20.B16; \
	MOVD $0x8040201008040201, R10; VDUP R10, V24.D2; VAND V24.B16, V16.B16, V16.B16; VAND V24.B16, V20.B16, V20.B16; \
	VADDP V20.B16, V16.B16, V16.B16; VADDP V16.B16, V16.B16, V16.B16; VADDP V16.B16, V16.B16, V16.B16; VMOV V16.S[0], R10

// CONDITION is BITS for a row in memory.
#define CONDITION(r) VLD1.P 64(r), [V16.S4, V17.S4, V18.S4, V19.S4]; VLD1 (r), [V20.S4, V21.S4, V22.S4, V23.S4]; BITS

// FOLLOW leaves a condition in place of four steps. V25 is start and V26 upper.
#define FOLLOW(op, i) THREE(A_ADD, i+16, i+16, 25); THREE(op, i+16, i+16, i); THREE(op, i+8, i+8, 26); THREE(A_AND, i+16, i+16, i+8)

// func followVector(low, high, steps *Row, start, upper uint32) uint32
TEXT ·followVector(SB), NOSPLIT, $0-36
	MOVD low+0(FP), R5
	MOVD high+8(FP), R6
	MOVD steps+16(FP), R7
	VLD1.P 64(R5), [V0.S4, V1.S4, V2.S4, V3.S4]; VLD1 (R5), [V4.S4, V5.S4, V6.S4, V7.S4]
	VLD1.P 64(R6), [V8.S4, V9.S4, V10.S4, V11.S4]; VLD1 (R6), [V12.S4, V13.S4, V14.S4, V15.S4]
	VLD1.P 64(R7), [V16.S4, V17.S4, V18.S4, V19.S4]; VLD1 (R7), [V20.S4, V21.S4, V22.S4, V23.S4]
	MOVWU start+24(FP), R9
	VDUP R9, V25.S4
	MOVWU upper+28(FP), R9
	VDUP R9, V26.S4
	EACH(FOLLOW, A_CMEQ)
	BITS
	MOVW R10, ret+32(FP)
	RET

#define COPY_FIRST(op, i) THREE(A_ORR, i, 0, 0)

// func fillVector(r *Row, v uint32)
TEXT ·fillVector(SB), NOSPLIT, $0-12
	MOVD r+0(FP), R8
	MOVWU v+8(FP), R9
	VDUP R9, V0.S4
	EACH(COPY_FIRST, 0)
	STORE_FIRST(R8)
	RET

// func lanesVector(r *Row) uint32
TEXT ·lanesVector(SB), NOSPLIT, $0-12
	MOVD r+0(FP), R7
	CONDITION(R7)
	MOVW R10, ret+8(FP)
	RET

#define HIGHEST(op, i) THREE(A_ADD, i, i, 25); THREE(op, 0, 0, i)

// func highestVector(r *Row, offset uint32) uint32
TEXT ·highestVector(SB), NOSPLIT, $0-20
	MOVD r+0(FP), R5
	VLD1.P 64(R5), [V0.S4, V1.S4, V2.S4, V3.S4]; VLD1 (R5), [V4.S4, V5.S4, V6.S4, V7.S4]
	MOVWU offset+8(FP), R9
	VDUP R9, V25.S4
	EACH(HIGHEST, A_UMAX)
	TWO(A_UMAXV, 0, 0)
	VMOV V0.S[0], R10
	MOVW R10, ret+16(FP)
	RET

// func prefetch(address, size uintptr)
TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVD address+0(FP), R0
	MOVD size+8(FP), R1
	PRFM (R0), PSTL1KEEP
	ADD R1, R0; SUB $1, R0
	PRFM (R0), PSTL1KEEP
	RET

// GUARD leaves in R12 the lanes that pass the guard, and goes to done if there are none.
#define GUARD \
	MOVWU Machine_Active(R0), R12; MOVWU Op_C(R1), R9; CBZ R9, guarded; \
	LOAD_C; BITS; MOVWU Op_Flip(R1), R9; EORW R9, R10, R10; ANDW R10, R12, R12; \
guarded: \
	CBZ R12, done

ROUTINE(const_Stop, stop)
	GUARD
	MOVW R12, Machine_Lanes(R0)
	RET

done:
	NEXT

// CHECK turns four addresses into offsets, and says in C's register which are inside the window and aligned.
// V25 is Low, V26 High, V27 Span and V28 the size less one.
#define CHECK(op, i) \
	THREE(A_SUB, i, i, 25); THREE(A_CMEQ, i+8, i+8, 26); THREE(A_CMHI, i+16, 27, i); THREE(A_AND, i+16, i+16, i+8); \
	THREE(A_CMTST, i+8, i, 28); THREE(A_BIC, i+16, i+16, i+8)
#define SPREAD(field, v) MOVWU field(R13), R9; VDUP R9, v.S4

// ADMIT finishes or refuses the operation, or else goes on with the lanes in R12, their offsets in V0 to V7 and at R14,
// the window's bytes in R13 and row D in R8.
#define ADMIT(size) \
	GUARD; \
	MOVWU Op_Window(R1), R13; MOVD $Window__size, R9; MOVD Machine_Windows(R0), R10; MADD R9, R10, R13, R13; \
	MOVWU Window_Span(R13), R15; CBZ R15, refuse; \
	SPREAD(Window_Low, V25); SPREAD(Window_High, V26); SPREAD(Window_Span, V27); MOVW $(size-1), R9; VDUP R9, V28.S4; \
	LOAD_A; LOAD_B; EACH(CHECK, 0); BITS; BICW R10, R12, R10; CBZ R10, admitted; \
refuse: \
	MOVW R12, Machine_Lanes(R0); RET; \
admitted: \
	MOVWU Window_Keep(R13), R9; ANDW R9, R15, R15; MOVW R15, Window_Span(R13); MOVD Window_Bytes(R13), R13; DESTINATION; \
	ADD $Machine_offsets, R0, R14; MOVD R14, R9; STORE_FIRST(R9)

// LANES runs a body for each lane in R12, with its memory at R5 and its part of D at R6, and ends the operation.
#define LANES(body) \
some: \
	RBITW R12, R7; CLZW R7, R7; MOVWU (R14)(R7<<2), R5; ADD R13, R5, R5; ADD R7<<2, R8, R6; body; \
	SUBW $1, R12, R7; ANDW R7, R12, R12; CBNZ R12, some; \
done: \
	NEXT

#define LOAD(widen, word) widen (4*word)(R5), R10; MOVW R10, (128*word)(R6)
#define STORE(narrow, word) MOVWU (128*word)(R6), R10; narrow R10, (4*word)(R5)

// STEPS goes on only if every lane takes part, and the offsets of each group of four are the first one's plus V29.
#define STEP(op, i) TWO(0x4e040400, 8, i); THREE(A_ADD, 8, 8, 29); THREE(A_EOR, 8, 8, i); THREE(A_ORR, 9, 9, 8) // DUP first
#define STEPS(otherwise) \
	CMNW $1, R12; BNE some; THREE(A_EOR, 9, 9, 9); EACH(STEP, 0); VMOV V9.D[0], R9; VMOV V9.D[1], R10; ORR R9, R10, R9; CBNZ R9, otherwise
#define GROUP(body, i) MOVWU (16*i)(R14), R5; ADD R13, R5, R5; body(i)

// ADJACENT runs a body for each group whose words are side by side in memory, and SAME for each that has one address.
#define ADJACENT(body) VMOVQ $0x400000000, $0xc00000008, V29; STEPS(apart); EACH(GROUP, body); NEXT; apart:
#define SAME(body) THREE(A_EOR, 29, 29, 29); STEPS(some); EACH(GROUP, body); NEXT
#define REPEAT(word, i) VLD1R.P 4(R5), [V8.S4]; FMOVQ F8, (128*word+16*i)(R8)

ROUTINE(const_LoadU8, loadU8); ADMIT(1); LANES(LOAD(MOVBU, 0))
ROUTINE(const_LoadS8, loadS8); ADMIT(1); LANES(LOAD(MOVB, 0))
ROUTINE(const_LoadU16, loadU16); ADMIT(2); LANES(LOAD(MOVHU, 0))
ROUTINE(const_LoadS16, loadS16); ADMIT(2); LANES(LOAD(MOVH, 0))

#define LOAD_FOUR(i) FMOVQ (R5), F8; FMOVQ F8, (16*i)(R8)
#define REPEAT_32(i) REPEAT(0, i)
ROUTINE(const_Load32, load32); ADMIT(4); ADJACENT(LOAD_FOUR); SAME(REPEAT_32); LANES(LOAD(MOVWU, 0))

#define LOAD_64 LOAD(MOVWU, 0); LOAD(MOVWU, 1)
#define REPEAT_64(i) REPEAT(0, i); REPEAT(1, i)
ROUTINE(const_Load64, load64); ADMIT(8); SAME(REPEAT_64); LANES(LOAD_64)

#define LOAD_128 LOAD_64; LOAD(MOVWU, 2); LOAD(MOVWU, 3)
#define REPEAT_128(i) REPEAT_64(i); REPEAT(2, i); REPEAT(3, i)
ROUTINE(const_Load128, load128); ADMIT(16); SAME(REPEAT_128); LANES(LOAD_128)

ROUTINE(const_Store8, store8); ADMIT(1); LANES(STORE(MOVB, 0))
ROUTINE(const_Store16, store16); ADMIT(2); LANES(STORE(MOVH, 0))

#define STORE_FOUR(i) FMOVQ (16*i)(R8), F8; FMOVQ F8, (R5)
ROUTINE(const_Store32, store32); ADMIT(4); ADJACENT(STORE_FOUR); LANES(STORE(MOVW, 0))

#define STORE_64 STORE(MOVW, 0); STORE(MOVW, 1)
ROUTINE(const_Store64, store64); ADMIT(8); LANES(STORE_64)

#define STORE_128 STORE_64; STORE(MOVW, 2); STORE(MOVW, 3)
ROUTINE(const_Store128, store128); ADMIT(16); LANES(STORE_128)

#define ONE_NAN(i) THREE(A_FCMEQ, 24, i, i); THREE(A_BIF, i, 30, 24)

#define NOTHING(op, i)
ROUTINE(const_Move, move); UNARY(NOTHING, 0)

// V25 is the exponent's bits.
#define FLUSH(op, i) THREE(A_CMTST, 24, i, 25); THREE(A_BIC, 24, 30, 24); THREE(A_BIC, i, i, 24)
ROUTINE(const_Flush, flush); MOVW $0x7f800000, R9; VDUP R9, V25.S4; UNARY(FLUSH, 0)

#define CONVERT(op, i) TWO(op, i, i)
ROUTINE(const_IntToFloat, intToFloat); UNARY(CONVERT, A_SCVTF)
ROUTINE(const_FloatToInt, floatToInt); UNARY(CONVERT, A_FCVTZS)

#define ROUND(op, i) TWO(op, i, i); ONE_NAN(i)
ROUTINE(const_RoundEven, roundEven); UNARY(ROUND, A_FRINTN)
ROUTINE(const_RoundDown, roundDown); UNARY(ROUND, A_FRINTM)
ROUTINE(const_RoundUp, roundUp); UNARY(ROUND, A_FRINTP)
ROUTINE(const_RoundZero, roundZero); UNARY(ROUND, A_FRINTZ)

#define COUNT_ONES(op, i) TWO(A_CNT, i, i); TWO(op, i, i); TWO(op|1<<22, i, i)
ROUTINE(const_CountOnes, countOnes); UNARY(COUNT_ONES, A_UADDLP)
ROUTINE(const_LeadingZeros, leadingZeros); UNARY(CONVERT, A_CLZ)

#define REVERSE(op, i) TWO(op, i, i); TWO(A_REV32, i, i)
ROUTINE(const_Reverse, reverse); UNARY(REVERSE, A_RBIT)

#define PLAIN(op, i) THREE(op, i, i, i+8)
ROUTINE(const_Add, add); BINARY(PLAIN, A_ADD)
ROUTINE(const_Sub, sub); BINARY(PLAIN, A_SUB)
ROUTINE(const_Mul, mul); BINARY(PLAIN, A_MUL)

ROUTINE(const_And, and); BINARY(PLAIN, A_AND)
ROUTINE(const_AndNot, andNot); BINARY(PLAIN, A_BIC)
ROUTINE(const_Or, or); BINARY(PLAIN, A_ORR)
ROUTINE(const_Xor, xor); BINARY(PLAIN, A_EOR)

// The shifts read only the count's low byte, and go right if it is negative.
#define LEFT(op, i) THREE(A_UMIN, i+8, i+8, 31); PLAIN(op, i)
#define RIGHT(op, i) THREE(A_UMIN, i+8, i+8, 31); TWO(A_NEG, i+8, i+8); PLAIN(op, i)
ROUTINE(const_ShiftLeft, shiftLeft); BINARY(LEFT, A_USHL)
ROUTINE(const_ShiftRight, shiftRight); BINARY(RIGHT, A_USHL)
ROUTINE(const_ShiftSigned, shiftSigned); BINARY(RIGHT, A_SSHL)

#define SWAPPED(op, i) THREE(op, i, i+8, i)
ROUTINE(const_Equal, equal); BINARY(PLAIN, A_CMEQ)
ROUTINE(const_LessU, lessU); BINARY(SWAPPED, A_CMHI)
ROUTINE(const_LessS, lessS); BINARY(SWAPPED, A_CMGT)

#define INVERTED(op, i) PLAIN(op, i); TWO(A_NOT, i, i)
ROUTINE(const_NotEqual, notEqual); BINARY(INVERTED, A_CMEQ)
ROUTINE(const_NotLessU, notLessU); BINARY(PLAIN, A_CMHS)
ROUTINE(const_NotLessS, notLessS); BINARY(PLAIN, A_CMGE)
ROUTINE(const_MinU, minU); BINARY(PLAIN, A_UMIN)
ROUTINE(const_MinS, minS); BINARY(PLAIN, A_SMIN)
ROUTINE(const_MaxU, maxU); BINARY(PLAIN, A_UMAX)
ROUTINE(const_MaxS, maxS); BINARY(PLAIN, A_SMAX)

#define FLOAT(op, i) PLAIN(op, i); ONE_NAN(i)
ROUTINE(const_FAdd, fAdd); BINARY(FLOAT, A_FADD)
ROUTINE(const_FMul, fMul); BINARY(FLOAT, A_FMUL)
ROUTINE(const_FDiv, fDiv); BINARY(FLOAT, A_FDIV)

// Each NaN is replaced by the other operand.
#define EXTREME(op, i) \
	THREE(A_FCMEQ, 24, i, i); THREE(A_BIF, i, i+8, 24); THREE(A_FCMEQ, 24, i+8, i+8); THREE(A_BIF, i+8, i, 24); FLOAT(op, i)
ROUTINE(const_FMin, fMin); BINARY(EXTREME, A_FMIN)
ROUTINE(const_FMax, fMax); BINARY(EXTREME, A_FMAX)

ROUTINE(const_FEqual, fEqual); BINARY(PLAIN, A_FCMEQ)
ROUTINE(const_FLess, fLess); BINARY(SWAPPED, A_FCMGT)
ROUTINE(const_FLessEqual, fLessEqual); BINARY(SWAPPED, A_FCMGE)

#define ADD_THEN(op, i) PLAIN(A_ADD, i); THREE(op, i, i, i+16)
ROUTINE(const_Add3, add3); TERNARY(ADD_THEN, A_ADD)
ROUTINE(const_AddSub, addSub); TERNARY(ADD_THEN, A_SUB)

#define MUL_THEN(op, i) PLAIN(A_MUL, i); THREE(op, i, i, i+16)
ROUTINE(const_MulAdd, mulAdd); TERNARY(MUL_THEN, A_ADD)

#define HIGH(op, i) \
	TWO(A_UXTL, 24, i+16); TWO(A_UXTL|A_UPPER, 25, i+16); THREE(op, 24, i, i+8); THREE(op|A_UPPER, 25, i, i+8); THREE(A_UZP2, i, 24, 25)
ROUTINE(const_MulHighU, mulHighU); TERNARY(HIGH, A_UMLAL)
ROUTINE(const_MulHighS, mulHighS); TERNARY(HIGH, A_SMLAL)

#define SELECT(op, i) THREE(op, i, i+8, i+16)
ROUTINE(const_Select, select); TERNARY(SELECT, A_BIF)

#define FUSED(op, i) THREE(op, i+16, i, i+8); THREE(A_ORR, i, i+16, i+16); ONE_NAN(i)
ROUTINE(const_FMulAdd, fMulAdd); TERNARY(FUSED, A_FMLA)

// A's bytes are two tables of 64. Each word of B becomes the numbers of four bytes, of which one table has all or none.
#define PERMUTE(op, i) \
	THREE(A_AND, i+8, i+8, 25); THREE(A_MUL, i+8, i+8, 26); THREE(A_ADD, i+8, i+8, 27); THREE(op, i+16, 0, i+8); \
	THREE(A_EOR, i+8, i+8, 28); THREE(op|1<<12, i+16, 4, i+8)
#define FROM_C(op, i) THREE(A_ORR, i, i+16, i+16)
#define WORDS(value, v) MOVW $value, R9; VDUP R9, v.S4
ROUTINE(const_Permute, permute)
	LOAD_A; LOAD_B; DESTINATION
	WORDS(31, V25); WORDS(0x04040404, V26); WORDS(0x03020100, V27); WORDS(0x40404040, V28)
	EACH(PERMUTE, 0x4e006000) // TBL of four registers, and then TBX
	EACH(FROM_C, 0); STORE_FIRST(R8); NEXT

ROUTINE(const_Ballot, ballot)
	SOURCE(Op_A, R7); DESTINATION; CONDITION(R7)
	MOVWU Machine_Active(R0), R9; ANDW R9, R10, R10; VDUP R10, V0.S4
	EACH(COPY_FIRST, 0); STORE_FIRST(R8); NEXT

// For doubles, the rows of the high words of A, B, C and D are in R12 to R15. Each round joins four lanes of A in V0 and
// V1, of B in V8 and V9, and of C in V16 and V17. V29 is the NaN.
#define UPPER(field, r) SOURCE((Op__size+field), r)
#define JOIN(low, high, i) FMOVQ.P 16(low), F24; FMOVQ.P 16(high), F25; THREE(A_ZIP1, i, 24, 25); THREE(A_ZIP2, i+1, 24, 25)
#define DOUBLES(body, op) \
	SOURCE(Op_A, R5); SOURCE(Op_B, R6); SOURCE(Op_C, R7); UPPER(Op_A, R12); UPPER(Op_B, R13); UPPER(Op_C, R14); DESTINATION; \
	MOVWU (Op__size+Op_D)(R1), R15; ADD R2, R15, R15; MOVD $-0x8000000000000, R9; VDUP R9, V29.D2; MOVD $8, R10; \
four: \
	JOIN(R5, R12, 0); JOIN(R6, R13, 8); JOIN(R7, R14, 16); body(op|A_DOUBLE, 0); body(op|A_DOUBLE, 1); \
	THREE(A_UZP1, 24, 0, 1); THREE(A_UZP2, 25, 0, 1); FMOVQ.P F24, 16(R8); FMOVQ.P F25, 16(R15); SUB $1, R10; CBNZ R10, four; \
	ADD $Op__size, R1; NEXT
#define ONE_DOUBLE_NAN(i) THREE(A_FCMEQ|A_DOUBLE, 24, i, i); THREE(A_BIF, i, 29, 24)

#define D_ROUND(op, i) TWO(op, i, i); ONE_DOUBLE_NAN(i)
ROUTINE(const_DRoundEven, dRoundEven); DOUBLES(D_ROUND, A_FRINTN)
ROUTINE(const_DRoundDown, dRoundDown); DOUBLES(D_ROUND, A_FRINTM)
ROUTINE(const_DRoundUp, dRoundUp); DOUBLES(D_ROUND, A_FRINTP)
ROUTINE(const_DRoundZero, dRoundZero); DOUBLES(D_ROUND, A_FRINTZ)

#define D_FLOAT(op, i) PLAIN(op, i); ONE_DOUBLE_NAN(i)
ROUTINE(const_DAdd, dAdd); DOUBLES(D_FLOAT, A_FADD)
ROUTINE(const_DMul, dMul); DOUBLES(D_FLOAT, A_FMUL)
ROUTINE(const_DDiv, dDiv); DOUBLES(D_FLOAT, A_FDIV)
ROUTINE(const_DEqual, dEqual); DOUBLES(PLAIN, A_FCMEQ)
ROUTINE(const_DLess, dLess); DOUBLES(SWAPPED, A_FCMGT)
ROUTINE(const_DLessEqual, dLessEqual); DOUBLES(SWAPPED, A_FCMGE)

#define D_FUSED(op, i) THREE(op, i+16, i, i+8); FROM_C(0, i); ONE_DOUBLE_NAN(i)
ROUTINE(const_DMulAdd, dMulAdd); DOUBLES(D_FUSED, A_FMLA)

GLOBL routines<>(SB), RODATA|NOPTR, $(8*const_codes)
