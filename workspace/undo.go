package workspace

import (
	"context"
	"time"

	"github.com/ws/ws/internal/ops/pending"
)

// UndoOptions adjust an Undo.
type UndoOptions struct {
	Workspace string // only this one's latest operation; default any
	DryRun    bool
	Prefer    Prefer // mine keeps a later edit, workspace the version from before the apply
	Live      bool   // go ahead though a task is running in the workspace; see Workspace.Live
	// AllowInUse and AllowUnchecked override the only two findings that can stop an undo.
	AllowInUse, AllowUnchecked bool
}

// Undone is what an Undo took back. Its Workspace is where the changes are now.
type Undone struct {
	Outcome
	Operation string // apply, discard, rewind or gate; "" if there was nothing to undo
	Time      time.Time
}

// Undo takes back the project's latest apply, discard or rewind, or a gate's
// fixes. The changes return to their workspace, and edits made since are kept.
func (p *Project) Undo(ctx context.Context, o UndoOptions) (*Undone, error) {
	side, err := pending.ParseSide(string(o.Prefer))
	if err != nil {
		return nil, err
	}
	done, err := pending.Undo(ctx, p.inner, pending.UndoOptions{
		Workspace:      o.Workspace,
		DryRun:         o.DryRun,
		Prefer:         side,
		Live:           o.Live,
		AllowInUse:     o.AllowInUse,
		AllowUnchecked: o.AllowUnchecked,
	})
	return &Undone{outcomeOf(done.Outcome), string(done.Kind), done.Time}, err
}
