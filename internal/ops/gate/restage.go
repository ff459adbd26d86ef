package gate

import (
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"github.com/ws/ws/rollback"
)

// applyFixes puts the fixes into the index and the working files.
func (g *gate) applyFixes(ctx context.Context) error {
	if len(g.fixes) == 0 {
		return nil
	}
	objects := map[string]string{} // by name in the index
	for _, fix := range g.fixes {
		name := g.name(fix.Path)
		object, err := g.commit.Store(ctx, name, fix.After)
		if err != nil {
			return err
		}
		objects[name] = object
	}
	if g.commit.IsEmptyWith(ctx, objects) {
		return fault.New(fault.Blocked, "the fixers would take back all that is staged, leaving nothing to commit; "+
			"nothing was changed").
			Next("stage something else too, or drop those edits with git restore")
	}
	s := g.project.Store
	return s.KeepLayers(ctx, func() error {
		return s.LockRealFiles(ctx, func() error { return g.transact(ctx, objects) })
	})
}

// workingFixes returns the fixes to merge into the working files. A working file may differ from a fresh checkout only
// by what a git filter or ident does; its fix is then moved onto the working file. A merge would otherwise mistake
// those lines for edits, which the user could never stage.
func (g *gate) workingFixes() []overlay.Entry {
	fixes := slices.Clone(g.fixes)
	for i, fix := range fixes {
		name := g.name(fix.Path)
		if !g.commit.IsRewritten(name) || g.commit.IsEdited(name) {
			continue
		}
		working, _, _ := overlay.Real(fix.Path, overlay.Version{}) // the merge reports any error
		base, baseIsText, _ := fix.Before.Text()
		fixed, fixedIsText, _ := fix.After.Text()
		onto, ontoIsText, _ := working.Text()
		lines, overlaps := diff.Transplant(base, fixed, onto)
		if working.Mode.IsRegular() && baseIsText && fixedIsText && ontoIsText && overlaps == 0 {
			fixes[i].Before = overlay.WithData(working.Mode, onto)
			fixes[i].After = overlay.WithData(working.Mode, lines)
		}
	}
	return fixes
}

// planFixes merges the fixes with the working files.
func (g *gate) planFixes(ctx context.Context) (*plan.Plan, error) {
	r, err := review.Make(ctx, g.workingFixes(), pending.ReviewOptions(g.project, nil))
	if err != nil {
		return nil, err
	}
	if conflicts := r.Conflicts(); len(conflicts) > 0 {
		return nil, fault.New(fault.Conflict, "the fix to %s collides with your unstaged edits; nothing was changed",
			text.Path(r.Name(conflicts[0].Path))).Next("stage those edits too, or run the fixer on the file yourself")
	}
	fixing := pending.Outcome{Review: r}
	fixing.Inspect(ctx, review.Rules{Own: true})
	fixing.Allow(g.options.Allow...)
	if refused := fixing.Refusal("ws gate"); refused != nil {
		return nil, fault.New(fault.Blocked, "%s; nothing was changed", fixing.Findings[0]).Next("%s", refused.Hint)
	}
	return r.Plan, nil
}

func (g *gate) transact(ctx context.Context, objects map[string]string) error {
	p, c := g.project, g.commit
	merged, err := g.planFixes(ctx)
	if err != nil {
		return err
	}
	tx, undo := merged.Transaction(p.Store.NewTransaction())
	own := c.Dir + "/index"
	indexes := []string{c.IndexPath}
	// git commit PATH commits one temporary index, and then keeps another.
	if strings.HasPrefix(fsx.Base(c.IndexPath), "next-index-") {
		indexes = append(indexes, own+".lock")
	} else if c.IndexPath == own {
		tx.Locks = append(tx.Locks, own+".lock")
	}
	kept := indexes[len(indexes)-1]
	for _, path := range indexes {
		op, back, err := g.restage(path, objects)
		if err != nil {
			return err
		}
		tx.Ops = append(tx.Ops, op) // last, since undo refers to the other operations by position
		if path == kept {
			undo = overlay.Compose(undo, []overlay.Entry{back})
		}
	}
	var e store.Fixed
	for _, fix := range g.fixes {
		e.Paths = append(e.Paths, fix.Path)
	}
	if err := pending.Transact(ctx, p, tx, undo, e); err != nil {
		return err
	}
	pending.RefreshIndex(ctx, p, c.Repo, kept)
	return nil
}

// restage returns the operation that puts the fixed objects into the index file at path, and the entry that undoes it.
func (g *gate) restage(path string, objects map[string]string) (op rollback.Op, undo overlay.Entry, _ error) {
	st := fsx.Probe(path)
	data, err := fsx.ReadFile(fsx.Disk, path)
	if err != nil {
		return op, undo, err
	}
	current, err := g.commit.ParseIndex(data)
	if err != nil {
		return op, undo, err
	}
	for _, name := range index.Differences(g.commit.Index, current) {
		if objects[name] != "" {
			return op, undo, fault.New(fault.Conflict, "%s was staged again while the gate ran", text.Path(name)).
				Next("commit again")
		}
	}
	own := g.commit.Dir + "/index"
	fixed := overlay.WithData(st.Mode, current.Restaged(objects, st.Mtime))
	content := rollback.Content{Mode: fixed.Mode, Size: fixed.Size, Hash: fixed.Hash, Source: fixed.Source}
	op = rollback.Op{Path: path, Old: st, New: content, Transient: path != own}
	undo = overlay.Entry{Path: own, Before: fixed, After: overlay.WithData(st.Mode, data)}
	return op, undo, nil
}
