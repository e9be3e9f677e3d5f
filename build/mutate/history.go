package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// A killer names a test and where it ran.
type killer struct{ build, target, dir, test string }

func (k killer) String() string {
	return fmt.Sprintf("%s.%s (%s)", k.dir, k.test, strings.TrimSpace(k.build+" "+k.target))
}

// history is what earlier runs found, in any checkout. It is only a hint: a killer
// must kill again. Its file has a line for each change, with the mutant's key and
// then any killer. Lines are only appended, so several runs can share it.
type history struct {
	path    string
	killers map[string][]killer // by key, the latest first
	dead    map[string]bool     // whether the latest run killed it
}

func readHistory(path string) (*history, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	h := &history{path: path, killers: map[string][]killer{}, dead: map[string]bool{}}
	for line := range strings.Lines(string(text)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		key := fields[0]
		if h.dead[key] = len(fields) == 5; h.dead[key] {
			k := killer{fields[1], fields[2], fields[3], fields[4]}
			h.killers[key] = append([]killer{k}, slices.DeleteFunc(h.killers[key], func(old killer) bool { return old == k })...)
		}
	}
	return h, nil
}

func (h *history) noteKill(key string, k killer) error {
	if h.dead[key] && h.killers[key][0] == k {
		return nil
	}
	return h.appendLine(key, k.build, k.target, k.dir, k.test)
}

func (h *history) noteSurvival(key string) error {
	if !h.dead[key] {
		return nil
	}
	return h.appendLine(key)
}

func (h *history) appendLine(fields ...string) error {
	file, err := os.OpenFile(h.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(strings.Join(fields, "\t") + "\n")
	return errors.Join(err, file.Close())
}
