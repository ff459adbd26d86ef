package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// helpers are the goroutines that a command's ws runs while it waits for the command.
type helpers struct {
	ctx     context.Context
	cancel  func()
	running sync.WaitGroup
}

func (h *helpers) start(help func(context.Context)) { h.running.Go(func() { help(h.ctx) }) }

func (h *helpers) finish() {
	h.cancel()
	h.running.Wait()
}

// startHelpers starts the helpers of a command. They record the bases of changed files, since the user may edit the
// real files before the run ends, and they pass the user's edits on. The caller must not use active until it has called
// finish.
//
// Each command of a run has its own helpers, since any other command may end, or have its ws suspended or killed.
func (t *task) startHelpers(active *backend.Active, recorder *follow.Recorder) *helpers {
	h := &helpers{}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	writes := &writeTimes{}
	h.start(func(ctx context.Context) { t.watchBases(ctx, active, writes) })
	h.start(func(ctx context.Context) { t.keepSynced(ctx, writes) })
	if !store.IsInternal(t.workspace.Name) {
		t.startFollowing(h, recorder)
	}
	if slices.Contains(t.policy.KillOn, policy.KillOnPath) {
		h.start(t.guardPaths)
	}
	if len(t.head.Run.Agent.Logins) > 0 {
		h.start(t.keepLoginsAlike)
	}
	return h
}

// repeat calls work after the pause first, and then again and again until ctx ends. Each later pause lasts idle times
// as long as the previous call, and at least shortest.
func repeat(ctx context.Context, first, shortest time.Duration, idle int, work func()) {
	for pause := first; sleep(ctx, pause); {
		began := time.Now()
		work()
		pause = max(shortest, time.Duration(idle)*time.Since(began))
	}
}

// writeTimes says when a task's files were last scanned, and when the newest of them was written, in nanoseconds since
// 1970.
type writeTimes struct{ scanned, written atomic.Int64 }

// keepSynced sends what a running task writes to the disk. It spares the disk while the task is known to be idle.
func (t *task) keepSynced(ctx context.Context, writes *writeTimes) {
	const interval = 5 * time.Second
	repeat(ctx, interval, interval, 0, func() {
		since := time.Now().Add(-interval).UnixNano()
		if writes.scanned.Load() < since || writes.written.Load() >= since-int64(interval) {
			t.project.Store.SyncSoon()
		}
	})
}

// watchBases records the bases of the task's changes at intervals, within 0.5% of a core.
func (t *task) watchBases(ctx context.Context, active *backend.Active, writes *writeTimes) {
	if t.joined && store.IsCheck(t.workspace.Name) {
		return // checks that run side by side have their changes dropped
	}
	if !sleep(ctx, follow.RecordAfter) {
		return
	}
	repeat(ctx, 0, time.Second, 200, func() {
		active = t.reopened(ctx, active)
		all := t.recordBases(ctx, active)
		writes.scanned.Store(time.Now().UnixNano())
		for _, e := range all {
			writes.written.Store(max(writes.written.Load(), e.After.Ctime))
		}
	})
}

// recordBases stores the bases of the files that the task has newly changed, and returns all of the task's changes.
// A failure can only turn a merge into a conflict: the scan at sealing is the one that counts.
func (t *task) recordBases(ctx context.Context, active *backend.Active) []overlay.Entry {
	all, fresh, _ := active.Bases()
	if len(fresh) == 0 {
		return all
	}
	manifest, err := active.KeepBases(fresh)
	if err == nil {
		_ = t.project.Store.Record(ctx, store.Seen{Workspace: t.workspace.Name, Manifest: manifest, Entries: fresh})
	}
	return all
}

// guardPaths stops the run when the task changes a protected path, or when ws can't tell whether it has.
func (t *task) guardPaths(ctx context.Context) {
	const mostFailures = 5 // in a row; a single failure may come from a file that was just moved
	active := backend.Open(t.workspace, t.head)
	failures := 0
	repeat(ctx, 20*time.Millisecond, 50*time.Millisecond, 50, func() {
		changed, _, err := active.Bases()
		if (err != nil || slices.ContainsFunc(changed, t.protected)) && t.workspace.Folder().Has(store.Touched) {
			active, changed, err = t.changesOfTask(ctx)
			if err != nil {
				active = backend.Open(t.workspace, t.head)
			}
		}
		if err == nil {
			failures = 0
		} else {
			failures++
		}
		if ctx.Err() != nil {
			return
		}
		if failures == mostFailures {
			t.project.Notify("kill_on can't see what the task changes, so it stops it: " + err.Error())
		}
		if failures >= mostFailures || slices.ContainsFunc(changed, t.protected) {
			_ = t.box.Kill(policy.KillOnPath) // the sandbox may have ended already
		}
	})
}

func (t *task) protected(e overlay.Entry) bool {
	root := t.project.Root
	return fsx.Beneath(e.Path, root) && !e.After.Mode.IsDir() && t.config.Protected(e.Path[len(root)+1:])
}

// reopened returns the view as of the run's latest checkpoint. That is active itself if there has been no checkpoint
// since.
func (t *task) reopened(ctx context.Context, active *backend.Active) *backend.Active {
	if !active.IsOutdated() {
		return active
	}
	h, err := control.ReadHead(ctx, t.workspace)
	if err != nil || !h.HasRun() || h.Run.ID != t.head.Run.ID {
		return active
	}
	return active.Reopened(h)
}

// changesOfTask returns what the task has changed since the command began, in a run that may have a listing. That
// includes checkpoints, and excludes whatever ws wrote into the view.
func (t *task) changesOfTask(ctx context.Context) (active *backend.Active, changed []overlay.Entry, _ error) {
	err := t.project.Store.LockWorkspace(ctx, t.workspace.Name, func() error {
		h, err := control.ReadHead(ctx, t.workspace)
		if err != nil || !h.HasRun() {
			return cmp.Or(err, errors.New("the run has ended"))
		}
		active = backend.Open(t.workspace, h)
		changed, _, err = active.Bases()
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	steps, err := t.stepsSinceStart(ctx)
	for _, step := range steps {
		isUsers := slices.ContainsFunc([]string{"sync", "revert", "undo"}, step.Command.IsOwn)
		if step.Layer.ID != "" && err == nil && !isUsers {
			var entries []overlay.Entry
			entries, err = t.project.Store.Layers.Entries(step.Layer)
			changed = append(changed, entries...)
		}
	}
	return active, changed, err
}

func (t *task) newRecorder() *follow.Recorder {
	since := t.head.Run.Start
	if !t.joined {
		since = min(since, t.unseenSince)
	}
	return follow.NewRecorder(t.workspace, backend.Open(t.workspace, t.head), since)
}

// startFollowing starts the helper that passes the user's changes on to the task. With Command.NoFollow, the helper
// only records them.
func (t *task) startFollowing(h *helpers, recorder *follow.Recorder) {
	if t.command.NoFollow {
		isOnSnapshot := t.head.Run.Isolation == store.Snapshotted
		h.start(func(ctx context.Context) {
			if !isOnSnapshot && sleep(ctx, follow.RecordAfter) {
				recorder.Begin(ctx, false)
			}
		})
		return
	}
	f := t.newFollower(recorder)
	if err := f.Claim(); err != nil {
		t.project.Notify("your changes will not reach the running task: " + err.Error())
		return
	}
	h.start(f.Follow)
}

func (t *task) newFollower(recorder *follow.Recorder) *follow.Follower {
	run := t.head.Run
	f := &follow.Follower{Workspace: t.workspace, Run: run, Recorder: recorder}
	f.PassOn = func(ctx context.Context, changes follow.Changes) (waiting []string, isStill bool, err error) {
		waiting = changes.Paths
		err = control.WithSettled(ctx, t.workspace, func(s control.Settled) error {
			if s.Running == nil || s.Head.Run.ID != run.ID {
				return nil
			}
			waiting, isStill, err = control.PassOn(ctx, t.workspace, s, recorder, changes)
			return err
		})
		t.workspace.Project.CollectSoon() // the run may last for days, and no other command end meanwhile
		return waiting, isStill, err
	}
	f.RecordBases = func(ctx context.Context) {
		h, err := control.ReadHead(ctx, t.workspace)
		if err == nil && h.HasRun() && h.Run.ID == run.ID {
			active := backend.Open(t.workspace, h)
			active.UseRecorder(recorder)
			t.recordBases(ctx, active)
		}
	}
	return f
}

// sleep waits for a duration, and returns false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
