package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// An entry point is an unexported function whose doc comment is the public one
// and ends with
//
//	//nvrm:call NAME subset=safety|standard modes=all|init|init,deinit [option]
//
// Its first parameter is the *entry.Call. NAME is Type.Method, and then the
// second parameter is the object behind the handle. Or NAME is a function, with
// one of these options:
//
//	handle=TYPE   the second parameter is the object behind a *TYPE, or an interface to it
//	backend=EXPR  the call has no handle; EXPR gives its nvrmgpu.Backend
//
// A method of a plain value that holds a handle has field=NAME, and gets the
// value as its third parameter. A method that returns no error gives its zero
// value when it is refused. Close needs no function: a handle type's comment
// may end with "//nvrm:close SUBSET" and the text for it.
//
// The flight recorder notes each call. With kind=wait it notes the time too. With
// kind=enqueue it notes only a failure, since it has the call's operations.
//
// In the standard build a call ends in a deferred function, in case the application's
// code panics inside it. An enqueue runs none of that code and has leave=direct, since
// the defer costs it a twentieth of its time.
//
// An exported function that touches no GPU is not wrapped. "//nvrm:exempt" puts
// it in the tables. One that only prepares the arguments of an entry point, and
// leaves every check of a handle to it, names that with "//nvrm:through NAME". Any
// other exported function must not return an error.
const (
	callDirective    = "//nvrm:call "
	closeDirective   = "//nvrm:close "
	exemptDirective  = "//nvrm:exempt"
	throughDirective = "//nvrm:through "
)

var optionNames = []string{"subset", "modes", "handle", "backend", "field", "kind", "leave"}

// call is one entry point.
type call struct {
	pkg, name string
	safety    bool
	modes     string
	exempt    bool
	options   map[string]string
	doc       []string

	// object is the type behind the handle.
	object string
	// fn is the implementation. It is nil for Close.
	fn *ast.FuncDecl
}

type publicPackage struct {
	name    string
	calls   []call
	imports map[string]string // path by name
}

func parsePackage(dir string) (*publicPackage, error) {
	p := &publicPackage{name: filepath.Base(dir), imports: map[string]string{}}
	names, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") || strings.HasSuffix(name, "_gen.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		if err := p.add(file); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	slices.SortFunc(p.calls, func(a, b call) int { return strings.Compare(a.name, b.name) })
	return p, nil
}

func (p *publicPackage) add(file *ast.File) error {
	for _, spec := range file.Imports {
		importPath, _ := strconv.Unquote(spec.Path.Value)
		p.imports[path.Base(importPath)] = importPath
	}
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if err := p.addFunction(decl); err != nil {
				return fmt.Errorf("%s: %w", decl.Name, err)
			}
		case *ast.GenDecl:
			if _, rest, ok := directive(decl.Doc, closeDirective); ok {
				spec := decl.Specs[0].(*ast.TypeSpec)
				if err := p.addClose(spec, rest); err != nil {
					return fmt.Errorf("%s: %w", spec.Name, err)
				}
			}
		}
	}
	return nil
}

// directive returns the comment's lines before the directive, and what follows
// it on its line. Several such lines are joined.
func directive(doc *ast.CommentGroup, prefix string) (before []string, rest string, found bool) {
	if doc == nil {
		return nil, "", false
	}
	for _, comment := range doc.List {
		if text, ok := strings.CutPrefix(comment.Text, prefix); ok {
			rest, found = strings.TrimSpace(rest+"\n"+text), true
		} else if !found {
			before = append(before, comment.Text)
		}
	}
	for len(before) > 0 && before[len(before)-1] == "//" {
		before = before[:len(before)-1]
	}
	return before, rest, found
}

func (p *publicPackage) addClose(spec *ast.TypeSpec, rest string) error {
	subset, text, _ := strings.Cut(rest, " ")
	if err := checkSubset(subset); err != nil {
		return err
	}
	c := call{
		pkg: p.name, name: spec.Name.Name + ".Close", safety: subset == "safety", modes: "init,deinit",
		object: types.ExprString(spec.Type.(*ast.IndexExpr).Index),
	}
	if !c.safety {
		c.modes = "all"
	}
	for line := range strings.SplitSeq(text, "\n") {
		c.doc = append(c.doc, "// "+line)
	}
	p.calls = append(p.calls, c)
	return nil
}

func checkSubset(subset string) error {
	if subset != "safety" && subset != "standard" {
		return fmt.Errorf("subset is %q; it must be safety or standard", subset)
	}
	return nil
}

func (p *publicPackage) addFunction(fn *ast.FuncDecl) error {
	if _, _, ok := directive(fn.Doc, exemptDirective); ok {
		p.calls = append(p.calls, call{pkg: p.name, name: fn.Name.Name, safety: true, modes: "all", exempt: true})
		return nil
	}
	doc, rest, ok := directive(fn.Doc, callDirective)
	if !ok {
		if _, _, through := directive(fn.Doc, throughDirective); isPublic(fn) && returnsError(fn) && !through {
			return fmt.Errorf("an exported function that can fail needs a %sannotation", callDirective)
		}
		return nil
	}
	words := strings.Fields(rest)
	c := call{pkg: p.name, name: words[0], doc: doc, fn: fn, options: map[string]string{}}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		if !slices.Contains(optionNames, key) {
			return fmt.Errorf("unknown option %q; the options are %s", key, strings.Join(optionNames, ", "))
		}
		c.options[key] = value
	}
	c.safety, c.modes = c.options["subset"] == "safety", c.options["modes"]
	if err := checkSubset(c.options["subset"]); err != nil {
		return err
	}
	if _, ok := modeSets[c.modes]; !ok {
		return fmt.Errorf("modes is %q; it must be all, init or init,deinit", c.modes)
	}
	if _, ok := kindFields[c.options["kind"]]; !ok {
		return fmt.Errorf("kind is %q; it must be enqueue or wait", c.options["kind"])
	}
	if c.options["backend"] == "" {
		c.object = strings.TrimPrefix(fields(fn.Type.Params)[1].kind, "*")
	}
	p.calls = append(p.calls, c)
	return nil
}

func isPublic(fn *ast.FuncDecl) bool {
	return fn.Name.IsExported() && (fn.Recv == nil || ast.IsExported(strings.TrimPrefix(fields(fn.Recv)[0].kind, "*")))
}

func returnsError(fn *ast.FuncDecl) bool {
	results := fields(fn.Type.Results)
	return len(results) > 0 && results[len(results)-1].kind == "error"
}

// variable is a parameter or a result.
type variable struct{ name, kind string }

func fields(list *ast.FieldList) (all []variable) {
	if list == nil {
		return nil
	}
	for _, field := range list.List {
		kind := types.ExprString(field.Type)
		if field.Names == nil {
			all = append(all, variable{"", kind})
		}
		for _, name := range field.Names {
			all = append(all, variable{name.Name, kind})
		}
	}
	return all
}
