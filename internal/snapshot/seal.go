//go:build linux

package snapshot

import (
	"cmp"
	"sync"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
)

// Sealed is the changes of a step, in layers that no record names yet.
type Sealed struct {
	Layer   overlay.Layer // zero if there are none
	Entries []overlay.Entry
	Git     gitdir.Stored // as the step left it
}

// Commit seals the changes of a run that is not live. torn means that the machine has gone down since they were made.
func (a *Active) Commit(torn bool) (s Sealed, err error) {
	if err := a.putAgentFilesAway(); err != nil {
		return s, err
	}
	a.loadLooks()
	a.scanner.Progress = a.workspace.Project.Progress("sealing the step")
	s.Layer, s.Entries, err = a.scanner.Seal(a.run.ID, a.amending(&s, a.run.GitLayer(), true, torn))
	return s, err
}

// Checkpoint seals what a scan found. ended means that nothing will write to the view again.
func (a *Active) Checkpoint(scan overlay.Scan, ended, torn bool) (s Sealed, err error) {
	if !ended {
		scan.Listing.Distrust(openForWriting(scan.Files()))
	}
	if ended || a.scanner.Baseline == nil { // only a task's own ws has one, and the task has its terminal
		a.scanner.Progress = a.workspace.Project.Progress("sealing the step")
	}
	amend := a.amending(&s, overlay.NewID(), ended, torn)
	s.Layer, s.Entries, err = a.scanner.Checkpoint(scan, overlay.NewID(), ended, amend)
	return s, err
}

// amending returns the function that takes the files of git's state out of a step, and into the layer id of s.Git.
func (a *Active) amending(s *Sealed, id string, ended, torn bool) overlay.Amend {
	return func(entries []overlay.Entry) ([]overlay.Entry, error) {
		for i := range entries {
			if torn && entries[i].After.Mode.IsRegular() {
				entries[i].Flags |= overlay.Torn
			}
		}
		changes, storage, err := a.part(entries)
		for i := 0; err == nil && !ended && i < len(storage); i++ {
			if v := &storage[i].After; v.Mode.IsRegular() {
				v.Source.Data, err = v.Read() // a layer must not share a file that git will append to
			}
		}
		if err == nil && !torn {
			s.Git, err = a.git.With(a.scanner.Store, id, storage)
		}
		return changes, err
	}
}

// part is gitmerge.Seal for the run's entries.
func (a *Active) part(entries []overlay.Entry) (changes, storage []overlay.Entry, err error) {
	if len(entries) == 0 || store.IsInternal(a.workspace.Name) {
		return entries, nil, nil // a check's changes are never merged
	}
	untouched := a.scanner.Untouched()
	pending := sync.OnceValue(func() []overlay.Entry {
		entries, failure := a.scanner.Store.Fold(a.pending)
		err = cmp.Or(err, failure)
		return entries
	})
	changes, storage = gitmerge.Seal(a.workspace.Project.Repo(), gitmerge.Step{
		Entries: entries,
		Found:   a.scanner.AtStart,
		Pending: pending,
		Frozen: func() gitdir.Layered {
			files, failure := a.git.FrozenFiles(a.scanner.Store)
			err = cmp.Or(err, failure)
			return files
		},
		HasChanged: func(path string) bool {
			return overlay.Find(pending(), path) == nil && !untouched(path, fsx.Probe(path))
		},
	})
	return changes, storage, err
}
