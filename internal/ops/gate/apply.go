package gate

import (
	"context"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/review"
)

// mostRounds is how often an apply runs its checks before it gives up on files that keep changing.
const mostRounds = 4

// Apply applies a workspace as pending.Apply does, after running the checks that are configured for applies. It holds
// the apply lock throughout, so that no other apply changes the project while the checks run. caller is the sandbox of
// a confined client that asks for the apply, and nil for the user.
func Apply(
	ctx context.Context, w project.Workspace, o pending.ApplyOptions, caller *session.Overrides,
) (outcome *pending.Outcome, _ error) {
	config, err := w.Project.Config()
	if err != nil {
		return nil, err
	}
	if err := pending.CheckAllowed(o.Allow, config.Checks("apply")); err != nil {
		return nil, err
	}
	if !w.Project.Store.Known() {
		return pending.Apply(ctx, w, config, o, pending.Checked{})
	}
	err = w.Project.Store.LockApplies(ctx, func() (err error) {
		outcome, err = checkAndApply(ctx, w, config, o, caller)
		return err
	})
	return outcome, err
}

// checkAndApply plans the apply, runs the checks on the plan, and applies it. The workspace is not locked while the
// checks run, so the plan is made again afterwards, and the checks are repeated if it has changed.
func checkAndApply(
	ctx context.Context, w project.Workspace, config policy.Config, o pending.ApplyOptions, caller *session.Overrides,
) (*pending.Outcome, error) {
	var checked pending.Checked
	for round := 1; ; round++ {
		outcome, err := pending.Apply(ctx, w, config, o, checked)
		if err != pending.ErrUnchecked {
			return outcome, err
		}
		if round == mostRounds {
			return outcome, fault.New(fault.Conflict, "the files kept changing while the checks ran").
				Next("try again when nothing is writing to them")
		}
		checked.Digest = outcome.Digest()
		checked.Results, err = checkMerged(ctx, w, config, caller, outcome.Review)
		if err != nil {
			return nil, err
		}
	}
}

// checkMerged runs the checks on the project as applying r would leave it.
func checkMerged(
	ctx context.Context, w project.Workspace, config policy.Config, caller *session.Overrides, r *review.Review,
) (results []pending.CheckResult, err error) {
	suite := newSuite(config, "apply")
	if caller != nil {
		suite.confinement.caller = *caller
		suite.confinement.caller.Profile, err = session.ProfileOf(w, *caller)
		if err != nil {
			return nil, err
		}
	}
	suite.confinement.tasks, err = tasksConfinement(ctx, w, config)
	if err != nil {
		return nil, err
	}
	t, err := newThrowaway(ctx, w.Project, suite.confinement.slot(), r.Entries(), r)
	if err != nil {
		return nil, err
	}
	defer t.close()
	planned, err := t.entries(ctx)
	if err != nil {
		return nil, err
	}
	for _, check := range suite.fixers {
		result, err := t.runCheck(ctx, check, suite.confinement)
		if err == nil {
			_, err = t.takeBack(ctx, planned, nil) // an apply takes no fixes, so no other check may see them
		}
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	others, err := t.runTogether(ctx, suite.others, suite.confinement)
	return append(results, others...), err
}
