//go:build linux

package pending

import (
	"context"
	"maps"
	"slices"

	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/internal/store"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/review"
	"github.com/ws/ws/text"
)

// What the user drops must not become real by another way. So a dropped file is unstaged too. A commit can't be changed
// like that, and the finding review.Refused stops the commit instead.

// droppedIn returns the paths that earlier discards have dropped from under a commit. h may be nil.
func droppedIn(h *store.Head) map[string]bool {
	dropped := map[string]bool{}
	if h != nil {
		for _, path := range h.Dropped {
			dropped[string(path)] = true
		}
	}
	return dropped
}

// droppedBetween returns the files that change in all, and that rest lacks or has in another version.
func droppedBetween(all, rest []overlay.Entry) map[string]bool {
	dropped := map[string]bool{}
	for i := range all {
		e := &all[i]
		kept := overlay.Find(rest, e.Path)
		if involvesFile(e) && !e.IsVirtual() && !e.Unchanged() && (kept == nil || !kept.After.Same(e.After)) {
			dropped[e.Path] = true
		}
	}
	return dropped
}

// stillCommitted returns those of some dropped paths that the commits among a head's remaining entries change.
func stillCommitted(
	ctx context.Context, w project.Workspace, h *store.Head, rest []overlay.Entry, dropped map[string]bool,
) (paths []text.Raw, _ error) {
	if len(dropped) == 0 || len(gitmerge.Recorded(w.Project.Repo(), rest).Refs) == 0 {
		return nil, nil
	}
	committed, err := review.Recorded(rest, headOptions(w.Project, h)).Committed(ctx)
	for _, path := range slices.Sorted(maps.Keys(dropped)) {
		if committed[path] {
			paths = append(paths, text.Raw(path))
		}
	}
	return paths, err
}

// honourMarks has an apply leave out what the user has dropped in a review, and returns the names of those items.
// A file that has changed since some of its hunks were dropped is left out whole.
func (a *application) honourMarks(ctx context.Context, h *store.Head) (names []string, _ error) {
	w, o := a.workspace, &a.options
	marks := readMarks(w, h)
	named := namedIn(w, Query{Paths: o.Paths})
	maps.DeleteFunc(marks, func(_ string, m Mark) bool {
		isNamed := slices.ContainsFunc(m.paths(w), func(path string) bool { return slices.Contains(named, path) })
		return isNamed || !m.Dropped && len(m.Without) == 0
	})
	if o.All || len(marks) == 0 {
		return nil, nil
	}
	entries, err := w.Project.Store.Layers.Fold(h.Layers())
	if err != nil {
		return nil, err
	}
	query := Query{Paths: o.Paths, NoIgnored: o.NoIgnored}
	r, err := reading{workspace: w, head: h}.compare(ctx, query, entries, review.Neither)
	if err != nil {
		return nil, err
	}
	r.Classify(ctx)
	o.Skip = slices.Clone(o.Skip)
	o.Partial = maps.Collect(maps.All(o.Partial))
	for key, m := range marks {
		paths := m.paths(w)
		at := slices.IndexFunc(r.Changes, func(c *review.Change) bool { return fsx.WithinAny(c.Path, paths) })
		if at < 0 {
			continue
		}
		names = append(names, string(m.Name))
		if c := r.Changes[at]; !m.Dropped && c.Divisible() && review.DigestOf(c) == key {
			o.Partial[c.Path] = c.Without(m.Without)
		} else {
			o.Skip = append(o.Skip, paths...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
