package compute

import (
	"io"
	"testing"

	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/tools"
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

func TestParallelRefusesANilFirstBranch(t *testing.T) {
	onBoard(t, func(r *rig) {
		r.refused(errorOf(r.gpu.CreateGraph(parallel(nil), nil)), "branches[0] is nil")
	})
}

func TestASingleBranchIsNoFork(t *testing.T) {
	var nodes []int
	onBoardWith(t, observing(tools.Observer{Operation: func(op *tools.Operation) { nodes = append(nodes, len(op.Branches.Nodes)) }}), func(r *rig) {
		kernel := launching(r.oneThread(featureKernels, "empty"))
		r.ok(r.stream.LaunchGraph(r.graph(nil, parallel(kernel))), r.stream.LaunchGraph(r.graph(nil, parallel(kernel, kernel))))
		equal(r, "the counts of nodes that an observer is told of", [2]int(nodes), [2]int{0, 2})
	})
}

func TestTheLimitOnASlicesElementsFollowsFromTheirSize(t *testing.T) {
	onBoard(t, func(r *rig) {
		const most, refusal = 1 << 37, "n is 137438953473; it must be from 1 to 137438953472"
		inputOf := func(n int) error {
			return errorOf(r.gpu.CreateGraph(func(rec *Recorder) error { InputOf[int64](rec, n); return nil }, nil))
		}
		r.ok(inputOf(most))
		r.refused(inputOf(most+1), refusal)
		r.fails(errorOf(CreateSlice[int64](r.gpu, most, nil)), nvrmgpu.ErrInsufficientMemory)
		r.refused(errorOf(CreateSlice[int64](r.gpu, most+1, nil)), refusal)
	})
}
