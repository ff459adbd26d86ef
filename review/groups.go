package review

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitmerge"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/merge/outputs"
	"github.com/ws/ws/overlay"
)

// A review prints two kinds of group as one line: the files that the real project ignores, and folded directories.
//
// A task that starts a project writes the .gitignore along with node_modules, so the real rules don't cover that
// directory yet. Such a directory is folded: it stays in the project scope and is inspected, but is printed as one
// line. Since the task writes the rule, nothing is folded that is in a real directory, or that the task has staged.

// HasNewDirectories reports whether the project gains a directory with something in it. If not, FoldIgnored has nothing
// to do.
func (r *Review) HasNewDirectories() bool { return slices.ContainsFunc(r.Changes, r.isInNewDirectory) }

func (r *Review) isInNewDirectory(c *Change) bool {
	return c.Scope == Project && c.Path != r.Root && !fsx.Probe(fsx.Parent(c.Path)).Exists()
}

// FoldIgnored folds the new directories that the workspace's .gitignore files ignore, so that each is printed as one
// line. The review must be classified. pending is all of the workspace's entries. A directory that is or holds a path
// in except is not folded.
func (r *Review) FoldIgnored(ctx context.Context, pending []overlay.Entry, except []string) {
	rules := gitrepo.IgnoreFiles(pending)
	if len(rules) == 0 {
		return
	}
	ignored := r.Repo.IgnoredWith(ctx, r.Root, rules, r.newDirectories())
	if len(ignored) > 0 && r.Repo.Top != "" && overlay.Find(pending, r.Repo.Dir+"/index") != nil {
		staged, err := gitmerge.WorkspaceIndex(r.Repo, pending)
		maps.DeleteFunc(ignored, func(dir string, _ bool) bool {
			return err != nil || staged.Holds(dir[len(r.Repo.Top)+1:])
		})
	}
	for _, c := range r.Changes {
		if c.Scope != Project || c.From != nil || c.Conflict != "" {
			continue
		}
		for dir := c.Path; len(ignored) > 0 && dir != r.Root; dir = fsx.Parent(dir) {
			if ignored[dir] {
				c.FoldedDir = dir
			}
		}
		if c.Folded() && (slices.Contains(except, c.FoldedDir) || fsx.HoldsAny(c.FoldedDir, except)) {
			c.FoldedDir = ""
		}
	}
}

func (r *Review) newDirectories() (dirs []gitrepo.Candidate) {
	seen := map[string]bool{}
	for _, c := range r.In(Project) {
		for dir := fsx.Parent(c.Path); fsx.Beneath(dir, r.Root) && !seen[dir]; dir = fsx.Parent(dir) {
			seen[dir] = true
			if !fsx.Probe(dir).Exists() {
				dirs = append(dirs, gitrepo.Candidate{Path: dir, IsDir: true})
			}
		}
	}
	return dirs
}

// shown returns the changes of some scopes that are printed one by one.
func (r *Review) shown(style Style, scopes ...Scope) []*Change {
	return slices.DeleteFunc(r.In(scopes...), func(c *Change) bool { return c.Folded() && !style.Ignored })
}

// FoldedGroups returns a group for each directory that FoldIgnored has folded.
func (r *Review) FoldedGroups() (groups []Group) {
	for _, c := range slices.DeleteFunc(r.Listed(), func(c *Change) bool { return !c.Folded() }) {
		if len(groups) == 0 || groups[len(groups)-1].Path != c.FoldedDir {
			groups = append(groups, Group{Path: c.FoldedDir, Label: text.Path(r.Name(c.FoldedDir)) + "/"})
		}
		last := &groups[len(groups)-1]
		last.Changes = append(last.Changes, c)
	}
	return groups
}

func (r *Review) foldedLines() (lines []string) {
	const mostNamed = 3
	for _, g := range r.FoldedGroups() {
		content := g.Tally()
		if len(g.Changes) <= mostNamed {
			var names []string
			for _, c := range g.Changes {
				names = append(names, text.Path(strings.TrimPrefix(c.Path, g.Path+"/")))
			}
			content += ": " + strings.Join(names, ", ")
		}
		lines = append(lines, fmt.Sprintf("new, and ignored only by the task's own .gitignore: %s (%s); "+
			"to read it: ws review %s",
			g.Label, content, text.Command(r.Name(g.Path))))
	}
	return lines
}

// BriefFindings returns Findings, with all the findings of one rule in one folded directory joined into one. Blocking
// findings are never joined.
func (r *Review) BriefFindings() (brief []Finding) {
	type kind struct{ dir, rule string }
	first := map[kind]int{}
	more := map[kind]int{}
	for _, f := range r.Findings {
		c := r.Find(r.Root + "/" + f.Path)
		if c == nil || !c.Folded() || f.Blocking {
			brief = append(brief, f)
			continue
		}
		k := kind{c.FoldedDir, f.Rule}
		if _, seen := first[k]; seen {
			more[k]++
			continue
		}
		first[k] = len(brief)
		brief = append(brief, f)
	}
	for k, count := range more {
		f := &brief[first[k]]
		f.Message = fmt.Sprintf("%d findings, such as at %s: %s", count+1, text.Path(f.Path), f.Message)
		f.Path = r.Name(k.dir) + "/"
		f.Line = 0
	}
	return brief
}

// Group is the changes that a review prints as one line, because they are ignored or in a folded directory.
type Group struct {
	Path    string // the directory that holds the changes
	Label   string // the group's name in a list
	Changes []*Change
}

// Tally returns the number of the group's changes of each kind, as in "2 added, 1 deleted".
func (g Group) Tally() string { return tally(g.Changes) }

func tally(changes []*Change) string {
	counts := map[Kind]int{}
	for _, c := range changes {
		counts[c.Kind()]++
	}
	var parts []string
	for _, kind := range []Kind{Added, Modified, Renamed, TypeChanged, Deleted} {
		if counts[kind] > 0 {
			parts = append(parts, fmt.Sprint(counts[kind], " ", kind))
		}
	}
	return strings.Join(parts, ", ")
}

// IgnoredGroups returns the ignored changes, grouped by their outermost ignored directory. The ignored files in one
// ordinary directory form a group too.
func (r *Review) IgnoredGroups() (groups []Group) {
	at := map[string]int{}
	for _, c := range r.In(Ignored) {
		path := c.IgnoredDir
		key := c.IgnoredDir
		if loose := c.IgnoredDir == c.Path && !c.IsDir(); loose {
			path = fsx.Parent(path)
			key = path + "/"
		}
		if _, seen := at[key]; !seen {
			at[key] = len(groups)
			groups = append(groups, Group{Path: path, Label: text.Path(r.Name(path)) + "/"})
		}
		groups[at[key]].Changes = append(groups[at[key]].Changes, c)
	}
	for i, g := range groups {
		if only := g.Changes[0]; len(g.Changes) == 1 && only.IgnoredDir == only.Path {
			groups[i].Label = r.Label(only)
		}
	}
	return groups
}

func (r *Review) ignoredLines() (lines []string) {
	for _, g := range r.gathered(r.IgnoredGroups()) {
		lines = append(lines, "ignored: "+g.Label+" ("+g.Tally()+")")
	}
	return lines
}

// IsUsersOwn reports whether an ignored change is to a file that the user already has, and that is in no ignored
// directory. Such a file is more likely the user's settings than a build's output, so a review shows its diff.
func IsUsersOwn(c *Change) bool {
	return c.IgnoredDir == c.Path && !c.IsDir() && c.Old.Mode.Exists() && !outputs.LooksBuilt(c.Path, c.Old)
}

// gathered makes one group of several that lie in one directory at the top of the project. A rule such as
// "node_modules/*" ignores each package by itself.
func (r *Review) gathered(groups []Group) (fewer []Group) {
	const mostApart = 3
	for len(groups) > 0 {
		name, _, _ := strings.Cut(r.Name(groups[0].Path), "/")
		top := Group{Path: r.Root + "/" + name, Label: text.Path(name) + "/"}
		count := 0
		for ; count < len(groups) && fsx.Within(groups[count].Path, top.Path); count++ {
			top.Changes = append(top.Changes, groups[count].Changes...)
		}
		count = max(count, 1)
		if count > mostApart {
			top.Label = fmt.Sprintf("%d places in %s", count, top.Label)
			fewer = append(fewer, top)
		} else {
			fewer = append(fewer, groups[:count]...)
		}
		groups = groups[count:]
	}
	return fewer
}
