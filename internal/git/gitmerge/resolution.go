package gitmerge

import (
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// Resolution is what Resolve found out: how an apply would change real repositories, and what stands in the way.
type Resolution struct {
	Refs      []RefChange
	Staged    map[string][]string // by git directory, the paths whose index entries change
	Conflicts map[string]string   // by path, why the user's change and the task's collide
	Overrides []Override          // the user's refs that --prefer workspace moves
	Diverged  []gitstate.Diverged // the project's branches that both sides have moved
	Unchecked error               // why git could not say whether all the objects are there

	// Parts has each part of the state that changes, from the user's version to the merged one.
	Parts []overlay.Entry
	// Locks and Unchanged are as in gitdir.Plan.
	Locks     []string
	Unchanged map[string]fsx.Stat

	// Switched has the entries whose base was changed because the apply takes the user to another commit. See
	// positions.go.
	Switched []overlay.Entry

	// The rest is only for a task's view.

	// Restated has new entries for the workspace's parts, wherever the stored entry does not lead from the user's
	// version to the view's.
	Restated []overlay.Entry
	// Storage has the changes to View.Shown that make those files hold the merged state.
	Storage []overlay.Entry

	edited  map[string]bool // see IsEdited
	leftOut map[string]bool // the files outside git directories that must not be applied
	held    map[string]bool // the files that a view keeps as the workspace has them
	storage map[string]bool // the files that hold Parts
	added   map[string]bool // objects, and their directories
	stamped map[string]bool // the parts whose new content holds the present time
	notes   map[string]bool // see IsNote
	needs   map[need]bool
}

// RefChange is a ref that moves, or a HEAD that switches. Dir is its git directory. Old or New is "" where the ref does
// not exist.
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

// Override is a ref that the user moved, and that --prefer workspace moves elsewhere.
type Override struct {
	RefChange
	Dropped []string // the user's commits that the ref loses, each as its short name and subject
	Log     string   // the ref whose log still leads to those commits

	store string
	base  string // where the ref was before the user moved it
}

// IsStorage reports whether the change to a path only stores some of Parts. The bytes of such a file depend on how git
// has packed the other parts.
func (res *Resolution) IsStorage(path string) bool { return res.storage[path] }

// IsAdded reports whether the change to a path adds an object. No undo removes an object, since later commits may need
// it.
func (res *Resolution) IsAdded(path string) bool { return res.added[path] }

// IsStamped reports whether a part's new content holds the time of the merge, and so differs from one merge to the
// next.
func (res *Resolution) IsStamped(path string) bool { return res.stamped[path] }

// IsHeld reports whether a view keeps a path as the workspace has it, whatever the merge says.
func (res *Resolution) IsHeld(path string) bool { return res.held[path] }

// Undo returns the entries that revert Parts. Scratch files such as ORIG_HEAD stay, as they would after any git
// command.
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

// IsNote reports whether a path is one of the scratch files that git rewrites all the time, such as ORIG_HEAD.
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

// IsEdited reports whether the user has uncommitted edits in a file that the apply's switch of commit changes.
func (res *Resolution) IsEdited(path string) bool { return res.edited[path] }
