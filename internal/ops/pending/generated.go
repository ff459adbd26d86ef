package pending

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/merge/outputs"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// A tracked file can be generated from another, as a parser is from its grammar. If the change to the grammar is held
// back and the change to the parser is applied, make must generate the parser again. times.go would backdate an output
// for that. But a generated file is a source too, and a backdated source would make its own stale outputs look up to
// date. So the grammar is touched instead.

// mostTouched limits the number of sources that one operation touches, and that a head therefore remembers.
const mostTouched = 1000

// possibleSources returns the held-back paths from which any of the written files may have been generated.
func (a backdating) possibleSources(
	ctx context.Context, heldBack map[string]bool, written []overlay.Entry,
) (paths []string) {
	written = slices.DeleteFunc(slices.Clone(written), func(e overlay.Entry) bool {
		return e.Unchanged() || !e.After.Mode.IsRegular() || heldBack[e.Path] || e.IsGitPart()
	})
	var sources []overlay.Entry
	goesByTimes := map[string]bool{}
	for _, e := range a.entries {
		if !heldBack[e.Path] || !fsx.Probe(e.Path).IsRegular() || outputs.LooksBuilt(e.Path, e.After) {
			continue
		}
		dir := fsx.Parent(e.Path)
		if _, isKnown := goesByTimes[dir]; !isKnown {
			goesByTimes[dir] = outputs.GoesByTimes(a.project.Root, dir)
		}
		if goesByTimes[dir] {
			sources = append(sources, e)
		}
	}
	if len(sources) == 0 {
		return nil
	}
	ignored := ignoredAmong(ctx, a.project, overlay.Compose(sources, written))
	first, last, _ := a.layersOfPaths() // the stack has just been read
	scopes := plan.Empty(ReviewOptions(a.project, nil))
	latest := -1
	for _, e := range written {
		isSource := !ignored[e.Path] || outputs.IsNamedAsSource(e.Path)
		if inProject(scopes, &e) && isSource && !outputs.LooksBuilt(e.Path, e.After) {
			latest = max(latest, last[e.Path])
		}
	}
	for _, e := range sources {
		isSource := !ignored[e.Path] || outputs.IsNamedAsSource(e.Path)
		if isSource && first[e.Path] <= latest && len(paths) < mostTouched {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

// withdraw updates next, the head that keeps rest after a partial discard. It touches the dropped sources in the
// workspace, and lists them in the head so that a later apply touches the real files too.
func (a backdating) withdraw(
	ctx context.Context, next *store.Head, rest []overlay.Entry, dropped map[string]bool,
) error {
	var touched []overlay.Entry
	for _, path := range a.possibleSources(ctx, dropped, rest) {
		if !slices.Contains(next.Withdrawn, text.Raw(path)) {
			next.Withdrawn = append(slices.Clip(next.Withdrawn), text.Raw(path))
		}
		v := overlay.Find(a.entries, path).Before
		if kept := overlay.Find(rest, path); kept != nil {
			v = kept.After
		}
		if _, isText, _ := v.Text(); isText && v.Mode.IsRegular() { // the content of any other base is not kept
			e := overlay.Entry{Path: path, Before: v, After: v}
			e.After.Mtime = time.Now().UnixNano()
			touched = append(touched, e)
		}
	}
	layers := a.project.Store.Layers
	stack, err := layers.Cover(next.Stack, touched)
	if err != nil {
		return err
	}
	added := stack[len(next.Stack):]
	next.Stack = stack
	return layers.Sync(added)
}

// touchHeldBack runs after an apply. It touches the real sources whose changes were discarded or stay pending, so that
// they are newer than the applied files.
func (a backdating) touchHeldBack(ctx context.Context, h *store.Head, applied, rest []overlay.Entry) {
	pending := dropsOf(nil)
	pending.addBetween(rest, nil)
	paths := append(a.possibleSources(ctx, pending.paths, applied), text.Convert[string](h.Withdrawn)...)
	for _, path := range paths {
		if st := fsx.Probe(path); st.IsRegular() {
			_ = os.Chtimes(path, time.Time{}, time.Now()) // the apply is done, and the file may be another user's
		}
	}
}
