package tui

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
)

// source is the workspace that a browser shows, which also stores the user's marks. A nil source has no steps and
// stores nothing.
type source struct {
	workspace *workspace.Workspace
	options   workspace.ReviewOptions
	marks     map[string]workspace.Mark // by item.key; includes the marks of items that are not shown
}

func (s *source) steps(ctx context.Context) (revisions []revision, _ error) {
	if s == nil {
		return nil, nil
	}
	steps, err := s.workspace.Log(ctx)
	for _, step := range steps {
		if step.Changed == 0 {
			continue
		}
		o := s.options
		o.Step = step.Step
		load := func(ctx context.Context) (*review.Review, error) {
			status, err := s.workspace.Review(ctx, o)
			if err != nil {
				return nil, err
			}
			return status.Review, nil
		}
		what := cmp.Or(step.Label, text.Command(step.Argv...))
		revisions = append(revisions, revision{fmt.Sprintf("step %d: %s", step.Step, what), what, load, step.Step})
	}
	return revisions, err
}

// restore gives items their stored marks. If an item has changed since the user dropped it, the item is kept again, and
// restore returns a message that says so.
func (s *source) restore(items []*item) (message string) {
	if s == nil || len(s.marks) == 0 {
		return ""
	}
	unmarked := map[text.Raw]bool{}
	for _, it := range items {
		mark, found := s.marks[it.key()]
		unmarked[text.Raw(it.name)] = !found
		it.viewed = mark.Viewed
		it.dropped = it.dropped || mark.Dropped
		if len(mark.Without) > 0 && it.hasChoosableHunks() {
			it.dropEdits(mark.Without)
		}
	}
	var lost []string
	for key, mark := range s.marks {
		if unmarked[mark.Name] && (mark.Dropped || len(mark.Without) > 0) {
			lost = append(lost, text.Path(string(mark.Name)))
			delete(s.marks, key)
		}
	}
	if len(lost) == 0 {
		return ""
	}
	_ = s.saveMarks(nil) // so that the user is told only once
	slices.Sort(lost)
	return "changed since you chose, and so kept again: " + text.Some(slices.Compact(lost), 3)
}

// saveRestAsDropped marks as dropped the hunks that a choice leaves pending. After a partial apply, the rest of a file
// is a different change, which the old mark would not match.
func (s *source) saveRestAsDropped(items []*item, choice *Choice) error {
	for _, it := range items {
		if c := it.change; c != nil && choice.Partial[c.Path] != nil {
			rest := &review.Change{Path: c.Path, Old: overlay.WithData(c.New.Mode, choice.Partial[c.Path]), New: c.New}
			s.marks[review.DigestOf(rest)] = workspace.Mark{Name: text.Raw(it.name), Viewed: it.viewed, Dropped: true}
		}
	}
	return s.workspace.KeepMarks(context.Background(), s.marks)
}

// saveMarks updates the marks of the given items, and stores all the marks in the workspace.
func (s *source) saveMarks(items []*item) error {
	if s == nil {
		return nil
	}
	for _, it := range items {
		mark := workspace.Mark{Name: text.Raw(it.name), Viewed: it.viewed}
		// A conflict starts out dropped, which is no choice of the user's.
		if it.dropped && (it.change == nil || it.change.Conflict == "") {
			mark.Dropped = true
			mark.Paths = text.Convert[text.Raw](it.paths)
		}
		for hunk := range it.without {
			mark.Without = append(mark.Without, it.diff.Starts(hunk)...)
		}
		s.marks[it.key()] = mark
	}
	return s.workspace.KeepMarks(context.Background(), s.marks)
}

// dropEdits drops the edits that start at the given lines. It splits each hunk that has both dropped and kept edits.
func (it *item) dropEdits(starts []int) {
	isDropped := func(start int) bool { return slices.Contains(starts, start) }
	for hunk := 0; hunk < len(it.diff.Hunks); hunk++ {
		own := it.diff.Starts(hunk)
		kept := slices.DeleteFunc(slices.Clone(own), isDropped)
		if len(kept) == 0 {
			it.without[hunk] = true
		} else if len(kept) < len(own) {
			it.split(hunk)
			hunk--
		}
	}
}

// refresh reviews the workspace again, and reports whether the changes are still those on the screen. If not, it shows
// the new changes.
func (b *browser) refresh() (isSame bool) {
	status, err := b.source.workspace.Review(context.Background(), b.source.options)
	if err != nil {
		b.showError(err)
		return false
	}
	if status.Digest() == b.whole.review.Digest() {
		return true
	}
	items := itemsOf(status.Review, b.style)
	if len(items) == 0 {
		b.message = "nothing is pending any more; q leaves"
		return false
	}
	known := map[string]bool{}
	for _, it := range b.whole.items {
		known[it.key()] = true
	}
	fresh := slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return known[it.key()] })
	lost := b.source.restore(items)
	b.showAnew(status.Review, items)
	b.message = "the changes have moved on, and nothing was applied"
	if len(fresh) > 0 {
		b.seek(forward, func(it *item) bool { return it == fresh[0] })
		b.message = fmt.Sprintf("look again at %s, starting with this; nothing was applied",
			text.Count(len(fresh), "new change"))
	}
	if lost != "" {
		b.message = "nothing was applied; " + lost
	}
	return false
}

// showAnew replaces all the pending changes, and shows them. items must not be empty.
func (b *browser) showAnew(r *review.Review, items []*item) {
	b.whole = newChangeSet("", r, items)
	b.revisions = nil
	b.revision = 0
	b.open(b.whole)
}
