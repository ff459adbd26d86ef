package control

import (
	"cmp"
	"context"
	"reflect"

	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// Reading is a workspace as it was at one moment.
type Reading struct {
	Head    *store.Head // nil if there is no such workspace
	Running bool
	Entries []overlay.Entry
}

// Read returns the changes of a workspace whose head Current has just given, together with the head that they belong
// to. If only the changes can't be read, the result still has the head.
//
// A running task's changes are whatever its view has beyond its head. Another ws may be updating both, and what that ws
// writes would then pass for the task's work. In that case Read waits for the workspace lock, and reads again.
func Read(ctx context.Context, w project.Workspace, h *store.Head, running bool) (r Reading, err error) {
	r = Reading{Head: h, Running: running}
	r.Entries, err = Entries(w, h)
	if !h.HasRun() {
		return r, err
	}
	// An update records its head before it drops its notes, so one of the two always shows.
	if !backend.Open(w, h).HasWrites() {
		now, _, failure := Current(ctx, w)
		if failure != nil || reflect.DeepEqual(now, h) {
			return r, cmp.Or(failure, err)
		}
	}
	err = WithSettled(ctx, w, func(s Settled) error {
		r = Reading{Head: s.Head, Running: s.Running != nil}
		r.Entries, err = Entries(w, s.Head)
		return err
	})
	return r, err
}

// Entries returns a workspace's changes, including those of a task that is still running. A caller that does not
// hold the workspace lock uses Read.
func Entries(w project.Workspace, h *store.Head) ([]overlay.Entry, error) {
	layers := w.Project.Store.Layers
	if !h.HasRun() {
		return layers.Fold(h.Layers())
	}
	own, err := backend.Open(w, h).Changes()
	if err != nil {
		return nil, err
	}
	return catchup.Pending(layers, h.Stack, h.CatchUp, own)
}
