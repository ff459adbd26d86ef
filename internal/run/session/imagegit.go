package session

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/sandbox"
	"github.com/ws/ws/internal/state/project"
)

// A task on an image does not see the user's configuration of git. It is given the settings that decide what a commit
// holds, and no other: the rest may hold a login, or name a program that the image lacks.

// These files hold the settings and the user's own ignore list, in the sandbox.
const (
	gitSettingsFile = "/etc/ws/gitconfig"
	gitIgnoreFile   = "/etc/ws/gitignore"
)

const carriedSettings = `^((user|author|committer)\.(name|email)|` +
	`core\.(excludesfile|autocrlf|eol)|init\.defaultbranch)$`

// usersGit is what a task on an image gets of the user's configuration of git.
type usersGit struct {
	settings   string // as a file of configuration
	ignorePath string // the real file of the ignore list; "" if there is none
	isRepos    bool   // the repository's configuration names that file
}

// readUsersGit asks git for the settings in the project's directory, so that conditional includes count.
func (t *task) readUsersGit(ctx context.Context) (u usersGit) {
	p := t.project
	if t.policy.Profile == policy.Untrusted {
		return u
	}
	u.ignorePath = cmp.Or(p.Getenv("XDG_CONFIG_HOME"), p.Home+"/.config") + "/git/ignore"
	// Git fails if nothing is set, or if there is no git.
	items, _ := gitcmd.In(p.Root, p.Env).List(ctx, "config", "-z", "--show-scope", "--get-regexp", carriedSettings)
	for ; len(items) >= 2; items = items[2:] {
		isRepos := items[0] == "local" || items[0] == "worktree"
		key, value, _ := strings.Cut(items[1], "\n")
		if key == "core.excludesfile" {
			u.ignorePath, u.isRepos = t.expandForGit(value), isRepos
		} else if !isRepos { // the task sees the repository's own
			u.settings += gitSetting(key, value)
		}
	}
	u.ignorePath = project.Resolve(u.ignorePath)
	// A repository may come from a stranger, and must not get just any file of the user's into the sandbox.
	looksRight := regexp.MustCompile(`(?i)ignore|exclude`).MatchString(fsx.Base(u.ignorePath))
	if !fsx.Probe(u.ignorePath).IsRegular() || u.isRepos && (!looksRight || fsx.Within(u.ignorePath, p.Root)) {
		u.ignorePath = ""
	}
	return u
}

func (t *task) expandForGit(path string) string {
	if rest, isInHome := strings.CutPrefix(path, "~/"); isInHome {
		return filepath.Join(t.project.Home, rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(cmp.Or(t.project.Repo().Top, t.project.Root), path)
}

// gitSetting returns the lines of configuration that give a key, such as user.name, a value.
func gitSetting(key, value string) string {
	section, name, _ := strings.Cut(key, ".")
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value)
	return fmt.Sprintf("[%s]\n\t%s = \"%s\"\n", section, name, quoted)
}

// files returns the files that give git the settings, or nil if there are none. The task's ~/.gitconfig is to be at the
// path global, and keeps the image's content. It only includes the settings, so that they stay up to date after a task
// has written to it.
func (u usersGit) files(global, images string, isHidden func(path string) bool) []sandbox.File {
	settings, files := u.contents(gitIgnoreFile, isHidden)
	if settings == "" {
		return nil
	}
	return append(files,
		sandbox.File{Path: gitSettingsFile, Content: settings},
		sandbox.File{Path: global, Content: images + "\n" + gitSetting("include.path", gitSettingsFile)},
	)
}

// contents returns the settings as a file of configuration, and the ignore list, if any, as a file at listPath.
func (u usersGit) contents(listPath string, isHidden func(path string) bool) (settings string, list []sandbox.File) {
	if u.ignorePath == "" || isHidden(u.ignorePath) {
		return u.settings, nil
	}
	content, _ := fsx.ReadFile(fsx.Disk, u.ignorePath) // then the user's git can't read it either
	list = []sandbox.File{{Path: listPath, Content: string(content)}}
	return u.settings + gitSetting("core.excludesFile", listPath), list
}

// withIgnoreList returns env with a setting that names the ignore list, if git would not get that from the files: when
// the repository names the real path, or when git reads another global configuration.
func (t *task) withIgnoreList(env []string) []string {
	const variable = "GIT_CONFIG_PARAMETERS"
	readsAnother := policy.Get(env, "GIT_CONFIG_GLOBAL") != "" || fsx.WithinAny(t.project.Home+"/.gitconfig",
		append(t.broughtIn(), t.project.Root))
	if t.usersGit.ignorePath == "" || !t.usersGit.isRepos && !readsAnother {
		return env
	}
	settings := policy.Get(env, variable) + " 'core.excludesfile=" + gitIgnoreFile + "'"
	return policy.Set(env, variable+"="+strings.TrimSpace(settings))
}
