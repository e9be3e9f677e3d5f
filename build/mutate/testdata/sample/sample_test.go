package sample

import (
	"math"
	"testing"
	"time"
)

func want[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestOver(t *testing.T) { want(t, [2]bool{Over(11), Over(12)}, [2]bool{false, true}) }

func TestSum(t *testing.T) { want(t, Sum(3), 6) }

func TestShortCircuits(t *testing.T) {
	want(t, [3]bool{Positive(nil), Positive(new(0)), Positive(new(1))}, [3]bool{false, false, true})
	calls := 0
	Either(false, func() bool { calls++; return false })
	want(t, calls, 1)
}

func TestAnOperandIsEvaluatedOnce(t *testing.T) {
	calls, counts := 0, map[string]uint8{"a": 255}
	Count(counts, func() string { calls++; return "a" })
	want(t, [2]int{calls, int(counts["a"])}, [2]int{1, 0})
}

func TestTypes(t *testing.T) {
	want(t, Mask(64), math.MaxUint64)
	want(t, Back(1500*time.Millisecond), -500*time.Millisecond)
	want(t, [2]float64{Half(3.0), float64(Half(3))}, [2]float64{1.5, 1})
	want(t, Shadow(1), 4)
}

func TestNothingIsAllocated(t *testing.T) {
	want(t, testing.AllocsPerRun(10, func() {
		n := 1
		_, _, _ = Positive(&n), Mask(3), Half(2.0)
		Either(true, func() bool { return n == 0 })
	}), 0)
}

// It must not count as the killer of what only it reaches.
func TestBroken(t *testing.T) { want(t, Untested(2), 7) }
