package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

const (
	reasonPrefix        = "//nvrm:defensive "
	maxDefensivePercent = 2
)

// A tally counts goals by their kind.
type tally struct {
	all, covered [kinds]int
	defensive    int
}

const rowFormat = "%-28s %-14s %-12s %-20s %v\n"

func (t *tally) row(name string) string {
	share := func(k kind) string { return fmt.Sprintf("%d of %d", t.covered[k], t.all[k]) }
	return fmt.Sprintf(rowFormat, name, share(conditionKind), share(caseKind), share(entryKind), t.defensive)
}

// A reason excuses the goals on one line.
type reason struct {
	place, text string
	hasGoal     bool
}

// reasons returns the unit's reasons in the order of the source, and by the line that each is for.
func (u *unit) reasons(files *regexp.Regexp) ([]*reason, map[string]*reason, error) {
	var list []*reason
	byPlace := map[string]*reason{}
	for _, file := range u.Syntax {
		if !files.MatchString(u.relative(file.Pos())) {
			continue
		}
		source, err := os.ReadFile(u.Fset.File(file.Pos()).Name())
		if err != nil {
			return nil, nil, err
		}
		for _, group := range file.Comments {
			for _, comment := range group.List {
				text, ok := strings.CutPrefix(comment.Text, reasonPrefix)
				if !ok {
					continue
				}
				at := u.Fset.Position(comment.Pos())
				if before := source[at.Offset-at.Column+1 : at.Offset]; strings.TrimSpace(string(before)) == "" {
					at.Line++
				}
				r := &reason{place: fmt.Sprintf("%s:%d", u.relative(file.Pos()), at.Line), text: text}
				list, byPlace[r.place] = append(list, r), r
			}
		}
	}
	return list, byPlace, nil
}

// report prints the figures, the defensive conditions and the gaps of the files that match.
func (p project) report(resultsPath string, files *regexp.Regexp, out io.Writer) error {
	covered, err := readResults(resultsPath)
	if err != nil {
		return err
	}
	s, err := p.load()
	if err != nil {
		return err
	}
	var total tally
	var excused, problems []string
	table := fmt.Sprintf(rowFormat, "Masking MC/DC", "Conditions", "Cases", "Functions and loops", "Defensive")
	for _, u := range s.instrument() {
		reasons, reasonAt, err := u.reasons(files)
		if err != nil {
			return err
		}
		var own tally
		for _, g := range u.goals {
			if !files.MatchString(g.file) {
				continue
			}
			var missing []string
			for _, o := range g.outcomes {
				if !covered[u.key(g, o)] {
					missing = append(missing, o.name)
				}
			}
			place := fmt.Sprintf("%s:%d", g.file, g.line)
			r := reasonAt[place]
			if r != nil {
				r.hasGoal = true
			}
			for _, t := range []*tally{&own, &total} {
				t.all[g.kind]++
				if missing == nil {
					t.covered[g.kind]++
				} else if r != nil {
					t.defensive++
				}
			}
			gap := fmt.Sprintf("%s: %s: never %s", place, g.name, strings.Join(missing, " or "))
			if missing != nil && r != nil {
				excused = append(excused, gap+"\n\t"+r.text)
			} else if missing != nil {
				problems = append(problems, gap)
			}
		}
		for _, r := range reasons {
			if !r.hasGoal {
				problems = append(problems, r.place+": the reason is for a line with nothing to cover")
			}
		}
		if own != (tally{}) {
			table += own.row(strings.TrimPrefix(u.PkgPath, u.Module.Path+"/"))
		}
	}
	table += total.row("all")
	if conditions := total.all[conditionKind]; 100*total.defensive > maxDefensivePercent*conditions {
		problems = append(problems, fmt.Sprintf("%d gaps are defensive, which is over %d%% of %d conditions",
			total.defensive, maxDefensivePercent, conditions))
	}
	if _, err := io.WriteString(out, table+section("Defensive, with their reasons", excused)+section("To be mended", problems)); err != nil {
		return err
	}
	if len(problems) > 0 {
		return fmt.Errorf("the figure does not hold in %d places; give each gap a test or a reason, or delete it", len(problems))
	}
	return nil
}

func section(title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return fmt.Sprintf("\n%s:\n%s\n", title, strings.Join(items, "\n"))
}
