package plan

import (
	"bytes"
	"errors"
	"maps"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/overlay"
)

// merge returns the change for one entry, or nil if there is nothing to do.
func (p *planner) merge(e *overlay.Entry, real realFile) (_ *Change, err error) {
	base, mine, theirs := e.Before, real.version, e.After
	prefer := p.Prefer(e.Path)
	c := &Change{
		Path:     e.Path,
		Old:      mine,
		New:      theirs,
		Hidden:   e.Flags&overlay.Hidden != 0,
		RealStat: real.stat,
		Damaged:  e.Flags&overlay.Torn != 0,
	}
	if marked := markedText(e); marked != nil {
		if prefer == diff.Neither {
			c.Conflict = stillMarked
			return c, nil
		}
		theirs = settleMarkers(e, marked, prefer)
		c.New = theirs
	}
	if theirs.HasOtherAttrs(base) && theirs.HasOtherAttrs(mine) {
		c.Attrs = mergeAttrs(base, mine, theirs)
	}
	areFiles := mine.Mode.IsRegular() && base.Mode.IsRegular() && theirs.Mode.IsRegular()
	isInTheWay := p.plan.GitState.IsEdited(e.Path) && (prefer == diff.Neither || !areFiles)
	switch {
	case mine.Same(theirs) && c.Attrs != nil:
		return c, nil
	case mine.Same(theirs):
		return nil, nil
	case mine.Same(base):
		return c, nil
	case base.Mode.IsDir() && !mine.Mode.Exists() && !theirs.Mode.IsDir():
		return c, nil // both sides removed the directory, and the task then used its name
	case base.Mode.IsDir() && !mine.Mode.IsDir() && !theirs.Mode.Exists():
		return nil, nil // both sides removed the directory, and the user then used its name
	case p.Undo && mine.Mode.IsDir() && theirs.Mode.IsDir() && !base.Mode.IsDir():
		return nil, nil // the user has brought it back already
	case isInTheWay && p.Undo:
		c.Conflict = "switching back changes it, and you have not committed your own changes to it"
	case isInTheWay:
		c.Conflict = inTheWay
	case areFiles:
		c.Conflict, err = mergeFile(c, base, p.rules[e.Path], prefer)
	default:
		c.Conflict = conflictReason(c, base, e.Flags)
	}
	if c.Conflict != "" && prefer == diff.Theirs {
		c.Conflict = ""
		c.New = withUsersMode(theirs, base, mine)
	}
	keepsMine := c.Conflict != "" && prefer == diff.Mine
	changesNothing := c.Conflict == "" && c.Old.Same(c.New) && c.Attrs == nil
	if keepsMine || changesNothing {
		return nil, err
	}
	return c, err
}

// mergeAttrs returns the user attributes for a file whose attributes the task has changed, or nil if the real file has
// those attributes already. A base has only a checksum of its attributes, so if the user has changed some too, the
// result has the attributes of both sides.
func mergeAttrs(base, mine, theirs overlay.Version) map[string][]byte {
	attrs, users := theirs.ReadAttrs(), mine.ReadAttrs()
	if attrs != nil && mine.HasOtherAttrs(base) {
		maps.Copy(attrs, users)
	}
	if maps.EqualFunc(attrs, users, bytes.Equal) {
		return nil
	}
	return attrs
}

// withUsersMode returns theirs with the user's mode and the user's owner, each unless the task has changed it.
func withUsersMode(theirs, base, mine overlay.Version) overlay.Version {
	areFiles := theirs.Mode.IsRegular() && mine.Mode.IsRegular()
	if areFiles && theirs.Mode == base.Mode {
		theirs.Mode = mine.Mode
	}
	if areFiles && theirs.Owner == base.Owner {
		theirs.Owner = mine.Owner
	}
	return theirs
}

const inTheWay = "the task's switch of branch changes it, and you have not committed your own changes to it"

// IsInTheWay reports whether the conflict is that the user has uncommitted edits in a file which a switch changes.
func (c *Change) IsInTheWay() bool { return c.Conflict == inTheWay }

const stillMarked = "it still has the conflict markers that ws sync wrote"

// HasMarkers reports whether the conflict is that the file still has the markers which an earlier sync wrote.
func (c *Change) HasMarkers() bool { return c.Conflict == stillMarked }

// markedText returns an entry's content if the content still has the markers of a sync, and otherwise nil.
func markedText(e *overlay.Entry) []byte {
	if e.Flags&overlay.Marked == 0 || !e.After.Mode.IsRegular() || e.After.Size > overlay.MaxText {
		return nil
	}
	data, err := e.After.Read()
	if err != nil || !diff.HasMarkers(data) {
		return nil // content that can't be read can't be applied either
	}
	return data
}

// settleMarkers returns the preferred side of a file with conflict markers. That side may be that there is no file.
func settleMarkers(e *overlay.Entry, marked []byte, prefer diff.Side) overlay.Version {
	settled := diff.Settle(marked, prefer)
	theirsIsNone := prefer == diff.Theirs && diff.MarksDeletion(marked)
	mineIsNone := prefer == diff.Mine && !e.Before.Mode.Exists()
	if (theirsIsNone || mineIsNone) && len(settled) == 0 {
		return overlay.Version{}
	}
	return overlay.WithData(e.After.Mode, settled)
}

// mergeFile merges the mode, the owner and the content of a regular file, each by itself, into c.New. It returns the
// reason for a conflict, or "". After a conflict in text, c.New has markers.
func mergeFile(c *Change, base overlay.Version, rule gitrepo.MergeRule, prefer diff.Side) (conflict string, _ error) {
	mine := c.Old
	theirs := c.New
	mode, settled := mergeValue(base.Mode, mine.Mode, theirs.Mode, prefer)
	if !settled {
		return "you and the task both changed its mode", nil
	}
	owner, settled := mergeValue(base.Owner, mine.Owner, theirs.Owner, prefer)
	if !settled {
		return "you and the task both changed its owner", nil
	}
	defer func() { c.New.Owner = owner }() // with markers too
	c.Merged = true
	if theirs.SameContent(base) || theirs.SameContent(mine) {
		c.New = mine
	} else if !mine.SameContent(base) {
		conflict, err := mergeText(c, base, mode, rule, prefer)
		if conflict != "" || err != nil {
			return conflict, err
		}
	}
	c.New.Mode = mode
	return "", nil
}

// mergeValue returns the mode or owner that a merged file gets. settled is false if the sides disagree and neither is
// preferred.
func mergeValue[T fsx.Mode | fsx.Owner](base, mine, theirs T, prefer diff.Side) (merged T, settled bool) {
	if theirs == base {
		return mine, true
	}
	disagree := mine != base && mine != theirs
	if disagree && prefer == diff.Mine {
		return mine, true
	}
	return theirs, !disagree || prefer != diff.Neither
}

// mergeText merges by line a file whose content both sides changed. It returns the reason for a conflict, or "".
func mergeText(
	c *Change, base overlay.Version, mode fsx.Mode, rule gitrepo.MergeRule, prefer diff.Side,
) (string, error) {
	baseText, haveBase, _ := base.Text()
	myText, mineIsText, myErr := c.readMine()
	theirText, theirsIsText, theirErr := c.New.Text()
	if errors.Is(theirErr, overlay.ErrDamaged) {
		c.Damaged = true
	}
	if myErr != nil && !errors.Is(myErr, overlay.ErrDamaged) {
		return "", myErr
	}
	c.Merged = false
	if rule.Refusal != "" {
		return "you and the task both changed it, and " + rule.Refusal, nil
	}
	if myErr != nil {
		return "you and the task both changed it, and yours changed again while it was being read", nil
	}
	if !mineIsText || !theirsIsText {
		return "you and the task both changed it, and it is binary or too large to merge", nil
	}
	if !haveBase {
		return "you and the task both changed it, and the version you both started from was not kept", nil
	}
	c.oldText = myText
	merged, overlaps := rule.Merge(baseText, myText, theirText, prefer)
	c.New = overlay.WithData(mode, merged)
	c.Merged = true
	if overlaps > 0 && prefer == diff.Neither {
		return "you and the task changed the same lines", nil
	}
	return "", nil
}

// readMine returns the text of the real file. If the user has saved that file since the planner hashed it, c.Old
// becomes the saved version.
func (c *Change) readMine() (data []byte, isText bool, err error) {
	const mostRetries = 5
	data, isText, err = c.Old.Text()
	for retries := 0; errors.Is(err, overlay.ErrDamaged) && retries < mostRetries; retries++ {
		saved, st, realErr := overlay.Real(c.Path, c.Old)
		if realErr != nil || saved.Mode != c.Old.Mode || saved.Owner != c.Old.Owner {
			break // the mode and the owner are merged already
		}
		c.Old, c.RealStat = saved, st
		data, isText, err = c.Old.Text()
	}
	return data, isText, err
}

// conflictReason words the conflict of a change whose versions are not all regular files.
func conflictReason(c *Change, base overlay.Version, flags overlay.Flags) string {
	switch mine, theirs := c.Old.Mode, c.New.Mode; {
	case c.Hidden && mine.Exists():
		return "it was hidden from the task, which made its own"
	case base.Unknown && !mine.Exists() && flags&overlay.Rebased != 0: // the user may never have had the file
		return "the task went on from a version that was out of date, as after a rewind"
	case base.Unknown && !mine.Exists():
		return "you deleted it while the task was changing it"
	case base.Unknown:
		return "you changed it while the task ran, and what the task started from is not known"
	case mine.IsDir() && theirs.IsDir():
		return "you and the task gave it different modes or owners"
	case !base.Mode.Exists():
		return "you and the task both added it"
	case !mine.Exists():
		return "you deleted it or its directory, and the task changed it"
	case !theirs.Exists():
		return "you changed it, and the task deleted it"
	}
	return "you and the task both changed it, in ways that can't be merged"
}
