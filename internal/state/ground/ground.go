package ground

import (
	"cmp"
	"slices"
	"sync"

	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/overlay"
)

// Ground is what one workspace stands on. The zero Ground is the live files. It is stored, as JSON.
type Ground struct {
	// Layers go beneath all others in a view. If the first is a base, they are a snapshot.
	Layers overlay.Stack `json:"layers,omitempty"`
	// Hiding is the Key of the Veil that Layers were made under.
	Hiding string `json:"veil,omitempty"`
	// Still is when the workspace came to stand still, in Unix nanoseconds; 0 while it follows the project.
	Still int64 `json:"still,omitempty"`
	// Kept has the files that differed from the commit, for a workspace that stands still and has no snapshot yet.
	// An Inert entry is a path that no pin may cover, such as an ignored directory.
	Kept overlay.Stack `json:"kept,omitempty"`
}

// IsStill reports whether the workspace stands still.
func (g Ground) IsStill() bool { return g.Still != 0 }

// IsSnapshot reports whether Layers stand in for the whole project.
func (g Ground) IsSnapshot() bool { return len(g.Layers) > 0 && g.Layers[0].IsBase() }

// Same reports whether two grounds are the same layers.
func (g Ground) Same(other Ground) bool {
	return g.Still == other.Still && slices.Equal(g.Layers, other.Layers) && slices.Equal(g.Kept, other.Kept)
}

// Lasting returns the part of the ground that outlasts a run.
func (g Ground) Lasting() Ground {
	switch {
	case !g.IsStill():
		return Ground{}
	case g.IsSnapshot():
		return g
	}
	return Ground{Still: g.Still, Kept: g.Kept}
}

// Stored returns all the layers that the ground needs.
func (g Ground) Stored() overlay.Stack { return slices.Concat(g.Layers, g.Kept) }

// Verify checks that a power cut has torn no file of the ground.
func (g Ground) Verify(layers overlay.Store) error {
	return cmp.Or(layers.Verify(g.Layers), layers.Verify(g.Kept))
}

// With returns a still ground in which some paths hold other versions: the After of each sorted entry.
func (g Ground) With(layers overlay.Store, entries []overlay.Entry) (_ Ground, err error) {
	if g.IsSnapshot() {
		g.Layers, err = layers.Underlay(g.Layers, entries)
	} else {
		g.Kept, err = layers.Underlay(g.Kept, entries)
	}
	return g, err
}

// Files returns a way to read a still ground. It returns nil for one that follows the project.
func (g Ground) Files(layers overlay.Store) gitmerge.Ground {
	if !g.IsStill() {
		return nil
	}
	stack := g.Kept
	if g.IsSnapshot() {
		stack = g.Layers
	}
	read := sync.OnceValues(func() (overlay.Tree, error) { return layers.Tree(stack) })
	return func(path string) (_ overlay.Version, isKept bool, _ error) {
		tree, err := read()
		e := overlay.Find(tree.Entries, path)
		if err != nil || e == nil && tree.IsReal(path) || e != nil && e.Flags&overlay.Inert != 0 {
			return overlay.Version{}, false, err
		}
		v, err := tree.Version(path)
		return v, true, err
	}
}
