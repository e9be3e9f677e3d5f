package hal

import (
	"errors"
	"strings"
	"testing"

	"github.com/nvrm-go/nvrm/internal/errs"
)

func TestAChipWithAnotherCopyEngineIsRefused(t *testing.T) {
	_, err := FindChip("ga10b", 87, Classes{0xC76F, 0xC6B5, 0xC7C0})
	if !errors.Is(err, errs.NotSupported) || !strings.Contains(err.Error(), "copy class 0xc6b5") {
		t.Errorf("got %v", err)
	}
}

func TestEveryKindOfHeaderIsFramed(t *testing.T) {
	const noHeader = 7 << 29
	// The operations that data follows: incrementing, non-incrementing and incrementing once.
	for _, op := range []uint32{1, 3, 5} {
		twoWords := op<<29 | 2<<16
		if err := CheckFraming([]uint32{twoWords, noHeader, noHeader}); err != nil {
			t.Errorf("operation %d: %v", op, err)
		}
		err := CheckFraming([]uint32{twoWords, noHeader})
		if !errors.Is(err, errs.BadParameter) || !strings.Contains(err.Error(), "2 data words, but only 1 follow") {
			t.Errorf("operation %d, cut short: %v", op, err)
		}
	}
	const nop, immediate = 0, 4<<29 | 2<<16
	if err := CheckFraming([]uint32{nop, immediate}); err != nil {
		t.Error(err)
	}
}

func TestAChainHasOneLocalMemory(t *testing.T) {
	kernel := func(address uint64) *Kernel {
		return chipsByName["ga10b"].Prepare(&Program{Registers: 8, Local: LocalMemory{Address: address}})
	}
	common, own, same, other := kernel(0), kernel(1<<20), kernel(1<<20), kernel(2<<20)
	if !common.CanFollow(own) || !same.CanFollow(own) {
		t.Error("a kernel cannot follow one whose local memory suits it")
	}
	if own.CanFollow(common) || other.CanFollow(own) {
		t.Error("a kernel can follow one with other local memory")
	}
}
