package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/review"
	"golang.org/x/sync/errgroup"
)

// suite is the set of checks for one occasion, "apply" or "commit".
type suite struct {
	fixers, others []policy.Check
	confinement    confinement
}

func newSuite(config policy.Config, occasion string) (s suite) {
	for _, check := range config.Checks(occasion) {
		check.Untrusted = check.FromProject && !config.Trusted
		if check.Fix {
			s.fixers = append(s.fixers, check)
		} else {
			s.others = append(s.others, check)
		}
		s.confinement.hasUntrusted = s.confinement.hasUntrusted || check.Untrusted
	}
	return s
}

func (s suite) size() int { return len(s.fixers) + len(s.others) }

// runTogether runs checks side by side in one sandbox. Checks with different images or profiles can't share a sandbox,
// so the checks of one kind finish before those of the next start.
func (t *throwaway) runTogether(
	ctx context.Context, checks []policy.Check, limits confinement,
) ([]pending.CheckResult, error) {
	results := make([]pending.CheckResult, len(checks))
	for first, leader := range checks {
		isAlike := func(check policy.Check) bool {
			return check.Image == leader.Image && reflect.DeepEqual(limits.of(check), limits.of(leader))
		}
		if slices.ContainsFunc(checks[:first], isAlike) {
			continue
		}
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(max(8, runtime.NumCPU()))
		for i, check := range checks {
			if isAlike(check) {
				group.Go(func() (err error) {
					results[i], err = t.runCheck(ctx, check, limits)
					return err
				})
			}
		}
		if err := group.Wait(); err != nil {
			return results, err
		}
	}
	return results, nil
}

const maxCheckOutput = 256 << 10

// checkRun holds the state of one check while it runs. A long list of files takes several calls.
type checkRun struct {
	check   policy.Check
	sandbox session.Overrides
	dir     string
	output  *text.Excerpt
	result  pending.CheckResult
}

func (t *throwaway) runCheck(ctx context.Context, check policy.Check, limits confinement) (pending.CheckResult, error) {
	began := time.Now()
	dir := filepath.Join(t.workspace.Project.Root, check.Dir)
	calls := batches(check, changedFiles(t.changes.Plan, check, dir))
	if check.Untrusted && check.Image != "" && len(calls) > 0 {
		return pending.CheckResult{},
			fault.New(fault.Blocked, "check %s: .ws.toml is not trusted, so its image is not fetched", check.Name).
				Next("read that file, then run: ws trust")
	}
	box := limits.of(check)
	box.Image = check.Image
	c := &checkRun{check: check, sandbox: box, dir: dir, output: text.NewExcerpt(maxCheckOutput)}
	c.result = pending.CheckResult{Name: check.Name, OK: true, Skipped: len(calls) == 0}
	for _, files := range calls {
		if err := t.call(ctx, c, files); err != nil {
			return c.result, fmt.Errorf("check %s: %w", check.Name, err)
		}
	}
	c.result.Duration = time.Since(began)
	c.result.Output, _ = c.output.Take()
	if !c.result.OK && limits.hasUntrusted && mentionsNetwork(c.result.Output) {
		c.result.Output += "ws: checks have no network until you run: ws trust\n"
	}
	if !c.result.OK && isStrict(limits.tasks.Profile) && box.AtLeast == limits.tasks.Profile {
		c.result.Output += "ws: it ran under the " + box.AtLeast + " profile, as a task in this workspace did; " +
			"a check's key \"profile\" chooses another\n"
	}
	return c.result, nil
}

// call runs a check once, on one batch of files, and adds to the check's result.
func (t *throwaway) call(ctx context.Context, c *checkRun, files []string) error {
	check := c.check
	cmd := session.Command{
		Argv:    append([]string{"/bin/sh", "-c", check.Run, check.Name}, files...),
		Label:   []string{"check", check.Name, check.Run},
		Dir:     c.dir,
		Stdout:  c.output,
		Stderr:  c.output,
		Sandbox: c.sandbox,
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	report := &scannerReport{stop: stop}
	if check.Format == "sarif" {
		cmd.Stdout = report
	}
	if check.Stdin == "patch" {
		patch, writer := io.Pipe()
		defer patch.Close()
		cmd.Stdin = patch
		options := review.PatchOptions{Context: 3, Verbatim: true}
		go func() { writer.CloseWithError(t.changes.WritePatch(ctx, writer, options)) }()
	}
	ran, err := t.run(running, cmd)
	if err != nil || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	passed := ran.ExitCode == 0
	if check.Format == "sarif" {
		// Scanners exit with 1 for results on any line. Only those on changed lines count.
		findings, err := report.findings(t.changes, ran, check, c.dir)
		c.result.Findings = append(c.result.Findings, findings...)
		passed = err == nil && ran.Stopped == ""
		if err != nil {
			fmt.Fprintf(c.output, "ws: %v\n", err)
		}
	}
	if !passed {
		c.result.OK = false
		c.result.ExitCode = ran.ExitCode
		fmt.Fprint(c.output, explainFailure(ran))
	}
	return nil
}

// mentionsNetwork reports whether a failed check's output suggests that it needed the network. Empty output counts too.
func mentionsNetwork(output string) bool {
	output = strings.ToLower(output)
	signs := []string{"network", "resol", "conn", "unreach", "dial ", "eai_again", "enotfound", "download", "fetch"}
	return output == "" || slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(output, sign) })
}

func explainFailure(ran *session.Result) string {
	switch {
	case ran.Problem != "":
		return "ws: " + ran.Problem + "\n"
	case ran.Stopped != "":
		return "ws: it was stopped: " + ran.Stopped + "\n"
	}
	return ""
}
