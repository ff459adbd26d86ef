//go:build linux

package workspace

import (
	"bytes"
	"context"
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

// runFixer runs a fixer, and brings fixes up to date. They are staged in the
// sandbox, so that git shows them to whatever runs next. Many tools fail
// whenever they have fixed something, so one that did both gets a second try.
func (g *gate) runFixer(ctx context.Context, box Sandbox, fixes *[]overlay.Entry, run func() (CheckResult, error)) (result CheckResult, err error) {
	began := time.Now()
	for range 2 {
		if result, err = run(); err != nil || result.Skipped {
			return result, err
		}
		earlier := *fixes
		if *fixes, _, err = g.edits(ctx); err != nil {
			return result, err
		}
		var names []string
		for _, fix := range *fixes {
			if old := overlay.Find(earlier, fix.Path); old == nil || !old.After.SameContent(fix.After) {
				names = append(names, fix.Path[len(g.project.root)+1:])
			}
		}
		if len(names) > 0 && (!result.OK || g.more()) {
			// If git fails here, the fixes only look unstaged.
			_, err = g.box.Run(ctx, Command{Argv: []string{"git", "update-index", "-z", "--stdin"}, Dir: g.project.root, Stdin: bytes.NewReader(gitstate.Joined(names)), Sandbox: box})
		}
		if err != nil || result.OK || len(names) == 0 {
			break
		}
	}
	result.Duration = time.Since(began)
	return result, err
}

// more reports whether anything but a single check or command is to run.
func (g *gate) more() bool { return len(g.Argv) == 0 && len(g.box.config.Checks("commit")) > 1 }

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
		r, err := review.PlanContext(ctx, fixes, p.reviewOptions())
		if err != nil {
			return err
		}
		if conflicts := r.Conflicts(); len(conflicts) > 0 {
			return fault.New(fault.Conflict, "the fix to %s collides with your unstaged edits; nothing was changed", text.Path(r.Name(conflicts[0].Path))).
				Next("stage those edits too, or run the fixer on the file yourself")
		}
		fixing := Outcome{Review: r}
		fixing.Inspect(ctx, review.Rules{Own: true})
		fixing.allow(g.Allow)
		if refused := fixing.refusal("ws gate"); refused != nil {
			return fault.New(fault.Blocked, "%s; nothing was changed", fixing.Findings[0]).Next("%s", refused.Hint)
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
		e.summarize(p.root, pathsOf(fixes))
		if err := l.transact(ctx, plan, overlay.Compose(undo, []overlay.Entry{entry}), e); err != nil {
			return err
		}
		l.refreshIndex(ctx, c.Repo, paths[len(paths)-1]) // the one that git keeps
		return nil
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
