package syncing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Result reports what Run did. workspace.Synced explains the fields.
type Result struct {
	Workspace string
	Step      int
	Merged    []string
	Marked    []string
	Conflicts []string
	Replayed  []string
}

// Run replays the task's commits on top of the user's, and then merges the user's newer edits into the workspace. If
// conflicts or conflict markers remain, the result comes with an error. If conceal is not nil, Run leaves alone the
// files that a sandbox with those settings would hide from a task.
func Run(ctx context.Context, w project.Workspace, conceal *session.Overrides) (done Result, err error) {
	none := []string{} // JSON shows an empty list, not null
	done = Result{Workspace: w.Name, Merged: none, Marked: none, Conflicts: none, Replayed: none}
	hidden := func(string) bool { return false }
	var sandbox session.Overrides
	if conceal != nil {
		sandbox = *conceal
		hidden, err = session.Concealed(w, *conceal)
	}
	if err != nil || !w.Project.Store.Known() {
		return done, err
	}
	s := &syncing{workspace: w, repo: w.Project.Repo(), sandbox: sandbox, hidden: hidden, done: &done}
	err = control.AtRest(ctx, w, func(h *store.Head) error {
		if err := s.use(h); err != nil || h == nil {
			return err
		}
		if h.Branch != nil {
			return s.rebaseBranch(ctx)
		}
		return s.catchUp(ctx)
	})
	switch {
	case err != nil:
		return done, err
	case len(done.Conflicts) > 0 && slices.Equal(done.Conflicts, s.inTheWay):
		return done, fault.New(fault.Conflict, "the task's switch of branch changes %s that you are editing",
			text.Count(len(done.Conflicts), "file")).
			Next("commit or stash your edits; or carry them along with: ws apply%s --prefer mine", w.Flag())
	case len(done.Conflicts) > 0:
		return done, fault.New(fault.Conflict, "%s can't be merged by line",
			text.Count(len(done.Conflicts), "conflict")).
			Next("settle each with: ws apply%[1]s --prefer mine|workspace PATH; "+
				"for commits, ws export%[1]s --branch NAME keeps both histories", w.Flag())
	case len(done.Marked) > 0:
		return done, fault.New(fault.Conflict, "conflict markers are in %s of the workspace",
			text.Count(len(done.Marked), "file")).
			Next("edit them away there, as in: ws try%s $EDITOR FILE", w.Flag())
	}
	return done, nil
}

// syncing holds the state of one Run. Its methods are called with the workspace lock held.
type syncing struct {
	workspace project.Workspace
	repo      gitrepo.Repo
	sandbox   session.Overrides
	hidden    func(path string) bool
	done      *Result

	head    *store.Head     // as of the last step
	entries []overlay.Entry // the fold of head
	// inTheWay names the files whose uncommitted edits of the user's stop the task's switch of branch.
	inTheWay []string
}

func (s *syncing) use(h *store.Head) (err error) {
	s.head = h
	s.entries, err = s.workspace.Project.Store.Layers.Fold(h.Layers())
	return err
}

// record records sorted entries as a step, after which the workspace has the ground g.
func (s *syncing) record(ctx context.Context, entries []overlay.Entry, g ground.Ground) error {
	s.retime(entries)
	stack, err := s.workspace.Project.Store.Layers.Build(s.head.Stack, entries)
	if err != nil {
		return err
	}
	next := s.head.With(stack)
	next.Ground = g.Lasting()
	if len(entries) == 0 {
		return s.recordHead(ctx, next, overlay.Layer{})
	}
	return s.recordHead(ctx, next, stack[len(stack)-1])
}

// recordHead records a step that leads to the head next. layer holds the step's own changes, and may be zero.
func (s *syncing) recordHead(ctx context.Context, next *store.Head, layer overlay.Layer) (err error) {
	st := s.workspace.Project.Store
	step := store.Stepped{Workspace: s.workspace.Name, Head: next, Command: store.OwnCommand("sync"), Layer: layer}
	if layer.ID != "" {
		step.Entries, err = st.Layers.Entries(layer)
	}
	if err != nil {
		return err
	}
	err = st.UpdatePatiently(ctx, func(l *store.Ledger) error {
		err := l.Record(step)
		next = l.Head(s.workspace.Name)
		return err
	})
	if err != nil {
		return err
	}
	s.done.Step = next.Step
	return s.use(next.With(next.Stack))
}

// catchUp replays the task's commits, and then records the step that merges the user's edits into the workspace. It
// starts again whenever the user has changed what it was reading.
func (s *syncing) catchUp(ctx context.Context) error {
	const mostTries = 10
	cause := errOvertaken
	for range mostTries {
		hasReplayed, err := s.replay(ctx)
		if err != nil {
			return err
		}
		if hasReplayed {
			continue // a replay is slow, so the user may have committed again
		}
		reported := *s.done
		cause = s.merge(ctx)
		if !errors.Is(cause, errOvertaken) && !errors.Is(cause, overlay.ErrDamaged) {
			return cause
		}
		*s.done = reported
	}
	if errors.Is(cause, overlay.ErrDamaged) {
		return cause // it may be a stored file that is damaged, which no later sync would mend
	}
	return fault.New(fault.Conflict, "your edits were not merged: %w", cause).
		Next("run ws sync%s again", s.workspace.Flag())
}

var errOvertaken = errors.New("the project kept changing")

// merge records the step that merges the user's edits into the workspace. A workspace that stands still gets a new
// ground. If the user's files change while they are being read, merge records nothing, and returns errOvertaken or
// overlay.ErrDamaged.
func (s *syncing) merge(ctx context.Context) error {
	s.repo.AwaitCheckout()
	usersHEAD := s.repo.HEAD()
	m, err := s.planMerge(ctx)
	switch {
	case s.repo.HEAD() != usersHEAD, s.repo.IsCheckingOut() && !m.ground.Same(s.head.Ground):
		return errOvertaken // the files that were read may be of two commits
	case err == nil && s.hasStashMoved(ctx, m):
		return errOvertaken
	case len(s.done.Conflicts) > 0 && s.hasReplays(ctx):
		return errOvertaken // a commit since the replay makes the branch look like a conflict
	}
	if err == nil {
		err = checkWhole(s.repo, m.entries)
	}
	switch {
	case err != nil:
		return err
	case len(m.entries) > 0 || m.hasUserEdits:
		return s.record(ctx, m.entries, m.ground)
	case !m.ground.Same(s.head.Ground): // only ignored files can differ
		next := s.head.With(s.head.Stack)
		next.Ground = m.ground
		return s.workspace.Project.Store.Record(ctx, store.Set{Workspace: s.workspace.Name, Head: next})
	}
	return nil
}

// checkWhole fails with errOvertaken if a real file that the merge uses as a base may have been read in the middle of
// a save. A save in place empties the file first, and the empty file would be mistaken for the user's edit. Git
// deletes a file before it writes the next version, and that would be mistaken for the user's deletion.
func checkWhole(repo gitrepo.Repo, entries []overlay.Entry) error {
	for _, e := range entries {
		read := e.Before
		if e.Flags&overlay.Marked != 0 && !read.Mode.Exists() {
			repo.AwaitCheckout()
			if fsx.Probe(e.Path).Exists() {
				return fmt.Errorf("%w, last at %s", errOvertaken, text.Path(e.Path))
			}
		}
		isHeld := read.Source.Data != nil && read.Ctime != 0 // see plan.Change.AsRebased
		if e.IsGitPart() || !read.Mode.IsRegular() || read.Source.File() != e.Path && !isHeld {
			continue
		}
		if st := ground.AwaitSave(e.Path); st.Ctime != read.Ctime || st.Size != read.Size {
			return fmt.Errorf("%w, last at %s", errOvertaken, text.Path(e.Path))
		}
	}
	return nil
}

// retime makes each file that a merge changes newer than what the task has built from the old version.
func (s *syncing) retime(entries []overlay.Entry) {
	for i := range entries {
		e := &entries[i]
		own := overlay.Find(s.entries, e.Path)
		isNew := e.After.Mtime == 0 || own != nil && !own.After.SameContent(e.After)
		if isNew && e.After.Mode.IsRegular() && s.repo.Owner(e.Path, false) == "" {
			e.After.Mtime = time.Now().UnixNano()
		}
	}
}

// merging is a planned merge: the entries and the ground that the step would record.
type merging struct {
	entries      []overlay.Entry
	ground       ground.Ground
	hasUserEdits bool     // the new ground has files that the user has changed
	shelved      []string // see gitmerge.BaseUpdate
}

func (s *syncing) planMerge(ctx context.Context) (m merging, _ error) {
	if gitmerge.WhyStill(s.repo, s.entries) != "" {
		return s.planStill(ctx)
	}
	planned, err := plan.Make(ctx, s.entries, pending.HeadOptions(s.workspace.Project, s.head))
	if err == nil {
		m.entries = s.keepingOwnEdits(restate(planned, s.entries, s.hidden, s.done))
	}
	return m, err
}

// keepingOwnEdits takes the workspace's own edits out of the new bases in restated, as plan.NextBase describes. It
// leaves out the entries that then change nothing, and takes those off the list of merged files.
func (s *syncing) keepingOwnEdits(restated []overlay.Entry) (kept []overlay.Entry) {
	for _, e := range restated {
		own := overlay.Find(s.entries, e.Path)
		if e.Flags&overlay.Marked == 0 {
			e.Before = plan.NextBase(own, e.Before, e.After)
		}
		if own == nil || !own.Before.Same(e.Before) || !own.After.Same(e.After) {
			kept = append(kept, e)
			continue
		}
		name := strings.TrimPrefix(e.Path, s.workspace.Project.Root+"/")
		s.done.Merged = slices.DeleteFunc(s.done.Merged, func(merged string) bool { return merged == name })
	}
	return kept
}

// restate returns entries whose bases are the real files and whose new versions are the merged files. It lists each
// merged, marked or conflicting file in done.
func restate(
	planned *plan.Plan, entries []overlay.Entry, hidden func(string) bool, done *Result,
) (rebased []overlay.Entry) {
	fit := func(e *overlay.Entry) bool {
		return e != nil && e.Flags&(overlay.Hidden|overlay.Torn|overlay.GitPart) == 0 &&
			!hidden(e.Path) &&
			planned.ScopeOf(e.Path, false) != plan.Git && overlay.DatabaseOf(entries, e.Path) == ""
	}
	changed := map[string]bool{}
	for _, c := range planned.Changes {
		changed[c.Path] = true
		e, name := overlay.Find(entries, c.Path), planned.Name(c.Path)
		switch {
		case c.Conflict == "":
			if c.Merged && fit(e) {
				rebased = append(rebased, c.AsRebased(c.Path))
				done.Merged = append(done.Merged, name)
			} else if fit(e) && c.Old.Mode.IsRegular() && !c.New.Mode.Exists() && !e.Before.Same(c.Old) {
				// The user's edits have gone to the file's new name, and must not be taken there twice.
				rebased = append(rebased, overlay.Entry{Path: c.Path, Before: c.Old, Flags: overlay.Rebased})
			}
		case c.HasMarkers():
			done.Marked = append(done.Marked, name)
		case fit(e) && canMark(c, e, entries):
			marked := c.AsRebased(c.Path)
			marked.After = withMarkers(c, e)
			marked.Flags |= overlay.Marked
			rebased = append(rebased, marked)
			done.Marked = append(done.Marked, name)
		default:
			done.Conflicts = append(done.Conflicts, name)
		}
	}
	// A changed file that the plan leaves out already has the task's edits, so the workspace takes the real file.
	for _, e := range entries {
		if changed[e.Path] || e.Unchanged() || !e.After.Mode.IsRegular() || !fit(&e) {
			continue
		}
		now, _, err := overlay.Real(e.Path, e.Before)
		if err == nil && now.Mode.IsRegular() && !now.Same(e.After) {
			rebased = append(rebased, overlay.Entry{Path: e.Path, Before: now, After: now, Flags: overlay.Rebased})
			done.Merged = append(done.Merged, planned.Name(e.Path))
		}
	}
	overlay.Sort(rebased)
	return rebased
}

// canMark reports whether conflict markers in a text file can express the whole of a conflict.
func canMark(c *plan.Change, e *overlay.Entry, entries []overlay.Entry) bool {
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
func mergedMode(c *plan.Change, e *overlay.Entry) fsx.Mode {
	mine, theirs, base := c.Old.Mode, c.New.Mode, e.Before.Mode
	switch {
	case !mine.Exists() || mine == base && theirs.Exists():
		return theirs
	case !theirs.Exists() || theirs == base || theirs == mine:
		return mine
	}
	return 0
}

func withMarkers(c *plan.Change, e *overlay.Entry) overlay.Version {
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
