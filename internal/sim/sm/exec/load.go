package exec

import (
	"github.com/nvrm-go/nvrm/internal/sim/sm"
	"github.com/nvrm-go/nvrm/internal/sim/sm/sass"
	"github.com/nvrm-go/nvrm/internal/sim/sm/vec"
)

// loaded is a program with the constants and windows that it has in one worker and launch.
type loaded struct {
	*program
	rows        []vec.Row    // the constants, the first one last
	open        []vec.Window // one for each load and store
	spans       []uint32     // of the windows, which with the checks on close after each access
	paths       []uint64     // see countPath
	coordinates [4]*vec.Row  // of the block, where the program reads them
}

// enter makes the program that holds pc the current one. If it cannot, it faults and returns false.
func (w *Worker) enter(pc uint64) bool {
	if pc%sass.Size != 0 {
		w.failFetch(sm.Misaligned, pc)
		return false
	}
	i := 0
	for i < len(w.programs) && !w.programs[i].holds(pc) {
		i++
	}
	if i == len(w.programs) && !w.load(pc) {
		return false
	}
	w.code = &w.programs[i]
	w.machine.Constants, w.machine.Windows = w.code.rows, w.code.open
	return true
}

func (w *Worker) failFetch(kind sm.FaultKind, pc uint64) {
	w.fault = &sm.Fault{Kind: kind, Address: pc, Size: sass.Size, Block: w.block, Detail: "fetching an instruction"}
}

// load adds the program at pc to the worker's, reusing the storage of an earlier launch.
func (w *Worker) load(pc uint64) bool {
	p := w.cache.program(&w.regions, pc, w.arch)
	if p == nil {
		w.failFetch(sm.Unmapped, pc)
		return false
	}
	p = p.withOverhangs(&w.launch.Overhangs)
	w.fault = p.fits(w.launch)
	if w.fault != nil {
		return false
	}
	if len(w.programs) == cap(w.programs) {
		w.programs = append(w.programs, loaded{})
	} else {
		w.programs = w.programs[:len(w.programs)+1]
	}
	code := &w.programs[len(w.programs)-1]
	*code = loaded{
		program: p,
		rows:    resized(code.rows, len(p.constants)),
		open:    resized(code.open, p.windows),
		spans:   resized(code.spans, p.windows),
		paths:   code.paths[:0],
	}
	code.setConstants(w.launch)
	code.setBlock(w.block, w.SM)
	return true
}

func (code *loaded) setConstants(launch *sm.Launch) {
	rows := code.rows
	for i, c := range code.constants {
		row := &rows[len(rows)-1-i]
		switch {
		case c.source < sm.BankCount:
			setUniform(row, uint32(constantAt(launch.Banks[c.source], c.value)))
		case c.source == immediate:
			setUniform(row, c.value)
		case c.source == blockCoordinate:
			code.coordinates[c.value] = row
		case c.source == sharedBytes:
			setUniform(row, uint32(launch.SharedBytes))
		case c.source == sharedWindowHigh:
			setUniform(row, uint32(launch.SharedWindow>>32))
		case c.source == checking:
			setUniform(row, vec.Condition(launch.Checker != nil))
		case c.source == localBytes:
			setUniform(row, uint32(launch.LocalBytes))
		}
	}
}

func (code *loaded) setBlock(block sm.Dim, onSM int) {
	setUniform(code.coordinates[0], block.X)
	setUniform(code.coordinates[1], block.Y)
	setUniform(code.coordinates[2], block.Z)
	setUniform(code.coordinates[smNumber.value], uint32(onSM))
}

// setUniform fills a row whose lanes are all the same already. From launch to launch most values do not change.
func setUniform(row *vec.Row, value uint32) {
	if row != nil && row[0] != value {
		row.Fill(value)
	}
}

// resized returns a slice of n elements, which is s with its old contents if that has the room.
func resized[T any](s []T, n int) []T {
	if n <= cap(s) {
		return s[:n]
	}
	return make([]T, n)
}
