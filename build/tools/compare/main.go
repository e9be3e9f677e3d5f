// Command compare runs our benchmarks and each baseline that is present in
// alternation, and prints medians, spreads and ratios beside the targets. It
// installs nothing. build/bench runs it.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

func main() {
	rounds := flag.Int("rounds", 5, "how often each side runs")
	only := flag.String("only", "", "measure only the rows that match this regular expression")
	asJSON := flag.Bool("json", false, "print JSON")
	flag.Parse()
	pattern, err := regexp.Compile("(?i)" + *only)
	if err != nil || *rounds < 1 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	chosen := slices.DeleteFunc(targets(), func(t target) bool { return !pattern.MatchString(t.name) })
	if err := run(chosen, *rounds, *asJSON); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// summary is the median of some samples, and their range as a share of it.
type summary struct {
	Median float64 `json:"median"`
	Spread float64 `json:"spread"`
	Unit   string  `json:"unit,omitempty"`
}

func summarize(samples []float64, unit string) *summary {
	sorted := slices.Sorted(slices.Values(samples))
	s := &summary{Median: (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2, Unit: unit}
	if s.Median != 0 {
		s.Spread = (sorted[len(sorted)-1] - sorted[0]) / s.Median
	}
	return s
}

// row is one target's result. A baseline that is not present leaves it Missing.
type row struct {
	Name     string   `json:"name"`
	Against  string   `json:"against"`
	Ours     *summary `json:"ours,omitempty"`
	Baseline *summary `json:"baseline,omitempty"`
	Ratio    *summary `json:"ratio,omitempty"`
	AtMost   float64  `json:"at_most,omitempty"` // without it, Holds means nothing
	Holds    bool     `json:"holds"`
	Missing  string   `json:"missing,omitempty"`
	// Instructions is for one call of our side, where valgrind has counted them.
	Instructions float64 `json:"instructions,omitempty"`
}

func run(chosen []target, rounds int, asJSON bool) error {
	dir, err := os.MkdirTemp("", "nvrm-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	lab := newLab(dir)
	var rows []row
	for _, t := range chosen {
		fmt.Fprintln(os.Stderr, "measuring:", t.name, "against", t.against)
		r, err := lab.measure(t, rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		rows = append(rows, r)
	}
	if asJSON {
		out := json.NewEncoder(os.Stdout)
		out.SetIndent("", "  ")
		return out.Encode(struct {
			Version int    `json:"version"`
			Machine string `json:"machine"`
			Rows    []row  `json:"rows"`
		}{1, machine(), rows})
	}
	fmt.Printf("%s; medians of %d rounds, with their range in brackets\n\n", machine(), rounds)
	fmt.Println("| Measure | Ours | Baseline | Ratio | Target | |\n|---|---|---|---|---|---|")
	for _, r := range rows {
		bound, verdict := fmt.Sprintf("≤ %.3g", r.AtMost), "**missed**"
		if r.AtMost == noVerdict {
			bound, verdict = "", ""
		}
		switch {
		case r.Missing != "":
			verdict = "not measured: " + r.Missing
		case r.Holds:
			verdict = "holds"
		}
		baseline := strings.TrimSpace(r.Baseline.String() + " " + r.Against)
		ours := r.Ours.String()
		if r.Instructions > 0 {
			ours += fmt.Sprintf(", %.0f instructions", r.Instructions)
		}
		fmt.Printf("| %s | %s | %s | %s | %s | %s |\n", r.Name, ours, baseline, r.Ratio, bound, verdict)
	}
	return nil
}

func (s *summary) String() string {
	if s == nil {
		return ""
	}
	value, unit := s.Median, s.Unit
	for _, step := range [][2]string{{"ns", "µs"}, {"µs", "ms"}, {"ms", "s"}, {"B", "kB"}, {"kB", "MB"}} {
		if unit == step[0] && value >= 999.5 {
			value, unit = value/1000, step[1]
		}
	}
	return fmt.Sprintf("%s (%.0f%%)", strings.TrimSpace(rounded(value, s.Spread)+" "+unit), 100*s.Spread)
}

// rounded writes a value up to the first digit that half its range can change, with one to three digits in all.
func rounded(value, spread float64) string {
	if value <= 0 {
		return fmt.Sprintf("%.3g", value)
	}
	place := func(x float64) int { return int(math.Floor(math.Log10(x))) }
	last := min(place(max(value*spread/2, value/100)), place(value))
	return strconv.FormatFloat(math.Round(value/math.Pow10(last))*math.Pow10(last), 'f', max(-last, 0), 64)
}

func machine() string {
	cpu := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo")
	if m := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); m != nil {
		cpu = string(m[1])
	}
	return fmt.Sprintf("%s, %d cores, %s, %s", cpu, runtime.NumCPU(), runtime.GOOS, runtime.Version())
}
