//go:build linux

package workspace

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// GateOptions adjust a Gate.
type GateOptions struct {
	// Argv is run instead of the configured checks. Of its edits to staged
	// files, those that it stages itself are kept; with Fix, all of them.
	Argv           []string
	Fix            bool
	Stdout, Stderr io.Writer // of Argv

	// All and From are for CI: every file counts as changed, or all that changed
	// since the merge base with From. A file that a fixer would change then fails.
	All  bool
	From string

	Allow []string // rules whose findings don't block
}

// Gated is what a Gate found. Its Review is the commit's changes.
type Gated struct {
	Outcome
	Fixed []string // the staged files that fixers changed
}

// Gate runs the checks on exactly what is being committed, without touching the
// working tree. If all pass, fixers' edits go into the index and are merged
// into the working files, in one transaction that Undo takes back.
func (p *Project) Gate(ctx context.Context, o GateOptions) (*Gated, error) {
	config, err := p.config()
	if err != nil {
		return nil, err
	}
	if o.All && o.From != "" || o.Fix && (len(o.Argv) == 0 || o.All || o.From != "") {
		return nil, fault.New(fault.Usage, "those flags don't go together").Next("use one of --all and --from, or --fix with a command")
	}
	if err := checkAllowed(o.Allow, config.Checks("commit")); err != nil {
		return nil, err
	}
	scratch, removeScratch, err := p.scratchDir(ctx)
	if err != nil {
		return nil, err
	}
	defer removeScratch()
	g := &gate{GateOptions: o, project: p}
	if err := g.read(ctx, scratch); err != nil {
		return nil, err
	}
	done := &Gated{Outcome: Outcome{Review: g.changes}, Fixed: []string{}}
	var fixes []overlay.Entry
	if checks := config.Checks("commit"); len(checks)+len(o.Argv) > 0 {
		if g.box, err = p.newThrowaway(ctx, config, g.commit.View, g.changes); err != nil {
			return nil, err
		}
		defer g.box.close()
		var results []CheckResult
		if len(o.Argv) > 0 {
			results, fixes, err = g.runCommand(ctx)
		} else {
			results, fixes, err = g.runChecks(ctx)
		}
		if err != nil {
			return nil, err
		}
		done.Checks = results
	}
	for _, fix := range fixes {
		done.Fixed = append(done.Fixed, g.changes.Name(fix.Path))
	}
	if err := g.judge(ctx, done, fixes); err != nil || len(fixes) == 0 {
		return done, err
	}
	return done, g.applyFixes(ctx, fixes)
}

// scratchDir makes a directory in the state. If the caller is killed before it
// calls remove, the collector takes it.
func (p *Project) scratchDir(ctx context.Context) (dir string, remove func(), _ error) {
	top := p.store.Dir + "/live/" + scratchPrefix + overlay.NewID()
	var held *fsx.Lock
	err := p.update(ctx, func(*ledger) (err error) {
		if err := fsx.MkdirAll(fsx.Disk, top+"/files"); err != nil {
			return err
		}
		held, err = fsx.OpenLock(top + "/lock")
		if err != nil {
			return err
		}
		return held.Share()
	})
	if err != nil {
		return "", nil, err
	}
	return top + "/files", func() {
		_ = fsx.RemoveAll(fsx.Disk, top)
		held.Release()
	}, nil
}

const scratchPrefix = ".scratch-"

type gate struct {
	GateOptions
	project *Project
	commit  *gitstate.Commit
	changes *review.Review
	box     *throwaway
}

func (p *Project) needRepo() (gitstate.Repo, error) {
	repo := p.repo()
	if repo.Top == "" {
		return repo, fault.New(fault.Usage, "%s is not in a git repository", text.Path(p.root)).Next("run this in one")
	}
	return repo, nil
}

func (g *gate) read(ctx context.Context, scratch string) error {
	p := g.project
	repo, err := p.needRepo()
	if err != nil {
		return err
	}
	index := p.getenv("GIT_INDEX_FILE")
	if index == "" {
		index = repo.Dir + "/index"
	} else if !filepath.IsAbs(index) {
		index = filepath.Join(repo.Top, index)
	}
	if g.From != "" {
		if _, err := repo.Git().Line(ctx, "rev-parse", "--verify", "--end-of-options", g.From+"^{commit}"); err != nil {
			return fault.New(fault.Usage, "--from: %q is not a commit here", g.From).Next("fetch it first; a shallow clone needs more depth")
		} else if _, err := repo.Git().Line(ctx, "merge-base", "--end-of-options", g.From, "HEAD"); err != nil {
			return fault.New(fault.Usage, "--from: %q and HEAD have no commit in common", g.From).Next("if the clone is shallow: git fetch --unshallow")
		}
	}
	g.commit, err = repo.ReadCommit(ctx, resolve(index), scratch, gitstate.Range{All: g.All, From: g.From})
	if errors.Is(err, gitstate.ErrUnmerged) {
		return fault.New(fault.Conflict, "%w", err).Next("resolve them and git add them first")
	} else if err != nil {
		return err
	}
	g.commit.Changes = slices.DeleteFunc(g.commit.Changes, func(e overlay.Entry) bool { return !fsx.Within(e.Path, p.root) })
	g.changes = g.describe(g.commit.Changes)
	return nil
}

func (g *gate) describe(entries []overlay.Entry) *review.Review {
	r := review.Recorded(entries, g.project.reviewOptions())
	r.ClassifyTracked()
	return r
}

func (g *gate) runChecks(ctx context.Context) (results []CheckResult, fixes []overlay.Entry, err error) {
	checks := g.box.config.Checks("commit")
	box := g.box.sandboxFor(checks)
	for _, check := range checks {
		if check.Fix {
			result, err := g.runFixer(ctx, box, &fixes, func() (CheckResult, error) { return g.box.runCheck(ctx, check, box) })
			if err != nil {
				return nil, nil, err
			}
			results = append(results, result)
		}
	}
	others, err := g.box.runOthers(ctx, checks)
	return append(results, others...), fixes, err
}

func (g *gate) runCommand(ctx context.Context) (_ []CheckResult, fixes []overlay.Entry, _ error) {
	run := func() (CheckResult, error) {
		began := time.Now()
		ran, err := g.box.Run(ctx, Command{Argv: g.Argv, Stdout: g.Stdout, Stderr: g.Stderr})
		if err = errors.Join(err, ctx.Err()); err != nil {
			return CheckResult{}, err
		}
		return CheckResult{Name: text.Command(g.Argv...), OK: ran.ExitCode == 0, ExitCode: ran.ExitCode, Output: explainFailure(ran), Duration: time.Since(began)}, nil
	}
	if g.Fix {
		result, err := g.runFixer(ctx, Sandbox{}, &fixes, run)
		return []CheckResult{result}, fixes, err
	}
	result, err := run()
	if err != nil {
		return nil, nil, err
	}
	fixes, restaged, err := g.edits(ctx)
	if err != nil {
		return nil, nil, err
	}
	edited := len(fixes)
	fixes = slices.DeleteFunc(fixes, func(fix overlay.Entry) bool { return !slices.Contains(restaged, g.name(fix.Path)) })
	if len(fixes) < edited {
		g.project.notify("the command edited " + text.Count(edited-len(fixes), "staged file") + " without staging the result, which is dropped; ws gate --fix keeps such edits")
	}
	return []CheckResult{result}, fixes, nil
}

func (g *gate) name(path string) string { return path[len(g.commit.Top)+1:] }

// judge looks for findings in the commit as fixed, and returns the error that stops it.
func (g *gate) judge(ctx context.Context, done *Gated, fixes []overlay.Entry) error {
	if len(fixes) > 0 {
		done.Review = g.describe(overlay.Compose(g.commit.Changes, fixes))
	}
	done.Inspect(ctx, review.Rules{Blocking: []string{"secret"}, Commit: true})
	done.addChecks(done.Checks)
	done.allow(g.Allow)
	err := done.refusal("")
	if err == nil && len(fixes) > 0 && (g.All || g.From != "") {
		err = fault.New(fault.Blocked, "fixers would change %s", text.Some(done.Fixed, 10))
	}
	if err == nil {
		return nil
	}
	if err.Hint = "fix that and stage it again; git commit --no-verify skips the gate"; g.All || g.From != "" {
		err.Hint = "fix that and commit the result"
	}
	_ = g.project.update(ctx, func(l *ledger) error { return l.record(typeRefuse, event{Detail: "gate: " + err.Error()}) })
	return err
}
