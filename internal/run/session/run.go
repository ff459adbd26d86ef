package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/follow"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/stdio"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Run runs a command in the workspace's sandbox, and seals what it changed as a
// step. If another command is running there, it joins that one's sandbox.
// If a stream fails and the exit status doesn't show it, there is both a Result and an error.
func Run(ctx context.Context, w project.Workspace, cmd Command) (*Result, error) {
	t, err := newTask(w, cmd)
	if err != nil {
		return nil, err
	}
	t.streams, err = stdio.Open(cmd.Stdin, cmd.Stdout, cmd.Stderr)
	if err != nil {
		return nil, err
	}
	result, err := t.run(ctx)
	t.streams.Close()
	if err == nil && result.ExitCode != 0 && t.view != nil {
		// Only now: the command may name a mount of this workspace, which waits for the step.
		result.Hints = append(result.Hints, t.view.Hints(t.command.Argv, t.command.Dir)...)
	}
	if err == nil {
		err = t.streams.InputError()
	}
	const brokenPipe = 128 + int(syscall.SIGPIPE)
	if err == nil && result.ExitCode != brokenPipe {
		err = t.streams.OutputError()
	}
	return result, err
}

func (t *task) run(ctx context.Context) (*Result, error) {
	if err := t.chooseWays(); err != nil {
		return nil, err
	}
	closeImage, err := t.openImage(ctx)
	if err != nil {
		return nil, err
	}
	defer closeImage()
	if err := t.openPorts(); err != nil {
		return nil, err
	}
	defer t.closePorts()
	release, err := t.shareConversations()
	if err != nil {
		return nil, err
	}
	defer release()
	network := newNetwork(t)
	t.network = network
	defer func() { t.busy.Close() }()
	if err := t.enter(ctx, network); err != nil {
		return nil, err
	}
	active := backend.Open(t.workspace, t.head)
	recorder := t.newWitness()
	defer recorder.Close()
	active.UseRecorder(recorder)

	command := t.sandboxCommand(active)
	helpers := t.watch(active, recorder)
	ended, err := t.execute(ctx, command, func(l sandbox.Listeners) {
		if l.Socket != nil {
			helpers.start(func(ctx context.Context) { t.serveCheckpoints(ctx, l.Socket, recorder) })
		}
		network.serve(l)
	})
	blocked := network.close()
	helpers.finish()
	if err != nil {
		t.letGo()
		return nil, err
	}
	if t.command.Warm != nil {
		t.command.Warm.explain(t.head.Run.ID, &ended)
	}
	result := t.describe(ended, blocked)
	result.Root = t.asSeen(active, t.project.Root)
	ctx = context.WithoutCancel(ctx) // however the command was stopped, what it did must be kept
	if !ended.Last {
		t.letGo()
		err = t.leaveOthers(ctx, result, recorder)
	} else {
		err = t.leave(ctx, result, active, recorder)
	}
	if err != nil {
		return result, err
	}
	return result, t.sendToDisk(ctx, ended.Synced)
}

// sendToDisk makes the command's step durable if the task has synced a file. Overlays ignore such calls.
func (t *task) sendToDisk(ctx context.Context, hasSynced bool) error {
	t.project.Store.SyncSoon() // even without a step, the command may have written to a cache
	if !hasSynced || store.IsInternal(t.workspace.Name) {
		return nil
	}
	if err := t.project.Store.Persist(ctx, t.workspace.Name); err != nil {
		return fault.New(fault.Failed, "the step is made, but what the task synced may not be on the disk: %w", err).
			Next("check the disk that ws keeps its state on")
	}
	return nil
}

// enter starts the workspace's sandbox, or joins it.
func (t *task) enter(ctx context.Context, n *network) error {
	hasRun := t.workspace.Folder().HasRun()
	if hasRun {
		follow.Flush(ctx, t.workspace, follow.Everywhere)
	}
	stamp := n.stamp()
	know := func(s control.Found) { n.know(stamp, s.State.Requests(t.workspace.Name)) }
	if t.command.Warm != nil {
		return t.command.Warm.enter(ctx, t, know)
	}
	t.early = launchEarly(t.isolations[0].Runtime, t.launchOptions(t.isolations[0]))
	defer t.early.drop()
	if !hasRun {
		t.memoCheck.begin(ctx, t.workspace)
		defer t.memoCheck.stop()
	}
	return control.WithSettled(ctx, t.workspace, func(s control.Found) (err error) {
		know(s)
		if s.Running != nil {
			_ = s.Running.Refresh() // for the latest real files; joining finds out if it is ending
			err = t.join(ctx, s.Head, 0)
		} else {
			err = t.start(ctx, s)
		}
		if err != nil {
			t.letGo()
		}
		return err
	})
}

// letGo gives up the sandbox and the live lock.
func (t *task) letGo() {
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

func (t *task) holdLock() (err error) {
	t.lock, err = t.workspace.Folder().OpenLock()
	if err != nil {
		return err
	}
	return t.lock.Share()
}

func (t *task) checkJoinable(h *store.Head) error {
	name := t.workspace.Name
	if h.Run.Settings != t.settingsHash() {
		return fault.New(fault.Running, "%s is running in workspace %q with other sandbox settings (profile %s)",
			text.Command(h.Run.Args()...), name, h.Run.Profile).
			Next("give the same flags to join it, wait for it, or use another workspace with -w")
	}
	return t.checkPublishable(control.IsolationOf(h.Run))
}

// join has the command in the sandbox of a head's run. start is that of store.Joined.
func (t *task) join(ctx context.Context, h *store.Head, start int64) (err error) {
	if err := t.checkJoinable(h); err != nil {
		return err
	}
	t.box, err = control.Attach(t.workspace, h.Run)
	if err == nil {
		err = t.box.Join()
	}
	if err == sandbox.ErrNoAnswer {
		return control.ExplainSuspension(t.workspace, err)
	}
	if err != nil {
		return control.ErrBusy // it is ending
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

func (t *task) execute(
	ctx context.Context, command sandbox.Command, serve func(sandbox.Listeners),
) (sandbox.Result, error) {
	// The cause of this context's end is what the result gives as its reason.
	stopping, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(nil)
	unregister := context.AfterFunc(ctx, func() { stop(errors.New("cancelled")) })
	defer unregister()
	if t.command.Ready != nil {
		t.command.Ready()
	}
	t.servePorts()
	defer t.closePorts()
	return t.box.Run(stopping, command, t.streams.Files, serve)
}

// describe makes the result of a command that has ended, and completes its record.
func (t *task) describe(ended sandbox.Result, blocked []string) *Result {
	result := &Result{
		ExitCode:  ended.ExitCode,
		Stopped:   ended.Stopped,
		Problem:   ended.Problem,
		Usage:     store.Usage(ended.Usage),
		Step:      t.head.Step + 1,
		Shared:    !ended.Last && !ended.Idle,
		Profile:   t.policy.Profile,
		Runtime:   t.policy.Runtime,
		Image:     t.record.Image,
		Backend:   control.IsolationOf(t.head.Run).Snapshotter.Backend(),
		Blocked:   blocked,
		Hints:     t.network.hints(),
		Conflicts: t.conflicts,
		Config:    t.config,
		Stack:     t.head.Layers(),
		Answers:   t.answers,
	}
	if len(blocked) > 0 && slices.Contains(t.policy.KillOn, policy.KillOnHost) {
		// It may have failed by itself before the signal arrived.
		result.Stopped = policy.KillOnHost
		result.ExitCode = cmp.Or(result.ExitCode, control.KilledStatus)
	}
	if !t.joined && (t.policy.Memory > 0 || t.policy.Pids > 0) {
		result.Limiter = t.box.Enforcer()
	}
	t.record.ExitCode = result.ExitCode
	t.record.Stopped = result.Stopped
	t.record.Usage = result.Usage
	t.record.Duration = time.Since(t.record.Started)
	return result
}
