package review

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/format/diff"
	"github.com/ws/ws/internal/git/config"
	"github.com/ws/ws/internal/git/gitrepo"
)

// gitExec finds what would make the user's own git run a program of the task's choosing.
func (r *Review) gitExec(ctx context.Context) (found []Finding) {
	var trusted gitrepo.Trusted
	for _, repo := range r.repositoriesAround() {
		if err := trusted.Add(ctx, repo); err != nil {
			message := "ws can't tell which files git runs as hooks: " + err.Error()
			found = append(found, Finding{Rule: "git-exec", Path: r.Name(repo.Dir), Message: message})
		}
	}
	for _, c := range r.Changes {
		if !c.New.Mode.Exists() || c.New.Mode.IsDir() && !c.Old.Mode.IsLink() {
			continue
		}
		why := cmp.Or(r.metadataRisk(c), trustedRisk(c, &trusted))
		if why != "" {
			found = append(found, Finding{Rule: "git-exec", Path: r.Name(c.Path), Message: why})
		}
	}
	return found
}

// repositoriesAround returns the real repositories that the changes lie in. Each may take hooks or settings from files
// outside its git directory.
func (r *Review) repositoriesAround() (repos []gitrepo.Repo) {
	if len(r.Changes) > 0 && r.Repo.Top != "" {
		repos = append(r.Repo.Configured(), r.Repo)
	}
	seen := map[string]bool{}
	for _, c := range r.Changes {
		if c.Scope == Git {
			continue
		}
		for dir := fsx.Parent(c.Path); dir != "/" && dir != r.Root && !seen[dir]; dir = fsx.Parent(dir) {
			seen[dir] = true
			if own := r.Find(dir); own != nil && own.Kind() == Added {
				continue
			}
			if nested := r.Repo.At(dir); nested.Top != "" && nested.Top != r.Repo.Top {
				repos = append(repos, nested)
			}
		}
	}
	return repos
}

// trustedRisk says why git would run or obey a changed file because of the real configuration, or returns "".
func trustedRisk(c *Change, trusted *gitrepo.Trusted) string {
	inHooks := fsx.WithinAny(c.Path, trusted.Hooks) && !strings.HasSuffix(c.Path, ".sample")
	if inHooks || c.New.Mode.IsLink() && fsx.HoldsAny(c.Path, trusted.Hooks) {
		return "git runs this as a hook"
	}
	if setting := trusted.Runs(c.Path); setting != "" {
		return "git runs this, by the setting " + setting
	}
	usersOwn := c.Scope == Outside && (fsx.Base(c.Path) == ".gitconfig" || strings.HasSuffix(c.Path, "/git/config"))
	linksIncluded := c.New.Mode.IsLink() && fsx.HoldsAny(c.Path, trusted.Included)
	if usersOwn || slices.Contains(trusted.Included, c.Path) || linksIncluded {
		return configRisk(c, false)
	}
	return ""
}

// configRisk says which new settings in a file of git's configuration can run a program, or returns "".
func configRisk(c *Change, submodule bool) string {
	before, _, _ := c.Old.Text()
	after, isText, _ := c.New.Text()
	if !isText || !c.New.Mode.IsRegular() {
		return "git would read this as configuration, and ws can't"
	}
	if c.Conflict != "" {
		after = diff.Settle(after, diff.Theirs) // judge the task's lines, not the markers
	}
	if risky := config.RiskySettings(before, after, submodule); len(risky) > 0 {
		return "this git configuration can run a program: " + text.Some(risky, 5)
	}
	return ""
}

// bareRepositoryOf returns the directory whose hook, configuration or HEAD is at path, if git would take that directory
// for a repository, whatever its name. rel is the name of path in that directory.
func (r *Review) bareRepositoryOf(path string) (dir, rel string) {
	willExist := func(path string) bool {
		if c := r.Find(path); c != nil {
			return c.New.Mode.Exists()
		}
		return fsx.Probe(path).Exists()
	}
	dir = fsx.Parent(path)
	switch {
	case fsx.Base(dir) == "hooks":
		dir = fsx.Parent(dir)
	case !slices.Contains([]string{"config", "config.worktree", "commondir", "HEAD"}, fsx.Base(path)):
		return "", ""
	}
	if willExist(dir+"/HEAD") && (willExist(dir+"/objects") || willExist(dir+"/commondir")) {
		return dir, path[len(dir)+1:]
	}
	return "", ""
}

// ownStrategies are the merge strategies that are built into git.
var ownStrategies = []string{"ort", "recursive", "resolve", "ours", "subtree"}

// metadataRisk says how a changed file in any git directory could make git run a program, or returns "".
func (r *Review) metadataRisk(c *Change) string {
	dir, rel := r.SplitGitPath(c.Path)
	if bare, name := r.bareRepositoryOf(c.Path); bare != "" && bare != dir {
		dir = bare
		rel = name
		addsHead := rel == "HEAD" && c.Kind() == Added
		if addsHead && r.Find(dir+"/config") == nil && fsx.Probe(dir+"/config").Exists() {
			return "it makes a repository of a directory that has a config file"
		}
	}
	readable := true
	content := func() string {
		data, isText, _ := c.New.Text()
		readable = isText
		return strings.TrimSpace(string(data))
	}
	// A pointer is harmless if it leads into a git directory, all of whose files are judged too.
	leadsOut := func(target string) bool {
		if !filepath.IsAbs(target) {
			target = filepath.Join(fsx.Parent(c.Path), target)
		}
		to, rest := r.SplitGitPath(filepath.Clean(target) + "/HEAD")
		return to == "" || rest != "HEAD"
	}
	switch {
	case fsx.Base(c.Path) == ".git" && leadsOut(strings.TrimPrefix(content(), "gitdir: ")):
		return "it points git at a directory that is not a known repository"
	case dir == "" || rel == "":
	case c.New.Mode.IsLink():
		return "a link inside a git directory can put any file in place of git's own"
	case isHook(rel):
		return "git runs this as a hook"
	case rel == "config" || rel == "config.worktree":
		return configRisk(c, strings.Contains(dir, "/modules/"))
	case rel == "commondir" && leadsOut(content()):
		return "it makes git take its configuration and hooks from elsewhere"
	case strings.HasSuffix(rel, "/strategy") && !slices.Contains(ownStrategies, content()):
		return "continuing the rebase would run a merge strategy that is not git's own"
	case strings.HasSuffix(rel, "git-rebase-todo") || rel == "sequencer/todo":
		for line := range strings.Lines(content()) {
			if words := strings.Fields(line); len(words) > 0 && (words[0] == "exec" || words[0] == "x") {
				return "continuing the rebase would run: " + strings.Join(words[1:], " ")
			}
		}
	}
	if !readable {
		return "git would obey this file, and ws can't read it"
	}
	return ""
}
