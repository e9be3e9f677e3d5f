package compute

import (
	"testing"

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
