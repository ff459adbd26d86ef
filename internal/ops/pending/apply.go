package pending

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"github.com/ws/ws/rollback"
)

// ApplyOptions say which changes Apply takes, and what may stop it. workspace.ApplyOptions explains the fields.
type ApplyOptions struct {
	Paths     []string
	Skip      []string
	Partial   map[string][]byte
	DryRun    bool
	Expect    string
	Prefer    diff.Side
	Outside   bool
	Allow     []string
	NoVerify  bool
	NoIgnored bool
	Caches    bool
	All       bool
}

// Checked holds the results of the configured checks for one plan.
type Checked struct {
	Digest  string // of the plan that the checks ran on
	Results []CheckResult
}

// ErrUnchecked means that the configured checks must run first. Apply returns it together with the planned outcome; the
// caller runs the checks on that outcome, and calls Apply again with the results.
var ErrUnchecked = errors.New("the checks have not run on these changes")

// Apply merges the workspace's changes with the user's own edits, and writes the result to the real files: all of the
// chosen changes, or none. If conflicts, findings, checks or a stale digest stop the apply, the outcome is returned
// together with the error.
func Apply(
	ctx context.Context, w project.Workspace, config policy.Config, o ApplyOptions, checked Checked,
) (*Outcome, error) {
	a := &application{workspace: w, config: config, options: o}
	s := w.Project.Store
	if !s.Known() {
		err := a.plan(ctx, nil)
		if err == nil && o.Caches {
			a.outcome.Caches = &CachesAdded{}
		}
		return a.outcome, err
	}
	err := control.AtRest(ctx, w, func(h *store.Head) error {
		return s.LockRealFiles(ctx, func() error {
			for tries := 1; ; tries++ {
				a = &application{workspace: w, config: config, options: o}
				err := a.run(ctx, h, checked)
				if tries == 3 || !awaitUsersGit(w.Project.Repo(), err) {
					return err
				}
			}
		})
	})
	return a.outcome, err
}

// awaitUsersGit reports whether a failed transaction is worth another try, because it only collided with a git command
// of the user's, such as an editor's git status. It waits up to a second for that command's lock file to go.
func awaitUsersGit(repo gitrepo.Repo, failure error) bool {
	const patience = time.Second
	if changed, is := errors.AsType[*rollback.ChangedError](failure); is {
		return changed.Path == repo.Dir+"/index"
	}
	locked, is := errors.AsType[*rollback.LockedError](failure)
	for began := time.Now(); is && time.Since(began) < patience; time.Sleep(5 * time.Millisecond) {
		if !fsx.Probe(locked.Path).Exists() {
			return true
		}
	}
	return false
}

// application holds the state of one try at an Apply.
type application struct {
	workspace project.Workspace
	config    policy.Config
	options   ApplyOptions

	outcome *Outcome
	shown   // all the pending entries
	chosen  []overlay.Entry
	rest    []overlay.Entry // what stays pending
	taken   bool            // at least one change leaves the workspace
	drops   drops
}

func (a *application) run(ctx context.Context, h *store.Head, checked Checked) error {
	if err := a.plan(ctx, h); err != nil {
		return err
	}
	needsChecks := !a.options.NoVerify && len(a.config.Checks("apply")) > 0 && len(a.outcome.Changes) > 0
	if needsChecks && a.outcome.Digest() != checked.Digest {
		return ErrUnchecked
	}
	a.outcome.AddChecks(checked.Results)
	a.outcome.Allow(a.options.Allow...)
	refused := a.refusal()
	switch {
	case refused == nil && a.options.DryRun:
		return a.settleCaches(ctx)
	case refused == nil:
		if err := a.commit(ctx, h); err != nil {
			return err
		}
		a.outcome.Applied = len(a.outcome.Changes) > 0
		return a.settleCaches(ctx)
	case !a.options.DryRun:
		// An error in recording the refusal must not hide the refusal.
		_ = a.workspace.Project.Store.Record(ctx, store.Refused{Workspace: a.workspace.Name, Why: refused.Error()})
	}
	return refused
}

// settleCaches adds the workspace's tool caches to the real ones if the user asked for that, and otherwise notes which
// caches the project seems to need. It comes last, so that a refused apply changes nothing.
func (a *application) settleCaches(ctx context.Context) error {
	w := a.workspace
	if !a.options.Caches {
		a.outcome.NeededCaches = neededCaches(w, a.outcome.Changes)
		return nil
	}
	added, err := addCaches(ctx, w, a.options.DryRun)
	if err == nil {
		a.outcome.Caches = &added
		return nil
	}
	what := "nothing was added to the caches"
	if a.outcome.Applied {
		what = "the changes were applied, but " + what
	}
	return fault.New(fault.Failed, "%s: %w", what, err).
		Next("the workspace still has them; remove the cause, then: ws apply%s --caches", w.Flag())
}

// plan chooses the entries, merges them and looks for findings. It fills in all of a.outcome but the checks.
func (a *application) plan(ctx context.Context, h *store.Head) error {
	w := a.workspace
	leftOut, err := a.honourMarks(ctx, h)
	if err != nil {
		return err
	}
	entries, err := w.Project.Store.Layers.Fold(h.Layers())
	if err == nil {
		err = checkLandable(ctx, w, h, entries)
	}
	if err == nil {
		a.shown, err = asShown(ctx, w, h, entries, slices.Concat(a.options.Paths, a.options.Skip))
	}
	if err != nil {
		return err
	}
	options := a.shown.options
	paths, err := applyFilter(ctx, w, a.options.Paths, a.options.NoIgnored, a.entries)
	if err == nil {
		err = paths.narrowToOwn(ctx, h)
	}
	if err != nil {
		return err
	}
	scopes := plan.Empty(options)
	a.drops = dropsOf(h)
	chosen, err := a.choose(paths, scopes)
	if err != nil {
		return err
	}
	if a.drops.refusal() != nil {
		chosen, err = gitmerge.Unstaged(ctx, w.Project.Repo(), chosen, a.drops.has)
	}
	if err == nil && a.options.Prefer == diff.Mine {
		chosen, err = unstageLosers(ctx, w.Project, chosen, options)
	}
	if err != nil {
		return err
	}
	if slices.Contains(a.options.Allow, review.Damaged) {
		chosen = overlay.Untorn(chosen)
	}
	a.chosen = chosen
	options.LeftOut = paths.leavesOut
	preferring := options
	preferring.Prefer = func(string) diff.Side { return a.options.Prefer }
	merged, err := plan.Make(ctx, chosen, preferring)
	if err != nil {
		return err
	}
	// The digest is compared after planning, since the transaction only notices edits made after the plan.
	expected, err := a.isExpected(ctx, merged, paths, options)
	if err != nil {
		return err
	}
	a.takeParts(merged)
	r := review.Of(merged)
	r.Classify(ctx)
	rules := headRules(w, a.config, h, merged)
	rules.Refusal = a.drops.refusal()
	rules.OnlyBlocking = !a.options.DryRun
	r.Inspect(ctx, rules)
	a.taken = slices.ContainsFunc(chosen, func(e overlay.Entry) bool { return !e.Unchanged() })
	a.outcome = &Outcome{
		Review:         r,
		Workspace:      w.Name,
		Pending:        countForUser(w.Project.Repo(), a.rest),
		PendingOutside: countOutside(a.rest, scopes),
		LeftOut:        leftOut,
	}
	if !expected && h.OnBranch() != nil { // the review of a branch is its pull request
		shown, _, err := reading{workspace: w, head: h}.pullRequest(ctx, Query{}, entries)
		expected = err == nil && shown.Digest() == a.options.Expect
	}
	if !expected {
		return fault.New(fault.Conflict, "the changes are no longer those that were reviewed").
			Next("look again with: ws review%s", w.Flag())
	}
	return nil
}

// takeParts replaces each change that the user has picked hunks from with the picked content.
func (a *application) takeParts(p *plan.Plan) {
	for _, c := range p.Changes {
		data, isPartial := a.options.Partial[c.Path]
		if !isPartial || !c.Divisible() {
			continue
		}
		// The change from the applied part to the whole file stays pending.
		part := overlay.WithData(c.New.Mode, data)
		a.rest = overlay.Compose(a.rest, []overlay.Entry{{Path: c.Path, Before: part, After: c.New}})
		c.New = part
	}
}

// isExpected reports whether the changes are still those that the user reviewed. The expected digest, if one is given,
// may be that of p itself, as a dry run prints it, or that of a review of everything, of the named paths, or of the
// named paths less the exclusions.
func (a *application) isExpected(ctx context.Context, p *plan.Plan, f filter, o plan.Options) (bool, error) {
	digest := a.options.Expect
	if digest == "" || p.Digest() == digest {
		return true, nil
	}
	candidates := [][]overlay.Entry{a.entries}
	if len(f.named.typed) > 0 {
		candidates = append(candidates, f.withoutExclusions().chosen())
	}
	if slices.Contains(f.excluded.selected, true) {
		candidates = append(candidates, f.chosen())
	}
	for i, entries := range candidates {
		o := o
		if i < len(candidates)-1 {
			o.LeftOut = nil // only the last can have the exclusions
		}
		if reviewed, err := plan.Make(ctx, entries, o); err != nil || reviewed.Digest() == digest {
			return err == nil, err
		}
	}
	return false, nil
}

// choose returns the entries to apply, and sets the rest aside.
func (a *application) choose(paths filter, scopes *plan.Plan) ([]overlay.Entry, error) {
	if err := cmp.Or(paths.check(), paths.own.check(a.options.Partial)); err != nil {
		return nil, err
	}
	entries := a.entries
	skipped := selectPaths(a.workspace, a.options.Skip, entries)
	if err := skipped.widen(); err != nil {
		return nil, err
	}
	selected := paths.selection().selected
	for path := range a.options.Partial {
		a.drops.paths[path] = true
	}
	if len(paths.excluded.typed) > 0 {
		a.drops.others = paths.leavesOut
	}
	for i := range entries {
		e := &entries[i]
		if skipped.selected[i] || paths.excluded.selected[i] {
			a.drops.add(e)
		}
		leftOutside := !a.options.Outside && scopes.ScopeOf(e.Path, true) == plan.Outside
		if leftOutside && selected[i] && paths.named.selected[i] && !e.Unchanged() {
			return nil, fault.New(fault.Usage, "%s is outside the project", text.Path(e.Path)).
				Next("add --outside to apply it")
		}
		selected[i] = selected[i] && !leftOutside && !skipped.selected[i]
	}
	if !slices.Contains(selected, false) {
		return entries, nil
	}
	chosen := paths.own.narrow(withDirectories(entries, selected, true))
	a.rest = paths.own.rest(entries, selected)
	for i := range a.rest {
		e := &a.rest[i]
		if e.After.Mode.IsDir() && overlay.Find(chosen, e.Path) != nil {
			e.Before = overlay.Version{Mode: e.After.Mode} // the apply creates this directory
		}
	}
	return chosen, nil
}

// refusal returns the error that stops the outcome, or nil.
func (a *application) refusal() *fault.Error {
	flag := a.workspace.Flag()
	conflicts := a.outcome.Conflicts()
	if len(conflicts) == 0 {
		return a.outcome.Refusal("ws apply" + flag)
	}
	hint := conflictHint(conflicts, flag)
	if a.shown.options.Lands != nil {
		repo := a.workspace.Project.Repo()
		isOfCommits := func(c *plan.Change) bool {
			return c.Path == repo.Dir+"/HEAD" || c.Path == repo.Common+"/"+repo.HEAD().Branch
		}
		if slices.ContainsFunc(conflicts, isOfCommits) {
			return fault.New(fault.Conflict, "nothing was applied: your branch has commits that the workspace lacks").
				Next("ws sync%s rebases the workspace onto the branch that it came from; be on that one to apply", flag)
		}
		// The sync of a branch takes in no uncommitted edit.
		hint = "git stash your edits, or commit them and ws sync" + flag + "; " +
			"ws apply" + flag + " --prefer mine (or workspace) picks a side"
	}
	onlyIgnored := !slices.ContainsFunc(conflicts, func(c *plan.Change) bool { return c.Scope != plan.Ignored })
	if onlyIgnored && !a.options.NoIgnored {
		hint = "ws apply" + flag + " --no-ignored leaves the ignored files pending; " + hint
	}
	return fault.New(fault.Conflict, "nothing was applied: %s with your own edits",
		text.Count(len(conflicts), "conflict")).
		Next("%s", hint)
}

// conflictHint lists the commands that can settle the conflicts. flag is the option that names the workspace.
func conflictHint(conflicts []*plan.Change, flag string) string {
	prefer := "ws apply" + flag + " --prefer mine (or workspace) picks a side"
	if slices.ContainsFunc(conflicts, onlyMine) {
		prefer = "ws apply" + flag + " --prefer mine applies the rest"
	}
	switch {
	case !slices.ContainsFunc(conflicts, func(c *plan.Change) bool { return !c.HasMarkers() }):
		return "edit the markers away in the workspace, as in: ws try" + flag + " $EDITOR FILE; or " + prefer
	case slices.ContainsFunc(conflicts, func(c *plan.Change) bool { return c.Scope == plan.Git }):
		return "ws sync" + flag + " merges your work into the workspace; " +
			"ws export" + flag + " --branch NAME keeps both histories; " + prefer
	case slices.ContainsFunc(conflicts, func(c *plan.Change) bool { return !c.InDatabase }):
		return prefer + "; ws sync" + flag + " lets you merge in the workspace"
	}
	return prefer
}

func (a *application) commit(ctx context.Context, h *store.Head) error {
	if h == nil || !a.taken && a.outcome.Pending > 0 {
		return nil
	}
	w := a.workspace
	times := backdating{project: w.Project, stack: h.Stack, entries: a.entries, ground: h.Ground}
	if err := times.backdateApplied(ctx, a.outcome.Changes); err != nil {
		return err
	}
	if err := times.backdatePending(ctx, a.rest, a.outcome.Changes); err != nil {
		return err
	}
	rest, err := a.remainder(w, h, a.rest, a.chosen)
	if err != nil {
		return err
	}
	if a.taken {
		err = a.transact(ctx, h, rest, times)
	} else {
		err = w.Project.Store.Record(ctx, store.Set{Workspace: w.Name, Head: rest})
	}
	if err == nil && rest == nil && !w.Folder().InUse() {
		_ = w.Folder().TrashTmp() // or else the next collection deletes it
	}
	return err
}

func (a *application) transact(ctx context.Context, was, rest *store.Head, times backdating) error {
	p, o := a.workspace.Project, a.options
	// Undo hands these layers back, so they must last as long as the apply does.
	if err := p.Store.Layers.Sync(slices.Concat(was.Stack, was.Ground.Lasting().Stored())); err != nil {
		return err
	}
	e := store.Applied{
		Workspace: a.workspace.Name,
		Rest:      rest,
		Was:       was,
		Digest:    a.outcome.Digest(),
		Paths:     a.outcome.paths(),
	}
	if len(o.Allow) > 0 || o.NoVerify {
		e.Overrides = fmt.Sprintf("allow=%s no-verify=%t", strings.Join(o.Allow, ","), o.NoVerify)
	}
	tx, undo := a.outcome.Transaction(p.Store.NewTransaction())
	if slices.Contains(o.Allow, review.InUse) {
		tx.HasWriter = nil
	}
	if err := Transact(ctx, p, tx, undo, e); err != nil {
		return err
	}
	times.touchHeldBack(ctx, was, a.chosen, a.rest)
	refreshIndexes(ctx, p, a.outcome.Plan)
	return nil
}
