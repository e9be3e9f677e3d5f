package demangle

import (
	"strconv"
	"strings"

	"github.com/nvrm-go/nvrm/internal/digits"
)

// parser has a method for each production of the ABI's grammar, mostly under the
// name that it has there. The first mistake sets failed and empties the input.
// So no method returns an error, and every loop ends.
type parser struct {
	rest   string
	failed bool
	depth  int
	// substitutions is what S_, S0_, S1_, ... stand for.
	substitutions []*node
	// identifier is the latest one outside template arguments, which a constructor repeats.
	identifier *node
	// hasNoResult is set by the name of a constructor, a destructor or a conversion.
	hasNoResult bool

	// For when the rest fails: the symbol's own name, with and without its template arguments.
	wholeName, templateName *node
}

func (p *parser) fail() *node {
	p.rest, p.failed = "", true
	return newNode(word, "")
}

// descend counts a level of recursion, until the caller's deferred ascend.
func (p *parser) descend() {
	p.depth++
	if p.depth > maxDepth {
		p.fail()
	}
}

func (p *parser) ascend() { p.depth-- }

// skip takes a prefix, if it is there. It is not inlined, for the same reason as newNode.
//
//go:noinline
func (p *parser) skip(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *parser) expect(prefix string) {
	if !p.skip(prefix) {
		p.fail()
	}
}

// nextIn reports whether the next byte is one of these.
func (p *parser) nextIn(set string) bool {
	return p.rest != "" && strings.IndexByte(set, p.rest[0]) >= 0
}

const decimal = "0123456789"

// span takes the bytes for as long as they are in the set.
func (p *parser) span(set string) string {
	start := p.rest
	p.rest = strings.TrimLeft(start, set)
	return start[:len(start)-len(p.rest)]
}

// nameBytes reads the number that comes before a name.
func (p *parser) nameBytes() (int, bool) {
	n, ok := digits.Parse(p.span(decimal), 10, 31)
	return int(n), ok
}

// ordinal reads "_" as 0, "0_" as 1, "1_" as 2 and so on.
func (p *parser) ordinal(base int) int {
	number := p.span(digits.All[:base])
	p.expect("_")
	if number == "" {
		return 0
	}
	n, ok := digits.Parse(number, base, 24)
	if !ok {
		p.fail()
	}
	return int(n) + 1
}

// untilEnd reads items up to the E that closes them.
func (p *parser) untilEnd(k kind, item func() *node) *node {
	items := newNode(k, "")
	for !p.skip("E") && !p.failed {
		items.parts = append(items.parts, item())
	}
	return items
}

func (p *parser) remember(n *node) *node {
	p.substitutions = append(p.substitutions, n)
	return n
}

// encoding reads the name of a variable, or that of a function with its type.
// Only a template's result is mangled, and keepResult says whether to print it.
func (p *parser) encoding(keepResult bool) *node {
	p.descend()
	defer p.ascend()
	name, qualifiers := p.name()
	if p.depth == 1 && !p.failed {
		p.wholeName = name
	}
	if p.rest == "" || p.nextIn("E") {
		return name
	}
	result := newNode(word, "")
	if name.templateArguments() != nil && !p.hasNoResult {
		t := p.typ()
		if keepResult {
			result = newNode(phrase, "% ", t)
		}
	}
	return newNode(function, qualifiers, name, p.parameters(), result)
}

// name also returns the qualifiers of a member function, such as " const".
func (p *parser) name() (name *node, qualifiers string) {
	switch {
	case p.skip("N"):
		return p.nestedName()
	case p.skip("Z"):
		return p.localName()
	case p.skip("St"):
		name = newNode(scoped, "", newNode(word, "std"), p.unqualifiedName())
	case p.skip("S"):
		return p.withArguments(p.substitution()), ""
	default:
		name = p.unqualifiedName()
	}
	if p.nextIn("I") {
		p.remember(name)
	}
	return p.withArguments(name), ""
}

// nestedName reads a::b<T>::c. Each prefix of it can be referred to later.
func (p *parser) nestedName() (name *node, qualifiers string) {
	qualifiers = p.qualifiers() + p.referenceQualifier()
	for !p.skip("E") && !p.failed {
		isNew := true
		switch {
		case name == nil && p.skip("St"):
			name, isNew = newNode(word, "std"), false
		case name == nil && p.skip("S"):
			name, isNew = p.substitution(), false
		case name == nil && p.skip("T"):
			name = p.templateParameter()
		case name == nil && (p.skip("DT") || p.skip("Dt")):
			name = p.decltype()
		case name == nil:
			name = p.unqualifiedName()
		case p.nextIn("I"):
			name = p.withArguments(name)
		case p.skip("M"): // The lambda that follows initialises this member.
			isNew = false
		default:
			name = newNode(scoped, "", name, p.unqualifiedName())
		}
		if isNew && !p.nextIn("E") {
			p.remember(name)
		}
	}
	if name == nil {
		return p.fail(), ""
	}
	return name, qualifiers
}

// localName reads a name inside a function, such as a static variable or a lambda.
func (p *parser) localName() (name *node, qualifiers string) {
	p.descend()
	defer p.ascend()
	enclosing := p.encoding(false)
	p.expect("E")
	name, qualifiers = p.name()
	// A discriminator tells locals of one name apart. C++ has no way to write it.
	if p.skip("__") {
		p.span(decimal)
		p.expect("_")
	} else if p.skip("_") {
		p.span(decimal)
	}
	return newNode(scoped, "", enclosing, name), qualifiers
}

func (p *parser) unqualifiedName() *node {
	var name *node
	hasNoResult := false
	p.skip("L") // internal linkage
	switch {
	case p.nextIn(decimal):
		name = p.sourceName()
		p.identifier = name
	case p.skip("Ul"):
		parameters := p.parameters()
		p.expect("E")
		name = newNode(lambda, strconv.Itoa(p.ordinal(10)+1), parameters)
	case p.skip("Ut"):
		name = newNode(word, "{unnamed type#"+strconv.Itoa(p.ordinal(10)+1)+"}")
	case p.identifier != nil && (p.skip("C1") || p.skip("C2") || p.skip("C4")):
		name, hasNoResult = p.identifier, true
	case p.identifier != nil && (p.skip("D0") || p.skip("D1") || p.skip("D2") || p.skip("D4")):
		name, hasNoResult = newNode(phrase, "~%", p.identifier), true
	case p.skip("cv"):
		name, hasNoResult = newNode(phrase, "operator %", p.typ()), true
	default:
		symbol, _ := p.operator()
		name = newNode(word, "operator"+symbol)
	}
	for p.skip("B") {
		name = newNode(phrase, "%[abi:%]", name, p.sourceName())
	}
	p.hasNoResult = hasNoResult
	return name
}

func (p *parser) sourceName() *node {
	size, ok := p.nameBytes()
	if !ok || size == 0 || size > len(p.rest) {
		return p.fail()
	}
	name := p.rest[:size]
	p.rest = p.rest[size:]
	if strings.HasPrefix(name, "_GLOBAL__N") {
		name = "(anonymous namespace)"
	}
	return newNode(word, name)
}

// The standard library's names that have a code of their own after S, and those codes.
const abbreviationCodes = "absiod"

var abbreviations = [len(abbreviationCodes)]string{
	"std::allocator",
	"std::basic_string",
	"std::basic_string<char, std::char_traits<char>, std::allocator<char>>",
	"std::basic_istream<char, std::char_traits<char>>",
	"std::basic_ostream<char, std::char_traits<char>>",
	"std::basic_iostream<char, std::char_traits<char>>",
}

// substitution reads what follows an S.
func (p *parser) substitution() *node {
	for i, text := range abbreviations {
		if p.skip(abbreviationCodes[i : i+1]) {
			return newNode(word, text)
		}
	}
	if i := p.ordinal(36); i < len(p.substitutions) {
		return p.substitutions[i]
	}
	return p.fail()
}

// templateParameter reads what follows a T.
func (p *parser) templateParameter() *node { return &node{kind: parameter, index: p.ordinal(10)} }

// withArguments adds the template arguments that follow a name, if any do.
func (p *parser) withArguments(name *node) *node {
	if !p.skip("I") {
		return name
	}
	if p.depth == 1 {
		p.templateName = name
	}
	// The names inside the arguments must not be taken for the one that they follow.
	identifier, hasNoResult := p.identifier, p.hasNoResult
	arguments := p.untilEnd(list, p.templateArgument)
	p.identifier, p.hasNoResult = identifier, hasNoResult
	return newNode(instance, "", name, arguments)
}

func (p *parser) templateArgument() *node {
	p.descend()
	defer p.ascend()
	switch {
	case p.skip("X"):
		value := p.expression()
		p.expect("E")
		return value
	case p.skip("L"):
		return p.literal()
	case p.skip("J"), p.skip("I"): // Old compilers wrote a pack with I.
		return p.untilEnd(pack, p.templateArgument)
	}
	return p.typ()
}
