package openrm_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/sim/openrm/rmapi"
	"github.com/nvrm-go/nvrm/internal/sim/sensor"
)

func (b *board) names() string {
	var names []string
	for _, entry := range must(b.session().ListDevices(me)) {
		names = append(names, entry.Name)
	}
	return strings.Join(names, " ")
}

// diagnosis returns the doctor's findings as one text, and their errors.
func (b *board) diagnosis() (text string, err error) {
	for _, c := range linux.Diagnose(b, b.drivers()...) {
		text, err = text+c.Name+": "+c.Detail+"\n", errors.Join(err, c.Err)
	}
	return text, err
}

func TestEachGPUDescribesItself(t *testing.T) {
	for model, want := range map[machine.Model]string{
		machine.AGXThor: "openrm:/dev/nvidia1 gb10b 580 sm_110 20 SMs 0xc96f 0xc9b5 0xcdc0 0 GiB",
		machine.RTX3090: "openrm:/dev/nvidia0 ga102 580 sm_86 82 SMs 0xc56f 0xc7b5 0xc7c0 24 GiB",
		machine.RTX4090: "openrm:/dev/nvidia0 ad102 580 sm_89 128 SMs 0xc56f 0xc7b5 0xc9c0 24 GiB",
		machine.H100:    "openrm:/dev/nvidia0 gh100 580 sm_90 132 SMs 0xc86f 0xc8b5 0xcbc0 80 GiB",
	} {
		b := newBoard(t, machine.Config{Model: model})
		i := b.open().Info()
		got := fmt.Sprintf("%s %s %s sm_%d %d SMs %#x %#x %#x %d GiB",
			i.Name, i.Chip, i.ABI, i.SMVersion, i.SMs, i.HostClass, i.CopyClass, i.ComputeClass, i.VideoBytes>>30)
		if got != want || b.names() != i.Name || i.Integrated != (i.VideoBytes == 0) {
			t.Errorf("got %s among %q, want %s", got, b.names(), want)
		}
		if text, err := b.diagnosis(); err != nil || !strings.Contains(text, "module nvidia") || !strings.Contains(text, "of branch 580") {
			t.Errorf("the diagnosis is %s%v", text, err)
		}
	}
}

func TestAnotherBranchIsRefusedWithItsVersion(t *testing.T) {
	t.Attr("verifies", "SR-83")
	for _, config := range []machine.Config{thor, card} {
		for _, version := range []string{"575.64.05", "610.10", "5800.1"} {
			config.OpenRM.Version = version
			b := newBoard(t, config)
			wantError(t, second(b.session().OpenDevice(me, 0)), errs.NotSupported, version, "580, 590, 595")
			wantError(t, second(b.diagnosis()), errs.NotSupported, version)
		}
	}
}

func TestAnOrinsDisplayIsNoGPU(t *testing.T) {
	// It does not answer on 35, has an unknown branch on 36, and lacks a compute class on 39.
	for _, release := range []machine.Release{machine.R35, machine.R36, machine.R39} {
		b := newBoard(t, machine.Config{Release: release})
		if got := b.names(); got != "nvgpu:/dev/nvgpu/igpu0/ctrl" {
			t.Errorf("release %d lists %s", release, got)
		}
		b.fail["open /dev/nvidiactl"] = syscall.EMFILE
		b.open() // Its own GPU opens without a look at the display.
		wantError(t, second(b.session().ListDevices(me)), errs.Resource, "/dev/nvidiactl")

		b.fail = map[string]syscall.Errno{"/dev/nvgpu": syscall.ENOENT, "/dev/nvhost-ctrl-gpu": syscall.ENOENT}
		wantError(t, second(b.session().OpenDevice(me, 0)), errs.DeviceNotFound, "modprobe nvgpu")
	}
}

func TestAGPUThatCannotBeUsedSaysWhy(t *testing.T) {
	noCompute := func(b *board) {
		tamperCommand(b, abi.GetClassList, func(list *abi.ClassList) { list.NumClasses = 1 })
	}
	tooManyWarps := func(b *board) {
		tamperCommand(b, abi.GetGRInfo, func(query *abi.GRInfo) { behind[[2]abi.Info](query.GRInfoList)[1].Data = 1025 })
	}
	failing := func(call string, errno syscall.Errno) func(*board) { return func(b *board) { b.fail[call] = errno } }
	for _, c := range []struct {
		config machine.Config
		spoil  func(*board)
		kind   error
		words  string
	}{
		{card, failing("/dev/nvidiactl", syscall.ENOENT), errs.DeviceNotFound, "nvidia-modprobe"},
		{card, failing("/dev/nvidia0", syscall.ENOENT), errs.DeviceNotFound, "/dev/nvidia0 is missing"},
		{card, failing("/dev/nvidia0", syscall.EIO), errs.Resource, "/dev/nvidia0"},
		{card, failing("open /dev/nvidiactl", syscall.EACCES), errs.AccessDenied, "/dev/nvidiactl"},
		{card, failing("NV_ESC_CARD_INFO", syscall.EIO), errs.Resource, "NV_ESC_CARD_INFO"},
		{card, func(b *board) { tamper(b, abi.CardInfo, func(c *abi.Card) { c.Valid = 0 }) }, errs.DeviceNotFound, "nvidia-modprobe"},
		{card, noCompute, errs.NotSupported, "MIG"},
		{thor, noCompute, errs.NotSupported, "this is a Thor"},
		{card, func(b *board) { tamperCommand(b, abi.GetClassList, func(l *abi.ClassList) { l.NumClasses = 201 }) }, errs.Hardware, "201 classes"},
		{card, func(b *board) { tamperCommand(b, abi.GetGPCMask, func(m *abi.GPCMask) { m.GPCMask = 0 }) }, errs.Hardware, "0 SMs"},
		{card, func(b *board) { tamperCommand(b, abi.GetTPCMask, func(m *abi.TPCMask) { m.TPCMask = 1<<16 - 1 }) }, errs.Hardware, "in 128 of"},
		{card, tooManyWarps, errs.Hardware, "1025 warps an SM; each must be from 1 to 1024"},
		{card, failing("open /dev/nvidia0", syscall.EIO), errs.Resource, "/dev/nvidia0"},
		{card, func(b *board) { b.refuse["NV01_DEVICE_0"] = rmapi.NV_ERR_INSUFFICIENT_PERMISSIONS }, errs.AccessDenied, "0x1b"},
		{card, func(b *board) { b.refuse["HOPPER_USERMODE_A"] = rmapi.NV_ERR_INVALID_CLASS }, errs.NotSupported, "HOPPER_USERMODE_A (0xc661)"},
	} {
		b := newBoard(t, c.config)
		c.spoil(b)
		wantError(t, second(b.session().OpenDevice(me, 0)), c.kind, c.words)
		if len(b.fail) > 0 {
			wantError(t, second(b.diagnosis()), c.kind, c.words)
		}
	}
}

func TestListingStartsACardOnlyIfItsModeLeavesADoubt(t *testing.T) {
	b := newBoard(t, card)
	b.fail["open /dev/nvidia0"] = syscall.EACCES
	open := must(b.session().ListDevices(me))[0].State
	b.stat = func(info *sys.FileInfo) { info.Mode &^= 0o007 }
	if closed := must(b.session().ListDevices(me))[0].State; open != backend.Attached || closed != backend.InsufficientPrivileges {
		t.Errorf("the states are %v and %v", open, closed)
	}
	b.fail["open /dev/nvidiactl"] = syscall.EACCES
	if state := must(b.session().ListDevices(me))[0].State; state != backend.InsufficientPrivileges {
		t.Errorf("without the control node the state is %v", state)
	}
}

func TestAHandleInUseIsSkipped(t *testing.T) {
	b := newBoard(t, card)
	d, left := b.open(), 3
	b.intercept = func(name string, _ bool) (syscall.Errno, rmapi.Status) {
		if name == "FERMI_VASPACE_A" && left > 0 {
			left--
			return 0, rmapi.NV_ERR_INSERT_DUPLICATE_NAME
		}
		return 0, 0
	}
	keep(t, must(d.CreateAddressSpace(me)))
}

func TestFreeMemoryIsThatOfItsPlace(t *testing.T) {
	const total, size = 64 << 20, 4 << 20
	for _, config := range []machine.Config{thor, card} {
		config.MemoryBytes = total
		b := newBoard(t, config)
		d := b.open()
		keep(t, must(d.CreateMemory(me, backend.MemorySpec{Size: size, Placement: backend.GPUOnly})))
		free, all, err := d.AvailableMemory(me)
		system, _, systemErr := d.(backend.Card).AvailableSystemMemory()
		if check(t, err, systemErr); all != total || free != total-size || (system == free) != d.Info().Integrated {
			t.Errorf("%d of %d bytes are free, and %d in the system", free, all, system)
		}
		wantError(t, second(d.CreateMemory(me, backend.MemorySpec{Size: total, Placement: backend.GPUOnly})), errs.InsufficientMemory, "0x51")

		b.fail["/proc/meminfo"] = syscall.EIO
		tamperCommand(b, abi.GetFBInfo, func(info *abi.FBInfo) { info.FBInfoList[0].Data = 1 << 30 })
		_, _, err = d.AvailableMemory(me)
		wantError(t, err, map[bool]error{true: errs.Resource, false: errs.Hardware}[d.Info().Integrated])
	}
}

func TestReadingsOnEachBranch(t *testing.T) {
	if tags.Safety {
		t.Skip("readings are outside the subset")
	}
	for _, version := range []string{"580.142", "590.48.01", "595.45.04"} {
		config := card
		config.OpenRM.Version = version
		b := newBoard(t, config)
		m := b.open().Manage()
		b.kernel.SetReading(0, sensor.Temperature, -12.5)
		b.kernel.SetReading(0, sensor.Power, 321.5)
		b.kernel.SetReading(0, sensor.Load, 0.37)
		var got []int64
		for _, quantity := range []backend.Quantity{backend.Temperature, backend.Power, backend.Load} {
			value, _, err := m.ReadSensor(me, quantity, "")
			check(t, err)
			got = append(got, value)
		}
		for _, domain := range []backend.ClockDomain{backend.GraphicsClock, backend.MemoryClock} {
			got = append(got, int64(must(m.ReadClock(me, domain, backend.ActualClock))/1e6))
		}
		if want := []int64{-12500, 321_500_000, 370, 345, 2619}; !slices.Equal(got, want) {
			t.Errorf("%s reads %v, want %v", version, got, want)
		}
	}
}

func TestSystemMemoryThatMakesNoSense(t *testing.T) {
	b := newBoard(t, thor)
	d := b.open()
	b.instead = map[string]string{"/proc/meminfo": "/proc/driver/nvidia/version"}
	_, _, err := d.AvailableMemory(me)
	wantError(t, err, errs.Hardware, "MemAvailable")
}

func TestAFailedReadingOfFreeMemoryGivesNoFigure(t *testing.T) {
	for model, words := range map[machine.Model]string{machine.AGXThor: "read /proc/meminfo", machine.H100: abi.GetFBInfo.Name} {
		b := newBoard(t, machine.Config{Model: model})
		d := b.open()
		b.fail["read"], b.refuse[abi.GetFBInfo.Name] = syscall.EIO, rmapi.NV_ERR_INVALID_STATE
		free, total, err := d.AvailableMemory(me)
		if wantError(t, err, errs.Resource, words); free != 0 || total != 0 {
			t.Errorf("it gives %d of %d bytes", free, total)
		}
	}
}

func TestAnUnknownChipIsNamedByItsNumber(t *testing.T) {
	t.Attr("verifies", "SR-83")
	b := newBoard(t, card)
	tamperCommand(b, abi.GetArchInfo, func(arch *abi.ArchInfo) { arch.Architecture, arch.Implementation = 0x160, 4 })
	if name := b.open().Info().Chip; name != "nv164" {
		t.Errorf("the chip is %s", name)
	}
}

func TestASandboxThatLacksTheInterleaveCommandOnlyLosesPriorities(t *testing.T) {
	b := newBoard(t, machine.Config{Model: machine.H100, Root: true})
	before := b.open().Info().Traits
	tamper(b, abi.Alloc, func(args *abi.AllocArgs) {
		if args.HClass == abi.ChannelGroup.Number {
			b.fail[abi.Control.Name] = syscall.EINVAL
		}
	})
	if after := b.open().Info().Traits; after^before != backend.NoInterleave || !after.Has(backend.NoInterleave) {
		t.Errorf("the traits went from %b to %b", before, after)
	}
}

func TestANodeThatCannotBeExaminedFailsTheListing(t *testing.T) {
	b := newBoard(t, card)
	tamper(b, abi.CardInfo, func(*abi.Card) { // The search still sees the node, and the probe after it does not.
		b.stat = func(*sys.FileInfo) { b.fail["stat /dev/nvidia0"] = syscall.EIO }
	})
	wantError(t, second(b.session().ListDevices(me)), errs.Resource, "/dev/nvidia0")
}

func TestLockdownDuringTheSearchIsNotTakenForACardsRefusal(t *testing.T) {
	if !tags.Safety {
		t.Skip("only the safety build locks down")
	}
	b := newBoard(t, card)
	tamper(b, abi.CheckVersion, func(*abi.VersionArgs) { b.lockDown() })
	wantError(t, second(b.session().ListDevices(me)), errs.Lockdown)
}

func TestAFailedReleaseIsAFaultOfTheSystem(t *testing.T) {
	b := newBoard(t, card)
	space := must(b.open().CreateAddressSpace(me))
	b.fail[abi.Free.Name], b.mayLeak = syscall.EPERM, tags.Safety
	err := b.guard(func() error { return space.Close(me) })
	wantError(t, err, map[bool]error{true: errs.FatalOS, false: errs.Resource}[tags.Safety], "NV_ESC_RM_FREE")
	clear(b.fail)
}

func TestWhatOutlivesItsDeviceHasNothingLeftToFree(t *testing.T) {
	b := newBoard(t, card)
	d := must(b.session().OpenDevice(me, 0))
	space := must(d.CreateAddressSpace(me))
	check(t, d.Close(me))
	calls := b.kernel.Usage().SystemCalls
	if check(t, space.Close(me)); b.kernel.Usage().SystemCalls != calls {
		t.Error("it used a descriptor that is closed")
	}
}
