//go:build linux

package qnx

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu"
	"github.com/nvrm-go/nvrm/internal/qnx/server"
	"github.com/nvrm-go/nvrm/internal/qnx/transport"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

// relay is the real server over a simulated board, behind a go-between that can
// hold any request back. To the client that is a server which has fallen silent.
type relay struct {
	driver
	t          *testing.T
	kernel     *machine.Kernel
	serverPath string
	copying    sync.WaitGroup

	mu       sync.Mutex
	holding  func(request) bool
	released chan struct{}
	arrived  []request // at the relay
	passed   []request // on to the server
}

// request is a frame on a lane. Its command is 0 unless it is a devctl.
type request struct {
	command wire.Command
	first   uint64 // argument
}

func startRelay(t *testing.T) *relay {
	r := &relay{driver: newDriver(socketPath(t)), t: t, kernel: machine.New(machine.Config{}), serverPath: socketPath(t)}
	manager := testutil.Must(server.Start(server.Config{
		Path: r.serverPath, Driver: linux.New(r.kernel.System(), nvgpu.New()),
	}))
	listener := testutil.Must(unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0))
	testutil.Must(0, errors.Join(unix.Bind(listener, &unix.SockaddrUnix{Name: r.path}), unix.Listen(listener, 4)))
	r.copying.Go(func() {
		for {
			client, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
			if err == unix.EINTR {
				continue
			} else if err != nil {
				return
			}
			upstream := testutil.Must(unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0))
			testutil.Must(0, unix.Connect(upstream, &unix.SockaddrUnix{Name: r.serverPath}))
			r.join(client, upstream, false)
		}
	})
	t.Cleanup(func() {
		r.release()
		testutil.Must(0, errors.Join(manager.Close(), unix.Shutdown(listener, unix.SHUT_RDWR)))
		r.copying.Wait()
		transport.CloseDescriptor(listener)
		r.kernel.Close()
	})
	return r
}

// join copies frames both ways, until either side hangs up.
func (r *relay) join(client, upstream int, isLane bool) {
	r.copying.Go(func() {
		var both sync.WaitGroup
		both.Go(func() {
			copyFrames(client, upstream, func(frame []byte, _ []int) {
				if isLane {
					r.admit(frame)
				}
			})
		})
		copyFrames(upstream, client, func(_ []byte, fds []int) {
			for i := 0; i < len(fds) && !isLane; i++ { // The lanes come with the answer to the connect message.
				pair := testutil.Must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0))
				r.join(pair[0], fds[i], true)
				fds[i] = pair[1]
			}
		})
		both.Wait()
		testutil.Must(0, errors.Join(unix.Close(client), unix.Close(upstream)))
	})
}

func copyFrames(from, to int, see func(frame []byte, fds []int)) {
	defer func() { _ = unix.Shutdown(to, unix.SHUT_RDWR) }()
	frame, control := make([]byte, 2*wire.MaxMessage), make([]byte, 64)
	for {
		size, controlSize, _, _, err := unix.Recvmsg(from, frame, control, unix.MSG_CMSG_CLOEXEC)
		if err == unix.EINTR {
			continue
		} else if err != nil || size == 0 {
			return
		}
		var fds []int
		var rights []byte
		if controlSize > 0 {
			fds = testutil.Must(unix.ParseUnixRights(&testutil.Must(unix.ParseSocketControlMessage(control[:controlSize]))[0]))
		}
		see(frame[:size], fds)
		if fds != nil {
			rights = unix.UnixRights(fds...)
		}
		_ = unix.Sendmsg(to, frame[:size], rights, nil, unix.MSG_NOSIGNAL)
		for _, fd := range fds {
			transport.CloseDescriptor(fd)
		}
	}
}

func (r *relay) admit(frame []byte) {
	const headBytes = 4
	message, _ := wire.DecodeRequest(frame[headBytes:])
	args := wire.NewReader(message.Data)
	seen := request{message.Command, args.Word()}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.arrived = append(r.arrived, seen)
	if released := r.released; r.holding != nil && r.holding(seen) {
		r.mu.Unlock()
		<-released
		r.mu.Lock()
	}
	r.passed = append(r.passed, seen)
}

// hold holds back the requests that fit, until release. It forgets those seen so far.
func (r *relay) hold(fits func(request) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holding, r.released, r.arrived, r.passed = fits, make(chan struct{}), nil, nil
}

func everything(request) bool { return true }

// nth fits one request, counting from 0.
func nth(n int) func(request) bool {
	return func(request) bool {
		n--
		return n == -1
	}
}

// fromNth fits one request and all that follow.
func fromNth(n int) func(request) bool {
	return func(request) bool {
		n--
		return n < 0
	}
}

func (r *relay) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.holding != nil {
		r.holding = nil
		close(r.released)
	}
}

func (r *relay) seen() (arrived, passed []request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.arrived), slices.Clone(r.passed)
}

// held describes what the board and this process hold.
func (r *relay) held() string {
	usage := r.kernel.Usage()
	usage.SystemCalls, usage.Doorbells = 0, 0
	return fmt.Sprintf("%+v and %d descriptors", usage, testutil.OpenDescriptors())
}

// settled waits until held has stopped changing, and returns it. Descriptors on their
// way through the relay and the server are closed a moment after the client has its answer.
func (r *relay) settled() string {
	for last := ""; ; time.Sleep(5 * time.Millisecond) {
		if now := r.held(); now != last {
			last = now
		} else {
			return now
		}
	}
}

func eventually(t *testing.T, wrong func() string) {
	t.Helper()
	for end := time.Now().Add(20 * time.Second); wrong() != ""; time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal(cmp.Or(wrong(), "it took too long"))
		}
	}
}

type closer interface{ Close(backend.Caller) error }

// within returns a caller whose deadline is this far off.
func within(timeout time.Duration) backend.Caller {
	return backend.Caller{Deadline: time.Now().Add(timeout)}
}

// client is a session with one object of each kind.
type client struct {
	*session
	device  backend.Device
	sharing backend.Sharing
	fences  backend.Fences
	memory  backend.Memory
	space   backend.AddressSpace
	group   backend.Group
	channel backend.Channel
	slots   int // of memory, that channels have taken for their Status
	closed  bool
}

func (r *relay) open() *client {
	c := &client{session: testutil.Must(r.Open(me, new(fatal.Latch))).(*session)}
	r.t.Cleanup(func() {
		if r.release(); !c.closed {
			_ = c.Close(me)
		}
	})
	c.device = testutil.Must(c.OpenDevice(me, 0))
	c.sharing, c.fences = testutil.Must(c.device.Sharing()), testutil.Must(c.device.Fences())
	c.memory = testutil.Must(c.device.CreateMemory(me, backend.MemorySpec{Size: 1 << 16}))
	c.space = testutil.Must(c.device.CreateAddressSpace(me))
	c.group = testutil.Must(c.device.CreateGroup(me, backend.GroupSpec{}))
	c.channel = testutil.Must(c.newChannel(me, c.group))
	return c
}

func (c *client) newChannel(caller backend.Caller, g backend.Group) (backend.Channel, error) {
	c.slots++
	spec := backend.ChannelSpec{Ring: c.memory, Entries: 8, Status: c.memory, StatusOffset: c.slots * backend.StatusBytes}
	return g.CreateChannel(caller, c.space, spec)
}

// drain waits until the backlog is empty.
func (c *client) drain(t *testing.T) {
	t.Helper()
	eventually(t, func() string {
		if entries := c.backlog.entries.Load(); entries > 0 {
			return fmt.Sprintf("the backlog keeps %d entries", entries)
		}
		return ""
	})
}
