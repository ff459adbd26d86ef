//go:build linux

package gitstate

import (
	"bytes"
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
		return m.reflog(e, rel)
	case rel == "index":
		return m.index(e)
	case slices.Contains(notes, rel):
		m.derived[e.Path] = true
		if now, _, err := overlay.Real(e.Path, e.Before); err != nil || now.Same(e.Before) {
			return errors.Join(err, m.write(e.Path, e.After))
		}
	case rel == "HEAD":
		return m.head(e)
	default:
		if m.out[e.Path] = e; rel == "config" || rel == "shallow" || rel == "reftable/tables.list" {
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
	if parent := fsx.Parent(path); v.Mode.Exists() && !fsx.Probe(parent).IsDir() && !m.out[parent].After.Mode.IsDir() {
		m.derived[parent] = true
		return m.write(parent, overlay.Version{Mode: fsx.Probe(m.dir).Mode})
	}
	return nil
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
		if unknown != nil || !same(base) {
			if collisions = append(collisions, text.Path(name)); m.Prefer(e.Path) == diff.Mine {
				continue
			}
		}
		names = append(names, name)
	}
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

// reflog appends the lines that the task added. Only the stash's loses any:
// elsewhere a missing line is git gc at work, not a decision.
func (m *merger) reflog(e overlay.Entry, rel string) error {
	if !e.After.Mode.IsRegular() && !e.Before.Mode.IsRegular() {
		return nil
	}
	now, _, err := overlay.Real(e.Path, e.Before)
	if err != nil {
		return err
	}
	mine, err1 := now.Read()
	theirs, err2 := e.After.Read()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	base, _ := e.Before.Read() // without it, lines are only added
	// Dropping a stash rewrites the first field of the next line, so that is left out.
	key := func(line []byte) string { return string(line[bytes.IndexByte(line, ' ')+1:]) }
	keys := func(data []byte) map[string]bool {
		set := map[string]bool{}
		for line := range bytes.Lines(data) {
			set[key(line)] = true
		}
		return set
	}
	inBase, inMine, inTheirs := keys(base), keys(mine), keys(theirs)
	var merged []byte
	for line := range bytes.Lines(mine) {
		if dropped := inBase[key(line)] && !inTheirs[key(line)]; !dropped || !m.Options.Undo && rel != "logs/refs/stash" {
			merged = append(merged, line...)
		}
	}
	for line := range bytes.Lines(theirs) {
		if !inBase[key(line)] && !inMine[key(line)] {
			merged = append(merged, line...)
		}
	}
	switch {
	case bytes.Equal(merged, mine):
		return nil
	case len(merged) == 0:
		return m.write(e.Path, overlay.Version{})
	}
	return m.writeData(e.Path, merged)
}

// finish moves the refs, each only from the value that the task started with.
func (m *merger) finish() error {
	packedPath := m.dir + "/packed-refs"
	stash := m.dir + refMark + "refs/stash"
	stashLog, stashed := m.out[m.dir+"/logs/refs/stash"]
	if stashed = stashed && m.merged[m.dir]; stashed && overlay.Find(m.refs, stash) == nil {
		m.refs = append(m.refs, overlay.Entry{Path: stash})
	}
	if len(m.refs) == 0 {
		return nil
	}
	packedFile, st, err := overlay.Real(packedPath, overlay.Version{})
	if err != nil {
		return err
	}
	packedData, err := packedFile.Read()
	if err != nil {
		return err
	}
	m.Unchanged[packedPath] = st
	m.lock(packedPath)
	packed, deleted := parsePacked(packedData), map[string]bool{}
	for _, e := range m.refs {
		name := e.Path[len(m.dir+refMark):]
		path, old, target := m.dir+"/"+name, packed[name], value(e.After)
		loose, st, err := overlay.Real(path, overlay.Version{})
		if err != nil {
			return err
		}
		if loose.Mode.IsRegular() {
			old = value(loose)
		}
		if e.Path == stash && stashed {
			// The stash is its log, which has been merged: the ref is its last line.
			log, _ := stashLog.After.Read()
			target = ""
			for line := range strings.Lines(string(log)) {
				if fields := strings.Fields(line); len(fields) > 1 {
					target = fields[1]
				}
			}
		} else if moved := e.Before.Unknown || old != value(e.Before); moved && old != target && !m.settle(path, "you and the task both moved "+name) {
			delete(m.out, m.dir+"/logs/"+name)
			continue
		}
		if old == target {
			continue
		}
		m.Refs, m.derived[path] = append(m.Refs, RefChange{m.dir, name, old, target}), true
		if !st.IsDir() {
			m.Unchanged[path] = st
		}
		m.lock(path)
		if deleted[name] = target == ""; deleted[name] {
			err = errors.Join(m.unlink(path), m.unlink(m.dir+"/logs/"+name))
		} else {
			err = m.writeData(path, []byte(target+"\n"))
		}
		if err != nil {
			return err
		}
	}
	return m.dropPacked(packedPath, packedData, deleted)
}

// unlink deletes a file, unless a directory is to take its name.
func (m *merger) unlink(path string) error {
	if m.out[path].After.Mode.IsDir() || !fsx.Probe(path).IsRegular() {
		return nil
	}
	return m.write(path, overlay.Version{})
}

func (m *merger) dropPacked(path string, data []byte, deleted map[string]bool) error {
	var kept []byte
	dropping := false
	for line := range bytes.Lines(data) {
		if line[0] != '^' { // which belongs to the tag above it
			_, name, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
			dropping = deleted[name]
		}
		if !dropping {
			kept = append(kept, line...)
		}
	}
	if len(kept) == len(data) {
		return nil
	}
	m.derived[path] = true
	return m.writeData(path, kept)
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
