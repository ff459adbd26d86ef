package pending

import (
	"cmp"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// count returns the number of changes among entries. A directory is not counted on top of changes beneath it.
func count(entries []overlay.Entry) (changes int) {
	next := "" // the nearest change that follows
	for i := len(entries) - 1; i >= 0; i-- {
		e := &entries[i]
		if e.Unchanged() {
			continue
		}
		if !fsx.Beneath(next, e.Path) {
			changes++
		}
		next = e.Path
	}
	return changes
}

// countOutside is count for the entries that only an apply with Outside takes.
func countOutside(entries []overlay.Entry, scopes *plan.Plan) int {
	var outside []overlay.Entry
	for i := range entries {
		if scopes.ScopeOf(entries[i].Path, true) == plan.Outside {
			outside = append(outside, entries[i])
		}
	}
	return count(outside)
}

// remainder returns h with only rest left in it; nil if that is nothing.
func (s shown) remainder(w project.Workspace, h *store.Head, rest, applied []overlay.Entry) (*store.Head, error) {
	if count(rest) == 0 {
		return nil, nil
	}
	layers := w.Project.Store.Layers
	stack, err := layers.Build(nil, rest)
	if err != nil {
		return nil, err
	}
	next := h.With(stack)
	if !hasGitState(w.Project.Repo(), rest) {
		next.Dropped = nil
	}
	next.Ground, err = s.groundAfter(w, h, rest, applied)
	return next, cmp.Or(err, layers.Sync(stack)) // it replaces layers that have long been safe
}
