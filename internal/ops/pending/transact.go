package pending

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/rollback"
)

// Transact carries out tx on the real files, and commits it with the event e. It is store.Transact with a progress
// display, and with errors that tell the user what to do. undo holds the entries that would reverse tx.
func Transact(ctx context.Context, p *project.Project, tx rollback.Plan, undo []overlay.Entry, e store.Event) error {
	tx.Progress = p.Progress("applying")
	err := p.Store.Transact(ctx, tx, undo, e)
	if err == nil {
		touchLinks(p, tx)
	}
	if changed, is := errors.AsType[*rollback.ChangedError](err); is {
		return fault.New(fault.Conflict, "%w", lastMoment{changed}).Next("try again")
	}
	if busy, is := errors.AsType[*rollback.BusyError](err); is {
		const message = "a program opened %s for writing at the last moment, so nothing was done"
		return fault.New(fault.Conflict, message, text.Path(busy.Path)).Next("let it finish, and try again")
	}
	if _, is := errors.AsType[*rollback.LockedError](err); is {
		return fault.New(fault.Failed, "%w", err).
			Next("let git finish and try again; if no git is running, remove that file")
	}
	if _, is := errors.AsType[*rollback.CorruptError](err); is {
		return fault.New(fault.Failed, "%w", err).Next(DamagedHint)
	}
	return err
}

// touchLinks sets the planned mtime of each file that tx has put in place as a hard link. Such a file arrives with its
// original's time, which the transaction relies on, yet a build must notice the file. No other file's time changes.
func touchLinks(p *project.Project, tx rollback.Plan) {
	isPlanned := map[string]bool{}
	for _, op := range tx.Ops {
		isPlanned[op.Path] = true
	}
	for _, op := range tx.Ops {
		isMoved := isPlanned[op.New.Original] || fsx.Beneath(op.New.Original, p.Store.State)
		if isMoved && op.New.Mtime != 0 {
			_ = os.Chtimes(op.Path, time.Time{}, time.Unix(0, op.New.Mtime)) // the transaction is already committed
		}
	}
}

// lastMoment words a rollback.ChangedError for the user.
type lastMoment struct{ *rollback.ChangedError }

func (e lastMoment) Error() string {
	return text.Path(e.Path) + " changed at the last moment, so nothing was done"
}

func (e lastMoment) Unwrap() error { return e.ChangedError }

// refreshIndexes calls RefreshIndex for each git index that a plan has just written.
func refreshIndexes(ctx context.Context, p *project.Project, applied *plan.Plan) {
	for _, path := range applied.Indexes() {
		RefreshIndex(ctx, p, p.Repo().Owning(fsx.Parent(path)), path)
	}
}

// RefreshIndex updates the file times in the git index at path, so that git need not read the files that were just
// written. It is a transaction of its own, since a file's times are known only once the file is in place. Errors are
// ignored: the user's next git status does the same work.
func RefreshIndex(ctx context.Context, p *project.Project, repo gitrepo.Repo, path string) {
	index, st, err := overlay.Real(path, overlay.Version{})
	if err != nil || repo.Top == "" {
		return
	}
	fresh, err := repo.Refreshed(ctx, index)
	if err != nil || fresh.SameContent(index) {
		return
	}
	own := path == repo.Dir+"/index"
	content := rollback.Content{
		Mode:   fresh.Mode,
		Size:   fresh.Size,
		Hash:   fresh.Hash,
		Mtime:  fresh.Mtime,
		Source: fresh.Source,
	}
	tx := rollback.Plan{
		Dir: p.Store.NewTransaction(),
		Ops: []rollback.Op{{Path: path, Old: st, New: content, Transient: !own}},
	}
	if own {
		tx.Locks = []string{path + ".lock"}
	}
	_ = p.Store.Touch(ctx, tx)
}
