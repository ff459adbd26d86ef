package gitmerge

import (
	"cmp"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// This file turns changes to the files that hold git's state into changes to its parts.

// parting is the files of one repository on their way to being parts.
type parting struct {
	repository
	before, after *gitdir.Dir
	storage       []member // the entries that the parts stand for
}

// newParting takes the state of the worktrees for which isReal says yes. The others are a task's own making,
// and stay files. found returns what was at a path before any change, and e is its entry or nil.
func newParting(
	repo repository, isReal func(worktree string) bool, found func(path string, e *overlay.Entry) overlay.Version,
) parting {
	p := parting{repository: repo}
	files := map[string]*overlay.Entry{}
	real := map[string]bool{}
	for _, m := range repo.members {
		if m.IsVirtual() {
			continue
		}
		files[m.Path] = m.Entry
		if _, isKnown := real[m.worktree()]; !isKnown {
			real[m.worktree()] = isReal(m.worktree())
		}
		if real[m.worktree()] && m.kind() == gitdir.State && !staysFile(m) {
			p.storage = append(p.storage, m)
		}
	}
	before := func(path string) overlay.Version { return found(path, files[path]) }
	p.before = gitdir.Open(gitdir.Lookup(before), repo.path)
	p.after = p.before.In(gitdir.Lookup(func(path string) overlay.Version {
		if e := files[path]; e != nil {
			return e.After
		}
		return before(path)
	}))
	return p
}

// staysFile reports whether a change to the state has no meaning as a part, so that a review must show the file.
func staysFile(m member) bool {
	isOdd := func(v overlay.Version) bool { return v.Mode.Exists() && !v.Mode.IsRegular() && !v.Mode.IsDir() }
	kind := gitstate.KindOf(m.name)
	isOwnFile := kind == gitstate.ConfigPart || kind == gitstate.OtherPart && fsx.Base(m.name) != "packed-refs"
	return m.Flags&overlay.Hidden != 0 || isOwnFile && (isOdd(m.Before) || isOdd(m.After))
}

// parts returns an entry for each part that the files change. also names parts to compare in any case.
func (p parting) parts(also ...string) (parts []overlay.Entry, _ error) {
	var files []string
	torn := overlay.Flags(0)
	for _, m := range p.storage {
		if !m.Unchanged() {
			files = append(files, m.name)
			torn |= m.Flags & overlay.Torn
		}
	}
	if len(files) == 0 {
		return nil, nil
	}
	names, err := gitdir.Touched(p.before, p.after, append(files, also...))
	if err != nil {
		return nil, err
	}
	moved := map[string]bool{} // worktrees; a HEAD sorts before its index
	for _, name := range names {
		e := overlay.Entry{Path: p.path + "/" + name, Flags: overlay.Virtual | torn}
		var beforeErr, afterErr error
		e.Before, beforeErr = p.before.Part(name)
		e.After, afterErr = p.after.Part(name)
		if err := cmp.Or(beforeErr, afterErr); err != nil {
			return nil, err
		}
		worktree, own := gitstate.CutWorktree(name)
		isChange := !e.After.Unknown && !e.Unchanged() && !(own == "index" && isOnlyRefreshed(e))
		moved[worktree] = moved[worktree] || own == "HEAD" && isChange
		// Once HEAD has moved, the user's index no longer stands in for the workspace's.
		if isChange || own == "index" && moved[worktree] && !e.After.Unknown {
			parts = append(parts, e)
		}
	}
	overlay.Sort(parts)
	return parts, nil
}

// isOnlyRefreshed reports whether an index stages what it did before, as after git status.
func isOnlyRefreshed(e overlay.Entry) bool {
	before, after := gitstate.State{"index": contentOf(e.Before)}, gitstate.State{"index": contentOf(e.After)}
	return e.Before.Mode.Exists() == e.After.Mode.Exists() && len(gitstate.Differences(before, after)) == 0
}

// without returns the entries that are at none of some paths.
func without(entries []overlay.Entry, paths map[string]bool) []overlay.Entry {
	if len(paths) == 0 {
		return entries
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e overlay.Entry) bool { return paths[e.Path] })
}

// WithParts returns entries in which no file holds the state of a real repository. Sealing leaves such files
// only for a repository that the task made, which may have become real since, and an undo has them for one that
// it deletes. unreadable says, by repository, why some files had to stay.
func WithParts(r gitrepo.Repo, entries []overlay.Entry) (_ []overlay.Entry, unreadable map[string]error) {
	disk := gitdir.NewDisk()
	unreadable = map[string]error{}
	replaced := map[string]bool{}
	var parts []overlay.Entry
	for _, repo := range repositoriesIn(r, entries, gitdir.IsReal) {
		head := overlay.Find(entries, repo.path+"/HEAD")
		isNew := head != nil && !head.Before.Mode.Exists() && !head.Before.Unknown
		found := func(path string, e *overlay.Entry) overlay.Version {
			if e != nil && (e.Before.Source.Kept() || !e.Before.Mode.IsRegular()) || e == nil && isNew {
				return cmp.Or(e, &overlay.Entry{}).Before
			}
			real, err := disk.File(path) // a step keeps no binary base, but the real file may still be that
			real.Unknown = err != nil || e != nil && !real.SameContent(e.Before)
			return real
		}
		isReal := func(worktree string) bool { return gitdir.IsReal(repo.path + "/" + worktree + "HEAD") }
		p := newParting(repo, isReal, found)
		own, err := p.parts("HEAD")
		if err != nil {
			unreadable[repo.path] = err
			continue
		}
		for _, m := range p.storage {
			replaced[m.Path] = true
		}
		parts = append(parts, own...)
	}
	overlay.Sort(parts)
	return overlay.Compose(parts, without(entries, replaced)), unreadable
}
