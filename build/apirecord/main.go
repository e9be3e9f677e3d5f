// Command apirecord keeps the released API from breaking. build/api runs it from
// the repository's root.
//
// The directory api has a text file for each public package, in the manner of
// Go's own api directory. Each line is one thing that a program may rely on: a
// function's signature, a constant's value, a field, a method, or that a type can
// be compared. A change is compatible if every recorded line still holds, so the
// check is only a difference of two sets. New lines are allowed, and are recorded
// at the next release. A line that holds in only one build says which.
//
//	apirecord           fails if a recorded line no longer holds
//	apirecord record    writes the present API
package main

import (
	"errors"
	"fmt"
	"go/importer"
	"go/token"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
)

const module = "github.com/nvrm-go/nvrm/"

var (
	publicPackages = []string{"nvrmgpu", "nvrmgpu/compute", "nvrmgpu/safety", "nvrmgpu/selftest", "nvrmgpu/sim"}
	buildTags      = map[string]string{"standard": "", "safety": "safety"}
)

// api holds, for each build, the lines that describe one package.
type api map[string][]string

func main() {
	record := slices.Equal(os.Args[1:], []string{"record"})
	if len(os.Args) > 1 && !record {
		fmt.Fprintln(os.Stderr, "usage: build/api [record]")
		os.Exit(2)
	}
	if err := run(record); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(record bool) error {
	present, err := load()
	if err != nil {
		return err
	}
	var problems []error
	for _, name := range publicPackages {
		file := "api/" + path.Base(name) + ".txt"
		if record {
			problems = append(problems, os.WriteFile(file, []byte(present[name].text()), 0o644))
			continue
		}
		text, err := os.ReadFile(file)
		problems = append(problems, err)
		for _, line := range present[name].breaks(string(text)) {
			problems = append(problems, fmt.Errorf("%s: this no longer holds: %s", file, line))
		}
	}
	return errors.Join(problems...)
}

// load describes the public packages from the compiler's export data, which the
// tests leave in the build cache anyway.
func load() (map[string]api, error) {
	apis := map[string]api{}
	for _, name := range publicPackages {
		apis[name] = api{}
	}
	for build, tags := range buildTags {
		exports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
			list := exec.Command("go", "list", "-export", "-tags", tags, "-f", "{{.Export}}", path)
			list.Stderr = os.Stderr
			file, err := list.Output()
			if err != nil {
				return nil, err
			}
			return os.Open(strings.TrimSpace(string(file)))
		})
		d := newDescriber()
		for _, name := range publicPackages {
			pkg, err := exports.Import(module + name)
			if err != nil {
				return nil, err
			}
			apis[name][build] = d.describe(pkg)
		}
	}
	return apis, nil
}

const onlyIn = " // only in the "

// text returns the record of the API.
func (a api) text() string {
	var lines []string
	for build, own := range a {
		for _, line := range own {
			if len(a.buildsWithout(line)) > 0 {
				line += onlyIn + build + " build"
			}
			lines = append(lines, line+"\n")
		}
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "")
}

// breaks returns the lines of a record that no longer hold.
func (a api) breaks(record string) (broken []string) {
	for line := range strings.Lines(record) {
		fact, only, _ := strings.Cut(strings.TrimSpace(line), onlyIn)
		for _, build := range a.buildsWithout(fact) {
			if only == "" || only == build+" build" {
				broken = append(broken, fmt.Sprintf("%s (%s build)", fact, build))
			}
		}
	}
	return broken
}

func (a api) buildsWithout(line string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a)), func(build string) bool { return slices.Contains(a[build], line) })
}
