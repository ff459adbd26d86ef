package pending

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/merge/outputs"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/overlay"
)

// A build output that was made from a changed source must not look up to date in a tree that lacks the change. Nothing
// records what was built from what, so every output that may have seen the change is made older than the real source.
// At worst, the output is built again needlessly.

// longAgo is used as the time of a source that has no real file. It is no earlier because zip files can't hold a time
// before 1980.
var longAgo = time.Date(1980, time.January, 3, 0, 0, 0, 0, time.UTC).UnixNano()

// backdating adjusts the times of one workspace's build outputs and sources, for an apply or a discard.
type backdating struct {
	project *project.Project
	stack   overlay.Stack
	entries []overlay.Entry // the fold of stack
	ground  ground.Ground
}

// backdateApplied backdates each output among changes that may have been built from a source which is not applied with
// it.
func (a backdating) backdateApplied(ctx context.Context, changes []*plan.Change) error {
	built := map[string]*overlay.Version{}
	for _, c := range changes {
		isOutput := c.Scope == plan.Ignored || c.Scope == plan.Project && outputs.LooksBuilt(c.Path, c.New)
		isSource := !c.InIgnoredDir() && outputs.IsNamedAsSource(c.Path)
		if isOutput && !isSource && c.New.Mode.IsRegular() {
			built[c.Path] = &c.New
		}
	}
	a.overtakeBuilds(ctx, changes)
	if len(built) == 0 {
		return nil
	}
	return cmp.Or(a.backdateFor(ctx, built, a.unwritten(changes)), a.backdateBehindUser(ctx, built))
}

// overtakeBuilds adjusts the ignored files among changes that may be sources. Each becomes just newer than whatever the
// user has built since the task wrote the file. The file gets no later time than that, because it may be an output
// after all.
func (a backdating) overtakeBuilds(ctx context.Context, changes []*plan.Change) {
	var sources []overlay.Entry
	var versions []*overlay.Version
	for _, c := range changes {
		standsAlone := c.Scope == plan.Ignored && !c.InIgnoredDir()
		if standsAlone && c.New.Mtime != 0 && outputs.MayBeSource(c.Path, c.Path, c.New) {
			sources = append(sources, overlay.Entry{Path: c.Path, After: c.New})
			versions = append(versions, &c.New)
		}
	}
	if len(sources) == 0 {
		return
	}
	var newer []overlay.Entry
	for path, mtime := range outputs.Around(a.project.Root, sources).Scan(nil) {
		st := fsx.Probe(path)
		v := overlay.Version{Mode: st.Mode, Size: st.Size, Mtime: mtime, Source: fsx.Source{Rel: path}}
		newer = append(newer, overlay.Entry{Path: path, After: v})
	}
	overlay.Sort(newer)
	ignored := ignoredAmong(ctx, a.project, newer)
	built, edited := int64(0), int64(0)
	for _, e := range newer {
		switch {
		case !ignored[e.Path] && !outputs.LooksBuilt(e.Path, e.After):
			edited = max(edited, e.After.Mtime)
		case overlay.Find(a.entries, e.Path) == nil:
			built = max(built, e.After.Mtime)
		}
	}
	for i, v := range versions {
		if v.Mtime <= built && outputs.CanOvertake(sources[i].Path, v.Mtime, edited) {
			v.Mtime = built + 1
		}
	}
}

// backdateBehindUser makes the outputs of a still workspace older than every file that the user has changed since the
// workspace began to stand still. The outputs were built without those edits.
func (a backdating) backdateBehindUser(ctx context.Context, built map[string]*overlay.Version) error {
	if !a.ground.IsStill() {
		return nil
	}
	entries, err := a.project.Store.Layers.Fold(a.stack)
	if err != nil {
		return err
	}
	var times []int64
	checkouts := gitmerge.Checkouts(a.project.Repo(), entries)
	for _, st := range fsx.ProbeAll(a.project.Ground(ground.Hiding{}).ChangedSince(ctx, a.ground, checkouts)) {
		if st.IsRegular() {
			times = append(times, st.Mtime)
		}
	}
	if len(times) == 0 {
		return nil
	}
	older := justBefore(slices.Min(times))
	for _, output := range built {
		backdate(output, older)
	}
	return nil
}

// justBefore returns a time one second before mtime, since some tools compare whole seconds. It never returns zero,
// which would mean the present.
func justBefore(mtime int64) int64 { return cmp.Or(mtime-int64(time.Second), -1) }

func backdate(output *overlay.Version, mtime int64) {
	if output.Mtime == 0 || output.Mtime > mtime {
		output.Mtime = mtime
	}
}

// backdatePending backdates each output in rest that may have been built from a source which is neither applied, among
// changes, nor stays pending with the output.
func (a backdating) backdatePending(ctx context.Context, rest []overlay.Entry, changes []*plan.Change) error {
	dropped := slices.DeleteFunc(a.unwritten(changes), func(e overlay.Entry) bool {
		return !e.Unchanged() && overlay.Find(rest, e.Path) != nil
	})
	if len(dropped) == 0 || len(rest) == 0 {
		return nil
	}
	scopes := plan.Empty(ReviewOptions(a.project, nil))
	ignored := ignoredAmong(ctx, a.project, rest)
	built := map[string]*overlay.Version{}
	for i := range rest {
		e := &rest[i]
		canBeCopied := e.After.Mode.IsRegular() && e.Flags&overlay.Torn == 0
		if canBeCopied && inProject(scopes, e) && (ignored[e.Path] || outputs.LooksBuilt(e.Path, e.After)) {
			built[e.Path] = &e.After
		}
	}
	return a.backdateFor(ctx, built, dropped)
}

// unwritten returns the entries of the project's files that are not among changes. The files that are among changes
// need no care: an apply gives them the present time, which is after every output's.
func (a backdating) unwritten(changes []*plan.Change) (entries []overlay.Entry) {
	written := make(map[string]bool, len(changes))
	for _, c := range changes {
		written[c.Path] = true
	}
	scopes := plan.Empty(ReviewOptions(a.project, nil))
	for i := range a.entries {
		e := &a.entries[i]
		if !written[e.Path] && involvesFile(e) && inProject(scopes, e) {
			entries = append(entries, *e)
		}
	}
	return entries
}

// backdateFor backdates each output in built that may have been built from one of the withheld entries.
func (a backdating) backdateFor(
	ctx context.Context, built map[string]*overlay.Version, withheld []overlay.Entry,
) error {
	if len(built) == 0 || len(withheld) == 0 {
		return nil
	}
	first, last, err := a.layersOfPaths()
	if err != nil {
		return err
	}
	groups := a.stalenessOf(ctx, withheld, first)
	for path, output := range built {
		builtAt := output.Mtime
		for group, d := range groups {
			if last[path] < group.layer || builtAt > d.until {
				continue
			}
			backdate(output, justBefore(d.sourceTime))
		}
	}
	return nil
}

// layersOfPaths returns, for each path, the numbers of the first and the last layer that have it. File times can't tell
// which version of a source an output was built from, since the source may have been edited again.
func (a backdating) layersOfPaths() (first, last map[string]int, _ error) {
	first = make(map[string]int, len(a.entries))
	last = make(map[string]int, len(a.entries))
	for number, layer := range a.stack {
		entries, err := a.project.Store.Layers.Entries(layer)
		if err != nil {
			return nil, nil, err
		}
		for i := range entries {
			path := entries[i].Path
			if _, seen := first[path]; !seen {
				first[path] = number
			}
			last[path] = number
		}
	}
	return first, last, nil
}

// sourceGroup identifies withheld sources that are alike, so that each output is compared with a few groups and not
// with every source.
type sourceGroup struct {
	layer      int  // the first layer that changed the sources
	endsAsReal bool // their last content is the real one, as when an edit was taken back
}

// staleness says which outputs a group of sources makes stale, among those of the group's layer and later layers.
type staleness struct {
	until      int64 // outputs newer than this were built from the real content
	sourceTime int64 // of the oldest real source
}

func (a backdating) stalenessOf(
	ctx context.Context, withheld []overlay.Entry, first map[string]int,
) map[sourceGroup]staleness {
	ignored := ignoredAmong(ctx, a.project, withheld)
	groups := map[sourceGroup]staleness{}
	for _, e := range withheld {
		// An ignored file that was there before may be a source too, such as a config.h.
		isOutput := ignored[e.Path] && (!e.Before.Mode.Exists() || e.Unchanged())
		if isOutput || outputs.LooksBuilt(e.Path, e.After) {
			continue
		}
		real, _, err := overlay.Real(e.Path, e.Before)
		group := sourceGroup{layer: first[e.Path], endsAsReal: err == nil && real.SameContent(e.After)}
		if group.endsAsReal && (real.Mtime == e.After.Mtime || !real.Mode.IsRegular()) {
			continue
		}
		d := staleness{until: math.MaxInt64, sourceTime: longAgo}
		if group.endsAsReal {
			d.until = e.After.Mtime
		}
		if real.Mode.IsRegular() {
			d.sourceTime = real.Mtime
		}
		if others, exist := groups[group]; exist {
			d = staleness{until: max(d.until, others.until), sourceTime: min(d.sourceTime, others.sourceTime)}
		}
		groups[group] = d
	}
	return groups
}
