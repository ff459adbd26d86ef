package plan

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// Plan is a set of changes to one project.
type Plan struct {
	Root    string
	Changes []*Change // sorted, every path that is written included

	Repo      gitrepo.Repo
	GitState  *gitmerge.Resolution
	LayerDirs func(dir string) []string
	progress  func(done, total int)

	isUndo bool

	RulesError error // why git could not say how to merge files

	Companions []*Change // files that stay as they are, and that the changes only make sense with
	stakes     []string  // what settling the conflicts could delete, beyond the changes
}

// EachWithProgress is fsx.Parallel with progress.
func (p *Plan) EachWithProgress(n int, do func(i int) error) error {
	return fsx.Parallel(n, func(i int) error {
		if p.progress != nil && i%64 == 0 {
			p.progress(i, n)
		}
		return do(i)
	})
}

// Name is how a path is shown: relative to the project if it is inside.
func (p *Plan) Name(path string) string {
	if path == p.Root {
		return "."
	}
	if fsx.Beneath(path, p.Root) {
		return path[len(p.Root)+1:]
	}
	return path
}

// Listed returns the changes that a person needs to hear of: without the
// directories that their files imply, the old names of renamed files, or git's objects.
func (p *Plan) Listed() []*Change {
	return p.Where(func(c *Change) bool { return !c.Implied || c.Conflict != "" })
}

// Conflicts returns the changes that can't be applied.
func (p *Plan) Conflicts() []*Change {
	return p.Where(func(c *Change) bool { return c.Conflict != "" })
}

func (p *Plan) Where(keep func(*Change) bool) (kept []*Change) {
	for _, c := range p.Changes {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

func (p *Plan) In(scopes ...Scope) []*Change {
	return slices.DeleteFunc(p.Listed(), func(c *Change) bool { return !slices.Contains(scopes, c.Scope) })
}

func (p *Plan) Find(path string) *Change {
	at, found := slices.BinarySearchFunc(p.Changes, path, func(c *Change, path string) int {
		return fsx.Compare(c.Path, path)
	})
	if found {
		return p.Changes[at]
	}
	return nil
}

func (p *Plan) SplitGitPath(path string) (dir, rel string) {
	return p.Repo.Split(path, func(head string) bool { return p.Find(head) != nil || fsx.Probe(head).Exists() })
}

// Classify gives each change its scope, pairs renames, and decides what is listed.
func (p *Plan) Classify(ctx context.Context) {
	var candidates []gitrepo.Candidate
	var asked []*Change
	for i, c := range p.Changes {
		holds := i+1 < len(p.Changes) && fsx.Beneath(p.Changes[i+1].Path, c.Path)
		c.Implied = c.IsDir() && holds && c.Kind() != Modified
		c.Scope = p.ScopeOf(c.Path, c.Old.Mode.IsDir() || c.New.Mode.IsDir())
		if c.Scope == Project && c.Path != p.Root {
			candidates = append(candidates, gitrepo.Candidate{Path: c.Path, IsDir: c.IsDir()})
			asked = append(asked, c)
		} else if c.Scope == Git {
			_, rel := p.SplitGitPath(c.Path)
			dirComesOrGoes := c.IsDir() && c.Kind() != Modified
			isPlainLog := fsx.Within(rel, "logs") && rel != "logs/refs/stash"
			c.Implied = dirComesOrGoes || gitdir.KindOf(rel) == gitdir.Object || isPlainLog
		}
	}
	for i, top := range p.Repo.Ignored(ctx, candidates) {
		if top != "" {
			asked[i].Scope = Ignored
			asked[i].IgnoredDir = top
		}
	}
	p.pairRenames()
}

// ClassifyTracked is Classify for changes that git is known to track.
func (p *Plan) ClassifyTracked() {
	for _, c := range p.Changes {
		c.Scope = Project
	}
	p.pairRenames()
}

// ScopeOf tells the scopes apart, except that it counts ignored files as the project's.
func (p *Plan) ScopeOf(path string, isDir bool) Scope {
	owner := p.Repo.Owner(path, isDir)
	switch {
	case owner != "" && (fsx.Within(owner, p.Root) || owner == p.Repo.Dir || owner == p.Repo.Common):
		return Git
	case fsx.Within(path, p.Root):
		return Project
	}
	return Outside
}

// Switches reports whether a path changes with the commit that is checked out: the
// workspace stands still, and the user's commits have changed the path since.
func (p *Plan) Switches(path string) bool { return overlay.Find(p.GitState.Switched, path) != nil }
