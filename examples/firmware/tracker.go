package main

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
)

//go:generate go run github.com/nvrm-go/nvrm/cmd/nvrmbind tracks.cu

const (
	trackCount  = 4096
	stepSeconds = 1.0 / 64
)

var errDisagree = errors.New("the two computations disagree")

// tracker is the safety-related function. The driver reports work that faults or is lost, but
// cannot know whether an answer is right. So each is computed twice, and the two are compared.
type tracker struct {
	// tracks has only what has been checked. The GPU gets copies, so a step that fails can be repeated.
	tracks []Track

	kernels  *Tracks
	stream   *compute.Stream
	done     *compute.Event
	replicas [2]replica
}

// replica is one of the two computations. They share no memory, and give each track to
// another thread, so that one bad page or one faulty lane of an SM cannot spoil both alike.
type replica struct {
	args AdvanceArgs
	// These are the CPU's views of the arguments' memory.
	tracks    []Track
	positions []float32
}

// newTracker leaves what it makes to the context's CloseAll.
func newTracker(gpu *compute.Context) (t *tracker, err error) {
	t = &tracker{tracks: make([]Track, trackCount)}
	for i := range t.tracks {
		t.tracks[i].Velocity = float32(i%32 + 1)
	}
	if t.kernels, err = OpenTracks(gpu); err != nil {
		return nil, err
	}
	if t.stream, err = gpu.CreateStream(&compute.StreamAttr{Label: "tracker"}); err != nil {
		return nil, err
	}
	if t.done, err = gpu.CreateEvent(&compute.EventAttr{Label: "advanced"}); err != nil {
		return nil, err
	}
	for i := range t.replicas {
		r := &t.replicas[i]
		r.args = AdvanceArgs{Count: trackCount, Seconds: stepSeconds, Mirrored: i == 1}
		if r.args.Tracks, r.tracks, err = createShared[Track](gpu, "tracks"); err != nil {
			return nil, err
		}
		if r.args.Positions, r.positions, err = createShared[float32](gpu, "positions"); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// createShared makes an element for each track, as the GPU and as the CPU see it.
func createShared[T any](gpu *compute.Context, label string) (compute.Slice[T], []T, error) {
	slice, err := compute.CreateSlice[T](gpu, trackCount, &compute.BufferAttr{Label: label})
	if err != nil {
		return slice, nil, err
	}
	view, err := slice.View()
	return slice, view, err
}

// advance moves every track on by one step. If it fails, it has changed none.
func (t *tracker) advance(deadline time.Time) error {
	shape := t.kernels.AdvanceShape(compute.Dim{X: trackCount})
	for _, r := range &t.replicas {
		copy(r.tracks, t.tracks)
		// NaN equals nothing, so a position that is never computed cannot pass.
		for i := range r.positions {
			r.positions[i] = float32(math.NaN())
		}
		if err := t.kernels.Advance(t.stream, shape, r.args); err != nil {
			return err
		}
	}
	if err := t.stream.Record(t.done); err != nil {
		return err
	}
	if err := t.done.WaitUntil(deadline); err != nil {
		return err
	}

	// One kernel gives the same bits on every SM, so the comparison needs no tolerance.
	first, second := t.replicas[0].positions, t.replicas[1].positions
	for i := range t.tracks {
		if first[i] != second[i] {
			return fmt.Errorf("%w: track %d is at %v and at %v", errDisagree, i, first[i], second[i])
		}
	}
	for i := range t.tracks {
		t.tracks[i].Position = first[i]
	}
	return nil
}
