//go:build unix

package review

import (
	"maps"
	"slices"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/sqlite"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/rollback"
)

// Transaction returns the file operations that carry out a classified Review
// without conflicts, to be staged in dir, and the entries that would undo them.
//
// Deprecated: This is plumbing, and stays only because it was released. Use package workspace.
func (r *Review) Transaction(dir string) (rollback.Plan, []overlay.Entry) {
	plan := rollback.Plan{Dir: dir, Ops: make([]rollback.Op, len(r.Changes)), Unchanged: map[string]fsx.Stat{}}
	maps.Copy(plan.Unchanged, r.git.Unchanged)
	times := r.times()
	originals := r.originals()
	for i, c := range r.Changes {
		content := rollback.Content{
			Mode:   c.New.Mode,
			Size:   c.New.Size,
			Hash:   c.New.Hash,
			Link:   c.New.Link,
			Owner:  c.New.Owner,
			Mtime:  times[i],
			Source: c.New.Source,

			Original:        originals[c],
			UserAttrs:       c.attrs,
			KeepsCapability: r.isUndo || c.New.SameContent(c.Old),
		}
		plan.Ops[i] = rollback.Op{Path: c.Path, Old: c.real, New: content}
	}
	for _, lock := range r.git.Locks {
		// A directory that comes or goes whole has no room for a lock, and needs none.
		if parent := fsx.Parent(lock); r.find(parent) == nil && fsx.Probe(parent).IsDir() {
			plan.Locks = append(plan.Locks, lock)
		}
	}
	undo := slices.Grow(r.git.Undo(), len(r.Changes))
	for i, kept := range plan.Kept() {
		c := r.Changes[i]
		if r.git.IsStorage(c.Path) || r.git.IsAdded(c.Path) {
			continue
		}
		e := overlay.Entry{Path: c.Path, Before: c.New, After: c.Old}
		e.Before.Ino = 0
		e.After.Source = kept
		undo = append(undo, e)
	}
	for _, c := range r.companions {
		if _, suffix := sqlite.Split(c.Path); suffix == sqlite.Index {
			continue
		}
		plan.Unchanged[c.Path] = c.real
		// The undo must know whether they are still what the other files belong with.
		same := c.Old
		same.Source = fsx.Source{}
		undo = append(undo, overlay.Entry{Path: c.Path, Before: same, After: same})
	}
	overlay.Sort(undo)
	return plan, undo
}

// Indexes returns the git index files that the changes write.
func (r *Review) Indexes() (paths []string) {
	for _, c := range r.Changes {
		if _, rel := r.split(c.Path); rel == "index" && c.New.Mode.IsRegular() {
			paths = append(paths, c.Path)
		}
	}
	return paths
}

// Entries returns the changes as a layer that shows the project as applying would leave it.
func (r *Review) Entries() []overlay.Entry {
	entries := make([]overlay.Entry, 0, len(r.Changes))
	for _, c := range r.Changes {
		if !r.git.IsStorage(c.Path) {
			entries = append(entries, overlay.Entry{Path: c.Path, Before: c.Old, After: c.New})
		}
	}
	return overlay.Compose(entries, r.git.Parts)
}
