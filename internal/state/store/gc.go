package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
)

// Retention says how much a collection keeps, besides pending work. A negative value means no limit.
type Retention struct {
	Age      time.Duration // of undo data, and of the caches of closed workspaces
	Size     int64         // of undo data
	AuditAge time.Duration // of journal records
}

const noLimit = -1

// Collected says what a collection removed.
type Collected struct {
	Expired int   // operations that can no longer be undone
	Freed   int64 // in bytes
}

// Collect drops the undo data and records that are past their retention, and deletes whatever nothing refers to.
func (s *Store) Collect(ctx context.Context, keep Retention) (done Collected, _ error) {
	isObsolete := false
	freed, err := s.clean(ctx, func(l *Ledger, ops []Operation) error {
		kept, err := l.expire(ops, keep)
		if err != nil {
			return err
		}
		done.Expired = len(ops) - len(kept)
		oldest, err := l.sweep(kept, keep.Age)
		if err != nil || keep.AuditAge <= 0 {
			return err
		}
		isObsolete = s.Removed() && time.Since(l.latest) > keep.AuditAge && l.holdsNothing()
		return errors.Join(l.log.Expire(time.Now().Add(-keep.AuditAge), oldest), l.expirePathLists())
	})
	if err == nil && isObsolete {
		return s.Forget(ctx)
	}
	done.Freed = freed
	return done, err
}

// Sweep is like Collect, but lets no operation or record expire.
func (s *Store) Sweep(ctx context.Context, keep Retention) error {
	_, err := s.clean(ctx, func(l *Ledger, ops []Operation) error {
		_, err := l.sweep(ops, keep.Age)
		return err
	})
	return err
}

// clean calls fill, under the locks, to move things to the trash. It then empties the trash without any lock.
func (s *Store) clean(ctx context.Context, fill func(*Ledger, []Operation) error) (freed int64, _ error) {
	if !s.Known() {
		return 0, nil
	}
	err := s.holding(ctx, layersLock(fsx.Exclusive), func() error {
		return s.Update(ctx, func(l *Ledger) error {
			if err := l.dropAbandonedChecks(); err != nil {
				return err
			}
			ops, err := l.operations()
			if err != nil {
				return err
			}
			return fill(l, ops)
		})
	})
	trash, _ := s.list(s.dir + "/trash")
	for _, item := range trash {
		path := s.dir + "/trash/" + item.Name
		freed += fsx.Reclaimable(path)
		err = errors.Join(err, fsx.RemoveAll(s.fs, path))
	}
	if s.probe(s.dir+"/reserve").Size < reserve {
		_ = fsx.WriteFile(s.fs, s.dir+"/reserve", make([]byte, reserve), false) // or the next collection does
	}
	return freed, err
}

// Forget deletes all the state of a project whose directory has been removed.
func (s *Store) Forget(ctx context.Context) (done Collected, _ error) {
	if !s.Removed() {
		return done, fault.New(fault.Usage, "%s is still there", text.Path(s.Project)).
			Next("drop its workspaces with: ws discard --purge")
	}
	if !s.Known() {
		return done, nil
	}
	err := s.holding(ctx, projectLock(fsx.Exclusive), func() error {
		workspaces, err := s.list(s.dir + "/live")
		if err != nil {
			return err
		}
		for _, w := range workspaces {
			if s.Folder(w.Name).InUse() {
				return fault.New(fault.Running, "a task is still running in %s", text.Path(s.Project)).
					Next("ws ps --all shows it")
			}
		}
		done.Freed = fsx.Reclaimable(s.dir)
		// The journal goes first, so that what an interruption leaves is only garbage.
		return errors.Join(fsx.RemoveAll(s.fs, s.JournalDir()), fsx.RemoveAll(s.fs, s.dir))
	})
	return done, err
}

// holdsNothing reports whether the project has neither workspaces nor files kept for the user.
func (l *Ledger) holdsNothing() bool {
	for _, kind := range []string{"undo", "layers"} {
		items, err := l.store.list(l.store.dir + "/" + kind)
		if err != nil || len(items) > 0 {
			return false
		}
	}
	return len(l.folded.Heads) == 0
}

// dropAbandonedChecks closes the internal workspaces whose ws process is gone.
func (l *Ledger) dropAbandonedChecks() error {
	for _, name := range l.allNames() {
		folder := l.store.Folder(name)
		if !IsInternal(name) || fsx.Held(l.store.dir+"/"+name) || folder.InUse() {
			continue
		}
		if err := errors.Join(folder.Trash(), l.Record(Set{Workspace: name})); err != nil {
			return err
		}
	}
	return nil
}

// expire drops the undo data of the operations that are past the retention, and returns the other operations.
func (l *Ledger) expire(ops []Operation, keep Retention) ([]Operation, error) {
	firstKept := l.firstKept(ops, keep, func(_ string, recorded int64) int64 { return recorded })
	if firstKept > 0 && keep.Size > 0 {
		// The recorded sizes count the holes of sparse files. Measuring takes a walk, so it is left until it matters.
		firstKept = l.firstKept(ops, keep, func(dir string, _ int64) int64 { return fsx.Usage(dir) })
	}
	kept := ops[firstKept:]
	e := expired{count: firstKept}
	if len(kept) > 0 {
		e.oldestKept = kept[0].Number
	}
	if e.oldestKept == l.folded.UndoSince {
		return ops, nil
	}
	return kept, l.commit(e)
}

// minUndoAge is the age below which undo data is never dropped because of its size. It may hold the only copy of a file
// that was just deleted.
const minUndoAge = 24 * time.Hour

// firstKept returns how many of the oldest operations are past the retention. sizeOf measures a directory of the state.
func (l *Ledger) firstKept(ops []Operation, keep Retention, sizeOf func(dir string, recorded int64) int64) int {
	s := l.store
	counted := map[string]bool{}
	for _, h := range l.folded.Heads {
		for _, layer := range h.Stack {
			counted[layer.ID] = true // pending work, which no expiry would free
		}
	}
	size := int64(0)
	for i, op := range slices.Backward(ops) {
		if op.ChangedFiles() {
			size += sizeOf(s.undoDir(op.undo.Tx), op.undo.Bytes)
		}
		for _, layer := range op.Was.Layers() {
			if !counted[layer.ID] {
				counted[layer.ID] = true
				size += sizeOf(s.Layers.Path(layer.ID), layer.Bytes)
			}
		}
		age := time.Since(op.Time)
		overdue := keep.Age > 0 && age > keep.Age || keep.Size > 0 && size > keep.Size && age > minUndoAge
		// The latest operation stays, unless the project is gone: no newer operation would ever replace it there.
		if overdue && (i < len(ops)-1 || s.Removed()) {
			return i + 1
		}
	}
	return 0
}

// WhileNoneRuns calls do if no workspace has a run, and otherwise does nothing. No run can start on a snapshot until do
// returns.
func (s *Store) WhileNoneRuns(ctx context.Context, do func() error) error {
	return s.holding(ctx, layersLock(fsx.Exclusive), func() error {
		state, err := s.Current(ctx)
		hasRun := func(name string) bool { return state.folded.Heads[name].HasRun() }
		if err != nil || slices.ContainsFunc(state.allNames(), hasRun) {
			return err
		}
		return do()
	})
}
