package core_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

func TestFindingADevice(t *testing.T) {
	fake.OnDevice(t, fake.Options{}, func(r *fake.Rig) {
		open := func(index int) (*core.Device, error) { return r.Lib.OpenDevice(r.Call(), index, false) }
		name := func(index int) string { return must(open(index)).Info.Name }
		r.Is("true false", r.Device.Info.UserModeSubmit, must(r.Lib.OpenDevice(r.Call(), 0, true)).Info.UserModeSubmit)
		r.Listed = nil
		r.Is("0 3", name(-1), name(3))
		r.Listed = []backend.DeviceEntry{{Index: 1}, {Index: 3}}
		r.Is("1 3", name(-1), name(3))
		r.Want(errorOf(open(-2)), errs.BadParameter, "index is -2")
		r.Want(errorOf(open(2)), errs.DeviceNotFound, "index is 2", "[1 3]")
		r.Lib.Settings.DefaultDevice = 3
		r.Is("3 1", name(-1), name(1))
		r.Lib.Settings.DefaultDevice = 0
		r.Want(errorOf(open(-1)), errs.BadParameter, "default device is 0")
		r.Is("false", errors.Is(errorOf(open(-1)), errs.DeviceNotFound))

		before := r.Objects()
		r.HostClass = 1
		r.Want(errorOf(open(1)), errs.NotSupported)
		r.Is("0", r.Objects()-before)
	})
}

func TestALibWhoseBackendDoesNotOpenLeavesNothing(t *testing.T) {
	fake.Run(t, fake.Options{}, func(r *fake.Rig) {
		r.FailNext(fake.Open, 1, fake.ErrBroken)
		r.Want(errorOf(core.OpenLib(r.Call(), r.Domain)), errs.Resource, "broken")
		r.OK(r.Domain.Advance(r.Call(), 2))
		r.Is("0 0", r.Objects(), r.Domain.Step()) // With a Lib counted, the mode would have advanced.
	})
}

func TestOnlyTheStandardBuildStartsTheTraceThatItsSettingsAskFor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.json")
	t.Setenv("NVRM_GPU_TRACE", path)
	fake.Run(t, fake.Options{}, func(r *fake.Rig) {
		lib := must(core.OpenLib(r.Call(), r.Domain))
		r.OK(lib.Close(r.Call()))
		if err := errorOf(os.Stat(path)); errors.Is(err, os.ErrNotExist) != tags.Safety {
			t.Errorf("looking for the trace gave %v", err)
		}
	})
}
