//go:build linux

package transport

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/qnx/wire"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

func socketPath(t *testing.T) string {
	dir := testutil.Must(os.MkdirTemp("", "qnx"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

// connected returns both ends of a connection whose server echoes, and a
// channel that is closed when the server has dropped it. No descriptor may
// outlive the test.
func connected(t *testing.T) (*Conn, *Peer, chan struct{}) {
	path := socketPath(t)
	listener := testutil.Must(Listen(path, 0o600))
	before := testutil.OpenDescriptors() - 1
	serving, ended := make(chan *Peer, Lanes), make(chan struct{})
	go func() {
		defer close(ended)
		peer := testutil.Must(listener.Accept())
		defer peer.Close()
		peer.MaxHandles = 2
		testutil.Must(peer.AwaitConnect(time.Minute))
		_ = peer.Serve(func() Handler {
			// Only now has the server closed its copies of the client's lanes.
			serving <- peer
			return func(m []byte) ([]byte, wire.Errno) { return m, wire.EOK }
		})
	}()
	conn := testutil.Must(Open(path, []byte("connect"), time.Minute, time.Time{}))
	t.Cleanup(func() {
		conn.Close()
		<-ended
		if err := listener.Close(); err != nil || testutil.OpenDescriptors() != before {
			t.Errorf("%d descriptors, from %d; %v", testutil.OpenDescriptors(), before, err)
		}
	})
	return conn, <-serving, ended
}

func pipe(t *testing.T) int {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		t.Fatal(err)
	}
	CloseDescriptor(ends[1])
	return ends[0]
}

func TestRepliesReachTheirSendersAndAreCutSilently(t *testing.T) {
	conn, _, _ := connected(t)
	var senders sync.WaitGroup
	for sender := range 3 * Lanes {
		senders.Go(func() {
			message, reply := bytes.Repeat([]byte{byte(sender)}, wire.MaxMessage), make([]byte, 1+sender*300)
			for range 20 {
				result, err := conn.Do(Message(message), reply)
				if err != nil || result.Size != len(reply) || !bytes.HasPrefix(message, reply) {
					t.Errorf("sender %d: %d bytes, %v", sender, result.Size, err)
				}
			}
		})
	}
	senders.Wait()
}

func TestAHandleWorksOnceOnItsOwnConnection(t *testing.T) {
	conn, peer, _ := connected(t)
	h, _ := peer.CreateHandle(pipe(t))
	t.Run("another connection", func(t *testing.T) {
		other, _, _ := connected(t)
		if _, err := other.Do(OpenHandle(h), nil); err != wire.ENOENT {
			t.Errorf("got %v", err)
		}
	})
	fd := testutil.Must(conn.Do(OpenHandle(h), nil)).FD
	defer CloseDescriptor(fd)
	if flags := testutil.Must(unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)); flags&unix.FD_CLOEXEC == 0 {
		t.Error("the descriptor is not close-on-exec")
	}
	if _, err := conn.Do(OpenHandle(h), nil); err != wire.ENOENT {
		t.Errorf("a second use: %v", err)
	}
	for _, c := range []struct {
		fd   int
		want error
	}{{-1, unix.EBADF}, {1<<32 + fd, unix.EBADF}, {conn.pulses, wire.EINVAL}, {fd, nil}, {fd, nil}, {fd, wire.EAGAIN}} {
		if _, err := conn.Do(CreateHandle(c.fd), nil); err != c.want {
			t.Errorf("CreateHandle(%d): %v, want %v", c.fd, err, c.want)
		}
	}
}

func TestRubbishFramesAreRefusedAndTheirDescriptorsClosed(t *testing.T) {
	conn, _, _ := connected(t)
	fd := pipe(t)
	defer CloseDescriptor(fd)
	for _, c := range []struct {
		ask  uint32
		fds  int
		want error
	}{
		{99, 1, wire.EBADMSG}, {askOpenHandle, 0, wire.EBADMSG}, {askCreateHandle, 0, wire.EMFILE},
		{askCreateHandle, 2, wire.EBADMSG}, {askMessage, 12, nil},
	} {
		lane := <-conn.lanes
		testutil.Must(0, lane.send(c.ask, nil, slices.Repeat([]int{fd}, c.fds)...))
		if _, err := (Exchange{conn, lane, askMessage, time.Now()}).Finish(nil); err != c.want {
			t.Errorf("frame %d with %d descriptors: %v, want %v", c.ask, c.fds, err, c.want)
		}
	}
}

func TestAnOversizedFrameIsRefusedWithoutAllocation(t *testing.T) {
	conn, _, _ := connected(t)
	lane := <-conn.lanes
	defer func() { conn.lanes <- lane }()
	huge := append([]byte{askMessage, 0, 0, 0}, make([]byte, 100_000)...)
	allocs := testing.AllocsPerRun(20, func() {
		testutil.Must(unix.Write(lane.fd, huge))
		if answer := testutil.Must(lane.receive(0)); wire.Errno(answer.head) != wire.EMSGSIZE {
			t.Fatalf("errno %d", answer.head)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestAClientThatReadsNothingNeverBlocksTheServer(t *testing.T) {
	conn, peer, ended := connected(t)
	for range 5000 {
		peer.Pulse([]byte("pulse"))
	}
	if size, ok := conn.ReceivePulse(make([]byte, 10)); !ok || size != 5 {
		t.Errorf("a pulse of %d bytes, %v", size, ok)
	}
	lane := <-conn.lanes
	defer func() { conn.lanes <- lane }()
	for {
		if _, err := unix.Write(lane.fd, []byte{askMessage, 0, 0, 0}); err != nil && err != unix.EINTR {
			break
		}
	}
	<-ended
	if _, err := conn.Do(Message(nil), nil); err != wire.ESRCH {
		t.Errorf("after the flood: %v", err)
	}
}

func TestAnExchangeKeepsItsLane(t *testing.T) {
	conn, _, _ := connected(t)
	soon := func() time.Time { return time.Now().Add(time.Millisecond) }
	var exchanges []Exchange
	for i := range Lanes {
		exchanges = append(exchanges, testutil.Must(conn.Start(Message([]byte{byte(i)}), soon())))
	}
	var waiting sync.WaitGroup
	for range maxIdleTimers + 2 {
		waiting.Go(func() {
			if _, err := conn.Start(Message(nil), time.Now().Add(50*time.Millisecond)); err != ErrDeadline {
				t.Errorf("with every lane taken: %v", err)
			}
		})
	}
	waiting.Wait()
	if allocations := testing.AllocsPerRun(5, func() { _, _ = conn.Start(Message(nil), soon()) }); allocations != 0 {
		t.Errorf("waiting for a lane takes %v allocations", allocations)
	}
	for i, exchange := range exchanges {
		var reply [1]byte
		if testutil.Must(exchange.Finish(reply[:])); int(reply[0]) != i {
			t.Errorf("exchange %d got reply %d", i, reply[0])
		}
	}
	// The echo of a message is neither a handle nor a descriptor.
	for ask, want := range map[uint32]error{askCreateHandle: unix.EBADMSG, askOpenHandle: unix.EMFILE} {
		exchange := testutil.Must(conn.Start(Message(nil), soon()))
		exchange.ask = ask
		if _, err := exchange.Finish(nil); err != want {
			t.Errorf("an empty answer to frame %d: %v", ask, err)
		}
	}
	conn.Close()
	if _, err := conn.Do(Message(nil), nil); err != wire.ESRCH {
		t.Errorf("after Close: %v", err)
	}
}

func TestConnectingEndsByTheDeadlineWhenTheServersQueueIsFull(t *testing.T) {
	path := socketPath(t)
	listener := testutil.Must(newSocket())
	defer CloseDescriptor(listener)
	testutil.Must(0, errors.Join(unix.Bind(listener, address(path)), unix.Listen(listener, 0)))
	for range 3 { // The first gets into the queue, and waits for an answer.
		if _, err := Open(path, nil, time.Hour, time.Now().Add(20*time.Millisecond)); err != ErrDeadline {
			t.Errorf("got %v", err)
		}
	}
}

func TestCredentialsAreTheKernels(t *testing.T) {
	_, peer, _ := connected(t)
	if peer.Process != os.Getpid() || int(peer.User) != os.Geteuid() || !slices.Contains(peer.Groups, uint32(os.Getegid())) {
		t.Errorf("%+v", peer.Credentials)
	}
}

func TestListenReplacesOnlyAStaleSocket(t *testing.T) {
	path := socketPath(t)
	first := testutil.Must(Listen(path, 0o600))
	if mode := testutil.Must(os.Stat(path)).Mode(); mode != fs.ModeSocket|0o600 {
		t.Errorf("mode %v", mode)
	}
	if _, err := Listen(path, 0o600); !errors.Is(err, unix.EADDRINUSE) {
		t.Errorf("over a live socket: %v", err)
	}
	if err := first.socket.Close(); err != nil { // as a killed server leaves it
		t.Fatal(err)
	}
	second := testutil.Must(Listen(path, 0o600))
	if err := errors.Join(os.Remove(path), os.WriteFile(path, nil, 0o600), second.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := second.Accept(); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("Accept after Close: %v", err)
	}
	for path, want := range map[string]string{
		path: "is not a socket", path + "/below": "not a directory", path + "x/below": "no such file", "": "1 to 107", strings.Repeat("x", 108): "1 to 107",
	} {
		if _, err := Listen(path, 0o600); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Listen(%q): %v, want %q", path, err, want)
		}
	}
	t.Chdir(filepath.Dir(path))
	named := testutil.Must(Listen("@name", 0o600))
	if _, err := os.Stat("@name"); errors.Join(err, named.Close()) != nil {
		t.Errorf("a name with @ is no file: %v", err)
	}
}

func TestTheNoticeboardCanOnlyBeRead(t *testing.T) {
	fd, ours, err := NewNoticeboard(4)
	if err != nil {
		t.Fatal(err)
	}
	defer CloseDescriptor(fd)
	theirs := testutil.Must(Map(fd, 4, true))
	Uint32At(ours, 0).Store(7)
	if Uint32At(theirs, 0).Load() != 7 || !CannotShrink(fd) {
		t.Error("the word is not shared, or can shrink")
	}
	_, mapped := Map(fd, 4, false)
	_, written := unix.Pwrite(fd, []byte{1}, 0)
	for what, err := range map[string]error{
		"map": mapped, "write": written, "truncate": unix.Ftruncate(fd, 0),
		"mprotect": unix.Mprotect(theirs, unix.PROT_READ|unix.PROT_WRITE),
		"punch":    unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 4),
	} {
		if err == nil {
			t.Errorf("%s is allowed", what)
		}
	}
	if err := errors.Join(Unmap(ours), Unmap(theirs)); err != nil {
		t.Error(err)
	}
	for _, fd := range []int{testutil.Must(unix.MemfdCreate("loose", unix.MFD_CLOEXEC)), pipe(t)} {
		if CannotShrink(fd) {
			t.Errorf("fd %d passes for a dma-buf", fd)
		}
		CloseDescriptor(fd)
	}
}

// Both ends are in this process, so each descriptor that either needs is in
// turn the one too many.
func TestRunningOutOfDescriptorsLeaksNone(t *testing.T) {
	path := socketPath(t)
	var usual unix.Rlimit
	testutil.Must(0, unix.Getrlimit(unix.RLIMIT_NOFILE, &usual))
	testutil.Must(0, testutil.Must(Listen(path, 0o600)).socket.Close()) // starts Go's poller, and leaves a stale socket
	before := testutil.OpenDescriptors()
	for limit, failed := uint64(0), true; failed; limit++ {
		testutil.Must(0, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: usual.Max}))
		err := passANoticeboard(path)
		testutil.Must(0, unix.Setrlimit(unix.RLIMIT_NOFILE, &usual))
		if failed = err != nil; failed && !errors.Is(err, unix.EMFILE) || testutil.OpenDescriptors() != before {
			t.Fatalf("with a limit of %d: %v, and %d descriptors from %d", limit, err, testutil.OpenDescriptors(), before)
		}
	}
}

func passANoticeboard(path string) (err error) {
	listener, err := Listen(path, 0o600)
	if err != nil {
		return err
	}
	stop := sync.OnceValue(listener.Close)
	served := make(chan error)
	go func() {
		peer, err := listener.Accept()
		if err == nil {
			peer.MaxHandles = 1
			if _, err = peer.AwaitConnect(time.Minute); err == nil {
				err = peer.Serve(func() Handler { return nil })
			}
			peer.Close()
		}
		served <- errors.Join(err, stop())
	}()
	defer func() { err = errors.Join(err, stop(), <-served) }()
	conn, err := Open(path, nil, time.Minute, time.Time{})
	if err != nil {
		return err
	}
	defer conn.Close()
	for range 2*Lanes + 2 { // past the descriptors that connecting gave back
		fd, mapping, err := NewNoticeboard(4)
		if err != nil {
			return err
		}
		defer CloseDescriptor(fd)
		result, err := conn.Do(CreateHandle(fd), nil)
		if err = errors.Join(err, Unmap(mapping)); err == nil {
			result, err = conn.Do(OpenHandle(result.Handle), nil)
		}
		if err != nil {
			return err
		}
		defer CloseDescriptor(result.FD)
	}
	return nil
}

func TestOpenWithNoDescriptorLeftSaysSo(t *testing.T) {
	path := socketPath(t)
	var usual unix.Rlimit
	testutil.Must(0, unix.Getrlimit(unix.RLIMIT_NOFILE, &usual))
	testutil.Must(0, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: usual.Max}))
	_, err := Open(path, nil, time.Minute, time.Time{})
	if testutil.Must(0, unix.Setrlimit(unix.RLIMIT_NOFILE, &usual)); err != unix.EMFILE {
		t.Errorf("got %v", err)
	}
}
