package workspace

import (
	"context"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/remote/cluster"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
)

// Init must be called first thing in main, or TestMain. In a process that this
// package started as a helper, it does the helper's work and never returns.
func Init() {
	fsx.ServeUnlock()
	session.ServeTurn()
	cluster.Serve()
	initialised = true
	mount.Serve()
	project.ServeCollector(func(p *project.Project) {
		// Nobody is listening, so errors wait for ws gc.
		_, _ = pending.Collect(context.Background(), p, pending.SpareCopies)
	})
}

var initialised bool

// Options say which project to open. The zero value is what the command line does.
type Options struct {
	Dir     string   // where to look from, and what relative paths start at; default the current directory
	Project string   // the project itself, instead of looking for it
	Env     []string // default os.Environ(); tasks and git get it, and HOME and WS_HOME are read from it
	// NoCollector keeps this program from ever starting the background process that
	// collects garbage, mostly once an hour. Call GC instead: each run leaves some.
	NoCollector bool

	// Notify gets things that the user should hear of, such as a recovery.
	Notify func(message string)
	// Progress is called during long work, from any goroutine.
	Progress func(what string, done, total int)
}

// Project is a directory that tasks run over.
type Project struct {
	inner *project.Project
}

// Open finds a project. It creates nothing.
func Open(o Options) (*Project, error) {
	if !initialised {
		return nil, fault.New(fault.Usage, "the program has not called workspace.Init").
			Next("call it first thing in main")
	}
	inner, err := project.Open(project.Options(o))
	if err != nil {
		return nil, err
	}
	return &Project{inner: inner}, nil
}

// Root returns the project's absolute path.
func (p *Project) Root() string {
	return p.inner.Root
}

// Removed reports whether the project's directory is no longer there. It may only have been moved, or unmounted.
func (p *Project) Removed() bool {
	return p.inner.Store.Removed()
}

// All returns every project that has state, including those that were moved or deleted.
func (p *Project) All() ([]*Project, error) {
	found, err := p.inner.All()
	return convert(found, func(inner *project.Project) *Project { return &Project{inner: inner} }), err
}

// Trust accepts the project's .ws.toml as it is now, so that it may loosen the
// sandbox and its checks may use the network; or takes that back. It returns the file's path.
func (p *Project) Trust(ctx context.Context, trusted bool) (string, error) {
	return p.inner.ConfigFile(), p.inner.Trust(ctx, trusted)
}

// Workspace is a named set of pending changes. It exists from its first run
// until an apply or discard leaves nothing in it.
type Workspace struct {
	project *Project
	inner   project.Workspace
	warm    *session.WarmSandbox // nil unless it is from Warm
}

// Workspace returns the workspace of that name; "" is $WS_WORKSPACE, or else "default".
func (p *Project) Workspace(name string) (*Workspace, error) {
	inner, err := p.inner.Workspace(name)
	if err != nil {
		return nil, err
	}
	return &Workspace{project: p, inner: inner}, nil
}

// Name returns the workspace's name.
func (w *Workspace) Name() string {
	return w.inner.Name
}

// CheckKnown fails with ErrUsage if the project has never had a workspace of this name, other than "default", or if
// this process is in a sandbox that hides the workspaces. To other methods, such a workspace has no changes.
func (w *Workspace) CheckKnown(ctx context.Context) error { return w.inner.CheckKnown(ctx) }

// Project returns the project that the workspace is over.
func (w *Workspace) Project() *Project {
	return w.project
}
