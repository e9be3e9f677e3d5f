// Package graph holds work that is validated and encoded once, and then launched
// many times. It also holds events, since a graph can record them.
//
// A [Graph] is a list of [Node] values: copies and fills, kernel launches, and
// records of events. Encoding turns the nodes into an image in GPU memory: the
// kernels' descriptors and parameters, and one segment of commands. A launch
// queues a single operation that calls that segment, so its cost does not depend
// on the number of nodes. Kernels that follow each other are chained through their
// descriptors, so the GPU does not go idle between them. Parallel branches are chains
// that start with no wait between them (schedule.go).
//
// Some addresses and values are known only at launch (argument.go). The image has a
// patch site for each use of one, which the launch rewrites. Commands in flight
// must never be rewritten, and the GPU writes progress and times into an image. So
// a graph keeps a few images, and a launch needs one that is idle.
//
// Stalled streams could hold all of them. Another stream then does not wait: it
// encodes the nodes afresh into its own command ring (inline.go), which costs as
// much as queuing them one by one.
package graph

import (
	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/lockorder"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/queue"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// Graph is a recorded graph. Its maker fills in Resource and Traced, adds the nodes, and
// then calls Encode.
type Graph struct {
	// Resource stands for the graph, and all that it names, in queued work.
	Resource *queue.Resource
	// Traced adds a timestamp around each node. The safety build ignores it.
	Traced bool

	// nodes are in the order of recording, and after Encode in that of their commands.
	nodes     []Node
	recording recording
	// words bounds the commands of the nodes.
	words int
	// latestChain is the chain that the nodes so far end with.
	latestChain chain

	layout layout
	memory memory.Region
	inline inlineLaunch
	// sharedEvents are those that the graph must tell of each launch; see Event.
	sharedEvents []*Event
	clock        *Clock

	mu     lockorder.Graph
	images []image
	// latest is the index of the image that was launched last. stamp is that
	// launch's place among the records of the graph's events.
	latest int
	stamp  uint64
}

// MaxWords keeps a graph's commands within one pushbuffer segment.
const MaxWords = hal.MaxSegmentWords

// WordsWith returns the most words that the commands would have with one more node.
func (g *Graph) WordsWith(n *Node) int { return nodeFrameWords + g.words + g.wordsOf(n) }

// wordsOf bounds the commands for n as the next node. A chained launch has none, but it
// counts as a plain one, so that the limit on words also bounds the nodes.
func (g *Graph) wordsOf(n *Node) int {
	switch {
	case g.Depth() > 0: // It may start a lane, whose progress word is cleared afterwards.
		return nodeFrameWords + n.words() + hal.SemaphoreWords
	case g.chains(&g.latestChain, n):
		return nodeFrameWords + hal.PlainLaunchWords
	}
	return nodeFrameWords + n.words()
}

// chains reports whether n joins c. A trace needs commands between the nodes, for their timestamps.
func (g *Graph) chains(c *chain, n *Node) bool { return (tags.Safety || !g.Traced) && c.takes(n) }

// Add appends a node. It runs after all those before it, except those in other branches of an open fork.
func (g *Graph) Add(n Node) {
	n.index = len(g.nodes)
	g.nodes = append(g.nodes, n)
	g.recording.add(&n)
	g.words += g.wordsOf(&n)
	if g.Depth() == 0 && !g.chains(&g.latestChain, &n) {
		g.latestChain = chain{first: n.Launch}
	}
}

// Len returns the number of nodes.
func (g *Graph) Len() int { return len(g.nodes) }

// Spec is what Encode needs to know.
type Spec struct {
	Label  string
	Images int
	Heap   *memory.Heap
	Clock  *Clock
	// Observed says that an observer is told of operations, and so of the branches.
	Observed bool
}

// Encode writes the graph's images. It leaves nothing behind if it fails.
func (g *Graph) Encode(call *entry.Call, spec Spec) (err error) {
	g.schedule(spec.Observed)
	g.layOut()
	size := g.layout.size
	request := memory.Request{Size: fatal.Mul(size, spec.Images), Kind: tools.Driver, Label: "graph"}
	if g.memory, err = spec.Heap.Allocate(call, request); err != nil {
		return err
	}
	g.clock, g.images = spec.Clock, make([]image, spec.Images)
	description := queue.Describe(queue.KindGraph, spec.Label)
	description.Launches = g.layout.engines&queue.ComputeEngine != 0
	for i := range g.images {
		part := g.memory.Part(i*size, size)
		m := &g.images[i]
		m.graph, m.bytes, m.address = g, part.Bytes(), part.Address()
		m.description = description
		m.description.Graph = m
		// Every image has the same words at the same offsets.
		g.layout.words, g.layout.patches = m.encode()
	}
	g.inline.graph = g
	g.inline.description = description
	g.inline.description.Graph = &g.inline
	for e := range g.layout.events {
		if !e.follow(call, g) {
			g.sharedEvents = append(g.sharedEvents, e)
		}
	}
	return nil
}

// Close waits for the graph's launches and frees it, or holds its memory back.
// named lists all that the graph names.
func (g *Graph) Close(call *entry.Call, group *queue.Group, named []*queue.Resource) error {
	// The events keep the last launch's times, so that comes to an end first.
	hold, err := group.Withdraw(call, g.Resource, queue.Reach{}, named...)
	for e := range g.layout.events {
		e.forget(call, g)
	}
	return errs.First(err, group.Release(call, hold, g.free))
}

func (g *Graph) free(call *entry.Call) error {
	// A stale handle keeps the Graph itself on the Go heap, so that must be small.
	g.mu.Lock(&call.Held)
	g.nodes, g.sharedEvents, g.images, g.latestChain = nil, nil, nil, chain{}
	l := &g.layout
	l.events, l.patches, l.barriers, l.headers, l.branches = nil, nil, nil, nil, nil
	g.Resource.Memory = nil
	g.mu.Unlock(&call.Held)
	return g.memory.Free(call)
}
