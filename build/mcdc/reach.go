package main

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/packages"
)

// The standard library looks for these methods in values that it gets as something else.
var standardMethods = []string{
	"Error", "Unwrap", "Is", "As", "Timeout", "String", "GoString", "Format", "MarshalJSON", "MarshalText", "Read", "Write",
}

type declaration struct {
	node ast.Node
	info *types.Info
}

// A search finds the declarations that a program can reach. It errs on the side of
// reaching: a function counts once live code names it, and a method also once live
// code names its type and may call it through an interface.
type search struct {
	*scope
	declarations map[types.Object]declaration
	named        []types.Type         // the types with methods that have been reached
	dynamic      map[*types.Func]bool // the methods of interfaces that may be called
	exposed      map[types.Type]bool  // the types that the application can come by
}

func (s *scope) reach(isPublic func(path string) bool) {
	r := &search{scope: s, declarations: map[types.Object]declaration{}, dynamic: map[*types.Func]bool{}, exposed: map[types.Type]bool{}}
	var roots, public []types.Object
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
					if calls(n) { // That runs whether or not the variable is used.
						roots = append(roots, pkg.TypesInfo.Defs[n.Names[0]])
					}
				}
			}
		}
		if isPublic(pkg.PkgPath) {
			public = append(public, exports(pkg.Types)...)
		}
	}
	for _, object := range public {
		r.expose(object)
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
		if object.Exported() {
			objects = append(objects, object)
		}
	}
	return objects
}

func calls(spec *ast.ValueSpec) bool {
	for n := range ast.Preorder(spec) {
		if _, ok := n.(*ast.CallExpr); ok {
			return true
		}
	}
	return false
}

// expose reaches an object that the application can name, and all that it can come by from there.
func (r *search) expose(object types.Object) {
	if object.Exported() {
		r.visit(object)
		r.exposeType(object.Type())
	}
}

func (r *search) exposeType(t types.Type) {
	if t = types.Unalias(t); r.exposed[t] {
		return
	}
	r.exposed[t] = true
	for _, receiver := range []types.Type{t, types.NewPointer(t)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if function := method.Obj().(*types.Func).Origin(); r.isOurs(function) {
				r.expose(function)
			}
		}
	}
	switch t := t.(type) {
	case *types.Named:
		for argument := range t.TypeArgs().Types() {
			r.exposeType(argument)
		}
		if r.isOurs(t.Obj()) {
			r.exposeType(t.Origin().Underlying())
		}
	case *types.Struct:
		for field := range t.Fields() {
			r.expose(field)
		}
	case *types.Signature:
		for _, tuple := range []*types.Tuple{t.Params(), t.Results()} {
			for v := range tuple.Variables() {
				r.exposeType(v.Type())
			}
		}
	case interface{ Elem() types.Type }:
		r.exposeType(t.Elem())
	}
}

func (r *search) isOurs(object types.Object) bool {
	return object.Pkg() != nil && slices.ContainsFunc(r.packages, func(pkg *packages.Package) bool { return pkg.PkgPath == object.Pkg().Path() })
}

// lend notes that code which is not measured may call any method of an interface that it takes.
func (r *search) lend(function *types.Func) {
	for parameter := range function.Signature().Params().Variables() {
		if abstract, ok := parameter.Type().Underlying().(*types.Interface); ok {
			for method := range abstract.Methods() {
				r.dynamic[method.Origin()] = true
			}
		}
	}
}

func (r *search) visit(object types.Object) {
	if function, ok := object.(*types.Func); ok {
		object = function.Origin()
		if receiver := function.Signature().Recv(); receiver != nil && types.IsInterface(receiver.Type()) {
			r.dynamic[function.Origin()] = true
		}
		if !r.isOurs(function) {
			r.lend(function)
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
		switch n := n.(type) {
		case *ast.Ident:
			r.visit(d.info.Uses[n])
		case *ast.StructType: // Its embedded fields may together implement what none does alone.
			r.named = append(r.named, d.info.TypeOf(n))
		}
	})
}

func (r *search) visitDynamicMethods(named types.Type) {
	methods := types.NewMethodSet(types.NewPointer(named))
	for selection := range methods.Methods() {
		method := selection.Obj()
		called := slices.Contains(standardMethods, method.Name())
		for abstract := range r.dynamic {
			if abstract.Id() != method.Id() {
				continue
			}
			called = called || hasNamesOf(methods, abstract.Signature().Recv().Type().Underlying().(*types.Interface))
		}
		if called {
			r.visit(method)
		}
	}
}

// hasNamesOf goes by names alone, since a constraint or a type parameter can hide that a type implements an interface.
func hasNamesOf(methods *types.MethodSet, abstract *types.Interface) bool {
	for method := range abstract.Methods() {
		if methods.Lookup(method.Pkg(), method.Name()) == nil {
			return false
		}
	}
	return true
}
