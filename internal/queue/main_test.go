package queue

import (
	"cmp"
	"sync/atomic"
	"testing"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/config"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/testutil"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
)

func TestMain(m *testing.M) {
	testutil.IgnoreUserSettings()
	m.Run()
}

const timeout = fake.Timeout

func must[T any](value T, err error) T { return testutil.Must(value, err) }

func errorOf[T any](_ T, err error) error { return err }

// rig is a group and an address space, with the object that owns them.
type rig struct {
	*fake.Rig
	owner core.Object
	group *Group
	space *memory.Space
	// dropSpare stands in for GroupSpec.DropSpare, if it is set.
	dropSpare func() bool
	lastID    uint64
}

// inGroup runs a test in a new group. Afterwards it closes the group, and requires
// that nothing is left.
func inGroup(t *testing.T, test func(*rig)) {
	t.Helper()
	inGroupWith(t, fake.Options{}, test)
}

func observing(observer tools.Observer) fake.Options { return fake.Options{Observer: &observer} }

var remote = fake.Options{Remote: true}

func inGroupWith(t *testing.T, options fake.Options, test func(*rig)) {
	t.Helper()
	fake.OnDevice(t, options, func(base *fake.Rig) {
		// Spinning has a test of its own, and only makes the others slow.
		base.Lib.Settings.Wait = config.WaitSleep
		r := newRig(base)
		test(r)
		if r.Domain.Latch.Err() == nil {
			r.OK(r.Lib.CloseAll(r.Call()))
			fake.Settle()
			r.Is("0", r.Objects())
		}
	})
}

// newRig opens one more group on the device.
func newRig(base *fake.Rig) *rig {
	r := &rig{Rig: base, group: new(Group)}
	spec := GroupSpec{DropSpare: func(*entry.Call) bool { return r.dropSpare != nil && r.dropSpare() }}
	r.OK(r.owner.Create(r.Call(), core.ObjectSpec{
		Kind: "Context", Needs: []*core.Object{&r.Device.Object}, Timeout: timeout,
		Build: func(call *entry.Call) error {
			r.space = must(memory.NewSpace(call, r.Device))
			return r.group.Open(call, &r.owner, r.Device, spec)
		},
		Release: func(call *entry.Call) error { return r.group.Free(call, &r.owner, r.space.Free) },
	}))
	return r
}

func (r *rig) open(spec Spec) (*Queue, error) {
	q := new(Queue)
	r.lastID++
	spec.Name, spec.ID, spec.Limit = cmp.Or(spec.Name, "q"), cmp.Or(spec.ID, r.lastID), cmp.Or(spec.Limit, MaxQueues)
	return q, q.Open(r.Call(), r.group, r.space, spec)
}

// queue opens a queue, which is shallow unless spec says otherwise.
func (r *rig) queue(spec Spec) *Queue {
	spec.Depth = cmp.Or(spec.Depth, 8)
	return must(r.open(spec))
}

func (r *rig) named(name string) *Queue { return r.queue(Spec{Name: name}) }

func gpu(q *Queue) *fake.Channel { return q.channel.(*fake.Channel) }

var (
	aCopy   = Description{Kind: KindCopy}
	aLaunch = Description{Kind: KindLaunch, Name: "k"}
	aWait   = Description{Kind: KindWait}
)

// try queues an operation that notes its marker when it runs.
func (r *rig) try(q *Queue, what Description, marker uint64, uses ...*Resource) (Point, error) {
	op := Operation{Description: &what, Words: hal.SemaphoreWords, Uses: len(uses)}
	if what.Kind == KindLaunch {
		op.Engines = ComputeEngine
	}
	return q.Submit(r.Call(), &op, func(e *Encoder) {
		for _, resource := range uses {
			e.Use(resource)
		}
		e.Words = hal.Release(e.Words, fake.MarkerAddress, marker)
	})
}

func (r *rig) submit(q *Queue, marker uint64, uses ...*Resource) Point {
	r.T.Helper()
	p, err := r.try(q, aCopy, marker, uses...)
	r.OK(err)
	return p
}

// enqueue returns the error of an enqueue that uses nothing.
func (r *rig) enqueue(q *Queue) error { return errorOf(r.try(q, aCopy, 0)) }

func (r *rig) finished(p Point) bool {
	r.T.Helper()
	done, err := p.Finished(r.Call())
	r.OK(err)
	return done
}

// await waits for p as someone who speaks for no stream and no event.
func (r *rig) await(p Point) error { return p.await(r.Call()) }

func (r *rig) reset() {
	r.T.Helper()
	r.OK(r.group.Reset(r.Call()))
}

const mmuFault = 31

// fault makes the GPU fault, and returns the diagnosis. It tells no queue's owner.
func (r *rig) fault(code uint32) *errs.Error {
	r.T.Helper()
	gpu(r.group.Queues()[0]).Fault(code)
	err := r.group.WaitForEvent(r.Call(), Point{})
	r.Want(err, errs.GPUFault)
	return errs.From(err)
}

// block returns memory that lasts as long as the group.
func (r *rig) block(size int) *memory.Block {
	b := must(r.space.Allocate(r.Call(), size, memory.BlockSpec{}))
	r.OK(new(core.Object).Create(r.Call(), core.ObjectSpec{
		Kind: "Buffer", Needs: []*core.Object{&r.Device.Object},
		Build: func(*entry.Call) error { return nil }, Release: b.Free,
	}))
	return b
}

// resource returns one that owns a new block.
func (r *rig) resource(size int) *Resource {
	resource := &Resource{Owner: &r.owner}
	resource.Own(memory.Whole(r.block(size)), false)
	return resource
}

// flag is memory that only notes how often it has been freed.
type flag struct{ frees atomic.Int32 }

func (f *flag) free(*entry.Call) error {
	f.frees.Add(1)
	return nil
}

func (f *flag) String() string { return [...]string{"held", "freed", "freed twice"}[f.frees.Load()] }

// dispose closes a resource as package compute does.
func (r *rig) dispose(resource *Resource, reach Reach, named ...*Resource) (*flag, error) {
	f, call := new(flag), r.Call()
	hold, err := r.group.Withdraw(call, resource, reach, named...)
	return f, cmp.Or(err, r.group.Release(call, hold, f.free))
}

// needHostFunctions skips a test in the safety build.
func needHostFunctions(t *testing.T) {
	if tags.Safety {
		t.Skip("host functions are outside the safety subset")
	}
}

// withControlTaken runs do while the group's control is held, as by a slow request.
func (r *rig) withControlTaken(do func()) {
	r.OK(r.group.control.Acquire(r.Call()))
	defer r.group.control.Release()
	do()
}

// lose has a Reset drop one new operation of q, and tells nobody.
func (r *rig) lose(q *Queue, uses ...*Resource) Point {
	r.T.Helper()
	p := r.submit(q, 0, uses...)
	r.reset()
	return p
}

// needLockdown skips a test in the standard build.
func needLockdown(t *testing.T) {
	if !tags.Safety {
		t.Skip("the standard build never locks down")
	}
}
