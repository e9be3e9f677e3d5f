// Nvrmvet checks programs that use the nvrmgpu packages. It reports calls
// outside the safety subset, handles that are never closed, closes that run in
// the wrong order, ignored errors from waits, values that hold a Go pointer, views
// that are used after Close, and Init calls that follow the switch to Runtime.
//
//	go install ./cmd/nvrmvet
//	go vet -vettool=$(which nvrmvet) ./...
//
// Add -subset=false for a program that is never built with -tags safety. A
// comment "//nvrmvet:ignore REASON" silences the line that it is on.
//
// It looks at one package at a time. One walk (facts.go) finds each call of a
// constructor, the variable that takes its handle, and the other handles that
// went into it. The checks then follow each variable's uses. They report only
// what is certain: a handle that goes where they cannot follow counts as closed.
package main

import (
	"fmt"
	"go/ast"
	"go/token"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/passes/inspect"
	"golang.org/x/tools/go/analysis/singlechecker"
	"golang.org/x/tools/go/ast/inspector"
)

func main() { singlechecker.Main(newAnalyzer()) }

func newAnalyzer() *analysis.Analyzer {
	a := &analysis.Analyzer{
		Name:     "nvrmvet",
		Doc:      "report mistakes in the use of the nvrmgpu packages: in the safety subset and modes, closes, waits, values and views",
		Requires: []*analysis.Analyzer{inspect.Analyzer},
	}
	subset := a.Flags.Bool("subset", true, "report calls outside the safety subset")
	a.Run = func(pass *analysis.Pass) (any, error) {
		if isLibrary(pass.Pkg) {
			return nil, nil
		}
		c := &checker{Pass: pass, root: pass.ResultOf[inspect.Analyzer].(*inspector.Inspector).Root()}
		c.findIgnored()
		c.index()
		if *subset {
			c.checkSubset()
		}
		c.checkClosed()
		c.checkOrder()
		c.checkValues()
		c.checkCalls()
		return nil, nil
	}
	return a
}

// checker looks at one package.
type checker struct {
	*analysis.Pass
	root    inspector.Cursor
	ignored map[token.Position]bool
	facts
}

// checkCalls runs the checks that start from one call of the library.
func (c *checker) checkCalls() {
	for at := range c.root.Preorder((*ast.CallExpr)(nil)) {
		if fn := c.libraryCallee(at.Node().(*ast.CallExpr)); fn != nil {
			c.checkWait(at, callName(fn))
			c.checkView(at, callName(fn))
			c.checkMode(at, callName(fn))
		}
	}
}

func (c *checker) line(pos token.Pos) token.Position {
	at := c.Fset.Position(pos)
	return token.Position{Filename: at.Filename, Line: at.Line}
}

func (c *checker) findIgnored() {
	c.ignored = map[token.Position]bool{}
	for _, file := range c.Files {
		for _, group := range file.Comments {
			for _, comment := range group.List {
				if strings.HasPrefix(comment.Text, "//nvrmvet:ignore") {
					c.ignored[c.line(comment.Pos())] = true
				}
			}
		}
	}
}

func (c *checker) report(at ast.Node, category, format string, args ...any) {
	if !c.ignored[c.line(at.Pos())] {
		c.Report(analysis.Diagnostic{Pos: at.Pos(), Category: category, Message: fmt.Sprintf(format, args...)})
	}
}
