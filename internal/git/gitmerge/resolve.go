//go:build unix

package gitmerge

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitview"
	"github.com/ws/ws/overlay"
)

// Options adjust Resolve.
type Options struct {
	Prefer func(path string) diff.Side
	Undo   bool // see gitview.Options
	// Running means that the entries are from no one instant, so that objects may seem to be missing.
	Running bool
	// LeftOut tells the working files that a switch of branch is to leave alone. It may be nil.
	LeftOut func(path string) bool
	// View, if set, means that the result is for a task to see, and not for applying.
	View *View
}

// View is the state that a task's view is made from.
type View struct {
	Frozen gitdir.Layered // stands in for the real state
	Shown  gitdir.Layered // the files that the view has so far: Frozen, with any layers on that
}

// job is one Resolve. It may merge several times, as it learns from git.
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
	missing    map[need]bool          // as far as git has said
	line       *line                  // nil unless the workspace is on one of its own
}

// Resolve replaces the entries in git directories with changes to the files as
// they are now. Whatever has no meaning of its own is left for the usual merge.
func Resolve(
	ctx context.Context, r gitrepo.Repo, entries []overlay.Entry, o Options,
) ([]overlay.Entry, *Resolution, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute) // a task's object or alternates may be a FIFO
	defer cancel()
	j := &job{Options: o, ctx: ctx, repo: r, now: time.Now(), real: gitdir.NewDisk()}
	j.dirs = map[string]*gitdir.Dir{}
	j.histories = map[string]*history{}
	j.missing = map[need]bool{}
	if o.View != nil {
		j.real = o.View.Frozen
	}
	defer j.close()
	j.entries, j.unreadable = WithParts(r, entries)
	j.line = j.findLine(j.entries)
	if j.line == nil {
		return j.mergeChecked(j.entries)
	}
	return j.mergeLine()
}

func (j *job) close() {
	for _, h := range j.histories {
		h.close()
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
		res.Unchecked = j.examine(merged, res)
		if res.Unchecked != nil || len(j.missing) == known {
			return merged, res, j.ctx.Err()
		}
	}
}

func (j *job) merge(entries []overlay.Entry) ([]overlay.Entry, *Resolution, error) {
	res := &Resolution{
		Staged:    map[string][]string{},
		Conflicts: map[string]string{},
		Unchanged: map[string]fsx.Stat{},
		leftOut:   map[string]bool{},
		held:      map[string]bool{},
		storage:   map[string]bool{},
		added:     map[string]bool{},
		stamped:   map[string]bool{},
		notes:     map[string]bool{},
		needs:     map[need]bool{},
	}
	taken := res.leftOut
	var out []overlay.Entry
	for _, repo := range repositoriesIn(j.repo, entries, gitdir.IsReal) {
		m := &merger{job: j, Resolution: res, repository: repo, all: entries, out: map[string]overlay.Entry{}}
		m.history = j.history(repo.path)
		m.made = map[string]bool{}
		if err := m.merge(); err != nil {
			return nil, nil, err
		}
		for _, member := range repo.members {
			taken[member.Path] = true
		}
		out = slices.AppendSeq(out, maps.Values(m.out))
	}
	for i := range entries {
		if e := &entries[i]; e.IsVirtual() && !taken[e.Path] {
			taken[e.Path] = true
			j.refuse(res, e.Path, repositoryGone)
		}
	}
	for _, sorted := range [][]overlay.Entry{out, res.Parts, res.Restated, res.Storage} {
		overlay.Sort(sorted)
	}
	return overlay.Compose(without(entries, taken), out), res, nil
}

const repositoryGone = "you deleted this repository, and the workspace has only parts of it"

// refuse records a conflict that has no workspace side to prefer, unless the user has chosen their own.
func (j *job) refuse(res *Resolution, path, why string) {
	if j.Prefer(path) != diff.Mine {
		res.Conflicts[path] = why + gitview.OnlyMine
	}
}

// Diverged returns the branches on which the commits of a workspace would have to be replayed.
func Diverged(ctx context.Context, r gitrepo.Repo, entries []overlay.Entry) ([]gitview.Diverged, error) {
	// Whether it could be applied is not asked.
	options := Options{Prefer: func(string) diff.Side { return diff.Neither }, Running: true}
	_, res, err := Resolve(ctx, r, entries, options)
	if err != nil {
		return nil, err
	}
	return res.Diverged, nil
}
