//go:build linux

package workspace

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sqlite"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
)

// locate returns the path that entries would have for one that the user typed.
// Links in the project are not followed: the workspace may have replaced them.
func (p *Project) locate(path string) string {
	if path = p.absolute(path); fsx.Within(path, p.root) || path == "/" {
		return path
	} else if resolve(path) == p.root {
		return p.root
	}
	return filepath.Join(resolve(fsx.Parent(path)), fsx.Base(path))
}

// selection is the paths that a command was given.
type selection struct {
	typed, paths []string
	used         []bool
}

func (p *Project) newSelection(typed []string) *selection {
	s := &selection{typed: typed, used: make([]bool, len(typed))}
	for _, path := range typed {
		s.paths = append(s.paths, p.locate(path))
	}
	return s
}

// split returns the selected entries with the directories that they need, and the others.
func (s *selection) split(entries []overlay.Entry) (chosen, rest []overlay.Entry) {
	marks := make([]bool, len(entries))
	s.mark(entries, marks)
	return partition(entries, marks)
}

func (s *selection) mark(entries []overlay.Entry, marks []bool) {
	for n, path := range s.paths {
		set := func(i int) { marks[i], s.used[n] = true, s.used[n] || !entries[i].Unchanged() }
		start, _ := position(entries, path)
		for i := start; i < len(entries) && fsx.Within(entries[i].Path, path); i++ {
			set(i)
		}
		// As in git, a name that matches nothing may be a pattern, whose * crosses directories.
		if at := strings.IndexAny(path, "*?["); at >= 0 && !s.used[n] {
			dir := fsx.Parent(path[:at+1])
			for i := range entries {
				if e := &entries[i]; fsx.Beneath(e.Path, dir) && !strings.Contains(e.Path, "/.git/") && (policy.Globs{path[len(dir)+1:]}).Match(e.Path[len(dir)+1:]) {
					set(i)
				}
			}
		}
	}
	if len(s.paths) > 0 {
		markDatabases(entries, marks)
	}
}

// markDatabases extends the marks to all the files of any SQLite database that has one.
func markDatabases(entries []overlay.Entry, marks []bool) {
	for i := range entries {
		if !marks[i] {
			continue
		}
		database := overlay.DatabaseOf(entries, entries[i].Path)
		if database == "" {
			continue
		}
		for _, suffix := range sqlite.Suffixes {
			if at, found := position(entries, database+suffix); found && overlay.DatabaseOf(entries, database+suffix) == database {
				marks[at] = true
			}
		}
	}
}

// position returns where the entry for path is, or would be.
func position(entries []overlay.Entry, path string) (at int, found bool) {
	return slices.BinarySearchFunc(entries, path, func(e overlay.Entry, path string) int { return fsx.Compare(e.Path, path) })
}

// unused fails if a path matched no change.
func (s *selection) unused(w *Workspace) error {
	if at := slices.Index(s.used, false); at >= 0 {
		return fault.New(fault.Usage, "%s has no pending change in workspace %q", text.Path(s.typed[at]), w.name).Next("ws status%s lists the changes", w.flag())
	}
	return nil
}

// partition splits sorted entries by their marks. Each side also gets the
// directories of the workspace that its entries are in.
func partition(entries []overlay.Entry, marks []bool) (marked, others []overlay.Entry) {
	sides := [2]*[]overlay.Entry{&others, &marked}
	for i := len(entries) - 1; i >= 0; i-- {
		for side, list := range sides {
			holds := entries[i].After.Mode.IsDir() && len(*list) > 0 && fsx.Beneath((*list)[len(*list)-1].Path, entries[i].Path)
			if holds || marks[i] == (side == 1) {
				*list = append(*list, entries[i])
			}
		}
	}
	slices.Reverse(marked)
	slices.Reverse(others)
	return marked, others
}
