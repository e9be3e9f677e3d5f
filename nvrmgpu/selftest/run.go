package selftest

import (
	"time"

	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
)

// The window has a copyArea, and then a report for each block.
const (
	wordBytes = 4
	copyBytes = 16 << 10
	fillBytes = 256

	filledAt    = copyBytes
	copiedAt    = filledAt + fillBytes
	reportsAt   = copiedAt + copyBytes
	reportBytes = (2 + len(signatures{})) * threads * wordBytes
)

type copyArea struct {
	source [copyBytes / wordBytes]uint32
	filled [fillBytes / wordBytes]uint32
	copied [copyBytes / wordBytes]uint32
}

// A launch has a block for each SM, and an SM has room for only one. So an SM is left
// out only if other work holds it until a neighbour has finished. The blocks of a further
// launch therefore stay on their SMs for longer, and twice as long each time.
const (
	maxLaunches    = 8
	firstLingering = 64 // microseconds
)

// Run tests the GPU with new data, and returns nil if every answer of every SM was
// right. It then has allocated nothing. Calls from several goroutines take turns.
//
// A wrong answer is [nvrmgpu.ErrHardware], with a [Failure]. It leaves the context
// usable, so [compute.Context.Recover] returns it as it is. If other work keeps an SM
// from the test through eight launches, the error is [nvrmgpu.ErrResource].
// Anything else is the error of a wait: [nvrmgpu.ErrTimeout] at the deadline, or a
// fault, for Recover to deal with. After any error the test can be run again.
//
//nvrm:call Test.Run subset=safety modes=all kind=wait
func run(call *entry.Call, t *test, deadline time.Time) error {
	call.SetDeadline(deadline)
	stream := handle.Of(t.stream).Object()
	if err := t.turn.Acquire(call); err != nil {
		return stream.Report(call, err)
	}
	defer t.turn.Release()
	// The work of a run that timed out may still be writing to the window.
	if err := stream.Synchronize(call); err != nil {
		return err
	}
	if _, err := call.Left(); err != nil {
		return stream.Report(call, err)
	}
	seed := t.seeds.next()
	if err := t.testCopyEngine(call, seed); err != nil {
		return err
	}
	return t.testSMs(call, seed)
}

func (t *test) testCopyEngine(call *entry.Call, seed uint32) error {
	area, data := t.copies, generator(seed)
	*area = copyArea{}
	for i := range area.source {
		area.source[i] = data.next()
	}
	stream, began := handle.Of(t.stream).Object(), t.Resets.Now()
	staging := compute.Region{Buffer: t.staging}
	window := func(offset int) compute.Region { return compute.Region{Buffer: t.window, OffsetBytes: offset} }
	queued := errs.First(
		stream.Copy(call, &compute.Copy{Dst: staging, Src: window(0), WidthBytes: copyBytes}),
		stream.Copy(call, &compute.Copy{Dst: window(copiedAt), Src: staging, WidthBytes: copyBytes}),
		stream.Fill(call, &compute.Fill{Dst: window(filledAt), WidthBytes: fillBytes, Value: seed, ElementBytes: wordBytes}))
	if err := t.await(call, queued, began); err != nil {
		return err
	}

	// The source may have been damaged too, so its data is drawn again.
	var wrong uint32
	data = generator(seed)
	for _, word := range &area.copied {
		wrong |= word ^ data.next()
	}
	for _, word := range &area.filled {
		wrong |= word ^ seed
	}
	if wrong != 0 {
		return wrongAnswer(CopyEngine, NoSM)
	}
	return nil
}

func (t *test) testSMs(call *entry.Call, seed uint32) error {
	t.right.compute(seed)
	t.survey.begin()
	for launches := range maxLaunches {
		clear(t.reports)
		lingering, began := (1<<launches)/2*firstLingering, t.Resets.Now()
		queued := handle.Of(t.stream).Object().Launch(call, &t.launch, compute.Ptr(t.window, reportsAt), compute.Value(seed),
			compute.Value(int32(t.launch.SharedBytes)), compute.Value(int32(lingering)), compute.Value(uint32(0)), compute.Value(^uint32(0)))
		if err := t.await(call, queued, began); err != nil {
			return err
		}
		if complete, err := t.survey.read(t.reports, seed, &t.right); complete || err != nil {
			return err
		}
	}
	return errs.New(errs.Resource, "only %d of the %d SMs took a block in %d launches, and their answers were right; other work may hold the rest",
		len(t.survey.tested), len(t.reports), maxLaunches)
}

// await waits for the work that has been queued since began, unless queued is an error.
func (t *test) await(call *entry.Call, queued error, began errs.Origin) error {
	if queued != nil {
		return queued
	}
	if err := handle.Of(t.stream).Object().Synchronize(call); err != nil {
		return err
	}
	// The stream does not report lost work, whose missing results would be taken for wrong ones.
	if t.Resets.Now() != began {
		dropped := errs.New(errs.WorkDropped, "the context was reset during a run, so the stream of %s may have lost work", t)
		dropped.Stream = t.Label()
		return errs.WithOrigin(dropped, began)
	}
	return nil
}
