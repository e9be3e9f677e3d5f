package openrm

import (
	"slices"
	"syscall"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

// fences waits for other drivers' sync_files. The GPU can read none, so the CPU relays each.
type fences struct{}

func (*device) Fences() (backend.Fences, error) { return &fences{}, nil }

func (*fences) Export(backend.Caller, backend.Channel, uint64) (int, error) {
	return -1, errs.New(errs.NotSupported, "the OpenRM kernel driver makes no sync_files; wait for the work on the CPU")
}

func (*fences) Import(caller backend.Caller, ch backend.Channel, fd int, sequence uint64, into []backend.Threshold) (int, error) {
	c := ch.(*channel)
	d, relay := c.device, c.relay.Load()
	if relay == nil {
		return 0, d.errStopped()
	}
	if err := linux.CheckDescriptor(fd); err != nil {
		return 0, err
	}
	status, err := d.gate.SyncFileStatus(fd, &c.fileInfo)
	switch {
	case err != nil:
		return 0, linux.BlameDescriptor(err, fd, "is not a sync_file", syscall.ENOTTY, syscall.EINVAL, syscall.EBADF)
	case status < 0:
		c.group.suspects.add(caller, suspect{c, sequence, linux.FenceFailure(status, nil)})
	case status == 0:
		return 1, relay.Add(caller, fd, sequence, into, d.errStopped)
	}
	return 0, nil
}

// judge notes a relayed fence that has failed.
func (c *channel) judge(caller backend.Caller, sequence uint64, fd int) {
	if why := linux.FenceFailure(c.device.gate.SyncFileStatus(fd, &c.judgedInfo)); why != nil {
		c.group.suspects.add(caller, suspect{c, sequence, why})
	}
}

func (*fences) Cancel(caller backend.Caller, ch backend.Channel, sequence uint64) (err error) {
	c := ch.(*channel)
	if relay := c.relay.Load(); relay != nil {
		err = relay.Cancel(caller, sequence)
	}
	_ = c.group.suspects.update(caller, func(s suspect) bool { return s.channel == c && s.sequence == sequence })
	return err
}

func (*fences) Check(caller backend.Caller, grp backend.Group) error {
	g := grp.(*group)
	return errs.First(g.device.gate.Err(), g.suspects.update(caller, nil))
}

// endImports forgets the fences of a channel whose work has stopped.
func (c *channel) endImports(caller backend.Caller) (err error) {
	if relay := c.relay.Swap(nil); relay != nil {
		err = relay.End(caller)
	}
	_ = c.group.suspects.update(caller, func(s suspect) bool { return s.channel == c })
	return err
}

// suspect is a fence of failed work that a channel has imported.
type suspect struct {
	channel  *channel
	sequence uint64
	why      error
}

// suspects taint their group once their channel has got past them.
type suspects struct {
	mu    lockorder.FailedFences
	list  []suspect
	taint error
}

// add keeps only the earliest of each channel, which is passed first.
func (s *suspects) add(caller backend.Caller, failed suspect) {
	s.mu.Lock(&caller.Held)
	defer s.mu.Unlock(&caller.Held)
	switch i := slices.IndexFunc(s.list, func(other suspect) bool { return other.channel == failed.channel }); {
	case i < 0:
		s.list = append(s.list, failed)
	case failed.sequence < s.list[i].sequence:
		s.list[i] = failed
	}
}

// update returns the group's taint, and then drops the suspects that forget picks, unless that is nil.
func (s *suspects) update(caller backend.Caller, forget func(suspect) bool) error {
	s.mu.Lock(&caller.Held)
	defer s.mu.Unlock(&caller.Held)
	for _, failed := range s.list {
		if c := failed.channel; s.taint == nil && c.status.FencesPassed.Load() >= failed.sequence {
			s.taint = errs.Wrap(errs.GPUFault, failed.why,
				"channel %d waited for a fence of failed work (its import %d)", c.Wakeup().Channel, failed.sequence)
		}
	}
	if forget != nil {
		s.list = slices.DeleteFunc(s.list, forget)
	}
	return s.taint
}

func (s *suspects) clear(caller backend.Caller) {
	s.mu.Lock(&caller.Held)
	defer s.mu.Unlock(&caller.Held)
	s.list, s.taint = nil, nil
}
