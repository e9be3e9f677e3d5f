package nvgpu

import (
	"syscall"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
)

// fences exchanges points in a channel's work as sync_files. It makes and reads
// the sync_files, and leaves it to the ledger to know which work has failed.
type fences struct{}

func (*fences) Export(caller backend.Caller, ch backend.Channel, number uint64) (int, error) {
	c := ch.(*channel)
	d, r := c.device, c.run.Load()
	if r == nil {
		return -1, d.errStopped()
	}
	if err := d.gate.Err(); err != nil {
		return -1, err
	}
	if err := c.noteIfFar(caller, r, number); err != nil {
		return -1, err
	}
	point, err := d.ledger.export(caller, r, number)
	if err != nil {
		return -1, err
	}
	var fence linux.File
	err = d.tryCreateFence(caller, &fence, point)
	return fence.Disown(), d.gate.Failed(err, d.release.CreateFence.Name)
}

func (*fences) Import(
	caller backend.Caller, ch backend.Channel, fd int, sequence uint64, into []backend.Threshold,
) (int, error) {
	c := ch.(*channel)
	d, r := c.device, c.run.Load()
	if r == nil {
		return 0, d.errStopped()
	}
	s := d.scratch.get(caller)
	defer d.scratch.put(caller, s)
	points, err := d.extractPoints(s, fd, min(len(into), maxFencePoints))
	if linux.IsErrno(err, syscall.EINVAL, syscall.EBADF) {
		return c.importWithoutPoints(caller, r, s, fd, sequence, into)
	}
	if err != nil {
		return 0, d.gate.Failed(err, d.release.ExtractFence.Name)
	}
	readable := &c.space.syncpoints
	for i, point := range points {
		if point.ID >= readable.NumSyncpoints {
			return 0, errs.BadDescriptor(fd, nil, "waits for syncpoint %d; the GPU can read only the first %d",
				point.ID, readable.NumSyncpoints)
		}
		address := readable.BaseGPUVA + uint64(point.ID)*uint64(readable.SyncSize)
		into[i] = backend.Threshold{Address: address, Value: point.Threshold}
	}
	if err := d.ledger.watch(caller, r, fd, sequence, points, into); err != nil {
		return 0, err
	}
	return len(points), nil
}

// importWithoutPoints imports a descriptor that the kernel cannot give as syncpoints.
func (c *channel) importWithoutPoints(
	caller backend.Caller, r *run, s *scratch, fd int, sequence uint64, into []backend.Threshold,
) (int, error) {
	d := c.device
	status, err := d.gate.SyncFileStatus(fd, &s.fileInfo)
	switch {
	case err != nil:
		return 0, linux.BlameDescriptor(err, fd, "is not a sync_file", syscall.ENOTTY, syscall.EINVAL, syscall.EBADF)
	case status != 0:
		return 0, d.ledger.watch(caller, r, fd, sequence, nil, nil)
	}
	if err := r.relay.Add(caller, fd, sequence, into, d.errStopped); err != nil {
		return 0, err
	}
	if err := d.ledger.watch(caller, r, fd, sequence, nil, nil); err != nil {
		return 0, errs.First(err, r.relay.Cancel(caller, sequence))
	}
	return 1, nil
}

// extractPoints returns the syncpoints and thresholds of a sync_file, in s. It may return a bare errno.
func (d *device) extractPoints(s *scratch, fd, limit int) ([]abi.FencePoint, error) {
	if err := linux.CheckDescriptor(fd); err != nil {
		return nil, err
	}
	s.extract = abi.FenceExtractArgs{FenceFD: int32(fd), NumFences: maxFencePoints, FencesPtr: ioctl.PointerTo(&s.points)}
	if err := d.gate.TryIoctlInPlace(&d.fenceNode, d.release.ExtractFence, ioctl.PointerTo(&s.extract)); err != nil {
		return nil, err
	}
	count := int(s.extract.NumFences)
	if count > limit {
		return nil, errs.BadDescriptor(fd, nil, "is a fence of %d conditions; the limit is %d", count, limit)
	}
	return s.points[:count], nil
}

func (*fences) Cancel(caller backend.Caller, ch backend.Channel, sequence uint64) error {
	c := ch.(*channel)
	r := c.run.Load()
	if r == nil {
		return nil // Stop has forgotten every import.
	}
	return errs.First(r.relay.Cancel(caller, sequence), c.device.ledger.cancel(caller, r, sequence))
}

func (*fences) Check(caller backend.Caller, grp backend.Group) error {
	g := grp.(*group)
	if err := g.device.gate.Err(); err != nil {
		return err
	}
	return g.device.ledger.check(caller, g.epoch.Load())
}
