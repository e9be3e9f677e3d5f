package selftest

import (
	"cmp"
	_ "embed"
	"slices"
	"time"

	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/cubin"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
)

//go:embed selftest.fatbin.lz4
var compressedKernel []byte

// Test is the self-test of one context's GPU. It takes one of the context's streams.
//
//nvrm:close safety Close waits for what is left of a run that failed, then ends the test.
//nvrm:close [compute.Context.CloseAll] closes it too.
type Test handle.Ref[test]

// Attr holds the attributes of [Create].
type Attr struct {
	// Label names the test and its stream in errors and traces. The default is "self-test".
	Label string
	// Seed, if not zero, fixes the data of every run, so that a failure can be
	// repeated. By default it comes from the clock.
	Seed uint32
}

type test struct {
	core.Object
	// parts has the objects below, as far as they have been made.
	parts  []*core.Object
	stream *compute.Stream
	launch compute.Launch
	// The CPU shares window with the GPU. A copy goes from there to staging, and back.
	window, staging *compute.Buffer
	copies          *copyArea
	reports         []report

	// Whoever holds turn may use the window, and the rest.
	turn   entry.Semaphore
	seeds  generator
	right  signatures
	survey survey
}

// owner is the object behind a [compute.Context].
type owner interface {
	AsParent() *core.Object
	DeviceInfo() *backend.DeviceInfo
	CreateOwnerlessStream(*entry.Call, compute.StreamAttr) (*compute.Stream, error)
	CreateBuffer(*entry.Call, int, *compute.BufferAttr) (*compute.Buffer, error)
	OpenModule(*entry.Call, []byte, *compute.ModuleAttr) (*compute.Module, error)
}

// Create loads the test's kernel and makes its memory. It runs nothing.
//
//nvrm:call Create subset=safety modes=init handle=compute.Context
func create(call *entry.Call, gpu owner, attr *Attr) (*Test, error) {
	a, sms := core.Defaults(attr), gpu.DeviceInfo().SMs
	label := cmp.Or(a.Label, "self-test")
	t := &test{turn: entry.NewSemaphore(), seeds: generator(cmp.Or(a.Seed, uint32(time.Now().UnixNano()))), survey: newSurvey(sms)}
	// The test is made last, so that CloseAll meets it first.
	for _, step := range [...]func(*entry.Call, owner, string) error{t.createStream, t.loadKernel, t.createStaging, t.createWindow, t.join} {
		if err := step(call, gpu, label); err != nil {
			return nil, errs.First(err, t.closeParts(call))
		}
	}
	ref, err := core.Handle(t, nil)
	return (*Test)(ref), err
}

func (t *test) createStream(call *entry.Call, gpu owner, label string) (err error) {
	const depth, leastStaging = 16, 4 << 10 // A run has four operations, and stages nothing.
	t.stream, err = gpu.CreateOwnerlessStream(call, compute.StreamAttr{Label: label, QueueDepth: depth, StagingBytes: leastStaging})
	if err != nil {
		return err
	}
	t.parts = append(t.parts, handle.Of(t.stream).Object().Base())
	return nil
}

func (t *test) loadKernel(call *entry.Call, gpu owner, label string) error {
	image, _ := cubin.ExpandFrame(compressedKernel) // If that fails, OpenModule refuses the nil.
	ref, err := gpu.OpenModule(call, image, &compute.ModuleAttr{Label: label})
	if err != nil {
		return err
	}
	module := handle.Of(ref).Object()
	t.parts = append(t.parts, module.Base())
	t.launch = compute.Launch{Grid: compute.Dim{X: gpu.DeviceInfo().SMs}, Block: compute.Dim{X: threads}}
	t.launch.Function, t.launch.SharedBytes, err = module.Function(call, "selftest")
	return err
}

func (t *test) createStaging(call *entry.Call, gpu owner, label string) (err error) {
	if t.staging, err = gpu.CreateBuffer(call, copyBytes, &compute.BufferAttr{Label: label, GPUOnly: true}); err != nil {
		return err
	}
	t.parts = append(t.parts, handle.Of(t.staging).Object().Base())
	return nil
}

func (t *test) createWindow(call *entry.Call, gpu owner, label string) (err error) {
	// With pages of its own, it lies next to nothing that the application writes.
	size, attr := reportsAt+gpu.DeviceInfo().SMs*reportBytes, &compute.BufferAttr{Label: label, Dedicated: true}
	if t.window, err = gpu.CreateBuffer(call, size, attr); err != nil {
		return err
	}
	window := handle.Of(t.window).Object()
	t.parts = append(t.parts, window.Base())
	bytes := window.Bytes()
	t.copies, t.reports = &memory.View[copyArea](bytes)[0], memory.View[report](bytes[reportsAt:])
	return nil
}

func (t *test) join(call *entry.Call, gpu owner, label string) error {
	return t.Create(call, core.ObjectSpec{
		Kind: "Test", Label: label, Needs: append([]*core.Object{gpu.AsParent()}, t.parts...),
		Build: func(*entry.Call) error { return nil },
		// The parts can be closed only once the test has stopped needing them.
		Release: func(call *entry.Call) error { return errs.First(t.Abandon(call), t.closeParts(call)) },
	})
}

func (t *test) closeParts(call *entry.Call) (err error) {
	for _, part := range slices.Backward(t.parts) {
		err = errs.First(err, part.Close(call))
	}
	t.parts, t.copies, t.reports = nil, nil, nil
	return err
}
