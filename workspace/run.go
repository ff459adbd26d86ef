package workspace

import (
	"context"
	"slices"
	"time"

	"github.com/ws/ws/internal/net/publish"
	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/control"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/sandbox/native/boot"
	"github.com/ws/ws/internal/sandbox/stdio"
	"github.com/ws/ws/overlay"
)

// Run runs a command in the workspace's sandbox, waits for it, and seals its changes as a step. If another command is
// running in the workspace, the new command joins that sandbox: both see the same files, and the end of each makes a
// step. Cancelling ctx stops the command, and keeps its changes.
//
// A command that fails is no error; see Result.ExitCode. If one of the streams fails and the exit status doesn't show
// that, Run returns both a Result and an error.
func (w *Workspace) Run(ctx context.Context, cmd Command) (*Result, error) {
	defer mount.Await(w.inner)
	ran, err := session.Run(ctx, w.inner, w.command(cmd))
	if ran == nil {
		return nil, err
	}
	p := w.inner.Project
	defer p.CollectSoon()
	// A command that has changed a file may well have settled its conflict.
	unsettled := slices.DeleteFunc(slices.Clone(ran.Conflicts), func(path string) bool {
		e := overlay.Find(ran.Sealed, path)
		return e != nil && !e.Unchanged() && !pending.IsInConflict(ctx, w.inner, path)
	})
	if cmd.NoReview {
		ran.Sealed = nil
	}
	changes := pending.OfRun(context.WithoutCancel(ctx), p, ran)
	return &Result{
		ExitCode:  ran.ExitCode,
		Stopped:   ran.Stopped,
		Problem:   ran.Problem,
		Step:      ran.Step,
		Shared:    ran.Shared,
		Changes:   changes,
		Usage:     Usage(ran.Usage),
		Profile:   ran.Profile,
		Runtime:   ran.Runtime,
		Image:     ran.Image,
		Backend:   ran.Backend,
		Limiter:   ran.Limiter,
		Blocked:   ran.Blocked,
		Hints:     ran.Hints,
		Conflicts: convert(ran.Conflicts, changes.Name),
		unsettled: convert(unsettled, changes.Name),
	}, err
}

func (w *Workspace) command(cmd Command) session.Command {
	return session.Command{
		Argv:           cmd.Argv,
		Dir:            cmd.Dir,
		Stdin:          cmd.Stdin,
		Stdout:         cmd.Stdout,
		Stderr:         cmd.Stderr,
		Sandbox:        *cmd.Sandbox.overrides(),
		Publish:        convert(cmd.Publish, func(p Port) publish.Port { return publish.Port(p) }),
		Foreground:     cmd.Foreground,
		Quiet:          cmd.Quiet,
		NoFollow:       cmd.NoFollow,
		Label:          cmd.Label,
		Lasting:        cmd.Lasting,
		PreferSnapshot: cmd.PreferSnapshot,
		MaxTime:        cmd.MaxTime,
		Refused:        cmd.Refused,
		Ready:          cmd.Ready,
		Started:        cmd.started,
		Terminal:       (*stdio.Size)(cmd.Terminal),
		Running:        announcing(cmd.Running),
		Answer:         answering(cmd.Answer),
		Notice:         w.turnNotice,
		Warm:           w.warm,
	}
}

// overrides converts the settings for package session. A nil Sandbox gives nil.
func (s *Sandbox) overrides() *session.Overrides {
	if s == nil {
		return nil
	}
	return &session.Overrides{AtLeast: s.AtLeast, Settings: policy.Settings{
		Profile: s.Profile, Net: s.Net, Backend: s.Backend, Agent: s.Agent, Runtime: s.Runtime, Image: s.Image,
		AllowHost: s.AllowHost, Hide: s.Hide, Show: s.Show, Share: s.Share, Cow: s.Cow, Env: s.Env, KillOn: s.KillOn,
		Secret: s.Secret, Timeout: s.Timeout, Memory: s.Memory, Disk: s.Disk, Pids: s.Pids, CPUs: s.CPUs, At: s.At,
	}}
}

// Anticipate starts booting, in the background, the kind of sandbox that a command line most often needs, so that the
// next Run starts sooner. It is for a program that is about to run one Foreground command.
func Anticipate() { boot.Anticipate(false) }

// Task describes a running sandbox.
type Task struct {
	Project   string    `json:"project"`
	Workspace string    `json:"workspace"`
	Argv      []string  `json:"argv"` // of the sandbox's first command
	Profile   string    `json:"profile"`
	Started   time.Time `json:"started"`
	Usage     Usage     `json:"usage"`
	Ports     []Port    `json:"ports"` // the ports that its commands have published
	// State is "running", or for an agent "working", "waiting" for the user, or "blocked" on the hosts in BlockedOn.
	State  string    `json:"state"`
	Since  time.Time `json:"since"`            // when an agent began to work or to wait; otherwise Started
	Prompt string    `json:"prompt,omitempty"` // an agent's latest prompt, on one line
	// BlockedOn lists the hosts that an agent was refused since its latest prompt, and that the user has not ruled on.
	BlockedOn []string `json:"blocked_on,omitempty"`
}

// Tasks lists the sandboxes that are running in the project's workspaces.
func (p *Project) Tasks(ctx context.Context) ([]Task, error) {
	found, err := control.Tasks(ctx, p.inner)
	return convert(found, func(t control.Task) Task {
		ports := convert(t.Ports, func(port sandbox.Port) Port { return Port(port) })
		return Task{
			p.Root(), t.Workspace, t.Command.Args(), t.Command.Profile, t.Command.Started, Usage(t.Usage), ports,
			t.Activity.State, t.Activity.Since, t.Activity.Prompt, t.Activity.BlockedOn,
		}
	}), err
}

// Kill stops every process in the workspace at once, and reports whether there were any. It returns when their changes
// have been sealed as a step.
func (w *Workspace) Kill(ctx context.Context) (killed bool, err error) {
	defer mount.Await(w.inner)
	return control.Kill(ctx, w.inner)
}

// Terminate is like Kill, but sends SIGTERM first, and gives the processes up to grace to end. Even if ctx ends
// meanwhile, the processes are killed when the time is up.
func (w *Workspace) Terminate(ctx context.Context, grace time.Duration) (killed bool, err error) {
	defer mount.Await(w.inner)
	return control.Terminate(ctx, w.inner, grace)
}
