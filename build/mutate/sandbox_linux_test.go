package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nvrm-go/nvrm/internal/testutil"
)

var ample = usage{CPU: time.Minute, Asleep: time.Minute, Bytes: 1 << 30}

func shell(t *testing.T, dir string, limits usage, script string) (result, error) {
	return newSandbox(1).run(t.Context(), job{args: []string{"/bin/sh", "-c", script}, env: []string{"PATH=/bin:/usr/bin"}, dir: dir, limits: limits})
}

func needLandlock(t *testing.T) {
	if _, err := shell(t, "", ample, "true"); errors.Is(err, errNoLandlock) {
		t.Skip(err)
	}
}

func TestEachWayToEnd(t *testing.T) {
	needLandlock(t)
	const loop = "while :; do :; done"
	for _, c := range []struct {
		script string
		limits usage
		want   ending
	}{
		{"true", ample, passed},
		{"exit 3", ample, failed},
		{loop, usage{time.Millisecond, ample.Asleep, ample.Bytes}, looped},
		// A child's time counts, and its parent's wait for it is no hang.
		{"(" + loop + ") & wait", usage{300 * time.Millisecond, 2 * watchInterval, ample.Bytes}, looped},
		{"sleep 600", usage{ample.CPU, time.Millisecond, ample.Bytes}, hung},
		{"sleep 600", usage{ample.CPU, ample.Asleep, 1}, overgrown},
	} {
		if r := testutil.Must(shell(t, "", c.limits, c.script)); r.ending != c.want {
			t.Errorf("%q %s, want that it %s", c.script, r.ending, c.want)
		}
	}
}

func TestNoChildOutlivesItsJob(t *testing.T) {
	needLandlock(t)
	child := strings.TrimSpace(testutil.Must(shell(t, "", ample, "sleep 600 & echo $!")).output)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if status, err := os.ReadFile("/proc/" + child + "/stat"); err != nil || strings.Contains(string(status), ") Z ") {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("the child lives: %s", status)
		}
	}
}

func TestAJobChangesOnlyItsOwnFiles(t *testing.T) {
	needLandlock(t)
	dir := t.TempDir()
	kept := filepath.Join(dir, "kept")
	testutil.Must(0, os.WriteFile(kept, []byte("text"), 0o644))
	for script, want := range map[string]ending{
		"cat kept >$TMPDIR/copy && rm $TMPDIR/copy >/dev/null": passed,

		"echo more >>kept": failed, ": >kept": failed, "rm -f kept": failed, "mv kept $TMPDIR": failed, "mkdir new": failed, ": >new": failed,
	} {
		if r := testutil.Must(shell(t, dir, ample, script)); r.ending != want {
			t.Errorf("%q %s: %s", script, r.ending, r.output)
		}
	}
	if text := testutil.Must(os.ReadFile(kept)); string(text) != "text" || len(testutil.Must(os.ReadDir(dir))) != 1 {
		t.Errorf("the directory has changed, and the file holds %q", text)
	}
}
