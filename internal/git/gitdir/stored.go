package gitdir

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// Stored is the layers that hold git's state in a task's view. They lie beneath the workspace's own layers, which have
// none of that state's files.
type Stored struct {
	Frozen overlay.Layer `json:"frozen,omitzero"`
	// Changed has the files that differ from the frozen ones, as ws wrote them for the workspace's parts or as the
	// task's git wrote them.
	Changed overlay.Layer `json:"changed,omitzero"`
	// Fits is the ID of the snapshot's full copy whose files the index's stat data describes; "" for the real files.
	Fits string `json:"fits,omitempty"`
	// Others are the repositories that were frozen beside the project's own. See Freezer.Others.
	Others []text.Raw `json:"others,omitempty"`
}

// Layers returns Frozen and Changed, in that order, without either that is not set.
func (s Stored) Layers() overlay.Stack {
	return slices.DeleteFunc(overlay.Stack{s.Frozen, s.Changed}, func(l overlay.Layer) bool { return l.ID == "" })
}

// Same reports whether s and other have the same two layers.
func (s Stored) Same(other Stored) bool {
	return s.Frozen == other.Frozen && s.Changed == other.Changed
}

// FrozenFiles returns the files of the frozen layer.
func (s Stored) FrozenFiles(layers overlay.Store) (Layered, error) {
	return layers.Files(Stored{Frozen: s.Frozen}.Layers())
}

// With returns s with a new Changed layer, which also has some sorted changes. id is the new layer's ID.
func (s Stored) With(layers overlay.Store, id string, changes []overlay.Entry) (Stored, error) {
	if len(changes) == 0 {
		return s, nil
	}
	earlier, err := layers.Files(Stored{Changed: s.Changed}.Layers())
	if err != nil {
		return s, err
	}
	files := slices.Clone(overlay.Compose(earlier, changes))
	for i := range files {
		files[i].Before = overlay.Version{} // nothing is ever merged from here
	}
	stack, err := layers.CoverAs(id, Stored{Frozen: s.Frozen}.Layers(), files)
	if err == nil {
		s.Changed = stack[len(stack)-1]
	}
	return s, err
}

// HasOperation reports whether a task has left a merge or rebase half done, in any of the repositories.
func (s Stored) HasOperation(layers overlay.Store, l Layout) (bool, error) {
	files, err := layers.Files(s.Layers())
	common, worktree := CommonOf(l.Dir)
	hasSign := func(name string) bool {
		return slices.ContainsFunc(files, func(e overlay.Entry) bool {
			return e.After.Mode.Exists() && strings.HasSuffix(e.Path, "/"+name)
		})
	}
	// A reftable holds some of the signs.
	return gitstate.Operation(hasSign) != "" || Open(Layered(files), common).Operation(worktree) != "", err
}

// IsOnlyRefreshed reports whether a later frozen layer differs from s.Frozen at most in an index's stat data, as after
// the user's git status.
func (s Stored) IsOnlyRefreshed(layers overlay.Store, later overlay.Layer) bool {
	was, wasErr := s.FrozenFiles(layers)
	is, isErr := Stored{Frozen: later}.FrozenFiles(layers)
	return wasErr == nil && isErr == nil && slices.EqualFunc(was, is, func(a, b overlay.Entry) bool {
		if a.Path != b.Path || a.After.Same(b.After) || fsx.Base(a.Path) != "index" {
			return a.Path == b.Path && a.After.Same(b.After)
		}
		first, second := gitstate.State{}, gitstate.State{}
		err := cmp.Or(Add(first, "index", a.After), Add(second, "index", b.After))
		return err == nil && len(gitstate.Differences(first, second)) == 0
	})
}
