package workspace

import (
	"cmp"
	"context"
	"io"
	"runtime"
	"time"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/ops/attempts"
	"github.com/ws/ws/internal/remote/cluster"
	"github.com/ws/ws/internal/run/session"
)

// Attempt is one of several runs of a command, each in a fork of its own.
type Attempt struct {
	Workspace string `json:"workspace"`
	State     string `json:"state"` // waiting, running or ended
	ExitCode  int    `json:"exit_code"`
	Problem   string `json:"problem,omitempty"` // why it was stopped, gave no result, or is still waiting
}

// Succeeded reports whether it has ended by itself, with status 0.
func (a Attempt) Succeeded() bool {
	return a.State == attempts.Ended && a.ExitCode == 0 && a.Problem == ""
}

// AttemptOptions say how many to make.
type AttemptOptions struct {
	Count int
	Jobs  int // at a time; default 8 or the number of CPUs if that is more, and on a cluster all
	// Changed, if set, is told how all are going whenever that may have changed.
	Changed func([]Attempt)
}

func attemptsOf(all []attempts.Attempt) []Attempt {
	return convert(all, func(a attempts.Attempt) Attempt { return Attempt(a) })
}

func adaptChanged(changed func([]Attempt)) func([]attempts.Attempt) {
	return func(all []attempts.Attempt) {
		if changed != nil {
			changed(attemptsOf(all))
		}
	}
}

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

// Attempts forks the workspace as NAME-1 to NAME-N, and runs a command in each with $WS_ATTEMPT
// set to its number. Cancelling ctx stops them all, and keeps their changes.
func (w *Workspace) Attempts(ctx context.Context, cmd Command, o AttemptOptions) ([]Attempt, error) {
	inner, err := w.attemptCommand(cmd, o.Jobs)
	if err != nil {
		return nil, err
	}
	defer w.inner.Project.CollectSoon()
	jobs := cmp.Or(o.Jobs, max(8, runtime.NumCPU()))
	all, err := attempts.Run(ctx, w.inner, inner, o.Count, jobs, adaptChanged(o.Changed))
	return attemptsOf(all), err
}

// Output writes what the workspace's command printed, if that was an attempt.
func (w *Workspace) Output(ctx context.Context, to io.Writer) error {
	return attempts.Output(ctx, w.inner, to)
}

// KubeOptions say on which cluster to make attempts, and how many. The command needs a Sandbox.Image.
type KubeOptions struct {
	Context  string // kubectl's; default its current one
	Registry string // a repository that this machine and the pods can push to; default the key kube.registry
	Attempts int
	Jobs     int // at a time; default all
}

// Job is attempts on a cluster that are not all collected.
type Job struct {
	Project   string    `json:"project"`
	Name      string    `json:"name"`
	Workspace string    `json:"workspace"` // of which they are forks
	Context   string    `json:"context"`
	Namespace string    `json:"namespace"`
	Argv      []string  `json:"argv"`
	Started   time.Time `json:"started"`
	Attempts  []Attempt `json:"attempts"` // as of the last look

	record *cluster.Record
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
		record:    r,
	}
}

// Submit starts attempts as a Kubernetes Job, through the user's kubectl. Their workspaces
// are there at once, and get their steps from Collect, in this process or a later one.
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

// Manifests returns, as JSON, the objects that Submit would make.
func (w *Workspace) Manifests(ctx context.Context, cmd Command, o KubeOptions) ([][]byte, error) {
	inner, err := w.attemptCommand(cmd, o.Jobs)
	if err != nil {
		return nil, err
	}
	return cluster.Manifests(ctx, w.inner, inner, cluster.Options(o))
}

// Jobs lists the project's, without asking any cluster.
func (p *Project) Jobs(context.Context) ([]*Job, error) {
	records, err := cluster.Records(p.inner)
	return convert(records, p.jobOf), err
}

// Involves reports whether a workspace is one of the attempts, or their parent.
func (j *Job) Involves(workspace string) bool { return j.record.Involves(workspace) }

// Collect waits for every attempt, brings its result into its workspace, and deletes the Job.
// changed may be nil. If ctx ends, the Job goes on.
func (j *Job) Collect(ctx context.Context, changed func([]Attempt)) error {
	err := j.record.Collect(ctx, adaptChanged(changed))
	j.Attempts = attemptsOf(j.record.Progress())
	return err
}

// Kill collects the attempts that have ended, and deletes the Job. The changes of the others are lost.
func (j *Job) Kill(ctx context.Context) error {
	err := j.record.Kill(ctx)
	j.Attempts = attemptsOf(j.record.Progress())
	return err
}
