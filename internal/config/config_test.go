package config

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/nvrm-go/nvrm/build/tags"
	"github.com/nvrm-go/nvrm/internal/errs"
	"github.com/nvrm-go/nvrm/internal/testutil"
)

const sample = "testdata/profiles-v1.json"

func TestMain(m *testing.M) {
	if !tags.Safety { // The safety build reads no variable and no profile.
		m.Run()
	}
}

func readSample() string { return string(testutil.Must(os.ReadFile(sample))) }

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "p.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// values renders the settings as "value value ...", in the order of the keys.
func values(s Settings) string {
	var list []string
	for _, e := range s.Entries() {
		list = append(list, e.Value)
	}
	return strings.Join(list, " ")
}

func wantRefusal(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !errors.Is(err, errs.BadParameter) {
		t.Fatalf("got %v, want a bad parameter", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q does not say %q", err, part)
		}
	}
}

func TestVersion1Sample(t *testing.T) {
	for program, want := range map[string]string{
		"/bin/other":        "-1 5s auto false /var/cache/kamera-ü 67108864 off",
		"/bin/camera":       "1 250ms spin false /var/cache/kamera-ü 67108864 off",
		"/opt/debug/camera": "1 250ms sleep true /var/cache/kamera-ü 67108864 /tmp/camera.json",
	} {
		s, err := load(program, nil, []string{"testdata/absent.json", sample})
		if err != nil || values(s) != want {
			t.Errorf("%s: got %q, %v; want %q", program, values(s), err, want)
		}
	}
}

func TestVariablesWinOverProfileWinsOverDefaults(t *testing.T) {
	s, err := load("/bin/camera", []string{
		"NVRM_GPU_PROFILES=" + sample, "NVRM_GPU_WAIT=Sleep\r", "NVRM_GPU_CACHE_DIR=off", "NVRM_GPU_TIMEOUT=", "PATH=/bin",
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	want := Settings{DefaultDevice: 1, Timeout: 250 * time.Millisecond, Wait: WaitSleep, CacheMaxBytes: 64 << 20, Profile: sample}
	want.origins = [keyCount]Origin{
		keyDefaultDevice: {File: sample, Program: "camera"},
		keyTimeout:       {File: sample, Program: "camera"},
		keyWait:          {Variable: "NVRM_GPU_WAIT"},
		keyCacheDir:      {Variable: "NVRM_GPU_CACHE_DIR"},
		keyCacheMaxBytes: {File: sample, Program: "*"},
	}
	if !reflect.DeepEqual(s, want) {
		t.Errorf("got  %+v\nwant %+v", s, want)
	}
}

func TestLoadReadsTheUsersDirectories(t *testing.T) {
	home := t.TempDir()
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": "", "XDG_CACHE_HOME": ""} {
		t.Setenv(name, value)
	}
	for _, name := range append(keyNames(), "profiles") {
		t.Setenv(variablePrefix+strings.ToUpper(name), "")
	}
	self, _ := os.Executable()
	configs, _ := os.UserConfigDir()
	caches, _ := os.UserCacheDir()
	dir := filepath.Join(configs, "nvrmgpu")
	text := fmt.Sprintf(`{"version":1,"programs":{%q:{"trace":"~/t.json"}}}`, filepath.Base(self))
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(dir+"/profiles.json", []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	if s, err := Load(); err != nil || s.Trace != home+"/t.json" || s.CacheDir != caches+"/nvrmgpu" || s.Timeout != 30*time.Second {
		t.Errorf("got %+v, %v", s, err)
	}
	t.Setenv("NVRM_GPU_PROFILES", "off")
	t.Setenv("NVRM_GPU_CACHE_DIR", "off")
	if s, err := Load(); err != nil || values(s) != values(Defaults()) {
		t.Errorf("with the profile off: got %+v, %v", s, err)
	}
	t.Setenv("NVRM_GPU_WAIT", "busy")
	_, err := Load()
	wantRefusal(t, err, "NVRM_GPU_WAIT", `"busy"`, "auto, spin or sleep")
}

func TestBadValuesAreRefusedInBothPlaces(t *testing.T) {
	for k, list := range map[key][]string{
		keyDefaultDevice: {"-2", "1024", "first", "1.5"},
		keyTimeout:       {"10", "0s", "-1s", "25h"},
		keyWait:          {"yield"},
		keyBlocking:      {"maybe"},
		keyCacheDir:      {"true"},
		keyCacheMaxBytes: {"0", "-1", "1025GiB", "1.5GiB", "12M", "MiB", "99999999999999999999"},
		keyTrace:         {"1"},
	} {
		for _, text := range list {
			_, err := load("p", []string{k.variable() + "=" + text}, nil)
			wantRefusal(t, err, k.variable(), text, k.allowed())
			path := write(t, fmt.Sprintf("{\"version\":1,\"programs\":\n{\"other\":{%q:%q}}}", k, text))
			_, err = load("p", nil, []string{path})
			wantRefusal(t, err, path, "line 2", k.String(), text, k.allowed())
		}
	}
	for _, name := range []string{"NVRM_GPU_TIMOUT", "nvrm_gpu_timeout"} {
		_, err := load("p", []string{name + "=1s"}, nil)
		wantRefusal(t, err, name, "NVRM_GPU_TIMEOUT")
	}
}

func TestPathsFromHome(t *testing.T) {
	t.Setenv("HOME", "/"+strings.Repeat("h", maxPathBytes-2))
	_, err := load("p", []string{"NVRM_GPU_TRACE=~/t"}, nil)
	wantRefusal(t, err, "NVRM_GPU_TRACE")

	t.Setenv("HOME", "")
	path := write(t, `{"version":1,"programs":{"camera":{"cache_dir":"~/cache"}}}`)
	_, err = load("camera", nil, []string{path})
	wantRefusal(t, err, path, "cache_dir", "HOME is not set")
	if _, err := load("other", nil, []string{path}); err != nil {
		t.Errorf("another program's entry needs no home here: %v", err)
	}
}

func TestTheKernelSaysWhoGainedPrivileges(t *testing.T) {
	const pageSize, secure = 6, 23 // from linux/auxvec.h
	if gainedPrivileges([][2]uintptr{{pageSize, 1}, {secure, 0}}) || !gainedPrivileges([][2]uintptr{{pageSize, 4096}, {secure, 1}}) {
		t.Error("AT_SECURE does not decide")
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"1": 1, "2 KiB": 2048, "3MB": 3e6, "1024gib": 1 << 40} {
		if s, err := load("p", []string{"NVRM_GPU_CACHE_MAX_BYTES=" + text}, nil); err != nil || s.CacheMaxBytes != want {
			t.Errorf("%s: got %d, %v; want %d", text, s.CacheMaxBytes, err, want)
		}
	}
}

func TestBadProfiles(t *testing.T) {
	const head = `{"version":1,"programs":`
	for text, want := range map[string]string{
		``:                                       "it is empty",
		"{\n// note\n}":                          "line 2: not JSON",
		`[]`:                                     "no version",
		`{"programs":{}}`:                        "no version",
		`{"future":1,"version":2}`:               `version is "2"; this library reads version 1`,
		`{"version":1,"apps":{}}`:                `unknown key "apps" in the file; the keys are version, programs`,
		head + `[]}`:                             "programs must be an object",
		head + `{"a":{"timout":"1s"}}}`:          `unknown key "timout" in program "a"; the keys are default_device_index, timeout`,
		head + `{"a":{"wait":"spin","WAIT":1}}}`: `"WAIT" appears twice`,
		head + `{"a":{},"a":{}}}`:                `"a" appears twice`,
		head + `{"cam*":{}}}`:                    "an executable's name",
		head + `{"":{}}}`:                        "an executable's name",
		head + `{"./camera":{}}}`:                "its full path",
		head + `{"~/bin/camera":{}}}`:            "its full path",
		head + `{"/opt//camera":{}}}`:            "its full path",
		head + `{"a":{"wait":["spin"]}}}`:        "wait must be a single value",
		head + `{"a":{"trace":"\u0000"}}}`:       "the path of a file",
	} {
		path := write(t, text)
		_, err := load("p", nil, []string{path})
		wantRefusal(t, err, path, want)
	}
	for path, want := range map[string]string{"testdata": "not a regular file", "absent.json": "no such file"} {
		_, err := load("p", []string{"NVRM_GPU_PROFILES=" + path}, nil)
		wantRefusal(t, err, path, want)
	}
}

func TestSizeLimit(t *testing.T) {
	text := readSample()
	text += strings.Repeat(" ", 1<<20-len(text))
	if _, err := load("p", nil, []string{write(t, text)}); err != nil {
		t.Errorf("exactly 1 MiB: %v", err)
	}
	_, err := load("p", nil, []string{write(t, text+" ")})
	wantRefusal(t, err, "1 MiB")
}

func encode16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestProfilesAsEditorsSaveThem(t *testing.T) {
	clean := readSample()
	want, _ := load("/opt/debug/camera", nil, []string{sample})
	for name, text := range map[string]string{
		"BOM":           "\uFEFF" + clean,
		"CRLF":          strings.ReplaceAll(clean, "\n", "\r\n"),
		"letter case":   strings.NewReplacer("version", "Version", "programs", "PROGRAMS", "timeout", "TimeOut", "sleep", "SLEEP").Replace(clean),
		"quoted values": strings.NewReplacer(": 1,", `: "1",`, "true", `"True"`).Replace(clean),
		"1.0 for 1":     strings.ReplaceAll(clean, ": 1,", ": 1.0,"),
		"null":          strings.Replace(clean, `"blocking"`, `"timeout": null, "blocking"`, 1),
		"UTF-16LE":      encode16(binary.LittleEndian, "\uFEFF"+clean),
		"UTF-16BE":      encode16(binary.BigEndian, "\uFEFF"+clean),
	} {
		if s, err := load("/opt/debug/camera", nil, []string{write(t, text)}); err != nil || values(s) != values(want) {
			t.Errorf("%s: got %q, %v; want %q", name, values(s), err, values(want))
		}
	}
}

func TestOtherEncodingsAreRefusedByName(t *testing.T) {
	clean := readSample()
	latin1 := strings.ReplaceAll(clean, "ü", "\xFC")
	for name, text := range map[string]string{
		"Latin-1":              latin1,
		"Latin-1 after a mark": "\uFEFF" + latin1,
		"bare UTF-16LE":        encode16(binary.LittleEndian, clean),
		"bare UTF-16BE":        encode16(binary.BigEndian, `{"version":1}`),
		"UTF-32LE":             "\xFF\xFE\x00\x00{\x00\x00\x00",
		"UTF-32BE":             "\x00\x00\xFE\xFF\x00\x00\x00{",
	} {
		t.Run(name, func(t *testing.T) {
			path := write(t, text)
			_, err := load("p", nil, []string{path})
			wantRefusal(t, err, path, "neither UTF-8 nor UTF-16 with a byte-order mark", "save it as UTF-8")
		})
	}
}

// FuzzProfile checks that what a profile may say prints as text that means the same.
func FuzzProfile(f *testing.F) {
	f.Add([]byte(readSample()))
	f.Add([]byte(encode16(binary.BigEndian, readSample())))
	f.Fuzz(func(t *testing.T, data []byte) {
		all, err := parseProfiles(data)
		if err != nil {
			return
		}
		for _, list := range all {
			for _, a := range list {
				var first, second Settings
				if !first.set(a.key, a.text) || !second.set(a.key, first.get(a.key)) || !reflect.DeepEqual(first, second) {
					t.Errorf("%s: %q gives %+v, which prints as %+v", a.key, a.text, first, second)
				}
			}
		}
	})
}
