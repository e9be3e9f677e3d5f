package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/pflag"

	"github.com/nvrm-go/nvrm/internal/cli"
	"github.com/nvrm-go/nvrm/internal/cubin"
	"github.com/nvrm-go/nvrm/internal/cubin/zstandard"
	"github.com/nvrm-go/nvrm/internal/sim/lcov"
	"github.com/nvrm-go/nvrm/internal/sim/machine"
	"github.com/nvrm-go/nvrm/internal/sim/tally"
)

// runCoverage is the flags with which run writes coverage. The board sees only a program's machine code, so the lines
// come from the files of its modules.
type runCoverage struct {
	path    string
	modules []string
}

func (c *runCoverage) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.path, "coverage", "", "add the coverage of kernels to the LCOV file at `PATH`")
	flags.StringArrayVar(&c.modules, "module", nil, "a cubin or fatbin `FILE` that the program loads, for --coverage; may be repeated")
}

// around calls run, which runs the program on a board of this configuration, and then writes the coverage.
func (c *runCoverage) around(a *app, config machine.Config, run func(machine.Config) error) error {
	switch {
	case c.path == "" && len(c.modules) == 0:
		return run(config)
	case c.path == "" || len(c.modules) == 0:
		return usagef("--coverage and --module need each other")
	}
	counts := tally.New(tally.Config{CoveragePath: c.path})
	for _, path := range c.modules {
		if err := expectModule(counts, path, config.Model.SM()); err != nil {
			return fmt.Errorf("--module %s: %s", path, cli.Describe(err))
		}
	}
	// A path that cannot be written should not cost a whole run.
	if err := new(lcov.Coverage).AddTo(c.path); err != nil {
		return fmt.Errorf("--coverage: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(counts.Coverage().Unmeasured)) {
		a.notef("%s has no line information; compile it with nvcc -lineinfo", name)
	}
	config.GPU.Tally = counts
	outcome := run(config)
	if strays := counts.Strays(); strays > 0 {
		a.notef("coverage leaves out the launches whose code is in no --module: %d", strays)
	}
	if err := counts.Save(); err != nil {
		a.notef("--coverage: %v", err)
		if outcome == nil {
			return exitStatus(1)
		}
	}
	return outcome
}

func expectModule(counts *tally.Tally, path string, sm int) error {
	image, err := readImage(path)
	if err != nil {
		return err
	}
	code, err := cubin.Select(image, sm, zstandard.Expand)
	switch {
	case err != nil:
		return err
	case code.Kind != cubin.KindCubin:
		return errors.New("it has only PTX for this board, and coverage needs the machine code that the program loads")
	}
	return counts.Expect(code.Data)
}
