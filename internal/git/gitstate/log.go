package gitstate

import (
	"slices"
	"strings"
)

// keyOf returns what identifies a line of a reflog. A line is "OLD NEW who when\tmessage\n", where OLD and NEW are the
// ref's values before and after a move. The key leaves OLD out, because dropping a stash rewrites the next line's OLD.
func keyOf(line string) string {
	key := line[strings.IndexByte(line, ' ')+1:]
	return strings.Replace(key, "\t\n", "\n", 1) // git gc gives a line without a message its tab
}

// loggedTarget returns a line's NEW.
func loggedTarget(line string) string {
	object, _, _ := strings.Cut(keyOf(line), " ")
	return object
}

// LoggedObjects returns a reflog line's OLD and NEW object names; fewer if the line is cut short.
func LoggedObjects(line string) []string {
	words := strings.SplitN(line, " ", 3)
	return words[:min(len(words), 2)]
}

// LastLogged returns where a log leaves its ref; "" if it has no lines.
func LastLogged(log string) string {
	log = strings.TrimSuffix(log, "\n")
	return loggedTarget(log[strings.LastIndexByte(log, '\n')+1:])
}

// countKeys returns how often each key is in a log.
func countKeys(log string) map[string]int {
	counts := map[string]int{}
	for line := range strings.Lines(log) {
		counts[keyOf(line)]++
	}
	return counts
}

// LinesAdded returns the lines that a later version of a log has and an earlier one lacks.
func LinesAdded(earlier, later string) (added []string) {
	shared := sharedLines(earlier, later)
	left := countKeys(earlier[shared:])
	for line := range strings.Lines(later[shared:]) {
		if left[keyOf(line)] > 0 {
			left[keyOf(line)]--
		} else {
			added = append(added, line)
		}
	}
	return added
}

// sharedLines returns the length in bytes of the whole lines that some logs all start with. A log mostly just grows, so
// skipping the shared lines makes the cost of a merge depend on the new lines alone.
func sharedLines(first string, others ...string) int {
	for _, other := range others {
		if strings.HasPrefix(other, first) {
			continue
		}
		end := 0
		for end < min(len(first), len(other)) && first[end] == other[end] {
			end++
		}
		first = first[:end]
	}
	return strings.LastIndexByte(first, '\n') + 1
}

// mergeLog adds to the user's log the lines that the task added. A line that the task removed stays, because git gc
// expires lines without anybody deciding so. Removals count only in the stash's log, where a removal is a dropped
// stash, and in an undo.
func (m *merger) mergeLog(name string) {
	base, task, real := m.base[name], m.task[name], m.real[name]
	shared := 0
	if name != stashLog {
		shared = sharedLines(base, task, real)
	}
	lines := m.mergeLines(name, base[shared:], task[shared:], real[shared:])
	if slices.Equal(lines, slices.Collect(strings.Lines(real[shared:]))) {
		return
	}
	if name == stashLog {
		rechain(lines)
	}
	m.State[name] = real[:shared] + strings.Join(lines, "")
	if m.State[name] == "" {
		delete(m.State, name)
	}
}

// mergeLines returns the user's lines of a log, with the task's changes made.
func (m *merger) mergeLines(name, base, task, real string) (merged []string) {
	inBase, inTask, inReal := countKeys(base), countKeys(task), countKeys(real)
	// New lines go last. Lines that an undo brings back go where they were: ahead of the next line that both sides
	// have.
	var added []string
	ahead := map[string][]string{}
	for line := range strings.Lines(task) {
		if key := keyOf(line); inReal[key] > 0 {
			ahead[key] = append(ahead[key], added...)
			added = nil
		} else if inBase[key] == 0 && m.mayLog(name, line) {
			added = append(added, line)
		}
	}
	mayLoseLines := m.Undo || name == stashLog
	for line := range strings.Lines(real) {
		key := keyOf(line)
		if name == stashLog && inBase[key] == 0 && inTask[key] == 0 {
			merged = append(merged, added...) // the user's new stashes stay on top, where git stash pop expects them
			added = nil
		}
		merged = append(merged, ahead[key]...)
		delete(ahead, key)
		if isDropped := inBase[key] > 0 && inTask[key] == 0; !isDropped || !mayLoseLines {
			merged = append(merged, line)
		}
	}
	return append(merged, added...)
}

// mayLog reports whether a line that the task added may go into the merged log. A line about pruned commits is silently
// left out, as git gc would have done. A stash with pruned commits is lost work, and so a conflict.
func (m *merger) mayLog(name, line string) bool {
	if name != stashLog {
		return m.Objects.AreWhole(LoggedObjects(line)...)
	}
	return m.Objects.AreWhole(loggedTarget(line)) || m.refuse(name, ObjectsGone)
}
