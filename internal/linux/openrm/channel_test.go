package openrm_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/kernels"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/openrm"
	"github.com/nvrm-go/nvrm/internal/sim/kernel"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/sim/openrm/rmapi"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
)

// The kernel reads video memory that a fill has written, and a wild launch is cured by Reset.
func TestWorkRunsWithEachOption(t *testing.T) {
	for _, model := range []machine.Model{machine.AGXThor, machine.RTX3090, machine.RTX4090, machine.H100} {
		for _, options := range []openrm.Options{{}, {VideoUSERD: true, ContextShare: true, NameCopyEngine: true, Polling: true, NoBoost: true}, {CopyGroup: true}} {
			t.Run(fmt.Sprintf("%v %+v", model, options), func(t *testing.T) {
				b := newBoard(t, machine.Config{Model: model, Root: true})
				b.options = options
				c := must(compute.Open(b.backend(), &compute.ContextAttr{Priority: nvrmgpu.PriorityHigh}))
				defer func() { check(t, c.CloseAll()) }()
				s, x, y := must(c.CreateStream(nil)), must(c.CreateBuffer(4, &compute.BufferAttr{GPUOnly: true})), must(c.CreateBuffer(4, nil))
				const two = 0x40000000
				check(t, s.Fill(&compute.Fill{Dst: compute.Region{Buffer: x}, WidthBytes: 4, ElementBytes: 4, Value: two}))
				check(t, s.Copy(&compute.Copy{Dst: compute.Region{Buffer: y}, Src: compute.Region{Buffer: x}, WidthBytes: 4}))
				want := float32(2)
				if !options.CopyGroup {
					f := must(must(c.OpenModule(kernels.Fatbin("saxpy"), nil)).Function("saxpy"))
					saxpy := func(in compute.Arg) error {
						launch := &compute.Launch{Function: f, Grid: compute.Dim{X: 1}, Block: compute.Dim{X: 1}}
						return s.Launch(launch, compute.Value(int32(1)), compute.Value(float32(3)), in, compute.Ptr(y, 0))
					}
					check(t, saxpy(compute.Value(uint64(0x1230))))
					wantError(t, s.Synchronize(t.Context()), errs.GPUFault, "MMU fault", "saxpy")
					check(t, c.Reset(), saxpy(compute.Ptr(x, 0)))
					want += 3 * 2
				}
				if check(t, s.Synchronize(t.Context())); must(compute.View[float32](y))[0] != want {
					t.Errorf("got %v, want %v", must(compute.View[float32](y)), want)
				}
			})
		}
	}
}

func TestMemoryTooHighForUSERDNeedsItsOption(t *testing.T) {
	config := machine.Config{Model: machine.RTX3090}
	config.OpenRM.HighMemory = true
	b := newBoard(t, config)
	wantError(t, second(compute.Open(b.backend(), nil)), errs.Resource, "NV_ESC_RM_ALLOC of the channel class (0xc56f)", "0x1e (invalid address)")
	b.options.VideoUSERD = true
	b.context()
}

func TestWhatAChannelRefuses(t *testing.T) {
	l := newBoard(t, card).lane()
	with := func(change func(*backend.ChannelSpec)) error {
		spec := l.spec
		change(&spec)
		return second(l.group.CreateChannel(me, l.space, spec))
	}
	wantError(t, with(func(s *backend.ChannelSpec) { s.KernelSubmit = true }), errs.NotSupported, "KernelSubmit")
	wantError(t, with(func(s *backend.ChannelSpec) { s.StatusOffset = 0 }), errs.BadParameter, "StatusOffset")
	wantError(t, with(func(s *backend.ChannelSpec) { s.Status = s.Ring }), errs.BadParameter, "one allocation")
	wantError(t, second(l.group.CreateChannel(me, keep(t, must(l.device.CreateAddressSpace(me))), l.spec)), errs.NotSupported, "one address space")
	wantError(t, second(l.device.CreateGroup(me, backend.GroupSpec{Interleave: 1})), errs.NotSupported, "CAP_SYS_NICE")
	unmapped := keep(t, must(l.device.CreateMemory(me, gpuOnly)))
	wantError(t, with(func(s *backend.ChannelSpec) { s.Status = unmapped }), errs.BadParameter, "by the CPU")
	wantError(t, second(l.Ring(me, 8)), errs.BadParameter, "put is 8")
	wantError(t, l.group.Restart(me), errs.InvalidState)
	for range linux.MaxChannels - 1 {
		keep(t, must(l.group.CreateChannel(me, l.space, l.spec)))
	}
	wantError(t, with(func(*backend.ChannelSpec) {}), errs.Resource, "at most")

	check(t, l.group.Stop(me), l.Sleep(me, 1, time.Hour), l.device.FlushL2(me))
	fences := must(l.device.Fences())
	for _, err := range []error{second(l.Ring(me, 0)), with(func(*backend.ChannelSpec) {}), second(fences.Import(me, l.Channel, 0, 1, nil))} {
		wantError(t, err, errs.GPUFault, "stopped")
	}
	wantError(t, second(fences.Export(me, l.Channel, 0)), errs.NotSupported, "sync_file")
}

func TestSleepersShareOnePoll(t *testing.T) {
	b := newBoard(t, card)
	l := b.lane()
	// The first sleeper is held as its poll ends, so all the others must follow it.
	polling, release := make(chan struct{}, 100), make(chan struct{})
	b.poll = func() {
		polling <- struct{}{}
		<-release
	}
	var sleepers sync.WaitGroup
	sleep := func() { check(t, l.Sleep(me, 1, time.Hour)) }
	sleepers.Go(sleep)
	<-polling
	sleep()
	// The count is the whole process's, so it takes many sleeps to tell their allocations from a stray one.
	if allocations := testing.AllocsPerRun(20, sleep); allocations != 0 || len(polling) != 0 {
		t.Errorf("followers made %v allocations and %d polls", allocations, len(polling))
	}
	close(release)
	sleepers.Wait()
}

func TestAFailedFenceTaintsItsGroupOnceItIsPassed(t *testing.T) {
	b := newBoard(t, thor)
	l := b.lane()
	fences := must(l.device.Fences())
	take := func(sequence uint64) (signal func(syscall.Errno), finish func() int) {
		fd, signal, err := b.kernel.CreateSoftwareFence()
		check(t, err)
		return signal, func() int {
			defer func() { check(t, syscall.Close(fd)) }()
			return must(fences.Import(me, l.Channel, fd, sequence, make([]backend.Threshold, 1)))
		}
	}
	signalled := func(sequence uint64, failure syscall.Errno) {
		signal, finish := take(sequence)
		if signal(failure); finish() != 0 {
			t.Error("a fence that has signalled has a condition")
		}
	}
	passed := func(sequence uint64) error {
		l.status.FencesPassed.Store(sequence)
		return fences.Check(me, l.group)
	}
	signalled(1, 0)
	signalled(2, syscall.EIO)
	check(t, fences.Cancel(me, l.Channel, 2), passed(2))

	// The earlier of two failures counts, though it comes later.
	signal, finish := take(4)
	finish()
	signalled(5, syscall.EIO)
	for signal(syscall.EIO); l.status.Relayed.Load() == 0; {
		time.Sleep(time.Millisecond)
	}
	check(t, passed(3))
	wantError(t, passed(4), errs.GPUFault, "import 4", "error status")
	check(t, l.group.Stop(me))
	wantError(t, fences.Check(me, l.group), errs.GPUFault)
	check(t, fences.Cancel(me, l.Channel, 5), l.group.Restart(me), passed(5))

	wantError(t, second(fences.Import(me, l.Channel, -1, 6, nil)), errs.BadParameter, "fd is -1")
	wantError(t, second(fences.Import(me, l.Channel, 1<<20, 6, nil)), errs.BadParameter, "not a sync_file")
}

func TestOnlyTheFirstFailedFenceThatIsNotCancelledCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard(t, thor)
		l := b.lane()
		fences, spec := must(l.device.Fences()), l.spec
		spec.StatusOffset += backend.StatusBytes
		neighbour := keep(t, must(l.group.CreateChannel(me, l.space, spec)))
		for i, failure := range []syscall.Errno{0, syscall.EIO, syscall.EIO} {
			fd, signal, err := b.kernel.CreateSoftwareFence()
			must(fences.Import(me, l.Channel, must(fd, err), uint64(i+1), make([]backend.Threshold, 1)))
			signal(failure)
			time.Sleep(time.Second)
			check(t, syscall.Close(fd))
		}
		check(t, fences.Cancel(me, l.Channel, 3), fences.Cancel(me, neighbour, 2))
		l.status.FencesPassed.Store(1)
		check(t, fences.Check(me, l.group))
		l.status.FencesPassed.Store(2)
		wantError(t, fences.Check(me, l.group), errs.GPUFault, "import 2")
	})
}

func TestNoDoorbellIsRungInLockdown(t *testing.T) {
	if !tags.Safety {
		t.Skip("only the safety build locks down")
	}
	b := newBoard(t, card)
	l := b.lane()
	b.lockDown()
	submission, err := l.Ring(me, 1)
	if wantError(t, err, errs.Lockdown); submission != backend.Refused || b.kernel.Usage().Doorbells != 0 {
		t.Errorf("the submission is %v, after %d doorbells", submission, b.kernel.Usage().Doorbells)
	}
}

func TestALostGPUIsKnownFromAnyCall(t *testing.T) {
	for _, call := range []func(*lane) error{
		func(l *lane) error { return l.group.Stop(me) },
		func(l *lane) error { return second(l.device.CreateGroup(me, backend.GroupSpec{})) }, // by a boost that it can do without
		func(l *lane) error { return second(l.device.CreateMemory(me, backend.MemorySpec{Size: 1})) },
	} {
		b := newBoard(t, card)
		l := b.lane()
		b.refuse["NV_ESC_RM_CONTROL"], b.fail["NV_ESC_RM_ALLOC_MEMORY"] = rmapi.NV_ERR_GPU_IS_LOST, syscall.EINVAL
		wantError(t, call(l), errs.DeviceLost)
		wantError(t, call(l), errs.DeviceLost)
	}
}

func TestWorkThatTheDriverWillNotStopEndsWithTheDevice(t *testing.T) {
	b := newBoard(t, card)
	l := b.lane()
	b.mayLeak = tags.Safety
	b.refuse["NV_ESC_RM_CONTROL"], b.refuse["NV_ESC_RM_FREE"] = rmapi.NV_ERR_INVALID_STATE, rmapi.NV_ERR_INVALID_STATE
	err := b.guard(func() error { return l.group.Stop(me) })
	if usage := b.kernel.Usage(); usage.GPUMappings != 0 || !strings.Contains(err.Error(), "NV_ESC_RM_FREE") {
		t.Errorf("got %v, and the board holds %+v", err, usage)
	}
	wantError(t, l.group.Restart(me), errs.DeviceLost, "disconnected")
}

// useEverything goes through the life of each kind of object, until the first error.
func useEverything(session backend.Session) (err error) {
	var made []closer
	defer func() {
		if value := recover(); value != nil {
			err = value.(error)
		}
		for _, object := range slices.Backward(made) {
			err = errors.Join(err, object.Close(me))
		}
	}()
	own := func(object closer) closer {
		made = append(made, object)
		return object
	}
	d := own(must(session.OpenDevice(me, 0))).(backend.Device)
	memory := func(spec backend.MemorySpec) backend.Memory {
		return own(must(d.CreateMemory(me, spec))).(backend.Memory)
	}
	page, private, sharing := memory(backend.MemorySpec{Size: 1}), memory(gpuOnly), must(d.Sharing())
	if d.Info().Integrated {
		fd := must(sharing.Export(me, page, false))
		defer func() { must(0, sharing.CloseExport(me, fd)) }()
		own(must(sharing.Import(me, fd, false)))
	} else {
		must(0, private.(backend.VideoMemory).Write(me, 0, 8, page))
	}
	space := own(must(d.CreateAddressSpace(me))).(backend.AddressSpace)
	group := own(must(d.CreateGroup(me, backend.GroupSpec{Timeslice: time.Millisecond}))).(backend.Group)
	for range 2 {
		own(must(group.CreateChannel(me, space, backend.ChannelSpec{Ring: page, Status: page, StatusOffset: 1024, Entries: 8})))
	}
	must(0, group.Stop(me))
	return group.Restart(me)
}

func TestEachRefusalNamesItsCallAndLeavesNothing(t *testing.T) {
	t.Attr("verifies", "SR-25")
	// The library does without these.
	optional := []string{"PERF_BOOST", "PREEMPTION_MODE", "INTERLEAVE_LEVEL", "NVA06C_CTRL_CMD_GPFIFO_SCHEDULE", "NV_ESC_RM_CONTROL"}
	for _, config := range []machine.Config{thor, card} {
		b := newBoard(t, config)
		b.options = openrm.Options{VideoUSERD: true, ContextShare: true}
		session := b.session()
		for nth, struck := 0, "?"; struck != ""; nth++ {
			left := nth
			struck = ""
			b.intercept = func(name string, releases bool) (syscall.Errno, rmapi.Status) {
				if releases || name == "close" || name == kernel.AllocateCall {
					return 0, 0
				}
				if left--; left != -1 {
					return 0, 0
				}
				struck = name
				return syscall.ENOMEM, rmapi.NV_ERR_NO_MEMORY
			}
			err := useEverything(session)
			switch {
			case err == nil && (struck == "" || slices.ContainsFunc(optional, func(s string) bool { return strings.HasSuffix(struck, s) })):
			case struck == strings.ToLower(struck) && !strings.HasPrefix(struck, "the "):
				wantError(t, err, syscall.ENOMEM)
			default:
				wantError(t, err, errs.InsufficientMemory, struck, "status 0x51 (no memory)")
			}
			b.requireEmpty("after refusing " + struck)
		}
	}
}
