package project

import (
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/ground"
)

// Ground returns the ground.Source of the project, for a run from which hiding hides files. The zero Hiding hides none.
func (p *Project) Ground(hiding ground.Hiding) ground.Source {
	if hiding.Hides == nil {
		hiding.Hides = func(string, bool) bool { return false }
	}
	return ground.Source{
		Layers:   p.Store.Layers,
		Repo:     p.Repo(),
		Cache:    p.Store.SnapshotsDir(),
		Boot:     p.Store.Boot().ID,
		Skip:     slices.DeleteFunc(append(policy.Caches(p.Home), p.Store.State), p.isOutside),
		Hiding:   hiding,
		Progress: p.Progress("making a snapshot of the project"),
		Notify:   p.Notify,
	}
}

func (p *Project) isOutside(path string) bool { return !fsx.Beneath(path, p.Root) }
