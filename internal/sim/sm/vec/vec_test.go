package vec

import (
	"bytes"
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/nvrm-go/nvrm/internal/testutil"
)

// TestMain makes the properties repeatable, unless -rapid.seed says otherwise.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", fmt.Sprint(testutil.Seed())); err != nil {
		panic(err)
	}
	m.Run()
}

var edges = []uint32{
	0, 1, 2, 31, 32, 33, 255, 256, 0x007fffff, 0x00800000, 0x3f000000, 0x3f800000, 0x3fc00000, 0x40200000, 0x4b000000,
	0x4effffff, 0x4f000000, 0x7f7fffff, 0x7f800000, 0x7f800001, 0x7fc00000, math.MaxInt32,
	0x00100000, 0x01ffffff, 0x3fe00000, 0x3ff00000, 0x40040000, 0x43300000, 0x7fefffff, 0x7ff00000, 0x7ff80000, 0, 0, // the high words of doubles
}

func drawRow(t *rapid.T) (row Row) {
	state, tame := rapid.Uint64().Draw(t, "row"), rapid.Bool().Draw(t, "tame")
	for i := range row {
		state = state*6364136223846793005 + 1442695040888963407
		row[i] = uint32(state >> 32)
		if tame { // no NaN
			row[i] &^= 1 << 30
		} else if state>>30&3 != 0 {
			row[i] = edges[row[i]>>8%uint32(len(edges))] | row[i]<<31
		}
	}
	return row
}

// compare runs ops on two copies of m, with the vector code and the portable code.
func compare(t *rapid.T, m *Machine, ops []Op) {
	twin := *m
	twin.Frame, twin.Windows = slices.Clone(m.Frame), slices.Clone(m.Windows)
	for i := range twin.Windows {
		twin.Windows[i].Bytes = bytes.Clone(m.Windows[i].Bytes)
	}
	got, want := runVector(m, &ops[0]), twin.runPortable(ops, 0)
	if got != want || m.Lanes != twin.Lanes {
		t.Fatalf("stopped at %d with lanes %#x, want %d and %#x", got, m.Lanes, want, twin.Lanes)
	}
	for i := range m.Frame {
		if m.Frame[i] != twin.Frame[i] {
			t.Fatalf("%+v: row %d is %x, want %x", ops[0], i, m.Frame[i], twin.Frame[i])
		}
	}
	for i := range m.Windows {
		if !bytes.Equal(m.Windows[i].Bytes, twin.Windows[i].Bytes) || m.Windows[i].Span != twin.Windows[i].Span {
			t.Fatalf("%+v: window %d differs", ops[0], i)
		}
	}
}

func needVector(t *testing.T) {
	if !accelerated {
		t.Skip("this processor has no vector code")
	}
}

func TestVectorArithmeticEqualsPortable(t *testing.T) {
	needVector(t)
	rapid.Check(t, func(t *rapid.T) {
		frame, constants := []Row{drawRow(t), drawRow(t), drawRow(t)}, []Row{drawRow(t), drawRow(t)}
		row := func(from int) Ref { return Ref(rapid.IntRange(from, 2).Draw(t, "ref")) * Next }
		for code := Move; code < codes; code++ {
			m := &Machine{Frame: slices.Clone(frame), Constants: constants, Active: max(rapid.Uint32().Draw(t, "active"), 1)}
			op := func() Op { return Op{Code: code, D: row(0), A: row(-2), B: row(-2), C: row(-2)} }
			if code == Ballot {
				m.Constants = make([]Row, 2)
				for i := range 5 {
					m.Row(Ref(i-2) * Next).Spread(rapid.Uint32().Draw(t, "condition"))
				}
			}
			ops := []Op{op(), op(), {Code: Stop}} // one operation on doubles, or a run of two others
			if ops[0].D == ops[1].D {
				ops[1].D = (ops[0].D + Next) % (3 * Next)
			}
			if code == Ballot { // its result is no condition
				ops = ops[1:]
			}
			compare(t, m, ops)
		}
	})
}

func TestVectorAccessEqualsPortable(t *testing.T) {
	needVector(t)
	const low, high, guard, size = 2, 5, 6, 2048 // the data rows 0 to 3 overlap the address
	lanes := rapid.OneOf(rapid.Just(on), rapid.Just(on), rapid.Uint32())
	rapid.Check(t, func(t *rapid.T) {
		for code := LoadU8; code <= Store128; code++ {
			window := Window{Bytes: make([]byte, size), Low: rapid.Uint32().Draw(t, "low"), High: 7}
			window.Span, window.Keep = uint32(size-code.Size()+1), Condition(rapid.Bool().Draw(t, "keep"))
			for i := range window.Bytes {
				window.Bytes[i] = byte(i*i>>3 + i)
			}
			m := &Machine{Frame: make([]Row, 7), Windows: []Window{{}, window}, Active: max(lanes.Draw(t, "active"), 1)}
			for i := range 4 {
				m.Frame[i] = drawRow(t)
			}
			stride, group := rapid.IntRange(0, 2).Draw(t, "stride"), rapid.SampledFrom([]int{32, 16, 8, 3}).Draw(t, "group")
			for i := range 32 {
				m.Frame[low][i] = window.Low + uint32((i%group*stride+i/group*5)*code.Size())
			}
			m.Frame[high].Fill(window.High)
			lane := rapid.IntRange(0, 31).Draw(t, "lane")
			switch rapid.IntRange(0, 9).Draw(t, "change") {
			case 1:
				m.Frame[high][lane]++
			case 2, 3, 4:
				offsets := []int{-code.Size(), 1, 2, 4, 8, size - code.Size(), size, math.MinInt32}
				m.Frame[low][lane] = window.Low + uint32(rapid.SampledFrom(offsets).Draw(t, "offset"))
			}
			op := Op{Code: code, A: low * Next, B: high * Next, Window: 1}
			if rapid.Bool().Draw(t, "guarded") {
				op.C, op.Flip = guard*Next, Condition(rapid.Bool().Draw(t, "flip"))
				m.Frame[guard].Spread(lanes.Draw(t, "guard") ^ op.Flip)
			}
			compare(t, m, []Op{op, op, {Code: Stop, C: op.C, Flip: ^op.Flip}, {Code: Stop}})
		}
	})
}

func TestFillAndLanes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var row Row
		want := rapid.Uint32().Draw(t, "value")
		if row.Spread(want); row.Lanes() != want {
			t.Fatalf("got lanes %#x, want %#x", row.Lanes(), want)
		}
		if row.Fill(want); slices.Min(row[:]) != want || slices.Max(row[:]) != want {
			t.Fatalf("got %x, want %x in each lane", row, want)
		}
	})
}

func TestHighest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		row, offset := drawRow(t), rapid.Uint32().Draw(t, "offset")
		got := row.Highest(offset)
		for i := range row {
			row[i] += offset
		}
		if want := slices.Max(row[:]); got != want {
			t.Fatalf("got %#x, want %#x", got, want)
		}
	})
}

func TestVectorFollowEqualsPortable(t *testing.T) {
	needVector(t)
	rapid.Check(t, func(t *rapid.T) {
		steps, start, upper := drawRow(t), rapid.Uint32().Draw(t, "start"), rapid.Uint32().Draw(t, "upper")
		lowOff, highOff := rapid.Uint32().Draw(t, "low"), rapid.Uint32().Draw(t, "high")
		var low, high Row
		for i := range low {
			low[i], high[i] = start+steps[i]+lowOff&(1<<i), upper^highOff&(1<<i)
		}
		got, portable := followVector(&low, &high, &steps, start, upper), followPortable(&low, &high, &steps, start, upper)
		if want := ^(lowOff | highOff); got != want || portable != want {
			t.Fatalf("got lanes %#x, and %#x from the portable code, want %#x", got, portable, want)
		}
	})
}
