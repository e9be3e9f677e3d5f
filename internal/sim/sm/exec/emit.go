package exec

import (
	"slices"

	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// guard is the condition under which an instruction takes effect.
type guard struct {
	row      vec.Ref // ones if there is none
	inverted bool
}

var unguarded = guard{row: ones}

// emitTemporaries is the most that emit takes: one for the guard, and one for each value that it must save.
const emitTemporaries = 8

// prune drops the operations that nothing uses. Those before a step, load or store are taken to be its inputs.
func (b *builder) prune() {
	for end := len(b.ops); end > 0 && b.ops[end-1].Code.Computes(); {
		start := end - 1
		if b.ops[start].Code.OnDoubles() {
			start--
		}
		if !slices.ContainsFunc(b.ops[start:end], func(op vec.Op) bool { return reads(b.ops[end:], op.D) || b.assigns(op.D) }) {
			b.ops = slices.Delete(b.ops, start, end)
		}
		end = start
	}
}

// reads reports whether any of ops may read r. A step may read anything.
func reads(ops []vec.Op, r vec.Ref) bool {
	return slices.ContainsFunc(ops, func(op vec.Op) bool {
		return !op.Code.Computes() || op.A == r || op.B == r || op.C == r
	})
}

func (b *builder) assigns(from vec.Ref) bool {
	return slices.ContainsFunc(b.assignments, func(a assignment) bool { return a.from == from })
}

// emit appends the instruction to a stream: its operations, and then its assignments. Those change only the lanes that
// pass the guard, and in the stream for divided warps only the active ones.
func (b *builder) emit(stream []vec.Op, g guard, divided bool) []vec.Op {
	start, spare := len(stream), b.temporary
	stream = append(stream, b.ops...)
	add := func(code vec.Code, x, y vec.Ref) vec.Ref {
		stream = append(stream, vec.Op{Code: code, D: spare, A: x, B: y, C: zero})
		spare += vec.Next
		return spare - vec.Next
	}

	pending := append(make([]assignment, 0, emitTemporaries), b.assignments...)
	switch {
	case len(pending) == 0:
	case !divided && g == unguarded:
		pending = slices.DeleteFunc(pending, func(a assignment) bool { return b.redirect(stream[start:], a) })
	case divided && g == unguarded:
		g.row = activeRow
	case divided && g.inverted:
		g = guard{row: add(vec.AndNot, activeRow, g.row)}
	case divided:
		g.row = add(vec.And, activeRow, g.row)
	case len(pending) > 1:
		g.row = add(vec.Move, g.row, zero) // the first assignment may be to the guard
	}

	// The assignments happen at once, so a value that an earlier one overwrites must be saved first.
	for i, a := range pending {
		if slices.ContainsFunc(pending[:i], func(earlier assignment) bool { return earlier.to == a.from }) {
			pending[i].from = add(vec.Move, a.from, zero)
		}
	}
	for _, a := range pending {
		op := vec.Op{Code: vec.Select, D: a.to, A: a.from, B: a.to, C: g.row}
		if g.inverted {
			op.A, op.B = op.B, op.A
		} else if g == unguarded {
			op.Code = vec.Move
		}
		stream = append(stream, op)
	}
	return stream
}

// redirect makes an operation write straight to a register, which saves the assignment. It reports whether it could:
// the register's old value must no longer be needed.
func (b *builder) redirect(ops []vec.Op, a assignment) bool {
	i := maker(b.ops, a.from)
	assignedTwice := slices.ContainsFunc(b.assignments, func(other assignment) bool {
		return other != a && other.from == a.from
	})
	if i < 0 || assignedTwice || reads(ops[i+1:], a.to) || b.assigns(a.to) {
		return false
	}
	ops[i].D = a.to
	for j := i + 1; j < len(ops); j++ {
		for _, source := range [...]*vec.Ref{&ops[j].A, &ops[j].B, &ops[j].C} {
			if *source == a.from {
				*source = a.to
			}
		}
	}
	return true
}
