package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/journal"
	"github.com/ws/ws/rollback"
)

// AuditEntry describes one journal record in words, for ws audit log.
type AuditEntry struct {
	Seq       int64 // the record's number
	Time      time.Time
	Type      string
	Workspace string
	Argv      []string // the command that the record is about, if any
	Summary   string
	Paths     []string // quoted as git would, if they are not plain text
}

// AuditLog returns the project's audit trail, oldest first. Records of the events Set and Told are left out.
func (s *Store) AuditLog(ctx context.Context) (entries []AuditEntry, _ error) {
	err := s.Read(ctx, func(r *Reader) error {
		return r.scan(0, func(entry journal.Record, e record) {
			if e.Type != typeSet && e.Type != typeTold {
				entries = append(entries, s.auditEntry(entry, e))
			}
		})
	})
	return entries, err
}

func (s *Store) auditEntry(entry journal.Record, r record) AuditEntry {
	found := AuditEntry{Seq: entry.Seq, Time: entry.Time, Type: r.Type, Workspace: r.Workspace}
	if c := r.command(); c != nil {
		found.Argv = c.Args()
	}
	parts := r.describe()
	if r.Detail != "" {
		parts = append(parts, text.Line(r.Detail))
	}
	paths, err := s.loadPaths(r)
	for _, path := range paths {
		found.Paths = append(found.Paths, text.Path(path))
	}
	if len(paths) > 0 {
		names := strings.Join(found.Paths, ", ")
		if r.Changed > len(paths) {
			names += ", …"
		}
		parts = append(parts, text.Count(r.Changed, "path")+": "+names)
	}
	if err != nil {
		parts = append(parts, "the rest are lost: "+text.Line(err.Error()))
	}
	found.Summary = strings.Join(parts, "; ")
	return found
}

// command returns the command that a record is about, or nil.
func (r record) command() *Command {
	switch {
	case r.Type == typeRun:
		return &r.Head.Run.Command
	case r.Step != nil:
		return &r.Step.Command
	}
	return r.Command
}

// describe returns the parts of a record's summary that depend on its type.
func (r record) describe() []string {
	c := r.command()
	switch r.Type {
	case typeRun, typeJoin:
		return []string{fmt.Sprintf("uid %d, profile %s: %s", c.UID, c.Profile, text.Command(c.Args()...))}
	case typeStep:
		if c.Label != "" && c.IsOwn("checkpoint") {
			return []string{fmt.Sprint("step ", r.Head.Step), "checkpoint: " + text.Line(string(c.Label))}
		}
		return []string{fmt.Sprint("step ", r.Head.Step), describeExit(c)}
	case typeExit:
		return []string{describeExit(c)}
	case typeNet, typeApprove:
		parts := []string{string(r.Net.Verdict) + " " + r.Net.Host}
		if !r.Net.Until.IsZero() {
			parts = append(parts, "until "+r.Net.Until.Format(time.RFC3339))
		}
		return parts
	case typeComment:
		return []string{r.Comment.describe()}
	case typeRewind:
		return []string{fmt.Sprint("to step ", r.Head.Step)}
	case typeTrust:
		if r.Hash == "" {
			return []string{"revoked"}
		}
		return []string{".ws.toml with SHA-256 " + r.Hash}
	case typeExpire:
		return []string{"undo data of " + text.Count(r.Changed, "operation")}
	}
	return nil
}

func describeExit(c *Command) string {
	return strings.TrimSpace(fmt.Sprintf("exit %d %s", c.ExitCode, c.Stopped))
}

// AuditHead makes the journal durable, and returns its end. The user can keep the result, and give it to AuditVerify
// later.
func (s *Store) AuditHead(ctx context.Context) (end journal.End, _ error) {
	err := s.Read(ctx, func(r *Reader) error {
		if r.log == nil {
			return nil
		}
		end = r.log.End()
		return r.log.Sync() // a power cut must not look like tampering
	})
	return end, err
}

// AuditVerify checks the whole journal, and the lists of paths that its transactions name. Unless known is zero, the
// journal must also hold that record.
func (s *Store) AuditVerify(ctx context.Context, known journal.End) (report journal.Report, _ error) {
	if !s.Known() {
		return journal.Verify(s.fs, s.JournalDir(), nil, known)
	}
	err := s.holding(ctx, projectLock(fsx.Shared), func() error {
		public, err := s.publicKey()
		if err != nil {
			return err
		}
		report, err = journal.Verify(s.fs, s.JournalDir(), public, known)
		return err
	})
	if err != nil || report.Records == 0 {
		return report, err
	}
	return report, s.verifyPathLists(ctx)
}

// verifyPathLists checks the lists of paths of the changes to real files. It skips the lists of steps, which are not
// synced, so that a power cut could make one look altered.
func (s *Store) verifyPathLists(ctx context.Context) error {
	var failure error
	err := s.Read(ctx, func(r *Reader) error {
		return r.scan(0, func(_ journal.Record, r record) {
			_, err := s.loadPaths(r)
			if err != nil && failure == nil {
				failure = fault.New(fault.Failed, "the trail is not whole: %w", err).
					Next("ws audit log shows which record lost its paths")
			}
		}, rollback.TypeCommit)
	})
	return cmp.Or(err, failure)
}

// AuditRepair makes a damaged journal usable again by cutting it at the damage. It returns the path of a copy of the
// damaged segment, or "" if nothing was damaged.
func (s *Store) AuditRepair(ctx context.Context) (saved string, _ error) {
	if !s.Known() {
		return "", nil
	}
	err := s.holding(ctx, projectLock(fsx.Exclusive), func() (err error) {
		saved, err = journal.Repair(s.fs, s.JournalDir())
		if err != nil || saved == "" {
			return err
		}
		return s.setAsideWhatWasCut(saved)
	})
	return saved, err
}

func (s *Store) setAsideWhatWasCut(saved string) error {
	l, err := s.openLedger()
	if err != nil {
		return err
	}
	defer l.log.Close()
	// If the cut has removed a transaction's end, the user may have been told that it succeeded. It must not be taken
	// back.
	whole, _ := fsx.ReadFile(s.fs, saved)
	open := l.folded.Tx
	if open.ID != "" && open.EndsIn(whole) {
		if err := rollback.Abandon(l.log, open); err != nil {
			return err
		}
	}
	return l.setAside(saved, "cut at damage")
}

// setAside moves the layers and undo data that only the cut records named to the directory saved+".files", and records
// the repair.
func (l *Ledger) setAside(saved, why string) error {
	s := l.store
	ops, err := l.operations()
	if err != nil {
		return err
	}
	if _, err := l.sweep(ops, noLimit); err != nil {
		return err
	}
	trash := s.dir + "/trash"
	if err := errors.Join(s.fs.Rename(trash, saved+".files", 0), fsx.MkdirAll(s.fs, trash)); err != nil {
		return err
	}
	return l.commit(repaired{why, saved})
}
