//go:build unix

package gitstate

import (
	"errors"
	"slices"
	"strings"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/overlay"
)

// merger resolves one git directory.
type merger struct {
	*Resolution
	*job
	dir   string
	store string          // the git directory with its objects and branches
	all   []overlay.Entry // the job's entries, with tables as files and restated for its line
	refs  []overlay.Entry
	logs  []overlay.Entry // they wait until it is known which refs move
	out   map[string]overlay.Entry

	peeled map[string]string // see peel
}

// notes are files that git rewrites all the time and never needs again.
var notes = []string{"COMMIT_EDITMSG", "FETCH_HEAD", "ORIG_HEAD", "AUTO_MERGE", "TAG_EDITMSG"}

// disposable reports whether a file is a cache, a lock or a leftover.
func disposable(rel string) bool {
	switch {
	case strings.HasSuffix(rel, ".lock") && !strings.HasPrefix(rel, "hooks/"):
		return true
	case strings.HasPrefix(rel, "fsmonitor--daemon"): // its socket, and its own files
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

// isMerged reports whether a git directory is real, and stays. Any other is taken whole.
func isMerged(entries []overlay.Entry, dir string) bool {
	head := overlay.Find(entries, dir+"/HEAD")
	deleted := head != nil && !head.After.Mode.Exists()
	return !deleted && fsx.Probe(dir+"/HEAD").Exists()
}

// merge resolves the entries of the merger's own directory.
func (m *merger) merge(own []overlay.Entry) error {
	m.merged[m.dir] = isMerged(m.all, m.dir)
	if !m.merged[m.dir] {
		return m.takeWhole(own)
	}
	why, unmergeable := m.unmergeable[m.dir]
	if why != "" {
		m.refuse(m.dir+"/"+tablesList, why)
	}
	for _, e := range own {
		if unmergeable && isAboutRefs(e.Path[len(m.dir)+1:]) {
			m.held[e.Path] = true
		} else if err := m.take(e); err != nil {
			return err
		}
	}
	if unmergeable {
		return nil
	}
	for _, step := range []func() error{m.finish, m.checkRebase, m.showRefs, m.appendTable, m.showTables} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// isAboutRefs reports whether a path holds refs, says how they are stored, or is no use without them.
func isAboutRefs(rel string) bool {
	isFact := rel[0] == 0
	return isFact || isRootRef(rel) || fsx.WithinAny(rel, []string{
		"refs", "logs", "reftable", "packed-refs", "config", "index",
	})
}

// real is overlay.Real for a path in the merger's directory or its store, whatever the storage of refs.
func (m *merger) real(path string, known overlay.Version) (overlay.Version, fsx.Stat, error) {
	if rel, inside := strings.CutPrefix(path, m.dir+"/"); inside {
		return m.stores.at(m.dir).file(rel, known)
	}
	return overlay.Real(path, known)
}

// isRecord reports whether a path stands for a record in the merger's tables.
func (m *merger) isRecord(path string) bool {
	return m.stores.at(m.dir).inTables(strings.TrimPrefix(path, m.dir+"/"))
}

func (m *merger) take(e overlay.Entry) error {
	rel := e.Path[len(m.dir)+1:]
	switch {
	case fsx.Within(rel, "reftable"): // their facts stand for them
	case m.View && m.holds(rel):
		m.hold(e)
	case m.View && rel == "index":
		return m.index(e)
	case e.Unchanged() && !isLooseObject(rel):
		if e.After.Mode.IsDir() && !Bulk(rel) && !fsx.Within(rel, "refs") && !fsx.Within(rel, "logs") {
			m.out[e.Path] = e
		}
	case e.Flags&overlay.Virtual != 0:
		if _, name := factName(e); isRef(name) {
			m.refs = append(m.refs, e)
		}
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
		now, _, err := m.real(e.Path, e.Before)
		if err != nil || now.SameContent(e.Before) {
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
	now, _, err := m.real(path, overlay.Version{})
	if err != nil || now.Same(v) {
		delete(m.out, path)
		return err
	}
	m.out[path] = overlay.Entry{Path: path, Before: now, After: v}
	if m.isRecord(path) {
		return nil
	}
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

func (m *merger) lock(path string) {
	if !m.isRecord(path) {
		m.Locks = append(m.Locks, path+".lock")
	}
}

// rely has the transaction fail if a real file is no longer as the merge found it.
func (m *merger) rely(path string, st fsx.Stat) {
	if !m.isRecord(path) {
		m.Unchanged[path] = st
	}
}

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
