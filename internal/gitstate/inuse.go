//go:build unix

package gitstate

import (
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// linkedWorktrees returns the git directories of a repository's other working trees.
func linkedWorktrees(dir string) (dirs []string) {
	names, _ := fsx.Disk.ReadDir(dir + "/worktrees") // usually there are none
	for _, name := range names {
		dirs = append(dirs, dir+"/worktrees/"+name)
	}
	return dirs
}

func branchOf(head string) string { return strings.TrimPrefix(head, "ref: ") }

var rebaseDirs = []string{"rebase-merge", "rebase-apply"}

// branchesInUse says, by name, why moving a branch would put it out of step with a working tree.
func (m *merger) branchesInUse() map[string]string {
	why := map[string]string{}
	for _, dir := range append(linkedWorktrees(m.dir), m.dir) {
		m.noteCheckedOut(dir, why)
		for _, rebase := range rebaseDirs {
			name := dir + "/" + rebase + "/head-name"
			if e := overlay.Find(m.all, name); e == nil || e.Unchanged() {
				why[readLine(name)] = "you are rebasing it; finish or abort that first"
			}
		}
	}
	return why
}

// noteCheckedOut judges one working tree. HEAD's log tells what each side did in it.
func (m *merger) noteCheckedOut(dir string, why map[string]string) {
	current := branchOf(m.stores.at(dir).head())
	head := overlay.Find(m.all, dir+"/HEAD")
	if head != nil && !head.Unchanged() {
		return
	}
	if head != nil && branchOf(value(head.After)) != current {
		why[current] = "you have checked it out since"
	}
	left := func(branch string) {
		why[branch] = "you have switched away from it, or not yet to it, so its commits and their files would part; " +
			"git switch to it first"
		why[current] = "you have checked it out since"
	}
	if l := m.line; l != nil && dir == m.repo.Dir && l.began.Branch != "" {
		if l.began.Branch != current {
			left(l.began.Branch)
		}
		return
	}
	if !m.stores.at(dir).has("logs/HEAD") || !fsx.Probe(dir+"/index").Exists() {
		return
	}
	log := overlay.Find(m.all, dir+"/logs/HEAD")
	if log == nil || log.Unchanged() {
		why[current] = "you have it checked out, and the task did not"
		return
	}
	if from := switchedFrom(m.stores.at(dir), *log); from != "" && "refs/heads/"+from != current {
		left("refs/heads/" + from)
	}
}

// heldElsewhere reports whether another working tree has a branch checked out, and keeps it.
func (m *merger) heldElsewhere(branch string) bool {
	return slices.ContainsFunc(append(linkedWorktrees(m.store), m.store), func(dir string) bool {
		staysOnIt := changed(m.all, dir+"/HEAD") == nil && branchOf(m.stores.at(dir).head()) == branch
		return dir != m.dir && staysOnIt && fsx.Probe(dir+"/index").Exists()
	})
}

// checkRebase refuses a half-done rebase of a branch that has moved since it began:
// finishing it would fail, and aborting it would reset the branch.
func (m *merger) checkRebase() error {
	for _, rebase := range rebaseDirs {
		dir := m.dir + "/" + rebase
		name := overlay.Find(m.all, dir+"/head-name")
		start := overlay.Find(m.all, dir+"/orig-head")
		if name == nil || start == nil || start.Unchanged() || !validRef(value(name.After)) {
			continue
		}
		branch := value(name.After)
		target, _, err := m.plannedRef(branch, nil)
		if err != nil {
			return err
		}
		if target == value(start.After) {
			continue
		}
		m.refuse(dir, "it is a rebase of "+branch+", which you have moved since")
		if m.Prefer(dir) == diff.Mine {
			maps.DeleteFunc(m.out, func(path string, _ overlay.Entry) bool { return fsx.Within(path, dir) })
		}
	}
	return nil
}
