package demangle

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/nvrm-go/nvrm/internal/testutil"
)

// samples returns the lines of testdata/names.txt: a symbol, and then its text.
func samples() (symbols, texts []string) {
	for line := range strings.Lines(string(testutil.Must(os.ReadFile("testdata/names.txt")))) {
		symbol, text, _ := strings.Cut(strings.TrimSpace(line), "\t")
		symbols, texts = append(symbols, symbol), append(texts, text)
	}
	return symbols, texts
}

func TestNames(t *testing.T) {
	symbols, texts := samples()
	for i, symbol := range symbols {
		if got, cost := Name(symbol); got != texts[i] || cost < len(got) {
			t.Errorf("%s costs %d\n got %s\nwant %s", symbol, cost, got, texts[i])
		}
	}
}

func TestTheSamplesAreThoseOfCXXFilt(t *testing.T) {
	if _, err := exec.LookPath("c++filt"); err != nil {
		t.Skip("needs c++filt on PATH")
	}
	if version, _ := exec.Command("c++filt", "--version").Output(); !strings.HasPrefix(string(version), "GNU") {
		t.Skip("needs GNU's c++filt")
	}
	symbols, texts := samples()
	theirs := strings.Split(string(testutil.Must(exec.Command("c++filt", symbols...).Output())), "\n")
	integerTypes := regexp.MustCompile(`\((?:unsigned )?char\)(\d)|(\d)[ul]+\b`)
	for i, symbol := range symbols {
		want := strings.ReplaceAll(integerTypes.ReplaceAllString(theirs[i], "$1$2"), " ", "")
		result, found := strings.CutSuffix(want, strings.ReplaceAll(texts[i], " ", ""))
		if !found || result != "" && result != "void" && !strings.HasSuffix(result, "::type") {
			t.Errorf("%s\n  ours %s\ntheirs %s", symbol, texts[i], theirs[i])
		}
	}
}

// doubling returns n types of which each holds the one before it twice.
func doubling(n int) string {
	types := "1AIiiE"
	for _, previous := range "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[:n] {
		types += strings.ReplaceAll("S_IS#_S#_E", "#", string(previous))
	}
	return types
}

func TestWhatCannotBeReadLeavesTheNameOfUse(t *testing.T) {
	for symbol, want := range map[string]string{
		"plain": "plain", "_Z": "_Z", "_Z9ab": "_Z9ab", "_ZN1a": "_ZN1a", "_ZNE": "_ZNE",
		"_Z0v": "_Z0v", "_Z99999999999v": "_Z99999999999v",
		"_Z1fPT_":                   "f(...)",
		"_Z1fPKT_":                  "f(...)",
		"_Z1fDpT_":                  "f(...)",
		"_Z1fIiEvT0_":               "f<int>(...)",
		"_Z1fIXsr1a":                "f<...>",
		"_Z1fS5_":                   "f(...)",
		"_Z1fSZZZZZZZ_":             "f(...)",
		"_Z1fiE":                    "f(...)",
		"_Z1fT_":                    "f(...)",
		"_Z1fIiEvDpT_":              "f<int>(...)",
		"_Z1fIJiiEJiEEvDp1AIT_T0_E": "f<int, int, int>(...)",
		"_Z1fILE":                   "f<...>",
		"_Z1fIT_Evv":                "f<...>",
		"_Z1fIXixEEvv":              "f<...>",
		"_Z1f" + doubling(30):       "f(...)",
		"_Z1f" + strings.Repeat("P", 1<<20) + "i":  "f(...)",
		"_Z1f" + strings.Repeat("i", 1<<16):        "f(...)",
		"_Z1fN" + strings.Repeat("1a", 1000) + "E": "f(...)",
		"__nv_static_3_abc__Z1kv":                  "k()",
		"__nv_static_3_abc_count":                  "count",
		"__nv_static_9_abc":                        "__nv_static_9_abc",
	} {
		if got, _ := Name(symbol); got != want {
			t.Errorf("%.80s gives %.80s, want %s", symbol, got, want)
		}
	}
}

// c++filt leaves the first of these as it is, and gives only one element of the second's pack.
func TestNamesThatCXXFiltLacks(t *testing.T) {
	for symbol, want := range map[string]string{
		"_Z1fIiEvT_DTfL0p_E": "f<int>(int, decltype ({parm#1}))",
		"_Z1fIJicEEv1AIT_E":  "f<int, char>(A<int, char>)",
	} {
		if got, _ := Name(symbol); got != want {
			t.Errorf("%s gives %s, want %s", symbol, got, want)
		}
	}
}

func TestWorkThatPrintsNothingIsLimitedToo(t *testing.T) {
	symbol := "_Z1fDpFv" + doubling(30) + "E" // A search for this expansion's pack would visit 2^30 nodes.
	if got, cost := Name(symbol); got != "f(...)" || cost < maxGrowth*len(symbol) || cost > (maxGrowth+1)*len(symbol) {
		t.Errorf("it gives %.80s at a cost of %d", got, cost)
	}
}

func FuzzName(f *testing.F) {
	symbols, _ := samples()
	for _, symbol := range append(symbols, "_Z1f"+doubling(4)) {
		f.Add(symbol)
	}
	f.Fuzz(func(t *testing.T, symbol string) {
		const attempts = 3
		if got, cost := Name(symbol); len(got) > cost || cost > attempts*(maxGrowth+1)*len(symbol)+4*maxDepth {
			t.Fatalf("%d bytes became %d, at a cost of %d", len(symbol), len(got), cost)
		}
	})
}
