package tally

import (
	"fmt"
	"hash/crc32"
	"math"
	"regexp"

	"github.com/nvrm-go/nvrm/internal/sim/lcov"
)

// Coverage returns the lines and branches of every kernel that has been loaded, over the launches that have ended.
func (t *Tally) Coverage() *lcov.Coverage {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := new(lcov.Coverage)
	for _, m := range t.modules {
		for _, k := range m.kernels {
			if s := m.code().sectionAt(k.CodeOffset); s == nil || m.FrameAt(s.Offset) == nil {
				all.AddUnmeasured(oneLine(k.Demangled))
			} else {
				all.Merge(k.coverage())
			}
		}
	}
	return all
}

// Save adds the coverage to the Config's file, if it has one. Only the first call does anything.
func (t *Tally) Save() error {
	if t.config.CoveragePath == "" || t.saved.Swap(true) {
		return nil
	}
	return t.Coverage().AddTo(t.config.CoveragePath)
}

// evidence is the most threads that executed one of a line's weightiest instructions.
type evidence struct {
	weight  weight
	threads uint64
}

func (k *kernel) coverage() *lcov.Coverage {
	c, sections := new(lcov.Coverage), k.sections()
	home := sections[0].home()
	if home.line == 0 { // All of it comes from the toolkit's headers.
		return c
	}
	test := testName(k.Name, home.file)
	record := func(file string) *lcov.Record { return c.Record(lcov.Key{Test: test, File: file}) }
	record(home.file).AddFunction(functionName(k.Name), lcov.Function{Line: home.line, Calls: k.launches})

	lines := map[position]evidence{}
	note := func(in *instruction, e evidence) {
		for _, at := range in.lines {
			if old := lines[at]; e.weight > old.weight || e.weight == old.weight && e.threads > old.threads {
				lines[at] = e
			}
		}
	}
	for _, s := range sections {
		for i := range s.instructions {
			if in, n := &s.instructions[i], k.counts.at(s.offsetOf(i)); in.weight != bookkeeping {
				note(in, evidence{in.weight, n.threads - n.skipped})
			}
		}
		// Another copy or build of a decision may test the opposite condition. If their counts were added, one outcome
		// could pass for both. So each has a block number of its own, which comes from its code.
		identity := crc32.Update(crc32.ChecksumIEEE(s.Code), crc32.IEEETable, []byte(k.Name))
		for _, d := range s.decisions {
			held, failed := d.outcomes(s, k.counts)
			note(d.origin, evidence{decisive, held + failed})
			place := 2 * d.first
			if d.byPredicate {
				place++
			}
			at, block := d.origin.line(), int((identity+uint32(place))&math.MaxInt32)
			branches := record(at.file).Branches
			branches[lcov.Branch{Line: at.line, Block: block, Outcome: "0"}] += held
			branches[lcov.Branch{Line: at.line, Block: block, Outcome: "1"}] += failed
		}
	}
	for at, e := range lines {
		record(at.file).Lines[at.line] = e.threads
	}
	return c
}

// home returns the line at which a kernel starts.
func (s *section) home() position {
	for _, in := range s.instructions {
		if len(in.lines) > 0 {
			return in.lines[len(in.lines)-1]
		}
	}
	return position{}
}

// functionName keeps a name from starting with a digit, which LCOV 2 would take for a line's number.
func functionName(kernel string) string {
	name := oneLine(kernel)
	if name[0] >= '0' && name[0] <= '9' {
		return "?" + name
	}
	return name
}

var notInTestName = regexp.MustCompile(`\W`)

// testName makes a name that genhtml accepts. The checksum keeps apart the kernels of one name in two files.
func testName(kernel, file string) string {
	return fmt.Sprintf("%.100s_%08x", notInTestName.ReplaceAllString(kernel, "_"), crc32.ChecksumIEEE([]byte(kernel+" "+file)))
}
