//go:build unix

package gitstate

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// Resolution is what applying a workspace means for real repositories.
type Resolution struct {
	Refs      []RefChange
	Staged    map[string][]string // by git directory, the paths whose index entries change
	Conflicts map[string]string   // by path, why the user's change and the task's collide
	Locks     []string            // git's lock files, to hold while the changes are made
	Unchanged map[string]fsx.Stat // the files that must still be as they were read
	Overrides []Override          // the user's refs that a preference moves
	Diverged  []Diverged
	Replaced  map[string]Index // by git directory, the user's index that Staged changes
	Unchecked error            // why git could not say whether all the objects are there

	// Advanced and Switched restate entries for a workspace on its own line. Resolve has used them.
	Advanced, Switched []overlay.Entry
	// Tied lists the paths whose entries in a catch-up are adopted together with Advanced, or not at all.
	Tied []string
	// Shown holds, for a view, the entries that don't follow from the merged files.
	Shown []overlay.Entry

	held map[string]bool // files that a view keeps as the workspace has them
	// These are the facts that change and are no refs: HEAD's position, and a reftable's logs and root refs.
	records    []overlay.Entry
	tableFiles map[string]bool // the files that hold them
	made       map[string]bool // the objects that the merge writes itself
	merged     map[string]bool // the git directories that were merged by meaning
	derived    map[string]bool // files that undo must not simply put back
	stamped    map[string]bool // files whose new content holds the present time
	needs      map[need]bool
}

// RefChange is a ref that moves. An empty value is a ref that does not exist.
type RefChange struct {
	Dir, Name string
	Old, New  string
}

// Diverged is a branch of the project's own repository that both sides have moved, to commits that each has alone.
type Diverged struct {
	Branch     string // in full
	Base, Mine string // where the task found it, and where the user has it
}

// Options adjust Resolve.
type Options struct {
	Prefer func(path string) diff.Side
	Undo   bool // lines are taken out of reflogs too
	// Running means that the entries are from no one instant, so that objects may seem to be missing.
	Running bool
	// LeftOut tells the working files that a switch of branch is to leave alone. It may be nil.
	LeftOut func(path string) bool
	// View means that the result is for a task to see, and not for applying.
	View bool
}

// job is one Resolve. It may merge several times, as it learns from git.
type job struct {
	Options
	ctx       context.Context
	repo      Repo
	entries   []overlay.Entry // as the workspace stores them
	stores    refStores
	histories map[string]*history // by store
	known     answers
	line      *line // nil unless the workspace is on one of its own

	// By git directory with tables that were sealed without facts:
	factless    map[string]bool   // those that were read all the same
	unmergeable map[string]string // why the others weren't; "" if there was no need
}

// Resolve replaces the entries in git directories with changes to the files as
// they are now. Whatever has no meaning of its own is left for the usual merge.
func (r Repo) Resolve(ctx context.Context, entries []overlay.Entry, o Options) ([]overlay.Entry, *Resolution, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute) // a task's object or alternates may be a FIFO
	defer cancel()
	j := r.newJob(ctx, entries, o)
	defer j.close()
	entries = j.tablesAsFiles(entries)
	j.line = j.findLine(entries)
	if j.line == nil {
		return j.mergeChecked(entries)
	}
	entries = overlay.Compose(entries, j.line.advanced)
	carrier := j.switchingRef(entries)
	if o.View || carrier.Name != "" {
		j.planSwitch(j.line, entries)
	}
	merged, res, err := j.mergeChecked(overlay.Compose(entries, j.line.switched))
	if err == nil && len(j.line.switched) > 0 && !o.View && !res.moves(carrier.Dir, carrier.Name) {
		j.line.switched = nil // HEAD stays after all, and so must the files
		j.line.names = nil
		merged, res, err = j.mergeChecked(entries)
	}
	if err != nil {
		return nil, nil, err
	}
	res.Advanced = j.line.advanced
	res.Switched = j.line.switched
	res.Tied = j.line.tiedToPosition(r)
	return merged, res, nil
}

func (r Repo) newJob(ctx context.Context, entries []overlay.Entry, o Options) *job {
	return &job{
		Options:     o,
		ctx:         ctx,
		repo:        r,
		entries:     entries,
		stores:      refStores{},
		histories:   map[string]*history{},
		known:       answers{missing: map[need]bool{}, commits: map[string]string{}},
		factless:    map[string]bool{},
		unmergeable: map[string]string{},
	}
}

func (j *job) close() {
	for _, h := range j.histories {
		h.close()
	}
}

// switchingRef names the ref whose move takes the user to the task's commit, if one does. That is HEAD
// if the task switched, and the branch if the user is on the same one and has no commits of their own on it.
func (j *job) switchingRef(entries []overlay.Entry) RefChange {
	l := j.line
	if l.at.head() != l.real.head() {
		if changed(entries, j.repo.Dir+"/HEAD") == nil {
			return RefChange{}
		}
		return RefChange{Dir: j.repo.Dir, Name: "HEAD"}
	}
	move := changed(entries, j.repo.Common+factMark+l.at.Branch)
	if move == nil || move.Before.Unknown || l.real.Commit == l.began.Commit {
		return RefChange{}
	}
	found := value(move.Before)
	if found == l.real.Commit || j.history(j.repo.Common).overtakes(l.at.Commit, l.real.Commit, found) {
		return RefChange{Dir: j.repo.Common, Name: l.at.Branch}
	}
	return RefChange{}
}

func (res *Resolution) moves(dir, name string) bool {
	return slices.ContainsFunc(res.Refs, func(ref RefChange) bool { return ref.Dir == dir && ref.Name == name })
}

// mergeChecked merges until git has nothing new to say about the objects that the result needs.
func (j *job) mergeChecked(entries []overlay.Entry) ([]overlay.Entry, *Resolution, error) {
	for {
		merged, res, err := j.merge(entries)
		if err != nil || j.Running || j.View {
			return merged, res, err
		}
		before := j.known.count()
		res.Unchecked = j.repo.examine(j.ctx, merged, res, j.known)
		if res.Unchecked != nil || j.known.count() == before {
			return merged, res, j.ctx.Err()
		}
	}
}

func (j *job) merge(entries []overlay.Entry) ([]overlay.Entry, *Resolution, error) {
	r := j.repo
	res := &Resolution{
		Staged:     map[string][]string{},
		Replaced:   map[string]Index{},
		Conflicts:  map[string]string{},
		Unchanged:  map[string]fsx.Stat{},
		merged:     map[string]bool{},
		derived:    map[string]bool{},
		stamped:    map[string]bool{},
		needs:      map[need]bool{},
		held:       map[string]bool{},
		tableFiles: map[string]bool{},
		made:       map[string]bool{},
	}
	dirs := r.group(entries, nil)
	maps.DeleteFunc(dirs, func(dir string, _ []int) bool {
		return r.Owner(dir, true) == "" && refsAreOnlyFiles(entries, dir)
	})
	for _, dir := range []string{r.Dir, r.Common} {
		if j.View && dir != "" && dirs[dir] == nil {
			dirs[dir] = []int{} // a view may have things to show in it all the same
		}
	}
	if len(dirs) == 0 {
		return entries, res, nil
	}
	taken := make([]bool, len(entries))
	var out []overlay.Entry
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		own := make([]overlay.Entry, len(dirs[dir]))
		for n, i := range dirs[dir] {
			own[n] = entries[i]
			taken[i] = true
		}
		m := merger{
			Resolution: res,
			job:        j,
			dir:        dir,
			store:      r.storeOf(dir),
			all:        entries,
			out:        map[string]overlay.Entry{},
		}
		if err := m.merge(own); err != nil {
			return nil, nil, err
		}
		out = slices.AppendSeq(out, maps.Values(m.out))
	}
	for i := range entries {
		if !taken[i] {
			out = append(out, entries[i])
		}
	}
	overlay.Sort(out)
	overlay.Sort(res.Shown)
	// A worktree's merge may write an object that its repository's does too.
	out = slices.CompactFunc(out, func(a, b overlay.Entry) bool { return a.Path == b.Path })
	return out, res, nil
}

// Derived reports whether a change only carries out something that Undo covers,
// or is never taken back.
func (res *Resolution) Derived(path string) bool { return res.derived[path] }

// Stamped reports whether a change's content depends on when it was worked out.
func (res *Resolution) Stamped(path string) bool { return res.stamped[path] }

// IsTable reports whether a change only stores refs and logs, under a name and in bytes that depend on all the others.
func (res *Resolution) IsTable(path string) bool { return res.tableFiles[path] }

// Records returns the changes that a reftable gets beside its refs, as if they were to files.
func (res *Resolution) Records() (files []overlay.Entry) {
	for _, e := range res.records {
		if dir, name := factName(e); name != positionFact {
			files = append(files, overlay.Entry{Path: dir + "/" + name, Before: e.Before, After: e.After})
		}
	}
	return files
}

// Undo returns the entries that move the refs back, and what else a reftable holds.
func (res *Resolution) Undo() (entries []overlay.Entry) {
	for _, ref := range res.Refs {
		if res.merged[ref.Dir] && ref.Name != "HEAD" {
			entries = append(entries, fact(ref.Dir, ref.Name, ref.New, ref.Old))
		}
	}
	for _, e := range res.records {
		entries = append(entries, overlay.Entry{Path: e.Path, Before: e.After, After: e.Before, Flags: overlay.Virtual})
	}
	return entries
}

// Diverged returns the branches on which the commits of a workspace would have to be replayed.
func (r Repo) Diverged(ctx context.Context, entries []overlay.Entry) ([]Diverged, error) {
	// Whether it could be applied is not asked.
	options := Options{Prefer: func(string) diff.Side { return diff.Neither }, Running: true}
	_, res, err := r.Resolve(ctx, entries, options)
	if err != nil {
		return nil, err
	}
	return res.Diverged, nil
}
