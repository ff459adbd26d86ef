package pending

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/project"
)

// Info summarises a workspace for a listing. workspace.Info explains the fields.
type Info struct {
	Project   string
	Name      string
	Steps     int
	Running   bool
	ExitCode  int
	Updated   time.Time
	Changes   int
	Added     int
	Removed   int
	Conflicts int
	Findings  int
	Bytes     int64
	Problem   string
	SameAs    string
}

// List summarises each of a project's workspaces. A workspace whose changes can't be read is listed with its Problem.
// The journal's state is read once, and again only for the workspaces that have a run.
func List(ctx context.Context, p *project.Project) (list []Info, _ error) {
	state, err := p.Store.Current(ctx)
	if err != nil {
		return nil, err
	}
	config, configErr := p.Config()
	holders := map[string]string{} // by digest, the first workspace that has those changes
	for _, name := range state.Names() {
		r := reading{workspace: project.Workspace{Project: p, Name: name}, head: state.Head(name)}
		err := r.refresh(ctx)
		if r.head == nil {
			continue
		}
		info := Info{
			Project: p.Root, Name: name, Steps: r.head.Step, Running: r.running,
			ExitCode: r.head.Exit, Updated: r.head.Updated, Bytes: r.size(ctx),
		}
		err = cmp.Or(err, configErr)
		if err == nil {
			err = r.measure(ctx, config, &info, holders)
		}
		if err != nil {
			info.Problem = err.Error()
		}
		list = append(list, info)
	}
	return list, nil
}

// refresh finds out whether the head's run, if it has one, is still going, and reads the head again.
func (r *reading) refresh(ctx context.Context) error {
	if !r.head.HasRun() {
		return nil
	}
	h, running, err := control.Current(ctx, r.workspace)
	if err == nil {
		r.head = h
		r.running = running
	}
	return err
}

// size returns the space that the workspace takes. A file that several of its layers have counts once.
func (r reading) size(ctx context.Context) int64 {
	s := r.workspace.Project.Store
	layers := slices.Concat(r.head.Stack, r.head.CatchUp)
	steps, _ := s.Steps(ctx, r.head) // the stack has most of the steps' files anyway
	for _, step := range steps {
		layers = append(append(layers, step.Layer), step.Head.Stack...)
	}
	dirs := map[string]bool{r.workspace.Folder().Dir(): true}
	for _, layer := range layers {
		if layer.ID != "" {
			dirs[s.Layers.Path(layer.ID)] = true
		}
	}
	used := map[uint64]int64{} // by inode
	for dir := range dirs {
		_ = fsx.Walk(dir, func(_ string, st fsx.Stat) bool { // a running task may be moving the files
			if !st.IsDir() {
				used[st.Ino] = st.Used
			}
			return true
		})
	}
	total := int64(0)
	for _, bytes := range used {
		total += bytes
	}
	return total
}

func (r reading) measure(ctx context.Context, config policy.Config, info *Info, holders map[string]string) error {
	status, err := r.review(ctx, config, Query{})
	if err != nil {
		return err
	}
	info.Changes = len(status.Listed())
	info.Conflicts = len(status.Conflicts())
	info.Findings = len(status.Findings)
	info.Added, info.Removed = status.Lines()
	// Attempts that agree still differ in their builds, and in the times of their commits.
	files := slices.DeleteFunc(status.Listed(), func(c *plan.Change) bool {
		return c.Scope != plan.Project || c.Folded()
	})
	if len(files) > 0 {
		digest := plan.DigestOf(files...)
		info.SameAs = holders[digest]
		holders[digest] = cmp.Or(holders[digest], info.Name)
	}
	return nil
}
