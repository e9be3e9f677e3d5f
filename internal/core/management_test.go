package core_test

import (
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

func TestWaitsForTheArbiterAndForEvents(t *testing.T) {
	fake.OnDevice(t, fake.Options{}, func(r *fake.Rig) {
		request := must(r.Device.RequestClocks(r.Call(), nil))
		r.OK(enter(r, using, &request.Object, request.Wait))
		r.Is("[0s 50ms 50ms 50ms]", r.Sleeps())
		r.FailNext(fake.Poll, 1, fake.ErrBroken)
		r.Want(request.Wait(r.Call()), errs.Resource)

		r.Want(errorOf(r.Device.OpenEventSession(r.Call(), "", 1, -1)), errs.BadParameter)
		session := must(r.Device.OpenEventSession(r.Call(), "", 1, 70*time.Millisecond))
		var event backend.Event
		read := func(call *entry.Call) (err error) {
			event, err = session.Read(call)
			return err
		}
		r.Want(enter(r, using, &session.Object, read), errs.Timeout, "waited for an event, with a Timeout of 70ms")
		r.Is("[0s 50ms 20ms]", r.Sleeps())
		r.OK(enter(r, using, &session.Object, read))
		r.Is("5", event.ID)
		r.OK(session.Close(r.Call()), request.Close(r.Call()))
		r.Want(enter(r, using, &session.Object, read), errs.InvalidHandle)
		r.Is("2", r.Objects())
	})
}

func TestAWaitForTheArbiterOutlastsASilentResourceManager(t *testing.T) {
	fake.OnDevice(t, fake.Options{Remote: true}, func(r *fake.Rig) {
		request := must(r.Device.RequestClocks(r.Call(), nil))
		r.FailNext(fake.Poll, 1, fake.ErrSilent)
		r.OK(request.Wait(r.CallFor(time.Second)), request.Close(r.Call()))
	})
}
