package memory

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

func TestTheCPUsUseIsBracketedOnlyOnceMemoryHasGoneOutside(t *testing.T) {
	inSpace(t, fake.Options{}, func(r *fake.Rig, _ *Space) {
		a, uses := must(allocate(r, 1)), 0
		use := func() error { return a.Access(r.Call(), func() { uses++ }) }
		r.OK(use(), a.KeepAccess(r.Call()))
		r.Is("1 0 false", uses, r.Count(fake.Access), r.Domain.KeepsAccess.Load())

		// The application has a slice, so nothing is exported until other devices can see its writes.
		r.FailNext(fake.Access, 1, fake.ErrBroken)
		r.Want(errorOf(a.Export(r.Call(), false)), errs.Resource, "broken")
		r.Is("0 true", r.Count(fake.ExportMemory), r.Domain.KeepsAccess.Load())

		r.OK(use())
		r.Is("2 3", uses, r.Count(fake.Access))
		r.FailNext(fake.Access, 1, fake.ErrBroken)
		r.Want(use(), errs.Resource, "broken")
		r.Is("2", uses)
		r.OK(a.Free(r.Call()))
	})
}
