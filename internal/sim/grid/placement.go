package grid

import (
	"slices"

	"github.com/nvrm-go/nvrm/internal/sim/sm/exec"
)

// Health is what is wrong with the SMs. The zero value is nothing.
type Health struct {
	Defects *exec.Defects
	// Dead SMs take blocks, which end at once having done nothing. Busy ones take none.
	Dead, Busy []int
}

// placement deals blocks to the SMs in turn, in the order that they start, from the first SM in every launch.
type placement struct {
	Health
	free []int // the SMs that take blocks
}

func (p *placement) reset(sms int, health Health) {
	allFree := len(p.free) == sms && p.Busy == nil && health.Busy == nil
	if p.Health = health; allFree { // as in the last launch
		return
	}
	p.free = p.free[:0]
	for sm := range sms {
		if !slices.Contains(health.Busy, sm) {
			p.free = append(p.free, sm)
		}
	}
	if len(p.free) == 0 { // The blocks wait for one to come free.
		p.free = append(p.free, 0)
	}
}

// place returns the SM of the nth block to start, and whether that runs it.
func (p *placement) place(n uint64) (sm int, alive bool) {
	sm = p.free[n%uint64(len(p.free))]
	return sm, !slices.Contains(p.Dead, sm)
}
