//go:build unix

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
	known := answers{missing: map[need]bool{}, commits: map[string]string{}}
	for {
		merged, res, err := r.resolve(entries, o, known)
		if err != nil || o.Running {
			return merged, res, err
		}
		before := known.count()
		res.Unchecked = r.examine(ctx, merged, res, known)
		if res.Unchecked != nil || known.count() == before {
			return merged, res, ctx.Err()
		}
	}
}

func (r Repo) resolve(entries []overlay.Entry, o Options, known answers) ([]overlay.Entry, *Resolution, error) {
	res := &Resolution{
		Staged:    map[string][]string{},
		Replaced:  map[string]Index{},
		Conflicts: map[string]string{},
		Unchanged: map[string]fsx.Stat{},
		merged:    map[string]bool{},
		derived:   map[string]bool{},
		stamped:   map[string]bool{},
		needs:     map[need]bool{},
	}
	dirs := r.group(entries, nil)
	maps.DeleteFunc(dirs, func(dir string, _ []int) bool {
		return r.Owner(dir, true) == "" && refsAreOnlyFiles(entries, dir)
	})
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
			Options:    o,
			dir:        dir,
			store:      r.storeOf(dir),
			all:        entries,
			known:      known,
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
	return out, res, nil
}

// merger resolves one git directory.
type merger struct {
	*Resolution
	Options
	dir   string
	store string // the git directory with its objects and branches
	known answers
	all   []overlay.Entry
	refs  []overlay.Entry
	logs  []overlay.Entry // they wait until it is known which refs move
	out   map[string]overlay.Entry
}

// notes are files that git rewrites all the time and never needs again.
var notes = []string{"COMMIT_EDITMSG", "FETCH_HEAD", "ORIG_HEAD", "AUTO_MERGE", "TAG_EDITMSG"}

// disposable reports whether a file is a cache, a lock or a leftover.
func disposable(rel string) bool {
	switch {
	case strings.HasSuffix(rel, ".lock") && !strings.HasPrefix(rel, "hooks/"):
		return true
	case strings.HasPrefix(rel, "sharedindex."), fsx.Within(rel, "lfs/tmp"):
		return true
	case slices.Contains([]string{"gc.pid", "gc.log", "info/refs", "packed-refs"}, rel):
		return true
	case !Bulk(rel):
		return false
	}
	name := fsx.Base(rel)
	isCache := fsx.Within(rel, "objects/info") || strings.HasPrefix(name, "multi-pack-index")
	return isCache || strings.HasPrefix(name, "tmp_")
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
	if err := m.finish(); err != nil {
		return err
	}
	return m.checkRebase()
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
		if rel == "ORIG_HEAD" && !m.require(value(e.After)) {
			return nil
		}
		if now, _, err := overlay.Real(e.Path, e.Before); err != nil || now.Same(e.Before) {
			return errors.Join(err, m.write(e.Path, e.After))
		}
	case rel == "config" || rel == "config.worktree":
		return m.config(e)
	case rel == "shallow":
		return m.shallow(e)
	case rel == alternatesFile:
		return m.alternates(e)
	case !m.require(namedInState(rel, e.After)...):
		m.refuse(e.Path, objectsGone)
	default:
		m.out[e.Path] = e
	}
	return nil
}

func isLooseObject(rel string) bool {
	name, inObjects := strings.CutPrefix(rel, "objects/")
	return inObjects && IsObjectName(strings.Replace(name, "/", "", 1))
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
	parent := fsx.Parent(path)
	if v.Mode.Exists() && !fsx.Probe(parent).IsDir() && !m.out[parent].After.Mode.IsDir() {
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

// OnlyMine ends the text of a conflict that has no workspace side to prefer.
const OnlyMine = "; only --prefer mine can settle that"

// refuse records such a conflict, unless the user has chosen to leave the path as it is.
func (m *merger) refuse(path, why string) {
	if m.Prefer(path) != diff.Mine {
		m.Conflicts[path] = why + OnlyMine
	}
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
