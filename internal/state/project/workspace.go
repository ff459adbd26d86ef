package project

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/state/store"
)

// Workspace names a workspace of a project. The workspace need not exist.
type Workspace struct {
	Project *Project
	Name    string
	// WhileRunning lets operations go ahead though a task is running, as --live does.
	WhileRunning bool
	// KeepWarm is the ID of a run whose warm sandbox must not be ended, even though it has no command.
	KeepWarm string
}

// Workspace returns the workspace with a name that the user gave, or an error if the name is not valid. An empty name
// means $WS_WORKSPACE, or else "default".
func (p *Project) Workspace(name string) (Workspace, error) {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	name = cmp.Or(name, p.defaultName())
	if dashed := strings.ReplaceAll(name, "/", "-"); dashed != name && len(name) <= 64 {
		return Workspace{}, fault.New(fault.Usage, "%q is not a workspace name", name).
			Next("the workspace of a branch has a dash for each slash, as in %q", dashed)
	}
	if len(name) > 64 || !strings.Contains(letters, name[:1]) || strings.Trim(name, letters+"._-") != "" {
		return Workspace{}, fault.New(fault.Usage, "%.80q is not a workspace name", name).
			Next("use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit")
	}
	return Workspace{Project: p, Name: name}, nil
}

func (p *Project) defaultName() string { return cmp.Or(p.Getenv("WS_WORKSPACE"), "default") }

// Folder returns the workspace's folder in the state directory.
func (w Workspace) Folder() store.Folder { return w.Project.Store.Folder(w.Name) }

// Flag returns the flag that a hint adds to a command to name the workspace, such as " -w fix". It returns "" for the
// default workspace.
func (w Workspace) Flag() string {
	if w.Name == w.Project.defaultName() {
		return ""
	}
	return " -w " + w.Name
}

// CheckKnown fails where the answer "nothing is pending" would mislead. That is so if the project has never had a
// workspace of this name, or if this process is inside a task or a mount, from where the real state can't be reached.
func (w Workspace) CheckKnown(ctx context.Context) error {
	s := w.Project.Store
	if own := w.Project.Getenv("WS_SANDBOX"); own != "" && !s.Known() {
		return fault.New(fault.Usage, "this is inside the sandbox of workspace %q, which is out of reach here", own).
			Next("leave the sandbox, or run that in another terminal")
	}
	if w.Project.IsInMount() {
		return fault.New(fault.Usage, "%s is in the mount of a workspace", text.Path(w.Project.Root)).
			Next("run that in the real project")
	}
	if w.Name == "default" {
		return nil
	}
	hasHad, err := s.HasHad(ctx, w.Name)
	if hasHad || err != nil {
		return err
	}
	state, err := s.Current(ctx)
	if err != nil {
		return err
	}
	return fault.New(fault.Usage, "there is no workspace %q; this project has %s", w.Name,
		cmp.Or(text.Some(state.Names(), 20), "none")).Next("ws list shows the workspaces")
}

// IsInMount reports whether the project's directory is served by ws mount.
func (p *Project) IsInMount() bool {
	if !fsx.IsFUSE(p.Root) {
		return false
	}
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("fuse.ws")) // an unreadable table shows no mount
	return slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return fsx.Within(p.Root, m.Mountpoint) })
}

// DropTornCaches calls store.Folder.TrashTornCaches, and tells the user if any caches were dropped.
func (w Workspace) DropTornCaches() error {
	wereTorn, err := w.Folder().TrashTornCaches()
	if wereTorn {
		w.Project.Notify(fmt.Sprintf("the machine went down before the caches of workspace %q were stored, "+
			"so those start afresh", w.Name))
	}
	return err
}

// Missing returns the error for a workspace that must exist, and does not.
func (w Workspace) Missing() error {
	return fault.New(fault.Usage, "there is no workspace %q", w.Name).Next("ws list shows the workspaces")
}

// IsInSandbox reports whether this process is a task of another ws.
func (p *Project) IsInSandbox() bool { return p.Getenv("WS_SANDBOX") != "" }
