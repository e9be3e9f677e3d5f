package cubin

import (
	"sort"
	"strings"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/lists"
)

// Function finds a kernel by its name in the cubin, or by any C++ name that
// fits only one: scale, vision::scale, scale<float, 3> or scale<float, 3>(float*).
func (m *Module) Function(name string) (*Function, error) {
	i, err := m.functionIndex.find("kernel", name)
	if err != nil {
		return nil, err
	}
	return &m.Functions[i], nil
}

// SourceName returns the C++ name of one of m's kernels, with its parameters only if it has overloads.
func (m *Module) SourceName(f *Function) string {
	name := withoutParameters(f.Demangled)
	if found, _ := m.Function(name); found != f {
		return f.Demangled
	}
	return name
}

// Variable finds a variable, by the same rules as Function.
func (m *Module) Variable(name string) (*Variable, error) {
	i, err := m.variableIndex.find("variable", name)
	if err != nil {
		return nil, err
	}
	return &m.Variables[i], nil
}

// indexNames makes the module's kernels and variables ready for lookup.
func (m *Module) indexNames() {
	var functions, variables []symbolName
	for _, f := range m.Functions {
		functions = append(functions, symbolName{f.Name, f.Demangled})
	}
	for _, v := range m.Variables {
		variables = append(variables, symbolName{v.Name, v.Demangled})
	}
	m.functionIndex, m.variableIndex = newNameIndex(functions), newNameIndex(variables)
}

type symbolName struct{ mangled, demangled string }

func (n symbolName) String() string {
	if n.mangled == n.demangled {
		return shortName(n.mangled)
	}
	return shortName(n.demangled) + " = " + shortName(n.mangled)
}

// nameIndex finds a symbol without visiting the others. Modules that are built
// from templates have thousands of kernels, and programs look up all of them.
//
// A C++ name may leave out outer scopes. So a key spells the name from the
// inside out (see keyOf), and the symbols that a name fits are those whose
// keys start with its key. In a sorted list they lie side by side.
type nameIndex struct {
	names   []symbolName
	mangled map[string]int
	keys    []nameKey // sorted
}

type nameKey struct {
	text   string
	symbol int
}

func newNameIndex(names []symbolName) nameIndex {
	index := nameIndex{names: names, mangled: make(map[string]int, len(names))}
	for i, name := range names {
		index.mangled[name.mangled] = i
		unqualified, scopes, _ := strings.Cut(string(keyOf(name.demangled, nil)), " ")
		for _, form := range forms(unqualified) {
			index.keys = append(index.keys, nameKey{form + " " + scopes, i})
		}
	}
	// This package sorts with lists.Sort. Each use of slices.SortFunc with another
	// type would add some 25 KiB to a program, and the safety build has a size limit.
	lists.Sort(index.keys, func(i, j int) bool {
		a, b := index.keys[i], index.keys[j]
		return a.text < b.text || a.text == b.text && a.symbol < b.symbol
	})
	return index
}

// find returns the position of the one symbol that name fits.
func (x *nameIndex) find(what, name string) (int, error) {
	if i, ok := x.mangled[name]; ok {
		return i, nil
	}
	var room [2048]byte // so that only a longer name allocates
	switch matches := x.matches(keyOf(name, room[:])); len(matches) {
	case 0:
		has := listed(len(x.names), func(i int) string { return x.names[i].String() })
		return 0, errs.Bad("the module has no %s %.200q; it has %s", what, name, has)
	case 1:
		return matches[0].symbol, nil
	default:
		choices := listed(len(matches), func(i int) string { return x.names[matches[i].symbol].String() })
		return 0, errs.Bad("%s name %.200q is ambiguous; use one of %s", what, name, choices)
	}
}

// matches returns the symbols that have exactly the name's scopes, or else those
// that have more scopes around them. So f can be named even if there is an a::f.
func (x *nameIndex) matches(wanted []byte) []nameKey {
	first := sort.Search(len(x.keys), func(i int) bool { return x.keys[i].text >= string(wanted) })
	rest := x.keys[first:]
	count := sort.Search(len(rest), func(i int) bool { return rest[i].text != string(wanted) })
	if count == 0 {
		count = sort.Search(len(rest), func(i int) bool {
			text := rest[i].text
			return text[:min(len(text), len(wanted))] != string(wanted)
		})
	}
	return rest[:count]
}
