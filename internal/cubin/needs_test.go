package cubin

import (
	"bytes"
	"slices"
	"testing"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

// The symbols of printf.cubin, as readelf lists them.
const bankZeroSymbol, debugFrameSymbol, kernelSymbol = 5, 6, 9

func TestAnExternThatTheModuleDefinesIsNoNeed(t *testing.T) {
	e := edit(sample(t, "printf.cubin"))
	e.attribute(".nv.info.calls", attrExterns)[4] = kernelSymbol
	if f := testutil.Must(Parse(e.image, 87)).Functions[0]; f.Calls != 0 || f.Refusal != nil {
		t.Errorf("calls %b, refusal %v", f.Calls, f.Refusal)
	}
}

func TestALaunchFromAKernelIsRefusedWithItsCure(t *testing.T) {
	image := bytes.ReplaceAll(sample(t, "printf.cubin"), []byte("vprintf"), []byte("cnpSync"))
	wantError(t, testutil.Must(Parse(image, 87)).Functions[0].Refusal, errs.NotSupported,
		`kernel calls needs "cnpSync", which this driver lacks: kernels cannot call the CUDA runtime here`)
}

func TestTheFirstAddressOfWhatIsNotLoadedIsRefused(t *testing.T) {
	e := edit(sample(t, "printf.cubin"))
	records := e.data(".rel.nv.constant4")
	records[12], records[16+12] = bankZeroSymbol, debugFrameSymbol
	_, err := Parse(e.image, 87)
	wantError(t, err, errs.NotSupported, `has a relocation of type 0x2 for ".nv.constant0.calls"`)
}

func TestAnEmptyLocalSectionRefusesNothing(t *testing.T) {
	e := edit(sample(t, "results_local.cubin"))
	le.PutUint64(e.header(".nv.local.results")[32:], 0)
	if err := testutil.Must(testutil.Must(Parse(e.image, 87)).Function("results")).Refusal; err != nil {
		t.Error(err)
	}
}

func TestOnlyAKernelsOwnBanksAndTheModulesAreBound(t *testing.T) {
	const bank = ".nv.constant2.large"
	for what, change := range map[string]func(*editor){
		"of no kernel":    func(e *editor) { e.header(bank)[44] = byte(e.index(".debug_frame")) },
		"numbered 8":      func(e *editor) { e.image = bytes.ReplaceAll(e.image, []byte("2.large"), []byte("8.large")) },
		"with two digits": func(e *editor) { e.image = bytes.ReplaceAll(e.image, []byte("2.large"), []byte("22.arge")) },
	} {
		e := edit(sample(t, "cuda12.cubin"))
		change(e)
		banks := testutil.Must(testutil.Must(Parse(e.image, 87)).Function("large")).Banks
		if len(banks) != 2 || banks[0].Index != 3 || banks[1].Index != 4 {
			t.Errorf("with a bank %s the kernel has %+v, want only 3 and 4", what, banks)
		}
	}
}

func TestFramesAreReadOnlyFromWholeInstructions(t *testing.T) {
	const callee, frame = 0x1e0, 4096
	lowersStack := le.AppendUint32(le.AppendUint32(nil, 0x01_01_7810), 1<<32-frame)
	for start, want := range map[uint64]bool{callee: true, callee + 8: false} {
		e := edit(sample(t, "cuda12.cubin"))
		le.PutUint64(e.symbol("$recursive$_Z9fibonaccii")[8:], start)
		copy(e.data(".text.recursive")[start:], lowersStack)
		if got := testutil.Must(testutil.Must(Parse(e.image, 87)).Function("recursive")).StackBytes; (got == frame) != want {
			t.Errorf("a callee at %#x gives a stack of %d bytes", start, got)
		}
	}
}

func TestTheTrapOfAStackCheckIsNoTrait(t *testing.T) {
	instruction := func(opcode uint16, register byte) []byte {
		return []byte{0: byte(opcode), 1: byte(opcode >> 8), 9: register, 15: 0}
	}
	readLimit, readThread, trap := instruction(opcodeS2R, stackLimit), instruction(opcodeS2R, 0x21), instruction(opcodeBPT, 0)
	for what, c := range map[string]struct {
		code []byte
		want traits
	}{
		"a check":                     {slices.Concat(readLimit, trap), 0},
		"a check around another read": {slices.Concat(readLimit, readThread, trap), 0},
		"a trap after a check":        {slices.Concat(readLimit, trap, trap), traps},
		"a trap after another read":   {slices.Concat(readThread, trap), traps},
	} {
		if got := generationOf(87).traitsOf(c.code); got != c.want {
			t.Errorf("%s has the traits %b, want %b", what, got, c.want)
		}
	}
}

func TestBindingAnObjectWritesOnlyToItsCode(t *testing.T) {
	e := edit(sample(t, "printf.cubin"))
	e.header(".rel.nv.constant4")[44] = byte(e.index(".nv.global.init"))
	e.replace(".nv.global.init", make([]byte, 16))
	m := testutil.Must(ParseObject(e.image, 87))
	memory := make([]byte, m.Size)
	m.Bind(memory[:m.CodeBytes], "vprintf", base)
	if len(m.Functions) != 1 || slices.Max(memory) != 0 {
		t.Errorf("it has %d functions, and wrote %x", len(m.Functions), bytes.Trim(memory, "\x00"))
	}
	_, err := ParseObject(e.image, 72)
	wantError(t, err, errs.NotSupported, "holds sm_87 cubin, and the device needs sm_72")
}
