package plan

import (
	"bytes"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/overlay"
)

// The user's file can hold a copy of a task's pending edit, as while the user tries out an exported branch. If that
// file became the base of the task's next change, the edit would count as the user's, and would leave the workspace
// when the user switches back. So such an edit is kept out of the new base, and stays pending.

// NextBase returns the base for a file that the entry pending has changed, into which the user's version mine was then
// merged, and which now holds written. The base is mine, without the pending edits that both mine and written have.
func NextBase(pending *overlay.Entry, mine, written overlay.Version) overlay.Version {
	if pending == nil || pending.Unchanged() || pending.IsGitPart() || pending.Flags&overlay.Marked != 0 {
		return mine
	}
	var texts [][]byte
	for _, v := range []overlay.Version{pending.Before, mine, pending.After, written} {
		data, isText, _ := v.Text() // what can't be read is not merged by line either
		if !isText || !v.Mode.IsRegular() || v.Unknown {
			return mine
		}
		texts = append(texts, data)
	}
	own := diff.WithoutShared(texts[0], texts[1], texts[2], texts[3])
	if bytes.Equal(own, texts[1]) {
		return mine
	}
	base := overlay.WithData(mine.Mode, own)
	base.Owner = mine.Owner
	base.Attrs = mine.Attrs
	return base
}
