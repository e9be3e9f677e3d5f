package sim

import (
	"cmp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/sim/gpu"
	"github.com/nvrm-go/nvrm/internal/sim/kernel"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/sim/rig"
	"github.com/nvrm-go/nvrm/internal/sim/sensor"
)

// FaultKind is a way for a board to go wrong.
type FaultKind int

// The kinds of fault. Those up to BadControlWord strike an operation on the
// GPU: a launch, a copy or a fill.
const (
	Hang               FaultKind = iota + 1 // the operation never ends
	MMUFault                                // it faults as if on an unmapped address
	Delay                                   // it starts late, by Fault.Delay
	IllegalInstruction                      // a launch faults as if on an illegal instruction
	Watchdog                                // it hangs for Fault.Delay, and then the kernel resets its context
	GPULost                                 // the GPU goes away for good, with all its contexts
	BitFlip                                 // the lowest bit of the first byte that it writes is inverted
	BadControlWord                          // the word that reports its end gets a nonsense value

	OutOfMemory     // an allocation of memory fails
	AccessDenied    // device nodes cannot be opened, until Injection.Clear
	OverTemperature // every GPU reads 100 °C and slows down, from now until Injection.Clear
	SystemCall      // a system call fails with Fault.Errno

	// The next three last through any Reset, until Injection.Clear, and act on
	// whatever runs. A launch deals its blocks to the SMs in turn, from SM 0.

	StuckBit // Fault.Bit of Fault.Unit is always Fault.StuckAt
	DeadSM   // the blocks that Fault.SM gets end at once, having done nothing
	BadPage  // Fault.Bit is stuck in every word of the 4 KiB page at Fault.Address, whenever the GPU works
	BusySM   // a launch gets no block on Fault.SM, as if other work held it; that breaks no correct program
)

var faultNames = [...]string{
	Hang: "Hang", MMUFault: "MMUFault", Delay: "Delay", IllegalInstruction: "IllegalInstruction", Watchdog: "Watchdog",
	GPULost: "GPULost", BitFlip: "BitFlip", BadControlWord: "BadControlWord", OutOfMemory: "OutOfMemory",
	AccessDenied: "AccessDenied", OverTemperature: "OverTemperature", SystemCall: "SystemCall",
	StuckBit: "StuckBit", DeadSM: "DeadSM", BadPage: "BadPage", BusySM: "BusySM",
}

var gpuFaults = [...]gpu.FaultKind{
	Hang: gpu.Hang, MMUFault: gpu.MMUFault, Delay: gpu.Delay, IllegalInstruction: gpu.IllegalInstruction,
	Watchdog: gpu.Watchdog, GPULost: gpu.Lost, BitFlip: gpu.FlipBit, BadControlWord: gpu.BadControlWord,
}

const overheatedCelsius = 100

// String returns the constant's name.
func (k FaultKind) String() string {
	if k < Hang || k > BusySM {
		return "FaultKind(" + strconv.Itoa(int(k)) + ")"
	}
	return faultNames[k]
}

// Fault describes a fault to come. A field that its kind does not use must be zero.
type Fault struct {
	Kind   FaultKind
	Kernel string        // only a launch of this kernel, by its symbol or its C++ name; empty means any operation that the kind fits
	After  int           // let this many pass first
	Delay  time.Duration // for Delay and Watchdog

	// Call picks the system calls that a SystemCall fault fits: a name such as
	// "open", "ioctl", "mmap" or "poll", or the C name of one ioctl, such as
	// "NVMAP_IOC_GET_FD". Empty means all.
	Call string
	// Errno is the error of a SystemCall fault. The default is EIO.
	Errno syscall.Errno
	// Persistent makes an OutOfMemory, SystemCall or BusySM fault strike
	// everything later that it fits too, until [Injection.Clear].
	Persistent bool

	// Unit is the part that has a StuckBit, and SM the number that its kernels read
	// from %smid.
	Unit Unit
	SM   int
	// Lane, from 0 to 127, is the faulty one of an integer, float or tensor unit.
	// A block's thread t uses lane t%128.
	Lane int
	// Offset is where the faulty word lies in a block's shared memory, in bytes.
	Offset int
	// Address is any GPU address in a BadPage. The page is bad in every context
	// that has one there.
	Address uint64
	// Bit, from 0 to 31, is always StuckAt, which is 0 or 1.
	Bit, StuckAt int
}

func (f *Fault) check(k *machine.Kernel) error {
	unused := func(field string, value any) error {
		return errs.Bad("Fault.%s is %v; a fault of kind %v does not use it", field, value, f.Kind)
	}
	switch {
	case f.Kind < Hang || f.Kind > BusySM:
		return errs.Bad("Fault.Kind is %d; it must be from %d to %d", f.Kind, Hang, BusySM)
	case f.After < 0:
		return errs.Bad("Fault.After is %d; it must be at least 0", f.After)
	case f.Delay < 0:
		return errs.Bad("Fault.Delay is %v; it must be at least 0", f.Delay)
	case f.Kernel != "" && f.Kind > BadControlWord:
		return unused("Kernel", strconv.Quote(f.Kernel))
	case f.After != 0 && f.Kind == OverTemperature:
		return unused("After", f.After)
	case f.Delay != 0 && f.Kind != Delay && f.Kind != Watchdog:
		return unused("Delay", f.Delay)
	case f.Call != "" && f.Kind != SystemCall:
		return unused("Call", strconv.Quote(f.Call))
	case f.Errno != 0 && f.Kind != SystemCall:
		return unused("Errno", f.Errno)
	case f.Persistent && f.Kind != SystemCall && f.Kind != OutOfMemory && f.Kind != BusySM:
		return unused("Persistent", true)
	case f.Call != "" && !k.IsCallName(f.Call):
		return errs.Bad(`Fault.Call is %q; it must be a system call such as "mmap", or an ioctl such as "NVMAP_IOC_ALLOC"`,
			f.Call)
	}
	return f.checkPlace(k.Hardware())
}

// Injection is a fault that has been injected.
type Injection struct {
	err     error
	fired   func() bool
	clear   func()
	failure *rig.Failure // of a fault that strikes a system call
}

// Inject arms a fault, which fires once unless its kind lasts. One that strikes
// the GPU applies to operations that the GPU has not yet fetched, so inject it
// before queuing them.
//
// A Fault that makes no sense never fires; see [Injection.Err].
func (b *Board) Inject(f Fault) *Injection {
	if err := f.check(b.rig().Kernel()); err != nil {
		return b.refuse(err)
	}
	failure := &rig.Failure{After: f.After, Errno: cmp.Or(f.Errno, syscall.EIO), Persistent: f.Persistent}
	switch f.Kind {
	case OutOfMemory:
		failure.Errno = syscall.ENOMEM
		failure.Fits = func(c machine.Call) bool { return c.Request == "NVMAP_IOC_ALLOC" || c.Name == kernel.AllocateCall }
	case AccessDenied:
		failure.Errno, failure.Persistent = syscall.EACCES, true
		failure.Fits = func(c machine.Call) bool { return c.Name == "open" && strings.HasPrefix(c.Path, "/dev/") }
	case SystemCall:
		failure.Fits = func(c machine.Call) bool {
			return c.Name != kernel.AllocateCall && (f.Call == "" || f.Call == c.Name || f.Call == c.Request)
		}
	case OverTemperature:
		return overheat(b.rig().Kernel())
	case StuckBit, DeadSM, BadPage, BusySM:
		return b.addDefect(&f)
	default:
		injected := gpu.Injected{Kind: gpuFaults[f.Kind], Kernel: f.Kernel, After: f.After, Delay: f.Delay}
		return &Injection{fired: b.rig().Kernel().Hardware().Inject(injected).Fired}
	}
	b.rig().Fail(failure)
	return &Injection{fired: func() bool { return failure.Hit() != "" }, clear: failure.Disarm, failure: failure}
}

func (b *Board) refuse(err error) *Injection {
	err = errs.InCall("Board.Inject", err)
	b.rig().Complain(err)
	return &Injection{err: err}
}

func overheat(k *machine.Kernel) *Injection {
	for device := range k.GPUs() {
		k.SetReading(device, sensor.Temperature, overheatedCelsius)
	}
	return &Injection{fired: func() bool { return true }, clear: sync.OnceFunc(func() {
		for device := range k.GPUs() {
			k.ResetReading(device, sensor.Temperature)
		}
	})}
}

// Fired reports whether the fault has happened. A lasting one has once the GPU
// has begun an operation with it, whether or not that came to harm.
func (i *Injection) Fired() bool { return i.fired != nil && i.fired() }

// Err says what was wrong with the [Fault], or is nil. On a board from
// [ForTest], such a fault also fails the test.
func (i *Injection) Err() error { return i.err }

// Clear ends a fault of any kind from OutOfMemory on, whether or not it has
// fired. After OverTemperature the temperature follows the work, even if it had
// been set. It does nothing to the other kinds.
func (i *Injection) Clear() {
	if i.clear != nil {
		i.clear()
	}
}
