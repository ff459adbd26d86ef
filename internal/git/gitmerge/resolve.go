package gitmerge

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// Options adjust Resolve.
type Options struct {
	Prefer func(path string) diff.Side // which side wins a conflict at a path
	Undo   bool                        // see gitstate.Options
	// Running means that a task was running while the entries were read, so objects may only seem to be missing. They
	// are then not checked.
	Running bool
	// LeftOut reports whether a switch of branch is to leave a working file alone. It may be nil.
	LeftOut func(path string) bool
	// Ground is the ground of a workspace that stands still. It is nil if none was recorded.
	Ground Ground
	// Lands, if not nil, has the workspace's commits put on the branch that the user is on, with no switch. It lists
	// the branches that belong to the workspace.
	Lands []string
	// View, if set, means that the result is for a task to see, and not for applying.
	View *View
}

// View has the files of git's state that a task's view is made from.
type View struct {
	Frozen gitdir.Layered // stands in for the real state
	Shown  gitdir.Layered // the files that the view has so far: Frozen, with any layers on that
	// Follows means that the view gets all of the user's state, even if the workspace stands still.
	Follows bool
}

// job is one call of Resolve. A job may merge several times, as it learns from git which objects are missing.
type job struct {
	Options
	ctx     context.Context
	repo    gitrepo.Repo
	entries []overlay.Entry // as the workspace stores them
	now     time.Time

	real       gitdir.Tree
	dirs       map[string]*gitdir.Dir // by repository, in real
	histories  map[string]*history    // by repository
	unreadable map[string]error       // see WithParts
	missing    map[need]bool          // the needs that git has found unmet so far
	positions  *positions             // nil unless the workspace stands still
	isStill    bool                   // the result is a view, for a workspace that stands still
}

// Resolve merges a workspace's changes to git's state with the user's. It returns the entries with those in git
// directories replaced by changes to the real files as they are now. Entries that git gives no special meaning, such as
// working files and hooks, are left for the caller's merge of files.
//
// A review, an apply and an undo all merge with the real state. With o.View, the merge is with the frozen state, and
// the result is for a task to see.
func Resolve(
	ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, o Options,
) ([]overlay.Entry, *Resolution, error) {
	j, done := newJob(ctx, r, entries, o)
	defer done()
	if o.Lands != nil && o.View == nil {
		j.land()
	}
	j.positions = j.findPositions()
	if j.positions != nil && o.View == nil {
		return j.mergeStill()
	}
	j.isStill = o.View != nil && !o.View.Follows && WhyStill(r, j.entries) != ""
	return j.mergeChecked(j.entries)
}

// newJob returns a job, and the function that ends it.
func newJob(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, o Options) (*job, func()) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute) // a task's object or alternates may be a FIFO
	j := &job{Options: o, ctx: ctx, repo: r, now: time.Now(), real: gitdir.NewDisk()}
	j.dirs = map[string]*gitdir.Dir{}
	j.histories = map[string]*history{}
	j.missing = map[need]bool{}
	if o.View != nil {
		j.real = o.View.Frozen
	}
	j.entries, j.unreadable = WithParts(r, entries)
	return j, func() {
		for _, h := range j.histories {
			h.close()
		}
		cancel()
	}
}

// dir returns the user's side of a repository.
func (j *job) dir(repository string) *gitdir.Dir {
	if j.dirs[repository] == nil {
		j.dirs[repository] = gitdir.Open(j.real, repository)
	}
	return j.dirs[repository]
}

func (j *job) history(repository string) *history {
	if j.histories[repository] == nil {
		j.histories[repository] = newHistory(j.ctx, j.repo, repository, j.entries)
	}
	return j.histories[repository]
}

// mergeChecked merges until git has nothing new to say about the objects that the result needs.
func (j *job) mergeChecked(entries []overlay.Entry) ([]overlay.Entry, *Resolution, error) {
	for {
		merged, res, err := j.merge(entries)
		if err != nil || j.Running || j.View != nil {
			return merged, res, err
		}
		known := len(j.missing)
		res.Unchecked = j.checkObjects(merged, res)
		if res.Unchecked != nil || len(j.missing) == known {
			return merged, res, j.ctx.Err()
		}
	}
}

// merge merges each repository once. A part whose repository is gone is a conflict.
func (j *job) merge(entries []overlay.Entry) ([]overlay.Entry, *Resolution, error) {
	res := newResolution()
	taken := res.leftOut
	var out []overlay.Entry
	for _, repo := range repositoriesIn(j.repo, entries, gitdir.IsReal) {
		m := j.newMerger(repo, res, entries)
		if err := m.merge(); err != nil {
			return nil, nil, err
		}
		for _, e := range repo.repoEntries {
			taken[e.Path] = true
		}
		out = slices.AppendSeq(out, maps.Values(m.out))
	}
	for i := range entries {
		if e := &entries[i]; e.IsGitPart() && !taken[e.Path] {
			taken[e.Path] = true
			if !e.Unchanged() {
				j.refuse(res, e.Path, repositoryGone)
			}
		}
	}
	for _, sorted := range [][]overlay.Entry{out, res.Parts, res.Restated, res.Storage} {
		overlay.Sort(sorted)
	}
	return overlay.Compose(without(entries, taken), out), res, nil
}

const repositoryGone = "you deleted this repository, and the workspace has only parts of it"

// refuse records a conflict in which the workspace's side can't be preferred. It records nothing if the user's side is
// preferred.
func (j *job) refuse(res *Resolution, path, why string) {
	if j.Prefer(path) != diff.Mine {
		res.Conflicts[path] = why + gitstate.OnlyMine
	}
}
