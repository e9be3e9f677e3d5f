package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nvrm-go/nvrm/internal/cli"
	"github.com/nvrm-go/nvrm/internal/cubin/demangle"
	"github.com/nvrm-go/nvrm/internal/sim/lcov"
)

func coverCommand(a *app) *cobra.Command {
	var least thresholds
	command := &cobra.Command{
		Use:   "cover FILE...",
		Short: "Print the coverage of each kernel, and fail below a threshold",
		Long: "Print the lines and branches of each kernel that tests have executed. The files are LCOV, as\n" +
			"NVRMGPU_COVERAGE, Board.WriteCoverage and \"run --coverage\" write it, and their counts are added.\n" +
			"With a threshold, a kernel that has no line information fails too.",
		Example: "  NVRMGPU_COVERAGE=$PWD/kernels.lcov go test -count=1 ./...\n  nvrmgpu cover --min-lines 100 --min-branches 90 kernels.lcov",
		Args:    cobra.MinimumNArgs(1),
	}
	asJSON, flags := jsonFlag(command), command.Flags()
	flags.Float64Var(&least.lines, "min-lines", 0, "fail if under `PERCENT` of the lines ran")
	flags.Float64Var(&least.branches, "min-branches", 0, "fail if under `PERCENT` of the branches were taken")
	flags.BoolVar(&least.each, "each", false, "hold each kernel to the thresholds, and not only the total")
	command.RunE = func(_ *cobra.Command, paths []string) error {
		if isPercentage := func(v float64) bool { return v >= 0 && v <= 100 }; !isPercentage(least.lines) || !isPercentage(least.branches) {
			return usagef("--min-lines is %v and --min-branches is %v; each must be from 0 to 100", least.lines, least.branches)
		}
		var all lcov.Coverage
		for _, path := range paths {
			c, err := readCoverage(path)
			if err != nil {
				return err
			}
			all.Merge(c)
		}
		if len(all.Records) == 0 && len(all.Unmeasured) == 0 {
			return fmt.Errorf("there is no kernel in %s; no simulated board has loaded one and closed", strings.Join(paths, ", "))
		}
		r := summariseCoverage(&all)
		r.judge(least)
		return a.printVerdict(r, *asJSON, len(r.Failures) == 0)
	}
	return command
}

type thresholds struct {
	lines, branches float64
	each            bool
}

func readCoverage(path string) (*lcov.Coverage, error) {
	f, err := openLimited(path, lcov.MaxFileBytes)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	c, err := lcov.Read(transform.NewReader(f, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

type coverReport struct {
	Kernels []coveredKernel `json:"kernels"`
	// The totals count a line once, however many kernels share it.
	Lines      share    `json:"lines"`
	Branches   share    `json:"branches"`
	Unmeasured []string `json:"unmeasured"` // the kernels with no line information
	Failures   []string `json:"failures"`
}

type coveredKernel struct {
	Name     string        `json:"name"`
	File     string        `json:"file"`
	Launches uint64        `json:"launches"`
	Lines    share         `json:"lines"`
	Branches share         `json:"branches"`
	Gaps     []coverageGap `json:"gaps"`
}

// coverageGap is what has not run in one file.
type coverageGap struct {
	File     string `json:"file"`
	Lines    []int  `json:"lines"`
	Branches []int  `json:"branches"` // the lines that have a branch which was not taken
}

type share struct {
	Covered int `json:"covered"`
	Total   int `json:"total"`
}

func addShare[K comparable](s *share, counts map[K]uint64) {
	s.Covered += lcov.Hit(counts)
	s.Total += len(counts)
}

// String rounds down, so that only all of it is 100%.
func (s share) String() string {
	if s.Total == 0 {
		return "-"
	}
	return fmt.Sprintf("%d/%d %.1f%%", s.Covered, s.Total, float64(1000*s.Covered/s.Total)/10)
}

func (s share) isBelow(percent float64) bool {
	return s.Total > 0 && float64(100*s.Covered)/float64(s.Total) < percent
}

func summariseCoverage(c *lcov.Coverage) *coverReport {
	r := &coverReport{Kernels: []coveredKernel{}, Unmeasured: []string{}, Failures: []string{}}
	r.Unmeasured = append(r.Unmeasured, slices.Sorted(maps.Keys(c.Unmeasured))...)
	var byFile lcov.Coverage
	for keys := c.Keys(); len(keys) > 0; {
		end := slices.IndexFunc(keys, func(key lcov.Key) bool { return key.Test != keys[0].Test })
		if end < 0 {
			end = len(keys)
		}
		r.Kernels = append(r.Kernels, summariseKernel(c, keys[:end]))
		keys = keys[end:]
	}
	slices.SortStableFunc(r.Kernels, func(a, b coveredKernel) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Name, b.Name))
	})
	for key, record := range c.Records {
		byFile.Record(lcov.Key{File: key.File}).Merge(record)
	}
	for _, record := range byFile.Records {
		addShare(&r.Lines, record.Lines)
		addShare(&r.Branches, record.Branches)
	}
	return r
}

// summariseKernel sums up the records of one test. Its only function is the kernel, unless another tool has joined tests.
func summariseKernel(c *lcov.Coverage, keys []lcov.Key) coveredKernel {
	k := coveredKernel{Name: cmp.Or(keys[0].Test, "(unnamed)"), File: keys[0].File, Gaps: []coverageGap{}}
	functions := 0
	for _, key := range keys {
		functions += len(c.Records[key].Functions)
	}
	for _, key := range keys {
		record := c.Records[key]
		for name, f := range record.Functions {
			if k.Launches += f.Calls; functions == 1 {
				k.Name, _ = demangle.Name(name)
				k.File = key.File
			}
		}
		addShare(&k.Lines, record.Lines)
		addShare(&k.Branches, record.Branches)
		gap := coverageGap{
			File:     key.File,
			Lines:    missedLines(record.Lines, func(line int) int { return line }),
			Branches: missedLines(record.Branches, func(b lcov.Branch) int { return b.Line }),
		}
		if len(gap.Lines)+len(gap.Branches) > 0 {
			k.Gaps = append(k.Gaps, gap)
		}
	}
	return k
}

func missedLines[K comparable](counts map[K]uint64, lineOf func(K) int) []int {
	lines := []int{}
	for key, n := range counts {
		if n == 0 {
			lines = append(lines, lineOf(key))
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func (r *coverReport) judge(least thresholds) {
	hold := func(name string, lines, branches share) {
		if lines.isBelow(least.lines) {
			r.Failures = append(r.Failures, fmt.Sprintf("%s: lines %v, under %v%%", name, lines, least.lines))
		}
		if branches.isBelow(least.branches) {
			r.Failures = append(r.Failures, fmt.Sprintf("%s: branches %v, under %v%%", name, branches, least.branches))
		}
	}
	for _, k := range r.Kernels {
		if least.each {
			hold(k.Name, k.Lines, k.Branches)
		}
	}
	hold("total", r.Lines, r.Branches)
	switch {
	case least.lines == 0 && least.branches == 0:
	case len(r.Unmeasured) > 0:
		r.Failures = append(r.Failures, "a kernel with no line information cannot meet a threshold")
	case r.Lines.Total == 0:
		r.Failures = append(r.Failures, "there are no lines to hold to a threshold")
	}
}

func (r *coverReport) WriteText(w io.Writer) {
	cli.Row(w, "KERNEL", "LAUNCHES", "LINES", "BRANCHES", "MISSED")
	for _, k := range r.Kernels {
		cli.Row(w, k.Name, k.Launches, k.Lines, k.Branches, k.missed())
	}
	cli.Row(w, "total", "", r.Lines, r.Branches, "")
	for _, name := range r.Unmeasured {
		cli.Row(w, name+" has no line information; compile it with nvcc -lineinfo")
	}
	for _, failure := range r.Failures {
		cli.Row(w, "FAIL "+failure)
	}
}

// missed lists the lines that did not run, and then those that ran with a branch left out.
func (k *coveredKernel) missed() string {
	if k.Launches == 0 && k.Lines.Covered == 0 {
		return "all of it, in " + path.Base(k.File)
	}
	var parts []string
	for _, gap := range k.Gaps {
		var items []string
		for _, line := range gap.Lines {
			items = append(items, strconv.Itoa(line))
		}
		for _, line := range gap.Branches {
			if _, listed := slices.BinarySearch(gap.Lines, line); !listed {
				items = append(items, fmt.Sprint("branch at ", line))
			}
		}
		parts = append(parts, path.Base(gap.File)+": "+strings.Join(items, ", "))
	}
	return cmp.Or(strings.Join(parts, "; "), "none")
}
