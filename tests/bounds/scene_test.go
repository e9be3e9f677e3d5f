//go:build linux && !nosim

package bounds

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/linux"
	"github.com/nvrm-go/nvrm/internal/linux/nvgpu"
	"github.com/nvrm-go/nvrm/internal/linux/openrm"
	"github.com/nvrm-go/nvrm/internal/queue"
	"github.com/nvrm-go/nvrm/internal/sim/rig"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/selftest"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
	"github.com/nvrm-go/nvrm/tests/bind"
	"github.com/nvrm-go/nvrm/tests/internal/calls"
	"github.com/nvrm-go/nvrm/tests/internal/resmgrtest"
)

func must[T any](value T, err error) T { return testutil.Must(value, err) }

func check(errs ...error) { must(0, errors.Join(errs...)) }

// scene is a board with a meter, and the objects that have been made on it.
type scene struct {
	*calls.Fixture
	scope  *calls.Scope
	board  *sim.Board
	meter  *meter
	server *resmgrtest.Server // nil if the library makes the system calls itself
}

func newScene(t *testing.T, w way) *scene {
	w.attr.Checks = sim.ChecksOff
	s := &scene{scope: &calls.Scope{TB: t}, board: must(sim.New(&w.attr))}
	s.scope.Cleanup(func() { check(s.board.Close()) })
	s.meter = &meter{System: (*rig.Board)(s.board).System()}
	b := nvrmgpu.Backend(core.BackendOf(core.NewDomain(linux.New(s.meter, nvgpu.New(), openrm.New(openrm.Options{})), nil)))
	if w.managed {
		s.server = resmgrtest.StartOver(s.scope, s.board, b, nil)
		b = s.server.Backend()
	}
	s.Fixture = calls.NewFixture(t, &calls.Env{Backend: b, Board: s.board, Device: nvrmgpu.DefaultDevice})
	s.scope.Cleanup(func() { check(s.Close()) })
	return s
}

// make is a constructor of the call table.
func (s *scene) make(id string) any {
	c := calls.Named(id)
	made := must(c.Invoke(s.Env, s.Handles(c)...))
	s.Keep(c, made)
	return made
}

func keep[T any](s *scene, handle T) T {
	s.Keep(calls.Named("compute.Open"), handle)
	return handle
}

// hold keeps the GPU still until the library first sleeps.
func (s *scene) hold() (release func()) {
	release = s.board.Hold()
	s.meter.onSleep.Store(&release)
	s.scope.Cleanup(release)
	return release
}

func (s *scene) descriptor(fd int) int {
	s.scope.Cleanup(func() { check(syscall.Close(fd)) })
	return fd
}

func fill(b *compute.Buffer) *compute.Fill {
	return &compute.Fill{Dst: compute.Region{Buffer: b}, WidthBytes: 4, Value: 1}
}

// cameraFence returns a fence that is a syncpoint, if the board has those.
func (s *scene) cameraFence() (fd int, signal func()) {
	fd, signal, err := s.board.CreateFence()
	check(err)
	s.scope.Cleanup(signal)
	return s.descriptor(fd), signal
}

const idle = "with nothing queued"

// states are those in which every call is made. Each may replace some of the call's handles.
var states = map[string]func(s *scene) (replacements []any){
	idle: func(*scene) []any { return nil },

	"with full queues": func(s *scene) []any {
		gpu, stream, event := calls.Get[*compute.Context](s.Fixture), calls.Get[*compute.Stream](s.Fixture), calls.Get[*compute.Event](s.Fixture)
		buffer, channel := calls.Get[*compute.Buffer](s.Fixture), calls.Get[*nvrmgpu.Channel](s.Fixture)
		finished := keep(s, must(gpu.CreateEvent(nil)))
		check(stream.Record(finished))
		awaitUnseen(stream)
		s.hold()
		var fence nvrmgpu.Fence
		for range 4 {
			fence = must(channel.Submit(nil))
		}
		check(stream.Fill(fill(buffer)), stream.Fill(fill(buffer)), stream.Fill(fill(buffer)), stream.Record(event))
		return []any{fence, since{finished}}
	},

	// This has one of each thing that costs system calls.
	"after a camera's frame": func(s *scene) []any {
		gpu, stream, event := calls.Get[*compute.Context](s.Fixture), calls.Get[*compute.Stream](s.Fixture), calls.Get[*compute.Event](s.Fixture)
		frame, cached := s.make("compute.Context.ImportBuffer").(*compute.Buffer), keep(s, must(gpu.CreateBuffer(4, &compute.BufferAttr{GPUCached: true})))
		must(frame.Bytes())
		fd, signal := s.cameraFence()
		check(stream.WaitFence(fd), stream.Record(event), stream.Fill(fill(cached)))
		imported := s.make("nvrmgpu.Device.ImportMemory")
		signal()
		awaitUnseen(stream)
		return []any{frame, imported}
	},
}

// since is the event for Event.Since, which needs one that has finished.
type since struct{ *compute.Event }

// awaitUnseen waits for a stream with no call, so that the next call is the first to learn that it is idle.
func awaitUnseen(stream *compute.Stream) {
	q := (*queue.Queue)(reflect.ValueOf(stream).Elem().FieldByName("object").Elem().FieldByName("queue").Addr().UnsafePointer())
	for !q.Tail().Over() {
		time.Sleep(50 * time.Microsecond)
	}
}

// trial is one way to make a call. prepare runs in Init.
type trial struct {
	id, how string
	prepare func(*scene) (call func() error)
	// keeps says that the call cannot do without a new descriptor, and crowd that it is made many
	// times at once or has many operations, so that the table does not bound it.
	keeps, crowd bool
}

func tableTrials(c *calls.Call) (trials []trial) {
	// The state of the queues means nothing to a call on a kernel, say, or on no handle.
	concerned := slices.ContainsFunc(c.Takes, func(k calls.Kind) bool {
		return slices.Contains([]calls.Kind{"Context", "Stream", "Event", "Buffer", "Channel", "Fence", "Memory"}, k)
	})
	for how, state := range states {
		if !concerned && how != idle {
			continue
		}
		id, exports := c.Package+"."+c.Name, c.Name == "Fence.Export" || c.Name == "Event.ExportFence"
		trials = append(trials, trial{id: id, how: how, keeps: exports, prepare: func(s *scene) func() error {
			handles := s.Handles(c)
			for _, replacement := range state(s) {
				for i := range handles {
					if finished, ok := replacement.(since); ok && c.Name == "Event.Since" {
						handles[i] = finished.Event
					} else if c.Takes[i] == calls.KindOf(replacement) {
						handles[i] = replacement
					}
				}
			}
			return func() error { _, err := c.Invoke(s.Env, handles...); return err }
		}})
	}
	return trials
}

func drop[T any](_ T, err error) error { return err }

// crowd makes a call from as many goroutines as Init prepares for. The GPU stays still until all have had time to sleep.
func (s *scene) crowd(call func() error) func() error {
	release := s.hold()
	s.meter.onSleep.Store(nil)
	return func() error {
		var group sync.WaitGroup
		errs := make([]error, backend.ReadyCallers)
		for i := range errs {
			group.Go(func() { errs[i] = call() })
		}
		time.Sleep(10 * time.Millisecond) // If it is too short, the trial only shows less.
		release()
		group.Wait()
		return errors.Join(errs...)
	}
}

// rareTrials go where the arguments of the call table do not.
var rareTrials = []trial{
	{id: "compute.Value", how: "of a new type", prepare: func(*scene) func() error {
		type pose struct {
			Matrix [3][4]float32
			Inner  struct{ A, B int16 }
		}
		return func() error { compute.Value(pose{}); return nil }
	}},
	{id: "compute.View", how: "of a new type", prepare: func(s *scene) func() error {
		type pixel struct{ R, G, B uint8 }
		buffer := calls.Get[*compute.Buffer](s.Fixture)
		return func() error { return drop(compute.View[[2]pixel](buffer)) }
	}},
	{id: "compute.Buffer.Bytes", how: "of an import", prepare: func(s *scene) func() error {
		frame := s.make("compute.Context.ImportBuffer").(*compute.Buffer)
		return func() error { return drop(frame.Bytes()) }
	}},
	{id: "compute.Module.Function", how: "by a C++ name", prepare: func(s *scene) func() error {
		module := keep(s, must(bind.OpenVision(calls.Get[*compute.Context](s.Fixture)))).Module()
		return func() error {
			return errors.Join(drop(module.Function("gain<short>")), drop(module.Function("void clear(long *)")))
		}
	}},
	{id: "compute.Stream.Launch", how: "through a binding", prepare: func(s *scene) func() error {
		kernels, stream := keep(s, must(bind.OpenVision(calls.Get[*compute.Context](s.Fixture)))), calls.Get[*compute.Stream](s.Fixture)
		return func() error {
			return kernels.MovePoints(stream, kernels.MovePointsShape(compute.Dim{X: 1}), bind.MovePointsArgs{})
		}
	}},
	{id: "compute.Stream.Copy", how: "to the CPU", prepare: func(s *scene) func() error {
		stream, from := calls.Get[*compute.Stream](s.Fixture), calls.Get[*compute.Buffer](s.Fixture)
		states["after a camera's frame"](s)
		c := &compute.Copy{Dst: compute.Region{Host: make([]byte, 4)}, Src: compute.Region{Buffer: from}, WidthBytes: 4}
		return func() error { return stream.Copy(c) }
	}},
	{id: "compute.Context.Copy", how: "in parts, with a new context.Context", crowd: true, prepare: func(s *scene) func() error {
		const size = 1 << 20
		gpu := calls.Get[*compute.Context](s.Fixture)
		to := keep(s, must(gpu.CreateBuffer(size, nil)))
		c := &compute.Copy{Dst: compute.Region{Buffer: to}, Src: compute.Region{Host: make([]byte, size)}, WidthBytes: size}
		return func() error {
			ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
			defer cancel()
			return gpu.Copy(ctx, c)
		}
	}},
	{id: "compute.Stream.Fill", how: "of the CPU's memory", prepare: func(s *scene) func() error {
		states["after a camera's frame"](s)
		stream, f := calls.Get[*compute.Stream](s.Fixture), &compute.Fill{Dst: compute.Region{Host: make([]byte, 4)}, WidthBytes: 4}
		return func() error { return stream.Fill(f) }
	}},
	{id: "compute.Stream.Flush", how: "of a batch", prepare: func(s *scene) func() error {
		stream := s.make("compute.Context.CreateStream batching").(*compute.Stream)
		check(stream.Fill(fill(calls.Get[*compute.Buffer](s.Fixture))))
		return stream.Flush
	}},
	{id: "compute.Stream.WaitFence", how: "for a pending syncpoint", keeps: true, prepare: func(s *scene) func() error {
		stream := calls.Get[*compute.Stream](s.Fixture)
		fd, _ := s.cameraFence()
		return func() error { return stream.WaitFence(fd) }
	}},
	{id: "compute.Stream.WaitFence", how: "for many fences that are relayed", keeps: true, crowd: true, prepare: func(s *scene) func() error {
		stream := keep(s, must(calls.Get[*compute.Context](s.Fixture).CreateStream(&compute.StreamAttr{QueueDepth: 32})))
		return func() (err error) {
			fd, signal, err := s.board.CreateSoftwareFence()
			for range backend.ReadyFences {
				err = errors.Join(err, stream.WaitFence(fd))
			}
			signal(true)
			return errors.Join(err, syscall.Close(fd), stream.Synchronize(context.Background()))
		}
	}},
	{id: "compute.Stream.WaitFence", how: "for a fence that is relayed", keeps: true, prepare: func(s *scene) func() error {
		stream := calls.Get[*compute.Stream](s.Fixture)
		fd, signal, err := s.board.CreateSoftwareFence()
		check(err)
		s.descriptor(fd)
		s.scope.Cleanup(func() { signal(true) })
		return func() error { return stream.WaitFence(fd) }
	}},
	{id: "nvrmgpu.Fence.Export", how: "far ahead of the GPU", keeps: true, prepare: func(s *scene) func() error {
		channel := keep(s, must(calls.Get[*nvrmgpu.ChannelGroup](s.Fixture).CreateChannel(calls.Get[*nvrmgpu.AddressSpace](s.Fixture), nil)))
		s.hold()
		var fence nvrmgpu.Fence
		for range 300 {
			fence = must(channel.Submit(nil))
		}
		return func() error { return syscall.Close(must(fence.Export())) }
	}},
	{id: "selftest.Test.Run", how: "after a camera's frame", prepare: func(s *scene) func() error {
		test := calls.Get[*selftest.Test](s.Fixture)
		states["after a camera's frame"](s)
		return func() error { return test.Run(time.Now().Add(time.Hour)) }
	}},
	{id: "compute.Stream.Synchronize", how: "from many goroutines", crowd: true, prepare: func(s *scene) func() error {
		stream, buffer := calls.Get[*compute.Stream](s.Fixture), calls.Get[*compute.Buffer](s.Fixture)
		call := s.crowd(func() error { return stream.Synchronize(context.Background()) })
		check(stream.Fill(fill(buffer)))
		return call
	}},
	{id: "compute.Context.Copy", how: "from many goroutines", crowd: true, prepare: func(s *scene) func() error {
		gpu, from := calls.Get[*compute.Context](s.Fixture), calls.Get[*compute.Buffer](s.Fixture)
		return s.crowd(func() error {
			c := &compute.Copy{Dst: compute.Region{Host: make([]byte, 4)}, Src: compute.Region{Buffer: from}, WidthBytes: 4}
			return gpu.Copy(context.Background(), c)
		})
	}},
}
