//go:build !nosim

package contract

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/tests/internal/calls"
	"github.com/nvrm-go/nvrm/tests/internal/target"
)

func TestReadOnlyMemoryRefusesAWrite(t *testing.T) {
	t.Attr("verifies", "SR-48")
	f := fixture(t, ownEnv(t))
	fd := must(f.Board.CreateDMABuf(1))
	memory := must(calls.Get[*nvrmgpu.Device](f).ImportMemory(fd, &nvrmgpu.ImportAttr{Label: "frame", ReadOnly: true}))
	want(t, errorOf(memory.WriteAt([]byte{1}, 0)), nvrmgpu.ErrBadParameter, `"frame" is read-only`)
	want(t, errors.Join(memory.Close(), syscall.Close(fd)), nil)
}

func TestMemoryExportedReadOnlyStaysSo(t *testing.T) {
	target.Need(t, target.Supports().ExportReadOnly)
	device := calls.Get[*nvrmgpu.Device](fixture(t, ownEnv(t)))
	original := must(device.CreateMemory(5, nil))
	must(original.WriteAt([]byte("frame"), 0))
	fd := must(original.ExportReadOnly())
	want(t, errorOf(device.ImportMemory(fd, nil)), nvrmgpu.ErrBadParameter, "ReadOnly")
	imported := must(device.ImportMemory(fd, &nvrmgpu.ImportAttr{ReadOnly: true}))
	bytes := must(imported.Bytes())
	got := [...]nvrmgpu.MemoryInfo{must(original.Info()), must(imported.Info())}
	if got != [...]nvrmgpu.MemoryInfo{{Size: 5}, {Size: len(bytes), ReadOnly: true}} || string(bytes[:5]) != "frame" {
		t.Errorf("got %+v, holding %q", got, bytes[:5])
	}
	want(t, errors.Join(imported.Close(), original.Close(), syscall.Close(fd)), nil)
}

func TestAnEmptyFillOnAStreamChangesNothing(t *testing.T) {
	s := newSite(t, 0)
	stream, word := s.stream("stream"), s.word()
	s.ok(stream.Fill(set(word, 5)), stream.Fill(&compute.Fill{Dst: compute.Region{Buffer: word}, Value: 9}), stream.Synchronize(t.Context()))
	s.holds(word, 5)
}

func TestAnEmptyFillIsNotRecorded(t *testing.T) {
	f := fixture(t, ownEnv(t))
	buffer := calls.Get[*compute.Buffer](f)
	want(t, calls.Get[*compute.Recorder](f).Fill(&compute.Fill{Dst: compute.Region{Buffer: buffer}}), nil)
	want(t, buffer.Close(), nil) // So the graph does not name it.
}

func TestAGraphHasALimit(t *testing.T) {
	f := fixture(t, ownEnv(t))
	r := calls.Get[*compute.Recorder](f)
	// Each slice takes commands of its own, since the rows are not packed.
	box := compute.Region{Buffer: r.Input(1 << 30), PitchBytes: 2, Rows: 3}
	want(t, r.Fill(&compute.Fill{Dst: box, WidthBytes: 1, Height: 2, Depth: 1 << 20}), nvrmgpu.ErrBadParameter, "words of commands", "2097151")
}

func TestNames(t *testing.T) {
	got := fmt.Sprint(nvrmgpu.PriorityHigh, nvrmgpu.Priority(7), nvrmgpu.VersionInfo{Major: 1, Minor: 2, Patch: 3},
		compute.FormatFloat32, compute.FilterLinear, compute.AddressBorder, compute.Format(-1))
	if got != "high Priority(7) 1.2.3 float32 linear border Format(-1)" {
		t.Error(got)
	}
}

func TestAFlatCopyWithinABufferMayNotOverlap(t *testing.T) {
	f := fixture(t, ownEnv(t))
	stream, buffer := calls.Get[*compute.Stream](f), calls.Get[*compute.Buffer](f)
	for offset, kind := range map[int]error{0: nil, 1: nvrmgpu.ErrBadParameter, 15: nvrmgpu.ErrBadParameter, 16: nil} {
		to, from := compute.Region{Buffer: buffer, XBytes: offset}, compute.Region{Buffer: buffer, XBytes: 8}
		want(t, stream.Copy(&compute.Copy{Dst: to, Src: from, WidthBytes: 8}), kind)
	}
}

// Four of the largest carved buffers fill a slab.
func TestASlabsLastFreedSlotIsHandedOutOnce(t *testing.T) {
	c := must(compute.Open(ownEnv(t).Backend, nil))
	create := func() (*compute.Buffer, uint64) {
		b := must(c.CreateBuffer(512<<10, nil))
		return b, must(b.Info()).Address
	}
	first, freed := create()
	for range 3 {
		create()
	}
	want(t, first.Close(), nil)
	_, reused := create()
	if _, next := create(); reused != freed || next == freed {
		t.Errorf("%#x was freed, and then %#x and %#x were handed out", freed, reused, next)
	}
	want(t, c.CloseAll(), nil)
}
