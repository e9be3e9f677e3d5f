package cubin

import (
	"bytes"
	"strings"

	"github.com/nvrm-go/nvrm/internal/cubin/demangle"
	"github.com/nvrm-go/nvrm/internal/errs"
)

// debug/elf refuses the cubins of CUDA 12, which keep the toolkit's version in
// e_version. So this file reads the few tables that the loader needs by itself.
const (
	elfMagic           = "\x7fELF"
	elfHeaderBytes     = 64
	sectionHeaderBytes = 64
	symbolBytes        = 24

	// maxSymbols and maxDemangledBytes keep a crafted image from costing many times its size.
	maxSymbols        = 1 << 20
	maxDemangledBytes = 64 << 20

	machineCUDA     = 190
	typeRelocatable = 1
	typeExecutable  = 2
	typeExtensible  = 0xff00 // built with -ewp, for NVIDIA's driver to link

	// EI_OSABI says where e_flags has the architecture.
	osabiCUDA12 = 0x33
	osabiCUDA13 = 0x41
	// EI_ABIVERSION names the calling convention. ptxas gives it up for a module
	// that the convention cannot express, such as one whose function has two results.
	abiNone   = 2
	abiCUDA12 = 7
	abiCUDA13 = 8

	sectionSymbols = 2
	sectionRela    = 4
	sectionNoBits  = 8
	sectionRel     = 9
	sectionInfo    = 0x70000000

	// From sm_100 on, a cubin has a second form of its code for NVIDIA's driver, in
	// sections with this flag. They share their bytes with others, and are not loaded.
	sectionIsMercury = 0x10000000

	symbolObject   = 1
	symbolFunction = 2
	symbolIsKernel = 0x10 // in st_other
)

// notPlaced is the offset of a section that is not part of the allocation.
const notPlaced = -1

type section struct {
	name        string
	kind        uint32
	flags       uint64
	size, align uint64
	link, info  uint32
	data        []byte // empty for sectionNoBits and sectionIsMercury
	offset      int    // in the allocation, or notPlaced

	// users are the sections that hold addresses in this one.
	users  []*section
	traits traits
	// refusal says why the section, or code that it refers to, cannot be used.
	refusal error
}

type symbol struct {
	_           [0]func() // saves firmware a function for ==
	name        string
	kind        uint8
	isKernel    bool
	section     int // 0 if it is undefined
	value, size uint64
}

// elfFile is a cubin with its tables read and checked. It refers to the caller's bytes.
type elfFile struct {
	sm         int
	generation *generation
	isObject   bool // it is not linked yet
	sections   []section
	symbols    []symbol
	// nameBudget is the bytes of names still allowed. Names may overlap in a
	// string table, which would otherwise cost the square of its size.
	nameBudget     int
	demangledBytes int
}

// elfTarget checks a cubin's header and returns its architecture, less any variant.
func elfTarget(image []byte) (Target, error) {
	if !bytes.HasPrefix(image, []byte(elfMagic)) {
		return Target{}, errs.Bad("the code is not a cubin: it starts with %.4q, not %q", image, elfMagic)
	}
	if len(image) < elfHeaderBytes {
		return Target{}, errs.Bad("the cubin has %d bytes; its header alone needs %d", len(image), elfHeaderBytes)
	}
	if machine := le.Uint16(image[18:]); machine != machineCUDA {
		return Target{}, errs.Bad("the image is an ELF file for machine %d, not GPU code (%d): "+
			"build with nvcc -cubin or -fatbin, or take its code out with cuobjdump -xelf all or -xptx all",
			machine, machineCUDA)
	}
	if image[4] != 2 || image[5] != 1 {
		return Target{}, errs.Bad("the cubin has ELF class %d and byte order %d, not 2 (64-bit) and 1 (little-endian)",
			image[4], image[5])
	}
	osabi, abi, flags := image[7], image[8], le.Uint32(image[48:])
	switch {
	case osabi == osabiCUDA12 && (abi == abiCUDA12 || abi == abiNone):
		return Target{SM: int(flags & 0xff)}, nil
	case osabi == osabiCUDA13 && (abi == abiCUDA13 || abi == abiNone):
		return Target{SM: int(flags >> 8 & 0xff)}, nil
	}
	return Target{}, unsupported("the cubin has the unknown ABI %#x, version %d: "+
		"build it with nvcc or ptxas from CUDA 12 or 13", osabi, abi)
}

// readELF reads a linked cubin that runs on the given architecture, or on any if sm is 0.
// With unlinked it also takes an object.
func readELF(image []byte, sm int, unlinked bool) (*elfFile, error) {
	if err := checkSize(image); err != nil {
		return nil, err
	}
	target, err := elfTarget(image)
	if err != nil {
		return nil, err
	}
	f := &elfFile{sm: target.SM, generation: generationOf(target.SM), isObject: unlinked, nameBudget: 2 * len(image)}
	if err := f.readSections(image); err != nil {
		return nil, err
	}
	if f.isChipSpecific() {
		target.Variant = ChipSpecific
	}
	if sm != 0 && !target.runsOn(sm) {
		return nil, wrongArchitecture([]Entry{{Kind: KindCubin, Target: target}}, sm)
	}
	switch kind := le.Uint16(image[16:]); kind {
	case typeExecutable:
		return f, f.readSymbols()
	case typeRelocatable:
		if unlinked {
			return f, f.readSymbols()
		}
		return nil, unsupported("the cubin is an unlinked object: link it with nvcc -dlink -cubin -arch=%v, "+
			"or build it without nvcc's -rdc=true and -dc, or without ptxas's -c", target)
	case typeExtensible:
		return nil, unsupported("the cubin is an extensible program, which only NVIDIA's driver links: "+
			"%s, in each case without -ewp", HowToBuild(target.SM))
	default:
		return nil, errs.Bad("the cubin has ELF type %d, not %d", kind, typeExecutable)
	}
}

// isChipSpecific looks at the attribute that opens .nv.compat, EICOMPAT_ATTR_CUDA_ACCELERATOR_TARGET.
// CUDA 12.6 writes no such section. Its only variant is sm_90a, and sm_90 has no later minor version.
func (f *elfFile) isChipSpecific() bool {
	const isSet = "\x02\x09\x01" // the format of a byte, the attribute's code and its value
	for i := range f.sections {
		if s := &f.sections[i]; s.name == ".nv.compat" {
			return bytes.HasPrefix(s.data, []byte(isSet))
		}
	}
	return false
}

func (f *elfFile) readSections(image []byte) error {
	if size := le.Uint16(image[58:]); size != sectionHeaderBytes {
		return errs.Bad("the cubin's section headers have %d bytes, not %d", size, sectionHeaderBytes)
	}
	start := le.Uint64(image[40:])          // e_shoff
	count := int(le.Uint16(image[60:]))     // e_shnum
	nameTable := int(le.Uint16(image[62:])) // e_shstrndx
	table, ok := span(image, start, uint64(count*sectionHeaderBytes))
	if !ok {
		return errs.Bad("the cubin's %d section headers at byte %d pass its end at %d: is it cut short?",
			count, start, len(image))
	}
	// The program headers are not needed, but they come last and so show a cut.
	programHeaderBytes := uint64(le.Uint16(image[54:])) * uint64(le.Uint16(image[56:])) // e_phentsize * e_phnum
	if _, ok := span(image, le.Uint64(image[32:]), programHeaderBytes); !ok {
		return errs.Bad("the cubin's program headers pass its end at %d: is it cut short?", len(image))
	}
	if nameTable >= count {
		return errs.Bad("the cubin's names are in section %d, but it has %d sections", nameTable, count)
	}
	f.sections = make([]section, count)
	total := 0
	for i := range f.sections {
		h := table[i*sectionHeaderBytes:]
		s := section{
			kind: le.Uint32(h[4:]), flags: le.Uint64(h[8:]), size: le.Uint64(h[32:]),
			link: le.Uint32(h[40:]), info: le.Uint32(h[44:]), align: le.Uint64(h[48:]), offset: notPlaced,
		}
		if s.kind != sectionNoBits && s.flags&sectionIsMercury == 0 {
			s.data, ok = span(image, le.Uint64(h[24:]), s.size)
			if !ok {
				return errs.Bad("section %d has %d bytes at byte %d, past the cubin's end at %d",
					i, s.size, le.Uint64(h[24:]), len(image))
			}
		}
		total += len(s.data)
		if total > len(image) {
			return errs.Bad("sections overlap: the first %d have %d bytes, and the cubin %d", i+1, total, len(image))
		}
		f.sections[i] = s
	}
	names := string(f.sections[nameTable].data)
	for i := range f.sections {
		name, err := f.name(names, le.Uint32(table[i*sectionHeaderBytes:]))
		if err != nil {
			return err
		}
		f.sections[i].name = name
	}
	return nil
}

func (f *elfFile) readSymbols() error {
	for _, s := range f.sections {
		if s.kind != sectionSymbols {
			continue
		}
		if len(s.data)%symbolBytes != 0 || uint64(s.link) >= uint64(len(f.sections)) {
			return errs.Bad("the symbol table has %d bytes and its names in section %d of %d",
				len(s.data), s.link, len(f.sections))
		}
		if count := len(s.data) / symbolBytes; count > maxSymbols {
			return errs.Bad("the cubin has %d symbols; the limit is %d", count, maxSymbols)
		}
		names := string(f.sections[s.link].data)
		f.symbols = make([]symbol, len(s.data)/symbolBytes)
		for i := range f.symbols {
			raw := s.data[i*symbolBytes:]
			name, err := f.name(names, le.Uint32(raw))
			if err != nil {
				return err
			}
			kind := raw[4] & 15
			f.symbols[i] = symbol{
				name: name, kind: kind, isKernel: kind == symbolFunction && raw[5]&symbolIsKernel != 0,
				section: int(le.Uint16(raw[6:])), value: le.Uint64(raw[8:]), size: le.Uint64(raw[16:]),
			}
			if in := f.symbols[i].section; in >= len(f.sections) {
				return errs.Bad("symbol %.200q is in section %d, but the cubin has %d", name, in, len(f.sections))
			}
		}
		return nil
	}
	return errs.Bad("the cubin has no symbol table")
}

// name reads from a string table, and counts the name against the budget.
func (f *elfFile) name(table string, offset uint32) (string, error) {
	name, _, ended := strings.Cut(table[min(uint64(offset), uint64(len(table))):], "\x00")
	if !ended {
		return "", errs.Bad("the name at byte %d passes the end of its table at %d", offset, len(table))
	}
	f.nameBudget -= len(name)
	if f.nameBudget < 0 {
		return "", errs.Bad("names overlap: together they are over twice as long as the cubin")
	}
	return name, nil
}

// demangle leaves names as they are once the module has had maxDemangledBytes.
func (f *elfFile) demangle(name string) string {
	if f.demangledBytes >= maxDemangledBytes {
		return name
	}
	text, cost := demangle.Name(name)
	f.demangledBytes += cost
	return text
}

// symbol returns the symbol that a table in the section refers to.
func (f *elfFile) symbol(index uint32, from *section) (*symbol, error) {
	if uint64(index) >= uint64(len(f.symbols)) {
		return nil, errs.Bad("section %.200q refers to symbol %d, but the cubin has %d", from.name, index, len(f.symbols))
	}
	return &f.symbols[index], nil
}

// owner returns the index of the section that s describes.
func (f *elfFile) owner(s *section) (int, error) {
	if uint64(s.info) >= uint64(len(f.sections)) {
		return 0, errs.Bad("section %.200q belongs to section %d, but the cubin has %d", s.name, s.info, len(f.sections))
	}
	return int(s.info), nil
}
