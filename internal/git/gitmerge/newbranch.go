package gitmerge

import (
	"cmp"
	"strings"
	"time"

	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// BranchAtHEAD returns what BranchStart would return after git switch -c, without running git. frozen is the user's
// state, and branch is a full name. ok is false if the user has the branch already.
func BranchAtHEAD(r gitrepo.Repo, frozen gitdir.Layered, branch string) (_ []overlay.Entry, ok bool) {
	common, worktree := gitdir.CommonOf(r.Dir)
	d := gitdir.Open(frozen, common)
	users, headErr := d.HEAD(worktree)
	state, err := d.Read(branch, worktree+"logs/HEAD")
	if cmp.Or(headErr, err) != nil || state.Has(branch) {
		return nil, false
	}
	at := gitstate.HEAD{Branch: branch, Commit: users.Commit}
	short := func(ref string) string { return strings.TrimPrefix(ref, "refs/heads/") }
	j := job{now: time.Now()}
	created := j.logLine(strings.Repeat("0", len(at.Commit)), at.Commit, "branch: Created from "+at.Commit)
	moved := "checkout: moving from " + short(cmp.Or(users.Branch, users.Commit)) + " to " + short(branch)
	log := state[worktree+"logs/HEAD"] + j.logLine(at.Commit, at.Commit, moved)
	parts := []overlay.Entry{
		HEADEntry(r, users, at),
		Part(r.Dir+"/logs/HEAD", log, log),
		Part(r.Common+"/"+branch, "", at.Commit+"\n"),
		Part(r.Common+"/logs/"+branch, "", created),
	}
	overlay.Sort(parts)
	step := Step{Frozen: func() gitdir.Layered { return frozen }}
	step.Found = func(path string) overlay.Version { return cmp.Or(overlay.Find(frozen, path), &overlay.Entry{}).After }
	return overlay.Compose(parts, step.keptParts(r, parts)), true
}
