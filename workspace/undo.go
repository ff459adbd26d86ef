package workspace

import (
	"context"
	"time"

	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/ops/pending"
)

// UndoOptions adjust an Undo. The zero value undoes the latest operation of any workspace.
type UndoOptions struct {
	// Workspace, if set, limits the undo to the latest operation of the workspace with this name.
	Workspace string
	// DryRun reports what would happen, and changes nothing.
	DryRun bool
	// Prefer settles conflicts. PreferMine keeps an edit that the user made after the apply, and PreferWorkspace
	// restores the version from before the apply.
	Prefer Prefer
	// Live goes ahead even if a task is running in the workspace. See Workspace.Live.
	Live bool
	// AllowInUse and AllowUnchecked override the findings "in-use" and "unchecked", which are the only two that can
	// stop an undo.
	AllowInUse, AllowUnchecked bool
}

// Undone is what an Undo took back. Its Workspace field names the workspace in which the changes are pending again.
type Undone struct {
	Outcome
	Operation string    // apply, discard, rewind, revert or gate; "" if there was nothing to undo
	Time      time.Time // when the operation took place
}

// Undo takes back the project's latest apply, discard, rewind or revert, or the latest fixes of a Gate. The changes
// return to their workspace, and the edits that the user has made since are kept. Calling Undo again takes back the
// operation before.
func (p *Project) Undo(ctx context.Context, o UndoOptions) (*Undone, error) {
	defer mount.AwaitAll(p.inner)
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
