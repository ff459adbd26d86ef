//go:build unix

package gitmerge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitview"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// Git's state is frozen, but on an overlay the working files are not. If the user switches branch, its files can
// show through before ws has passed the switch on, and git commit -a would then commit them to the old branch.

// doubtMixedCommit makes a conflict of the task's commit on a branch, if it may hold such files.
func (s Step) doubtMixedCommit(r gitrepo.Repo, changes []overlay.Entry, branch string) {
	move := overlay.Find(changes, r.Common+"/"+branch)
	if move != nil && s.hasStagedGlimpse(r, changes) && s.hasUserSwitched(r) {
		doubt(move)
	}
}

// hasStagedGlimpse reports whether the task may have staged a change of the user's that had not been passed on.
func (s Step) hasStagedGlimpse(r gitrepo.Repo, changes []overlay.Entry) bool {
	staged := cmp.Or(overlay.Find(changes, r.Dir+"/index"), &overlay.Entry{})
	before, _ := IndexOf(staged.Before) // an index that can't be read is a conflict itself
	after, _ := IndexOf(staged.After)
	for _, name := range index.Differences(before, after) {
		path := r.Top + "/" + name
		if !s.HasChanged(path) {
			continue
		}
		own := overlay.Find(changes, path)
		if own != nil && mayRestOnReal(*own) || own == nil && !stages(after.Lookup(name), s.Found(path)) {
			return true
		}
	}
	return false
}

// hasUserSwitched reports whether the user has done so since the view was frozen, even if they are back.
func (s Step) hasUserSwitched(r gitrepo.Repo) bool {
	common, worktree := gitdir.CommonOf(r.Dir)
	head, log := worktree+"HEAD", worktree+"logs/HEAD"
	frozen, frozenErr := gitdir.Open(s.Frozen(), common).Read(head, log)
	real, realErr := gitdir.Open(gitdir.NewDisk(), common).Read(head, log)
	isSwitch := func(line string) bool { return strings.Contains(line, "\tcheckout: moving from ") }
	isElsewhere := gitview.ParseHead(frozen[head]).Branch != gitview.ParseHead(real[head]).Branch
	return cmp.Or(frozenErr, realErr) != nil || isElsewhere ||
		slices.ContainsFunc(gitview.LinesAdded(frozen[log], real[log]), isSwitch)
}

// mayRestOnReal reports whether the task wrote a file after the user had changed it from its base.
func mayRestOnReal(own overlay.Entry) bool {
	real, st, err := overlay.Real(own.Path, own.Before)
	if err != nil || !real.Mode.IsRegular() || !own.After.Mode.IsRegular() {
		return false
	}
	return !real.SameContent(own.Before) && st.Ctime <= own.After.Mtime
}

// stages reports whether the entries of one path are known to hold a version.
func stages(staged []index.Entry, v overlay.Version) bool {
	if v.Unknown || len(staged) == 0 {
		return !v.Unknown && !v.Mode.Exists()
	}
	object, err := gitrepo.NamingFor(staged[0].Object).Blob(v)
	return err == nil && object == staged[0].Hex()
}
