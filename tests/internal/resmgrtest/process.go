package resmgrtest

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

const (
	roleVariable = "RESMGRTEST_ROLE"
	serverRole   = "resource manager"
)

// A Role is the body of a child process. It talks to the test through its
// standard input and output, and should end when its input does.
type Role func(args []string) error

var mainCalled bool

// Main must be the first call of TestMain in a package that starts processes.
// In a child it plays the child's role and exits. The roles may be nil.
func Main(roles map[string]Role) {
	mainCalled = true
	name := os.Getenv(roleVariable)
	if name == "" {
		return
	}
	role := roles[name]
	if name == serverRole {
		role = serve
	}
	if err := role(os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Child is the test's program, run again in a role. One goroutine uses it at a time.
type Child struct {
	t       testing.TB
	command *exec.Cmd
	input   io.WriteCloser
	output  *bufio.Scanner
	errors  strings.Builder
}

// Spawn starts a Child, which is killed when the test ends. adjust may be nil.
func Spawn(t testing.TB, role string, adjust func(*exec.Cmd), args ...string) *Child {
	t.Helper()
	program, err := os.Executable()
	if err != nil || !mainCalled {
		t.Fatalf("cannot start a child; does TestMain call resmgrtest.Main? %v", err)
	}
	c := &Child{t: t, command: exec.Command(program, args...)}
	// Under -race a process would otherwise take a second to exit.
	c.command.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	c.command.Stderr = &c.errors
	if adjust != nil {
		adjust(c.command)
	}
	input, inputErr := c.command.StdinPipe()
	output, outputErr := c.command.StdoutPipe()
	if err = errors.Join(inputErr, outputErr, c.command.Start()); errors.Is(err, syscall.ENOEXEC) {
		t.Skip("this program cannot start itself, as under an emulator")
	} else if err != nil {
		t.Fatal(err)
	}
	c.input, c.output = input, bufio.NewScanner(output)
	t.Cleanup(c.Kill)
	return c
}

// Say sends the child a line.
func (c *Child) Say(line string) { _, _ = fmt.Fprintln(c.input, line) } // Hear reports a dead child

// Hear returns the child's next line.
func (c *Child) Hear() string {
	c.t.Helper()
	if !c.output.Scan() {
		c.Wait()
		c.t.Fatal("the child ended with nothing more to say")
	}
	return c.output.Text()
}

// Signal sends the child a signal.
func (c *Child) Signal(signal os.Signal) { _ = c.command.Process.Signal(signal) }

// Wait ends the child's input, and fails the test unless it then exits with status 0.
func (c *Child) Wait() {
	c.t.Helper()
	_ = c.input.Close()
	if err := c.command.Wait(); err != nil {
		c.t.Fatalf("the child: %v\n%s", err, &c.errors)
	}
}

// Kill ends the child with SIGKILL, and fails the test if it had failed by itself.
func (c *Child) Kill() {
	c.t.Helper()
	if c.command.ProcessState != nil {
		return
	}
	c.Signal(os.Kill)
	_ = c.command.Wait()
	if c.command.ProcessState.ExitCode() > 0 {
		c.t.Errorf("the child had failed:\n%s", &c.errors)
	}
}

// Process is a resource manager in a process of its own.
type Process struct {
	Socket
	*Child
	options []byte
}

// StartProcess starts a Process. When the test ends it is shut down, unless it
// was killed, and its board's findings fail the test.
func StartProcess(t testing.TB, options *Options) *Process {
	t.Helper()
	p := &Process{Socket: newSocket(t)}
	var err error
	if p.options, err = json.Marshal(core.Defaults(options)); err != nil {
		t.Fatal(err)
	}
	p.Restart(t)
	return p
}

// Restart starts a new server with a new board at the same path, after Kill.
func (p *Process) Restart(t testing.TB) {
	t.Helper()
	child := Spawn(t, serverRole, nil, p.Path, string(p.options))
	child.Hear()
	t.Cleanup(func() {
		if child.command.ProcessState == nil {
			child.Wait()
		}
	})
	p.Child = child
}

// Usage is what a Process holds.
type Usage struct {
	Board                   sim.Usage // without its running totals
	Descriptors, Goroutines int
}

// Usage asks the process.
func (p *Process) Usage() (u Usage) {
	p.t.Helper()
	p.Say("usage")
	if err := json.Unmarshal([]byte(p.Hear()), &u); err != nil {
		p.t.Fatal(err)
	}
	return u
}

// serve answers each line of input with its Usage, and shuts down at the end.
func serve(args []string) error {
	var o Options
	if err := json.Unmarshal([]byte(args[1]), &o); err != nil {
		return err
	}
	board, err := sim.New(&o.Board)
	if err != nil {
		return err
	}
	running, err := o.serve(args[0], board.Backend())
	if err != nil {
		return err
	}
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); err == nil && lines.Scan(); {
		u := Usage{board.Usage().Held(), testutil.OpenDescriptors(), runtime.NumGoroutine()}
		err = json.NewEncoder(os.Stdout).Encode(u)
	}
	return errors.Join(err, running.Close(), board.Close())
}
