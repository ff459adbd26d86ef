package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/front/tui"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

func dryRunFlag() cli.Flag {
	return switchFlag("dry-run", "say what would happen, and change nothing", "n")
}

func allowFlag() cli.Flag { return listFlag("allow", "don't stop for findings of `RULE`") }

func applyCommand() command {
	return command{
		name:    "apply",
		changes: true,
		args:    "[PATH…]",
		summary: "make the changes real, all of them or none",
		maxArgs: anyNumber,
		details: "Your own edits since the run are merged. With paths, the other changes stay pending.",
		flags: []cli.Flag{
			dryRunFlag(),
			liveFlag(),
			valueFlag("expect", "apply only if the changes still have this `DIGEST`, from ws status --json"),
			valueFlag("prefer", "settle conflicts for `SIDE`: mine or workspace"),
			switchFlag("outside", "apply the changes outside the project too"),
			excludeFlag(),
			noIgnoredFlag(),
			switchFlag("caches", "also add what the workspace put in tool caches to the real ones, unreviewed"),
			switchFlag("all", "also apply what you dropped in ws review -i"),
			allowFlag(),
			switchFlag("no-verify", "skip the configured checks"),
			switchFlag("patch", "ask about each hunk", "p"),
		},
		action: inKnownWorkspace(applyAction),
	}
}

func applyAction(c *call, w *workspace.Workspace) error {
	f := c.flags
	o := workspace.ApplyOptions{
		Paths:     c.paths(),
		DryRun:    f.Bool("dry-run"),
		Expect:    f.String("expect"),
		Prefer:    workspace.Prefer(f.String("prefer")),
		Outside:   f.Bool("outside"),
		Allow:     f.StringSlice("allow"),
		NoVerify:  f.Bool("no-verify"),
		NoIgnored: f.Bool("no-ignored"),
		Caches:    f.Bool("caches"),
		All:       f.Bool("all"),
	}
	if f.IsSet("expect") && o.Expect == "" {
		return c.usage("the digest is empty")
	}
	if !f.Bool("patch") {
		return c.apply(w, o)
	}
	style, err := c.style()
	if err := cmp.Or(err, c.exclusive("patch", "json"), c.exclusive("patch", "expect")); err != nil {
		return err
	}
	status, err := w.Review(context.Background(), workspace.ReviewOptions{Paths: o.Paths, NoIgnored: o.NoIgnored})
	if err != nil {
		return err
	}
	if o.Caches && len(status.Changes) == 0 {
		o.Expect = status.Digest()
		return c.apply(w, o) // there is nothing to ask about
	}
	choice, err := tui.Ask(status.Review, style)
	if err != nil {
		return err
	}
	return c.applyChoice(w, choice, o)
}

// applyChoice applies exactly what the user saw and picked. A nil choice applies nothing.
func (c *call) applyChoice(w *workspace.Workspace, choice *tui.Choice, o workspace.ApplyOptions) error {
	if choice == nil {
		c.say("nothing was applied")
		return nil
	}
	o.All = true
	o.Skip = choice.Skip
	o.Partial = choice.Partial
	o.Expect = choice.Digest
	return c.apply(w, o)
}

func (c *call) apply(w *workspace.Workspace, o workspace.ApplyOptions) error {
	ctx := interruptible()
	outcome, err := w.Apply(ctx, o)
	if outcome == nil {
		return err
	}
	human := func() {
		c.explain(outcome, err != nil)
		if err == nil {
			c.sayApplied(ctx, w, o, outcome)
			c.sayCaches(w, outcome, o.DryRun)
		}
	}
	report := c.ifJSON(func() any { return outcome.Report() })
	more := object{"applied": outcome.Applied, "left_out": append([]string{}, outcome.LeftOut...)}
	return c.reportEvenIfFailed(err, human, report, more)
}

func (c *call) sayApplied(
	ctx context.Context, w *workspace.Workspace, o workspace.ApplyOptions, outcome *workspace.Outcome,
) {
	summary := outcome.Summary(false)
	flag := nameFlag(w.Name())
	if len(outcome.LeftOut) > 0 {
		defer c.say("left pending, as you dropped it in ws review -i: %s; ws apply%s --all takes that too",
			text.Line(text.Some(outcome.LeftOut, 5)), flag)
	}
	onlyOutside := outcome.Pending > 0 && outcome.Pending == outcome.PendingOutside
	switch {
	case summary == "" && onlyOutside && !o.Outside:
		c.say("all that is pending is outside the project: %s; see: ws review%s --outside; then: ws apply%s --outside",
			text.Count(outcome.Pending, "change"), flag, flag)
		return
	case summary == "" && o.Caches: // sayCaches says what there was
	case summary == "":
		c.say("nothing to apply in workspace %q", w.Name())
	case o.DryRun:
		_ = outcome.WriteStatus(ctx, os.Stdout, review.Style{}) // a closed output ends the process by itself
		c.say("would apply %s", summary)
		c.nameDropped(outcome, true)
		return
	default:
		c.say("applied %s; take it back with: ws undo", summary)
		c.nameDropped(outcome, false)
	}
	if outcome.Pending > 0 {
		more := ""
		if outcome.PendingOutside > 0 {
			more = " --outside"
		}
		c.say("still pending: %s; see: ws review%s%s", text.Count(outcome.Pending, "change"), flag, more)
	}
}

// explain prints the result of each check, the conflicts, and the findings that matter. If stopped is set, those
// include every blocking finding.
func (c *call) explain(outcome *workspace.Outcome, stopped bool) {
	for _, check := range outcome.Checks {
		if check.Skipped {
			c.say("skip   %s (no matching files)", check.Name)
			continue
		}
		c.say("%s %s (%s)", verdictOf(check, outcome.Findings), check.Name, briefDuration(check.Duration))
		if !check.OK && check.Output != "" {
			output := strings.ReplaceAll(check.Output, "\r\n", "\n")
			fmt.Fprintln(os.Stderr, text.Lines(strings.TrimRight(output, "\n")))
		}
	}
	for _, f := range outcome.Findings {
		stoppedIt := f.Blocking && stopped
		if stoppedIt || c.command.name == "gate" || f.FromCheck || f.Rule == "unfinished" {
			c.say("%s", f)
		}
	}
	for _, change := range outcome.Conflicts() {
		c.say("conflict: %s: %s", text.Path(outcome.Name(change.Path)), change.Conflict)
	}
}

// verdictOf returns a word for a check's result, padded so that the names of checks line up.
func verdictOf(check workspace.CheckResult, findings []review.Finding) string {
	fromThisCheck := func(f review.Finding) bool { return f.FromCheck && f.Rule == check.Name }
	switch {
	case !check.OK:
		return "FAILED"
	case slices.ContainsFunc(findings, fromThisCheck):
		return "found "
	}
	return "ok    "
}

// nameDropped names each of the user's commits that --prefer takes off a ref, and says how to find it again.
func (c *call) nameDropped(outcome *workspace.Outcome, dryRun bool) {
	verb := "is no longer"
	if dryRun {
		verb = "would no longer be"
	}
	for _, ref := range outcome.Dropped() {
		name := text.Path(ref.Ref)
		if ref.Repository != ".git" {
			name += " in " + text.Path(ref.Repository)
		}
		for _, commit := range ref.Commits {
			c.say("your commit %s on %s: %s", verb, name, text.Line(commit))
		}
		c.say("you had %s at %.12s, which git reflog %s keeps", name, ref.Was, text.Command(ref.Reflog))
	}
}

// sayCaches says what an apply added to the user's tool caches, or that the project seems to need the workspace's.
func (c *call) sayCaches(w *workspace.Workspace, outcome *workspace.Outcome, dryRun bool) {
	if len(outcome.NeededCaches) > 0 {
		c.say("the project seems to need what the workspace put in %s; add that with: ws apply%s --caches",
			listPaths(outcome.NeededCaches), nameFlag(w.Name()))
	}
	added := outcome.Caches
	if added == nil {
		return
	}
	amount := text.Count(added.Files, "file") + " (" + text.Size(added.Bytes) + ")"
	switch {
	case added.Files == 0:
		c.say("nothing to add to your caches from workspace %q", w.Name())
	case dryRun:
		c.say("would add %s to %s", amount, listPaths(added.Dirs))
	default:
		c.say("added %s to %s; ws undo leaves caches as they are", amount, listPaths(added.Dirs))
	}
	if added.LeftOut > 0 {
		c.say("left out of the caches: %s, such as links that lead out of them",
			text.Count(added.LeftOut, "special file"))
	}
}

func listPaths(paths []string) string {
	shown := make([]string, len(paths))
	for i, path := range paths {
		shown[i] = text.Path(path)
	}
	return strings.Join(shown, ", ")
}
