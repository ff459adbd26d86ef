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
		r, err := review.Plan(entries, w.reviewOptions(nil))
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
			Next("settle each with: ws apply%s --prefer mine|workspace PATH", w.flag())
	case len(done.Marked) > 0:
		return done, fault.New(fault.Conflict, "conflict markers are in %s of the workspace", text.Count(len(done.Marked), "file")).
			Next("edit them away there, as in: ws try%s $EDITOR FILE", w.flag())
	}
	return done, nil
}

// rebase returns entries that start from the real files and end in the merged ones.
func rebase(r *review.Review, entries []overlay.Entry, hidden func(string) bool, done *Synced) (rebased []overlay.Entry) {
	changed := map[string]bool{}
	for _, c := range r.Changes {
		changed[c.Path] = true
		e, name := overlay.Find(entries, c.Path), r.Name(c.Path)
		next := overlay.Entry{Path: c.Path, Before: c.Old, After: c.New, Flags: overlay.Rebased}
		unfit := e == nil || c.Hidden || hidden(c.Path) || e.Flags&overlay.Torn != 0 || r.ScopeOf(c.Path, false) == review.Git
		if c.Conflict == "" {
			if c.Merged && !unfit {
				rebased, done.Merged = append(rebased, next), append(done.Merged, name)
			}
			continue
		}
		mine, isText, _ := c.Old.Text()
		theirs, isText2, _ := c.New.Text()
		fileOrNothing := func(m fsx.Mode) bool { return m.IsRegular() || !m.Exists() }
		switch {
		case unfit || !isText || !isText2 || !fileOrNothing(c.Old.Mode) || !fileOrNothing(c.New.Mode) ||
			!fsx.Probe(fsx.Parent(c.Path)).IsDir() || !c.Merged && c.Old.Mode.Exists() && e.Before.SameContent(c.Old) || deletedAround(entries, c.Path):
			done.Conflicts = append(done.Conflicts, name)
			continue
		case e.Flags&overlay.Marked != 0 && diff.HasMarkers(theirs):
			done.Marked = append(done.Marked, name)
			continue
		case !c.Merged: // with no base in common, all that differs is in question
			next.After = overlay.WithData(max(c.Old.Mode, c.New.Mode), diff.Conflict(mine, theirs))
		}
		next.Flags |= overlay.Marked
		rebased, done.Marked = append(rebased, next), append(done.Marked, name)
	}
	// Where the real file has all that the task did and more, the workspace takes that.
	for _, e := range entries {
		if changed[e.Path] || e.Unchanged() || e.Flags&(overlay.Hidden|overlay.Virtual) != 0 || !e.After.Mode.IsRegular() || hidden(e.Path) || r.ScopeOf(e.Path, false) == review.Git {
			continue
		}
		if now, _, err := overlay.Real(e.Path, e.Before); err == nil && now.Mode.IsRegular() && !now.Same(e.After) {
			rebased, done.Merged = append(rebased, overlay.Entry{Path: e.Path, Before: now, After: now, Flags: overlay.Rebased}), append(done.Merged, r.Name(e.Path))
		}
	}
	overlay.Sort(rebased)
	return rebased
}

func deletedAround(entries []overlay.Entry, path string) bool {
	parent := overlay.Find(entries, fsx.Parent(path))
	return parent != nil && !parent.After.Mode.IsDir()
}
