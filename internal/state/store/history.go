package store

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ws/ws/journal"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/rollback"
)

// Step is one step in a workspace's history.
type Step struct {
	Command Command
	Head    *Head         // the workspace just after the step
	Layer   overlay.Layer // the step's own changes; zero if there are none
	Changed int           // the number of files that it changed

	parent int64
}

// steps returns the steps of all workspaces from record number since on, by record number.
func (r *Reader) steps(since int64) (map[int64]Step, error) {
	all := map[int64]Step{}
	err := r.scan(since, func(entry journal.Record, e record) {
		all[entry.Seq] = Step{
			Command: e.Step.Command,
			Head:    e.Head,
			Layer:   e.Step.Layer,
			Changed: e.Changed,
			parent:  e.Step.Parent,
		}
	}, typeStep)
	return all, err
}

// Steps returns all the steps that lead to a head, first to last. It fails if the journal lacks any of them.
func (s *Store) Steps(ctx context.Context, h *Head) ([]Step, error) {
	steps, err := s.StepsAfter(ctx, h, 0, 0)
	if err == nil && len(steps) != h.LastStep() {
		err = fmt.Errorf("the journal has only %d of the workspace's %d steps", len(steps), h.Step)
	}
	return steps, err
}

// StepsAfter is like Steps, but returns only the steps whose record numbers are above tip and at least since. It reads
// no older records.
func (s *Store) StepsAfter(ctx context.Context, h *Head, tip, since int64) (steps []Step, _ error) {
	if h == nil {
		return nil, nil
	}
	err := s.Read(ctx, func(r *Reader) error {
		all, err := r.steps(max(tip+1, since, h.Since))
		for at := all[h.Tip]; at.Head != nil; at = all[at.parent] {
			steps = append(steps, at)
		}
		return err
	})
	slices.Reverse(steps)
	return steps, err
}

// AllSteps returns the steps of several workspaces, by name, from one pass over the journal.
func (s *Store) AllSteps(ctx context.Context, heads map[string]*Head) (map[string][]Step, error) {
	steps := map[string][]Step{}
	err := s.Read(ctx, func(r *Reader) error {
		since := int64(math.MaxInt64)
		for _, h := range heads {
			since = min(since, h.Since)
		}
		all, err := r.steps(since)
		for name, h := range heads {
			for at := all[h.Tip]; at.Head != nil; at = all[at.parent] {
				steps[name] = append(steps[name], at)
			}
			slices.Reverse(steps[name])
		}
		return err
	})
	return steps, err
}

// HasHad reports whether the workspace exists, or has existed as far as its folder and the remaining records show.
func (s *Store) HasHad(ctx context.Context, workspace string) (found bool, _ error) {
	err := s.Read(ctx, func(r *Reader) error {
		found = r.Head(workspace) != nil || r.log != nil && s.probe(s.Folder(workspace).dir).Exists()
		if found {
			return nil
		}
		return r.scan(0, func(_ journal.Record, e record) { found = found || e.Workspace == workspace },
			typeRun, typeStep, typeFork, typeRename, typePull, typeSet, typeUndo, rollback.TypeCommit)
	})
	return found, err
}

// Kind is a kind of operation that can be undone: "apply", "discard", "rewind", "revert" or "gate".
type Kind string

const (
	Apply Kind = typeApply // pending work was applied
	Gate  Kind = typeGate  // a gate's fixers edited real files
	// Revert has no type of record: it is a step with undo data.
	Revert Kind = "revert"
)

// Operation is something that the user did and can undo.
type Operation struct {
	Number      int64 // the number of its record
	Kind        Kind
	Time        time.Time
	Workspace   string
	Was, Became *Head // the workspace before and after; Was is nil for a gate's fixes

	undo undoData
}

// ChangedFiles reports whether the operation changed real files, and not only a workspace.
func (op Operation) ChangedFiles() bool { return op.undo.Tx != "" }

// UndoEntries returns the entries that put back the real files which an operation changed.
func (s *Store) UndoEntries(op Operation) ([]overlay.Entry, error) {
	return s.Layers.ReadManifest(s.undoDir(op.undo.Tx), op.undo.Manifest)
}

// Operations returns the operations that can still be undone, oldest first.
func (s *Store) Operations(ctx context.Context) (ops []Operation, _ error) {
	err := s.Read(ctx, func(r *Reader) (err error) {
		ops, err = r.operations()
		return err
	})
	return ops, err
}

func (r *Reader) operations() (ops []Operation, _ error) {
	if r.folded.UndoSince == 0 {
		return nil, nil
	}
	settled := map[int64]bool{}
	err := r.scan(r.folded.UndoSince, func(entry journal.Record, e record) {
		for _, number := range e.Settles {
			settled[number] = true
		}
		for i := range ops {
			if e.Type == typeRename && ops[i].Workspace == e.From {
				ops[i].Workspace = e.Workspace
			}
		}
		if e.Undo == nil {
			return
		}
		kind := Kind(e.Type)
		if e.Type == typeStep {
			kind = Revert
		}
		ops = append(ops, Operation{
			Number: entry.Seq, Kind: kind, Time: entry.Time,
			Workspace: e.Workspace, Was: e.Undo.Was, Became: e.Head, undo: *e.Undo,
		})
	}, rollback.TypeCommit, typeDiscard, typeRewind, typeStep, typeUndo, typeExpire, typeRename)
	return slices.DeleteFunc(ops, func(op Operation) bool { return settled[op.Number] }), err
}
