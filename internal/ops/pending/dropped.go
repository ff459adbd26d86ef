package pending

import (
	"context"
	"maps"
	"slices"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// A change that the user drops must not become real through git. So a dropped file is unstaged too. A commit can't be
// edited in that way, so the finding review.HoldsDrop stops an apply of the commit instead.

// drops is the set of file changes that the user has left out of an apply, or has discarded.
type drops struct {
	paths   map[string]bool
	content map[fsx.Hash]bool // the hashes of the dropped versions
	// others reports whether a path is dropped although only a commit or an index changes it. It may be nil.
	others func(path string) bool
}

// dropsOf returns the paths that earlier discards dropped and that the workspace's commits still change. h may be nil.
func dropsOf(h *store.Head) drops {
	d := drops{paths: map[string]bool{}, content: map[fsx.Hash]bool{}}
	if h != nil {
		for _, path := range h.Dropped {
			d.paths[string(path)] = true
		}
	}
	return d
}

// add notes that an entry is left out. Only changes to files count.
func (d drops) add(e *overlay.Entry) {
	if !involvesFile(e) || e.IsGitPart() || e.Unchanged() {
		return
	}
	d.paths[e.Path] = true
	if e.After.Size > 0 {
		d.content[e.After.Hash] = true
	}
}

// addBetween notes each changed file of all that rest lacks, or has in another version.
func (d drops) addBetween(all, rest []overlay.Entry) {
	for i := range all {
		if kept := overlay.Find(rest, all[i].Path); kept == nil || !kept.After.Same(all[i].After) {
			d.add(&all[i])
		}
	}
}

func (d drops) has(path string) bool { return d.paths[path] || d.others != nil && d.others(path) }

// refusal returns the drops in the form that a review looks for in commits. It returns nil if nothing is dropped.
func (d drops) refusal() *review.Refusal {
	if len(d.paths) == 0 && d.others == nil {
		return nil
	}
	return &review.Refusal{Has: d.has, Content: d.content}
}

// hasGitState reports whether any entry changes a repository.
func hasGitState(repo gitrepo.Repo, entries []overlay.Entry) bool {
	return slices.ContainsFunc(entries, func(e overlay.Entry) bool {
		return !e.Unchanged() && (e.IsGitPart() || repo.Owner(e.Path, false) != "")
	})
}

// planned returns a classified review of some of a head's entries, for looking into their commits and index.
func planned(ctx context.Context, w project.Workspace, h *store.Head, entries []overlay.Entry) (*review.Review, error) {
	options := HeadOptions(w.Project, h)
	options.Prefer = func(string) diff.Side { return diff.Theirs } // keeps all of the task's commits
	options.Running = true                                         // whether they could be applied is not asked
	r, err := review.Make(ctx, entries, options)
	if err == nil {
		r.Classify(ctx)
	}
	return r, err
}

// onlyInGit returns a stand-in entry for each file that is changed only in a commit or an index, so that the user can
// name such files too.
func onlyInGit(ctx context.Context, w project.Workspace, h *store.Head, entries []overlay.Entry) []overlay.Entry {
	if !hasGitState(w.Project.Repo(), entries) {
		return nil
	}
	r, err := planned(ctx, w, h, entries)
	if err != nil {
		return nil // dropping a file may be how the user gets past this error
	}
	var standIns []overlay.Entry
	paths, _ := r.PathsInGit(ctx) // likewise
	for _, path := range paths {
		if own := overlay.Find(entries, path); own == nil || own.Unchanged() {
			standIns = append(standIns, overlay.Entry{Path: path, Before: overlay.Version{Mode: fsx.Regular}})
		}
	}
	overlay.Sort(standIns)
	return slices.CompactFunc(standIns, func(a, b overlay.Entry) bool { return a.Path == b.Path })
}

// stillHeld returns the dropped paths whose changes are still in the commits of rest, the entries that remain in the
// head.
func (d drops) stillHeld(
	ctx context.Context, w project.Workspace, h *store.Head, rest []overlay.Entry,
) []text.Raw {
	if d.refusal() == nil || !hasGitState(w.Project.Repo(), rest) {
		return nil
	}
	var paths []string
	r, err := planned(ctx, w, h, rest)
	if err == nil {
		paths, err = r.Holding(ctx, d.refusal())
	}
	if err != nil { // a later apply must then search the commits for every dropped path
		paths = slices.Collect(maps.Keys(d.paths))
	}
	slices.Sort(paths)
	return text.Convert[text.Raw](slices.Compact(paths))
}

// unstageLosers unstages the task's version of each conflicting file, for an apply that settles conflicts in the user's
// favour.
func unstageLosers(
	ctx context.Context, p *project.Project, entries []overlay.Entry, o plan.Options,
) ([]overlay.Entry, error) {
	if !gitmerge.Stages(entries) {
		return entries, nil
	}
	merged, err := plan.Make(ctx, entries, o)
	if err != nil {
		return nil, err
	}
	hasLost := map[string]bool{}
	for _, c := range merged.Conflicts() {
		hasLost[c.Path] = true
	}
	return gitmerge.Unstaged(ctx, p.Repo(), entries, func(path string) bool { return hasLost[path] })
}
