package checks

import (
	"bytes"
	"context"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/sim"
)

// A large copy runs on several threads when it is watched, and these many would use up the checks' budget if they did
// not pay for themselves.
func TestEveryLargeCopyIsWatched(t *testing.T) {
	const size, copies = 8<<20 + 12345, 48
	inBubble(t, func(r *rig) {
		src, dst := r.buffer("src", size), r.buffer("dst", size)
		from, to := must(src.Bytes()), must(dst.Bytes())
		queue := func() {
			r.ok(r.a.Copy(&compute.Copy{Dst: compute.Region{Buffer: dst}, Src: compute.Region{Buffer: src}, WidthBytes: size}))
		}
		for range copies {
			queue()
			r.ok(r.a.Synchronize(context.Background()))
		}
		for i := range from {
			from[i] = byte(i%251 + 1)
		}
		queue()
		synctest.Wait()
		if bytes.Count(to, []byte{0}) != size {
			r.Error("the copy shows before a wait")
		}
		r.ok(r.wait())
		if !bytes.Equal(to, from) {
			r.Error("the copy is wrong")
		}
		r.clean()

		for _, raced := range [][]byte{from, to} {
			queue()
			synctest.Wait()
			raced[size/2] = 0
			r.ok(r.wait())
			if found := r.board.TakeFindings(); len(found) != 1 || found[0].Kind != sim.HostRace || found[0].Offset != size/2 {
				r.Errorf("got %v, want a HostRace at %d", found, size/2)
			}
			from[size/2] = 1
		}
		if lapses := r.board.Lapses(); len(lapses) != 0 {
			r.Errorf("the lapses are %q", lapses)
		}
	})
}

// After a copy, the checks keep one record of the pages that its two sides have in common. Whatever then happens to one
// side must leave the other's old bytes, results and findings alone.
func TestBuffersStayApartAfterCopiesBetweenThem(t *testing.T) {
	const page, size, rounds = 16 << 10, 80<<10 + 100, 300
	inBubble(t, func(r *rig) {
		random, labels := rand.New(rand.NewPCG(1, 2)), []string{"x", "y", "z"}
		var buffers [3]*compute.Buffer
		var got, want [3][]byte
		for i, label := range labels {
			buffers[i] = r.buffer(label, size)
			got[i], want[i] = must(buffers[i].Bytes()), make([]byte, size)
		}
		compare := func(round int, when string) {
			for i, label := range labels {
				if !bytes.Equal(got[i], want[i]) {
					r.Fatalf("in round %d, %s has the wrong bytes %s", round, label, when)
				}
			}
		}
		offset := func() int { return []int{0, 0, page, random.IntN(page)}[random.IntN(4)] }
		for round := range rounds {
			i, at := random.IntN(3), random.IntN(size)
			got[i][at], want[i][at] = byte(round), byte(round)

			src := random.IntN(3)
			dst, from, to := (src+1+random.IntN(2))%3, offset(), offset()
			n := size - max(from, to) - offset()
			r.ok(r.a.Copy(&compute.Copy{
				Dst: compute.Region{Buffer: buffers[dst], XBytes: to}, Src: compute.Region{Buffer: buffers[src], XBytes: from}, WidthBytes: n,
			}))
			synctest.Wait()
			compare(round, "before the wait")
			copy(want[dst][to:], want[src][from:][:n])

			if random.IntN(3) == 0 {
				i, at = src, from+random.IntN(n)
				if random.IntN(2) == 0 {
					i, at = dst, at-from+to
				}
				got[i][at]++
				want[i][at] = got[i][at]
				r.ok(r.wait())
				r.found(sim.HostRace, place{label: labels[i], offset: at})
			}
			r.clean()
			compare(round, "after the wait")
		}
	})
}
