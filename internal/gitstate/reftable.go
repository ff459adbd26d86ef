//go:build unix

package gitstate

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/reftable"
	"github.com/ws/ws/overlay"
)

// A reftable repository keeps its refs and their logs in a stack of binary tables,
// which one file lists. A task's tables never become real. Sealing reads what it
// changed as facts, and marks the tables Inert. A merge takes those facts for the files
// that any other repository would have, and adds one table with the result, as git would.

const tablesList = "reftable/tables.list"

// tables is a stack of them.
type tables struct {
	list  overlay.Version
	names []string
	data  [][]byte
	stack *reftable.Stack
	refs  map[string]string
	logs  func() (map[string]string, error)
}

// tables reads the stack of a git directory. With an error, or without a list, it is empty.
func (s snapshot) tables(dir string) (*tables, error) {
	t := &tables{list: s(dir + "/" + tablesList), logs: func() (map[string]string, error) { return nil, nil }}
	list, err := readKnown(t.list)
	if err == nil {
		t.names, err = reftable.Names(list)
	}
	for i := 0; err == nil && i < len(t.names); i++ {
		var table []byte
		table, err = readKnown(s(dir + "/reftable/" + t.names[i]))
		t.data = append(t.data, table)
	}
	if err == nil {
		t.stack, err = reftable.Read(t.data)
	}
	if err != nil {
		return t, err
	}
	t.refs = t.stack.Refs()
	t.logs = sync.OnceValues(t.stack.Logs)
	return t, nil
}

// tableFacts returns what a step changed in the tables of dir. If that is not known there
// are none, and the tables stay as changes, which can only go onto the ones that they began as.
func (s step) tableFacts(dir string) []overlay.Entry {
	list := overlay.Find(s.entries, dir+"/"+tablesList)
	lasts := list.Before.Mode.IsRegular() && list.After.Mode.IsRegular()
	headBefore, headAfter := s.file(dir + "/HEAD")
	if !lasts && headBefore.Mode.Exists() && headAfter.Mode.Exists() {
		return nil // the refs have gone to another storage, and not away
	}
	facts, err := compareTables(dir, s.before, s.after)
	if err == nil && lasts && fsx.Probe(list.Path).Exists() {
		own := overlay.Beneath(s.entries, dir+"/reftable")
		for i := range own {
			own[i].Flags |= overlay.Inert
		}
	}
	return facts
}

func compareTables(dir string, before, after snapshot) (facts []overlay.Entry, _ error) {
	was, wasErr := before.tables(dir)
	is, isErr := after.tables(dir)
	oldLogs, oldErr := was.logs()
	newLogs, newErr := is.logs()
	if err := errors.Join(wasErr, isErr, oldErr, newErr); err != nil {
		return nil, err
	}
	for _, name := range differing(was.refs, is.refs) {
		facts = append(facts, fact(dir, name, was.refs[name], is.refs[name]))
	}
	for _, name := range differing(oldLogs, newLogs) {
		log := fact(dir, "logs/"+name, "", "")
		log.Before = holding(oldLogs[name])
		log.After = holding(newLogs[name])
		facts = append(facts, log)
	}
	// Where HEAD was matters even if it has not moved, as when the user has since checked out what the task changed.
	if head := is.refs["HEAD"]; len(facts) > 0 && head == was.refs["HEAD"] {
		facts = append(facts, fact(dir, "HEAD", head, head))
	}
	overlay.Sort(facts)
	return facts, nil
}

// differing returns the names whose values differ, without those that no ref can have.
func differing(a, b map[string]string) (names []string) {
	for name := range a {
		if _, inBoth := b[name]; !inBoth {
			names = append(names, name)
		}
	}
	for name, value := range b {
		if a[name] != value {
			names = append(names, name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !validRef(name) && !isRootRef(name) })
}

// tablesAsFiles returns entries in which the facts from the tables of real repositories
// are files. It notes a conflict, and leaves the refs out, where tables have no facts.
func (j *job) tablesAsFiles(entries []overlay.Entry) []overlay.Entry {
	var derived []overlay.Entry
	for i := range entries {
		dir, isList := strings.CutSuffix(entries[i].Path, "/"+tablesList)
		if isList && !entries[i].Unchanged() && isMerged(entries, dir) {
			derived = append(derived, j.lateFacts(entries, dir)...)
		}
	}
	overlay.Sort(derived)
	entries = overlay.Compose(entries, derived)
	var files []overlay.Entry
	for i := range entries {
		dir, name := factName(entries[i])
		e := entries[i]
		losesHead := name == "HEAD" && !e.After.Mode.Exists() // which would pass for the deletion of the repository
		if (isRootRef(name) || fsx.Beneath(name, "logs")) && !losesHead && isMerged(entries, dir) {
			files = append(files, overlay.Entry{
				Path:   dir + "/" + name,
				Before: e.Before,
				After:  e.After,
				Flags:  overlay.Rebased,
			})
		}
	}
	overlay.Sort(files)
	return overlay.Compose(entries, files)
}

// lateFacts reads tables that were sealed without facts, as all were in format 1. The real
// ones stand in for those that the task began with, so they must not have changed.
func (j *job) lateFacts(entries []overlay.Entry, dir string) []overlay.Entry {
	list := overlay.Find(entries, dir+"/"+tablesList)
	real := snapshot(func(path string) overlay.Version {
		v, _, err := overlay.Real(path, overlay.Version{})
		v.Unknown = err != nil
		return v
	})
	workspace := snapshot(func(path string) overlay.Version {
		if e := overlay.Find(entries, path); e != nil {
			return e.After
		}
		return real(path)
	})
	j.unmergeable[dir] = ""
	switch now := real(list.Path); {
	case now.SameContent(list.After):
		return nil
	case !list.Before.Unknown && (!list.Before.Mode.IsRegular() || !list.After.Mode.IsRegular()):
		j.unmergeable[dir] = "the task changed how refs are stored; run git refs migrate yourself"
		return nil
	case !now.SameContent(list.Before):
		j.unmergeable[dir] = "you have changed refs, and the reftable that the workspace began with is not known"
		return nil
	}
	facts, err := compareTables(dir, real, workspace)
	if err != nil {
		j.unmergeable[dir] = "the workspace's reftable can't be read: " + err.Error()
		return nil
	}
	delete(j.unmergeable, dir)
	j.factless[dir] = true
	for i := range facts {
		facts[i].Flags |= overlay.Rebased
	}
	return facts
}

// appendTable replaces what the merge would write as refs and logs with a table that says the same.
func (m *merger) appendTable() error {
	real := m.stores.at(m.dir)
	if real.tables == nil {
		return nil
	}
	update, err := m.takeRecords(real)
	if err != nil || len(update.Refs)+len(update.Logs) == 0 {
		return cmp.Or(err, real.err)
	}
	added, err := real.tables.stack.Append(update)
	if err != nil {
		return err
	}
	names := slices.Clone(real.tables.names)
	for _, table := range added {
		path := m.dir + "/reftable/" + table.Name
		names = append(names, table.Name)
		m.noteTable(path)
		err = errors.Join(err, m.writeData(path, table.Data))
	}
	list := m.dir + "/" + tablesList
	m.noteTable(list)
	m.Unchanged[list] = real.list
	m.lock(list)
	return errors.Join(err, m.writeData(list, lines(names)))
}

// noteTable keeps a file of the stack out of the undo data, and its bytes out of the digest: both go by the records.
func (m *merger) noteTable(path string) {
	m.derived[path] = true
	m.tableFiles[path] = true
}

// takeRecords takes from the merge's output all that belongs in a table.
func (m *merger) takeRecords(real *refStore) (reftable.Update, error) {
	update := reftable.Update{Refs: map[string]string{}, Peeled: map[string]string{}, Logs: map[string]string{}}
	for _, path := range slices.Sorted(maps.Keys(m.out)) {
		rel, inside := strings.CutPrefix(path, m.dir+"/")
		if !inside || !real.inTables(rel) {
			continue
		}
		e := m.out[path]
		delete(m.out, path)
		now, _, err := real.file(rel, overlay.Version{})
		if err != nil {
			return update, err
		}
		if e.After.Mode.IsDir() || now.SameContent(e.After) {
			continue
		}
		if !now.SameContent(e.Before) && !m.settle(path, "you and the task both moved "+rel) {
			continue
		}
		if err := m.record(update, rel, e.After); err != nil {
			return update, err
		}
		if !m.derived[path] {
			m.records = append(
				m.records,
				overlay.Entry{Path: m.dir + factMark + rel, Before: now, After: e.After, Flags: overlay.Virtual},
			)
		}
	}
	return update, nil
}

func (m *merger) record(update reftable.Update, rel string, v overlay.Version) error {
	name, isLog := strings.CutPrefix(rel, "logs/")
	if isLog {
		log, err := v.Read()
		update.Logs[name] = string(log)
		return err
	}
	target := value(v)
	update.Refs[name] = target
	if IsObjectName(target) && isRef(name) && !strings.HasPrefix(name, "refs/heads/") {
		m.peel(update.Peeled, target)
	}
	return nil
}

// peel notes what an object leads to, if it is an annotated tag. Git looks for that in the record.
func (m *merger) peel(peeled map[string]string, object string) {
	if m.peeled == nil {
		var targets []string
		for _, ref := range m.Refs {
			if ref.Dir == m.dir && IsObjectName(ref.New) {
				targets = append(targets, ref.New)
			}
		}
		m.peeled = m.history(m.store).peeled(targets)
	}
	if m.peeled[object] != "" {
		peeled[object] = m.peeled[object]
	}
}

// ListsChangedRefs reports whether an entry is the list of a reftable in which something changed.
// Inert though it is, it is the one file that can stand for that change.
func ListsChangedRefs(entries []overlay.Entry, e *overlay.Entry) bool {
	dir, isList := strings.CutSuffix(e.Path, "/"+tablesList)
	return isList && hasRefValues(entries, dir)
}
