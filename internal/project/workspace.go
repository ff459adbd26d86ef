//go:build unix

package project

import (
	"cmp"
	"strings"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/store"
)

// Workspace names a workspace of a project. It need not exist.
type Workspace struct {
	Project *Project
	Name    string
	// WhileRunning lets operations go ahead though a task is running, as --live does.
	WhileRunning bool
	// KeepWarm is the ID of a warm run that is not to be ended for having no command.
	KeepWarm string
}

// Workspace checks a name that the user gave; "" is $WS_WORKSPACE, or else "default".
func (p *Project) Workspace(name string) (Workspace, error) {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	name = cmp.Or(name, p.defaultName())
	if len(name) > 64 || !strings.Contains(letters, name[:1]) || strings.Trim(name, letters+"._-") != "" {
		return Workspace{}, fault.New(fault.Usage, "%.80q is not a workspace name", name).
			Next("use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit")
	}
	return Workspace{Project: p, Name: name}, nil
}

func (p *Project) defaultName() string { return cmp.Or(p.Getenv("WS_WORKSPACE"), "default") }

// Live returns the directory of the workspace's runs.
func (w Workspace) Live() store.Live { return w.Project.Store.Live(w.Name) }

// Flag is how a hint names the workspace.
func (w Workspace) Flag() string {
	if w.Name == w.Project.defaultName() {
		return ""
	}
	return " -w " + w.Name
}

// Missing is the error for a workspace that must exist, and does not.
func (w Workspace) Missing() error {
	return fault.New(fault.Usage, "there is no workspace %q", w.Name).Next("ws list shows the workspaces")
}
