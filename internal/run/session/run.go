package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Run runs a command in the workspace's sandbox, and seals what the command changed as a step. If another command is
// running in the workspace, the two share one sandbox. If one of the command's streams fails and the exit status
// doesn't show it, Run returns both a Result and an error.
func Run(ctx context.Context, w project.Workspace, cmd Command) (*Result, error) {
	t, err := newTask(w, cmd)
	if err != nil {
		return nil, err
	}
	t.streams, err = openStreams(cmd)
	if err != nil {
		return nil, err
	}
	t, result, err := t.runOrVisit(ctx, cmd)
	t.streams.Close()
	if err == nil && result.ExitCode != 0 && t.view != nil {
		// This comes last, since the command may name a mount of this workspace, and a mount waits for the step.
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
	if err := t.chooseIsolations(); err != nil {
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
	leave := control.Enrol(t.workspace, t.record, t.policy.Agent)
	for _, message := range t.onEntry {
		t.notifyOnce(message)
	}
	t.warnOfAddons()
	active := backend.Open(t.workspace, t.head)
	recorder := t.newRecorder()
	defer recorder.Close()
	active.UseRecorder(recorder)

	command := t.sandboxCommand(active)
	helpers := t.startHelpers(active, recorder)
	var announced sync.Once
	ended, err := t.execute(ctx, command, func(l sandbox.Listeners) {
		if l.Socket != nil {
			helpers.start(func(ctx context.Context) { t.serveCheckpoints(ctx, l.Socket, recorder) })
		}
		network.serve(l)
		if l.IsRunning {
			announced.Do(func() { t.announce(l.Signal) })
		}
	})
	blocked := network.close()
	helpers.finish()
	t.labelUnfinishedTurn()
	leave()
	if err != nil {
		t.detach()
		return nil, err
	}
	if t.command.Warm != nil {
		t.command.Warm.noteLimit(t.head.Run.ID, &ended)
	}
	t.warnOfLostFIFOs(ended.LostFIFOs)
	if ended.MayHaveLostFIFOs {
		t.project.Notify("gVisor was killed before it could list the task's FIFOs; the workspace lacks any it made")
	}
	result := t.describe(ended, blocked)
	result.Root = t.asSeen(active, t.project.Root)
	ctx = context.WithoutCancel(ctx) // however the command was stopped, what it did must be kept
	if !ended.Last {
		t.detach()
		err = t.leaveRunning(ctx, result, recorder)
	} else {
		err = t.sealAsLast(ctx, result, active, recorder)
	}
	if err != nil {
		return result, err
	}
	return result, t.sendToDisk(ctx, ended.Synced)
}

// warnOfLostFIFOs names the FIFOs that the task has left in the project under gVisor, which no step can hold.
func (t *task) warnOfLostFIFOs(paths []string) {
	var names []string
	for _, path := range paths {
		names = append(names, strings.TrimPrefix(path, t.project.Root+"/"))
	}
	if len(names) > 0 {
		t.project.Notify("gVisor has a FIFO only in its memory, so the workspace lacks " + text.Some(names, 4))
	}
}

// sendToDisk makes the command's step durable if the task has synced a file, since the overlays ignore fsync.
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

// execute runs the command in the sandbox until it ends. serve is called with the sockets that ws is to serve for the
// command.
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
