package gitmerge

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/overlay"
)

// Checkout is a working tree in the project: the project's own, a submodule's, or that of a nested repository.
type Checkout struct {
	Repo   gitrepo.Repo
	Commit string // the commit that the ground was checked out from; "" before the first commit

	// index is the ground's index, which stands in for the commit once the user's git gc has pruned the commit.
	index overlay.Version
}

// Checkouts returns the working trees that a still workspace has a ground for, the outermost first.
func Checkouts(r gitrepo.Repo, entries []overlay.Entry) (all []Checkout) {
	for i := range entries {
		e := &entries[i]
		if !e.IsGitPart() || fsx.Base(e.Path) != "HEAD" {
			continue
		}
		if own := checkoutOf(r, e.Path); own.Top != "" {
			staged := cmp.Or(overlay.Find(entries, own.Dir+"/index"), &overlay.Entry{})
			all = append(all, Checkout{own, HEADOf(e.Before).Commit, staged.Before})
		}
	}
	isOwn := func(c Checkout) bool { return c.Repo.Top == r.Top }
	if !slices.ContainsFunc(all, isOwn) {
		all = append(all, Checkout{Repo: r, Commit: r.HEAD().Commit}) // an older ws sealed the stash, and noted no HEAD
	}
	slices.SortFunc(all, func(a, b Checkout) int { return fsx.Compare(a.Repo.Top, b.Repo.Top) })
	return all
}

// checkoutOf returns the repository that has its HEAD at a path. It has no Top unless its files are in r's.
func checkoutOf(r gitrepo.Repo, head string) gitrepo.Repo {
	dir, rel := r.Split(head, gitdir.IsReal)
	if rel != "HEAD" {
		return gitrepo.Repo{}
	}
	if own := r.Owning(dir); own.Top != "" && fsx.Within(own.Top, r.Top) {
		return own
	}
	return gitrepo.Repo{}
}

// isPruned reports whether the commit is gone from the repository, so that the index must stand in.
func (c Checkout) isPruned(ctx context.Context) bool {
	_, err := c.Repo.Git().Line(ctx, "cat-file", "-e", c.Commit+"^{tree}")
	return err != nil && c.index.Mode.Exists()
}

// Differences returns the paths at which the real files differ from the commit. See gitrepo.Repo.Differences.
func (c Checkout) Differences(ctx context.Context, names []string) (gitrepo.Differences, error) {
	d, err := c.Repo.Differences(ctx, c.Commit, names)
	if err == nil || !c.isPruned(ctx) {
		return d, err
	}
	was, wasErr := IndexOf(c.index)
	is, isErr := c.Repo.Index()
	for _, name := range index.Differences(was, is) {
		d.Tracked = append(d.Tracked, c.Repo.Top+"/"+name)
	}
	return d, cmp.Or(wasErr, isErr)
}

// StagedEdits returns, by path, the edits that the ground's index had staged and that the user's index no longer has,
// as after git stash. Each is the staged file as the user's git would write it; zero for a deletion.
func (c Checkout) StagedEdits(ctx context.Context) (map[string]overlay.Version, error) {
	was, wasErr := IndexOf(c.index)
	is, isErr := c.Repo.Index()
	names := index.Differences(was, is)
	if err := cmp.Or(wasErr, isErr); err != nil || !c.index.Mode.Exists() || len(names) == 0 {
		return nil, err
	}
	h := newHistory(ctx, c.Repo, c.Repo.Common, nil)
	defer h.close()
	committed, err := h.listing(c.Commit, names)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return index.Same(was.Lookup(name), committed.Lookup(name))
	})
	staged := index.Index{HashSize: was.HashSize}
	for _, name := range names {
		staged.Entries = append(staged.Entries, plainFiles(was.Lookup(name))...)
	}
	staged.Sort()
	files, err := h.checkOut(c.Repo, staged)
	if err != nil {
		return nil, err
	}
	edits := map[string]overlay.Version{}
	for _, name := range names {
		if file, isPlain := files[name]; isPlain || len(was.Lookup(name)) == 0 {
			edits[c.Repo.Top+"/"+name] = file
		}
	}
	return edits, nil
}

// listing returns a commit's entries for some names. It may have others too.
func (h *history) listing(commit string, names []string) (index.Index, error) {
	const mostNamed = 200
	if len(names) > mostNamed {
		names = nil
	}
	all, err := h.compare("", commit, names...)
	return all.to, err
}

// Files returns the commit's version of some files, by name, as the user's git would write them. A file that the commit
// lacks is left out, and a file whose blob has been pruned is Unknown.
func (c Checkout) Files(ctx context.Context, names []string) (map[string]overlay.Version, error) {
	if c.Commit == "" || len(names) == 0 {
		return nil, nil
	}
	h := newHistory(ctx, c.Repo, c.Repo.Common, nil)
	defer h.close()
	listed, err := h.listing(c.Commit, names)
	isPruned := err != nil && c.isPruned(ctx)
	if isPruned {
		listed, err = IndexOf(c.index)
	}
	if err != nil {
		return nil, err
	}
	wanted := index.Index{HashSize: listed.HashSize}
	gone := map[string]overlay.Version{}
	for _, name := range names {
		for _, e := range plainFiles(listed.Lookup(name)) {
			if isPruned && !h.has(e.Hex()) {
				gone[name] = overlay.Version{Unknown: true}
			} else {
				wanted.Entries = append(wanted.Entries, e)
			}
		}
	}
	wanted.Sort()
	files, err := h.checkOut(c.Repo, wanted)
	maps.Copy(gone, files)
	return gone, err
}

// Staged returns a file from the user's index, as the user's git would write it; zero if the index lacks the file.
func Staged(ctx context.Context, r gitrepo.Repo, path string) (overlay.Version, error) {
	if r.Top == "" || !fsx.Beneath(path, r.Top) {
		return overlay.Version{}, nil
	}
	name := path[len(r.Top)+1:]
	all, err := r.Index()
	wanted := index.Index{HashSize: all.HashSize, Entries: plainFiles(all.Lookup(name))}
	if err != nil || len(wanted.Entries) != 1 {
		return overlay.Version{}, err
	}
	h := newHistory(ctx, r, r.Common, nil)
	defer h.close()
	files, err := h.checkOut(r, wanted)
	return files[name], err
}
