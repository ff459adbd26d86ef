//go:build linux

package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"golang.org/x/sync/errgroup"
)

// CheckResult is how one check went.
type CheckResult struct {
	Name     string        `json:"name"`
	OK       bool          `json:"ok"`
	Skipped  bool          `json:"skipped"` // no changed file matched
	ExitCode int           `json:"exit_code"`
	Duration time.Duration `json:"duration_ns"`
	Output   string        `json:"output"`

	findings []review.Finding
}

func (o *Outcome) addChecks(results []CheckResult) {
	o.Checks = results
	for _, result := range results {
		o.Findings = append(o.Findings, result.findings...)
	}
}

// throwaway is a workspace that checks run in. It keeps nothing but their caches.
type throwaway struct {
	*Workspace
	config  policy.Config
	changes *review.Review
	slot    *fsx.Lock
}

// newThrowaway returns a workspace that shows the project with entries laid over it.
func (p *Project) newThrowaway(ctx context.Context, config policy.Config, entries []overlay.Entry, changes *review.Review) (*throwaway, error) {
	t := &throwaway{config: config, changes: changes}
	err := p.update(ctx, func(*ledger) (err error) {
		for n := 0; err == nil; n++ {
			t.Workspace = &Workspace{p, ".check-" + strconv.Itoa(n)}
			if t.slot, err = fsx.OpenLock(p.store.Dir + "/" + t.name); err == nil && t.slot.Try() {
				return nil
			} else if err == nil {
				t.slot.Close()
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	err = t.settled(ctx, func(l *ledger, _ *head, running *sandbox.Sandbox) error {
		if running != nil {
			return errBusy // its gate was just killed
		}
		stack, err := p.store.Build(nil, entries)
		if err != nil {
			return err
		}
		return l.record(typeSet, event{Workspace: t.name, Head: &head{Stack: stack, Since: l.next(), Boot: p.boot()}})
	})
	if err != nil {
		t.slot.Release()
		return nil, err
	}
	return t, nil
}

// close drops the workspace. Whatever it misses, the collector gets.
func (t *throwaway) close() {
	defer t.slot.Release()
	var layers overlay.Stack
	_ = t.atRest(context.Background(), func(l *ledger, h *head) error {
		layers = h.stack()
		return l.record(typeSet, event{Workspace: t.name, Closed: true})
	})
	for _, layer := range layers {
		_ = fsx.RemoveAll(fsx.Disk, t.project.store.Path(layer.ID))
	}
	_ = fsx.RemoveAll(fsx.Disk, t.live()+"/tmp")
}

// checkMerged runs checks on the project as applying r would leave it.
func (p *Project) checkMerged(ctx context.Context, config policy.Config, checks []policy.Check, r *review.Review) ([]CheckResult, error) {
	t, err := p.newThrowaway(ctx, config, r.Entries(), r)
	if err != nil {
		return nil, err
	}
	defer t.close()
	results, err := t.runFixers(ctx, checks)
	if err != nil {
		return nil, err
	}
	others, err := t.runOthers(ctx, checks)
	return append(results, others...), err
}

func (t *throwaway) runFixers(ctx context.Context, checks []policy.Check) (results []CheckResult, _ error) {
	for _, check := range checks {
		if check.Fix {
			result, err := t.runCheck(ctx, check, t.sandboxFor(checks))
			if err != nil {
				return nil, err
			}
			results = append(results, result)
		}
	}
	return results, nil
}

// runOthers runs the checks that are not fixers side by side, in one view.
func (t *throwaway) runOthers(ctx context.Context, all []policy.Check) ([]CheckResult, error) {
	checks := slices.DeleteFunc(slices.Clone(all), func(check policy.Check) bool { return check.Fix })
	results := make([]CheckResult, len(checks))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(8, runtime.NumCPU()))
	for i, check := range checks {
		group.Go(func() (err error) {
			results[i], err = t.runCheck(ctx, check, t.sandboxFor(all))
			return err
		})
	}
	err := group.Wait()
	return results, err
}

// sandboxFor keeps the network from checks that came with the code, until the user trusts them.
func (t *throwaway) sandboxFor(checks []policy.Check) Sandbox {
	if !t.config.Trusted && slices.ContainsFunc(checks, func(check policy.Check) bool { return check.FromProject }) {
		return Sandbox{Net: policy.NetNone, AtLeast: policy.Standard}
	}
	return Sandbox{}
}

// argumentBudget keeps one call's file names well inside any system's limit.
const argumentBudget = 96 << 10

// arguments returns the lists of files to call a check with; none if it should not run.
func (t *throwaway) arguments(check policy.Check) (calls [][]string) {
	dir := strings.TrimSuffix(t.project.root+"/"+check.Dir, "/.")
	used := argumentBudget
	for _, c := range t.changes.Changes {
		if c.Scope != review.Project || !c.New.Mode.IsRegular() || !fsx.Beneath(c.Path, dir) {
			continue
		}
		name := c.Path[len(dir)+1:]
		if globs := policy.Globs(check.Files); check.Files != nil && !globs.Match(name) && !globs.Match(t.changes.Name(c.Path)) {
			continue
		}
		if name[0] == '-' {
			name = "./" + name
		}
		if used += len(name) + 9; used > argumentBudget {
			calls, used = append(calls, nil), len(name)
		}
		calls[len(calls)-1] = append(calls[len(calls)-1], name)
	}
	takesFiles := strings.ContainsAny(check.Run, "@*") || strings.Contains(check.Run, "$1") || strings.Contains(check.Run, "for ") || strings.Contains(check.Run, "$#")
	if len(calls) == 0 && check.Files == nil || len(calls) > 1 && !takesFiles {
		return [][]string{nil}
	}
	return calls
}

const maxCheckOutput = 256 << 10

func (t *throwaway) runCheck(ctx context.Context, check policy.Check, box Sandbox) (CheckResult, error) {
	calls, began := t.arguments(check), time.Now()
	result := CheckResult{Name: check.Name, OK: true, Skipped: len(calls) == 0}
	output := text.NewExcerpt(maxCheckOutput)
	for _, files := range calls {
		cmd := Command{Argv: append([]string{"/bin/sh", "-c", check.Run, check.Name}, files...), Label: []string{"check", check.Name, check.Run},
			Dir: t.project.root + "/" + check.Dir, Stdout: output, Stderr: output, Sandbox: box}
		running, stop := context.WithCancel(ctx)
		report := &cappedBuffer{stop: stop}
		if check.Format == "sarif" {
			cmd.Stdout = report
		}
		patch, patchWriter := io.Pipe()
		if check.Stdin == "patch" {
			cmd.Stdin = patch
			go func() { patchWriter.CloseWithError(t.changes.WritePatch(patchWriter, 3)) }()
		}
		ran, err := t.Run(running, cmd)
		stop()
		patch.Close()
		if err = errors.Join(err, ctx.Err()); err != nil {
			return result, fmt.Errorf("check %s: %w", check.Name, err)
		}
		passed := ran.ExitCode == 0
		if check.Format == "sarif" {
			// Scanners exit with 1 for results on any line. Only those on changed lines count.
			findings, err := t.findingsIn(report, ran.ExitCode, check, cmd.Dir)
			if result.findings, passed = append(result.findings, findings...), err == nil && ran.Stopped == ""; err != nil {
				fmt.Fprintf(output, "ws: %v\n", err)
			}
		}
		if !passed {
			result.OK, result.ExitCode = false, ran.ExitCode
			fmt.Fprint(output, explainFailure(ran))
		}
	}
	result.Duration = time.Since(began)
	result.Output, _ = output.Take()
	if !result.OK && box.Net == policy.NetNone && mentionsNetwork(result.Output) {
		result.Output += "ws: checks have no network until you run: ws trust\n"
	}
	return result, nil
}

// mentionsNetwork reports whether a failure may be for want of a network. One that says nothing may be.
func mentionsNetwork(output string) bool {
	output = strings.ToLower(output)
	return output == "" || slices.ContainsFunc([]string{"network", "resol", "conn", "unreach", "dial ", "eai_again", "enotfound", "download", "fetch"},
		func(word string) bool { return strings.Contains(output, word) })
}

func explainFailure(ran *Result) string {
	switch {
	case ran.Problem != "":
		return "ws: " + ran.Problem + "\n"
	case ran.Stopped != "":
		return "ws: it was stopped: " + ran.Stopped + "\n"
	}
	return ""
}

// maxReport is the size of the largest SARIF log that is read.
const maxReport = 64 << 20

// cappedBuffer drops a report that is too large to be one.
type cappedBuffer struct {
	buffer   bytes.Buffer
	overflow bool
	stop     func() // called when it overflows
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if b.overflow || b.buffer.Len()+len(p) > maxReport {
		b.overflow = true
		b.stop()
		return len(p), nil
	}
	return b.buffer.Write(p)
}

// findingsIn reads a scanner's report.
func (t *throwaway) findingsIn(report *cappedBuffer, exitCode int, check policy.Check, dir string) ([]review.Finding, error) {
	if report.overflow {
		return nil, fmt.Errorf("its SARIF log is over %s, which is ws's limit; have it scan only the changed files", text.Size(maxReport))
	}
	return t.changes.FromScanner(report.buffer.Bytes(), exitCode, check.Name, dir, check.Severity)
}
