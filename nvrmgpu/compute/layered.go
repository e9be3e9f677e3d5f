package compute

import (
	"github.com/nvrm-go/nvrm/internal/backend"
	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/entry"
)

// Package selftest is built on this one. If it went through the entry points, each step of one of
// its calls would have a time limit of its own. So it uses these methods, which take its call.
// Only the library can get from a handle to the object that has them.

// AsParent is Base under another name. In an interface, that one would have the linker keep
// the method of every kind of object, even of those outside the safety subset.
func (c *gpuContext) AsParent() *core.Object { return &c.Object }

func (c *gpuContext) DeviceInfo() *backend.DeviceInfo { return &c.device.Info }

// CreateOwnerlessStream makes a stream that never reports lost work, since the
// application could not acknowledge that. Its user must watch for resets.
func (c *gpuContext) CreateOwnerlessStream(call *entry.Call, attr StreamAttr) (*Stream, error) {
	return newStream(call, c, attr, true)
}

func (c *gpuContext) CreateBuffer(call *entry.Call, size int, attr *BufferAttr) (*Buffer, error) {
	return createBuffer(call, c, size, attr)
}

func (c *gpuContext) OpenModule(call *entry.Call, image []byte, attr *ModuleAttr) (*Module, error) {
	return openModule(call, c, image, attr)
}

// Bytes is for a buffer that is neither GPUOnly nor shared.
func (b *buffer) Bytes() []byte { return b.region.Expose() }

// Function also returns the most shared memory that a block can have.
func (m *module) Function(call *entry.Call, name string) (*Function, int, error) {
	f, err := moduleFunction(call, m, name)
	return f, m.context.device.Chip.MaxSharedBytes(), err
}

func (s *stream) Copy(call *entry.Call, c *Copy) error { return streamCopy(call, s, c) }
func (s *stream) Fill(call *entry.Call, f *Fill) error { return streamFill(call, s, f) }
func (s *stream) Synchronize(call *entry.Call) error   { return s.queue.Synchronize(call) }

// Report adds to a timeout where the stream's work stands.
func (s *stream) Report(call *entry.Call, err error) error {
	return s.queue.Report(call, s.queue.Tail(), err)
}

func (s *stream) Launch(call *entry.Call, l *Launch, args ...Arg) error {
	return streamLaunch(call, s, l, args...)
}
