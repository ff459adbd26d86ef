package overlay

import (
	"slices"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/format/sqlite"
)

// Most entries stand alone. This file has the cases where the entry of one path depends on the entry of another.

// DatabaseOf returns the path of the SQLite database that the entry at path belongs to, as its main file, log, journal
// or index. It returns "" if the entry belongs to no database.
func DatabaseOf(entries []Entry, path string) string {
	pending := func(path string) fsx.Source {
		if e := Find(entries, path); e != nil && e.After.Mode.IsRegular() {
			return e.After.Source
		}
		return fsx.Source{}
	}
	database, suffix := sqlite.Split(path)
	if suffix != sqlite.Main && sqlite.Is(database, pending) && !sqlite.Namesake(path, pending) {
		return database
	}
	e := Find(entries, path)
	if e != nil && (sqlite.Fits(e.Before.Size) || sqlite.Fits(e.After.Size)) && sqlite.Is(path, pending) {
		return path
	}
	return ""
}

// CarriesLog reports whether e is the main file of a SQLite database whose log or journal changes. Such an entry
// matters even if it is unchanged, since its base says which state of the database the log belongs to.
func CarriesLog(entries []Entry, e *Entry) bool {
	if !sqlite.Fits(e.After.Size) {
		return false
	}
	for _, suffix := range []string{sqlite.Log, sqlite.Journal} {
		if log := Find(entries, e.Path+suffix); log != nil && !log.Unchanged() && log.After.Size > 0 {
			return DatabaseOf(entries, e.Path) != ""
		}
	}
	return false
}

// forgetBasesOfUsersLogs makes the base of a SQLite log Unknown, if the user wrote the log beside the real database and
// the task then used the log with the workspace's database.
func (s *Scanner) forgetBasesOfUsersLogs(entries []Entry) {
	own := sync.OnceValue(func() []Entry {
		_, stack := s.Stack.Parted()
		files, _ := s.Store.Files(stack) // the whole stack has just been read
		return files
	})
	for i := range entries {
		e := &entries[i]
		database, suffix := sqlite.Split(e.Path)
		if suffix == sqlite.Main || suffix == sqlite.Index || e.Before.Size == 0 || Find(own(), e.Path) != nil {
			continue
		}
		earlier := Find(own(), database)
		if earlier != nil && !earlier.Unchanged() && DatabaseOf(own(), database) != "" {
			e.Before = Version{Unknown: true}
		}
	}
}

// markCopiedMarkers sets Marked on the files that a task has moved or copied conflict markers into.
func (s *Scanner) markCopiedMarkers(entries []Entry) {
	if !s.hasMarked() {
		return
	}
	hasMarkers := func(v Version) bool {
		data, isText, _ := v.Text() // applying reports what can't be read
		return isText && diff.HasMarkers(data)
	}
	for i := range entries {
		e := &entries[i]
		if e.After.Mode.IsRegular() && hasMarkers(e.After) && !hasMarkers(e.Before) {
			e.Flags |= Marked
		}
	}
}

// hasMarked reports whether the stack has an entry with the flag Marked.
func (s *Scanner) hasMarked() bool {
	isMarked := func(e Entry) bool { return e.Flags&Marked != 0 }
	return s.tree.lookup.mayHaveMarked() && slices.ContainsFunc(s.tree.lookup.Beneath(""), isMarked)
}

// Stacks reports whether the sorted entries later can go on top of the sorted entries earlier. later was made without
// earlier beneath it, so it can only if it would have come out the same with earlier.
func Stacks(earlier, later []Entry) bool {
	for _, e := range later {
		if old := Find(earlier, e.Path); old != nil && !old.After.Same(e.Before) {
			return false
		}
		if e.After.Mode.IsDir() && e.Flags&Opaque == 0 {
			continue
		}
		// It takes all beneath it out of the view, and must have known of each.
		for _, old := range Beneath(earlier, e.Path) {
			if old.After.Mode.Exists() && Find(later, old.Path) == nil {
				return false
			}
		}
	}
	for _, old := range earlier {
		if old.Unchanged() || Find(later, old.Path) != nil {
			continue
		}
		if !old.After.Mode.IsDir() && slices.ContainsFunc(Beneath(later, old.Path), exists) {
			return false
		}
		if database := DatabaseOf(earlier, old.Path); database != "" && hasDatabase(later, database) {
			return false
		}
	}
	return true
}

func exists(e Entry) bool { return e.After.Mode.Exists() }

func hasDatabase(entries []Entry, database string) bool {
	return slices.ContainsFunc(sqlite.Suffixes, func(suffix string) bool {
		return Find(entries, database+suffix) != nil
	})
}

// noteTwins gives a Twin to the entries that are names of one file. list has what was found for each entry.
func noteTwins(entries []Entry, list []found) {
	names := map[uint64][]*Entry{}
	for i := range list {
		if st := &list[i].st; st.IsRegular() && st.Links > 1 {
			names[st.Ino] = append(names[st.Ino], &entries[i])
		}
	}
	for _, twins := range names {
		first := twins[max(slices.IndexFunc(twins, (*Entry).Unchanged), 0)]
		for i := 0; len(twins) > 1 && i < len(twins); i++ {
			twins[i].After.Twin = first.Path
		}
	}
}
