package compute

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"slices"
	"testing"

	"github.com/nvrm-go/nvrm/internal/handle"
	"github.com/nvrm-go/nvrm/internal/kernels"
	"github.com/nvrm-go/nvrm/internal/tools"
)

// The compiler will not go past a chip's limits, so these tests edit what a cubin declares.

// orinSharedBytes is the most shared memory that a block can have on an Orin.
const orinSharedBytes = 163 << 10

// parseELF reads a cubin, which has the toolkit's version in place of ELF's.
func parseELF(image []byte) *elf.File {
	image = bytes.Clone(image)
	binary.LittleEndian.PutUint32(image[0x14:], uint32(elf.EV_CURRENT))
	return must(elf.NewFile(bytes.NewReader(image)))
}

// boundedWith returns featureKernels with other needs for its kernel "bounded".
func boundedWith(stackBytes, sharedBytes int) []byte {
	image := must(os.ReadFile(featureKernels))
	file := parseELF(image)
	section := slices.IndexFunc(file.Sections, func(s *elf.Section) bool { return s.Name == ".nv.shared.bounded" })
	header := binary.LittleEndian.Uint64(image[0x28:]) + 64*uint64(section)
	binary.LittleEndian.PutUint64(image[header+32:], uint64(sharedBytes))
	return withStack(image, "bounded", stackBytes)
}

// withStack changes the stack that a cubin declares for a kernel.
func withStack(image []byte, kernel string, stackBytes int) []byte {
	symbol := 1 + slices.IndexFunc(must(parseELF(image).Symbols()), func(s elf.Symbol) bool { return s.Name == kernel })
	minStackSize := []byte{4, 0x12, 8, 0, byte(symbol), 0, 0, 0}
	binary.LittleEndian.PutUint32(image[bytes.Index(image, minStackSize)+len(minStackSize):], uint32(stackBytes))
	return image
}

// requiringBlock returns featureKernels with the launch bounds of "bounded" turned into a required block.
func requiringBlock(x, y, z byte) []byte {
	bounds := []byte{4, 0x05, 12, 0, 128, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0}
	return bytes.Replace(must(os.ReadFile(featureKernels)), bounds, []byte{4, 0x10, 12, 0, x, 0, 0, 0, y, 0, 0, 0, z, 0, 0, 0}, 1)
}

func TestAKernelPastTheChipsLimitsIsRefusedAlone(t *testing.T) {
	const mostStack = 512 << 10
	onBoardWith(t, unchecked, func(r *rig) {
		for _, c := range []struct {
			stack, shared, extra int
			// The kernel is refused, unless it is only the attribute that is too large.
			kernel, module string
		}{
			{stack: mostStack, shared: orinSharedBytes},
			{stack: mostStack - 4096, shared: orinSharedBytes, extra: 4096},
			{stack: mostStack + 1, shared: 4, kernel: "needs 524289 bytes of stack and 4 of shared memory; the limits are 524288 and 166912"},
			{stack: 160, shared: orinSharedBytes + 1, kernel: "needs 160 bytes of stack and 166913 of shared memory"},
			{stack: mostStack + 1, shared: 4, extra: 16, kernel: "needs 524305 bytes of stack"},
			{stack: 160, shared: orinSharedBytes + 1, extra: 16, kernel: "166913 of shared memory"},
			{stack: mostStack, shared: orinSharedBytes, extra: 1, module: "needs 524289 bytes of stack"},
		} {
			m, err := r.gpu.OpenModule(boundedWith(c.stack, c.shared), &ModuleAttr{ExtraStackBytes: c.extra})
			if r.judged(err, c.module); err != nil {
				continue
			}
			f, err := m.Function("bounded")
			if r.judged(err, c.kernel); err == nil {
				info := must(f.Info())
				equal(r, "what it needs", [...]int{info.LocalBytes, info.SharedBytes, info.MaxDynamicSharedBytes}, [...]int{mostStack, orinSharedBytes, 0})
			}
			r.ok(errorOf(m.Function("empty")), m.Close())
		}
	})
}

func TestAModuleOfOnlyVariablesTakesNoStacksAndLeavesOthersTheirs(t *testing.T) {
	image := kernels.Cubin("globals", 87)
	symbols := parseELF(image).Section(".symtab")
	for at := symbols.Offset; at < symbols.Offset+symbols.Size; at += elf.Sym64Size {
		image[at+5] &^= 0x10 // This bit of st_other makes a function a kernel.
	}
	onBoard(t, func(r *rig) {
		before := r.board.Usage().MemoryBytes
		m := must(r.gpu.OpenModule(image, nil))
		if grown := r.board.Usage().MemoryBytes - before; grown > 8<<20 {
			r.Errorf("the module took %d bytes", grown)
		}
		r.refused(errorOf(m.Function("globals")), "no kernel")
		holds(r, must(SliceOf[float32](must(m.OpenVariable("bias")))), 0.5)

		recursive, n := r.oneThread(featureKernels, "recursive"), sliceWith[int32](r, 6)
		must(r.gpu.OpenModule(image, nil))
		r.ok(r.stream.Launch(recursive, n.Arg()))
		holds(r, n, 8)
	})
}

func TestAKernelWithNoRoomForTheDefaultExtraStackIsRefusedAlone(t *testing.T) {
	onBoardWith(t, unchecked, func(r *rig) {
		m := must(r.gpu.OpenModule(withStack(must(os.ReadFile(featureKernels)), "recursive", 512<<10-4095), nil))
		r.refused(errorOf(m.Function("recursive")), "needs 524289 bytes of stack")
		r.ok(errorOf(m.Function("empty")))
	})
}

func TestVariablesLieWhereTheirAlignmentAndTheModuleSay(t *testing.T) {
	var told tools.Module
	onBoardWith(t, observing(tools.Observer{Module: func(m tools.Module) { told = m }}), func(r *rig) {
		for range 2 {
			r.ok(errorOf(r.gpu.OpenModule(kernels.Fatbin("globals"), nil))) // This moves the next carved address on.
			m := must(r.gpu.OpenModule(must(os.ReadFile(featureKernels)), nil))
			address, object := must(must(m.OpenVariable("scratch")).Info()).Address, (*handle.Ref[module])(m).Object()
			equal(r, "the address modulo 512", address%512, 0)
			equal(r, "the address that code is given", object.address(must(object.layout.Variable("scratch")).Offset), address)
			equal(r, "the offset of the variables in their allocation", told.Variables.Offset, 0)
			if size := told.Variables.Size; size < 1000 || size > 4096 {
				r.Errorf("variables of some 1,100 bytes take %d", size)
			}
		}
	})
}

func TestAnOrdinaryModuleTakesNoAllocationOfItsOwn(t *testing.T) {
	onBoard(t, func(r *rig) {
		must(r.gpu.OpenModule(kernels.Fatbin("saxpy"), nil))
		before := r.board.Usage().GPUMappings
		must(r.gpu.OpenModule(kernels.Fatbin("saxpy"), nil))
		equal(r, "the count of mappings", r.board.Usage().GPUMappings, before)
	})
}
