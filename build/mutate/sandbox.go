package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	watchInterval = 100 * time.Millisecond
	maxOutput     = 64 << 10
)

// usage is what a process and its children have taken, or may take.
type usage struct {
	CPU time.Duration
	// Asleep is the wall time, by samples, in which no thread ran or waited for a
	// core. So a busy machine does not make a slow test look like a hang.
	Asleep time.Duration
	Bytes  int64 // resident
}

// An ending is how a job ended.
type ending string

const (
	passed    ending = "passed"
	failed    ending = "failed"
	looped    ending = "ran out of CPU time"
	hung      ending = "hung"
	overgrown ending = "ran out of memory"
)

type job struct {
	args, env []string
	dir       string
	limits    usage
	// shared holds files that the job may change in place, by the variable that is to name each.
	shared map[string][]byte
}

type result struct {
	ending ending
	used   usage
	output string
}

// A sandbox runs programs that may do anything. Each has a process group and a
// temporary directory of its own, and can write, create or remove no other file.
type sandbox struct {
	cores chan struct{} // holds a token for each job that is awake
}

func newSandbox(cores int) *sandbox { return &sandbox{cores: make(chan struct{}, cores)} }

// run returns an error only if the job could not be tried to its end.
func (s *sandbox) run(ctx context.Context, j job) (r result, err error) {
	s.cores <- struct{}{}
	freeCore := sync.OnceFunc(func() { <-s.cores })
	defer freeCore()
	if ctx.Err() != nil {
		return r, context.Cause(ctx)
	}
	scratch, err := os.MkdirTemp("", "mutant")
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	// A test's child may become another user, and must still reach the test's sockets.
	if err := os.Chmod(scratch, 0o711); err != nil {
		return r, err
	}
	log, err := os.Create(filepath.Join(scratch, "output"))
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()

	command := exec.Command(j.args[0], j.args[1:]...)
	command.Dir, command.Stdout, command.Stderr = j.dir, log, log
	command.Env = append([]string{"TMPDIR=" + scratch, "HOME=" + scratch}, j.env...)
	for variable, data := range j.shared {
		command.Env = append(command.Env, variable+"="+filepath.Join(scratch, variable))
		if err := writeFile(filepath.Join(scratch, variable), data); err != nil {
			return r, err
		}
	}
	if r, err = watch(ctx, command, scratch, j.limits, freeCore); err != nil {
		return r, err
	}
	for variable := range j.shared {
		if j.shared[variable], err = os.ReadFile(filepath.Join(scratch, variable)); err != nil {
			return r, err
		}
	}
	text, err := io.ReadAll(io.NewSectionReader(log, 0, maxOutput))
	r.output = string(text)
	return r, err
}

// watch runs the command until it ends or passes a limit. It calls asleep once the command is seen to sleep.
func watch(ctx context.Context, command *exec.Cmd, scratch string, limits usage, asleep func()) (r result, err error) {
	exited, err := startConfined(command, scratch)
	if err != nil {
		return r, err
	}
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for running := true; running && r.ending == "" && err == nil; {
		select {
		case <-exited:
			running = false
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-ticker.C:
			cpu, bytes, awake := inspect(command.Process.Pid)
			r.used.CPU, r.used.Bytes = cpu, max(r.used.Bytes, bytes)
			if !awake {
				r.used.Asleep += watchInterval
			}
			switch {
			case r.used.CPU > limits.CPU:
				r.ending = looped
			case r.used.Bytes > limits.Bytes:
				r.ending = overgrown
			case r.used.Asleep > limits.Asleep:
				r.ending = hung
			case r.used.Asleep > watchInterval:
				asleep()
			}
		}
	}
	_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // The group is empty if all went well.
	<-exited
	state := command.ProcessState
	r.used.CPU = state.UserTime() + state.SystemTime()
	if r.ending == "" {
		r.ending = failed
		if state.Success() {
			r.ending = passed
		}
	}
	return r, err
}

var errNoLandlock = errors.New("mutants run only where Landlock can confine them, which takes Linux 6.2 or later")
