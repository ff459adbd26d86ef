//go:build linux

package gitstate

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ws/ws/internal/fsx"
)

// Trusted is what real configuration makes git run or obey, outside the git directory too.
type Trusted struct {
	Hooks    []string // directories, and the files that links in them lead to
	Included []string // configuration files
	scripts  []script
}

// script is a word of a configured command that may name a file.
type script struct {
	setting string
	path    string // absolute
	ending  string // if the command may run in another directory, how the path ends
}

// commandKeys matches the settings whose value git runs.
const commandKeys = `hook\..*\.command|filter\..*\.(clean|smudge|process)|diff\..*\.(command|textconv)|diff\.external|merge\..*\.driver|` +
	`core\.(fsmonitor|editor|pager|sshcommand|askpass|gitproxy|alternaterefscommand)|sequence\.editor|credential\.(.*\.)?helper|` +
	`gpg\.(.*\.)?(program|defaultkeycommand)|(diff|merge)tool\..*\.(cmd|path)|interactive\.difffilter|trailer\..*\.(cmd|command)|` +
	`gc\.recentobjectshook|remote\..*\.(uploadpack|receivepack)|pager\..*|alias\..*`

// Add reads a repository's configuration, with the user's and the system's.
func (t *Trusted) Add(ctx context.Context, r Repo) error {
	// Named outright, since git passes over the configuration of another owner's repository in silence.
	git := r.Git("GIT_DIR=" + r.Dir)
	keys := `^(core\.(hookspath|repositoryformatversion|bare)|include(if\..*)?\.path|` + commandKeys + `)$`
	found, err := git.List(ctx, "config", "-z", "--show-origin", "--get-regexp", keys)
	const noneSet = 1
	if err != nil && !exitedWith(err, noneSet) {
		return err
	}
	if !slices.ContainsFunc(found, isWitness) && fsx.Probe(r.Common+"/config").Size > 0 {
		return errors.Join(errors.New("git config did not read the repository's configuration"), err)
	}
	hooks := r.Common + "/hooks"
	for pair := range slices.Chunk(found, 2) {
		origin := absolute(r.Top, strings.TrimPrefix(pair[0], "file:"))
		key, value, _ := strings.Cut(pair[len(pair)-1], "\n")
		var err error
		switch {
		case isWitness(pair[len(pair)-1]):
		case key == "core.hookspath":
			hooks, err = git.resolvePath(ctx, r.Top, value)
		case strings.HasPrefix(key, "include"):
			value, err = git.resolvePath(ctx, fsx.Parent(origin), value)
			t.Included = append(t.Included, value)
		case !strings.HasPrefix(key, "alias.") || strings.HasPrefix(value, "!"):
			t.addScripts(r.Top, git.getenv("HOME"), key, value)
		}
		if err != nil {
			return err
		}
	}
	t.Hooks = append(append(t.Hooks, hooks), linkedHooks(hooks)...)
	if fsx.Base(hooks) == "_" {
		t.Hooks = append(t.Hooks, fsx.Parent(hooks)) // husky's shims run the scripts beside their directory
	}
	return nil
}

// isWitness reports whether a setting is one that git gives every repository. Without
// any, git has failed in a way that its exit status does not tell from finding nothing.
func isWitness(setting string) bool {
	return strings.HasPrefix(setting, "core.repositoryformatversion\n") || strings.HasPrefix(setting, "core.bare\n")
}

// resolvePath returns the file that a path in git's configuration stands for.
func (g Git) resolvePath(ctx context.Context, base, path string) (string, error) {
	path = strings.TrimPrefix(path, ":(optional)")
	if strings.HasPrefix(path, "~") || strings.HasPrefix(path, "%(") {
		expanded, err := g.Line(ctx, "config", "--type=path", "--default", path, "--get", "ws.unset")
		if err != nil {
			return "", err
		}
		path = expanded
	}
	return followed(absolute(base, path)), nil
}

// followed resolves the links in as much of a path as exists.
func followed(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil || path == "/" {
		return resolved
	}
	return filepath.Join(followed(fsx.Parent(path)), fsx.Base(path))
}

// addScripts notes each word of a shell command, quoted or not, as a file that it may run.
func (t *Trusted) addScripts(top, home, setting, command string) {
	words := strings.FieldsFunc(command, func(c rune) bool { return strings.ContainsRune(" \t\n;&|()<>=!\"'`", c) })
	for _, quoted := range regexp.MustCompile(`"[^"]*"|'[^']*'`).FindAllString(command, -1) {
		words = append(words, quoted[1:len(quoted)-1])
	}
	for _, word := range words {
		for _, prefix := range []string{"~/", "$HOME/", "${HOME}/"} {
			if rest, found := strings.CutPrefix(word, prefix); found {
				word = home + "/" + rest
			}
		}
		s := script{setting: setting, path: followed(absolute(top, word))}
		if at := strings.LastIndexByte(word, '$'); at >= 0 {
			_, word, _ = strings.Cut(word[at:], "/")
			word = "./" + word
		}
		if ending := filepath.Clean("/" + word); strings.Contains(word, "/") && ending != "/" {
			s.ending = ending
		}
		t.scripts = append(t.scripts, s)
	}
}

// Runs returns a setting whose command names the file at path; "" if there is none.
func (t *Trusted) Runs(path string) (setting string) {
	for _, s := range t.scripts {
		if path == s.path || s.ending != "" && strings.HasSuffix(path, s.ending) {
			return s.setting
		}
	}
	return ""
}

// linkedHooks returns the files that links in a hooks directory point to, whether or not they exist yet.
func linkedHooks(dir string) (targets []string) {
	targets = []string{followed(dir)}
	entries, _ := os.ReadDir(dir) // what can't be listed, git can't run
	for _, entry := range entries {
		target, err := os.Readlink(dir + "/" + entry.Name())
		if err == nil {
			targets = append(targets, followed(absolute(followed(dir), target)))
		}
	}
	return targets
}
