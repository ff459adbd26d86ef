package plan

import (
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/format/sqlite"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// databaseFile is one of the four paths of a SQLite database.
type databaseFile struct {
	path, suffix string
	entry        *overlay.Entry // nil if the workspace has none
	mine         overlay.Version
	real         fsx.Stat
}

// same reports whether two versions of the file mean the same for the database's content. Merely opening a database
// rewrites its index and leaves an empty log.
func (f databaseFile) same(a, b overlay.Version) bool {
	if f.suffix == sqlite.Index {
		return true
	}
	empty := func(v overlay.Version) bool { return v.Size == 0 && !v.Unknown }
	return a.SameContent(b) || f.suffix != sqlite.Main && empty(a) && empty(b)
}

// isStray reports whether the real file is a log or journal that SQLite would play
// back, and that the workspace knows nothing of.
func (f databaseFile) isStray() bool {
	if f.entry != nil {
		return false
	}
	if f.suffix == sqlite.Journal {
		return f.mine.Mode.IsRegular() && sqlite.Starts(f.mine.Source, sqlite.Journal)
	}
	return f.suffix == sqlite.Log && f.mine.Size > 0
}

// database is the files of one SQLite database, the main file first.
type database []databaseFile

// differs reports whether the workspace's version of any file differs from the version that pick returns for the file.
func (d database) differs(pick func(databaseFile) overlay.Version) bool {
	for _, f := range d {
		if f.entry != nil && !f.same(f.entry.After, pick(f)) {
			return true
		}
	}
	return false
}

// userChanged reports whether the user has changed the database's content since the task found it.
func (d database) userChanged() bool {
	main := d[0]
	for _, f := range d {
		if f.isStray() {
			return true
		}
		if f.entry == nil {
			continue
		}
		if !f.same(f.entry.Before, f.mine) {
			return true
		}
		// With no base for the main file, only time says whether the task's log still fits it.
		wrotePages := f.suffix != sqlite.Index && f.entry.After.Size > 0
		if main.entry == nil && wrotePages && (!main.real.Exists() || main.real.Ctime > f.entry.After.Mtime) {
			return true
		}
	}
	return false
}

// mergeDatabases makes sure that each SQLite database is applied whole or not at all.
func (p *planner) mergeDatabases() error {
	done := map[string]bool{"": true}
	for i := range p.entries {
		if p.entries[i].Unchanged() {
			continue
		}
		path := overlay.DatabaseOf(p.entries, p.entries[i].Path)
		if done[path] {
			continue
		}
		done[path] = true
		d, err := p.readDatabase(path)
		if err != nil {
			return err
		}
		p.mergeDatabase(d)
		p.noteCompanions(d)
	}
	return nil
}

func (p *planner) readDatabase(path string) (d database, err error) {
	for _, suffix := range sqlite.Suffixes {
		f := databaseFile{path: path + suffix, suffix: suffix, entry: overlay.Find(p.entries, path+suffix)}
		if suffix != sqlite.Main && overlay.DatabaseOf(p.entries, f.path) != path {
			continue
		}
		switch c := p.changes[f.path]; {
		case c != nil:
			f.mine = c.Old
			f.real = c.RealStat
		case f.entry != nil:
			f.mine, f.real, err = overlay.Real(f.path, f.entry.Before)
		default:
			f.mine, f.real, err = overlay.Real(f.path, overlay.Version{})
		}
		if err != nil {
			return nil, err
		}
		d = append(d, f)
	}
	return d, nil
}

func (p *planner) mergeDatabase(d database) {
	main := d[0]
	taskChanged := d.differs(func(f databaseFile) overlay.Version { return f.entry.Before })
	userChanged := d.userChanged()
	sidesDiffer := d.differs(func(f databaseFile) overlay.Version { return f.mine })
	alike := !sidesDiffer && !slices.ContainsFunc(d, databaseFile.isStray)
	prefer := p.Prefer(main.path)
	switch {
	case userChanged && (alike || !taskChanged):
		p.drop(d[1:]) // the task has nothing to add but the traces of opening it
	case !userChanged:
		// Any conflict is then with the traces of the user's opening it.
		for _, f := range d[1:] {
			if c := p.changes[f.path]; c != nil && c.Conflict != "" {
				c.Conflict = ""
				c.New = f.entry.After
			}
		}
	case prefer == diff.Mine:
		p.drop(d)
	case prefer == diff.Theirs && d.complete():
		p.replace(d)
	case prefer == diff.Theirs:
		p.conflictAsOne(d, "you changed this SQLite database, and the other version is not whole"+gitstate.OnlyMine)
	default:
		p.conflictAsOne(d, "you and the task both changed this SQLite database, whose files go together")
	}
}

// complete reports whether the workspace has every file of its version of the database.
func (d database) complete() bool {
	for _, f := range d {
		if f.entry == nil {
			if f.suffix == sqlite.Main {
				return false
			}
			continue
		}
		if f.suffix != sqlite.Main && f.suffix != sqlite.Index && f.entry.Before.Unknown {
			return false // the task may have played the user's log into its own main file
		}
		v := f.entry.After
		if v.Mode.IsRegular() && !v.Source.Kept() && !v.SameContent(f.mine) {
			return false
		}
	}
	return true
}

func (p *planner) drop(files []databaseFile) {
	for _, f := range files {
		delete(p.changes, f.path)
	}
}

// replace makes the changes replace every real file of the database with the workspace's.
func (p *planner) replace(d database) {
	p.drop(d)
	for _, f := range d {
		c := &Change{Path: f.path, Old: f.mine, RealStat: f.real}
		if f.entry != nil {
			c.New = withUsersMode(f.entry.After, f.entry.Before, f.mine)
			c.Damaged = f.entry.Flags&overlay.Torn != 0
		}
		if !c.New.SameContent(c.Old) {
			p.changes[f.path] = c
		}
	}
}

// conflictAsOne replaces the conflicts of a database's files with one conflict on the main file.
func (p *planner) conflictAsOne(d database, why string) {
	for _, f := range d {
		if c := p.changes[f.path]; c != nil {
			c.Conflict = ""
			c.New = f.entry.After
		}
	}
	main := d[0]
	if p.changes[main.path] == nil {
		p.changes[main.path] = &Change{Path: main.path, Old: main.mine, New: main.mine, RealStat: main.real}
	}
	p.changes[main.path].Conflict = why
}

// noteCompanions marks the changes to a database's files, and records the files that don't change as the plan's
// Companions.
func (p *planner) noteCompanions(d database) {
	var others []*Change
	for _, f := range d {
		if c := p.changes[f.path]; c != nil {
			c.InDatabase = true
		} else {
			others = append(others, &Change{Path: f.path, Old: f.mine, New: f.mine, RealStat: f.real})
		}
	}
	if len(others) < len(d) {
		p.plan.Companions = append(p.plan.Companions, others...)
	}
}
