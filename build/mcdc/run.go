package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// probeSource is added to each package. It takes the package's name, the name of its
// file of probes, and their number. A process that cannot map that file counts nothing.
const probeSource = `package %s

import mcdcSyscall "syscall"

var mcdcProbes = mcdcMap(%q, %d)

func mcdcMap(name string, count int) []byte {
	dir, _ := mcdcSyscall.Getenv("NVRM_MCDC_PROBES")
	if fd, err := mcdcSyscall.Open(dir+"/"+name, mcdcSyscall.O_RDWR|mcdcSyscall.O_CLOEXEC, 0); err == nil {
		defer mcdcSyscall.Close(fd)
		if probes, err := mcdcSyscall.Mmap(fd, 0, count, mcdcSyscall.PROT_READ|mcdcSyscall.PROT_WRITE, mcdcSyscall.MAP_SHARED); err == nil {
			return probes
		}
	}
	return make([]byte, count)
}

// Reading first keeps the cores from passing the line back and forth.
func mcdcFire(probe int) {
	if mcdcProbes[probe] == 0 {
		mcdcProbes[probe] = 1
	}
}

func mcdcSole(probe int, value bool) bool {
	if value {
		probe++
	}
	mcdcFire(probe)
	return value
}

func mcdcBegin(probe *int, first int) bool {
	*probe = first
	return true
}

func mcdcStep(probe *int, skip int, value bool) bool {
	if value {
		*probe += skip
	}
	return value
}

func mcdcEnd(probe *int, outcome bool) bool {
	mcdcFire(*probe)
	return outcome
}
`

// The name sorts first, so the probes exist before any other variable is initialised.
const probeFile = "0mcdc.go"

func (u *unit) probesName() string { return strings.ReplaceAll(u.PkgPath, "/", "_") + ".probes" }

// test runs go test on the instrumented source. What it covered counts only if it passed.
func (p project) test(resultsPath string, args []string, out io.Writer) (err error) {
	s, err := p.load()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mcdc")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	units := s.instrument()
	overlay, err := writeOverlay(dir, units)
	if err != nil {
		return err
	}

	command := exec.Command("go", append([]string{"test", "-count=1", "-tags=" + p.tags, "-overlay=" + overlay}, args...)...)
	command.Dir, command.Stdout, command.Stderr = p.dir, out, os.Stderr
	command.Env = append(command.Environ(), "NVRM_MCDC_PROBES="+dir)
	if err := command.Run(); err != nil {
		return fmt.Errorf("go test: %w; its coverage is not counted", err)
	}

	covered, err := readResults(resultsPath)
	if errors.Is(err, fs.ErrNotExist) {
		covered = results{}
	} else if err != nil {
		return err
	}
	for _, u := range units {
		fired, err := os.ReadFile(filepath.Join(dir, u.probesName()))
		if err != nil {
			return err
		}
		for _, g := range u.goals {
			for _, o := range g.outcomes {
				if slices.ContainsFunc(o.probes, func(probe int) bool { return fired[probe] != 0 }) {
					covered[u.key(g, o)] = true
				}
			}
		}
	}
	return os.WriteFile(resultsPath, []byte(strings.Join(slices.Sorted(maps.Keys(covered)), "")), 0o644)
}

// writeOverlay fills dir with the instrumented source and the files of probes, and returns the value for -overlay.
func writeOverlay(dir string, units []*unit) (string, error) {
	files := map[string][]byte{}
	replacements := map[string]string{}
	replace := func(path string, source []byte) {
		name := fmt.Sprintf("%d.go", len(replacements))
		files[name], replacements[path] = source, filepath.Join(dir, name)
	}
	for _, u := range units {
		files[u.probesName()] = make([]byte, u.probes)
		replace(filepath.Join(u.Dir, probeFile), fmt.Appendf(nil, probeSource, u.Name, u.probesName(), u.probes))
		for file := range u.insertions {
			path := u.Fset.File(file.Pos()).Name()
			source, err := os.ReadFile(path)
			if err != nil {
				return "", err
			}
			replace(path, u.rewrite(file, source))
		}
	}
	var err error
	if files["overlay.json"], err = json.Marshal(map[string]any{"Replace": replacements}); err != nil {
		return "", err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, "overlay.json"), nil
}

// results is the set of outcomes that have been covered. Each is a line of the file.
type results map[string]bool

func (u *unit) key(g goal, o outcome) string {
	return u.PkgPath + " " + g.name + " = " + o.name + "\n"
}

func readResults(path string) (results, error) {
	text, err := os.ReadFile(path)
	covered := results{}
	for line := range strings.Lines(string(text)) {
		covered[line] = true
	}
	return covered, err
}
