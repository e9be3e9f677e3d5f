package main

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
)

// A term is a Boolean expression with its constants folded away.
type term struct {
	op          token.Token // LAND, LOR, NOT, or ILLEGAL for a condition
	left, right *term
	condition   ast.Expr
}

// The terms that stand for expressions whose value the compiler knows.
var always, never = new(term), new(term)

func (t *term) isConstant() bool { return t == always || t == never }

func constantTerm(value bool) *term {
	if value {
		return always
	}
	return never
}

func isLogical(e ast.Node) bool {
	binary, ok := e.(*ast.BinaryExpr)
	return ok && (binary.Op == token.LAND || binary.Op == token.LOR)
}

// settling is the value of either operand that settles the outcome of && or ||.
func settling(op token.Token) bool { return op == token.LOR }

// fold takes a Boolean expression apart.
func fold(info *types.Info, e ast.Expr) *term {
	if value := info.Types[e].Value; value != nil {
		return constantTerm(constant.BoolVal(value))
	}
	switch e := ast.Unparen(e).(type) {
	case *ast.UnaryExpr:
		if e.Op == token.NOT {
			operand := fold(info, e.X)
			if operand.isConstant() {
				return constantTerm(operand == never)
			}
			return &term{op: token.NOT, left: operand}
		}
	case *ast.BinaryExpr:
		if isLogical(e) {
			left, right := fold(info, e.X), fold(info, e.Y)
			switch settled := constantTerm(settling(e.Op)); {
			case left == settled || right == settled:
				return settled
			case left.isConstant():
				return right
			case right.isConstant():
				return left
			}
			return &term{op: e.Op, left: left, right: right}
		}
	}
	return &term{condition: ast.Unparen(e)}
}

// An effect is a condition with the value that it had.
type effect struct {
	condition ast.Expr
	value     bool
}

// A path is one way to evaluate a term.
type path struct {
	outcome  bool
	deciding []effect // the conditions that were evaluated and not masked
}

// paths lists every way to evaluate the term. Of two paths, the one that comes first
// is the one with false at the condition where they part.
func (t *term) paths() []path {
	var all []path
	switch t.op {
	case token.ILLEGAL:
		return []path{{false, []effect{{t.condition, false}}}, {true, []effect{{t.condition, true}}}}
	case token.NOT:
		for _, p := range t.left.paths() {
			all = append(all, path{!p.outcome, p.deciding})
		}
	default:
		rights := t.right.paths()
		for _, left := range t.left.paths() {
			if left.outcome == settling(t.op) {
				all = append(all, left)
				continue
			}
			for _, right := range rights {
				if right.outcome != settling(t.op) { // Otherwise it masks the left.
					right.deciding = slices.Concat(left.deciding, right.deciding)
				}
				all = append(all, right)
			}
		}
	}
	return all
}

// A step is a condition, and what it adds to the index of the path when it is true.
type step struct {
	condition ast.Expr
	skip      int
}

// steps returns the term's conditions from left to right, and the number of paths
// through it. The arguments are how many paths follow each of its outcomes. A true
// condition skips all the paths that follow its being false, so the skips of one
// evaluation add up to its index in paths.
func (t *term) steps(afterTrue, afterFalse int) ([]step, int) {
	switch t.op {
	case token.ILLEGAL:
		return []step{{t.condition, afterFalse}}, afterTrue + afterFalse
	case token.NOT:
		return t.left.steps(afterFalse, afterTrue)
	}
	right, throughRight := t.right.steps(afterTrue, afterFalse)
	if t.op == token.LAND {
		afterTrue = throughRight
	} else {
		afterFalse = throughRight
	}
	left, through := t.left.steps(afterTrue, afterFalse)
	return append(left, right...), through
}
