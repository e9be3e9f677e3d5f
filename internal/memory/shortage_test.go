package memory

import (
	"testing"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
)

// card has 5 bytes of system memory free, beside the video memory that its Device reports.
type card struct{ backend.Device }

func (card) AvailableSystemMemory() (free, total int64, err error) { return 5, 5, nil }

func TestAShortageNamesTheMemoryThatWasAskedFor(t *testing.T) {
	inSpace(t, fake.Options{}, func(r *fake.Rig, _ *Space) {
		r.Capacity = 77
		ask := func(placement backend.Placement) error {
			return errorOf(Allocate(r.Call(), r.Device, backend.MemorySpec{Size: 100, Placement: placement}))
		}
		r.Want(ask(backend.GPUOnly), errs.InsufficientMemory, "77 available:")
		r.Device.Backend, r.Device.Info.VideoBytes = card{r.Device.Backend}, 1<<30
		r.Want(ask(backend.GPUOnly), errs.InsufficientMemory, "77 available in video memory:")
		r.Want(ask(backend.SystemCached), errs.InsufficientMemory, "5 available:")
	})
}

func TestSpareMemoryIsGivenUpOnlyIfRoomMayBeWhatIsLacking(t *testing.T) {
	// A backend rounds a size up, by less than a page.
	const size = 100
	for _, c := range []struct {
		free  int
		spare bool
		want  string // how often spare memory is asked for, and the backend is
	}{
		{size + pageBytes, true, "0 1"},
		{size + pageBytes - 1, true, "1 2"},
		{size + pageBytes - 1, false, "1 1"},
	} {
		inSpace(t, fake.Options{}, func(r *fake.Rig, _ *Space) {
			asked := 0
			r.Domain.AddTenant(r.Call(), &core.Tenant{Reclaim: func(*entry.Call) bool { asked++; return c.spare }})
			r.Capacity = c.free
			r.Fail(fake.CreateMemory, errs.New(errs.InsufficientMemory, "full"))
			r.Want(errorOf(allocate(r, size)), errs.InsufficientMemory)
			r.Is(c.want, asked, r.Count(fake.CreateMemory))
		})
	}
}

func TestASlabShrinksToAQuotaButNotBelowTheLeastSize(t *testing.T) {
	inSpace(t, fake.Options{Remote: true}, func(r *fake.Rig, space *Space) {
		heap := NewHeap(space, BlockSpec{})
		r.Capacity = minSlabBytes - 1
		r.Want(errorOf(heap.Allocate(r.Call(), Request{Size: largeBytes})), errs.InsufficientMemory)
		region := must(heap.Allocate(r.Call(), Request{Size: 2 * largeBytes}))
		r.OK(region.Free(r.Call()), errorOf(heap.DropSpare(r.Call())))
	})
}
