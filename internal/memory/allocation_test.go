package memory

import (
	"errors"
	"fmt"
	"testing"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
)

func allocate(r *fake.Rig, size int) (*Allocation, error) {
	return Allocate(r.Call(), r.Device, backend.MemorySpec{Size: size})
}

func TestObserversHearOfABlockAndOfWhatIsExposed(t *testing.T) {
	var heard []any
	observer := &tools.Observer{
		Range:  func(r tools.Range) { heard = append(heard, r) },
		Expose: func(e tools.Extent) { heard = append(heard, e) },
	}
	inSpace(t, fake.Options{Observer: observer}, func(r *fake.Rig, space *Space) {
		b := must(space.Allocate(r.Call(), 10, BlockSpec{Kind: tools.Array, Label: "a"}))
		whole := Whole(b)
		part := whole.Part(2, 3)
		r.Is("false false", fakeOf(b).Exposed(), whole.Exposed())
		bytes := part.Expose()
		r.Is("10 3 3 2", cap(b.Bytes), len(bytes), cap(bytes), AddressOf(bytes)-AddressOf(b.Bytes))
		r.Is("true true 2", fakeOf(b).Exposed(), whole.Exposed(), part.Address()-b.Address)
		r.OK(whole.Free(r.Call()))
		r.Is("[{{1 0 10} 2 a false false} {1 2 3} {{1 0 10} 2 a false true}]", heard)

		heard = nil
		a := must(allocate(r, 7))
		r.Is("7 true", len(a.Expose()), a.Backend.(*fake.Memory).Exposed())
		r.Is("[{2 0 7}]", heard)
		r.OK(a.Free(r.Call()))
	})
}

func TestAFailedAllocationSaysWhatIsHeldAndAvailable(t *testing.T) {
	inSpace(t, fake.Options{}, func(r *fake.Rig, _ *Space) {
		r.Capacity = pageBytes + 77
		a := must(allocate(r, 1))
		r.Want(errorOf(allocate(r, 0)), errs.BadParameter, "size is 0")
		r.Want(errorOf(allocate(r, MaxBytes+1)), errs.BadParameter, fmt.Sprintf("with %d held and 77 available", pageBytes))
		r.OK(a.Free(r.Call()))
		err := errorOf(allocate(r, MaxBytes))
		r.Want(err, errs.InsufficientMemory, "with 0 held")
		r.Is("false", errors.Is(err, errs.BadParameter))
		r.Fail(fake.AvailableMemory, fake.ErrBroken)
		r.Want(errorOf(allocate(r, MaxBytes)), errs.InsufficientMemory, "unknown number")
	})
}

// share imports the first size bytes of a by way of a dma-buf.
func share(r *fake.Rig, a *Allocation, size int, exportReadOnly, importReadOnly bool) (imported *Allocation, err error) {
	r.OK(a.Lend(r.Call(), exportReadOnly, func(fd int) { imported, err = Import(r.Call(), r.Device, fd, size, importReadOnly) }))
	return imported, err
}

func TestExportsAndImports(t *testing.T) {
	inSpace(t, fake.Options{}, func(r *fake.Rig, space *Space) {
		a := must(allocate(r, 10))
		r.FailNext(fake.ExportMemory, 1, fake.ErrBroken)
		fd, err := a.Export(r.Call(), false)
		r.Want(err, errs.Resource)
		r.Is("-1", fd)
		r.Want(errorOf(Import(r.Call(), r.Device, -1, 0, false)), errs.BadParameter, "fd is -1")
		r.Want(errorOf(share(r, a, 0, true, false)), errs.BadParameter, "read-only")

		whole, one := must(share(r, a, 0, false, true)), must(share(r, a, 1, false, false))
		one.Bytes[0] = 9
		r.Is(fmt.Sprint(pageBytes, 1, 9, 9), len(whole.Bytes), cap(one.Bytes), whole.Bytes[0], a.Bytes[0])
		// What was imported read-only is passed on and mapped read-only.
		r.Want(errorOf(share(r, whole, 0, false, false)), errs.BadParameter, "read-only")
		mapping := must(space.Map(r.Call(), whole, backend.MapSpec{}))
		r.Is("true false", whole.Backend.(*fake.Memory).Mapped.ReadOnly, space.SharesCachedMemory.Load())
		r.Is("[1 0] 2", BytesOf(new(uint16(1))), len(View[uint32](whole.Bytes[:11])))
		r.Is(fmt.Sprint(pageBytes), r.Device.AllocatedBytes.Load())
		r.OK(mapping.Free(r.Call()), whole.Free(r.Call()), one.Free(r.Call()), a.Free(r.Call()))
	})
}

func TestAnExportNeedsABackendThatShares(t *testing.T) {
	inSpace(t, fake.Options{}, func(r *fake.Rig, _ *Space) {
		a := must(allocate(r, 1))
		r.Fail(fake.Sharing, errs.New(errs.NotSupported, "no dma-bufs"))
		fd, err := a.Export(r.Call(), false)
		r.Want(err, errs.NotSupported, "no dma-bufs")
		r.Is("-1 false", fd, a.Outside())
		r.OK(a.Free(r.Call()))
	})
}

func TestACardLendsOnlyImportedMemoryAndAlwaysWritable(t *testing.T) {
	inSpace(t, fake.Options{}, func(r *fake.Rig, _ *Space) {
		own := must(allocate(r, 1))
		imported := must(share(r, own, 0, false, false))
		video := must(Allocate(r.Call(), r.Device, backend.MemorySpec{Size: 1, Placement: backend.GPUOnly}))
		r.OK(video.MarkOutside(r.Call()))
		r.Device.Info.Traits |= backend.NoSystemExport | backend.NoReadOnlyExport
		for _, refused := range []*Allocation{own, video} {
			err := refused.Lend(r.Call(), false, func(int) { r.T.Error("a descriptor was lent") })
			r.Want(err, errs.NotSupported, "only a buffer that was imported")
		}
		borrowed := must(share(r, imported, 1, true, false))
		r.Is("true", borrowed.SamePages(own))
		r.OK(borrowed.Free(r.Call()), video.Free(r.Call()), imported.Free(r.Call()), own.Free(r.Call()))
	})
}
