//go:build linux

package gitstate

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
)

// Resolution is what applying a workspace means for real repositories.
type Resolution struct {
	Refs      []RefChange
	Staged    map[string][]string // by git directory, the paths whose index entries change
	Conflicts map[string]string   // by path, why the user's change and the task's collide
	Locks     []string
	Unchanged map[string]fsx.Stat

	merged  map[string]bool // the git directories that were merged by meaning
	derived map[string]bool // files that undo must not simply put back
}

// RefChange is a ref that moves. An empty value is a ref that does not exist.
type RefChange struct {
	Dir, Name string
	Old, New  string
}

// Options adjust Resolve.
type Options struct {
	Prefer func(path string) diff.Side
	Undo   bool // lines are taken out of reflogs too
}

// Resolve replaces the entries in git directories with changes to the files as
// they are now. Whatever has no meaning of its own is left for the usual merge.
func (r Repo) Resolve(entries []overlay.Entry, o Options) ([]overlay.Entry, *Resolution, error) {
	res := &Resolution{Staged: map[string][]string{}, Conflicts: map[string]string{}, Unchanged: map[string]fsx.Stat{},
		merged: map[string]bool{}, derived: map[string]bool{}}
	dirs := r.group(entries, nil)
	if len(dirs) == 0 {
		return entries, res, nil
	}
	taken := make([]bool, len(entries))
	var out []overlay.Entry
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		m := merger{Resolution: res, Options: o, dir: dir, all: entries, out: map[string]overlay.Entry{}}
		head := overlay.Find(entries, dir+"/HEAD")
		res.merged[dir] = fsx.Probe(dir+"/HEAD").Exists() && (head == nil || head.After.Mode.Exists())
		for _, i := range dirs[dir] {
			taken[i] = true
			if err := m.take(entries[i]); err != nil {
				return nil, nil, err
			}
		}
		if err := m.finish(); err != nil {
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
	return out, res, nil
}

// merger resolves one git directory.
type merger struct {
	*Resolution
	Options
	dir  string
	all  []overlay.Entry
	refs []overlay.Entry
	logs []overlay.Entry // they wait until it is known which refs move
	out  map[string]overlay.Entry
}

// notes are files that git rewrites all the time and never needs again.
var notes = []string{"COMMIT_EDITMSG", "FETCH_HEAD", "ORIG_HEAD", "AUTO_MERGE", "TAG_EDITMSG"}

// disposable reports whether a file is a cache, a lock or a leftover.
func disposable(rel string) bool {
	name := fsx.Base(rel)
	return strings.HasSuffix(rel, ".lock") && !strings.HasPrefix(rel, "hooks/") || strings.HasPrefix(rel, "sharedindex.") ||
		slices.Contains([]string{"gc.pid", "gc.log", "info/refs", "packed-refs"}, rel) || fsx.Within(rel, "lfs/tmp") ||
		Bulk(rel) && (fsx.Within(rel, "objects/info") || strings.HasPrefix(name, "multi-pack-index") || strings.HasPrefix(name, "tmp_"))
}

func (m *merger) take(e overlay.Entry) error {
	rel := e.Path[len(m.dir)+1:]
	isRef := e.Flags&overlay.Virtual != 0
	if !m.merged[m.dir] {
		return m.takeWhole(e, rel)
	}
	switch {
	case e.Unchanged():
		if e.After.Mode.IsDir() && !Bulk(rel) && !fsx.Within(rel, "refs") && !fsx.Within(rel, "logs") {
			m.out[e.Path] = e
		}
	case isRef:
		m.refs = append(m.refs, e)
	case disposable(rel), fsx.Within(rel, "refs"):
	case Bulk(rel):
		if e.After.Mode.IsRegular() && !fsx.Probe(e.Path).Exists() {
			m.derived[e.Path] = true // by then other commits may need it
			return m.write(e.Path, e.After)
		}
	case fsx.Within(rel, "logs"):
		m.logs = append(m.logs, e)
	case rel == "index":
		return m.index(e)
	case slices.Contains(notes, rel):
		m.derived[e.Path] = true
		if now, _, err := overlay.Real(e.Path, e.Before); err != nil || now.Same(e.Before) {
			return errors.Join(err, m.write(e.Path, e.After))
		}
	case rel == "HEAD":
		return m.head(e)
	case rel == "config" || rel == "config.worktree":
		return m.config(e)
	default:
		if m.out[e.Path] = e; rel == "shallow" || rel == "reftable/tables.list" {
			m.lock(e.Path)
		}
	}
	return nil
}

// takeWhole handles a repository that is created or deleted, file by file.
func (m *merger) takeWhole(e overlay.Entry, rel string) error {
	if e.Flags&overlay.Virtual != 0 {
		m.Refs = append(m.Refs, RefChange{m.dir, rel[1:], value(e.Before), value(e.After)})
		return nil
	}
	if rel == "index" && e.Before.Mode.IsRegular() {
		now, _, err := overlay.Real(e.Path, e.Before)
		read := indexReader(m.dir, m.all)
		before, err1 := read(e.Before)
		after, err2 := read(now)
		if errors.Join(err, err1, err2) == nil && len(Differences(before, after)) == 0 {
			e.Before = now // a git status since then is no edit
		}
	}
	m.out[e.Path] = e
	return nil
}

// write makes path hold v, whatever it holds now, and creates its directories.
func (m *merger) write(path string, v overlay.Version) error {
	now, _, err := overlay.Real(path, overlay.Version{})
	if err != nil || now.Same(v) {
		return err
	}
	m.out[path] = overlay.Entry{Path: path, Before: now, After: v}
	if now.Mode.IsDir() && v.Mode.IsRegular() {
		return m.clearDirs(path)
	}
	if parent := fsx.Parent(path); v.Mode.Exists() && !fsx.Probe(parent).IsDir() && !m.out[parent].After.Mode.IsDir() {
		if !fsx.Probe(parent).Exists() {
			m.derived[parent] = true
		}
		return m.write(parent, overlay.Version{Mode: fsx.Probe(m.dir).Mode})
	}
	return nil
}

// clearDirs deletes the directories beneath dir, which git leaves behind when it deletes refs.
func (m *merger) clearDirs(dir string) error {
	var failed error
	err := fsx.Walk(dir, func(path string, st fsx.Stat) bool {
		if st.IsDir() {
			m.derived[path] = true
			failed = errors.Join(failed, m.write(path, overlay.Version{}))
		}
		return true
	})
	return errors.Join(err, failed)
}

func (m *merger) writeData(path string, data []byte) error {
	mode := fsx.Probe(m.dir).Mode & 0o666 // as core.sharedRepository or the umask had it
	if st := fsx.Probe(path); st.IsRegular() {
		mode = st.Mode
	}
	return m.write(path, overlay.WithData(mode, data))
}

func (m *merger) lock(path string) { m.Locks = append(m.Locks, path+".lock") }

// settle reports whether the task's side of a collision is to be taken, and
// records a conflict if nobody has said.
func (m *merger) settle(path, why string) bool {
	side := m.Prefer(path)
	if side == diff.Neither {
		m.Conflicts[path] = why
	}
	return side != diff.Mine
}

func (m *merger) head(e overlay.Entry) error {
	now, _, err := overlay.Real(e.Path, e.Before)
	if err != nil || now.SameContent(e.After) || !now.SameContent(e.Before) && !m.settle(e.Path, "you and the task both switched HEAD") {
		return err
	}
	m.Refs = append(m.Refs, RefChange{m.dir, "HEAD", value(now), value(e.After)})
	m.lock(e.Path)
	return m.write(e.Path, e.After)
}

func (m *merger) index(e overlay.Entry) error {
	now, st, err := overlay.Real(e.Path, e.Before)
	if err != nil {
		return err
	}
	read := indexReader(m.dir, m.all)
	mine, err1 := read(now)
	theirs, err2 := read(e.After)
	base, unknown := read(e.Before)
	if err1 != nil || err2 != nil {
		m.out[e.Path] = e
		m.lock(e.Path)
		return nil
	}
	if unknown != nil {
		base = mine
	}
	var names, collisions []string
	for _, name := range Differences(base, theirs) {
		same := func(x Index) bool { return slices.EqualFunc(mine.Lookup(name), x.Lookup(name), sameMeaning) }
		if same(theirs) {
			continue
		}
		// An index can't hold both a file and something beneath it.
		var inTheWay []string
		if len(theirs.Lookup(name)) > 0 {
			inTheWay = slices.DeleteFunc(mine.around(name), func(other string) bool { return len(base.Lookup(other))+len(theirs.Lookup(other)) > 0 })
		}
		if unknown != nil || !same(base) || len(inTheWay) > 0 {
			if collisions = append(collisions, text.Path(name)); m.Prefer(e.Path) == diff.Mine {
				continue
			}
		}
		names = append(append(names, name), inTheWay...)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(collisions) > 0 {
		m.settle(e.Path, "you and the task staged different content for "+text.Some(collisions, 5))
	}
	if len(names) == 0 {
		return nil
	}
	m.Staged[m.dir] = names
	m.lock(e.Path)
	return m.writeData(e.Path, mine.with(theirs, names, st.Mtime).encode())
}

// Derived reports whether a change only carries out something that Undo covers,
// or is never taken back.
func (res *Resolution) Derived(path string) bool { return res.derived[path] }

// Undo returns the entries that move the refs back.
func (res *Resolution) Undo() (entries []overlay.Entry) {
	for _, ref := range res.Refs {
		if res.merged[ref.Dir] && ref.Name != "HEAD" {
			entries = append(entries, refEntry(ref.Dir, ref.Name, ref.New, ref.Old))
		}
	}
	return entries
}
