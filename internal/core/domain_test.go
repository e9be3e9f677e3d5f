package core_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

func TestDomains(t *testing.T) {
	fake.Run(t, fake.Options{}, func(r *fake.Rig) {
		d := r.Domain
		first, second := must(core.OpenLib(r.Call(), d)), must(core.OpenLib(r.Call(), d))
		r.Want(d.Advance(r.Call(), -1), errs.BadParameter, "to 2 (Deinit)")
		r.Want(d.Advance(r.Call(), 3), errs.BadParameter)
		r.OK(d.Advance(r.Call(), 0), d.Advance(r.Call(), 2), first.Close(r.Call()))
		r.Want(d.Advance(r.Call(), 1), errs.InvalidState, "is Deinit", "to Runtime")
		r.OK(second.Close(r.Call()))
		r.Is("0 0 true true", d.Step(), r.Objects(), d.Driver() == r.Backend, core.BackendOf(d).Domain() == d)

		core.DefaultDomain = func() *core.Domain { return d }
		defer func() { core.DefaultDomain = nil }()
		r.Is("true true", core.Backend{}.Domain() == d, first.Domain() == d)
	})
}

func TestOnlyAResourceManagersLossIsForgottenByTheNextLib(t *testing.T) {
	for remote, want := range map[bool]string{false: "true", true: "false"} {
		fake.Run(t, fake.Options{Remote: remote}, func(r *fake.Rig) {
			stop := make(chan struct{})
			close(stop)
			r.Domain.NoteLoss(r.Call(), fake.ErrLost)
			lib := must(core.OpenLib(r.Call(), r.Domain))
			r.Is(want, r.Domain.AwaitEnd("a test", stop) != nil)
			r.OK(lib.Close(r.Call()))
		})
	}
}

func TestTheModeStaysInInitWhileNoLibIsOpen(t *testing.T) {
	fake.Run(t, fake.Options{}, func(r *fake.Rig) {
		r.Want(r.Domain.Advance(r.Call(), 1), inSafety(errs.InvalidState))
		r.OK(r.Domain.Advance(r.Call(), 2))
		r.Is("0", r.Domain.Step())
	})
}

func TestALossIsReportedAgainAfterOneWasForgotten(t *testing.T) {
	fake.Run(t, fake.Options{Remote: true}, func(r *fake.Rig) {
		r.Domain.NoteLoss(r.Call(), fake.ErrLost)
		lib := must(core.OpenLib(r.Call(), r.Domain))
		r.Domain.NoteLoss(r.Call(), errs.WithDeviceLost(errs.New(errs.Hardware, "again")))
		r.Want(r.Domain.AwaitEnd("a test", nil).Err, errs.DeviceLost, "again")
		r.OK(lib.Close(r.Call()))
	})
}

func TestASupervisorWakesAtOnceForEachWayToEnd(t *testing.T) {
	for want, end := range map[error]func(*fake.Rig){
		errs.DeviceLost: func(r *fake.Rig) { r.Domain.NoteLoss(r.Call(), fake.ErrLost) },
		errs.FatalLogic: (*fake.Rig).LockDown,
	} {
		fake.Run(t, fake.Options{}, func(r *fake.Rig) {
			looks := 0
			r.Domain.AddTenant(r.Call(), &core.Tenant{Inspect: func(*entry.Call) { looks++ }})
			time.AfterFunc(120*time.Millisecond, func() { end(r) })
			r.Takes(120*time.Millisecond, func() { r.Want(r.Domain.AwaitEnd("a test", nil).Err, want) })
			r.Is("2", looks)
		})
	}
}

func TestEveryTenantIsAskedForMemory(t *testing.T) {
	for _, spare := range [][2]bool{{false, false}, {true, false}, {false, true}} {
		fake.Run(t, fake.Options{}, func(r *fake.Rig) {
			asked := 0
			for _, has := range spare {
				r.Domain.AddTenant(r.Call(), &core.Tenant{Reclaim: func(*entry.Call) bool { asked++; return has }})
			}
			freed := r.Domain.ReclaimMemory(r.Call())
			r.Is(fmt.Sprint(spare != [2]bool{}, 2), freed, asked)
		})
	}
}

func TestTheFirstLossIsKept(t *testing.T) {
	fake.Run(t, fake.Options{}, func(r *fake.Rig) {
		r.Domain.NoteLoss(r.Call(), fake.ErrLost)
		r.Domain.NoteLoss(r.Call(), errs.WithDeviceLost(fake.ErrBroken))
		r.Want(r.Domain.AwaitEnd("a test", nil).Err, errs.Hardware, "off the bus")
	})
}

// A later step must not take the time to touch the rings again.
func TestOnlyTheStepFromInitToRuntimeTouchesTheRings(t *testing.T) {
	t.Attr("verifies", "SR-76")
	fake.Run(t, fake.Options{}, func(r *fake.Rig) {
		lib, touches := must(core.OpenLib(r.Call(), r.Domain)), 0
		r.Domain.AddTenant(r.Call(), &core.Tenant{Touch: func(*entry.Call) { touches++ }})
		var after []int
		for _, step := range []int{0, 1, 1, 2} {
			r.OK(r.Domain.Advance(r.Call(), step))
			after = append(after, touches)
		}
		r.Is("[0 1 1 1]", after)
		r.OK(lib.Close(r.Call()))
	})
}
