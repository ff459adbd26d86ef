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
func logKey(line string) string { return line[strings.IndexByte(line, ' ')+1:] }

// readLog returns a reflog's lines, and how often each key is there.
func readLog(v overlay.Version) (lines []string, keys map[string]int, _ error) {
	data, err := v.Read()
	lines, keys = slices.Collect(strings.Lines(string(data))), map[string]int{}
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
func switchedFrom(e overlay.Entry) string {
	now, _, _ := overlay.Real(e.Path, e.Before) // reflog reports what can't be read
	mine, _, _ := readLog(now)
	_, inBase, _ := readLog(e.Before)
	_, inTheirs, _ := readLog(e.After)
	seen := map[string]int{} // a script can make the same switch twice in a second
	for _, line := range mine {
		key := logKey(line)
		seen[key]++
		if _, move, ok := strings.Cut(line, "\tcheckout: moving from "); ok && seen[key] > max(inBase[key], inTheirs[key]) {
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
	now, _, err := overlay.Real(e.Path, e.Before)
	if err != nil {
		return err
	}
	mine, inMine, err1 := readLog(now)
	theirs, inTheirs, err2 := readLog(e.After)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	_, inBase, _ := readLog(e.Before) // without it, lines are only added
	isStash := e.Path == m.dir+"/logs/"+stashRef
	// New lines go last, but those that an undo brings back go where they were.
	// And the user's own new stashes stay on top, where git stash pop expects them.
	var added, merged []string
	ahead := map[string][]string{}
	for _, line := range theirs {
		if key := logKey(line); inMine[key] > 0 {
			ahead[key], added = append(ahead[key], added...), nil
		} else if inBase[key] == 0 && m.mayLog(e.Path, line) {
			added = append(added, line)
		}
	}
	for _, line := range mine {
		key := logKey(line)
		if isStash && inBase[key] == 0 && inTheirs[key] == 0 {
			merged, added = append(merged, added...), nil
		}
		merged = append(merged, ahead[key]...)
		delete(ahead, key)
		if dropped := inBase[key] > 0 && inTheirs[key] == 0; !dropped || !m.Options.Undo && !isStash {
			merged = append(merged, line)
		}
	}
	switch merged = append(merged, added...); {
	case slices.Equal(merged, mine):
		return nil
	case len(merged) == 0:
		return m.unlink(e.Path)
	case isStash:
		rechain(merged)
	}
	return m.writeData(e.Path, []byte(strings.Join(merged, "")))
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
		lines[i], previous = previous+" "+logKey(line), object
	}
}
