package random

import (
	"fmt"
	"regexp"
	"strings"
)

// scope says what a statement may do where it stands.
type scope struct {
	depth      int    // of further nesting
	mask       string // names the lanes of the warp that are sure to be here; empty if that is not known
	wholeBlock bool   // every thread of the block is here
	inLoop     bool   // break and continue are allowed
}

// diverged is the scope inside a statement that any set of threads may enter.
func (s scope) diverged() scope { return scope{depth: s.depth - 1, inLoop: s.inLoop} }

// Statements, with the placeholders of the expressions. MASK is the scope's mask,
// PLACE one of the thread's Cells, ATOMIC one that is not local, and TOTALS the block's or the grid's Totals.
var (
	memoryForms = []string{
		"PLACE.TYPEs[$u8 % 4] = $T;", "PLACE.TYPEs[$u8 % 4] = $T;", "either = $b ? &PLACE : &PLACE;", "{ Cells copy = PLACE; PLACE = copy; }",
	}
	exchangeForms = []string{
		"u32_0 = atomicExch(&ATOMIC.u32s[1], $u32);", "u64_0 = atomicCAS(&ATOMIC.u64s[0], u64_0, $u64);",
		"i32_1 = atomicMax(&ATOMIC.i32s[$u8 % 4], $i32);", "u64_1 = atomicAdd(&ATOMIC.u64s[0], $u64);",
		"u32_1 = atomicInc(&ATOMIC.u32s[2], $u32);", "u32_0 = atomicCAS(&ATOMIC.u32s[1], u32_0, $u32);", "__threadfence();",
	}
	atomicForms = []string{
		"atomicAdd(&TOTALS.add32, $u32);", "atomicAdd(&TOTALS.add64, $u64);", "atomicMax(&TOTALS.max64, $u64);", "atomicXor(&TOTALS.xor64, $u64);",
		"atomicMin(&TOTALS.min64, $i64);", "atomicAdd(&TOTALS.addDouble, f64($i16));", "atomicAdd(&TOTALS.addFloat, f32($i8));",
		"atomicOr(&TOTALS.or32, $u32 & $u32 & 0x10101010u);", "atomicAnd(&TOTALS.and32, $u32 | ~(1u << $K));", "atomicXor(&TOTALS.xor32, $u32);",
		"atomicMin(&TOTALS.min32, $u32);", "atomicInc(&TOTALS.inc32, 100u);", "atomicDec(&TOTALS.dec32, 77u);",
		"atomicMax(&TOTALS.max32, $i32);", "atomicSub(&TOTALS.sub32, $i32);",
	}
	warpForms = []string{
		"$V = shuffle(MASK, $T, $u32, WIDTH);", "$V = shuffleXor(MASK, $T, $K, WIDTH);", "$V = shuffleUp(MASK, $T, $K % 5, WIDTH);",
		"$V = shuffleDown(MASK, $T, $K % 5, WIDTH);", "u32_0 ^= __ballot_sync(MASK, $b);", "u8_0 += !!__all_sync(MASK, $b);",
		"u8_1 += !!__any_sync(MASK, $b);", "u32_1 += __match_any_sync(MASK, $u32 % 5);", "u32_1 += __match_any_sync(MASK, $u64 & 0x100000001ull);",
		"u32_0 = warpAdd(MASK, $u32);", "u32_1 = warpXor(MASK, $u32);", "i32_0 = warpMin(MASK, $i32);", "u32_0 = warpMax(MASK, $u32);",
		"__syncwarp(MASK);",
	}
	blockForms = []string{
		"u32_0 += __syncthreads_count($b);", "u8_0 += !!__syncthreads_and($b);", "u8_1 += !!__syncthreads_or($b);",
		"{ u32 from = $u32 % threads; __syncthreads(); $V = shared[from].TYPEs[from % 4]; __syncthreads(); }",
	}
	// These are for the full warps of a block, whose last one is half empty.
	matrixForms = []string{
		"product(multiplyBytes, $u64, $u32, $i32)", "product(multiplyNibbles, $u32, $u32, $i32)", "product(multiplyBits, $u32, $u32, $i32)",
		"product(multiplyHalves, varied($u64), varied($u32), $f32)", "product(multiplyHalves, moderate($u64), moderate($u32), tame($i16))",
		"product(multiplyBFloats, varied($u64), varied($u32), $f32)", "product(multiplyBFloats, moderate($u64), moderate($u32), tame($i16))",
		"product(multiplyTF32, moderate($u64), moderate($u32), $f32)", "product(multiplyDoubles, $f64, $f64, $f64)",
		"transposed($u32)", "twoMatrices(shared, $u32 % threads)",
	}
	// Only the last two words of a thread's output come from these, and they are compared with a tolerance.
	mathsForms = []string{
		"sin(X)", "cos(X)", "tan(X / 6)", "atan2(X, X)", "asin(X / 8)", "exp(X)", "exp2(X)", "log(fabs(X) + 1)", "log2(fabs(X) + 1)",
		"tanh(X)", "sinh(X)", "erf(X)", "cbrt(X)", "hypot(X, X)", "pow(fabs(X) + 1, X / 4)", "sin(X * 1048576)",
	}
)

func (g *generator) line(format string, args ...any) { fmt.Fprintf(&g.text, format+"\n", args...) }

func (g *generator) fresh(prefix string) string {
	g.names++
	return fmt.Sprint(prefix, g.names)
}

func (g *generator) statements(s scope, count int) {
	for range count {
		g.statement(s)
	}
}

func (g *generator) body(s scope) { g.statements(s, 1+g.IntN(3)) }

func (g *generator) statement(s scope) {
	switch n := g.IntN(100); {
	case n < 25 && s.depth > 0:
		pick(g, []func(scope){g.branch, g.branch, g.loop, g.loop, g.uniformLoop, g.choice})(s)
	case n < 33 && s.inLoop:
		g.line("if (%s) %s;", g.condition(1), pick(g, []string{"break", "continue"}))
	case n < 36 && !g.inKernel:
		g.line("if (%s) return sum;", g.condition(1))
	case n < 42 && s.mask != "":
		g.simple(s, warpForms, pick(g, []string{"i32", "u32", "u64", "f32", "f64"}))
	case n < 46 && s.wholeBlock:
		g.simple(s, blockForms, pick(g, scalarTypes))
	case n < 50 && g.inKernel:
		g.simple(s, memoryForms, pick(g, scalarTypes))
	case n < 54 && g.inKernel:
		// Without the barrier, nvcc may move a plain load of the same cell past the atomic.
		g.line(`asm volatile("" ::: "memory");`)
		g.simple(s, exchangeForms, "")
		g.line(`asm volatile("" ::: "memory");`)
	case n < 59 && g.inKernel:
		g.simple(s, atomicForms, "")
	case n < 63:
		g.call()
	case n < 71 && s.wholeBlock:
		g.matrix()
	default:
		kind := pick(g, commonTypes)
		v := g.variable(kind)
		g.line("%s = %s; sum = mix(sum, bits(%s));", v, g.expression(kind, 1+g.IntN(3)), v)
	}
}

// retriedInShared matches the targets of atomics that are loops of compare-and-swap. For sm_110,
// ptxas may merge such a loop with one around it, and lose count; see docs/kernels.md.
var retriedInShared = regexp.MustCompile(`&blockTotals\.(\w+64|addDouble|addFloat)`)

func (g *generator) simple(s scope, forms []string, kind string) {
	text := strings.NewReplacer("MASK", s.mask, "TYPE", kind, "WIDTH", pick(g, []string{"32", "32", "16", "4"}),
		"TOTALS", pick(g, []string{"blockTotals", "gridTotals[0]"}), "ATOMIC", pick(g, []string{"shared[THREAD]", "global[0]", "(THREAD % 2 ? shared + THREAD : global)[0]"}),
	).Replace(pick(g, forms))
	if s.inLoop {
		text = retriedInShared.ReplaceAllString(text, "&gridTotals[0].$1")
	}
	for strings.Contains(text, "PLACE") {
		text = strings.Replace(text, "PLACE", pick(g, places), 1)
	}
	g.line("%s", g.expand(text, kind, 1))
}

// matrix has barriers around it, because it may read other threads' cells.
func (g *generator) matrix() {
	g.line("__syncthreads(); if (THREAD < 64) sum = mix(sum, %s); __syncthreads();", g.expand(pick(g, matrixForms), "", 1))
}

func (g *generator) call() {
	if len(g.helpers) == 0 || g.IntN(3) == 0 {
		g.line("%s", g.expand("sum += indirect[$u8 % 4]($u32);", "", 1))
		return
	}
	g.line("%s", g.expand("sum += "+pick(g, g.helpers)+"($u8 % 4, $u64, $f32, $f64);", "", 1))
}

// branch keeps track of the lanes on each side where it can, so that they can go on working together.
func (g *generator) branch(s scope) {
	taken, other := s.diverged(), s.diverged()
	condition := g.fresh("c")
	g.line("{ bool %s = %s;", condition, g.condition(2))
	if s.mask != "" && g.IntN(2) == 0 {
		taken.mask, other.mask = g.fresh("m"), g.fresh("m")
		g.line("u32 %s = __ballot_sync(%s, %s), %s = %[2]s & ~%[1]s;", taken.mask, s.mask, condition, other.mask)
	}
	g.line("if (%s) {", condition)
	g.body(taken)
	if g.IntN(2) == 0 {
		g.line("} else {")
		g.body(other)
	}
	g.line("} }")
}

func (g *generator) loop(s scope) {
	inner := s.diverged()
	inner.inLoop = true
	g.line("%sfor (u32 %s = %s %% 6; %[2]s > 0; %[2]s--) {", pick(g, []string{"", "ROLLED ", "ROLLED "}), g.fresh("n"), g.expression("u32", 1))
	g.body(inner)
	g.line("}")
}

// uniformLoop runs equally often in every thread, and works on the value that they all share.
func (g *generator) uniformLoop(s scope) {
	if !s.wholeBlock {
		g.loop(s)
		return
	}
	g.uniform = true
	count, step := g.expression("u32", 2), g.expression(pick(g, []string{"u32", "i32", "u64", "i64", "i16"}), 3)
	g.uniform = false
	g.line("ROLLED for (u32 %s = %s %% 4 + 1; %[1]s > 0; %[1]s--) {", g.fresh("n"), count)
	g.line("uniform += %s; sum = mix(sum, uniform);", step)
	s.depth--
	g.body(s)
	g.line("}")
}

// choice is a switch, some of whose cases fall through. The larger ones become jump tables.
func (g *generator) choice(s scope) {
	cases, inner := pick(g, []int{3, 5, 9}), s.diverged()
	inner.depth = min(inner.depth, 9/cases-1)
	g.line("switch (%s %% %d) {", g.expression("u32", 1), cases+1)
	for c := range cases {
		g.line("case %d: {", c)
		g.statement(inner)
		g.line("} %s", pick(g, []string{"break;", "break;", "break;", ""}))
	}
	g.line("}")
}

func (g *generator) maths(kind string) string {
	return g.expand(strings.ReplaceAll(pick(g, mathsForms), "X", kind+"(tame($i16))"), "", 0)
}
