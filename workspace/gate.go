//go:build linux

package workspace

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"github.com/ws/ws/rollback"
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
	scratch, err := p.scratchDir(ctx)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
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

// scratchDir makes a directory in the state that the collector takes if the caller is killed.
func (p *Project) scratchDir(ctx context.Context) (string, error) {
	dir := p.store.Dir + "/live/.scratch-" + overlay.NewID()
	return dir, p.update(ctx, func(*ledger) error { return fsx.MkdirAll(fsx.Disk, dir) })
}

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
	r := review.Recorded(entries, review.Options{Root: g.project.root, Home: g.project.home})
	r.ClassifyTracked()
	return r
}

func (g *gate) runChecks(ctx context.Context) (results []CheckResult, fixes []overlay.Entry, err error) {
	checks := g.box.config.Checks("commit")
	if results, err = g.box.runFixers(ctx, checks); err != nil {
		return nil, nil, err
	}
	if fixes, _, err = g.edits(ctx); err != nil {
		return nil, nil, err
	}
	others, err := g.box.runOthers(ctx, checks)
	return append(results, others...), fixes, err
}

func (g *gate) runCommand(ctx context.Context) (_ []CheckResult, fixes []overlay.Entry, _ error) {
	began := time.Now()
	result := CheckResult{Name: text.Command(g.Argv...)}
	var restaged []string
	// Tools such as pre-commit fail whenever they have fixed something, so with Fix they get a second try.
	for try := 0; try == 0 || try == 1 && g.Fix && !result.OK && len(fixes) > 0; try++ {
		ran, err := g.box.Run(ctx, Command{Argv: g.Argv, Stdout: g.Stdout, Stderr: g.Stderr})
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, nil, err
		}
		result.OK, result.ExitCode, result.Output = ran.ExitCode == 0, ran.ExitCode, explainFailure(ran, Sandbox{})
		if fixes, restaged, err = g.edits(ctx); err != nil {
			return nil, nil, err
		}
	}
	result.Duration = time.Since(began)
	edited := len(fixes)
	fixes = slices.DeleteFunc(fixes, func(fix overlay.Entry) bool { return !g.Fix && !slices.Contains(restaged, g.name(fix.Path)) })
	if len(fixes) < edited {
		g.project.notify("the command edited " + text.Count(edited-len(fixes), "staged file") + " without staging the result, which is dropped; ws gate --fix keeps such edits")
	}
	return []CheckResult{result}, fixes, nil
}

func (g *gate) name(path string) string { return path[len(g.commit.Top)+1:] }

// edits returns what has happened in the sandbox to the content of staged files,
// and which paths were staged anew there.
func (g *gate) edits(ctx context.Context) (fixes []overlay.Entry, restaged []string, _ error) {
	h, _, err := g.box.current(ctx)
	if err != nil {
		return nil, nil, err
	}
	entries, err := g.project.store.Fold(h.stack())
	if err != nil {
		return nil, nil, err
	}
	for _, staged := range g.commit.Changes {
		if e := overlay.Find(entries, staged.Path); e != nil && staged.After.Mode.IsRegular() && e.After.Mode.IsRegular() && !e.After.SameContent(staged.After) {
			fix := overlay.Entry{Path: e.Path, Before: staged.After, After: e.After}
			fix.After.Mode = fix.Before.Mode
			if overlay.Find(g.commit.View, e.Path) == nil {
				// The fixer read the working file. Had the user just saved it, unstaged lines would be committed.
				if !e.Before.SameContent(staged.After) {
					return nil, nil, fault.New(fault.Conflict, "%s was saved while a fixer had it; nothing was changed", text.Path(g.name(e.Path))).Next("commit again")
				}
				fix.Before = e.Before
			}
			fixes = append(fixes, fix)
		}
	}
	if e := overlay.Find(entries, g.commit.Dir+"/index"); e != nil && len(fixes) > 0 {
		data, _ := e.After.Read()
		if index, err := g.commit.ParseIndex(data); err == nil {
			restaged = gitstate.Differences(g.commit.Index, index)
		}
	}
	return fixes, restaged, nil
}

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
	err.Hint = "fix that and stage it again; git commit --no-verify skips the gate"
	_ = g.project.update(ctx, func(l *ledger) error { return l.record(typeRefuse, event{Detail: "gate: " + err.Error()}) })
	return err
}

func (g *gate) applyFixes(ctx context.Context, fixes []overlay.Entry) error {
	p, c := g.project, g.commit
	objects := map[string]string{}
	for _, fix := range fixes {
		object, err := c.Store(ctx, g.name(fix.Path), fix.After)
		if err != nil {
			return err
		}
		objects[g.name(fix.Path)] = object
	}
	return p.update(ctx, func(l *ledger) error {
		r, err := review.Plan(fixes, review.Options{Root: p.root, Home: p.home})
		if err != nil {
			return err
		}
		if conflicts := r.Conflicts(); len(conflicts) > 0 {
			return fault.New(fault.Conflict, "the fix to %s collides with your unstaged edits; nothing was changed", text.Path(r.Name(conflicts[0].Path))).
				Next("stage those edits too, or run the fixer on the file yourself")
		}
		plan, undo := r.Transaction(p.newTransaction())
		// git commit PATH commits one temporary index, and then keeps another.
		own, paths := c.Dir+"/index", []string{c.IndexPath}
		if strings.HasPrefix(fsx.Base(c.IndexPath), "next-index-") {
			paths = append(paths, own+".lock")
		} else if c.IndexPath == own {
			plan.Locks = append(plan.Locks, own+".lock")
		}
		var entry overlay.Entry
		for _, path := range paths {
			var op rollback.Op
			if op, entry, err = g.restage(path, objects); err != nil {
				return err
			}
			plan.Ops = append(plan.Ops, op) // last, so that the other ops keep the slots that undo knows
		}
		e := event{Op: opGate, Undo: &undoData{}}
		e.summarize(p.root, len(fixes), func(i int) string { return fixes[i].Path })
		return l.transact(ctx, plan, overlay.Compose(undo, []overlay.Entry{entry}), e)
	})
}

// restage returns the op that puts objects into an index file, and the entry that undoes it.
func (g *gate) restage(path string, objects map[string]string) (op rollback.Op, undo overlay.Entry, _ error) {
	st := fsx.Probe(path)
	data, err := fsx.ReadFile(fsx.Disk, path)
	if err != nil {
		return op, undo, err
	}
	index, err := g.commit.ParseIndex(data)
	if err != nil {
		return op, undo, err
	}
	for _, name := range gitstate.Differences(g.commit.Index, index) {
		if objects[name] != "" {
			return op, undo, fault.New(fault.Conflict, "%s was staged again while the gate ran", text.Path(name)).Next("commit again")
		}
	}
	own := g.commit.Dir + "/index"
	v := overlay.WithData(st.Mode, index.Restaged(objects, st.Mtime))
	return rollback.Op{Path: path, Old: st, New: rollback.Content{Mode: v.Mode, Size: v.Size, Hash: v.Hash, Source: v.Source}, Transient: path != own},
		overlay.Entry{Path: own, Before: v, After: overlay.WithData(st.Mode, data)}, nil
}
