//go:build unix

package project

import (
	"slices"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/ground"
	"github.com/ws/ws/internal/policy"
)

// Ground returns the source of the project's grounds, for a run that some files are hidden from.
// The zero Veil hides none.
func (p *Project) Ground(veil ground.Veil) ground.Source {
	if veil.Hides == nil {
		veil.Hides = func(string, bool) bool { return false }
	}
	return ground.Source{
		Layers:   p.Store.Layers,
		Repo:     p.Repo(),
		Cache:    p.Store.SnapshotsDir(),
		Boot:     p.Store.Boot().ID,
		Skip:     slices.DeleteFunc(append(policy.Caches(p.Home), p.Store.State), p.isOutside),
		Veil:     veil,
		Progress: p.Progress("making a snapshot of the project"),
		Notify:   p.Notify,
	}
}

func (p *Project) isOutside(path string) bool { return !fsx.Beneath(path, p.Root) }
