package pending

import (
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/pathspec"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// Query says which changes Review and Between return, and in what detail. workspace.ReviewOptions explains the fields.
type Query struct {
	Paths     []string
	NoIgnored bool
	Step      int
	Attribute bool
	ForDiff   bool
	Branch    bool
	Conceal   *session.Overrides
}

// Status is the review of a workspace's pending changes, with facts about the workspace itself.
type Status struct {
	*review.Review
	Workspace string
	Step      int // the number of the latest step
	Running   bool
	Base      *Base         // nil if the workspace began outside a repository, or has no changes yet
	Origin    *store.Origin // nil unless the workspace was pulled
	// Still says what a task has done to make the workspace stand still, such as a commit. It is "" if the workspace
	// follows the project.
	Still    string
	Standing *Standing // nil unless Query.Branch is set, and a task has moved HEAD
}

// ReviewOptions returns the options for comparing entries with a project's real files. Git objects are looked up in the
// layers of stack as well as in the repository.
func ReviewOptions(p *project.Project, stack overlay.Stack) plan.Options {
	return plan.Options{
		Root:     p.Root,
		Home:     p.Home,
		Env:      p.Env,
		Progress: p.Progress("comparing"),
		Layers:   func(dir string) []string { return p.Store.Layers.Lowers(stack, dir) },
	}
}

// HeadOptions returns ReviewOptions plus what a merge needs to know about a head, such as its ground. h may be nil.
func HeadOptions(p *project.Project, h *store.Head) plan.Options {
	options := ReviewOptions(p, h.Layers())
	options.Began = h.Began().Commit
	options.Copies = h.CopiesAt()
	options.Lands = ownBranches(h)
	options.Ground = h.Standing().Files(p.Store.Layers)
	return options
}

func applyRules(c policy.Config) review.Rules {
	return review.Rules{
		Protected: c.Protected,
		Blocking:  append([]string{"git-exec", "protected", "setuid"}, c.Blocks()...),
	}
}

// OfRun returns the changes that one command made, with their findings, for the summary at the end of a run.
func OfRun(ctx context.Context, p *project.Project, result *session.Result) *review.Review {
	ctx = gitcmd.WithAnswers(ctx, result.Answers)
	r := review.Of(plan.Recorded(result.Sealed, ReviewOptions(p, nil)))
	r.Classify(ctx)
	if r.HasNewDirectories() {
		isAside := func(dir *overlay.Entry) bool { return len(overlay.Beneath(result.Sealed, dir.Path)) == 0 }
		earlier, _, _ := p.Store.Layers.Outline(result.Stack, isAside) // on an error, fewer directories are collapsed
		r.FoldIgnored(ctx, overlay.Compose(earlier, result.Sealed), nil)
	}
	rules := applyRules(result.Config)
	rules.OnlyFiles = true // a run must end quickly, and the review says the rest
	r.Inspect(ctx, rules)
	// A file that came with a rebase or a merge is the user's own already.
	r.Findings = slices.DeleteFunc(r.Findings, func(f review.Finding) bool {
		c := r.Find(r.Root + "/" + f.Path)
		if c == nil || f.Rule != "auto-run" {
			return false
		}
		real, _, _ := overlay.Real(c.Path, overlay.Version{}) // a file that can't be read keeps its finding
		return real.Same(c.New)
	})
	return r
}

// Review returns the workspace's pending changes, merged with the real files as they are now: what Apply would do.
func Review(ctx context.Context, w project.Workspace, q Query) (*Status, error) {
	config, err := w.Project.Config()
	if err != nil {
		return nil, err
	}
	h, running, err := control.Current(ctx, w)
	if err != nil {
		return nil, err
	}
	return reading{w, h, running}.review(ctx, config, q)
}

// reading is a workspace's head as it was read at one moment.
type reading struct {
	workspace project.Workspace
	head      *store.Head // nil if the workspace does not exist
	running   bool
}

// readNow returns the workspace as it is now, and its changes.
func readNow(ctx context.Context, w project.Workspace) (reading, []overlay.Entry, error) {
	h, running, err := control.Current(ctx, w)
	if err != nil {
		return reading{}, nil, err
	}
	r := reading{w, h, running}
	entries, err := r.entries(ctx)
	return r, entries, err
}

// entries returns the workspace's changes. If a task is running, the reading may move on to a later head.
func (r *reading) entries(ctx context.Context) ([]overlay.Entry, error) {
	now, err := control.Read(ctx, r.workspace, r.head, r.running)
	r.head = now.Head
	r.running = now.Running
	return now.Entries, err
}

func (r reading) review(ctx context.Context, config policy.Config, q Query) (*Status, error) {
	w := r.workspace
	entries, err := r.entries(ctx)
	status := &Status{Workspace: w.Name, Step: r.head.LastStep(), Running: r.running, Base: r.base()}
	if r.head != nil {
		status.Origin = r.head.Origin
	}
	var p *plan.Plan
	switch {
	case q.Step != 0: // an earlier step can be read even if a later one is damaged
		p, err = r.planOfStep(ctx, q)
	case err == nil && q.Branch:
		p, status.Standing, err = r.pullRequest(ctx, q, entries)
	case err == nil:
		p, err = r.compare(ctx, q, entries, diff.Neither)
	}
	if err != nil {
		return nil, err
	}
	status.Review = review.Of(p)
	status.Still = gitmerge.WhyStill(w.Project.Repo(), entries)
	status.Classify(ctx)
	status.FoldIgnored(ctx, entries, namedIn(w, q))
	rules := applyRules(config)
	if q.Step == 0 {
		rules = headRules(w, config, r.head, p)
	}
	rules.ForDiff = q.ForDiff
	status.Inspect(ctx, rules)
	if q.Attribute && q.Step == 0 && status.Step > 1 {
		if err := r.attribute(ctx, p); err != nil {
			return nil, err
		}
	}
	if err := conceal(status.Review, r, q); err != nil {
		return nil, err
	}
	return status, nil
}

// conceal takes out of a review whatever the sandbox that the query names would hide from its task.
func conceal(shown *review.Review, r reading, q Query) error {
	if q.Conceal == nil {
		return nil
	}
	hidden, err := session.Concealed(r.workspace, *q.Conceal)
	if err != nil {
		return err
	}
	// Under strict profiles a task sees git's configuration without its logins.
	config := r.workspace.Project.Repo().Common + "/config"
	hidesLogins := r.head != nil && r.head.WithoutLogins
	shown.Redact(func(path string) bool { return hidden(path) || path == config && hidesLogins })
	return nil
}

// Base is the branch and commit on which a workspace began. workspace.Base explains the fields.
type Base struct {
	Branch string
	Commit string
	Moved  bool
}

func (r reading) base() *Base {
	began := r.head.Began()
	if began == (store.Base{}) {
		return nil
	}
	return &Base{
		Branch: strings.TrimPrefix(string(began.Branch), "refs/heads/"),
		Commit: began.Commit,
		Moved:  control.BaseOf(r.workspace.Project.Repo().HEAD()) != began,
	}
}

// namedIn returns the paths that a query asks for by name.
func namedIn(w project.Workspace, q Query) (paths []string) {
	named, _, _ := pathspec.Split(q.Paths) // the query's filter has refused any invalid path
	for _, name := range named {
		paths = append(paths, w.Project.Locate(name))
	}
	return paths
}

// compare plans the pending changes against the real project.
func (r reading) compare(
	ctx context.Context, q Query, entries []overlay.Entry, prefer diff.Side,
) (*plan.Plan, error) {
	shown, err := asShown(ctx, r.workspace, r.head, entries, q.Paths)
	if err != nil {
		return nil, err
	}
	f, err := applyFilter(ctx, r.workspace, q.Paths, q.NoIgnored, shown.entries)
	if err == nil {
		err = f.narrowToOwn(ctx, r.head)
	}
	if err != nil {
		return nil, err
	}
	options := shown.options
	options.Running = r.running
	options.LeftOut = f.leavesOut
	options.Prefer = func(string) diff.Side { return prefer }
	return plan.Make(ctx, f.chosen(), options)
}

// planOfStep returns the changes of the step q.Step as they were recorded, not merged with the real files.
func (r reading) planOfStep(ctx context.Context, q Query) (*plan.Plan, error) {
	s := r.workspace.Project.Store
	steps, err := s.Steps(ctx, r.head)
	if err != nil {
		return nil, err
	}
	if q.Step < 0 || q.Step > len(steps) {
		return nil, noStepError(r.workspace, q.Step, len(steps))
	}
	step := steps[q.Step-1]
	var entries []overlay.Entry
	if step.Layer.ID != "" {
		entries, err = s.Layers.Entries(step.Layer)
	}
	if err != nil {
		return nil, err
	}
	f, err := applyFilter(ctx, r.workspace, q.Paths, q.NoIgnored, entries)
	if err != nil {
		return nil, err
	}
	return plan.Recorded(f.chosen(), HeadOptions(r.workspace.Project, step.Head)), nil
}

// attribute gives each change the numbers of the steps that changed its path.
func (r reading) attribute(ctx context.Context, p *plan.Plan) error {
	s := r.workspace.Project.Store
	steps, err := s.Steps(ctx, r.head)
	for _, step := range steps {
		if step.Layer.ID == "" {
			continue
		}
		entries, _ := s.Layers.Entries(step.Layer) // the review is true without this
		for i := range entries {
			if c := p.Find(entries[i].Path); c != nil && !entries[i].Unchanged() {
				c.Steps = append(c.Steps, step.Head.Step)
			}
		}
	}
	return err
}

// IsInConflict reports whether a workspace's change to a path is in conflict with the real project, or may be.
func IsInConflict(ctx context.Context, w project.Workspace, path string) bool {
	status, err := Review(context.WithoutCancel(ctx), w, Query{Paths: []string{path}})
	return err != nil || len(status.Conflicts()) > 0
}
