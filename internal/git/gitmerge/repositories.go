package gitmerge

import (
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/gitstate"
	"github.com/ws/ws/overlay"
)

// repository is the entries that are in one repository, its linked worktrees included.
type repository struct {
	path        string // the git directory that has its objects
	repoEntries []repoEntry
}

// repoEntry is an entry whose path is inside a git directory.
type repoEntry struct {
	*overlay.Entry
	name string // the path within the repository, as gitstate names parts
}

func (m repoEntry) worktree() string {
	worktree, _ := gitstate.CutWorktree(m.name)
	return worktree
}

func (m repoEntry) kind() gitdir.Kind {
	_, own := gitstate.CutWorktree(m.name)
	return gitdir.KindOf(own)
}

// repositoriesIn groups the entries that are in git directories by repository. exists says whether there is a file at a
// path that has no entry.
func repositoriesIn(r gitrepo.Repo, entries []overlay.Entry, exists func(path string) bool) (all []repository) {
	known := map[string]bool{}
	has := func(path string) bool {
		if _, isKnown := known[path]; !isKnown {
			known[path] = overlay.Find(entries, path) != nil || exists(path)
		}
		return known[path]
	}
	bare := bareAmong(r, entries)
	byPath := map[string][]repoEntry{}
	for i := range entries {
		e := &entries[i]
		dir, rel := r.Split(e.Path, has)
		at := slices.IndexFunc(bare, func(dir string) bool { return fsx.Beneath(e.Path, dir) })
		if at >= 0 && dir == "" {
			dir, rel = gitdir.SplitWithin(bare[at], e.Path, has)
		}
		if rel != "" {
			common, worktree := gitdir.CommonOf(dir)
			byPath[common] = append(byPath[common], repoEntry{e, worktree + rel})
		}
	}
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		all = append(all, repository{path, byPath[path]})
	}
	return all
}

// bareAmong returns the real repositories that entries change and that are not called .git, such as a remote on the
// same disk. A repository that the project tracks, as test data, counts as plain files.
func bareAmong(r gitrepo.Repo, entries []overlay.Entry) (dirs []string) {
	seen := map[string]bool{}
	for i := range entries {
		e := &entries[i]
		holdsRefs := slices.Contains([]string{"objects", "refs", "packed-refs", "reftable"}, fsx.Base(e.Path))
		if !holdsRefs && !e.IsGitPart() || r.Owner(e.Path, true) != "" {
			continue
		}
		for dir := fsx.Parent(e.Path); dir != "/" && !seen[dir]; dir = fsx.Parent(dir) {
			seen[dir] = true
			if isBare(dir) && (e.IsGitPart() || !isTracked(r, dir)) {
				dirs = append(dirs, dir)
			}
			if !e.IsGitPart() {
				break
			}
		}
	}
	return dirs
}

func isBare(dir string) bool {
	return fsx.Probe(dir+"/HEAD").IsRegular() && fsx.Probe(dir+"/objects").IsDir() && fsx.Probe(dir+"/refs").IsDir()
}

func isTracked(r gitrepo.Repo, dir string) bool {
	if r.Top == "" || !fsx.Beneath(dir, r.Top) {
		return false
	}
	staged, err := r.Index()
	return err != nil || staged.Holds(dir[len(r.Top)+1:])
}

// Repositories returns the git directories, apart from the project's own, whose state the entries change. A task's view
// needs each of them frozen.
func Repositories(r gitrepo.Repo, entries []overlay.Entry) (paths []string) {
	var parts []overlay.Entry
	for i := range entries {
		if e := &entries[i]; e.IsGitPart() && !e.Unchanged() {
			parts = append(parts, *e)
		}
	}
	for _, repo := range repositoriesIn(r, parts, gitdir.IsReal) {
		if r.Top == "" || !fsx.Within(repo.path, r.Common) {
			paths = append(paths, repo.path)
		}
	}
	return paths
}

// RepositoriesWithParts returns the git directories, the project's own included, of which the entries hold any part.
func RepositoriesWithParts(r gitrepo.Repo, entries []overlay.Entry) (paths []string) {
	parts := slices.DeleteFunc(slices.Clone(entries), func(e overlay.Entry) bool { return !e.IsGitPart() })
	for _, repo := range repositoriesIn(r, parts, gitdir.IsReal) {
		paths = append(paths, repo.path)
	}
	return paths
}

// changed returns the entry for path, if there is one and it changes something.
func changed(entries []overlay.Entry, path string) *overlay.Entry {
	e := overlay.Find(entries, path)
	if e == nil || e.Unchanged() {
		return nil
	}
	return e
}

// contentOf returns the content of a part; gitstate.Unknown if that is not known.
func contentOf(part overlay.Version) string {
	state := gitstate.State{}
	_ = gitdir.Add(state, "", part) // the merge reports a part that can't be read
	return state[""]
}

// ValueOf returns the value of a part that is one line, such as a ref; "" if the part is absent or not known.
func ValueOf(part overlay.Version) string {
	if part.Unknown {
		return ""
	}
	return strings.TrimSpace(contentOf(part))
}

// Part returns the entry that changes the part at path from one content to another. "" means that the part is absent.
func Part(path, before, after string) overlay.Entry {
	version := func(content string) overlay.Version {
		if content == "" {
			return overlay.Version{}
		}
		return gitdir.PartOf(gitstate.State{"": content}, "")
	}
	return overlay.Entry{Path: path, Before: version(before), After: version(after), Flags: overlay.GitPart}
}
