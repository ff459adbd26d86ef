package session

import (
	"context"

	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/state/store"
)

// enter starts the workspace's sandbox, or joins the sandbox that is already running.
func (t *task) enter(ctx context.Context, n *network) error {
	t.sealTurnSoFar(ctx)
	hasRun := t.workspace.Folder().HasRun()
	if hasRun {
		follow.Flush(ctx, t.workspace, follow.Everywhere)
	}
	stamp := n.stamp()
	know := func(s control.Settled) { n.know(stamp, s.State.Requests(t.workspace.Name)) }
	if t.command.Warm != nil {
		return t.command.Warm.enter(ctx, t, know)
	}
	if t.command.Spare.isUnused() {
		t.early = t.command.Spare.early
	} else {
		t.early = launchEarly(t.isolations[0].Runtime, t.launchOptions(t.isolations[0]))
		defer t.early.drop()
	}
	if !hasRun {
		t.memoCheck.begin(ctx, t.workspace)
		defer t.memoCheck.stop()
	}
	return control.WithSettled(ctx, t.workspace, func(s control.Settled) (err error) {
		know(s)
		if s.Running != nil {
			_ = s.Running.Refresh() // for the latest real files; join finds out if the sandbox is ending
			err = t.join(ctx, s.Head, 0)
		} else if t.command.visited != nil {
			err = anotherRun{}
		} else {
			err = t.start(ctx, s)
		}
		if err != nil {
			t.detach()
		}
		return err
	})
}

// detach gives up the connection to the sandbox, and the run lock.
func (t *task) detach() {
	t.dropBox()
	if t.lock != nil {
		t.lock.Close()
		t.lock = nil
	}
}

func (t *task) dropBox() {
	if t.box != nil {
		t.box.Close()
		t.box = nil
	}
}

// holdLock takes the workspace's run lock, shared with the run's other commands.
func (t *task) holdLock() (err error) {
	t.lock, err = t.workspace.Folder().OpenLock()
	if err != nil {
		return err
	}
	return t.lock.Share()
}

func (t *task) checkJoinable(h *store.Head) error {
	if err := t.checkSettings(h.Run); err != nil {
		return err
	}
	return t.checkPublishable(control.IsolationOf(h.Run))
}

// join starts the command's use of the sandbox that is already running in this workspace, so that all commands see the
// same files. h is the head with that run. start is 0, or a later start for a warm run; see store.Joined.
func (t *task) join(ctx context.Context, h *store.Head, start int64) (err error) {
	if err := t.checkJoinable(h); err != nil {
		return err
	}
	t.box, err = control.Join(t.workspace, h.Run)
	if err != nil {
		return err
	}
	if err := t.holdLock(); err != nil {
		return err
	}
	if h.Run.Warm && t.busy == nil {
		t.busy, err = control.MarkBusy(t.workspace)
	}
	if err != nil {
		return err
	}
	h.Run.Start = max(h.Run.Start, start)
	t.head = h
	t.joined = true
	if err := t.network.openBroker(h.Run.ID); err != nil {
		return err
	}
	joined := store.Joined{Workspace: t.workspace.Name, Command: t.record, Quiet: t.command.Quiet, Start: start}
	joined.Policy = describePorts(t.policy.Publish)
	return t.project.Store.Record(ctx, joined)
}
