package gitmerge

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// A workspace follows the project until a task commits, switches, stashes or leaves a merge or rebase half done. It
// then stands still, as a linked worktree does: it sees the user's refs, and keeps its own files, HEAD, index and
// stash. The step that makes it stand still gets an entry for each of those parts, even for a part that the step left
// alone.

// Ground reads a file of a still workspace's ground. If isKept is false, the file is as the ground's commit has it.
type Ground func(path string) (_ overlay.Version, isKept bool, _ error)

// WhyStill says what a task has done to make its workspace stand still, as in "committed".
// It returns "" for a workspace that follows the project.
func WhyStill(r gitrepo.Repo, entries []overlay.Entry) string {
	if r.Top == "" {
		return ""
	}
	operation := Operation(r, entries)
	switch head := MovedHEAD(r, entries); {
	case operation != "":
		return "begun a " + operation
	case head != nil && HEADOf(head.Before).Branch != HEADOf(head.After).Branch:
		return "switched"
	case head != nil:
		return "committed"
	case changedPart(entries, r.Common+"/refs/stash") != nil, changedPart(entries, r.Common+"/logs/refs/stash") != nil:
		return "changed the stash"
	}
	return ""
}

// Operation names the merge, rebase or the like that a task has left half done; "" if there is none.
func Operation(r gitrepo.Repo, entries []overlay.Entry) string {
	return gitstate.Operation(func(name string) bool {
		e := changedPart(entries, r.Dir+"/"+name)
		return e != nil && e.After.Mode.Exists()
	})
}

func changedPart(entries []overlay.Entry, path string) *overlay.Entry {
	if e := changed(entries, path); e != nil && e.IsGitPart() {
		return e
	}
	return nil
}

// BeginsStanding reports whether a step may be the one from which its workspace stands still.
func BeginsStanding(step []overlay.Entry) bool {
	return slices.ContainsFunc(step, func(e overlay.Entry) bool {
		return e.IsGitPart() && e.Flags&overlay.Rebased != 0 && fsx.Base(e.Path) == "HEAD"
	})
}

// MayStand reports whether a change to a path can make a workspace stand still, or make it follow the project again.
func MayStand(r gitrepo.Repo, path string) bool {
	isNote := gitstate.KindOf(fsx.Base(path)) == gitstate.NotePart
	return r.KindAt(path) == gitdir.State && fsx.Base(path) != "index" && !isNote
}

// keptParts returns the parts that a still workspace keeps and that the step has no entry for, as entries that change
// nothing.
func (s Step) keptParts(r gitrepo.Repo, changes []overlay.Entry) (parts []overlay.Entry) {
	add := func(dir, own string) {
		common, worktree := gitdir.CommonOf(dir)
		part, err := gitdir.Open(gitdir.Lookup(s.Found), common).Part(worktree + own)
		e := overlay.Entry{Path: dir + "/" + own, Before: part, After: part, Flags: overlay.GitPart}
		if err == nil && !part.Unknown && overlay.Find(changes, e.Path) == nil {
			parts = append(parts, e)
		}
	}
	add(r.Common, "refs/stash")
	add(r.Common, "logs/refs/stash")
	for _, e := range s.Frozen() {
		if fsx.Base(e.Path) != "HEAD" || !e.After.Mode.Exists() {
			continue
		}
		// A directory that only holds a repository's refs has a HEAD too.
		if own := checkoutOf(r, e.Path); own.Top != "" && own.Dir == fsx.Parent(e.Path) {
			add(own.Dir, "HEAD")
			add(own.Dir, "index")
		}
	}
	overlay.Sort(parts)
	return parts
}

// isKeptPart reports whether a part of the merger's repository is one that a still workspace keeps.
func (m *merger) isKeptPart(name string) bool {
	worktree, own := gitstate.CutWorktree(name)
	if !m.isStill {
		return false
	}
	if strings.TrimPrefix(name, "logs/") == "refs/stash" {
		return m.path == m.repo.Common
	}
	isOfWorktree := slices.Contains([]string{"HEAD", "index", "logs/HEAD"}, own) ||
		gitstate.KindOf(name) == gitstate.NotePart || gitstate.IsOfOperation(name)
	return isOfWorktree && checkoutOf(m.repo, m.pathOf(worktree+"HEAD")).Top != ""
}

// restoreKeptParts is for the view of a still workspace. It puts the parts that the workspace keeps back into a merge's
// result, along with the branch that each kept HEAD names. It returns the parts that need no new entry.
func (m *merger) restoreKeptParts(merged gitstate.Merged) (kept map[string]bool, _ error) {
	common, worktree := gitdir.CommonOf(m.repo.Dir)
	kept = map[string]bool{worktree + "HEAD": common == m.path} // the step that moves it gives it its base
	for name, e := range m.stored() {
		if !m.isKeptPart(name) {
			continue
		}
		kept[name] = true
		delete(merged.State, name)
		if err := gitdir.Add(merged.State, name, e.After); err != nil {
			return nil, err
		}
		at := gitstate.ParseHEAD(merged.State[name])
		if gitstate.KindOf(name) != gitstate.HEADPart || at.Branch == "" {
			continue
		}
		branch := merged.State.Resolve(at.Branch)
		if merged.State.Value(branch) != at.Commit {
			kept[branch] = m.base[branch] != m.task[branch] || at.Commit == ""
			merged.State.SetValue(branch, at.Commit)
			merged.Base.SetValue(branch, at.Commit)
		}
	}
	return kept, nil
}
