package handoff

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/carry"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/internal/remote/artifact"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/overlay"
)

// Two checkouts of one commit differ in ways that nobody chose, such as the umask and empty directories. This file
// keeps those differences from becoming conflicts.

// fitter rewrites a sender's entries to fit this checkout. It reads the mode of each real path once, so that all steps
// agree.
type fitter struct {
	root  string
	modes map[string]fsx.Mode
}

func (f fitter) realMode(path string) fsx.Mode {
	if _, isKnown := f.modes[path]; !isKnown {
		f.modes[path] = fsx.Probe(path).Mode
	}
	return f.modes[path]
}

// fit returns a sorted state as a task in this checkout would have made it. It modifies state.
func (f fitter) fit(state []overlay.Entry) []overlay.Entry {
	parents := map[string]overlay.Entry{}
	isLacking := func(dir string) bool { return !f.realMode(dir).Exists() && overlay.Find(state, dir) == nil }
	for i, e := range state {
		if !fsx.Beneath(e.Path, f.root) || !artifact.IsPlainPath(e.Path[len(f.root)+1:]) {
			continue // the entry is part of git's state
		}
		state[i] = f.withThisUmask(e)
		// The sender may have a directory that git doesn't track.
		isNew := !e.Before.Mode.Exists() && e.After.Mode.Exists()
		for dir := fsx.Parent(e.Path); isNew && isLacking(dir); dir = fsx.Parent(dir) {
			parents[dir] = overlay.Entry{Path: dir, After: overlay.Version{Mode: f.realMode(f.root)}}
		}
	}
	if len(parents) > 0 {
		state = slices.AppendSeq(state, maps.Values(parents))
		overlay.Sort(state)
	}
	return state
}

// withThisUmask gives an entry's base the real file's mode, if the two differ only in the permissions of the group and
// others. The new version keeps the task's changes to the mode.
func (f fitter) withThisUmask(e overlay.Entry) overlay.Entry {
	const groupAndOthers = 0o077
	if !e.Before.Mode.Exists() {
		return e
	}
	real := f.realMode(e.Path)
	if real&^groupAndOthers != e.Before.Mode&^groupAndOthers {
		return e
	}
	if e.After.Mode.Type() == real.Type() {
		changedBits := e.Before.Mode ^ e.After.Mode
		e.After.Mode = real&^changedBits | e.After.Mode&changedBits
	}
	e.Before.Mode = real
	return e
}

// noteDifferences tells the user if the sender was on another branch, or had a commit that this clone lacks. Unlike
// checkFits, it never stops the pull.
func noteDifferences(ctx context.Context, p *project.Project, s artifact.Summary) {
	repo := p.Repo()
	if repo.Top == "" {
		return
	}
	short := func(branch string) string { return clipped(strings.TrimPrefix(branch, "refs/heads/")) }
	if s.Branch != "" && string(s.Branch) != repo.HEAD().Branch {
		p.Notify("it began on the branch " + short(string(s.Branch)) + ", which you are not on")
	}
	if !gitstate.IsObjectName(s.Latest) {
		return
	}
	if missing, _ := carry.Missing(ctx, repo, []string{s.Latest}); len(missing) > 0 { // the notice is only advice
		p.Notify("the sender had the commit " + s.Latest + ", which this clone lacks; " +
			"if there are conflicts, fetch and merge that")
	}
}
