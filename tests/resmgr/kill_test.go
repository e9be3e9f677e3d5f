//go:build linux

package resmgr

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
	"github.com/nvrm-go/nvrm/tests/internal/resmgrtest"
)

var (
	rounds = flag.Int("rounds", 10, "how many processes TestKillClients and TestKillServers each kill")
	seed   = flag.Uint64("seed", 1, "the seed of the moments at which they do")
)

// churn lives whole lives until it is killed.
func churn(args []string) error {
	exitWithInput()
	fmt.Println("started")
	for {
		if err := wholeLife(args[0]); err != nil {
			return err
		}
	}
}

// randomMoments returns a function that sleeps for up to two lives of a job.
func randomMoments(t *testing.T, path string) (pause func()) {
	start := time.Now()
	for range 4 {
		check(t, wholeLife(path))
	}
	span, random := time.Since(start)/2, rand.New(rand.NewPCG(*seed, 0))
	return func() { time.Sleep(time.Duration(random.Int64N(int64(span)))) }
}

func TestKillClients(t *testing.T) {
	server := resmgrtest.StartProcess(t, nil)
	empty := server.Usage()
	pause := randomMoments(t, server.Path)
	survivor := must(openJob(server.Path))
	occupied := server.Usage().Board
	for range *rounds {
		victim := resmgrtest.Spawn(t, "churn", nil, server.Path)
		victim.Hear()
		running := make(chan error)
		go func() { running <- survivor.run() }()
		pause()
		victim.Kill()
		check(t, <-running, survivor.run())
		eventually(t, func() error {
			now := server.Usage().Board
			now.Descriptors = occupied.Descriptors // the survivor's last fence may count
			return differs(now, occupied)
		})
	}
	check(t, survivor.close())
	eventually(t, func() error {
		now := server.Usage()
		// The server keeps as many watchers as were ever busy at once.
		if now.Goroutines <= empty.Goroutines+16 {
			now.Goroutines = empty.Goroutines
		}
		return differs(now, empty)
	})
}

// holdings are what this process has of the kinds that a session takes.
type holdings struct{ descriptors, sharedMappings, goroutines int }

func held() holdings {
	return holdings{
		testutil.OpenDescriptors(), strings.Count(string(must(os.ReadFile("/proc/self/maps"))), "/memfd:"), runtime.NumGoroutine(),
	}
}

func TestKillServers(t *testing.T) {
	server := resmgrtest.StartProcess(t, nil)
	pause := randomMoments(t, server.Path)
	before := held()
	for range *rounds {
		ended := make(chan error)
		for range 2 {
			go func() {
				var err error
				for err == nil {
					err = wholeLife(server.Path)
				}
				ended <- err
			}()
		}
		pause()
		server.Kill()
		want(t, <-ended, nvrmgpu.ErrResource)
		want(t, <-ended, nvrmgpu.ErrResource)
		server.Restart(t) // over the stale socket
		check(t, wholeLife(server.Path))
		eventually(t, func() error {
			now := held()
			now.goroutines = max(now.goroutines, before.goroutines)
			return differs(now, before)
		})
	}
}

func TestTheServersEndReachesEveryWaiter(t *testing.T) {
	server := resmgrtest.Start(t, nil)
	j, idle := must(openJob(server.Path)), must(openJob(server.Path))
	hang := server.Board.Inject(sim.Fault{Kind: sim.Hang, After: 1})
	check(t, j.enqueue())
	waits := []func(context.Context) error{j.first.Synchronize, j.added.Synchronize, j.gpu.Synchronize}
	ended := make(chan error)
	for _, wait := range waits {
		go func() { ended <- wait(t.Context()) }()
	}
	eventually(t, func() error { return differs(hang.Fired(), true) })
	server.Stop()
	for range waits {
		want(t, <-ended, nvrmgpu.ErrResource, server.Path, "has gone")
	}
	// Even a call that sends nothing, on a connection that was doing nothing.
	eventually(t, func() error { return differs(errors.Is(errorOf(idle.sum.Info()), nvrmgpu.ErrResource), true) })
	for _, j := range []*job{j, idle} {
		want(t, j.close(), nvrmgpu.ErrResource)
		want(t, j.close(), nvrmgpu.ErrInvalidHandle)
	}
	want(t, errorOf(compute.Open(server.Backend(), nil)), nvrmgpu.ErrResource)
}

func TestAWaitEndsWithItsContextWhileTheServerIsStopped(t *testing.T) {
	if safety.Enabled {
		t.Skip("a host function keeps the stream busy")
	}
	server := resmgrtest.StartProcess(t, nil)
	j := must(openJob(server.Path))
	release := make(chan struct{})
	check(t, j.first.RunHost(func() { <-release }))
	server.Signal(syscall.SIGSTOP)
	for range 3 { // a wait that outlasted the server's 30 s would give ErrResource
		ctx, cancel := context.WithTimeout(t.Context(), 600*time.Millisecond) // together longer than a watch that was armed in time lasts
		if err := j.first.Synchronize(ctx); !errors.Is(err, nvrmgpu.ErrTimeout) {
			t.Errorf("got %v, want a timeout", err)
		}
		cancel()
	}
	server.Signal(syscall.SIGCONT)
	close(release)
	check(t, j.run(), j.close())
}

// stuck queues a job and waits for it.
func stuck(args []string) error {
	exitWithInput()
	j := must(openJob(args[0]))
	return cmp.Or(j.enqueue(), j.gpu.Synchronize(context.Background()), errors.New("the job did not hang"))
}

func TestAClientThatHangsTheGPU(t *testing.T) {
	server := resmgrtest.Start(t, nil)
	hang := server.Board.Inject(sim.Fault{Kind: sim.Hang, After: 1})
	victim := resmgrtest.Spawn(t, "stuck", nil, server.Path)
	eventually(t, func() error { return differs(hang.Fired(), true) })
	check(t, wholeLife(server.Path))
	server.SetState(t, "operational") // where a client may close nothing
	victim.Kill()
	eventually(t, func() error {
		return differs(server.Board.Usage().Held(), sim.Usage{})
	})
}
