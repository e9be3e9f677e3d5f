package nvgpu

import (
	"syscall"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu/abi"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

const (
	// maxFencePoints is the most conditions that an imported sync_file may have.
	maxFencePoints = 64
	// maxSleep stays under the six seconds after which release 35 logs a
	// syncpoint as stuck.
	maxSleep = time.Second
	// blindSleep is how long a sleep lasts when the kernel cannot arrange a wake-up.
	blindSleep = time.Millisecond
)

// scratch holds the arguments of ioctls that must not allocate.
type scratch struct {
	_     [0]func() // saves firmware a function for ==
	flush abi.FlushL2Args
	next  *scratch

	wait           abi.SyncptWaitArgs
	create         abi.CreateFenceArgs
	createFromList abi.SyncFenceCreateArgs
	extract        abi.FenceExtractArgs
	fileInfo       ioctl.SyncFileInfo
	points         [maxFencePoints]abi.FencePoint
}

// scratchPool grows to the number of goroutines that use it at once. Unlike a
// sync.Pool it never shrinks, so a garbage collection brings no allocation back.
type scratchPool struct {
	mu   lockorder.Scratch
	idle *scratch
}

func (p *scratchPool) get(caller backend.Caller) *scratch {
	p.mu.Lock(&caller.Held)
	defer p.mu.Unlock(&caller.Held)
	s := p.idle
	if s == nil {
		return new(scratch)
	}
	p.idle = s.next
	return s
}

func (p *scratchPool) put(caller backend.Caller, s *scratch) {
	p.mu.Lock(&caller.Held)
	defer p.mu.Unlock(&caller.Held)
	s.next = p.idle
	p.idle = s
}

func (c *channel) Sleep(caller backend.Caller, number uint64, timeout time.Duration) error {
	d, r := c.device, c.run.Load()
	if r == nil {
		return d.gate.Err()
	}
	timeout = min(max(timeout, 0), maxSleep)
	if d.release.WaitSyncpoint.Number != 0 {
		return d.sleepInIoctl(caller, r.pointOf(number), timeout)
	}
	return d.sleepOnFence(caller, r.pointOf(number), timeout)
}

func (d *device) sleepInIoctl(caller backend.Caller, point abi.FencePoint, timeout time.Duration) error {
	milliseconds := (timeout + time.Millisecond - 1) / time.Millisecond
	s := d.scratch.get(caller)
	s.wait = abi.SyncptWaitArgs{ID: point.ID, Thresh: point.Threshold, Timeout: int32(milliseconds)}
	err := d.gate.TrySleepingIoctl(&d.fenceNode, d.release.WaitSyncpoint, ioctl.PointerTo(&s.wait))
	d.scratch.put(caller, s)
	if err == syscall.EAGAIN || err == syscall.EINTR { // EAGAIN is the timeout.
		return nil
	}
	return d.sleepBlindly(err, d.release.WaitSyncpoint, timeout)
}

// sleepOnFence makes a descriptor for each sleep. TRIGGER_POLLFD would need none,
// but it never drops its reference to the file, and it hands a wake-up to only
// one of several sleepers.
func (d *device) sleepOnFence(caller backend.Caller, point abi.FencePoint, timeout time.Duration) error {
	var fence linux.File
	if err := d.tryCreateFence(caller, &fence, point); err != nil {
		return d.sleepBlindly(err, d.release.CreateFence, timeout)
	}
	_, err := d.gate.Poll(&fence, timeout)
	return errs.First(err, d.gate.Close(&fence))
}

// sleepBlindly takes the result of the request that was to arrange a wake-up. A
// shortage must not fail a wait, since waiting is how a program gets to free
// things. The caller checks its own condition, so a short sleep will do.
func (d *device) sleepBlindly(err error, request ioctl.Request, timeout time.Duration) error {
	if err == syscall.EMFILE || err == syscall.ENFILE || err == syscall.ENOMEM {
		time.Sleep(min(timeout, blindSleep))
		return nil
	}
	return d.gate.Failed(err, request.Name)
}

// tryCreateFence makes a sync_file. Like the gate's Try methods, it may return a bare errno.
func (d *device) tryCreateFence(caller backend.Caller, fence *linux.File, point abi.FencePoint) error {
	s := d.scratch.get(caller)
	defer d.scratch.put(caller, s)
	var args ioctl.Pointer
	var fd *int32
	if d.release.FenceTakesList {
		s.points[0] = point
		s.createFromList = abi.SyncFenceCreateArgs{NumPts: 1, Pts: ioctl.PointerTo(&s.points)}
		args, fd = ioctl.PointerTo(&s.createFromList), &s.createFromList.FenceFD
	} else {
		s.create = abi.CreateFenceArgs{ID: point.ID, Threshold: point.Threshold}
		args, fd = ioctl.PointerTo(&s.create), &s.create.FenceFD
	}
	if err := d.gate.TryIoctlInPlace(&d.fenceNode, d.release.CreateFence, args); err != nil {
		return err
	}
	return fence.Adopt(*fd, d.release.CreateFence)
}
