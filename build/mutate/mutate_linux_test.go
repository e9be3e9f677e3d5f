package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/testutil"
)

const sample = "build/mutate/testdata/sample"

func sampleOptions(t *testing.T) options {
	needLandlock(t)
	return options{
		root: testutil.Must(filepath.Abs("../..")), reasonsDir: t.TempDir(), cacheDir: t.TempDir(),
		dirs: []string{sample}, testPatterns: []string{sample}, stages: []stage{{"standard", "", []string{sample}, 100}},
		effort: time.Minute, cores: 2, log: io.Discard,
	}
}

// expect runs the tool, and matches the sample's row and each of the problems.
func expect(t *testing.T, o options, row string, want ...string) (report string) {
	t.Helper()
	report, problems, err := run(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	matches := func(problem, pattern string) bool { return regexp.MustCompile("(?s)" + pattern).MatchString(problem) }
	if !strings.Contains(strings.Join(strings.Fields(report), " "), sample+" "+row+" ") || !slices.EqualFunc(problems, want, matches) {
		t.Fatalf("want the row %q and the problems %q, got:\n%s", row, want, report)
	}
	return report
}

func TestTheSample(t *testing.T) {
	o := sampleOptions(t)
	const broken = `sample.TestBroken \(standard\) was not used, since with no mutant it failed.*got 6, want 7`
	// The one kill by a limit is of i++, which loops.
	report := expect(t, o, "18 16 88.8% 1 2 8",
		`/sample.go:19:16: sample.go Sum: i \[> to >=\] 0\s+needs a test or a reason: it passed all 1 tests`,
		`/sample.go:25:37: sample.go Untested: n \[\* to /\] 3\s+needs a test or a reason: no test reaches it`,
		`16 of 18 mutants were killed, which is under 95%`, broken)
	for _, line := range []string{"2 " + inConstant, "2 " + awkwardType, "1 " + joinsStrings, "1 " + timesZero, "1 " + inPointer, "1 " + wouldAllocate} {
		if !strings.Contains(report, line) {
			t.Errorf("the report lacks %q:\n%s", line, report)
		}
	}

	reasons := "\ufeff# It adds\r\n# zero.\r\nsample.go Sum: i [> to >=] 0\r\n# Old.\r\nsample.go Over: n [> to >=] limit\r\nsample.go Gone: a [+ to -] b\r\n"
	testutil.Must(0, os.WriteFile(o.reasonsFile(sample), []byte(reasons), 0o644))
	const gone = `there is no mutant sample.go Gone`
	// With no effort, only remembered killers can kill.
	again := o
	again.effort, again.selectors = 0, []string{"sample.go:Over"}
	expect(t, again, "2 2 100.0% 0 0", `Over: n \[> to >=\] limit\s+has a stale reason: \S+TestOver \(standard\) kills it`, gone)

	again = o
	again.onlySurvivors, again.onlyTests = true, regexp.MustCompile("Sum")
	if report := expect(t, again, "2 0 0.0% 0 2", `Untested`, gone); !strings.Contains(report, "[> to >=] 0\n\tIt adds zero.") {
		t.Errorf("the report lacks the reason:\n%s", report)
	}

	again.selectors = []string{"sample.go:Missing"}
	if _, _, err := run(t.Context(), again); err == nil || !strings.Contains(err.Error(), "sample.go:Missing") {
		t.Errorf("an unknown function gave %v", err)
	}
}

func TestAMutantNeedsOneReasonAboveIt(t *testing.T) {
	for text, want := range map[string]string{
		"# Why.\n\na.go F: x [+ to -] y\n":                           ":3: a mutant must follow its reason",
		"# Why.\na.go F: x [+ to -] y\n# Too.\na.go F: x [+ to -] y": ":4: this mutant has a reason already",
	} {
		file := filepath.Join(t.TempDir(), "reasons")
		testutil.Must(0, os.WriteFile(file, []byte(text), 0o644))
		if _, err := readReasons(file, "p"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

// A checkout that lacks a new test must not make the others forget it.
func TestHistoryKeepsTheKillersOfASurvivor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "killers")
	read := func() *history { return testutil.Must(readHistory(path)) }
	first, second := killer{"safety", "", "p", "TestA"}, killer{"standard", "h100", "q", "TestB"}
	for _, k := range []killer{first, second, first} {
		testutil.Must(0, read().noteKill("key", k))
	}
	wasDead := read().dead["key"]
	testutil.Must(0, read().noteSurvival("key"))
	if h := read(); !wasDead || h.dead["key"] || !slices.Equal(h.killers["key"], []killer{first, second}) {
		t.Errorf("it was dead: %v; the history is %+v", wasDead, h)
	}
}
