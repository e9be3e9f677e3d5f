//go:build linux

package transport

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/qnx/wire"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

// interrupt runs wait, and signals its thread once that sleeps in a system call. When
// the thread has gone back to sleep there, it calls end.
func interrupt(t *testing.T, systemCall int, wait, end func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := unix.Gettid()
	shows := func(file, text string) bool {
		content, _ := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/%s", thread, file))
		return strings.Contains("\n"+string(content), "\n"+text)
	}
	// An emulator shows its host's calls or none, so there the test goes on after a while.
	until := func(file, text string) {
		for attempt := 0; attempt < 2000 && !shows(file, text); attempt++ {
			time.Sleep(time.Millisecond)
		}
	}
	var signalling sync.WaitGroup
	defer signalling.Wait()
	signalling.Go(func() {
		defer end()
		until("syscall", fmt.Sprint(systemCall, " "))
		if err := unix.Tgkill(os.Getpid(), thread, unix.SIGURG); err != nil {
			t.Error(err)
		}
		until("status", "SigPnd:\t0000000000000000")
	})
	wait()
}

// pair returns two connected sockets. The first has a timeout, so that a signal interrupts its
// reads, as it would under a handler that a C library had installed without SA_RESTART.
func pair(t *testing.T) (ours, theirs *socket) {
	fds := testutil.Must(newSocketPair())
	ours, theirs = &socket{fd: fds[0]}, &socket{fd: fds[1]}
	t.Cleanup(func() { closeAll([]int{ours.fd, theirs.fd}) })
	testutil.Must(0, unix.SetsockoptTimeval(ours.fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 60}))
	return ours, theirs
}

func TestASignalEndsNoWaitForAFrameOrAPulse(t *testing.T) {
	ours, theirs := pair(t)
	send := func() { testutil.Must(0, theirs.send(7, nil)) }
	interrupt(t, unix.SYS_RECVMSG, func() {
		if got, err := ours.receive(0); err != nil || got.head != 7 {
			t.Errorf("got %+v, %v", got, err)
		}
	}, send)
	interrupt(t, unix.SYS_READ, func() {
		if size, ok := (&Conn{pulses: ours.fd}).ReceivePulse(make([]byte, 8)); !ok || size != headBytes {
			t.Errorf("got a pulse of %d bytes, %v", size, ok)
		}
	}, send)
}

func TestASignalEndsNoWaitInTheServersQueue(t *testing.T) {
	path, later := socketPath(t), time.Now().Add(time.Minute)
	listener, first, second := testutil.Must(newSocket()), testutil.Must(newSocket()), testutil.Must(newSocket())
	defer closeAll([]int{listener, first, second})
	testutil.Must(0, errors.Join(unix.Bind(listener, address(path)), unix.Listen(listener, 0), dial(first, path, later)))
	interrupt(t, unix.SYS_CONNECT, func() {
		if err := dial(second, path, later); err != nil {
			t.Error(err)
		}
	}, func() { CloseDescriptor(testutil.Must(accept(listener))) })
}

// A peer that goes with a frame unread leaves ECONNRESET behind, for whichever call comes next.
func TestAServerThatDiesWithARequestUnreadHasGone(t *testing.T) {
	abandoned := func() *Conn {
		ours, theirs := pair(t)
		testutil.Must(0, ours.send(askMessage, nil))
		CloseDescriptor(theirs.fd)
		theirs.fd = -1
		c := &Conn{lanes: make(chan *socket, 1)}
		c.lanes <- ours
		return c
	}
	c := abandoned()
	for range 2 {
		if _, err := c.Start(Message(nil), time.Now()); err != wire.ESRCH {
			t.Errorf("a request gives %v", err)
		}
	}
	c = abandoned()
	if _, err := (Exchange{c, <-c.lanes, askMessage, time.Now()}).Finish(nil); err != wire.ESRCH {
		t.Errorf("the wait for a reply gives %v", err)
	}
}

func TestALaneGoesToOneWaiterAndTheIdleTimersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Conn{lanes: make(chan *socket, 1), timers: make(chan *time.Timer, maxIdleTimers)}
		var waiting sync.WaitGroup
		lent := make(chan *socket, maxIdleTimers+1)
		for range cap(lent) {
			waiting.Go(func() {
				if lane := c.borrowLane(time.Now().Add(time.Second)); lane != nil {
					lent <- lane
				}
			})
		}
		synctest.Wait()
		c.lanes <- new(socket)
		if waiting.Wait(); len(lent) != 1 || len(c.timers) != maxIdleTimers {
			t.Errorf("%d waiters got the lane, and %d timers are kept", len(lent), len(c.timers))
		}
	})
}
