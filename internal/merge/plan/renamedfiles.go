package plan

import (
	"context"
	"math"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/overlay"
)

// mergeRenamedFiles carries one side's edits to the name that the other side has given the file. If the edits collide
// under the new name, the conflict stays at the old name.
func (p *planner) mergeRenamedFiles() error {
	var edited, missing []int // entries, by what the user did to their files
	for i := range p.entries {
		e, mine := &p.entries[i], p.real[i].version
		switch {
		case e.Unchanged() || !e.Before.Mode.IsRegular() || mine.Same(e.Before) || !p.mayBeRenamed(e):
		case mine.Mode.IsRegular() && !e.After.Mode.Exists():
			edited = append(edited, i)
		case !mine.Mode.Exists() && (e.After.Mode.IsRegular() || !e.After.Mode.Exists() && !p.Undo):
			missing = append(missing, i)
		}
	}
	if err := p.mergeTasksRenames(edited); err != nil {
		return err
	}
	return p.mergeUsersRenames(missing)
}

// mayBeRenamed reports whether an entry may take part in a rename.
func (p *planner) mayBeRenamed(e *overlay.Entry) bool {
	isPlain := e.Flags&(overlay.Hidden|overlay.Marked|overlay.Torn) == 0 && !e.Before.Unknown
	// In a workspace that stands still, a path that the user's commits have changed since goes with the checkout.
	isSwitched := overlay.Find(p.plan.GitState.Switched, e.Path) != nil
	if !isPlain || isSwitched || p.plan.ScopeOf(e.Path, false) != Project {
		return false
	}
	c := p.changes[e.Path]
	return c == nil || !c.InDatabase
}

// taskRenames returns the new names of the files that the task renamed, by their old names.
func (p *planner) taskRenames() map[string]string {
	var deleted, added []*Change
	for i := range p.entries {
		e := &p.entries[i]
		c := &Change{Path: e.Path, Old: e.Before, New: e.After}
		switch {
		case !p.mayBeRenamed(e):
		case e.Before.Size > 0 && !e.After.Mode.Exists():
			deleted = append(deleted, c)
		case e.After.Size > 0 && !e.Before.Mode.Exists():
			added = append(added, c)
		}
	}
	return newNames(deleted, added)
}

func newNames(deleted, added []*Change) map[string]string {
	pairFiles(deleted, added)
	names := map[string]string{}
	for _, c := range added {
		if c.From != nil {
			names[c.From.Path] = c.Path
		}
	}
	return names
}

// mergeTasksRenames carries the user's edits to the new names of the files that the task renamed. edited holds the
// indexes of the entries that the task deleted and the user edited.
func (p *planner) mergeTasksRenames(edited []int) error {
	if len(edited) == 0 {
		return nil
	}
	renames := p.taskRenames()
	for _, i := range edited {
		e, real := &p.entries[i], p.real[i]
		target := p.changes[renames[e.Path]]
		if target == nil || target.Old.Mode.Exists() {
			continue
		}
		merged := &Change{Path: e.Path, Old: real.version, New: target.New, RealStat: real.stat}
		conflict, err := mergeFile(merged, e.Before, p.rules[e.Path], diff.Neither)
		if err != nil {
			return err
		}
		if conflict != "" {
			p.explain(e.Path, "the task renamed it to "+p.shown(target.Path)+", and "+conflict)
			continue
		}
		target.New = merged.New
		target.Merged = true
		p.changes[e.Path] = &Change{Path: e.Path, Old: merged.Old, RealStat: merged.RealStat}
		p.noteMove(e.Path, target.Path)
	}
	return nil
}

// shown returns a path as a message names it.
func (p *planner) shown(path string) string { return text.Path(p.plan.Name(path)) }

// explain replaces the reason for the conflict at path, unless a preference has settled the conflict.
func (p *planner) explain(path, why string) {
	if c := p.changes[path]; c != nil && c.Conflict != "" {
		c.Conflict = why
	}
}

func (p *planner) noteMove(from, to string) {
	p.together[from] = true
	p.together[to] = true
	p.moves = append(p.moves, [2]string{from, to})
}

// mergeUsersRenames carries the task's edits to the new names of the files that the user renamed. missing holds the
// indexes of the entries whose real files are gone.
func (p *planner) mergeUsersRenames(missing []int) error {
	if len(missing) == 0 {
		return nil
	}
	var deleted []*Change
	earliest := int64(math.MaxInt64)
	for _, i := range missing {
		e := &p.entries[i]
		earliest = min(earliest, p.lastSeen(e))
		if e.Before.Size > 0 {
			deleted = append(deleted, &Change{Path: e.Path, Old: e.Before})
		}
	}
	renames := newNames(deleted, p.addedByUser(earliest))
	for _, i := range missing {
		e := &p.entries[i]
		if target := renames[e.Path]; target != "" && p.arrival(target, fsx.Probe(target)) >= p.lastSeen(e) {
			if err := p.mergeAtNewName(e, target); err != nil {
				return err
			}
		}
	}
	return nil
}

// lastSeen returns a time at which an entry's real file was still at its path. A file that was at another path by then
// can't be the renamed file.
func (p *planner) lastSeen(e *overlay.Entry) int64 {
	written := e.After.Mtime
	if dir := overlay.Find(p.entries, fsx.Parent(e.Path)); dir != nil && !e.After.Mode.Exists() {
		written = dir.After.Mtime
	}
	if written > time.Now().UnixNano() {
		written = 0
	}
	return max(e.Before.Ctime, written)
}

// mostSearched bounds the search for new names in a project without git.
const mostSearched = 50_000

// newPaths returns the project's real paths that may be new. Without git, those are the paths that may have been made
// or moved since the time since.
func (p *planner) newPaths(since int64) (paths []string) {
	if p.plan.Repo.Top != "" {
		return p.plan.Repo.Newcomers(p.ctx, p.Began)
	}
	searched := 0
	_ = fsx.Walk(p.Root, func(path string, st fsx.Stat) bool { // a rename that this misses stays a conflict
		searched++
		// A rename changes the directory that it is into, and of the file only its ctime.
		if st.Btime >= since || st.Ctime != st.Mtime || fsx.Probe(fsx.Parent(path)).Ctime >= since {
			paths = append(paths, path)
		}
		return searched < mostSearched && fsx.Base(path) != "node_modules" && fsx.Base(path) != ".git"
	})
	return paths
}

// addedByUser returns, as additions, the real files that the user may have put in place since the time since.
func (p *planner) addedByUser(since int64) (added []*Change) {
	for _, path := range p.newPaths(since) {
		st := fsx.Probe(path)
		if !st.IsRegular() || st.Size == 0 || !fsx.Beneath(path, p.Root) || p.arrival(path, st) < since {
			continue
		}
		if e := overlay.Find(p.entries, path); e != nil && (!e.Unchanged() || e.Before.Mode.Exists()) {
			continue
		}
		v, _, err := overlay.Real(path, overlay.Version{})
		if err == nil {
			added = append(added, &Change{Path: path, New: v})
		}
	}
	return added
}

// arrival returns the latest time at which a real file can have come to its path, by itself or with a directory.
func (p *planner) arrival(path string, st fsx.Stat) int64 {
	latest := st.Ctime
	for dir := fsx.Parent(path); fsx.Beneath(dir, p.Root); dir = fsx.Parent(dir) {
		if overlay.Find(p.entries, dir) == nil { // or else the task found it there
			latest = max(latest, fsx.Probe(dir).Ctime)
		}
	}
	return latest
}

// mergeAtNewName makes the task's change of a file at target, the name that the user has given the file.
func (p *planner) mergeAtNewName(e *overlay.Entry, target string) error {
	mine, st, err := overlay.Real(target, overlay.Version{})
	if err != nil || !mine.Mode.IsRegular() {
		return err
	}
	c := &Change{Path: target, Old: mine, New: e.After, RealStat: st}
	if !e.After.Mode.Exists() {
		prefer := p.Prefer(target)
		if prefer == diff.Neither {
			c.Conflict = "you renamed " + p.shown(e.Path) + " to this, and the task deleted it or gave it another name"
		}
		if prefer != diff.Mine {
			p.changes[target] = c
		}
		return nil
	}
	if p.isInDeletedDir(target) {
		// A view could not show it there, and a task that went on from that view would lose the edit.
		removal := "the task deleted that directory"
		if p.Undo {
			removal = "the undo removes that directory"
		}
		p.explain(e.Path, "you renamed it to "+p.shown(target)+", and "+removal)
		return nil
	}
	conflict, err := mergeFile(c, e.Before, p.rules[e.Path], diff.Neither)
	if err != nil {
		return err
	}
	if conflict != "" {
		p.explain(e.Path, "you renamed it to "+p.shown(target)+", and "+conflict)
		return nil
	}
	delete(p.changes, e.Path)
	if !c.Old.Same(c.New) {
		p.changes[target] = c
	}
	p.noteMove(e.Path, target)
	return nil
}

// isInDeletedDir reports whether the task has deleted or replaced a directory above a path.
func (p *planner) isInDeletedDir(path string) bool {
	for dir := fsx.Parent(path); fsx.Beneath(dir, p.Root); dir = fsx.Parent(dir) {
		e := overlay.Find(p.entries, dir)
		if e != nil && e.Before.Mode.IsDir() && !e.After.Mode.IsDir() {
			return true
		}
	}
	return false
}

// UnderNewNames returns entries in which each file that the user has renamed has its new name, as a review shows it.
// The paths that the user types can then be matched against the entries.
func UnderNewNames(ctx context.Context, entries []overlay.Entry, o Options) ([]overlay.Entry, error) {
	var missing []overlay.Entry
	for _, e := range entries {
		isEdit := e.Before.Mode.IsRegular() && e.After.Mode.IsRegular() && !e.IsGitPart()
		if isEdit && !e.Unchanged() && !fsx.Probe(e.Path).Exists() {
			missing = append(missing, e)
		}
	}
	if len(missing) == 0 {
		return entries, nil
	}
	p, err := runPlanner(ctx, entries, o, nil)
	if err != nil {
		return nil, err
	}
	var renamed []overlay.Entry
	for _, move := range p.moves {
		if c := p.changes[move[1]]; c != nil && overlay.Find(missing, move[0]) != nil {
			renamed = append(renamed, overlay.Entry{Path: move[0], Flags: overlay.Rebased})
			renamed = append(renamed, c.AsRebased(c.Path))
		}
	}
	overlay.Sort(renamed)
	return overlay.Compose(entries, renamed), nil
}
