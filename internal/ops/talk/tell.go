package talk

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Options say what a notice is to hold.
type Options struct {
	// Facts adds conflicts and refused hosts. Finding the conflicts takes about as long as ws status.
	Facts bool
	// SkipReversals marks the reversals as told and leaves them out, for an agent that has just made one itself.
	SkipReversals bool
	// Sandbox holds the agent's settings, if the agent is not the workspace's running task, as with an MCP client.
	// They say which files the agent can't see. A notice quotes no line of such a file,
	// and names such a file only if the user has commented on it.
	Sandbox *session.Overrides
}

// Tell returns the notice for a workspace's agent, and records that the agent was told. It returns "" if nothing is
// new.
func Tell(ctx context.Context, w project.Workspace, o Options) (notice string, _ error) {
	s := w.Project.Store
	state, err := s.Current(ctx)
	_, isUpToDate := state.UpToDate(w.Name)
	if err != nil || !s.Known() || isUpToDate && !o.Facts {
		return "", err
	}
	if h := state.Head(w.Name); o.Sandbox != nil && h.HasRun() && h.Run.Agent.Name != "" {
		return "", nil // the news is kept for the agent that runs in the workspace, so an MCP client gets none
	}
	err = s.LockTelling(ctx, func() (err error) {
		t := &telling{workspace: w, options: o}
		notice, err = t.run(ctx)
		return err
	})
	return notice, err
}

// Untell records that a notice from Tell has not reached the model. The next notice then has the same news.
func Untell(ctx context.Context, w project.Workspace, notice string) error {
	s := w.Project.Store
	void := store.Told{Workspace: w.Name, Key: keyOf(notice), IsVoid: true}
	return s.LockTelling(ctx, func() error { return s.Record(ctx, void) })
}

// keyOf returns a short hash, which the journal holds in place of a text.
func keyOf(text string) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(text))) }

// telling holds the state of one Tell.
type telling struct {
	workspace project.Workspace
	options   Options
	head      *store.Head
	merged    *plan.Plan
	isHidden  func(path string) bool
	news      news
	told      store.Told
}

func (t *telling) run(ctx context.Context) (string, error) {
	w, s := t.workspace, t.workspace.Project.Store
	state, err := s.Current(ctx)
	if err != nil {
		return "", err
	}
	facts, isUpToDate := state.UpToDate(w.Name)
	talk := store.Talk{Facts: facts} // UpTo stays 0, so recording new facts marks no reversal as told
	if !isUpToDate {
		talk, err = s.Talk(ctx, w.Name)
	}
	if err != nil {
		return "", err
	}
	t.head = state.Head(w.Name)
	t.isHidden = t.hidden()
	t.told = store.Told{Workspace: w.Name, UpTo: talk.UpTo, Facts: talk.Facts}
	untold := slices.DeleteFunc(talk.Comments, func(c store.Comment) bool { return c.IsTold })
	t.merged = plan.Empty(pending.ReviewOptions(w.Project, nil))
	if t.options.Facts || len(untold) > 0 {
		t.merged, err = pending.Merged(ctx, w)
	}
	if err != nil {
		return "", err
	}
	if t.options.Facts {
		t.addFacts(state.Requests(w.Name))
	}
	if !t.options.SkipReversals {
		t.addReversals(ctx, talk.Reversals)
	}
	t.addComments(ctx, untold)
	notice, fitted := t.news.notice()
	for _, c := range untold[:fitted] {
		t.told.Comments = append(t.told.Comments, c.ID)
	}
	t.told.Key = keyOf(notice)
	t.told.HasMore = fitted < len(untold)
	isSame := notice == "" && len(talk.Reversals) == 0 && slices.Equal(t.told.Facts, talk.Facts)
	if isSame && (isUpToDate || t.head == nil) {
		return "", nil
	}
	if err := s.Record(ctx, t.told); err != nil {
		return "", err
	}
	return notice, nil
}

// addFacts adds the conflicts and refused hosts that the agent does not know of. A fact that no longer holds is
// forgotten, so the agent is told again if the fact comes back.
func (t *telling) addFacts(requests []store.Request) {
	const mostConflicts = 200 // the journal gets a key for each
	known := t.told.Facts
	t.told.Facts = nil
	isNew := func(fact string) bool {
		key := keyOf(fact)
		t.told.Facts = append(t.told.Facts, key)
		return !slices.Contains(known, key)
	}
	conflicts := slices.DeleteFunc(t.merged.Conflicts(), func(c *plan.Change) bool { return t.isHidden(c.Path) })
	if t.head.OnBranch() != nil {
		conflicts = nil // they are with whatever the user has checked out, which a branch need never meet
	}
	for _, c := range conflicts[:min(len(conflicts), mostConflicts)] {
		if isNew(c.Path) {
			t.news.conflicts = append(t.news.conflicts, t.merged.Name(c.Path))
		}
	}
	for _, r := range requests {
		if r.Verdict == store.HostRefused && isNew(r.Host) {
			t.news.hosts = append(t.news.hosts, r.Host)
		}
	}
}

func (t *telling) addReversals(ctx context.Context, all []store.Reversal) {
	s := t.workspace.Project.Store
	for _, r := range all {
		item := reversal{verb: r.Verb, of: r.Of, isWhole: r.Became == nil, step: r.Became.LastStep()}
		item.files = t.filesOf(r)
		if r.Verb == "rewind" {
			steps, _ := s.Steps(ctx, r.Was) // after an error the notice only lacks the turns' prompts
			for _, step := range steps[min(item.step, len(steps)):] {
				if step.Command.Label != "" {
					item.labels = append(item.labels, string(step.Command.Label))
				}
			}
			item.labels = slices.Compact(item.labels) // a turn can have several steps
		}
		t.news.reversals = append(t.news.reversals, item)
	}
}

// filesOf returns the names of the files that a reversal changed. It returns none if their layers have been collected.
func (t *telling) filesOf(r store.Reversal) (names []string) {
	layers := t.workspace.Project.Store.Layers
	was, became := r.Was.Layers(), r.Became.Layers()
	if r.Step != nil && r.Step.Layer.ID != "" {
		was, became = nil, overlay.Stack{r.Step.Layer}
	}
	before, beforeErr := layers.Files(was)
	after, afterErr := layers.Files(became)
	if beforeErr != nil || afterErr != nil {
		return nil
	}
	for _, e := range overlay.Compose(before, after) {
		isFile := !e.Before.Mode.IsDir() && !e.After.Mode.IsDir()
		differs := !isSameChange(overlay.Find(before, e.Path), overlay.Find(after, e.Path))
		if isFile && differs && !t.isHidden(e.Path) && t.merged.ScopeOf(e.Path, false) != plan.Git {
			names = append(names, t.merged.Name(e.Path))
		}
	}
	slices.SortStableFunc(names, byDepth)
	return names
}

// isSameChange reports whether two entries for one path, either of which may be nil, leave the same file there.
func isSameChange(a, b *overlay.Entry) bool {
	isNone := func(e *overlay.Entry) bool { return e == nil || e.Unchanged() }
	if isNone(a) || isNone(b) {
		return isNone(a) == isNone(b)
	}
	return a.After.Same(b.After)
}

func (t *telling) addComments(ctx context.Context, untold []store.Comment) {
	f := files{workspace: t.workspace, merged: t.merged, isUnmerged: t.head.Standing().IsStill()}
	for _, stored := range untold {
		c := f.place(ctx, stored)
		path := absolute(t.workspace, string(stored.Path))
		if t.isHidden(path) || t.merged.ScopeOf(path, false) != plan.Project {
			c.Quote = ""
		}
		t.news.comments = append(t.news.comments, c)
	}
}

// hidden returns a test of whether the agent is kept from seeing a file. If that is unknown, every file is hidden.
func (t *telling) hidden() func(path string) bool {
	load := sync.OnceValue(func() func(string) bool { // most notices need no test
		if t.options.Sandbox == nil && t.head.HasRun() {
			return control.HiddenFrom(t.workspace, t.head)
		}
		sandbox := cmp.Or(t.options.Sandbox, &session.Overrides{AtLeast: "agent"})
		isHidden, err := session.Concealed(t.workspace, *sandbox)
		if err != nil {
			return func(string) bool { return true }
		}
		return isHidden
	})
	return func(path string) bool { return load()(path) }
}
