// Package testutil holds the few helpers that tests of every layer share. It
// imports only the standard library, so that any package's tests can use it.
// Its subdirectories hold the reference tables and the check for fatal errors.
//
// The product never imports these packages, which tests/layout checks.
package testutil

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Must returns value, or panics with err. It is for the steps that set a test
// up. Go passes the results of a call on only as the whole argument list, so
// Must cannot take a *testing.T too; the panic's stack names the failing line.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// seedVariable lies outside NVRM_GPU_*, where the library refuses unknown names.
const seedVariable = "NVRM_TEST_SEED"

// Seed returns the seed for a randomised test. It is 1, so that a change is
// judged on the same cases every time, unless NVRM_TEST_SEED gives another.
// build/nightly sets a fresh one for each run, so that new cases are tried too.
func Seed() uint64 {
	text := os.Getenv(seedVariable)
	if text == "" {
		return 1
	}
	// For rapid and for the simulator, 0 means a run that cannot be repeated.
	seed, err := strconv.ParseUint(text, 10, 64)
	if err != nil || seed == 0 {
		panic(fmt.Sprintf("%s is %q; it must be a whole number above 0", seedVariable, text))
	}
	return seed
}

// IgnoreUserSettings keeps the variables and the profile of whoever runs the
// tests from reaching the library. Call it from TestMain.
func IgnoreUserSettings() {
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, "NVRM_GPU_") {
			_ = os.Unsetenv(name)
		}
	}
	_ = os.Setenv("NVRM_GPU_PROFILES", "off")
}

// OpenDescriptors returns how many descriptors the process has open, with the one that it takes to count them.
func OpenDescriptors() int { return len(Must(os.ReadDir("/dev/fd"))) }
