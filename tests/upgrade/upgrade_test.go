// Package upgrade_test holds today's tree to what a release promised. It takes that
// release from git's history, and runs its programs beside today's.
package upgrade_test

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/testutil"
)

var released = flag.String("released", "", "the `commit` of the release; without it these tests are skipped")

// tree is the source of one release, and the directory that holds its programs.
type tree struct{ source, programs string }

func (r tree) tool() string { return filepath.Join(r.programs, "nvrmgpu") }
func (r tree) user() string { return filepath.Join(r.programs, "user") }

// try runs a program in dir, and returns all that it prints.
func try(dir string, env []string, program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	command.Dir = dir
	command.Env = append(command.Environ(), env...)
	output, err := command.CombinedOutput()
	return string(output), err
}

func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	output, err := try(dir, env, program, args...)
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return output
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// checkOut returns a new directory with these paths of the release, or with all of it.
func checkOut(t *testing.T, today tree, paths ...string) string {
	dir, archive := t.TempDir(), filepath.Join(t.TempDir(), "release.tar")
	run(t, today.source, nil, "git", append([]string{"archive", "-o", archive, *released}, paths...)...)
	run(t, dir, nil, "tar", "-xf", archive)
	return dir
}

func TestTheReleasesPromises(t *testing.T) {
	if *released == "" {
		t.Skip("it needs -released, and git's history")
	}
	today := tree{testutil.Must(filepath.Abs("../..")), t.TempDir()}
	old := tree{checkOut(t, today), t.TempDir()}
	const user = "./tests/upgrade/testdata/user"
	check(t, os.CopyFS(filepath.Join(old.source, user), os.DirFS("testdata/user")))
	for _, r := range []tree{old, today} {
		run(t, r.source, nil, "go", "build", "-o", r.programs, "./cmd/nvrmgpu", user)
	}
	for name, test := range map[string]func(t *testing.T, old, today tree){
		"examples": examplesPass, "names": namesAreKept, "profile": profileMeansTheSame,
		"cache": cacheEntryIsUsed, "trace": traceReadsTheSame, "resource manager": mismatchSaysWhichToUpgrade,
	} {
		t.Run(name, func(t *testing.T) { test(t, old, today) })
	}
}

// useToday makes dir a module that depends on today's library. Its path lets the
// examples of go doc import the reference kernels.
func useToday(t *testing.T, dir string, today tree) {
	const library = "github.com/nvrm-go/nvrm"
	for _, name := range []string{"go.mod", "go.sum"} {
		check(t, os.WriteFile(filepath.Join(dir, name), testutil.Must(os.ReadFile(filepath.Join(today.source, name))), 0o666))
	}
	run(t, dir, nil, "go", "mod", "edit", "-module", library+"/released", "-require", library+"@v0.0.0", "-replace", library+"="+today.source)
}

func examplesPass(t *testing.T, _, today tree) {
	dir := checkOut(t, today, "examples/*/*", "nvrmgpu/*example*_test.go", "tests/kernels/code")
	useToday(t, dir, today)
	// The release kept this helper of its examples in a file of tests.
	must := "package sim_test\n\nfunc must[T any](v T, err error) T {\n\tif err != nil {\n\t\tpanic(err)\n\t}\n\treturn v\n}\n"
	check(t, os.WriteFile(filepath.Join(dir, "nvrmgpu/sim/must_test.go"), []byte(must), 0o666))
	run(t, dir, nil, "git", "apply", testutil.Must(filepath.Abs("testdata/steps.patch")))

	short := "-short=" + flag.Lookup("test.short").Value.String()
	for _, tags := range []string{"-tags=", "-tags=safety"} {
		t.Logf("%s\n%s", tags, run(t, dir, nil, "go", "test", "-count=1", short, tags, "./..."))
	}
}

// This takes the record from the release itself, so no edit of the directory api can hide a break.
func namesAreKept(t *testing.T, old, today tree) {
	run(t, today.source, nil, "go", "build", "-o", today.programs, "./build/apirecord")
	apirecord, dir := filepath.Join(today.programs, "apirecord"), t.TempDir()
	run(t, old.source, nil, apirecord, "record")
	check(t, os.CopyFS(filepath.Join(dir, "api"), os.DirFS(filepath.Join(old.source, "api"))))
	records, err := filepath.Glob(filepath.Join(today.source, "api", "*.txt"))
	check(t, err)
	for _, record := range records {
		// A package that is newer than the release gets an empty record.
		file, err := os.OpenFile(filepath.Join(dir, "api", filepath.Base(record)), os.O_CREATE, 0o644)
		check(t, err)
		check(t, file.Close())
	}
	useToday(t, dir, today)
	run(t, dir, nil, apirecord)
}

// printsTheSame fails unless both releases' tools print the same, with want in it.
func printsTheSame(t *testing.T, old, today tree, env []string, want string, args ...string) {
	t.Helper()
	then, now := run(t, "", env, old.tool(), args...), run(t, "", env, today.tool(), args...)
	if then != now || !strings.Contains(now, want) {
		t.Errorf("nvrmgpu %q must print %s. It printed\n%s\nand now prints\n%s", args, want, then, now)
	}
}

func profileMeansTheSame(t *testing.T, old, today tree) {
	env := []string{"NVRM_GPU_PROFILES=" + filepath.Join(old.source, "internal/config/testdata/profiles-v1.json")}
	for program, want := range map[string]string{"other": `"5s"`, "camera": `"250ms"`, "/opt/debug/camera": `"sleep"`} {
		printsTheSame(t, old, today, env, want, "config", "--json", program)
	}
}

func cacheEntryIsUsed(t *testing.T, old, today tree) {
	env := []string{"NVRM_GPU_CACHE_DIR=" + t.TempDir()}
	ptx := filepath.Join(old.source, "internal/kernels/code/saxpy.ptx")
	if got := run(t, "", env, old.user(), ptx); got != "compiling\n[10 20 30]\n" {
		t.Fatalf("with an empty cache, the release printed %q", got)
	}
	printsTheSame(t, old, today, env, `"damaged": false`, "cache", "list", "--json")
	if got := run(t, "", env, today.user(), ptx); got != "[10 20 30]\n" {
		t.Errorf("with the release's cache, today's program printed %q", got)
	}
}

func traceReadsTheSame(t *testing.T, old, today tree) {
	trace := filepath.Join(t.TempDir(), "trace.json")
	run(t, "", []string{"NVRM_GPU_TRACE=" + trace}, old.user(), filepath.Join(old.source, "internal/kernels/code/saxpy.sm_87.cubin"))
	printsTheSame(t, old, today, nil, `"saxpy"`, "trace", "summary", "--json", trace)
}

// serve starts a resource manager on a simulated board, and returns its socket.
func serve(t *testing.T, r tree) string {
	dir := testutil.Must(os.MkdirTemp("", "upgrade")) // The path of t.TempDir is too long for a socket.
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	socket, log := filepath.Join(dir, "socket"), new(bytes.Buffer)
	server := exec.Command(r.tool(), "serve", "--sim", "--socket", socket)
	server.Stderr = log
	check(t, server.Start())
	t.Cleanup(func() {
		if err := errors.Join(server.Process.Signal(syscall.SIGTERM), server.Wait()); err != nil {
			t.Errorf("the resource manager: %v\n%s", err, log)
		}
	})
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		output, err := try("", nil, r.tool(), "info", "--socket", socket)
		if err == nil {
			return socket
		}
		if time.Now().After(deadline) {
			t.Fatalf("a client of the server's own release: %v\n%s", err, output)
		}
	}
}

func mismatchSaysWhichToUpgrade(t *testing.T, old, today tree) {
	for _, c := range []struct {
		server, client tree
		want           string
	}{{old, today, "upgrade the resource manager"}, {today, old, "upgrade the client"}} {
		socket := serve(t, c.server)
		if output, err := try("", nil, c.client.tool(), "info", "--socket", socket); err == nil || !strings.Contains(output, c.want) {
			t.Errorf("got %v, and want %q in:\n%s", err, c.want, output)
		}
		// The refusal has done the server no harm.
		run(t, "", nil, c.server.tool(), "info", "--socket", socket)
	}
}
