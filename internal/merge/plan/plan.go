package plan

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
)

// Plan is the set of changes that applying some entries would make to one project.
type Plan struct {
	Root    string    // the project's real directory
	Changes []*Change // sorted by path; every path that is written has a change
	// Companions are files that stay as they are, but that the changes rely on, such as the other files of a SQLite
	// database. A transaction fails if a companion has changed.
	Companions []*Change

	Repo            gitrepo.Repo         // the user's repository around Root, if there is one
	GitState        *gitmerge.Resolution // the outcome of merging refs, indexes and the rest of git's state
	MergeRulesError error                // why git could not say how its attributes have files merged, or nil

	LayerDirs func(dir string) []string // Options.Layers; nil if the workspace's commits can't be looked up
	Progress  func(done, total int)     // Options.Progress

	isUndo bool
	atRisk []string // the user's files that settling the conflicts could delete, beyond the changes
}

// Each calls do for every change, on several goroutines, and reports progress. i is the index of c in Changes.
func (p *Plan) Each(do func(i int, c *Change)) {
	_ = fsx.Parallel(len(p.Changes), func(i int) error {
		if p.Progress != nil && i%64 == 0 {
			p.Progress(i, len(p.Changes))
		}
		do(i, p.Changes[i])
		return nil
	})
}

// Name returns a path as it is shown to the user: relative to the project if the path is inside, and otherwise
// absolute.
func (p *Plan) Name(path string) string {
	if path == p.Root {
		return "."
	}
	if fsx.Beneath(path, p.Root) {
		return path[len(p.Root)+1:]
	}
	return path
}

// Conflicts returns the changes that can't be applied.
func (p *Plan) Conflicts() (conflicts []*Change) {
	for _, c := range p.Changes {
		if c.Conflict != "" {
			conflicts = append(conflicts, c)
		}
	}
	return conflicts
}

// Find returns the change at an absolute path, or nil.
func (p *Plan) Find(path string) *Change {
	at, found := slices.BinarySearchFunc(p.Changes, path, func(c *Change, path string) int {
		return fsx.Compare(c.Path, path)
	})
	if found {
		return p.Changes[at]
	}
	return nil
}

// SplitGitPath splits path into the git directory that holds it, and the name inside that directory. A git directory
// that the plan creates counts too. dir is "" if path is in no git directory.
func (p *Plan) SplitGitPath(path string) (dir, rel string) {
	return p.Repo.Split(path, func(head string) bool { return p.Find(head) != nil || fsx.Probe(head).Exists() })
}

// Classify gives each change its scope, pairs deletions with additions as renames, and marks the changes that others
// imply. It asks git which paths are ignored.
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

// ClassifyTracked is Classify for changes that git is known to track, such as those of a commit. It does not run git.
func (p *Plan) ClassifyTracked() {
	for _, c := range p.Changes {
		c.Scope = Project
	}
	p.pairRenames()
}

// ScopeOf returns the scope of a path without asking git, and so returns Project for an ignored path too.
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
