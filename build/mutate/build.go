package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// A build is the instrumented source under one set of tags. It holds every mutant
// whichever of them a run is about, so that Go's build cache serves all runs.
type build struct {
	name    string // its tag, or "standard"
	root    string
	dir     string // for its files, which the next run may use again
	sites   []site
	skipped map[site]string
	numbers map[string]int // of the mutants, by key
	tested  []string       // the packages whose tests may be used
}

func (b *build) tags() string { return "-tags=" + strings.TrimPrefix(b.name, "standard") }

func (b *build) overlayPath() string { return filepath.Join(b.dir, "overlay.json") }

// instrument writes the copies of the packages in dirs, and the overlay that names them.
func (b *build) instrument(ctx context.Context, dirs []string) error {
	loaded, err := packages.Load(&packages.Config{
		Context: ctx, Dir: b.root, BuildFlags: []string{b.tags()}, Mode: packages.LoadSyntax,
	}, asPatterns(dirs)...)
	if err != nil {
		return err
	}
	in, overlay := instrumenter{skipped: map[site]string{}}, map[string]string{}
	// Numbers follow the order of dirs, so that an edit leaves those of the packages below it alone.
	for _, dir := range dirs {
		at := slices.IndexFunc(loaded, func(p *packages.Package) bool { return strings.HasSuffix(p.PkgPath, "/"+dir) })
		if at < 0 {
			return fmt.Errorf("there is no package %s", dir)
		}
		pkg := loaded[at]
		if len(pkg.Errors) > 0 {
			return pkg.Errors[0]
		}
		for _, file := range pkg.Syntax {
			original := pkg.Fset.File(file.Pos()).Name()
			name := dir + "/" + filepath.Base(original)
			source, err := os.ReadFile(original)
			if err != nil {
				return err
			}
			if text := in.rewrite(pkg, file, name, source); text != nil {
				overlay[original] = filepath.Join(b.dir, name)
				if err := writeFile(overlay[original], text); err != nil {
					return err
				}
			}
		}
	}
	b.sites, b.skipped, b.numbers = in.sites, in.skipped, map[string]int{}
	for i, s := range b.sites {
		b.numbers[s.key()] = i + 1
	}
	return writeJSON(b.overlayPath(), map[string]any{"Replace": overlay})
}

// compile makes the test binary of the package in dir, unless it is up to date.
func (b *build) compile(ctx context.Context, dir string) (binary string, err error) {
	binary = filepath.Join(b.dir, dir, "package.test")
	_, err = output(ctx, b.root, "go", "test", "-c", "-vet=off", "-ldflags=-s -w", b.tags(), "-overlay", b.overlayPath(), "-o", binary, "./"+dir)
	return binary, err
}

// testedDirs lists the packages that match the patterns and have tests.
func (b *build) testedDirs(ctx context.Context, patterns []string) ([]string, error) {
	const format = "{{if or .TestGoFiles .XTestGoFiles}}{{.Dir}}{{end}}"
	text, err := output(ctx, b.root, "go", append([]string{"list", b.tags(), "-f", format}, asPatterns(patterns)...)...)
	var dirs []string
	for line := range strings.Lines(text) {
		dirs = append(dirs, strings.TrimPrefix(strings.TrimSpace(line), b.root+"/"))
	}
	return dirs, err
}

func asPatterns(dirs []string) (patterns []string) {
	for _, dir := range dirs {
		patterns = append(patterns, "./"+dir)
	}
	return patterns
}

// output runs a program in dir, and returns what it printed.
func output(ctx context.Context, dir, program string, args ...string) (string, error) {
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Stderr = dir, &complaints
	text, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s", command, err, &complaints)
	}
	return strings.TrimSpace(string(text)), nil
}

func writeFile(path string, data []byte) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644))
}

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeFile(path, data)
}
