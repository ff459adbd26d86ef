package plan

import (
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// Scope says which part of the user's files a changed path is in. Each scope is shown and applied by its own rules.
type Scope string

// The scopes of a Change.
const (
	Project Scope = "project" // in the project, and in none of the next two scopes
	Ignored Scope = "ignored" // untracked, and ignored by the real project's rules
	Git     Scope = "git"     // in a git directory of the project
	Outside Scope = "outside" // outside the project
)

// Kind says what happens to a path.
type Kind string

// The kinds of a Change.
const (
	Added       Kind = "added"
	Modified    Kind = "modified"
	Deleted     Kind = "deleted"
	Renamed     Kind = "renamed"
	TypeChanged Kind = "typechanged"
)

// Change is what applying a plan would do to one path.
type Change struct {
	Path       string            // absolute
	Old        overlay.Version   // what is at the path now; in a Recorded plan, the base
	New        overlay.Version   // what the path would hold; after a conflict in text, with markers
	RealStat   fsx.Stat          // the real file's metadata when Old was read
	Attrs      map[string][]byte // all the user attributes that the file gets; nil if the task changed none
	Conflict   string            // why the change can't be applied; "" if it can
	Merged     bool              // New holds the user's later edits too
	Hidden     bool              // the task could not see Old, so Old is never shown
	Damaged    bool              // a crash may have spoiled the content of New
	InDatabase bool              // the file is part of a SQLite database, whose files go together

	// Plan.Classify sets these fields.
	Scope      Scope
	IgnoredDir string  // the outermost ignored path: Path itself, or a directory above it
	From       *Change // for a rename, the deletion of the old name
	Similarity int     // for a rename, how much of the file is the same, in percent
	Implied    bool    // other changes imply this change, so a review does not list it

	// The merge does not set these fields, which are for readers of the plan.
	Steps     []int  // the numbers of the steps that changed the path, if the caller has asked for them
	FoldedDir string // the new directory around the path that only the task ignores; see review.FoldIgnored

	oldText []byte // the content of Old, if the merge has read it
}

// Kind returns what happens to the path.
func (c *Change) Kind() Kind {
	switch {
	case c.From != nil:
		return Renamed
	case !c.Old.Mode.Exists() && !c.Old.Unknown:
		return Added
	case !c.New.Mode.Exists():
		return Deleted
	case c.Old.Mode.Type() != c.New.Mode.Type() && !c.Old.Unknown:
		return TypeChanged
	}
	return Modified
}

// InIgnoredDir reports whether the change is somewhere inside a directory that git ignores.
func (c *Change) InIgnoredDir() bool { return c.IgnoredDir != "" && c.IgnoredDir != c.Path }

// IsDir reports whether the change creates, deletes or modifies a directory, and involves no other type of file.
func (c *Change) IsDir() bool {
	oldIsOther := c.Old.Mode.Exists() && !c.Old.Mode.IsDir()
	newIsOther := c.New.Mode.Exists() && !c.New.Mode.IsDir()
	return !oldIsOther && !newIsOther && c.Old.Mode|c.New.Mode != 0
}

// Before returns the version that a diff compares New with. That is Old, or the old file of a rename, or nothing if Old
// is hidden.
func (c *Change) Before() overlay.Version {
	if c.From != nil {
		return c.From.Old
	}
	if c.Hidden {
		return overlay.Version{}
	}
	return c.Old
}

// Divisible reports whether the change can be applied hunk by hunk.
func (c *Change) Divisible() bool {
	return c.Kind() == Modified && c.New.Mode.IsRegular() && c.Conflict == "" && !c.Hidden && c.Scope != Git
}

// Folded reports whether the change is in a new directory that a review prints as one line.
func (c *Change) Folded() bool { return c.FoldedDir != "" }
