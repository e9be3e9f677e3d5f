//go:build linux

package qnx

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/qnx/transport"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

// These tests put the client before a server that misbehaves on cue. The real
// server's tests cover the client's ordinary use.

// me is a caller with no deadline.
var me backend.Caller

// script answers a message, or returns false to get the plain answer.
type script func(peer *transport.Peer, message wire.Request) (reply []byte, errno wire.Errno, answered bool)

type scripted struct {
	driver
	script   atomic.Pointer[script]
	messages atomic.Int32
	closes   atomic.Int32 // of objects
}

func (s *scripted) play(next script) { s.script.Store(&next) }

// always gives every message but a close the same answer.
func (s *scripted) always(reply []byte, errno wire.Errno) {
	s.play(func(_ *transport.Peer, m wire.Request) ([]byte, wire.Errno, bool) {
		return reply, errno, m.Command != wire.CloseObject && m.Type != wire.Close
	})
}

// command is a devctl with its first arguments.
type command struct {
	wire.Command
	args [4]uint64
}

// record notes the commands from now on. Its result takes those that have come.
func (s *scripted) record() (take func() []command) {
	seen := make(chan command, 16)
	s.play(func(_ *transport.Peer, m wire.Request) ([]byte, wire.Errno, bool) {
		args := wire.NewReader(m.Data)
		seen <- command{m.Command, [4]uint64{args.Word(), args.Word(), args.Word(), args.Word()}}
		return nil, wire.EOK, false
	})
	return func() (list []command) {
		for len(seen) > 0 {
			list = append(list, <-seen)
		}
		return list
	}
}

func words(list ...uint64) []byte {
	w := wire.Writer{Buffer: new(wire.Buffer)}
	w.Words(list...)
	return w.Finish(nil)
}

func wantError(t *testing.T, what string, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("%s: got %v, want %v", what, err, target)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

// socketPath is shorter than t.TempDir, whose name a socket may have no room for.
func socketPath(t *testing.T) string {
	dir := testutil.Must(os.MkdirTemp("", "qnx"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

func sharedPage() int {
	fd := testutil.Must(unix.MemfdCreate("page", unix.MFD_CLOEXEC))
	return testutil.Must(fd, unix.Ftruncate(fd, 4096))
}

func startScripted(t *testing.T) *scripted {
	s := &scripted{driver: driver{socketPath(t), time.Minute, grace}}
	listener := testutil.Must(transport.Listen(s.path, 0o600))
	var serving sync.WaitGroup
	var peers []*transport.Peer
	serving.Go(func() {
		for peer, err := listener.Accept(); err == nil; peer, err = listener.Accept() {
			peer.MaxHandles, peers = 8, append(peers, peer)
			serving.Go(func() {
				defer peer.Close()
				if _, err := peer.AwaitConnect(time.Minute); err == nil {
					_ = peer.Serve(func() transport.Handler {
						return func(m []byte) ([]byte, wire.Errno) { return s.answer(peer, m) }
					})
				}
			})
		}
		for _, peer := range peers {
			peer.Break()
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	return s
}

func (s *scripted) answer(peer *transport.Peer, bytes []byte) ([]byte, wire.Errno) {
	s.messages.Add(1)
	message, _ := wire.DecodeRequest(bytes)
	if next := s.script.Load(); next != nil {
		if reply, errno, answered := (*next)(peer, message); answered {
			return reply, errno
		}
	}
	switch message.Command {
	case wire.Hello:
		handle, _ := peer.CreateHandle(sharedPage())
		return words(0, uint64(handle)), wire.EOK
	case wire.CreateMemory:
		handle, _ := peer.CreateHandle(sharedPage())
		return words(1, 99, 4096, uint64(handle)), wire.EOK
	case wire.CloseObject:
		s.closes.Add(1)
	}
	return words(), wire.EOK
}

// open returns a device and a channel that the server has never heard of.
func (s *scripted) open(t *testing.T) (*device, *channel) {
	opened := testutil.Must(s.Open(me, new(fatal.Latch))).(*session)
	t.Cleanup(func() {
		if errors.Is(opened.Close(me), errs.Lockdown) {
			opened.hangUp()
		}
	})
	return &device{object: object{opened, 1}}, &channel{object: object{opened, 2}, group: &group{object: object{opened, 3}}}
}

// calls are the calls that need results from the server.
func calls(d *device, c *channel) map[string]func() error {
	space := &addressSpace{object: d.object}
	mem := &memory{object: d.object}
	withPage := func(use func(fd int) error) error {
		fd := sharedPage()
		defer transport.CloseDescriptor(fd)
		return use(fd)
	}
	all := map[string]func() error{
		"ListDevices":        func() error { return errorOf(d.session.ListDevices(me)) },
		"OpenDevice":         func() error { return errorOf(d.session.OpenDevice(me, 0)) },
		"AvailableMemory":    func() error { _, _, err := d.AvailableMemory(me); return err },
		"CreateMemory":       func() error { return errorOf(d.CreateMemory(me, backend.MemorySpec{Size: 1})) },
		"ImportMemory":       func() error { return withPage(func(fd int) error { return errorOf(sharing{d}.Import(me, fd, false)) }) },
		"Export":             func() error { return errorOf(sharing{d}.Export(me, mem, false)) },
		"CreateAddressSpace": func() error { return errorOf(d.CreateAddressSpace(me)) },
		"Map":                func() error { return errorOf(space.Map(me, nil, backend.MapSpec{})) },
		"ImportFence": func() error {
			return withPage(func(fd int) error { return errorOf(fences{}.Import(me, c, fd, 1, nil)) })
		},
		"MapView":       func() error { return errorOf(mem.MapView(me)) },
		"ReadOnlyID":    func() error { return errorOf(sharing{d}.ReadOnlyID(me, mem)) },
		"Restart":       func() error { return c.group.Restart(me) },
		"CreateGroup":   func() error { return errorOf(d.CreateGroup(me, backend.GroupSpec{})) },
		"CreateChannel": func() error { return errorOf(c.group.CreateChannel(me, space, backend.ChannelSpec{})) },
		"Ring":          func() error { return errorOf(ringUntilAnswered(c, 1)) },
		"Sleep":         func() error { return c.Sleep(me, 1, time.Hour) },
		"ExportFence":   func() error { return errorOf(fences{}.Export(me, c, 1)) },
	}
	if m := d.Manage(); m != nil {
		all["ClockDomains"] = func() error { return errorOf(m.ClockDomains(me)) }
		all["RequestClocks"] = func() error { return errorOf(m.RequestClocks(me, nil)) }
		all["OpenEvents"] = func() error { return errorOf(m.OpenEvents(me, 1)) }
		all["Wait"] = func() error { return errorOf(newClockRequest(d.object).Wait(me, time.Hour)) }
	}
	return all
}

// ringUntilAnswered rings again as the library does, since a busy machine can make any Ring late.
func ringUntilAnswered(c backend.Channel, put uint32) (backend.Submission, error) {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		submission, err := c.Ring(me, put)
		if submission == backend.Taken || err != nil || time.Since(start) > time.Minute {
			return submission, err
		}
	}
}

func TestShortRepliesAreErrors(t *testing.T) {
	s := startScripted(t)
	d, c := s.open(t)
	for _, reply := range [][]byte{nil, words(1, 2, 3, 4)[:20], words()} {
		s.always(reply, wire.EOK)
		for name, call := range calls(d, c) {
			wantError(t, name, call(), errs.Resource, syscall.EBADMSG)
		}
	}
	wantError(t, "Open", errorOf(s.Open(me, new(fatal.Latch))), errs.Resource, syscall.EBADMSG)
	if err := d.session.Admit("Call", backend.Init); err != nil {
		t.Errorf("short replies ended the session: %v", err)
	}
}

func TestAFailedConstructorClosesWhatTheServerMade(t *testing.T) {
	s := startScripted(t)
	d, c := s.open(t)
	for _, failing := range []struct {
		call  string
		reply []byte
		want  error
	}{
		{"OpenDevice", words(5), syscall.EBADMSG},
		{"Map", words(5), syscall.EBADMSG},
		{"CreateChannel", words(5), syscall.EBADMSG},
		{"CreateMemory", words(5, 99, 4096, 1234), syscall.ENOENT}, // no such handle
		{"ImportMemory", words(5, 99, 0), syscall.EINVAL},
		{"ImportMemory", words(5, 99, 1<<62), errs.InsufficientMemory},
	} {
		s.always(failing.reply, wire.EOK)
		wantError(t, failing.call, calls(d, c)[failing.call](), failing.want)
		if closes := s.closes.Swap(0); closes != 1 {
			t.Errorf("%s closed %d objects", failing.call, closes)
		}
	}
	s.always(words(1, 0x1000, 7, 0, 0), wire.EOK)
	wantError(t, "more conditions than room", calls(d, c)["ImportFence"](), errs.Resource)
	s.always(words(0), wire.EOK)
	c.group.channels = []*channel{c}
	wantError(t, "a restart without the channel", c.group.Restart(me), errs.Resource)
}

func TestEitherErrnoMeansThatTheServerHasGone(t *testing.T) {
	for _, errno := range []wire.Errno{wire.ESRCH, wire.EBADF} {
		s := startScripted(t)
		d, c := s.open(t)
		s.always(nil, errno)
		wantError(t, "Stop", c.group.Stop(me), errs.Resource, errno.Local())
		wantError(t, "Admit", d.session.Admit("Call", backend.AllModes), errs.Resource)
	}
}

func TestALostConnectionFailsEveryCall(t *testing.T) {
	s := startScripted(t)
	d, c := s.open(t)
	s.play(func(peer *transport.Peer, _ wire.Request) ([]byte, wire.Errno, bool) {
		time.AfterFunc(10*time.Millisecond, peer.Break)
		return new(wire.Buffer).NotifyReply(false), wire.EOK, true
	})
	wantError(t, "a sleeper", c.Sleep(me, 1, time.Hour), errs.Resource)
	wantError(t, "a brief sleeper", c.Sleep(me, 2, time.Millisecond), errs.Resource, syscall.ESRCH)
	for name, call := range calls(d, c) {
		wantError(t, name, call(), errs.Resource, syscall.ESRCH)
	}
	wantError(t, "Stop", c.group.Stop(me), errs.Resource, syscall.ESRCH)
}

func TestASilentServerIsGivenUp(t *testing.T) {
	s := startScripted(t)
	s.maxSilence = time.Second // Open has no longer either
	d, c := s.open(t)
	wake := make(chan struct{})
	defer close(wake)
	s.play(func(*transport.Peer, wire.Request) ([]byte, wire.Errno, bool) {
		<-wake
		return words(1), wire.EOK, true
	})
	stop := interruptThisGoroutine() // signals must not extend the wait for ever
	wantError(t, "Stop", c.group.Stop(me), errs.Resource, syscall.ETIMEDOUT)
	stop()
	// The late reply must not be taken for the answer to a later request.
	for range transport.Lanes {
		wantError(t, "a later Ring", errorOf(c.Ring(me, 1)), errs.Resource, syscall.ESRCH)
	}
	wantError(t, "Admit", d.session.Admit("Call", backend.AllModes), errs.Resource)
}

// The session's own limit is a minute, after which these waits would give errors.
func TestASilentServerHoldsNoWait(t *testing.T) {
	s := startScripted(t)
	d, c := s.open(t)
	silence := make(chan struct{})
	speak := sync.OnceFunc(func() { close(silence) })
	defer speak()
	var events atomic.Uint64
	s.play(func(_ *transport.Peer, m wire.Request) ([]byte, wire.Errno, bool) {
		<-silence
		switch m.Command {
		case wire.NextEvent:
			return words(1, events.Add(1), 0), wire.EOK, true
		case wire.Ring:
			return words(1), wire.EOK, true
		}
		return new(wire.Buffer).NotifyReply(false), wire.EOK, m.Type == wire.Notify
	})
	source := newEventSource(d.object)
	if _, ok, err := source.Next(me, time.Hour); ok || err != nil {
		t.Fatalf("Next: %v, %v", ok, err)
	}
	defer interruptThisGoroutine()()                 // signals must not extend a wait
	for count := range uint64(transport.Lanes + 1) { // the last ones find no lane
		if err := c.Sleep(me, count, time.Millisecond); err != nil {
			t.Fatalf("Sleep: %v", err)
		}
	}
	speak()
	for range 2 * transport.Lanes {
		if taken, err := ringUntilAnswered(c, 1); taken != backend.Taken || err != nil {
			t.Fatalf("a late reply was taken for Ring's: %v, %v", taken, err)
		}
	}
	event, ok, err := source.Next(me, 0)
	for !ok && err == nil {
		event, ok, err = source.Next(me, 0)
	}
	if event.ID != 1 || err != nil {
		t.Errorf("the event that came late is lost: got %+v, %v", event, err)
	}
}

// interruptThisGoroutine sends its thread a harmless signal every millisecond.
func interruptThisGoroutine() (stop func()) {
	runtime.LockOSThread()
	thread := unix.Gettid()
	var stopped atomic.Bool
	var signalling sync.WaitGroup
	signalling.Go(func() {
		for !stopped.Load() {
			_ = unix.Tgkill(os.Getpid(), thread, unix.SIGURG)
			time.Sleep(time.Millisecond)
		}
	})
	return func() {
		stopped.Store(true)
		signalling.Wait()
		runtime.UnlockOSThread()
	}
}

func TestAnInterruptedRequestRunsOnce(t *testing.T) {
	s := startScripted(t)
	_, c := s.open(t)
	s.play(func(*transport.Peer, wire.Request) ([]byte, wire.Errno, bool) {
		time.Sleep(10 * time.Millisecond)
		return words(1), wire.EOK, true
	})
	s.messages.Store(0)
	defer interruptThisGoroutine()()
	for range 10 {
		testutil.Must(0, c.group.Stop(me))
	}
	if got := s.messages.Load(); got != 10 {
		t.Errorf("10 requests ran %d times", got)
	}
}

func TestOnlyItsOwnPulseWakesASleeper(t *testing.T) {
	s := startScripted(t)
	_, c := s.open(t)
	var earlier atomic.Uint32
	var due atomic.Bool
	s.play(func(peer *transport.Peer, m wire.Request) ([]byte, wire.Errno, bool) {
		late, own, idle := wire.Pulse(earlier.Swap(m.Watch.Token)), wire.Pulse(m.Watch.Token), wire.Pulse(0)
		for _, pulse := range [][]byte{late[:], idle[:], own[:16], append(own[:], 0)} {
			peer.Pulse(pulse)
		}
		switch m.Watch.Number {
		case 2:
			time.AfterFunc(50*time.Millisecond, func() { due.Store(true); peer.Pulse(own[:]) })
		case 3: // ahead of the reply, and twice
			peer.Pulse(own[:])
			peer.Pulse(own[:])
		}
		return new(wire.Buffer).NotifyReply(m.Watch.Number == 4), wire.EOK, m.Type == wire.Notify
	})
	for _, sleep := range []struct {
		count   uint64
		timeout time.Duration
	}{{1, time.Millisecond}, {3, time.Hour}, {4, time.Hour}, {2, 1<<63 - 1}} {
		if err := c.Sleep(me, sleep.count, sleep.timeout); err != nil {
			t.Fatal(err)
		}
	}
	if !due.Load() {
		t.Error("a late or malformed pulse woke the sleeper")
	}
	for _, errno := range []wire.Errno{wire.EAGAIN, wire.ENOENT} {
		s.always(nil, errno)
		if err := c.Sleep(me, 1, time.Hour); err != nil {
			t.Errorf("a watch refused with %v: %v", errno, err)
		}
	}
}

func TestASlowServerIsNotSentMoreWatches(t *testing.T) {
	s := startScripted(t)
	_, c := s.open(t)
	s.always(new(wire.Buffer).NotifyReply(false), wire.EOK)
	s.messages.Store(0)
	start := time.Now()
	for range 10 {
		testutil.Must(0, c.Sleep(me, 1, 0))
	}
	if sent := s.messages.Swap(0); sent > 1+int32(time.Since(start)/pulseLost) {
		t.Errorf("%d watches were sent while the first was unanswered", sent)
	}
	for _, w := range c.session.watches.waiters {
		w.since = start.Add(-pulseLost)
	}
	for end := time.Now().Add(time.Minute); s.messages.Load() == 0; time.Sleep(time.Millisecond) {
		testutil.Must(0, c.Sleep(me, 1, 0))
		if time.Now().After(end) {
			t.Fatal("a watch whose pulse was lost is never sent again")
		}
	}
}

func TestOpenSaysWhyItFailed(t *testing.T) {
	open := func(path string) error { return errorOf(New(path).Open(me, new(fatal.Latch))) }
	path := socketPath(t)
	wantError(t, "no socket", open(path), errs.Resource, errs.DeviceNotFound, os.ErrNotExist)
	wantError(t, "StatusOf", errorOf(StatusOf(path)), errs.Resource)
	wantError(t, "SetState", SetState(path, wire.Operational), errs.Resource)
	wantError(t, "a long path", open(strings.Repeat("x", 200)), errs.BadParameter)
	if err := open(path); !strings.Contains(err.Error(), path+"; start one with nvrmgpu serve: no such file") {
		t.Errorf("the error has no remedy: %v", err)
	}
	wantError(t, "a stranger's server", driver{}.unreachable(&transport.UntrustedError{User: 7}), errs.AccessDenied)
	wantError(t, "no memory", driver{}.explain(syscall.ENOMEM), errs.InsufficientMemory)
	if New("").(driver).path != "/run/nvrmgpu.sock" || !New("").Remote() {
		t.Error("the default path has changed, or requests are said to need no deadline")
	}

	listener := testutil.Must(transport.Listen(path, 0o600))
	for errno, want := range map[wire.Errno]error{wire.EACCES: errs.AccessDenied, wire.EAGAIN: errs.Resource, wire.EOK: errs.Resource} {
		var refusing sync.WaitGroup
		refusing.Go(func() {
			peer := testutil.Must(listener.Accept())
			peer.Refuse(errno)
			peer.Close()
		})
		err := open(path)
		if wantError(t, "refused", err, want); errno != wire.EOK {
			wantError(t, "refused", err, errno.Local())
		}
		refusing.Wait()
	}
	wantError(t, "a silent server", errorOf(driver{path, 20 * time.Millisecond, grace}.Open(me, new(fatal.Latch))), errs.Resource, syscall.ETIMEDOUT)
	wantError(t, "a deadline", errorOf(driver{path, time.Hour, time.Millisecond}.Open(within(0), new(fatal.Latch))), errs.Timeout)
	if err := errors.Join(os.Rename(path, path+"x"), listener.Close()); err != nil {
		t.Fatal(err)
	}
	wantError(t, "a stale socket", open(path+"x"), errs.Resource, syscall.ECONNREFUSED)
}

func TestTheFirstServerIsNamedAsTheSideToUpgrade(t *testing.T) {
	s := startScripted(t)
	for ownVersion, want := range map[uint64]string{1: "version 1 of the commands, and this program version 2; upgrade the resource manager", 3: "its own words"} {
		s.play(func(_ *transport.Peer, m wire.Request) ([]byte, wire.Errno, bool) {
			args := wire.NewReader(m.Data)
			refusal := (&wire.Writer{Buffer: new(wire.Buffer)}).Finish(errs.New(errs.NotSupported, "its own words"))
			return refusal, wire.EOK, args.Word() != ownVersion
		})
		err := errorOf(s.Open(me, new(fatal.Latch)))
		if wantError(t, "Open", err, errs.NotSupported); !strings.Contains(err.Error(), want) {
			t.Errorf("a server of version %d gives %v", ownVersion, err)
		}
	}
}

func TestLockdownSendsNothing(t *testing.T) {
	if !tags.Safety {
		t.Skip("only the safety build locks down")
	}
	s := startScripted(t)
	d, c := s.open(t)
	mem := testutil.Must(d.CreateMemory(me, backend.MemorySpec{Size: 1}))
	// Between the steps of one call, too.
	s.play(func(*transport.Peer, wire.Request) ([]byte, wire.Errno, bool) {
		_ = d.session.latch.Trip(errs.New(errs.FatalLogic, "test"))
		return nil, wire.EOK, false
	})
	s.messages.Store(0)
	wantError(t, "CreateMemory", calls(d, c)["CreateMemory"](), errs.Lockdown)
	for name, call := range calls(d, c) {
		wantError(t, name, call(), errs.Lockdown)
	}
	wantError(t, "Open", errorOf(s.Open(me, d.session.latch)), errs.Lockdown)
	wantError(t, "mmap", errorOf(d.session.mapDescriptor(0, 1, true)), errs.Lockdown)
	for _, o := range []closer{mem, c, d, d.session} {
		wantError(t, "Close", o.Close(me), errs.Lockdown)
	}
	for _, err := range []error{mem.Revoke(me, mem.Bytes()), sharing{d}.CloseExport(me, -1), fences{}.Check(me, &group{object: d.object})} {
		wantError(t, "a call with no request", err, errs.Lockdown)
	}
	if mem.Bytes()[0]++; s.messages.Load() != 1 {
		t.Errorf("%d messages followed the lockdown", s.messages.Load()-1)
	}
	s.always(nil, wire.EOK)
}

func TestExposedMemoryStaysReserved(t *testing.T) {
	session := testutil.Must(startScripted(t).Open(me, new(fatal.Latch))).(*session)
	mem := testutil.Must((&device{object: object{session, 1}}).CreateMemory(me, backend.MemorySpec{Size: 1}))
	mem.Expose()
	stale := mem.Bytes()
	if err := mem.Close(me); err != nil {
		t.Fatal(err)
	}
	if err := session.Close(me); err != nil {
		t.Fatal(err)
	}
	fd := sharedPage()
	defer transport.CloseDescriptor(fd)
	wantError(t, "reading closed memory", errorOf(unix.Write(fd, stale)), syscall.EFAULT)
	if err := unix.Msync(stale, unix.MS_ASYNC); err != nil {
		t.Errorf("its addresses are not reserved: %v", err)
	}
	wantError(t, "a call after the session", errorOf(session.ListDevices(me)), errs.Resource)
	wantError(t, "Admit after the session", session.Admit("Call", backend.AllModes), errs.Resource)
}

func TestAFailedUnmapIsFatalInTheSafetyBuild(t *testing.T) {
	d, _ := startScripted(t).open(t)
	mem := testutil.Must(d.CreateMemory(me, backend.MemorySpec{Size: 1})).(*memory)
	mem.bytes = mem.bytes[1:] // no page starts here
	defer func() {
		if value := recover(); (value != nil) != tags.Safety || tags.Safety && fatal.Recovered(value).Kind != errs.FatalOS {
			t.Errorf("recovered %v", value)
		}
	}()
	wantError(t, "Close", mem.Close(me), errs.Resource, syscall.EINVAL)
}

func TestAWriteWithNoSourceNamesNone(t *testing.T) {
	s := startScripted(t)
	d, _ := s.open(t)
	sent := s.record()
	target := &memory{object: object{d.session, 7}}
	testutil.Must(0, errors.Join(target.Write(me, 8, 16, nil), target.Write(me, 8, 16, &memory{object: object{d.session, 9}})))
	if got, want := sent(), []command{{wire.WriteMemory, [4]uint64{7, 8, 16, 0}}, {wire.WriteMemory, [4]uint64{7, 8, 16, 9}}}; !slices.Equal(got, want) {
		t.Errorf("the server got %v, want %v", got, want)
	}
}

func TestASocketIsNotLentAsADMABuf(t *testing.T) {
	d, _ := startScripted(t).open(t)
	fd := testutil.Must(unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0))
	defer transport.CloseDescriptor(fd)
	wantError(t, "Import", errorOf(sharing{d}.Import(me, fd, false)), errs.BadParameter, syscall.EINVAL)
}

func TestLockdownIsReportedEvenOnceTheServerHasGone(t *testing.T) {
	if !tags.Safety {
		t.Skip("only the safety build locks down")
	}
	s := startScripted(t)
	d, c := s.open(t)
	s.always(nil, wire.ESRCH)
	wantError(t, "Stop", c.group.Stop(me), errs.Resource)
	_ = d.session.latch.Trip(errs.New(errs.FatalLogic, "a test"))
	wantError(t, "Stop in lockdown", c.group.Stop(me), errs.Lockdown)
}

func TestOnceTheServerIsStoppingThatIsAllThatACallSays(t *testing.T) {
	s := startScripted(t)
	state := sharedPage()
	defer transport.CloseDescriptor(state)
	s.play(func(peer *transport.Peer, m wire.Request) ([]byte, wire.Errno, bool) {
		if m.Command != wire.Hello {
			return nil, wire.EOK, false
		}
		handle, _ := peer.CreateHandle(testutil.Must(unix.Dup(state)))
		return words(0, uint64(handle)), wire.EOK, true
	})
	_, c := s.open(t)
	s.play(func(*transport.Peer, wire.Request) ([]byte, wire.Errno, bool) {
		testutil.Must(unix.Pwrite(state, []byte{1}, wire.StoppingOffset))
		return (&wire.Writer{Buffer: new(wire.Buffer)}).Finish(errs.New(errs.GPUFault, "an effect of it")), wire.EOK, true
	})
	wantError(t, "Stop", c.group.Stop(me), errs.Resource, syscall.ESRCH)
}

func TestARingThatTheKernelHadNoRoomForIsRefused(t *testing.T) {
	s := startScripted(t)
	_, c := s.open(t)
	s.always(words(wire.Flag(false)), wire.EOK)
	eventually(t, func() string { // A busy machine can make any Ring late, or keep it from being sent.
		c.session.backlog.workers.Wait()
		before := s.messages.Load()
		if got := testutil.Must(c.Ring(me, 1)); got != backend.Refused || s.messages.Load() == before {
			return fmt.Sprint("the submission is ", got)
		}
		return ""
	})
}
