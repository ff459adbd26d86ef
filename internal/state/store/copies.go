package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
)

// A run on the copy backend leaves its copy of each root in copies/, for the next run to refresh. The copies are only a
// cache. A run takes a copy by renaming it, and gives it back only after the run has been sealed. Each copy is named
// ROOT.BOOT.WORKSPACE. Copies are never synced, so a copy from another boot may hold anything.

// mostCopies is how many copies of one root are kept. Runs that go on side by side each need their own.
const mostCopies = 3

func (s *Store) copiesDir() string { return s.dir + "/copies" }

// copyPrefix returns how the names of the kept copies that suit a root start. The root is identified by the name of the
// directory that holds its copy in a run.
func (s *Store) copyPrefix(root Root) string {
	boot := fsx.HashBytes(fmt.Append(nil, s.Boot()))
	return fmt.Sprintf("%s.%x.", fsx.Base(fsx.Parent(string(root.Upper))), boot[:4])
}

// keptCopies returns the kept copies whose names start with prefix, the latest first.
func (s *Store) keptCopies(prefix string) []fsx.Child {
	all, _ := s.list(s.copiesDir()) // then there are none
	all = slices.DeleteFunc(all, func(c fsx.Child) bool { return !strings.HasPrefix(c.Name, prefix) })
	slices.SortFunc(all, func(a, b fsx.Child) int { return cmp.Compare(b.Ctime, a.Ctime) })
	return all
}

// TakeCopy moves a kept copy, if there is one, to where a run needs its copy of root. It prefers the workspace's own
// copy, and then the latest.
func (f Folder) TakeCopy(root Root) {
	s := f.store
	prefix := s.copyPrefix(root)
	names := []string{prefix + fsx.Base(f.dir)}
	for _, kept := range s.keptCopies(prefix) {
		names = append(names, kept.Name)
	}
	for _, name := range names {
		if s.fs.Rename(s.copiesDir()+"/"+name, fsx.Parent(f.Path(string(root.Upper))), 0) == nil {
			return
		}
	}
}

// KeepCopies moves the copies of a sealed run to the cache. A copy that can't be kept is deleted with the run's
// directory.
func (f Folder) KeepCopies(run *Run) {
	s := f.store
	for _, root := range run.Roots {
		if !root.Copied {
			continue
		}
		prefix := s.copyPrefix(root)
		if len(s.keptCopies(prefix)) < mostCopies && fsx.MkdirAll(s.fs, s.copiesDir()) == nil {
			_ = s.fs.Rename(fsx.Parent(f.Path(string(root.Upper))), s.copiesDir()+"/"+prefix+fsx.Base(f.dir), 0)
		}
	}
}

// Copies returns how many copies are kept, and the space that they take.
func (s *Store) Copies() (count int, bytes int64) {
	return len(s.keptCopies("")), fsx.Usage(s.copiesDir())
}

// TrashCopies moves to the trash the kept copies that have not been used for the given time.
func (s *Store) TrashCopies(unusedFor time.Duration) (err error) {
	for _, kept := range s.keptCopies("") {
		if time.Since(time.Unix(0, kept.Ctime)) >= unusedFor {
			err = errors.Join(err, s.trash(s.copiesDir()+"/"+kept.Name))
		}
	}
	return err
}

// HasCopy reports whether root is a copied root whose copy is in the run's directory.
func (f Folder) HasCopy(root Root) bool {
	return root.Copied && f.store.probe(f.Path(string(root.Upper))).Exists()
}

// TrashNestedCopies is like TrashCopies, for the copies that a ws inside a task has kept, as when the task's commit
// runs the gate. Such a ws has its state where the task can write: in the upper directory of home, or of /tmp.
func (s *Store) TrashNestedCopies(ctx context.Context, home string, unusedFor time.Duration) (err error) {
	names, _ := s.fs.ReadDir(s.dir + "/live") // then there are none
	for _, name := range names {
		var copies []string
		for place, root := range map[Place]string{Keep: home, Tmp: "/tmp"} {
			if fsx.Beneath(s.State, root) {
				pattern := "*" + s.State[len(root):] + "/projects/*/copies"
				found, _ := fs.Glob(os.DirFS(s.Folder(name).Path(string(place))), pattern) // likewise
				for _, rel := range found {
					copies = append(copies, s.Folder(name).Path(place.Named(rel)))
				}
			}
		}
		// probe follows no link, so a directory that a task has only linked to from here is left out.
		copies = slices.DeleteFunc(copies, func(dir string) bool {
			st := s.probe(dir)
			return !st.IsDir() || time.Since(time.Unix(0, st.Ctime)) < unusedFor
		})
		for _, dir := range copies {
			err = errors.Join(err, s.LockWorkspace(ctx, name, func() error {
				if s.Folder(name).InUse() {
					return nil
				}
				return s.trash(dir)
			}))
		}
	}
	return err
}
