package checks

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
	"github.com/nvrm-go/nvrm/tests/internal/workload"
)

type branch = func(*compute.Recorder) error

// calls returns a branch that launches each kernel with one thread on x.
func (r *rig) calls(x *compute.Buffer, kernels ...string) branch {
	return func(rec *compute.Recorder) (err error) {
		for _, kernel := range kernels {
			err = errors.Join(err, rec.Launch(r.shape(kernel, 1, 1), ptr(x)))
		}
		return err
	}
}

// stall holds back a stream's later work until the next reset.
func (r *rig) stall(s *compute.Stream) {
	fd, _, err := r.board.CreateFence()
	r.ok(errors.Join(err, s.WaitFence(fd), os.NewFile(uintptr(fd), "fence").Close()))
}

func TestNeedsBranchesBetweenWhatComesBeforeAndAfter(t *testing.T) {
	t.Attr("verifies", "SR-81")
	onEachChip(t, func(r *rig) {
		x, y, z := r.buffer("x", 4), r.buffer("y", 8), r.buffer("z", 8)
		next := func(in, out compute.Arg, n int) branch {
			return func(rec *compute.Recorder) error { return rec.Launch(r.shape("next", 1, n), in, out, i32(n)) }
		}
		g := must(r.CreateGraph(func(rec *compute.Recorder) error {
			return errors.Join(
				next(ptr(x), ptr(x), 1)(rec),
				rec.Parallel(next(ptr(x), ptr(y), 1), next(ptr(x), compute.Ptr(y, 4), 1)),
				next(ptr(y), ptr(z), 2)(rec))
		}, nil))
		r.ok(r.a.LaunchGraph(g))
		if r.want(z, 3); words(z)[1] != 3 {
			r.Errorf("got %d, want 3", words(z)[1])
		}
	})
}

// Each kernel takes a ticket, so the order in which they ran shows.
func TestBranchesRunInAnyOrder(t *testing.T) {
	orders := map[string]bool{}
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newRig(t, sim.Attr{Seed: seed})
			tickets, order := r.buffer("tickets", 4), r.buffer("order", 16)
			twoFrom := func(tag int) branch {
				return func(rec *compute.Recorder) error {
					enrol := r.shape("enrol", 1, 1)
					return errors.Join(rec.Launch(enrol, ptr(tickets), ptr(order), i32(tag)), rec.Launch(enrol, ptr(tickets), ptr(order), i32(tag+1)))
				}
			}
			r.ok(r.a.LaunchGraph(must(r.CreateGraph(func(rec *compute.Recorder) error { return rec.Parallel(twoFrom(10), twoFrom(20)) }, nil))))
			r.clean()
			got := words(order)
			if slices.Index(got, 10) > slices.Index(got, 11) || slices.Index(got, 20) > slices.Index(got, 21) || seed == 0 && got[0] != 20 {
				t.Errorf("the kernels ran in the order %v", got)
			}
			orders[fmt.Sprint(got)] = true
		})
	}
	if len(orders) != 6 {
		t.Errorf("of the 6 ways to interleave two pairs, the seeds gave only %v", orders)
	}
}

// The only waits are those of the join and of the operation's end.
func TestTheCostOfTwoBranches(t *testing.T) {
	inBubble(t, func(r *rig) {
		x := r.buffer("x", 4)
		five := r.calls(x, slices.Repeat([]string{"count"}, 5)...)
		g := must(r.CreateGraph(func(rec *compute.Recorder) error { return errors.Join(rec.Parallel(five, five), five(rec)) }, nil))
		if got, want := r.cost(func() { r.ok(r.a.LaunchGraph(g)) }), (sim.Usage{CommandWords: 37, IdleWaits: 2}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		r.want(x, 30)
	})
}

func TestARaceBetweenBranchesNamesBothNodes(t *testing.T) {
	r := newRig(t, sim.Attr{})
	x := r.buffer("x", 4)
	erase := func(rec *compute.Recorder) error { return rec.Fill(workload.Fill(x, 1, 0)) }
	r.ok(r.a.LaunchGraph(must(r.CreateGraph(func(rec *compute.Recorder) error { return rec.Parallel(r.calls(x, "poke"), erase) }, nil))))
	r.ok(r.wait())
	f := r.found(sim.StreamRace, place{"poke", at("poke"), 0, 0, "x", 0})
	for _, part := range []string{"kernel poke (node 0 ", "a fill (node 1 ", "parallel branches"} {
		if !strings.Contains(f.Detail, part) {
			t.Errorf("%q lacks %q", f.Detail, part)
		}
	}
}

// A graph of many nodes that finds its copies taken is queued as several operations.
func TestARaceIsFoundAcrossTheOperationsOfOneLaunch(t *testing.T) {
	for _, last := range []string{"count", "poke"} {
		r := newRig(t, sim.Attr{})
		x, y := r.buffer("x", 4), r.buffer("y", 4)
		g := must(r.CreateGraph(func(rec *compute.Recorder) error {
			in := rec.Input(4)
			long := r.calls(y, slices.Repeat([]string{"count"}, 2000)...)
			return rec.Parallel(r.calls(in, "count"), long, r.calls(in, last))
		}, &compute.GraphAttr{Copies: 1}))
		r.stall(r.b)
		r.ok(errors.Join(r.b.LaunchGraph(g, x), r.a.LaunchGraph(g, x), r.a.Synchronize(context.Background())))
		r.reset()
		if last == "poke" {
			r.found(sim.StreamRace, place{"poke", at("poke"), 0, 0, "x", 0})
		}
		r.want(y, 2000)
	}
}

func TestAnErrorNamesTheUnfinishedNodeOfEachBranch(t *testing.T) {
	for _, inline := range []bool{false, true} {
		inBubble(t, func(r *rig) {
			x, y, z := r.buffer("x", 4), r.buffer("y", 4), r.buffer("z", 4)
			g := must(r.CreateGraph(func(rec *compute.Recorder) error {
				in := rec.Input(4)
				return errors.Join(
					rec.Parallel(r.calls(in, "count", "poke"), r.calls(y, "count", "recall", "count")),
					rec.Parallel(r.calls(in, "meet"), r.calls(y, "count"), r.calls(z, "count")))
			}, &compute.GraphAttr{Label: "frame", Copies: 1}))
			standsAt := func(operation, kernel string) {
				r.Helper()
				if inline {
					r.stall(r.b)
					r.ok(r.b.LaunchGraph(g, x))
				}
				r.ok(r.a.LaunchGraph(g, x))
				ctx, cancel := context.WithTimeout(context.Background(), time.Second)
				defer cancel()
				e, _ := errors.AsType[*nvrmgpu.Error](r.a.Synchronize(ctx))
				if e == nil || e.Operation != "graph frame, "+operation || e.Kernel != kernel {
					r.Errorf("got %v, want a timeout at %s", e, operation)
				}
			}
			// The simulator runs the last branch first.
			for _, c := range []struct{ hangs, operation, kernel string }{
				{"recall", "node 0: launch count or node 3: launch recall", ""},
				{"poke", "node 1: launch poke", "poke"},
				{"meet", "node 5: launch meet", "meet"},
			} {
				r.board.Inject(sim.Fault{Kind: sim.Hang, Kernel: c.hangs})
				standsAt(c.operation, c.kernel)
				r.reset()
			}
			// A launch that has finished leaves no progress behind.
			r.ok(r.a.LaunchGraph(g, x))
			r.clean()
			release := r.board.Hold()
			standsAt("node 0: launch count or node 2: launch count", "")
			release()
			r.reset()
		})
	}
}

// The random graphs work on cells of one input, of which each operation writes one and may read another.
const cellWords, cellBytes = 8, 4 * cellWords

// randomGraph draws a graph, and works out what it must do from the nesting of its branches alone.
type randomGraph struct {
	*rig
	random           *rand.Rand
	mix, deep, fetch *compute.Launch
	event            *compute.Event
	cells            int
	input            *compute.Buffer
	param            compute.Arg
	// steps, run in this order, give the result of a graph with no race.
	steps []func(memory []uint32, param uint32)
	races bool
}

// touched is the cells that some operations read and write.
type touched struct{ read, written uint64 }

func (g *randomGraph) sequence(rec *compute.Recorder, depth int) (all touched) {
	for range g.random.IntN(4) {
		var part touched
		if depth < 3 && g.random.IntN(3) == 0 {
			part = g.fork(rec, depth+1)
		} else {
			part = g.operation(rec)
		}
		all = touched{all.read | part.read, all.written | part.written}
	}
	return all
}

func (g *randomGraph) fork(rec *compute.Recorder, depth int) (all touched) {
	each := func(rec *compute.Recorder) error {
		b := g.sequence(rec, depth)
		g.races = g.races || b.written&(all.read|all.written) != 0 || b.read&all.written != 0
		all = touched{all.read | b.read, all.written | b.written}
		return nil
	}
	g.ok(rec.Parallel(slices.Repeat([]branch{each}, g.random.IntN(5))...))
	return all
}

func (g *randomGraph) operation(rec *compute.Recorder) touched {
	pair, k := g.random.Perm(g.cells), g.random.Uint32()
	dst, src := pair[0], pair[1]
	region := func(cell int) compute.Region { return compute.Region{Buffer: g.input, XBytes: cell * cellBytes} }
	out, in := compute.Ptr(g.input, dst*cellBytes), compute.Ptr(g.input, src*cellBytes)
	expect := func(word func(source []uint32, i int, param uint32) uint32) {
		g.steps = append(g.steps, func(memory []uint32, param uint32) {
			for i := range cellWords {
				memory[dst*cellWords+i] = word(memory[src*cellWords:], i, param)
			}
		})
	}
	switch kind := g.random.IntN(12); kind {
	case 0:
		g.ok(rec.Record(g.event))
		return touched{}
	case 1:
		g.ok(rec.Fill(&compute.Fill{Dst: region(dst), WidthBytes: cellBytes, ElementBytes: 4, Value: k}))
		expect(func([]uint32, int, uint32) uint32 { return k })
		return touched{written: 1 << dst}
	case 2:
		g.ok(rec.Copy(&compute.Copy{Dst: region(dst), Src: region(src), WidthBytes: cellBytes}))
		expect(func(source []uint32, i int, _ uint32) uint32 { return source[i] })
	case 3:
		source := compute.TextureSource{Buffer: g.input, OffsetBytes: src * cellBytes, Width: cellBytes}
		g.ok(rec.Launch(g.fetch, out, compute.Tex(must(g.CreateTexture(source, &compute.TextureAttr{ReadIntegers: true})))))
		expect(func(source []uint32, i int, _ uint32) uint32 { return source[i/4] >> (i % 4 * 8) & 0xFF })
	case 4, 5, 6, 7:
		g.ok(rec.Launch(g.mix, out, in, g.param))
		expect(func(source []uint32, i int, param uint32) uint32 { return workload.Mix(source[i], param) })
	default:
		g.ok(rec.Launch(map[bool]*compute.Launch{true: g.deep, false: g.mix}[kind == 8], out, in, compute.Value(k)))
		expect(func(source []uint32, i int, _ uint32) uint32 { return workload.Mix(source[i], k) })
	}
	return touched{read: 1 << src, written: 1 << dst}
}

// check launches a random graph three times at once, each with its own offset and value.
func (g *randomGraph) check(inline bool) {
	module := must(g.OpenModule(workload.Fatbin, nil))
	g.mix, g.fetch = workload.Kernel(module, "mix", cellWords), workload.Kernel(module, "read_texture", cellWords)
	g.deep = workload.Kernel(must(g.OpenModule(workload.Fatbin, &compute.ModuleAttr{ExtraStackBytes: 1100})), "mix", cellWords)
	g.event, g.cells = must(g.CreateEvent(nil)), 4+g.random.IntN(60)
	size, copies := g.cells*cellBytes, 1+g.random.IntN(3)
	graph := must(g.CreateGraph(func(rec *compute.Recorder) error {
		g.input, g.param = rec.Input(size), compute.Param[uint32](rec)
		g.sequence(rec, 3)
		g.fork(rec, 1)
		g.sequence(rec, 1)
		return nil
	}, &compute.GraphAttr{Copies: copies}))
	if inline {
		g.stall(g.b)
		for range copies {
			g.ok(g.b.LaunchGraphWith(graph, ptr(g.buffer("other", size)), compute.Value(uint32(0))))
		}
	}

	memory := g.buffer("cells", 3*size)
	got := must(compute.View[uint32](memory))
	for i := range got {
		got[i] = g.random.Uint32()
	}
	want, streams := slices.Clone(got), []*compute.Stream{g.a, must(g.CreateStream(nil)), g.a}
	for i, s := range streams {
		param := g.random.Uint32()
		for _, step := range g.steps {
			step(want[i*size/4:], param)
		}
		g.ok(s.LaunchGraphWith(graph, compute.Ptr(memory, i*size), compute.Value(param)))
	}
	for _, s := range streams {
		g.ok(s.Synchronize(context.Background()))
	}
	g.reset()
	found := g.board.TakeFindings()
	if g.races != (len(found) > 0) || slices.ContainsFunc(found, func(f sim.Finding) bool { return f.Kind != sim.StreamRace }) {
		g.Fatalf("the branches race: %v; the findings are %v", g.races, found)
	}
	if !g.races && !slices.Equal(got, want) {
		g.Fatalf("got %x, want %x", got, want)
	}
}

func TestRandomBranchesGiveTheRightResultOrAFinding(t *testing.T) {
	t.Attr("verifies", "SR-81 SR-41")
	const cases = 200
	racing := 0
	for i := range uint64(cases) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(testutil.Seed(), i))
				attr := sim.Attr{Model: []sim.Model{sim.AGXOrin, sim.AGXXavier}[random.IntN(2)], Seed: random.Uint64N(2) * (i + 1)}
				g := &randomGraph{rig: newRig(t, attr), random: random}
				if g.check(i%2 == 1); g.races {
					racing++
				}
			})
		})
	}
	t.Logf("%d of %d graphs raced", racing, cases)
}

func TestATraceTimesEachNodeOfTheBranchesAndStillFindsTheirRace(t *testing.T) {
	if tags.Safety {
		t.Skip("the safety build has no trace")
	}
	path := filepath.Join(t.TempDir(), "trace.json")
	t.Setenv("NVRM_GPU_TRACE", path)
	inBubble(t, func(r *rig) {
		x := r.buffer("x", 4)
		r.board.Inject(sim.Fault{Kind: sim.Delay, Kernel: "poke", Delay: time.Second})
		g := must(r.CreateGraph(func(rec *compute.Recorder) error { return rec.Parallel(r.calls(x, "count"), r.calls(x, "poke")) }, nil))
		r.ok(errors.Join(r.a.LaunchGraph(g), r.wait()))
		r.found(sim.StreamRace, place{"poke", at("poke"), 0, 0, "x", 0})
	})
	if longest := longestSpans(t, path); longest["count"] >= 999e3 || longest["poke"] < 999e3 {
		t.Errorf("only poke was delayed by a second, but the kernels took %v microseconds", longest)
	}
}

// If the two launches could overlap, the simulator would run the second one first.
func TestCooperativeLaunchesAndLargeStacksRunAlone(t *testing.T) {
	r := newRig(t, sim.Attr{})
	cooperative, deep := r.shape("enrol", 1, 1), r.shape("enrol", 1, 1)
	cooperative.Cooperative = true
	deep.Function = must(must(r.OpenModule(r.image, &compute.ModuleAttr{ExtraStackBytes: 1100})).Function("enrol"))
	for _, launch := range []*compute.Launch{cooperative, deep} {
		tickets, order := r.buffer("tickets", 4), r.buffer("order", 8)
		enrol := func(l *compute.Launch, tag int) branch {
			return func(rec *compute.Recorder) error { return rec.Launch(l, ptr(tickets), ptr(order), i32(tag)) }
		}
		r.ok(r.a.LaunchGraph(must(r.CreateGraph(func(rec *compute.Recorder) error {
			return rec.Parallel(enrol(launch, 1), enrol(r.shape("enrol", 1, 1), 2))
		}, nil))))
		r.want(order, 1)
	}
}

func TestMoreBranchesThanRunTogether(t *testing.T) {
	r := newRig(t, sim.Attr{})
	x := r.buffer("x", 4)
	hundred := slices.Repeat([]branch{r.calls(x, "count", "count")}, 100)
	r.ok(r.a.LaunchGraph(must(r.CreateGraph(func(rec *compute.Recorder) error { return rec.Parallel(hundred...) }, nil))))
	r.want(x, 200)
}

func TestEachLaunchInFlightSamplesItsOwnInput(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newRig(t, sim.Attr{Seed: seed + 1})
			const launches, rowWords = 16, 8
			rows, out := must(compute.CreateSlice[float32](r.Context, launches*rowWords, nil)), must(compute.CreateSlice[float32](r.Context, launches, nil))
			g := must(r.CreateGraph(func(rec *compute.Recorder) error {
				source := compute.TextureSource{Buffer: rec.Input(4 * rowWords), Width: rowWords, Format: compute.FormatFloat32}
				return rec.Launch(r.shape("sample", 1, 1), compute.Tex(must(r.CreateTexture(source, nil))), compute.Value(float32(0.5)), ptr(rec.Input(4)))
			}, &compute.GraphAttr{Copies: launches}))
			want := make([]float32, launches)
			for i := range want {
				want[i] = float32(i + 1)
				must(rows.View())[i*rowWords] = want[i]
			}
			release := r.board.Hold()
			for i := range launches {
				r.ok([]*compute.Stream{r.a, r.b}[i%2].LaunchGraphWith(g, rows.Sub(i*rowWords, (i+1)*rowWords).Arg(), out.Sub(i, i+1).Arg()))
			}
			release()
			if r.clean(); !slices.Equal(must(out.View()), want) {
				t.Errorf("got %v, want %v", must(out.View()), want)
			}
		})
	}
}
