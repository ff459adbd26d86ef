//go:build linux

package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ws/ws/internal/egress"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/snapshot"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/internal/view"
	"github.com/ws/ws/overlay"
)

// start sets up a sandbox and records the run. It has the workspace's turn, and no lock that other workspaces need.
func (t *task) start(ctx context.Context, s standing) (err error) {
	p := t.project
	t.head, err = t.mountableHead(ctx, s.head)
	if err != nil {
		return err
	}
	if err := t.addCow(); err != nil {
		return err
	}
	t.head.Run = &store.Run{
		Command:  t.record,
		ID:       overlay.NewID(),
		Start:    t.record.Started.UnixNano(),
		Home:     text.Raw(p.Home),
		Settings: t.settingsHash(),
		Forward:  egress.Forwards(t.rules),
		Quiet:    t.command.Quiet,
	}
	if s.state.Latest().After(t.record.Started) {
		t.head.Run.Start = time.Now().UnixNano() // we may have waited for an apply
	}
	if err := t.holdLock(); err != nil {
		return err
	}
	v := view.Of(p, t.policy, text.Convert[string](t.head.Cow))
	t.hints = v.Hints
	err = t.setUp(snapshot.Request{Workspace: t.workspace, Stack: t.head.Stack, View: v, MountPoints: snapshot.MountPoints()})
	if err == nil {
		err = p.Store.Record(ctx, store.RunStarted{Workspace: t.workspace.Name, Head: t.head, Policy: describePolicy(t.policy)})
	}
	if err != nil {
		return errors.Join(err, t.workspace.Live().DeleteRun())
	}
	return nil
}

// mountableHead returns h, which may be nil, with layers that are known to be whole and are fit to mount.
func (t *task) mountableHead(ctx context.Context, h *store.Head) (*store.Head, error) {
	s := t.project.Store
	next := h.With(h.Layers())
	next.Boot = s.Boot()
	if len(next.Stack) == 0 {
		return next, nil
	}
	// A task that built on a torn file would seal the damage in, with a hash that fits.
	if h.Boot.Differs(next.Boot) {
		if err := s.Layers.Verify(h.Stack); err != nil {
			return nil, err
		}
	}
	err := s.Pin(ctx, func() (err error) {
		next.Stack, err = s.Layers.Tidy(h.Stack)
		if err != nil || slices.Equal(next.Stack, h.Stack) {
			return err
		}
		// The run's own record may be a long copy away, and collections can't wait for that.
		return s.Record(ctx, store.Set{Workspace: t.workspace.Name, Head: next})
	})
	return next, err
}

// addCow adds the command's copy-on-write directories to those of the workspace.
func (t *task) addCow() error {
	for _, path := range t.policy.Cow {
		dir, err := project.Directory(path)
		if err != nil {
			return fmt.Errorf("--cow: %w", err)
		}
		if !slices.Contains(t.head.Cow, text.Raw(dir)) {
			t.head.Cow = append(t.head.Cow, text.Raw(dir))
		}
	}
	return nil
}

// attempt builds the sandbox in one way.
func (t *task) attempt(w way, request snapshot.Request) (none sandbox.Gaps, _ error) {
	live, run := t.workspace.Live(), t.head.Run
	run.Isolation = w.isolation
	run.Roots = nil
	request.CanMount = w.runtime.Mounts()
	if !request.CanMount && t.policy.Net == policy.NetAllowlist {
		return none, fault.New(fault.Failed, "a network allowlist needs user namespaces, which this machine refuses").
			Next("use --net none, or see ws doctor")
	}
	if err := live.BeginRun(); err != nil {
		return none, err
	}
	prepared, err := w.snapshotter.Prepare(request)
	if err != nil {
		return none, err
	}
	run.Roots = prepared.Roots
	run.Hidden = text.Convert[text.Raw](prepared.Hidden)

	t.box, err = t.early.launch(w.runtime, t.launchOptions(w))
	if err != nil {
		return none, err
	}
	quietUntil, err := snapshot.Open(t.workspace, t.head).Fill()
	if err != nil {
		return none, err
	}
	gaps, err := t.box.Setup(t.spec(prepared.Mounts), live.Control(), t.lock.Fd, func() {
		t.tidying.Go(live.DeleteRetired)
		store.WarmUp()
	})
	if err != nil {
		return none, err
	}
	fsx.WaitForTick(quietUntil)
	return gaps, nil
}

func (t *task) spec(mounts []sandbox.Mount) sandbox.Spec {
	p := t.policy
	return sandbox.Spec{
		Mounts:   mounts,
		Limits:   sandbox.Limits{Memory: p.Memory, Disk: p.Disk, Tasks: p.Pids, CPUs: p.CPUs},
		Meter:    []string{t.workspace.Live().Dir()},
		Strict:   p.Strict(),
		Offline:  p.Net == policy.NetNone,
		Forward:  t.head.Run.Forward,
		Terminal: sandbox.TerminalOf(t.streams.Files),
	}
}
