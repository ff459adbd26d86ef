//go:build unix

package gitstate

import (
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/overlay"
)

// A line of a reflog is "OLD NEW who when\tmessage\n". Dropping a stash rewrites
// the next line's OLD, so lines are known by the rest: their key.
func logKey(line string) string {
	key := line[strings.IndexByte(line, ' ')+1:]
	return strings.Replace(key, "\t\n", "\n", 1) // git gc gives a line without a message its tab
}

// readLog returns a reflog's lines, and how often each key is there.
func readLog(v overlay.Version) (lines []string, keys map[string]int, _ error) {
	data, err := v.Read()
	lines = slices.Collect(strings.Lines(string(data)))
	keys = map[string]int{}
	for _, line := range lines {
		keys[logKey(line)]++
	}
	return lines, keys, err
}

// lastLogged returns where a reflog leaves its ref.
func lastLogged(log overlay.Version) (object string) {
	if lines, _, _ := readLog(log); len(lines) > 0 {
		object, _, _ = strings.Cut(logKey(lines[len(lines)-1]), " ")
	}
	return object
}

// switchedFrom returns what the user first switched away from, in the lines of
// the real HEAD's log that e does not know.
func switchedFrom(real *refStore, e overlay.Entry) string {
	now, _, _ := real.file("logs/HEAD", e.Before) // reflog reports what can't be read
	mine, _, _ := readLog(now)
	_, inBase, _ := readLog(e.Before)
	_, inTheirs, _ := readLog(e.After)
	seen := map[string]int{} // a script can make the same switch twice in a second
	for _, line := range mine {
		key := logKey(line)
		seen[key]++
		_, move, ok := strings.Cut(line, "\tcheckout: moving from ")
		if ok && seen[key] > max(inBase[key], inTheirs[key]) {
			from, _, _ := strings.Cut(move, " ")
			return from
		}
	}
	return ""
}

// reflogs merges the logs of all refs but the stash and those that stay.
func (m *merger) reflogs(stay map[string]bool) error {
	for _, e := range m.logs {
		if name := strings.TrimPrefix(e.Path, m.dir+"/logs/"); name != stashRef && !stay[name] {
			if err := m.reflog(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// reflog adds the lines that the task added. Only the stash's loses any:
// elsewhere a missing line is git gc at work, not a decision.
func (m *merger) reflog(e overlay.Entry) error {
	if !e.After.Mode.IsRegular() && !e.Before.Mode.IsRegular() {
		return nil
	}
	now, _, err := m.real(e.Path, e.Before)
	if err != nil {
		return err
	}
	mine, inMine, myErr := readLog(now)
	theirs, inTheirs, theirErr := readLog(e.After)
	if err := errors.Join(myErr, theirErr); err != nil {
		return err
	}
	_, inBase, _ := readLog(e.Before) // without it, lines are only added
	merged := m.mergeLogLines(e.Path, mine, theirs, logKeys{base: inBase, mine: inMine, theirs: inTheirs})
	switch {
	case slices.Equal(merged, mine):
		return nil
	case len(merged) == 0:
		return m.unlink(e.Path)
	case e.Path == m.dir+"/logs/"+stashRef:
		rechain(merged)
	}
	return m.writeData(e.Path, []byte(strings.Join(merged, "")))
}

// logKeys says how often each version of a log has each key.
type logKeys struct{ base, mine, theirs map[string]int }

// mergeLogLines returns the user's lines of the log at path, with the task's changes to them.
func (m *merger) mergeLogLines(path string, mine, theirs []string, in logKeys) []string {
	isStash := path == m.dir+"/logs/"+stashRef
	// New lines go last, but those that an undo brings back go where they were.
	// And the user's own new stashes stay on top, where git stash pop expects them.
	var added, merged []string
	ahead := map[string][]string{}
	for _, line := range theirs {
		if key := logKey(line); in.mine[key] > 0 {
			ahead[key] = append(ahead[key], added...)
			added = nil
		} else if in.base[key] == 0 && m.mayLog(path, line) {
			added = append(added, line)
		}
	}
	for _, line := range mine {
		key := logKey(line)
		if isStash && in.base[key] == 0 && in.theirs[key] == 0 {
			merged = append(merged, added...)
			added = nil
		}
		merged = append(merged, ahead[key]...)
		delete(ahead, key)
		dropped := in.base[key] > 0 && in.theirs[key] == 0
		mayLoseLines := m.Options.Undo || isStash
		if !dropped || !mayLoseLines {
			merged = append(merged, line)
		}
	}
	return append(merged, added...)
}

// loggedObjects returns the two objects that a line of a log names.
func loggedObjects(line string) []string {
	words := strings.SplitN(line, " ", 3)
	return words[:min(len(words), 2)]
}

// mayLog reports whether the objects of a new line are there. A line about commits
// that were pruned is only left out, as git gc would have done, but a stash is work.
func (m *merger) mayLog(path, line string) bool {
	if path != m.dir+"/logs/"+stashRef {
		return m.require(loggedObjects(line)...)
	}
	if !m.require(loggedObjects(line)[1:]...) {
		m.refuse(path, objectsGone)
		return false
	}
	return true
}

// rechain makes each line's OLD the NEW of the line before. Git finds stash@{1}
// by the OLD of stash@{0}, so a gap would have it apply or drop the wrong stash.
func rechain(lines []string) {
	previous := ""
	for i, line := range lines {
		object, _, _ := strings.Cut(logKey(line), " ")
		if i == 0 {
			previous = strings.Repeat("0", len(object))
		}
		lines[i] = previous + " " + logKey(line)
		previous = object
	}
}
