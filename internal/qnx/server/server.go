// Package server is the resource manager: it owns the GPU through a backend,
// holds the DVMS state, and serves clients that it does not trust. It touches
// its socket, its backend and its log.
//
// Each connection has its own table of objects, so one client cannot name
// another's. An object counts its references: the client's, those of the
// objects made from it, and those of the requests that are using it. It is
// freed with the last, so no order or overlap of closes reaches the backend.
//
// The same goes for the other rules of package backend: the server keeps them
// whatever a client sends. Memory that a client has mapped, such as a channel's
// Status, can change at any moment, and nothing that is read there is trusted
// further than that client's own quota.
//
// All clients' sessions are opened on one backend.Driver, which is how the failure
// of one client's work reaches another through a fence.
//
// Locks, outermost first. All others are leaves.
//
//	client.serving
//	  group.changing
//	    group.ringing
//	      channel.mu
package server

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/qnx/transport"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
)

// Config describes a resource manager.
type Config struct {
	Path   string
	Driver backend.Driver
	// Simulated is passed on to clients that ask. It changes nothing else.
	Simulated bool
	// Access says who may use the GPU, and Control who may change the state.
	// Root and the server's own user may always do both.
	Access, Control Grant
	Quotas          Quotas
	Log             *slog.Logger // nil logs nothing
}

// Grant names users and groups by number.
type Grant struct{ Users, Groups []uint32 }

func (g Grant) covers(who transport.Credentials) bool {
	return who.User == 0 || who.User == uint32(os.Geteuid()) || slices.Contains(g.Users, who.User) ||
		slices.ContainsFunc(who.Groups, func(group uint32) bool { return slices.Contains(g.Groups, group) })
}

const (
	// connectTimeout is how long a connection may stay silent before its first message.
	connectTimeout = 10 * time.Second
	// acceptPause spaces the retries when there is no descriptor for a new client.
	acceptPause = 50 * time.Millisecond
)

// ourselves is the caller of every call that the server makes of its backend. It
// needs no deadline, and none of the server's own locks has a rank.
var ourselves backend.Caller

// Server is a running resource manager.
type Server struct {
	config    Config
	listener  *transport.Listener
	stateFile int
	statePage []byte // holds the state; clients map it read-only
	watchers  watchers
	accepting sync.WaitGroup
	serving   sync.WaitGroup

	allocations meter
	commands    atomic.Uint64

	mu       sync.Mutex
	clients  map[*client]struct{}
	accounts map[accountKey]*account
}

// Commands returns how many commands clients have sent. Watches and descriptors are not commands.
func (s *Server) Commands() uint64 { return s.commands.Load() }

// Start starts a resource manager in the state init-done. Clients can connect
// as soon as it returns.
func Start(config Config) (*Server, error) {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	if err := config.Quotas.complete(); err != nil {
		return nil, err
	}
	s := &Server{config: config, clients: map[*client]struct{}{}, accounts: map[accountKey]*account{}}
	s.watchers.jobs = make(chan watch)
	var err error
	s.stateFile, s.statePage, err = transport.NewNoticeboard(wire.StatePageBytes)
	if err != nil {
		return nil, fmt.Errorf("sharing the state, which needs Linux 5.1 or later: %w", err)
	}
	// Permission bits cannot express a grant, so with one the credentials decide alone.
	permissions := fs.FileMode(0o600)
	if len(slices.Concat(config.Access.Users, config.Access.Groups, config.Control.Users, config.Control.Groups)) > 0 {
		permissions = 0o666
	}
	s.listener, err = transport.Listen(config.Path, permissions)
	if err != nil {
		return nil, errors.Join(err, s.freeState())
	}
	config.Log.Info("listening", "socket", config.Path, "state", s.state().String(), "simulated", config.Simulated)
	s.accepting.Go(s.accept)
	return s, nil
}

// Close removes the socket, disconnects every client, stops their work and
// frees what they held. It is the Server's last call.
func (s *Server) Close() error {
	transport.Uint32At(s.statePage, wire.StoppingOffset).Store(1)
	err := s.listener.Close()
	s.accepting.Wait()
	s.mu.Lock()
	for c := range s.clients {
		c.peer.Break()
	}
	s.mu.Unlock()
	s.serving.Wait()
	s.watchers.stop()
	s.config.Log.Info("stopped")
	return errors.Join(err, s.freeState())
}

func (s *Server) freeState() error {
	transport.CloseDescriptor(s.stateFile)
	return transport.Unmap(s.statePage)
}

func (s *Server) accept() {
	for {
		peer, err := s.listener.Accept()
		if errors.Is(err, fs.ErrClosed) {
			return
		} else if err != nil {
			s.config.Log.Error("cannot accept a client", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		c, errno := s.admit(peer)
		if errno != wire.EOK {
			s.config.Log.Warn("client refused", "pid", peer.Process, "uid", peer.User, "reason", errno.Error())
			peer.Refuse(errno)
			peer.Close()
			continue
		}
		s.serving.Go(func() {
			c.run()
			s.forget(c)
		})
	}
}

func (s *Server) admit(peer *transport.Peer) (*client, wire.Errno) {
	if !s.config.Access.covers(peer.Credentials) && !s.config.Control.covers(peer.Credentials) {
		return nil, wire.EACCES
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.accounts[keyOf(peer)]
	if a == nil {
		a = new(account)
	}
	if len(s.clients) >= maxConnections || a.connections >= maxConnectionsOfProcess {
		return nil, wire.EAGAIN
	}
	a.connections++
	s.accounts[keyOf(peer)] = a
	peer.MaxHandles = s.config.Quotas.Pending
	c := &client{
		server: s, peer: peer, account: a, objects: map[uint64]object{},
		log: s.config.Log.With("pid", peer.Process, "uid", peer.User),
	}
	s.clients[c] = struct{}{}
	return c, wire.EOK
}

func (s *Server) forget(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, c)
	c.account.connections--
	if c.account.connections == 0 {
		delete(s.accounts, keyOf(c.peer))
	}
}

func (s *Server) state() wire.State {
	return wire.State(transport.Uint32At(s.statePage, wire.StateOffset).Load())
}

// advance returns the state that it left. Naming the present state changes nothing.
func (s *Server) advance(to wire.State) (wire.State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	from := s.state()
	if to < from {
		return from, errs.New(errs.InvalidDVMSState,
			"cannot go back from state %s to %s; restart the resource manager", from, to)
	}
	transport.Uint32At(s.statePage, wire.StateOffset).Store(uint32(to))
	return from, nil
}
