package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const targetPercent = 95

// readReasons returns the reasons of the package in dir, by the keys of their mutants.
func readReasons(file, dir string) (map[string]string, error) {
	text, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	reasons, reason, used := map[string]string{}, "", false
	for n, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		line = strings.TrimSpace(line)
		comment, isComment := strings.CutPrefix(line, "#")
		if line == "" || isComment && used {
			reason, used = "", false
		}
		switch key := dir + "/" + line; {
		case line == "":
		case isComment:
			reason = strings.TrimSpace(reason + " " + strings.TrimSpace(comment))
		case reason == "":
			return nil, fmt.Errorf("%s:%d: a mutant must follow its reason, on lines that start with #", file, n+1)
		case reasons[key] != "":
			return nil, fmt.Errorf("%s:%d: this mutant has a reason already", file, n+1)
		default:
			reasons[key], used = reason, true
		}
	}
	return reasons, nil
}

func (o options) reasonsFile(dir string) string {
	return filepath.Join(o.reasonsDir, path.Base(dir)+".txt")
}

// String gives the mutant's place, and then its line for a file of reasons.
func (m *mutant) String() string {
	return fmt.Sprintf("%s:%d:%d: %s", m.file, m.line, m.column, strings.TrimPrefix(m.key(), m.dir()+"/"))
}

// fate says how a survivor came to survive.
func (m *mutant) fate() string {
	switch {
	case !m.reached:
		return "no test reaches it"
	case len(m.tried) == 0:
		return "it changes no value in any test"
	case m.passedOver > 0:
		return fmt.Sprintf("it passed %d tests, and %d more were not tried", len(m.tried), m.passedOver)
	}
	return fmt.Sprintf("it passed all %d tests that it could affect", len(m.tried))
}

type tally struct{ all, killed, limited, skipped int }

func (t *tally) add(m *mutant) {
	t.all++
	if m.dead() {
		t.killed++
		if m.ending != failed {
			t.limited++
		}
	}
}

func (t tally) row(name string) string {
	// Rounding down keeps a miss from looking like the target.
	percent := float64(1000*t.killed/max(t.all, 1)) / 10
	return fmt.Sprintf("%-20s %7d %7d %6.1f%% %10d %9d %12d\n", name, t.all, t.killed, percent, t.limited, t.all-t.killed, t.skipped)
}

// judge returns the report of a finished hunt, and what is wrong.
func (h *hunt) judge(reasons map[string]string) (report string, problems []string) {
	exists, skipped := map[string]bool{}, map[site]string{}
	for _, b := range h.builds {
		maps.Copy(skipped, b.skipped)
		for key := range b.numbers {
			exists[key] = true
		}
	}
	var total tally
	var survivors string
	obstacles := map[string]int{}
	report = "Package              Mutants  Killed   Share By a limit  Survived  Not mutated\n"
	for _, dir := range h.dirs {
		var t tally
		for _, m := range h.mutants {
			if m.dir() != dir {
				continue
			}
			t.add(m)
			total.add(m)
			switch reason := reasons[m.key()]; {
			case m.dead() && reason != "":
				problems = append(problems, fmt.Sprintf("%v\n\thas a stale reason: %v kills it", m, m.killer))
			case !m.dead() && reason == "":
				problems = append(problems, fmt.Sprintf("%v\n\tneeds a test or a reason: %s", m, m.fate()))
			case !m.dead():
				survivors += fmt.Sprintf("%v\n\t%s (%s)\n", m, reason, m.fate())
			}
		}
		if t.all == 0 {
			continue
		}
		for s, obstacle := range skipped {
			if s.dir() == dir {
				t.skipped++
				total.skipped++
				obstacles[obstacle]++
			}
		}
		report += t.row(dir)
		if h.whole(dir) && 100*t.killed < targetPercent*t.all {
			problems = append(problems, fmt.Sprintf("%s: %d of %d mutants were killed, which is under %d%%", dir, t.killed, t.all, targetPercent))
		}
		for _, key := range slices.Sorted(maps.Keys(reasons)) {
			if line, ours := strings.CutPrefix(key, dir+"/"); ours && !exists[key] {
				problems = append(problems, fmt.Sprintf("%s has a stale reason: there is no mutant %s", path.Base(h.reasonsFile(dir)), line))
			}
		}
	}
	report += total.row("all")
	report += "\nA kill by a limit is one of a mutant that looped, hung or ate memory. These operators were not mutated:\n"
	for _, obstacle := range slices.Sorted(maps.Keys(obstacles)) {
		report += fmt.Sprintf("%6d %s\n", obstacles[obstacle], obstacle)
	}
	if survivors != "" {
		report += "\nSurvivors with a reason\n\n" + survivors
	}
	problems = append(problems, h.brokenTests()...)
	if len(problems) > 0 {
		report += "\nProblems\n\n" + strings.Join(problems, "\n") + "\n"
	}
	return report, problems
}

func (h *hunt) brokenTests() (problems []string) {
	for _, s := range h.suites {
		for _, t := range s.tests {
			if t.failure != "" {
				problems = append(problems, fmt.Sprintf("%v was not used, since with no mutant it %.2000s", t.asKiller(), t.failure))
			}
		}
	}
	slices.Sort(problems)
	return problems
}
