//go:build unix

package store

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/rollback"
)

// NewTransaction returns a fresh path to use as the Dir of a rollback.Plan.
func (s *Store) NewTransaction() string { return s.undoDir(overlay.NewID()) }

func (s *Store) undoDir(id string) string { return s.dir + "/undo/" + id }

// Transact changes real files and records e, in one instant that survives a power cut. If e can be undone, undo holds
// the entries that put the files back. The caller must be inside KeepLayers and LockRealFiles.
func (s *Store) Transact(ctx context.Context, plan rollback.Plan, undo []overlay.Entry, e Event) error {
	key, err := s.key()
	if err != nil {
		return err
	}
	t := &transaction{store: s, plan: plan, event: e, key: key}
	if err := t.writeUndo(undo); err != nil {
		_ = fsx.RemoveAll(s.fs, plan.Dir) // the collector gets it otherwise
		return err
	}
	return t.run(ctx)
}

// Touch is like Transact, for a change that is not recorded as an event, and whose displaced files nobody needs.
func (s *Store) Touch(ctx context.Context, plan rollback.Plan) error {
	t := &transaction{store: s, plan: plan}
	return t.run(ctx)
}

// transaction holds the state of one call of Transact or Touch.
type transaction struct {
	store *Store
	plan  rollback.Plan
	event Event // nil for Touch
	key   ed25519.PrivateKey

	undo     undoData
	note     record
	files    *rollback.Transaction
	staging  *fsx.Lock
	finished bool
}

// stagingLock is held by a process that has a transaction open. It tells other processes, while the project lock is
// released for staging, that the transaction was not interrupted.
const stagingLock = "staging-lock"

// run carries out the transaction. It stages without the project lock, since staging copies every file.
func (t *transaction) run(ctx context.Context) error {
	err := t.store.Update(ctx, t.begin)
	if t.staging != nil {
		defer t.staging.Release()
	}
	if err != nil {
		return err
	}
	failure := t.files.Stage(ctx)
	// If we can't get the lock back, the next command drops what was staged.
	err = t.store.Update(ctx, func(l *Ledger) error { return t.finish(ctx, l, failure) })
	if err != nil && !t.finished {
		return cmp.Or(failure, err)
	}
	return err
}

// writeUndo stores the entries that take the transaction back, if its event can be undone.
func (t *transaction) writeUndo(entries []overlay.Entry) (err error) {
	s, dir := t.store, t.plan.Dir
	if err := errors.Join(s.syncStateDir(), fsx.MkdirAll(s.fs, dir)); err != nil {
		return err
	}
	if t.event.encode(0).Undo == nil {
		return nil
	}
	for i := range entries {
		t.undo.Bytes += entries[i].After.Size
	}
	t.undo.Tx = fsx.Base(dir)
	t.undo.Manifest, err = s.Layers.WriteManifest(dir, entries, s.Layers.KeepBinary)
	t.plan.Durable = append(t.plan.Durable, dir+"/manifest", dir+"/bases")
	return err
}

func (t *transaction) begin(l *Ledger) (err error) {
	if l.folded.Tx.ID != "" {
		return errors.New("another change to the project is under way")
	}
	if t.event != nil {
		if err := t.writeNote(l); err != nil {
			return err
		}
	}
	t.staging, err = t.store.lock(context.Background(), exclusiveLock(stagingLock, "a staged change"))
	if err != nil {
		return err
	}
	t.files, err = rollback.Begin(t.store.fs, l.log, t.plan)
	return err
}

// writeNote encodes the event as the plan's Note, which the commit record will hold.
func (t *transaction) writeNote(l *Ledger) (err error) {
	s := t.store
	r := t.event.encode(l.next())
	if r.Type == typeUndo {
		r.Hash = fsx.Base(t.plan.Dir) // displaced files may hold later edits, so they are kept for a while
	}
	if r.Undo != nil {
		t.undo.Was = r.Undo.Was
		r.Undo = &t.undo
	}
	if err := l.storePaths(&r); err != nil {
		return err
	}
	if r.PathList != "" {
		t.plan.Durable = append(t.plan.Durable, s.pathLists()+"/"+r.PathList, s.pathLists(), s.dir)
	}
	t.note = r
	t.plan.Note, err = json.Marshal(r)
	return err
}

// finish commits the transaction, or takes it back if staging has failed.
func (t *transaction) finish(ctx context.Context, l *Ledger, failure error) error {
	if l.folded.Tx.ID != fsx.Base(t.plan.Dir) {
		return fault.New(fault.Failed, "another ws command took the change back while it was being staged").
			Next("try again")
	}
	t.finished = true
	if err := cmp.Or(failure, l.admit(t.note)); err != nil {
		return t.files.Abort(l.log, err)
	}
	if err := t.files.Commit(ctx, l.log); err != nil {
		return err
	}
	if t.event == nil {
		if l.folded.Tx.ID == "" {
			_ = t.store.trash(t.plan.Dir) // the collector gets it otherwise
		}
		return nil
	}
	if err := l.log.Sign(t.key); err != nil {
		l.notices = append(l.notices, "the change is made, but the journal could not be signed: "+err.Error())
	}
	return nil
}

// syncStateDir makes the directories that lead to the journal durable, once, before any real file depends on the
// journal.
func (s *Store) syncStateDir() error {
	marker := s.dir + "/anchored"
	if s.probe(marker).Exists() {
		return nil
	}
	if err := fsx.Sync(s.fs, s.dir+"/project"); err != nil {
		return err
	}
	for dir := s.dir; dir != "/" && unix.Access(dir, unix.W_OK) == nil; dir = fsx.Parent(dir) {
		if err := fsx.Sync(s.fs, dir); err != nil {
			return err
		}
	}
	return fsx.WriteFile(s.fs, marker, nil, false)
}

// interrupted reports whether a transaction is open that nobody is working on.
func (r *Reader) interrupted() bool {
	open := r.folded.Tx
	if open.ID == "" {
		return false
	}
	// From its intent on, a transaction holds the project lock. We have that lock, so its process is gone.
	return open.Intent != nil || !fsx.Held(r.store.dir+"/"+stagingLock)
}

// recover ends the transaction that a killed process left open, if there is one.
func (l *Ledger) recover() error {
	if !l.interrupted() {
		return nil
	}
	open := l.folded.Tx
	left, err := rollback.Recover(l.store.fs, l.log, l.store.dir+"/undo", open)
	if l.store.freeReserve(err) {
		return l.recover()
	}
	if err != nil {
		return fmt.Errorf("recovering from an interrupted apply: %w", err)
	}
	if open.Intent != nil && !open.Committed {
		l.notices = append(l.notices, "an interrupted apply or undo was taken back")
	}
	for _, path := range left.Edited {
		const notice = "%s was edited since, and is left as it is; what was there before is under %s"
		l.notices = append(l.notices, fmt.Sprintf(notice, text.Path(path), left.Saved))
	}
	return nil
}
