package cubin

import (
	"slices"
	"strings"

	"github.com/nvrm-go/nvrm/internal/cubin/demangle"
)

// A symbol's demangled name and the name that a user asks for both become a key, and
// are then compared as text. A key spells the unqualified name, with any template
// arguments and parameters, and then its scopes from the inside out. A space ends each
// part, and there is no other: a::b::f<int> is "f<int> b a ".

// keyOf returns the key of a name, in room if it fits there.
//
// It drops what differs from one way of writing a name to another, so
// that a name can be typed, or be pasted from c++filt or from a profiler. That is
// spaces, the return type, the type of an integer as in 3u or (short)3, and in
// template arguments the scope that nvcc puts around static functions.
func keyOf(text string, room []byte) []byte {
	key, part := room[:0], 0 // Each part is reversed as it ends, and the whole in the end.
	var previous string      // the last token but for spaces
	angles, parentheses := 0, 0
	for text != "" {
		var token string
		token, text = nextToken(text)
		outermost := angles == 0 && parentheses == 0
		if outermost && followsType(previous, token, text) {
			key, part = key[:0], 0 // All so far was the return type.
		}
		switch {
		case token == " ":
			continue
		case outermost && token == "::":
			key = append(key, ' ')
			slices.Reverse(key[part:])
			part, previous = len(key), token
			continue
		case !outermost && strings.HasPrefix(token, "_INTERNAL_"): // It holds a hash that changes with the source.
			text = strings.TrimPrefix(text, "::")
			continue
		case !outermost && isDigit(token[0]):
			token = strings.TrimRight(token, "ulUL")
		case token == "(" && integerCastBytes(text) > 0:
			text = text[integerCastBytes(text):]
			continue
		case token == "(":
			parentheses++
		case token == ")":
			parentheses--
		case token == "<" && parentheses == 0: // In parentheses it may be an operator.
			angles++
		case token == ">" && parentheses == 0:
			angles--
		}
		key, previous = append(key, token...), token
	}
	key = append(key, ' ')
	slices.Reverse(key[part:])
	slices.Reverse(key)
	return key
}

// followsType reports whether token starts a name right after the end of a type.
func followsType(previous, token, rest string) bool {
	startsName := isWord(token) || token == "(" && strings.HasPrefix(rest, "anonymous namespace)")
	return startsName && (isWord(previous) || previous == ">")
}

// nextToken takes a word, a "::" or else one byte.
func nextToken(text string) (token, rest string) {
	size := 1
	switch {
	case strings.HasPrefix(text, "::"):
		size = len("::")
	case isWord(text):
		for size < len(text) && isWord(text[size:]) {
			size++
		}
	}
	return text[:size], text[size:]
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

// isWord reports whether text starts with a byte of an identifier or a number.
func isWord(text string) bool {
	if text == "" {
		return false
	}
	c := text[0]
	return isDigit(c) || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c == '_' || c == '$' || c >= 0x80
}

// integerCastBytes returns the length of the "short)" that "short)3" starts with, or 0 if there is no such cast.
func integerCastBytes(text string) int {
	const longest = len("unsigned long long)3")
	name, value, _ := strings.Cut(text[:min(len(text), longest)], ")")
	if value != "" && (isDigit(value[0]) || value[0] == '-') && demangle.IsIntegerType(name) {
		return len(name) + len(")")
	}
	return 0
}

// forms returns the ways to write an unqualified name: f, f<int> and f<int>(int*).
func forms(unqualified string) []string {
	// Each is a prefix of the next, so that any which are equal lie side by side.
	name := withoutParameters(unqualified)
	identifier := name
	if end := strings.IndexAny(identifier, "<(["); end > 0 {
		identifier = identifier[:end]
	}
	return slices.Compact([]string{identifier, name, unqualified})
}

// withoutParameters cuts off the parentheses that end a function's name.
func withoutParameters(name string) string {
	if !strings.HasSuffix(name, ")") {
		return name
	}
	depth := 0
	for i := len(name) - 1; i > 0; i-- {
		switch name[i] {
		case ')':
			depth++
		case '(':
			depth--
		}
		if depth == 0 {
			return name[:i]
		}
	}
	return name
}

// ParamTypes returns the C++ type of each parameter, or nil if the kernel's name
// does not give them, as when it is extern "C".
func (f *Function) ParamTypes() []string {
	start := len(withoutParameters(f.Demangled))
	if f.Demangled == f.Name || start == len(f.Demangled) {
		return nil
	}
	list := f.Demangled[start+len("(") : len(f.Demangled)-len(")")]
	var types []string
	from, angles, parentheses := 0, 0, 0
	for i, c := range []byte(list) {
		switch {
		case c == '(':
			parentheses++
		case c == ')':
			parentheses--
		case parentheses > 0: // Here an angle may be an operator.
		case c == '<':
			angles++
		case c == '>':
			angles--
		case c == ',' && angles == 0:
			types, from = append(types, strings.Trim(list[from:i], " ")), i+1
		}
	}
	if types = append(types, strings.Trim(list[from:], " ")); len(types) != len(f.Params) {
		return nil
	}
	return types
}
