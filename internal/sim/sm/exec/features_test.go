package exec

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/nvrm-go/nvrm/internal/sim/sm"
)

func openFeatures(t testing.TB, version int) *board {
	return openKernels(t, "features", version)
}

// features holds the oracles of the kernels in testdata/features.cu.
var features = map[string]func(*board){
	"collectives": checkCollectives, "atomics": checkAtomics, "control": checkControl, "spaces": checkSpaces,
	"locks": checkLocks, "sleep": checkSleep, "handover": checkHandover, "clocks": checkClocks, "stage": checkStage,
	"textures": checkTextures, "surfaces": checkSurfaces, "faults": checkFaults, "findings": checkFindings,
	"matrix moves": checkMatrixMoves, "uniform addresses": checkUniformAddresses,
}

// runClean runs a correct kernel with the checks on.
func (b *board) runClean(l *sm.Launch) {
	b.Helper()
	r := new(recorder)
	l.Checker = r
	if b.run(l); len(r.findings) != 0 {
		b.Error(&r.findings[0])
	}
}

func expect[T comparable](b *board, address uint64, n int, want func(i int) T) {
	b.Helper()
	for i, got := range get[T](b, address, n) {
		if got != want(i) {
			b.Fatalf("result %d is %v, want %v", i, got, want(i))
		}
	}
}

func checkCollectives(b *board) {
	const threads = 64
	in, random := make([]uint32, threads), rand.New(rand.NewPCG(3, 4))
	var twos uint32
	for i := range in {
		in[i] = random.Uint32()
		twos += in[i] >> 1 & 1
	}
	out := b.put(make([][16]uint32, threads))
	b.runClean(b.launch("collectives", flat(1), flat(threads), b.put(in), out))
	expect(b, out, threads, func(t int) [16]uint32 {
		x, lane, warp, first := in[t], t%32, in[t&^31:][:32], uint32(truth(t < 32))
		ballot := func(holds func(uint32) bool) (lanes uint32) {
			for i, v := range warp {
				lanes |= uint32(truth(holds(v))) << i
			}
			return lanes
		}
		want := [16]uint32{
			in[t&^7+int(x%8)], in[t-3*int(truth(t%16 >= 3))], in[t+5*int(truth(lane < 27))], in[t^9],
			ballot(func(v uint32) bool { return v&1 != 0 }), 2 + 3*first,
			ballot(func(v uint32) bool { return v%5 == x%5 }), -first, twos, 6,
			ballot(func(v uint32) bool { return v&4 != 0 }) & (0xffff << (t & 16)),
			uint32(pick(t%2 == 1, uint64(in[t^1]), uint64(in[t^1]+1)*2)), 2<<lane - 1,
		}
		if b.version >= 80 {
			for _, v := range in[t&^15:][:16] {
				want[13] += v
			}
			want[14] = slices.MinFunc(warp, func(p, q uint32) int { return int(int32(p)) - int(int32(q)) })
		}
		return want
	})
}

// checkAtomics runs the blocks on several workers at once.
func checkAtomics(b *board) {
	const blocks, threads, workers = 24, 96, 4
	type totals struct {
		Wide                                  uint64
		Least                                 int64
		Precise                               float64
		Sum                                   float32
		Halves, Count, Ored, Wrapped, Swapped uint32
	}
	out, tickets := b.put(make([]totals, 1+blocks)), b.put(make([]uint32, 1+blocks*threads))
	l := b.launch("atomics", flat(blocks), flat(threads), out, tickets)
	var group sync.WaitGroup
	for i := range workers {
		w, own, r := &b.worker, *l, new(recorder)
		if own.Checker = r; i > 0 {
			w = new(Worker)
		}
		group.Go(func() {
			if fault := b.runOn(w, &own, i, workers); fault != nil || len(r.findings) != 0 {
				b.Error(fault, r.findings)
			}
		})
	}
	group.Wait()
	expect(b, out, 1+blocks, func(i int) totals {
		n := uint32(pick(i == 0, blocks, 1))
		sum, halves := n*threads*(threads-1)/2, f16.Round(float64(2*n), 0)<<16|f16.Round(float64(n), 0)
		return totals{uint64(sum) << 24, 1 - threads, float64(sum), float32(n * threads), uint32(halves), n * threads, 1<<20 - 1, n * threads % 7, 2 * n * threads}
	})
	expect(b, tickets+4, blocks*threads, func(int) uint32 { return 1 })
}

func checkControl(b *board) {
	const threads, n = 64, 20
	total := func(t int) int32 {
		total := []int32{0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55}[t%11]
		if t%2 == 1 {
			total = int32(t % 11 * 3)
		}
		for i := range min(n, t) {
			for j := 0; j < t%5 && total <= 90; j++ {
				total += []int32{3, -1, 4, -1, 5, -9, 2, 6}[(i+j+t)%8]
			}
		}
		return total
	}
	out := b.put(make([]int32, threads))
	b.runClean(b.launch("control", flat(1), flat(threads), out, n))
	expect(b, out, threads, func(t int) int32 { return total(t) + total(t^1) })
}

func checkSpaces(b *board) {
	out := b.put(make([]int32, 50))
	b.runClean(b.launch("spaces", flat(1), flat(50), out, 0))
	expect(b, out, 50, func(t int) int32 { return int32([]int{1000, 2000 - t, 0}[t%3] - t) })
}

func checkLocks(b *board) {
	total := b.put([]int32{0})
	b.runClean(b.launch("locks", flat(1), flat(70), b.put([]int32{0}), total))
	expect(b, total, 1, func(int) int32 { return 69 * 70 / 2 })
	b.runClean(b.launch("relay", flat(1), flat(96), b.put([]int32{0})))
	b.runClean(b.launch("relay", flat(1), flat(32), b.put([]int32{0})))
}

func checkSleep(b *board) {
	for sleeps := range 2 {
		flag, w := b.put(make([]int32, 65)), &b.worker
		if fault := w.Bind(b.launch("spin", flat(1), flat(64), flag, sleeps), &b.code); fault != nil {
			b.Fatal(fault)
		}
		w.Start(sm.Dim{})
		for range 3 {
			before := w.Executed()
			done, fault := w.Run(5000)
			if ran := w.Executed() - before; done || fault != nil || ran > 5000+2*turnLength || (ran < 100) != (sleeps == 1) {
				b.Fatalf("a kernel that waits (sleeps %d) ran %d instructions of 5000: done %v, fault %v", sleeps, ran, done, fault)
			}
			w.ForgetRegions()
		}
		b.bytes(flag)[0] = 1
		if done, fault := w.Run(5000); !done || fault != nil {
			b.Fatalf("after the flag was raised: done %v, fault %v", done, fault)
		}
		w.Stop()
		expect(b, flag+4, 64, func(int) int32 { return 7 })
	}
}

func checkHandover(b *board) {
	out := b.put(make([]int32, 32))
	b.runClean(b.launch("handover", flat(1), flat(64), out))
	expect(b, out, 32, func(t int) int32 { return int32(63 - t) })
}

func checkClocks(b *board) {
	out := b.put(make([]uint64, 3))
	l := b.launch("clocks", flat(1), flat(1), out)
	l.Clock = func() uint64 { return 77 << 33 }
	b.runClean(l)
	if got := get[uint64](b, out, 3); got[0] >= got[2] || got[1] != 77<<33 {
		b.Errorf("clock, timer and clock are %d", got)
	}
}

func checkStage(b *board) {
	if b.version < 87 {
		return // sm_72 has no asynchronous copies
	}
	in := ramp[uint8](512, 251)
	out := b.put(in)
	b.runClean(b.launch("stage", flat(1), flat(32), b.put(in), out))
	expect(b, out, len(in), func(i int) uint8 { return in[i] * uint8(truth(i%16 < i/16%17)) })

	words := ramp[float32](3*64, 1000)
	out = b.put(words)
	b.runClean(b.launch("phases", flat(1), flat(64), b.put(words), out))
	expect(b, out, len(words), func(i int) float32 { return words[i^63] })

	out = b.put(make([]uint32, 64))
	b.runClean(b.launch("generic_arrivals", flat(1), flat(64), out, 0))
	expect(b, out, 64, func(i int) uint32 { return uint32(i^63) * 3 })
}

func checkUniformAddresses(b *board) {
	in, out := b.put([]uint32{5, 6, 7, 8}), b.put(make([]uint32, 4))
	for other, want := range map[uint64][4]uint32{in: {5, 8, 0, 0}, 0xfe<<32 + 8: {5, 8, 1, 0}, 0xfd<<32 + 8: {5, 8, 0, 1}} {
		b.runClean(b.launch("uniform_addresses", flat(1), flat(1), in, out, other, uint64(1<<60), 2))
		expect(b, out, 1, func(int) [4]uint32 { return want })
	}
}

func kindOf(f *sm.Fault) sm.FaultKind {
	if f == nil {
		return 0
	}
	return f.Kind
}

func checkFaults(b *board) {
	out := b.put(make([]int32, 128))
	for _, c := range []struct {
		kernel, instruction string
		at                  int
		want                sm.FaultKind
		address             uint64
	}{
		{"poke", "STG", 512, sm.Unmapped, out + 512},
		{"poke", "STG", -4, sm.Unmapped, out - 4},
		{"poke", "STG", 2, sm.Misaligned, out + 2},
		{"trap", "BPT", 1, sm.Trap, 0},
		{"pokeShared", "STS", 91, sm.SharedOutOfRange, uint64(b.sharedStart() + 512)},
		{"pokeLocal", "STL", 1000, sm.LocalOutOfRange, 0xfffdc0 - 512 + 4000},
	} {
		b.runClean(b.launch(c.kernel, flat(2), flat(64), out, 0))
		f := b.try(b.launch(c.kernel, flat(2), flat(64), out, c.at))
		if kindOf(f) != c.want || f.Instruction != c.instruction || f.Address != c.address || f.Thread != (sm.Dim{X: 37}) {
			b.Errorf("%s at %d: got %v, want %v at %#x", c.kernel, c.at, f, c.want, c.address)
		}
	}
	b.runClean(b.launch("stuck", flat(1), flat(64), out, 0))
	if f := b.try(b.launch("stuck", flat(1), flat(64), out, 1)); kindOf(f) != sm.Deadlock || f.Instruction != "BAR" {
		b.Errorf("a barrier for more threads than there are: got %v", f)
	}
	b.regions[len(b.regions)-1].Writable = false
	if f := b.try(b.launch("poke", flat(1), flat(1), out, 0)); kindOf(f) != sm.ReadOnly || !f.Write {
		b.Errorf("a store to read-only memory: got %v", f)
	}
}

// checkFindings runs each wrong kernel and its corrected twin, in several orders of the warps.
func checkFindings(b *board) {
	out := b.put(make([]int32, 64))
	for _, c := range []struct {
		kernel string
		wrong  int
		want   sm.FaultKind
	}{
		{"readAfterWrite", 1, sm.SharedRace}, {"writeAfterRead", 1, sm.SharedRace}, {"withinWarp", 1, sm.SharedRace},
		{"sameByte", 1, sm.SharedRace}, {"afterAtomics", 1, sm.SharedRace},
		{"skippedBarrier", 1, sm.DivergentBarrier}, {"twoBarriers", 1, sm.DivergentBarrier},
		{"pokeShared", 33, sm.SharedOutOfRange}, {"pokeLocal", 128, sm.LocalOutOfRange}, {"pokeLocal", -1, sm.LocalOutOfRange},
	} {
		for seed := range uint64(4) {
			right, wrong, r := b.launch(c.kernel, flat(2), flat(64), out, 0), b.launch(c.kernel, flat(2), flat(64), out, c.wrong), new(recorder)
			right.Seed, wrong.Seed, wrong.Checker = seed, seed, r
			wrong.LocalBytes += 32 // room below the stack
			b.runClean(right)
			b.run(wrong)
			kinds := 0
			for _, f := range r.findings {
				kinds |= 1 << f.Kind
			}
			if kinds != 1<<c.want || len(r.findings) > 3 {
				b.Errorf("%s, seed %d: got %d kinds in %+v, want %v", c.kernel, seed, bits.OnesCount(uint(kinds)), r.findings, c.want)
			}
		}
	}
}
