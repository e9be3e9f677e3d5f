package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/nvrm-go/nvrm/build/mutate/schema"
)

// A test may take this much with no mutant.
var surveyLimits = usage{CPU: 2 * time.Minute, Asleep: 2 * time.Minute, Bytes: 8 << 30}

// A suite is one package's test binary, on one target.
type suite struct {
	build       *build
	dir, target string
	binary      string
	digest      string // of the binary
	tests       []*test
	sandbox     *sandbox
}

// A test is a top-level test, example or fuzz target, and always runs in a process of its own.
type test struct {
	suite *suite
	name  string

	// survey may be from an earlier run of the same binary. It only guides the search.
	survey *survey
	// control is the run with no mutant that a kill needs, which is never an earlier one.
	control sync.Once
	fresh   *survey
	failure string // why that did not pass
}

// A survey is what a test costs and what it reaches, with no mutant.
type survey struct {
	Cost  usage
	Marks []byte
}

// savedSurveys is the file that keeps a suite's surveys for the next run.
type savedSurveys struct {
	Digest string
	Tests  map[string]*survey
}

func (t *test) String() string { return t.suite.dir + "." + t.name }

func (s *suite) surveysPath() string { return s.binary + "." + s.target + ".json" }

// open lists the tests, and finds the surveys that still hold.
func (s *suite) open(ctx context.Context) error {
	code, err := os.ReadFile(s.binary)
	if err != nil {
		return err
	}
	// A survey has marks for every site of the build, also those that this binary does not link.
	s.digest = fmt.Sprintf("%x of %d sites", sha256.Sum256(code), len(s.build.sites))
	var saved savedSurveys
	if data, err := os.ReadFile(s.surveysPath()); err != nil || json.Unmarshal(data, &saved) != nil || saved.Digest != s.digest {
		saved.Tests = nil
	}
	listing, err := s.sandbox.run(ctx, s.job(surveyLimits, "-test.list=^(Test|Example|Fuzz)"))
	if err != nil {
		return err
	}
	if listing.ending != passed {
		return fmt.Errorf("listing the tests of %s %s:\n%s", s.dir, listing.ending, listing.output)
	}
	for name := range strings.FieldsSeq(listing.output) {
		s.tests = append(s.tests, &test{suite: s, name: name, survey: saved.Tests[name]})
	}
	return nil
}

func (s *suite) saveSurveys() error {
	saved := savedSurveys{Digest: s.digest, Tests: map[string]*survey{}}
	for _, t := range s.tests {
		if t.survey != nil && t.failure == "" {
			saved.Tests[t.name] = t.survey
		}
	}
	return writeJSON(s.surveysPath(), saved)
}

// job gives the binary none of the caller's environment. So its seed is always the
// same, and tests that need a program from PATH, which would see no mutant, skip.
func (s *suite) job(limits usage, args ...string) job {
	return job{
		args: append([]string{s.binary}, args...), dir: filepath.Join(s.build.root, s.dir), limits: limits,
		env: []string{"NVRM_TEST_TARGET=" + s.target, "RAPID_SHRINKTIME=0s", "RAPID_NOFAILFILE=true"},
	}
}

func (t *test) job(limits usage) job {
	return t.suite.job(limits, "-test.run=^"+t.name+"$", "-test.short", "-test.failfast", "-test.paniconexit0")
}

// passes reports whether the test passes with no mutant. It finds that out once, and sets fresh.
func (t *test) passes(ctx context.Context) bool {
	t.control.Do(func() {
		var err error
		if t.fresh, err = t.measure(ctx); err != nil {
			t.failure = err.Error()
		}
	})
	return t.failure == ""
}

func (t *test) measure(ctx context.Context) (*survey, error) {
	j := t.job(surveyLimits)
	j.shared = map[string][]byte{schema.MarksVariable: make([]byte, schema.Differs(len(t.suite.build.sites))+1)}
	r, err := t.suite.sandbox.run(ctx, j)
	if err == nil && r.ending != passed {
		err = errors.New(string(r.ending) + ":\n" + r.output)
	}
	if err != nil {
		return nil, err
	}
	return &survey{Cost: r.used, Marks: j.shared[schema.MarksVariable]}, nil
}

// try runs the test on a mutant, with limits that lie well above its cost.
func (t *test) try(ctx context.Context, mutant int) (ending, error) {
	cost := t.survey.Cost
	j := t.job(usage{CPU: 4*cost.CPU + time.Second/2, Asleep: 4*cost.Asleep + 10*time.Second, Bytes: 2*cost.Bytes + 512<<20})
	j.env = append(j.env, fmt.Sprint(schema.ChosenVariable, "=", mutant))
	r, err := t.suite.sandbox.run(ctx, j)
	return r.ending, err
}
