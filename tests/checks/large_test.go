package checks

import (
	"bytes"
	"context"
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
