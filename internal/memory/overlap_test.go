package memory

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

func TestRegionsOverlapExactlyIfTheyShareAByte(t *testing.T) {
	inSpace(t, fake.Options{}, func(r *fake.Rig, space *Space) {
		b, other := must(space.Allocate(r.Call(), 8, BlockSpec{})), must(space.Allocate(r.Call(), 8, BlockSpec{}))
		const start, end = 3, 5
		part := Whole(b).Part(start, end-start)
		for from := range b.Size {
			for to := from + 1; to <= b.Size; to++ {
				near, far := Whole(b).Part(from, to-from), Whole(other).Part(from, to-from)
				if want := max(from, start) < min(to, end); part.Overlaps(&near) != want || part.Overlaps(&far) {
					t.Errorf("for [%d:%d] Overlaps is not %v, or is true in another block", from, to, want)
				}
			}
		}
		r.OK(b.Free(r.Call()), other.Free(r.Call()))
	})
}
