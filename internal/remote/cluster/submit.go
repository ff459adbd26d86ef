package cluster

import (
	"cmp"
	"context"
	"errors"

	"github.com/ws/ws/internal/ops/attempts"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/remote/kube"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/sandbox/gvisor"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Options say on which Kubernetes cluster Submit runs a command, and how many times. workspace.KubeOptions explains the
// fields.
type Options struct {
	Context  string
	Registry string
	Attempts int
	Jobs     int
}

// submission holds the state of one Submit.
type submission struct {
	workspace  project.Workspace
	command    session.Command
	plan       *session.Plan
	settings   policy.Kube
	repository name.Repository
	forks      []project.Workspace
	job        kube.Job
	env        []string
	withheld   func(path string, isDir bool) bool
}

func prepare(ctx context.Context, w project.Workspace, cmd session.Command, o Options) (s *submission, err error) {
	s = &submission{workspace: w, command: cmd}
	if len(cmd.Sandbox.Secret) > 0 {
		return nil, refuse("--secret has no broker there", useKubeSecret)
	}
	s.plan, err = session.NewPlan(w, cmd)
	if err != nil {
		return nil, err
	}
	var skipped bool
	s.settings, skipped = s.plan.Config.Kube()
	if skipped {
		w.Project.Notify("the [kube] table of .ws.toml is skipped; read it, then run: ws trust")
	}
	s.repository, err = name.NewRepository(cmp.Or(o.Registry, s.settings.Registry), name.StrictValidation)
	if err != nil {
		return nil, refuse("it needs a repository that you and the cluster both reach",
			"name it, with no tag: --registry HOST/NAME")
	}
	if err := cmp.Or(s.checkPolicy(), s.chooseVariables()); err != nil {
		return nil, err
	}
	s.forks, err = attempts.Workspaces(ctx, w, o.Attempts)
	if err != nil {
		return nil, err
	}
	p := s.plan.Policy
	s.job = kube.Job{
		Name:     "ws-" + overlay.NewID(),
		Command:  text.Command(s.plan.Record.Args()...),
		Results:  s.repository.Name(),
		Attempts: o.Attempts,
		Jobs:     min(cmp.Or(o.Jobs, o.Attempts), o.Attempts),

		Timeout: p.Timeout,
		Memory:  p.Memory,
		Disk:    p.Disk,
		CPUs:    p.CPUs,

		Patience:     s.settings.Patience,
		RuntimeClass: s.settings.RuntimeClass,
		NodeSelector: s.settings.NodeSelector,
		Login:        s.settings.Login,
		Secrets:      s.settings.Secrets,
	}
	s.job.Image = s.repository.Tag(s.job.Name).Name()
	if p.Net == policy.NetNone {
		err = s.confineToRegistry(ctx)
	}
	return s, err
}

// Manifests returns the Kubernetes objects that Submit would create, as JSON. It changes nothing, and asks
// neither the registry nor the cluster, so it lacks what Submit learns from those.
func Manifests(ctx context.Context, w project.Workspace, cmd session.Command, o Options) ([][]byte, error) {
	s, err := prepare(ctx, w, cmd, o)
	if err != nil {
		return nil, err
	}
	s.job.Namespace = s.settings.Namespace
	return s.job.Manifests(), nil
}

// Submit proves that results can be pushed, forks the workspace for each attempt, pushes the pods' image, and creates
// the Job. It returns the Job's record, whose Collect waits for the results. If Submit fails, it removes the forks.
func Submit(ctx context.Context, w project.Workspace, cmd session.Command, o Options) (*Record, error) {
	s, err := prepare(ctx, w, cmd, o)
	if err != nil {
		return nil, err
	}
	p := w.Project
	if !gvisor.IsStatic(ownProgram) {
		return nil, refuse("ws goes into the image, so it must be a static program", "build it with CGO_ENABLED=0")
	}
	r := &Record{
		Name:      s.job.Name,
		Workspace: w.Name,
		Results:   s.job.Results,
		Command:   s.plan.Record,
		Patience:  s.settings.Patience,
		Cluster:   kube.Cluster{Context: o.Context, Namespace: s.settings.Namespace, Env: p.Env},
		project:   p,
	}
	if err := r.Cluster.Resolve(ctx); err != nil {
		return nil, err
	}
	contacted, err := s.provePush(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.fitNetwork(ctx, r.Cluster, contacted); err != nil {
		return nil, err
	}
	s.job.Defaulted = r.Cluster.DefaultedRequests(ctx)
	// The lock keeps any other ws from collecting the Job while it is being created.
	err = r.withLock(ctx, func() error {
		head, err := s.fork(ctx, r)
		if err == nil {
			err = s.launch(ctx, r, head)
		}
		if err != nil {
			return errors.Join(err, s.takeBack(context.WithoutCancel(ctx), r))
		}
		return nil
	})
	return r, err
}

// fork creates the attempts' workspaces, and returns the head that they start from. The forks also keep that head's
// layers from being collected.
func (s *submission) fork(ctx context.Context, r *Record) (head *store.Head, err error) {
	err = s.plan.CaughtUp(ctx, func(h *store.Head) error {
		head = h
		return s.workspace.Project.Store.Update(ctx, func(l *store.Ledger) error {
			for _, fork := range s.forks {
				if l.Head(fork.Name) != nil {
					return pending.NameTaken(fork.Name)
				}
				if err := l.Record(store.Forked{Workspace: fork.Name, From: s.workspace.Name, Head: h}); err != nil {
					return err
				}
				waiting := attempts.Attempt{Workspace: fork.Name, State: attempts.Waiting}
				r.Attempts = append(r.Attempts, attempt{Attempt: waiting, Since: l.Head(fork.Name).Since})
			}
			r.Tip = h.Tip
			r.Stack = h.Stack
			return nil
		})
	})
	return head, err
}

func (s *submission) launch(ctx context.Context, r *Record, head *store.Head) error {
	if err := r.save(); err != nil {
		return err
	}
	digest, size, err := s.pushImage(ctx, head)
	if err != nil {
		return err
	}
	s.job.Image = s.repository.Digest(digest).Name()
	if s.job.Disk > 0 {
		s.job.Disk += size // a pod works on a copy
	}
	r.Command.Image = digest
	r.MayExist = true
	pushed := store.Pushed{Workspace: s.workspace.Name, To: s.repository.Tag(s.job.Name).Name(), Digest: digest}
	if err := errors.Join(s.workspace.Project.Store.Record(ctx, pushed), r.save()); err != nil {
		return err
	}
	return r.Cluster.Create(ctx, s.job)
}

// takeBack removes the Job, the forks and the record, after the Job could not be started.
func (s *submission) takeBack(ctx context.Context, r *Record) error {
	if r.MayExist {
		_ = r.Cluster.Delete(ctx, r.Name) // usually no Job was made, and this fails too
	}
	err := s.workspace.Project.Store.Update(ctx, func(l *store.Ledger) (err error) {
		for _, a := range r.Attempts {
			if h := l.Head(a.Workspace); r.isAsForked(a, h) && !h.HasRun() {
				err = errors.Join(err, l.Record(store.Set{Workspace: a.Workspace}))
			}
		}
		return err
	})
	return errors.Join(err, r.remove())
}
