package workspace

import (
	"cmp"
	"context"
	"io"
	"runtime"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/ops/attempts"
	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/remote/cluster"
	"github.com/ws/ws/internal/run/detached"
	"github.com/ws/ws/internal/run/session"
)

// Attempt is one of several runs of the same command, each in its own fork of a workspace.
type Attempt struct {
	Workspace string `json:"workspace"` // the name of the fork
	State     string `json:"state"`     // waiting, running or ended
	ExitCode  int    `json:"exit_code"`
	Problem   string `json:"problem,omitempty"` // why the attempt was stopped, gave no result, or is still waiting
}

// Succeeded reports whether the attempt's command has ended by itself, with status 0.
func (a Attempt) Succeeded() bool {
	return a.State == attempts.Ended && a.ExitCode == 0 && a.Problem == ""
}

// AttemptOptions say how many attempts to make, and how to report on them.
type AttemptOptions struct {
	// Count is the number of attempts, from 1 to 1000.
	Count int
	// Jobs is how many attempts run at a time. The default is 8, or the number of CPUs if that is more.
	Jobs int
	// Changed, if set, is called with the state of every attempt whenever an attempt starts or ends.
	Changed func([]Attempt)
}

func attemptsOf(all []attempts.Attempt) []Attempt {
	return convert(all, func(a attempts.Attempt) Attempt { return Attempt(a) })
}

// adaptChanged turns the caller's callback, which may be nil, into a callback for the internal packages.
func adaptChanged(changed func([]Attempt)) func([]attempts.Attempt) {
	return func(all []attempts.Attempt) {
		if changed != nil {
			changed(attemptsOf(all))
		}
	}
}

// attemptCommand is Workspace.command for attempts. It refuses the settings that several runs can't share.
func (w *Workspace) attemptCommand(cmd Command, jobs int) (session.Command, error) {
	hasOwn := cmd.Stdin != nil || cmd.Stdout != nil || cmd.Stderr != nil || cmd.Foreground || len(cmd.Publish) > 0
	if hasOwn || jobs < 0 {
		return session.Command{},
			fault.New(fault.Usage, "attempts have no streams, terminal or ports, and at least one runs at a time").
				Next("leave those out; Workspace.Output has what each printed")
	}
	inner := w.command(cmd)
	inner.Warm = nil
	return inner, nil
}

// Attempts forks the workspace as NAME-1 to NAME-N, runs the command in each fork with $WS_ATTEMPT set to the fork's
// number, and waits for all to end. The command can't have streams or ports, or be in the Foreground; Output returns
// what each attempt printed. Cancelling ctx stops every attempt, and keeps their changes.
//
// Attempts that would share the host's network get a private one each, unless Sandbox.Net is host.
func (w *Workspace) Attempts(ctx context.Context, cmd Command, o AttemptOptions) ([]Attempt, error) {
	defer mount.AwaitAll(w.inner.Project)
	inner, err := w.attemptCommand(cmd, o.Jobs)
	if err != nil {
		return nil, err
	}
	defer w.inner.Project.CollectSoon()
	jobs := cmp.Or(o.Jobs, max(8, runtime.NumCPU()))
	all, err := attempts.Run(ctx, w.inner, inner, o.Count, jobs, adaptChanged(o.Changed))
	return attemptsOf(all), err
}

// Output writes what the workspace's attempt and its detached commands have printed. The output of other commands is
// not kept.
func (w *Workspace) Output(ctx context.Context, to io.Writer) error {
	hasAttempt, err := attempts.Output(ctx, w.inner, to)
	if err != nil {
		return err
	}
	hasDetached, err := detached.Output(w.inner, to)
	if hasAttempt || hasDetached {
		return err
	}
	return fault.New(fault.Failed, "no output is kept of workspace %q", w.Name()).
		Next("only that of --detach, --attempts and --kube is")
}

// KubeOptions say on which Kubernetes cluster to make attempts, and how many. The command needs a Sandbox.Image.
type KubeOptions struct {
	// Context names one of kubectl's contexts. The default is kubectl's current context.
	Context string
	// Registry is a repository that both this machine and the pods can push to. The project and the results travel
	// through it. The default is kube.registry in the configuration.
	Registry string
	// Attempts is the number of attempts.
	Attempts int
	// Jobs is how many attempts run at a time. The default is all of them.
	Jobs int
}

// Job is a Kubernetes Job that runs attempts whose results have not all been collected.
type Job struct {
	Project   string    `json:"project"`   // the project's path
	Name      string    `json:"name"`      // the Job's name on the cluster
	Workspace string    `json:"workspace"` // the workspace that the attempts are forks of
	Context   string    `json:"context"`
	Namespace string    `json:"namespace"`
	Argv      []string  `json:"argv"`
	Started   time.Time `json:"started"`
	Attempts  []Attempt `json:"attempts"` // as of when the cluster was last asked

	project *Project
	record  *cluster.Record
}

func (p *Project) jobOf(r *cluster.Record) *Job {
	return &Job{
		Project:   p.Root(),
		Name:      r.Name,
		Workspace: r.Workspace,
		Context:   r.Cluster.Context,
		Namespace: r.Cluster.Namespace,
		Argv:      r.Command.Args(),
		Started:   r.Command.Started,
		Attempts:  attemptsOf(r.Progress()),
		project:   p,
		record:    r,
	}
}

// Submit starts attempts as a Kubernetes Job, through the user's kubectl, and does not wait for them. The attempts'
// workspaces exist at once. They get their steps from Job.Collect, in this process or a later one.
func (w *Workspace) Submit(ctx context.Context, cmd Command, o KubeOptions) (*Job, error) {
	inner, err := w.attemptCommand(cmd, o.Jobs)
	if err != nil {
		return nil, err
	}
	r, err := cluster.Submit(ctx, w.inner, inner, cluster.Options(o))
	if err != nil {
		return nil, err
	}
	return w.project.jobOf(r), nil
}

// Manifests returns, as JSON, the Kubernetes objects that Submit would create.
func (w *Workspace) Manifests(ctx context.Context, cmd Command, o KubeOptions) ([][]byte, error) {
	inner, err := w.attemptCommand(cmd, o.Jobs)
	if err != nil {
		return nil, err
	}
	return cluster.Manifests(ctx, w.inner, inner, cluster.Options(o))
}

// Jobs lists the project's Jobs that are not collected yet. It reads local records, and asks no cluster.
func (p *Project) Jobs(context.Context) ([]*Job, error) {
	records, err := cluster.Records(p.inner)
	return convert(records, p.jobOf), err
}

// Involves reports whether the named workspace is one of the Job's attempts, or the workspace that they are forks of.
func (j *Job) Involves(workspace string) bool { return j.record.Involves(workspace) }

// Collect waits for every attempt, brings each result into the attempt's workspace, and deletes the Job from the
// cluster. It reports progress to changed, which may be nil. If ctx ends first, the Job keeps running.
func (j *Job) Collect(ctx context.Context, changed func([]Attempt)) error {
	defer mount.AwaitAll(j.project.inner)
	err := j.record.Collect(ctx, adaptChanged(changed))
	j.Attempts = attemptsOf(j.record.Progress())
	return err
}

// Kill collects the attempts that have ended, and deletes the Job. The changes of unfinished attempts are lost.
func (j *Job) Kill(ctx context.Context) error {
	err := j.record.Kill(ctx)
	j.Attempts = attemptsOf(j.record.Progress())
	return err
}
