package graph

import (
	"errors"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/queue"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// These say why a launch found no image to use.
var (
	errImagesOurs   = errors.New("the queue's own launches hold every image")
	errImagesTheirs = errors.New("other queues' launches hold the images")
)

// Launch queues the graph on q. It waits only for q's own earlier work.
func (g *Graph) Launch(call *entry.Call, q *queue.Queue, state *hal.State, args *Arguments) error {
	if !tags.Safety && g.layout.prints {
		q.ExpectOutput()
	}
	var record launchRecord
	for {
		p, err := g.tryLaunch(call, q, state, args, &record)
		switch err {
		case nil:
			for _, e := range record.sharedEvents {
				e.update(call, record.of(e))
			}
			return q.Queued(call, p)
		case errImagesTheirs:
			return g.inline.launch(call, q, state, args)
		case errImagesOurs:
			err = q.WaitForRoom(call, p)
		default:
			err = q.Resolve(call, p, err)
		}
		if err != nil {
			return err
		}
	}
}

// launchRecord is what a launch means to the graph's events.
type launchRecord struct {
	image *image
	point queue.Point
	stamp uint64
	// These are the graph's, as they were under its lock.
	events       map[*Event]int
	sharedEvents []*Event
}

// recordOf describes the latest launch of m. The caller holds g.mu.
func (g *Graph) recordOf(m *image) launchRecord {
	return launchRecord{m, m.launch, g.stamp, g.layout.events, g.sharedEvents}
}

func (r *launchRecord) of(e *Event) eventRecord {
	time := r.image.bytes[r.events[e]:][:hal.TimestampBytes]
	return eventRecord{point: r.point, time: time, graph: r.image.graph, stamp: r.stamp}
}

// latestRecord returns e's record in the latest launch. Its stamp is 0 if there was none.
func (g *Graph) latestRecord(call *entry.Call, e *Event) eventRecord {
	g.mu.Lock(&call.Held)
	defer g.mu.Unlock(&call.Held)
	record := g.recordOf(&g.images[g.latest])
	return record.of(e)
}

// tryLaunch is like queue.Queue.TrySubmit. If there are events to tell, it fills in record.
func (g *Graph) tryLaunch(call *entry.Call, q *queue.Queue, state *hal.State, args *Arguments, record *launchRecord) (queue.Point, error) {
	g.mu.Lock(&call.Held)
	defer g.mu.Unlock(&call.Held)
	if g.Resource.Withdrawn() {
		return queue.Point{}, g.Resource.Owner.Closed()
	}
	index, err := g.pickImage(q, args.Count > 0)
	m := &g.images[index]
	if err != nil {
		return m.launch, err
	}
	if !tags.Safety && g.Traced {
		m.launch.ReportSpans(call) // before this launch overwrites the last one's times
	}
	op := &queue.Operation{
		Description: &m.description, Engines: g.layout.engines, HandsOver: len(g.layout.events) > 0,
		Words: hal.StateWords, Uses: 1 + args.Count,
	}
	if g.layout.headers != nil {
		op.Words += headerWords(g.layout.headers)
	}
	p, err := q.TrySubmit(call, op, func(e *queue.Encoder) {
		if !g.begin(e, state, args) {
			return
		}
		if m.launch.Dropped() != nil {
			m.rewind()
		}
		if args.Count > 0 {
			m.supply(e, state, args, q.Slot())
		}
		if g.layout.branches != nil {
			e.Branches = tools.Branches{Launch: g.clock.next(), Nodes: g.layout.branches}
		}
		e.Call(m.address+uint64(g.layout.commands), g.layout.words)
	})
	if err != nil {
		return p, err
	}
	m.launch, g.latest = p, index
	if len(g.layout.events) > 0 {
		g.stamp = g.clock.next()
		*record = g.recordOf(m)
	}
	return p, nil
}

// supply gives the image the arguments of a launch on the queue in this slot.
func (m *image) supply(e *queue.Encoder, state *hal.State, args *Arguments, slot int) {
	l := &m.graph.layout
	for i := range l.patches {
		l.patches[i].apply(m.bytes, args, slot)
	}
	if l.headers != nil {
		e.Words = writeHeaders(e.Words, l.headers, state, args, slot, m.address, 0)
	}
}

// begin starts an operation of the graph, and reports whether all that it uses is open.
func (g *Graph) begin(e *queue.Encoder, state *hal.State, args *Arguments) bool {
	e.Use(g.Resource)
	for i := range args.Count {
		if input, _ := args.Input(i); input != nil {
			e.Use(input)
		}
	}
	if g.layout.engines&queue.ComputeEngine != 0 {
		e.BeginLaunches(state)
	}
	return !e.UsesClosed()
}

// pickImage returns an image that q may launch. With errImagesOurs it returns the
// one whose launch q must wait for.
func (g *Graph) pickImage(q *queue.Queue, patched bool) (int, error) {
	// A launch with arguments takes the images in turn, so the oldest is usually idle.
	oldest := g.latest + 1
	if oldest == len(g.images) {
		oldest = 0
	}
	if patched && g.images[oldest].launch.Over() {
		return oldest, nil
	}
	// The images are looked at from the latest back, so the oldest of each kind wins.
	ours, idle, anyTheirs := -1, -1, false
	for age := range g.images {
		i := g.latest - age
		if i < 0 {
			i += len(g.images)
		}
		switch launch := g.images[i].launch; {
		case !patched && (tags.Safety || !g.Traced) && launch.Queue() == q:
			// Nothing is rewritten, and one queue's launches do not overlap.
			return i, nil
		case launch.Over():
			idle = i
		case launch.Queue() == q:
			ours = i
		default:
			anyTheirs = true
		}
	}
	switch {
	case idle >= 0:
		return idle, nil
	case !tags.Safety && ours >= 0 && !patched:
		// A trace only prefers an idle image, so that no launch's times are overwritten.
		return ours, nil
	case anyTheirs:
		return 0, errImagesTheirs
	}
	return ours, errImagesOurs
}
