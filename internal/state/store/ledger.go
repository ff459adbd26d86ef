package store

import (
	"context"
	"encoding/json"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/journal"
	"github.com/ws/ws/rollback"
)

// Reader gives access to the state and the journal. It is valid only during the call of Read or Update that supplied
// it.
type Reader struct {
	State
	store *Store
	log   *journal.Log // nil if the project has no state
}

// Ledger is a Reader that holds the project lock exclusively, and so can record events.
type Ledger struct {
	Reader
	notices []string // messages to deliver once the lock is released
	hasWork bool     // an unsynced record holds changes of the user's
}

// JournalDir returns the directory of the journal's segments.
func (s *Store) JournalDir() string { return s.dir + "/journal" }

func (s *Store) openLedger() (*Ledger, error) {
	l := &Ledger{Reader: Reader{store: s}}
	return l, l.open(true)
}

// Read calls read while it shares the project lock with other readers. It creates no state.
func (s *Store) Read(ctx context.Context, read func(*Reader) error) error {
	if !s.Known() {
		return read(&Reader{store: s})
	}
	err := s.holding(ctx, projectLock(fsx.Shared), func() error {
		if !s.isPopulated() {
			return journal.ErrNeedsWriter
		}
		r := &Reader{store: s}
		if err := r.open(false); err != nil {
			return err
		}
		defer r.close()
		if r.interrupted() {
			return journal.ErrNeedsWriter
		}
		return read(r)
	})
	if err != journal.ErrNeedsWriter {
		return err
	}
	// The state must be repaired first, which needs the exclusive lock.
	return s.Update(ctx, func(l *Ledger) error { return read(&l.Reader) })
}

// Current returns the present state.
func (s *Store) Current(ctx context.Context) (state State, _ error) {
	err := s.Read(ctx, func(r *Reader) error {
		state = r.State
		return nil
	})
	return state, err
}

// Update calls change while it holds the project lock exclusively. It first ends any interrupted transaction.
func (s *Store) Update(ctx context.Context, change func(*Ledger) error) error {
	return s.update(ctx, projectLock(fsx.Exclusive), change)
}

// UpdatePatiently is like Update, but waits for the lock even if its holder is suspended. It is for recording something
// that has already happened.
func (s *Store) UpdatePatiently(ctx context.Context, change func(*Ledger) error) error {
	lock := projectLock(fsx.Exclusive)
	lock.patient = true
	return s.update(ctx, lock, change)
}

// Record records one event, in an Update of its own.
func (s *Store) Record(ctx context.Context, e Event) error {
	return s.Update(ctx, func(l *Ledger) error { return l.Record(e) })
}

func (s *Store) update(ctx context.Context, lock lockRequest, change func(*Ledger) error) error {
	var notices []string
	hasWork := false
	err := s.holding(ctx, lock, func() error {
		if err := s.repopulate(); err != nil {
			return err
		}
		l, err := s.openLedger()
		if err != nil {
			return err
		}
		defer l.close()
		err = l.run(change)
		notices = l.notices
		hasWork = l.hasWork
		return err
	})
	if hasWork {
		s.SyncSoon()
	}
	for _, notice := range notices {
		s.notify(notice)
	}
	return err
}

func (l *Ledger) run(change func(*Ledger) error) error {
	if err := l.recover(); err != nil {
		return err
	}
	if err := l.saveTornTail(); err != nil {
		return err
	}
	opened := l.log.End()
	err := change(l)
	// No summary is written during a transaction. Its records must stay in one segment, because its list of paths is
	// named after a record of that segment.
	if l.log.End() != opened && l.folded.Tx.ID == "" {
		// Only speed depends on this, and the next change tries again.
		_ = l.log.Summarize(func() (json.RawMessage, error) { return json.Marshal(&l.folded) }, l.store.key)
	}
	return err
}

// saveTornTail sets aside the files of any whole records that were cut off with a torn tail, and tells the user.
func (l *Ledger) saveTornTail() error {
	saved := l.log.TornCopy()
	if saved == "" {
		return nil
	}
	notice := "the machine went down before the latest steps were stored; what is left of them is in " +
		saved + ".files"
	l.notices = append(l.notices, notice)
	return l.setAside(saved, "cut at a torn write")
}

// next returns the number that the next record will have.
func (r *Reader) next() int64 { return r.log.End().Seq + 1 }

// Record appends an event without syncing it. A power cut may lose the event, along with the layers that it names.
func (l *Ledger) Record(e Event) error { return l.write(l.log.Append, e) }

// commit appends an event durably.
func (l *Ledger) commit(e Event) error { return l.write(l.log.Commit, e) }

func (l *Ledger) write(appendRecord func(kind string, data json.RawMessage) error, e Event) error {
	r := e.encode(l.next())
	if err := l.admit(r); err != nil {
		return err
	}
	if err := l.storePaths(&r); err != nil {
		return err
	}
	l.hasWork = l.hasWork || r.Step != nil && r.Step.Layer.ID != "" && !IsInternal(r.Workspace)
	kind := r.Type
	r.Type = "" // the journal stores the type itself
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	err = appendRecord(kind, data)
	if r.Closed && l.store.freeReserve(err) {
		return appendRecord(kind, data)
	}
	return err
}

// scan visits the events from record number since on. If any kinds are given, it reads only records of those types.
func (r *Reader) scan(since int64, visit func(journal.Record, record), kinds ...string) error {
	if r.log == nil {
		return nil
	}
	return r.log.Scan(since, func(entry journal.Record) error {
		event, found, err := decode(entry, &rollback.Pending{})
		if found {
			visit(entry, event)
		}
		return err
	}, kinds...)
}

// admit refuses a record that would create a workspace which already exists.
func (l *Ledger) admit(r record) error {
	if r.creates && l.folded.Heads[r.Workspace] != nil {
		return fault.New(fault.Conflict, "another command has just made a workspace %q", r.Workspace).Next("try again")
	}
	return nil
}
