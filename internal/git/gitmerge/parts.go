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

// partReader reads the parts of one repository from the files as they were before and after some changes.
type partReader struct {
	repository
	before, after *gitdir.Dir
	storage       []repoEntry // the entries for the files that store parts
}

// newPartReader reads the worktrees for which isReal is true. The others were made by a task, and stay plain files.
// found returns what was at a path before any change; its e is the path's entry, or nil.
func newPartReader(
	repo repository, isReal func(worktree string) bool, found func(path string, e *overlay.Entry) overlay.Version,
) partReader {
	p := partReader{repository: repo}
	files := map[string]*overlay.Entry{}
	real := map[string]bool{}
	for _, m := range repo.repoEntries {
		if m.IsGitPart() {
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

// staysFile reports whether a change to a file of git's state has no meaning as a part, as when the configuration
// becomes a link. A review must then show the file itself.
func staysFile(m repoEntry) bool {
	isOdd := func(v overlay.Version) bool { return v.Mode.Exists() && !v.Mode.IsRegular() && !v.Mode.IsDir() }
	kind := gitstate.KindOf(m.name)
	isOwnFile := kind == gitstate.ConfigPart || kind == gitstate.OtherPart && fsx.Base(m.name) != "packed-refs"
	return m.Flags&overlay.Hidden != 0 || isOwnFile && (isOdd(m.Before) || isOdd(m.After))
}

// parts returns an entry for each part that the changed files change. If any file has changed, the parts named by also
// are compared too.
func (p partReader) parts(also ...string) (parts []overlay.Entry, _ error) {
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
		e := overlay.Entry{Path: p.path + "/" + name, Flags: overlay.GitPart | torn}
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

// isOnlyRefreshed reports whether an index stages the same before and after, as when git status has rewritten it.
func isOnlyRefreshed(e overlay.Entry) bool {
	before, after := gitstate.State{"index": contentOf(e.Before)}, gitstate.State{"index": contentOf(e.After)}
	return e.Before.Mode.Exists() == e.After.Mode.Exists() && len(gitstate.Differences(before, after)) == 0
}

// without returns the entries whose paths are not among the given ones.
func without(entries []overlay.Entry, paths map[string]bool) []overlay.Entry {
	if len(paths) == 0 {
		return entries
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e overlay.Entry) bool { return paths[e.Path] })
}

// WithParts replaces the entries for files that hold the state of a real repository with entries for parts. Seal leaves
// such files only for a repository that the task made, which may have become real since. An undo has them for a
// repository that it deletes. unreadable says, by git directory, why some files could not be replaced.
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
		p := newPartReader(repo, isReal, found)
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
