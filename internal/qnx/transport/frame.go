// Package transport carries messages, pulses and shared-memory handles between
// a client and a resource manager. It is the only part that a QNX port would
// replace. On Linux it uses SOCK_SEQPACKET sockets with descriptor passing, and
// it may touch those sockets, their path and the memory that is shared.
//
// The socket that a client connects carries its connect message and then only
// pulses. The answer to that message brings a few more sockets, the lanes. A
// caller borrows a lane, sends, and blocks in the kernel until the reply comes,
// as a QNX thread does in MsgSend. So a request passes through no other
// goroutine, and a slow one does not hold up the rest. A caller that cannot wait
// any longer hands its [Exchange], and with it the lane, to another goroutine.
package transport

import (
	"encoding/binary"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/qnx/wire"
)

// Lanes is how many requests of one client can be in progress at once.
const Lanes = 4

// Handle stands for a descriptor that one side has left for the other. It
// works once, and only on its own connection.
type Handle uint64

// A frame starts with a word that says what it asks for or, in a reply, gives
// QNX's errno. QNX passes both beside the message.
const (
	askMessage      = 1 // MsgSend
	askCreateHandle = 2 // shm_create_handle
	askOpenHandle   = 3 // shm_open_handle

	headBytes   = 4
	handleBytes = 8
)

// maxDescriptors is the most descriptors that a frame can bring. The kernel closes
// any further ones.
const maxDescriptors = 12

// controlBytes is room for that many, after struct cmsghdr.
const controlBytes = 16 + 4*maxDescriptors

// socket is one end of a connection, with room for one frame and its descriptors,
// so that sending and receiving allocate nothing. One goroutine uses it at a time.
type socket struct {
	fd      int
	frame   [headBytes + wire.MaxMessage]byte
	control [controlBytes]byte
	fds     [maxDescriptors]int
}

// send never blocks: a peer that follows the protocol has left the queue empty.
// A frame is queued whole or not at all, so a retry cannot run a request twice.
func (s *socket) send(head uint32, body []byte, fds ...int) error {
	binary.LittleEndian.PutUint32(s.frame[:], head)
	size := headBytes + copy(s.frame[headBytes:], body)
	control := s.encodeDescriptors(fds)
	for {
		err := unix.Sendmsg(s.fd, s.frame[:size], control, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		//nvrm:defensive Linux interrupts only a send that sleeps, but POSIX lets any send be interrupted.
		if err != unix.EINTR {
			return err
		}
	}
}

// frame is what was received. Its slices last until the socket next sends or
// receives, and its descriptors are the caller's.
type frame struct {
	head      uint32
	body      []byte
	fds       []int
	oversized bool
}

// receive takes a frame. It gives EPIPE once the peer has gone. It waits for one
// unless flags has MSG_DONTWAIT, and then gives EAGAIN.
func (s *socket) receive(flags int) (frame, error) {
	for {
		size, controlSize, got, err := receiveFrom(s.fd, s.frame[:], s.control[:], flags)
		// ECONNRESET is reported once, ahead of any frame that the peer has left.
		if err == unix.EINTR || err == unix.ECONNRESET {
			continue
		}
		if err != nil {
			return frame{}, err
		}
		fds := s.decodeDescriptors(controlSize)
		if size < headBytes {
			closeAll(fds)
			return frame{}, unix.EPIPE
		}
		return frame{
			head:      binary.LittleEndian.Uint32(s.frame[:]),
			body:      s.frame[headBytes:size],
			fds:       fds,
			oversized: got&unix.MSG_TRUNC != 0,
		}, nil
	}
}

// receiveBy is receive, except that it gives EAGAIN at the deadline.
func (s *socket) receiveBy(deadline time.Time) (frame, error) {
	f, err := s.receive(unix.MSG_DONTWAIT)
	if err == unix.EAGAIN && s.readableBy(deadline) {
		return s.receive(unix.MSG_DONTWAIT)
	}
	return f, err
}

// readableBy reports whether, by the deadline, receive would return at once.
func (s *socket) readableBy(deadline time.Time) bool {
	watch := [...]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLIN}}
	for {
		left := max(time.Until(deadline), 0)
		milliseconds := (left + time.Millisecond - 1) / time.Millisecond
		// After an error, such as EINTR, the wait goes on with what time is left.
		if ready, _ := unix.Poll(watch[:], int(milliseconds)); ready > 0 || left == 0 {
			return ready > 0
		}
	}
}

// encodeDescriptors is unix.UnixRights for a 64-bit Linux, without the allocation.
func (s *socket) encodeDescriptors(fds []int) []byte {
	if len(fds) == 0 {
		return nil
	}
	control := s.control[:unix.CmsgSpace(4*len(fds))]
	clear(control)
	binary.NativeEndian.PutUint64(control, uint64(unix.CmsgLen(4*len(fds))))
	binary.NativeEndian.PutUint32(control[8:], unix.SOL_SOCKET)
	binary.NativeEndian.PutUint32(control[12:], unix.SCM_RIGHTS)
	for i, fd := range fds {
		binary.NativeEndian.PutUint32(control[unix.CmsgLen(4*i):], uint32(fd))
	}
	return control
}

// decodeDescriptors returns the descriptors in the control data. No socket of ours
// asks for any other kind of item, and the kernel merges all descriptors into one.
func (s *socket) decodeDescriptors(controlSize int) []int {
	if controlSize == 0 {
		return nil
	}
	fds := s.fds[:0]
	end := min(int(binary.NativeEndian.Uint32(s.control[:])), controlSize)
	for at := unix.CmsgLen(0); at+4 <= end; at += 4 {
		fds = append(fds, int(binary.NativeEndian.Uint32(s.control[at:])))
	}
	return fds
}

func closeAll(fds []int) {
	for _, fd := range fds {
		CloseDescriptor(fd)
	}
}

// CloseDescriptor closes a descriptor. It is gone whatever close says.
func CloseDescriptor(fd int) { _ = unix.Close(fd) }

// hangUp wakes everyone who is blocked on either end of the connection.
func hangUp(fd int) { _ = unix.Shutdown(fd, unix.SHUT_RDWR) }

func setSendTimeout(fd int, timeout time.Duration) error {
	limit := unix.NsecToTimeval(timeout.Nanoseconds())
	return unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &limit)
}

// MaxPath is the length of the longest path of a socket.
const MaxPath = len(unix.RawSockaddrUnix{}.Path) - 1

// address keeps a leading @ from meaning an abstract socket, which has no
// owner and no permissions.
func address(path string) *unix.SockaddrUnix {
	if strings.HasPrefix(path, "@") {
		path = "./" + path
	}
	return &unix.SockaddrUnix{Name: path}
}
