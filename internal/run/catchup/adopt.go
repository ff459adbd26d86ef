package catchup

import (
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/overlay"
)

// Adopt returns stack with one more layer, which holds the part of catchUp that a step has built on. The step's own
// layer can then go on top, since what the task found is the base of what it wrote.
func Adopt(layers overlay.Store, stack, catchUp overlay.Stack, step []overlay.Entry) (overlay.Stack, error) {
	shown, err := layers.Fold(catchUp)
	if err != nil || len(shown) == 0 {
		return stack, err
	}
	earlier, err := layers.Lookup(stack)
	if err != nil {
		return nil, err
	}
	adopted := adoption(earlier.Find, shown, step)
	if err := earlier.Err(); err != nil {
		return nil, err
	}
	return layers.Cover(stack, adopted)
}

// adoption returns the entries that come between a workspace's earlier entries and a step that was made over the
// catch-up shown.
func adoption(earlier func(path string) *overlay.Entry, shown, step []overlay.Entry) []overlay.Entry {
	adopted := withDirectories(shown, adoptedBy(step, shown))
	if gitmerge.BeginsStanding(step) {
		return adopted // no later catch-up will tell a still workspace which of its edits the user has
	}
	for i := range adopted {
		e := &adopted[i]
		if written := overlay.Find(step, e.Path); written != nil && e.Flags&overlay.Rebased != 0 {
			e.Before = plan.NextBase(earlier(e.Path), e.Before, written.After)
		}
	}
	return adopted
}

// Pending returns the changes that a stack would hold if a step that is still under way were sealed.
func Pending(layers overlay.Store, stack, catchUp overlay.Stack, step []overlay.Entry) ([]overlay.Entry, error) {
	earlier, err := layers.Fold(stack)
	if err != nil {
		return nil, err
	}
	shown, err := layers.Fold(catchUp)
	find := func(path string) *overlay.Entry { return overlay.Find(earlier, path) }
	adopted := adoption(find, shown, step)
	return overlay.Compose(overlay.Compose(earlier, adopted), step), err
}

// adoptedBy reports, for each entry of a catch-up, whether a step has built on that entry.
func adoptedBy(step, shown []overlay.Entry) []bool {
	// A workspace that stands still keeps all that the task saw.
	all := gitmerge.BeginsStanding(step)
	adopted := make([]bool, len(shown))
	for i := range shown {
		isRenamedAway := shown[i].Flags&overlay.AllOrNone != 0 && removesParent(step, shown[i].Path)
		adopted[i] = all || overlay.Find(step, shown[i].Path) != nil || isRenamedAway
	}
	addCovered(shown, adopted)
	addAllOrNone(shown, adopted, gitmerge.Stages(step))
	return adopted
}

// removesParent reports whether a step has removed a directory above path. If the catch-up has taken the file at path
// away, as by following a rename, the step has no entry for that file.
func removesParent(step []overlay.Entry, path string) bool {
	for dir := fsx.Parent(path); dir != "/"; dir = fsx.Parent(dir) {
		if e := overlay.Find(step, dir); e != nil && !e.After.Mode.IsDir() {
			return true
		}
	}
	return false
}

// Remainder returns the part of a catch-up that a step has not adopted, as layers to go on top of stack. stack already
// has the step.
func Remainder(layers overlay.Store, stack, catchUp overlay.Stack, step []overlay.Entry) (overlay.Stack, error) {
	shown, err := layers.Fold(catchUp)
	if err != nil {
		return nil, err
	}
	pending, err := layers.Lookup(stack)
	if err != nil {
		return nil, err
	}
	adopted := adoptedBy(step, shown)
	var rest []overlay.Entry
	for i, e := range shown {
		if !adopted[i] {
			rest = append(rest, e)
		} else if own := pending.Find(e.Path); own != nil && hasOwnBase(own, e) {
			// The next step may take back an edit that the user has too, and must then get the user's file as its base.
			e.After = own.After
			rest = append(rest, e)
		}
	}
	if err := pending.Err(); err != nil {
		return nil, err
	}
	mounted, err := layers.Cover(stack, rest)
	if err != nil {
		return nil, err
	}
	return mounted[len(stack):], nil
}

// hasOwnBase reports whether plan.NextBase has given a pending file another base than its entry in the catch-up has.
func hasOwnBase(pending *overlay.Entry, shown overlay.Entry) bool {
	areFiles := pending.Before.Mode.IsRegular() && shown.Before.Mode.IsRegular() && !pending.IsGitPart()
	return areFiles && shown.Flags&overlay.Rebased != 0 && !pending.Before.SameContent(shown.Before)
}

// addCovered adopts the entries beneath each adopted entry that is not a directory.
func addCovered(shown []overlay.Entry, adopted []bool) {
	cover := "\x00"
	for i := range shown {
		if fsx.Beneath(shown[i].Path, cover) {
			adopted[i] = true
		} else if adopted[i] && !shown[i].After.Mode.IsDir() {
			cover = shown[i].Path
		}
	}
}

// addAllOrNone adopts all entries with the flag overlay.AllOrNone, if one of them is already adopted or if stages
// says that the step changed an index.
func addAllOrNone(shown []overlay.Entry, adopted []bool, stages bool) {
	hasOne := stages
	for i := range shown {
		hasOne = hasOne || adopted[i] && shown[i].Flags&overlay.AllOrNone != 0
	}
	for i := range shown {
		adopted[i] = adopted[i] || hasOne && shown[i].Flags&overlay.AllOrNone != 0
	}
}

// withDirectories returns the adopted entries, and the directories above them. A directory that is only the parent of
// other entries is no reason for a layer, since the step has that directory too.
func withDirectories(shown []overlay.Entry, adopted []bool) (entries []overlay.Entry) {
	last := ""
	for i, e := range slices.Backward(shown) {
		isOnlyParent := e.After.Mode.IsDir() && e.Flags&overlay.Rebased == 0
		if adopted[i] && !isOnlyParent || e.After.Mode.IsDir() && fsx.Beneath(last, e.Path) {
			e.Flags &^= overlay.AllOrNone
			entries = append(entries, e)
			last = e.Path
		}
	}
	slices.Reverse(entries)
	return entries
}
