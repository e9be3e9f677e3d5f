package graph

import (
	"slices"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// A channel has two ways to order work: a kernel's descriptor can start the next kernel,
// and a wait for idle comes after all that is running. So branches run as a list of
// stages, with a wait between one stage and the next. A stage has one or more lanes. Each
// lane is a chain of kernels, and nothing orders it against the stage's other lanes.
//
// Whatever needs an idle engine has a stage of its own; see Node.runsAlone.

// MaxLanes is the most branches that run together. Each has a progress word, and
// they all fit before the first descriptor.
const MaxLanes = hal.DataAlign / progressBytes

// stage lists the nodes of each lane.
type stage struct {
	lanes [][]int
	alone bool
}

// sequence is the schedule of a graph, or of one branch.
type sequence struct {
	stages []stage
	// mirrored lists its nodes as if each fork had been recorded from its last branch to its first.
	mirrored []int
}

// append adds a stage. A single lane continues the one before it, which saves the wait.
func (s *sequence) append(next stage) {
	if n := len(s.stages); n > 0 && s.stages[n-1].isOneChain() && next.isOneChain() {
		lane := &s.stages[n-1].lanes[0]
		*lane = append(*lane, next.lanes[0]...)
		return
	}
	s.stages = append(s.stages, next)
}

func (s *stage) isOneChain() bool { return !s.alone && len(s.lanes) == 1 }

// appendParallel adds branches. In each round, they first run what must run alone, and
// then all run their next kernels together.
func (s *sequence) appendParallel(branches []sequence) {
	for _, b := range slices.Backward(branches) {
		s.mirrored = append(s.mirrored, b.mirrored...)
	}
	for len(branches) > 0 {
		var lanes [][]int
		for i := range branches {
			b := &branches[i]
			for ; len(b.stages) > 0 && b.stages[0].alone; b.stages = b.stages[1:] {
				s.append(b.stages[0])
			}
			if len(b.stages) > 0 {
				lanes, b.stages = append(lanes, b.stages[0].lanes...), b.stages[1:]
			}
		}
		for together := range slices.Chunk(lanes, MaxLanes) {
			s.append(stage{lanes: together})
		}
		branches = slices.DeleteFunc(branches, func(b sequence) bool { return len(b.stages) == 0 })
	}
}

// recording is the schedule of a graph whose nodes are still being added.
type recording struct {
	whole sequence
	// forks holds the branches so far of each open fork, the innermost last.
	forks    [][]sequence
	branched bool
}

// current returns the sequence that takes the next node.
func (r *recording) current() *sequence {
	if len(r.forks) == 0 {
		return &r.whole
	}
	branches := r.forks[len(r.forks)-1]
	return &branches[len(branches)-1]
}

func (r *recording) add(n *Node) {
	s := r.current()
	s.append(stage{lanes: [][]int{{n.index}}, alone: n.runsAlone()})
	s.mirrored = append(s.mirrored, n.index)
}

// Depth returns the number of open forks.
func (g *Graph) Depth() int { return len(g.recording.forks) }

// Fork opens a fork, and its first branch.
func (g *Graph) Fork() {
	g.recording.forks, g.latestChain = append(g.recording.forks, make([]sequence, 1)), chain{}
}

// NextBranch starts another branch of the innermost fork.
func (g *Graph) NextBranch() {
	r := &g.recording
	branches := &r.forks[len(r.forks)-1]
	*branches, r.branched = append(*branches, sequence{}), true
}

// Join closes the innermost fork. The next node comes after all its branches.
func (g *Graph) Join() {
	r := &g.recording
	branches := r.forks[len(r.forks)-1]
	r.forks = r.forks[:len(r.forks)-1]
	r.current().appendParallel(branches)
}

// start says how a node is ordered against those before it in the commands.
type start uint8

const (
	afterPrevious start = iota // by a chain if it can be, and otherwise by a wait
	afterAll                   // by a wait
	beside                     // not at all: it starts a further lane of its stage
)

// schedule puts the nodes in the order of their commands, and ends the recording.
func (g *Graph) schedule(observed bool) {
	r := g.recording
	g.recording, g.layout.lanes = recording{}, 1
	if !r.branched {
		return
	}
	// A trace needs a wait around each node, so its branches run as they were recorded.
	if tags.Safety || !g.Traced {
		g.arrange(r.whole.stages)
	}
	if observed {
		g.describeBranches(r.whole.mirrored)
	}
}

func (g *Graph) arrange(stages []stage) {
	arranged, lanesBefore := make([]Node, 0, len(g.nodes)), 1
	for _, s := range stages {
		first := len(arranged)
		for lane, indices := range s.lanes {
			head := len(arranged)
			for _, index := range indices {
				n := g.nodes[index]
				n.lane, n.lanes = lane, len(s.lanes)
				arranged = append(arranged, n)
			}
			if lane > 0 {
				arranged[head].start = beside
			}
		}
		if lanesBefore > 1 || len(s.lanes) > 1 {
			arranged[first].start = afterAll
		}
		lanesBefore = len(s.lanes)
		g.layout.lanes = max(g.layout.lanes, lanesBefore)
	}
	g.nodes = arranged
}

// describeBranches prepares what observers are told of each launch.
func (g *Graph) describeBranches(mirrored []int) {
	mirroredIndex := make([]int, len(mirrored))
	for i, index := range mirrored {
		mirroredIndex[index] = i
	}
	g.layout.branches = make([]tools.Node, len(g.nodes))
	for i := range g.nodes {
		n, told := &g.nodes[i], &g.layout.branches[i]
		*told = tools.Node{Index: n.index, Mirrored: mirroredIndex[n.index], Kind: n.Description.Kind, Beside: n.start == beside}
		if n.Transfer != nil {
			told.Works = n.Transfer.Pieces
		} else if n.Launch != nil {
			told.Works = 1
		}
	}
}
