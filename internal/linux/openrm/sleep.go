package openrm

import (
	"slices"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/linux/ioctl"
	"github.com/nvrm-go/nvrm/internal/linux/openrm/abi"
	"github.com/nvrm-go/nvrm/internal/lockorder"
)

const (
	// maxSleep is short because a fault raises no interrupt that we can wait for.
	maxSleep = 10 * time.Millisecond
	// pollPause is a sleep under Options.Polling.
	pollPause = 50 * time.Microsecond
)

// subscribe makes the descriptor that every channel's interrupt makes readable, those of
// other processes included. The poll that reports that also clears it.
func (d *device) subscribe() error {
	if d.options.Polling {
		return nil
	}
	d.sleepers.prepare()
	if err := d.openNode(&d.interrupts); err != nil {
		return err
	}
	args := abi.OSEventArgs{HClient: d.root, HDevice: d.device, FD: uint32(d.interrupts.FD())}
	if err := d.call(&d.interrupts, abi.AllocOSEvent, ioctl.BytesOf(&args), &args.Status, ioctl.Request{}); err != nil {
		return err
	}
	event := abi.EventParams{
		HParentClient: d.root, HSrcResource: d.subdevice, HClass: abi.OSEvent.Number, Data: uint64(args.FD),
		NotifyIndex: abi.NV2080_NOTIFIERS_FIFO_EVENT_MTHD | abi.NV01_EVENT_NONSTALL_INTR | abi.NV01_EVENT_WITHOUT_EVENT_DATA,
	}
	if _, err := d.alloc(d.subdevice, abi.OSEvent, ioctl.BytesOf(&event)); err != nil {
		return err
	}
	repeat := abi.Notification{Event: abi.NV2080_NOTIFIERS_FIFO_EVENT_MTHD, Action: abi.NV2080_CTRL_EVENT_SET_NOTIFICATION_ACTION_REPEAT}
	return d.command(d.subdevice, abi.SetNotification, ioctl.BytesOf(&repeat))
}

// sleepers share a device's one descriptor, so that no wait needs a new one. Only one poll
// would see an interrupt. So the first sleeper polls, and when it returns it wakes the
// followers that have come since. One of them then becomes the next to poll.
type sleepers struct {
	mu            lockorder.Sleepers
	polling       bool
	waiting, idle []*follower
}

// follower is kept for reuse, so that a sleep allocates nothing.
type follower struct {
	wake  chan struct{}
	timer *time.Timer
}

func newFollower() *follower {
	return &follower{wake: make(chan struct{}, 1), timer: time.NewTimer(maxSleep)}
}

// prepare comes before the first sleep.
func (s *sleepers) prepare() {
	s.waiting, s.idle = make([]*follower, 0, backend.ReadyCallers), make([]*follower, backend.ReadyCallers)
	for i := range s.idle {
		s.idle[i] = newFollower()
	}
}

func (c *channel) Sleep(caller backend.Caller, number uint64, timeout time.Duration) error {
	d := c.device
	timeout = min(max(timeout, 0), maxSleep)
	if d.options.Polling {
		time.Sleep(min(timeout, pollPause))
		return d.gate.Err()
	}
	f, polls := d.sleepers.join(caller, c, number)
	if polls {
		defer d.sleepers.endPoll(caller)
		_, err := d.gate.Poll(&d.interrupts, timeout)
		return err
	}
	if f != nil {
		f.timer.Reset(timeout)
		select {
		case <-f.wake:
		case <-f.timer.C:
		}
		d.sleepers.leave(caller, f)
	}
	return d.gate.Err()
}

// join makes the caller the one that polls, or a follower, or neither if there is nothing
// to wait for. An interrupt that an earlier poll has taken is not missed, because its
// operation's number was written before it.
func (s *sleepers) join(caller backend.Caller, c *channel, number uint64) (f *follower, polls bool) {
	s.mu.Lock(&caller.Held)
	defer s.mu.Unlock(&caller.Held)
	switch last := len(s.idle) - 1; {
	case !c.running.Load() || c.status.Finished.Load() >= number:
		return nil, false
	case !s.polling:
		s.polling = true
		return nil, true
	case last >= 0:
		f, s.idle = s.idle[last], s.idle[:last]
	default:
		f = newFollower()
	}
	s.waiting = append(s.waiting, f)
	return f, false
}

func (s *sleepers) endPoll(caller backend.Caller) {
	s.mu.Lock(&caller.Held)
	defer s.mu.Unlock(&caller.Held)
	s.polling = false
	for _, f := range s.waiting {
		f.wake <- struct{}{}
	}
	s.waiting = s.waiting[:0]
}

func (s *sleepers) leave(caller backend.Caller, f *follower) {
	f.timer.Stop()
	s.mu.Lock(&caller.Held)
	defer s.mu.Unlock(&caller.Held)
	if i := slices.Index(s.waiting, f); i >= 0 {
		s.waiting = slices.Delete(s.waiting, i, i+1)
	}
	// It may have been woken just as its time ran out.
	for range len(f.wake) {
		<-f.wake
	}
	s.idle = append(s.idle, f)
}

func (s *sleepers) setRunning(caller backend.Caller, c *channel, running bool) {
	s.mu.Lock(&caller.Held)
	defer s.mu.Unlock(&caller.Held)
	c.running.Store(running)
}
