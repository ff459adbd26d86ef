package catchup

import (
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/overlay"
)

// Adopt returns a stack with the part of its catch-up that a step has built on. The
// step's layer can then go on top: what the task found is the base of what it wrote.
func Adopt(layers overlay.Store, stack, catchUp overlay.Stack, step []overlay.Entry) (overlay.Stack, error) {
	shown, err := layers.Fold(catchUp)
	if err != nil {
		return nil, err
	}
	return layers.Cover(stack, withDirectories(shown, adoptedBy(step, shown)))
}

// Pending returns what a stack would hold if a step that is still under way were sealed now.
func Pending(layers overlay.Store, stack, catchUp overlay.Stack, step []overlay.Entry) ([]overlay.Entry, error) {
	earlier, err := layers.Fold(stack)
	if err != nil {
		return nil, err
	}
	shown, err := layers.Fold(catchUp)
	adopted := withDirectories(shown, adoptedBy(step, shown))
	return overlay.Compose(overlay.Compose(earlier, adopted), step), err
}

// adoptedBy tells which of a catch-up's entries a step has built on.
func adoptedBy(step, shown []overlay.Entry) []bool {
	// A workspace that stands still keeps all that the task saw.
	all := gitmerge.BeginsStanding(step)
	adopted := make([]bool, len(shown))
	for i := range shown {
		adopted[i] = all || overlay.Find(step, shown[i].Path) != nil
	}
	addCovered(shown, adopted)
	addTied(shown, adopted, gitmerge.Stages(step))
	return adopted
}

// Remainder returns what is left of a catch-up once a step has adopted from it, to go on top of that step's stack.
func Remainder(layers overlay.Store, stack, catchUp overlay.Stack, step []overlay.Entry) (overlay.Stack, error) {
	shown, err := layers.Fold(catchUp)
	if err != nil {
		return nil, err
	}
	adopted := adoptedBy(step, shown)
	var rest []overlay.Entry
	for i, e := range shown {
		if !adopted[i] {
			rest = append(rest, e)
		}
	}
	mounted, err := layers.Cover(stack, rest)
	if err != nil {
		return nil, err
	}
	return mounted[len(stack):], nil
}

// addCovered adopts what is beneath an adopted entry that is no directory.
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

// addTied adopts all the tied entries, if one of them is adopted already or the step changed an index.
func addTied(shown []overlay.Entry, adopted []bool, stages bool) {
	hasTied := stages
	for i := range shown {
		hasTied = hasTied || adopted[i] && shown[i].Flags&overlay.Tied != 0
	}
	for i := range shown {
		adopted[i] = adopted[i] || hasTied && shown[i].Flags&overlay.Tied != 0
	}
}

// withDirectories returns the adopted entries and the directories around them. One that
// only led to something else is no reason for a layer, since the step has it too.
func withDirectories(shown []overlay.Entry, adopted []bool) (entries []overlay.Entry) {
	last := ""
	for i, e := range slices.Backward(shown) {
		isOnlyParent := e.After.Mode.IsDir() && e.Flags&overlay.Rebased == 0
		if adopted[i] && !isOnlyParent || e.After.Mode.IsDir() && fsx.Beneath(last, e.Path) {
			e.Flags &^= overlay.Tied
			entries = append(entries, e)
			last = e.Path
		}
	}
	slices.Reverse(entries)
	return entries
}
