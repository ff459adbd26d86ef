package pending

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// ownPart says which of the selected changes are the task's own, and did not come with a switch, a rebase or a merge.
type ownPart struct {
	foreign *selection                 // the entries with nothing of the task's own; nil if none was looked for
	files   map[string]overlay.Version // the entries with some of each, and their content with only the task's
	mixed   []string                   // the entries in which the two can't be told apart
}

// narrowToOwn makes a filter that leaves the task's HEAD out take only the task's own changes. A branch workspace needs
// none of that, since its changes count from its upstream.
func (f *filter) narrowToOwn(ctx context.Context, h *store.Head) error {
	w, entries := f.named.workspace, f.named.entries
	repo := w.Project.Repo()
	if len(f.named.typed) == 0 || h.OnBranch() != nil || gitmerge.MovedHEAD(repo, entries) == nil {
		return nil
	}
	selected := f.selection().selected
	if at, _ := position(entries, repo.Dir+"/HEAD"); selected[at] {
		return nil
	}
	versions, err := gitmerge.OwnChanges(ctx, repo, entries)
	if err != nil { // as when the user has pruned the commits, after which naming paths is the way to save the work
		w.Project.Notify("the files are taken whole, since the task's commits can't be compared: " + err.Error())
	}
	own := ownPart{foreign: selectPaths(w, nil, entries), files: map[string]overlay.Version{}}
	var left []string
	for i, e := range entries {
		v, hasForeign := versions[e.Path]
		switch {
		case !selected[i] || !hasForeign || v.Same(e.After):
			continue
		case !v.Unknown && v.WithModeOf(e.Before).Same(e.Before):
			own.foreign.selected[i] = true
		case v.Unknown || !e.After.Mode.IsRegular():
			own.mixed = append(own.mixed, e.Path)
			continue
		default:
			own.files[e.Path] = v
		}
		left = append(left, w.Project.Abbreviate(e.Path))
	}
	if len(left) > 0 {
		w.Project.Notify("what came with the task's switch, rebase or merge is left out of " + text.Some(left, 4))
	}
	f.own = own
	return own.foreign.widen()
}

// check refuses a file that can only be applied whole. picked has the files of which the user has picked some hunks.
func (o ownPart) check(picked map[string][]byte) error {
	mixed := slices.Clone(o.mixed)
	for path := range o.files {
		if _, isPicked := picked[path]; isPicked {
			mixed = append(mixed, path)
		}
	}
	if len(mixed) == 0 {
		return nil
	}
	w := o.foreign.workspace
	return fault.New(fault.Usage, "the task's own change to %s builds on what came with its switch, rebase or merge",
		w.Project.Abbreviate(slices.Min(mixed))).
		Next("leave that file out, or take the commits too with: ws apply%s", w.Flag())
}

// split divides each of the chosen entries that has foreign changes in two: the task's own change, which takes its
// place, and the rest.
func (o ownPart) split(chosen []overlay.Entry) (own, rest []overlay.Entry) {
	own = slices.Clone(chosen)
	for i, e := range chosen {
		if v, hasForeign := o.files[e.Path]; hasForeign {
			own[i].After = v
			e.Before = v
			rest = append(rest, e)
		}
	}
	return own, rest
}
