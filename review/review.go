//go:build unix

package review

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// Scope says whose a changed path is.
type Scope string

const (
	Project Scope = "project"
	Ignored Scope = "ignored" // untracked, and ignored by the real project's rules
	Git     Scope = "git"
	Outside Scope = "outside"
)

// Kind says what happens to a path.
type Kind string

const (
	Added       Kind = "added"
	Modified    Kind = "modified"
	Deleted     Kind = "deleted"
	Renamed     Kind = "renamed"
	TypeChanged Kind = "typechanged"
)

// Change is what would happen to one path.
type Change struct {
	Path     string // absolute
	Old, New overlay.Version
	Scope    Scope
	Conflict string // why it can't be applied; "" if it can
	Merged   bool   // New holds the user's later edits too
	Hidden   bool   // the task could not see Old, so it is never shown
	Steps    []int  // the steps that changed it, if the caller has said

	// InDatabase marks a file of a SQLite database, which means nothing without the others.
	InDatabase bool

	From       *Change // the deletion that this is the other half of
	Similarity int     // to From, in percent

	real    fsx.Stat
	attrs   map[string][]byte // all the user attributes that the file gets; nil if the task has changed none
	oldText []byte            // Old's content, if a merge has read that
	group   string            // the ignored directory that it is counted under
	folded  string            // the new directory that it is in, if only the task ignores that
	implied bool              // by other changes, and so not listed
	damaged bool
}

// Kind returns what happens to the path.
func (c *Change) Kind() Kind {
	switch {
	case c.From != nil:
		return Renamed
	case !c.Old.Mode.Exists() && !c.Old.Unknown:
		return Added
	case !c.New.Mode.Exists():
		return Deleted
	case c.Old.Mode.Type() != c.New.Mode.Type() && !c.Old.Unknown:
		return TypeChanged
	}
	return Modified
}

// InIgnoredDir reports whether the change is somewhere inside a directory that git ignores.
func (c *Change) InIgnoredDir() bool { return c.group != "" && c.group != c.Path }

// IsDir reports whether only directories are involved.
func (c *Change) IsDir() bool {
	oldIsOther := c.Old.Mode.Exists() && !c.Old.Mode.IsDir()
	newIsOther := c.New.Mode.Exists() && !c.New.Mode.IsDir()
	return !oldIsOther && !newIsOther && c.Old.Mode|c.New.Mode != 0
}

// Review is a set of changes to one project.
type Review struct {
	Root     string
	Changes  []*Change // sorted, every path that is written included
	Findings []Finding // set by Inspect

	repo     gitrepo.Repo
	git      *gitmerge.Resolution
	layers   func(dir string) []string
	progress func(done, total int)

	isUndo   bool
	gains    map[gitmerge.RefChange]gain
	redacted func(path string) bool // see Redact; nil if that was not called

	unruled error // why git could not say how to merge files

	companions []*Change // files that stay as they are, and that the changes only make sense with
	stakes     []string  // what settling the conflicts could delete, beyond the changes
}

// each is fsx.Parallel with progress.
func (r *Review) each(n int, do func(i int) error) error {
	return fsx.Parallel(n, func(i int) error {
		if r.progress != nil && i%64 == 0 {
			r.progress(i, n)
		}
		return do(i)
	})
}

// Name is how a path is shown: relative to the project if it is inside.
func (r *Review) Name(path string) string {
	if path == r.Root {
		return "."
	}
	if fsx.Beneath(path, r.Root) {
		return path[len(r.Root)+1:]
	}
	return path
}

// Listed returns the changes that a person needs to hear of: without the
// directories that their files imply, the old names of renamed files, or git's objects.
func (r *Review) Listed() []*Change {
	return r.filter(func(c *Change) bool { return !c.implied || c.Conflict != "" })
}

// Conflicts returns the changes that can't be applied.
func (r *Review) Conflicts() []*Change {
	return r.filter(func(c *Change) bool { return c.Conflict != "" })
}

func (r *Review) filter(keep func(*Change) bool) (kept []*Change) {
	for _, c := range r.Changes {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

func (r *Review) in(scopes ...Scope) []*Change {
	return slices.DeleteFunc(r.Listed(), func(c *Change) bool { return !slices.Contains(scopes, c.Scope) })
}

func (r *Review) find(path string) *Change {
	at, found := slices.BinarySearchFunc(r.Changes, path, func(c *Change, path string) int {
		return fsx.Compare(c.Path, path)
	})
	if found {
		return r.Changes[at]
	}
	return nil
}

func (r *Review) split(path string) (dir, rel string) {
	return r.repo.Split(path, func(head string) bool { return r.find(head) != nil || fsx.Probe(head).Exists() })
}

// Classify gives each change its scope, pairs renames, and decides what is listed.
func (r *Review) Classify(ctx context.Context) {
	var candidates []gitrepo.Candidate
	var asked []*Change
	for i, c := range r.Changes {
		holds := i+1 < len(r.Changes) && fsx.Beneath(r.Changes[i+1].Path, c.Path)
		c.implied = c.IsDir() && holds && c.Kind() != Modified
		c.Scope = r.ScopeOf(c.Path, c.Old.Mode.IsDir() || c.New.Mode.IsDir())
		if c.Scope == Project && c.Path != r.Root {
			candidates = append(candidates, gitrepo.Candidate{Path: c.Path, IsDir: c.IsDir()})
			asked = append(asked, c)
		} else if c.Scope == Git {
			_, rel := r.split(c.Path)
			dirComesOrGoes := c.IsDir() && c.Kind() != Modified
			isPlainLog := fsx.Within(rel, "logs") && rel != "logs/refs/stash"
			c.implied = dirComesOrGoes || gitdir.KindOf(rel) == gitdir.Object || isPlainLog
		}
	}
	for i, top := range r.repo.Ignored(ctx, candidates) {
		if top != "" {
			asked[i].Scope = Ignored
			asked[i].group = top
		}
	}
	r.pairRenames()
}

// ClassifyTracked is Classify for changes that git is known to track.
func (r *Review) ClassifyTracked() {
	for _, c := range r.Changes {
		c.Scope = Project
	}
	r.pairRenames()
}

// ScopeOf tells the scopes apart, except that it counts ignored files as the project's.
func (r *Review) ScopeOf(path string, isDir bool) Scope {
	owner := r.repo.Owner(path, isDir)
	switch {
	case owner != "" && (fsx.Within(owner, r.Root) || owner == r.repo.Dir || owner == r.repo.Common):
		return Git
	case fsx.Within(path, r.Root):
		return Project
	}
	return Outside
}
