package gitstate

import (
	"cmp"
	"fmt"

	"github.com/ws/ws/internal/format/diff"
)

// Override is a ref or HEAD that the user moved, and that --prefer workspace moves elsewhere. The user's commits may
// then be on no branch, so ws must tell the user how to find them.
type Override struct {
	Move
	Base string // the ref's value before the user's move
	Log  string // the log that still leads to the user's commits
}

// noteMove adds a move to the result, and an Override if the move overrules the user's own. base is where the task
// found the ref.
func (m *merger) noteMove(move Move, base string) {
	m.Moves = append(m.Moves, move)
	if m.Prefer(move.Name) != diff.Theirs || !IsObjectName(move.Old) || move.Old == base {
		return
	}
	o := Override{Move: move, Base: base, Log: logOf(move.Name)}
	if move.New == "" {
		o.Log = "logs/HEAD" // a deleted ref loses its own log
	}
	m.Overrides = append(m.Overrides, o)
}

// logOverrides writes each overridden value into a reflog, so that git gc keeps the user's commits and NAME@{1} finds
// them. Git's own lines are not enough: they may have expired, and a tag has no log.
func (m *merger) logOverrides() {
	for _, o := range m.Overrides {
		// Git drops a line that names anything but a commit.
		users := m.Objects.CommitOf(o.Old)
		last := cmp.Or(LastLogged(m.State[o.Log]), users)
		final := last
		if IsObjectName(o.New) {
			final = m.Objects.CommitOf(o.New)
		}
		_, name := CutWorktree(o.Name)
		m.State[o.Log] += m.logLine(last, users, "your "+name+", before --prefer workspace")
		m.State[o.Log] += m.logLine(users, final, "--prefer workspace")
	}
}

func (m *merger) logLine(from, to, message string) string {
	return fmt.Sprintf("%s %s ws <ws@localhost> %d +0000\tws: %s\n", from, to, m.Now.Unix(), message)
}
