package tally

import (
	"cmp"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nvrm-go/nvrm/internal/cubin"
	"github.com/nvrm-go/nvrm/internal/sim/sm/exec"
	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
)

// MaxInlineDepth bounds the calls that an instruction is traced back through.
const MaxInlineDepth = 256

// code is a module's instructions with their source.
type code struct {
	sections []section // as in cubin.Source
}

type section struct {
	cubin.CodeSection
	instructions []instruction
	decisions    []decision
}

// position is a line of the user's source.
type position struct {
	file string
	line int
}

type instruction struct {
	*sass.Instruction
	// lines is where it comes from, and then each call that it was inlined at. The toolkit's headers are left out.
	lines     []position
	inToolkit bool // its innermost line is one of those left out
	// inHelper says that it belongs to a function of the compiler's own, such as the slow path of a division.
	inHelper bool
	target   int // the offset that it branches to or calls; -1 if there is none or it is not known
	isTarget bool
	weight   weight
}

func (in *instruction) line() position {
	if len(in.lines) == 0 {
		return position{}
	}
	return in.lines[0]
}

// toolkitDirectory matches the places where NVIDIA's installers, conda, pip and Debian put the toolkit's headers. It is
// strict, since a file that it matches is not measured.
var toolkitDirectory = regexp.MustCompile(
	`(^cuda|^/usr|^/(usr/local|usr/lib|opt)/cuda[-.\d]*|/targets/\w+-(linux|qnx)|/nvidia/cu\w+|/CUDA/v[.\d]+|/lib/gcc/[^/]+/[^/]+)/include/`)

// sourceFile is a file of the line table.
type sourceFile struct {
	path      string
	inToolkit bool
}

// codeReader keeps what many instructions share.
type codeReader struct {
	*cubin.Source
	files map[[2]string]sourceFile
}

func readCode(source *cubin.Source) *code {
	r, c := codeReader{source, map[[2]string]sourceFile{}}, new(code)
	for _, s := range source.Sections {
		c.sections = append(c.sections, r.readSection(s))
	}
	// The line table runs on over the compiler's functions, as if they were the last line before them.
	for _, symbol := range source.Symbols {
		if !isHelper(symbol.Name) {
			continue
		}
		for offset := symbol.Offset; offset < symbol.Offset+symbol.Size; offset += sass.Size {
			in := c.at(offset)
			if in == nil || in.inHelper {
				break
			}
			in.inHelper, in.lines = true, nil
		}
	}
	for i := range c.sections {
		for _, in := range c.sections[i].instructions {
			if target := c.at(in.target); target != nil {
				target.isTarget = true
			}
		}
	}
	for i := range c.sections {
		c.findDecisions(&c.sections[i])
		c.weigh(&c.sections[i])
	}
	return c
}

func isHelper(name string) bool {
	name = name[strings.LastIndexByte(name, '$')+1:]
	return strings.HasPrefix(name, "__cuda_") || strings.HasPrefix(name, "__internal_")
}

func (r *codeReader) readSection(from cubin.CodeSection) section {
	s := section{CodeSection: from, instructions: make([]instruction, len(from.Code)/sass.Size)}
	var frame *cubin.Frame
	var origin instruction
	for i := range s.instructions {
		offset := s.offsetOf(i)
		if f := r.FrameAt(offset); f != frame {
			frame, origin = f, r.trace(f)
		}
		in := origin
		var err error
		if in.Instruction, err = exec.Decode(s.Code[i*sass.Size:], uint64(offset), r.SM); err != nil {
			in.Instruction = new(sass.Instruction) // No thread gets past it, and its line still counts.
		}
		in.target = -1
		if patches := referencesIn(r.Source, offset, sass.Size); in.Mnemonic == sass.CALL && len(patches) > 0 {
			in.target = patches[0].Target
		} else if in.Mnemonic == sass.BRA || in.Mnemonic == sass.CALL && in.A.Kind == sass.Absent {
			in.target = int(in.Target)
		}
		s.instructions[i] = in
	}
	return s
}

// trace returns an instruction that has only the source of a frame.
func (r *codeReader) trace(frame *cubin.Frame) (in instruction) {
	for depth := 0; frame != nil && depth < MaxInlineDepth; frame, depth = frame.Caller, depth+1 {
		file := r.file(frame)
		if file.inToolkit {
			in.inToolkit = in.inToolkit || depth == 0
		} else if frame.Line > 0 && frame.Line <= math.MaxInt32 { // A tracefile holds no larger number.
			in.lines = append(in.lines, position{file.path, frame.Line})
		}
	}
	return in
}

func (r *codeReader) file(frame *cubin.Frame) sourceFile {
	key := [2]string{frame.Dir, frame.File}
	file, known := r.files[key]
	if !known {
		file = sourceFile{pathOf(frame), InToolkit(frame)}
		r.files[key] = file
	}
	return file
}

func pathOf(frame *cubin.Frame) string {
	dir, name := strings.ReplaceAll(frame.Dir, `\`, "/"), strings.ReplaceAll(frame.File, `\`, "/")
	if path.IsAbs(name) {
		dir = ""
	}
	return oneLine(path.Clean(path.Join(dir, name)))
}

// InToolkit reports whether a frame's file is one of the toolkit's headers.
func InToolkit(frame *cubin.Frame) bool { return toolkitDirectory.MatchString(pathOf(frame)) }

// oneLine makes a name that a reader of tracefiles gets back unchanged. One that could not
// be read would spoil the file for every kernel. Readers trim the spaces around a name.
func oneLine(name string) string {
	return cmp.Or(strings.TrimSpace(notInLine.Replace(name)), "?")
}

var notInLine = strings.NewReplacer("\n", "?", "\r", "?", "\x00", "?")

func (s *section) offsetOf(index int) int { return s.Offset + index*sass.Size }

// sectionAt returns the section that holds an offset, or nil.
func (c *code) sectionAt(offset int) *section {
	i, found := slices.BinarySearchFunc(c.sections, offset, func(s section, offset int) int {
		if s.offsetOf(len(s.instructions)) <= offset {
			return -1
		}
		return max(s.Offset-max(offset, -1), 0)
	})
	if !found {
		return nil
	}
	return &c.sections[i]
}

// at returns the instruction at an offset, or nil.
func (c *code) at(offset int) *instruction {
	if s := c.sectionAt(offset); s != nil {
		return &s.instructions[(offset-s.Offset)/sass.Size]
	}
	return nil
}

func (c *code) callsHelper(in *instruction) bool {
	target := c.at(in.target)
	return in.Mnemonic == sass.CALL && target != nil && target.inHelper
}

// sections returns the kernel's own section, and then those of the functions that it may call.
func (k *kernel) sections() (list []*section) {
	c, seen := k.module.code(), map[*section]bool{nil: true}
	reach := func(offset int) {
		if s := c.sectionAt(offset); !seen[s] {
			seen[s], list = true, append(list, s)
		}
	}
	reach(k.CodeOffset)
	callsPointers := false
	for i := 0; i < len(list); i++ {
		s := list[i]
		for _, r := range referencesIn(k.module.Source, s.Offset, len(s.Code)) {
			reach(r.Target)
		}
		byPointer := func(in instruction) bool { return in.Mnemonic == sass.CALL && in.A.Kind != sass.Absent }
		if callsPointers || !slices.ContainsFunc(s.instructions, byPointer) {
			continue
		}
		callsPointers = true
		for _, r := range k.module.References { // It may call any function whose address is in a table.
			if c.sectionAt(r.At) == nil {
				reach(r.Target)
			}
		}
	}
	return list
}
