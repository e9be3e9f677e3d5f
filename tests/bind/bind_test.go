package bind

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

func must[T any](value T, err error) T { return testutil.Must(value, err) }

type rig struct {
	*testing.T
	*Vision
	board  *sim.Board
	gpu    *compute.Context
	stream *compute.Stream
}

func newRig(t *testing.T, attr *sim.Attr) *rig {
	r := &rig{T: t, board: sim.ForTest(t, attr)}
	r.gpu = must(compute.Open(r.board.Backend(), nil))
	t.Cleanup(func() { r.check(r.gpu.CloseAll()) })
	r.Vision, r.stream = must(OpenVision(r.gpu)), must(r.gpu.CreateStream(nil))
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) refused(err, kind error, words ...string) {
	r.Helper()
	if !errors.Is(err, kind) || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		r.Errorf("got %v; want %v with %q", err, kind, words)
	}
}

func sliceOf[T any](r *rig, values ...T) compute.Slice[T] {
	s := must(compute.CreateSlice[T](r.gpu, len(values), nil))
	copy(must(s.View()), values)
	return s
}

// holds waits for the stream, and compares.
func holds[T comparable](r *rig, s compute.Slice[T], want ...T) {
	r.Helper()
	r.check(r.stream.Synchronize(r.Context()))
	if got := must(s.View()); !slices.Equal(got, want) {
		r.Errorf("got %v, want %v", got, want)
	}
}

func readOnly(r *rig, values ...int32) compute.Slice[int32] {
	owned := must(compute.CreateSlice[int32](r.gpu, len(values), &compute.BufferAttr{Dedicated: true}))
	copy(must(owned.View()), values)
	fd := must(owned.Buffer().Export())
	defer func() { r.check(syscall.Close(fd)) }()
	return must(compute.SliceOf[int32](must(r.gpu.ImportBuffer(fd, &compute.ImportAttr{ReadOnly: true})))).Sub(0, len(values))
}

func threads(n int) compute.Shape {
	return compute.Shape{Grid: compute.Dim{X: 1}, Block: compute.Dim{X: n}}
}

// models has a board for each architecture.
var models = []sim.Model{sim.AGXXavier, sim.RTX3090, sim.AGXOrin, sim.RTX4090, sim.H100, sim.AGXThor}

func TestAStructArrivesWithCUDAsLayout(t *testing.T) {
	t.Attr("verifies", "SR-78")
	for _, model := range models {
		r := newRig(t, &sim.Attr{Model: model})
		xy := sliceOf[float32](r, 9, 9, 1, 2, 3, 4)
		args := MovePointsArgs{Xy: xy.Sub(2, 6), PointCount: 2, Pose: Pose{Scale: 10, Shift: Float2{X: 0.5, Y: -1}}}
		r.check(r.MovePoints(r.stream, r.MovePointsShape(compute.Dim{X: 2}), args))
		holds(r, xy, 9, 9, 10.5, 19, 30.5, 39)
	}
}

func TestAPointerInAStructIsAUseOfItsBuffer(t *testing.T) {
	t.Attr("verifies", "SR-78")
	r := newRig(t, nil)
	sum, got := sliceOf[int32](r, 0, 0), make([]byte, 8)
	args := BlendArgs{Bias: 1, B: Blend{Planes: [2]Plane{1: {Weight: -3, Values: sliceOf[int32](r, 7, -1, -2).Sub(1, 3)}}, Sum: sum}}
	r.check(r.Blend(r.stream, threads(2), args))
	// Neither of these would wait for a launch that did not name the buffer.
	r.check(r.gpu.Copy(t.Context(), &compute.Copy{Dst: compute.Region{Host: got}, Src: compute.Region{Buffer: sum.Buffer()}, WidthBytes: 8}))
	if want := []byte{4, 0, 0, 0, 7, 0, 0, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	r.check(r.Blend(r.stream, threads(2), args))
	r.check(args.B.Planes[1].Values.Buffer().Close())
	holds(r, sum, 4, 7)
	r.refused(r.Blend(r.stream, threads(2), args), nvrmgpu.ErrInvalidHandle, "args.B.Planes[1].Values", "closed")
}

func TestABadPointerIsRefusedByName(t *testing.T) {
	r := newRig(t, nil)
	frozen, sum := readOnly(r, 5), sliceOf[int32](r, 0)
	blend := func(values, sum compute.Slice[int32]) error {
		return r.Blend(r.stream, threads(1), BlendArgs{B: Blend{Planes: [2]Plane{{Weight: 2, Values: values}}, Sum: sum}})
	}
	r.check(blend(frozen, sum))
	r.refused(blend(sum, frozen), nvrmgpu.ErrBadParameter, "args.B.Sum", "read-only", "const")
	r.refused(blend(sum.Sub(1, 2), sum), nvrmgpu.ErrBadParameter, "args.B.Planes[0].Values", "Sub(1, 2)")
	r.refused(blend(sliceOf[int32](newRig(t, nil), 1), sum), nvrmgpu.ErrBadParameter, "args.B.Planes[0].Values", "another context")
	r.refused(r.Blend(r.stream, threads(97), BlendArgs{}), nvrmgpu.ErrBadParameter, "97 threads", "96")
	holds(r, sum, 10)
	if got := r.BlendShape(compute.Dim{X: 1000}); got.Block.X != 64 || got.Grid.X != 16 {
		t.Errorf("a kernel of at most 96 threads gets %v", got)
	}
}

func (r *rig) images(memory *compute.Buffer) Images {
	row := compute.TextureSource{Buffer: memory, Width: 8, Format: compute.FormatFloat32}
	picture, canvas := row, row
	picture.Height, canvas.OffsetBytes = 2, 64
	return Images{Row: must(r.gpu.CreateTexture(row, nil)), Picture: must(r.gpu.CreateTexture(picture, nil)), Canvas: must(r.gpu.CreateSurface(canvas, nil))}
}

func texels(second, ninth float32) []float32 { return []float32{1: second, 8: ninth, 23: 0} }

func TestTexturesAndSurfacesGoInsideAStruct(t *testing.T) {
	for _, model := range models {
		r := newRig(t, &sim.Attr{Model: model})
		memory := sliceOf(r, texels(3, 40)...)
		images := r.images(memory.Buffer())
		r.check(r.Paint(r.stream, threads(1), PaintArgs{Images: images}))
		holds(r, memory.Sub(16, 17), 43)
		r.refused(r.Paint(r.stream, threads(1), PaintArgs{}), nvrmgpu.ErrInvalidHandle, "args.Images.Row")
		r.check(images.Canvas.Close())
		r.refused(r.Paint(r.stream, threads(1), PaintArgs{Images: images}), nvrmgpu.ErrInvalidHandle, "args.Images.Canvas", "closed")
	}
}

func TestVariablesAndTemplateInstances(t *testing.T) {
	r := newRig(t, nil)
	copy(must(r.Gains.View()), []float32{1.5, -2, 300})
	floats, shorts := sliceOf[float32](r, 0, 0, 0), sliceOf[int16](r, 0, 0, 0)
	r.check(r.GainFloat(r.stream, threads(r.Gains.Len()), GainFloatArgs{Out: floats}))
	r.check(r.GainShort(r.stream, threads(r.Gains.Len()), GainShortArgs{Out: shorts}))
	holds(r, floats, 1.5, -2, 300)
	holds(r, shorts, 1, -2, 300)
	holds(r, r.Calls, 46)
	r.check(r.Close())
	r.refused(r.GainFloat(r.stream, threads(1), GainFloatArgs{Out: floats}), nvrmgpu.ErrInvalidHandle, "closed")
}

func TestAnInjectedFaultFindsAKernelByItsCXXName(t *testing.T) {
	for name, strikes := range map[string]bool{"gain": true, "gain<short>": true, "gain<short>(short*)": true, "gain<float>": false, "ain": false} {
		r := newRig(t, nil)
		r.board.Inject(sim.Fault{Kind: sim.MMUFault, Kernel: name})
		err := errors.Join(r.GainShort(r.stream, threads(1), GainShortArgs{Out: sliceOf[int16](r, 0)}), r.stream.Synchronize(t.Context()))
		if errors.Is(err, nvrmgpu.ErrGPUFault) != strikes {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

func TestAGraphTakesTypedInputsAndParameters(t *testing.T) {
	r := newRig(t, nil)
	fixed := sliceOf[int32](r, 100, 200)
	graph := must(r.gpu.CreateGraph(func(rec *compute.Recorder) error {
		values, sum, bias := compute.InputOf[int32](rec, 2), compute.InputOf[int32](rec, 2), compute.ParamOf[int32](rec)
		xy, pose, images := compute.InputOf[float32](rec, 2), compute.ParamOf[Pose](rec), r.images(rec.Input(96))
		blend := Blend{Planes: [2]Plane{{Weight: 1, Values: fixed}, {Weight: 2, Values: values.Sub(1, 2)}}, Sum: sum}
		r.refused(r.Blend(r.stream, threads(1), BlendArgs{B: blend}), nvrmgpu.ErrBadParameter, "args.B.Planes[1].Values", "only its own Recorder")
		r.refused(r.Paint(r.stream, threads(1), PaintArgs{Images: images}), nvrmgpu.ErrBadParameter, "args.Images.Row", "only its own Recorder")
		return errors.Join(
			r.RecordBlend(rec, threads(1), BlendOperands{B: blend.InGraph(), Bias: bias}),
			r.RecordMovePoints(rec, threads(1), MovePointsOperands{Xy: xy, PointCount: compute.Fixed[int32](1), Pose: pose}),
			r.RecordPaint(rec, threads(1), PaintOperands{Images: images.InGraph()}))
	}, nil))

	for n := range int32(3) {
		sum, xy, memory := sliceOf[int32](r, 0, 0, 0), sliceOf[float32](r, 1, 2), sliceOf(r, texels(float32(n), 40)...)
		args := []compute.Arg{readOnly(r, 0, n).Arg(), sum.Sub(1, 3).Arg(), compute.Value(1000 * n), xy.Arg(), compute.Value(Pose{Scale: float32(n)}), memory.Arg()}
		r.check(r.stream.LaunchGraphWith(graph, args...))
		holds(r, sum, 0, 100+1002*n, 0)
		holds(r, xy, float32(n), float32(2*n))
		holds(r, memory.Sub(16, 17), float32(40+n))
		args[1] = args[0]
		r.refused(r.stream.LaunchGraphWith(graph, args...), nvrmgpu.ErrBadParameter, "args[1]", "read-only")
	}
}

func TestAValueBesideAPointerCanBeAParam(t *testing.T) {
	r := newRig(t, nil)
	blend := Blend{Planes: [2]Plane{{Weight: 3, Values: sliceOf[int32](r, 1000)}, {Values: sliceOf[int32](r, 10)}}}
	var weight compute.Operand[int16]
	graph := must(r.gpu.CreateGraph(func(rec *compute.Recorder) error {
		b := blend.InGraph()
		weight = compute.ParamOf[int16](rec)
		b.Planes[1].Weight, b.Sum = weight, compute.InputOf[int32](rec, 1)
		return r.RecordBlend(rec, threads(1), BlendOperands{B: b, Bias: compute.Fixed[int32](1)})
	}, nil))
	sums := sliceOf[int32](r, 0, 0, 0)
	release := r.board.Hold()
	for i, w := range []int16{2, -7, 0} {
		r.check(r.stream.LaunchGraphWith(graph, compute.Value(w), sums.Sub(i, i+1).Arg()))
	}
	release()
	holds(r, sums, 3021, 2931, 3001)

	_, err := r.gpu.CreateGraph(func(rec *compute.Recorder) error {
		return r.RecordBlend(rec, threads(1), BlendOperands{B: BlendInGraph{Planes: [2]PlaneInGraph{1: {Weight: weight}}}})
	}, nil)
	r.refused(err, nvrmgpu.ErrBadParameter, "args.B.Planes[1].Weight is a Param", "only its own Recorder")
}

func TestReportsNameAKernelAsItsSourceDoes(t *testing.T) {
	r := newRig(t, nil)
	for name, launch := range map[string]func() error{
		"move_points":  func() error { return r.MovePoints(r.stream, threads(1), MovePointsArgs{PointCount: 1}) },
		"gain<short>":  func() error { return r.GainShort(r.stream, threads(1), GainShortArgs{}) },
		"clear(int*)":  func() error { return r.ClearIntPtr(r.stream, threads(1), ClearIntPtrArgs{}) },
		"clear(long*)": func() error { return r.ClearLongPtr(r.stream, threads(1), ClearLongPtrArgs{}) },
	} {
		err := errors.Join(launch(), r.stream.Synchronize(t.Context()))
		r.refused(err, nvrmgpu.ErrGPUFault, "launch "+name+" on", "in kernel "+name)
		if fault, _ := errors.AsType[*nvrmgpu.Error](err); fault == nil || fault.Kernel != name || strings.Contains(err.Error(), "_Z") {
			t.Errorf("for %s the error is %v", name, err)
		}
		must(r.Module().Function(name))
		r.check(r.gpu.Recover(err))
	}

	// Each block writes the same element.
	race := compute.Shape{Grid: compute.Dim{X: 2}, Block: compute.Dim{X: 1}}
	r.board.Ignore(sim.GlobalRace, "clear(long*)")
	r.check(r.ClearLongPtr(r.stream, race, ClearLongPtrArgs{P: sliceOf[int64](r, 0)}))
	r.check(r.ClearIntPtr(r.stream, race, ClearIntPtrArgs{P: sliceOf[int32](r, 0)}))
	r.check(r.stream.Synchronize(t.Context()))
	if found := r.board.TakeFindings(); len(found) != 1 || !strings.Contains(found[0].String(), "kernel clear(int*)") || strings.Contains(found[0].String(), "_Z") {
		t.Errorf("the findings are %v", found)
	}
}

func TestALaunchAllocatesNothing(t *testing.T) {
	r := newRig(t, &sim.Attr{Checks: sim.ChecksOff})
	values, images := sliceOf[int32](r, 1, 2), r.images(sliceOf(r, texels(0, 0)...).Buffer())
	// The simulator allocates as it runs, so it is kept from running.
	defer r.board.Hold()()
	allocations := testing.AllocsPerRun(20, func() {
		values := must(compute.SliceOf[int32](values.Buffer()))
		r.check(r.Blend(r.stream, threads(1), BlendArgs{B: Blend{Planes: [2]Plane{{Values: values.Sub(0, 1)}}, Sum: values}}))
		r.check(r.Paint(r.stream, r.PaintShape(compute.Dim{X: 1}), PaintArgs{Images: images}))
	})
	if allocations > 0 {
		t.Errorf("two launches allocate %v times", allocations)
	}
}

func TestEveryFlippedBitIsRefused(t *testing.T) {
	t.Attr("verifies", "SR-79")
	r := newRig(t, nil)
	for bit := 0; bit < 8*len(imageOfVision); bit += 1 + bit/50 {
		imageOfVision[bit/8] ^= 1 << (bit % 8)
		_, err := OpenVision(r.gpu)
		imageOfVision[bit/8] ^= 1 << (bit % 8)
		r.refused(err, nvrmgpu.ErrBadParameter, "vision.fatbin is damaged")
	}
}

func TestHalvesConvertAsTheGPUDoes(t *testing.T) {
	r := newRig(t, &sim.Attr{Checks: sim.ChecksOff})
	// Each half, the tie above it, and the numbers on both sides of that.
	in, random := make([]float32, 0, 5<<16), rand.New(rand.NewPCG(1, 2))
	for bits := range 1 << 16 {
		exact := compute.Half{Bits: uint16(bits)}.Float32()
		tie := math.Float32bits(exact + (compute.Half{Bits: uint16(bits + 1)}.Float32()-exact)/2)
		in = append(in, exact, math.Float32frombits(tie-1), math.Float32frombits(tie), math.Float32frombits(tie+1), math.Float32frombits(random.Uint32()))
	}
	in = append(in, 65519.996, 65520, 65536, math.MaxFloat32)
	n := len(in)
	args := NarrowArgs{In: sliceOf(r, in...), N: uint64(n), Widened: sliceOf(r, in...)}
	args.Half, args.Brain = sliceOf(r, make([]compute.Half, n)...), sliceOf(r, make([]compute.BFloat16, n)...)
	r.check(errors.Join(r.Narrow(r.stream, r.NarrowShape(compute.Dim{X: n}), args), r.stream.Synchronize(t.Context())))
	half, brain, widened := must(args.Half.View()), must(args.Brain.View()), must(args.Widened.View())
	same := func(a, b float32) bool {
		return math.Float32bits(a) == math.Float32bits(b) || math.IsNaN(float64(a)) && math.IsNaN(float64(b))
	}
	for i, f := range in {
		if compute.HalfOf(f) != half[i] || compute.BFloat16Of(f) != brain[i] || !same(compute.Half{Bits: uint16(i)}.Float32(), widened[i]) {
			t.Fatalf("%v gives %x and %x, and the GPU %x and %x; it widens %#x to %v", f, compute.HalfOf(f), compute.BFloat16Of(f), half[i], brain[i], uint16(i), widened[i])
		}
	}
	if got := (compute.BFloat16{Bits: 0xc020}).Float32(); got != -2.5 {
		t.Errorf("got %v, want -2.5", got)
	}
}
