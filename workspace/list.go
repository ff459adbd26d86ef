//go:build linux

package workspace

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/review"
)

// Info sums up a workspace, for comparing it with others.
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
	Bytes     int64     `json:"bytes"`             // of its changed files, without caches
	Problem   string    `json:"problem,omitempty"` // why its changes can't be read
}

// Names returns the names of the project's workspaces. It is cheaper than List.
func (p *Project) Names(ctx context.Context) ([]string, error) {
	s, err := p.read(ctx)
	return s.names(), err
}

// List describes the project's workspaces.
func (p *Project) List(ctx context.Context) ([]Info, error) {
	s, err := p.read(ctx)
	if err != nil {
		return []Info{}, err
	}
	config := sync.OnceValues(p.config)
	list := []Info{}
	for _, name := range s.names() {
		w := &Workspace{p, name}
		info, exists := w.info(ctx, s.Heads[name], config)
		if exists {
			list = append(list, info)
		}
	}
	return list, nil
}

// info describes a workspace from its head, and reads the journal again only if that has a run.
func (w *Workspace) info(ctx context.Context, h *head, config func() (policy.Config, error)) (_ Info, exists bool) {
	running := false
	if h.Run != nil {
		now, isRunning, err := w.current(ctx)
		if err != nil {
			return w.outline(h, false).failing(err), true
		}
		h, running = now, isRunning
	}
	if h == nil {
		return Info{}, false
	}
	info := w.outline(h, running)
	settings, err := config()
	if err != nil {
		return info.failing(err), true
	}
	status, err := w.review(ctx, ReviewOptions{}, settings, h, running)
	if err != nil {
		return info.failing(err), true
	}
	info.measure(status.Review)
	return info, true
}

func (w *Workspace) outline(h *head, running bool) Info {
	info := Info{Project: w.project.root, Name: w.name, Steps: h.Step, Running: running, ExitCode: h.Exit, Updated: h.Updated}
	for _, layer := range h.Stack {
		info.Bytes += layer.Bytes
	}
	return info
}

func (i Info) failing(err error) Info {
	i.Problem = err.Error()
	return i
}

func (i *Info) measure(r *review.Review) {
	i.Changes, i.Conflicts, i.Findings = len(r.Listed()), len(r.Conflicts()), len(r.Findings)
	i.Added, i.Removed = r.Lines()
}

// All returns every project that has state, including those that were moved or deleted.
func (p *Project) All() ([]*Project, error) {
	dirs, err := fsx.List(p.state + "/projects")
	var all []*Project
	for _, dir := range dirs {
		path := p.state + "/projects/" + dir.Name
		if root, _ := fsx.ReadFile(fsx.Disk, path+"/project"); p.at(string(root)).store.Dir == path {
			all = append(all, p.at(string(root)))
		}
	}
	return all, err
}

// Task is a running sandbox.
type Task struct {
	Project   string    `json:"project"`
	Workspace string    `json:"workspace"`
	Argv      []string  `json:"argv"` // of its first command
	Profile   string    `json:"profile"`
	Started   time.Time `json:"started"`
	Usage     Usage     `json:"usage"`
}

// Tasks lists what is running in the project.
func (p *Project) Tasks(ctx context.Context) ([]Task, error) {
	s, err := p.read(ctx)
	tasks := []Task{}
	for _, name := range s.names() {
		box, gone := sandbox.Connect((&Workspace{p, name}).live() + "/run/control")
		if gone != nil {
			continue
		}
		usage, err := box.Query()
		if r := s.Heads[name].Run; r != nil && (err == nil || err == sandbox.ErrNoAnswer) {
			tasks = append(tasks, Task{p.root, name, text.Convert[string](r.Argv), r.Profile, r.Started, Usage(usage)})
		}
		box.Close()
	}
	return tasks, err
}

// Kill stops every process in the workspace, and reports whether there were any.
// It returns when their changes are sealed.
func (w *Workspace) Kill(ctx context.Context) (killed bool, err error) {
	if !w.project.known() {
		return false, nil
	}
	victim := ""
	waiting, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	err = w.settled(waiting, func(l *ledger, h *head, running *sandbox.Sandbox) error {
		if running == nil || victim != "" && victim != h.Run.ID {
			return nil
		}
		_ = running.Kill("killed") // if it is ending by itself, so much the better
		if victim == "" {
			victim = h.Run.ID
			if err := l.record(typeKill, event{Workspace: w.name}); err != nil {
				return fmt.Errorf("the task was stopped, but: %w", err)
			}
		}
		return errBusy
	})
	if victim != "" && (isSuspended(err) || errors.Is(err, context.DeadlineExceeded)) && ctx.Err() == nil {
		err = nil // its ws is suspended, and will seal the step when it is resumed
	}
	return victim != "", err
}
