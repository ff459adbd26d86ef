//go:build linux

package workspace

import (
	"context"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// Synced is what a Sync did. The lists hold names as review.Review.Name gives them.
type Synced struct {
	Workspace string   `json:"workspace"`
	Step      int      `json:"step"` // 0 if there was nothing to merge
	Merged    []string `json:"merged"`
	Marked    []string `json:"marked"`    // these now hold conflict markers
	Conflicts []string `json:"conflicts"` // these conflict and can't hold markers
}

// Sync merges the user's newer edits into the workspace, as a step. Conflicts in
// text get markers there, and make it return ErrConflict along with its result.
// Files that conceal would hide from a task are left alone; it may be nil.
func (w *Workspace) Sync(ctx context.Context, conceal *Sandbox) (done Synced, err error) {
	done = Synced{Workspace: w.name, Merged: []string{}, Marked: []string{}, Conflicts: []string{}}
	hidden := func(string) bool { return false }
	if conceal != nil {
		hidden, err = w.concealed(*conceal)
	}
	if err != nil || !w.project.known() {
		return done, err
	}
	err = w.atRest(ctx, func(l *ledger, h *head) error {
		store := w.project.store
		entries, err := store.Fold(h.stack())
		if err != nil {
			return err
		}
		r, err := review.PlanContext(ctx, entries, w.reviewOptions(nil))
		if err != nil {
			return err
		}
		rebased := rebase(r, entries, hidden, &done)
		if len(rebased) == 0 {
			return nil
		}
		stack, err := store.Build(h.Stack, rebased)
		if err != nil {
			return err
		}
		e := w.stepEvent(l, h, stack, step{command: ownCommand("sync"), Layer: stack[len(stack)-1]}, rebased)
		done.Step = e.Head.Step
		return l.record(typeStep, e)
	})
	switch {
	case err != nil:
		return done, err
	case len(done.Conflicts) > 0:
		return done, fault.New(fault.Conflict, "%s can't be merged by line", text.Count(len(done.Conflicts), "conflict")).
			Next("settle each with: ws apply%[1]s --prefer mine|workspace PATH; for commits, ws export%[1]s --branch NAME keeps both lines", w.flag())
	case len(done.Marked) > 0:
		return done, fault.New(fault.Conflict, "conflict markers are in %s of the workspace", text.Count(len(done.Marked), "file")).
			Next("edit them away there, as in: ws try%s $EDITOR FILE", w.flag())
	}
	return done, nil
}

// rebase returns entries that start from the real files and end in the merged ones.
func rebase(r *review.Review, entries []overlay.Entry, hidden func(string) bool, done *Synced) (rebased []overlay.Entry) {
	fit := func(e *overlay.Entry) bool {
		return e != nil && e.Flags&(overlay.Hidden|overlay.Torn|overlay.Virtual) == 0 && !hidden(e.Path) &&
			r.ScopeOf(e.Path, false) != review.Git && overlay.DatabaseOf(entries, e.Path) == ""
	}
	changed := map[string]bool{}
	for _, c := range r.Changes {
		changed[c.Path] = true
		e, name := overlay.Find(entries, c.Path), r.Name(c.Path)
		switch {
		case c.Conflict == "":
			if c.Merged && fit(e) {
				rebased = append(rebased, overlay.Entry{Path: c.Path, Before: c.Old, After: c.New, Flags: overlay.Rebased})
				done.Merged = append(done.Merged, name)
			}
		case c.HasMarkers():
			done.Marked = append(done.Marked, name)
		case fit(e) && canMark(c, e, entries):
			rebased = append(rebased, overlay.Entry{Path: c.Path, Before: c.Old, After: withMarkers(c, e), Flags: overlay.Rebased | overlay.Marked})
			done.Marked = append(done.Marked, name)
		default:
			done.Conflicts = append(done.Conflicts, name)
		}
	}
	// Where the real file has all that the task did and more, the workspace takes that.
	for _, e := range entries {
		if changed[e.Path] || e.Unchanged() || !e.After.Mode.IsRegular() || !fit(&e) {
			continue
		}
		now, _, err := overlay.Real(e.Path, e.Before)
		if err == nil && now.Mode.IsRegular() && !now.Same(e.After) {
			rebased = append(rebased, overlay.Entry{Path: e.Path, Before: now, After: now, Flags: overlay.Rebased})
			done.Merged = append(done.Merged, r.Name(e.Path))
		}
	}
	overlay.Sort(rebased)
	return rebased
}

// canMark reports whether markers in a text file can say all that a conflict is about.
func canMark(c *review.Change, e *overlay.Entry, entries []overlay.Entry) bool {
	for _, v := range []overlay.Version{c.Old, c.New} {
		_, isText, _ := v.Text() // what can't be read can't be marked
		if !isText || v.Mode.Exists() && !v.Mode.IsRegular() {
			return false
		}
	}
	if !fsx.Probe(fsx.Parent(c.Path)).IsDir() || deletedAround(entries, c.Path) {
		return false
	}
	if c.Merged {
		return true
	}
	onlyMyMode := c.Old.Mode.Exists() && e.Before.SameContent(c.Old)
	return !onlyMyMode && mergedMode(c, e).Exists()
}

// mergedMode returns the mode for a file with markers; 0 if the two sides' modes conflict.
func mergedMode(c *review.Change, e *overlay.Entry) fsx.Mode {
	mine, theirs, base := c.Old.Mode, c.New.Mode, e.Before.Mode
	switch {
	case !mine.Exists() || mine == base && theirs.Exists():
		return theirs
	case !theirs.Exists() || theirs == base || theirs == mine:
		return mine
	}
	return 0
}

func withMarkers(c *review.Change, e *overlay.Entry) overlay.Version {
	if c.Merged {
		return c.New
	}
	// With no base in common, all that differs is in question.
	mine, _, _ := c.Old.Text()
	theirs, _, _ := c.New.Text()
	if !c.New.Mode.Exists() {
		return overlay.WithData(c.Old.Mode, diff.ConflictWithDeletion(mine))
	}
	return overlay.WithData(mergedMode(c, e), diff.Conflict(mine, theirs))
}

func deletedAround(entries []overlay.Entry, path string) bool {
	parent := overlay.Find(entries, fsx.Parent(path))
	return parent != nil && !parent.After.Mode.IsDir()
}
