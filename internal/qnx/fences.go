package qnx

import (
	"cmp"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
)

// fences passes sync_files to and from the server. The server's driver keeps track
// of failed work, for all its clients together.
type fences struct{}

func (fences) Export(caller backend.Caller, ch backend.Channel, number uint64) (int, error) {
	c := ch.(*channel)
	return c.session.fetchDescriptor(caller, c.group.inOrder(), wire.ExportFence, c.id, number)
}

func (fences) Import(
	caller backend.Caller, ch backend.Channel, fd int, sequence uint64, into []backend.Threshold,
) (int, error) {
	c := ch.(*channel)
	s := c.session
	handle, err := s.createHandle(caller, fd, "sync_file")
	if err != nil {
		return 0, err
	}
	c.group.hasImported.Store(true)
	var b wire.Buffer
	t := terms{after: c.group.inOrder(), ifUnsent: dropLater(handle), ifLate: cancelLateImport}
	room := min(len(into), wire.MaxThresholds)
	results, err := s.call(caller, t, &b, wire.ImportFence, handle, uint64(fd), c.id, sequence, uint64(room))
	if err != nil {
		return 0, err
	}
	count := results.Count(4)
	err = results.Err()
	if count > room {
		err = errs.New(errs.Resource, "the resource manager sent %d conditions of a fence; the limit was %d", count, room)
	}
	if err != nil {
		return 0, cmp.Or(err, fences{}.Cancel(caller, c, sequence))
	}
	for i := range count {
		into[i] = backend.Threshold{
			Address: results.Word(), Value: uint32(results.Word()), Producer: uint32(results.Word()), Number: results.Word(),
		}
	}
	return count, nil
}

func (fences) Cancel(caller backend.Caller, ch backend.Channel, sequence uint64) error {
	c := ch.(*channel)
	s := c.session
	t := terms{after: orders{&s.releases, &c.group.order}, ifUnsent: cancelLater(c.id, sequence)}
	return s.do(caller, t, wire.CancelImport, c.id, sequence)
}

func (fences) Check(caller backend.Caller, grp backend.Group) error {
	g := grp.(*group)
	if !g.hasImported.Load() {
		return g.session.latch.Err()
	}
	return g.session.do(caller, terms{after: g.inOrder()}, wire.CheckFences, g.id)
}
