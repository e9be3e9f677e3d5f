// Command cover holds the statement coverage of the safety subset. It merges
// the profiles of both builds, and fails if a package that the safety argument
// rests on is under 100%, if the rest is under 95%, or if gaps.txt lacks the
// reason for a gap. build/evidence runs it from the repository's root.
//
//	cover PROFILE...
//	cover -packages     prints the value for go test's -coverpkg
package main

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	module     = "github.com/nvrm-go/nvrm/"
	recordPath = "build/cover/gaps.txt"
	restTarget = 95.0
)

// The packages of the safety subset: those that must be covered wholly, and the rest.
var (
	complete = []string{"internal/errs", "internal/fatal", "internal/handle", "internal/lockorder"}
	rest     = []string{
		"internal/core", "internal/cubin", "internal/cubin/demangle", "internal/digits", "internal/entry",
		"internal/graph", "internal/hal", "internal/lists", "internal/memory", "internal/queue", "internal/routines",
		"internal/linux", "internal/linux/ioctl", "internal/linux/nvgpu", "internal/linux/nvgpu/abi", "internal/linux/sys",
		"internal/linux/openrm", "internal/linux/openrm/abi",
		"internal/qnx", "internal/qnx/transport", "internal/qnx/wire", "internal/quarantine", "internal/tools",
		"nvrmgpu", "nvrmgpu/compute", "nvrmgpu/safety", "nvrmgpu/selftest",
	}
)

func main() {
	if slices.Equal(os.Args[1:], []string{"-packages"}) {
		fmt.Println(module + strings.Join(slices.Concat(complete, rest), ","+module))
		return
	}
	if err := run(os.DirFS("."), os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "cover:", err)
		os.Exit(1)
	}
}

func run(root fs.FS, profiles []string, out io.Writer) error {
	blocks := map[block]bool{}
	for _, name := range profiles {
		if err := merge(blocks, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	report, problems, err := judge(root, blocks)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(out, report); err != nil || len(problems) == 0 {
		return err
	}
	return fmt.Errorf("%d problems:\n%s", len(problems), strings.Join(problems, "\n"))
}

type tally struct{ covered, all int }

func (t tally) percent() float64 { return 100 * float64(t.covered) / float64(max(t.all, 1)) }

func (t tally) String() string { return fmt.Sprintf("%5.1f%% of %d statements", t.percent(), t.all) }

// passesErrorOn matches a block that only returns the error that it was given.
var passesErrorOn = regexp.MustCompile(`^\{?\s*return ([^()\n]*, )?err\s*\}?$`)

func judge(root fs.FS, blocks map[block]bool) (report string, problems []string, err error) {
	record, err := readRecord(root)
	if err != nil {
		return "", nil, err
	}
	tallies, sources := map[string]tally{}, sources{root: root}
	for _, b := range slices.SortedFunc(maps.Keys(blocks), block.compare) {
		function, code, err := sources.describe(b)
		if err != nil {
			return "", nil, err
		}
		dir, reason := path.Dir(b.file), record.reason(b.file, function)
		if strings.HasPrefix(reason, outsideSubset) && !slices.Contains(complete, dir) {
			continue
		}
		t := tallies[dir]
		t.all += b.statements
		excused := !slices.Contains(complete, dir) && (reason != "" || passesErrorOn.MatchString(code))
		if blocks[b] {
			t.covered += b.statements
		} else if b.statements > 0 && !excused {
			problems = append(problems, fmt.Sprintf("%s:%d: %s has a gap; test it, remove it, or give the reason in %s",
				b.file, b.line, function, recordPath))
		}
		tallies[dir] = t
	}

	var others tally
	for _, dir := range slices.Concat(complete, rest) {
		t := tallies[dir]
		report += fmt.Sprintf("%-24s %v\n", dir, t)
		if t.all == 0 {
			problems = append(problems, dir+" is in no profile")
		}
		if slices.Contains(rest, dir) {
			others = tally{others.covered + t.covered, others.all + t.all}
		}
	}
	report += fmt.Sprintf("%-24s %v\n", "all but the first four", others)
	if others.percent() < restTarget {
		problems = append(problems, fmt.Sprintf("the rest of the subset is under %v%%", restTarget))
	}
	return report, problems, nil
}
