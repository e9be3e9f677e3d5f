package cubin

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/kernels"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

var featureSamples = []string{"cuda12.cubin", "cuda13.cubin", "sm_72.cubin", "linked.cubin"}

// The figures are those of cuobjdump -res-usage.
func TestReferenceKernels(t *testing.T) {
	for name, want := range map[string][4]int{
		"conv3x3": {68, 24, 0, 136}, "globals": {20, 12, 0, 64}, "histogram": {24, 8, 1024, 56},
		"local_median": {24, 29, 0, 184}, "matmul": {36, 38, 2048, 120}, "nv12_to_rgb": {36, 14, 0, 80},
		"reduce_shared": {20, 10, 0, 64}, "reduce_warp": {20, 12, 0, 64}, "resize_norm": {56, 29, 0, 320},
		"saxpy": {24, 24, 0, 112}, "transpose": {24, 34, 4224, 392}, "vecadd": {28, 12, 0, 48}, "voxel_count": {96, 16, 0, 80},
	} {
		f := testutil.Must(testutil.Must(Parse(kernels.Cubin(name, 87), 87)).Function(name))
		if got := [4]int{f.ParamBytes, f.Registers, f.SharedBytes, f.CodeSize / 16}; got != want || f.StackUnbounded {
			t.Errorf("%s: parameter bytes, registers, shared bytes and instructions are %v, want %v; unbounded %v", name, got, want, f.StackUnbounded)
		}
	}
}

func TestFunctions(t *testing.T) {
	registers := map[string]int{"cuda12.cubin": 40, "cuda13.cubin": 40, "sm_72.cubin": 32, "linked.cubin": 126}
	for _, file := range featureSamples {
		t.Run(file, func(t *testing.T) {
			m := testutil.Must(Parse(sample(t, file), 0))
			check := func(what string, got, want any) {
				t.Helper()
				if fmt.Sprint(got) != fmt.Sprint(want) {
					t.Errorf("%s: got %v, want %v", what, got, want)
				}
			}
			check("kernels", len(m.Functions), 9)
			f := testutil.Must(m.Function("bounded"))
			check("parameters", f.Params, []Param{{0, 1}, {8, 24}, {32, 2}, {40, 8}})
			check("resources", []int{f.ParamBase, f.ParamBytes, f.Registers, f.Barriers, f.SharedBytes, f.StackBytes},
				[]int{0x160, 48, registers[file], 3, 400, 160})
			check("bounds", []any{f.LaunchBounds, f.MaxBlockThreads, f.StackUnbounded}, []any{128, 128, false})
			f = testutil.Must(m.Function("large"))
			check("large parameters", []any{f.ParamBase, f.Params}, []any{0x1a80, []Param{{0, 8}, {8, 4800}, {4808, 1}}})
			f = testutil.Must(m.Function("empty"))
			check("empty", []int{f.ParamBase, f.ParamBytes, len(f.Params), f.Barriers, f.MaxBlockThreads}, []int{0x160, 0, 0, 0, 1024})
			check("recursion", testutil.Must(m.Function("recursive")).StackUnbounded, true)
		})
	}
}

func TestLargestBlock(t *testing.T) {
	for registers, want := range map[byte]int{64: 1024, 65: 896, 128: 512, 168: 384, 169: 256, 255: 256} {
		e := edit(kernels.Cubin("vecadd", 87))
		e.header(".text.vecadd")[47] = registers
		if got := testutil.Must(Parse(e.image, 87)).Functions[0].MaxBlockThreads; got != want {
			t.Errorf("%d registers allow %d threads, want %d", registers, got, want)
		}
	}
	e := edit(sample(t, "cuda12.cubin"))
	e.attribute(".nv.info.bounded", attrMaxThreads)[1] = attrReqNTID
	if got := testutil.Must(testutil.Must(Parse(e.image, 87)).Function("bounded")).RequiredBlock; got != [3]int{128, 1, 1} {
		t.Errorf("the required block is %v", got)
	}
}

// base puts the modules across a 4 GiB boundary, so that relocations carry.
const base = 0x1_23ff_ffff_f000

func load(t *testing.T, file string) (*Module, []byte) {
	image := sample(t, file)
	m := testutil.Must(Parse(image, 0))
	clear(image)
	memory := bytes.Repeat([]byte{0xcd}, m.Size)
	if err := m.Load(memory, base); err != nil {
		t.Fatal(err)
	}
	return m, memory
}

func TestVariablesAreInitialisedAndRelocated(t *testing.T) {
	for _, file := range featureSamples {
		m, memory := load(t, file)
		address := func(name string) uint64 { return base + uint64(testutil.Must(m.Variable(name)).Offset) }
		for name, want := range map[string]any{
			"table":        [4]int32{10, 20, 30, 40},
			"vision::taps": [3]float32{0.25, 0.5, 0.25},
			"frames":       int32(7),
			"scratch":      [1000]byte{},
			"cursor":       address("table") + 8,
			"tablePointer": address("table") + 4,
			"limitPointer": address("limit"),
			"packed":       le.AppendUint64([]byte{1}, address("table")+12),
		} {
			v := testutil.Must(m.Variable(name))
			if got := memory[v.Offset:][:v.Size]; !bytes.Equal(got, testutil.Must(binary.Append(nil, le, want))) {
				t.Errorf("%s: %s is %x, want %x", file, name, got, want)
			}
			if v.Constant != (name == "vision::taps" || name == "tablePointer") {
				t.Errorf("%s: %s has Constant %v", file, name, v.Constant)
			}
		}
		if m.Align != 512 || address("scratch")%512 != 0 {
			t.Errorf("%s: alignment %d, scratch at %#x", file, m.Align, address("scratch"))
		}
	}
}

func TestCodeAndBanks(t *testing.T) {
	m, memory := load(t, "cuda12.cubin")
	e := edit(sample(t, "cuda12.cubin"))
	for _, f := range m.Functions {
		if !bytes.Equal(memory[f.CodeOffset:][:f.CodeSize], e.data(".text."+f.Name)) || f.CodeOffset%256 != 0 {
			t.Errorf("the code of %s at %#x differs or is misaligned", f.Name, f.CodeOffset)
		}
		for _, b := range f.Banks {
			if b.Offset%256 != 0 || b.Size%256 != 0 || b.Offset < f.CodeOffset+f.CodeSize+4096 || b.Offset+b.Size > m.Size {
				t.Errorf("%s has bank %+v", f.Name, b)
			}
		}
	}
	banks := testutil.Must(m.Function("_Z4fillPdd")).Banks
	if len(banks) != 3 || banks[0].Index != 2 || banks[1].Index != 3 || banks[2].Index != 4 {
		t.Fatalf("banks %+v, want 2, 3 and 4", banks)
	}
	if !bytes.HasPrefix(memory[banks[0].Offset:], e.data(".nv.constant2._Z4fillPdd")) {
		t.Error("bank 2 does not hold the kernel's literals")
	}
	if got, want := le.Uint64(memory[banks[2].Offset:]), base+uint64(testutil.Must(m.Variable("table")).Offset); got != want {
		t.Errorf("bank 4 starts with %#x, want the address of table, %#x", got, want)
	}
	if banks := testutil.Must(m.Function("empty")).Banks; len(banks) != 2 {
		t.Errorf("a kernel without literals has banks %+v", banks)
	}
}

// The offsets are those that cuobjdump -elf lists for the kernel.
func TestLinkedCodeIsRelocated(t *testing.T) {
	m, memory := load(t, "linked.cubin")
	e := edit(sample(t, "linked.cubin"))
	f := testutil.Must(m.Function("recursive"))
	code, original := memory[f.CodeOffset:], e.data(".text.recursive")
	if got, want := uint64(le.Uint32(code[0x194:]))|uint64(le.Uint32(code[0x1a4:]))<<32, base+uint64(f.CodeOffset)+0x1c0; got != want {
		t.Errorf("the return address is %#x, want %#x", got, want)
	}
	callee := uint64(bytes.Index(memory, e.data(".text._Z9fibonaccii")[:0x1d0]))
	if got := le.Uint64(code[0x1b4:]) & (1<<49 - 1); got != base+callee {
		t.Errorf("the call goes to %#x, want %#x", got, base+callee)
	}
	if !bytes.Equal(code[0x1b0:0x1b4], original[0x1b0:0x1b4]) || !bytes.Equal(code[0x1bb:0x1c0], original[0x1bb:0x1c0]) {
		t.Error("the call's other fields changed")
	}
}

// nvdisasm reads the target of sm_110's call from these bits.
func TestACallIsRelocatedOnThor(t *testing.T) {
	const address = base + 0x300 // so that neither part of the target is zero
	e := edit(sample(t, "sm_110.cubin"))
	m := testutil.Must(Parse(e.image, 110))
	memory := make([]byte, m.Size)
	if err := m.Load(memory, address); err != nil {
		t.Fatal(err)
	}
	const firstInstruction = 16 // which has no relocation
	callee := address + uint64(bytes.Index(memory, e.data(".text._Z6lookUpi")[:firstInstruction]))
	records := e.data(".rela.text.call")
	for le.Uint32(records[8:]) != 0x4b {
		records = records[24:]
	}
	call := memory[testutil.Must(m.Function("call")).CodeOffset+int(le.Uint64(records)):]
	low, high := uint64(call[2]), le.Uint64(call[4:])>>2&(1<<47-1)
	if got := (high<<8 | low) << 2; got != callee {
		t.Errorf("the call goes to %#x, want %#x", got, callee)
	}
}

func TestLoadChecksItsDestination(t *testing.T) {
	m := testutil.Must(Parse(sample(t, "cuda12.cubin"), 87))
	wantError(t, m.Load(make([]byte, m.Size-1), 0), errs.BadParameter, fmt.Sprint(m.Size))
	wantError(t, m.Load(make([]byte, m.Size), 256), errs.BadParameter, "aligned to 512")
}

func TestRefusalsGiveTheCure(t *testing.T) {
	for file, cure := range map[string]string{
		"sm_72.cubin":    "holds sm_72 cubin, and the device needs sm_87: build a cubin with nvcc -arch=sm_87 -cubin",
		"unlinked.cubin": "nvcc -dlink -cubin -arch=sm_87",
	} {
		_, err := Parse(sample(t, file), 87)
		wantError(t, err, errs.NotSupported, cure)
	}
	extensible := sample(t, "cuda12.cubin")
	le.PutUint16(extensible[16:], 0xff00)
	_, err := Parse(extensible, 87)
	wantError(t, err, errs.NotSupported, "without -ewp")
}

func TestCallsOfRoutinesAreBound(t *testing.T) {
	for i, file := range map[int]string{0: "printf.cubin", 1: "assert.cubin", 3: "free.cubin"} {
		m, memory := load(t, file)
		f := m.Functions[0]
		bank := f.Banks[len(f.Banks)-1]
		const address = 0x1122_3344_5566_7780
		m.Bind(memory, "other", 1)
		m.Bind(memory, RoutineSymbols[i], address)
		if f.Calls != 1<<i || f.Refusal != nil || bytes.Count(memory[bank.Offset:][:bank.Size], le.AppendUint64(nil, address)) != 1 {
			t.Errorf("%s: calls %b, refusal %v, bank %x", file, f.Calls, f.Refusal, memory[bank.Offset:][:32])
		}
	}
}

func TestARefusalReachesOnlyTheKernelsThatItConcerns(t *testing.T) {
	for _, c := range []struct {
		file, kernel, text string
		change             func(*editor)
	}{
		{"results_local.cubin", "results", "kernel results has 32 bytes of local memory outside the stack", func(*editor) {}},
		{"linked.cubin", "recursive", "type 0x63", func(e *editor) { e.data(".rela.text._Z9fibonaccii")[8] = 0x63 }},
		{"cuda12.cubin", "empty", "use texture objects", func(e *editor) {
			e.header(".rel.nv.constant4")[44] = byte(e.index(".nv.constant0.empty"))
		}},
	} {
		e := edit(sample(t, c.file))
		c.change(e)
		m := testutil.Must(Parse(e.image, 87))
		wantError(t, testutil.Must(m.Function(c.kernel)).Refusal, errs.NotSupported, c.text)
		for _, f := range m.Functions {
			if f.Name != c.kernel && f.Refusal != nil {
				t.Errorf("%s: kernel %s is refused too: %v", c.file, f.Name, f.Refusal)
			}
		}
	}

	e := edit(sample(t, "results_local.cubin"))
	e.header(".nv.local.results")[44] = 0
	_, err := Parse(e.image, 87)
	wantError(t, err, errs.NotSupported, "outside the stack")
	e = edit(sample(t, "printf.cubin"))
	e.attribute(".nv.info.calls", attrExterns)[6] = 1
	_, err = Parse(e.image, 87)
	wantError(t, err, errs.BadParameter, "refers to symbol")
}

func TestDamage(t *testing.T) {
	const info, rel = ".nv.info.bounded", ".rel.nv.constant4"
	put := le.PutUint64
	for kind, cases := range map[error]map[string]func(*editor){
		errs.BadParameter: {
			"is empty":                func(e *editor) { e.image = nil },
			"not a cubin":             func(e *editor) { e.image[1] = 'X' },
			"header alone":            func(e *editor) { e.image = e.image[:63] },
			"not GPU code":            func(e *editor) { e.image[18] = 62 },
			"ELF class 1":             func(e *editor) { e.image[4] = 1 },
			"byte order 2":            func(e *editor) { e.image[5] = 2 },
			"symbol table has 1271":   func(e *editor) { e.header(".symtab")[32]-- },
			"16 bytes at 4132":        func(e *editor) { e.symbol("table")[9] = 0x10 },
			"alignment 5":             func(e *editor) { put(e.header(".nv.constant4")[48:], 5) },
			"9223372036854775808 by":  func(e *editor) { put(e.header(".nv.global")[32:], 1<<63) },
			`"empty" does not start`:  func(e *editor) { e.symbol("empty")[6] = byte(e.index(".nv.constant3")) },
			`"bounded" does not`:      func(e *editor) { e.symbol("empty")[6] = byte(e.index(".text.bounded")) },
			"has 0 bytes of code":     func(e *editor) { put(e.header(".text.empty")[32:], 0) },
			"4 bytes, but 2 are left": func(e *editor) { put(e.header(info)[32:], 2) },
			"ELF type 3":              func(e *editor) { e.image[16] = 3 },
			"headers have 40":         func(e *editor) { e.image[58] = 40 },
			"section headers at":      func(e *editor) { put(e.image[40:], 1<<64-8) },
			"program headers":         func(e *editor) { e.image = e.image[:len(e.image)-1] },
			"names are in section":    func(e *editor) { e.image[63] = 1 },
			"past the cubin's end":    func(e *editor) { put(e.header(info)[32:], 1<<63) },
			"sections overlap":        func(e *editor) { put(e.header(info)[24:], 0); put(e.header(info)[32:], uint64(len(e.image))) },
			"end of its table":        func(e *editor) { e.header(info)[3] = 1 },
			"the name at byte":        func(e *editor) { e.symbol("table")[3] = 2 },
			"no symbol table":         func(e *editor) { e.header(".symtab")[4] = 1 },
			"the symbol table has":    func(e *editor) { e.header(".symtab")[41] = 1 },
			`"table" is in section`:   func(e *editor) { e.symbol("table")[7] = 1 },
			`variable "table" has`:    func(e *editor) { put(e.symbol("table")[16:], 1<<64-1) },
			"alignment 8192":          func(e *editor) { put(e.header(".text.empty")[48:], 8192) },
			"alignment 3":             func(e *editor) { put(e.header(".nv.global")[48:], 3) },
			"past its limit":          func(e *editor) { put(e.header(".nv.global")[32:], MaxModuleBytes) },
			"section of its own":      func(e *editor) { e.symbol("empty")[8] = 16 },
			"8 bytes of code":         func(e *editor) { put(e.header(".text.empty")[32:], 8) },
			`bounded" belongs to`:     func(e *editor) { e.header(info)[45] = 1 },
			`constant4" belongs to`:   func(e *editor) { e.header(rel)[45] = 1 },
			"a constant bank holds":   func(e *editor) { e.replace(".nv.constant3", make([]byte, maxBankBytes+1)) },
			"an attribute in":         func(e *editor) { e.header(info)[32]-- },
			`.nv.info" refers to`:     func(e *editor) { e.attribute(".nv.info", attrRegCount)[6] = 1 },
			`constant4" refers to`:    func(e *editor) { e.data(rel)[14] = 1 },
			"registers; the limit":    func(e *editor) { e.attribute(".nv.info", attrRegCount)[9] = 1 },
			"31 barriers":             func(e *editor) { put(e.header(".text.empty")[8:], 31<<20) },
			"bytes of shared memory":  func(e *editor) { put(e.header(".nv.shared.bounded")[32:], 1<<63) },
			"bytes of stack":          func(e *editor) { e.attribute(".nv.info", attrMinStackSize)[11] = 2 },
			"constant bank 0":         func(e *editor) { e.attribute(info, attrParamBytes)[3] = 0xff },
			"parameters at 0x60":      func(e *editor) { e.attribute(info, attrParamBank)[9] = 0 },
			"has number 9":            func(e *editor) { e.attribute(info, attrParam)[8] = 9 },
			"8 bytes at 41":           func(e *editor) { e.attribute(info, attrParam)[10]++ },
			"8 bytes at 33":           func(e *editor) { e.attribute(info, attrParam)[10] = 33 },
			"no multiple of 16":       func(e *editor) { e.header(rel)[32]-- },
			"patches byte 49":         func(e *editor) { put(e.data(rel), 49) },
			"1048577 symbols":         func(e *editor) { e.replace(".symtab", make([]byte, 24*(1<<20+1))) },
			"names overlap": func(e *editor) {
				long := bytes.Repeat([]byte("x"), len(e.data(".text.bounded"))-1)
				copy(e.data(".text.bounded"), append(long, 0))
				e.header(".symtab")[40] = byte(e.index(".text.bounded"))
			},
		},
		errs.NotSupported: {
			"CUDA 12 or 13":       func(e *editor) { e.image[8] = 9 },
			"ABI 0x41, version 7": func(e *editor) { e.image[7] = 0x41 },
			// A variable holds the address of an undefined function.
			`module needs "limit"`: func(e *editor) { e.symbol("limit")[4], e.symbol("limit")[6] = symbolFunction, 0 },
			"type 0x63":            func(e *editor) { e.data(rel)[8] = 0x63 },
			"define it and link":   func(e *editor) { e.symbol("table")[6] = 0 },
		},
	} {
		for text, change := range cases {
			e := edit(sample(t, "cuda12.cubin"))
			change(e)
			_, err := Parse(e.image, 87)
			wantError(t, err, kind, text)
		}
	}
}

func TestDemangledNamesAreBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("it demangles 64 MiB")
	}
	e := edit(sample(t, "cuda12.cubin"))
	long := "_Z1f" + strings.Repeat("h", 800) // each h stands for "unsigned char, "
	variable := bytes.Clone(e.symbol("table")[:24])
	le.PutUint32(variable, uint32(len(e.data(".strtab"))))
	e.replace(".strtab", slices.Concat(e.data(".strtab"), []byte(long), make([]byte, 4<<20)))
	e.replace(".symtab", slices.Concat(e.data(".symtab"), bytes.Repeat(variable, 8000)))
	total := 0
	for _, v := range testutil.Must(Parse(e.image, 87)).Variables {
		if v.Demangled != v.Name {
			total += len(v.Demangled)
		}
	}
	if total < 63<<20 || total > 65<<20 {
		t.Errorf("the demangled names have %d bytes, want about 64 MiB", total)
	}
}

func TestEveryCutIsRefused(t *testing.T) {
	for _, image := range [][]byte{kernels.Cubin("globals", 87), kernels.Fatbin("globals")} {
		for size := range len(image) {
			code, err := Select(image[:size], 87, nil)
			if err == nil {
				_, err = Parse(code.Data, 87)
			}
			wantError(t, err, errs.BadParameter, "")
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(kernels.Cubin("globals", 87))
	f.Add(sample(f, "linked.cubin"))
	f.Add(sample(f, "lines.cubin"))
	f.Add(sample(f, "printf.cubin"))
	f.Fuzz(func(t *testing.T, image []byte) {
		if lines, err := ReadLines(image); err == nil {
			lines.At(0x150)
		}
		m, err := Parse(image, 0)
		if err != nil || m.Size > 1<<22 {
			return
		}
		if err := m.Load(make([]byte, m.Size), base); err != nil {
			t.Fatal(err)
		}
		m.Bind(make([]byte, m.CodeBytes), "vprintf", base)
		for _, fn := range m.Functions {
			if fn.CodeOffset < 0 || fn.CodeOffset+fn.CodeSize+4096 > m.Size {
				t.Fatalf("%+v lies outside %d bytes", fn, m.Size)
			}
			for _, b := range fn.Banks {
				if b.Offset < 0 || b.Offset+b.Size > m.Size {
					t.Fatalf("%+v lies outside %d bytes", b, m.Size)
				}
			}
		}
		for _, v := range m.Variables {
			if v.Offset < 0 || v.Size < 0 || v.Offset+v.Size > m.Size {
				t.Fatalf("%+v lies outside %d bytes", v, m.Size)
			}
		}
	})
}
