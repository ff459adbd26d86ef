package backend

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Origin is where a step was made: in the view of a run (*Active), or in a workspace at rest (Edit).
type Origin interface {
	// MovedOut returns the paths that the step has moved to a place where no layer keeps them.
	MovedOut() []string
	keepStillFiles(ctx context.Context, stack overlay.Stack) (ground.Ground, error)
}

// GroundAfter returns a workspace's ground after the step s. h has the ground so far, and its stack already has the
// step. If the step has made the workspace stand still, GroundAfter keeps the files that the step's origin shows.
func GroundAfter(
	ctx context.Context, layers overlay.Store, h *store.Head, origin Origin, s Sealed,
) (ground.Ground, error) {
	g := h.Ground
	if !g.IsStill() && !gitmerge.BeginsStanding(s.Entries) {
		return g, nil
	}
	if !g.IsStill() && g.IsSnapshot() {
		g.Still = time.Now().UnixNano()
	}
	if !g.IsStill() {
		kept, err := origin.keepStillFiles(ctx, h.Stack)
		if err != nil {
			return g, err
		}
		g.Still, g.Kept, g.Usual = kept.Still, kept.Kept, kept.Usual
	}
	return g.With(layers, s.ShownThrough)
}

// keepStillFiles returns the ground for a run on the real files whose workspace has begun to stand still. It copies the
// files that the task's commit can't supply.
func (a *Active) keepStillFiles(ctx context.Context, stack overlay.Stack) (ground.Ground, error) {
	p := a.workspace.Project
	repo := p.Repo()
	beneath := a.scanner.Beneath()
	entries, entriesErr := p.Store.Layers.Fold(stack)
	passed, passedErr := p.Store.Layers.Files(beneath.Stack)
	if err := cmp.Or(entriesErr, passedErr); err != nil {
		return ground.Ground{}, err
	}
	var more []string
	if a.recorder != nil {
		more = a.recorder.Dirty()
	}
	for _, e := range passed {
		more = append(more, e.Path)
	}
	copier := ground.NewCopier(p.Store.Layers)
	defer copier.Close()
	checkouts := gitmerge.Checkouts(repo, entries)
	// A file whose edit was staged is in no other list once the user has taken the edit back.
	var staged map[string]overlay.Version
	if fsx.Probe(repo.Dir+"/index").Ctime >= a.run.Start {
		staged, _ = checkouts[0].StagedEdits(ctx) // on an error, the commit's versions count
	}
	more = slices.AppendSeq(more, maps.Keys(staged))
	hasUserMoved := repo.HEAD().Commit != checkouts[0].Commit
	lastGitUse := gitmerge.LastWritten(entries) - int64(fsx.LongestClockLag)
	source := p.Ground(visibility.OfRun(p, a.run).Hiding(a.scanner.Hidden))
	return source.Record(ctx, checkouts, more, func(path string) overlay.Version {
		v := beneath.AtStart(path)
		// Where ws did not see the file in time, the task may have seen today's version, unless that came too late.
		st := fsx.Probe(path)
		cameLater := st.Ctime > lastGitUse && (beneath.WasTracked(path) || st.Btime > lastGitUse)
		if v.Source.File() == path || v.Unknown && !hasUserMoved && !cameLater {
			return copier.Held(path)
		}
		if file, wasStaged := staged[path]; v.Unknown && wasStaged {
			return file
		}
		return v
	})
}
