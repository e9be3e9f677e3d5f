package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const module = "github.com/nvrm-go/nvrm"

// absent is the error for a baseline that this machine lacks.
type absent string

func (a absent) Error() string { return string(a) }

// lab builds the programs, each once, in a directory of its own, and runs them.
type lab struct {
	dir   string
	built map[string]error
}

func newLab(dir string) *lab { return &lab{dir: dir, built: map[string]error{}} }

func (l *lab) path(program string) string { return filepath.Join(l.dir, program) }

// command returns the start of the command line that runs a program, whose name flags may follow.
func (l *lab) command(program string) ([]string, error) {
	words := strings.Fields(program)
	program, flags := words[0], words[1:]
	err, done := l.built[program]
	if !done {
		err = l.build(program)
		l.built[program] = err
	}
	if program == "oclgrind" {
		return []string{"oclgrind", l.path(program)}, err
	}
	if program == "libraries" || program == "released" {
		flags = append(flags, "-cubins", l.dir, "-test.v") // Only a verbose benchmark says why it skips.
	}
	return append([]string{l.path(program)}, flags...), err
}

func (l *lab) build(program string) error {
	out, root := l.path(program), "../.."
	switch program {
	case "standard":
		return execute(root, "go", "test", "-c", "-o", out, module+"/tests/bench")
	case "safety":
		return execute(root, "go", "test", "-c", "-tags", "safety", "-o", out, module+"/tests/bench")
	case "resmgr":
		return execute(root, "go", "test", "-c", "-o", out, module+"/tests/resmgr")
	case "libraries":
		return execute(root, "go", "test", "-c", "-o", out, module+"/tests/bench/libraries")
	case "released":
		return l.buildReleased(root, out)
	case "first":
		return execute(".", "go", "build", "-o", out, "./first")
	case "linked", "bare":
		return execute(".", "go", "build", "-tags", "safety", "-ldflags=-s -w", "-o", out, "./size/"+program)
	case "cgo":
		if _, err := exec.LookPath("cc"); err != nil {
			return absent("no C compiler")
		}
		return execute(".", "env", "CGO_ENABLED=1", "go", "test", "-c", "-o", out, "./cgocall")
	}
	source := "opencl/host.c"
	if program == "pocl-kernels" {
		source = "opencl/kernels.c"
	}
	if execute(".", "cc", "-O2", "-o", out, source, "-lOpenCL") != nil {
		return absent("no C compiler with OpenCL (Debian: ocl-icd-opencl-dev)")
	}
	if program == "oclgrind" {
		if _, err := exec.LookPath("oclgrind"); err != nil {
			return absent("no Oclgrind (Debian: oclgrind)")
		}
		return nil
	}
	if _, err := os.Stat(poclVendor); err != nil {
		return absent("no PoCL (Debian: pocl-opencl-icd)")
	}
	if program == "pocl-kernels" {
		return nil
	}
	// PoCL compiles once and then uses its cache, as a cubin is compiled beforehand.
	_, err := l.output([]string{out, "first"})
	return err
}

const poclVendor = "/etc/OpenCL/vendors/pocl.icd"

func execute(dir string, line ...string) error {
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", line, err, output)
	}
	return nil
}

// longestRun ends a program that hangs. The slowest one takes some seconds.
const longestRun = 3 * time.Minute

var skipped = regexp.MustCompile(`_test.go:\d+: (.*)\n--- SKIP`)

// output runs a program, and returns the figures that it printed or that were
// measured of it, by their metric.
func (l *lab) output(line []string) (map[string]float64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), longestRun)
	defer cancel()
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Env = append(os.Environ(), "POCL_CACHE_DIR="+l.path("pocl-cache"), "OCL_ICD_VENDORS="+poclVendor)
	start := time.Now()
	text, err := cmd.CombinedOutput()
	elapsed := time.Since(start)
	if err != nil {
		return nil, fmt.Errorf("%v: %w\n%s", line, errors.Join(err, ctx.Err()), text)
	}
	if reason := skipped.FindSubmatch(text); reason != nil {
		return nil, absent(reason[1])
	}
	peak := float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS == "linux" {
		peak *= 1024
	}
	figures := map[string]float64{wallTime: float64(elapsed), peakMemory: peak}
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); strings.HasPrefix(line, "Benchmark") && len(words) > 2 {
			for pair := range slices.Chunk(words[2:], 2) {
				value, err := strconv.ParseFloat(pair[0], 64)
				if err != nil {
					return nil, fmt.Errorf("%q: %w", line, err)
				}
				metric := pair[len(pair)-1]
				figures[metric] = value
			}
		}
	}
	return figures, nil
}

func (l *lab) size(program string) (float64, error) {
	if _, err := l.command(program); err != nil {
		return 0, err
	}
	info, err := os.Stat(l.path(program))
	if err != nil {
		return 0, err
	}
	return float64(info.Size()), nil
}

func (l *lab) sample(p probe) (map[string]float64, error) {
	if p.metric == addedSize {
		size, err := l.size(p.program)
		bare, bareErr := l.size("bare")
		return map[string]float64{addedSize: size - bare}, errors.Join(err, bareErr)
	}
	line, err := l.command(p.program)
	switch {
	case err != nil:
		return nil, err
	case p.count != "":
		line = append(line, benchmarkFlags(p.arg, p.count)...)
	case p.arg != "":
		line = append(line, p.arg)
	}
	figures, err := l.output(line)
	if _, ok := figures[p.metric]; err == nil && !ok {
		err = fmt.Errorf("%v printed no %s", line, p.metric)
	}
	return figures, err
}

func benchmarkFlags(name, count string) []string {
	return []string{"-test.run=^$", "-test.benchtime=" + count, "-test.bench=^Benchmark" + strings.ReplaceAll(name, "/", "$/^") + "$"}
}

func unitOf(metric string) string {
	switch {
	case strings.HasSuffix(metric, "-B"):
		return "B"
	case metric == "%core":
		return "%"
	}
	return "ns"
}

// measure runs a target's two sides in turn. The ratio is taken within each round.
func (l *lab) measure(t target, rounds int) (row, error) {
	r := row{Name: t.name, Against: t.against, AtMost: t.atMost}
	var ours, theirs, ratios []float64
	for range rounds {
		figures, err := l.sample(t.ours)
		if missing, ok := errors.AsType[absent](err); ok {
			r.Missing = string(missing)
			return r, nil
		} else if err != nil {
			return r, err
		}
		ours = append(ours, figures[t.ours.metric])
		baseline := t.unit
		if t.baseline.program != "" {
			// One run may time both sides.
			if t.baseline.program != t.ours.program || t.baseline.arg != t.ours.arg {
				figures, err = l.sample(t.baseline)
			}
			if missing, ok := errors.AsType[absent](err); ok {
				r.Missing = string(missing)
				continue
			} else if err != nil {
				return r, err
			}
			baseline = figures[t.baseline.metric]
			theirs = append(theirs, baseline)
		}
		ratios = append(ratios, ours[len(ours)-1]/baseline)
	}
	r.Ours = summarize(ours, unitOf(t.ours.metric))
	if theirs != nil {
		r.Baseline = summarize(theirs, unitOf(t.baseline.metric))
	}
	if ratios != nil {
		r.Ratio = summarize(ratios, "")
		r.Holds = r.Ratio.Median <= t.atMost
	}
	var err error
	if t.counted.program != "" {
		r.Instructions, err = l.instructions(t.counted)
	}
	return r, err
}
