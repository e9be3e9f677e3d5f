package gpu

import (
	"math/bits"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/internal/sim/check"
	"github.com/nvrm-go/nvrm/internal/sim/sm"
)

// FaultKind is a fault that can be injected into an operation.
type FaultKind int

// The kinds of injected fault.
const (
	Hang               FaultKind = iota + 1 // the operation never ends
	MMUFault                                // it faults as if on an unmapped address
	Delay                                   // it starts late, by Injected.Delay
	IllegalInstruction                      // it faults as if on an illegal instruction; launches only
	Watchdog                                // it hangs for Injected.Delay, and then the watchdog resets its group
	Lost                                    // the GPU goes away, with all its groups
	FlipBit                                 // the lowest bit of the first byte that it writes is inverted afterwards
	BadControlWord                          // the releases after it write nonsense, up to a syncpoint increment
)

// Injected describes a fault to come. An operation is one launch, or one run of copy-engine transfers with no wait for
// idle, release or launch between them.
type Injected struct {
	Kind   FaultKind
	Kernel string // only a launch of this kernel; empty means any operation that the kind fits
	After  int    // let this many pass first
	Delay  time.Duration
}

// Injection is an injected fault, which fires once.
type Injection struct {
	Injected
	fired atomic.Bool
}

// Inject arms a fault on all the GPUs. It applies to operations that they have not yet fetched.
func (s *System) Inject(f Injected) *Injection {
	i := &Injection{Injected: f}
	s.engines.Lock()
	defer s.engines.Unlock()
	s.injections = append(s.injections, i)
	return i
}

// Fired reports whether the fault has happened.
func (i *Injection) Fired() bool { return i.fired.Load() }

// matchInjection counts w, a new operation, against every armed fault, and returns the first that is due.
func (c *Channel) matchInjection(w *work) *Injection {
	s, kernel := c.system, ""
	s.defects.countOperation()
	if len(s.injections) == 0 {
		return nil
	}
	if tables := &c.spec.Space.tables; w.launches {
		if program, err := w.request.Program(c.group.gpu.spec.Chip, tables); err == nil {
			kernel = s.checker.Kernel(tables, program)
		}
	}
	var due *Injection
	s.injections = slices.DeleteFunc(s.injections, func(i *Injection) bool {
		switch {
		case i.Kernel != "" && !check.NamesKernel(i.Kernel, kernel) || i.Kind == IllegalInstruction && !w.launches:
			// It does not fit this operation.
		case i.After > 0:
			i.After--
		case due == nil:
			due = i
		}
		return i == due
	})
	return due
}

// applyInjection applies the injected fault that holds w back, and says whether w may run.
func (c *Channel) applyInjection(w *work) outcome {
	s, i := c.system, w.injection
	if i.Kind == FlipBit {
		return advanced
	}
	if !i.fired.Swap(true) {
		w.due = s.now() + i.Delay
	}
	if (i.Kind == Delay || i.Kind == Watchdog) && s.now() < w.due {
		s.wakeBy(w.due)
		return blocked
	}
	switch i.Kind {
	case Hang:
		return blocked
	case MMUFault:
		c.group.fail(Fault{Code: CodeMMU, Channel: c, Address: injectedAddress, Text: "injected MMU fault"})
	case IllegalInstruction:
		c.group.fail(Fault{Code: CodeException, Channel: c, Text: "injected illegal instruction"})
	case Watchdog:
		c.group.fail(Fault{Code: CodeTimeout, Channel: c, Text: "injected watchdog timeout"})
	case Lost:
		c.lose()
	case BadControlWord:
		c.corruptsReleases = true
	}
	w.injection = nil
	return advanced
}

// injectedAddress lies below every address space.
const injectedAddress = 0xDEAD0

// lose takes the channel's GPU away, and faults every group on it.
func (c *Channel) lose() {
	s, g := c.system, c.group.gpu
	g.lost.Store(true)
	if g.spec.OnLost != nil {
		s.callbacks = append(s.callbacks, g.spec.OnLost)
	}
	lost := Fault{Code: CodeForcedReset, Channel: c, Text: "the GPU was lost (injected)"}
	c.group.fail(lost)
	lost.Channel = nil
	for _, other := range *s.channels.Load() {
		if other.group.gpu == g {
			other.group.fail(lost)
		}
	}
}

// firstWrite finds the first byte that a launch writes, and passes all on to the real checker, if there is one.
type firstWrite struct {
	next    sm.Checker
	address uint64
}

func (f *firstWrite) Access(a *sm.Access) {
	if a.Write && f.address == 0 {
		f.address = a.Address(bits.TrailingZeros32(a.Lanes))
	}
	if f.next != nil {
		f.next.Access(a)
	}
}

func (f *firstWrite) Finding(fault *sm.Fault) {
	if f.next != nil {
		f.next.Finding(fault)
	}
}

// flipBit inverts a bit of what w has written. If that is nothing, the fault waits for the next operation.
func (c *Channel) flipBit(w *work) {
	address := w.firstWrite.address
	if !w.launches {
		address = w.transfer.Destination()
	}
	b, err := c.spec.Space.tables.Bytes(address, true)
	if err != nil {
		c.system.injections = append(c.system.injections, w.injection)
		return
	}
	if probe := c.system.checker.Probe(&w.Work, 0); probe != nil {
		probe.Touch(address, 1, true) // or the checks would blame the CPU
		defer c.system.checker.Commit()
	}
	b[0] ^= 1
	w.injection.fired.Store(true)
}
