package calls

import (
	"cmp"
	"time"

	"github.com/nvrm-go/nvrm/nvrmgpu"
	"github.com/nvrm-go/nvrm/nvrmgpu/compute"
	"github.com/nvrm-go/nvrm/nvrmgpu/safety"
	"github.com/nvrm-go/nvrm/nvrmgpu/selftest"
)

// table has a function for each entry point. It takes the Env and then the
// handles, in the order that the call checks them. It returns an error, after
// the handle that it makes or the byte that it reads.
var table = []struct {
	id string
	fn any
}{
	{"nvrmgpu.Open", func(e *Env) (*nvrmgpu.Lib, error) { return nvrmgpu.Open(&nvrmgpu.LibOpenAttr{Backend: e.Backend}) }},
	{"nvrmgpu.Lib.ListDevices", func(_ *Env, l *nvrmgpu.Lib) error { return drop(l.ListDevices()) }},
	{"nvrmgpu.Lib.OpenDevice", func(e *Env, l *nvrmgpu.Lib) (*nvrmgpu.Device, error) { return l.OpenDevice(e.Device, nil) }},
	{"nvrmgpu.Device.Info", func(_ *Env, d *nvrmgpu.Device) error { return drop(d.Info()) }},
	{"nvrmgpu.Device.CreateMemory", func(_ *Env, d *nvrmgpu.Device) (*nvrmgpu.Memory, error) { return d.CreateMemory(bufferBytes, nil) }},
	{"nvrmgpu.Device.ImportMemory", func(e *Env, d *nvrmgpu.Device) (*nvrmgpu.Memory, error) {
		return withDMABuf(e, func(fd int) (*nvrmgpu.Memory, error) { return d.ImportMemory(fd, nil) })
	}},
	{"nvrmgpu.Memory.Export", func(_ *Env, m *nvrmgpu.Memory) error { return closeDescriptor(m.Export()) }},
	{"nvrmgpu.Memory.ExportReadOnly", func(_ *Env, m *nvrmgpu.Memory) error { return closeDescriptor(m.ExportReadOnly()) }},
	{"nvrmgpu.Memory.Info", func(_ *Env, m *nvrmgpu.Memory) error { return drop(m.Info()) }},
	{"nvrmgpu.Memory.Bytes", func(_ *Env, m *nvrmgpu.Memory) (byte, error) { return first(m.Bytes()) }},
	{"nvrmgpu.Memory.ReadAt", func(_ *Env, m *nvrmgpu.Memory) (byte, error) {
		p := make([]byte, 1)
		return first(p, drop(m.ReadAt(p, 0)))
	}},
	{"nvrmgpu.Memory.WriteAt", func(e *Env, m *nvrmgpu.Memory) error { return drop(m.WriteAt([]byte{e.Value}, 0)) }},
	{"nvrmgpu.Device.CreateAddressSpace", func(_ *Env, d *nvrmgpu.Device) (*nvrmgpu.AddressSpace, error) { return d.CreateAddressSpace(nil) }},
	{"nvrmgpu.AddressSpace.CreateMapping", func(_ *Env, s *nvrmgpu.AddressSpace, m *nvrmgpu.Memory) (*nvrmgpu.Mapping, error) {
		return s.CreateMapping(m, nil)
	}},
	{"nvrmgpu.Mapping.Info", func(_ *Env, m *nvrmgpu.Mapping) error { return drop(m.Info()) }},
	{"nvrmgpu.Device.CreateChannelGroup", func(_ *Env, d *nvrmgpu.Device) (*nvrmgpu.ChannelGroup, error) { return d.CreateChannelGroup(nil) }},
	{"nvrmgpu.ChannelGroup.CreateChannel", func(_ *Env, g *nvrmgpu.ChannelGroup, s *nvrmgpu.AddressSpace) (*nvrmgpu.Channel, error) {
		return g.CreateChannel(s, &nvrmgpu.ChannelAttr{QueueDepth: depth})
	}},
	{"nvrmgpu.Channel.Submit", func(_ *Env, c *nvrmgpu.Channel) (nvrmgpu.Fence, error) { return c.Submit(nil) }},
	{"nvrmgpu.Fence.Done", func(_ *Env, f nvrmgpu.Fence) error { return drop(f.Done()) }},
	{"nvrmgpu.Fence.Wait", func(_ *Env, f nvrmgpu.Fence) error { return f.Wait(background) }},
	{"nvrmgpu.Fence.Export", func(_ *Env, f nvrmgpu.Fence) error { return closeDescriptor(f.Export()) }},

	{"nvrmgpu.Device.ListClockDomains", func(_ *Env, d *nvrmgpu.Device) error { return drop(d.ListClockDomains()) }},
	{"nvrmgpu.Device.ListClockPoints", func(_ *Env, d *nvrmgpu.Device) error { return drop(d.ListClockPoints(nvrmgpu.ClockGraphics)) }},
	{"nvrmgpu.Device.ReadClock", func(_ *Env, d *nvrmgpu.Device) error {
		return drop(d.ReadClock(nvrmgpu.ClockGraphics, nvrmgpu.ClockActual))
	}},
	{"nvrmgpu.Device.SetClocks", func(_ *Env, d *nvrmgpu.Device) error { return d.SetClocks(background, slowClock) }},
	{"nvrmgpu.Device.CreateClockRequest", func(_ *Env, d *nvrmgpu.Device) (*nvrmgpu.ClockRequest, error) { return d.CreateClockRequest(slowClock) }},
	{"nvrmgpu.ClockRequest.Wait", func(_ *Env, r *nvrmgpu.ClockRequest) error { return r.Wait(background) }},
	{"nvrmgpu.Device.ListSensors", func(_ *Env, d *nvrmgpu.Device) error { return drop(d.ListSensors(nvrmgpu.SensorPower)) }},
	{"nvrmgpu.Device.ReadVoltage", func(_ *Env, d *nvrmgpu.Device) error { return drop(d.ReadVoltage("")) }},
	{"nvrmgpu.Device.ReadCurrent", func(_ *Env, d *nvrmgpu.Device) error { return drop(d.ReadCurrent("")) }},
	{"nvrmgpu.Device.ReadPower", func(_ *Env, d *nvrmgpu.Device) error { return drop(d.ReadPower("")) }},
	{"nvrmgpu.Device.ReadTemperature", func(_ *Env, d *nvrmgpu.Device) error { return drop(d.ReadTemperature("")) }},
	{"nvrmgpu.Device.ReadLoad", func(_ *Env, d *nvrmgpu.Device) error { return drop(d.ReadLoad()) }},
	{"nvrmgpu.Device.ReadMemoryUsage", func(_ *Env, d *nvrmgpu.Device) error { return drop(d.ReadMemoryUsage()) }},
	{"nvrmgpu.Device.ReadTime", func(_ *Env, d *nvrmgpu.Device) error { return drop(d.ReadTime()) }},
	{"nvrmgpu.Device.SetThermalLimit", func(_ *Env, d *nvrmgpu.Device) error { return d.SetThermalLimit(95 * nvrmgpu.Celsius) }},
	{"nvrmgpu.Device.OpenEventSession", func(_ *Env, d *nvrmgpu.Device) (*nvrmgpu.EventSession, error) {
		return d.OpenEventSession(&nvrmgpu.EventSessionAttr{Kinds: []nvrmgpu.EventKind{nvrmgpu.EventOverTemperature}})
	}},
	{"nvrmgpu.EventSession.Read", func(_ *Env, s *nvrmgpu.EventSession) error { return allowTimeout(drop(s.Read(ended()))) }},

	{"compute.CreateContext", func(e *Env, d *nvrmgpu.Device) (*compute.Context, error) {
		return compute.CreateContext(d, e.ContextAttr)
	}},
	{"compute.Open", func(e *Env) (*compute.Context, error) { return compute.Open(e.Backend, e.ContextAttr) }},
	{"compute.Context.Device", func(_ *Env, c *compute.Context) (*nvrmgpu.Device, error) { return c.Device() }},
	{"compute.Context.Reset", func(_ *Env, c *compute.Context) error { return c.Reset() }},
	{"compute.Context.Recover", func(_ *Env, c *compute.Context) error { return c.Recover(nvrmgpu.ErrGPUFault) }},
	{"compute.Context.Synchronize", func(_ *Env, c *compute.Context) error { return c.Synchronize(background) }},
	{"compute.Context.CreateBuffer dedicated", func(_ *Env, c *compute.Context) (*compute.Buffer, error) {
		return c.CreateBuffer(bufferBytes, &compute.BufferAttr{Dedicated: true})
	}},
	{"compute.Context.CreateBuffer", func(_ *Env, c *compute.Context) (*compute.Buffer, error) { return c.CreateBuffer(bufferBytes, nil) }},
	{"compute.Context.CreatePitchedBuffer", func(_ *Env, c *compute.Context) (*compute.Buffer, error) {
		b, _, err := c.CreatePitchedBuffer(bufferBytes, 2, &compute.BufferAttr{GPUCached: true})
		return b, err
	}},
	{"compute.Context.ImportBuffer", func(e *Env, c *compute.Context) (*compute.Buffer, error) {
		return withDMABuf(e, func(fd int) (*compute.Buffer, error) { return c.ImportBuffer(fd, nil) })
	}},
	{"compute.Context.ImportShared", func(_ *Env, c *compute.Context, b *compute.Buffer) (*compute.Buffer, error) {
		return c.ImportShared(b, nil)
	}},
	{"compute.Buffer.Info", func(_ *Env, b *compute.Buffer) error { return drop(b.Info()) }},
	{"compute.Buffer.Bytes", func(_ *Env, b *compute.Buffer) (byte, error) { return first(b.Bytes()) }},
	{"compute.View", func(_ *Env, b *compute.Buffer) (byte, error) { return first(compute.View[byte](b)) }},
	{"compute.CreateSlice", func(_ *Env, c *compute.Context) (*compute.Buffer, error) {
		s, err := compute.CreateSlice[uint32](c, bufferBytes/4, nil)
		return s.Buffer(), err
	}},
	{"compute.SliceOf", func(_ *Env, b *compute.Buffer) error { return drop(compute.SliceOf[uint32](b)) }},
	{"compute.Buffer.Export", func(_ *Env, b *compute.Buffer) error { return closeDescriptor(b.Export()) }},
	{"compute.Buffer.ExportReadOnly", func(_ *Env, b *compute.Buffer) error { return closeDescriptor(b.ExportReadOnly()) }},
	{"compute.Context.Fill", func(e *Env, c *compute.Context, b *compute.Buffer) error {
		return c.Fill(background, &compute.Fill{Dst: compute.Region{Buffer: b}, WidthBytes: 1, Value: uint32(e.Value)})
	}},
	{"compute.Context.Copy", func(_ *Env, c *compute.Context, b *compute.Buffer) (byte, error) {
		p := make([]byte, 1)
		return first(p, c.Copy(background, &compute.Copy{Dst: compute.Region{Host: p}, Src: compute.Region{Buffer: b}, WidthBytes: 1}))
	}},
	{"compute.Context.CreateArray", func(_ *Env, c *compute.Context) (*compute.Array, error) {
		return c.CreateArray(compute.ArrayShape{Width: bufferBytes}, nil)
	}},
	{"compute.Context.ImportArray", func(e *Env, c *compute.Context) (*compute.Array, error) {
		return withDMABuf(e, func(fd int) (*compute.Array, error) { return c.ImportArray(fd, compute.Plane{Width: bufferBytes}, nil) })
	}},
	{"compute.Array.Info", func(_ *Env, a *compute.Array) error { return drop(a.Info()) }},
	{"compute.Context.CreateTexture", func(_ *Env, c *compute.Context, a *compute.Array) (*compute.Texture, error) {
		return c.CreateTexture(compute.TextureSource{Array: a}, nil)
	}},
	{"compute.Context.CreateTexture pitched", func(_ *Env, c *compute.Context, b *compute.Buffer) (*compute.Texture, error) {
		return c.CreateTexture(compute.TextureSource{Buffer: b, Width: 4}, nil)
	}},
	{"compute.Context.CreateSurface", func(_ *Env, c *compute.Context, a *compute.Array) (*compute.Surface, error) {
		return c.CreateSurface(compute.TextureSource{Array: a}, nil)
	}},
	{"compute.Context.CreateSurface pitched", func(_ *Env, c *compute.Context, b *compute.Buffer) (*compute.Surface, error) {
		return c.CreateSurface(compute.TextureSource{Buffer: b, Width: 4}, nil)
	}},
	{"compute.Context.OpenModule", func(_ *Env, c *compute.Context) (*compute.Module, error) { return c.OpenModule(image(), nil) }},
	{"compute.Module.Function", func(_ *Env, m *compute.Module) (*compute.Function, error) { return m.Function("globals") }},
	{"compute.Module.OpenVariable", func(_ *Env, m *compute.Module) (*compute.Buffer, error) { return m.OpenVariable("gain") }},
	{"compute.Bind", func(_ *Env, m *compute.Module) error {
		return drop(compute.Bind[struct {
			In, Out compute.Slice[float32]
			N       int32
		}](m, "globals"))
	}},
	{"compute.Function.Info", func(_ *Env, f *compute.Function) error { return drop(f.Info()) }},
	{"compute.Function.Occupancy", func(_ *Env, f *compute.Function) error { return drop(f.Occupancy(compute.Dim{X: 32}, 0)) }},
	{"compute.Function.SuggestBlock", func(_ *Env, f *compute.Function) error { return drop(f.SuggestBlock(nil)) }},
	{"compute.Context.CreateStream", func(_ *Env, c *compute.Context) (*compute.Stream, error) {
		return c.CreateStream(&compute.StreamAttr{QueueDepth: depth, StagingBytes: 4096})
	}},
	{"compute.Context.CreateStream batching", func(_ *Env, c *compute.Context) (*compute.Stream, error) {
		return c.CreateStream(&compute.StreamAttr{QueueDepth: depth, StagingBytes: 4096, Batch: true})
	}},
	{"compute.Stream.Copy", func(_ *Env, s *compute.Stream, a *compute.Array, b *compute.Buffer) error {
		return s.Copy(copyOf(a, b))
	}},
	{"compute.Stream.Fill", func(_ *Env, s *compute.Stream, b *compute.Buffer) error { return s.Fill(fillOf(b)) }},
	{"compute.Stream.Launch", func(_ *Env, s *compute.Stream, f *compute.Function, t *compute.Texture, b *compute.Buffer) error {
		return s.Launch(launchOf(f), argsOf(compute.Tex(t), b)...)
	}},
	{"compute.Stream.Launch surface", func(_ *Env, s *compute.Stream, f *compute.Function, image *compute.Surface, b *compute.Buffer) error {
		return s.Launch(launchOf(f), argsOf(compute.Surf(image), b)...)
	}},
	{"compute.Stream.Record", func(_ *Env, s *compute.Stream, ev *compute.Event) error { return s.Record(ev) }},
	{"compute.Stream.WaitEvent", func(_ *Env, s *compute.Stream, ev *compute.Event) error { return s.WaitEvent(ev) }},
	{"compute.Stream.WaitFence", func(e *Env, s *compute.Stream) error { return e.withFence(s.WaitFence) }},
	{"compute.Stream.RunHost", func(_ *Env, s *compute.Stream) error { return s.RunHost(func() {}) }},
	{"compute.Stream.Acknowledge", func(_ *Env, s *compute.Stream) error { return s.Acknowledge() }},
	{"compute.Stream.Flush", func(_ *Env, s *compute.Stream) error { return s.Flush() }},
	{"compute.Stream.Done", func(_ *Env, s *compute.Stream) error { return drop(s.Done()) }},
	{"compute.Stream.Synchronize", func(_ *Env, s *compute.Stream) error { return s.Synchronize(background) }},
	{"compute.Context.CreateEvent", func(_ *Env, c *compute.Context) (*compute.Event, error) { return c.CreateEvent(nil) }},
	{"compute.Event.Done", func(_ *Env, ev *compute.Event) error { return drop(ev.Done()) }},
	{"compute.Event.Synchronize", func(_ *Env, ev *compute.Event) error { return ev.Synchronize(background) }},
	{"compute.Event.WaitUntil", func(_ *Env, ev *compute.Event) error { return ev.WaitUntil(time.Now().Add(time.Hour)) }},
	{"compute.Event.Since", func(_ *Env, ev *compute.Event, start *compute.Event) error { return drop(ev.Since(start)) }},
	{"compute.Event.ExportFence", func(_ *Env, ev *compute.Event) error { return closeDescriptor(ev.ExportFence()) }},
	{"compute.Context.CreateGraph", func(_ *Env, c *compute.Context, b *compute.Buffer, ev *compute.Event) (*compute.Graph, error) {
		return c.CreateGraph(func(r *compute.Recorder) error {
			record := func(r *compute.Recorder) error { return r.Record(ev) }
			return cmp.Or(r.Fill(fillOf(r.Input(bufferBytes))), r.Parallel(func(r *compute.Recorder) error { return r.Fill(fillOf(b)) }, record))
		}, nil)
	}},
	{"compute.Context.CreateGraph unfinished", func(e *Env, c *compute.Context) (*compute.Recorder, error) { return e.record(c) }},
	{"compute.Recorder.Copy", func(_ *Env, r *compute.Recorder, a *compute.Array, b *compute.Buffer) error {
		return r.Copy(copyOf(a, b))
	}},
	{"compute.Recorder.Fill", func(_ *Env, r *compute.Recorder, b *compute.Buffer) error { return r.Fill(fillOf(b)) }},
	{"compute.Recorder.Launch", func(_ *Env, r *compute.Recorder, f *compute.Function, t *compute.Texture, b *compute.Buffer) error {
		return r.Launch(launchOf(f), argsOf(compute.Tex(t), b)...)
	}},
	{"compute.Recorder.Launch surface", func(_ *Env, r *compute.Recorder, f *compute.Function, image *compute.Surface, b *compute.Buffer) error {
		return r.Launch(launchOf(f), argsOf(compute.Surf(image), b)...)
	}},
	{"compute.Recorder.Record", func(_ *Env, r *compute.Recorder, ev *compute.Event) error { return r.Record(ev) }},
	{"compute.Recorder.Parallel", func(_ *Env, r *compute.Recorder) error {
		empty := func(*compute.Recorder) error { return nil }
		return r.Parallel(empty, empty)
	}},
	{"compute.Recorder.Input", func(_ *Env, r *compute.Recorder) error { return gave(r.Input(bufferBytes) != nil) }},
	{"compute.InputOf", func(_ *Env, r *compute.Recorder) error { return gave(compute.InputOf[byte](r, bufferBytes).Len() > 0) }},
	{"compute.Param", func(_ *Env, r *compute.Recorder) error { return gave(isArg(compute.Param[int32](r))) }},
	{"compute.Stream.LaunchGraphWith", func(_ *Env, s *compute.Stream, g *compute.Graph, b *compute.Buffer) error {
		return s.LaunchGraphWith(g, compute.Ptr(b, 0))
	}},
	{"compute.Stream.LaunchGraph", func(_ *Env, s *compute.Stream, g *compute.Graph, b *compute.Buffer) error { return s.LaunchGraph(g, b) }},

	{"selftest.Create", func(_ *Env, c *compute.Context) (*selftest.Test, error) { return selftest.Create(c, nil) }},
	{"selftest.Test.Run", func(_ *Env, t *selftest.Test) error { return t.Run(time.Now().Add(time.Hour)) }},
	{"selftest.Test.Close", func(_ *Env, t *selftest.Test) error { return t.Close() }},

	{"nvrmgpu.Lib.Close", func(_ *Env, l *nvrmgpu.Lib) error { return l.Close() }},
	{"nvrmgpu.Device.Close", func(_ *Env, d *nvrmgpu.Device) error { return d.Close() }},
	{"nvrmgpu.Memory.Close", func(_ *Env, m *nvrmgpu.Memory) error { return m.Close() }},
	{"nvrmgpu.AddressSpace.Close", func(_ *Env, s *nvrmgpu.AddressSpace) error { return s.Close() }},
	{"nvrmgpu.Mapping.Close", func(_ *Env, m *nvrmgpu.Mapping) error { return m.Close() }},
	{"nvrmgpu.ChannelGroup.Close", func(_ *Env, g *nvrmgpu.ChannelGroup) error { return g.Close() }},
	{"nvrmgpu.Channel.Close", func(_ *Env, c *nvrmgpu.Channel) error { return c.Close() }},
	{"nvrmgpu.ClockRequest.Close", func(_ *Env, r *nvrmgpu.ClockRequest) error { return r.Close() }},
	{"nvrmgpu.EventSession.Close", func(_ *Env, s *nvrmgpu.EventSession) error { return s.Close() }},
	{"compute.Context.Close", func(_ *Env, c *compute.Context) error { return c.Close() }},
	{"compute.Stream.Close", func(_ *Env, s *compute.Stream) error { return s.Close() }},
	{"compute.Event.Close", func(_ *Env, ev *compute.Event) error { return ev.Close() }},
	{"compute.Buffer.Close", func(_ *Env, b *compute.Buffer) error { return b.Close() }},
	{"compute.Array.Close", func(_ *Env, a *compute.Array) error { return a.Close() }},
	{"compute.Module.Close", func(_ *Env, m *compute.Module) error { return m.Close() }},
	{"compute.Texture.Close", func(_ *Env, t *compute.Texture) error { return t.Close() }},
	{"compute.Surface.Close", func(_ *Env, s *compute.Surface) error { return s.Close() }},
	{"compute.Graph.Close", func(_ *Env, g *compute.Graph) error { return g.Close() }},
	{"compute.Context.CloseAll", func(_ *Env, c *compute.Context) error { return c.CloseAll() }},

	{"safety.SetMode", func(e *Env) error { return safety.SetMode(e.Backend, safety.CurrentMode(e.Backend)) }},
	{"nvrmgpu.GetVersionInfo", func(_ *Env) error { return holds(nvrmgpu.GetVersionInfo() != nvrmgpu.VersionInfo{}) }},
	{"nvrmgpu.KernelDriver", func(_ *Env) error { return holds(nvrmgpu.KernelDriver() != nvrmgpu.Backend{}) }},
	{"nvrmgpu.ResourceManager", func(_ *Env) error { return holds(nvrmgpu.ResourceManager("") != nvrmgpu.KernelDriver()) }},
	{"compute.Cover", func(_ *Env) error { return holds(compute.Cover(compute.Dim{X: 3}, compute.Dim{X: 2}).X == 2) }},
	{"compute.Ptr", func(_ *Env) error { return holds(isArg(compute.Ptr(nil, 0))) }},
	{"compute.Tex", func(_ *Env) error { return holds(isArg(compute.Tex(nil))) }},
	{"compute.Surf", func(_ *Env) error { return holds(isArg(compute.Surf(nil))) }},
	{"compute.Value", func(_ *Env) error { return holds(isArg(compute.Value(1))) }},
	{"compute.Fixed", func(_ *Env) error { return holds(isArg(compute.Fixed(1).Arg())) }},
	{"compute.ParamOf", func(_ *Env) error { return holds(!isArg(compute.ParamOf[int](nil).Arg())) }},
	{"compute.Ptxas", func(_ *Env) error { return holds((compute.Ptxas("", 0) == nil) == safety.Enabled) }},
	{"safety.Calls", func(_ *Env) error { return holds(len(safety.Calls()) > 0) }},
	{"safety.CurrentMode", func(e *Env) error { return holds(safety.CurrentMode(e.Backend) <= safety.Deinit) }},
	{"safety.IsFatal", func(_ *Env) error { return holds(safety.IsFatal(nvrmgpu.ErrLockdown)) }},
	{"safety.Lockdown", func(e *Env) error {
		fault, locked := safety.Lockdown(e.Backend)
		return holds(locked == (fault.Err != nil))
	}},
	{"safety.Recent", func(e *Env) error { return holds(safety.Recent(e.Backend) != nil) }},
	{"safety.WaitLockdown", func(e *Env) error { return allowTimeout(drop(safety.WaitLockdown(ended(), e.Backend))) }},
}
