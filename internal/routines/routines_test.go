package routines

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/nvrm-go/nvrm/internal/cubin"
	"github.com/nvrm-go/nvrm/internal/kernels"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

// tests/routines runs the routines. This holds what their callers count on, and would not show every time.
func TestTheRoutinesAskLittleOfTheirCallers(t *testing.T) {
	caller := calling(cubin.Printf | cubin.Malloc | cubin.Free | cubin.AlignedMalloc)
	for _, entry := range testutil.Must(cubin.Entries(testutil.Must(cubin.ExpandFrame(compressed)))) {
		l := testutil.Must(For(caller, entry.SM))
		for _, f := range l.object.Functions {
			if f.Registers > 24 || len(f.Banks) > 0 || f.Barriers > 0 || f.SharedBytes > 0 || f.StackUnbounded || f.Refusal != nil {
				t.Errorf("sm_%d: %+v", entry.SM, f)
			}
		}
		if len(l.object.Functions) != len(l.entries) || l.object.Size != l.object.CodeBytes {
			t.Errorf("sm_%d: the routines call a function, or have variables", entry.SM)
		}
		// Asserts stay in kernels that ship, so they must cost nothing until they fail.
		others, assert := l.StackBytes(&caller.Functions[0]), l.StackBytes(&cubin.Function{Calls: cubin.Assert})
		most := 40
		if entry.SM >= 90 { // Their code keeps more values in the same 24 registers.
			most = 56
		}
		if assert != 0 || others == 0 || others > most {
			t.Errorf("sm_%d: assert needs %d bytes of stack, and the others %d", entry.SM, assert, others)
		}
	}
}

func calling(routines cubin.Routines) *cubin.Module {
	return &cubin.Module{Functions: []cubin.Function{{Calls: routines}}}
}

// frameOf is an LZ4 frame that holds at least 15 bytes as literals, and claims a size.
func frameOf(content []byte, size int) []byte {
	header, more := make([]byte, 19), len(content)-15
	binary.LittleEndian.PutUint32(header[6:], uint32(size))
	return slices.Concat(header, []byte{0xf0}, bytes.Repeat([]byte{255}, more/255), []byte{byte(more % 255)}, content, make([]byte, 4))
}

func TestRoutinesThatAreMissingOrDamagedAreAnError(t *testing.T) {
	defer func(sound []byte) { compressed = sound }(compressed)
	other := kernels.Cubin("saxpy", 87)
	for words, c := range map[string]struct {
		frame []byte
		sm    int
	}{
		"the device needs sm_53":   {compressed, 53},
		"that its header gives":    {frameOf(other, len(other)+1), 87},
		"is it cut short":          {frameOf(other[:100], 100), 87},
		`no kernel "nvrm_vprintf"`: {frameOf(other, len(other)), 87},
	} {
		compressed = c.frame
		if l, err := For(calling(cubin.Assert), c.sm); err == nil || !strings.Contains(err.Error(), words) || l.Bytes != 0 {
			t.Errorf("got %d bytes and %v, want an error with %q", l.Bytes, err, words)
		}
	}
}
