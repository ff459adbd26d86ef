package gitrepo

import (
	"context"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
)

// Candidate is a path to ask the ignore rules about. The path need not exist.
type Candidate struct {
	Path  string
	IsDir bool
}

// Ignored returns a path for each candidate: the outermost ignored path that is or holds the candidate, or "" if the
// candidate is tracked or not ignored. The candidates must be sorted. The rules are those of the real repositories. If
// git can't say, nothing is ignored, so everything is shown.
func (r Repo) Ignored(ctx context.Context, candidates []Candidate) []string {
	tops := make([]string, len(candidates))
	if r.Top == "" {
		return tops
	}
	// The rules for a path are those of the nearest real repository above it, unless that repository is itself ignored.
	byTop := map[string][]int{}
	var order []Repo
	type place struct {
		repo   Repo
		linked bool // git refuses to look through a link
	}
	places := map[string]place{r.Top: {repo: r}}
	var locate func(dir string) place
	locate = func(dir string) place {
		p, known := places[dir]
		if !known {
			p = locate(fsx.Parent(dir))
			if !p.linked {
				if st := fsx.Probe(dir); st.IsLink() {
					p.linked = true
				} else if nested := r.At(dir); st.IsDir() && nested.Top != "" {
					p.repo = nested
				}
			}
			places[dir] = p
		}
		return p
	}
	for i, c := range candidates {
		if !fsx.Beneath(c.Path, r.Top) {
			continue
		}
		if p := locate(fsx.Parent(c.Path)); !p.linked {
			byTop[p.repo.Top] = append(byTop[p.repo.Top], i)
			if len(byTop[p.repo.Top]) == 1 {
				order = append(order, p.repo)
			}
		}
	}
	for _, repo := range order {
		repo.markIgnored(ctx, candidates, byTop[repo.Top], tops)
	}
	return tops
}

func (r Repo) markIgnored(ctx context.Context, candidates []Candidate, members []int, tops []string) {
	matched := map[string]bool{}
	outermost := func(path string) (top string) {
		for ; len(matched) > 0 && path != r.Top; path = fsx.Parent(path) {
			if matched[path] {
				top = path
			}
		}
		return top
	}
	ask := func(want func(Candidate) bool) {
		var names []string
		for _, i := range members {
			if c := candidates[i]; want(c) && outermost(c.Path) == "" {
				if name := "./" + c.Path[len(r.Top)+1:]; c.IsDir && !fsx.Probe(c.Path).Exists() {
					names = append(names, name+"/") // git can't see that it will be a directory
				} else {
					names = append(names, name)
				}
			}
		}
		if len(names) == 0 {
			return
		}
		for _, name := range ignoredBy(ctx, r.Git("GIT_FLUSH=0"), names) {
			matched[r.Top+name] = true
		}
	}
	if len(members) < 1000 {
		ask(func(Candidate) bool { return true })
	} else { // one ignored directory often answers for nearly everything
		ask(func(c Candidate) bool { return c.IsDir })
		ask(func(c Candidate) bool { return !c.IsDir })
	}
	if len(matched) == 0 {
		return
	}
	index, err := r.Index()
	for _, i := range members {
		if path := candidates[i].Path; err == nil && !index.Holds(path[len(r.Top)+1:]) {
			tops[i] = outermost(path)
		}
	}
}

// MatchIgnored reports, for each candidate in the working tree, whether this repository's rules ignore it. Unlike
// Ignored, it does not read the index, so the caller must know that no candidate is tracked.
func (r Repo) MatchIgnored(ctx context.Context, candidates []Candidate) (areIgnored []bool) {
	if len(candidates) == 0 {
		return nil
	}
	var names []string
	for _, c := range candidates {
		names = append(names, "."+c.Path[len(r.Top):])
	}
	matched := map[string]bool{}
	for _, name := range ignoredBy(ctx, r.Git("GIT_FLUSH=0"), names) {
		matched[r.Top+name] = true
	}
	for _, c := range candidates {
		areIgnored = append(areIgnored, matched[c.Path])
	}
	return areIgnored
}

// checkIgnore returns the arguments with which git prints matchFields for each name: the file and the line of the
// pattern, the pattern, and the name. With the index, git would take time proportional to it for every name.
func checkIgnore() []string { return []string{"check-ignore", "--no-index", "-v", "-z", "--stdin"} }

const matchFields = 4

// ignoredBy returns those of some names that git ignores, each as /NAME.
// They are given as ./NAME, or ./NAME/ for a missing directory.
func ignoredBy(ctx context.Context, g gitcmd.Git, names []string) (matched []string) {
	out, ok := batchOf(ctx).ignoreMatches(g, names)
	if !ok {
		out, _ = g.Run(ctx, gitcmd.Joined(names), checkIgnore()...)
	}
	for match := range slices.Chunk(strings.Split(out, "\x00"), matchFields) {
		if len(match) < matchFields {
			break
		}
		// Asked about "dir/", git also matches "dir/*", which is about the entries and not the directory.
		pattern := match[2]
		name := match[3]
		aboutEntries := strings.HasSuffix(name, "/") && strings.HasSuffix(pattern, "*")
		if pattern != "" && !strings.HasPrefix(pattern, "!") && !aboutEntries {
			matched = append(matched, strings.TrimSuffix(name[1:], "/"))
		}
	}
	return matched
}

// IgnoredDirs returns the real directories that git ignores with all that is in them; none if git can't say.
func (r Repo) IgnoredDirs(ctx context.Context) (dirs []string) {
	if r.Top == "" {
		return nil
	}
	names, _ := r.Git().List(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	for _, name := range names {
		if dir, isDir := strings.CutSuffix(name, "/"); isDir {
			dirs = append(dirs, r.Top+"/"+dir)
		}
	}
	return dirs
}
