package routines

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/cubin"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// withRuntime gives test a runtime, and a function that links a module which calls malloc.
func withRuntime(t *testing.T, test func(r *fake.Rig, runtime *Runtime, link func() error)) {
	module := calling(cubin.Malloc)
	library := testutil.Must(For(module, 87))
	fake.OnDevice(t, fake.Options{}, func(r *fake.Rig) {
		space, runtime := testutil.Must(memory.NewSpace(r.Call(), r.Device)), new(Runtime)
		runtime.Open(Spec{Space: space, Uncached: memory.NewHeap(space, memory.BlockSpec{}), HeapBytes: 4096})
		test(r, runtime, func() error {
			return runtime.Link(r.Call(), &library, cubin.Part{Bytes: make([]byte, library.Bytes)}, module, nil, new(tools.Routines))
		})
	})
}

func TestALinkWaitsForAnotherOnlyUntilItsTimeout(t *testing.T) {
	withRuntime(t, func(r *fake.Rig, _ *Runtime, link func() error) {
		r.Once(fake.CreateMemory, func() error {
			r.Takes(fake.Timeout, func() { r.Want(link(), errs.Timeout) })
			return nil
		})
		r.OK(link())
	})
}

func TestNoHeapIsMadeWithoutAMailbox(t *testing.T) {
	withRuntime(t, func(r *fake.Rig, _ *Runtime, link func() error) {
		r.FailNext(fake.CreateMemory, 1, fake.ErrBroken)
		r.Want(link(), errs.Resource, "making the mailbox")
		r.Is("1 0", r.Count(fake.CreateMemory), r.Allocated())
		r.OK(link())
	})
}

func TestAnAssertThatAResetOvertookIsNotBlamedForTheNextFault(t *testing.T) {
	withRuntime(t, func(r *fake.Rig, runtime *Runtime, link func() error) {
		r.OK(link())
		runtime.shared.Load().failure.state.Store(failedAssert)
		r.Is("true", runtime.Stopped(r.Call(), nil) == nil)
		r.Is("an MMU fault", runtime.Stopped(r.Call(), errs.New(errs.GPUFault, "an MMU fault")).Detail)
	})
}
