package gate

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/overlay"
)

// runFixer runs a fixer by calling once, and updates g.fixes. Many tools fail whenever they have fixed something, so a
// fixer that both fails and edits a file gets a second try.
func (g *gate) runFixer(
	ctx context.Context, box session.Overrides, once func() (pending.CheckResult, error),
) (result pending.CheckResult, err error) {
	began := time.Now()
	for range 2 {
		result, err = once()
		if err != nil || result.Skipped {
			return result, err
		}
		fixed, err := g.updateFixes(ctx)
		if err != nil {
			return result, err
		}
		if err := g.dropOtherEdits(ctx); err != nil {
			return result, err
		}
		tryAgain := !result.OK && len(fixed) > 0
		othersFollow := len(g.options.Argv) == 0 && g.suite.size() > 1
		if len(fixed) > 0 && (tryAgain || othersFollow) {
			if err := g.stageInSandbox(ctx, box, fixed); err != nil {
				return result, err
			}
		}
		if !tryAgain {
			break
		}
	}
	result.Duration = time.Since(began)
	return result, nil
}

// dropOtherEdits takes back, in the sandbox, whatever a fixer has changed besides its fixes to staged files. The commit
// will not have those edits, so no check may pass because of them.
func (g *gate) dropOtherEdits(ctx context.Context) error {
	dropped, err := g.box.takeBack(ctx, g.asStaged, g.fixes)
	var names []string
	for _, path := range dropped {
		if overlay.Find(g.commit.Changes, path) == nil {
			names = append(names, text.Path(g.changes.Name(path)))
		}
	}
	if len(names) > 0 {
		g.project.Notify("a fixer's changes to files with nothing staged are dropped: " + text.Some(names, 5))
	}
	return err
}

// updateFixes reads the fixes from the sandbox again, and returns the files whose fix is new or different.
func (g *gate) updateFixes(ctx context.Context) (changed []string, _ error) {
	entries, err := g.box.entries(ctx)
	if err != nil {
		return nil, err
	}
	earlier := g.fixes
	edits, err := g.editsIn(entries)
	if err == nil {
		err = g.takeAsFixes(ctx, edits)
	}
	g.box.changes = g.asChecked() // a scanner's line numbers are those of the fixed files
	for _, fix := range g.fixes {
		old := overlay.Find(earlier, fix.Path)
		if old == nil || !old.After.SameContent(fix.After) {
			changed = append(changed, fix.Path[len(g.project.Root)+1:])
		}
	}
	return changed, err
}

// takeAsFixes makes g.fixes of the edits that change the committed blob. An edit to line endings, for example, may not.
func (g *gate) takeAsFixes(ctx context.Context, edits []overlay.Entry) error {
	g.fixes = nil
	g.fixedBlobs = nil
	for _, edit := range edits {
		staged := overlay.Find(g.commit.Changes, edit.Path).After
		fixed, err := g.commit.Fixed(ctx, g.name(edit.Path), edit.After)
		if err != nil {
			return err
		}
		fixed.Mode = staged.Mode
		if !fixed.SameContent(staged) {
			g.fixes = append(g.fixes, edit)
			g.fixedBlobs = append(g.fixedBlobs, overlay.Entry{Path: edit.Path, Before: staged, After: fixed})
		}
	}
	return nil
}

// stageInSandbox stages the fixed files in the sandbox's index, for the commands that run next. If git fails, the fixes
// merely look unstaged to those commands.
func (g *gate) stageInSandbox(ctx context.Context, box session.Overrides, names []string) error {
	_, err := g.box.run(ctx, session.Command{
		Argv:    []string{"git", "update-index", "-z", "--stdin"},
		Dir:     g.project.Root,
		Stdin:   bytes.NewReader(gitcmd.Joined(names)),
		Sandbox: box,
	})
	return err
}

// editsIn returns the edits that commands in the sandbox have made to the content of staged files.
func (g *gate) editsIn(entries []overlay.Entry) (edits []overlay.Entry, _ error) {
	for _, change := range g.commit.Changes {
		staged := g.commit.Shown(change)
		e := overlay.Find(entries, change.Path)
		if e == nil || !staged.Mode.IsRegular() || !e.After.Mode.IsRegular() || e.After.SameContent(staged) {
			continue
		}
		edit := overlay.Entry{Path: e.Path, Before: staged, After: e.After}
		edit.After.Mode = staged.Mode
		if overlay.Find(g.commit.View, e.Path) == nil {
			// The fixer read the working file. Had the user just saved it, unstaged lines would be committed.
			if !e.Before.SameContent(staged) {
				return nil, fault.New(fault.Conflict, "%s was saved while a fixer had it; nothing was changed",
					text.Path(g.name(e.Path))).Next("commit again")
			}
			edit.Before = e.Before
			edit.After.Mode = e.Before.Mode
		}
		edits = append(edits, edit)
	}
	return edits, nil
}

// keepStagedEdits takes as fixes the edits that the user's command has both made and staged.
func (g *gate) keepStagedEdits(ctx context.Context) error {
	entries, err := g.box.entries(ctx)
	if err != nil {
		return err
	}
	edits, err := g.editsIn(entries)
	if err != nil || len(edits) == 0 {
		return err
	}
	restaged := g.restagedIn(entries)
	var kept []overlay.Entry
	for _, edit := range edits {
		if slices.Contains(restaged, g.name(edit.Path)) {
			kept = append(kept, edit)
		}
	}
	if dropped := len(edits) - len(kept); dropped > 0 {
		g.project.Notify("the command edited " + text.Count(dropped, "staged file") +
			" without staging the result, which is dropped; ws gate --fix keeps such edits")
	}
	return g.takeAsFixes(ctx, kept)
}

// restagedIn returns the names of the files that were staged again in the sandbox. It returns none if the sandbox's
// index can't be read.
func (g *gate) restagedIn(entries []overlay.Entry) []string {
	e := overlay.Find(entries, g.commit.Dir+"/index")
	if e == nil {
		return nil
	}
	data, err := e.After.Read()
	if err != nil {
		return nil
	}
	restaged, err := g.commit.ParseIndex(data)
	if err != nil {
		return nil
	}
	return index.Differences(g.commit.Index, restaged)
}
