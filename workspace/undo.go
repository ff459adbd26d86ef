//go:build linux

package workspace

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/journal"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"github.com/ws/ws/rollback"
)

// UndoOptions adjust an Undo.
type UndoOptions struct {
	Workspace string // only this one's latest operation; default any
	DryRun    bool
	Prefer    Prefer // mine keeps a later edit, workspace the version from before the apply
	// AllowInUse and AllowUnchecked override the only two findings that can stop an undo.
	AllowInUse, AllowUnchecked bool
}

// Undone is what an Undo took back. Its Workspace is where the changes are now.
type Undone struct {
	Outcome
	Operation string // apply, discard, rewind or gate; "" if there was nothing to undo
	Time      time.Time
}

// operation is something that can be undone.
type operation struct {
	event
	seq  int64
	time time.Time
}

// operations returns what can still be undone, oldest first.
func (l *ledger) operations() (ops []operation, err error) {
	if l.UndoSince == 0 {
		return nil, nil
	}
	settled := map[int64]bool{}
	err = l.scan(l.UndoSince, func(r journal.Record, e event) {
		for _, seq := range e.Settles {
			settled[seq] = true
		}
		if e.Undo != nil {
			ops = append(ops, operation{e, r.Seq, r.Time})
		}
	}, rollback.TypeCommit, typeDiscard, typeRewind, typeUndo, typeExpire)
	return slices.DeleteFunc(ops, func(op operation) bool { return settled[op.seq] }), err
}

// Undo takes back the project's latest apply, discard or rewind, or a gate's
// fixes. The changes return to their workspace, and edits made since are kept.
func (p *Project) Undo(ctx context.Context, o UndoOptions) (*Undone, error) {
	side, err := o.Prefer.side()
	if err != nil {
		return nil, err
	}
	done := &Undone{Outcome: Outcome{Review: review.New(p.reviewOptions())}}
	if p.known() {
		err = p.retrying(ctx, func(l *ledger) error {
			ops, err := l.operations()
			ops = slices.DeleteFunc(ops, func(op operation) bool { return o.Workspace != "" && op.Workspace != o.Workspace })
			if err != nil || len(ops) == 0 {
				return err
			}
			op := ops[len(ops)-1]
			if err := l.undo(ctx, op, side, o, done); err != nil || o.DryRun || op.Undo.Was == nil {
				return err
			}
			// Combined with later work, the workspace is in a state that no step has.
			if h := l.Heads[done.Workspace]; !slices.Equal(h.Stack, op.Undo.Was.Stack) {
				w := &Workspace{p, done.Workspace}
				_ = l.record(typeStep, w.stepEvent(l, h, h.Stack, step{command: ownCommand("undo")}, nil)) // the undo itself is done
			}
			return nil
		})
	}
	return done, err
}

func (l *ledger) undo(ctx context.Context, op operation, side diff.Side, o UndoOptions, done *Undone) error {
	p := l.project
	done.Operation, done.Time, done.Workspace = op.Op, op.time, op.Workspace
	e := event{Op: typeUndo, Settles: []int64{op.seq}, Detail: op.Op}
	if op.Undo.Was != nil {
		w := &Workspace{p, op.Workspace}
		if running, err := w.settle(l); err != nil {
			return err
		} else if running != nil {
			running.Close()
			return w.runningError(l.Heads[w.name])
		}
		e.Workspace, e.Head = l.restore(op)
		done.Workspace = e.Workspace
	}
	if op.Undo.Tx == "" {
		if o.DryRun {
			return nil
		}
		return l.record(typeUndo, e)
	}
	entries, err := p.store.ReadManifest(p.store.Dir+"/undo/"+op.Undo.Tx, op.Undo.Manifest)
	if err != nil {
		return fault.New(fault.Failed, "the undo data is damaged: %v", err).Next("the displaced files may still be in that directory")
	}
	for i := range entries {
		// A displaced file may have another name, through which it was written since.
		if v := &entries[i].After; v.Mode.IsRegular() && v.Source.File() != "" {
			if st := fsx.Probe(v.Source.File()); st.IsRegular() && (st.Size != v.Size || st.Mtime != v.Mtime) {
				if now, err := overlay.Describe(v.Source, st); err == nil && !now.SameContent(*v) {
					now.Mode, entries[i].Before = v.Mode, overlay.Version{Unknown: true}
					*v = now
				}
			}
		}
	}
	options := p.reviewOptions()
	options.Undo = true
	options.Prefer = func(path string) diff.Side {
		if op.Op == opGate && gitstate.IsIndex(path) {
			return diff.Mine // if the commit was then abandoned, git has dropped the fixed index itself
		}
		return side
	}
	r, err := review.PlanContext(ctx, entries, options)
	if err != nil {
		return err
	}
	done.Review = r
	done.Classify(ctx)
	done.Inspect(ctx, review.Rules{Own: true})
	if o.AllowInUse {
		done.allow([]string{review.InUse})
	}
	if o.AllowUnchecked {
		done.allow([]string{review.Unchecked})
	}
	if n := len(done.Conflicts()); n > 0 {
		hint := "ws undo --prefer mine keeps your edits"
		if !slices.ContainsFunc(done.Conflicts(), onlyMine) {
			hint += "; --prefer workspace goes back to before the " + op.Op
		}
		return fault.New(fault.Conflict, "nothing was undone: %s with your later edits", text.Count(n, "conflict")).Next("%s", hint)
	}
	if refused := done.refusal("ws undo"); refused != nil {
		return refused
	}
	if o.DryRun {
		return nil
	}
	if side == diff.Theirs || o.AllowInUse {
		e.Detail += overriding
	}
	plan, _ := done.Transaction(p.newTransaction())
	// What this displaces may hold later edits, so it is kept as long as undo data is.
	e.Hash = plan.Dir[len(p.store.Dir+"/undo/"):]
	if err := l.transact(ctx, plan, nil, done.describe(e)); err != nil {
		return err
	}
	l.refreshIndexes(ctx, &done.Outcome)
	if side == diff.Theirs {
		p.notify("the files that this replaced are kept for a while, under numbers, in " + plan.Dir)
	}
	return nil
}

// overriding ends the detail of an undo that may have displaced the only copy of an edit.
const overriding = ", over any later edits"

// restore returns the workspace as it was before op, with any work done in it since.
func (l *ledger) restore(op operation) (name string, _ *head) {
	store, was, now := l.project.store, op.Undo.Was, l.Heads[op.Workspace]
	if len(now.stack()) == 0 || slices.Equal(now.Stack, op.Head.stack()) {
		return op.Workspace, was.with(was.Stack)
	}
	// Later steps can go on top only where they started from what these changes end in.
	if shared := op.Head.stack(); len(now.Stack) > len(shared) && slices.Equal(now.Stack[:len(shared)], shared) {
		later, err := store.Fold(now.Stack[len(shared):])
		earlier, err2 := store.Fold(was.Stack)
		if err == nil && err2 == nil && overlay.Stacks(earlier, later) {
			both := now.with(slices.Concat(was.Stack, now.Stack[len(shared):]))
			both.Cow = slices.Compact(slices.Sorted(slices.Values(slices.Concat(was.Cow, now.Cow))))
			return op.Workspace, both
		}
	}
	for n := 1; name == "" || l.Heads[name] != nil; n++ {
		name = fmt.Sprintf("%.50s-undone-%d", op.Workspace, n)
	}
	return name, was.with(was.Stack)
}
