package pending

import (
	"slices"

	"github.com/ws/ws/internal/merge/plan"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/run/backend"
	"github.com/ws/ws/internal/state/project"
)

// installations are the parts of caches that projects run from. Their tools don't fetch them again unasked.
var installations = []struct {
	dir   string   // in home
	signs []string // files, one of which a project that needs it has; none if the download is sign enough
}{
	{dir: ".yarn/berry/cache", signs: []string{".pnp.cjs", ".pnp.js"}},
	{dir: ".cache/ms-playwright"},
	{dir: ".cache/ms-playwright-go"},
	{dir: ".cache/puppeteer"},
	{dir: ".cache/Cypress"},
}

// neededCaches returns the installations that the project seems to need, and that only the workspace has all of.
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
			_ = found.search(cache) // it is only for a hint
		}
	}
	return found.total.Files > 0
}

// hasAnyFile reports whether one of the names is at the project's top, or is written anywhere in it.
func hasAnyFile(p *project.Project, changes []*plan.Change, names []string) bool {
	atTop := func(name string) bool { return fsx.Probe(p.Root + "/" + name).Exists() }
	written := func(c *plan.Change) bool { return c.New.Mode.Exists() && slices.Contains(names, fsx.Base(c.Path)) }
	return slices.ContainsFunc(names, atTop) || slices.ContainsFunc(changes, written)
}
