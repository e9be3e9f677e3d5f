// Package config finds the library's run-time settings.
//
// A setting has up to three sources. An NVRM_GPU_* variable wins over the
// program's entry in a profile file, which wins over the default. The attributes
// that the program passes then win over all three, but that is up to the caller.
//
// Each setting is a key with one parser (keys.go), which variables and profiles
// share, so both accept the same text. Nothing is ever ignored: a misspelt name
// or a bad value is an error, because a setting that does nothing is hard to find.
//
// Load reads the environment and one file, and writes nothing. Defaults reads
// nothing, and is all that the safety build links.
package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nvrm-go/nvrm/internal/errs"
)

// Settings are the values that an operator can change without a rebuild.
type Settings struct {
	_             [0]func() // saves firmware a function for ==
	DefaultDevice int       // the device that index -1 opens; -1 for the first listed
	Timeout       time.Duration
	Wait          Wait
	Blocking      bool   // every enqueue waits for its work
	CacheDir      string // empty means off
	CacheMaxBytes int64
	Trace         string // the timeline's path; empty means off

	// Profile is the profile file that was read, if any.
	Profile string

	origins [keyCount]Origin
}

// Wait says how the CPU waits for the GPU.
type Wait int

// The ways to wait.
const (
	WaitAuto  Wait = iota // spin briefly, then sleep
	WaitSpin              // never sleep
	WaitSleep             // never spin
)

// Origin says where a value came from. The zero value is the default.
type Origin struct {
	Variable string // the variable's name
	File     string // or the profile file,
	Program  string // and the entry in it
}

// Defaults returns the settings that hold when nothing is read. The cache is
// off, because only the environment can say where it belongs.
func Defaults() Settings {
	return Settings{DefaultDevice: -1, Timeout: 30 * time.Second, CacheMaxBytes: 256 << 20}
}

// Load returns the settings of this program.
func Load() (Settings, error) {
	program, err := os.Executable()
	if err != nil && len(os.Args) > 0 {
		program = os.Args[0]
	}
	return LoadFor(program)
}

// LoadFor returns the settings that the program at this path would get.
func LoadFor(program string) (Settings, error) {
	// A privileged program must not write files where its caller points.
	if auxv, _ := unix.Auxv(); gainedPrivileges(auxv) {
		return load(program, nil, []string{systemProfile})
	}
	var search []string
	if dir, err := os.UserConfigDir(); err == nil {
		search = append(search, filepath.Join(dir, "nvrmgpu", "profiles.json"))
	}
	s, err := load(program, os.Environ(), append(search, systemProfile))
	if err != nil {
		return Settings{}, err
	}
	if dir, err := os.UserCacheDir(); err == nil && s.origins[keyCacheDir] == (Origin{}) {
		s.CacheDir = filepath.Join(dir, "nvrmgpu")
	}
	return s, nil
}

// gainedPrivileges reports whether starting the program raised its rights. The
// IDs alone miss file capabilities, and a program that has since called setuid.
func gainedPrivileges(auxv [][2]uintptr) bool {
	const atSecure = 23 // AT_SECURE
	secure := slices.Contains(auxv, [2]uintptr{atSecure, 1})
	return secure || os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid()
}

const (
	systemProfile   = "/etc/nvrmgpu/profiles.json"
	variablePrefix  = "NVRM_GPU_"
	profileVariable = variablePrefix + "PROFILES"
	everyProgram    = "*"
)

func load(program string, environ, search []string) (Settings, error) {
	variables, err := ourVariables(environ)
	if err != nil {
		return Settings{}, err
	}
	s := Defaults()
	s.Profile = findProfile(variables[profileVariable], search)
	if err := s.applyProfile(program); err != nil {
		return Settings{}, err
	}
	if err := s.applyVariables(variables); err != nil {
		return Settings{}, err
	}
	// Services often have no home. That matters only for the paths that this program ends up with.
	for _, k := range []key{keyCacheDir, keyTrace} {
		if path := s.get(k); strings.HasPrefix(path, homePrefix) {
			source := errs.Printable(cmp.Or(s.origins[k].Variable, s.origins[k].File))
			return Settings{}, errs.Bad("%s is %s in %s, but HOME is not set; give a full path", k, quote(path), source)
		}
	}
	return s, nil
}

// applyProfile applies the entries that match the program, the most specific last.
func (s *Settings) applyProfile(program string) error {
	if s.Profile == "" {
		return nil
	}
	profiles, err := readProfiles(s.Profile)
	if err != nil {
		return err
	}
	for _, name := range []string{everyProgram, filepath.Base(program), program} {
		for _, a := range profiles[name] {
			s.set(a.key, a.text) // The value was checked when the file was read.
			s.origins[a.key] = Origin{File: s.Profile, Program: name}
		}
	}
	return nil
}

func (s *Settings) applyVariables(variables map[string]string) error {
	for k := range keyCount {
		text := variables[k.variable()]
		if text == "" {
			continue
		}
		if !s.set(k, text) {
			return errs.Bad("%s is %s; %s takes %s", k.variable(), quote(text), k, k.allowed())
		}
		s.origins[k] = Origin{Variable: k.variable()}
	}
	return nil
}

// Variables lists the environment variables that Load reads.
func Variables() []string {
	known := []string{profileVariable}
	for k := range keyCount {
		known = append(known, k.variable())
	}
	return known
}

// ourVariables refuses a name that we do not know, because a misspelt variable
// that does nothing is hard to find. An empty variable counts as unset.
func ourVariables(environ []string) (map[string]string, error) {
	known := Variables()
	variables := map[string]string{}
	for _, pair := range environ {
		name, text, _ := strings.Cut(pair, "=")
		text = strings.TrimSpace(text)
		if !strings.HasPrefix(strings.ToUpper(name), variablePrefix) || text == "" {
			continue
		}
		if !slices.Contains(known, name) {
			return nil, errs.Bad("unknown variable %s; the known ones are %s", quote(name), strings.Join(known, ", "))
		}
		variables[name] = text
	}
	return variables, nil
}

// findProfile returns the named file, or else the first of search that exists.
func findProfile(named string, search []string) string {
	if named != "" {
		return pathOrOff(named)
	}
	for _, path := range search {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// Entry is one setting as text.
type Entry struct {
	Key, Variable string // its names in a profile and in the environment
	Value         string // in a form that either accepts
	Origin        Origin
}

// Entries lists every setting with where its value came from.
func (s *Settings) Entries() []Entry {
	var list []Entry
	for k := range keyCount {
		list = append(list, Entry{Key: k.String(), Variable: k.variable(), Value: s.get(k), Origin: s.origins[k]})
	}
	return list
}
