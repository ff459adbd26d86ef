package ground

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/overlay"
)

// Ground is what one workspace's layers lie on. The zero Ground is the real files. It is stored in the journal, as
// JSON.
type Ground struct {
	// Layers go beneath all other layers in a view. If the first is a full copy, they are a snapshot. Otherwise they
	// hold restored files, over the real files.
	Layers overlay.Stack `json:"layers,omitempty"`
	// Hiding is the Key of the Hiding under which Layers were made.
	Hiding string `json:"veil,omitempty"`
	// Still is when the workspace came to stand still, in Unix nanoseconds. It is 0 while the workspace follows the
	// project.
	Still int64 `json:"still,omitempty"`
	// Kept holds the files that differed from the commit, for a workspace that stands still and has no snapshot yet. An
	// Inert entry marks a path that is never restored, such as an ignored directory.
	Kept overlay.Stack `json:"kept,omitempty"`
	// Usual is the permissions of the tracked files that are not in Kept, which a commit does not record. It is 0 if
	// they are not known.
	Usual Permissions `json:"usual,omitempty"`
}

// IsStill reports whether the workspace stands still.
func (g Ground) IsStill() bool { return g.Still != 0 }

// IsSnapshot reports whether Layers hold the whole project, so that no real file shows through.
func (g Ground) IsSnapshot() bool { return len(g.Layers) > 0 && g.Layers[0].IsFullCopy() }

// Same reports whether two grounds have the same layers, and have stood still since the same time.
func (g Ground) Same(other Ground) bool {
	return g.Still == other.Still && slices.Equal(g.Layers, other.Layers) && slices.Equal(g.Kept, other.Kept)
}

// Lasting returns the part of the ground that outlasts a run. Nothing does while the workspace follows the project, and
// restored files over the real files are made anew for each run.
func (g Ground) Lasting() Ground {
	switch {
	case !g.IsStill():
		return Ground{}
	case g.IsSnapshot():
		return g
	}
	return Ground{Still: g.Still, Kept: g.Kept, Usual: g.Usual}
}

// Stored returns all the layers that the ground needs.
func (g Ground) Stored() overlay.Stack { return slices.Concat(g.Layers, g.Kept) }

// Verify checks that a power cut has torn no file of the ground.
func (g Ground) Verify(layers overlay.Store) error {
	return cmp.Or(layers.Verify(g.Layers), layers.Verify(g.Kept))
}

// With returns a copy of a still ground in which each entry's path holds the entry's After version. The entries must be
// sorted.
func (g Ground) With(layers overlay.Store, entries []overlay.Entry) (_ Ground, err error) {
	if g.IsSnapshot() {
		g.Layers, err = layers.Underlay(g.Layers, entries)
	} else {
		g.Kept, err = layers.Underlay(g.Kept, entries)
	}
	return g, err
}

// Files returns a function that reads the files which a still ground keeps. It returns nil if the workspace follows the
// project.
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

// Floor returns a function that tells which entries a stack on this ground must keep, though they change nothing. It
// returns nil if the workspace follows the project.
//
// An entry's base can differ from a still ground: after a conflict, or where a save of the user's showed through. A
// file that is back at such a base is no change, and yet the task must go on finding that version.
func (g Ground) Floor(layers overlay.Store) overlay.Floor {
	if !g.IsStill() {
		return nil
	}
	read := g.Files(layers)
	return func(e *overlay.Entry) bool {
		isWorkingFile := fsx.Beneath(e.Path, layers.Project) && !strings.Contains(e.Path+"/", "/.git/")
		if !isWorkingFile || e.Flags&(overlay.Hidden|overlay.Inert) != 0 {
			return false
		}
		has, isKept, err := read(e.Path)
		if e.After.Mode.IsDir() {
			return isKept && !has.Mode.IsDir()
		}
		return err != nil || !isKept || !has.Same(e.After)
	}
}
