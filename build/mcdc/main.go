// Command mcdc measures modified condition/decision coverage (MC/DC) of the safety
// subset, in the safety build.
//
//	mcdc test RESULTS [ARGUMENT]...      runs go test, and adds what it covered to RESULTS
//	mcdc report [-only REGEXP] RESULTS   lists the gaps, and fails if the figure does not hold
//
// # What is measured
//
// The subset is all the code that the public packages can reach in the safety build.
// Code that a constant turns off, as in "if !tags.Safety", is not part of it.
//
// A decision is the test of an if, a for or a switch with no tag, and any other
// expression that uses && or ||. Its conditions are the operands that are left once
// &&, || and ! are taken apart. A condition is covered when it has decided the
// outcome both as true and as false. It decides if it was evaluated and no later
// operand masked it: in a && b, a true a is masked by a false b. This is masking
// MC/DC, as GCC's -fcondition-coverage counts it.
//
// Each case of any other switch and of a select must be chosen too, for one of its
// values, and a switch with no default must once match nothing. Each function must be
// entered. A range loop must run its body, and must once run out, which a break is not.
// Together these imply statement and branch coverage, but for what follows a call that
// never returns in any test.
//
// # Gaps
//
// A defensive condition that no test can reach needs its reason in a comment, at the
// end of its line or on the line above:
//
//	//nvrm:defensive Mapping one page fails only when no address space is left.
//
// Such gaps may number at most 2% of the conditions.
//
// # How it works
//
// The tool adds probes to a copy of the source, and builds that with -overlay. The
// probes write to mapped files, so they allocate nothing, and they count in child
// processes and in ones that are killed. RESULTS names each outcome by its function
// and its text. So it can be added to run by run, and outlasts edits elsewhere.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
)

// The safety subset is what these packages export, apart from the simulator.
var subset = project{dir: ".", public: "./nvrmgpu/...", except: "/nvrmgpu/sim", tags: "safety"}

var errUsage = errors.New("usage: mcdc test RESULTS [ARGUMENT]... | mcdc report [-only REGEXP] RESULTS")

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "mcdc:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 2 {
		return errUsage
	}
	switch args[0] {
	case "test":
		return subset.test(args[1], args[2:], os.Stdout)
	case "report":
		flags := flag.NewFlagSet("report", flag.ExitOnError)
		only := flags.String("only", "", "report only the files that match this `regexp`")
		if err := flags.Parse(args[1:]); err != nil || flags.NArg() != 1 {
			return errUsage
		}
		files, err := regexp.Compile(*only)
		if err != nil {
			return fmt.Errorf("-only: %w", err)
		}
		return subset.report(flags.Arg(0), files, os.Stdout)
	}
	return errUsage
}
