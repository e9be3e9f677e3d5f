package gpu

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/sim/ce"
	"github.com/nvrm-go/nvrm/internal/sim/grid"
	"github.com/nvrm-go/nvrm/internal/sim/mmu"
	"github.com/nvrm-go/nvrm/internal/sim/sm/exec"
)

// DefectKind is a way in which the hardware itself can be faulty, whatever runs on it.
type DefectKind int

// The kinds of defect.
const (
	StuckInSM         DefectKind = iota + 1 // a bit of one SM's unit is stuck
	StuckInCopyEngine                       // a bit is stuck in every word that the copy engine writes
	BadPage                                 // a bit is stuck in every word of the page at Defect.Address
	DeadSM                                  // the SM's blocks end at once, having done nothing
	BusySM                                  // the SM gets no block
)

// PageBytes is the size of a bad page.
const PageBytes = 4096

// Defect is a fault of every GPU of a System. No reset mends it.
type Defect struct {
	Kind DefectKind
	// StuckBit has the SM and the bit of every kind that needs them.
	exec.StuckBit
	Address uint64 // in every address space
	After   int    // let this many operations pass first
	Once    bool   // it ends with the first launch that meets it

	begun atomic.Bool
}

// Begun reports whether an operation has been fetched with the defect present.
func (d *Defect) Begun() bool { return d.begun.Load() }

func (d *Defect) changesResults() bool { return d.Kind == StuckInSM && d.Unit != exec.SharedMemory }

// defects is the part of a System that has them.
type defects struct {
	added []*Defect
	// These come from those that have begun.
	health             grid.Health
	badPages, copyBits []*Defect

	copied copiedRuns
	// The largest of any GPU.
	sms, sharedBytes int
}

func (d *defects) noteGPU(spec *Spec) {
	d.sms, d.sharedBytes = max(d.sms, spec.SMs), max(d.sharedBytes, int(slices.Max(spec.Chip.CarveOutsKiB))<<10)
}

// Size returns the most SMs that a GPU has, and the most shared memory that one of them has.
func (s *System) Size() (sms, sharedBytes int) { return s.defects.sms, s.defects.sharedBytes }

// AddDefect makes d begin with an operation that has not yet been fetched.
func (s *System) AddDefect(d *Defect) error {
	s.engines.Lock()
	defer s.engines.Unlock()
	count := 0
	for _, other := range s.defects.added {
		if other.changesResults() {
			count++
		}
	}
	if d.changesResults() && count == exec.MaxStuckResults {
		return fmt.Errorf("the board's integer, float and tensor units have %d stuck bits already, which is the limit", count)
	}
	s.defects.added = append(s.defects.added, d)
	return nil
}

// RemoveDefect mends d, for the work that has not yet started.
func (s *System) RemoveDefect(d *Defect) {
	s.engines.Lock()
	defer s.engines.Unlock()
	s.defects.remove(func(other *Defect) bool { return other == d })
}

func (d *defects) remove(picks func(*Defect) bool) {
	before := len(d.added)
	if d.added = slices.DeleteFunc(d.added, picks); len(d.added) != before {
		d.gather()
	}
}

// countOperation is called for each operation that is fetched.
func (d *defects) countOperation() {
	for _, defect := range d.added {
		if defect.After > 0 {
			defect.After--
		} else if !defect.begun.Swap(true) {
			d.gather()
		}
	}
}

// gather makes new lists, since launches in progress keep the old ones.
func (d *defects) gather() {
	d.health, d.badPages, d.copyBits = grid.Health{}, nil, nil
	var bits []exec.StuckBit
	for _, defect := range d.added {
		if !defect.Begun() {
			continue
		}
		switch defect.Kind {
		case StuckInSM:
			bits = append(bits, defect.StuckBit)
		case StuckInCopyEngine:
			d.copyBits = append(d.copyBits, defect)
		case BadPage:
			d.badPages = append(d.badPages, defect)
		case DeadSM:
			d.health.Dead = append(d.health.Dead, defect.SM)
		case BusySM:
			d.health.Busy = append(d.health.Busy, defect.SM)
		}
	}
	d.health.Defects = exec.NewDefects(bits)
}

// forLaunch returns the health of the SMs for a launch that starts now.
func (d *defects) forLaunch() grid.Health {
	health := d.health
	d.remove(func(defect *Defect) bool { return defect.Once && defect.Begun() })
	return health
}

// stick gives the stuck bit to every word of b, whose first byte lies at offset in its memory.
func (d *Defect) stick(offset int, b []byte) {
	const wordBytes = 4
	for i := (d.Bit/8 - offset) & (wordBytes - 1); i < len(b); i += wordBytes {
		b[i] &^= 1 << (d.Bit % 8)
		if d.One {
			b[i] |= 1 << (d.Bit % 8)
		}
	}
}

// spoilPages is called before and after each slice of work. It changes one bit at a time, since the CPU may be writing to
// another part of the page.
func (c *Channel) spoilPages() {
	for _, d := range c.system.defects.badPages {
		address := d.Address - d.Address%PageBytes
		m := c.spec.Space.tables.Find(address)
		if m == nil || m.Memory == nil {
			continue
		}
		low := int(m.Offset + address - m.Address)
		high := min(low+PageBytes, len(m.Memory.Bytes))
		for at := low; at < high; at += 4 {
			if word := mmu.Word32(m.Memory.Bytes[at:]); d.One {
				word.Or(1 << d.Bit)
			} else {
				word.And(^uint32(1 << d.Bit))
			}
		}
		c.system.checker.Spoil(m.Memory, low, high, d.stick)
	}
}

// copiedRuns notes what one slice of a transfer writes, and passes all on to the real watcher, if there is one.
type copiedRuns struct {
	next ce.Watcher
	runs []struct{ address, size uint64 }
}

func (r *copiedRuns) Watcher(int) ce.Watcher { return r }

func (r *copiedRuns) Touch(address, size uint64, write bool) {
	if write {
		r.runs = append(r.runs, struct{ address, size uint64 }{address, size})
	}
	if r.next != nil {
		r.next.Touch(address, size, write)
	}
}

// copySlice runs one slice of t, on a copy engine that may have stuck bits.
func (c *Channel) copySlice(t *ce.Transfer, threads int) (done bool, err error) {
	s, space := c.system, &c.spec.Space.tables
	if s.defects.copyBits == nil {
		return s.copier.Run(t, space, threads, (*supervisor)(c))
	}
	copied := &s.defects.copied
	copied.next, copied.runs = (*supervisor)(c).Watcher(0), copied.runs[:0]
	done, err = s.copier.Run(t, space, 1, copied)
	for _, run := range copied.runs {
		written, _ := space.Bytes(run.address, true) // It has just been written, and lies in one mapping.
		for _, d := range s.defects.copyBits {
			d.stick(int(run.address%PageBytes), written[:run.size])
		}
	}
	return done, err
}
