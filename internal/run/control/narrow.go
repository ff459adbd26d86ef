package control

import (
	"errors"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/state/store"
)

// To pass a save on is to write a change of the user's into a running task's view. That needs a scan for the task's own
// changes, but the task may have written any number of files, and a save concerns few of them. So a pause that only
// passes saves on is narrow: its scans look into git's directories and the directories that lead to the saves, and skip
// the project's other directories.
//
// A scan that has skipped anything is never sealed, and nothing is written into a skipped directory. Where either is
// needed, the pause is widened first.
//
// For example, a task has installed node_modules, and the user saves src/a.go. The scan enters src and .git, and not
// node_modules. If the task has changed src/a.go too, the merge needs a checkpoint, and so a scan of everything.

// narrowing is the state of a narrow pause.
type narrowing struct {
	near map[string]bool // the paths that are being passed on, and the directories above them
	// mayResume means that nothing has been written to the view yet, so that the task could still go on for a moment.
	mayResume bool
}

// errHalfSaved means that a narrow pause needs a checkpoint, but has caught the task in the middle of a save.
var errHalfSaved = errors.New("the task is saving a file")

// pauseNarrowly pauses the task for passing saves on.
func (r *PausedRun) pauseNarrowly() (resume func(), _ error) {
	if r.Head.Run.Phase == store.Behind {
		return r.pauseBetweenSaves() // the update can reach any path
	}
	r.narrow = &narrowing{near: map[string]bool{}, mayResume: true}
	return r.pauseAtOnce()
}

// lookAt makes the scans of a narrow pause cover some more paths.
func (r *PausedRun) lookAt(paths []string) {
	if r.narrow == nil {
		return
	}
	for _, path := range paths {
		for ; path != "/" && !r.narrow.near[path]; path = fsx.Parent(path) {
			r.narrow.near[path] = true
			r.scan = nil
		}
	}
}

// skipping returns a function that reports whether a scan can skip what is in a directory. It returns nil unless the
// pause is narrow.
func (r *PausedRun) skipping() func(dir string) bool {
	if r.narrow == nil {
		return nil
	}
	p := r.workspace.Project
	repo, frozen := p.Repo(), r.Head.Git.Layers()
	return func(dir string) bool {
		isElsewhere := fsx.Beneath(dir, p.Root) && !r.narrow.near[dir]
		return isElsewhere && repo.Owner(dir, true) == "" && !p.Store.Layers.Touches(frozen, dir)
	}
}

// widen makes all further scans of the pause look at every directory. It returns errHalfSaved if the task is in the
// middle of a save, and should go on for a moment before a checkpoint.
func (r *PausedRun) widen() error {
	narrow := r.narrow
	if narrow == nil {
		return nil
	}
	r.narrow = nil
	if r.scan != nil && len(r.scan.Skipped) > 0 {
		r.scan = nil
	}
	scan, err := r.Scan()
	if err == nil && narrow.mayResume && len(r.active.BeingSaved(scan)) > 0 {
		return errHalfSaved
	}
	return err
}
