package compute

import (
	"bytes"
	"cmp"
	"sync/atomic"

	"github.com/nvrm-go/nvrm/internal/core"
	"github.com/nvrm-go/nvrm/internal/cubin"
	"github.com/nvrm-go/nvrm/internal/entry"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/hal"
	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/memory"
	"github.com/nvrm-go/nvrm/internal/queue"
	"github.com/nvrm-go/nvrm/internal/routines"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// Module is compiled code on the GPU, with its kernels and variables.
//
//nvrm:close safety Close waits for the module's queued launches, then unloads it. Its functions
//nvrm:close end with it. Close its variables and graphs first.
type Module handle.Ref[module]

// ModuleAttr holds the attributes of [Context.OpenModule].
type ModuleAttr struct {
	// Label names the module in errors and the simulator's reports.
	Label string
	// ExtraStackBytes is added to the stack of each thread, for recursion and
	// alloca. By default a kernel whose stack the compiler could not bound gets
	// 4 KiB more than it knows of, and any other none.
	ExtraStackBytes int
	// Compiler compiles PTX. The default is [Ptxas].
	Compiler Compiler
	// CompilerOptions go to the compiler, such as "-O2".
	CompilerOptions []string
}

const defaultExtraStack = 4 << 10

type module struct {
	member
	layout *cubin.Module
	// The GPU caches the code. The CPU can get at the variables, so those bypass L2.
	code, variables memory.Region
	// common backs its kernels' local memory, and deep that of the kernels whose
	// stacks do not fit there. Each is nil if it is not needed.
	common, deep *memory.Local
	// addressKnown is set once the application may know where a variable lies.
	addressKnown atomic.Bool
	functions    map[*cubin.Function]*Function
	// report is what observers have been told.
	report tools.Module
}

// OpenModule loads a cubin, a fatbin or PTX, of up to 256 MiB. From a fatbin it
// takes the best entry for the device. PTX is compiled, through the disk cache;
// in the safety build it is [nvrmgpu.ErrNotSupported]. The image is not kept.
//
//nvrm:call Context.OpenModule subset=safety modes=init
func openModule(call *entry.Call, c *gpuContext, image []byte, attr *ModuleAttr) (*Module, error) {
	a, m := core.Defaults(attr), new(module)
	if err := checkRange("ExtraStackBytes", a.ExtraStackBytes, 0, hal.MaxStackBytes); err != nil {
		return nil, err
	}
	ref, err := core.Handle(m, m.join(call, c, core.ObjectSpec{
		Kind: "Module", Label: a.Label,
		Build:   func(call *entry.Call) error { return m.load(call, image, &a) },
		Release: m.release,
	}))
	return (*Module)(ref), err
}

func (m *module) load(call *entry.Call, image []byte, attr *ModuleAttr) error {
	c := m.context
	code, err := machineCode(call, c, image, attr)
	if err != nil {
		return err
	}
	if m.layout, err = cubin.Parse(code, c.device.Info.SMVersion); err != nil {
		return err
	}
	library, err := routines.For(m.layout, c.device.Info.SMVersion)
	if err != nil { //nvrm:defensive The routines are built in for every chip, and fail to load only if a new chip is added without them.
		return err
	}
	deepest := 0
	for i := range m.layout.Functions {
		f := &m.layout.Functions[i]
		f.StackBytes += library.StackBytes(f)
		switch stack, most := stackBytes(f, attr), c.device.Chip.MaxSharedBytes(); {
		case f.Refusal != nil:
		case stack > hal.MaxStackBytes || f.SharedBytes > most:
			f.Refusal = errs.Bad("kernel %s needs %d bytes of stack and %d of shared memory; the limits are %d and %d",
				f.Demangled, stack, f.SharedBytes, hal.MaxStackBytes, most)
			if attr.ExtraStackBytes > 0 && f.StackBytes <= hal.MaxStackBytes && f.SharedBytes <= most {
				return f.Refusal // It is the attribute that is wrong.
			}
		default:
			deepest = max(deepest, stack)
		}
	}
	if err := m.place(call, &library, deepest); err != nil {
		return err
	}
	m.functions = make(map[*cubin.Function]*Function, len(m.layout.Functions))
	for i := range m.layout.Functions {
		if f := &m.layout.Functions[i]; f.Refusal == nil {
			m.functions[f] = m.newFunction(f, stackBytes(f, attr))
		}
	}
	m.announce(code)
	return nil
}

// place puts the module in GPU memory, with library after its code, and with stacks of
// stackBytes for its kernels.
func (m *module) place(call *entry.Call, library *routines.Library, stackBytes int) (err error) {
	c := m.context
	request := memory.Request{
		Size: m.layout.CodeBytes + library.Bytes, Dedicated: m.layout.Align > memory.Align, Kind: tools.Driver, Label: cmp.Or(m.Label(), "module"),
	}
	if m.code, err = c.code.Allocate(call, request); err != nil {
		return err
	}
	request.Size = max(m.layout.Size-m.layout.CodeBytes, 1)
	if m.variables, err = c.driver.Allocate(call, request); err != nil {
		return errs.First(err, m.code.Free(call))
	}
	if len(m.layout.Functions) > 0 {
		m.common, err = c.local.Common(call)
	}
	if err == nil && stackBytes > memory.CommonStackBytes {
		m.deep, err = c.local.Acquire(call, stackBytes)
	}
	if err == nil {
		err = m.code.Load(call, func(bytes []byte) error {
			code, address := bytes[:m.layout.CodeBytes], m.code.Address()
			m.layout.LoadParts(cubin.Part{Bytes: code, Address: address}, partOf(m.variables))
			rest := cubin.Part{Bytes: bytes[len(code):], Address: address + uint64(len(code))}
			return c.group.Routines.Link(call, library, rest, m.layout, code, &m.report.Routines)
		})
	}
	if err != nil {
		return errs.First(err, m.deep.Release(call), m.common.Release(call), m.variables.Free(call), m.code.Free(call))
	}
	// A launch may touch any variable, though observers are told only of its arguments.
	m.resource.Own(m.variables, true)

	// The GPU may have cached other code from these addresses.
	c.mu.Lock(&call.Held)
	defer c.mu.Unlock(&call.Held)
	c.changeState(func(s *hal.State) {
		if m.common != nil {
			s.Local = m.common.LocalMemory
		}
	})
	return nil
}

func partOf(r memory.Region) cubin.Part { return cubin.Part{Bytes: r.Bytes(), Address: r.Address()} }

// address returns where the GPU finds an offset of the module's layout.
func (m *module) address(offset int) uint64 {
	if offset < m.layout.CodeBytes {
		return m.code.Address() + uint64(offset)
	}
	return m.variables.Address() + uint64(offset-m.layout.CodeBytes)
}

func stackBytes(f *cubin.Function, attr *ModuleAttr) int {
	if f.StackUnbounded {
		return f.StackBytes + cmp.Or(attr.ExtraStackBytes, defaultExtraStack)
	}
	return f.StackBytes + attr.ExtraStackBytes
}

func (m *module) announce(code []byte) {
	tell := m.Lib().Observer.Module
	if tell == nil {
		return
	}
	m.report.Extent, m.report.Address, m.report.Label, m.report.Cubin = m.code.Extent(), m.code.Address(), m.Label(), bytes.Clone(code)
	m.report.Variables = m.variables.Extent()
	for _, f := range m.layout.Functions {
		m.report.Functions = append(m.report.Functions, tools.Function{Name: f.Name, Offset: f.CodeOffset, Size: f.CodeSize})
	}
	tell(m.report)
}

func (m *module) release(call *entry.Call) error {
	reach := queue.Reach{Kernels: m.addressKnown.Load(), HostFunctions: m.variables.Exposed(), Resets: m.resets}
	return m.dispose(call, reach, m.free)
}

func (m *module) free(call *entry.Call) error {
	if tell := m.Lib().Observer.Module; tell != nil {
		m.report.Closed = true
		tell(m.report)
	}
	return errs.First(m.deep.Release(call), m.common.Release(call), m.variables.Free(call), m.code.Free(call))
}

// Function is a kernel of a module. It needs no Close, and ends with its module.
type Function handle.Ref[function]

type function struct {
	// The module's life is the function's.
	*member
	*cubin.Function
	parameters []parameter
	// sizes is for FunctionInfo alone.
	sizes       []int
	kernel      *hal.Kernel
	description queue.Description
	stackBytes  int
	maxDynamic  int
	// binding is set in the twin that a Kernel launches.
	binding *binding
}

func (m *module) newFunction(f *cubin.Function, stack int) *Function {
	device := m.context.device
	program := hal.Program{
		Address: m.address(f.CodeOffset), CodeBytes: f.CodeSize, SMs: device.Info.SMs,
		Registers: f.Registers, Barriers: f.Barriers, StaticSharedBytes: f.SharedBytes, StackBytes: stack,
		ParametersStart: f.ParamBase, ParametersEnd: f.ParamBase + f.ParamBytes, Windows: windows,
		Local: m.common.LocalMemory, CommonLocal: m.common.LocalMemory,
	}
	if stack > memory.CommonStackBytes {
		program.Local = m.deep.LocalMemory
	}
	for _, bank := range f.Banks {
		program.Banks = append(program.Banks, hal.Bank{Index: bank.Index, Address: m.address(bank.Offset), Size: bank.Size})
	}
	sizes := make([]int, len(f.Params))
	for i, p := range f.Params {
		sizes[i] = p.Size
	}
	return (*Function)(handle.NewRef(&function{
		member: &m.member, Function: f, parameters: parametersOf(f), sizes: sizes, kernel: device.Chip.Prepare(&program),
		description: queue.Describe(queue.KindLaunch, f.Name),
		stackBytes:  stack, maxDynamic: device.Chip.MaxSharedBytes() - f.SharedBytes,
	}, &m.Lib().Domain().Latch))
}

// Function finds a kernel by its name in the cubin, or by a C++ name that fits
// only one, such as "blur" or "vision::blur<3>". An unknown name's error lists
// the known ones. A kernel that needs something which this driver lacks is
// [nvrmgpu.ErrNotSupported], and the module's other kernels still work.
//
//nvrm:call Module.Function subset=safety modes=all
func moduleFunction(_ *entry.Call, m *module, name string) (*Function, error) {
	f, err := m.layout.Function(name)
	if err != nil {
		return nil, err
	}
	return m.functions[f], f.Refusal
}

// FunctionInfo describes a kernel.
type FunctionInfo struct {
	// Name is as in the cubin: mangled, unless the kernel is extern "C".
	Name string
	// ParameterBytes holds the size of each parameter. Every call of Info returns the
	// same slice, so copy it before you change it.
	ParameterBytes []int
	// Registers and LocalBytes are for one thread.
	Registers, LocalBytes int
	// SharedBytes is a block's static shared memory, and MaxDynamicSharedBytes
	// the most that [Launch.SharedBytes] may add.
	SharedBytes, MaxDynamicSharedBytes int
	// MaxThreads is the largest block.
	MaxThreads int
}

// Info describes the kernel.
//
//nvrm:call Function.Info subset=safety modes=all
func functionInfo(_ *entry.Call, f *function) (FunctionInfo, error) {
	return FunctionInfo{
		Name: f.Name, ParameterBytes: f.sizes, Registers: f.Registers, LocalBytes: f.stackBytes,
		SharedBytes: f.SharedBytes, MaxDynamicSharedBytes: f.maxDynamic, MaxThreads: f.MaxBlockThreads,
	}, nil
}

// OpenVariable returns a __device__ or __constant__ variable as a buffer. It is
// named as a function is, and is closed before the module.
//
//nvrm:call Module.OpenVariable subset=safety modes=init
func openVariable(call *entry.Call, m *module, name string) (*Buffer, error) {
	v, err := m.layout.Variable(name)
	if err != nil {
		return nil, err
	}
	b := &buffer{variable: true}
	ref, err := core.Handle(b, b.join(call, m.context, core.ObjectSpec{
		Kind: "Buffer", Label: name[:min(len(name), core.MaxLabelBytes)], Needs: []*core.Object{&m.Object},
		Build: func(*entry.Call) error {
			b.settle(m.variables.Part(v.Offset-m.layout.CodeBytes, v.Size), &m.addressKnown)
			return nil
		},
		Release: func(call *entry.Call) error {
			// The memory is the module's.
			return b.dispose(call, queue.Reach{}, func(*entry.Call) error { return nil }, &m.resource)
		},
	}))
	return (*Buffer)(ref), err
}
