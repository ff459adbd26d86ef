package pending

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ws/ws/internal/run/control"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Info summarises a workspace for a listing. workspace.Info explains the fields.
type Info struct {
	Project       string
	Name          string
	Steps         int
	Running       bool
	ExitCode      int
	Updated       time.Time
	Changes       int
	Added         int
	Removed       int
	Conflicts     int
	Findings      int
	Bytes         int64
	Problem       string
	SameAs        string
	Branch        string
	Ahead, Behind int
	Merged        bool
}

// List summarises each of a project's workspaces. A workspace whose changes can't be read is listed with its Problem.
// The journal is read once, and again only for the workspaces that have a run.
func List(ctx context.Context, p *project.Project) ([]Info, error) {
	state, err := p.Store.Current(ctx)
	if err != nil {
		return nil, err
	}
	heads := map[string]*store.Head{}
	for _, name := range state.Names() {
		heads[name] = state.Head(name)
	}
	steps, _ := p.Store.AllSteps(ctx, heads) // the stacks have most of the steps' files anyway
	config, configErr := p.Config()
	names := state.Names()
	ctx, endBatch := p.Repo().WithBatch(ctx)
	defer endBatch()
	summaries := make([]summary, len(names))
	_ = fsx.Parallel(len(names), func(i int) error {
		r := reading{workspace: project.Workspace{Project: p, Name: names[i]}, head: heads[names[i]]}
		err := cmp.Or(r.refresh(ctx), configErr)
		if r.head == nil {
			return nil
		}
		s := &summaries[i]
		if err == nil {
			*s, err = r.summarise(ctx, config)
		}
		if err != nil {
			s.Problem = err.Error()
		}
		s.Project, s.Name = p.Root, names[i]
		s.Steps, s.ExitCode, s.Updated = r.head.Step, r.head.Exit, r.head.Updated
		s.Running = r.running
		s.Bytes = r.size(steps[names[i]])
		return nil
	})
	var list []Info
	holders := map[string]string{} // by digest, the first workspace that has those changes
	for _, s := range summaries {
		if s.Digest != "" {
			s.SameAs = holders[s.Digest]
			holders[s.Digest] = cmp.Or(s.SameAs, s.Name)
		}
		if s.Name != "" {
			list = append(list, s.Info)
		}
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
func (r reading) size(steps []store.Step) int64 {
	s := r.workspace.Project.Store
	layers := slices.Concat(r.head.Stack, r.head.CatchUp, r.head.Ground.Lasting().Stored())
	for _, step := range steps {
		layers = append(append(layers, step.Layer), step.Head.Stack...)
	}
	dirs := map[string]bool{r.workspace.Folder().Dir(): true}
	for _, layer := range layers {
		if layer.ID != "" && !layer.IsFullCopy() { // all workspaces share that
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
