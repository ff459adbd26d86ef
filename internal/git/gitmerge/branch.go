package gitmerge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// A workspace that ws new makes stands still from the start, on a branch of its own. Its entries are those of a task
// that has switched to that branch. This file gives such entries the two other meanings that a branch has: a pull
// request against the branch that it came from, and commits to put on whichever branch the user is on.

// BranchStart returns the entries for the state of git that a new branch starts with. step is what checking the branch
// out has changed, and users is the user's HEAD. Only the branch itself remains a change.
func BranchStart(r gitrepo.Repo, step []overlay.Entry, users gitstate.HEAD) (start []overlay.Entry) {
	at := HEADOf(MovedHEAD(r, step).After)
	for _, e := range step {
		switch {
		case e.Path == r.Dir+"/HEAD":
			e = HEADEntry(r, gitstate.HEAD{Branch: users.Branch, Commit: at.Commit}, at)
		case !e.IsGitPart() && r.KindAt(e.Path) != gitdir.Object:
			continue
		case e.IsGitPart() && !strings.HasSuffix(e.Path, "/"+at.Branch):
			e.Before = e.After
		}
		start = append(start, e)
	}
	return start
}

// Parting says how a workspace's HEAD stands to the branch that it came from, which is called its upstream.
type Parting struct {
	At            gitstate.HEAD // the workspace's
	Fork          string        // the last commit that is not the workspace's own
	Ahead, Behind int           // the commits since then, of the workspace and of the upstream
	// IsMerged means that the workspace has made commits, and that the upstream has them, or has all of their changes.
	IsMerged bool
	// Entries make Fork the base of the workspace's files, so that only the workspace's own changes remain.
	Entries []overlay.Entry
}

// FindParting returns the Parting of a workspace that stands still on a moved HEAD. upstream is the commit that the
// upstream is at, or "" if there is none. onto is the commit that the workspace was last known to be built on.
func FindParting(
	ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, ground Ground, upstream, onto string,
) (p Parting, err error) {
	j, done := newJob(ctx, r, entries, Options{Ground: ground})
	defer done()
	head := MovedHEAD(r, j.entries)
	began := HEADOf(head.Before)
	p.At = HEADOf(head.After)
	onto = cmp.Or(onto, began.Commit)
	upstream = cmp.Or(upstream, onto)
	h := j.history(r.Common)
	p.Fork = cmp.Or(h.forkPoint(p.At.Commit, upstream, onto), began.Commit)
	p.Ahead, p.Behind = h.count(p.Fork, p.At.Commit), h.count(p.Fork, upstream)
	// In the middle of a rebase, HEAD is at the upstream while the workspace's commits are still to come.
	p.IsMerged = p.At.Commit != onto && Operation(r, j.entries) == "" &&
		(p.Ahead == 0 && p.Fork != began.Commit || h.hasChanges(upstream, p))
	if p.Fork == began.Commit {
		return p, nil
	}
	change, err := j.newBaseChange(j.entries, began.Commit, p.Fork)
	if err == nil {
		p.Entries, err = change.restated()
	}
	began.Commit = p.Fork
	rebased := HEADEntry(r, began, p.At)
	rebased.Flags |= overlay.Rebased
	p.Entries = overlay.Compose(p.Entries, []overlay.Entry{rebased})
	return p, err
}

// forkPoint returns the last commit of tip's that is not its own. That is the merge base with upstream, unless upstream
// has been rewritten since tip was built on the commit onto.
func (h *history) forkPoint(tip, upstream, onto string) string {
	if tip == upstream {
		return tip
	}
	common := h.MergeBase(tip, upstream)
	if common != onto && h.Contains(tip, onto) && !h.Contains(common, onto) {
		return onto
	}
	return common
}

// RestoresDropped reports whether a workspace is built on the commit onto, and neither upstream nor the user's HEAD has
// that commit any more.
func RestoresDropped(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, upstream, onto string) bool {
	j, done := newJob(ctx, r, entries, Options{})
	defer done()
	h, tip := j.history(r.Common), HEADOf(MovedHEAD(r, j.entries).After).Commit
	return !h.Contains(upstream, onto) && h.Contains(tip, onto) && !h.Contains(r.HEAD().Commit, onto)
}

// count returns the number of commits that to has and from lacks; 0 if git can't say.
func (h *history) count(from, to string) int {
	if from == to || from == "" || to == "" {
		return 0
	}
	if count, ok := h.quick.Count(from, to); ok {
		return count
	}
	out, _ := h.ask(to, nil, "rev-list", "--count", from+".."+to)
	count, _ := strconv.Atoi(strings.TrimSpace(out))
	return count
}

// hasChanges reports whether upstream has every file that a workspace's commits change as the commits leave it, as it
// does after a squash merge.
func (h *history) hasChanges(upstream string, p Parting) bool {
	if p.Ahead == 0 || p.Behind == 0 {
		return false
	}
	own, ownErr := h.compare(p.Fork, p.At.Commit)
	apart, apartErr := h.compare(upstream, p.At.Commit)
	differs := func(name string) bool { return slices.Contains(apart.names, name) }
	return cmp.Or(ownErr, apartErr) == nil && len(own.names) > 0 && !slices.ContainsFunc(own.names, differs)
}

// PullRequest returns a workspace's entries as a pull request shows them: the files since the fork, and the branch as
// moving from there. beneath lists the branches that the workspace is stacked on, which are left out.
func (p Parting) PullRequest(r gitrepo.Repo, entries []overlay.Entry, beneath []string) []overlay.Entry {
	hidden := map[string]bool{r.Dir + "/HEAD": true, r.Dir + "/logs/HEAD": true}
	for _, branch := range append(slices.Clip(beneath), p.At.Branch) {
		hidden[r.Common+"/"+branch] = true
		hidden[r.Common+"/logs/"+branch] = true
	}
	move := Part(r.Common+"/"+p.At.Branch, p.Fork+"\n", p.At.Commit+"\n")
	if p.At.Branch == "" {
		move.Path = r.Dir + "/HEAD"
	}
	return overlay.Compose(without(overlay.Compose(entries, p.Entries), hidden), []overlay.Entry{move})
}

// Describe lets a review of recorded entries show what is only staged, read a running task's commits, and leave out
// git's scratch files.
func (res *Resolution) Describe(r gitrepo.Repo, entries []overlay.Entry) {
	res.notes, res.added = map[string]bool{}, map[string]bool{}
	for _, e := range overlay.Beneath(entries, r.Common+"/objects") {
		res.added[e.Path] = e.After.Mode.Exists() && r.KindAt(e.Path) == gitdir.Object
	}
	for _, e := range overlay.Beneath(entries, r.Dir) {
		res.notes[e.Path] = e.IsGitPart() && gitstate.KindOf(e.Path[len(r.Dir)+1:]) == gitstate.NotePart
	}
	e := changedPart(entries, r.Dir+"/index")
	if e == nil {
		return
	}
	old, _ := IndexOf(e.Before) // an index that can't be read stages nothing
	new, _ := IndexOf(e.After)
	names := index.Differences(old, new)
	if len(names) == 0 {
		res.notes[e.Path] = true
		return
	}
	res.Parts = []overlay.Entry{*e}
	res.Staged = map[string][]string{r.Dir: names}
}

// land changes the job's entries into those of a task that has made its commits on the branch that the user is on.
// The workspace's own branches are left out, unless one has commits that the workspace's HEAD lacks.
func (j *job) land() {
	r, h := j.repo, j.history(j.repo.Common)
	head := MovedHEAD(r, j.entries)
	if head == nil || Operation(r, j.entries) != "" {
		return
	}
	at, users := HEADOf(head.After), r.HEAD()
	left := map[string]bool{r.Dir + "/logs/HEAD": true}
	for _, branch := range append(slices.Clip(j.Lands), at.Branch, users.Branch) {
		move := j.moveOf(gitstate.HEAD{Branch: branch})
		if move == nil || h.Contains(at.Commit, ValueOf(move.After)) {
			left[r.Common+"/"+branch] = true
			left[r.Common+"/logs/"+branch] = true
		}
	}
	landed := gitstate.HEAD{Branch: users.Branch, Commit: at.Commit}
	began := gitstate.HEAD{Branch: users.Branch, Commit: HEADOf(head.Before).Commit}
	parts := []overlay.Entry{HEADEntry(r, began, landed)}
	parts[0].Flags |= overlay.Rebased
	if common := h.MergeBase(at.Commit, users.Commit); common != at.Commit && users.Branch != "" {
		line := j.logLine(cmp.Or(users.Commit, at.Commit), at.Commit, "ws apply: fast-forward")
		move := Part(r.Common+"/"+users.Branch, common+"\n", at.Commit+"\n")
		move.Flags |= overlay.Rebased
		// The task may have moved the user's branch too, to somewhere else.
		move.Before.Unknown = common == "" || !left[move.Path]
		parts = append(parts, move, Part(r.Common+"/logs/"+users.Branch, "", line), Part(r.Dir+"/logs/HEAD", "", line))
	}
	overlay.Sort(parts)
	j.entries = overlay.Compose(without(j.entries, left), parts)
}

// logLine returns a line for a reflog.
func (j *job) logLine(from, to, what string) string {
	return fmt.Sprintf("%s %s ws <ws> %d +0000\t%s\n", from, to, j.now.Unix(), what)
}

// OnNewBranch returns the entries that put a workspace's HEAD on a new branch, at the same commit.
func OnNewBranch(r gitrepo.Repo, entries []overlay.Entry, branch string) []overlay.Entry {
	head := *MovedHEAD(r, entries)
	at := gitstate.HEAD{Branch: branch, Commit: HEADOf(head.After).Commit}
	head.After = Part("", "", at.Part()).After
	parts := []overlay.Entry{head, Part(r.Common+"/"+branch, "", at.Commit+"\n")}
	overlay.Sort(parts)
	return parts
}

// Unstacked returns the sorted entries that make a workspace forget the branches that it is stacked on, before a rebase
// leaves their commits behind. A branch with commits that the workspace's HEAD lacks is a task's work, and stays.
func Unstacked(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, beneath []string) (parts []overlay.Entry) {
	j, done := newJob(ctx, r, entries, Options{})
	defer done()
	tip := HEADOf(MovedHEAD(r, j.entries).After).Commit
	for _, branch := range beneath {
		move := changedPart(j.entries, r.Common+"/"+branch)
		if move == nil || !j.history(r.Common).Contains(tip, ValueOf(move.After)) {
			continue
		}
		for _, e := range []*overlay.Entry{move, changedPart(j.entries, r.Common+"/logs/"+branch)} {
			if e != nil {
				parts = append(parts, overlay.Entry{Path: e.Path, Before: e.Before, After: e.Before, Flags: e.Flags})
			}
		}
	}
	overlay.Sort(parts)
	return parts
}

// Exported returns the entries that make commit the workspace's HEAD, once the user's branch of the same name is at
// that commit too. staged is the workspace's index as the commit leaves it.
func Exported(r gitrepo.Repo, entries []overlay.Entry, commit string, staged index.Index) []overlay.Entry {
	head := *MovedHEAD(r, entries)
	at := gitstate.HEAD{Branch: HEADOf(head.After).Branch, Commit: commit}
	head.After = Part("", "", at.Part()).After
	parts := []overlay.Entry{
		head, Part(r.Common+"/"+at.Branch, commit+"\n", commit+"\n"), Part(r.Common+"/logs/"+at.Branch, "", ""),
	}
	if e := overlay.Find(entries, r.Dir+"/index"); e != nil {
		parts = append(parts, *e)
		parts[len(parts)-1].After = overlay.WithData(0o644, staged.Encode())
	}
	for i := range parts {
		parts[i].Flags |= overlay.Rebased
	}
	overlay.Sort(parts)
	return parts
}

// KnownValue returns where the user had a workspace's branch when the workspace last took note; "" if nowhere.
func KnownValue(r gitrepo.Repo, entries []overlay.Entry, at gitstate.HEAD) string {
	if e := overlay.Find(entries, r.Common+"/"+at.Branch); e != nil {
		return ValueOf(e.Before)
	}
	return at.Commit
}

// BranchValue returns where a workspace has put a branch; "" if its entries don't say.
func BranchValue(r gitrepo.Repo, entries []overlay.Entry, branch string) string {
	if head := MovedHEAD(r, entries); head != nil && HEADOf(head.After).Branch == branch {
		return HEADOf(head.After).Commit
	}
	return ValueOf(cmp.Or(overlay.Find(entries, r.Common+"/"+branch), &overlay.Entry{}).After)
}

// ReplayOnto returns the Replay that rebases the branch which a workspace is on onto a commit. last is the commit that
// the branch was last built on, and users is where the user has the branch. isNeeded is false if the branch has the
// commit already.
func ReplayOnto(
	ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, onto, last, users string,
) (_ Replay, isNeeded bool) {
	j, done := newJob(ctx, r, entries, Options{})
	defer done()
	h := j.history(r.Common)
	at := HEADOf(MovedHEAD(r, j.entries).After)
	replay := Replay{Branch: at.Branch, Tip: at.Commit, Mine: onto, IsCheckedOut: true, UsersValue: &users}
	replay.Base = h.forkPoint(at.Commit, onto, last)
	if replay.Base == onto {
		return replay, false
	}
	h.describe(&replay)
	return replay, true
}
