// Package layout_test holds the rules of docs/architecture.md that can be read
// off the source: who imports whom, and where unsafe and build tags appear. It
// also checks the docs' snippets and links.
package layout_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nvrm-go/nvrm/internal/testutil"
)

const (
	module = "github.com/nvrm-go/nvrm/"
	root   = "../.."
)

// layers runs from the top down. A package belongs to the longest entry that
// its path starts with, and imports only its own entry and those below.
var layers = []string{
	"build", "tests", "internal/testutil",
	"cmd", "examples", "internal/bringup", "internal/cli", "internal/bind",
	"nvrmgpu/sim", "nvrmgpu/selftest", "nvrmgpu/compute", "nvrmgpu/safety", "nvrmgpu",
	"internal/sim",
	"internal/graph", "internal/queue", "internal/routines", "internal/printf", "internal/memory", "internal/core",
	"internal/qnx", "internal/linux",
	"internal/ptx", "internal/codecache", "internal/config", "internal/trace",
	"internal/hal", "internal/cubin",
	"internal/handle", "internal/entry", "internal/backend", "internal/tools", "internal/quarantine",
	"internal/lockorder", "internal/fatal", "internal/flight", "internal/errs", "internal/lists", "internal/digits",
	"internal/kernels", "build/tags",
}

func under(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

func underAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return under(path, dir) })
}

// The safety build of the library imports only the first of these.
var libraryModules = []string{"golang.org/x/sys", "golang.org/x/text", "github.com/klauspost/compress/zstd"}

func layerOf(t *testing.T, path string) int {
	best := -1
	for i, layer := range layers {
		if under(path, layer) && (best < 0 || len(layer) > len(layers[best])) {
			best = i
		}
	}
	if best < 0 {
		t.Fatalf("%s is in no layer", path)
	}
	return best
}

// eachFile visits the Go files of the project, by their path from its root.
func eachFile(t *testing.T, visit func(name string, file *ast.File, imports []string)) {
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == "testdata" || entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		if filepath.Ext(path) != ".go" {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly|parser.ParseComments)
		if err != nil {
			return err
		}
		var imports []string
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			imports = append(imports, imported)
		}
		visit(strings.TrimPrefix(filepath.ToSlash(path), root+"/"), file, imports)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestImportsPointDown(t *testing.T) {
	eachFile(t, func(name string, _ *ast.File, imports []string) {
		if strings.HasSuffix(name, "_test.go") {
			return
		}
		library := under(name, "nvrmgpu") || under(name, "internal") && layerOf(t, name) > layerOf(t, "nvrmgpu")
		for _, imported := range imports {
			path, ours := strings.CutPrefix(imported, module)
			outside := !ours && strings.Contains(strings.Split(imported, "/")[0], ".")
			switch {
			case ours && layerOf(t, path) < layerOf(t, name):
				t.Errorf("%s imports %s, which is above it", name, path)
			case library && (outside && !underAny(imported, libraryModules) || imported == "C"):
				t.Errorf("%s imports %s; the library needs only Go and %q", name, imported, libraryModules)
			case under(name, "examples") && under(path, "internal"):
				t.Errorf("%s imports %s, which users cannot", name, path)
			case under(name, "internal/sim") && (under(path, "internal/hal") || under(path, "internal/linux/nvgpu/abi") || under(path, "internal/linux/openrm/abi") || under(path, "internal/linux/ioctl")):
				t.Errorf("%s imports %s; the simulator's decoders must not share the library's mistakes", name, path)
			}
		}
	})
}

// A program cannot link what none of its packages imports.
func TestTheSafetyBuildImportsOnlyGoAndSys(t *testing.T) {
	modulesOf := func(tags string) []string {
		list := exec.Command("go", "list", "-deps", "-tags", tags, "-f", "{{with .Module}}{{.Path}}{{end}}", "./nvrmgpu/...")
		list.Dir, list.Stderr = root, t.Output()
		modules := strings.Fields(string(testutil.Must(list.Output())))
		slices.Sort(modules)
		return slices.Compact(modules)
	}
	want := []string{strings.TrimSuffix(module, "/"), "golang.org/x/sys"}
	for _, tags := range []string{"safety", "safety,qnx"} {
		if got := modulesOf(tags); !slices.Equal(got, want) {
			t.Errorf("with -tags %s the library imports %q, want %q", tags, got, want)
		}
	}
	if got := modulesOf(""); !slices.Contains(got, "golang.org/x/text") {
		t.Errorf("the standard build imports only %q, so this test would see no other module", got)
	}
}

func TestUnsafeStaysInNamedFiles(t *testing.T) {
	eachFile(t, func(name string, _ *ast.File, imports []string) {
		if slices.Contains(imports, "unsafe") && !strings.Contains(filepath.Base(name), "unsafe") && !strings.HasSuffix(name, "_test.go") {
			t.Errorf("%s imports unsafe, which its name does not say", name)
		}
	})
}

func TestOnlyPackageTagsSpellsOurBuildTags(t *testing.T) {
	// Only a build tag keeps an import, and so its initialisers, out of a program.
	exception := regexp.MustCompile(`^(nvrmgpu/compute/compiler|internal/config/(encoding|profile)|internal/core/configure)_(safety|standard)\.go$`)
	ourTag := regexp.MustCompile(`^//go:build .*\b(safety|qnx)\b`)
	eachFile(t, func(name string, file *ast.File, _ []string) {
		for _, group := range file.Comments {
			if ourTag.MatchString(group.List[0].Text) && !under(name, "build/tags") && !exception.MatchString(name) {
				t.Errorf("%s has %s; use the constants of build/tags", name, group.List[0].Text)
			}
		}
	})
}
