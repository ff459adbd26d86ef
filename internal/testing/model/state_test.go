package model

import (
	"maps"
	"slices"
)

// layer is what one step changed.
type layer struct {
	changes delta
	rebased bool // by a sync, so that its changes start from the user's files
}

// space is the model of one workspace.
type space struct {
	layers []*layer
	steps  [][]*layer // the layers after each step
	// hasParted means that both sides have moved HEAD at some time. The bases of its files then depend on commits.
	hasParted bool
	// contended lists the paths that both sides have written, although no change may show that: in a race on the real
	// files, or by giving a directory the same mode. A conflict there is fair.
	contended []string
	// stoodAt is where the user had HEAD when it came to stand still.
	stoodAt node
	// stashes are those that the user had then.
	stashes []string
	// left is the files that a task last saw, if it stands still and no command has changed it since.
	left tree
}

func (s space) with(l *layer) space {
	if len(l.changes) > 0 {
		s.layers = append(slices.Clip(s.layers), l)
	}
	return s
}

// pending returns the combined effect of the layers.
func (s space) pending() delta {
	all := delta{}
	for _, l := range s.layers {
		for path, c := range l.changes {
			if earlier, found := all[path]; found && !l.rebased {
				c.from, c.raced = earlier.from, c.raced || earlier.raced
				c.unsaved = earlier.unsaved
				c.remade = c.remade || earlier.remade
				c.uncertain = c.uncertain || earlier.uncertain
			}
			c.loose = c.loose || all[path].loose
			all[path] = c
		}
		// A path that is as it began follows the project again.
		maps.DeleteFunc(all, func(_ string, c change) bool { return c.from == c.to && !c.loose })
	}
	return all
}

// rebasedTo returns the last version of a path, and whether any layer has given it a new base.
func (s space) rebasedTo(path string) (last node, rebased bool) {
	for _, l := range s.layers {
		if c, found := l.changes[path]; found {
			last = c.to
			rebased = rebased || l.rebased
		}
	}
	return last, rebased
}

// only returns the workspace with nothing but rest pending.
func (s space) only(rest delta) space {
	s.layers = nil
	return s.with(&layer{changes: rest})
}

// operation is something that can be undone.
type operation struct {
	kind, workspace string
	was, became     space
	before, after   tree // the project around an apply
}

// selects reports whether a command that was given path takes in a change.
func selects(path, changed string) bool {
	return path == "" || within(changed, path) || path == ".git" && isFact(changed)
}

// splitForApply returns what applying a path takes, which includes the directories that lead to it.
func splitForApply(pending delta, path string) (taken, rest delta) {
	taken, rest = delta{}, delta{}
	for changed, c := range pending {
		leads := (changed == "." || within(path, changed)) && c.to.kind == "d"
		if selects(path, changed) || leads {
			taken[changed] = c
		} else {
			rest[changed] = c
		}
	}
	return taken, rest
}

// restAfterDiscard also drops the deletion of a directory that now stays, and a new one that is left empty.
func restAfterDiscard(pending delta, path string) delta {
	rest := maps.Clone(pending)
	maps.DeleteFunc(rest, func(changed string, _ change) bool { return selects(path, changed) })
	for _, above := range slices.Backward(slices.Sorted(maps.Keys(rest))) {
		if !within(path, above) {
			continue
		}
		c := rest[above]
		delete(rest, above)
		holdsMore := slices.ContainsFunc(slices.Collect(maps.Keys(rest)), func(other string) bool {
			return within(other, above)
		})
		if c.to != (node{}) && (c.from != node{} || holdsMore) {
			rest[above] = c
		}
	}
	return rest
}
