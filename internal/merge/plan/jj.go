package plan

import (
	"cmp"
	"slices"

	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/format/jj"
	"github.com/ws/ws/overlay"
)

// dropAutomaticJJ takes out the task's changes to a Jujutsu repository in which the user has worked since, if jj made
// those changes by itself or the user's side is preferred. Any other changes stay in conflict.
func (p *planner) dropAutomaticJJ() {
	top := cmp.Or(p.plan.Repo.Top, p.Root)
	checkout := p.changes[top+jj.Checkout]
	e := overlay.Find(p.entries, top+jj.Checkout)
	if e == nil || e.Unchanged() || !e.Before.Mode.Exists() || !e.After.Mode.Exists() {
		return
	}
	userWorked := checkout == nil || !checkout.Old.Same(e.Before)
	if !userWorked || p.Prefer(e.Path) != diff.Mine && !p.hasOnlyAutomaticJJ(top) {
		return
	}
	for _, e := range overlay.Beneath(p.entries, top+jj.Dir) {
		if jj.IsRecord(e.Path[len(top):]) {
			delete(p.changes, e.Path)
			p.together[e.Path] = true
		}
	}
}

func (p *planner) hasOnlyAutomaticJJ(top string) bool {
	return !slices.ContainsFunc(overlay.Beneath(p.entries, top+jj.Operations), func(e overlay.Entry) bool {
		if e.Unchanged() || !e.After.Mode.Exists() {
			return false
		}
		if e.After.Size > overlay.MaxText {
			return true
		}
		operation, _ := e.After.Read() // what can't be read may be work
		return !jj.IsAutomatic(operation)
	})
}
