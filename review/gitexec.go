//go:build linux

package review

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/diff"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/text"
)

// gitExec finds what would make the user's own git run a program of the task's choosing.
func (r *Review) gitExec(ctx context.Context) (found []Finding) {
	var hooks, included []string
	// Each real repository around a change may take hooks or settings from elsewhere.
	consulted := map[string]bool{}
	consult := func(repo gitstate.Repo) {
		if repo.Top != "" {
			dir, files := repo.Trusted(ctx)
			if dir == "" {
				dir = repo.Common + "/hooks"
			} else if hooks = append(hooks, dir); fsx.Base(dir) == "_" {
				hooks = append(hooks, fsx.Parent(dir)) // husky's shims run the scripts beside their directory
			}
			hooks, included = append(hooks, gitstate.LinkedHooks(dir)...), append(included, files...)
		}
	}
	if len(r.Changes) > 0 {
		consult(r.repo)
	}
	for _, c := range r.Changes {
		if c.Scope == Git || !c.real.Exists() && r.find(fsx.Parent(c.Path)) != nil {
			continue
		}
		for dir := fsx.Parent(c.Path); fsx.Beneath(dir, r.Root) && !consulted[dir]; dir = fsx.Parent(dir) {
			consulted[dir] = true
			consult(gitstate.At(dir))
		}
	}
	for _, c := range r.Changes {
		if !c.New.Mode.Exists() || c.New.Mode.IsDir() {
			continue
		}
		why := r.metadataRisk(c)
		switch {
		case why != "":
		case fsx.WithinAny(c.Path, hooks) || c.New.Mode.IsLink() && fsx.HoldsAny(c.Path, hooks):
			why = "git runs this as a hook"
		case slices.Contains(included, c.Path) || c.Scope == Outside && (fsx.Base(c.Path) == ".gitconfig" || strings.HasSuffix(c.Path, "/git/config")):
			why = configRisk(c, false)
		}
		if why != "" {
			found = append(found, Finding{Rule: "git-exec", Path: r.Name(c.Path), Message: why})
		}
	}
	return found
}

func configRisk(c *Change, submodule bool) string {
	before, _, _ := c.Old.Text()
	after, isText, _ := c.New.Text()
	if !isText || !c.New.Mode.IsRegular() {
		return "git would read this as configuration, and ws can't"
	}
	if c.Conflict != "" {
		after = diff.Settle(after, diff.Theirs) // judge the task's lines, not the markers
	}
	if risky := gitstate.RiskySettings(before, after, submodule); len(risky) > 0 {
		return "this git configuration can run a program: " + text.Some(risky, 5)
	}
	return ""
}

// bareAround returns the directory that path is a file of, if git would take
// that for a repository even though it is not called .git.
func (r *Review) bareAround(path string) (dir, rel string) {
	will := func(path string) bool {
		if c := r.find(path); c != nil {
			return c.New.Mode.Exists()
		}
		return fsx.Probe(path).Exists()
	}
	switch dir = fsx.Parent(path); {
	case fsx.Base(dir) == "hooks":
		dir = fsx.Parent(dir)
	case !slices.Contains([]string{"config", "config.worktree", "commondir", "HEAD"}, fsx.Base(path)):
		return "", ""
	}
	if will(dir+"/HEAD") && (will(dir+"/objects") || will(dir+"/commondir")) {
		return dir, path[len(dir)+1:]
	}
	return "", ""
}

// metadataRisk judges a file of any repository's own.
func (r *Review) metadataRisk(c *Change) string {
	dir, rel := r.split(c.Path)
	if bare, name := r.bareAround(c.Path); bare != "" && bare != dir {
		if dir, rel = bare, name; rel == "HEAD" && c.Kind() == Added && r.find(dir+"/config") == nil && fsx.Probe(dir+"/config").Exists() {
			return "it makes a repository of a directory that has a config file"
		}
	}
	content := func() string {
		data, _, _ := c.New.Text()
		return strings.TrimSpace(string(data))
	}
	// A pointer is harmless if it leads into a git directory, all of whose files are judged too.
	leadsOut := func(target string) bool {
		if !filepath.IsAbs(target) {
			target = filepath.Join(fsx.Parent(c.Path), target)
		}
		to, rest := r.split(filepath.Clean(target) + "/HEAD")
		return to == "" || rest != "HEAD"
	}
	switch {
	case fsx.Base(c.Path) == ".git" && leadsOut(strings.TrimPrefix(content(), "gitdir: ")):
		return "it points git at a directory that is not a known repository"
	case dir == "" || rel == "":
	case c.New.Mode.IsLink():
		return "a link inside a git directory can put any file in place of git's own"
	case fsx.Within(rel, "hooks") && !strings.HasSuffix(rel, ".sample"):
		return "git runs this as a hook"
	case rel == "config" || rel == "config.worktree":
		return configRisk(c, strings.Contains(dir, "/modules/"))
	case rel == "commondir" && leadsOut(content()):
		return "it makes git take its configuration and hooks from elsewhere"
	case strings.HasSuffix(rel, "/strategy") && !slices.Contains([]string{"ort", "recursive", "resolve", "ours", "subtree"}, content()):
		return "continuing the rebase would run a merge strategy that is not git's own"
	case strings.HasSuffix(rel, "git-rebase-todo") || rel == "sequencer/todo":
		for line := range strings.Lines(content()) {
			if words := strings.Fields(line); len(words) > 0 && (words[0] == "exec" || words[0] == "x") {
				return "continuing the rebase would run: " + strings.Join(words[1:], " ")
			}
		}
	}
	return ""
}
