package cubin

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/kernels"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

func TestEntries(t *testing.T) {
	for file, want := range map[string]string{
		"lz4.fatbin":       "PTX 72 LZ4, PTX 80 LZ4, cubin 72 LZ4, cubin 87 LZ4",
		"cuda13.fatbin":    "PTX 87 LZ4, cubin 87 LZ4",
		"zstandard.fatbin": "PTX 87 Zstandard, cubin 87 Zstandard",
		"cuda13.cubin":     "cubin 87 none",
	} {
		var got []string
		for _, e := range testutil.Must(Entries(sample(t, file))) {
			got = append(got, fmt.Sprint(e.Kind, " ", e.SM, " ", e.Compression))
		}
		slices.Sort(got)
		if strings.Join(got, ", ") != want {
			t.Errorf("%s holds %q, want %s", file, got, want)
		}
	}
}

func TestSelect(t *testing.T) {
	fatbin := sample(t, "lz4.fatbin")
	if code := testutil.Must(Select(fatbin, 87, nil)); code.Kind != KindCubin || !bytes.Equal(code.Data, sample(t, "cuda12.cubin")) {
		t.Error("the decompressed cubin differs from the one that nvcc -cubin writes")
	}
	if code := testutil.Must(Select(kernels.Fatbin("saxpy"), 72, nil)); !bytes.Equal(code.Data, kernels.Cubin("saxpy", 72)) {
		t.Error("the uncompressed cubin differs")
	}
	if m := testutil.Must(Parse(testutil.Must(Select(sample(t, "cuda13.fatbin"), 87, nil)).Data, 87)); len(m.Functions) != 9 {
		t.Errorf("the CUDA 13 fatbin has %d kernels", len(m.Functions))
	}
	for device, want := range map[int]int{75: 72, 80: 80, 86: 80, 90: 80} {
		code := testutil.Must(Select(fatbin, device, nil))
		if code.Kind != KindPTX || code.SM != want || !bytes.Contains(code.Data, fmt.Appendf(nil, ".target sm_%d", want)) || bytes.Contains(code.Data, []byte{0}) {
			t.Errorf("sm_%d gets %v for sm_%d, want PTX for sm_%d without NULs", device, code.Kind, code.SM, want)
		}
	}
	_, err := Select(fatbin, 53, nil)
	wantError(t, err, errs.NotSupported, "nvcc -arch=sm_53 -cubin")
	_, err = Select(sample(t, "zstandard.fatbin"), 87, nil)
	wantError(t, err, errs.NotSupported, "sm_87 cubin is compressed with Zstandard, which the safety build cannot read")
	_, err = Select(sample(t, "zstandard.fatbin"), 89, nil)
	wantError(t, err, errs.NotSupported, "nvcc -arch=sm_89 -cubin, or from PTX with ptxas -arch=sm_89")
	wantError(t, err, errs.NotSupported, "cuobjdump -xptx")
	_, err = testutil.Must(Entries(sample(t, "zstandard.fatbin")))[0].Code(nil)
	wantError(t, err, errs.NotSupported, "--no-compress")

	other := kernels.Fatbin("saxpy")
	other[16] = 8
	_, err = Select(other, 72, nil)
	wantError(t, err, errs.NotSupported, "holds sm_72 other code (neither cubin nor PTX, as from -dlto), sm_86 cubin, sm_87 cubin")
}

func TestSelectFollowsCUDAsRules(t *testing.T) {
	fatbin := sample(t, "targets.fatbin")
	for device, want := range map[int]string{
		75:  "sm_75 PTX",
		80:  "sm_80 cubin",
		86:  "sm_80 cubin",
		87:  "sm_87 cubin",
		88:  "sm_80 cubin", // not the later one for Orin
		89:  "sm_89 cubin",
		90:  "sm_90a cubin",
		100: "sm_100a cubin",
		103: "sm_100f PTX",
		110: "sm_75 PTX",
		120: "sm_75 PTX",
	} {
		code := testutil.Must(Select(fatbin, device, nil))
		if got := fmt.Sprint(code.Target, " ", code.Kind); got != want {
			t.Errorf("sm_%d gets the %s, want the %s", device, got, want)
		}
		if code.Kind == KindCubin {
			testutil.Must(Parse(code.Data, device))
		}
	}
}

func TestWhereABareCubinRuns(t *testing.T) {
	want := map[string]string{
		"sm_80": "[80 86 89]", "sm_87": "[87]", "sm_89": "[89]", "sm_90": "[90]", "sm_90a": "[90]", "sm_100a": "[100]",
	}
	for _, e := range testutil.Must(Entries(sample(t, "targets.fatbin"))) {
		if e.Kind != KindCubin {
			continue
		}
		var devices []int
		for _, sm := range []int{72, 75, 80, 86, 87, 89, 90, 100, 101, 103, 110, 120} {
			code, err := Select(testutil.Must(e.Code(nil)).Data, sm, nil)
			if err == nil {
				_, err = Parse(code.Data, sm)
			}
			if err == nil {
				devices = append(devices, sm)
			} else {
				wantError(t, err, errs.NotSupported, fmt.Sprintf("nvcc -arch=sm_%d -cubin", sm))
			}
		}
		if fmt.Sprint(devices) != want[fmt.Sprint(e.Target)] {
			t.Errorf("%v runs on %v, want %s", e.Target, devices, want[fmt.Sprint(e.Target)])
		}
	}
}

func TestAReadableCubinWinsWithoutZstandard(t *testing.T) {
	packed, plain := sample(t, "zstandard.fatbin"), kernels.Fatbin("saxpy")
	both := slices.Concat(packed, plain[fatbinHeaderBytes:])
	le.PutUint64(both[8:], uint64(len(both)-fatbinHeaderBytes))
	if code := testutil.Must(Select(both, 87, nil)); !bytes.Equal(code.Data, kernels.Cubin("saxpy", 87)) {
		t.Error("it is not the uncompressed cubin")
	}
}

func TestZstandardIsLeftToTheCallersExpander(t *testing.T) {
	expand := func(data []byte, size int) ([]byte, error) {
		return fmt.Appendf(nil, "%x, %d bytes", data[:4], size), nil
	}
	want := fmt.Sprintf("28b52ffd, %d bytes", len(sample(t, "cuda13.cubin"))) // A frame starts with these.
	// Of two equal entries the first is taken, now that both can be read.
	both := slices.Concat(sample(t, "zstandard.fatbin"), kernels.Fatbin("saxpy")[fatbinHeaderBytes:])
	le.PutUint64(both[8:], uint64(len(both)-fatbinHeaderBytes))
	if code := testutil.Must(Select(both, 87, expand)); string(code.Data) != want {
		t.Errorf("the code is %.40q, want %q", code.Data, want)
	}
}

func TestTheMostSpecificVariantWinsInAnyOrder(t *testing.T) {
	flags := map[rune]uint64{'-': 0, 'f': flagFamilySpecific, 'a': flagChipSpecific}
	for order, want := range map[string]string{
		"-f": "sm_100f", "f-": "sm_100f", "fa": "sm_100a", "af": "sm_100a", "-a": "sm_100a", "a-": "sm_100a", "--": "sm_100",
	} {
		image := le.AppendUint64([]byte(fatbinMagic+"\x01\x00\x10\x00"), 2*entryHeaderBytes)
		for _, variant := range order {
			entry := [entryHeaderBytes]byte{0: entryPTX, 4: entryHeaderBytes, 0x1c: 100}
			le.PutUint64(entry[0x28:], flags[variant])
			image = append(image, entry[:]...)
		}
		if got := testutil.Must(Select(image, 100, nil)).String(); got != want {
			t.Errorf("of %q it takes %s, want %s", order, got, want)
		}
	}
}

func TestPTX(t *testing.T) {
	for _, text := range []string{
		string(kernels.PTX("vecadd")),
		"\ufeff// .target sm_90\r\n.version 8.5\r\n.target sm_72, debug\r\n\x00\x00",
		"/* a\n */.version 7.0// b\n\t.target compute_72",
	} {
		code := testutil.Must(Select([]byte(text), 87, nil))
		if code.Kind != KindPTX || code.SM != 72 || string(code.Data) != strings.Trim(text, "\ufeff\x00") {
			t.Errorf("%.40q gives %v for sm_%d: %.40q", text, code.Kind, code.SM, code.Data)
		}
	}
	_, err := Select([]byte(".version 8.5\n.target sm_90a\n"), 87, nil)
	wantError(t, err, errs.NotSupported, "holds sm_90a PTX")
	wantError(t, err, errs.NotSupported, "once its .target says sm_87")
	for text, want := range map[string]string{
		"__global__ void f() {}":       "compile a .cu file with nvcc",
		"version https://git-lfs.":     `starts with "version https://git-lfs."`,
		"!<arch>\n":                    "out of a library with cuobjdump",
		"/* never closed":              "not a cubin, a fatbin, or PTX",
		"\xff\xfe.\x00v\x00":           "PTX in ASCII or UTF-8",
		".version 8.5 .target sm_90af": `"sm_90af"`,
		"\x00\x00":                     `starts with "\x00\x00"`,
		".version 8.5 .entry k_87":     `has ".entry" "k_87" after its .version`,
		".version 8.5 .target gpu":     `".target" "gpu"`,
	} {
		_, err := Select([]byte(text), 87, nil)
		wantError(t, err, errs.BadParameter, want)
	}
}

func TestFatbinDamage(t *testing.T) {
	const entry = 16
	for text, change := range map[string]func([]byte){
		"fatbin claims":     func(b []byte) { le.PutUint64(b[8:], 1<<64-1) },
		"header of 8":       func(b []byte) { b[6] = 8 },
		"no entries":        func(b []byte) { le.PutUint64(b[8:], 0) },
		"entry 0 has 63":    func(b []byte) { le.PutUint64(b[8:], 63) },
		"entry 0 claims":    func(b []byte) { le.PutUint64(b[entry+8:], 1<<64-8) },
		"header of 0":       func(b []byte) { le.PutUint32(b[entry+4:], 0) },
		"compressed bytes":  func(b []byte) { le.PutUint32(b[entry+0x10:], 1<<31) },
		"entry 0 expands":   func(b []byte) { le.PutUint64(b[entry+0x38:], MaxImageBytes+1) },
		"entries expand to": func(b []byte) { le.PutUint64(b[entry+0x38:], MaxImageBytes) },
		"cannot expand":     func(b []byte) { le.PutUint64(b[entry+0x38:], 200<<20) },
	} {
		image := sample(t, "cuda13.fatbin")
		change(image)
		_, err := Select(image, 87, nil)
		wantError(t, err, errs.BadParameter, text)
	}
	image := kernels.Fatbin("saxpy")
	_, err := Select(slices.Concat(image, image), 87, nil)
	wantError(t, err, errs.NotSupported, "several fatbins")
	image[4] = 2
	_, err = Select(image, 87, nil)
	wantError(t, err, errs.NotSupported, "version 2")
	_, err = Select(make([]byte, MaxImageBytes+1), 87, nil)
	wantError(t, err, errs.BadParameter, "268435457 bytes; the limit is 268435456")
}

func TestLZ4(t *testing.T) {
	for block, want := range map[string]string{
		"\x00":                          "",
		"\x10a\x01\x00":                 "aaaaa",
		"\x30abc":                       "abc",
		"\x33abc\x03\x00\x10!":          "abcabcabca!",
		"\x1fa\x01\x00\xff\x02\x00":     strings.Repeat("a", 1+4+15+255+2),
		"\xf0\x01" + "0123456789abcdef": "0123456789abcdef",
	} {
		if got, err := expandLZ4([]byte(block), len(want)); err != nil || string(got) != want {
			t.Errorf("%q gives %q, %v; want %q", block, got, err, want)
		}
	}
	for block, want := range map[string]string{
		"\xf0":                                 "15 literals",
		"\xf0" + strings.Repeat("\xff", 2<<20): "268435710 literals", // The count stops once it has passed MaxImageBytes.
		"\x40abc":                              "4 literals",
		"\x90abcdefghi":                        "9 literals",
		"\x10a\x00\x00":                        "from 0 back",
		"\x10a\x02\x00":                        "from 2 back",
		"\x14a\x01\x00":                        "copies 8 bytes",
		"\x10a":                                "expands to 1 bytes, not the 8",
	} {
		_, err := expandLZ4([]byte(block), 8)
		wantError(t, err, errs.BadParameter, want)
	}
}

func FuzzSelect(f *testing.F) {
	f.Add(sample(f, "cuda13.fatbin"))
	f.Add(kernels.Fatbin("vecadd"))
	f.Add(kernels.PTX("vecadd"))
	f.Fuzz(func(t *testing.T, image []byte) {
		if code, err := Select(image, 87, nil); err == nil && (code.SM > 87 || code.Kind == KindOther || len(code.Data) > MaxImageBytes) {
			t.Fatalf("selected %d bytes of %v for sm_%d", len(code.Data), code.Kind, code.SM)
		}
	})
}

func FuzzLZ4(f *testing.F) {
	f.Add([]byte("\x33abc\x03\x00\x10!"), uint16(11))
	f.Fuzz(func(t *testing.T, block []byte, size uint16) {
		if out, err := expandLZ4(block, int(size)); err == nil && len(out) != int(size) {
			t.Fatalf("got %d bytes, want %d", len(out), size)
		}
	})
}
