//go:build linux

package workspace

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// Prefer says who wins a conflict. Where text can be merged, only the colliding lines are affected.
type Prefer string

const (
	PreferMine      Prefer = "mine"
	PreferWorkspace Prefer = "workspace"
)

func (p Prefer) side() (diff.Side, error) {
	at := slices.Index([]Prefer{"", PreferMine, PreferWorkspace}, p)
	if at < 0 {
		return 0, fault.New(fault.Usage, "--prefer takes mine or workspace, not %q", p).Next("choose one of the two")
	}
	return diff.Side(at), nil
}

// ApplyOptions adjust an Apply.
type ApplyOptions struct {
	Paths []string // apply only these; the rest stays pending
	Skip  []string // leave these pending
	// Partial gives, by absolute path, content to write instead of the whole
	// change, such as review.Diff.Keep returns. The rest of the change stays pending.
	Partial  map[string][]byte
	DryRun   bool
	Expect   string // a digest from Review, of everything or of Paths
	Prefer   Prefer
	Outside  bool     // apply changes outside the project too
	Allow    []string // rules whose findings don't block
	NoVerify bool     // skip the checks
}

// Outcome is what an operation did, or would have done. When conflicts, findings,
// checks or a stale digest stop one, it comes with the error, and lists them all.
type Outcome struct {
	*review.Review
	Workspace string
	Checks    []CheckResult
	Pending   int // changes that are left in the workspace
}

// Apply makes the workspace's changes real, all of them or none, merged with
// the user's own edits. Once it returns, they survive a power cut.
func (w *Workspace) Apply(ctx context.Context, o ApplyOptions) (*Outcome, error) {
	p := w.project
	config, err := p.config()
	if err != nil {
		return nil, err
	}
	a := &application{Workspace: w, ApplyOptions: o, config: config}
	if err := a.validate(); err != nil {
		return nil, err
	}
	if !p.known() {
		err := a.plan(ctx, nil)
		return a.outcome, err
	}
	// Checks run without the project's lock, so another keeps applies in line.
	queue, err := p.lock(ctx, "apply-lock")
	if err != nil {
		return nil, err
	}
	defer queue.Release()
	checks, checked := config.Checks("apply"), ""
	var results []CheckResult
	for range 4 {
		unchecked := false
		err := w.atRest(ctx, func(l *ledger, h *head) error {
			if err := a.plan(ctx, h); err != nil {
				return err
			}
			if unchecked = !o.NoVerify && len(checks) > 0 && len(a.outcome.Changes) > 0 && a.outcome.Digest() != checked; unchecked {
				return nil
			}
			a.outcome.addChecks(results)
			if err := a.verdict(l); err != nil || o.DryRun {
				return err
			}
			return a.commit(ctx, l, h)
		})
		if err != nil || !unchecked {
			p.collectSoon()
			return a.outcome, err
		}
		checked = a.outcome.Digest()
		if results, err = p.checkMerged(ctx, config, checks, a.outcome.Review); err != nil {
			return nil, err
		}
	}
	return a.outcome, fault.New(fault.Conflict, "the files kept changing while the checks ran").Next("try again when nothing is writing to them")
}

// application is one Apply.
type application struct {
	*Workspace
	ApplyOptions
	config policy.Config
	side   diff.Side

	outcome *Outcome
	rest    []overlay.Entry // what stays pending
	taken   bool            // some entry leaves the workspace
}

func (a *application) validate() (err error) {
	if a.side, err = a.Prefer.side(); err != nil {
		return err
	}
	return checkAllowed(a.Allow, a.config.Checks("apply"))
}

func checkAllowed(allowed []string, checks []policy.Check) error {
	rules := slices.Clone(policy.Rules)
	for _, check := range checks {
		if check.Format == "sarif" {
			rules = append(rules, check.Name)
		}
	}
	for _, rule := range allowed {
		if err := policy.OneOf(rule, rules); err != nil {
			return fault.New(fault.Usage, "--allow: %w", err).Next("name the rule that a finding shows in brackets")
		}
	}
	return nil
}

func (o *Outcome) allow(rules []string) {
	for i, f := range o.Findings {
		o.Findings[i].Blocking = f.Blocking && !slices.Contains(rules, f.Rule)
	}
}

// plan works out the outcome, short of checks.
func (a *application) plan(ctx context.Context, h *head) error {
	p := a.project
	entries, err := p.store.Fold(h.stack())
	if err != nil {
		return err
	}
	options := a.reviewOptions(h.stack())
	chosen, err := a.choose(entries, review.New(options))
	if err != nil {
		return err
	}
	preferring := options
	preferring.Prefer = func(string) diff.Side { return a.side }
	r, err := review.PlanContext(ctx, chosen, preferring)
	if err != nil {
		return err
	}
	// After planning, since the transaction only notices edits made after the plan.
	expected, err := a.isExpected(ctx, r, entries, options)
	if err != nil {
		return err
	}
	for _, c := range r.Changes {
		if data, partial := a.Partial[c.Path]; partial && c.Divisible() {
			// What is left is the way from the part that is applied to the whole.
			left := overlay.Entry{Path: c.Path, Before: overlay.WithData(c.New.Mode, data), After: c.New}
			c.New, a.rest = left.Before, overlay.Compose(a.rest, []overlay.Entry{left})
		}
	}
	r.Classify(ctx)
	rules := applyRules(a.config)
	rules.OnlyBlocking = !a.DryRun
	r.Inspect(ctx, rules)
	a.taken = slices.ContainsFunc(chosen, func(e overlay.Entry) bool { return !e.Unchanged() })
	a.outcome = &Outcome{Review: r, Workspace: a.name, Pending: pending(a.rest)}
	if !expected {
		return fault.New(fault.Conflict, "the changes are no longer those that were reviewed").Next("look again with: ws review%s", a.flag())
	}
	return nil
}

// pending counts the changes among entries. A directory is not counted on top of changes beneath it.
func pending(entries []overlay.Entry) (count int) {
	next := "" // the nearest change that follows
	for i := len(entries) - 1; i >= 0; i-- {
		e := &entries[i]
		if e.Unchanged() || e.Flags&overlay.Virtual != 0 {
			continue
		}
		if !fsx.Beneath(next, e.Path) {
			count++
		}
		next = e.Path
	}
	return count
}

// isExpected reports whether the digest, if there is one, is that of the plan itself,
// as a dry run gives it, or of a review of everything or of the chosen paths.
func (a *application) isExpected(ctx context.Context, plan *review.Review, entries []overlay.Entry, options review.Options) (bool, error) {
	if a.Expect == "" || plan.Digest() == a.Expect {
		return true, nil
	}
	candidates := [][]overlay.Entry{entries}
	if len(a.Paths) > 0 {
		chosen, _ := a.project.newSelection(a.Paths).split(entries)
		candidates = append(candidates, chosen)
	}
	for _, entries := range candidates {
		r, err := review.PlanContext(ctx, entries, options)
		if err != nil || r.Digest() == a.Expect {
			return err == nil, err
		}
	}
	return false, nil
}

// choose returns the entries to apply, and sets the rest aside.
func (a *application) choose(entries []overlay.Entry, scopes *review.Review) (chosen []overlay.Entry, _ error) {
	marks, all := make([]bool, len(entries)), true
	selection := a.project.newSelection(a.Paths)
	selection.mark(entries, marks)
	if err := selection.check(a.Workspace); err != nil {
		return nil, err
	}
	skipped := make([]bool, len(entries))
	if a.project.newSelection(a.Skip).mark(entries, skipped); len(a.Skip) > 0 {
		if err := widen(entries, skipped); err != nil {
			return nil, err
		}
	}
	for i := range entries {
		e := &entries[i]
		outside := !a.Outside && scopes.ScopeOf(e.Path, true) == review.Outside
		if outside && marks[i] && !e.Unchanged() {
			return nil, fault.New(fault.Usage, "%s is outside the project", text.Path(e.Path)).Next("add --outside to apply it")
		}
		marks[i] = !outside && !skipped[i] && (marks[i] || len(a.Paths) == 0)
		all = all && marks[i]
	}
	if a.rest = nil; all {
		return entries, nil
	}
	chosen, a.rest = partition(entries, marks)
	for i := range a.rest {
		if e := &a.rest[i]; e.After.Mode.IsDir() && overlay.Find(chosen, e.Path) != nil {
			e.Before = overlay.Version{Mode: e.After.Mode} // it is about to be real
		}
	}
	return chosen, nil
}

// check refuses paths that match nothing, and parts of a repository that only work together.
func (s *selection) check(w *Workspace) error {
	repo := w.project.repo()
	for n, path := range s.paths {
		dir, rel := repo.Split(path, func(head string) bool { return fsx.Probe(head).Exists() })
		if rel != "" && rel != "config" && !fsx.WithinAny(rel, []string{"hooks", "info"}) {
			return fault.New(fault.Usage, "%s is part of a repository's state, which goes together", text.Path(s.typed[n])).
				Next("name all of %s, or its config or hooks", text.Path(w.project.abbreviate(dir)))
		}
	}
	return s.unused(w)
}

// verdict returns the error that stops the outcome, if any does.
func (a *application) verdict(l *ledger) error {
	a.outcome.allow(a.Allow)
	err := a.outcome.refusal("ws apply" + a.flag())
	if conflicts := a.outcome.Conflicts(); len(conflicts) > 0 {
		err = fault.New(fault.Conflict, "nothing was applied: %s with your own edits", text.Count(len(conflicts), "conflict")).
			Next("%s", conflictHint(conflicts, a.flag()))
	}
	if err == nil {
		return nil
	} else if !a.DryRun {
		_ = l.record(typeRefuse, event{Workspace: a.name, Detail: err.Error()}) // the refusal matters more than its record
	}
	return err
}

// conflictHint offers the ways that can settle the conflicts. flag names the workspace.
func conflictHint(conflicts []*review.Change, flag string) string {
	prefer := "ws apply" + flag + " --prefer mine (or workspace) picks a side"
	if slices.ContainsFunc(conflicts, onlyMine) {
		prefer = "ws apply" + flag + " --prefer mine applies the rest"
	}
	switch {
	case slices.ContainsFunc(conflicts, func(c *review.Change) bool { return c.Scope == review.Git }):
		return fmt.Sprintf("ws sync%[1]s merges your files into the workspace; ws export%[1]s --branch NAME keeps both lines of commits; %[2]s", flag, prefer)
	case slices.ContainsFunc(conflicts, func(c *review.Change) bool { return !c.InDatabase }):
		return prefer + "; ws sync" + flag + " lets you merge in the workspace"
	}
	return prefer
}

func onlyMine(c *review.Change) bool { return strings.HasSuffix(c.Conflict, gitstate.OnlyMine) }

// refusal returns the error for blocking findings and failed checks. retry is the command that can override them.
func (o *Outcome) refusal(retry string) *fault.Error {
	var rules, failed, reasons []string
	for _, f := range o.Findings {
		if f.Rule == review.Damaged {
			return fault.New(fault.Failed, "%s is damaged, so nothing was applied", text.Path(f.Path)).Next(damagedHint)
		} else if f.Blocking && !slices.Contains(rules, f.Rule) {
			rules, retry = append(rules, f.Rule), retry+" --allow "+text.ShellWord(f.Rule)
		}
	}
	for _, check := range o.Checks {
		if !check.OK {
			failed = append(failed, check.Name)
		}
	}
	if len(rules) > 0 {
		reasons = append(reasons, "findings of "+strings.Join(rules, ", "))
	}
	if len(failed) > 0 {
		reasons, retry = append(reasons, "the failed check "+strings.Join(failed, ", ")), retry+" --no-verify"
	}
	if len(reasons) == 0 {
		return nil
	}
	return fault.New(fault.Blocked, "stopped by %s; nothing was changed", strings.Join(reasons, " and ")).Next("fix that, or if it is what you want: %s", retry)
}

func (a *application) commit(ctx context.Context, l *ledger, h *head) error {
	if h == nil || !a.taken && a.outcome.Pending > 0 {
		return nil
	}
	e, err := a.remainder(h, a.rest)
	if err != nil {
		return err
	}
	if !a.taken {
		err = l.record(typeSet, e)
	} else {
		// Undo hands these layers back, so they must last as long as the apply does.
		if err := a.project.store.Sync(h.Stack); err != nil {
			return err
		}
		e.Op, e.Undo, e.Hash = opApply, &undoData{Was: h}, a.outcome.Digest()
		if len(a.Allow) > 0 || a.NoVerify {
			e.Detail = fmt.Sprintf("allow=%s no-verify=%t", strings.Join(a.Allow, ","), a.NoVerify)
		}
		plan, undo := a.outcome.Transaction(a.project.newTransaction())
		err = l.transact(ctx, plan, undo, a.outcome.describe(e))
		if err == nil {
			l.refreshIndexes(ctx, a.outcome)
		}
	}
	if err == nil && e.Closed {
		_ = l.trash(a.live() + "/tmp") // the collector gets it otherwise
	}
	return err
}

// remainder returns the event that leaves only rest in the workspace.
func (w *Workspace) remainder(h *head, rest []overlay.Entry) (event, error) {
	store := w.project.store
	if pending(rest) == 0 {
		return event{Workspace: w.name, Closed: true}, nil
	}
	stack, err := store.Build(nil, rest)
	if err == nil {
		err = store.Sync(stack) // it replaces layers that have long been safe
	}
	return event{Workspace: w.name, Head: h.with(stack)}, err
}
