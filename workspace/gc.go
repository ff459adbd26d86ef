//go:build linux

package workspace

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/journal"
	"github.com/ws/ws/rollback"
	"golang.org/x/sys/unix"
)

// Collected is what a GC removed.
type Collected struct {
	Expired int   `json:"expired"` // operations that can no longer be undone
	Freed   int64 `json:"freed_bytes"`
}

// GC drops old undo data and audit segments, by the configured limits, and
// deletes whatever nothing refers to. Pending work stays, and so does the latest
// undo, unless the project is no longer there.
func (p *Project) GC(ctx context.Context) (Collected, error) { return p.collect(ctx, true) }

func (p *Project) collect(ctx context.Context, expire bool) (done Collected, err error) {
	config, err := p.config()
	if err != nil && expire {
		return done, err
	}
	age, size, auditAge := config.Retention()
	forgotten := false
	err = p.ifKnown(ctx, func(l *ledger) error {
		if err := l.clearUpAfterKills(); err != nil {
			return err
		}
		ops, err := l.operations()
		if err == nil && expire {
			ops, done.Expired, err = l.expire(ops, age, size)
		}
		if err != nil {
			return err
		}
		oldest, err := l.sweep(ops, age)
		if err == nil && expire && auditAge > 0 {
			err = errors.Join(l.log.Expire(time.Now().Add(-auditAge), oldest), l.expirePathLists())
			forgotten = p.Removed() && time.Since(l.latest) > auditAge && l.holdsNothing()
		}
		return err
	})
	if err == nil && forgotten {
		return p.Forget(ctx)
	}
	trash, _ := fsx.List(p.store.Dir + "/trash")
	for _, item := range trash {
		path := p.store.Dir + "/trash/" + item.Name
		done.Freed += fsx.Usage(path)
		err = errors.Join(err, fsx.RemoveAll(fsx.Disk, path))
	}
	if p.known() && fsx.Probe(p.store.Dir+"/reserve").Size < reserve {
		_ = fsx.WriteFile(fsx.Disk, p.store.Dir+"/reserve", make([]byte, reserve), false) // next time, then
	}
	return done, err
}

// Forget deletes all that is kept of a project which is no longer there: its pending
// work, undo data and audit trail. It can't be undone.
func (p *Project) Forget(ctx context.Context) (done Collected, _ error) {
	if !p.Removed() {
		return done, fault.New(fault.Usage, "%s is still there", text.Path(p.root)).Next("drop its workspaces with: ws discard --purge")
	}
	if !p.known() {
		return done, nil
	}
	lock, err := p.lock(ctx, "lock")
	if err != nil {
		return done, err
	}
	defer lock.Release()
	workspaces, err := fsx.List(p.store.Dir + "/live")
	for _, w := range workspaces {
		if fsx.Held(p.store.Dir + "/live/" + w.Name + "/lock") {
			return done, fault.New(fault.Running, "a task is still running in %s", text.Path(p.root)).Next("ws ps --all shows it")
		}
	}
	// The journal goes first, so that what an interruption leaves is only garbage.
	done.Freed = fsx.Usage(p.store.Dir)
	return done, errors.Join(err, fsx.RemoveAll(fsx.Disk, p.store.Dir+"/journal"), fsx.RemoveAll(fsx.Disk, p.store.Dir))
}

// holdsNothing reports whether the project has neither workspaces nor files kept for the user.
func (l *ledger) holdsNothing() bool {
	kept, err := fsx.List(l.project.store.Dir + "/undo")
	layers, err2 := fsx.List(l.project.store.Dir + "/layers")
	return err == nil && err2 == nil && len(l.Heads)+len(kept)+len(layers) == 0
}

// clearUpAfterKills drops the sandboxes of checks whose ws is gone, and seals the runs of other workspaces whose ws is.
func (l *ledger) clearUpAfterKills() error {
	p := l.project
	for _, name := range slices.Sorted(maps.Keys(l.Heads)) {
		w := &Workspace{p, name}
		if !isInternal(name) {
			// Whoever uses the workspace next hears of any failure.
			if running, _ := w.settle(l); running != nil {
				running.Close()
			}
			continue
		}
		if fsx.Held(p.store.Dir+"/"+name) || fsx.Held(w.live()+"/lock") {
			continue
		}
		if err := errors.Join(l.trash(w.live()), l.record(typeSet, event{Workspace: name, Closed: true})); err != nil {
			return err
		}
	}
	return nil
}

// expire gives up the oldest operations, and returns the others.
func (l *ledger) expire(ops []operation, age time.Duration, size int64) ([]operation, int, error) {
	counted, total, keep := map[string]bool{}, int64(0), len(ops)
	for _, h := range l.Heads {
		for _, layer := range h.Stack {
			counted[layer.ID] = true // pending work, which no expiry would free
		}
	}
	for i, op := range slices.Backward(ops) {
		total += op.Undo.Bytes
		for _, layer := range op.Undo.Was.stack() {
			if !counted[layer.ID] {
				total, counted[layer.ID] = total+layer.Bytes, true
			}
		}
		// Nothing would ever push out the latest of a project that is gone.
		mayGo := i < len(ops)-1 || l.project.Removed()
		if mayGo && (age > 0 && time.Since(op.time) > age || size > 0 && total > size) {
			break
		}
		keep = i
	}
	e := event{}
	if keep < len(ops) {
		e.Since = ops[keep].seq
	}
	if e.Since == l.UndoSince {
		return ops, 0, nil
	}
	e.Changed = keep
	return ops[keep:], keep, l.commit(typeExpire, e)
}

// sweep moves to the trash all that neither a workspace nor ops refer to. It
// returns the oldest record that they do refer to.
func (l *ledger) sweep(ops []operation, age time.Duration) (oldest int64, _ error) {
	dir, oldest := l.project.store.Dir, l.next()
	used := map[string]bool{"undo/" + l.Tx.ID: true}
	var heads []*head
	for _, h := range l.Heads {
		heads = append(heads, h)
	}
	for _, op := range ops {
		used["undo/"+op.Undo.Tx], oldest = true, min(oldest, op.seq)
		if op.Undo.Was != nil {
			heads = append(heads, op.Undo.Was)
		}
	}
	for _, h := range heads {
		oldest = min(oldest, h.Since)
	}
	all, err := l.checkpoints(oldest)
	if err != nil {
		return 0, err
	}
	for i, walked := 0, map[int64]bool{}; i < len(heads); i++ {
		for _, layer := range heads[i].Stack {
			used["layers/"+layer.ID] = true
		}
		if r := heads[i].Run; r != nil {
			used["layers/"+r.ID] = true
		}
		for seq := heads[i].Tip; seq != 0 && !walked[seq] && all[seq].head != nil; seq = all[seq].Parent {
			heads, walked[seq] = append(heads, all[seq].head), true
		}
	}
	recent := func(t time.Time) bool { return age < 0 || time.Since(t) < age }
	displaced, err := l.displacedByUndos(recent)
	if err != nil {
		return 0, err
	}
	for _, name := range displaced {
		used["undo/"+name] = true
	}
	// The records that let go of these must not be lost while the deletions last.
	if err := l.log.Sync(); err != nil {
		return 0, err
	}
	for _, kind := range []string{"layers", "undo", "live"} {
		items, err := fsx.List(dir + "/" + kind)
		for _, item := range items {
			path := dir + "/" + kind + "/" + item.Name
			rescued := kind == "undo" && strings.Contains(item.Name, ".") // only the user deletes these
			cached := kind == "live" && (l.Heads[item.Name] != nil || recent(time.Unix(0, item.Mtime)))
			if kind == "live" && strings.HasPrefix(item.Name, scratchPrefix) {
				cached = fsx.Held(path + "/lock")
			}
			if !used[kind+"/"+item.Name] && !rescued && !cached && l.trash(path) != nil {
				err = errors.Join(err, fsx.RemoveAll(fsx.Disk, path))
			}
		}
		if err != nil {
			return 0, err
		}
	}
	return oldest, nil
}

// displacedByUndos returns the transactions that hold what recent undos took out of
// the project. That is mostly the workspace's own files, so a purge of it ends the wait.
func (l *ledger) displacedByUndos(recent func(time.Time) bool) (kept []string, _ error) {
	untilPurged := map[string][]string{}
	err := l.scan(0, func(r journal.Record, e event) {
		switch {
		case e.Op == typeDiscard && e.Closed && e.Undo == nil:
			delete(untilPurged, e.Workspace)
		case e.Op != typeUndo || !recent(r.Time):
		case strings.HasSuffix(e.Detail, overriding):
			kept = append(kept, e.Hash)
		default:
			untilPurged[e.Workspace] = append(untilPurged[e.Workspace], e.Hash)
		}
	}, rollback.TypeCommit, typeDiscard)
	for _, names := range untilPurged {
		kept = append(kept, names...)
	}
	return kept, err
}

const (
	collectorName   = "ws-gc"
	collectInterval = time.Hour
)

// collectSoon starts a collection of all projects in the background, if one is due.
func (p *Project) collectSoon() {
	if p.options.NoCollector {
		return
	}
	stamp := p.state + "/collected"
	last := fsx.Probe(stamp)
	if time.Since(time.Unix(0, last.Mtime)) < collectInterval || fsx.WriteFile(fsx.Disk, stamp, []byte{'\n'}, false) != nil || !last.Exists() {
		return
	}
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{collectorName}, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		Env: []string{"WS_HOME=" + p.state, "HOME=" + p.home, "XDG_CONFIG_HOME=" + p.getenv("XDG_CONFIG_HOME")}}
	if cmd.Start() == nil {
		go func() { _ = cmd.Wait() }()
	}
}

// serveCollector turns this process into the collector if it was started as one.
// Nobody is listening, so errors wait for ws gc to report them.
func serveCollector() {
	if len(os.Args) == 0 || os.Args[0] != collectorName {
		return
	}
	_ = unix.Setpriority(unix.PRIO_PGRP, 0, 10)
	if p, err := Open(Options{}); err == nil {
		all, _ := p.All()
		for _, project := range all {
			_, _ = project.GC(context.Background())
		}
	}
	os.Exit(0)
}
