package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

var callgrindTotal = regexp.MustCompile(`(?m)^totals: (\d+)`)

// instructions returns how many one call of a driver's benchmark executes, or 0 without
// valgrind. Unlike a time, that does not depend on what else the machine is doing.
func (l *lab) instructions(p probe) (float64, error) {
	if _, err := exec.LookPath("valgrind"); err != nil {
		return 0, nil
	}
	program, err := l.command(p.program)
	dir, dirErr := os.MkdirTemp(l.dir, "callgrind")
	if err := errors.Join(err, dirErr); err != nil {
		return 0, err
	}
	// Callgrind writes one file for each batch. It cannot follow Go's signals of preemption, and
	// without fair scheduling a thread that spins can starve the one that it waits for.
	const marks = module + "/tests/bench_test."
	figures, err := l.output(slices.Concat([]string{
		"env", "GODEBUG=asyncpreemptoff=1", "valgrind", "--quiet", "--tool=callgrind", "--fair-sched=yes",
		"--callgrind-out-file=" + filepath.Join(dir, "batch"),
		"--zero-before=" + marks + "beginCount", "--dump-before=" + marks + "endCount",
	}, program, benchmarkFlags(p.arg, "4x")))
	if err != nil {
		return 0, err
	}
	batches, _ := filepath.Glob(filepath.Join(dir, "batch.*"))
	var totals []float64
	for _, batch := range batches {
		text, _ := os.ReadFile(batch)
		if match := callgrindTotal.FindSubmatch(text); match != nil {
			total, _ := strconv.ParseFloat(string(match[1]), 64)
			totals = append(totals, total)
		}
	}
	if totals == nil || figures["calls/op"] == 0 {
		return 0, fmt.Errorf("callgrind counted no batch of %s", p.arg)
	}
	// Other threads can only add to a batch's count.
	return slices.Min(totals) / figures["calls/op"], nil
}
