package gate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/staged"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// Options say what Commit judges, and with which command. workspace.GateOptions explains the fields.
type Options struct {
	Argv           []string
	Fix            bool
	Stdout, Stderr io.Writer
	All            bool
	From           string
	Allow          []string
}

// forCI reports whether the changes to judge are already committed, as they are in CI.
func (o Options) forCI() bool { return o.All || o.From != "" }

func (o Options) check(config policy.Config) error {
	if o.All && o.From != "" || o.Fix && (len(o.Argv) == 0 || o.forCI()) {
		return fault.New(fault.Usage, "those flags don't go together").
			Next("use one of --all and --from, or --fix with a command")
	}
	return pending.CheckAllowed(o.Allow, config.Checks("commit"))
}

// Verdict reports what Commit found. Its Review holds the changes that are being committed.
type Verdict struct {
	pending.Outcome
	Fixed []string // the staged files that fixers changed
}

// gate holds the state of one Commit.
type gate struct {
	options Options
	project *project.Project
	suite   suite
	base    string // for CI, the commit or tree that the index is compared with
	commit  *staged.Commit
	changes *review.Review

	box        *throwaway
	asStaged   []overlay.Entry // the entries of box before any fixer ran
	fixes      []overlay.Entry // from the staged files to the fixed ones, as they are checked out
	fixedBlobs []overlay.Entry // the same, as they are committed
}

// Commit runs the checks on exactly what git is about to commit, and looks for findings in it. If nothing stops the
// commit, the fixers' edits go into the index and are merged into the working files. A refusal is returned together
// with the verdict.
func Commit(ctx context.Context, p *project.Project, o Options) (*Verdict, error) {
	p, err := p.AsGitNames(ctx)
	if err != nil {
		return nil, err
	}
	config, err := p.Config()
	if err != nil {
		return nil, err
	}
	if err := o.check(config); err != nil {
		return nil, err
	}
	g := &gate{options: o, project: p, suite: newSuite(config, "commit")}
	spare := g.bootSandbox(config)
	defer spare.Close()
	scratch, removeScratch, err := p.Store.Scratch(ctx)
	if err != nil {
		return nil, err
	}
	defer removeScratch()
	if err := g.read(ctx, scratch); err != nil {
		return nil, err
	}
	var results []pending.CheckResult
	if g.hasChecks() {
		g.box, err = newThrowaway(ctx, p, store.ForChecks, g.commit.View, g.asChecked())
		if err != nil {
			return nil, err
		}
		g.box.spare = spare
		defer g.box.close() // the fixes are read from its layers
		results, err = g.run(ctx)
		if err != nil {
			return nil, err
		}
	}
	verdict := g.judge(ctx, results)
	if refused := g.refusal(verdict); refused != nil {
		// An error in recording the refusal must not hide the refusal.
		_ = p.Store.Record(ctx, store.Refused{Why: "gate: " + refused.Error()})
		return verdict, refused
	}
	return verdict, g.applyFixes(ctx)
}

func (g *gate) hasChecks() bool { return g.suite.size()+len(g.options.Argv) > 0 }

// bootSandbox starts the checks' first sandbox, so that it boots while the commit is read. It may return nil.
func (g *gate) bootSandbox(config policy.Config) *session.Spare {
	switch {
	case len(g.options.Argv) > 0:
		return session.NewSpare(g.project, config, session.Overrides{})
	case g.hasChecks():
		return session.NewSpare(g.project, config, g.suite.confinement.of(policy.Check{}))
	}
	return nil
}

// read finds out what is being committed.
func (g *gate) read(ctx context.Context, scratch string) error {
	p := g.project
	repo, err := p.NeedRepo()
	if err != nil {
		return err
	}
	index := cmp.Or(p.Getenv("GIT_INDEX_FILE"), repo.Dir+"/index")
	if !filepath.IsAbs(index) {
		index = filepath.Join(repo.Top, index)
	}
	g.base, err = findBase(ctx, repo, g.options)
	if err != nil {
		return err
	}
	g.commit, err = staged.Read(ctx, repo, staged.Reading{
		Index:     project.Resolve(index),
		Scratch:   scratch,
		Base:      g.base,
		View:      g.hasChecks(),
		Untracked: p.Home != "" && fsx.Within(p.Home, repo.Top), // checks need the tools and settings that are there
	})
	if errors.Is(err, staged.ErrNotFetched) {
		return fault.New(fault.Failed, "%w", err).Next("let git reach the remote, or clone without --filter")
	}
	if errors.Is(err, staged.ErrUnmerged) {
		return fault.New(fault.Conflict, "%w", err).Next("resolve them and git add them first")
	}
	if err != nil {
		return err
	}
	g.commit.Changes = slices.DeleteFunc(g.commit.Changes, func(e overlay.Entry) bool {
		return !fsx.Within(e.Path, p.Root)
	})
	g.changes = g.describe(g.commit.Changes)
	return nil
}

func (g *gate) describe(entries []overlay.Entry) *review.Review {
	r := review.Of(plan.Recorded(entries, pending.ReviewOptions(g.project, nil)))
	r.ClassifyTracked()
	return r
}

// asFixed returns the commit's changes with the fixes so far.
func (g *gate) asFixed() *review.Review {
	if len(g.fixes) == 0 {
		return g.changes
	}
	return g.describe(overlay.Compose(g.commit.Changes, g.fixedBlobs))
}

// asChecked returns the changes of asFixed with the line numbers that a check sees. Those differ from the committed
// file's if a git filter adds lines on checkout.
func (g *gate) asChecked() *review.Review {
	var renumbered []overlay.Entry
	for _, change := range g.commit.Changes {
		if !g.commit.IsRewritten(g.name(change.Path)) {
			continue
		}
		shown := g.commit.Shown(change)
		if fix := overlay.Find(g.fixes, change.Path); fix != nil {
			shown = fix.After
		}
		if _, isText, _ := shown.Text(); isText {
			renumbered = append(renumbered, overlay.Entry{Path: change.Path, After: shown})
		}
	}
	if len(renumbered) == 0 {
		return g.asFixed()
	}
	return g.describe(overlay.Compose(overlay.Compose(g.commit.Changes, g.fixedBlobs), renumbered))
}

// name converts an absolute path to its name in the index.
func (g *gate) name(path string) string { return path[len(g.commit.Top)+1:] }

// run runs the user's command if there is one, and otherwise the configured checks.
func (g *gate) run(ctx context.Context) (results []pending.CheckResult, _ error) {
	if err := g.showAsStaged(ctx); err != nil {
		return nil, err
	}
	if g.options.Fix || len(g.suite.fixers) > 0 {
		var err error
		if g.asStaged, err = g.box.entries(ctx); err != nil {
			return nil, err
		}
	}
	if len(g.options.Argv) > 0 {
		result, err := g.runCommand(ctx)
		return []pending.CheckResult{result}, err
	}
	for _, check := range g.suite.fixers {
		once := func() (pending.CheckResult, error) { return g.box.runCheck(ctx, check, g.suite.confinement) }
		result, err := g.runFixer(ctx, g.suite.confinement.of(check), once)
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	others, err := g.box.runTogether(ctx, g.suite.others, g.suite.confinement)
	return append(results, others...), err
}

func (g *gate) runCommand(ctx context.Context) (pending.CheckResult, error) {
	once := func() (pending.CheckResult, error) { return g.callCommand(ctx) }
	if g.options.Fix {
		return g.runFixer(ctx, session.Overrides{}, once)
	}
	result, err := once()
	if err != nil {
		return result, err
	}
	return result, g.keepStagedEdits(ctx)
}

func (g *gate) callCommand(ctx context.Context) (pending.CheckResult, error) {
	o := g.options
	began := time.Now()
	ran, err := g.box.run(ctx, session.Command{Argv: o.Argv, Stdout: o.Stdout, Stderr: o.Stderr})
	if err != nil || ctx.Err() != nil {
		return pending.CheckResult{}, errors.Join(err, ctx.Err())
	}
	return pending.CheckResult{
		Name:     text.Command(o.Argv...),
		OK:       ran.ExitCode == 0,
		ExitCode: ran.ExitCode,
		Output:   explainFailure(ran),
		Duration: time.Since(began),
	}, nil
}

// judge builds the verdict from the checks' results, and from the findings in the commit with its fixes.
func (g *gate) judge(ctx context.Context, results []pending.CheckResult) *Verdict {
	v := &Verdict{Outcome: pending.Outcome{Review: g.asFixed()}, Fixed: []string{}}
	for _, fix := range g.fixes {
		v.Fixed = append(v.Fixed, g.changes.Name(fix.Path))
	}
	v.Inspect(ctx, review.Rules{Blocking: []string{"secret"}, Commit: true})
	v.AddChecks(results)
	v.Allow(g.options.Allow...)
	return v
}

// refusal returns the error that stops the commit, or nil.
func (g *gate) refusal(v *Verdict) *fault.Error {
	refused := v.Refusal("")
	if refused == nil && len(v.Fixed) > 0 && g.options.forCI() {
		refused = fault.New(fault.Blocked, "fixers would change %s", text.Some(v.Fixed, 10))
	}
	switch {
	case refused == nil:
		return nil
	case g.options.forCI():
		return refused.Next("fix that and commit the result")
	}
	return refused.Next("fix that and stage it again; git commit --no-verify skips the gate")
}
