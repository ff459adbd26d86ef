//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/ws/ws/internal/front/tui"
	"github.com/ws/ws/review"
	"github.com/ws/ws/text"
	"github.com/ws/ws/workspace"
	"github.com/urfave/cli/v2"
)

const (
	largestNumber = 1 << 30 // that a flag takes
	// From this status up, the shell could not run a command, or a signal ended it.
	shellCannotRun = 126
)

func colorFlag() cli.Flag {
	return valueFlag("color", "colour `WHEN`: --color=always, never or auto")
}

func reviewCommand() command {
	return command{
		name:    "review",
		args:    "[PATH…]",
		summary: "show what apply would do to the project as it is now",
		most:    anyNumber,
		flags: []cli.Flag{
			switchFlag("stat", "count the changed lines of each file"),
			switchFlag("name-status", "list each file with a letter for its change"),
			switchFlag("z", "with --name-status, end fields with NUL and quote nothing"),
			switchFlag("patch", "print only a patch of the project and ignored files, for git apply"),
			switchFlag("interactive", "choose files and hunks in a terminal UI, then apply them", "i"),
			valueFlag("tool", "open each file's two versions with the shell command `CMD`"),
			valueFlag("unified", "show `N` lines of context (default: 3)", "U"),
			valueFlag("step", "show only what step `N` did"),
			switchFlag("ignored", "expand the ignored files"),
			noIgnoredFlag(),
			excludeFlag(),
			switchFlag("outside", "expand the changes outside the project"),
			colorFlag(),
			switchFlag("no-pager", "don't use $PAGER"),
		},
		action: inWorkspace((*call).review),
	}
}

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
		Terminal: isTerminal(os.Stdout),
		Ignored:  c.flags.Bool("ignored"),
		Outside:  c.flags.Bool("outside"),
	}
	style.Fold = style.Terminal && !namesPaths(c.args)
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
	ctx := context.Background()
	f := c.flags
	style, styleErr := c.style()
	step, stepErr := c.number("step", 1, 0)
	formatErr := c.exclusive("stat", "name-status", "patch", "interactive", "tool", "json")
	clashErr := cmp.Or(c.exclusive("interactive", "step"), c.exclusive("ignored", "no-ignored"))
	if err := cmp.Or(styleErr, stepErr, formatErr, clashErr); err != nil {
		return err
	}
	if f.Bool("z") && !f.Bool("name-status") {
		return c.usage("-z needs --name-status")
	}
	terse := f.Bool("stat") || f.Bool("name-status") || f.Bool("patch")
	o := workspace.ReviewOptions{Paths: c.paths(), NoIgnored: f.Bool("no-ignored"), Step: step, Attribute: !terse}
	status, err := w.Review(ctx, o)
	c.meter.clear()
	switch {
	case err != nil:
		return err
	case c.json:
		var diff strings.Builder
		plain := review.Style{Context: style.Context, Ignored: style.Ignored, Outside: style.Outside}
		err := status.WriteDiff(ctx, &diff, plain)
		return cmp.Or(err, c.report(nil, status.Report(), object{"diff": diff.String()}))
	case len(status.Changes) == 0:
		c.say("no changes in workspace %q", w.Name())
		return nil
	case f.Bool("interactive"):
		applying := workspace.ApplyOptions{Paths: o.Paths, NoIgnored: o.NoIgnored, Outside: style.Outside}
		return c.choose(w, status, style, applying, tui.Browse)
	case f.IsSet("tool"):
		return tui.OpenInTool(status.Review, style, f.String("tool"))
	case f.Bool("patch") && len(status.Conflicts()) > 0:
		return workspace.NewError(workspace.ErrConflict, errors.New("there is no patch while there are conflicts"),
			"ws status"+nameFlag(w.Name())+" names them")
	}
	return c.paged(func(out io.Writer) error {
		switch {
		case f.Bool("patch") && style.Terminal:
			return status.WritePatch(text.Escaping{Writer: out}, style.Context)
		case f.Bool("patch"):
			return status.WritePatch(out, style.Context)
		case f.Bool("stat"):
			return status.WriteStat(ctx, out, style)
		case f.Bool("name-status"):
			return status.WriteNames(out, style, f.Bool("z") && !style.Terminal)
		}
		return status.WriteDiff(ctx, out, style)
	})
}

// paged sends output through the user's pager, if it is going to a terminal.
func (c *call) paged(write func(io.Writer) error) error {
	pager, set := os.LookupEnv("PAGER")
	if _, err := exec.LookPath("less"); !set && err == nil {
		pager = "less"
	}
	if pager == "" || c.flags.Bool("no-pager") || !isTerminal(os.Stdout) {
		return write(os.Stdout)
	}
	cmd := exec.Command("/bin/sh", "-c", pager)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.Env = append([]string{"LESS=FRX", "LV=-c"}, os.Environ()...)
	in, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return write(os.Stdout)
	}
	signal.Ignore(os.Interrupt) // it is the pager's
	err = write(in)
	in.Close()
	failed := cmd.Wait()
	if failed != nil && cmd.ProcessState.ExitCode() >= shellCannotRun {
		return workspace.NewError(workspace.ErrFailed, fmt.Errorf("the pager %q failed: %w", pager, failed),
			"set PAGER, or use --no-pager")
	}
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}
