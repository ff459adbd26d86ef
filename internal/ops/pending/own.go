package pending

import (
	"context"
	"slices"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/state/store"
	"github.com/ws/ws/overlay"
)

// ownPart says which of the named changes are the task's own work, and did not come with a git command of the task's.
// See gitmerge.OwnChanges.
type ownPart struct {
	foreign *selection                 // the entries with nothing of the task's own; nil if none was looked for
	files   map[string]overlay.Version // the entries with some of each, and their content with only the task's
	mixed   []string                   // the selected entries in which the two can't be told apart
}

// cameWithGit names, in messages, the changes that are not the task's own.
const cameWithGit = "what came with the task's switch, rebase, merge or stash"

// narrowToOwn drops the changes that are not the task's own from the filter, unless the filter also selects HEAD. A
// branch workspace needs none of that, since its changes count from its upstream.
func (f *filter) narrowToOwn(ctx context.Context, h *store.Head) error {
	w, entries := f.named.workspace, f.named.entries
	repo := w.Project.Repo()
	if len(f.named.typed) == 0 || h.OnBranch() != nil || gitmerge.WhyStill(repo, entries) == "" {
		return nil
	}
	selected := f.selection().selected
	if at, found := position(entries, repo.Dir+"/HEAD"); !found || selected[at] {
		return nil
	}
	versions, err := gitmerge.OwnChanges(ctx, repo, entries)
	if err != nil { // as when the user has pruned the commits, after which naming paths is the way to save the work
		w.Project.Notify("the files are taken whole, since the task's commits can't be compared: " + err.Error())
		return nil
	}
	own := ownPart{foreign: selectPaths(w, nil, entries), files: map[string]overlay.Version{}}
	var left, whole []string
	lastOwn := "" // the entries beneath a directory come before it
	for i, e := range slices.Backward(entries) {
		if !f.named.selected[i] {
			continue
		}
		v, hasForeign := versions[e.Path]
		isAllForeign := v.WithModeOf(e.Before).Same(e.Before) || e.Before.Mode.IsDir() && v.Same(overlay.Version{})
		switch {
		case !hasForeign || v.Same(e.After):
			if selected[i] && !e.Unchanged() && involvesFile(&e) {
				lastOwn = e.Path
			}
			continue
		case isAllForeign && !fsx.Beneath(lastOwn, e.Path):
			own.foreign.selected[i] = true
		case !v.Unknown && e.After.Mode.IsRegular() && !e.Before.Mode.IsDir():
			own.files[e.Path] = v
		case selected[i]:
			own.mixed = append(own.mixed, e.Path)
			whole = slices.Insert(whole, 0, w.Project.Abbreviate(e.Path))
			continue
		}
		if selected[i] {
			left = append(left, w.Project.Abbreviate(e.Path))
		}
	}
	slices.Reverse(left)
	if len(left) > 0 {
		w.Project.Notify(cameWithGit + " stays pending in " + text.Some(left, 4))
	}
	if len(whole) > 0 {
		w.Project.Notify(cameWithGit + " can't be told from its own change in " + text.Some(whole, 4))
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
	return fault.New(fault.Usage, "%s can't be applied without git's state", w.Project.Abbreviate(slices.Min(mixed))).
		Next("leave that file out, or apply everything: ws apply%s", w.Flag())
}

// narrow returns the chosen entries with only the task's own changes.
func (o ownPart) narrow(chosen []overlay.Entry) []overlay.Entry {
	own := slices.Clone(chosen)
	for i := range own {
		if v, hasForeign := o.files[own[i].Path]; hasForeign {
			own[i].After = v
		}
	}
	return own
}

// rest returns the entries that stay pending once the selected ones have been applied, narrowed.
func (o ownPart) rest(entries []overlay.Entry, selected []bool) []overlay.Entry {
	entries, isTaken := slices.Clone(entries), slices.Clone(selected)
	for i := range entries {
		if v, hasForeign := o.files[entries[i].Path]; hasForeign && selected[i] {
			entries[i].Before = v
			isTaken[i] = false
		}
	}
	return withDirectories(entries, isTaken, false)
}
