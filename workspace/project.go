package workspace

import (
	"context"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/ops/mount"
	"github.com/ws/ws/internal/ops/moving"
	"github.com/ws/ws/internal/ops/pending"
	"github.com/ws/ws/internal/remote/cluster"
	"github.com/ws/ws/internal/run/session"
	"github.com/ws/ws/internal/state/project"
)

// Init must be the first call in main, or in TestMain. This package starts the same program again for its helper
// processes. In such a process Init does the helper's work and never returns; in any other it returns at once.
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

// Options say which project to open, and how. The zero value finds the project as the command line does.
type Options struct {
	// Dir is where the search for the project starts, and what relative paths are relative to. The default is the
	// current directory.
	Dir string
	// Project, if set, is the project's directory, and there is no search.
	Project string
	// Env is the user's environment, by default os.Environ(). Tasks and git inherit it, and ws reads HOME and WS_HOME
	// from it.
	Env []string
	// NoCollector keeps this program from starting the background process that collects garbage, usually once an hour.
	// Each run leaves some garbage, so call Project.GC instead.
	NoCollector bool

	// Notify, if set, receives messages that the user should see, such as that a crashed apply was recovered.
	Notify func(message string)
	// Progress, if set, is called during long work, from any goroutine.
	Progress func(what string, done, total int)
}

// Project is a directory of the user's that tasks run over. Open returns one.
type Project struct {
	inner *project.Project
}

// Open finds a project. That is the nearest directory, from Options.Dir upward and short of home, that holds .git or
// .ws.toml. Failing that it is the nearest directory that has a workspace, or else Options.Dir itself. Open creates
// nothing on disk, but if the project has moved, its state follows.
func Open(o Options) (*Project, error) {
	if !initialised {
		return nil, fault.New(fault.Usage, "the program has not called workspace.Init").
			Next("call it first thing in main")
	}
	inner, err := project.Open(project.Options(o))
	if err != nil {
		return nil, err
	}
	if err := moving.Follow(context.Background(), inner); err != nil {
		return nil, err
	}
	return &Project{inner: inner}, nil
}

// Root returns the project's absolute path.
func (p *Project) Root() string {
	return p.inner.Root
}

// Removed reports whether the project's directory is gone. The directory may only have been moved or unmounted.
func (p *Project) Removed() bool {
	return p.inner.Store.Removed()
}

// All returns every project in the same state directory as p, including projects that were moved or deleted.
func (p *Project) All() ([]*Project, error) {
	found, err := p.inner.All()
	return convert(found, func(inner *project.Project) *Project { return &Project{inner: inner} }), err
}

// Trust accepts the project's .ws.toml as it is now, or with trusted false withdraws that acceptance. Only a trusted
// file may loosen the sandbox, or let its checks use the network. Trust returns the file's path.
func (p *Project) Trust(ctx context.Context, trusted bool) (string, error) {
	return p.inner.ConfigFile(), p.inner.Trust(ctx, trusted)
}

// Workspace is a named set of pending changes to a project. It exists from its first run until an apply or a discard
// leaves nothing in it. A Workspace value is only a handle, and may name a workspace that does not exist yet.
type Workspace struct {
	project *Project
	inner   project.Workspace
	warm    *session.WarmSandbox // nil unless the handle is from Warm
}

// Workspace returns a handle on the named workspace, and creates nothing. The name "" stands for $WS_WORKSPACE, or for
// "default" if that is not set.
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

// CheckKnown catches a mistyped name, which other methods would treat as a workspace with no changes. It fails with
// ErrUsage if the project has never had a workspace of this name, unless the name is "default". It also fails if this
// process is in a sandbox that hides the workspaces.
func (w *Workspace) CheckKnown(ctx context.Context) error { return w.inner.CheckKnown(ctx) }

// Project returns the project that the workspace belongs to.
func (w *Workspace) Project() *Project {
	return w.project
}
