package transport

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
)

// maxIdleTimers is how many goroutines can wait for a lane at once without allocating.
const maxIdleTimers = 256

// ErrDeadline says that the caller's own time ran out. The server has heard
// nothing that it could act on.
var ErrDeadline = errors.New("the deadline has passed")

// Conn is a client's connection. Its methods are safe from any goroutine.
//
// An error is a wire.Errno where QNX would give one: the server's refusal, or
// ESRCH once the server has gone. Any other is this system's errno. After
// ETIMEDOUT nobody knows whether the request ran, so the connection is broken,
// which makes the server free everything.
type Conn struct {
	maxSilence time.Duration
	pulses     int
	fds        []int        // every socket
	lanes      chan *socket // the idle ones
	timers     chan *time.Timer
	closed     atomic.Bool
}

// Open connects to the resource manager at path, checks who runs it, and sends it
// the connect message. maxSilence bounds that, and the wait for each later reply.
// If the deadline comes sooner and is not zero, Open gives up then with ErrDeadline.
func Open(path string, connect []byte, maxSilence time.Duration, deadline time.Time) (*Conn, error) {
	fd, err := newSocket()
	if err != nil {
		return nil, err
	}
	until := time.Now().Add(maxSilence)
	hurried := !deadline.IsZero() && deadline.Before(until)
	if hurried {
		until = deadline
	}
	lanes, err := client(unix.Geteuid()).greet(&socket{fd: fd}, path, connect, until)
	if err == unix.ETIMEDOUT && hurried {
		err = ErrDeadline
	}
	if err != nil {
		closeAll(append(lanes, fd))
		return nil, err
	}
	c := &Conn{
		maxSilence: maxSilence,
		pulses:     fd,
		fds:        append([]int{fd}, lanes...),
		lanes:      make(chan *socket, Lanes),
		timers:     make(chan *time.Timer, maxIdleTimers),
	}
	for _, lane := range lanes {
		c.lanes <- &socket{fd: lane}
	}
	for range backend.ReadyCallers {
		c.timers <- time.NewTimer(maxSilence)
	}
	return c, nil
}

// greet returns the descriptors that came with the answer, also on failure.
func (c client) greet(s *socket, path string, connect []byte, until time.Time) (lanes []int, err error) {
	if err := dial(s.fd, path, until); err != nil {
		return nil, err
	}
	if err := c.checkServer(s.fd, path); err != nil {
		return nil, err
	}
	// A server that refuses the caller may hang up first; its reason is still there.
	_ = s.send(askMessage, connect)
	answer, err := s.receiveBy(until)
	switch {
	case err != nil:
		return nil, whyNoReply(err)
	case answer.head != 0:
		return answer.fds, wire.Errno(answer.head)
	case len(answer.fds) != Lanes:
		return answer.fds, unix.EMFILE // The kernel drops what the table has no room for.
	}
	return answer.fds, nil
}

// dial blocks only while the server's queue of new connections is full.
func dial(fd int, path string, until time.Time) error {
	for left := time.Until(until); left > 0; left = time.Until(until) {
		err := cmp.Or(setSendTimeout(fd, left), unix.Connect(fd, address(path)))
		if err != unix.EINTR && err != unix.EAGAIN {
			return err
		}
	}
	return unix.ETIMEDOUT
}

func whyNoReply(err error) error {
	if err == unix.EAGAIN {
		return unix.ETIMEDOUT
	}
	return wire.ESRCH
}

// borrowLane waits for an idle lane. It returns nil if there is none in time.
func (c *Conn) borrowLane(until time.Time) *socket {
	select {
	case lane := <-c.lanes:
		return lane
	default:
	}
	var timer *time.Timer
	select {
	case timer = <-c.timers:
		timer.Reset(time.Until(until))
	default:
		timer = time.NewTimer(time.Until(until))
	}
	var lane *socket
	select {
	case lane = <-c.lanes:
	case <-timer.C:
	}
	timer.Stop()
	select {
	case c.timers <- timer:
	default:
	}
	return lane
}

// ReceivePulse waits for a pulse, and returns false once the connection is
// broken. It must have returned before Close is called.
func (c *Conn) ReceivePulse(into []byte) (size int, ok bool) {
	for {
		if size, err := unix.Read(c.pulses, into); err != unix.EINTR {
			return max(size, 0), size > 0
		}
	}
}

// Break ends the connection for both sides, and wakes whoever is blocked on it.
// It is harmless after Close. Beside Close, only the holder of a lane may call it.
func (c *Conn) Break() {
	if c.closed.Load() {
		return
	}
	for _, fd := range c.fds {
		hangUp(fd)
	}
}

// Close breaks the connection, waits for every Exchange to be finished, and frees
// the sockets. Later requests give ESRCH.
func (c *Conn) Close() {
	c.Break()
	if c.closed.Swap(true) {
		return
	}
	var lanes [Lanes]*socket
	for i := range lanes {
		lanes[i] = <-c.lanes
	}
	closeAll(c.fds)
	for _, lane := range lanes {
		lane.fd = -1
		c.lanes <- lane
	}
}
