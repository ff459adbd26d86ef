package review

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/merge/plan"
)

// Between returns the review of the changes from what applying the plan from would give, to what applying the plan to
// would give. Neither plan may be classified yet. The result is only for reading, and can't be applied.
func Between(from, to *plan.Plan) *Review {
	r := Of(&plan.Plan{Root: to.Root, Repo: to.Repo, Progress: to.Progress})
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
	refs := refsBetween(from.GitState.Refs, to.GitState.Refs)
	r.GitState = &gitmerge.Resolution{Refs: refs, Staged: map[string][]string{}}
	for _, path := range slices.SortedFunc(maps.Keys(byPath), fsx.Compare) {
		if c := byPath[path]; !c.Old.Same(c.New) && !r.isIncidental(c, from, to) {
			r.Changes = append(r.Changes, c)
		}
	}
	return r
}

// isIncidental reports whether c changes a file of git's without changing the file's meaning. For an index, it records
// in r the names that are staged differently.
func (r *Review) isIncidental(c *Change, from, to *plan.Plan) bool {
	dir, rel := r.SplitGitPath(c.Path)
	if rel != "index" {
		return fsx.Beneath(rel, "reftable") && (from.GitState.IsStorage(c.Path) || to.GitState.IsStorage(c.Path))
	}
	oldData, oldErr := c.Old.Read()
	newData, newErr := c.New.Read()
	old, _ := r.Repo.ParseIndex(oldData) // one that is missing stages nothing
	new, _ := r.Repo.ParseIndex(newData)
	names := index.Differences(old, new)
	if len(names) > 0 {
		r.GitState.Staged[dir] = names
	}
	return len(names) == 0 && cmp.Or(oldErr, newErr) == nil
}

// refsBetween returns the refs that end with different values after the changes from and after the changes to.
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
