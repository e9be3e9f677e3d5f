package demangle

import (
	"bytes"
	"strconv"
	"strings"
)

// printer writes a tree as C++. Once it has passed a limit it sets failed, and
// every further step does nothing.
type printer struct {
	text   []byte
	limit  int // of the text, and of the steps
	steps  int
	depth  int
	failed bool

	context
}

// context is what decides the meaning of a template parameter.
type context struct {
	template *template
	// element is the one of each pack that is meant, while an expansion is printed.
	element     int
	inExpansion bool
	inLambda    bool // in the parameters of a lambda, where a template parameter is an auto
}

// template holds the arguments of a function template. They may themselves name
// the parameters of the function that they were written in, which is outer.
type template struct {
	arguments *node
	outer     *template
}

// write has dozens of callers, and a copy in each would add to the size of firmware.
//
//go:noinline
func (p *printer) write(text string) {
	if len(p.text)+len(text) > p.limit {
		p.failed = true
	}
	if !p.failed {
		p.text = append(p.text, text...)
	}
}

func (p *printer) endsWith(text string) bool { return bytes.HasSuffix(p.text, []byte(text)) }

// step counts a unit of work, and reports whether printing may go on.
func (p *printer) step() bool {
	p.steps++
	if p.steps > p.limit || p.depth > maxDepth {
		p.failed = true
	}
	return !p.failed
}

// descend starts a level of recursion. The caller defers ascend, which undoes
// whatever the level has done to the context.
func (p *printer) descend() context {
	p.depth++
	return p.context
}

func (p *printer) ascend(outer context) {
	p.depth--
	p.context = outer
}

// argument returns what a template parameter stands for, or nil.
func (p *printer) argument(n *node) *node {
	if p.template == nil || n.index >= len(p.template.arguments.parts) {
		return nil
	}
	return p.template.arguments.parts[n.index]
}

// resolve follows template parameters to what they stand for, and moves to the context of that.
func (p *printer) resolve(n *node) *node {
	for n.kind == parameter && !p.inLambda && p.step() {
		argument := p.argument(n)
		if argument == nil || argument.kind == pack && p.inExpansion && p.element >= len(argument.parts) {
			p.failed = true
			break
		}
		if argument.kind == pack && p.inExpansion {
			argument = argument.parts[p.element]
		}
		n, p.context = argument, context{template: p.template.outer}
	}
	return n
}

func (p *printer) print(n *node) {
	p.printLeft(n)
	p.printRight(n)
}

// printLeft writes all of a node but the part that follows the name in a
// declaration. Of int (*name)[3] it writes "int (*".
func (p *printer) printLeft(n *node) {
	defer p.ascend(p.descend())
	n = p.resolve(n)
	if !p.step() {
		return
	}
	switch n.kind {
	case word:
		p.write(n.text)
	case phrase:
		p.printPhrase(n.text, n.parts...)
	case scoped:
		p.printPhrase("%::%", n.parts...)
	case instance:
		p.printPhrase("%<%>", n.parts...)
	case list, pack:
		p.printList(len(n.parts), func(i int) { p.print(n.parts[i]) })
	case expansion:
		p.printExpansion(n.parts[0])
	case packSize:
		p.write(strconv.Itoa(p.packSize(n.parts[0])))
	case parameter:
		p.write("auto:" + strconv.Itoa(n.index+1))
	case lambda:
		p.inLambda = true
		p.printPhrase("{lambda(%)#"+n.text+"}", n.parts...)
	case function:
		p.printFunction(n)
	case qualified:
		p.printLeft(n.parts[0])
		// const T adds nothing if T is const already.
		if !p.endsWith(n.text) {
			p.write(n.text)
		}
	case pointer:
		p.printPointer(n)
	default: // an array or a function type
		p.printLeft(n.parts[0])
	}
}

// printRight writes the rest of a type. Of int (*name)[3] it writes ") [3]".
func (p *printer) printRight(n *node) {
	defer p.ascend(p.descend())
	n = p.resolve(n)
	if n.kind < qualified || !p.step() {
		return
	}
	switch n.kind {
	case pointer:
		if p.needsParentheses(n.parts[0]) {
			p.write(")")
		}
	case array:
		if !p.endsWith("]") {
			p.write(" ")
		}
		p.printPhrase("[%]", n.parts[1])
	case functionType:
		if !p.endsWith(")") {
			p.write(" ")
		}
		p.printPhrase("(%)"+n.text, n.parts[1])
	}
	p.printRight(n.parts[0])
}

// printFunction gives the types of a function the arguments of its own template.
// Its name, which holds those arguments, belongs to the context around it.
func (p *printer) printFunction(n *node) {
	name, parameters, result := n.parts[0], n.parts[1], n.parts[2]
	around, own := p.context, p.context
	if arguments := name.templateArguments(); arguments != nil {
		own = context{template: &template{arguments, p.template}}
	}
	p.context = own
	p.print(result)
	p.context = around
	p.print(name)
	p.context = own
	p.printPhrase("(%)"+n.text, parameters)
}

func (p *printer) printPointer(n *node) {
	p.printLeft(n.parts[0])
	switch {
	case p.needsParentheses(n.parts[0]):
		p.write(" (")
	case len(n.parts) > 1:
		p.write(" ")
	case n.text != "*" && p.endsWith("&"):
		// A reference to a reference is one reference, and an rvalue one only if both are.
		if n.text == "&" && p.endsWith("&&") {
			p.text = p.text[:len(p.text)-1]
		}
		return
	}
	if len(n.parts) > 1 {
		p.print(n.parts[1])
	}
	p.write(n.text)
}

// needsParentheses reports whether a pointer to this type is written as (*).
func (p *printer) needsParentheses(n *node) bool {
	defer p.ascend(p.descend())
	n = p.resolve(n)
	for n.kind == qualified && p.step() {
		n = p.resolve(n.parts[0])
	}
	return n.kind == array || n.kind == functionType
}

func (p *printer) printPhrase(text string, parts ...*node) {
	for _, part := range parts {
		var before string
		before, text, _ = strings.Cut(text, "%")
		p.write(before)
		p.print(part)
	}
	p.write(text)
}

// printList puts commas between the items that are not empty, as an empty pack is.
func (p *printer) printList(count int, printItem func(i int)) {
	start := len(p.text)
	for i := 0; i < count && !p.failed; i++ {
		end := len(p.text)
		if end > start {
			p.write(", ")
		}
		itemStart := len(p.text)
		printItem(i)
		if len(p.text) == itemStart {
			p.text = p.text[:end]
		}
	}
}

func (p *printer) printExpansion(pattern *node) {
	if p.inLambda { // auto... has no elements yet.
		p.printPhrase("(%)...", pattern)
		return
	}
	p.printList(p.packSize(pattern), func(i int) {
		p.element, p.inExpansion = i, true
		p.print(pattern)
	})
}

// packSize returns the length of the first pack that a pattern names.
func (p *printer) packSize(pattern *node) int {
	found := p.findPack(pattern)
	if found == nil {
		p.failed = true
		return 0
	}
	return len(found.parts)
}

func (p *printer) findPack(n *node) *node {
	defer p.ascend(p.descend())
	if !p.step() || n.kind == expansion || n.kind == lambda || n.kind == function {
		return nil // The parameters in these are not the pattern's.
	}
	if argument := p.argument(n); n.kind == parameter && argument != nil && argument.kind == pack {
		return argument
	}
	for _, part := range n.parts {
		if found := p.findPack(part); found != nil || p.failed {
			return found
		}
	}
	return nil
}
