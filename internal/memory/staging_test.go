package memory

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestABoxIsCutIntoTheLargestPartsThatFit(t *testing.T) {
	for _, c := range []struct {
		box            Box
		room, maxDepth int
		want           string
	}{
		{Box{5, 2, 1}, 3, 9, "[{0 0 0 {3 1 1}} {3 0 0 {2 1 1}} {0 1 0 {3 1 1}} {3 1 0 {2 1 1}}]"},
		{Box{3, 1, 2}, 2, 9, "[{0 0 0 {2 1 1}} {2 0 0 {1 1 1}} {0 0 1 {2 1 1}} {2 0 1 {1 1 1}}]"},
		{Box{2, 3, 2}, 5, 9, "[{0 0 0 {2 2 1}} {0 2 0 {2 1 1}} {0 0 1 {2 2 1}} {0 2 1 {2 1 1}}]"},
		{Box{3, 2, 5}, 17, 9, "[{0 0 0 {3 2 2}} {0 0 2 {3 2 2}} {0 0 4 {3 2 1}}]"},
		{Box{3, 2, 5}, 30, 3, "[{0 0 0 {3 2 3}} {0 0 3 {3 2 2}}]"},
	} {
		var parts []Part
		total := 0
		err := c.box.EachPart(c.room, c.maxDepth, func(p Part) error {
			parts, total = append(parts, p), total+p.Bytes()
			return nil
		})
		if err != nil || fmt.Sprint(parts) != c.want || total != c.box.Bytes() {
			t.Errorf("%v in %d bytes gave %v of %d bytes and %v, want %s", c.box, c.room, parts, total, err, c.want)
		}
	}
}

func TestTheFirstPartThatFailsEndsTheCopy(t *testing.T) {
	calls := 0
	err := Box{4, 1, 1}.EachPart(1, 1, func(Part) error { calls++; return io.EOF })
	if !errors.Is(err, io.EOF) || calls != 1 {
		t.Errorf("got %v after %d parts", err, calls)
	}
}
