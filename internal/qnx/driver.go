// Package qnx is the backend that reaches a GPU through a resource manager, in
// QNX's message format. It touches one connection for each session, and the
// memory that the resource manager shares with it. It opens no device.
//
// Package wire is the format, package transport carries it, and package server
// is the other side, which a client does not link.
//
// Every object here is an id that the server has given out, and nearly every method
// is one request (request.go). The calling goroutine sends it and waits for the
// reply, until its deadline.
//
// A request that has been sent cannot be taken back. If its caller gives up, the
// request is late: a goroutine waits for the reply in the caller's place, and undoes
// what nobody will now use. A release, such as a Close, that could not even be sent
// is kept and sent later. Both kinds are the session's backlog (backlog.go), which
// is empty while the server answers in time. Requests that must not overtake an
// entry of the backlog wait for it.
//
// Sleeping is different, because it may last long: the client arms a watch, and the
// server sends a pulse when there is something to see (watch.go).
package qnx

import (
	"cmp"
	"errors"
	"io/fs"
	"syscall"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/qnx/transport"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
)

// DefaultPath is where the resource manager listens unless it is told otherwise.
const DefaultPath = "/run/nvrmgpu.sock"

// maxSilence is how long a resource manager may take over one request before it is
// given up for dead. No request waits for the GPU.
const maxSilence = 30 * time.Second

// grace is how long a server that has been answering may take over a request, even
// past the caller's deadline. It lets the clean-up after a timeout run.
const grace = 250 * time.Millisecond

// New returns the driver for the resource manager at path, or at DefaultPath
// if path is empty. It touches nothing until Open.
func New(path string) backend.Driver { return newDriver(path) }

type driver struct {
	path       string
	maxSilence time.Duration
	grace      time.Duration
}

func newDriver(path string) driver { return driver{cmp.Or(path, DefaultPath), maxSilence, grace} }

func (driver) Remote() bool { return true }

func (d driver) Open(caller backend.Caller, latch *fatal.Latch) (backend.Session, error) {
	s, err := d.connect(caller, latch)
	if err != nil {
		return nil, err
	}
	if err := s.do(caller, terms{}, wire.OpenSession); err != nil {
		return nil, cmp.Or(err, s.Close(caller))
	}
	return s, nil
}

// Status is what a resource manager tells anyone who may connect.
type Status struct {
	State     wire.State
	Simulated bool // it serves a simulated board
}

// StatusOf asks the resource manager at path, in any state.
func StatusOf(path string) (Status, error) {
	var caller backend.Caller
	s, err := newDriver(path).connect(caller, new(fatal.Latch))
	if err != nil {
		return Status{}, err
	}
	status := Status{s.state(), s.simulated}
	return status, s.Close(caller)
}

// SetState advances the DVMS state of the resource manager at path.
func SetState(path string, state wire.State) error {
	var caller backend.Caller
	s, err := newDriver(path).connect(caller, new(fatal.Latch))
	if err != nil {
		return err
	}
	return cmp.Or(s.do(caller, terms{}, wire.SetState, uint64(state)), s.Close(caller))
}

// connect returns a session that can only ask about the state.
func (d driver) connect(caller backend.Caller, latch *fatal.Latch) (*session, error) {
	if err := latch.Err(); err != nil {
		return nil, err
	}
	if len(d.path) > transport.MaxPath {
		return nil, errs.Bad("the resource manager's path has %d bytes; the limit is %d", len(d.path), transport.MaxPath)
	}
	s := &session{driver: d, latch: latch, pulsesEnded: make(chan struct{})}
	for range backend.ReadyCallers {
		s.watches.add()
	}
	conn, err := transport.Open(d.path, new(wire.Buffer).Connect(), d.maxSilence, s.limit(caller))
	if err != nil {
		return nil, d.unreachable(err)
	}
	s.conn = conn
	go s.receivePulses()
	if err := s.greet(caller); err != nil {
		s.hangUp()
		return nil, err
	}
	return s, nil
}

// greet agrees on the version, and maps the state page.
func (s *session) greet(caller backend.Caller) error {
	var results [2]uint64
	err := s.fetch(caller, terms{}, results[:], wire.Hello, wire.Version)
	// A later server says which side to upgrade. The first one does not, but it is
	// the only one that accepts its own version.
	const firstVersion = 1
	if errors.Is(err, errs.NotSupported) && s.do(caller, terms{}, wire.Hello, firstVersion) == nil {
		return errs.New(errs.NotSupported,
			"the resource manager at %s speaks version %d of the commands, and this program version %d; "+
				"upgrade the resource manager (nvrmgpu serve) and restart it", s.path, firstVersion, wire.Version)
	}
	if err != nil {
		return err
	}
	s.simulated = results[0] != 0
	s.statePage, err = s.mapHandle(caller, results[1], wire.StatePageBytes, true)
	return err
}

// unreachable explains why a connection could not be made.
func (d driver) unreachable(cause error) error {
	if untrusted, ok := cause.(*transport.UntrustedError); ok {
		return errs.Wrap(errs.AccessDenied, cause,
			"the resource manager at %s is run by user %d; "+
				"run it as root or as this program's user, or put its socket in a directory that user %[2]d owns, "+
				"that neither group nor others can write, and that no other user's link leads to", d.path, untrusted.User)
	}
	switch {
	case errors.Is(cause, fs.ErrPermission):
		return errs.Wrap(errs.AccessDenied, local(cause),
			"the resource manager at %s admits only its owner and those named by --allow-user or --allow-group", d.path)
	case cause == syscall.ENOENT:
		return errs.Wrap(errs.Resource, absent{}, "no resource manager at %s; start one with nvrmgpu serve", d.path)
	case cause == syscall.ECONNREFUSED:
		return errs.Wrap(errs.Resource, cause,
			"no resource manager is listening at %s; start one with nvrmgpu serve", d.path)
	case cause == wire.EAGAIN:
		return errs.Wrap(errs.Resource, local(cause),
			"the resource manager at %s has reached its limit of connections", d.path)
	}
	return d.explain(cause)
}

// absent is the cause when nothing is registered at the path. That is this
// backend's way of having no GPU, so it matches errs.DeviceNotFound too.
type absent struct{}

func (absent) Error() string   { return syscall.ENOENT.Error() }
func (absent) Unwrap() []error { return []error{syscall.ENOENT, errs.DeviceNotFound} }

// explain turns an error from the transport into one of the library's.
func (d driver) explain(cause error) error {
	switch cause {
	case wire.ESRCH, wire.EBADF:
		return errs.Wrap(errs.Resource, local(cause),
			"the resource manager at %s has gone; close everything and open again", d.path)
	case errUnsent, errLate:
		return errs.New(errs.Timeout, "the resource manager at %s has not answered by the deadline", d.path)
	case syscall.ETIMEDOUT:
		return errs.Wrap(errs.Resource, cause, "the resource manager at %s gave no answer in %v", d.path, d.maxSilence)
	case syscall.ENOMEM, wire.ENOMEM:
		return errs.Wrap(errs.InsufficientMemory, local(cause),
			"no memory for an exchange with the resource manager at %s", d.path)
	}
	return errs.Wrap(errs.Resource, local(cause), "the exchange with the resource manager at %s failed", d.path)
}

// local keeps QNX's numbers away from applications.
func local(cause error) error {
	if errno, ok := cause.(wire.Errno); ok {
		return errno.Local()
	}
	return cause
}
