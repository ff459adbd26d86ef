//go:build linux

package gitstate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// Resolution is what applying a workspace means for real repositories.
type Resolution struct {
	Refs      []RefChange
	Staged    map[string][]string // by git directory, the paths whose index entries change
	Conflicts map[string]string   // by path, why the user's change and the task's collide
	Locks     []string
	Unchanged map[string]fsx.Stat
	Overrides []Override
	Replaced  map[string]Index // by git directory, the user's index that Staged changes
	Unchecked error            // why git could not say whether all the objects are there

	merged  map[string]bool // the git directories that were merged by meaning
	derived map[string]bool // files that undo must not simply put back
	stamped map[string]bool // files whose new content holds the present time
	needs   map[need]bool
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
	// Running means that the entries are from no one instant, so that objects may seem to be missing.
	Running bool
}

// Resolve replaces the entries in git directories with changes to the files as
// they are now. Whatever has no meaning of its own is left for the usual merge.
func (r Repo) Resolve(ctx context.Context, entries []overlay.Entry, o Options) ([]overlay.Entry, *Resolution, error) {
	missing := map[need]bool{}
	for {
		merged, res, err := r.resolve(entries, o, missing)
		if err != nil || o.Running {
			return merged, res, err
		}
		maps.DeleteFunc(res.needs, func(n need, _ bool) bool { return missing[n] })
		more, err := r.examine(ctx, merged, res)
		res.Unchecked = err
		if len(more) == 0 {
			return merged, res, ctx.Err()
		}
		maps.Copy(missing, more)
	}
}

func (r Repo) resolve(entries []overlay.Entry, o Options, missing map[need]bool) ([]overlay.Entry, *Resolution, error) {
	res := &Resolution{
		Staged: map[string][]string{}, Replaced: map[string]Index{}, Conflicts: map[string]string{}, Unchanged: map[string]fsx.Stat{},
		merged: map[string]bool{}, derived: map[string]bool{}, stamped: map[string]bool{}, needs: map[need]bool{},
	}
	dirs := r.group(entries, nil)
	if len(dirs) == 0 {
		return entries, res, nil
	}
	taken := make([]bool, len(entries))
	var out []overlay.Entry
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		own := make([]overlay.Entry, len(dirs[dir]))
		for n, i := range dirs[dir] {
			own[n], taken[i] = entries[i], true
		}
		m := merger{Resolution: res, Options: o, dir: dir, store: r.storeOf(dir), all: entries, missing: missing, out: map[string]overlay.Entry{}}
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
	return out, res, nil
}

// merger resolves one git directory.
type merger struct {
	*Resolution
	Options
	dir     string
	store   string // the git directory with its objects and branches
	missing map[need]bool
	all     []overlay.Entry
	refs    []overlay.Entry
	logs    []overlay.Entry // they wait until it is known which refs move
	out     map[string]overlay.Entry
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

// merge resolves the entries of the merger's own directory.
func (m *merger) merge(own []overlay.Entry) error {
	head := overlay.Find(own, m.dir+"/HEAD")
	deleted := head != nil && !head.After.Mode.Exists()
	m.merged[m.dir] = fsx.Probe(m.dir+"/HEAD").Exists() && !deleted
	if !m.merged[m.dir] {
		return m.takeWhole(own)
	}
	for _, e := range own {
		if err := m.take(e); err != nil {
			return err
		}
	}
	if err := m.reftable(); err != nil {
		return err
	}
	return m.finish()
}

func (m *merger) take(e overlay.Entry) error {
	rel := e.Path[len(m.dir)+1:]
	switch {
	case fsx.Within(rel, "reftable"): // reftable takes them together
	case e.Unchanged() && !isLooseObject(rel):
		if e.After.Mode.IsDir() && !Bulk(rel) && !fsx.Within(rel, "refs") && !fsx.Within(rel, "logs") {
			m.out[e.Path] = e
		}
	case e.Flags&overlay.Virtual != 0:
		m.refs = append(m.refs, e)
	case disposable(rel), fsx.Within(rel, "refs"), rel == "HEAD":
	case Bulk(rel):
		// That includes an object which the task only found there, and which has been pruned since.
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
	case rel == "config" || rel == "config.worktree":
		return m.config(e)
	case m.lacksAny(namedInState(rel, e.After)):
		m.refuse(e.Path, objectsGone)
	default:
		m.out[e.Path] = e
		if rel == "shallow" {
			m.lock(e.Path)
		}
	}
	return nil
}

func isLooseObject(rel string) bool {
	name, inObjects := strings.CutPrefix(rel, "objects/")
	return inObjects && IsObjectName(strings.Replace(name, "/", "", 1))
}

func (m *merger) lacksAny(objects []string) (lacking bool) {
	for _, object := range objects {
		lacking = m.lacks(object) || lacking
	}
	return lacking
}

// namedInState returns the objects that a half-done merge, rebase or the like needs for going on or back.
func namedInState(rel string, v overlay.Version) (objects []string) {
	pseudoRef := strings.HasSuffix(rel, "_HEAD") || rel == "MERGE_AUTOSTASH"
	inProgress := fsx.WithinAny(rel, []string{"rebase-merge", "rebase-apply", "sequencer"}) &&
		slices.Contains([]string{"onto", "orig-head", "head", "autostash", "git-rebase-todo"}, fsx.Base(rel))
	if !pseudoRef && !inProgress {
		return nil
	}
	data, _, _ := v.Text() // the usual merge reports what can't be read
	for line := range strings.Lines(string(data)) {
		words := strings.Fields(line)
		objects = append(objects, words[:min(len(words), 2)]...) // a name, or a command and a name
	}
	return objects
}

// takeWhole handles a repository or worktree that is created or deleted, file by file.
func (m *merger) takeWhole(own []overlay.Entry) error {
	why, err := m.whyNotWhole(own)
	if err != nil {
		return err
	}
	if why != "" {
		m.refuse(m.dir, why)
		return nil
	}
	for _, e := range own {
		rel := e.Path[len(m.dir)+1:]
		if e.Flags&overlay.Virtual != 0 {
			if !e.Unchanged() {
				m.Refs = append(m.Refs, RefChange{m.dir, rel[1:], value(e.Before), value(e.After)})
			}
			continue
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
	}
	return nil
}

// whyNotWhole says why the entries would not make a sound repository or worktree; "" if they would.
func (m *merger) whyNotWhole(own []overlay.Entry) (string, error) {
	head := overlay.Find(own, m.dir+"/HEAD")
	if head == nil || head.Before.Mode.Exists() {
		top := overlay.Find(m.all, m.dir)
		vanished := top != nil && top.Before.Mode.IsDir() && !fsx.Probe(m.dir).IsDir()
		if vanished && slices.ContainsFunc(own, func(e overlay.Entry) bool { return !e.Unchanged() && e.After.Mode.Exists() }) {
			return "you deleted this repository, and the workspace has only parts of it", nil
		}
		return "", nil
	}
	if m.store == m.dir || usesTables(m.store) {
		return "", nil
	}
	// A new worktree rests on the objects and branches of a repository that may have moved on.
	var objects []string
	if e := overlay.Find(own, m.dir+"/index"); e != nil {
		index, _ := indexReader(m.dir, m.all)(e.After) // HEAD stands for it if it can't be read
		objects = objectsOf(index.Entries)
	}
	if e := overlay.Find(own, m.dir+"/logs/HEAD"); e != nil {
		lines, _, _ := readLog(e.After)
		for _, line := range lines {
			objects = append(objects, loggedObjects(line)...)
		}
	}
	if m.lacksAny(objects) {
		return objectsGone, nil
	}
	if m.Options.Undo {
		return "", nil
	}
	return m.whyNotSwitch(head, nil)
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

const objectsGone = "objects that it needs are no longer in the repository"

// refuse records a conflict that no preference for the workspace can settle. It
// reports whether the user has chosen to leave the path as it is.
func (m *merger) refuse(path, why string) (settled bool) {
	switch m.Prefer(path) {
	case diff.Mine:
		return true
	case diff.Theirs:
		why += "; only --prefer mine can settle that"
	}
	m.Conflicts[path] = why
	return false
}

// Derived reports whether a change only carries out something that Undo covers,
// or is never taken back.
func (res *Resolution) Derived(path string) bool { return res.derived[path] }

// Stamped reports whether a change's content depends on when it was worked out.
func (res *Resolution) Stamped(path string) bool { return res.stamped[path] }

// Undo returns the entries that move the refs back.
func (res *Resolution) Undo() (entries []overlay.Entry) {
	for _, ref := range res.Refs {
		if res.merged[ref.Dir] && ref.Name != "HEAD" {
			entries = append(entries, refEntry(ref.Dir, ref.Name, ref.New, ref.Old))
		}
	}
	return entries
}
