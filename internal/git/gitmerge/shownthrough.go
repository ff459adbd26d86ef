package gitmerge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// Git's state is frozen under a task, but the real working files are not. A change of the user's can show through to
// the task before ws has heard of the change, and the task can stage it. If the change is a plain save, no harm is
// done. If it comes from the user's checkout of another branch, the task's commit would revert the user's commits.

// checkShownThrough returns the user's saves that showed through and that the step has staged. If what showed through
// may come from a checkout instead, it returns nothing, and makes the move of the task's branch a conflict.
func (s Step) checkShownThrough(r gitrepo.Repo, h *history, changes []overlay.Entry) (saves []overlay.Entry) {
	staged := cmp.Or(overlay.Find(changes, r.Dir+"/index"), &overlay.Entry{})
	before, _ := IndexOf(staged.Before) // an index that can't be read is a conflict itself
	after, _ := IndexOf(staged.After)
	hasShownThrough := false
	for _, name := range index.Differences(before, after) {
		path, entries := r.Top+"/"+name, after.Lookup(name)
		if !s.HasChanged(path) {
			continue
		}
		if own := overlay.Find(changes, path); own != nil {
			hasShownThrough = hasShownThrough || mayBuildOnSave(*own) ||
				!own.Before.Unknown && !own.Before.Same(s.Found(path))
		} else if !stages(entries, s.Found(path)) {
			hasShownThrough = true
			if isFromWorkingFile(path, entries) {
				saves = append(saves, overlay.Entry{Path: path, After: stagedVersion(h, path, entries)})
			}
		}
	}
	head := overlay.Find(changes, r.Dir+"/HEAD")
	if !hasShownThrough || !s.mayHaveCheckedOut(r, HEADOf(s.groundHEAD(r, head))) {
		overlay.Sort(saves)
		return saves
	}
	if head != nil {
		move := overlay.Find(changes, r.Common+"/"+HEADOf(head.After).Branch)
		// A branch that has only gone back has no commit that could hold such files.
		if move != nil && !h.Contains(ValueOf(move.Before), ValueOf(move.After)) {
			forgetBase(move)
		}
	}
	return nil
}

// isFromWorkingFile reports whether the index entries of a path say what the task's working file held. They don't after
// a command that changes only the index, such as git reset or git rm --cached.
func isFromWorkingFile(path string, staged []index.Entry) bool {
	if len(staged) == 0 {
		return !fsx.Probe(path).Exists()
	}
	return staged[0].HasStat()
}

// stagedVersion returns the working file that a task has staged as the given index entries.
func stagedVersion(h *history, path string, staged []index.Entry) overlay.Version {
	if len(staged) == 0 {
		return overlay.Version{}
	}
	real, _, _ := overlay.Real(path, overlay.Version{}) // then it is not what was staged
	blob, err := h.blob(staged[0])
	if err != nil || real.Mode.IsLink() {
		return real
	}
	return blob.WithModeOf(real)
}

// mayHaveCheckedOut reports whether the user may have had another branch than began's, or other commits, checked out at
// any time since the state was frozen, even if the user has switched back.
func (s Step) mayHaveCheckedOut(r gitrepo.Repo, began gitstate.HEAD) bool {
	common, worktree := gitdir.CommonOf(r.Dir)
	head, log := worktree+"HEAD", worktree+"logs/HEAD"
	frozen, frozenErr := gitdir.Open(s.Frozen(), common).Read(head, log)
	real, realErr := gitdir.Open(gitdir.NewDisk(), common).Read(head, log)
	isElsewhere := gitstate.ParseHEAD(frozen[head]).Branch != began.Branch ||
		gitstate.ParseHEAD(real[head]).Branch != began.Branch
	return cmp.Or(frozenErr, realErr) != nil || isElsewhere || gitdir.IsReal(r.Dir+"/index.lock") ||
		slices.ContainsFunc(gitstate.LinesAdded(frozen[log], real[log]), mayChangeFiles)
}

// mayChangeFiles reports whether a line of HEAD's log is from a command that can write working files.
func mayChangeFiles(line string) bool { return !strings.Contains(line, "\tcommit") }

// HasCheckedOut reports whether git rewrote working files during a step, as in a switch, a rebase or a stash.
func HasCheckedOut(r gitrepo.Repo, step []overlay.Entry) bool {
	log := cmp.Or(overlay.Find(step, r.Dir+"/logs/HEAD"), &overlay.Entry{})
	lines := gitstate.LinesAdded(contentOf(log.Before), contentOf(log.After))
	// A switch to another name for the same commit, as with git switch -c, writes no file.
	writesFiles := func(line string) bool {
		move := parseLogLine(line)
		return mayChangeFiles(line) && !(move.isSwitch() && move.from == move.to)
	}
	hasMoved := MovedHEAD(r, step) != nil && (len(lines) == 0 || slices.ContainsFunc(lines, writesFiles))
	return hasMoved || changed(step, r.Common+"/logs/refs/stash") != nil
}

// mayBuildOnSave reports whether the task wrote a file after the user had changed the real file from the entry's base.
func mayBuildOnSave(own overlay.Entry) bool {
	real, st, err := overlay.Real(own.Path, own.Before)
	if err != nil || !real.Mode.IsRegular() || !own.After.Mode.IsRegular() {
		return false
	}
	return !real.SameContent(own.Before) && st.Ctime <= own.After.Mtime
}

// stages reports whether the index entries of one path are known to hold the content v.
func stages(staged []index.Entry, v overlay.Version) bool {
	if v.Unknown || len(staged) == 0 {
		return !v.Unknown && !v.Mode.Exists()
	}
	object, err := gitrepo.NamingFor(staged[0].Object).Blob(v)
	return err == nil && object == staged[0].Hex()
}
