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
	"path/filepath"
	"slices"
	"strings"
)

const (
	module = "github.com/nvrm-go/nvrm/"
	// The public packages are this one and those in its directory.
	rootPackage = module + "nvrmgpu"
)

var buildTags = map[string]string{"standard": "", "safety": "safety"}

// api holds, for each build, the lines that describe one package.
type api map[string][]string

func main() {
	run := check
	if slices.Equal(os.Args[1:], []string{"record"}) {
		run = record
	} else if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, "usage: build/api [record]")
		os.Exit(2)
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func recordOf(pkg string) string { return "api/" + path.Base(pkg) + ".txt" }

// record writes a file for each public package that the tree has, so it works on an earlier release too.
func record() error {
	listed, err := goList(rootPackage + "/...")
	if err != nil {
		return err
	}
	present, err := load(strings.Fields(listed))
	for pkg, a := range present {
		err = errors.Join(err, os.WriteFile(recordOf(pkg), []byte(a.text()), 0o644))
	}
	return err
}

// check wants a package for each record, and a record for each package. That of a new package may be empty.
func check() error {
	records, _ := filepath.Glob(recordOf("*")) // The pattern is well formed.
	if !slices.Contains(records, recordOf(rootPackage)) {
		return fmt.Errorf("%s is missing; run this from the repository's root", recordOf(rootPackage))
	}
	listed, err := goList(rootPackage + "/...")
	if err != nil {
		return err
	}
	packages := strings.Fields(listed)
	for _, file := range records {
		if !slices.ContainsFunc(packages, func(pkg string) bool { return recordOf(pkg) == file }) {
			return fmt.Errorf("%s is the record of a package that has gone", file)
		}
	}
	present, err := load(packages)
	if err != nil {
		return err
	}
	var problems []error
	for _, pkg := range packages {
		text, err := os.ReadFile(recordOf(pkg))
		problems = append(problems, err)
		for _, line := range present[pkg].breaks(string(text)) {
			problems = append(problems, fmt.Errorf("%s: this no longer holds: %s", recordOf(pkg), line))
		}
	}
	return errors.Join(problems...)
}

func goList(args ...string) (string, error) {
	list := exec.Command("go", append([]string{"list"}, args...)...)
	list.Stderr = os.Stderr
	output, err := list.Output()
	return strings.TrimSpace(string(output)), err
}

// load describes the packages from the compiler's export data, which the
// tests leave in the build cache anyway.
func load(packages []string) (map[string]api, error) {
	apis := map[string]api{}
	for _, name := range packages {
		apis[name] = api{}
	}
	for build, tags := range buildTags {
		exports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
			file, err := goList("-export", "-tags", tags, "-f", "{{.Export}}", path)
			if err != nil {
				return nil, err
			}
			return os.Open(file)
		})
		d := newDescriber()
		for _, name := range packages {
			pkg, err := exports.Import(name)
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
