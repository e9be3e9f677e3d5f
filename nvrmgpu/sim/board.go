// Package sim is a simulated Jetson board or graphics card, for running and testing GPU code
// where there is no GPU.
//
// The board sits below the system calls. The library drives it exactly as it
// drives a real one, and its GPU executes the same command streams and machine
// code. A test can also inject faults, set sensor readings, and have the board
// check for mistakes that real hardware lets pass.
//
// Each board has its own lockdown state and operating mode, so tests can run
// in parallel. A board made inside a testing/synctest bubble belongs to it, and
// its work there takes no time unless a [Delay] is injected.
//
// The package touches no device. It uses memory files, pipes and goroutines.
package sim

import (
	"errors"
	"sync"
	"syscall"

	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/sim/gpu"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/sim/rig"
	"github.com/nvrm-go/nvrm/internal/sim/tally"
	"github.com/nvrm-go/nvrm/nvrmgpu"
)

// Model is a kind of board.
type Model int

// The boards.
const (
	AGXOrin   Model = iota // 16 SMs of sm_87, 64 GiB
	OrinNX                 // 8 SMs of sm_87, 16 GiB
	OrinNano               // 8 SMs of sm_87, 8 GiB
	AGXXavier              // 8 SMs of sm_72, 32 GiB; release 35 only
	// TwoGPUs is an AGX Orin with a second, discrete GPU of the same
	// generation, whose driver reports sensors and events by itself.
	TwoGPUs

	// These have the OpenRM kernel driver. The last three are cards in a machine with 64 GiB.
	AGXThor // 20 SMs of sm_110, 128 GiB
	RTX3090 // 82 SMs of sm_86, 24 GiB of video memory
	RTX4090 // 128 SMs of sm_89, 24 GiB of video memory
	H100    // 132 SMs of sm_90, 80 GiB of video memory
)

// String returns the name that "nvrmgpu run --board" takes, such as "orin-nx".
func (m Model) String() string { return core.EnumName(m, "Model", machine.ModelNames[:]...) }

// Checks says whether a board looks for the mistakes that [FindingKind] lists.
type Checks int

// The settings of [Attr.Checks].
const (
	ChecksDefault Checks = iota // on in ForTest and Sweep, off in New
	ChecksOn
	ChecksOff // ForTest and Sweep still look for leaks
)

// String returns "default", "on" or "off".
func (c Checks) String() string { return core.EnumName(c, "Checks", "default", "on", "off") }

// Attr holds the attributes of a board.
type Attr struct {
	Model Model
	// Release is the Jetson Linux release whose kernel the board runs: 35, 36
	// or 39, whose [nvrmgpu.DeviceInfo.ABI] is "r35", "r36" or "r39". The default
	// is 36, and 35 for an AGX Xavier. An AGX Thor has 38, the default, or 39. For a
	// card it is the branch of the driver: 580, the default, 590 or 595.
	Release int
	// Seed, if not zero, fixes the order in which channels, blocks and warps
	// run. Other seeds give other legal orders. Work then uses one core.
	Seed uint64
	// Checks turns the search for mistakes on or off.
	Checks Checks
	// ReportWaste adds two checks for what spoils no result: a block of malloc that
	// is still live when its context closes is a [Leak], and a buffer or array that
	// no work has touched when it closes is [Unused].
	ReportWaste bool
	// MemoryBytes is how much can be allocated. The default is the model's
	// memory. Pages take room on this machine only once they are touched. With a card
	// it is the size of its video memory, and of the machine's memory too.
	MemoryBytes int64
	// NoUserModeSubmit makes every submission go through the kernel. Only nvgpu can.
	NoUserModeSubmit bool
	// LowPower picks a power mode that leaves half the integrated GPU's SMs on.
	LowPower bool
	// ReadOnlyNvmap gives /dev/nvmap mode 0440, as some images do.
	ReadOnlyNvmap bool
	// CountInstructions turns on [Board.InstructionCounts], which slows kernels.
	CountInstructions bool
	// Coverage turns on [Board.WriteCoverage], which slows kernels. So does the
	// variable NVRMGPU_COVERAGE, for every board. That holds the absolute path of
	// an LCOV file, to which each board adds its coverage when it closes.
	Coverage bool
	// Profile turns on [Board.Profiles], which slows kernels.
	Profile bool
}

// Board is a simulated board. Its methods are safe from any goroutine.
type Board rig.Board

func (b *Board) rig() *rig.Board { return (*rig.Board)(b) }

// New starts a board. With nil attributes it is a Jetson AGX Orin on release 36.
func New(attr *Attr) (*Board, error) {
	b, err := start(attr, nil)
	if err != nil {
		return nil, errs.InCall("sim.New", err)
	}
	return b, nil
}

// TB is the part of [testing.TB] that this package uses.
type TB interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// ForTest starts a board with checks on, and closes it when the test ends. Each
// finding that the test has not taken by then fails it. That includes leaks,
// unless the board is in lockdown. Work that needed something which the
// simulator lacks fails it too, whatever the program and the test did then.
func ForTest(t TB, attr *Attr) *Board {
	t.Helper()
	b, err := start(attr, t)
	if err != nil {
		t.Fatalf("%v", errs.InCall("sim.ForTest", err))
		return nil
	}
	t.Cleanup(func() {
		t.Helper()
		b.rig().Close()
		if err := b.saveCoverage(); err != nil {
			t.Errorf("%v", err)
		}
		for _, finding := range b.findings(false) {
			t.Errorf("simulated board: %v", finding)
		}
		b.logLapses(t)
	})
	return b
}

// start boots a board; t is nil outside a test.
func start(given *Attr, t TB) (*Board, error) {
	attr := core.Defaults(given)
	switch {
	case attr.Model < AGXOrin || attr.Model > H100:
		return nil, errs.Bad("Attr.Model is %d; it must be from %d to %d", attr.Model, AGXOrin, H100)
	case attr.Checks < ChecksDefault || attr.Checks > ChecksOff:
		return nil, errs.Bad("Attr.Checks is %d; it must be from %d to %d", attr.Checks, ChecksDefault, ChecksOff)
	case machine.Model(attr.Model).HasOpenRM() && (attr.NoUserModeSubmit || attr.ReadOnlyNvmap):
		return nil, errs.Bad("Attr.NoUserModeSubmit is %v and ReadOnlyNvmap is %v; both must be false for %v, which has no nvgpu",
			attr.NoUserModeSubmit, attr.ReadOnlyNvmap, attr.Model)
	case attr.MemoryBytes < 0:
		return nil, errs.Bad("Attr.MemoryBytes is %d; it must be at least 0", attr.MemoryBytes)
	}
	if err := machine.Model(attr.Model).CheckRelease(machine.Release(attr.Release)); err != nil {
		return nil, errs.Bad("Attr.Release is %d; %v", attr.Release, err)
	}
	checks := attr.Checks == ChecksOn || attr.Checks == ChecksDefault && t != nil
	if attr.ReportWaste && !checks {
		return nil, errs.Bad("Attr.ReportWaste is true, and the checks are off; Attr.Checks must be ChecksOn")
	}
	var complain func(error)
	if t != nil {
		complain = func(err error) { t.Errorf("%v", err) }
	}
	coveragePath, err := coverageFile()
	if err != nil {
		return nil, err
	}
	var counts *tally.Tally
	if attr.Coverage || attr.Profile || coveragePath != "" {
		counts = tally.New(tally.Config{Profile: attr.Profile, CoveragePath: coveragePath})
	}
	return (*Board)(rig.New(machine.Config{
		Model: machine.Model(attr.Model), Release: machine.Release(attr.Release),
		MemoryBytes: attr.MemoryBytes, NoUserMode: attr.NoUserModeSubmit, Stacks: checks || t != nil,
		LowPower: attr.LowPower, ReadOnlyNvmap: attr.ReadOnlyNvmap,
		GPU: gpu.Config{
			Seed: attr.Seed, Checks: checks, ReportWaste: attr.ReportWaste,
			CountInstructions: attr.CountInstructions, Tally: counts,
		},
	}, complain)), nil
}

// Backend returns the way to the board's GPUs, for [nvrmgpu.Open] and compute.Open.
func (b *Board) Backend() nvrmgpu.Backend { return nvrmgpu.Backend(core.BackendOf(b.rig().Domain())) }

// Close stops the GPU and frees what is still open on the board, as the end of
// a process would. Every fence signals. The error lists the findings that have
// not been taken, leaks included, and what the simulator lacked for any work.
// Closing a nil or closed board does no harm.
func (b *Board) Close() error {
	if b == nil {
		return nil
	}
	b.rig().Close()
	all := []error{b.saveCoverage()}
	for _, finding := range b.findings(false) {
		all = append(all, errors.New(finding.String()))
	}
	return errors.Join(all...)
}

// Hold keeps the GPU still until release is called. Work can be queued
// meanwhile, and none of it starts. Holds nest.
func (b *Board) Hold() (release func()) {
	hardware := b.rig().Kernel().Hardware()
	hardware.Hold()
	return sync.OnceFunc(hardware.Release)
}

// Usage is what the program holds of a board's kernel, and has asked of it.
type Usage struct {
	// Descriptors counts those that are open, exported dma-bufs and fences
	// included, but not duplicates that the application made itself.
	Descriptors int
	CPUMappings int
	GPUMappings int
	MemoryBytes int64 // allocated
	// SystemCalls and Doorbells count since the board started.
	SystemCalls uint64
	Doorbells   uint64
	// These count what the GPU has executed so far: the 32-bit words of commands, the
	// commands that wait until its engines are idle, and the flushes and invalidations
	// of its L2 cache. They show what work would cost on a board.
	CommandWords, IdleWaits, CacheFlushes uint64
}

// Held returns u without the counts that only rise. It is zero once all is closed.
func (u Usage) Held() Usage {
	return Usage{Descriptors: u.Descriptors, CPUMappings: u.CPUMappings, GPUMappings: u.GPUMappings, MemoryBytes: u.MemoryBytes}
}

// Usage returns the present counts.
func (b *Board) Usage() Usage {
	u := b.rig().Kernel().Usage()
	commands := b.rig().Kernel().Hardware().CommandCounts()
	return Usage{
		Descriptors: u.Descriptors, CPUMappings: u.Mappings, GPUMappings: u.GPUMappings, MemoryBytes: u.MemoryBytes,
		SystemCalls: u.SystemCalls, Doorbells: u.Doorbells,
		CommandWords: commands.Words, IdleWaits: commands.IdleWaits, CacheFlushes: commands.L2Operations,
	}
}

// InstructionCounts returns how often a warp has executed each opcode, such as
// "FFMA", in the launches that have ended. It needs [Attr.CountInstructions].
func (b *Board) InstructionCounts() map[string]uint64 {
	return b.rig().Kernel().Hardware().InstructionCounts()
}

// CreateDMABuf makes a zeroed dma-buf of size bytes, rounded up to whole pages,
// as a camera's driver would. The caller can map the descriptor with
// [syscall.Mmap] to fill it, and must close it.
func (b *Board) CreateDMABuf(size int) (fd int, err error) {
	const call = "Board.CreateDMABuf"
	if size <= 0 {
		return -1, errs.InCall(call, errs.Bad("size is %d; it must be at least 1", size))
	}
	fd, err = b.rig().Kernel().CreateDMABuf(size)
	if err != nil {
		return -1, refusal(call, err, "making a dma-buf of %d bytes", size)
	}
	return fd, nil
}

// WriteDMABuf writes data at an offset of a dma-buf, as a camera that does not
// see the CPU's caches would. The GPU sees it at once. The library's slices of
// those pages keep their old bytes until the library next asks the kernel to bring
// them up to date, and what the CPU writes there meanwhile is lost.
func (b *Board) WriteDMABuf(fd, offsetBytes int, data []byte) error {
	const call = "Board.WriteDMABuf"
	if err := core.CheckDescriptor(fd); err != nil {
		return errs.InCall(call, err)
	}
	switch err := b.rig().Kernel().WriteAsDevice(int32(fd), uint64(offsetBytes), data); err {
	case nil:
		return nil
	case syscall.ERANGE:
		return errs.InCall(call, errs.Bad("offsetBytes is %d and data has %d bytes; they must lie within the dma-buf", offsetBytes, len(data)))
	case syscall.EBADF, syscall.EINVAL, syscall.EACCES:
		return errs.InCall(call, errs.Bad("fd is %d; it must be a writable dma-buf", fd))
	default:
		return refusal(call, err, "writing to a dma-buf")
	}
}

// CreateFence makes a sync_file fence as a camera's driver would, which
// signals when signal is called. The caller must close the descriptor.
func (b *Board) CreateFence() (fd int, signal func(), err error) {
	fd, signal, err = b.rig().Kernel().CreateFence()
	if err != nil {
		return -1, nil, refusal("Board.CreateFence", err, "making a fence")
	}
	return fd, signal, nil
}

// CreateFailingFence is [Board.CreateFence] for a frame that goes wrong. When
// fail is called, the sync_file signals with the error status EIO. Its syncpoint
// advances all the same, so work that waits for it on the GPU goes on.
func (b *Board) CreateFailingFence() (fd int, fail func(), err error) {
	fd, fail, err = b.rig().Kernel().CreateFailingFence()
	if err != nil {
		return -1, nil, refusal("Board.CreateFailingFence", err, "making a fence")
	}
	return fd, fail, nil
}

// CreateSoftwareFence makes a sync_file that is no syncpoint, as a USB camera's
// or a display's driver would. The first call of signal signals it, with the
// error status EIO unless ok is set. The caller must close the descriptor.
func (b *Board) CreateSoftwareFence() (fd int, signal func(ok bool), err error) {
	fd, finish, err := b.rig().Kernel().CreateSoftwareFence()
	if err != nil {
		return -1, nil, refusal("Board.CreateSoftwareFence", err, "making a fence")
	}
	return fd, func(ok bool) {
		if ok {
			finish(0)
		} else {
			finish(syscall.EIO)
		}
	}, nil
}

func refusal(call string, cause error, format string, args ...any) error {
	kind := errs.Resource
	if errors.Is(cause, syscall.ENOMEM) {
		kind = errs.InsufficientMemory
	}
	return errs.InCall(call, errs.Wrap(kind, cause, format, args...))
}
