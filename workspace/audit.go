//go:build linux

package workspace

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/journal"
	"github.com/ws/ws/rollback"
)

// AuditEntry is one thing that happened.
type AuditEntry struct {
	Seq       int64     `json:"seq"`
	Time      time.Time `json:"time"`
	Type      string    `json:"type"`
	Workspace string    `json:"workspace,omitempty"`
	Argv      []string  `json:"argv,omitempty"`
	Summary   string    `json:"summary"`
	// Paths are those that changed, quoted as git would if they are not plain text.
	Paths []string `json:"paths,omitempty"`
}

// AuditLog returns the project's trail, oldest first.
func (p *Project) AuditLog(ctx context.Context) ([]AuditEntry, error) {
	entries := []AuditEntry{}
	err := p.ifKnown(ctx, func(l *ledger) error {
		return l.scan(0, func(r journal.Record, e event) {
			if e.Op != typeSet {
				entries = append(entries, p.auditEntry(r, e))
			}
		})
	})
	return entries, err
}

func (p *Project) auditEntry(r journal.Record, e event) AuditEntry {
	entry := AuditEntry{Seq: r.Seq, Time: r.Time, Type: e.Op, Workspace: e.Workspace}
	var parts []string
	add := func(format string, args ...any) { parts = append(parts, fmt.Sprintf(format, args...)) }
	c := e.Command
	if e.Op == typeRun {
		c = &e.Head.Run.command
	} else if e.Step != nil {
		c = &e.Step.command
	}
	if c != nil {
		entry.Argv = text.Convert[string](c.Argv)
	}
	switch e.Op {
	case typeRun, typeJoin:
		add("uid %d, profile %s: %s", c.UID, c.Profile, text.Command(entry.Argv...))
	case typeStep, typeExit:
		if e.Step != nil {
			add("step %d", e.Head.Step)
		}
		add("exit %s", strings.TrimSpace(strconv.Itoa(c.ExitCode)+" "+c.Stopped))
	case typeNet, typeApprove:
		if add("%s %s", e.Net.Verdict, e.Net.Host); !e.Net.Until.IsZero() {
			add("until %s", e.Net.Until.Format(time.RFC3339))
		}
	case typeRewind:
		add("to step %d", e.Head.Step)
	case typeTrust:
		add("%s", map[bool]string{true: "revoked", false: ".ws.toml with SHA-256 " + e.Hash}[e.Hash == ""])
	case typeExpire:
		add("undo data of %s", text.Count(e.Changed, "operation"))
	}
	if e.Detail != "" {
		add("%s", text.Line(e.Detail))
	}
	if len(e.Paths) > 0 {
		paths, err := p.loadPaths(e)
		for _, path := range paths {
			entry.Paths = append(entry.Paths, text.Path(path))
		}
		names := strings.Join(entry.Paths, ", ")
		if e.Changed > len(paths) {
			names += ", …"
		}
		add("%s: %s", text.Count(e.Changed, "path"), names)
		if err != nil {
			add("the rest are lost: %s", text.Line(err.Error()))
		}
	}
	entry.Summary = strings.Join(parts, "; ")
	return entry
}

// AuditHead returns the end of the trail as NUMBER:HASH. Kept elsewhere, it lets
// AuditVerify notice a trail that was cut short.
func (p *Project) AuditHead(ctx context.Context) (string, error) {
	var end journal.Head
	err := p.ifKnown(ctx, func(l *ledger) error {
		end = l.log.Head()
		return l.log.Sync() // a power cut must not look like tampering
	})
	return fmt.Sprintf("%d:%s", end.Seq, end.Hash), err
}

// AuditVerify checks the whole trail, and that it holds head, if one is given.
func (p *Project) AuditVerify(ctx context.Context, head string) (report journal.Report, _ error) {
	var known journal.Head
	if known.Hash = head[strings.IndexByte(head, ':')+1:]; known.Hash != "" && len(known.Hash) != 64 {
		return report, fault.New(fault.Usage, "%q is not a head", head).Next("give what ws audit head printed")
	}
	if number, _, ok := strings.Cut(head, ":"); ok {
		known.Seq, _ = strconv.ParseInt(number, 10, 64) // it only words the error
	}
	if p.known() {
		lock, err := p.lock(ctx, "lock")
		if err != nil {
			return report, err
		}
		defer lock.Release()
	}
	var public ed25519.PublicKey
	if fsx.Probe(p.state + "/signing-key").Exists() {
		key, err := p.key()
		if err != nil {
			return report, err
		}
		public = key.Public().(ed25519.PublicKey)
	}
	report, err := journal.Verify(p.store.Dir+"/journal", public, known)
	if err != nil || !fsx.Probe(p.store.Dir+"/journal").Exists() {
		return report, err
	}
	return report, p.verifyPathLists()
}

// verifyPathLists checks the lists of changes to the project. Those of steps are
// not synced, so that a power cut could make one look altered.
func (p *Project) verifyPathLists() error {
	l, err := p.openLedger()
	if err != nil {
		return err
	}
	defer l.log.Close()
	var failure error
	err = l.scan(0, func(_ journal.Record, e event) {
		if _, err := p.loadPaths(e); err != nil && failure == nil {
			failure = fault.New(fault.Failed, "the trail is not whole: %w", err).Next("ws audit log shows which record lost its paths")
		}
	}, rollback.TypeCommit)
	return cmp.Or(err, failure)
}

// AuditRepair makes a damaged journal usable again by cutting it at the damage.
// It returns the path of a copy of what was there; "" if nothing was damaged.
// The layers and undo data of the records that are cut are set aside with it.
func (p *Project) AuditRepair(ctx context.Context) (saved string, err error) {
	if !p.known() {
		return "", nil
	}
	lock, err := p.lock(ctx, "lock")
	if err != nil {
		return "", err
	}
	defer lock.Release()
	if saved, err = journal.Repair(p.store.Dir + "/journal"); err != nil || saved == "" {
		return saved, err
	}
	l, err := p.openLedger()
	if err != nil {
		return saved, err
	}
	defer l.log.Close()
	// A transaction that only the cut leaves open may have been acknowledged, and must not be taken back.
	if whole, _ := fsx.ReadFile(fsx.Disk, saved); l.Tx.ID != "" && l.Tx.EndsIn(whole) {
		if err := rollback.Abandon(l.log, l.Tx); err != nil {
			return saved, err
		}
	}
	ops, err := l.operations()
	if err == nil {
		_, err = l.sweep(ops, -1)
	}
	if err == nil {
		err = errors.Join(fsx.Disk.Rename(p.store.Dir+"/trash", saved+".files", 0), fsx.MkdirAll(fsx.Disk, p.store.Dir+"/trash"))
	}
	if err != nil {
		return saved, err
	}
	return saved, l.commit(typeRepair, event{Detail: "cut at damage; the rest is in " + saved})
}
