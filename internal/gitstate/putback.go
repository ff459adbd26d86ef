//go:build unix

package gitstate

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/ws/ws/overlay"
)

// A task may stage or commit a change to a file, and then restore the old content. The file's entry
// shows no change, yet the restoring is the task's work, and must last when the anchor advances.
// An entry that only looks the same, as after a touch, is Inert.

// isPutBack reports whether a file, whose entry is own, is such a one. before is what the anchor has.
func isPutBack(own *overlay.Entry, before, staged []IndexEntry) bool {
	if own == nil || own.Flags&overlay.Inert != 0 || !own.Unchanged() {
		return false
	}
	if slices.EqualFunc(before, staged, sameMeaning) {
		return false
	}
	if len(before) != 1 || !own.After.Mode.Exists() {
		return len(before) == 0 && !own.After.Mode.Exists()
	}
	object, err := Naming{sha256: len(before[0].Object) == sha256.Size}.Blob(own.After)
	return err == nil && object == hex.EncodeToString([]byte(before[0].Object))
}

// markTouches sets Inert on the files that a step has left as it found them, and that an earlier one staged.
func (s step) markTouches(r Repo) {
	staged := changed(s.prior, r.Dir+"/index")
	isTouch := func(e overlay.Entry) bool {
		return e.Unchanged() && !e.After.Mode.IsDir() && r.Owner(e.Path, false) == ""
	}
	if staged == nil || !slices.ContainsFunc(s.entries, isTouch) {
		return
	}
	read := indexReader(r.Dir, s.entries, s.prior)
	base, baseErr := read(staged.Before)
	found, foundErr := read(staged.After)
	left, leftErr := read(s.after(staged.Path))
	if baseErr != nil || foundErr != nil || leftErr != nil {
		return // the merge reports that
	}
	for _, name := range Differences(base, found) {
		e := overlay.Find(s.entries, r.Top+"/"+name)
		if e != nil && isTouch(*e) && slices.EqualFunc(found.Lookup(name), left.Lookup(name), sameMeaning) {
			e.Flags |= overlay.Inert
		}
	}
}

// Stages reports whether a step changed what some index stages.
func Stages(step []overlay.Entry) bool {
	return slices.ContainsFunc(step, func(e overlay.Entry) bool {
		return IsIndex(e.Path) && strings.Contains(e.Path, "/.git/") && !e.Unchanged()
	})
}
