package gitmerge

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// Resolution is what applying a workspace means for real repositories.
type Resolution struct {
	Refs      []RefChange
	Staged    map[string][]string // by git directory, the paths whose index entries change
	Conflicts map[string]string   // by path, why the user's change and the task's collide
	Overrides []Override          // the user's refs that a preference moves
	Diverged  []gitstate.Diverged // in the project's own repository
	Unchecked error               // why git could not say whether all the objects are there

	// Parts has each part of the state that changes, from the user's version to the merged one.
	Parts []overlay.Entry
	// Locks and Unchanged are as in gitdir.Plan.
	Locks     []string
	Unchanged map[string]fsx.Stat

	// Switched are the entries that a switch has shifted. See course.go.
	Switched []overlay.Entry

	// The rest is only for a task's view.

	// Restated has the workspace's parts anew, wherever they no longer lead from the user's version to the view's.
	Restated []overlay.Entry
	// Storage has the changes to the files of Options.Shown that make those hold the view.
	Storage []overlay.Entry

	edited  map[string]bool // see IsEdited
	leftOut map[string]bool // the files outside git directories that must not be applied
	held    map[string]bool // the files that a view keeps as the workspace has them
	storage map[string]bool // the files that hold Parts
	added   map[string]bool // objects, and their directories
	stamped map[string]bool // the parts whose new content holds the present time
	notes   map[string]bool // the parts that are only git's notes
	needs   map[need]bool
}

// RefChange is a ref that moves. An empty value is a ref that does not exist.
type RefChange struct {
	Dir, Name string
	Old, New  string
}

func refChange(repository string, move gitstate.Move) RefChange {
	worktree, own := gitstate.CutWorktree(move.Name)
	return RefChange{dirOf(repository, worktree), own, move.Old, move.New}
}

// dirOf returns the git directory of one of a repository's worktrees.
func dirOf(repository, worktree string) string {
	return strings.TrimSuffix(repository+"/"+worktree, "/")
}

// Override is a ref that the user moved, and that a preference for the workspace moves elsewhere.
type Override struct {
	RefChange
	Dropped []string // the user's commits that leave it, each as its short name and subject
	Log     string   // the ref whose log still leads to them

	store string
	base  string // where the ref was before the user moved it
}

// IsStorage reports whether a change only stores some of Parts. Its bytes depend on how git has packed the others.
func (res *Resolution) IsStorage(path string) bool { return res.storage[path] }

// IsAdded reports whether a change adds an object. That is never taken back: other commits may come to need it.
func (res *Resolution) IsAdded(path string) bool { return res.added[path] }

// IsStamped reports whether a part's content depends on when it was worked out.
func (res *Resolution) IsStamped(path string) bool { return res.stamped[path] }

// IsHeld reports whether a view keeps a path as the workspace has it, whatever the merge says.
func (res *Resolution) IsHeld(path string) bool { return res.held[path] }

// Undo returns the entries that take the parts back. Git's notes stay, as they would after any command.
func (res *Resolution) Undo() (entries []overlay.Entry) {
	for _, e := range res.Parts {
		if !res.notes[e.Path] {
			e.Before, e.After = e.After, e.Before
			entries = append(entries, e)
		}
	}
	return entries
}

func (res *Resolution) moves(dir, name string) bool {
	return slices.ContainsFunc(res.Refs, func(ref RefChange) bool { return ref.Dir == dir && ref.Name == name })
}

// IsNote reports whether a path is one of the notes that git rewrites all the time, such as ORIG_HEAD.
func (res *Resolution) IsNote(path string) bool { return res.notes[path] }

func newResolution() *Resolution {
	return &Resolution{
		Staged:    map[string][]string{},
		Conflicts: map[string]string{},
		Unchanged: map[string]fsx.Stat{},
		leftOut:   map[string]bool{},
		held:      map[string]bool{},
		storage:   map[string]bool{},
		added:     map[string]bool{},
		stamped:   map[string]bool{},
		notes:     map[string]bool{},
		needs:     map[need]bool{},
	}
}

// IsEdited reports whether the user has uncommitted changes to a file that a switch changes.
func (res *Resolution) IsEdited(path string) bool { return res.edited[path] }
