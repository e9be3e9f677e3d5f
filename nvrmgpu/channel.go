package nvrmgpu

import (
	"cmp"
	"strconv"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/queue"
)

// Priority is how often a channel group gets a turn on a busy GPU: its level
// of interleave in the runlist.
type Priority int

// The priorities.
const (
	PriorityLow Priority = iota // the default of every process
	PriorityMedium
	PriorityHigh
)

// String returns "low", "medium" or "high".
func (p Priority) String() string { return core.EnumName(p, "Priority", "low", "medium", "high") }

// ChannelGroup is the unit of scheduling and of faults: a fault in one channel
// stops all the group's channels for good. It holds up to 128 of them.
//
//nvrm:close safety Close ends the group, after its channels.
type ChannelGroup handle.Ref[channelGroup]

type channelGroup struct {
	core.Object
	device *core.Device
	group  queue.Group
}

// ChannelGroupAttr holds the attributes of [Device.CreateChannelGroup].
type ChannelGroupAttr struct {
	// Label names the group in errors.
	Label    string
	Priority Priority
	// Timeslice is the length of a turn, from 1 to 50 ms. The default is the
	// kernel's, about 1 ms.
	Timeslice time.Duration
}

// CreateChannelGroup makes a group with no channel.
//
//nvrm:call Device.CreateChannelGroup subset=safety modes=init
func createChannelGroup(call *entry.Call, d *core.Device, attr *ChannelGroupAttr) (*ChannelGroup, error) {
	a, g := core.Defaults(attr), &channelGroup{device: d}
	ref, err := core.Handle(g, g.Create(call, core.ObjectSpec{
		Kind: "ChannelGroup", Label: a.Label, Needs: []*core.Object{&d.Object},
		Build: func(call *entry.Call) error {
			spec := backend.GroupSpec{Interleave: int(a.Priority), Timeslice: a.Timeslice}
			return g.group.Open(call, &g.Object, d, queue.GroupSpec{GroupSpec: spec})
		},
		Release: func(call *entry.Call) error {
			return g.group.Free(call, &g.Object, func(*entry.Call) error { return nil })
		},
	}))
	return (*ChannelGroup)(ref), err
}

// Channel runs pushbuffers, one after another. The compute class is bound to
// subchannel 1 and the copy class to subchannel 4.
//
//nvrm:close safety Close waits for the channel's work, then closes it. If the wait times out,
//nvrm:close the work is dropped.
type Channel handle.Ref[channel]

type channel struct {
	core.Object
	group *queue.Group
	queue queue.Queue
	// self is the library's own copy of the handle, for the channel's fences.
	self Channel
}

// ChannelAttr holds the attributes of [ChannelGroup.CreateChannel].
type ChannelAttr struct {
	// Label names the channel in errors and traces.
	Label string
	// Timeout bounds every wait on the channel. The default is 30 s, unless configured.
	Timeout time.Duration
	// QueueDepth is how many submissions can be unfinished at once: up to
	// 65,536, and 1,088 by default. Each has room for about 450 words, and a
	// longer one takes the room of several.
	QueueDepth int
}

// CreateChannel makes a channel whose commands use the addresses of as, which
// it names until it is closed.
//
//nvrm:call ChannelGroup.CreateChannel subset=safety modes=init
func createChannel(call *entry.Call, g *channelGroup, as *AddressSpace, attr *ChannelAttr) (*Channel, error) {
	s := (*handle.Ref[addressSpace])(as).Object()
	if s == nil {
		return nil, core.NoHandle("as")
	}
	a, c := core.Defaults(attr), &channel{group: &g.group}
	if err := cmp.Or(checkArgument("as", &s.Object, s.device, g.device), core.CheckTimeout(a.Timeout)); err != nil {
		return nil, err
	}
	ref, err := core.Handle(c, c.Create(call, core.ObjectSpec{
		Kind: "Channel", Label: a.Label, Needs: []*core.Object{&g.Object, &s.Object}, Timeout: a.Timeout,
		Build: func(call *entry.Call) error {
			err := c.queue.Open(call, c.group, s.space, queue.Spec{
				Name: cmp.Or(a.Label, "a channel"), ID: c.Serial(), Owner: &c.Object, Depth: a.QueueDepth,
				Limit: queue.MaxQueues, LimitText: "a group has at most " + strconv.Itoa(queue.MaxQueues) + " channels",
				Freed: func(call *entry.Call) error { s.detach(call, c); return nil },
			})
			if err == nil {
				s.attach(call, c)
			}
			return err
		},
		Release: func(call *entry.Call) error { return c.queue.Close(call, queue.DropWork) },
	}))
	if err == nil {
		c.self = Channel(*ref)
	}
	return (*Channel)(ref), err
}

var submitDescription = queue.Describe(queue.KindSubmit, "")

// Submit copies a pushbuffer of up to 32,768 words to the channel, and returns
// a fence for it. Its commands start once earlier submissions have finished.
// On a full ring it waits up to the channel's Timeout, and queues nothing if it fails.
//
//nvrm:call Channel.Submit subset=safety modes=all kind=enqueue
func submit(call *entry.Call, c *channel, commands []uint32) (Fence, error) {
	if len(commands) > queue.MaxWords {
		return Fence{}, errs.Bad("commands has %d words; the limit is %d", len(commands), queue.MaxWords)
	}
	if err := hal.CheckFraming(commands); err != nil {
		return Fence{}, err
	}
	op := &queue.Operation{Description: &submitDescription, Engines: queue.AnyEngine, HandsOver: true, Words: len(commands)}
	point, err := c.queue.Submit(call, op, func(e *queue.Encoder) {
		e.Words = append(e.Words, commands...)
	})
	if err != nil {
		return Fence{}, err
	}
	return Fence{channel: &c.self, point: point}, nil
}
