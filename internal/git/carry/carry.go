package carry

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// Carried is what a workspace does to a repository, in terms that hold in any clone of it.
type Carried struct {
	Head   Move   // each value is "BRANCH@COMMIT"; zero if HEAD stays
	Refs   []Move // each value is an object's name
	Staged []Move // each value is "MODE OBJECT STAGE"
}

// Move is the change of a ref, of HEAD or of a staged path. From and To are its values before and after, in the forms
// that Carried gives. Each usually has one value. It has none if the ref or path does not exist, and several for a
// staged path that is in conflict.
type Move struct {
	Name     string
	From, To []string
}

// submoduleMode is the MODE of a staged submodule.
const submoduleMode = "160000"

// unknownValue is a ref's From if its base is not known.
const unknownValue = "unknown"

// Equal reports whether c and other make the same changes.
func (c Carried) Equal(other Carried) bool {
	same := func(a, b Move) bool {
		return a.Name == b.Name && slices.Equal(a.From, b.From) && slices.Equal(a.To, b.To)
	}
	return same(c.Head, other.Head) &&
		slices.EqualFunc(c.Refs, other.Refs, same) &&
		slices.EqualFunc(c.Staged, other.Staged, same)
}

// isCarriedRef reports whether a ref is a branch or a tag with a valid name. Other refs, such as the stash and those of
// remotes, mean something only in one clone.
func isCarriedRef(name string) bool {
	isBranchOrTag := fsx.Beneath(name, "refs/heads") || fsx.Beneath(name, "refs/tags")
	return isBranchOrTag && plumbing.ReferenceName(name).Validate() == nil
}

// Carry returns what sorted entries do to the repository, and the names of the changed refs that can't be carried.
func Carry(r gitrepo.Repo, entries []overlay.Entry) (c Carried, left []string, _ error) {
	if r.Top == "" {
		return c, nil, nil
	}
	c.Head = HeadMove(r, entries)
	for _, e := range overlay.Beneath(entries, r.Common+"/refs") {
		if !e.IsGitPart() {
			continue
		}
		name := e.Path[len(r.Common)+1:]
		move := Move{Name: name}
		move.From = strings.Fields(gitmerge.ValueOf(e.Before))
		move.To = strings.Fields(gitmerge.ValueOf(e.After))
		if e.Before.Unknown {
			move.From = []string{unknownValue}
		}
		if !e.Unchanged() && move.isOfRef() {
			c.Refs = append(c.Refs, move)
		} else if !e.Unchanged() {
			left = append(left, name)
		}
	}
	staged := overlay.Find(entries, r.Dir+"/index")
	if staged == nil || staged.Unchanged() {
		return c, left, nil
	}
	before, beforeErr := gitmerge.IndexOf(staged.Before)
	after, afterErr := gitmerge.IndexOf(staged.After)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return c, nil, fmt.Errorf("what the task has staged can't be told: %w", err)
	}
	for _, name := range index.Differences(before, after) {
		c.Staged = append(c.Staged, Move{name, stagedValues(before, name), stagedValues(after, name)})
	}
	return c, left, nil
}

// HeadMove returns what sorted entries do to HEAD, as Carried has it.
func HeadMove(r gitrepo.Repo, entries []overlay.Entry) (m Move) {
	if head := gitmerge.MovedHEAD(r, entries); head != nil {
		m.From = []string{formatPosition(gitmerge.HEADOf(head.Before))}
		m.To = []string{formatPosition(gitmerge.HEADOf(head.After))}
	}
	return m
}

func (m Move) isOfRef() bool {
	isObject := func(values []string) bool {
		return len(values) == 0 || len(values) == 1 && gitstate.IsObjectName(values[0])
	}
	return isCarriedRef(m.Name) && isObject(m.To) && (isObject(m.From) || slices.Equal(m.From, []string{unknownValue}))
}

func stagedValues(x index.Index, name string) (values []string) {
	for _, e := range x.Lookup(name) {
		if !e.IsIntended() {
			values = append(values, fmt.Sprintf("%o %s %d", e.Mode(), e.Hex(), e.Stage()))
		}
	}
	return values
}

// Objects returns the objects that the changes lead to, and the objects that they start from.
func (c Carried) Objects() (tips, starts []string) {
	if c.Head.To != nil {
		tips = append(tips, positionOf(c.Head.To[0]).Commit)
		starts = append(starts, positionOf(c.Head.From[0]).Commit)
	}
	for _, ref := range c.Refs {
		tips = append(tips, ref.To...)
		starts = append(starts, ref.From...)
	}
	for _, path := range c.Staged {
		for _, staged := range path.To {
			if fields := strings.Fields(staged); len(fields) == 3 && fields[0] != submoduleMode {
				tips = append(tips, fields[1])
			}
		}
	}
	isNone := func(name string) bool { return !gitstate.IsObjectName(name) }
	return slices.DeleteFunc(tips, isNone), slices.DeleteFunc(starts, isNone)
}

// Branch returns the branch that HEAD moves to; "" if HEAD stays, or is detached.
func (c Carried) Branch() string {
	if c.Head.To == nil {
		return ""
	}
	return positionOf(c.Head.To[0]).Branch
}

// formatPosition returns a HEAD in the form that an artifact stores.
func formatPosition(head gitstate.HEAD) string { return head.Branch + "@" + head.Commit }

// positionOf is the reverse of formatPosition.
func positionOf(carried string) gitstate.HEAD {
	at := strings.LastIndexByte(carried, '@')
	if at < 0 {
		return gitstate.HEAD{}
	}
	return gitstate.HEAD{Branch: carried[:at], Commit: carried[at+1:]}
}
