//go:build unix

package gitmerge

import (
	"cmp"
	"slices"

	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// A task may stage or commit a change to a file, and then restore the old content. The file's entry
// shows no change, yet the restoring is the task's work, and must last when the anchor advances.
// An entry that only looks the same, as after a touch, is Inert.

// isPutBack reports whether a file, whose entry is own, is such a one. before is what the anchor has.
func isPutBack(own *overlay.Entry, before, staged []index.Entry) bool {
	if own == nil || own.Flags&overlay.Inert != 0 || !own.Unchanged() {
		return false
	}
	if index.Same(before, staged) {
		return false
	}
	if len(before) != 1 || !own.After.Mode.Exists() {
		return len(before) == 0 && !own.After.Mode.Exists()
	}
	object, err := gitrepo.NamingFor(before[0].Object).Blob(own.After)
	return err == nil && object == before[0].Hex()
}

// markTouches sets Inert on the files that a step has left as it found them, and that an earlier one staged.
func (s Step) markTouches(r gitrepo.Repo, changes []overlay.Entry) {
	isTouch := func(e overlay.Entry) bool {
		return e.Unchanged() && !e.After.Mode.IsDir() && r.Owner(e.Path, false) == ""
	}
	if !slices.ContainsFunc(changes, isTouch) {
		return
	}
	staged := changed(s.Pending(), r.Dir+"/index")
	if staged == nil {
		return
	}
	base, baseErr := IndexOf(staged.Before)
	found, foundErr := IndexOf(staged.After)
	left, leftErr := IndexOf(cmp.Or(overlay.Find(changes, staged.Path), staged).After)
	if baseErr != nil || foundErr != nil || leftErr != nil {
		return // the merge reports that
	}
	for _, name := range index.Differences(base, found) {
		e := overlay.Find(changes, r.Top+"/"+name)
		if e != nil && isTouch(*e) && index.Same(found.Lookup(name), left.Lookup(name)) {
			e.Flags |= overlay.Inert
		}
	}
}
