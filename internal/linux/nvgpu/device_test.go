package nvgpu_test

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/linux/sys"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

const thorClock = "/sys/class/devfreq/gpu-gpc-0"

func TestInfo(t *testing.T) {
	orin := backend.DeviceInfo{
		Name: "nvgpu:" + control, Chip: "ga10b", ABI: "r36", Integrated: true,
		HostClass: 0xc76f, CopyClass: 0xc7b5, ComputeClass: 0xc7c0,
		SMVersion: 87, SMs: 16, TPCs: 8, SMsPerTPC: 2, WarpsPerSM: 48, L2Bytes: 4 << 20, MaxHz: 1300e6, UserModeSubmit: true,
	}
	old := orin
	old.ABI, old.UserModeSubmit = "r35", false
	latest := orin
	latest.ABI, latest.SMs, latest.TPCs = "r39", 8, 4
	nano := latest
	nano.SMs, nano.L2Bytes, nano.MaxHz = 4, 2<<20, 624e6
	xavier := backend.DeviceInfo{
		Name: "nvgpu:" + control, Chip: "gv11b", ABI: "r35", Integrated: true,
		HostClass: 0xc36f, CopyClass: 0xc3b5, ComputeClass: 0xc3c0,
		SMVersion: 72, SMs: 8, TPCs: 4, SMsPerTPC: 2, WarpsPerSM: 64, L2Bytes: 512 << 10, MaxHz: 1377e6, UserModeSubmit: true,
	}
	for want, config := range map[backend.DeviceInfo]machine.Config{
		orin: {}, old: {Release: machine.R35, NoUserMode: true}, xavier: {Model: machine.AGXXavier},
		latest: {Release: machine.R39, LowPower: true}, nano: {Model: machine.OrinNano, Release: machine.R39, LowPower: true},
	} {
		if got := newBoard(t, config).open(0).Info(); got != want {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}

func TestTwoGPUs(t *testing.T) {
	b := newBoard(t, machine.Config{Model: machine.TwoGPUs})
	s := b.session()
	want := []backend.DeviceEntry{{Index: 0, Name: "nvgpu:" + control}, {Index: 1, Name: "nvgpu:/dev/nvgpu/dgpu-0001:01:00.0/ctrl"}}
	if got := testutil.Must(s.ListDevices(me)); !slices.Equal(got, want) {
		t.Errorf("listed %+v", got)
	}
	if b.open(1).Info().Integrated {
		t.Error("the second GPU is integrated")
	}
	wantError(t, second(s.OpenDevice(me, 2)), errs.BadParameter, "2", "0 to 1")
	wantError(t, second(s.OpenDevice(me, -1)), errs.BadParameter, "-1")
	check(t, s.Admit("Open", backend.Init))
	if b.driver.Remote() {
		t.Error("the kernel is said to be another process")
	}
}

func TestOnlyOpeningPowersOn(t *testing.T) {
	b := newBoard(t, machine.Config{PoweredOff: true})
	if list := testutil.Must(b.session().ListDevices(me)); len(list) != 1 || list[0].State != backend.Attached {
		t.Errorf("listed %+v", list)
	}
	if _, err := b.Stat(control); err != syscall.ENOENT {
		t.Errorf("after listing, the control node gives %v", err)
	}
	b.open(0)
}

func TestPowerOnWaitsForUdev(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard(t, machine.Config{PoweredOff: true})
		powered, refusals := false, 3
		b.intercept = func(c machine.Call) syscall.Errno {
			if powered = powered || c.Name == "write"; powered && c.Path == control && refusals > 0 {
				refusals--
				return syscall.EACCES
			}
			return 0
		}
		b.open(0)
		if refusals != 0 {
			t.Errorf("%d refusals are left", refusals)
		}
	})
}

func TestPowerOnWaitsForUdevOnlyForASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBoard(t, machine.Config{PoweredOff: true})
		powered := false
		b.intercept = func(c machine.Call) syscall.Errno {
			if powered = powered || c.Name == "write"; powered && c.Path == control {
				return syscall.EACCES
			}
			return 0
		}
		start := time.Now()
		wantError(t, second(b.session().OpenDevice(me, 0)), errs.AccessDenied, control)
		if took := time.Since(start); took != time.Second {
			t.Errorf("it took %v", took)
		}
	})
}

func TestNoGPU(t *testing.T) {
	b := newBoard(t, machine.Config{})
	b.fail["/dev/nvgpu"], b.fail["/dev/nvhost-ctrl-gpu"] = syscall.ENOENT, syscall.ENOENT
	b.fail["/dev/nvidiactl"], b.fail["/sys/bus/platform/devices/17000000.gpu"] = syscall.ENOENT, syscall.ENOENT
	// With nvmap alone, and as a desktop with NVIDIA's other driver.
	for range 2 {
		s := b.session()
		if list := testutil.Must(s.ListDevices(me)); len(list) != 0 {
			t.Errorf("listed %+v", list)
		}
		wantError(t, second(s.OpenDevice(me, 0)), errs.DeviceNotFound, "/dev/nvgpu")
		b.fail["/dev/nvmap"], b.stats["/dev/nvidiactl"] = syscall.ENOENT, sys.FileInfo{}
	}
	wantError(t, linux.Diagnose(b, nvgpu.New())[0].Err, errs.DeviceNotFound, "modprobe", "--device")
}

func TestOtherDriversAreRefusedByName(t *testing.T) {
	withSize := func(size uint64) func(*board) {
		return func(b *board) {
			tamper(b, abi.GetCharacteristics, func(args *abi.GetCharacteristicsArgs) { args.GPUCharacteristicsBufSize = size })
		}
	}
	for name, become := range map[string]func(*board){
		"344 bytes": withSize(344),
		"r32": func(b *board) {
			withSize(256)(b)
			b.fail["/dev/nvgpu"], b.aliases["/dev/nvhost-ctrl-gpu"] = syscall.ENOENT, control
		},
		"35.1": func(b *board) {
			tamper(b, abi.GetCharacteristics, func(args *abi.GetCharacteristicsArgs) {
				if raw := behind[[312]byte](args.GPUCharacteristicsBufAddr); raw != nil {
					copy(raw[124:], raw[128:160]) // as without emc_en_mask
					clear(raw[156:160])
				}
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBoard(t, machine.Config{Release: machine.R35})
			become(b)
			s := b.session()
			if list := testutil.Must(s.ListDevices(me)); len(list) != 1 {
				t.Errorf("listed %+v", list)
			}
			wantError(t, second(s.OpenDevice(me, 0)), errs.NotSupported, name)
			refused := func(c linux.Check) bool { return errors.Is(c.Err, errs.NotSupported) }
			if checks := linux.Diagnose(b, nvgpu.New()); !slices.ContainsFunc(checks, refused) {
				t.Errorf("the diagnosis is %+v", checks)
			}
		})
	}
}

func TestAccessDenied(t *testing.T) {
	for _, test := range []struct {
		node  string
		errno syscall.Errno
		info  sys.FileInfo
		want  string
	}{
		{control, syscall.EACCES, sys.FileInfo{Mode: 0o660, Group: 44}, "usermod -aG video"},
		{"/dev/nvmap", syscall.EACCES, sys.FileInfo{Mode: 0o660, Group: 977}, "usermod -aG 977"},
		{control, syscall.EACCES, sys.FileInfo{Mode: 0o600}, "group video with mode 0660"},
		{control, syscall.EACCES, sys.FileInfo{Mode: 0o640, Group: 44}, "group video with mode 0660"},
		{"/dev/nvmap", syscall.EACCES, sys.FileInfo{Mode: 0o440, Group: 44}, "join group video"},
		{control, syscall.EPERM, sys.FileInfo{}, "--device " + control},
		{"/dev/nvgpu/igpu0/power", syscall.EACCES, sys.FileInfo{Mode: 0o660, Group: 44}, "join group video"},
	} {
		b := newBoard(t, machine.Config{PoweredOff: test.node == "/dev/nvgpu/igpu0/power"})
		b.fail["open "+test.node], b.stats[test.node] = test.errno, test.info
		b.files["/etc/group"] = "gpu:x:977:\n" // Only Diagnose reads it.
		s := b.session()
		if state := testutil.Must(s.ListDevices(me))[0].State; state != backend.InsufficientPrivileges {
			t.Errorf("%s: the state is %d", test.node, state)
		}
		err := second(s.OpenDevice(me, 0))
		wantError(t, err, errs.AccessDenied, test.node, test.want)
		if !errors.Is(err, fs.ErrPermission) {
			t.Errorf("%v does not match fs.ErrPermission", err)
		}
	}

	b := newBoard(t, machine.Config{})
	b.fail[control] = syscall.EACCES // It cannot even be examined.
	wantError(t, second(b.session().OpenDevice(me, 0)), errs.AccessDenied, "join group video")
	b.fail["/dev/nvgpu"] = syscall.EACCES
	wantError(t, second(b.session().ListDevices(me)), errs.AccessDenied, "/dev/nvgpu")
}

// A board with a GPU must never look like one without, or a tool would fall
// back on the simulator.
func TestMissingHelperNodeIsNotAMissingGPU(t *testing.T) {
	for node, state := range map[string]backend.DeviceState{"/dev/nvmap": backend.Unknown, "/dev/host1x-fence": backend.Attached} {
		b := newBoard(t, machine.Config{})
		b.fail[node] = syscall.ENOENT
		s := b.session()
		if got := testutil.Must(s.ListDevices(me))[0].State; got != state {
			t.Errorf("without %s the state is %d", node, got)
		}
		wantError(t, second(s.OpenDevice(me, 0)), errs.Resource, "--device "+node)
	}
}

func TestFailedProbeIsNotAbsence(t *testing.T) {
	for _, path := range []string{"/dev/nvhost-ctrl-gpu", "/dev/nvidiactl", thorClock, "/dev/nvmap"} {
		b := newBoard(t, machine.Config{})
		b.fail["/dev/nvgpu"], b.fail["/dev/nvhost-ctrl-gpu"] = syscall.ENOENT, syscall.ENOENT
		b.fail[path] = syscall.EIO
		wantError(t, second(b.session().ListDevices(me)), errs.Resource, path)
	}
}

func TestMissingDoorbellFallsBackOnTheKernel(t *testing.T) {
	b := newBoard(t, machine.Config{NoUserMode: true})
	b.changeTraits(func(traits *abi.Characteristics) { traits.Flags |= abi.FLAGS_SUPPORT_USERMODE_SUBMIT })
	if b.open(0).Info().UserModeSubmit {
		t.Error("user-mode submit is on without a doorbell")
	}
}

func TestOnlyDiagnoseNamesAGroup(t *testing.T) {
	for id, want := range map[uint32]string{977: "join group gpu", 5: "join group 5"} {
		b := newBoard(t, machine.Config{})
		b.files["/etc/group"] = "root:x:0:\nbroken\ngpu:x:977:ada\n"
		b.fail["open "+control], b.stats[control] = syscall.EACCES, sys.FileInfo{Mode: 0o660, Group: id}
		wantError(t, linux.Diagnose(b, nvgpu.New())[0].Err, errs.AccessDenied, want)
	}
	b := newBoard(t, machine.Config{})
	b.fail["/etc/group"], b.stats[control] = syscall.ENOENT, sys.FileInfo{}
	if got := linux.Diagnose(b, nvgpu.New())[0].Detail; got != "opens, group root" {
		t.Errorf("without /etc/group: %q", got)
	}
}

// emptyDriver stands for a second kernel driver, which finds no GPU on this board.
type emptyDriver struct{}

func (emptyDriver) NotFound() error                       { return errs.New(errs.DeviceNotFound, "no other GPU") }
func (emptyDriver) Find(*linux.Gate) ([]linux.GPU, error) { return nil, nil }

func (d emptyDriver) Diagnose(*linux.Gate) []linux.Check {
	return []linux.Check{{Name: "GPU", Err: d.NotFound()}}
}

func TestEveryDriverIsAsked(t *testing.T) {
	b := newBoard(t, machine.Config{})
	b.driver = linux.New(b, emptyDriver{}, nvgpu.New())
	if name := b.open(0).Info().Name; name != "nvgpu:"+control {
		t.Errorf("GPU 0 is %s", name)
	}
	for _, c := range linux.Diagnose(b, emptyDriver{}, nvgpu.New()) {
		check(t, c.Err)
	}
	b.fail["/dev/nvgpu"], b.fail["/dev/nvhost-ctrl-gpu"] = syscall.ENOENT, syscall.ENOENT
	b.fail["/dev/nvidiactl"] = syscall.ENOENT
	wantError(t, second(b.session().OpenDevice(me, 0)), errs.DeviceNotFound, "no other GPU")
	if checks := linux.Diagnose(b, emptyDriver{}, nvgpu.New()); len(checks) != 1 || !strings.Contains(checks[0].Err.Error(), "no other GPU; and") {
		t.Errorf("with no GPU at all: %+v", checks)
	}
	b.fail["/dev/nvidiactl"] = syscall.EIO
	wantError(t, linux.Diagnose(b, nvgpu.New())[0].Err, errs.Resource, "/dev/nvidiactl")
}

func TestDiagnose(t *testing.T) {
	b := newBoard(t, machine.Config{Release: machine.R35})
	b.files["/etc/group"], b.fail["open /dev/nvmap"] = "video:x:44:\n", syscall.EACCES
	checks := linux.Diagnose(b, nvgpu.New())
	wantError(t, checks[2].Err, errs.AccessDenied, "group video")
	checks[2].Err = nil
	want := []linux.Check{
		{Name: control, Detail: "opens, group video"},
		{Name: "ABI of " + control, Detail: "r35, ga10b, user-mode submit"},
		{Name: "/dev/nvmap"},
		{Name: "/dev/nvhost-ctrl", Detail: "opens, group video"},
	}
	if !slices.Equal(checks, want) {
		t.Errorf("got %+v", checks)
	}

	b.fail["open "+control] = syscall.ENODEV
	if checks = linux.Diagnose(b, nvgpu.New()); len(checks) != 2 || !errors.Is(checks[0].Err, errs.DeviceNotFound) {
		t.Errorf("without a driver: %+v", checks)
	}
}

func TestNvmapNeedsNoWriteAccess(t *testing.T) {
	b := newBoard(t, machine.Config{ReadOnlyNvmap: true})
	if _, err := b.Open("/dev/nvmap", sys.ReadWrite); err != syscall.EACCES {
		t.Fatalf("opening it for writing: %v", err)
	}
	if state := testutil.Must(b.session().ListDevices(me))[0].State; state != backend.Attached {
		t.Errorf("the state is %d", state)
	}
	for _, c := range linux.Diagnose(b, nvgpu.New()) {
		check(t, c.Err)
	}
	mem := testutil.Must(b.open(0).CreateMemory(me, backend.MemorySpec{Size: 1}))
	mem.Bytes()[0] = 1
	check(t, mem.Close(me))
}

func TestAnOrinWithoutNvgpuIsNoThor(t *testing.T) {
	b := newBoard(t, machine.Config{})
	b.fail["/dev/nvgpu"], b.fail["/dev/nvhost-ctrl-gpu"] = syscall.ENOENT, syscall.ENOENT
	// A container may lack nvmap too. Only without the last sign is it a desktop.
	for _, sign := range []string{"/dev/nvmap", "/sys/bus/platform/devices/17000000.gpu"} {
		s := b.session()
		if list := testutil.Must(s.ListDevices(me)); len(list) != 1 || list[0].State != backend.Unknown {
			t.Errorf("with %s: %+v", sign, list)
		}
		for _, err := range []error{second(s.OpenDevice(me, 0)), linux.Diagnose(b, nvgpu.New())[0].Err} {
			wantError(t, err, errs.DeviceNotFound, "modprobe nvgpu", "--device for "+control)
			if strings.Contains(err.Error(), "Thor") {
				t.Error(err)
			}
		}
		b.fail[sign] = syscall.ENOENT
	}
	if list := testutil.Must(b.session().ListDevices(me)); len(list) != 0 {
		t.Errorf("on a desktop: %+v", list)
	}
}

func TestOnlyTheDirectoriesOfGPUsAreListed(t *testing.T) {
	b := newBoard(t, machine.Config{})
	b.strays = []string{"by-path"}
	if list := testutil.Must(b.session().ListDevices(me)); len(list) != 1 || list[0].Name != "nvgpu:"+control {
		t.Errorf("listed %+v", list)
	}
}

func TestTheOldNodeHasNoPowerNodeToFallBackOn(t *testing.T) {
	const old = "/dev/nvhost-ctrl-gpu"
	b := newBoard(t, machine.Config{})
	b.fail["/dev/nvgpu"], b.fail["open "+old], b.stats[old] = syscall.ENOENT, syscall.ENOENT, sys.FileInfo{}
	s := b.session()
	if list := testutil.Must(s.ListDevices(me)); len(list) != 1 || list[0].State != backend.Unknown {
		t.Errorf("listed %+v", list)
	}
	wantError(t, second(s.OpenDevice(me, 0)), errs.DeviceNotFound, "--device "+old)
}

func TestOnlyTheFirstPageOfATextFileIsRead(t *testing.T) {
	b := newBoard(t, machine.Config{})
	b.files["/long"] = strings.Repeat("x", 5000)
	if text := testutil.Must(linux.NewLoneGate(b).ReadText("/long")); len(text) != 4096 {
		t.Errorf("it read %d bytes", len(text))
	}
}
