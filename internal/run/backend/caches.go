package backend

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// cachePaths returns the directories in which a write never counts as a change: the caches in home, and the targets of
// the links among them.
func cachePaths(home, project string) []string {
	if home == "" {
		return nil
	}
	return slices.AppendSeq(policy.Caches(home), maps.Values(policy.LinkedCaches(home, project)))
}

// runCaches is the result of cachePaths for one run.
type runCaches struct {
	run   string
	paths []string
}

// latestCaches remembers the caches of the latest run. Finding them follows symbolic links in home, and each command
// opens its run's view four times. The paths stay right for the whole run, which keeps the mounts that it started with.
var latestCaches atomic.Pointer[runCaches]

// cachesOfRun is cachePaths for a run. The caller must not change the result.
func cachesOfRun(run *store.Run, project string) []string {
	if latest := latestCaches.Load(); latest != nil && latest.run == run.ID {
		return latest.paths
	}
	paths := cachePaths(string(run.Home), project)
	latestCaches.Store(&runCaches{run.ID, paths})
	return paths
}

// addLinkedCaches makes writable the caches that symbolic links place outside home.
func (l *layout) addLinkedCaches() {
	v := l.request.View
	if v.Home == "" || v.Blank {
		return
	}
	settled := slices.Concat([]string{v.Home}, v.Own, v.Cow, l.shared, l.hidden)
	for _, dir := range slices.Sorted(slices.Values(l.caches)) {
		if fsx.WithinAny(dir, settled) {
			continue
		}
		st := fsx.Probe(dir)
		if st.IsDir() && !Foreign(st) {
			l.add(dir, store.Root{Scratch: true})
			settled = append(settled, dir)
		}
	}
}

// KeptCache is a directory that holds what a workspace's tasks wrote to a tool cache.
type KeptCache struct {
	Name string // the cache's path in home
	Real string // the same path, with the user's links followed
	Dir  string // the directory in the workspace's folder that has the files
	For  string // the path that Dir stands for: Real, or a directory in it
	// Apart lists the entries of Dir that belong to another KeptCache.
	Apart []string
}

// KeptCaches finds the tool caches of a workspace that is at rest, or closed.
func KeptCaches(w project.Workspace) (kept []KeptCache) {
	p := w.Project
	uppers := w.Folder().Uppers()
	if p.Home == "" || len(uppers) == 0 {
		return nil
	}
	linked := policy.LinkedCaches(p.Home, p.Root)
	mountPoints := MountPoints()
	shown := policy.ShownCaches(cmp.Or(linked[p.Home+"/.cache"], p.Home+"/.cache"))
	for _, name := range policy.ToolCaches(p.Home) {
		real := cmp.Or(linked[name], name)
		for _, root := range possibleRoots(real, mountPoints, shown) {
			upper := w.Folder().Path(store.Keep.Named(store.UpperName(root, false)))
			switch {
			case !slices.Contains(uppers, upper):
			case fsx.Beneath(root, real):
				kept = append(kept, KeptCache{Name: name, Real: real, Dir: upper, For: root})
			default:
				kept = append(kept, KeptCache{Name: name, Real: real, Dir: upper + real[len(root):], For: real})
			}
		}
		// In an empty home there are no links.
		blank := w.Folder().Path(store.Keep.Named(store.UpperName(p.Home, true)))
		if slices.Contains(uppers, blank) {
			kept = append(kept, KeptCache{Name: name, Real: real, Dir: blank + name[len(p.Home):], For: real})
		}
	}
	kept = append(kept, plainCaches(w, linked)...)
	return slices.DeleteFunc(kept, func(c KeptCache) bool { return !fsx.Probe(c.Dir).IsDir() })
}

// possibleRoots returns the directories whose overlay may have taken writes to a cache. shown lists the directories
// that get an overlay of their own when the task sees only listed entries of home.
func possibleRoots(cache string, mountPoints, shown []string) (roots []string) {
	roots = slices.DeleteFunc(slices.Clone(shown), func(dir string) bool { return !fsx.Beneath(dir, cache) })
	for dir := cache; dir != "/"; dir = fsx.Parent(dir) {
		roots = append(roots, dir)
	}
	if fsx.HoldsAny(cache, mountPoints) {
		// As in split. What can't be listed got no overlay either.
		_ = fsx.Walk(cache, func(path string, _ fsx.Stat) bool {
			roots = append(roots, path)
			return fsx.HoldsAny(path, mountPoints)
		})
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}

// plainCaches returns the caches of tasks that had no writable home, and were sent to PlainDirs.
func plainCaches(w project.Workspace, linked map[string]string) []KeptCache {
	_, plain := PlainDirs(w.Folder(), false)
	standIn := func(dir, cache, within string) KeptCache {
		name := w.Project.Home + "/" + cache
		real := cmp.Or(linked[name], name)
		return KeptCache{Name: name, Real: real, Dir: dir, For: real + within}
	}
	npm := standIn(plain+"/npm", ".npm", "")
	modules := standIn(plain+"/go-mod", "go/pkg", "/mod")
	others := standIn(plain, ".cache", "")
	others.Apart = []string{npm.Dir, modules.Dir}
	return []KeptCache{npm, modules, others}
}
