package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nvrm-go/nvrm/build/mutate/schema"
)

// sideBySide bounds the jobs in progress. Most of them wait for a core, or sleep in a hang.
const sideBySide = 32

// A mutant is a site, and what this run has found out about it.
type mutant struct {
	site
	killer killer
	ending ending // of its killer; empty while it lives

	reached bool
	tried   map[*test]bool
	// passedOver counts the tests that might kill it, but for which the effort did not last.
	passedOver int
}

func (m *mutant) dead() bool { return m.ending != "" }

// A hunt looks for a killer of each mutant.
type hunt struct {
	options
	builds  map[string]*build
	history *history
	sandbox *sandbox
	mutants []*mutant

	binaries map[killer]string // by build and directory
	suites   map[killer]*suite // by those and the target

	mu sync.Mutex
	// kills counts each test's victims in each function and in each file.
	kills map[[2]string]int
}

func (h *hunt) living() []*mutant { return slices.DeleteFunc(slices.Clone(h.mutants), (*mutant).dead) }

func (h *hunt) run(ctx context.Context) error {
	if err := h.repeatKills(ctx); err != nil {
		return err
	}
	for _, s := range h.stages {
		if err := h.search(ctx, s); err != nil {
			return err
		}
	}
	for _, m := range h.living() {
		if h.usesAllTests() {
			if err := h.history.noteSurvival(m.key()); err != nil {
				return err
			}
		}
	}
	return nil
}

// repeatKills tries the killers of earlier runs, and builds only their packages.
func (h *hunt) repeatKills(ctx context.Context) error {
	known, needed := map[*mutant][]*test{}, map[*test]bool{}
	for _, m := range h.mutants {
		for _, k := range h.history.killers[m.key()] {
			if b := h.builds[k.build]; b == nil || !slices.Contains(b.tested, k.dir) {
				continue
			}
			tests, err := h.testsOf(ctx, k.build, k.target, k.dir)
			if err != nil {
				return err
			}
			if at := slices.IndexFunc(tests, func(t *test) bool { return t.name == k.test }); at >= 0 {
				known[m], needed[tests[at]] = append(known[m], tests[at]), true
			}
		}
	}
	if err := h.survey(ctx, slices.Collect(maps.Keys(needed))); err != nil {
		return err
	}
	defer h.progress("earlier killers")
	return each(ctx, h.mutants, func(ctx context.Context, m *mutant) error {
		for _, t := range known[m] {
			if err := h.attack(ctx, m, t, 1); err != nil || m.dead() {
				return err
			}
		}
		return nil
	})
}

// search tries a stage's tests on the mutants that are left.
func (h *hunt) search(ctx context.Context, s stage) error {
	b := h.builds[s.build]
	// A function's mutants take turns, so that each gains from the killers of those before it.
	var functions [][]*mutant
	for _, m := range h.living() {
		if b.numbers[m.key()] == 0 {
			continue
		}
		if last := len(functions) - 1; last >= 0 && functions[last][0].scope() == m.scope() {
			functions[last] = append(functions[last], m)
		} else {
			functions = append(functions, []*mutant{m})
		}
	}
	if len(functions) == 0 {
		return nil
	}
	dirs, err := b.testedDirs(ctx, s.patterns)
	if err != nil {
		return err
	}
	var tests []*test
	for _, dir := range dirs {
		more, err := h.testsOf(ctx, s.build, s.target, dir)
		if err != nil {
			return err
		}
		tests = append(tests, more...)
	}
	if err := h.survey(ctx, tests); err != nil {
		return err
	}
	name := strings.TrimSpace(s.build + " " + s.target)
	h.progress(fmt.Sprintf("%s: surveyed %d tests", name, len(tests)))
	defer h.progress(name)
	return each(ctx, functions, func(ctx context.Context, mutants []*mutant) error {
		for _, m := range mutants {
			if err := h.pursue(ctx, m, h.candidates(m, tests), h.effort*time.Duration(s.percent)/100); err != nil {
				return err
			}
		}
		return nil
	})
}

// testsOf returns those of a package's tests that this run may use.
func (h *hunt) testsOf(ctx context.Context, buildName, target, dir string) (tests []*test, err error) {
	if h.onlyDirs != nil && !slices.Contains(h.onlyDirs, dir) {
		return nil, nil
	}
	b, binary, id := h.builds[buildName], killer{build: buildName, dir: dir}, killer{build: buildName, target: target, dir: dir}
	if h.binaries[binary] == "" {
		if h.binaries[binary], err = b.compile(ctx, dir); err != nil {
			return nil, err
		}
	}
	if h.suites[id] == nil {
		h.suites[id] = &suite{build: b, dir: dir, target: target, binary: h.binaries[binary], sandbox: h.sandbox}
		if err := h.suites[id].open(ctx); err != nil {
			return nil, err
		}
	}
	for _, t := range h.suites[id].tests {
		if h.onlyTests == nil || h.onlyTests.MatchString(t.name) {
			tests = append(tests, t)
		}
	}
	return tests, nil
}

// survey gives a survey to each test that lacks one and passes.
func (h *hunt) survey(ctx context.Context, tests []*test) error {
	err := each(ctx, tests, func(ctx context.Context, t *test) error {
		if t.survey == nil && t.passes(ctx) {
			t.survey = t.fresh
		}
		return nil
	})
	for _, s := range h.suites {
		err = cmp.Or(err, s.saveSurveys())
	}
	return err
}

// candidates returns the tests that might kill m, in the order of their cost over their
// promise. A test in which m never changes a value runs as it did with no mutant.
func (h *hunt) candidates(m *mutant, tests []*test) []*test {
	h.mu.Lock()
	defer h.mu.Unlock()
	price := map[*test]float64{}
	for _, t := range tests {
		if t.survey == nil || m.tried[t] {
			continue
		}
		number := t.suite.build.numbers[m.key()]
		reached, differs := t.survey.Marks[schema.Reached(number)] != 0, t.survey.Marks[schema.Differs(number)] != 0
		m.reached = m.reached || reached || differs
		promise := float64(1 + 10*min(h.kills[[2]string{t.String(), m.scope()}], 3) + 2*min(h.kills[[2]string{t.String(), m.file}], 3))
		if t.suite.dir == m.dir() {
			promise *= 3
		}
		if m.hasMet(t) {
			promise /= 10
		}
		if differs {
			price[t] = t.survey.Cost.CPU.Seconds() / promise
		} else if reached && m.hasEffects {
			price[t] = t.survey.Cost.CPU.Seconds() / promise * 10
		}
	}
	return slices.SortedFunc(maps.Keys(price), func(a, b *test) int { return cmp.Compare(price[a], price[b]) })
}

// hasMet reports whether m has survived the same test in another build or on another target.
func (m *mutant) hasMet(t *test) bool {
	for other := range m.tried {
		if other.name == t.name && other.suite.dir == t.suite.dir {
			return true
		}
	}
	return false
}

// pursue tries the candidates until one kills m or the effort is spent. Only
// a test that is new to m may overdraw the effort.
func (h *hunt) pursue(ctx context.Context, m *mutant, candidates []*test, effort time.Duration) error {
	for _, t := range candidates {
		cost := t.survey.Cost.CPU
		if effort <= 0 || cost > effort && m.hasMet(t) {
			m.passedOver++
			continue
		}
		effort -= cost
		// A new killer must kill twice, so that a test that fails by chance does not count.
		if err := h.attack(ctx, m, t, 2); err != nil || m.dead() {
			return err
		}
	}
	return nil
}

// attack kills m if t fails on it so many times in a row, and passes with no mutant.
func (h *hunt) attack(ctx context.Context, m *mutant, t *test, times int) (err error) {
	number := t.suite.build.numbers[m.key()]
	if number == 0 || t.survey == nil {
		return nil
	}
	m.tried[t], m.reached = true, true
	var end ending
	for range times {
		if end, err = t.try(ctx, number); err != nil || end == passed {
			return err
		}
	}
	if !t.passes(ctx) {
		return nil
	}
	m.killer, m.ending = t.asKiller(), end
	h.mu.Lock()
	defer h.mu.Unlock()
	h.kills[[2]string{t.String(), m.scope()}]++
	h.kills[[2]string{t.String(), m.file}]++
	return h.history.noteKill(m.key(), m.killer)
}

func (t *test) asKiller() killer {
	return killer{t.suite.build.name, t.suite.target, t.suite.dir, t.name}
}

func (h *hunt) progress(what string) {
	_, _ = fmt.Fprintf(h.log, "%s: %d of %d mutants live, after %.0f s of CPU\n", what, len(h.living()), len(h.mutants), cpuTime().Seconds())
}

// each calls do for the items side by side, and stops at the first error.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var all sync.WaitGroup
	turns := make(chan struct{}, sideBySide)
	for _, item := range items {
		turns <- struct{}{}
		all.Go(func() {
			if err := do(ctx, item); err != nil {
				stop(err)
			}
			<-turns
		})
	}
	all.Wait()
	return context.Cause(ctx)
}
