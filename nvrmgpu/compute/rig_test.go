package compute

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// The suites under tests run on every board. The tests here pin what those leave
// open: each limit at its last legal and first illegal value, and the states that
// last only a moment. They run on a fake clock, and cover package graph too.

// These modules are for the default board. Their sources lie beside them.
const (
	workloadKernels = "../../tests/internal/workload/kernels.fatbin"
	visionKernels   = "../../tests/bind/vision.fatbin"
	featureKernels  = "../../internal/cubin/testdata/cuda12.cubin"
)

const timeout = 50 * time.Millisecond

func must[T any](value T, err error) T { return testutil.Must(value, err) }

func errorOf[T any](_ T, err error) error { return err }

// rig is a test with a context and one stream.
type rig struct {
	*testing.T
	// board is nil on the fake backend.
	board   *sim.Board
	backend nvrmgpu.Backend
	gpu     *Context
	stream  *Stream
	modules map[string]*Module
}

// setup says what a rig is made with.
type setup struct {
	board sim.Attr
	// observer takes the place of the board's checks.
	observer *tools.Observer
	output   io.Writer
}

func onBoard(t *testing.T, test func(*rig)) { onBoardWith(t, setup{}, test) }

func observing(observer tools.Observer) setup { return setup{observer: &observer} }

// unchecked is for tests that queue much work, or put no events between their streams.
var unchecked = setup{board: sim.Attr{Checks: sim.ChecksOff}}

func onBoardWith(t *testing.T, s setup, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		if s.observer != nil {
			s.board.Checks = sim.ChecksOff
		}
		r := &rig{T: t, board: sim.ForTest(t, &s.board)}
		r.backend = r.board.Backend()
		if s.observer != nil {
			r.backend = nvrmgpu.Backend(core.BackendOf(core.NewDomain(core.Backend(r.backend).Domain().Driver(), s.observer)))
		}
		r.run(s.output, test)
	})
}

// onFake is for the failures that no board has, and for work too large to carry out.
func onFake(t *testing.T, test func(*rig, *fake.Backend)) {
	fake.Run(t, fake.Options{}, func(f *fake.Rig) {
		f.RunInSleeps(true)
		r := &rig{T: f.T.(*testing.T), backend: nvrmgpu.Backend(core.BackendOf(f.Domain))}
		r.run(nil, func(r *rig) { test(r, f.Backend) })
		equal(r, "the count of objects left", f.Objects(), 0)
	})
}

func (r *rig) run(output io.Writer, test func(*rig)) {
	r.gpu, r.modules = must(Open(r.backend, &ContextAttr{Timeout: timeout, Output: output})), map[string]*Module{}
	defer func() { _ = r.gpu.CloseAll() }() // The backend reports what that leaves behind.
	r.stream = r.newStream()
	test(r)
}

func (r *rig) standardOnly() {
	if tags.Safety {
		r.Skip("this is outside the safety subset")
	}
}

func (r *rig) ok(results ...error) {
	r.Helper()
	if err := errors.Join(results...); err != nil {
		r.Fatal(err)
	}
}

// fails requires an error of a kind that has all the words.
func (r *rig) fails(err, kind error, words ...string) {
	r.Helper()
	if !errors.Is(err, kind) || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		r.Fatalf("got %v; want %v with %q", err, kind, words)
	}
}

func (r *rig) refused(err error, words ...string) {
	r.Helper()
	r.fails(err, nvrmgpu.ErrBadParameter, words...)
}

// judged requires a refusal with these words, or nil if they are empty.
func (r *rig) judged(err error, refusal string) {
	r.Helper()
	if refusal == "" {
		r.ok(err)
	} else {
		r.refused(err, refusal)
	}
}

func equal[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Fatalf("%s is %+v, want %+v", what, got, want)
	}
}

func (r *rig) sync() {
	r.Helper()
	r.ok(r.gpu.Synchronize(r.Context()))
}

// holds waits for all the work, and compares.
func holds[T comparable](r *rig, s Slice[T], want ...T) {
	r.Helper()
	r.sync()
	if got := must(s.View()); !slices.Equal(got, want) {
		r.Fatalf("the memory holds %v, want %v", got, want)
	}
}

func sliceWith[T any](r *rig, values ...T) Slice[T] {
	s := must(CreateSlice[T](r.gpu, len(values), nil))
	copy(must(s.View()), values)
	return s
}

func (r *rig) buffer(size int) *Buffer { return must(r.gpu.CreateBuffer(size, nil)) }

func (r *rig) readOnly(size int) *Buffer {
	return must(r.gpu.ImportShared(must(r.gpu.CreateBuffer(size, &BufferAttr{Dedicated: true})), &ImportAttr{ReadOnly: true}))
}

func (r *rig) array(shape ArrayShape) *Array { return must(r.gpu.CreateArray(shape, nil)) }

// planeOf makes an array of one tile, of 512 bytes, at an offset of a Dedicated buffer.
func (r *rig) planeOf(b *Buffer, offset int) *Array {
	fd := must(b.Export())
	a, err := r.gpu.ImportArray(fd, Plane{OffsetBytes: offset, Width: 64, Height: 8}, nil)
	r.ok(err, syscall.Close(fd))
	return a
}

func (r *rig) event() *Event { return must(r.gpu.CreateEvent(nil)) }

func (r *rig) newStream() *Stream { return must(r.gpu.CreateStream(&StreamAttr{QueueDepth: 64})) }

func (r *rig) graph(attr *GraphAttr, record func(*Recorder) error) *Graph {
	return must(r.gpu.CreateGraph(record, attr))
}

func (r *rig) module(path string) *Module {
	if r.modules[path] == nil {
		r.modules[path] = must(r.gpu.OpenModule(must(os.ReadFile(path)), nil))
	}
	return r.modules[path]
}

// oneThread is a launch of a kernel of the module at path.
func (r *rig) oneThread(path, name string) *Launch {
	return &Launch{Function: must(r.module(path).Function(name)), Grid: Dim{X: 1}, Block: Dim{X: 1}}
}

// stall keeps the stream's later work from running until release is called.
func (r *rig) stall(s *Stream) (release func()) {
	fence, signal, err := r.board.CreateFence()
	r.ok(err, s.WaitFence(fence), syscall.Close(fence))
	return sync.OnceFunc(signal)
}

func fillOf(b *Buffer, size int, value byte) *Fill {
	return &Fill{Dst: Region{Buffer: b}, WidthBytes: size, Value: uint32(value)}
}

func copyOf(dst, src Region, width int) *Copy { return &Copy{Dst: dst, Src: src, WidthBytes: width} }

// planes sets bytes 0 and 2 of so many planes of planeBytes. With gaps between both
// rows and planes, each plane takes commands of its own.
func planes(b *Buffer, count int, value byte) *Fill {
	return &Fill{Dst: Region{Buffer: b, PitchBytes: 2, Rows: 3}, WidthBytes: 1, Height: 2, Depth: count, Value: uint32(value)}
}

const planeBytes = 6

func (r *rig) context() *gpuContext { return (*handle.Ref[gpuContext])(r.gpu).Object() }

// lateCall stands for a call that passed its entry point's checks earlier, and goes on only now.
func (r *rig) lateCall() *entry.Call { return entry.Start(r.context().Scope()) }
