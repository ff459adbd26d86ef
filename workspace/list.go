package workspace

import (
	"context"
	"slices"
	"time"

	"github.com/ws/ws/internal/ops/pending"
)

// Info sums up a workspace, for comparing it with other workspaces.
type Info struct {
	Project   string    `json:"project"`
	Name      string    `json:"name"`
	Steps     int       `json:"steps"`
	Running   bool      `json:"running"`
	ExitCode  int       `json:"exit_code"` // of the latest step
	Updated   time.Time `json:"updated"`
	Changes   int       `json:"changes"`
	Added     int       `json:"added_lines"`
	Removed   int       `json:"removed_lines"`
	Conflicts int       `json:"conflicts"`
	Findings  int       `json:"findings"`
	Bytes     int64     `json:"bytes"`             // disk space of its steps, caches and /tmp
	Problem   string    `json:"problem,omitempty"` // why its changes can't be read, if they can't
	// SameAs names the first workspace in the list that changes the project's files in the same way, if there is one.
	SameAs string `json:"same_as,omitempty"`
	// These are as in Branch. Branch is "" unless the workspace has a HEAD of its own.
	Branch string `json:"branch"`
	Ahead  int    `json:"ahead"`
	Behind int    `json:"behind"`
	Merged bool   `json:"merged"`
}

// Names returns the names of the project's workspaces. It is cheaper than List.
func (p *Project) Names(ctx context.Context) ([]string, error) {
	state, err := p.inner.Store.Current(ctx)
	return slices.DeleteFunc(state.Names(), func(name string) bool { return state.Head(name).IsOnlyWarm() }), err
}

// Others returns the names of the project's other workspaces that have changes, or a running task.
func (w *Workspace) Others(ctx context.Context) ([]string, error) {
	state, err := w.inner.Project.Store.Current(ctx)
	others := []string{}
	for _, name := range state.Names() {
		h := state.Head(name)
		if name != w.Name() && (len(h.Stack) > 0 || h.HasRun() && !h.Run.Warm) {
			others = append(others, name)
		}
	}
	return others, err
}

// List returns a summary of each of the project's workspaces.
func (p *Project) List(ctx context.Context) ([]Info, error) {
	list, err := pending.List(ctx, p.inner)
	return convert(list, func(i pending.Info) Info { return Info(i) }), err
}
