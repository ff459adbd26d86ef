package pending

import (
	"context"
	"fmt"
	"slices"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/review"
)

// headRules returns the rules for inspecting p, the classified plan of a head. The head may be nil.
func headRules(w project.Workspace, config policy.Config, h *store.Head, p *plan.Plan) review.Rules {
	rules := applyRules(config)
	rules.Refusal = dropsOf(h).refusal()
	if h != nil && len(p.Changes) > 0 {
		rules.Others = slices.Concat(unfinished(h.Ending), halfSaved(h, p), movedOut(w, h, p))
	}
	return rules
}

// unfinished returns a finding if the last command that changed files failed or was stopped.
func unfinished(e store.Ending) []review.Finding {
	if e.Step == 0 {
		return nil
	}
	how := fmt.Sprintf("failed with exit status %d", e.ExitCode)
	if e.Stopped != "" {
		how = "was stopped (" + e.Stopped + ")"
	}
	message := fmt.Sprintf("step %d, the last to change files, %s; they may be half-written", e.Step, how)
	return []review.Finding{{Rule: "unfinished", Message: message}}
}

// halfSaved returns a finding for each changed file that a paused task is in the middle of writing.
func halfSaved(h *store.Head, p *plan.Plan) (found []review.Finding) {
	for _, c := range p.Changes {
		if slices.Contains(h.BeingSaved, c.Path) {
			message := "the task has cut it short, and is still writing it"
			found = append(found, review.Finding{Rule: review.InUse, Path: p.Name(c.Path), Message: message})
		}
	}
	return found
}

// Allowed names the findings that the user has told CheckFit to let through: review.Damaged and review.HoldsDrop.
type Allowed struct{ Damaged, Dropped bool }

// CheckFit checks work that is about to leave a workspace by an export or a push. Like an apply, it fails if a power
// cut may have damaged a file, or if the work still has a change that the user dropped. retry is the command line that
// the error suggests repeating with --allow.
func CheckFit(ctx context.Context, w project.Workspace, h *store.Head, allowed Allowed, retry string) error {
	entries, err := w.Project.Store.Layers.Fold(h.Stack)
	if err != nil {
		return err
	}
	outcome := Outcome{Review: review.Of(plan.Recorded(entries, HeadOptions(w.Project, h)))}
	outcome.Classify(ctx)
	outcome.Findings = outcome.Damage()
	for _, path := range dropsOf(h).stillHeld(ctx, w, h, entries) {
		outcome.Findings = append(outcome.Findings, review.Finding{
			Rule: review.HoldsDrop, Path: outcome.Name(string(path)), Blocking: true,
		})
	}
	outcome.Findings = append(outcome.Findings, droppedInReview(w, h, outcome.Plan)...)
	if allowed.Damaged {
		outcome.Allow(review.Damaged)
	}
	if allowed.Dropped {
		outcome.Allow(review.HoldsDrop)
	}
	if at := slices.IndexFunc(outcome.Findings, isBlockingDrop); at >= 0 {
		name := text.Path(outcome.Findings[at].Path)
		return fault.New(fault.Blocked, "the work still has a change to %s that you dropped; nothing was done", name).
			Next("ws discard it, and amend any commit of it; or to take it along: %s --allow dropped", retry)
	}
	if refused := outcome.Refusal(retry); refused != nil {
		return refused
	}
	return nil
}

func isBlockingDrop(f review.Finding) bool { return f.Rule == review.HoldsDrop && f.Blocking }
