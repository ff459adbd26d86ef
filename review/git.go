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
	"github.com/ws/ws/internal/git/gitstate"
)

const shownRefs = 40

// gitSummary describes the git scope in git's terms: refs, commits and staged paths. With files, it names the files of
// each commit.
func (r *Review) gitSummary(ctx context.Context, files bool) (lines []string) {
	var others []string
	for _, c := range r.In(Git) {
		switch dir, rel := r.SplitGitPath(c.Path); {
		case rel == "HEAD" && c.Kind() == Added && c.New.Mode.Exists():
			lines = append(lines, r.gitPrefix(dir)+"a new repository or worktree")
		case rel == "HEAD" && c.Kind() == Deleted && fsx.Base(fsx.Parent(dir)) == "worktrees":
			lines = append(lines, r.gitPrefix(dir)+"the worktree is removed")
		case rel == "HEAD" && c.Kind() == Deleted:
			lines = append(lines, r.gitPrefix(dir)+"the repository is DELETED, with all its history")
		case rel == "index" && r.GitState.Staged[dir] != nil, rel == "HEAD", fsx.Within(rel, "refs"):
		case rel == "packed-refs", fsx.Within(rel, "reftable"), rel == "logs/refs/stash":
		case c.Kind() == Modified && c.Old.Mode != c.New.Mode:
			others = append(others, fmt.Sprintf("M %s (mode %04o)", r.Label(c), c.New.Mode.Perm()))
		case !strings.HasSuffix(rel, ".sample") && !r.GitState.IsNote(dir+"/"+rel):
			others = append(others, Letter(c)+" "+r.Label(c))
		}
	}
	for _, part := range r.GitState.Parts {
		if strings.HasSuffix(part.Path, "/logs/refs/stash") {
			c := &Change{Path: part.Path, Old: part.Before, New: part.After}
			others = append(others, Letter(c)+" "+r.Label(c))
		}
	}
	lines = append(lines, r.refLines(ctx, files)...)
	for _, dir := range slices.Sorted(maps.Keys(r.GitState.Staged)) {
		names := slices.Clone(r.GitState.Staged[dir])
		for i := range names {
			names[i] = text.Path(names[i])
		}
		lines = append(lines, r.gitPrefix(dir)+"the index changes for "+text.Some(names, 10))
	}
	if len(others) > 0 {
		lines = append(lines, "git: "+text.Some(others, 12))
	}
	return lines
}

// refLines describes the first refs that move, with their commits, and counts the rest.
func (r *Review) refLines(ctx context.Context, files bool) (lines []string) {
	shown, deleted := 0, 0
	for i, ref := range r.GitState.Refs {
		if i < shownRefs || files && r.holdsWork(ref) && len(r.gainOf(ctx, ref).own) > 0 {
			shown++
			lines = append(lines, r.gitPrefix(ref.Dir)+describeRef(ref))
			lines = append(lines, r.commitLines(ctx, ref, files)...)
		} else if ref.New == "" {
			deleted++
		}
	}
	if more := len(r.GitState.Refs) - shown; more > 0 {
		lines = append(lines, fmt.Sprintf("git: %d more refs change, %d of them deleted", more, deleted))
	}
	return lines
}

// gitPrefix returns the start of a line about a git directory, which names the directory unless it is the project's
// own.
func (r *Review) gitPrefix(dir string) string {
	if dir == r.Repo.Dir || dir == r.Repo.Common || dir == r.Root+"/.git" {
		return "git: "
	}
	return "git, in " + text.Path(r.Name(dir)) + ": "
}

func describeRef(ref gitmerge.RefChange) string {
	short := func(value string) string {
		if gitstate.IsObjectName(value) {
			return value[:7]
		}
		return text.Line(strings.TrimPrefix(value, "ref: "))
	}
	switch name := text.Path(ref.Name); {
	case ref.Old == "":
		return name + " is created at " + short(ref.New)
	case ref.New == "":
		return name + " is deleted (was " + short(ref.Old) + ")"
	default:
		return name + " moves from " + short(ref.Old) + " to " + short(ref.New)
	}
}

// worthShowing reports whether a file in a git directory is one that people edit.
func (r *Review) worthShowing(c *Change) bool {
	dir, rel := r.SplitGitPath(c.Path)
	if head := r.Find(dir + "/HEAD"); head != nil && head.Kind() == Deleted {
		return false
	}
	isConfig := strings.HasPrefix(rel, "config")
	isInfo := rel == "info/attributes" || fsx.Within(rel, "info") && c.Kind() == Modified
	isTodo := strings.HasSuffix(rel, "git-rebase-todo")
	return isConfig || isHook(rel) || isInfo || isTodo || rel == "objects/info/alternates"
}

// isHook reports whether a path in a git directory is among its hooks, and is no sample.
func isHook(rel string) bool {
	return fsx.Within(rel, "hooks") && !strings.HasSuffix(rel, ".sample")
}

// GitDetails returns the lines that describe the git scope: the refs, commits and staged paths, and then the diffs of
// configuration, of hooks, and of content that is only staged or committed.
func (r *Review) GitDetails(ctx context.Context) []string {
	var diffs strings.Builder
	for _, c := range r.In(Git) {
		if r.worthShowing(c) {
			r.file(&printer{&diffs, Style{Context: 3}}, c, &Diff{})
		}
	}
	r.writeInGit(ctx, &printer{&diffs, Style{Context: 3}})
	return append(r.gitSummary(ctx, withFiles), strings.Split(diffs.String(), "\n")...)
}

// IsStaged reports whether git's index changes for the file of c too, as it does when the task has staged or committed
// the file.
func (r *Review) IsStaged(c *Change) bool {
	name := strings.TrimPrefix(c.Path, r.Repo.Top+"/")
	return r.Repo.Top != "" && slices.Contains(r.GitState.Staged[r.Repo.Dir], name)
}

// GitDirs returns the git directories that change.
func (r *Review) GitDirs() (dirs []string) {
	for _, c := range r.Changes {
		if c.Scope == Git {
			dirs = append(dirs, r.Repo.Owner(c.Path, true))
		}
	}
	return slices.Compact(dirs)
}

// Dropped describes the user's commits that a preference for the workspace takes off one ref.
type Dropped struct {
	Repository string   `json:"repository"` // the git directory, as Name gives it
	Ref        string   `json:"ref"`
	Was        string   `json:"was"`     // the object that the user had the ref at
	Reflog     string   `json:"reflog"`  // the ref whose log still leads to that object
	Commits    []string `json:"commits"` // short names and subjects, newest first
}

// Dropped returns the refs that would lose the value which the user gave them.
func (r *Review) Dropped() (all []Dropped) {
	for _, o := range r.GitState.Overrides {
		all = append(all, Dropped{r.Name(o.Dir), o.Name, o.Old, o.Log, append([]string{}, o.Dropped...)})
	}
	return all
}
