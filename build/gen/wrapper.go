package main

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var modeSets = map[string]struct{ code, words string }{
	"all":         {"backend.AllModes", "all"},
	"init":        {"backend.Init", "Init"},
	"init,deinit": {"backend.Init | backend.Deinit", "Init, Deinit"},
}

// kindFields has what the option "kind" adds to a core.EntryPoint.
var kindFields = map[string]string{"": "", "enqueue": ", Enqueues: true", "wait": ", Waits: true"}

// wrappers returns the package's entry points.
func (p *publicPackage) wrappers() []byte {
	body := new(text)
	body.line("var (")
	for _, c := range p.calls {
		if !c.exempt {
			body.line("%s = core.EntryPoint{Name: %q, Modes: %s, Closes: %t%s}",
				c.entry(), c.publicName(), modeSets[c.modes].code, c.closes(), kindFields[c.options["kind"]])
		}
	}
	body.line(")")
	for _, c := range p.calls {
		if !c.exempt {
			c.wrap(body)
		}
	}

	imports := maps.Clone(p.imports)
	for _, dir := range []string{"build/tags", "internal/backend", "internal/core", "internal/handle"} {
		imports[dir[strings.LastIndex(dir, "/")+1:]] = module + "/" + dir
	}
	code := regexp.MustCompile(`(?m)//.*$|"[^"]*"`).ReplaceAll(body.Bytes(), nil)
	var standard, ours []string
	for name, path := range imports {
		if !regexp.MustCompile(`[^\w.]` + name + `\.[A-Z]`).Match(code) {
			continue
		}
		if strings.HasPrefix(path, module) {
			ours = append(ours, `"`+path+`"`)
		} else {
			standard = append(standard, `"`+path+`"`)
		}
	}
	slices.Sort(standard)
	slices.Sort(ours)
	t := goFile(p.name)
	t.line("import (\n%s\n\n%s\n)\n\n%s", strings.Join(standard, "\n"), strings.Join(ours, "\n"), body.Bytes())
	return t.Bytes()
}

func (c *call) entry() string { return "entry" + strings.ReplaceAll(c.name, ".", "") }

func (c *call) closes() bool {
	return strings.HasSuffix(c.name, ".Close") || strings.HasSuffix(c.name, ".CloseAll")
}

// publicName is the call's name in errors. Two packages have an Open.
func (c *call) publicName() string {
	if c.pkg == "nvrmgpu" || strings.Contains(c.name, ".") {
		return c.name
	}
	return c.pkg + "." + c.name
}

// selfParameter names the parameter by which a call gets its own public handle.
const selfParameter = "self"

// signature is how a wrapper looks from outside, and how it calls inwards.
type signature struct {
	receiver, name  string
	params, results []variable
	// ref is the expression for the public handle.
	ref    string
	invoke string
}

func (c *call) signature() signature {
	s := signature{name: c.name, invoke: "object.Close(&gate.Call)", results: []variable{{kind: "error"}}}
	args := []string{"&gate.Call"}
	if c.fn != nil {
		s.params, s.results = fields(c.fn.Type.Params)[1:], fields(c.fn.Type.Results)
	}
	if kind, method, ok := strings.Cut(c.name, "."); ok {
		s.name, s.ref = method, strings.ToLower(kind[:1])
		s.receiver = "(" + s.ref + " *" + kind + ")"
		if c.fn != nil {
			s.params, args = s.params[1:], append(args, "object")
		}
		if field := c.options["field"]; field != "" {
			s.params, args = s.params[1:], append(args, s.ref)
			s.receiver, s.ref = "("+s.ref+" "+kind+")", s.ref+"."+field
		}
	}
	for i, param := range s.params {
		switch {
		case i == 0 && c.options["handle"] != "":
			s.ref, s.params[0].kind = param.name, "*"+c.options["handle"]
			args = append(args, "object")
		case param.name == selfParameter:
			args = append(args, s.ref)
		case strings.HasPrefix(param.kind, "..."):
			args = append(args, param.name+"...")
		default:
			args = append(args, param.name)
		}
	}
	s.params = slices.DeleteFunc(s.params, func(v variable) bool { return v.name == selfParameter })
	if c.fn != nil {
		var declared, passed []string
		for _, param := range fields(c.fn.Type.TypeParams) {
			declared, passed = append(declared, param.name+" "+param.kind), append(passed, param.name)
		}
		s.name += brackets(declared)
		s.invoke = c.fn.Name.Name + brackets(passed) + "(" + strings.Join(args, ", ") + ")"
	}
	return s
}

func brackets(list []string) string {
	if list == nil {
		return ""
	}
	return "[" + strings.Join(list, ", ") + "]"
}

func declare(list []variable) string {
	parts := make([]string, len(list))
	for i, v := range list {
		parts[i] = v.name
		if i == len(list)-1 || list[i+1].kind != v.kind {
			parts[i] += " " + v.kind
		}
	}
	return strings.Join(parts, ", ")
}

// nameResults names the error, which Guard sets. It returns the names of the
// values before it, and the declaration of the one that go doc shows no name for.
func (s *signature) nameResults() (values, local string) {
	for i := range s.results {
		switch result := &s.results[i]; {
		case result.kind == "error":
			result.name = "err"
		case result.name == "" || result.name == "_":
			result.name, local = "_", "var result "+result.kind
			values += "result, "
		default:
			values += result.name + ", "
		}
	}
	return values, local
}

func (c *call) wrap(t *text) {
	s, entry := c.signature(), c.entry()
	values, local := s.nameResults()
	// leave is the statement that returns an error. A call without one drops it.
	leave := func(err string) string { return "return " + values + err }
	assign := values + "err = " + s.invoke
	dropsError := !slices.ContainsFunc(s.results, func(v variable) bool { return v.kind == "error" })
	if dropsError {
		leave = func(err string) string { return "_ = " + err + "\nreturn " + strings.TrimSuffix(values, ", ") }
		assign = strings.TrimSuffix(values, ", ") + " = " + s.invoke
	}

	t.line("\n%s", strings.Join(c.doc, "\n"))
	switch {
	case !c.safety:
		t.line("//\n// It is outside the safety subset.")
	case c.modes != "all":
		t.line("//\n// Modes: %s.", modeSets[c.modes].words)
	}
	t.line("func %s %s(%s) (%s) {", s.receiver, s.name, declare(s.params), declare(s.results))
	if local != "" {
		t.line("%s", local)
	}
	if dropsError {
		t.line("var err error")
	}
	if s.results[0].name == "fd" {
		t.line("fd = -1")
	}
	if c.closes() {
		t.line("if %s == nil {\nreturn nil\n}", s.ref)
	}
	if !c.safety {
		t.line("if tags.Safety {\n%s\n}", leave(entry+".Unsupported()"))
	}
	enter := "gate.EnterDomain(&" + entry + ", core.Backend(" + c.options["backend"] + ").Domain())"
	if c.object != "" {
		ref := "(*handle.Ref[" + c.object + "])(" + s.ref + ")"
		if strings.HasPrefix(c.options["handle"], "compute.") {
			ref = "handle.Of(" + s.ref + ")" // The type of its object is not exported.
		}
		t.line("ref := %s\nobject := ref.Object()", ref)
		t.line("if object == nil {\n%s\n}", leave(entry+".NoHandle()"))
		enter = "gate.Enter(&" + entry + ", ref.Latch(), object.Base())"
	}
	t.line("var gate core.Gate")
	direct := c.options["leave"] == "direct"
	switch {
	case !c.safety:
		t.line("defer gate.Leave()")
	case direct:
		t.line("if tags.Safety {\ndefer gate.Guard(&%s, &err)\n}", entry)
	default:
		t.line("if tags.Safety {\ndefer gate.Guard(&%s, &err)\n} else {\ndefer gate.Leave()\n}", entry)
	}
	t.line("if err = %s; err == nil {\n%s\n}", enter, assign)
	exit := "gate.Exit(&" + entry + ", err)"
	if c.safety && direct {
		t.line("err = %s\nif !tags.Safety {\ngate.Leave()\n}", exit)
		exit = "err"
	}
	t.line("%s\n}", leave(exit))
}
