package compute

import (
	"io"
	"testing"

	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/nvrmgpu"
)

func nothing(*Recorder) error { return nil }

func TestACallThatTheRecordingsEndOvertakesChangesNothing(t *testing.T) {
	onBoard(t, func(r *rig) {
		word := sliceWith[byte](r, 0)
		var late *recorder
		g := r.graph(nil, func(rec *Recorder) error {
			late = (*handle.Ref[recorder])(rec).Object()
			return nil
		})
		equal(r, "a late input", recordInput(r.lateCall(), late, 1), nil)
		r.fails(recordFill(r.lateCall(), late, fillOf(word.Buffer(), 1, 1)), nvrmgpu.ErrInvalidHandle, "Recorder is closed")
		r.fails(recordParallel(r.lateCall(), late, nothing), nvrmgpu.ErrInvalidHandle, "Recorder is closed")
		r.ok(r.stream.LaunchGraph(g))
		holds(r, word, 0)
	})
}

func TestABufferThatIsClosedAfterItsValidationIsNotRecorded(t *testing.T) {
	onBoard(t, func(r *rig) {
		b := must(r.gpu.CreateBuffer(1, &BufferAttr{Label: "gone", Dedicated: true}))
		g := r.graph(nil, func(rec *Recorder) error {
			var fill transfer
			object := (*handle.Ref[recorder])(rec).Object()
			r.ok(fill.checkFill(r.context(), object, fillOf(b, 1, 1)), b.Close())
			r.fails(object.addTransfer(r.lateCall(), &fill), nvrmgpu.ErrInvalidHandle, `"gone" is closed`)
			return nil
		})
		r.ok(r.stream.LaunchGraph(g)) // The fill would fault.
		r.sync()
	})
}

func TestAFailedBranchFailsEveryLaterParallel(t *testing.T) {
	onBoard(t, func(r *rig) {
		_, err := r.gpu.CreateGraph(func(rec *Recorder) error {
			r.fails(rec.Parallel(func(*Recorder) error { return io.ErrNoProgress }), io.ErrNoProgress)
			r.fails(rec.Parallel(nothing, func(*Recorder) error { r.Error("a branch was recorded"); return nil }), io.ErrNoProgress)
			return nil
		}, nil)
		r.fails(err, io.ErrNoProgress, "branches[0] failed")
	})
}
