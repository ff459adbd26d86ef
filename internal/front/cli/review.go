package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/front/tui"
	"github.com/ws/ws/review"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

// largestNumber is the most that a numeric flag takes.
const largestNumber = 1 << 30

func colorFlag() cli.Flag {
	return valueFlag("color", "colour `WHEN`: --color=always, never or auto")
}

func reviewCommand() command {
	return command{
		name:    "review",
		args:    "[PATH…]",
		summary: "show what apply would do to the project as it is now",
		maxArgs: anyNumber,
		flags: append([]cli.Flag{
			switchFlag("interactive", "choose files and hunks in a terminal UI, then apply them", "i"),
			switchFlag("branch", "show the workspace as a pull request, as one from ws new is shown anyway"),
			valueFlag("step", "show only what step `N` did"),
		}, showingFlags()...),
		action: inKnownWorkspace((*call).review),
	}
}

// showingFlags returns the flags that review and diff share, which say how to print changes.
func showingFlags() []cli.Flag {
	return []cli.Flag{
		switchFlag("stat", "count the changed lines of each file"),
		switchFlag("name-status", "list each file with a letter for its change"),
		switchFlag("z", "with --name-status, end fields with NUL and quote nothing"),
		switchFlag("patch", "print only a patch of the project and ignored files, for git apply"),
		switchFlag("relative", "with --patch, start paths at the project and not at the top of its repository"),
		valueFlag("tool", "open each file's two versions with the shell command `CMD`"),
		switchFlag("dir-diff", "with --tool, open two directories that hold all the changed files"),
		valueFlag("unified", "show `N` lines of context (default: 3)", "U"),
		switchFlag("word-diff", "show changes by word, as [-removed-]{+added+}"),
		switchFlag("ignore-all-space", "don't show changes of whitespace"),
		switchFlag("commits", "show the diff of each new commit too"),
		switchFlag("ignored", "expand the ignored files"),
		noIgnoredFlag(),
		excludeFlag(),
		switchFlag("outside", "expand the changes outside the project"),
		colorFlag(),
		switchFlag("no-pager", "don't use $PAGER"),
	}
}

// checkShowingFlags refuses combinations of flags in which one flag would have no effect.
func (c *call) checkShowingFlags() error {
	for _, pair := range [][2]string{{"z", "name-status"}, {"relative", "patch"}, {"dir-diff", "tool"}} {
		if c.flags.IsSet(pair[0]) && !c.flags.IsSet(pair[1]) {
			return c.usage("%s needs --%s", dashed(pair[0]), pair[1])
		}
	}
	return cmp.Or(
		c.exclusive("stat", "name-status", "patch", "interactive", "tool", "json"),
		c.exclusive("stat", "name-status", "patch", "interactive", "tool", "commits"),
		c.exclusive("stat", "name-status", "patch", "tool", "word-diff"),
		c.exclusive("name-status", "patch", "tool", "ignore-all-space"),
		c.exclusive("interactive", "step", "branch"),
		c.exclusive("ignored", "no-ignored"),
	)
}

// dashed returns a flag as it is typed: with one dash if its name is one letter, and otherwise with two.
func dashed(flag string) string { return "--"[:min(len(flag), 2)] + flag }

func (c *call) number(flag string, least, fallback int) (int, error) {
	if !c.flags.IsSet(flag) {
		return fallback, nil
	}
	n, err := strconv.Atoi(c.flags.String(flag))
	if err != nil || n < least || n > largestNumber {
		return 0, c.usage("--%s takes a number from %d up, not %q", flag, least, c.flags.String(flag))
	}
	return n, nil
}

func (c *call) style() (style review.Style, err error) {
	style = review.Style{
		Terminal:    isTerminal(os.Stdout),
		Ignored:     c.flags.Bool("ignored"),
		Outside:     c.flags.Bool("outside"),
		Commits:     c.flags.Bool("commits"),
		Words:       c.flags.Bool("word-diff"),
		IgnoreSpace: c.flags.Bool("ignore-all-space"),
		Mask:        c.conceal != nil,
	}
	style.Fold = style.Terminal && len(workspace.NamedPaths(c.args)) == 0
	switch when := c.flags.String("color"); when {
	case "", "auto":
		style.Color = style.Terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	case "always", "never":
		style.Color = when == "always"
	default:
		return style, c.usage("--color takes always, never or auto, not %q", when)
	}
	style.Context, err = c.number("unified", 0, 3)
	return style, err
}

func (c *call) review(w *workspace.Workspace) error {
	f := c.flags
	style, styleErr := c.style()
	step, stepErr := c.number("step", 1, 0)
	if err := cmp.Or(styleErr, stepErr, c.checkShowingFlags()); err != nil {
		return err
	}
	terse := f.Bool("stat") || f.Bool("name-status") || f.Bool("patch")
	o := workspace.ReviewOptions{Paths: c.paths(), NoIgnored: f.Bool("no-ignored"), Step: step, Attribute: !terse}
	o.ForDiff = !terse && !f.Bool("interactive") && !f.IsSet("tool")
	status, err := c.reviewOf(w, o)
	c.progress.clear()
	switch {
	case err != nil:
		return err
	case c.json:
		return c.reportChanges(status.Review, style, status.Report())
	case len(status.Changes) == 0 && len(c.args) > 0:
		c.say("no changes to %s in workspace %q", text.Command(c.args...), w.Name())
		return nil
	case len(status.Changes) == 0:
		c.say("no changes in workspace %q", w.Name())
		return nil
	case f.Bool("interactive"):
		c.progress.enabled = false // it would write over the screen
		choice, err := tui.Browse(w, o, status.Review, style)
		if err != nil {
			return err
		}
		return c.applyChoice(w, choice, workspace.ApplyOptions{
			Paths:     o.Paths,
			NoIgnored: o.NoIgnored,
			Outside:   style.Outside,
		})
	case f.Bool("patch") && len(status.Conflicts()) > 0:
		return workspace.NewError(workspace.ErrConflict, errors.New("there is no patch while there are conflicts"),
			"ws status"+nameFlag(w.Name())+" names them")
	}
	return c.showChanges(status.Review, style)
}

// reportChanges prints a report as JSON, with the diff.
func (c *call) reportChanges(r *review.Review, style review.Style, report any) error {
	var diff strings.Builder
	style.Terminal = false
	style.Color = false
	style.Fold = false
	err := r.WriteDiff(context.Background(), &diff, style)
	return cmp.Or(err, c.report(nil, report, object{"diff": diff.String()}))
}

func (c *call) showChanges(r *review.Review, style review.Style) error {
	ctx := context.Background()
	f := c.flags
	if f.IsSet("tool") {
		c.sayWhatNoToolShows(r, style)
	}
	switch {
	case f.Bool("dir-diff"):
		return tui.OpenDirsInTool(r, style, f.String("tool"))
	case f.IsSet("tool"):
		return tui.OpenInTool(r, style, f.String("tool"))
	}
	patch := review.PatchOptions{Context: style.Context, Relative: f.Bool("relative")}
	return c.paged(func(out io.Writer) error {
		switch {
		case f.Bool("patch") && style.Terminal:
			return r.WritePatch(ctx, text.Escaping{Writer: out}, patch)
		case f.Bool("patch"):
			return r.WritePatch(ctx, out, patch)
		case f.Bool("stat"):
			return r.WriteStat(ctx, out, style)
		case f.Bool("name-status"):
			return r.WriteNames(out, style, f.Bool("z") && !style.Terminal)
		}
		return r.WriteDiff(ctx, out, style)
	})
}

func (c *call) sayWhatNoToolShows(r *review.Review, style review.Style) {
	for _, finding := range r.BriefFindings() {
		c.say("%s", finding)
	}
	if style.Ignored {
		return
	}
	for _, g := range append(r.FoldedGroups(), r.IgnoredGroups()...) {
		c.say("not opened without --ignored: %s (%s)", g.Label, g.Tally())
	}
}

// reviewOf returns the review that the command shows. That of a branch is its pull request, except where the user picks
// hunks to apply.
func (c *call) reviewOf(w *workspace.Workspace, o workspace.ReviewOptions) (*workspace.Status, error) {
	keepsBranch, err := w.KeepsBranch(context.Background())
	if err != nil {
		return nil, err
	}
	o.Branch = c.flags.Bool("branch") || keepsBranch && !c.flags.Bool("interactive")
	o.Conceal = c.conceal
	status, err := w.Review(context.Background(), o)
	if err == nil {
		c.omitHidden(status.Review)
	}
	return status, err
}
