package memory

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

func TestAShallowStackSharesADeepOnesBlockOnlyWhenMemoryIsShort(t *testing.T) {
	inSpace(t, fake.Options{}, func(r *fake.Rig, space *Space) {
		pool := LocalPool{Space: space}
		deep, near, shallow := must(pool.Acquire(r.Call(), 4096)), must(pool.Acquire(r.Call(), 2048)), must(pool.Acquire(r.Call(), 16))
		r.Is("true false", near == deep, shallow == deep)
		r.OK(near.Release(r.Call()), shallow.Release(r.Call()))

		r.Capacity = r.Allocated()
		shallow = must(pool.Acquire(r.Call(), 16))
		r.Want(errorOf(pool.Acquire(r.Call(), 8192)), errs.InsufficientMemory)
		r.OK(deep.Release(r.Call()))
		r.Is("true false", shallow == deep, fakeOf(deep.block).Closed())
		r.OK(shallow.Release(r.Call()))
	})
}

func TestThereIsOneCommonBlockEvenIfTwoAreAllocatedAtOnce(t *testing.T) {
	inSpace(t, fake.Options{}, func(r *fake.Rig, space *Space) {
		pool := LocalPool{Space: space}
		first, second := must(pool.Common(r.Call())), must(pool.Common(r.Call()))
		r.Is("1", r.Count(fake.CreateMemory))
		held := r.Allocated()
		// This is where a goroutine stands that found no block a moment ago.
		late := must(pool.allocate(r.Call(), CommonStackBytes))
		r.Is("true true true", second == first, late == first, r.Allocated() == held)
		r.OK(first.Release(r.Call()), second.Release(r.Call()))
		r.Is("false", fakeOf(late.block).Closed())
		r.OK(late.Release(r.Call()))
		r.Is("true", fakeOf(late.block).Closed())
	})
}

func TestAFailureToFreeTheSecondCommonBlockKeepsNoShareOfTheFirst(t *testing.T) {
	inSpace(t, fake.Options{}, func(r *fake.Rig, space *Space) {
		pool := LocalPool{Space: space}
		var first *Local
		r.Once(fake.CreateMemory, func() (err error) {
			first, err = pool.Common(r.Call())
			return err
		})
		r.FailNext(fake.Unmap, 1, fake.ErrBroken)
		r.Want(errorOf(pool.Common(r.Call())), errs.Resource, "broken")
		r.OK(first.Release(r.Call()))
		r.Is("0", r.Allocated())
	})
}
