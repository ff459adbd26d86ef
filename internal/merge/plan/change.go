package plan

import (
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/overlay"
)

// Scope says whose a changed path is.
type Scope string

const (
	Project Scope = "project"
	Ignored Scope = "ignored" // untracked, and ignored by the real project's rules
	Git     Scope = "git"
	Outside Scope = "outside"
)

// Kind says what happens to a path.
type Kind string

const (
	Added       Kind = "added"
	Modified    Kind = "modified"
	Deleted     Kind = "deleted"
	Renamed     Kind = "renamed"
	TypeChanged Kind = "typechanged"
)

// Change is what would happen to one path.
type Change struct {
	Path     string // absolute
	Old, New overlay.Version
	Scope    Scope
	Conflict string // why it can't be applied; "" if it can
	Merged   bool   // New holds the user's later edits too
	Hidden   bool   // the task could not see Old, so it is never shown
	Steps    []int  // the steps that changed it, if the caller has said

	// InDatabase marks a file of a SQLite database, which means nothing without the others.
	InDatabase bool

	From       *Change // the deletion that this is the other half of
	Similarity int     // to From, in percent

	RealStat   fsx.Stat
	Attrs      map[string][]byte // all the user attributes that the file gets; nil if the task has changed none
	oldText    []byte            // Old's content, if a merge has read that
	IgnoredDir string            // the ignored directory that it is counted under
	FoldedDir  string            // the new directory that it is in, if only the task ignores that
	Implied    bool              // by other changes, and so not listed
	Damaged    bool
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

// IsDir reports whether only directories are involved.
func (c *Change) IsDir() bool {
	oldIsOther := c.Old.Mode.Exists() && !c.Old.Mode.IsDir()
	newIsOther := c.New.Mode.Exists() && !c.New.Mode.IsDir()
	return !oldIsOther && !newIsOther && c.Old.Mode|c.New.Mode != 0
}

// Before is what New is compared with: Old, or for a rename the old file.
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

// Folded reports whether a change is in one of the FoldedGroups.
func (c *Change) Folded() bool { return c.FoldedDir != "" }
