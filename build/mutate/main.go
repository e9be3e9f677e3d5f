// Command mutate measures how well the tests notice small faults in the library.
// A mutant is the library with one operator changed, and a test that then fails
// kills it. Run it from the repository's root, on Linux:
//
//	go run ./build/mutate [FLAG]... [PACKAGE | FILE | FILE:FUNCTION]...
//
//	go run ./build/mutate -report build/mutate/report.txt     everything, for the record
//	go run ./build/mutate memory queue/loss.go:Queue.Admit    a package and a function
//	go run ./build/mutate -survivors -in tests/contract -run Loss queue
//
// The last form is the quick check of a new test. A run fails if a package kills under
// 95% of its mutants, if a survivor has no reason, if a reason is stale, or if a
// test fails with no mutant. A survivor with a reason is still a survivor.
//
// # Mutants
//
// Each comparison is negated, and has its boundary moved. + and -, * and /, ++ and
// --, += and -=, and && and || are exchanged. % becomes *, and a minus sign is dropped.
// Operators in constant expressions cannot be changed, and are counted apart.
//
// All mutants are compiled at once. In a copy of the source, which go's -overlay
// puts in place, each operator is a call into package schema, where a variable of
// the environment turns one mutant on. Types, short circuits and the order of
// evaluation that the language defines stay as they were.
//
// # The search
//
// Each test first runs with -short and no mutant, which shows what it costs and
// which mutants would have changed a value in it. Each mutant then meets those
// tests, the cheapest and likeliest first, until one kills it or the -effort is
// spent. So too little effort can only lower the score. The safety build comes
// first; what is left meets the standard build, and then other boards and backends.
// A test's failure counts only if it passes with no mutant in the same run.
//
// Killers are remembered, and the next run starts with them. They are kept in
// nvrm-mutate in the user's cache directory, with about 400 MB of test binaries for
// each checkout. All of it may be deleted.
//
// # Reasons
//
// Each package has a file in build/mutate/reasons. A reason is on lines that start
// with #. Its mutants follow, each as the report prints it after the position:
//
//	# A turn with page at end finds no pages, and revokes nothing.
//	slab.go view.revokeUnused: page [< to <=] end
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// mutated lists the packages from the bottom up.
var mutated = []string{
	"internal/errs", "internal/fatal", "internal/lockorder", "internal/entry", "internal/handle",
	"internal/core", "internal/memory", "internal/queue", "internal/graph", "nvrmgpu/compute",
}

// These are the packages whose tests are used: on every target, and on the default one.
var (
	portableTests = []string{"tests/bind", "tests/conformance", "tests/contract", "tests/kernels", "tests/management", "tests/routines"}
	allTests      = slices.Concat(mutated, portableTests, []string{
		"nvrmgpu/...", "tests/bounds", "tests/checks", "tests/interleave", "tests/lifecycle", "tests/owners", "tests/resmgr", "tests/sweep",
	})
)

// A stage is a round of the search.
type stage struct {
	build, target string
	patterns      []string // of the packages whose tests it uses
	percent       int      // of the effort
}

var stages = []stage{
	{"safety", "", allTests, 100},
	{"standard", "", allTests, 100},
	{"standard", "agx-xavier,resmgr", portableTests, 25},
	{"standard", "h100", portableTests, 25},
	{"standard", "orin-nx,r35,kernel-submit", portableTests, 25},
}

type options struct {
	root, reasonsDir, cacheDir string
	dirs, testPatterns         []string
	stages                     []stage

	selectors     []string
	onlySurvivors bool
	onlyDirs      []string
	onlyTests     *regexp.Regexp

	effort time.Duration
	cores  int
	log    io.Writer
}

func main() {
	o := options{reasonsDir: "build/mutate/reasons", dirs: mutated, testPatterns: allTests, stages: stages, log: os.Stderr}
	flag.BoolVar(&o.onlySurvivors, "survivors", false, "leave out the mutants that were killed when they were last tried")
	flag.Func("in", "use only the tests of these `packages`, such as internal/queue,tests/contract", func(list string) error {
		for dir := range strings.SplitSeq(list, ",") {
			o.onlyDirs = append(o.onlyDirs, filepath.Clean(dir))
		}
		return nil
	})
	flag.Func("run", "use only the tests whose names match this `regexp`", func(pattern string) (err error) {
		o.onlyTests, err = regexp.Compile(pattern)
		return err
	})
	flag.DurationVar(&o.effort, "effort", time.Second/2, "the CPU time of the tests that a mutant meets in each build")
	flag.IntVar(&o.cores, "cores", runtime.NumCPU(), "how many tests run at once, apart from those that sleep")
	reportPath := flag.String("report", "", "write the report to this `file` too")
	flag.Parse()
	o.selectors = flag.Args()
	if err := command(o, *reportPath); err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(1)
	}
}

func command(o options, reportPath string) (err error) {
	if o.effort <= 0 || o.cores <= 0 {
		return fmt.Errorf("-effort is %v and -cores is %d; both must be above 0", o.effort, o.cores)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.root, err = os.Getwd(); err != nil {
		return err
	}
	if o.cacheDir, err = os.UserCacheDir(); err != nil {
		return err
	}
	o.cacheDir = filepath.Join(o.cacheDir, "nvrm-mutate")
	commit, err := output(ctx, o.root, "git", "describe", "--always", "--exclude=*", "--dirty= with changes")
	if err != nil {
		return err
	}
	report, problems, err := run(ctx, o)
	if err != nil {
		return err
	}
	report = fmt.Sprintf("Mutation testing of commit %s, with %s on %s/%s and the simulated board\n%s\n\n%s",
		commit, runtime.Version(), runtime.GOOS, runtime.GOARCH, strings.Join(append([]string{"go run ./build/mutate"}, os.Args[1:]...), " "), report)
	fmt.Print(report)
	if reportPath != "" {
		err = writeFile(reportPath, []byte(report))
	}
	if len(problems) > 0 {
		err = errors.Join(err, fmt.Errorf("%d problems", len(problems)))
	}
	return err
}

func run(ctx context.Context, o options) (report string, problems []string, err error) {
	reasons := map[string]string{}
	for _, dir := range o.dirs {
		more, err := readReasons(o.reasonsFile(dir), dir)
		if err != nil {
			return "", nil, err
		}
		maps.Copy(reasons, more)
	}
	work := filepath.Join(o.cacheDir, fmt.Sprintf("%.8x", sha256.Sum256([]byte(o.root))))
	lock, err := lockDir(work)
	if err != nil {
		return "", nil, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	h, err := prepare(ctx, o, work)
	if err == nil {
		err = h.run(ctx)
	}
	if err != nil {
		return "", nil, err
	}
	report, problems = h.judge(reasons)
	return report, problems, nil
}

// lockDir makes a directory, and keeps other runs out of it until the result is closed.
func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Open(dir)
	if err == nil && syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, errors.Join(errors.New("another run is at work in this checkout"), file.Close())
	}
	return file, err
}

// prepare instruments each build under work, and chooses the mutants.
func prepare(ctx context.Context, o options, work string) (h *hunt, err error) {
	h = &hunt{
		options: o, sandbox: newSandbox(o.cores),
		builds: map[string]*build{}, binaries: map[killer]string{}, suites: map[killer]*suite{}, kills: map[[2]string]int{},
	}
	if h.history, err = readHistory(filepath.Join(o.cacheDir, "killers")); err != nil {
		return nil, err
	}
	var sites []site
	seen := map[string]bool{}
	for _, s := range o.stages {
		if h.builds[s.build] != nil {
			continue
		}
		b := &build{name: s.build, root: o.root, dir: filepath.Join(work, s.build)}
		if err := b.instrument(ctx, o.dirs); err != nil {
			return nil, err
		}
		if b.tested, err = b.testedDirs(ctx, o.testPatterns); err != nil {
			return nil, err
		}
		for _, dir := range o.onlyDirs {
			if !slices.Contains(b.tested, dir) {
				return nil, fmt.Errorf("-in names %s, which is not one of %s", dir, strings.Join(b.tested, ", "))
			}
		}
		h.builds[s.build], sites = b, append(sites, b.sites...)
	}
	for _, selector := range o.selectors {
		if !slices.ContainsFunc(sites, func(s site) bool { return selects(selector, s) }) {
			return nil, fmt.Errorf("%s names no package, file or function that has a mutant", selector)
		}
	}
	for _, s := range sites {
		selected := len(o.selectors) == 0 || slices.ContainsFunc(o.selectors, func(selector string) bool { return selects(selector, s) })
		if selected && !seen[s.key()] && (!o.onlySurvivors || !h.history.dead[s.key()]) {
			h.mutants, seen[s.key()] = append(h.mutants, &mutant{site: s, tried: map[*test]bool{}}), true
		}
	}
	return h, nil
}

// selects reports whether a selector covers s. It may leave out leading directories, and a method's receiver.
func selects(selector string, s site) bool {
	place, function, hasFunction := strings.Cut(selector, ":")
	return (names(place, s.dir()) || names(place, s.file)) && (!hasFunction || strings.HasSuffix("."+s.function, "."+function))
}

func names(short, path string) bool { return strings.HasSuffix("/"+path, "/"+filepath.Clean(short)) }

func (o options) usesAllTests() bool { return o.onlyDirs == nil && o.onlyTests == nil }

// whole reports whether the run gives the score of the package in dir.
func (o options) whole(dir string) bool {
	selected := len(o.selectors) == 0 || slices.ContainsFunc(o.selectors, func(selector string) bool { return names(selector, dir) })
	return selected && !o.onlySurvivors && o.usesAllTests()
}

// cpuTime is that of this process, and of the children that have ended.
func cpuTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var used syscall.Rusage
		_ = syscall.Getrusage(who, &used) // It fails only for a bad argument.
		total += time.Duration(used.Utime.Nano() + used.Stime.Nano())
	}
	return total
}
