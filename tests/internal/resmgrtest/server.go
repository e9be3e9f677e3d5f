// Package resmgrtest starts a resource manager on a simulated board of its own
// for a test: in the test's process, or as a process that can be killed. It
// touches a temporary directory and the processes that it starts.
package resmgrtest

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/qnx"
	"github.com/nvrm-go/nvrm/internal/qnx/server"
	"github.com/nvrm-go/nvrm/internal/qnx/wire"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// Options describe a resource manager. Nil means the defaults.
type Options struct {
	Board           sim.Attr
	Access, Control server.Grant
	// Quotas have the server's defaults, except that memory is limited only by the board.
	Quotas server.Quotas
}

func (o *Options) serve(path string, backend nvrmgpu.Backend) (*server.Server, error) {
	config := server.Config{
		Path: path, Driver: core.Backend(backend).Domain().Driver(), Simulated: true,
		Access: o.Access, Control: o.Control, Quotas: o.Quotas,
	}
	if config.Quotas.MemoryBytes == 0 {
		config.Quotas.MemoryBytes = math.MaxInt64
	}
	return server.Start(config)
}

// Socket is the path of a resource manager. No two tests get the same one, so
// each has its own lockdown and mode too.
type Socket struct{ Path string }

// newSocket skips the test where there can be no resource manager.
func newSocket(t testing.TB) Socket {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the resource manager needs Linux")
	}
	dir, err := os.MkdirTemp("", "resmgr") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return Socket{filepath.Join(dir, "gpu")}
}

// Backend returns the way to the resource manager.
func (s Socket) Backend() nvrmgpu.Backend { return nvrmgpu.ResourceManager(s.Path) }

// SetState advances the DVMS state to the one named, such as "operational".
func (s Socket) SetState(t testing.TB, name string) {
	t.Helper()
	state, err := wire.ParseState(name)
	if err == nil {
		err = qnx.SetState(s.Path, state)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Server is a resource manager in the test's own process.
type Server struct {
	Socket
	// Board takes faults and readings. It never learns the names of clients'
	// kernels, so Fault.Kernel fits nothing. Its own Backend bypasses the server.
	Board *sim.Board
	// Stop shuts the server down, as SIGTERM would. The end of the test does too.
	Stop func()
	// Commands returns how many commands clients have sent.
	Commands func() uint64
}

// Start starts a Server on a board from [sim.ForTest], whose findings fail the
// test. The server frees what its clients leave, so their leaks are not found:
// look at Board.Usage before closing the Lib.
func Start(t testing.TB, options *Options) *Server {
	t.Helper()
	return StartOn(t, sim.ForTest(t, new(core.Defaults(options).Board)), options)
}

// StartOn is Start on the caller's board, which has to outlive the Server.
// Options.Board is ignored.
func StartOn(t testing.TB, board *sim.Board, options *Options) *Server {
	t.Helper()
	return StartOver(t, board, board.Backend(), options)
}

// StartOver is StartOn for a caller that has its own way to the board.
func StartOver(t testing.TB, board *sim.Board, backend nvrmgpu.Backend, options *Options) *Server {
	t.Helper()
	o := core.Defaults(options)
	s := &Server{Socket: newSocket(t), Board: board}
	running, err := o.serve(s.Path, backend)
	if err != nil {
		t.Fatal(err)
	}
	s.Commands = running.Commands
	s.Stop = sync.OnceFunc(func() {
		if err := running.Close(); err != nil {
			t.Errorf("stopping the resource manager: %v", err)
		}
	})
	t.Cleanup(s.Stop)
	return s
}
