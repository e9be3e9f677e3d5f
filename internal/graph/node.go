package graph

import (
	"github.com/nvrm-go/nvrm/internal/fatal"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/queue"
)

// Node is one operation of a graph. Exactly one of Transfer, Launch and Event is set.
type Node struct {
	Description *queue.Description

	Transfer *Transfer
	Launch   *Launch
	Event    *Event

	// index is its place in the order of recording, by which errors name it.
	index int
	start start
	// It runs in this lane of a stage of so many. Both are 0 in a graph with no branches.
	lane, lanes int
}

// runsAlone reports whether the node cannot overlap another. Host waits for idle whenever
// it changes engines, and the copy engine runs one transfer at a time. An event's timestamp
// needs a wait, and so does a change of local memory. A cooperative grid needs all the SMs.
func (n *Node) runsAlone() bool {
	return n.Launch == nil || n.Launch.Shape.Cooperative || n.Launch.Kernel.HasOwnLocalMemory()
}

// Transfer is a copy or a fill.
type Transfer struct {
	_ [0]func() // saves firmware a function for ==
	// Commands has been planned, into this many pieces.
	Commands hal.Transfer
	Pieces   int
	Bytes    int
	// DstInput and SrcInput are the inputs that the sides lie in, or NoInput. The
	// address of such a side is its offset in the input.
	DstInput, SrcInput int
}

// Launch is a kernel with its arguments.
type Launch struct {
	Kernel *hal.Kernel
	Shape  hal.Shape
	// Prints says that the kernel may call printf.
	Prints bool
	// Parameters are copied to ParametersOffset of the launch's data.
	Parameters       []byte
	ParametersOffset int
	Uses             []Use
}

// nodeFrameWords bounds the commands between two nodes: the progress word, which
// also waits for the first of them, and a timestamp.
const nodeFrameWords = 2 * hal.SemaphoreWords

// words bounds the node's own commands, as far as a graph could hold them.
func (n *Node) words() int {
	switch {
	case n.Transfer != nil:
		return min(n.Transfer.Pieces, MaxWords) * hal.PieceWords
	case n.Launch != nil:
		return n.Launch.Kernel.LaunchWords()
	}
	return hal.SemaphoreWords
}

// dataBytes is the room that the node needs for a descriptor and parameters.
func (n *Node) dataBytes() int {
	if n.Launch == nil {
		return 0
	}
	return fatal.RoundUp(n.Launch.Kernel.DataBytes, hal.DataAlign)
}

// encode writes the launch's data at an offset of bytes, which the GPU sees at
// address, and appends its commands. It calls found for each use of an argument.
func (l *Launch) encode(w []uint32, bytes []byte, address uint64, offset int, found func(patch)) []uint32 {
	w = l.Kernel.Launch(w, memory.View[uint32](bytes[offset:]), address+uint64(offset), &l.Shape)
	l.writeParameters(bytes, offset, found)
	return w
}

func (l *Launch) writeParameters(bytes []byte, offset int, found func(patch)) {
	parameters := offset + l.ParametersOffset
	copy(bytes[parameters:], l.Parameters)
	for _, use := range l.Uses {
		found(newPatch(bytes, use.Kind, hal.ParameterSite(parameters+use.Offset), use.Argument))
	}
}

// chain is a run of launches in which each one's QMD starts the next, and stores the
// progress word. Only the first has commands. The zero chain takes no node.
type chain struct {
	first *Launch
	// last is the offset of the latest launch's data.
	last int
	lane int
}

func (c *chain) takes(n *Node) bool {
	return c.first != nil && n.Launch != nil && n.start == afterPrevious && n.Launch.Kernel.CanFollow(c.first.Kernel)
}

// extend is Launch.encode for the node at this position, which the chain takes. The
// progress words lie at the start of bytes.
func (c *chain) extend(l *Launch, position int, bytes []byte, address uint64, offset int, found func(patch)) {
	c.report(bytes, address, position)
	l.Kernel.Follow(memory.View[uint32](bytes[c.last:]), memory.View[uint32](bytes[offset:]), address+uint64(offset), &l.Shape)
	l.writeParameters(bytes, offset, found)
	c.last = offset
}

// reportLane follows the encoding of n, the node at this position. Where lanes run side by
// side, no wait says that one of them is done, so even its last launch reports.
func (c *chain) reportLane(n *Node, position int, bytes []byte, address uint64) {
	if n.lanes > 1 {
		c.report(bytes, address, position+1)
	}
}

// report makes the chain's last launch store a position in its lane's progress word as it ends.
func (c *chain) report(bytes []byte, address uint64, position int) {
	c.first.Kernel.ReleaseAtEnd(memory.View[uint32](bytes[c.last:]), address+uint64(c.lane*progressBytes), uint32(position))
}
