//go:build linux

package workspace

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/journal"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/rollback"
	"golang.org/x/sys/unix"
)

// ledger is a project's journal and state, held under the project's lock.
type ledger struct {
	state
	project *Project
	log     *journal.Log
	// impatient means that the caller has been trying for a while, so that it is worth finding out why.
	impatient bool
}

// update calls change with the project locked and any interrupted transaction ended.
func (p *Project) update(ctx context.Context, change func(*ledger) error) error {
	return p.updateWith(ctx, giveUp, change)
}

func (p *Project) updateWith(ctx context.Context, how patience, change func(*ledger) error) error {
	lock, err := p.takeLock(ctx, "lock", how)
	if err != nil {
		return err
	}
	defer lock.Release()
	l, err := p.openLedger()
	if err != nil {
		return err
	}
	defer l.log.Close()
	if err := l.recover(); err != nil {
		return err
	}
	opened := l.log.Head()
	err = change(l)
	if l.log.Head() != opened {
		// Only speed depends on this, and the next change tries again.
		_ = l.log.Checkpoint(func() (json.RawMessage, error) { return json.Marshal(&l.state) }, p.key)
	}
	return err
}

func (p *Project) openLedger() (l *ledger, err error) {
	l = &ledger{project: p}
	if err := p.mend(); err != nil {
		return nil, err
	}
	l.log, err = journal.Open(nil, p.store.Dir+"/journal", l.observe)
	return l, err
}

// known reports whether the project has any state, without creating it.
func (p *Project) known() bool {
	_, err := os.Lstat(p.store.Dir)
	return !errors.Is(err, fs.ErrNotExist)
}

// ifKnown is update for work that has nothing to do in a project without state.
func (p *Project) ifKnown(ctx context.Context, change func(*ledger) error) error {
	if !p.known() {
		return nil
	}
	return p.update(ctx, change)
}

func (p *Project) read(ctx context.Context) (s state, err error) {
	err = p.ifKnown(ctx, func(l *ledger) error {
		s = l.state
		return nil
	})
	return s, err
}

// key returns the user's signing key, making it on first use.
func (p *Project) key() (ed25519.PrivateKey, error) {
	path := p.state + "/signing-key"
	if !fsx.Probe(path).Exists() {
		seed, fresh := make([]byte, ed25519.SeedSize), path+"."+overlay.NewID()
		rand.Read(seed)
		defer os.Remove(fresh)
		if err := fsx.WriteFile(fsx.Disk, fresh, seed, true); err != nil {
			return nil, err
		}
		if err := os.Link(fresh, path); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		if err := fsx.Sync(fsx.Disk, p.state); err != nil {
			return nil, err
		}
	}
	seed, err := fsx.ReadFile(fsx.Disk, path)
	if err != nil || len(seed) != ed25519.SeedSize {
		return nil, errors.Join(fmt.Errorf("%s is not a signing key", path), err)
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

func (l *ledger) recover() error {
	pending := l.Tx
	if pending.ID == "" {
		return nil
	}
	p := l.project
	result, err := rollback.Recover(nil, l.log, p.store.Dir+"/undo", pending)
	if errors.Is(err, unix.ENOSPC) && os.Remove(p.store.Dir+"/reserve") == nil {
		return l.recover()
	} else if err != nil {
		return fmt.Errorf("recovering from an interrupted apply: %w", err)
	}
	if pending.Intent != nil && !pending.Committed {
		p.notify("an interrupted apply or undo was taken back")
	}
	for _, path := range result.Edited {
		p.notify(fmt.Sprintf("%s was edited since, and is left as it is; what was there before is under %s", text.Path(path), result.Saved))
	}
	return nil
}

// record appends an event, which a power cut may lose along with the layers it names.
func (l *ledger) record(kind string, e event) error { return l.write(l.log.Append, kind, e) }

// commit appends an event durably.
func (l *ledger) commit(kind string, e event) error { return l.write(l.log.Commit, kind, e) }

func (l *ledger) write(to func(string, json.RawMessage) error, kind string, e event) error {
	if err := l.storePaths(&e); err != nil {
		return err
	}
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if err = to(kind, data); errors.Is(err, unix.ENOSPC) && e.Closed && os.Remove(l.project.store.Dir+"/reserve") == nil {
		return to(kind, data)
	}
	return err
}

// next is the number that the next record will have.
func (l *ledger) next() int64 { return l.log.Head().Seq + 1 }

// scan visits the events in the records of some types, from number since on.
func (l *ledger) scan(since int64, visit func(journal.Record, event), kinds ...string) error {
	return l.log.Scan(since, func(r journal.Record) error {
		e, ok, err := decodeEvent(r, &rollback.Pending{})
		if ok && err == nil {
			visit(r, e)
		}
		return err
	}, kinds...)
}

// trash moves a file or directory to where the next collection will delete it.
func (l *ledger) trash(path string) error {
	if !fsx.Probe(path).Exists() {
		return nil
	}
	trash := l.project.store.Dir + "/trash"
	if err := fsx.MkdirAll(fsx.Disk, trash); err != nil {
		return err
	}
	return fsx.Disk.Rename(path, trash+"/"+overlay.NewID(), 0)
}
