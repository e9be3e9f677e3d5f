package main

import (
	"go/ast"
	"go/types"
	"slices"
)

// The standard library calls these methods, through interfaces that we need not mention.
var standardMethods = []string{
	"Error", "Unwrap", "Is", "As", "Timeout", "String", "GoString", "Format", "MarshalJSON", "MarshalText", "Read", "Write",
}

type declaration struct {
	node ast.Node
	info *types.Info
}

// A search finds the declarations that a program can reach. It errs on the side of
// reaching: a function counts once live code names it, and a method also once live
// code names its type and calls it through an interface that the type implements.
type search struct {
	*scope
	declarations map[types.Object]declaration
	named        []*types.Named       // the types that have been reached
	dynamic      map[*types.Func]bool // the methods of interfaces that live code calls
}

func (s *scope) reach(isPublic func(path string) bool) {
	r := &search{scope: s, declarations: map[types.Object]declaration{}, dynamic: map[*types.Func]bool{}}
	var roots []types.Object
	for _, pkg := range s.packages {
		declare := func(name *ast.Ident, node ast.Node) {
			object := pkg.TypesInfo.Defs[name]
			r.declarations[object] = declaration{node, pkg.TypesInfo}
			if name.Name == "init" {
				roots = append(roots, object)
			}
		}
		for _, file := range pkg.Syntax {
			for _, node := range topLevel(file) {
				switch n := node.(type) {
				case *ast.FuncDecl:
					declare(n.Name, n)
				case *ast.TypeSpec:
					declare(n.Name, n)
				case *ast.ValueSpec:
					for _, name := range n.Names {
						declare(name, n)
					}
				}
			}
		}
		if isPublic(pkg.PkgPath) {
			roots = append(roots, exports(pkg.Types)...)
		}
	}
	for _, root := range roots {
		r.visit(root)
	}
	for before := 0; before != len(s.reached); {
		before = len(s.reached)
		for _, named := range r.named {
			r.visitDynamicMethods(named)
		}
	}
}

// topLevel lists a file's functions, and each specification of its other declarations.
func topLevel(file *ast.File) []ast.Node {
	var nodes []ast.Node
	for _, decl := range file.Decls {
		if general, ok := decl.(*ast.GenDecl); ok {
			for _, spec := range general.Specs {
				nodes = append(nodes, spec)
			}
		} else {
			nodes = append(nodes, decl)
		}
	}
	return nodes
}

func exports(pkg *types.Package) []types.Object {
	var objects []types.Object
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		objects = append(objects, object)
		if _, isType := object.(*types.TypeName); isType {
			for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
				if method.Obj().Exported() {
					objects = append(objects, method.Obj())
				}
			}
		}
	}
	return objects
}

func (r *search) visit(object types.Object) {
	if function, ok := object.(*types.Func); ok {
		object = function.Origin()
		if receiver := function.Signature().Recv(); receiver != nil && types.IsInterface(receiver.Type()) {
			r.dynamic[function.Origin()] = true
		}
	}
	d, ours := r.declarations[object]
	if !ours || r.reached[d.node] {
		return
	}
	r.reached[d.node] = true
	if _, isType := object.(*types.TypeName); isType {
		if named, ok := object.Type().(*types.Named); ok {
			r.named = append(r.named, named)
		}
	}
	r.walk(d.node, func(n ast.Node, _ []ast.Node) {
		if name, ok := n.(*ast.Ident); ok {
			r.visit(d.info.Uses[name])
		}
	})
}

func (r *search) visitDynamicMethods(named *types.Named) {
	pointer := types.NewPointer(named)
	for selection := range types.NewMethodSet(pointer).Methods() {
		method := selection.Obj()
		called := slices.Contains(standardMethods, method.Name())
		for abstract := range r.dynamic {
			if abstract.Id() != method.Id() {
				continue
			}
			// With type parameters on either side, the name has to be enough.
			receiver := abstract.Signature().Recv().Type()
			called = called || isGeneric(named) || isGeneric(receiver) ||
				types.Implements(pointer, receiver.Underlying().(*types.Interface))
		}
		if called {
			r.visit(method)
		}
	}
}

func isGeneric(t types.Type) bool {
	named, ok := t.(*types.Named)
	return ok && named.TypeParams().Len() > 0
}
