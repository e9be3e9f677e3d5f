package queue

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/testutil/fake"
	"github.com/nvrm-go/nvrm/internal/tools"
)

func TestTheSizesOfAQueue(t *testing.T) {
	inGroup(t, func(r *rig) {
		sizes := func(spec Spec) []int {
			q := must(r.open(spec))
			return []int{len(q.records), len(q.gpfifo), len(q.uses), len(q.commands.Bytes) >> 10}
		}
		r.Is("[2 8 4096 388]", sizes(Spec{Depth: 1}))
		r.Is("[4 16 4096 516]", sizes(Spec{Depth: 2, DataBytes: 128 << 10}))
		r.Is("[2048 4096 16384 2240]", sizes(Spec{}))
		r.Capacity = 0
		for depth, kind := range map[int]error{-1: errs.BadParameter, MaxDepth: errs.InsufficientMemory, MaxDepth + 1: errs.BadParameter} {
			r.Want(errorOf(r.open(Spec{Depth: depth})), kind)
		}
	})
}

func TestAChannelTakesTheLowestSlotAndItsNumbersOnlyRise(t *testing.T) {
	inGroup(t, func(r *rig) {
		a, b, c := r.queue(Spec{}), r.queue(Spec{}), r.queue(Spec{})
		r.Want(errorOf(r.open(Spec{Depth: 1, Limit: 3, LimitText: "three"})), errs.Resource, "three")
		dropped := r.submit(b, 1)
		r.Want(b.Close(r.Call(), DropWork), errs.Timeout)
		r.OK(b.free(r.Call()))
		r.Want(r.await(dropped), errs.WorkDropped, "q lost 1 operation, because it was closed")
		r.Want(r.enqueue(b), errs.InvalidHandle, "q is closed")

		d := r.queue(Spec{})
		next := r.submit(d, 2)
		gpu(d).Run(1)
		r.Is("0 2 1 1 true 3", a.Slot(), c.Slot(), d.Slot(), next.number-dropped.number, r.finished(next), len(r.group.Queues()))
		r.Is("0 256", gpu(a).Spec.StatusOffset, gpu(c).Spec.StatusOffset)
		r.Is("true true true", next.Queue() == d, dropped.Over(), Point{}.Queue() == nil)
	})
}

func TestTheBoundsOfAGroup(t *testing.T) {
	inGroup(t, func(r *rig) {
		for spec, kind := range map[backend.GroupSpec]error{
			{Interleave: -1}: errs.BadParameter, {Interleave: 2}: nil, {Interleave: 3}: errs.BadParameter,
			{Timeslice: time.Millisecond - 1}: errs.BadParameter, {Timeslice: time.Millisecond}: nil,
			{Timeslice: 50 * time.Millisecond}: nil, {Timeslice: 50*time.Millisecond + 1}: errs.BadParameter,
		} {
			g := new(Group)
			r.Want(g.Open(r.Call(), &r.owner, r.Device, GroupSpec{GroupSpec: spec}), kind)
			if kind == nil {
				r.OK(g.Free(r.Call(), &r.owner, new(flag).free))
			}
		}
	})
}

func TestObserversHearOfAGroupsStatuses(t *testing.T) {
	var heard []tools.Range
	inGroupWith(t, observing(tools.Observer{Range: func(r tools.Range) { heard = append(heard, r) }}), func(r *rig) {
		r.OK(r.owner.Close(r.Call()))
		r.Is("[{{1 0 16384} 3 channel status false false} {{1 0 16384} 3 channel status false true}]", heard)
	})
}

// startUp opens one of everything, until a step fails. It returns how to free what it made.
func startUp(r *fake.Rig) (undo []func(*entry.Call) error, err error) {
	made := func(free func(*entry.Call) error) bool {
		if err == nil {
			undo = append(undo, free)
		}
		return err == nil
	}
	lib, err := core.OpenLib(r.Call(), r.Domain)
	if !made(lib.Close) {
		return undo, err
	}
	device, err := lib.OpenDevice(r.Call(), 0, false)
	if !made(device.Close) {
		return undo, err
	}
	space, err := memory.NewSpace(r.Call(), device)
	if !made(space.Free) {
		return undo, err
	}
	g, q := new(Group), new(Queue)
	err = g.Open(r.Call(), &device.Object, device, GroupSpec{})
	if !made(func(call *entry.Call) error { return g.Free(call, &device.Object, new(flag).free) }) {
		return undo, err
	}
	err = q.Open(r.Call(), g, space, Spec{Depth: 1, Limit: 1})
	if !made(func(call *entry.Call) error { return q.Close(call, DropWork) }) {
		return undo, err
	}
	var imported *memory.Allocation
	lendErr := g.statusMemory.Lend(r.Call(), false, func(fd int) { imported, err = memory.Import(r.Call(), device, fd, 0, false) })
	if imported == nil || !made(imported.Free) || lendErr != nil {
		return undo, cmp.Or(err, lendErr)
	}
	mapping, err := space.Map(r.Call(), imported, backend.MapSpec{})
	made(mapping.Free)
	return undo, err
}

// Each backend request of a whole start-up fails in turn.
func TestAFailedConstructorLeavesNothingBehind(t *testing.T) {
	t.Attr("verifies", "SR-25")
	for n, worked := 1, false; !worked && !t.Failed(); n++ {
		fake.Run(t, fake.Options{}, func(r *fake.Rig) {
			failed := r.FailNth(n)
			undo, err := startUp(r)
			worked = !failed()
			if worked {
				r.OK(err)
			} else {
				r.Want(err, errs.Resource, "broken")
			}
			r.FailNth(0)
			for _, free := range slices.Backward(undo) {
				r.OK(free(r.Call()))
			}
			r.Is("0", r.Objects())
		})
	}
}

func TestChannelsCanShareANotifierAtTheStartOfTheirStatuses(t *testing.T) {
	inGroup(t, func(first *rig) {
		first.Device.Info.Traits |= backend.NotifierAtStart
		r := newRig(first.Rig)
		a, b := r.queue(Spec{}), r.queue(Spec{})
		r.Is("128 256 128", gpu(a).Spec.StatusOffset, gpu(b).Spec.StatusOffset, len(r.group.statuses))
		r.RunInSleeps(true)
		r.OK(r.await(r.submit(b, 1)))

		shared := &memory.View[backend.Notifier](r.group.statusMemory.Bytes)[0]
		shared.NotifierCode.Store(mmuFault)
		shared.NotifierStatus.Store(0xFFFF << 16)
		r.Want(r.enqueue(b), errs.GPUFault, "MMU fault")
	})
}

func TestAChannelWithNoComputeClassBindsOnlyTheCopyEngine(t *testing.T) {
	inGroup(t, func(r *rig) {
		r.Device.Info.Traits |= backend.CopyOnly
		q, work := r.cached(Spec{})
		work(1)
		work(2)
		gpu(q).RunAll()
		r.Is("[bind invalidate 1 2]", r.Ran())
	})
}
