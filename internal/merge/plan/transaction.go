package plan

import (
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/inuse"
	"github.com/ws/ws/internal/format/sqlite"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/rollback"
)

// Transaction returns the file operations that carry out the plan, and the entries that would undo them. The plan must
// be classified and have no conflicts. The new content is to be staged in dir.
func (p *Plan) Transaction(dir string) (rollback.Plan, []overlay.Entry) {
	plan := rollback.Plan{Dir: dir, Ops: make([]rollback.Op, len(p.Changes)), Unchanged: map[string]fsx.Stat{}}
	plan.HasWriter = inuse.IsOpenForWriting
	maps.Copy(plan.Unchanged, p.GitState.Unchanged)
	times := p.times()
	originals := p.originals()
	for i, c := range p.Changes {
		content := rollback.Content{
			Mode:   c.New.Mode,
			Size:   c.New.Size,
			Hash:   c.New.Hash,
			Link:   c.New.Link,
			Owner:  c.New.Owner,
			Mtime:  times[i],
			Source: c.New.Source,

			Original:        originals[c],
			UserAttrs:       c.Attrs,
			KeepsCapability: p.isUndo || c.New.SameContent(c.Old),
		}
		plan.Ops[i] = rollback.Op{Path: c.Path, Old: c.RealStat, New: content}
	}
	for _, lock := range p.GitState.Locks {
		// A directory that comes or goes whole has no room for a lock, and needs none.
		if parent := fsx.Parent(lock); p.Find(parent) == nil && fsx.Probe(parent).IsDir() {
			plan.Locks = append(plan.Locks, lock)
		}
	}
	undo := slices.Grow(p.GitState.Undo(), len(p.Changes))
	for i, kept := range plan.Kept() {
		c := p.Changes[i]
		if p.GitState.IsStorage(c.Path) || p.GitState.IsAdded(c.Path) {
			continue
		}
		e := overlay.Entry{Path: c.Path, Before: c.New, After: c.Old}
		e.Before.Ino = 0
		e.After.Source = kept
		undo = append(undo, e)
	}
	for _, c := range p.Companions {
		if _, suffix := sqlite.Split(c.Path); suffix == sqlite.Index {
			continue
		}
		plan.Unchanged[c.Path] = c.RealStat
		// The undo must know whether they are still what the other files belong with.
		same := c.Old
		same.Source = fsx.Source{}
		undo = append(undo, overlay.Entry{Path: c.Path, Before: same, After: same})
	}
	overlay.Sort(undo)
	return plan, undo
}

// Indexes returns the git index files that the changes write.
func (p *Plan) Indexes() (paths []string) {
	for _, c := range p.Changes {
		if _, rel := p.SplitGitPath(c.Path); rel == "index" && c.New.Mode.IsRegular() {
			paths = append(paths, c.Path)
		}
	}
	return paths
}

// Entries returns the changes as the entries of a layer, which shows the project as applying the plan would leave it.
func (p *Plan) Entries() []overlay.Entry {
	entries := make([]overlay.Entry, 0, len(p.Changes))
	for _, c := range p.Changes {
		if !p.GitState.IsStorage(c.Path) {
			entries = append(entries, overlay.Entry{Path: c.Path, Before: c.Old, After: c.New})
		}
	}
	return overlay.Compose(entries, p.GitState.Parts)
}
