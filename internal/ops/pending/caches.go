package pending

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/format/sqlite"
	"github.com/ws/ws/internal/merge/plan"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/overlay"
	"github.com/ws/ws/rollback"
)

// CachesAdded counts what an apply added to the real tool caches. workspace.CachesAdded explains the fields.
type CachesAdded struct {
	Files   int
	Bytes   int64
	Dirs    []string
	LeftOut int
}

// addCaches copies into the real tool caches the files that only the workspace's caches have. It uses one transaction,
// because a tool treats a package as complete as soon as the package's directory exists.
func addCaches(ctx context.Context, w project.Workspace, dryRun bool) (CachesAdded, error) {
	if err := w.DropTornCaches(); err != nil {
		return CachesAdded{}, err
	}
	found := newCacheAdditions(w.Project)
	for _, cache := range backend.KeptCaches(w) {
		if err := found.search(cache); err != nil {
			return CachesAdded{}, err
		}
	}
	if dryRun || found.total.Files == 0 {
		return found.total, nil
	}
	ops, err := found.operations(ctx)
	if err != nil {
		return CachesAdded{}, err
	}
	s := w.Project.Store
	tx := rollback.Plan{Dir: s.NewTransaction(), Ops: ops, Progress: w.Project.Progress("adding to the caches")}
	if err := s.Touch(ctx, tx); err != nil {
		return CachesAdded{}, err
	}
	return found.total, nil
}

// cacheAdditions collects the files that the workspace's caches have and the real caches lack.
type cacheAdditions struct {
	project *project.Project
	content map[string]rollback.Content // by real path, as yet without hashes
	total   CachesAdded
}

func newCacheAdditions(p *project.Project) *cacheAdditions {
	return &cacheAdditions{project: p, content: map[string]rollback.Content{}}
}

// search adds the new files of one of the workspace's caches. It follows no link, in that cache or in the real one.
func (a *cacheAdditions) search(cache backend.KeptCache) error {
	barred := a.barredIn(cache)
	if fsx.WithinAny(cache.For, barred) || !a.canHoldFiles(cache.For) {
		return nil
	}
	filesBefore := a.total.Files
	err := fsx.Walk(cache.Dir, func(kept string, st fsx.Stat) bool {
		path := cache.For + kept[len(cache.Dir):]
		if slices.Contains(cache.Apart, kept) || slices.Contains(barred, path) {
			return false
		}
		return a.consider(cache, kept, path, st)
	})
	if a.total.Files > filesBefore && !slices.Contains(a.total.Dirs, cache.Name) {
		a.total.Dirs = append(a.total.Dirs, cache.Name)
	}
	return err
}

// barredIn returns the real paths in a cache that nothing may be added to.
func (a *cacheAdditions) barredIn(cache backend.KeptCache) []string {
	p := a.project
	barred := []string{p.Store.State}
	if fsx.Within(p.Root, cache.Real) {
		barred = append(barred, p.Root)
	}
	for _, path := range policy.NeverCached(p.Home) {
		if fsx.Beneath(path, cache.Name) {
			barred = append(barred, cache.Real+path[len(cache.Name):])
		}
	}
	return barred
}

// modeAt returns the mode of the file that is at a real path, or that is about to be added there.
func (a *cacheAdditions) modeAt(path string) fsx.Mode {
	if planned, exists := a.content[path]; exists {
		return planned.Mode
	}
	return fsx.Probe(path).Mode
}

// canHoldFiles reports whether dir is a directory, or can be made one.
func (a *cacheAdditions) canHoldFiles(dir string) bool {
	for !a.modeAt(dir).Exists() {
		dir = fsx.Parent(dir)
	}
	return a.modeAt(dir).IsDir()
}

// consider notes the cached file kept as an addition at the real path, unless something is there already or the file is
// unsafe to add. It reports whether the search should descend into kept.
func (a *cacheAdditions) consider(cache backend.KeptCache, kept, path string, st fsx.Stat) bool {
	present := a.modeAt(path)
	if present.Exists() || st.IsWhiteout() || joinsRealDatabase(path) {
		return present.IsDir()
	}
	content := rollback.Content{Mode: st.Type() | st.Perm()&0o777, Mtime: st.Mtime, Source: fsx.Source{Rel: kept}}
	if st.IsLink() {
		content.Link, _ = fsx.Readlink(kept) // without a target it is left out
	}
	switch {
	case st.IsDir():
	case st.IsRegular():
		content.Size = st.Size
		a.total.Files++
		a.total.Bytes += st.Size
	case st.IsLink() && staysInCache(cache, path, content.Link):
		a.total.Files++
	default:
		a.total.LeftOut++
		return false
	}
	a.addParents(path, kept)
	a.content[path] = content
	return true
}

// addParents adds the directories above path that are missing. kept is the workspace's copy of path.
func (a *cacheAdditions) addParents(path, kept string) {
	dir := fsx.Parent(path)
	if a.modeAt(dir).Exists() {
		return
	}
	// The directory gets the mode that the task gave it, so that it doesn't conflict with a pending change that makes
	// the same directory.
	keptDir := fsx.Parent(kept)
	mode := fsx.Dir | 0o700 | fsx.Probe(keptDir).Perm()&0o777
	a.addParents(dir, keptDir)
	a.content[dir] = rollback.Content{Mode: mode}
}

// joinsRealDatabase reports whether SQLite would take a new file at path for the log of an existing real database, to
// which the file does not belong.
func joinsRealDatabase(path string) bool {
	database, suffix := sqlite.Split(path)
	return suffix != "" && fsx.Probe(database).IsRegular()
}

// staysInCache reports whether a link at path leads to somewhere in the cache.
func staysInCache(cache backend.KeptCache, path, target string) bool {
	descended := false
	for name := range strings.SplitSeq(target, "/") {
		if name == ".." && descended {
			return false // the directory before the ".." may itself be a link
		}
		descended = descended || name != ".." && name != "."
	}
	if filepath.IsAbs(target) {
		return fsx.WithinAny(filepath.Clean(target), []string{cache.Name, cache.Real})
	}
	return target != "" && fsx.Within(filepath.Join(fsx.Parent(path), target), cache.Real)
}

// operations hashes the new files, and returns the operations that create them. An operation fails if another program
// has created its path meanwhile.
func (a *cacheAdditions) operations(ctx context.Context) ([]rollback.Op, error) {
	paths := slices.SortedFunc(maps.Keys(a.content), fsx.Compare)
	ops := make([]rollback.Op, len(paths))
	progress := a.project.Progress("reading the caches")
	err := fsx.Parallel(len(paths), func(i int) error {
		if progress != nil {
			progress(i, len(paths))
		}
		content := a.content[paths[i]]
		if content.Mode.IsRegular() {
			read, err := overlay.Describe(content.Source, fsx.Stat{Mode: content.Mode, Size: content.Size})
			if err != nil {
				return err
			}
			content.Hash = read.Hash
		}
		ops[i] = rollback.Op{Path: paths[i], New: content}
		return ctx.Err()
	})
	return ops, err
}

// installations lists the cache directories that projects run code from. Their tools don't download the content again
// unless asked, so an applied project may be broken without them.
var installations = []struct {
	dir   string   // relative to home
	signs []string // a project that needs dir has one of these files; if none, any project needs dir
}{
	{dir: ".yarn/berry/cache", signs: []string{".pnp.cjs", ".pnp.js"}},
	{dir: ".cache/ms-playwright"},
	{dir: ".cache/ms-playwright-go"},
	{dir: ".cache/puppeteer"},
	{dir: ".cache/Cypress"},
}

// neededCaches returns the installations that the project seems to need, and in which the workspace has files that the
// real cache lacks.
func neededCaches(w project.Workspace, changes []*plan.Change) (needed []string) {
	kept := backend.KeptCaches(w)
	for _, installation := range installations {
		dir := w.Project.Home + "/" + installation.dir
		if !hasAdditions(w.Project, kept, dir) {
			continue
		}
		if len(installation.signs) == 0 || hasAnyFile(w.Project, changes, installation.signs) {
			needed = append(needed, dir)
		}
	}
	return needed
}

// hasAdditions reports whether applying the caches would add a file to dir.
func hasAdditions(p *project.Project, kept []backend.KeptCache, dir string) bool {
	found := newCacheAdditions(p)
	for _, cache := range kept {
		if !fsx.Beneath(dir, cache.Name) {
			continue
		}
		real := cache.Real + dir[len(cache.Name):]
		if fsx.Within(real, cache.For) {
			cache.Dir += real[len(cache.For):]
			cache.For = real
			_ = found.search(cache) // the result is only used for a hint
		}
	}
	return found.total.Files > 0
}

// hasAnyFile reports whether a file with one of the names is at the top of the project, or is written by one of the
// changes.
func hasAnyFile(p *project.Project, changes []*plan.Change, names []string) bool {
	atTop := func(name string) bool { return fsx.Probe(p.Root + "/" + name).Exists() }
	written := func(c *plan.Change) bool { return c.New.Mode.Exists() && slices.Contains(names, fsx.Base(c.Path)) }
	return slices.ContainsFunc(names, atTop) || slices.ContainsFunc(changes, written)
}
