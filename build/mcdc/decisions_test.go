package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A trial is a decision over the conditions a to h, and the inputs that it is given.
type trial struct {
	decision string   // valid in Go and in C
	inputs   []string // such as "TFT", for a, b and c
	missing  []string // such as "b true": the outcomes that have not decided, from left to right
}

// Full sets of n+1 inputs for the gates of Hayhurst and others, "A Practical Tutorial on Modified
// Condition/Decision Coverage" (NASA/TM-2001-210876), and the usual sets that fall short of MC/DC.
var textbook = []trial{
	{"a && b && c", []string{"TTT", "FTT", "TFT", "TTF"}, nil},
	{"a || b || c", []string{"FFF", "TFF", "FTF", "FFT"}, nil},
	{"!a", []string{"T", "F"}, nil},
	{"(a || b) && c", []string{"FFT", "FTT", "TFT", "FTF"}, nil},
	{"(a || b) && (c || d)", []string{"FFTF", "TFTF", "FTTF", "TFFT", "TFFF"}, nil},
	// Decision coverage never tries b, and condition coverage never makes the decision false.
	{"a || b", []string{"TF", "FF"}, []string{"b true"}},
	{"a || b", []string{"TF", "FT"}, []string{"a false", "b false"}},
	// Every branch of the object code is taken, yet b is only true where c masks it.
	{"(a || b) && c", []string{"FFT", "TFT", "FTF"}, []string{"b true"}},
	// Masking accepts a pair that differs in b as well, which unique-cause MC/DC would not.
	{"(a && b) || c", []string{"TTF", "FTF", "TFF", "TFT"}, nil},
	// In an exclusive or each occurrence of a variable is a condition, so all four inputs are needed.
	{"(a && !b) || (!a && b)", []string{"FF", "FT", "TF", "TT"}, nil},
	{"(a && !b) || (!a && b)", []string{"FF", "FT", "TF"}, []string{"b true", "a true"}},
}

// A formula is the oracle's own form of a decision in which no variable is repeated.
type formula struct {
	text string
	// evaluate short-circuits, and notes each variable that it reads.
	evaluate func(input uint, read *uint) bool
}

func randomFormula(random *rand.Rand, first, count int) formula {
	f := formula{string(rune('a' + first)), func(input uint, read *uint) bool {
		*read |= 1 << first
		return input>>first&1 == 1
	}}
	if count > 1 {
		split := 1 + random.IntN(count-1)
		x, y := randomFormula(random, first, split), randomFormula(random, first+split, count-split)
		f = formula{"(" + x.text + " && " + y.text + ")", func(i uint, r *uint) bool { return x.evaluate(i, r) && y.evaluate(i, r) }}
		if random.IntN(2) == 0 {
			f = formula{"(" + x.text + " || " + y.text + ")", func(i uint, r *uint) bool { return x.evaluate(i, r) || y.evaluate(i, r) }}
		}
	}
	if random.IntN(4) > 0 {
		return f
	}
	return formula{"!" + f.text, func(i uint, r *uint) bool { return !f.evaluate(i, r) }}
}

// decides is the definition: the variable was read, and changing it alone changes
// the outcome for some values of the variables that were not read.
func (f formula) decides(variable int, input uint) bool {
	var read, unused uint
	outcome := f.evaluate(input, &read)
	for others := range uint(256) {
		if read>>variable&1 == 1 && f.evaluate((input&read|others&^read)^1<<variable, &unused) != outcome {
			return true
		}
	}
	return false
}

func randomTrials() []trial {
	random := rand.New(rand.NewPCG(26262, 6))
	trials := make([]trial, 300)
	for i := range trials {
		count := 1 + random.IntN(8)
		f := randomFormula(random, 0, count)
		t := trial{decision: f.text}
		var inputs []uint
		for range 1 + random.IntN(3*count) {
			input, text := random.UintN(256), ""
			for variable := range 8 {
				text += string("FT"[input>>variable&1])
			}
			inputs, t.inputs = append(inputs, input), append(t.inputs, text)
		}
		for variable := range count {
			for _, value := range []bool{true, false} {
				if !slices.ContainsFunc(inputs, func(input uint) bool {
					return input>>variable&1 == 1 == value && f.decides(variable, input)
				}) {
					t.missing = append(t.missing, fmt.Sprintf("%c %t", 'a'+variable, value))
				}
			}
		}
		trials[i] = t
	}
	return trials
}

// arguments spells an input as the eight arguments of a call.
func arguments(input string) string {
	words := slices.Repeat([]string{"false"}, 8)
	for i, value := range input {
		words[i] = fmt.Sprint(value == 'T')
	}
	return strings.Join(words, ", ")
}

func TestDecisionsWithKnownAnswers(t *testing.T) {
	trials := slices.Concat(textbook, randomTrials())
	source, calls := "package lib\n", ""
	for i, trial := range trials {
		source += fmt.Sprintf("func D%d(a, b, c, d, e, f, g, h bool) int { if %s { return 1 }; return 0 }\n", i, trial.decision)
		for _, input := range trial.inputs {
			calls += fmt.Sprintf("D%d(%s)\n", i, arguments(input))
		}
	}
	report, _ := measure(t, newProject(t, map[string]string{
		"lib/lib.go":      source,
		"lib/lib_test.go": "package lib\nimport \"testing\"\nfunc Test(*testing.T) {\n" + calls + "}\n",
	}))
	missing := map[string][]string{}
	for _, gap := range regexp.MustCompile(`(D\d+): (\w).*: never (.*)`).FindAllStringSubmatch(report, -1) {
		for value := range strings.SplitSeq(gap[3], " or ") {
			missing[gap[1]] = append(missing[gap[1]], gap[2]+" "+value)
		}
	}
	for i, trial := range trials {
		if got := missing[fmt.Sprint("D", i)]; !slices.Equal(got, trial.missing) {
			t.Errorf("%s with %v lacks %q, want %q", trial.decision, trial.inputs, got, trial.missing)
		}
	}
}

// The test above holds the tool to the answers, and this one holds GCC to the same answers.
func TestGCCGivesTheSameAnswers(t *testing.T) {
	bin := os.Getenv("GCC14")
	if bin == "" {
		t.Skip("set GCC14 to the directory of gcc and gcov, release 14 or later")
	}
	trials := slices.Concat(textbook, randomTrials())
	source, calls := "", ""
	for i, trial := range trials {
		source += fmt.Sprintf("int D%d(bool a, bool b, bool c, bool d, bool e, bool f, bool g, bool h) { if (%s) return 1; return 0; }\n", i, trial.decision)
		for _, input := range trial.inputs {
			calls += fmt.Sprintf("D%d(%s);\n", i, arguments(input))
		}
	}
	dir := t.TempDir()
	write(t, filepath.Join(dir, "d.c"), source+"int main() {\n"+calls+"}\n")
	run := func(program string, args ...string) []byte {
		command := exec.Command(program, args...)
		command.Dir, command.Stderr = dir, t.Output()
		out, err := command.Output()
		if err != nil {
			t.Fatal(program, err)
		}
		return out
	}
	run(filepath.Join(bin, "gcc"), "-std=c23", "--coverage", "-fcondition-coverage", "-o", "d", "d.c")
	run("./d")
	var coverage struct {
		Files []struct {
			Lines []struct {
				Conditions []struct {
					NeverTrue  []int `json:"not_covered_true"`
					NeverFalse []int `json:"not_covered_false"`
				}
			}
		}
	}
	if err := json.Unmarshal(run(filepath.Join(bin, "gcov"), "--conditions", "--json-format", "--stdout", "d.c"), &coverage); err != nil {
		t.Fatal(err)
	}
	for i, trial := range trials {
		// GCC may invert a condition as it compiles, so only the count of each one's outcomes is compared.
		decision := coverage.Files[0].Lines[i].Conditions[0]
		names := regexp.MustCompile(`\w`).FindAllString(trial.decision, -1)
		var got, want []string
		for _, index := range slices.Sorted(slices.Values(slices.Concat(decision.NeverTrue, decision.NeverFalse))) {
			got = append(got, names[index])
		}
		for _, outcome := range trial.missing {
			want = append(want, outcome[:1])
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s with %v: GCC lacks outcomes of %v, want %q", trial.decision, trial.inputs, got, trial.missing)
		}
	}
}
