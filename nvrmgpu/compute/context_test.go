package compute

import (
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/nvrmgpu"
)

func TestACloseAllThatAnotherOvertakesTouchesNothing(t *testing.T) {
	onBoard(t, func(r *rig) {
		r.ok(r.gpu.CloseAll())
		before := r.board.Usage()
		r.fails(closeAll(r.lateCall(), r.context()), nvrmgpu.ErrInvalidHandle, "Context is closed")
		equal(r, "the board's usage", r.board.Usage(), before)
	})
}

func TestALockdownDuringCloseAllsWaitEndsItAtOnce(t *testing.T) {
	if !tags.Safety {
		t.Skip("only the safety build locks down")
	}
	onBoard(t, func(r *rig) {
		r.stall(r.stream)
		before := r.board.Usage().MemoryBytes
		time.AfterFunc(timeout/2, func() { _ = r.context().Lib().Domain().Latch.Trip(errs.New(errs.FatalLogic, "a test")) })
		r.fails(r.gpu.CloseAll(), nvrmgpu.ErrLockdown)
		equal(r, "the memory in use", r.board.Usage().MemoryBytes, before)
	})
}

func TestTheTimeoutOfOpenBoundsItsFirstRequestToAResourceManager(t *testing.T) {
	fake.Run(t, fake.Options{Remote: true}, func(f *fake.Rig) {
		f.Fail(fake.Open, fake.ErrSilent)
		for given, want := range map[time.Duration]string{0: "30s", time.Second: "1s"} {
			f.Want(errorOf(Open(nvrmgpu.Backend(core.BackendOf(f.Domain)), &ContextAttr{Timeout: given})), nvrmgpu.ErrTimeout)
			f.Is(want, time.Until(f.Caller(fake.Open).Deadline))
		}
	})
}

// The answer decides whether an allocation that has failed is tried again.
func TestAContextSaysWhetherItHadSpareMemoryToGiveUp(t *testing.T) {
	onBoard(t, func(r *rig) {
		r.ok(r.buffer(1).Close())
		for _, want := range []bool{true, false} {
			before := r.board.Usage().MemoryBytes
			dropped := must(r.context().dropSpareSlabs(r.lateCall()))
			equal(r, "what it says and does", [...]bool{dropped, r.board.Usage().MemoryBytes < before}, [...]bool{want, want})
		}
	})
}
