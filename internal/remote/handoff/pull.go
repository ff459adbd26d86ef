package handoff

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/net/registry"
	"github.com/ws/ws/internal/remote/artifact"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Open opens the artifact at place, which is a file's path or a reference in a registry.
func Open(ctx context.Context, p *project.Project, place string) (*artifact.Artifact, error) {
	if artifact.IsFile(place) {
		return artifact.OpenFile(p.Absolute(place))
	}
	if err := checkNamesRegistry(place); err != nil {
		return nil, err
	}
	reference, err := registry.Parse(place)
	if err != nil {
		return nil, err
	}
	return artifact.OpenRemote(registry.WithNotice(ctx, p.Notify), reference)
}

// Pull creates a workspace from the artifact at place, and returns the workspace and its head. If name is "", the
// workspace gets the name that it was pushed under.
func Pull(ctx context.Context, p *project.Project, place, name string) (w project.Workspace, h *store.Head, _ error) {
	if err := p.Store.Usable(); err != nil {
		return w, nil, err
	}
	from, err := Open(ctx, p, place)
	if err != nil {
		return w, nil, err
	}
	defer from.Close()
	w, err = p.Workspace(cmp.Or(name, from.Summary.Workspace))
	if err != nil {
		return w, nil, err
	}
	state, err := p.Store.Current(ctx)
	if err != nil {
		return w, nil, err
	}
	if state.Head(w.Name) != nil {
		return w, nil, taken(w.Name)
	}
	origin := store.Origin{From: text.Raw(place), Digest: from.Digest, By: clipped(from.Summary.By)}
	origin.Key, origin.Signed = from.Signer()
	if origin.Key != "" && !origin.Signed {
		return w, nil, artifact.Refuse("the signature of key %s does not hold: it has been changed", origin.Key)
	}
	err = arrive(ctx, p, from, func(a *arrival) error {
		steps, err := a.layers(ctx)
		if err == nil {
			h, err = a.record(ctx, w, origin, steps)
		}
		return err
	})
	if err == nil {
		noteDifferences(ctx, p, from.Summary)
	}
	return w, h, err
}

func taken(name string) error {
	return fault.New(fault.Usage, "there is already a workspace %q", name).
		Next("give the new one another name, with -w NAME")
}

// clipped shortens and escapes a string from an artifact, so that it is safe to print on one line and to store in the
// journal.
func clipped(s string) string { return fmt.Sprintf("%.200s", text.Line(s)) }

// arrived is a step whose layers are built, and which is not recorded yet.
type arrived struct {
	artifact.Step
	stack   overlay.Stack
	layer   overlay.Layer
	entries []overlay.Entry
}

// Reading a step takes time in proportion to all the paths that are changed by then, and a step that drops a path has
// them all written again. These limits bound the two sums over all steps.
const (
	mostCompared  = 100_000_000
	mostRewritten = 4_000_000
)

// layers reads every step of the artifact, and builds its layers.
func (a *arrival) layers(ctx context.Context) (steps []arrived, _ error) {
	layers := a.project.Store.Layers
	progress := a.project.Progress("unpacking the steps")
	var stack overlay.Stack
	var last []overlay.Entry
	var compared, rewritten int
	here := fitter{root: a.project.Root, modes: map[string]fsx.Mode{}}
	for i, step := range a.from.Summary.Steps {
		if progress != nil {
			progress(i, len(a.from.Summary.Steps))
		}
		if step.Blob == "" {
			steps = append(steps, arrived{Step: step, stack: stack})
			continue
		}
		state, err := a.step(ctx, step)
		if err != nil {
			return nil, err
		}
		state = here.fit(state)
		own, drops := difference(last, state)
		compared += len(state)
		if drops {
			rewritten += len(state)
		}
		if compared > mostCompared || rewritten > mostRewritten {
			return nil, artifact.Refuse("it has too many steps for the number of paths that it changes")
		}
		next := arrived{Step: step, entries: own}
		next.stack, next.layer, err = cover(layers, stack, own)
		if err == nil && drops {
			next.stack, err = layers.Cover(nil, state) // no layer can take an entry out of those beneath it
		}
		if err == nil {
			stack, err = layers.Squash(next.stack)
		}
		if err != nil {
			return nil, err
		}
		steps = append(steps, next)
		last = state
	}
	return steps, nil
}

// cover returns the stack below with a layer of entries on top, and that layer. If there are no entries, the layer is
// zero.
func cover(layers overlay.Store, below overlay.Stack, entries []overlay.Entry) (overlay.Stack, overlay.Layer, error) {
	stack, err := layers.Cover(below, entries)
	if err != nil || len(entries) == 0 {
		return below, overlay.Layer{}, err
	}
	return stack, stack[len(stack)-1], nil
}

// difference returns the entries that lead from the state last to the state next, and whether next lacks any path of
// last.
func difference(last, next []overlay.Entry) (own []overlay.Entry, drops bool) {
	kept := 0
	for _, e := range next {
		was := overlay.Find(last, e.Path)
		if was != nil {
			kept++
		}
		sameBase := was != nil && was.Before.Same(e.Before) && was.Flags == e.Flags
		switch {
		case sameBase && was.After.Same(e.After):
			continue
		case sameBase:
			e.Before = was.After
		case was != nil || e.IsGitPart() && fsx.Base(e.Path) == "HEAD":
			e.Flags |= overlay.Rebased
		}
		own = append(own, e)
	}
	return own, kept < len(last)
}

func commandOf(s artifact.Step) store.Command {
	room := 9 << 10 // the space that a journal record has for the arguments
	c := store.Command{
		Label: text.Raw(clipped(string(s.Label))), Profile: clipped(s.Profile), Image: clipped(s.Image), UID: -1,
		Started: s.Started, Duration: s.Duration, ExitCode: s.ExitCode, Stopped: clipped(s.Stopped),
	}
	for _, arg := range s.Argv {
		room -= len(arg) + 1
		if room < 0 {
			break
		}
		c.Argv = append(c.Argv, arg)
	}
	return c
}

// record records the steps in a temporary workspace, and then gives that workspace its real name in one record. So
// after a crash, the user has the whole workspace or none of it.
func (a *arrival) record(
	ctx context.Context, w project.Workspace, origin store.Origin, steps []arrived,
) (h *store.Head, _ error) {
	s := a.project.Store
	interim := ".pull-" + overlay.NewID()
	branch := clipped(string(a.from.Summary.Branch))
	base := store.Base{Branch: text.Raw(branch), Commit: a.from.Summary.Commit}
	h = &store.Head{Boot: s.Boot(), Origin: &origin, Base: base}
	return h, s.LockWorkspace(ctx, w.Name, func() error {
		return s.Update(ctx, func(l *store.Ledger) error {
			if l.Head(w.Name) != nil {
				return taken(w.Name)
			}
			for _, step := range steps {
				*h = *h.With(step.stack)
				if step.Unnumbered {
					continue
				}
				err := l.Record(store.Stepped{
					Workspace: interim,
					Head:      h,
					Command:   commandOf(step.Step),
					Layer:     step.layer,
					Entries:   step.entries,
				})
				if err != nil {
					return err
				}
				*h = *l.Head(interim)
			}
			if err := l.Record(store.Pulled{Workspace: w.Name, Head: h}); err != nil {
				return err
			}
			return l.Record(store.Set{Workspace: interim})
		})
	})
}
