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
	entries, err := p.inner.Store.AuditLog(ctx)
	return convert(entries, func(e store.AuditEntry) AuditEntry { return AuditEntry(e) }), err
}

// AuditHead returns the end of the trail as NUMBER:HASH. Kept elsewhere, it lets
// AuditVerify notice a trail that was cut short.
func (p *Project) AuditHead(ctx context.Context) (string, error) {
	end, err := p.inner.Store.AuditHead(ctx)
	return fmt.Sprintf("%d:%s", end.Seq, end.Hash), err
}

// AuditVerify checks the whole trail, and that it holds head, if one is given.
func (p *Project) AuditVerify(ctx context.Context, head string) (journal.Report, error) {
	known := journal.End{Hash: head}
	if number, hash, numbered := strings.Cut(head, ":"); numbered {
		known.Hash = hash
		known.Seq, _ = strconv.ParseInt(number, 10, 64) // it only words the error
	}
	if known.Hash != "" && len(known.Hash) != 2*sha256.Size {
		return journal.Report{}, fault.New(fault.Usage, "%q is not a head", head).
			Next("give what ws audit head printed")
	}
	return p.inner.Store.AuditVerify(ctx, known)
}

// AuditRepair makes a damaged journal usable again by cutting it at the damage.
// It returns the path of a copy of what was there; "" if nothing was damaged.
// The layers and undo data of the records that are cut are set aside with it.
func (p *Project) AuditRepair(ctx context.Context) (saved string, err error) {
	return p.inner.Store.AuditRepair(ctx)
}
