package store

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/journal"
	"github.com/ws/ws/rollback"
)

// references lists the layers, transactions and records that the state still needs.
type references struct {
	layers, transactions map[string]bool
	oldestRecord         int64
}

func isRecent(t time.Time, age time.Duration) bool { return age < 0 || time.Since(t) < age }

// sweep moves to the trash the layers and undo data that neither a workspace nor ops refer to. The folders of closed
// workspaces, and what undos have displaced, go once they are older than age. sweep returns the number of the oldest
// record that is still needed.
func (l *Ledger) sweep(ops []Operation, age time.Duration) (oldest int64, _ error) {
	used, err := l.references(ops)
	if err != nil {
		return 0, err
	}
	displaced, err := l.displacedByUndos(age)
	if err != nil {
		return 0, err
	}
	// Sync first. A power cut must not keep the deletions, and lose the records that made them safe.
	if err := l.log.Sync(); err != nil {
		return 0, err
	}
	s := l.store
	return used.oldestRecord, errors.Join(
		s.trashUnless("layers", func(item fsx.Child) bool { return used.layers[item.Name] }),
		s.trashUnless("undo", func(item fsx.Child) bool {
			rescued := strings.Contains(item.Name, ".") // only the user deletes these
			return rescued || used.transactions[item.Name] || displaced[item.Name]
		}),
		s.trashUnless("live", func(item fsx.Child) bool { return l.keepsFolder(item, age) }),
		l.deleteWorkspaceLocks(),
	)
}

func (l *Ledger) keepsFolder(item fsx.Child, age time.Duration) bool {
	s := l.store
	if strings.HasPrefix(item.Name, scratchPrefix) {
		return s.Folder(item.Name).InUse()
	}
	// A first run has no head until its sandbox is up.
	return l.folded.Heads[item.Name] != nil || isRecent(time.Unix(0, item.Mtime), age) ||
		fsx.Held(s.dir+"/"+workspaceLockFile(item.Name))
}

func (s *Store) trashUnless(kind string, keep func(fsx.Child) bool) error {
	items, err := s.list(s.dir + "/" + kind)
	for _, item := range items {
		path := s.dir + "/" + kind + "/" + item.Name
		if !keep(item) && s.trash(path) != nil {
			err = errors.Join(err, fsx.RemoveAll(s.fs, path)) // even a rename may need space
		}
	}
	return err
}

// deleteWorkspaceLocks deletes the lock files of closed workspaces. A process that is waiting for such a lock notices
// the deletion, and opens the file anew.
func (l *Ledger) deleteWorkspaceLocks() error {
	locks, err := l.store.list(l.store.dir + "/turns")
	for _, file := range locks {
		if l.folded.Heads[file.Name] != nil {
			continue
		}
		lock, err := l.store.openLock(workspaceLockFile(file.Name))
		if err != nil {
			return err
		}
		if lock.Try() {
			_ = l.store.fs.Remove(l.store.dir + "/" + workspaceLockFile(file.Name)) // the next collection tries again
		}
		lock.Close()
	}
	return err
}

func (l *Ledger) references(ops []Operation) (references, error) {
	used := references{
		layers:       map[string]bool{},
		transactions: map[string]bool{l.folded.Tx.ID: true},
		oldestRecord: l.next(),
	}
	for _, id := range l.store.notedLayers() {
		used.layers[id] = true
	}
	heads := slices.Collect(maps.Values(l.folded.Heads))
	for _, op := range ops {
		used.transactions[op.undo.Tx] = true
		used.oldestRecord = min(used.oldestRecord, op.Number)
		if op.Was != nil {
			op.Was.Git = gitdir.Stored{} // an undo does not bring git's layers back
			op.Was.Ground = op.Was.Ground.Lasting()
			heads = append(heads, op.Was)
		}
	}
	for _, h := range heads {
		used.oldestRecord = min(used.oldestRecord, h.Since)
	}
	steps, err := l.steps(used.oldestRecord)
	walked := map[int64]bool{}
	for _, h := range heads {
		used.addLayers(h)
		for number := h.Tip; steps[number].Head != nil && !walked[number]; number = steps[number].parent {
			walked[number] = true
			step := steps[number]
			step.Head.Run = nil             // a run that still goes on is in the present head too
			step.Head.Git = gitdir.Stored{} // a step has its own copy of the git state that it needs
			step.Head.Ground = step.Head.Ground.Lasting()
			used.addLayers(step.Head)
			used.layers[step.Layer.ID] = true
		}
	}
	return used, err
}

func (used references) addLayers(h *Head) {
	for _, layer := range slices.Concat(h.Mounted(), h.Ground.Kept) { // a step's bases may be in its catch-up
		used.layers[layer.ID] = true
	}
	if h.Run != nil {
		used.layers[h.Run.ID] = true
		used.layers[h.Run.GitLayer()] = true
		for _, layer := range slices.Concat(h.Run.Lowers, h.Run.Shown) {
			used.layers[layer.ID] = true
		}
	}
}

// displacedByUndos returns the transactions that hold what recent undos took out of the project. Those are mostly the
// workspace's own files, so they are not kept once the workspace is purged, unless the undo overrode later edits.
func (l *Ledger) displacedByUndos(age time.Duration) (map[string]bool, error) {
	kept := map[string]bool{}
	untilPurged := map[string][]string{}
	err := l.scan(0, func(entry journal.Record, r record) {
		if r.Type == typeDiscard && r.Closed && r.Undo == nil {
			for _, id := range untilPurged[r.Workspace] {
				delete(kept, id)
			}
			delete(untilPurged, r.Workspace)
		}
		if r.Type != typeUndo || !isRecent(entry.Time, age) {
			return
		}
		kept[r.Hash] = true
		if !strings.HasSuffix(r.Detail, overriding) {
			untilPurged[r.Workspace] = append(untilPurged[r.Workspace], r.Hash)
		}
	}, rollback.TypeCommit, typeDiscard)
	return kept, err
}
