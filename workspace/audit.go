package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/journal"
)

// AuditEntry is one record of the audit trail, which is the project's tamper-evident log of what ws has done.
type AuditEntry struct {
	Seq       int64     `json:"seq"` // the record's number
	Time      time.Time `json:"time"`
	Type      string    `json:"type"` // such as run, step or apply
	Workspace string    `json:"workspace,omitempty"`
	Argv      []string  `json:"argv,omitempty"`
	Summary   string    `json:"summary"`
	// Paths lists the paths that changed. A path that is not plain text is quoted as git would quote it.
	Paths []string `json:"paths,omitempty"`
}

// AuditLog returns the project's audit trail, oldest record first.
func (p *Project) AuditLog(ctx context.Context) ([]AuditEntry, error) {
	entries, err := p.inner.Store.AuditLog(ctx)
	return convert(entries, func(e store.AuditEntry) AuditEntry { return AuditEntry(e) }), err
}

// AuditHead returns the end of the audit trail, as NUMBER:HASH. Keep the value somewhere else and pass it to
// AuditVerify later, to notice a trail that has been cut short.
func (p *Project) AuditHead(ctx context.Context) (string, error) {
	end, err := p.inner.Store.AuditHead(ctx)
	return fmt.Sprintf("%d:%s", end.Seq, end.Hash), err
}

// AuditVerify checks that the audit trail has not been altered. Unless head is "", the trail must also still contain
// that earlier result of AuditHead.
func (p *Project) AuditVerify(ctx context.Context, head string) (journal.Report, error) {
	known := journal.End{Hash: head}
	if number, hash, numbered := strings.Cut(head, ":"); numbered {
		known.Hash = hash
		known.Seq, _ = strconv.ParseInt(number, 10, 64) // used only in an error message
	}
	if known.Hash != "" && len(known.Hash) != 2*sha256.Size {
		return journal.Report{}, fault.New(fault.Usage, "%q is not a head", head).
			Next("give what ws audit head printed")
	}
	return p.inner.Store.AuditVerify(ctx, known)
}

// AuditRepair makes a damaged journal, the file that holds the audit trail, usable again by cutting it at the damage.
// It returns the path of a copy of the journal as it was, or "" if nothing was damaged. The layers and undo data of the
// records that were cut off are set aside with that copy.
func (p *Project) AuditRepair(ctx context.Context) (saved string, err error) {
	return p.inner.Store.AuditRepair(ctx)
}
