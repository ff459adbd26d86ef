//go:build linux

package workspace

import (
	"context"
	"encoding/json"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/rollback"
)

// describe adds to an event the paths that the outcome changes.
func (o *Outcome) describe(e event) event {
	var paths []string
	for _, c := range o.Listed() {
		if c.From != nil {
			paths = append(paths, c.From.Path)
		}
		paths = append(paths, c.Path)
	}
	e.summarize(o.Root, paths)
	return e
}

func (p *Project) newTransaction() string { return p.store.Dir + "/undo/" + overlay.NewID() }

// transact carries out a plan with e as its commit record. If e can be undone, undo says how.
func (l *ledger) transact(ctx context.Context, plan rollback.Plan, undo []overlay.Entry, e event) (err error) {
	p := l.project
	key, err := p.key()
	if err == nil {
		err = p.anchor()
	}
	if err == nil {
		err = fsx.MkdirAll(fsx.Disk, plan.Dir)
	}
	if err == nil && e.Undo != nil {
		for i := range undo {
			e.Undo.Bytes += undo[i].After.Size
		}
		e.Undo.Tx, plan.Durable = fsx.Base(plan.Dir), []string{plan.Dir + "/manifest", plan.Dir + "/bases"}
		e.Undo.Manifest, err = p.store.WriteManifest(plan.Dir, undo, p.store.KeepBinary)
	}
	if err == nil {
		err = l.storePaths(&e)
	}
	if e.PathList != "" {
		plan.Durable = append(plan.Durable, p.pathLists()+"/"+e.PathList, p.pathLists(), p.store.Dir)
	}
	if err == nil {
		plan.Note, err = json.Marshal(e)
	}
	if err != nil {
		_ = fsx.RemoveAll(fsx.Disk, plan.Dir) // the collector gets it otherwise
		return err
	}
	plan.Progress = p.progress("applying")
	if err := rollback.Apply(ctx, nil, l.log, plan); err != nil {
		return p.transactionError(err)
	}
	if err := l.log.Sign(key); err != nil {
		p.notify("the change is made, but the journal could not be signed: " + err.Error())
	}
	return nil
}

// refreshIndexes has git's indexes describe the files that an outcome has just written.
func (l *ledger) refreshIndexes(ctx context.Context, o *Outcome) {
	for _, path := range o.Indexes() {
		l.refreshIndex(ctx, l.project.repo().Owning(fsx.Parent(path)), path)
	}
}

// refreshIndex is a transaction of its own, since a file's times are known only once it
// is in place. If it fails or is cut short, the user's next git status does the same.
func (l *ledger) refreshIndex(ctx context.Context, repo gitstate.Repo, path string) {
	index, st, err := overlay.Real(path, overlay.Version{})
	if err != nil || repo.Top == "" {
		return
	}
	fresh, err := repo.Refreshed(ctx, index)
	if err != nil || fresh.SameContent(index) {
		return
	}
	own := path == repo.Dir+"/index"
	content := rollback.Content{Mode: fresh.Mode, Size: fresh.Size, Hash: fresh.Hash, Mtime: fresh.Mtime, Source: fresh.Source}
	plan := rollback.Plan{Dir: l.project.newTransaction(), Ops: []rollback.Op{{Path: path, Old: st, New: content, Transient: !own}}}
	if own {
		plan.Locks = []string{path + ".lock"}
	}
	if rollback.Apply(ctx, nil, l.log, plan) == nil && l.Tx.ID == "" {
		_ = l.trash(plan.Dir) // the collector gets it otherwise
	}
}
