package cubin

import (
	"bytes"
	"strings"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/lists"
)

const (
	// MaxModuleBytes limits a module's allocation, zeroed variables included.
	MaxModuleBytes = 16 << 30
	// MaxAlign limits the alignment that a variable may ask for.
	MaxAlign = 4096

	sectionAlign  = 256 // suits code and constant banks on every chip
	prefetchBytes = 4096
	maxBankBytes  = 64 << 10
	bankCount     = 8
	variablesBank = 3

	codePrefix      = ".text."
	bankPrefix      = ".nv.constant"
	localPrefix     = ".nv.local."
	sharedPrefix    = ".nv.shared."
	initialisedData = ".nv.global.init"
	zeroedData      = ".nv.global"
)

// Module is a cubin laid out for the GPU, in two parts. The code part never changes
// once it is loaded: it has the code, 4 KiB for instruction prefetch to run into, and
// the compiler's constant banks. The variables follow, with the __constant__ ones.
// All offsets count from the start of the code, as if the parts lay together. A Module
// keeps nothing of the caller's image, and no method changes it.
type Module struct {
	SM        int        // that it was built for, which may be below the device's
	Size      int        // of both parts
	CodeBytes int        // the size of the code part, and so the offset of the variables
	Align     int        // of each part's address: a power of two from 256 to MaxAlign
	Functions []Function // the kernels, sorted by Name
	Variables []Variable // sorted by Name

	contents    []content
	relocations []relocation

	functionIndex, variableIndex nameIndex
}

// content is the initial bytes of part of the allocation.
type content struct {
	offset int
	data   []byte
}

// Variable is a __device__ or __constant__ variable.
type Variable struct {
	_            [0]func() // saves firmware a function for ==
	Name         string    // as in the cubin
	Demangled    string    // such as vision::taps
	Offset, Size int
	Constant     bool
}

// Parse reads a linked cubin that runs on the given architecture, or on any if sm is 0.
func Parse(cubin []byte, sm int) (*Module, error) {
	f, err := readELF(cubin, sm, false)
	if err != nil {
		return nil, err
	}
	return f.module()
}

// ParseObject reads an unlinked cubin, and treats each of its functions as a kernel.
// Bind gives its undefined variables their addresses.
func ParseObject(cubin []byte, sm int) (*Module, error) {
	f, err := readELF(cubin, sm, true)
	if err != nil {
		return nil, err
	}
	for i := range f.symbols {
		f.symbols[i].isKernel = f.symbols[i].kind == symbolFunction
	}
	return f.module()
}

func (f *elfFile) module() (_ *Module, err error) {
	m := &Module{SM: f.sm}
	if err := f.layOut(m); err != nil {
		return nil, err
	}
	for i := range f.sections {
		s := &f.sections[i]
		m.relocations, err = f.appendRelocations(m.relocations, s)
		if err != nil {
			return nil, err
		}
		if s.offset != notPlaced {
			m.contents = append(m.contents, content{s.offset, bytes.Clone(s.data)})
		}
	}
	f.inheritNeeds()
	if err := f.sharedRefusal(); err != nil {
		return nil, err
	}
	m.Functions, err = f.functions()
	if err != nil {
		return nil, err
	}
	m.Variables, err = f.variables()
	if err != nil {
		return nil, err
	}
	m.indexNames()
	return m, nil
}

// Load writes the whole module to dst, relocated for the GPU address of dst[0].
func (m *Module) Load(dst []byte, address uint64) error {
	if len(dst) < m.Size || address%uint64(m.Align) != 0 {
		return errs.Bad("the module needs %d bytes aligned to %d, and got %d at %#x", m.Size, m.Align, len(dst), address)
	}
	m.LoadParts(Part{dst[:m.CodeBytes], address}, Part{dst[m.CodeBytes:m.Size], address + uint64(m.CodeBytes)})
	return nil
}

// Part is the memory for one part of a module, and its GPU address.
type Part struct {
	Bytes   []byte
	Address uint64
}

// LoadParts is Load for parts that lie apart. The caller has sized and aligned them.
func (m *Module) LoadParts(code, variables Part) {
	// locate returns the part that holds an offset, and the offset of that part.
	locate := func(offset int) (Part, int) {
		if offset < m.CodeBytes {
			return code, 0
		}
		return variables, m.CodeBytes
	}
	clear(code.Bytes)
	clear(variables.Bytes)
	for _, c := range m.contents {
		part, start := locate(c.offset)
		copy(part.Bytes[c.offset-start:], c.data)
	}
	for _, r := range m.relocations {
		if r.undefined != "" {
			continue
		}
		patched, patchedStart := locate(r.at)
		home, homeStart := locate(r.section)
		r.store(patched.Bytes[r.at-patchedStart:], home.Address+uint64(r.section-homeStart)+r.offset)
	}
}

// Bind follows a load, and gives an undefined symbol its address in the code part.
func (m *Module) Bind(code []byte, symbol string, address uint64) {
	for _, r := range m.relocations {
		if r.undefined == symbol && r.at < m.CodeBytes {
			r.store(code[r.at:], address+r.offset)
		}
	}
}

// layOut gives an offset to each section that the GPU needs, and m its sizes.
func (f *elfFile) layOut(m *Module) error {
	l := layout{align: sectionAlign}
	if err := l.place(f.sections, (*section).isCode); err != nil {
		return err
	}
	l.size += prefetchBytes
	if err := l.place(f.sections, (*section).isCompilersBank); err != nil {
		return err
	}
	// The variables' alignment is not known yet, so their part starts at the largest.
	m.CodeBytes = roundUp(l.size, MaxAlign)
	l.size = m.CodeBytes
	err := l.place(f.sections, (*section).holdsVariables)
	m.Size, m.Align = l.size, l.align
	return err
}

type layout struct{ size, align int }

func (l *layout) place(sections []section, wanted func(*section) bool) error {
	for i := range sections {
		s := &sections[i]
		if !wanted(s) {
			continue
		}
		if s.align > MaxAlign || s.align&(s.align-1) != 0 {
			return errs.Bad("section %.200q has alignment %d; it must be a power of two up to %d",
				s.name, s.align, MaxAlign)
		}
		l.align = max(l.align, int(s.align))
		s.offset = roundUp(l.size, max(sectionAlign, int(s.align)))
		if s.size > MaxModuleBytes || s.offset+int(s.size) > MaxModuleBytes {
			return errs.Bad("section %.200q of %d bytes takes the module past its limit of %d",
				s.name, s.size, MaxModuleBytes)
		}
		l.size = roundUp(s.offset+int(s.size), sectionAlign)
	}
	return nil
}

func (s *section) isCode() bool { return strings.HasPrefix(s.name, codePrefix) }

func (s *section) isCompilersBank() bool { return s.bank() > 0 && !s.holdsVariables() }

func (s *section) holdsVariables() bool {
	return s.name == initialisedData || s.name == zeroedData || s.bank() == variablesBank
}

// bank returns N for a section .nv.constantN or .nv.constantN.KERNEL, and otherwise -1.
func (s *section) bank() int {
	rest, ok := strings.CutPrefix(s.name, bankPrefix)
	number, _, _ := strings.Cut(rest, ".")
	if !ok || len(number) != 1 || number[0]-'0' >= bankCount {
		return -1
	}
	return int(number[0] - '0')
}

func (f *elfFile) variables() ([]Variable, error) {
	var list []Variable
	for _, sym := range f.symbols {
		s := &f.sections[sym.section]
		// The compiler's own data, such as string literals, has a $ in front.
		if sym.kind != symbolObject || !s.holdsVariables() || strings.HasPrefix(sym.name, "$") {
			continue
		}
		if sym.value > s.size || sym.size > s.size-sym.value {
			return nil, errs.Bad("variable %.200q has %d bytes at %d, past the end of its section at %d",
				sym.name, sym.size, sym.value, s.size)
		}
		list = append(list, Variable{
			Name: sym.name, Demangled: f.demangle(sym.name),
			Offset: s.offset + int(sym.value), Size: int(sym.size), Constant: s.bank() > 0,
		})
	}
	lists.Sort(list, func(i, j int) bool { return list[i].Name < list[j].Name })
	return list, nil
}

func roundUp(n, to int) int { return (n + to - 1) / to * to }
