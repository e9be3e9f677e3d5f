//go:build !nosim

package contract

import (
	"context"
	"testing"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/tests/internal/workload"
)

// endingContext is cancelled once it has said that it is live. A transfer asks that as it
// begins, and then between its parts.
type endingContext struct {
	context.Context
	cancel func()
}

func (c endingContext) Err() error {
	defer c.cancel()
	return c.Context.Err()
}

func TestACancelledContextEndsATransferBetweenItsParts(t *testing.T) {
	s := newSite(t, 0)
	b := must(s.gpu.CreateBuffer(manyPlanes*planeBytes, nil))
	ctx, cancel := context.WithCancel(t.Context())
	err := s.gpu.Fill(endingContext{ctx, cancel}, fillPlanes(b, manyPlanes))
	want(t, err, context.Canceled)
	s.ok(s.gpu.Synchronize(t.Context()))
	if got := must(b.Bytes()); got[0] != 7 || got[len(got)-planeBytes] != 0 {
		t.Errorf("the first plane holds %d and the last %d, want 7 and 0", got[0], got[len(got)-planeBytes])
	}
}

func TestAModuleWithNoRoomForItsStacksLeavesNothingBehind(t *testing.T) {
	s := newSite(t, 64<<20)
	_, err := s.gpu.OpenModule(workload.Fatbin, &compute.ModuleAttr{ExtraStackBytes: 64 << 10})
	want(t, err, nvrmgpu.ErrInsufficientMemory)
}

func TestAPointerIsRefusedForANarrowerParameter(t *testing.T) {
	s := newSite(t, 0)
	p := compute.Ptr(s.word(), 0)
	want(t, s.stream("stream").Launch(s.kernel("mix"), p, p, p), nvrmgpu.ErrBadParameter, "args[2]")
}
