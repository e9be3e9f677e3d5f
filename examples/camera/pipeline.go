package main

import (
	"context"
	"errors"
	"image"
	"math"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
)

//go:generate go run github.com/nvrm-go/nvrm/cmd/nvrmbind coins.cu

const (
	// scale is the side of a cell, in pixels.
	scale = 3
	// leastRadius is that of the first filter, in pixels. Each next one has 1 more.
	leastRadius = 16
	// leastContrast is how much brighter than its surroundings a coin's rim must be, from 0 to 1.
	leastContrast = 0.15
)

// coin is one that was found, in the pixels of its frame.
type coin struct {
	centre image.Point
	radius int
}

// pipeline finds the coins in a frame of each camera.
type pipeline struct {
	gpu     *compute.Context
	kernels *Coins
	stream  *compute.Stream
	graph   *compute.Graph

	format        format
	width, height int // in cells
	branches      [cameras]branch
}

// branch has memory of its own, because nothing orders the two.
type branch struct {
	frames   [slots]compute.Slice[uint8]
	cells    compute.Slice[compute.Half]
	matches  compute.Slice[Match]
	findings compute.Slice[Findings]
}

func openPipeline(backend nvrmgpu.Backend, f format, fds [cameras][]int, deadline time.Duration) (*pipeline, error) {
	// The Timeout ends every wait, so a long deadline needs more than the default of 30 s.
	var attr compute.ContextAttr
	if deadline > 30*time.Second {
		attr.Timeout = deadline
	}
	gpu, err := compute.Open(backend, &attr)
	if err != nil {
		return nil, err
	}
	p := &pipeline{gpu: gpu, format: f, width: (f.width + scale - 1) / scale, height: (f.height + scale - 1) / scale}
	if err := p.open(fds); err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func (p *pipeline) close() error { return p.gpu.CloseAll() }

func (p *pipeline) open(fds [cameras][]int) (err error) {
	if p.kernels, err = OpenCoins(p.gpu); err != nil {
		return err
	}
	if p.stream, err = p.gpu.CreateStream(&compute.StreamAttr{Label: "cameras"}); err != nil {
		return err
	}
	err = errors.Join(p.fillRings(), p.openBranch(&p.branches[left], fds[left]), p.openBranch(&p.branches[right], fds[right]))
	if err != nil {
		return err
	}
	p.graph, err = p.gpu.CreateGraph(p.record, &compute.GraphAttr{Label: "find coins"})
	return err
}

func (p *pipeline) openBranch(b *branch, fds []int) (err error) {
	for slot, fd := range fds {
		frame, err := p.gpu.ImportBuffer(fd, &compute.ImportAttr{Label: "frame", ReadOnly: true})
		if err != nil {
			return err
		}
		if b.frames[slot], err = compute.SliceOf[uint8](frame); err != nil {
			return err
		}
	}
	if b.cells, err = compute.CreateSlice[compute.Half](p.gpu, p.width*p.height, &compute.BufferAttr{Label: "cells", GPUOnly: true}); err != nil {
		return err
	}
	if b.matches, err = compute.CreateSlice[Match](p.gpu, p.width*p.height, &compute.BufferAttr{Label: "matches", GPUOnly: true}); err != nil {
		return err
	}
	b.findings, err = compute.CreateSlice[Findings](p.gpu, 1, &compute.BufferAttr{Label: "findings"})
	return err
}

// fillRings makes each filter the mean just inside a circle, less the mean just outside it.
func (p *pipeline) fillRings() error {
	rings, err := p.kernels.Rings.View()
	if err != nil {
		return err
	}
	window := int(math.Sqrt(float64(len(rings))))
	for filter := range rings[0] {
		weights, totals := make([]float64, len(rings)), map[bool]float64{}
		for i := range weights {
			inside := float64(leastRadius+filter)/scale - math.Hypot(float64(i%window-window/2), float64(i/window-window/2))
			weights[i] = inside * math.Exp(-inside*inside)
			totals[inside > 0] += math.Abs(weights[i])
		}
		for i, weight := range weights {
			rings[i][filter] = compute.HalfOf(float32(weight / totals[weight > 0]))
		}
	}
	return nil
}

// record checks and encodes the work once. Each launch brings a frame and a gain for each camera.
func (p *pipeline) record(r *compute.Recorder) error {
	var branches []func(*compute.Recorder) error
	for _, b := range p.branches {
		luma, gain := compute.InputOf[uint8](r, p.format.bytes()), compute.ParamOf[float32](r)
		branches = append(branches, func(r *compute.Recorder) error { return p.recordBranch(r, b, luma, gain) })
		// The count is the first 4 bytes of the findings.
		if err := r.Fill(&compute.Fill{Dst: compute.Region{Buffer: b.findings.Buffer()}, WidthBytes: 4}); err != nil {
			return err
		}
	}
	return r.Parallel(branches...)
}

func (p *pipeline) recordBranch(r *compute.Recorder, b branch, luma compute.Slice[uint8], gain compute.Operand[float32]) error {
	frame := Frame{Luma: luma, Width: int32(p.format.width), Height: int32(p.format.height), Pitch: int32(p.format.pitch)}.InGraph()
	cells := Cells{Values: b.cells, Width: int32(p.width), Height: int32(p.height)}.InGraph()
	size := compute.Dim{X: p.width, Y: p.height}
	warpForEachTile := compute.Shape{Grid: compute.Cover(size, compute.Dim{X: 16}), Block: compute.Dim{X: 32}}
	k := p.kernels
	return errors.Join(
		k.RecordShrink(r, k.ShrinkShape(size), ShrinkOperands{Frame: frame, Scale: compute.Fixed[int32](scale), Gain: gain, Cells: cells}),
		k.RecordMatchRings(r, warpForEachTile, MatchRingsOperands{Cells: cells, Matches: b.matches}),
		k.RecordPick(r, k.PickShape(size), PickOperands{
			Matches: b.matches, Width: cells.Width, Height: cells.Height,
			Threshold: compute.Fixed[float32](leastContrast), Findings: b.findings,
		}))
}

// process runs the graph, and waits for it until ctx ends.
func (p *pipeline) process(ctx context.Context, captures [cameras]capture) (coins [cameras][]coin, err error) {
	l, r := captures[left], captures[right]
	err = p.stream.LaunchGraphWith(p.graph,
		p.branches[left].frames[l.slot].Arg(), compute.Value(1/l.exposure),
		p.branches[right].frames[r.slot].Arg(), compute.Value(1/r.exposure))
	if err != nil {
		return coins, err
	}
	if err := p.stream.Synchronize(ctx); err != nil {
		return coins, err
	}
	for side, b := range p.branches {
		view, err := b.findings.View()
		if err != nil {
			return coins, err
		}
		findings := &view[0]
		for _, found := range findings.Coins[:min(int(findings.Count), len(findings.Coins))] {
			centre := image.Pt(scale*int(found.X)+scale/2, scale*int(found.Y)+scale/2)
			coins[side] = append(coins[side], coin{centre, leastRadius + int(found.Match.Filter)})
		}
	}
	return coins, nil
}
