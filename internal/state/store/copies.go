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

// A run on the copy backend leaves its copies in copies/, for the next run to refresh. They are only a cache:
// a run takes one by renaming it, and gives it back only once it has been sealed. Each is called
// ROOT.BOOT.WORKSPACE. They are never synced, so one from another boot may hold anything.

// mostCopies bounds those that are kept of one directory, since runs side by side each need their own.
const mostCopies = 3

func (s *Store) copiesDir() string { return s.dir + "/copies" }

// copyPrefix is how the names of the copies that can stand in for a root's start. The root's directory holds its copy.
func (s *Store) copyPrefix(root Root) string {
	boot := fsx.HashBytes(fmt.Append(nil, s.Boot()))
	return fmt.Sprintf("%s.%x.", fsx.Base(fsx.Parent(string(root.Upper))), boot[:4])
}

// keptCopies returns those with a prefix, the latest first.
func (s *Store) keptCopies(prefix string) []fsx.Child {
	all, _ := s.list(s.copiesDir()) // then there are none
	all = slices.DeleteFunc(all, func(c fsx.Child) bool { return !strings.HasPrefix(c.Name, prefix) })
	slices.SortFunc(all, func(a, b fsx.Child) int { return cmp.Compare(b.Ctime, a.Ctime) })
	return all
}

// TakeCopy puts a kept copy where a run's root is to be, if there is one: the workspace's own, or else the latest.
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

// KeepCopies takes those of a run that has been sealed. What can't be kept goes with the run's directory.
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

// Copies returns how many are kept, and the space that they take.
func (s *Store) Copies() (count int, bytes int64) {
	return len(s.keptCopies("")), fsx.Usage(s.copiesDir())
}

// TrashCopies leaves to the next collection those that have not been used for some time.
func (s *Store) TrashCopies(unusedFor time.Duration) (err error) {
	for _, kept := range s.keptCopies("") {
		if time.Since(time.Unix(0, kept.Ctime)) >= unusedFor {
			err = errors.Join(err, s.trash(s.copiesDir()+"/"+kept.Name))
		}
	}
	return err
}

// HasCopy reports whether a run's root has one in the run's directory.
func (f Folder) HasCopy(root Root) bool {
	return root.Copied && f.store.probe(f.Path(string(root.Upper))).Exists()
}

// TrashNestedCopies is TrashCopies for the copies that a ws inside a task has kept, as the gate does. That ws has its
// state where the task can write: in the upper directory of home, or of /tmp.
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
		// This probe follows no link, so it leaves out whatever a task has only led here.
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
