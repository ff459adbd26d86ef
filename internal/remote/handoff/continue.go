package handoff

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/remote/artifact"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Continue records an artifact's only step as the next step of a workspace. The step must have been run over that
// workspace's view, as a pod's command is. The caller holds the workspace lock. Continue returns command with the
// step's duration and exit status filled in.
func Continue(
	ctx context.Context, w project.Workspace, h *store.Head, from *artifact.Artifact, command store.Command,
) (store.Command, error) {
	if len(from.Summary.Steps) != 1 {
		return command, artifact.Refuse("it has %d steps, and not one", len(from.Summary.Steps))
	}
	step := from.Summary.Steps[0]
	command.Duration = step.Duration
	command.ExitCode = step.ExitCode
	command.Stopped = clipped(step.Stopped)
	err := arrive(ctx, w.Project, from, func(a *arrival) error {
		defer a.git.Close()
		if err := a.buildOn(h); err != nil {
			return err
		}
		entries, err := a.step(ctx, step)
		if err != nil {
			return err
		}
		stack, layer, err := a.putOnTop(h, entries)
		if err != nil {
			return err
		}
		command.Output, err = w.Folder().KeepOutput(a.output)
		if err != nil {
			return err
		}
		stepped := store.Stepped{
			Workspace: w.Name,
			Head:      h.With(stack),
			Command:   command,
			Layer:     layer,
			Entries:   entries,
		}
		return w.Project.Store.Record(ctx, stepped)
	})
	if err == nil {
		tellLost(w, step)
	}
	return command, err
}

// tellLost tells the user what a pod has left out of a step. The pod's task could have written the lines.
func tellLost(w project.Workspace, step artifact.Step) {
	for _, line := range step.Lost[:min(len(step.Lost), mostLost)] {
		w.Project.Notify(fmt.Sprintf("%s: its pod %.500s", w.Name, text.Line(line)))
	}
}

// buildOn makes the arrival start from a head's git index and objects, and not from the real repository's alone.
func (a *arrival) buildOn(h *store.Head) error {
	shown, err := a.project.Store.Layers.Fold(h.CaughtUp())
	if err != nil {
		return err
	}
	if index := overlay.Find(shown, a.git.Repo.Dir+"/index"); index != nil {
		a.git.Index, err = index.After.Read()
		if err != nil {
			return err
		}
	}
	return a.git.Borrow(shown)
}

// putOnTop seals entries as a run over the head would have. It returns the new stack, and the layer of the entries.
func (a *arrival) putOnTop(h *store.Head, entries []overlay.Entry) (overlay.Stack, overlay.Layer, error) {
	layers := a.project.Store.Layers
	below, err := catchup.Adopt(layers, h.Stack, h.CatchUp, entries)
	if err != nil {
		return nil, overlay.Layer{}, err
	}
	earlier, err := layers.Fold(below)
	if err := cmp.Or(err, a.checkTree(overlay.Compose(earlier, entries))); err != nil {
		return nil, overlay.Layer{}, err
	}
	// The first move of HEAD makes the workspace stand still, from where the pod found it.
	moved := gitmerge.MovedHEAD(a.git.Repo, entries)
	if moved != nil && gitmerge.MovedHEAD(a.git.Repo, earlier) == nil {
		moved.Flags |= overlay.Rebased
	}
	return cover(layers, below, entries)
}
