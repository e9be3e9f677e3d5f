package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// newProject makes a module whose public package is lib.
func newProject(t *testing.T, files map[string]string) project {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(dir, "go.mod"), "module example.com/m\ngo 1.26\n")
	for name, text := range files {
		write(t, filepath.Join(dir, name), text)
	}
	return project{dir: dir, public: "./lib"}
}

// measure runs the project's tests, and returns the report and its verdict.
func measure(t *testing.T, p project, args ...string) (string, error) {
	t.Helper()
	results := filepath.Join(t.TempDir(), "results")
	if err := p.test(results, append(args, "./..."), t.Output()); err != nil {
		t.Fatal(err)
	}
	var report strings.Builder
	err := p.report(results, regexp.MustCompile(""), &report)
	return report.String(), err
}

func gaps(report string) string {
	_, list, _ := strings.Cut(report, "To be mended:\n")
	return list
}

var everyConstruct = map[string]string{
	"lib/lib.go": `package lib

import (
	"slices"

	"example.com/m/inner"
)

const safety = true

type Flag bool

var one, two = 1, 2
var Ordered = one < two && two > 0

func Named(a, b Flag) Flag { return a && b }

func Recovers() (recovered bool) {
	defer func() { recovered = one == 1 && recover() != nil }()
	panic("planted")
}

func Recurs(n int) bool { return n == 0 || !Recurs(n-1) && n > 0 }

func Count(values []int, stop chan int, x any) (n int) {
	for v := range slices.Values(values) {
		if safety && v > 0 && inner.New().Even(v) {
			n++
		}
	}
	switch n {
	case 0:
	case 1:
	}
	switch x.(type) {
	case int:
	default:
	}
	select {
	case <-stop:
	default:
	}
	switch {
	case !safety:
		inner.Standard()
	case n > 5:
	}
	if !safety && inner.Standard() || safety {
		return n
	}
	inner.Standard()
	return -1
}
`,
	"inner/inner.go": `package inner

type Tester interface{ Even(int) bool }
type tester struct{}

func New() Tester               { return tester{} }
func (tester) Even(n int) bool  { return n%2 == 0 }
func (tester) Odd(n int) bool   { return n%2 == 1 }
func Standard() bool            { return New() != nil }
`,
	"lib/lib_test.go": `package lib

import "testing"

func Test(t *testing.T) {
	if !Ordered || bool(Named(true, false)) || !Recovers() || Recurs(1) || !Recurs(2) {
		t.Error("the probes changed a result")
	}
	values := []int{0, 1, 2}
	if allocations := testing.AllocsPerRun(1, func() { Count(values, nil, nil) }); allocations != 0 || Count(values, nil, nil) != 1 {
		t.Error("the probes allocate, or changed the count")
	}
}
`,
}

func TestEveryConstructIsCountedAndUnchanged(t *testing.T) {
	report, err := measure(t, newProject(t, everyConstruct))
	const want = `lib/lib.go:14: Ordered: one < two: never false
lib/lib.go:14: Ordered: two > 0: never false
lib/lib.go:16: Named: a: never true or false
lib/lib.go:16: Named: b: never true
lib/lib.go:19: Recovers: one == 1: never false
lib/lib.go:19: Recovers: recover() != nil: never false
lib/lib.go:23: Recurs: n > 0: never false
lib/lib.go:32: Count: case 0: never run
lib/lib.go:31: Count: no case matches: never run
lib/lib.go:36: Count: case int: never run
lib/lib.go:40: Count: select case: never run
lib/lib.go:46: Count: n > 5: never true
`
	if gaps(report) != want || err == nil {
		t.Errorf("verdict %v, report:\n%s\nwant these gaps:\n%s", err, report, want)
	}
	// New and Even are reached, the second through an interface. Odd and Standard are not.
	if !regexp.MustCompile(`(?m)^inner +0 of 0 +0 of 0 +2 of 2 `).MatchString(report) {
		t.Errorf("want two functions of inner in:\n%s", report)
	}
}

// Each function of inner is reached in a way of its own, and no test calls any.
var hiddenWays = map[string]string{
	"lib/lib.go": `package lib

import (
	"sort"

	"example.com/m/inner"
)

var _ = false && inner.Dead()

type Result struct{ Parts []inner.Part }

type Shape interface{ Area() }

func NewShape() Shape { return inner.Square{} }

func size[T interface{ ~int; Size() }](t T) { t.Size() }

func Ways(a bool) {
	size(inner.Count(0))
	sort.Sort(inner.List{})
	var both interface{ Left(); Right() } = struct{ inner.L; inner.R }{}
	both.Left()
	switch {
	case a:
		fallthrough
	case false:
		inner.FallenInto()
	}
	{
		goto on
	on:
	}
	inner.AfterALabel()
}
`,
	"inner/inner.go": `package inner

type (
	Part   struct{}
	Square struct{}
	Count  int
	List   []int
	L      struct{}
	R      struct{}
)

var _ = initialiser()

func initialiser() int          { return 0 }
func (Part) Returned()          {}
func (Square) Area()            {}
func (Count) Size()             {}
func (List) Len() int           { return 0 }
func (List) Less(_, _ int) bool { return false }
func (List) Swap(_, _ int)      {}
func (L) Left()                 {}
func (R) Right()                {}
func FallenInto()               {}
func AfterALabel()              {}
func Dead() bool                { return false }
`,
}

func TestCodeIsCountedHoweverItIsReached(t *testing.T) {
	s, err := newProject(t, hiddenWays).load()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, g := range s.instrument()[0].goals {
		got = append(got, strings.TrimSuffix(g.name, ": func"))
	}
	const want = "initialiser Part.Returned Square.Area Count.Size List.Len List.Less List.Swap L.Left FallenInto AfterALabel"
	if strings.Join(got, " ") != want {
		t.Errorf("it counts %v, want %s", got, want)
	}
}

func TestAJumpCoversNoBranchThatItSkips(t *testing.T) {
	report, _ := measure(t, newProject(t, map[string]string{"lib/lib.go": `package lib

func Returns(values []int) int {
	for _, v := range values {
		if v > 0 { return v }
	}
	return -1
}

func Breaks(rows [][]int) {
outer:
	for _, row := range rows {
		for _, v := range row {
			if v > 0 { break outer }
		}
	}
	for range rows { break }
	for range rows { switch { default: break } }
}

func Falls(n int) (sum int) {
	switch n {
	case 0:
		sum++
		fallthrough
	case 1:
		sum++
		fallthrough
	default:
		sum++
	}
	return sum
}
`, "lib/lib_test.go": `package lib

import "testing"

func Test(t *testing.T) {
	Breaks([][]int{{0}, {1}})
	if Returns([]int{0, 1}) != 1 || Falls(0) != 3 || Falls(2) != 1 {
		t.Error("the probes changed a result")
	}
}
`}))
	const want = `lib/lib.go:4: Returns: end of range values: never reached
lib/lib.go:12: Breaks: end of range rows: never reached
lib/lib.go:17: Breaks: end of range rows (2): never reached
lib/lib.go:26: Falls: case 1: never run
`
	if gaps(report) != want {
		t.Errorf("report:\n%s\nwant these gaps:\n%s", report, want)
	}
}

// guarded is a project with a number of plain conditions, and one that its tests never make true.
func guarded(t *testing.T, plain int, comment string) project {
	source := fmt.Sprintf("package lib\nfunc F(n int) {\n%s\nif n < 0 {}\n%s}\n", comment, strings.Repeat("if n > 0 {}\n", plain))
	return newProject(t, map[string]string{"lib/lib.go": source, "lib/lib_test.go": `package lib
import "testing"
func TestZero(*testing.T) { F(0) }
func TestOne(*testing.T) { F(1) }
`})
}

func TestTheVerdict(t *testing.T) {
	const reason = "//nvrm:defensive No caller has a negative number."
	for _, c := range []struct {
		name, comment string
		plain         int
		skip, gap     string
	}{
		{name: "a reason for 2%", comment: reason, plain: 49},
		{name: "a reason for over 2%", comment: reason, plain: 48, gap: "over 2% of 49 conditions"},
		{name: "no reason", plain: 49, gap: "lib/lib.go:4: F: n < 0: never true"},
		{name: "a reason for another line", comment: reason + "\n", plain: 49, gap: "lib/lib.go:4: the reason is for a line with nothing"},
		{name: "a test is deleted", comment: reason, plain: 49, skip: "TestOne", gap: "F: n > 0: never true"},
	} {
		t.Run(c.name, func(t *testing.T) {
			report, err := measure(t, guarded(t, c.plain, c.comment), "-skip="+c.skip)
			if (err == nil) != (c.gap == "") || !strings.Contains(gaps(report), c.gap) {
				t.Errorf("verdict %v, want the gap %q in:\n%s", err, c.gap, report)
			}
		})
	}
}

func TestAFailedRunCoversNothing(t *testing.T) {
	p := guarded(t, 1, "")
	write(t, filepath.Join(p.dir, "lib", "fail_test.go"), "package lib\nimport \"testing\"\nfunc TestFails(t *testing.T) { t.Fail() }\n")
	results := filepath.Join(t.TempDir(), "results")
	err := p.test(results, []string{"./..."}, t.Output())
	if _, statErr := os.Stat(results); err == nil || statErr == nil {
		t.Errorf("the run gave %v, and its results %v", err, statErr)
	}
}
