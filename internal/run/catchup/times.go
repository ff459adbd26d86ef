package catchup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/merge/outputs"
	"github.com/ws/ws/overlay"
)

// timing gives the files of a view the modification times by which make rebuilds what it must, and no more:
//
//   - a file whose content differs from what the last run saw is newer than anything built then;
//   - a file whose content is the same keeps the time that it had;
//   - a pending source is newer than what the user has built outside, from the real source.
type timing struct {
	ctx     context.Context
	repo    gitrepo.Repo
	root    string
	entries []overlay.Entry // the workspace's
	shown   []overlay.Entry // the previous catch-up's
	hidden  func(path string) bool
}

// retime returns the entries of a catch-up with their times set, and with more entries for other files that need new
// times. It also returns the builds that those times depend on.
func (t timing) retime(layer []overlay.Entry) ([]overlay.Entry, outputs.Builds) {
	now := time.Now().UnixNano()
	layer = overlay.Compose(t.uncoveredAgain(layer), layer)
	var merged []*overlay.Entry
	for i := range layer {
		e := &layer[i]
		if !e.After.Mode.IsRegular() || e.Flags&overlay.GitPart != 0 {
			continue
		}
		last := overlay.Find(t.shown, e.Path)
		own := overlay.Find(t.entries, e.Path)
		switch {
		case last != nil && last.After.Same(e.After):
			e.After = last.After // which also saves writing it again
		case !t.isProjectFile(e.Path):
		case last != nil:
			e.After.Mtime = now
		case own != nil && own.After.SameContent(e.After):
			e.After.Mtime = own.After.Mtime
		case !isRealFile(e):
			e.After.Mtime = now
			merged = append(merged, e)
		}
	}
	t.ageMergedOutputs(merged)
	return t.overtakeBuilds(layer)
}

func (t timing) isProjectFile(path string) bool {
	return fsx.Beneath(path, t.root) && t.repo.Owner(path, false) == ""
}

func isRealFile(e *overlay.Entry) bool { return e.After.Source.File() == e.Path }

// uncoveredAgain returns entries for the files that the previous catch-up covered, and whose times would go backwards
// without an entry in the new one.
func (t timing) uncoveredAgain(layer []overlay.Entry) (again []overlay.Entry) {
	for _, last := range t.shown {
		if !t.isProjectFile(last.Path) || t.hidden(last.Path) || overlay.Find(layer, last.Path) != nil {
			continue
		}
		v, visible := t.beneath(last.Path, layer)
		if visible && v.Mode.IsRegular() && v.Mtime < last.After.Mtime {
			again = append(again, overlay.Entry{Path: last.Path, Before: v, After: v})
		}
	}
	return again
}

// beneath returns what the view has at a path for which the catch-up has no entry.
func (t timing) beneath(path string, layer []overlay.Entry) (_ overlay.Version, visible bool) {
	for dir := fsx.Parent(path); dir != t.root; dir = fsx.Parent(dir) {
		if e := cmp.Or(overlay.Find(layer, dir), overlay.Find(t.entries, dir)); e != nil && !e.After.Mode.IsDir() {
			return overlay.Version{}, false
		}
	}
	if e := overlay.Find(t.entries, path); e != nil {
		return e.After, e.Flags&overlay.Torn == 0
	}
	real, _, err := overlay.Real(path, overlay.Version{})
	return real, err == nil
}

// ageMergedOutputs keeps the merge of two builds' outputs from passing for a new build.
func (t timing) ageMergedOutputs(merged []*overlay.Entry) {
	paths := make([]string, len(merged))
	for i, e := range merged {
		paths[i] = e.Path
	}
	isOutput, _ := t.outputsAmong(paths)
	for _, e := range merged {
		if own := overlay.Find(t.entries, e.Path); own != nil && isOutput[e.Path] {
			e.After.Mtime = min(own.After.Mtime, e.Before.Mtime)
		}
	}
}

// outputsAmong reports which of some files a build has made. tops maps each file to the outermost ignored path that
// holds it.
func (t timing) outputsAmong(paths []string) (built map[string]bool, tops map[string]string) {
	paths = slices.SortedFunc(slices.Values(paths), fsx.Compare)
	candidates := make([]gitrepo.Candidate, len(paths))
	for i, path := range paths {
		candidates[i].Path = path
	}
	built, tops = map[string]bool{}, map[string]string{}
	for i, ignored := range t.repo.Ignored(t.ctx, candidates) {
		built[paths[i]] = ignored != "" || t.looksBuilt(paths[i])
		tops[paths[i]] = ignored
	}
	return built, tops
}

func (t timing) looksBuilt(path string) bool {
	st := fsx.Probe(path)
	v := overlay.Version{Mode: st.Mode, Size: st.Size, Source: fsx.Source{Rel: path}}
	if e := overlay.Find(t.entries, path); e != nil {
		v = e.After
	}
	return outputs.LooksBuilt(path, v)
}

// overtakeBuilds makes the sources that differ from the real ones newer than the real project's outputs.
func (t timing) overtakeBuilds(layer []overlay.Entry) ([]overlay.Entry, outputs.Builds) {
	view := overlay.Compose(t.entries, layer)
	var sources []overlay.Entry
	for _, e := range view {
		differs := !e.Unchanged() || overlay.Find(layer, e.Path) != nil && !isRealFile(&e)
		isWhole := e.After.Mode.IsRegular() && e.Flags&overlay.Torn == 0
		if differs && isWhole && t.isProjectFile(e.Path) && !t.hidden(e.Path) {
			sources = append(sources, e)
		}
	}
	b := outputs.Around(t.root, sources)
	newer := b.Scan(nil)
	b.Note(newer)
	maps.DeleteFunc(newer, func(path string, _ int64) bool { return overlay.Find(view, path) != nil })
	if len(newer) == 0 {
		return layer, b
	}
	paths := slices.Collect(maps.Keys(newer))
	for _, e := range sources {
		paths = append(paths, e.Path)
	}
	isOutput, tops := t.outputsAmong(paths)
	built, edited := int64(0), int64(0)
	for path, mtime := range newer {
		if isOutput[path] {
			built = max(built, mtime)
		} else {
			edited = max(edited, mtime)
		}
	}
	var touched []overlay.Entry
	for _, e := range sources {
		if e.After.Mtime > built {
			continue
		}
		if !isOutput[e.Path] || outputs.CanOvertake(e.Path, e.After.Mtime, edited) &&
			outputs.MayBeSource(e.Path, tops[e.Path], e.After) {
			entry := overlay.Entry{Path: e.Path, Before: e.After, After: e.After}
			if own := overlay.Find(layer, e.Path); own != nil {
				entry = *own
			}
			entry.After.Mtime = built + 2
			if isOutput[e.Path] {
				entry.After.Mtime-- // if the file is an output after all, it is built again
			}
			touched = append(touched, entry)
		}
	}
	layer = slices.DeleteFunc(layer, func(e overlay.Entry) bool { return overlay.Find(touched, e.Path) != nil })
	return overlay.Compose(layer, touched), b
}
