package main

import (
	"errors"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// A project says what to measure: all that its public packages can reach in its module.
type project struct {
	dir    string
	public string // a pattern of packages
	except string // the end of the path of one that is left out
	tags   string
}

// A scope is the code that is measured.
type scope struct {
	packages []*packages.Package
	dead     map[ast.Node]bool // what a constant turns off
	reached  map[ast.Node]bool // declarations of functions, variables and types
}

func (p project) load() (*scope, error) {
	config := &packages.Config{Dir: p.dir, BuildFlags: []string{"-tags=" + p.tags}}
	config.Mode = packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedModule
	public, err := packages.Load(config, p.public)
	if err != nil {
		return nil, err
	}
	public = slices.DeleteFunc(public, func(pkg *packages.Package) bool {
		return p.except != "" && strings.HasSuffix(pkg.PkgPath, p.except)
	})
	var paths []string
	for pkg := range packages.Postorder(public) {
		if pkg.Module != nil && pkg.Module.Main {
			paths = append(paths, pkg.PkgPath)
		}
	}
	config.Mode = packages.LoadSyntax | packages.NeedModule
	loaded, err := packages.Load(config, paths...)
	if err != nil {
		return nil, err
	}
	if packages.PrintErrors(loaded) > 0 {
		return nil, errors.New("the source does not compile")
	}
	slices.SortFunc(loaded, func(a, b *packages.Package) int { return strings.Compare(a.PkgPath, b.PkgPath) })
	s := &scope{packages: loaded, dead: map[ast.Node]bool{}, reached: map[ast.Node]bool{}}
	for _, pkg := range loaded {
		for _, file := range pkg.Syntax {
			s.markDead(pkg.TypesInfo, file)
		}
	}
	s.reach(func(path string) bool {
		return slices.ContainsFunc(public, func(pkg *packages.Package) bool { return pkg.PkgPath == path })
	})
	return s, nil
}

// markDead notes the code of a file that can never run, given the values of its constants.
func (s *scope) markDead(info *types.Info, file *ast.File) {
	for node := range ast.Preorder(file) {
		switch n := node.(type) {
		case *ast.BinaryExpr:
			if isLogical(n) && fold(info, n.X) == constantTerm(settling(n.Op)) {
				s.dead[n.Y] = true
			}
		case *ast.IfStmt:
			switch fold(info, n.Cond) {
			case always:
				s.dead[n.Else] = true
			case never:
				s.dead[n.Body] = true
			}
		case *ast.ForStmt:
			if n.Cond != nil && fold(info, n.Cond) == never {
				s.dead[n.Body], s.dead[n.Post] = true, true
			}
		case *ast.SwitchStmt:
			if n.Tag == nil {
				s.markDeadCases(info, n.Body.List)
			}
		case *ast.BlockStmt:
			s.markDeadTail(info, n.List)
		case *ast.CaseClause:
			s.markDeadTail(info, n.Body)
		case *ast.CommClause:
			s.markDeadTail(info, n.Body)
		}
	}
	delete(s.dead, nil)
}

func (s *scope) markDeadCases(info *types.Info, clauses []ast.Stmt) {
	taken, fallenInto := false, false
	for _, item := range clauses {
		clause := item.(*ast.CaseClause)
		tests := clause.List
		if !fallenInto && (taken || len(tests) == 1 && fold(info, tests[0]) == never) {
			s.dead[clause] = true
		}
		fallenInto = !s.dead[clause] && fallsThrough(clause) != nil
		taken = taken || len(tests) == 1 && fold(info, tests[0]) == always
	}
}

// markDeadTail marks what follows a statement such as "if tags.Safety { return }".
func (s *scope) markDeadTail(info *types.Info, list []ast.Stmt) {
	left := false
	for _, statement := range list {
		if _, labelled := statement.(*ast.LabeledStmt); labelled {
			left = false
		}
		if left {
			s.dead[statement] = true
		}
		left = left || leaves(info, statement)
	}
}

// leaves reports whether control surely never passes from the statement to the next one.
func leaves(info *types.Info, statement ast.Stmt) bool {
	switch s := statement.(type) {
	case *ast.ReturnStmt:
		return true
	case *ast.BranchStmt:
		return s.Tok != token.FALLTHROUGH
	case *ast.BlockStmt:
		left := false
		for _, inner := range s.List {
			_, labelled := inner.(*ast.LabeledStmt)
			left = left && !labelled || leaves(info, inner)
		}
		return left
	case *ast.IfStmt:
		test := fold(info, s.Cond)
		return (test == never || leaves(info, s.Body)) && (test == always || leaves(info, s.Else))
	}
	return false
}

// walk visits the live nodes under root, each with the nodes that enclose it.
func (s *scope) walk(root ast.Node, visit func(n ast.Node, enclosing []ast.Node)) {
	ast.PreorderStack(root, nil, func(n ast.Node, enclosing []ast.Node) bool {
		if !s.dead[n] {
			visit(n, enclosing)
		}
		return !s.dead[n]
	})
}
