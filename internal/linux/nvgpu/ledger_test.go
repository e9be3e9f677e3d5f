package nvgpu

import (
	"errors"
	"testing"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
)

// No system call lies between an export's look at its run and the ledger, so no board can hold it there.
func TestAnExportWhoseRunHasJustEndedIsRefused(t *testing.T) {
	var me backend.Caller
	d := &device{gate: linux.NewLoneGate(nil), ledger: new(ledger), health: new(linux.Health)}
	c, r := &channel{device: d}, &run{device: d, status: new(backend.Status)}
	c.run.Store(r)
	d.ledger.end(me, r)
	if fd, err := new(fences).Export(me, c, 0); fd != -1 || !errors.Is(err, errs.GPUFault) {
		t.Errorf("got descriptor %d and %v", fd, err)
	}
}

// Merging can make an interval so long that a fence lies both ahead of its end and inside it.
func TestAnIntervalOfOverHalfTheCircleIsDroppedOnceItIsLapped(t *testing.T) {
	h, next := history{}, abi.FencePoint{Threshold: 5}
	h.add(abi.FencePoint{Threshold: 3 << 30}, 3<<30)
	before := h.contains(next)
	if h.dropLapped(next); !before || h.contains(next) {
		t.Errorf("the threshold had failed: %v, and still has: %v", before, h.contains(next))
	}
}
