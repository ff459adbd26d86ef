package gitmerge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// logLine is one move of a ref, as its reflog has it.
type logLine struct{ from, to, message string }

func parseLogLine(line string) logLine {
	from, rest, _ := strings.Cut(line, " ")
	to, _, _ := strings.Cut(rest, " ")
	_, message, _ := strings.Cut(line, "\t")
	return logLine{from, to, message}
}

// addedLines returns the lines that the workspace adds to the reflog at a path.
func (j *job) addedLines(path string) (lines []logLine) {
	log := cmp.Or(overlay.Find(j.entries, path), &overlay.Entry{})
	for _, line := range gitstate.LinesAdded(contentOf(log.Before), contentOf(log.After)) {
		if move := parseLogLine(line); gitstate.IsObjectName(move.to) {
			lines = append(lines, move)
		}
	}
	return lines
}

func (l logLine) isSwitch() bool { return strings.HasPrefix(l.message, "checkout: ") }

// makesCommit reports whether a line of HEAD's log, such as "rebase (pick): Fix it", is that of a new commit.
func (l logLine) makesCommit() bool {
	action, subject, _ := strings.Cut(l.message, ": ")
	command, _, _ := strings.Cut(action, " ")
	_, step, _ := strings.Cut(action, " (")
	return slices.Contains([]string{"commit", "cherry-pick", "revert", "am"}, command) ||
		slices.Contains([]string{"pick)", "reword)", "edit)", "squash)", "fixup)", "continue)", "merge)"}, step) ||
		strings.HasPrefix(subject, "Merge made by ")
}
