package memory

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

func TestARegionBacksExactlyTheSlicesThatShareAByteWithIt(t *testing.T) {
	inSpace(t, fake.Options{}, func(r *fake.Rig, space *Space) {
		b := must(space.Allocate(r.Call(), 8, BlockSpec{}))
		const start, end = 3, 5
		part := Whole(b).Part(start, end-start)
		for from := range b.Size {
			for to := from; to <= b.Size; to++ {
				if want := max(from, start) < min(to, end); part.Backs(b.Bytes[from:to]) != want {
					r.T.Errorf("Backs of [%d:%d] is not %v", from, to, want)
				}
			}
		}
		r.OK(b.Free(r.Call()))
	})
}

func TestARegionThatTheCPUCannotSeeHasNoBytes(t *testing.T) {
	inSpace(t, fake.Options{}, func(r *fake.Rig, space *Space) {
		b := must(space.Allocate(r.Call(), 8, BlockSpec{Placement: backend.GPUOnly}))
		part := Whole(b).Part(3, 2)
		r.Is("true 3 2 false", part.Bytes() == nil, part.Address()-b.Address, part.Size, part.Backs(make([]byte, 1)))
		r.OK(b.Free(r.Call()))
	})
}

func TestALoadOfVideoMemoryThatFailsKeepsNoStagingMemory(t *testing.T) {
	inSpace(t, fake.Options{}, func(r *fake.Rig, space *Space) {
		region := Whole(must(space.Allocate(r.Call(), 8, BlockSpec{Placement: backend.GPUOnly})))
		held, lent := r.Allocated(), 0
		write := func(bytes []byte) error {
			lent = len(bytes)
			return errs.Bad("a bad relocation")
		}
		r.FailNext(fake.CreateMemory, 1, fake.ErrBroken)
		r.Want(region.Load(r.Call(), write), errs.Resource, "broken")
		r.Is("0", lent)
		r.Want(region.Load(r.Call(), write), errs.BadParameter, "a bad relocation")
		r.Is("8 true", lent, r.Allocated() == held)
		r.OK(region.Free(r.Call()))
	})
}
