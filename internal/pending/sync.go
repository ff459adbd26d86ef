//go:build linux

package pending

import (
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/session"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"github.com/ws/ws/text"
)

// Synced is what a Sync did. workspace.Synced explains the fields.
type Synced struct {
	Workspace string
	Step      int
	Merged    []string
	Marked    []string
	Conflicts []string
	Replayed  []string
}

// Sync replays the task's commits on the user's, and merges the user's newer edits into the
// workspace, each as a step. With conceal, it leaves alone the files that such a sandbox would hide from a task.
func Sync(ctx context.Context, w project.Workspace, conceal *session.Overrides) (done Synced, err error) {
	done = Synced{
		Workspace: w.Name,
		Merged:    []string{},
		Marked:    []string{},
		Conflicts: []string{},
		Replayed:  []string{},
	}
	hidden := func(string) bool { return false }
	var sandbox session.Overrides
	if conceal != nil {
		sandbox = *conceal
		hidden, err = session.Concealed(w, *conceal)
	}
	if err != nil || !w.Project.Store.Known() {
		return done, err
	}
	if err := done.replay(ctx, w, sandbox); err != nil {
		return done, err
	}
	err = session.AtRest(ctx, w, func(h *store.Head) error { return done.merge(ctx, w, h, hidden) })
	switch {
	case err != nil:
		return done, err
	case len(done.Conflicts) > 0:
		return done, fault.New(fault.Conflict, "%s can't be merged by line",
			text.Count(len(done.Conflicts), "conflict")).
			Next("settle each with: ws apply%[1]s --prefer mine|workspace PATH; "+
				"for commits, ws export%[1]s --branch NAME keeps both lines", w.Flag())
	case len(done.Marked) > 0:
		return done, fault.New(fault.Conflict, "conflict markers are in %s of the workspace",
			text.Count(len(done.Marked), "file")).
			Next("edit them away there, as in: ws try%s $EDITOR FILE", w.Flag())
	}
	return done, nil
}

func (done *Synced) merge(ctx context.Context, w project.Workspace, h *store.Head, hidden func(string) bool) error {
	s := w.Project.Store
	entries, err := s.Layers.Fold(h.Layers())
	if err != nil {
		return err
	}
	options := ReviewOptions(w.Project, nil)
	options.Began = h.Began().Commit
	r, err := review.PlanContext(ctx, entries, options)
	if err != nil {
		return err
	}
	repo := w.Project.Repo()
	left := gitmerge.LeftBranch(repo, entries)
	isLeft := func(c *review.Change) bool { return c.Path == repo.Common+"/"+left }
	if left != "" && slices.ContainsFunc(r.Conflicts(), isLeft) {
		// The real files are another branch's. Merged in, they would be in the way once the user is back.
		done.Conflicts = append(done.Conflicts, r.Name(repo.Common+"/"+left))
		branch := text.Path(strings.TrimPrefix(left, "refs/heads/"))
		return fault.New(fault.Conflict, "nothing was merged: the task's commits are on %s, and you are not", branch).
			Next("git switch to %s first, or keep both lines with: ws export%s --branch NAME", branch, w.Flag())
	}
	rebased := rebase(r, entries, hidden, done)
	if len(rebased) == 0 {
		return nil
	}
	stack, err := s.Layers.Build(h.Stack, rebased)
	if err != nil {
		return err
	}
	done.Step = h.Step + 1
	return s.Record(ctx, store.Stepped{
		Workspace: w.Name,
		Head:      h.With(stack),
		Command:   store.OwnCommand("sync"),
		Layer:     stack[len(stack)-1],
		Entries:   rebased,
	})
}

// rebase returns entries that start from the real files and end in the merged ones.
func rebase(
	r *review.Review, entries []overlay.Entry, hidden func(string) bool, done *Synced,
) (rebased []overlay.Entry) {
	fit := func(e *overlay.Entry) bool {
		return e != nil && e.Flags&(overlay.Hidden|overlay.Torn|overlay.Virtual) == 0 &&
			!hidden(e.Path) && !r.Switches(e.Path) &&
			r.ScopeOf(e.Path, false) != review.Git && overlay.DatabaseOf(entries, e.Path) == ""
	}
	changed := map[string]bool{}
	for _, c := range r.Changes {
		changed[c.Path] = true
		e, name := overlay.Find(entries, c.Path), r.Name(c.Path)
		switch {
		case c.Conflict == "":
			if c.Merged && fit(e) {
				rebased = append(rebased, overlay.Entry{
					Path:   c.Path,
					Before: c.Old,
					After:  c.New,
					Flags:  overlay.Rebased,
				})
				done.Merged = append(done.Merged, name)
			} else if fit(e) && c.Old.Mode.IsRegular() && !c.New.Mode.Exists() && !e.Before.Same(c.Old) {
				// The user's edits have gone to the file's new name, and must not be taken there twice.
				rebased = append(rebased, overlay.Entry{Path: c.Path, Before: c.Old, Flags: overlay.Rebased})
			}
		case c.HasMarkers():
			done.Marked = append(done.Marked, name)
		case fit(e) && canMark(c, e, entries):
			marked := overlay.Entry{
				Path:   c.Path,
				Before: c.Old,
				After:  withMarkers(c, e),
				Flags:  overlay.Rebased | overlay.Marked,
			}
			rebased = append(rebased, marked)
			done.Marked = append(done.Marked, name)
		default:
			done.Conflicts = append(done.Conflicts, name)
		}
	}
	// Where the real file has all that the task did and more, the workspace takes that.
	for _, e := range entries {
		if changed[e.Path] || e.Unchanged() || !e.After.Mode.IsRegular() || !fit(&e) || r.Advances(e.Path) {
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
