package graph

import (
	"sync/atomic"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/queue"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// layout is where things lie in each image of a graph. In order, they are:
//
//   - a progress word for each lane
//   - a timestamp for each event
//   - in a traced graph, a timestamp before each node and one after the last
//   - each launch's descriptor and parameters
//   - the commands
type layout struct {
	// events holds the offset of each event's timestamp.
	events                map[*Event]int
	times, data, commands int
	size                  int
	// words is the length of the commands.
	words int

	engines queue.Engines
	// lanes is the most that a stage has.
	lanes   int
	patches []patch
	headers []Header
	// branches describes the nodes to an observer, if there is one and the graph has branches.
	branches []tools.Node
	// prints says that a kernel may call printf.
	prints bool
	// barriers holds the offset of each cooperative launch's barrier in the launches' data.
	barriers []int
}

// image is one encoded copy of a graph.
type image struct {
	graph       *Graph
	bytes       []byte
	address     uint64
	description queue.Description
	// launch is the image's latest. The graph's lock guards it.
	launch queue.Point
}

func (g *Graph) layOut() {
	l := &g.layout
	l.events, l.times = map[*Event]int{}, fatal.RoundUp(l.lanes*progressBytes, hal.TimestampBytes)
	dataBytes := 0
	for i := range g.nodes {
		n := &g.nodes[i]
		if n.Launch != nil && n.Launch.Shape.Cooperative {
			l.barriers = append(l.barriers, dataBytes+n.Launch.Kernel.BarrierOffset())
		}
		dataBytes = fatal.Add(dataBytes, n.dataBytes())
		_, known := l.events[n.Event]
		switch {
		case n.Transfer != nil:
			l.engines |= queue.CopyEngine
		case n.Launch != nil:
			l.engines |= queue.ComputeEngine
			l.prints = !tags.Safety && (l.prints || n.Launch.Prints)
		case !known:
			l.events[n.Event] = l.times
			l.times += hal.TimestampBytes
		}
	}
	end := l.times
	if !tags.Safety && g.Traced {
		end = l.timeOf(len(g.nodes) + 1)
	}
	l.data = fatal.RoundUp(end, hal.DataAlign)
	l.commands = fatal.Add(l.data, dataBytes)
	l.size = fatal.RoundUp(l.commands+4*(nodeFrameWords+g.words), hal.DataAlign)
}

// timeOf returns the offset of the timestamp before a node.
func (l *layout) timeOf(node int) int { return l.times + node*hal.TimestampBytes }

// encode writes the image, and returns the length of its commands and its patches.
func (m *image) encode() (words int, patches []patch) {
	l, nodes := &m.graph.layout, m.graph.nodes
	found := func(p patch) {
		if p.argument != NoInput {
			patches = append(patches, p)
		}
	}
	room := memory.View[uint32](m.bytes[l.commands:])
	w, data := room[:0], l.data
	var launches chain
	lanes := 0 // of the node before
	for i := range nodes {
		n := &nodes[i]
		if m.graph.chains(&launches, n) {
			launches.extend(n.Launch, i, m.bytes, m.address, data, found)
		} else {
			launches = chain{first: n.Launch, last: data, lane: n.lane}
			if i > 0 && n.start != beside {
				w = clearLanes(beginNode(w, m.address, i), m.address, lanes)
			}
			w = m.encodeNode(w, i, data, found)
		}
		launches.reportLane(n, i, m.bytes, m.address)
		data, lanes = data+n.dataBytes(), n.lanes
	}
	if !tags.Safety && m.graph.Traced {
		w = hal.TimestampWhenIdle(w, m.address+uint64(l.timeOf(len(nodes))))
	}
	// The progress words go back to 0, for a launch that has not started. That also gives
	// a graph with no node some commands, since a segment cannot be empty.
	switch {
	case len(nodes) == 1: // Its word has stayed 0.
	case launches.first != nil && lanes <= 1:
		launches.report(m.bytes, m.address, 0)
	default:
		w = clearLanes(beginNode(w, m.address, 0), m.address, lanes)
	}
	fatal.Check(len(w) <= len(room), "a graph's commands stay in their room")
	return len(w), patches
}

// encodeNode appends the commands of the node at a position. Its data goes at an offset of the image.
func (m *image) encodeNode(w []uint32, position, data int, found func(patch)) []uint32 {
	l, n := &m.graph.layout, &m.graph.nodes[position]
	if !tags.Safety && m.graph.Traced {
		w = hal.Timestamp(w, m.address+uint64(l.timeOf(position)))
	}
	switch {
	case n.Launch != nil:
		return n.Launch.encode(w, m.bytes, m.address, data, found)
	case n.Event != nil:
		return hal.Timestamp(w, m.address+uint64(l.events[n.Event]))
	}
	for piece := range n.Transfer.Pieces {
		dst, src := hal.PieceSites(l.commands + 4*len(w))
		w = n.Transfer.Commands.Piece(w, piece)
		found(newPatch(m.bytes, AddAddress, src, n.Transfer.SrcInput))
		found(newPatch(m.bytes, AddAddress, dst, n.Transfer.DstInput))
	}
	return w
}

// rewind undoes what a dropped launch has left in the image: its progress, and the
// blocks that had arrived at a grid's barrier. A launch that finishes leaves neither.
func (m *image) rewind() {
	l := &m.graph.layout
	l.setProgress(m.bytes, 0)
	for _, offset := range l.barriers {
		memory.View[atomic.Uint32](m.bytes[l.data+offset:])[0].Store(0)
	}
}

// Running implements queue.GraphProgress.
func (m *image) Running([]byte) []queue.RunningNode { return m.graph.reached(m.bytes) }

// Times implements queue.GraphProgress.
func (m *image) Times(start, end uint64, report func(node *queue.Description, bytes int, start, end uint64)) {
	if tags.Safety {
		return
	}
	l := &m.graph.layout
	for i, n := range m.graph.nodes {
		from, to := queue.ReadTimestamp(m.bytes[l.timeOf(i):]), queue.ReadTimestamp(m.bytes[l.timeOf(i+1):])
		// A later launch of the same image may have overwritten them.
		if n.Event != nil || from < start || to < from || end < to {
			continue
		}
		bytes := 0
		if n.Transfer != nil {
			bytes = n.Transfer.Bytes
		}
		report(n.Description, bytes, from, to)
	}
}
