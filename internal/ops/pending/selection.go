package pending

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/sqlite"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/overlay"
)

// selection is the set of entries that the paths given to a command stand for.
type selection struct {
	workspace project.Workspace
	typed     []string // the paths, as the user typed them
	entries   []overlay.Entry
	selected  []bool   // one for each entry
	unmatched []string // the typed paths that match no change
}

func selectPaths(w project.Workspace, typed []string, entries []overlay.Entry) *selection {
	s := &selection{workspace: w, typed: typed, entries: entries, selected: make([]bool, len(entries))}
	for _, name := range typed {
		path := w.Project.Locate(name)
		// As in git, a name that matches nothing may be a pattern.
		if !s.selectWithin(path) && !s.selectMatches(path) {
			s.unmatched = append(s.unmatched, name)
		}
	}
	if len(typed) > 0 {
		s.selectDatabases()
	}
	return s
}

// selectWithin selects a path and everything beneath it, and reports whether any of those entries is a change.
func (s *selection) selectWithin(path string) (changed bool) {
	start, _ := position(s.entries, path)
	for i := start; i < len(s.entries) && fsx.Within(s.entries[i].Path, path); i++ {
		s.selected[i] = true
		changed = changed || !s.entries[i].Unchanged()
	}
	return changed
}

// selectMatches is like selectWithin for a glob pattern, in which * also matches slashes.
func (s *selection) selectMatches(pattern string) (changed bool) {
	wildcard := strings.IndexAny(pattern, "*?[")
	if wildcard < 0 {
		return false
	}
	dir := fsx.Parent(pattern[:wildcard+1])
	repo := s.workspace.Project.Repo()
	globs := policy.Globs{pattern[len(dir)+1:]}
	for i := range s.entries {
		e := &s.entries[i]
		if fsx.Beneath(e.Path, dir) && repo.Owner(e.Path, false) == "" && globs.Match(e.Path[len(dir)+1:]) {
			s.selected[i] = true
			changed = changed || !e.Unchanged()
		}
	}
	return changed
}

// selectDatabases selects all the files of each SQLite database that has one file selected.
func (s *selection) selectDatabases() {
	for i := range s.entries {
		if !s.selected[i] {
			continue
		}
		database := overlay.DatabaseOf(s.entries, s.entries[i].Path)
		if database == "" {
			continue
		}
		for _, suffix := range sqlite.Suffixes {
			at, found := position(s.entries, database+suffix)
			if found && overlay.DatabaseOf(s.entries, database+suffix) == database {
				s.selected[at] = true
			}
		}
	}
}

// position returns where the entry for path is, or would be.
func position(entries []overlay.Entry, path string) (at int, found bool) {
	return slices.BinarySearchFunc(entries, path, func(e overlay.Entry, path string) int {
		return fsx.Compare(e.Path, path)
	})
}

// check returns an error for a path that matches nothing, or that names a part of a repository's state which can't be
// taken alone.
func (s *selection) check() error {
	if err := s.checkRepositories(); err != nil {
		return err
	}
	w := s.workspace
	if len(s.unmatched) > 0 {
		return fault.New(fault.Usage, "%s has no pending change in workspace %q", text.Path(s.unmatched[0]), w.Name).
			Next("ws status%s lists the changes", w.Flag())
	}
	return nil
}

func (s *selection) checkRepositories() error {
	w := s.workspace
	repo := w.Project.Repo()
	exists := func(head string) bool { return fsx.Probe(head).Exists() }
	for _, name := range s.typed {
		gitDir, part := repo.Split(w.Project.Locate(name), exists)
		if part != "" && part != "config" && !fsx.WithinAny(part, []string{"hooks", "info"}) {
			return fault.New(fault.Usage, "%s is part of a repository's state, which goes together", text.Path(name)).
				Next("name all of %s, or its config or hooks", w.Project.Abbreviate(gitDir))
		}
	}
	return nil
}

// widen extends a selection of entries that are to be left out. It adds the entries that make no sense without them:
// the deletion of a directory in which a file stays, and the creation of a directory that would be left empty.
func (s *selection) widen() error {
	if !slices.Contains(s.selected, true) {
		return nil
	}
	lastDropped, lastKept := "", ""
	for i := len(s.entries) - 1; i >= 0; i-- {
		e := &s.entries[i]
		if !s.selected[i] && fsx.Beneath(lastDropped, e.Path) {
			if e.After.Mode.Exists() && !e.After.Mode.IsDir() {
				return fault.New(fault.Usage, "the task replaced %s, which %s was in",
					text.Path(e.Path), text.Path(fsx.Base(lastDropped))).Next("leave out that too")
			}
			deleted := !e.After.Mode.Exists()
			newAndEmpty := !e.Before.Mode.Exists() && !fsx.Beneath(lastKept, e.Path)
			s.selected[i] = deleted || newAndEmpty
		}
		switch {
		case e.Unchanged():
		case s.selected[i]:
			lastDropped = e.Path
		default:
			lastKept = e.Path
		}
	}
	return nil
}

func (s *selection) chosen() []overlay.Entry { return withDirectories(s.entries, s.selected, true) }
func (s *selection) others() []overlay.Entry { return withDirectories(s.entries, s.selected, false) }

// withDirectories returns the entries whose flag in selected equals wanted, together with the entries of their parent
// directories. The result is sorted.
func withDirectories(entries []overlay.Entry, selected []bool, wanted bool) (side []overlay.Entry) {
	last := ""
	for i := len(entries) - 1; i >= 0; i-- {
		e := &entries[i]
		holdsLast := e.After.Mode.IsDir() && fsx.Beneath(last, e.Path)
		if holdsLast || selected[i] == wanted {
			side = append(side, *e)
			last = e.Path
		}
	}
	slices.Reverse(side)
	return side
}
