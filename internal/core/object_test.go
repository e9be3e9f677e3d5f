package core_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
)

func TestObserversHearOfObjectsAndCalls(t *testing.T) {
	var heard []string
	observer := &tools.Observer{
		Object: func(o tools.Object) { heard = append(heard, fmt.Sprint(o.Kind, o.Label, o.Closed)) },
		Call:   func(c tools.Call) { heard = append(heard, fmt.Sprint(c.Name, c.End.Sub(c.Start))) },
	}
	fake.OnDevice(t, fake.Options{Observer: observer}, func(r *fake.Rig) {
		spec := core.ObjectSpec{
			Kind: "Thing", Label: strings.Repeat("x", core.MaxLabelBytes),
			Needs: []*core.Object{&r.Device.Object}, Build: works, Release: works,
		}
		thing := new(core.Object)
		ref := must(core.Handle(thing, thing.Create(r.Call(), spec)))
		r.Is("true true true", ref.Object().Lib() == r.Lib, ref.Latch() == &r.Domain.Latch, thing.Serial() > r.Device.Serial())
		r.OK(thing.Close(r.Call()))
		r.Is("[Libfalse Devicefalse Thingfalse Thingtrue]", strings.ReplaceAll(fmt.Sprint(heard), spec.Label, ""))

		heard = nil
		spec.Needs = append(spec.Needs, thing)
		r.Want(errorOf(core.Handle(thing, new(core.Object).Create(r.Call(), spec))), errs.InvalidHandle)
		spec.Label += "x"
		r.Want(new(core.Object).Create(r.Call(), spec), errs.BadParameter, "257", "256")
		var borrowed core.Object
		borrowed.Borrow(&r.Device.Object, "Recorder", "")
		r.OK(enter(r, using, &borrowed, func(*entry.Call) error { time.Sleep(time.Second); return nil }))
		r.OK(borrowed.Close(r.Call()), r.Device.Close(r.Call()))
		r.Is(map[bool]string{false: "[Use1s Devicetrue]", true: "[Devicetrue]"}[tags.Safety], heard)
		r.Is("0 3", core.Defaults[int](nil), core.Defaults(new(3)))
	})
}

func TestObserversHearOfACloseBeforeItsRelease(t *testing.T) {
	var heard []string
	observer := &tools.Observer{
		Object:  func(o tools.Object) { heard = append(heard, fmt.Sprint(o.ID, o.Closed)) },
		Closing: func(id uint64) { heard = append(heard, fmt.Sprint(id)) },
	}
	fake.OnDevice(t, fake.Options{Observer: observer}, func(r *fake.Rig) {
		thing := newThing(r, &r.Device.Object, 0)
		heard = nil
		r.OK(thing.Close(r.Call()))
		r.Is(fmt.Sprintf("[%d %[1]d true]", thing.Serial()), heard)
		heard = nil
		r.OK(r.Lib.CloseAll(r.Call()))
		r.Is(fmt.Sprintf("[%d %d true %[1]d true] 0", r.Lib.Serial(), r.Device.Serial()), heard, r.Objects())
	})
}

func TestTheBoundsOfTimeoutsAndDescriptors(t *testing.T) {
	fake.OnDevice(t, fake.Options{}, func(r *fake.Rig) {
		timeout := func(attribute time.Duration) time.Duration {
			r.OK(core.CheckTimeout(attribute))
			return newThing(r, &r.Device.Object, attribute).Scope().Timeout
		}
		r.Is("30s 1ns", timeout(0), timeout(1))
		r.Want(core.CheckTimeout(-1), errs.BadParameter, "-1ns")
		r.OK(core.CheckDescriptor(0), core.CheckDescriptor(1<<31-1))
		r.Want(core.CheckDescriptor(-1), errs.BadParameter)
		r.Want(core.CheckDescriptor(1<<31), errs.BadParameter, "2147483648", "2147483647")
	})
}
