package nvrmgpu_test

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/nvrmgpu"
)

func onFakeDevice(t *testing.T, test func(*fake.Rig, *nvrmgpu.Device)) {
	fake.Run(t, fake.Options{}, func(r *fake.Rig) {
		lib := testutil.Must(nvrmgpu.Open(&nvrmgpu.LibOpenAttr{Backend: nvrmgpu.Backend(core.BackendOf(r.Domain))}))
		test(r, testutil.Must(lib.OpenDevice(0, nil)))
	})
}

func TestADriverWithoutFencesSupportsNeitherUseOfThem(t *testing.T) {
	onFakeDevice(t, func(r *fake.Rig, d *nvrmgpu.Device) {
		with := testutil.Must(d.Info()).Supports
		r.Fail(fake.Fences, errs.New(errs.NotSupported, "no syncpoints"))
		without := testutil.Must(d.Info()).Supports
		r.Is("true true false false", with.WaitFence, with.ExportFence, without.WaitFence, without.ExportFence)
	})
}

func TestAMappingOfReadOnlyMemoryIsReadOnly(t *testing.T) {
	onFakeDevice(t, func(r *fake.Rig, d *nvrmgpu.Device) {
		own, space := testutil.Must(d.CreateMemory(1, nil)), testutil.Must(d.CreateAddressSpace(nil))
		imported := testutil.Must(d.ImportMemory(testutil.Must(own.Export()), &nvrmgpu.ImportAttr{ReadOnly: true}))
		readOnly := func(mem *nvrmgpu.Memory) bool {
			return testutil.Must(testutil.Must(space.CreateMapping(mem, nil)).Info()).ReadOnly
		}
		r.Is("false true", readOnly(own), readOnly(imported))
	})
}
