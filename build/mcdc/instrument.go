package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

type kind int

const (
	conditionKind kind = iota
	caseKind
	entryKind // of a function, or of the body or the end of a range loop
	kinds
)

// A goal is one thing that tests must cover.
type goal struct {
	kind     kind
	file     string // from the module's root
	line     int
	name     string // its function and its text, which tell it from the others of its package
	outcomes []outcome
}

// An outcome is covered when any of its probes has fired.
type outcome struct {
	name   string
	probes []int
}

// An insertion adds text to the source. It never adds a line, so positions in stack traces stay right.
type insertion struct {
	at   token.Pos
	text string
}

// A unit is an instrumented package.
type unit struct {
	*packages.Package
	goals      []goal
	probes     int
	insertions map[*ast.File][]insertion
}

// An instrumenter adds the probes of one top-level declaration.
type instrumenter struct {
	*unit
	file     *ast.File
	function string
	seen     map[string]int    // how often each name has been given in the package
	inside   map[ast.Node]bool // the operators of decisions that are already instrumented
}

func (s *scope) instrument() []*unit {
	var units []*unit
	for _, pkg := range s.packages {
		u := &unit{Package: pkg, insertions: map[*ast.File][]insertion{}}
		seen := map[string]int{}
		for _, file := range pkg.Syntax {
			for _, node := range topLevel(file) {
				if s.reached[node] {
					in := &instrumenter{u, file, nameOf(node), seen, map[ast.Node]bool{}}
					s.walk(node, in.visit)
				}
			}
		}
		if u.probes > 0 {
			units = append(units, u)
		}
	}
	return units
}

func nameOf(declaration ast.Node) string {
	switch d := declaration.(type) {
	case *ast.FuncDecl:
		if d.Recv != nil {
			return strings.TrimPrefix(types.ExprString(d.Recv.List[0].Type), "*") + "." + d.Name.Name
		}
		return d.Name.Name
	case *ast.ValueSpec:
		return d.Names[0].Name
	}
	return ""
}

func (in *instrumenter) visit(node ast.Node, enclosing []ast.Node) {
	if e, ok := node.(ast.Expr); ok && !in.inside[e] && (isLogical(e) || isTest(e, enclosing)) {
		in.decision(e, enclosing)
	}
	switch n := node.(type) {
	case *ast.FuncDecl:
		if n.Body != nil {
			in.mark(entryKind, n.Pos(), "func", n.Body.Lbrace, "%s;")
		}
	case *ast.FuncLit:
		in.mark(entryKind, n.Pos(), "func literal", n.Body.Lbrace, "%s;")
	case *ast.RangeStmt:
		in.rangeLoop(n, enclosing)
	case *ast.SwitchStmt:
		if n.Tag != nil {
			in.cases(n, n.Body, enclosing)
		}
	case *ast.TypeSwitchStmt:
		in.cases(n, n.Body, enclosing)
	case *ast.CommClause:
		in.mark(caseKind, n.Pos(), "select case", n.Colon, "%s;")
	}
}

// isTest reports whether e is what an if, a for, or a case of a switch with no tag tests.
func isTest(e ast.Expr, enclosing []ast.Node) bool {
	switch parent := enclosing[len(enclosing)-1].(type) {
	case *ast.IfStmt:
		return parent.Cond == e
	case *ast.ForStmt:
		return parent.Cond == e
	case *ast.CaseClause:
		statement, ok := enclosing[len(enclosing)-3].(*ast.SwitchStmt)
		return ok && statement.Tag == nil
	}
	return false
}

// rangeLoop treats the loop's hidden test like any other: its body must run, and it must run out.
func (in *instrumenter) rangeLoop(loop *ast.RangeStmt, enclosing []ast.Node) {
	text := "range " + types.ExprString(loop.X)
	in.mark(entryKind, loop.Pos(), text, loop.Body.Lbrace, "%s;")
	in.markUnlessBy(breaksOf(loop, enclosing), enclosing, loop.End())
	in.addGoal(entryKind, loop.Pos(), "end of "+text, outcome{"reached", []int{in.probes - 1}})
}

// breaksOf returns the break statements that end a loop.
func breaksOf(loop *ast.RangeStmt, enclosing []ast.Node) (breaks []ast.Stmt) {
	labelled, _ := enclosing[len(enclosing)-1].(*ast.LabeledStmt)
	takesBreaks := func(n ast.Node) bool {
		switch n.(type) {
		case *ast.ForStmt, *ast.RangeStmt, *ast.SwitchStmt, *ast.TypeSwitchStmt, *ast.SelectStmt:
			return true
		}
		return false
	}
	ast.PreorderStack(loop.Body, nil, func(n ast.Node, between []ast.Node) bool {
		if jump, ok := n.(*ast.BranchStmt); ok && jump.Tok == token.BREAK {
			if jump.Label == nil && !slices.ContainsFunc(between, takesBreaks) ||
				jump.Label != nil && labelled != nil && jump.Label.Name == labelled.Label.Name {
				breaks = append(breaks, jump)
			}
		}
		_, hasOwnLabels := n.(*ast.FuncLit)
		return !hasOwnLabels
	})
	return breaks
}

// markUnlessBy adds a probe that fires when control gets to a place, unless one of the jumps took it there.
func (in *instrumenter) markUnlessBy(jumps []ast.Stmt, enclosing []ast.Node, at token.Pos) {
	probe := fmt.Sprintf(";mcdcFire(%d);", in.probes)
	if jumps != nil {
		jumped := fmt.Sprintf("mcdcJumped%d", in.probes)
		in.insert(frameOf(enclosing).Lbrace+1, "var "+jumped+" bool;")
		for _, jump := range jumps {
			in.insert(jump.Pos(), jumped+" = true;")
		}
		probe = fmt.Sprintf(";if !%s {%s}; %[1]s = false;", jumped, probe)
	}
	in.insert(at, probe)
	in.probes++
}

// fallsThrough returns the clause's fallthrough statement, in a list of its own, or nil.
func fallsThrough(clause *ast.CaseClause) []ast.Stmt {
	if len(clause.Body) == 0 {
		return nil
	}
	last := clause.Body[len(clause.Body)-1]
	for labelled, ok := last.(*ast.LabeledStmt); ok; labelled, ok = last.(*ast.LabeledStmt) {
		last = labelled.Stmt
	}
	if jump, ok := last.(*ast.BranchStmt); ok && jump.Tok == token.FALLTHROUGH {
		return []ast.Stmt{jump}
	}
	return nil
}

func (in *instrumenter) cases(statement ast.Stmt, body *ast.BlockStmt, enclosing []ast.Node) {
	hasDefault := false
	var fromAbove []ast.Stmt
	for _, item := range body.List {
		clause, text := item.(*ast.CaseClause), "default"
		if clause.List != nil {
			text = "case " + types.ExprString(clause.List[0])
		}
		hasDefault = hasDefault || clause.List == nil
		in.markUnlessBy(fromAbove, enclosing, clause.Colon+1)
		in.addGoal(caseKind, clause.Pos(), text, outcome{"run", []int{in.probes - 1}})
		fromAbove = fallsThrough(clause)
	}
	if !hasDefault {
		in.mark(caseKind, statement.Pos(), "no case matches", body.Lbrace, "default: %s;")
	}
}

// mark adds a goal that is met by getting to the place just after a brace or a colon.
func (in *instrumenter) mark(k kind, at token.Pos, text string, after token.Pos, format string) {
	in.insert(after+1, fmt.Sprintf(format, fmt.Sprintf("mcdcFire(%d)", in.probes)))
	in.addGoal(k, at, text, outcome{"run", []int{in.probes}})
	in.probes++
}

// decision gives each path through e a probe.
func (in *instrumenter) decision(e ast.Expr, enclosing []ast.Node) {
	in.claim(e)
	t := fold(in.TypesInfo, e)
	if t.isConstant() {
		return
	}
	steps, count := t.steps(1, 1)
	first, paths := in.probes, t.paths()
	in.probes += count

	// Comparing with true makes the result untyped, so that it fits a named Boolean type.
	if len(steps) == 1 {
		in.wrap(steps[0].condition, fmt.Sprintf("(mcdcSole(%d, bool(", first), ")) == true)")
	} else {
		index := fmt.Sprintf("mcdcPath%d", first)
		if frame := frameOf(enclosing); frame != nil {
			in.insert(frame.Lbrace+1, "var "+index+" int;")
		} else {
			in.wrap(e, "(func() bool { var "+index+" int; return ", " }() == true)")
		}
		in.wrap(e, fmt.Sprintf("(mcdcEnd(&%s, mcdcBegin(&%[1]s, %d) && bool(", index, first), ")) == true)")
		for _, s := range steps {
			in.wrap(s.condition, fmt.Sprintf("(mcdcStep(&%s, %d, bool(", index, s.skip), ")) == true)")
		}
	}
	for _, s := range steps {
		var outcomes []outcome
		for _, value := range []bool{true, false} {
			o := outcome{name: fmt.Sprint(value)}
			for i, p := range paths {
				if slices.Contains(p.deciding, effect{s.condition, value}) {
					o.probes = append(o.probes, first+i)
				}
			}
			outcomes = append(outcomes, o)
		}
		in.addGoal(conditionKind, s.condition.Pos(), types.ExprString(s.condition), outcomes...)
	}
}

// claim keeps the operators of a decision from being taken for decisions of their own.
func (in *instrumenter) claim(e ast.Expr) {
	e = ast.Unparen(e)
	in.inside[e] = true
	if not, ok := e.(*ast.UnaryExpr); ok && not.Op == token.NOT {
		in.claim(not.X)
	} else if isLogical(e) {
		in.claim(e.(*ast.BinaryExpr).X)
		in.claim(e.(*ast.BinaryExpr).Y)
	}
}

// frameOf returns the innermost body in which a variable can be declared without moving
// to the heap. The body of a range loop counts, since it may be compiled as a closure.
func frameOf(enclosing []ast.Node) *ast.BlockStmt {
	for i := len(enclosing) - 1; i > 0; i-- {
		if body, ok := enclosing[i].(*ast.BlockStmt); ok {
			switch enclosing[i-1].(type) {
			case *ast.FuncDecl, *ast.FuncLit, *ast.RangeStmt:
				return body
			}
		}
	}
	return nil
}

func (in *instrumenter) addGoal(k kind, at token.Pos, text string, outcomes ...outcome) {
	name := in.function + ": " + strings.Join(strings.Fields(text), " ")
	if in.seen[name]++; in.seen[name] > 1 {
		name += fmt.Sprintf(" (%d)", in.seen[name])
	}
	in.goals = append(in.goals, goal{k, in.relative(at), in.Fset.Position(at).Line, name, outcomes})
}

func (u *unit) relative(at token.Pos) string {
	return filepath.ToSlash(strings.TrimPrefix(u.Fset.File(at).Name(), u.Module.Dir+string(filepath.Separator)))
}

func (in *instrumenter) insert(at token.Pos, text string) {
	in.insertions[in.file] = append(in.insertions[in.file], insertion{at: at, text: text})
}

// wrap surrounds an expression. Outer wrappers must be added before inner ones.
func (in *instrumenter) wrap(e ast.Expr, before, after string) {
	in.insert(e.Pos(), before)
	in.insertions[in.file] = slices.Insert(in.insertions[in.file], 0, insertion{e.End(), after})
}

// rewrite returns a file's source with its insertions made.
func (u *unit) rewrite(file *ast.File, source []byte) []byte {
	insertions := u.insertions[file]
	slices.SortStableFunc(insertions, func(a, b insertion) int { return cmp.Compare(a.at, b.at) })
	var text []byte
	done := 0
	for _, i := range insertions {
		offset := u.Fset.Position(i.at).Offset
		text = append(append(text, source[done:offset]...), i.text...)
		done = offset
	}
	return append(text, source[done:]...)
}
