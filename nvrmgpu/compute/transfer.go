package compute

import (
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/queue"
)

// maxPieces is the most launches of the copy engine in one operation. A copy
// with more, one for each slice, takes several operations.
const maxPieces = 1024

var (
	copyDescription = queue.Describe(queue.KindCopy, "")
	fillDescription = queue.Describe(queue.KindFill, "")
)

func (t *transfer) description() *queue.Description {
	if t.fillBytes != 0 {
		return &fillDescription
	}
	return &copyDescription
}

// surface is the side as the copy engine sees it. It is zero for a Host slice.
func (s *side) surface() hal.Surface {
	switch {
	case s.buffer != nil:
		return hal.Surface{Address: s.buffer.address + uint64(s.Start), Pitch: s.Pitch, SlicePitch: s.SlicePitch}
	case s.array != nil:
		return hal.Surface{Address: s.array.region.Address() + uint64(s.level.Offset), Level: s.level, X: s.x, Y: s.y, Z: s.z}
	}
	return hal.Surface{}
}

// target is the side as memory that queued work may be using.
func (s *side) target(read bool) queue.Target {
	switch b := s.buffer; {
	case b != nil:
		return queue.Target{Memory: &b.resource.Memory[0], Reach: b.reach(), Aliased: b.shareable || b.variable, Read: read}
	case s.array != nil:
		return queue.Target{Memory: &s.array.resource.Memory[0], Aliased: s.array.imported != nil, Read: read}
	case s.host != nil:
		return queue.Target{Host: s.host[s.Start:s.End], Read: read}
	}
	return queue.Target{}
}

func (t *transfer) commands() hal.Transfer {
	return hal.Transfer{
		Dst: t.dst.surface(), Src: t.src.surface(), Width: t.Width, Height: t.Height, Depth: t.Depth,
		FillBytes: t.fillBytes, FillValue: t.fillValue,
	}
}

func (t *transfer) use(e *queue.Encoder) {
	t.dst.member().use(e)
	t.src.member().use(e)
}

// onlyCPU reports whether the GPU has no part in the transfer.
func (t *transfer) onlyCPU() bool { return t.dst.host != nil && t.src.member() == nil }

// complete runs t after the queued work that uses its memory, and waits for it.
// The CPU does the first wait, so that the context's own stream is never stalled,
// and one caller's copy never holds up another's.
func (c *gpuContext) complete(call *entry.Call, t *transfer) error {
	own := &c.own.queue
	if _, err := call.Left(); err != nil {
		return err
	}
	if t.Width == 0 {
		return own.Admit(call)
	}
	targets := [...]queue.Target{t.dst.target(false), t.src.target(true)}
	if err := c.group.After(call, own, targets[:]); err != nil {
		return err
	}
	if tell := c.Lib().Observer.HostCopy; tell != nil && (t.src.host != nil || t.dst.host != nil) {
		tell(t.Bytes())
	}
	if c.space.SharesCachedMemory.Load() && (t.onlyCPU() || t.src.host != nil) {
		// The CPU goes first, and its slice may be that of a cached buffer.
		if err := c.group.HandOverFinished(call); err != nil {
			return err
		}
	}
	if t.onlyCPU() {
		if err := own.Admit(call); err != nil {
			return err
		}
		return t.runOnCPU(call)
	}
	rest, err := c.own.run(call, t)
	if err != nil {
		return err
	}
	return own.Wait(call, rest)
}

// run queues t, and returns the point of what is still to be done of it.
func (s *stream) run(call *entry.Call, t *transfer) (queue.Point, error) {
	switch {
	case t.Width == 0:
		return queue.Point{}, s.queue.Admit(call)
	case t.onlyCPU():
		return queue.Point{}, s.runOnCPU(call, t)
	case t.dst.host != nil:
		return queue.Point{}, s.download(call, t)
	case t.src.host != nil:
		return s.upload(call, t)
	}
	return s.runOnGPU(call, t)
}

// submitPart queues one operation of a transfer, after the one that ends at previous.
func (s *stream) submitPart(call *entry.Call, previous queue.Point, op queue.Operation, encode func(*queue.Encoder)) (queue.Point, error) {
	if previous.Queue() != nil {
		// The Timeout covers the whole transfer, even if no part has to wait.
		if err := call.Continue(); err != nil {
			return queue.Point{}, s.queue.Report(call, previous, err)
		}
	}
	op.Engines, op.After = queue.CopyEngine, previous
	return s.queue.Submit(call, &op, encode)
}

func (s *stream) runOnGPU(call *entry.Call, t *transfer) (last queue.Point, err error) {
	commands := t.commands()
	pieces := commands.Plan()
	for first := 0; first < pieces && err == nil; first += maxPieces {
		n := min(pieces-first, maxPieces)
		op := queue.Operation{Description: t.description(), Words: n * hal.PieceWords, Uses: 2, Bytes: t.Bytes()}
		if n < pieces {
			op.Bytes = op.Bytes * n / pieces
		}
		last, err = s.submitPart(call, last, op, func(e *queue.Encoder) {
			t.use(e)
			e.Words = commands.Pieces(e.Words, first, n)
		})
	}
	return last, err
}
