package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/index"
)

// Between returns the changes from what applying one plan would give to what applying another would.
// It is only for reading.
func Between(from, to *Plan) *Plan {
	r := &Plan{Root: to.Root, Repo: to.Repo, progress: to.progress}
	if from.LayerDirs != nil && to.LayerDirs != nil {
		r.LayerDirs = func(dir string) []string { return slices.Concat(to.LayerDirs(dir), from.LayerDirs(dir)) }
	}
	byPath := map[string]*Change{}
	for _, c := range from.Changes {
		byPath[c.Path] = &Change{Path: c.Path, Old: c.New, New: c.Before()}
	}
	for _, c := range to.Changes {
		if byPath[c.Path] == nil {
			byPath[c.Path] = &Change{Path: c.Path, Old: c.Before()}
		}
		byPath[c.Path].New = c.New
	}
	r.GitState = &gitmerge.Resolution{Refs: refsBetween(from.GitState.Refs, to.GitState.Refs), Staged: map[string][]string{}}
	for _, path := range slices.SortedFunc(maps.Keys(byPath), fsx.Compare) {
		if c := byPath[path]; !c.Old.Same(c.New) && !r.isIncidental(c, from, to) {
			r.Changes = append(r.Changes, c)
		}
	}
	return r
}

// isIncidental reports whether a file of git's can differ and mean the same. It notes what an index stages.
func (p *Plan) isIncidental(c *Change, from, to *Plan) bool {
	dir, rel := p.SplitGitPath(c.Path)
	if rel != "index" {
		return fsx.Beneath(rel, "reftable") && (from.GitState.IsStorage(c.Path) || to.GitState.IsStorage(c.Path))
	}
	oldData, oldErr := c.Old.Read()
	newData, newErr := c.New.Read()
	old, _ := p.Repo.ParseIndex(oldData) // one that is missing stages nothing
	new, _ := p.Repo.ParseIndex(newData)
	names := index.Differences(old, new)
	if len(names) > 0 {
		p.GitState.Staged[dir] = names
	}
	return len(names) == 0 && cmp.Or(oldErr, newErr) == nil
}

func refsBetween(from, to []gitmerge.RefChange) []gitmerge.RefChange {
	refs := map[[2]string]gitmerge.RefChange{}
	for _, ref := range from {
		ref.Old, ref.New = ref.New, ref.Old
		refs[[2]string{ref.Dir, ref.Name}] = ref
	}
	for _, ref := range to {
		if earlier, found := refs[[2]string{ref.Dir, ref.Name}]; found {
			ref.Old = earlier.Old
		}
		refs[[2]string{ref.Dir, ref.Name}] = ref
	}
	moved := slices.DeleteFunc(slices.Collect(maps.Values(refs)), func(ref gitmerge.RefChange) bool {
		return ref.Old == ref.New
	})
	slices.SortFunc(moved, func(a, b gitmerge.RefChange) int {
		return cmp.Or(strings.Compare(a.Dir, b.Dir), strings.Compare(a.Name, b.Name))
	})
	return moved
}

// IsEmpty reports whether nothing changes. A ref can, with no file to show for it.
func (p *Plan) IsEmpty() bool { return len(p.Changes) == 0 && len(p.GitState.Refs) == 0 }
