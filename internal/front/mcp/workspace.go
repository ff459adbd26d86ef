package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
)

// pathsInput holds the arguments of the tools that can be limited to some paths.
type pathsInput struct {
	targetInput
	Paths   []string `json:"paths,omitempty" jsonschema:"only these files or directories, relative to the project's root"`
	Exclude []string `json:"exclude,omitempty" jsonschema:"leave out these files, directories or patterns"`
}

// absolutePaths returns the paths and the exclusions in one list.
func (s pathsInput) absolutePaths(c call) (paths []string) {
	typed := slices.Clone(s.Paths)
	for _, path := range s.Exclude {
		typed = append(typed, workspace.Excluding(path))
	}
	for _, word := range typed {
		path, excluded := workspace.CutExclusion(word)
		switch {
		case !excluded:
			paths = append(paths, c.realPath(path))
		case path == "":
			paths = append(paths, word) // to be refused, and not taken for the root
		default:
			paths = append(paths, workspace.Excluding(c.realPath(path)))
		}
	}
	return paths
}

// filterInput holds the arguments of the tools that can also leave out ignored files.
type filterInput struct {
	pathsInput
	NoIgnored bool `json:"no_ignored,omitempty" jsonschema:"leave out the files that git ignores"`
}

type statusOutput struct {
	Version int `json:"version"`
	workspace.StatusReport
	Omitted int `json:"changes_omitted,omitempty"`

	summary string
}

type checkpointInput struct {
	targetInput
	Label string `json:"label,omitempty" jsonschema:"what the log shows for the step"`
}

type checkpointOutput struct {
	Version int `json:"version"`
	workspace.Checkpointed
}

type listOutput struct {
	Version    int              `json:"version"`
	Workspaces []workspace.Info `json:"workspaces"`
	Omitted    int              `json:"workspaces_omitted,omitempty"`
}

type diffInput struct {
	filterInput
	Step int `json:"step,omitempty" jsonschema:"only what this step did"`
}

type diffOutput struct {
	statusOutput
	Diff      string `json:"diff"`
	Truncated bool   `json:"truncated" jsonschema:"the middle was left out; ask for fewer paths"`
}

type logOutput struct {
	Version int              `json:"version"`
	Steps   []workspace.Step `json:"steps"`
	Omitted int              `json:"steps_omitted,omitempty" jsonschema:"earlier steps that are not listed"`
}

type rewindInput struct {
	targetInput
	Step int `json:"step" jsonschema:"keep this step and those before it; 0 drops all"`
}

type forkInput struct {
	targetInput
	Name string `json:"name" jsonschema:"of the new workspace: letters, digits, dots, dashes and underscores"`
}

type positionOutput struct {
	Version   int    `json:"version"`
	Workspace string `json:"workspace"`
	Step      int    `json:"step,omitempty"`
}

type syncOutput struct {
	Version int `json:"version"`
	workspace.Synced
}

type discardOutput struct {
	Version int `json:"version"`
	workspace.Discarded
}

type applyInput struct {
	filterInput
	Expect string `json:"expect,omitempty" jsonschema:"apply only if the changes still have this digest, from status"`
}

type applyOutput struct {
	Version int `json:"version"`
	review.Report
	Omitted        int      `json:"changes_omitted,omitempty"`
	Pending        int      `json:"pending,omitempty" jsonschema:"changes that are left in the workspace"`
	PendingOutside int      `json:"pending_outside,omitempty" jsonschema:"of those, the ones for the user's ws apply --outside"`
	NeededCaches   []string `json:"needed_caches,omitempty" jsonschema:"the user should run ws apply --caches for these"`
}

func (s *server) addWorkspaceTools() {
	addTool(s, "status", reads,
		"List all pending changes, their conflicts with the user's own edits, "+
			"and findings that the user will be shown.",
		s.status)
	addTool(s, "diff", reads, "Show the pending changes as a unified diff, as the user will review them.", s.diff)
	addTool(s, "log", reads, "List the workspace's steps, with their commands and exit codes.", listSteps)
	addTool(s, "rewind", drops, "Go back to just after a step, dropping the file changes of all later ones.", s.rewind)
	addTool(s, "checkpoint", adds, "Make a step of what background commands have changed so far.", checkpoint)
	addTool(s, "list", reads, "List the project's workspaces, with the size of their changes.", list)
	addTool(s, "fork", adds,
		"Copy the workspace under a new name, instantly, to try another approach. "+
			"Pass that name as workspace to use it.",
		fork)
	addTool(s, "sync", adds,
		"Merge the user's newer edits into the files that you changed. "+
			"Files listed as marked then hold conflict markers: edit those away.",
		s.sync)
	addTool(s, "discard", drops, "Drop the pending changes to some paths, or all of them.", s.discard)
	if s.AllowApply {
		addTool(s, "apply", drops,
			"Make the pending changes real in the user's project, all or none. "+
				"Conflicts, blocking findings and failed checks stop it.",
			s.apply)
	}
}

func (s *server) status(ctx context.Context, c call, in filterInput) (statusOutput, error) {
	_, out, err := s.review(ctx, c, diffInput{filterInput: in})
	return out, err
}

func (s *server) rewind(ctx context.Context, c call, in rewindInput) (positionOutput, error) {
	out := positionOutput{Version: formatVersion, Workspace: c.Name(), Step: in.Step}
	return out, s.liveIfOwnJobRuns(c).Rewind(ctx, in.Step)
}

func checkpoint(ctx context.Context, c call, in checkpointInput) (checkpointOutput, error) {
	done, err := c.Checkpoint(ctx, in.Label)
	return checkpointOutput{Version: formatVersion, Checkpointed: done}, err
}

func list(ctx context.Context, c call, _ targetInput) (listOutput, error) {
	all, err := c.Project().List(ctx)
	listed := append([]workspace.Info{}, all[:min(len(all), maxListed)]...)
	return listOutput{Version: formatVersion, Workspaces: listed, Omitted: len(all) - len(listed)}, err
}

func fork(ctx context.Context, c call, in forkInput) (positionOutput, error) {
	_, err := c.Fork(ctx, in.Name)
	return positionOutput{Version: formatVersion, Workspace: in.Name}, err
}

func (s *server) sync(ctx context.Context, c call, _ targetInput) (syncOutput, error) {
	done, err := s.liveIfOwnJobRuns(c).Sync(ctx, &s.Sandbox)
	if errors.Is(err, workspace.ErrConflict) {
		err = nil // the result says which
	}
	for _, list := range []*[]string{&done.Merged, &done.Marked, &done.Conflicts} {
		*list = (*list)[:min(len(*list), maxSynced)]
	}
	return syncOutput{Version: formatVersion, Synced: done}, err
}

func (s *server) discard(ctx context.Context, c call, in pathsInput) (discardOutput, error) {
	done, err := s.liveIfOwnJobRuns(c).Discard(ctx, workspace.DiscardOptions{Paths: in.absolutePaths(c)})
	return discardOutput{Version: formatVersion, Discarded: done}, err
}

func (s *server) review(ctx context.Context, c call, in diffInput) (*workspace.Status, statusOutput, error) {
	o := workspace.ReviewOptions{
		Paths:     in.absolutePaths(c),
		NoIgnored: in.NoIgnored,
		Step:      in.Step,
		Conceal:   &s.Sandbox,
	}
	o.Branch, _ = c.KeepsBranch(ctx) // the review reports a journal that can't be read
	status, err := c.Review(ctx, o)
	if err != nil {
		return nil, statusOutput{}, err
	}
	out := statusOutput{Version: formatVersion, StatusReport: status.Report()}
	out.Report, out.Omitted = bounded(out.Report)
	out.summary = fmt.Sprintf("workspace %q at step %d, digest %s\n", out.Workspace, out.Step, out.Digest)
	if out.Running {
		out.summary += "a command is still running there\n"
	}
	if out.Still != "" {
		out.summary += "a task has " + out.Still + ", so the user's changes now come only by sync\n"
	}
	out.summary += cmp.Or(summarize(status.Review), "no changes\n")
	return status, out, nil
}

func (s *server) diff(ctx context.Context, c call, in diffInput) (out diffOutput, _ error) {
	status, summary, err := s.review(ctx, c, in)
	if err != nil {
		return out, err
	}
	diff := newOutput(mainBudget)
	named := workspace.NamedPaths(in.Paths)
	style := review.Style{Context: 3, Mask: true, Fold: len(named) == 0, Ignored: len(named) > 0}
	err = status.WriteDiff(ctx, diff, style)
	out.statusOutput = summary
	out.Diff, out.Truncated = diff.take(true)
	return out, err
}

func listSteps(ctx context.Context, c call, _ targetInput) (logOutput, error) {
	steps, err := c.Log(ctx)
	omitted := max(len(steps)-maxListed, 0)
	for _, step := range steps[omitted:] {
		for i, arg := range step.Argv {
			step.Argv[i] = fmt.Sprintf("%.*s", argvBudget/len(step.Argv), arg)
		}
	}
	return logOutput{Version: formatVersion, Steps: steps[omitted:], Omitted: omitted}, err
}

func (s *server) apply(ctx context.Context, c call, in applyInput) (applyOutput, error) {
	o := workspace.ApplyOptions{Paths: in.absolutePaths(c), NoIgnored: in.NoIgnored, Expect: in.Expect}
	o.Caller = &s.Sandbox
	outcome, err := s.liveIfOwnJobRuns(c).Apply(ctx, o)
	if outcome == nil {
		return applyOutput{}, err
	}
	report, omitted := bounded(outcome.Review.Report())
	if err == nil {
		return applyOutput{
			Version:        formatVersion,
			Report:         report,
			Omitted:        omitted,
			Pending:        outcome.Pending,
			PendingOutside: outcome.PendingOutside,
			NeededCaches:   outcome.NeededCaches,
		}, nil
	}
	reasons := text.NewExcerpt(mainBudget)
	for _, change := range outcome.Conflicts() {
		fmt.Fprintf(reasons, "\nconflict: %s: %s", outcome.Name(change.Path), change.Conflict)
	}
	for _, f := range report.Findings {
		fmt.Fprint(reasons, "\n", f)
	}
	for _, check := range outcome.Checks {
		if !check.OK { // its output is not passed on: a check may see files that the agent may not
			fmt.Fprintf(reasons, "\nthe check %s failed", check.Name)
		}
	}
	details, _ := reasons.Take()
	return applyOutput{}, fmt.Errorf("%w%s", err, strings.ToValidUTF8(details, ""))
}
