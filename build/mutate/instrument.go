package main

import (
	"bytes"
	"cmp"
	"fmt"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"path"
	"strings"

	"golang.org/x/tools/go/packages"
)

const schemaPath = "github.com/nvrm-go/nvrm/build/mutate/schema"

// operators gives the function of package schema that stands for each binary
// operator, and the operator's mutations in the order in which that numbers them.
var operators = map[token.Token]struct {
	function  string
	mutations []string
}{
	token.LSS:  {"Less", []string{">=", "<="}},
	token.LEQ:  {"AtMost", []string{">", "<"}},
	token.GTR:  {"Greater", []string{"<=", ">="}},
	token.GEQ:  {"AtLeast", []string{"<", ">"}},
	token.EQL:  {"Equality", []string{"!="}},
	token.NEQ:  {"Equality", []string{"=="}},
	token.ADD:  {"Add", []string{"-"}},
	token.SUB:  {"Subtract", []string{"+"}},
	token.MUL:  {"Multiply", []string{"/"}},
	token.QUO:  {"Divide", []string{"*"}},
	token.REM:  {"Remainder", []string{"*"}},
	token.LAND: {"Result", []string{"||"}},
	token.LOR:  {"Result", []string{"&&"}},
}

// The reasons for which an operator is left alone.
const (
	inConstant    = "in a constant expression"
	joinsStrings  = "joins strings"
	timesZero     = "would divide by a constant zero"
	inPointer     = "computes an unsafe.Pointer"
	wouldAllocate = "orders a string that would then be allocated"
	awkwardType   = "has a type that cannot be kept"
)

// A site is one mutation of one operator.
type site struct {
	file         string // from the module's root
	line, column int
	function     string
	// change is the expression with the mutation in it, as in "n [< to <=] limit".
	// A number follows if the function has had the same one before.
	change string
	// hasEffects is set if the mutation can matter where it leaves the value alone.
	hasEffects bool
}

func (s site) dir() string   { return path.Dir(s.file) }
func (s site) scope() string { return s.file + " " + s.function }

// key names the site in a way that edits elsewhere leave alone.
func (s site) key() string { return s.scope() + ": " + s.change }

// An instrumenter rewrites one build's files. Every line keeps its number.
type instrumenter struct {
	sites   []site          // mutant n is at n-1
	skipped map[site]string // the reason, for sites that have only a place

	// These are about the file at hand.
	pkg      *packages.Package
	name     string
	source   []byte
	lines    *token.File
	function string
	seen     map[string]int
	out      bytes.Buffer
	copied   int // how much of source is in out
}

// rewrite returns the instrumented file, or nil if it has nothing to mutate.
func (in *instrumenter) rewrite(pkg *packages.Package, file *ast.File, name string, source []byte) []byte {
	*in = instrumenter{
		sites: in.sites, skipped: in.skipped,
		pkg: pkg, name: name, source: source, lines: pkg.Fset.File(file.Pos()), seen: map[string]int{},
	}
	before := len(in.sites)
	in.insert(file.Name.End(), "; import _schema %q", schemaPath)
	for _, declaration := range file.Decls {
		in.function = "var"
		if f, ok := declaration.(*ast.FuncDecl); ok {
			in.function = f.Name.Name
			if f.Recv != nil {
				receiver, _, _ := strings.Cut(strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*"), "[")
				in.function = receiver + "." + in.function
			}
		}
		in.walk(declaration)
	}
	if len(in.sites) == before {
		return nil
	}
	return append(in.out.Bytes(), source[in.copied:]...)
}

// insert copies the source up to a position, and then adds text.
func (in *instrumenter) insert(at token.Pos, format string, args ...any) {
	offset := in.lines.Offset(at)
	in.out.Write(in.source[in.copied:offset])
	in.copied = offset
	fmt.Fprintf(&in.out, format, args...)
}

func (in *instrumenter) replace(at token.Pos, operator token.Token, format string, args ...any) {
	in.insert(at, format, args...)
	in.copied += len(operator.String())
}

func (in *instrumenter) walk(root ast.Node) {
	info := in.pkg.TypesInfo
	ast.Inspect(root, func(node ast.Node) bool {
		if e, ok := node.(ast.Expr); ok && info.Types[e].Value != nil {
			in.skipAll(e, inConstant)
			return false
		}
		switch n := node.(type) {
		case *ast.CallExpr:
			// An address that passes through a call as a number keeps nothing alive.
			if target := info.Types[n.Fun]; target.IsType() && target.Type == types.Typ[types.UnsafePointer] {
				in.skipAll(n, inPointer)
				return false
			}
		case *ast.BinaryExpr:
			return !in.binary(n)
		case *ast.UnaryExpr:
			return n.Op != token.SUB || !in.sign(n, n.OpPos, n.Op, "+", nil, n.X)
		case *ast.IncDecStmt:
			return !in.sign(n, n.TokPos, n.Tok, opposite(n.Tok), n.X, nil)
		case *ast.AssignStmt:
			adds := n.Tok == token.ADD_ASSIGN || n.Tok == token.SUB_ASSIGN
			return !adds || !in.sign(n, n.TokPos, n.Tok, opposite(n.Tok), n.Lhs[0], n.Rhs[0])
		}
		return true
	})
}

func opposite(operator token.Token) string {
	return strings.NewReplacer("+", "-", "-", "+").Replace(operator.String())
}

// binary instruments e and all within it, or reports that it has done nothing.
func (in *instrumenter) binary(e *ast.BinaryExpr) bool {
	operator, ok := operators[e.Op]
	if !ok {
		return false
	}
	if reason := in.obstacle(e); reason != "" {
		in.skipped[in.place(e.OpPos)] = reason
		return false
	}
	mutant := in.add(e, e.OpPos, e.Op, operator.mutations...)
	switch e.Op {
	case token.EQL, token.NEQ:
		in.insert(e.Pos(), " _schema.%s(%d, ", operator.function, mutant)
		in.walk(e.X)
		in.walk(e.Y)
	case token.LAND, token.LOR:
		in.sites[mutant-1].hasEffects = in.hasEffects(e.Y)
		operand := fmt.Sprintf("_schema.Operand(%d, %t, ", mutant, e.Op == token.LOR)
		in.insert(e.Pos(), " _schema.%s(%d, %s", operator.function, mutant, operand)
		in.walk(e.X)
		in.replace(e.OpPos, e.Op, ") %s %s", e.Op, operand)
		in.walk(e.Y)
		in.insert(e.End(), ")")
	default:
		in.insert(e.Pos(), " _schema.%s%s(%d, ", operator.function, in.typeArgument(e.X), mutant)
		in.walk(e.X)
		in.replace(e.OpPos, e.Op, ",")
		in.walk(e.Y)
	}
	in.insert(e.End(), ")")
	return true
}

// obstacle says why e cannot be mutated, if it cannot.
func (in *instrumenter) obstacle(e *ast.BinaryExpr) string {
	info := in.pkg.TypesInfo
	if _, plain := info.TypeOf(e).(*types.Basic); !plain && in.is(e, types.IsBoolean) {
		return awkwardType
	}
	switch right := info.Types[e.Y].Value; {
	case e.Op == token.EQL || e.Op == token.NEQ || e.Op == token.LAND || e.Op == token.LOR:
		return ""
	case in.is(e, types.IsString):
		return joinsStrings
	case in.is(e.X, types.IsString) && (in.isConversion(e.X) || in.isConversion(e.Y)):
		return wouldAllocate
	case e.Op == token.MUL && right != nil && constant.Sign(right) == 0:
		return timesZero
	case in.typeArgument(e.X) == "" && in.untyped(e.X) && in.untyped(e.Y):
		return awkwardType
	}
	return ""
}

// sign is binary for "-amount", "target++", "target += amount" and their opposites.
func (in *instrumenter) sign(node ast.Node, at token.Pos, operator token.Token, mutation string, target, amount ast.Expr) bool {
	typed := cmp.Or(target, amount)
	argument := in.typeArgument(typed)
	switch {
	case in.is(typed, types.IsString):
		in.skipped[in.place(at)] = joinsStrings
		return false
	case argument == "" && (amount == nil || in.untyped(amount)):
		in.skipped[in.place(at)] = awkwardType
		return false
	}
	mutant, written := in.add(node, at, operator, mutation), operator.String()
	if target != nil {
		in.walk(target)
		written = written[:1] + "="
	}
	in.replace(at, operator, "%s _schema.Sign%s(%d, ", written, argument, mutant)
	if amount == nil {
		in.insert(node.End(), "1")
	} else {
		in.walk(amount)
	}
	in.insert(node.End(), ")")
	return true
}

// add records an operator's mutations, and returns the number of the first.
func (in *instrumenter) add(node ast.Node, at token.Pos, operator token.Token, mutations ...string) int {
	first := len(in.sites) + 1
	before := in.source[in.lines.Offset(node.Pos()):in.lines.Offset(at)]
	after := in.source[in.lines.Offset(at)+len(operator.String()) : in.lines.Offset(node.End())]
	for _, mutation := range mutations {
		s := in.place(at)
		s.function = in.function
		s.change = strings.Join(strings.Fields(fmt.Sprintf("%s [%s to %s] %s", before, operator, mutation, after)), " ")
		in.seen[s.key()]++
		if n := in.seen[s.key()]; n > 1 {
			s.change += fmt.Sprintf(" #%d", n)
		}
		in.sites = append(in.sites, s)
	}
	return first
}

func (in *instrumenter) place(at token.Pos) site {
	position := in.lines.PositionFor(at, false)
	return site{file: in.name, line: position.Line, column: position.Column}
}

func (in *instrumenter) skipAll(root ast.Expr, reason string) {
	for node := range ast.Preorder(root) {
		if e, ok := node.(*ast.BinaryExpr); ok && operators[e.Op].function != "" {
			in.skipped[in.place(e.OpPos)] = reason
		} else if e, ok := node.(*ast.UnaryExpr); ok && e.Op == token.SUB {
			in.skipped[in.place(e.OpPos)] = reason
		}
	}
}

func (in *instrumenter) is(e ast.Expr, kind types.BasicInfo) bool {
	basic, ok := in.pkg.TypesInfo.TypeOf(e).Underlying().(*types.Basic)
	return ok && basic.Info()&kind != 0
}

func (in *instrumenter) isConversion(e ast.Expr) bool {
	call, ok := ast.Unparen(e).(*ast.CallExpr)
	return ok && in.pkg.TypesInfo.Types[call.Fun].IsType()
}

// typeArgument returns e's type in brackets, or nothing if it has no name where e stands.
func (in *instrumenter) typeArgument(e ast.Expr) string {
	want := types.Default(in.pkg.TypesInfo.TypeOf(e))
	name := types.TypeString(want, func(p *types.Package) string {
		if p == in.pkg.Types {
			return ""
		}
		return p.Name()
	})
	if got, err := types.Eval(in.pkg.Fset, in.pkg.Types, e.Pos(), name); err != nil || !got.IsType() || !types.Identical(got.Type, want) {
		return ""
	}
	return "[" + name + "]"
}

// untyped reports whether e may take its type from its surroundings, as 1<<n does.
func (in *instrumenter) untyped(e ast.Expr) bool {
	switch e := ast.Unparen(e).(type) {
	case *ast.UnaryExpr:
		return in.untyped(e.X)
	case *ast.BinaryExpr:
		return in.untyped(e.X) && (e.Op == token.SHL || e.Op == token.SHR || in.untyped(e.Y))
	}
	return in.pkg.TypesInfo.Types[e].Value != nil
}

// hasEffects reports whether e calls a function or receives from a channel.
func (in *instrumenter) hasEffects(e ast.Expr) bool {
	for node := range ast.Preorder(e) {
		switch n := node.(type) {
		case *ast.CallExpr:
			if name := types.ExprString(n.Fun); !in.isConversion(n) && name != "len" && name != "cap" {
				return true
			}
		case *ast.UnaryExpr:
			if n.Op == token.ARROW {
				return true
			}
		}
	}
	return false
}
