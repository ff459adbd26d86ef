package backend

import (
	"cmp"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/partial"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Sealed is the changes of a step, in layers that no record names yet.
type Sealed struct {
	Layer   overlay.Layer // zero if there are no changes
	Entries []overlay.Entry
	Git     gitdir.Stored // git's state as the step left it
	// ShownThrough is the field of that name in gitmerge.Sealed, which explains it.
	ShownThrough []overlay.Entry
}

// Commit seals the changes of a run that has ended and has no listing. torn means that the machine has gone down since
// the changes were made.
func (a *Active) Commit(torn bool) (s Sealed, err error) {
	if err := a.putAgentFilesAway(); err != nil {
		return s, err
	}
	a.loadSeenBases()
	a.scanner.Progress = a.workspace.Project.Progress("sealing the step")
	s.Layer, s.Entries, err = a.scanner.Seal(a.run.ID, a.amending(&s, a.run.GitLayer(), true, torn))
	return s, err
}

// Checkpoint seals the changes that a scan has found. ended means that nothing will write to the view again, and torn
// is as for Commit.
func (a *Active) Checkpoint(scan overlay.Scan, ended, torn bool) (s Sealed, err error) {
	if !ended {
		scan.Listing.Distrust(openForWriting(scan.Files()))
	}
	if ended || a.recorder == nil { // only a task's own ws has a recorder, and the task is using its terminal
		a.scanner.Progress = a.workspace.Project.Progress("sealing the step")
	}
	amend := a.amending(&s, overlay.NewID(), ended, torn)
	s.Layer, s.Entries, err = a.scanner.Checkpoint(scan, overlay.NewID(), ended, amend)
	return s, err
}

// amending returns the function that takes the files of git's state out of a step, and puts them in a new layer of
// s.Git with the given ID.
func (a *Active) amending(s *Sealed, id string, ended, torn bool) overlay.Amend {
	return func(entries []overlay.Entry) ([]overlay.Entry, error) {
		if torn {
			a.markTorn(entries)
		}
		parted, err := a.part(withoutPartial(entries))
		storage := parted.Storage
		s.ShownThrough = parted.ShownThrough
		for i := 0; err == nil && !ended && i < len(storage); i++ {
			if v := &storage[i].After; v.Mode.IsRegular() {
				v.Source.Data, err = v.Read() // a layer must not share a file that git will append to
			}
		}
		if err == nil && !torn {
			s.Git, err = a.git.With(a.scanner.Store, id, storage)
		}
		if err == nil && ended && !torn {
			return a.withServers(parted.Changes)
		}
		return parted.Changes, err
	}
}

// withoutPartial returns the entries apart from the partial files of writes that are under way or were killed.
func withoutPartial(entries []overlay.Entry) []overlay.Entry {
	isPartial := func(e overlay.Entry) bool {
		return partial.Is(e.Path) && !e.Before.Mode.Exists() && !e.After.Mode.IsDir()
	}
	if !slices.ContainsFunc(entries, isPartial) {
		return entries
	}
	return slices.DeleteFunc(slices.Clone(entries), isPartial) // the scanner still needs the whole list
}

// markTorn flags the files that were written too late to be known to have reached the disk.
func (a *Active) markTorn(entries []overlay.Entry) {
	until := a.workspace.Project.Store.SyncedUntil(a.boot)
	for i := range entries {
		if e := &entries[i]; e.After.Mode.IsRegular() && fsx.Probe(e.After.Source.File()).Ctime >= until {
			e.Flags |= overlay.Torn
		}
	}
}

// part is partGit for the run's entries.
func (a *Active) part(entries []overlay.Entry) (gitmerge.Sealed, error) {
	if len(entries) == 0 || store.IsCheck(a.workspace.Name) {
		return gitmerge.Sealed{Changes: entries}, nil
	}
	p := a.workspace.Project
	parted, err := partGit(p, a.pending, a.git, gitmerge.Step{
		Entries:    entries,
		Found:      a.scanner.AtStart,
		HasChanged: a.scanner.MayHaveShown,
	})
	if err == nil {
		a.doubtTakenBack(parted.Changes)
		err = a.doubtStale(parted.Changes)
	}
	return parted, err
}

// partGit separates a step's changes from the files in which git stores its state, by calling gitmerge.Seal. The step
// was made in a view of the layers own, which are the workspace's, and git.
func partGit(
	p *project.Project, own overlay.Stack, git gitdir.Stored, step gitmerge.Step,
) (_ gitmerge.Sealed, err error) {
	step.Pending = func() []overlay.Entry {
		entries, _, failure := gitmerge.Outline(p.Repo(), p.Store.Layers, own)
		err = cmp.Or(err, failure)
		return entries
	}
	step.Frozen = func() gitdir.Layered {
		files, failure := git.FrozenFiles(p.Store.Layers)
		err = cmp.Or(err, failure)
		return files
	}
	sealed := gitmerge.Seal(p.Repo(), step)
	return sealed, err
}
