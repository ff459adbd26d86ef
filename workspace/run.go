//go:build linux

package workspace

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ws/ws/internal/egress"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/secrets"
	"github.com/ws/ws/internal/stdio"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
)

// run is what any process needs to know to join or seal a sandbox.
type run struct {
	command
	ID       string     `json:"id"`    // and that of its layer
	Start    int64      `json:"start"` // see overlay.Scanner
	Mode     mode       `json:"mode"`
	Roots    []root     `json:"roots"`
	Hidden   []text.Raw `json:"hidden,omitempty"`
	Home     text.Raw   `json:"home,omitempty"`
	Settings string     `json:"settings"` // a hash; a command may join only with the same
	Forward  []string   `json:"forward,omitempty"`
	Ended    bool       `json:"ended,omitempty"` // the first command has, in good order
	Quiet    bool       `json:"quiet,omitempty"`
}

// task is one command on its way through Run.
type task struct {
	*Workspace
	cmd     Command
	config  policy.Config
	policy  policy.Policy
	rules   []egress.Rule
	streams *stdio.Streams
	record  command
	hints   []string

	requests atomic.Pointer[knownRequests]

	box       *sandbox.Sandbox
	launched  sandbox.Options // how box was launched, until it is set up
	lock      *fsx.Lock
	head      *head // with its Run
	joined    bool
	launching sync.WaitGroup // until box is set
	tidying   sync.WaitGroup
}

// Run runs a command in the workspace's sandbox, and seals what it changed as a
// step. If another command is running there, it joins that one: they share a
// view and a step. Cancelling ctx stops the command, and keeps its changes.
// If a stream fails and the exit status doesn't show it, there is both a Result and an error.
func (w *Workspace) Run(ctx context.Context, cmd Command) (*Result, error) {
	t, err := w.newTask(cmd)
	if err != nil {
		return nil, err
	}
	t.streams, err = stdio.Open(cmd.Stdin, cmd.Stdout, cmd.Stderr)
	if err != nil {
		return nil, err
	}
	result, err := t.run(ctx)
	t.streams.Close()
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
	if err := t.enter(ctx); err != nil {
		return nil, err
	}
	scanner, base := t.scanner(t.head), t.project.newBaseline(t.head.Run.Start)
	defer base.close()
	result, err := t.execute(ctx, scanner, base)
	if err != nil {
		t.box.Close()
		t.lock.Close()
		return nil, err
	}
	// However the command was stopped, what it did must be kept.
	return result, t.leave(context.WithoutCancel(ctx), result, scanner)
}

func (w *Workspace) newTask(cmd Command) (t *task, err error) {
	p, s := w.project, cmd.Sandbox
	if len(cmd.Argv) == 0 || slices.ContainsFunc(slices.Concat(cmd.Argv, s.Env), func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return nil, fault.New(fault.Usage, "there is no command to run, or it holds a NUL byte").Next("name one, as in: ws try make")
	}
	if err := p.usable(); err != nil {
		return nil, err
	}
	if p.Removed() {
		return nil, fault.New(fault.Usage, "%s is no longer there", text.Path(p.root)).Next("move the project back, or name another")
	}
	cmd.Dir = resolve(p.absolute(cmd.Dir))
	t = &task{Workspace: w, cmd: cmd}
	if t.config, err = p.config(); err != nil {
		return nil, err
	}
	t.policy, err = t.config.Resolve(policy.Request{
		Flags: policy.Settings{Profile: s.Profile, Net: s.Net, Backend: s.Backend, AllowHost: s.AllowHost, Hide: s.Hide, Show: s.Show, Share: s.Share,
			Cow: s.Cow, Env: s.Env, KillOn: s.KillOn, Timeout: s.Timeout, Memory: s.Memory, Disk: s.Disk, Pids: s.Pids, CPUs: s.CPUs},
		Dir: p.dir, Floor: s.AtLeast, Assess: func() string { return p.profileFor(cmd.Argv) },
	})
	if err != nil {
		return nil, err
	}
	if len(t.policy.Skipped) > 0 && !isInternal(w.name) {
		p.notify(".ws.toml would loosen the sandbox, so these keys are skipped: " + strings.Join(t.policy.Skipped, ", ") + "; read it, then run: ws trust")
	}
	if t.policy.Net == policy.NetAllowlist {
		t.rules, err = egress.ParseRules(t.policy.AllowHost...)
		t.rules = append(t.rules, egress.Mirrors(t.policy.AllowHost, p.home, p.getenv)...)
	}
	t.record = command{Dir: text.Raw(cmd.Dir), UID: os.Getuid(), Profile: t.policy.Profile, Started: time.Now().UTC()}
	if cmd.Label == nil {
		cmd.Label = cmd.Argv
	}
	t.record.Argv = loggable(cmd.Label)
	return t, err
}

// loggable keeps credentials, and arguments the size of files, out of the journal.
func loggable(argv []string) (logged []text.Raw) {
	budget := 8 << 10
	for _, arg := range argv {
		if arg = secrets.Mask(arg); len(arg) > budget {
			return append(logged, text.Raw(strings.ToValidUTF8(arg[:max(budget, 0)], "")+"…"))
		}
		logged, budget = append(logged, text.Raw(arg)), budget-len(arg)-3
	}
	return logged
}

// enter starts the workspace's sandbox or joins it.
func (t *task) enter(ctx context.Context) error {
	t.preLaunch()
	err := t.settled(ctx, func(l *ledger, h *head, running *sandbox.Sandbox) error {
		if t.policy.Net == policy.NetAllowlist {
			t.requests.Store(l.knownRequests(t.name))
		}
		if running == nil {
			return t.start(l, h)
		}
		return t.join(l, h)
	})
	if err != nil {
		t.dropBox()
		if t.lock != nil {
			t.lock.Close()
		}
	}
	return err
}

func (t *task) dropBox() {
	if t.launching.Wait(); t.box != nil {
		t.box.Close()
		t.box = nil
	}
}

func (t *task) join(l *ledger, h *head) (err error) {
	if h.Run.Settings != t.settingsHash() {
		return fault.New(fault.Running, "%s is running in workspace %q with other sandbox settings (profile %s)",
			text.Command(text.Convert[string](h.Run.Argv)...), t.name, h.Run.Profile).Next("give the same flags to join it, wait for it, or use another workspace with -w")
	}
	t.dropBox()
	t.box, err = sandbox.Connect(t.live() + "/run/control")
	if err == nil {
		err = t.box.Join()
	}
	if err == sandbox.ErrNoAnswer {
		return fault.New(fault.Running, "the sandbox of workspace %q is suspended", t.name).Next("let it go on, with fg or kill -CONT")
	}
	if err != nil {
		t.dropBox()
		return errBusy
	}
	if err := t.holdLock(); err != nil {
		return err
	}
	t.head, t.joined = h, true
	return l.record(typeJoin, event{Workspace: t.name, Command: &t.record, Quiet: t.cmd.Quiet})
}

// execute runs the command, and whatever goes on beside it.
func (t *task) execute(ctx context.Context, scanner *overlay.Scanner, base *baseline) (*Result, error) {
	r := t.head.Run
	stopping, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(nil)
	defer context.AfterFunc(ctx, func() { stop(errors.New("cancelled")) })()
	finishWatching := t.watch(scanner, base)
	network := t.newNetwork()
	command := sandbox.Command{Argv: t.cmd.Argv, Dir: t.inside(t.cmd.Dir), Env: t.environ(), Timeout: t.policy.Timeout, Foreground: t.cmd.Foreground}
	if most := t.cmd.MaxTime; most > 0 && (command.Timeout == 0 || most < command.Timeout) {
		command.Timeout = most
	}
	if t.cmd.Ready != nil {
		t.cmd.Ready()
	}
	if t.policy.Net == policy.NetAllowlist {
		command.Proxy = proxyVariables
	}
	ended, err := t.box.Run(stopping, command, t.streams.Files, network.serve)
	blocked := network.close()
	finishWatching()
	if err != nil {
		return nil, err
	}
	result := &Result{
		ExitCode: ended.ExitCode, Stopped: ended.Stopped, Problem: ended.Problem, Usage: Usage(ended.Usage), Step: t.head.Step + 1, Shared: !ended.Last,
		Profile: t.policy.Profile, Backend: r.Mode.backend(), Blocked: blocked, Hints: t.hints, Changes: review.New(t.reviewOptions(nil)),
	}
	if len(blocked) > 0 && slices.Contains(t.policy.KillOn, policy.KillOnHost) {
		// It may have failed by itself before the signal arrived.
		result.Stopped, result.ExitCode = policy.KillOnHost, cmp.Or(result.ExitCode, 137)
	}
	if !t.joined && (t.policy.Memory > 0 || t.policy.Pids > 0) {
		result.Limiter = t.box.Enforcer()
	}
	t.record.ExitCode, t.record.Stopped, t.record.Usage, t.record.Duration = result.ExitCode, result.Stopped, result.Usage, time.Since(t.record.Started)
	return result, nil
}

// retire puts the run's directory away. Removing an overlay's work directories
// takes milliseconds, so that is left to the next run, which does it while it starts.
func (t *task) retire() error {
	if t.head.Run.Mode != overlaid {
		return fsx.RemoveAll(fsx.Disk, t.live()+"/run") // a whole copy must not lie around
	}
	return fsx.Disk.Rename(t.live()+"/run", t.live()+"/"+retired+t.head.Run.ID, 0)
}

const retired = "retired-"

func (w *Workspace) removeRetired() {
	names, _ := fsx.Disk.ReadDir(w.live())
	for _, name := range names {
		if strings.HasPrefix(name, retired) {
			_ = fsx.RemoveAll(fsx.Disk, w.live()+"/"+name) // or else the next run does
		}
	}
}

// leave records the command's end, and if it was the last, seals the step.
func (t *task) leave(ctx context.Context, result *Result, scanner *overlay.Scanner) error {
	p := t.project
	exit := func(l *ledger) error { return l.record(typeExit, event{Workspace: t.name, Command: &t.record}) }
	if result.Shared {
		defer t.lock.Close()
		defer t.box.Close()
		return p.updateWith(ctx, outwaitIt, exit)
	}
	t.tidying.Go(t.box.Wait) // the kernel takes the mounts down while we seal
	layer, entries, err := t.seal(t.head, scanner, false)
	if err == nil {
		err = p.updateWith(ctx, outwaitIt, func(l *ledger) error {
			h := l.Heads[t.name]
			if h == nil || h.Run == nil || h.Run.ID != t.head.Run.ID {
				return errors.New("the journal lost the run's record")
			} else if h.Run.Started.Equal(t.record.Started) {
				h.Run.command, h.Run.Ended = t.record, true
			} else if err := exit(l); err != nil {
				return err
			}
			if h.Run.Quiet && layer.ID == "" {
				result.Step = 0
			}
			return t.recordStep(l, h, layer, entries)
		})
	}
	if err == nil {
		err = t.retire()
	}
	t.tidying.Wait()
	t.lock.Close()
	if err != nil {
		return fault.New(fault.Failed, "the command ran, but its changes could not be sealed: %w", err).
			Next("they are kept, and the next ws command will try again; ws discard --purge%s drops them", t.flag())
	}
	if !isInternal(t.name) {
		result.Changes = review.Recorded(entries, t.reviewOptions(nil))
		result.Changes.Classify(ctx)
		result.Changes.Inspect(ctx, applyRules(t.config))
		p.collectSoon()
	}
	return nil
}
