package compute

import (
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/errs"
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
