package queue

import (
	"strings"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/flight"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// The kinds of operation, as observers and messages spell them.
const (
	KindCopy   = "copy"
	KindFill   = "fill"
	KindLaunch = "launch"
	KindGraph  = "graph"
	KindRecord = "record"
	KindWait   = "wait"
	KindHost   = "host"
	KindSubmit = "submit"
)

// Description says what an operation is, for errors and traces. Many operations
// share one, and it never changes.
type Description struct {
	// Name is that of the kernel, the event or the graph.
	Kind, Name string
	// Launches says that the operation runs a kernel.
	Launches bool
	// Graph is set for the launch of a graph.
	Graph GraphProgress

	// work is Kind and Name, for the flight recorder.
	work *flight.Work
}

// Describe returns the description of an operation.
//
//go:noinline
func Describe(kind, name string) Description {
	// The name may be a part of something large, such as a module's table of strings.
	return Description{Kind: kind, Name: name, Launches: kind == KindLaunch, work: &flight.Work{Kind: kind, Name: strings.Clone(name)}}
}

// GraphProgress looks inside the launch of a graph. It is asked under the queue's
// lock, while the graph's memory is mapped.
type GraphProgress interface {
	// Running returns the node that the GPU has reached, or one for each unfinished branch.
	// data is the operation's own, as from Encoder.Data.
	Running(data []byte) []RunningNode
	// Times reports each node's GPU times, if they lie between start and end.
	Times(start, end uint64, report func(node *Description, bytes int, start, end uint64))
}

// RunningNode is a node of a graph, with its place in the order of recording.
type RunningNode struct {
	Index int
	*Description
}

func (d *Description) String() string {
	if d.Name == "" {
		return d.Kind
	}
	return d.Kind + " " + errs.Printable(d.Name)
}

// onlyWaits reports whether the operation does nothing but wait, and so cannot fault.
func (d *Description) onlyWaits() bool { return d.Kind == KindWait || d.Kind == KindHost }

// Engines is a set of the GPU's engines. Host, which runs semaphores in the order
// of the commands, is in none.
type Engines uint8

// The engines that run beside Host.
const (
	CopyEngine Engines = 1 << iota
	ComputeEngine

	AnyEngine = CopyEngine | ComputeEngine
)

// Operation declares what is about to be queued. Its sizes are upper bounds.
//
// Callers write &Operation{...}. The compiler fills a variable whose address is taken
// by way of a copy, and that stalls the processor for a tenth of an enqueue.
type Operation struct {
	Description *Description
	// Engines are those that the commands use. They decide how the operation is
	// ordered with the next; see encodeOperation.
	Engines Engines
	// HandsOver says that the CPU or another device may use the results of this and all
	// earlier operations, once its number shows; see cache.go.
	HandsOver bool
	// After is work that the operation follows from. If that work was dropped,
	// nothing is queued. The operation's commands see to the order itself.
	After Point

	Words     int
	DataBytes int // at most Queue.MaxDataBytes
	Uses      int
	// Bytes is the size of a copy or fill, for traces.
	Bytes int

	// outside is nil unless the operation waits for something other than queued work.
	outside *outsideWait
}

// outsideWait is the rest of a host function or of a wait for a fence.
type outsideWait struct {
	hostFunction func()

	// fence is the sequence number under which the backend knows a fence, in
	// epoch and no other. descriptor is the number that the application gave.
	fence      uint64
	epoch      *epoch
	descriptor int
	// producers is the work of this process that the fence stands for; see behind.go.
	producers []Point
}

// Encoder is an operation's room in the rings, lent to the function that writes it.
type Encoder struct {
	// Words is appended to.
	Words []uint32
	// Description starts as the Operation's.
	Description *Description
	// Branches is set by a graph that has some, and only if there is an observer.
	Branches tools.Branches

	queue *Queue
	// The data lies at this offset of the command ring.
	dataOffset, dataBytes int
	// state is the engine state that the channel will have after this operation.
	state *hal.State
	// maintained says that the operation is queued with regard for the L2 cache.
	maintained bool
	// usesEnd is the position in the ring of uses after this operation's.
	usesEnd uint64
	closed  *Resource
	// A segment from other memory runs after the first callAt words.
	callAt  int
	segment uint64
}

// Data returns the memory that the GPU may read until the operation is over,
// and its address there.
func (e *Encoder) Data() ([]byte, uint64) {
	commands := e.queue.commands
	return commands.Bytes[e.dataOffset:][:e.dataBytes], commands.Address + uint64(e.dataOffset)
}

// Use notes that the operation uses r. If r has been closed, nothing is queued.
func (e *Encoder) Use(r *Resource) {
	if r.withdrawn.Load() {
		e.closed = r
	}
	*e.queue.use(e.usesEnd) = r
	e.usesEnd++
}

// UsesClosed reports whether something that the operation uses has been closed.
// Its memory must then not be touched.
func (e *Encoder) UsesClosed() bool { return e.closed != nil }

// BeginLaunches comes once in an operation, before its first launch. It loads state
// unless the channel has it already, and takes up to hal.StateWords.
func (e *Encoder) BeginLaunches(state *hal.State) {
	// The addresses of QMDs come round again, in the ring and from graph to graph.
	e.Words = hal.ForgetQMDs(e.Words)
	if e.state != state {
		e.Words = state.Load(e.Words, e.queue.group.device.Chip)
		e.state = state
	}
}

// Call runs a segment from other memory at this point, once in an operation.
func (e *Encoder) Call(address uint64, words int) {
	e.callAt, e.segment = len(e.Words), hal.Entry(address, words)
}
