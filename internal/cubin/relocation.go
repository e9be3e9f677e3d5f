package cubin

import "github.com/nvrm-go/nvrm/internal/errs"

// field says which bits of an address a relocation stores: so many bits from the
// bit from on, which go to the bit to of the place that is patched.
type field struct {
	from, to, bits uint8
}

// fieldsOf describes a relocation type, by its R_CUDA_ number. It returns nil for an unknown one.
func fieldsOf(kind uint32) []field {
	switch {
	case kind == 0x02, kind == 0x04: // 64, G64
		return []field{{bits: 64}}
	case kind == 0x38: // ABS32_LO_32
		return []field{{to: 32, bits: 32}}
	case kind == 0x39: // ABS32_HI_32
		return []field{{from: 32, to: 32, bits: 32}}
	case kind == 0x3a: // ABS47_34, the target of a call
		return []field{{from: 2, to: 34, bits: 47}}
	case kind == 0x4b: // ABS55_16_34, the target of a call from sm_90 on
		return []field{{from: 2, to: 16, bits: 8}, {from: 10, to: 34, bits: 47}}
	case kind >= 0x4c && kind <= 0x5b: // 8_0 to 8_56 and G8_0 to G8_56, for pointers in packed structs
		return []field{{from: uint8(kind-0x4c) % 8 * 8, bits: 8}}
	}
	return nil
}

// With R_CUDA_YIELD_OPCODE9_0 and YIELD_CLEAR_PRED4_87, an object lets the linker turn a
// YIELD into a NOP. The YIELD is always right.
const dropYield, dropYieldPredicate = 0x44, 0x45

func (f field) bytes() uint64 { return (uint64(f.to) + uint64(f.bits) + 7) / 8 }

// relocation stores part of an address at an offset of the module.
type relocation struct {
	_ [0]func() // saves firmware a function for ==
	field
	at int
	// The address is that of an offset in the section that starts at section.
	section int
	offset  uint64
	// undefined names the symbol that takes the place of section, for Bind.
	undefined string
	// exact says that the address is that of an object, with nothing added.
	exact bool
}

// store writes the field of address into the bytes that start at dst.
func (f field) store(dst []byte, address uint64) {
	value := address >> f.from
	for i := range f.bits {
		bit := f.to + i
		b := &dst[bit/8]
		*b = *b&^(1<<(bit%8)) | byte(value>>i&1)<<(bit%8)
	}
}

// record is one entry of a .rel or .rela section.
type record struct {
	at, addend   uint64
	kind, symbol uint32
}

// records reads a section of relocations, and returns none for any other.
func (s *section) records() ([]record, error) {
	if s.kind != sectionRel && s.kind != sectionRela {
		return nil, nil
	}
	size := 16
	if s.kind == sectionRela {
		size = 24
	}
	if len(s.data)%size != 0 {
		return nil, errs.Bad("section %.200q has %d bytes, which is no multiple of %d", s.name, len(s.data), size)
	}
	list := make([]record, len(s.data)/size)
	for i := range list {
		raw := s.data[i*size:]
		list[i] = record{at: le.Uint64(raw), kind: le.Uint32(raw[8:]), symbol: le.Uint32(raw[12:])}
		if s.kind == sectionRela {
			list[i].addend = le.Uint64(raw[16:])
		}
	}
	return list, nil
}

// appendRelocations adds those that s holds for a part of the allocation.
func (f *elfFile) appendRelocations(list []relocation, s *section) ([]relocation, error) {
	records, err := s.records()
	if len(records) == 0 {
		return list, err
	}
	owner, err := f.owner(s)
	if err != nil {
		return nil, err
	}
	patched := &f.sections[owner]
	// A kernel's own constant banks share its fate.
	user := patched
	if kernel, err := f.owner(patched); err == nil && patched.bank() >= 0 && f.sections[kernel].isCode() {
		user = &f.sections[kernel]
	}
	if patched.bank() == 0 {
		user.refusal = unsupported("section %.200q binds texture or surface references: use texture objects; "+
			"in PTX, pass a .u64 parameter in place of each .texref", s.name)
		return list, nil
	}
	if patched.offset == notPlaced {
		return list, nil // debugging information
	}
	for _, rec := range records {
		sym, err := f.symbol(rec.symbol, s)
		if err != nil {
			return nil, err
		}
		if rec.kind == dropYield || rec.kind == dropYieldPredicate {
			continue
		}
		fields, home, undefined := fieldsOf(rec.kind), &f.sections[sym.section], ""
		if sym.section == 0 {
			undefined = sym.name
		}
		if fields == nil || undefined == "" && home.offset == notPlaced {
			if user.refusal == nil {
				user.refusal = unknownRelocation(s.name, rec.kind, sym.name)
			}
			continue
		}
		// The attributes of a kernel say which undefined functions it calls, but not which variables it uses.
		if undefined != "" && user.refusal == nil && !f.isObject && (sym.kind != symbolFunction || patched.holdsVariables()) {
			user.refusal = missingSymbol("the module", sym.name)
		}
		home.users = append(home.users, user)
		old, ok := span(patched.data, rec.at, fields[len(fields)-1].bytes())
		if !ok {
			return nil, errs.Bad("section %.200q patches byte %d, past the end of its target at %d",
				s.name, rec.at, len(patched.data))
		}
		// A .rel section has no addends. A whole address then holds its own.
		if s.kind == sectionRel && fields[0].bits == 64 {
			rec.addend = le.Uint64(old)
		}
		for _, part := range fields {
			list = append(list, relocation{
				field: part, at: patched.offset + int(rec.at), section: home.offset, offset: sym.value + rec.addend,
				undefined: undefined, exact: sym.kind == symbolObject && rec.addend == 0,
			})
		}
	}
	return list, nil
}
