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
	"github.com/ws/ws/overlay"
)

// A new project brings its .gitignore along with its node_modules, so the real rules don't cover that yet.
// Such a directory is folded: it stays in the project scope and is inspected, and is printed as one line.
// The task writes the rule, so nothing is folded that is in a real directory, or that the task has staged.

// HasNewDirectories reports whether FoldIgnored could have anything to do.
func (r *Review) HasNewDirectories() bool { return slices.ContainsFunc(r.Changes, r.isInNewDirectory) }

func (r *Review) isInNewDirectory(c *Change) bool {
	return c.Scope == Project && c.Path != r.Root && !fsx.Probe(fsx.Parent(c.Path)).Exists()
}

// FoldIgnored folds the new directories of a classified Review that the workspace's
// .gitignore files ignore. pending is all of its entries. Directories around the paths in except stay open.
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

// FoldedGroups returns the new directories that only the task ignores.
func (r *Review) FoldedGroups() (groups []Group) {
	for _, c := range r.Where(func(c *Change) bool { return c.Folded() && !c.Implied }) {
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

// BriefFindings is Findings with one for each rule in a folded directory, unless they block.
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
