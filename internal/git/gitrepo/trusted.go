package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/config"
	"github.com/ws/ws/internal/git/gitcmd"
	"github.com/ws/ws/internal/git/gitdir"
)

// Trusted is the files that the user's real configuration makes git run or obey, in the git directory or outside it. A
// task that changes such a file can run code outside the sandbox. Each list also has the symbolic links that lead to a
// file, since repointing a link replaces the file.
type Trusted struct {
	Hooks    []string // directories, and the files that links in them lead to
	Included []string // configuration files
	scripts  []script
}

// configured is one setting, and the file that it is in.
type configured struct{ origin, key, value string }

// settings lists the configuration, with the arguments that say which.
func settings(ctx context.Context, g gitcmd.Git, which ...string) (all []configured, _ error) {
	items, err := Shared(ctx, fmt.Sprintf("settings %q %q", g.Dir(), which), func() ([]string, error) {
		return g.List(ctx, append([]string{"config", "-z", "--show-origin", "--includes", "--list"}, which...)...)
	})
	for pair := range slices.Chunk(items, 2) {
		key, value, _ := strings.Cut(pair[len(pair)-1], "\n")
		all = append(all, configured{gitdir.Absolute(g.Dir(), strings.TrimPrefix(pair[0], "file:")), key, value})
	}
	return all, err
}

// Add adds what a repository's configuration names, along with the user's and the system's configuration.
func (t *Trusted) Add(ctx context.Context, r Repo) error {
	// GIT_DIR is given, since git would otherwise silently skip the configuration of a repository with another owner.
	git := r.Git("GIT_DIR=" + r.Dir)
	all, err := settings(ctx, git)
	if err != nil {
		return err
	}
	own := r.Common + "/config"
	wasRead := slices.ContainsFunc(all, func(s configured) bool { return s.origin == own })
	if !wasRead && fsx.Probe(own).Size > 0 {
		return errors.New("git config did not read the repository's configuration")
	}
	home := git.Getenv("HOME")
	xdg := cmp.Or(git.Getenv("XDG_CONFIG_HOME"), home+"/.config")
	for _, file := range []string{git.Getenv("GIT_CONFIG_GLOBAL"), home + "/.gitconfig", xdg + "/git/config"} {
		if filepath.IsAbs(file) {
			t.include(file)
		}
	}
	hooks := []string{r.Common + "/hooks"}
	for i := 0; i < len(all); i++ { // it grows
		s := all[i]
		switch {
		case s.key == "core.hookspath":
			dir, err := expandPath(ctx, git, r.Top, s.value)
			if err != nil {
				return err
			}
			hooks = append(hooks, dir)
		case strings.HasPrefix(s.key, "include") && strings.HasSuffix(s.key, ".path"):
			more, err := t.followInclude(ctx, git, s)
			if err != nil {
				return err
			}
			all = append(all, more...)
		default:
			t.scripts = append(t.scripts, scriptsOf(s, r.Top, home)...)
		}
	}
	for _, dir := range hooks {
		if err := t.addHooks(dir); err != nil {
			return err
		}
	}
	return nil
}

// include notes a configuration file, and reports whether it is new.
func (t *Trusted) include(file string) bool {
	chain := linkChain(file)
	isNew := !slices.Contains(t.Included, chain[len(chain)-1])
	t.Included = append(t.Included, chain...)
	return isNew
}

// followInclude notes an included file. If the file is included only on some condition, git has not listed its
// settings, so they are returned. A task can meet such a condition, as by switching branch.
func (t *Trusted) followInclude(ctx context.Context, git gitcmd.Git, s configured) ([]configured, error) {
	file, err := expandPath(ctx, git, fsx.Parent(s.origin), s.value)
	if err != nil {
		return nil, err
	}
	isNew := t.include(file)
	if !isNew || s.key == "include.path" {
		return nil, nil
	}
	if _, err := os.Stat(file); err != nil {
		return nil, nil // git passes over it too
	}
	return settings(ctx, git, "--file", file)
}

// expandPath returns the absolute form of a path in git's configuration.
func expandPath(ctx context.Context, g gitcmd.Git, base, path string) (string, error) {
	path = strings.TrimPrefix(path, ":(optional)")
	if !strings.HasPrefix(path, "~") && !strings.HasPrefix(path, "%(") {
		return gitdir.Absolute(base, path), nil
	}
	expanded, err := g.Line(ctx, "config", "--type=path", "--default", path, "--get", "ws.unset")
	return gitdir.Absolute(base, expanded), err
}

func (t *Trusted) addHooks(dir string) error {
	chain := linkChain(dir)
	dir = chain[len(chain)-1]
	t.Hooks = append(t.Hooks, chain...)
	if fsx.Base(dir) == "_" {
		t.Hooks = append(t.Hooks, fsx.Parent(dir)) // husky's shims run the scripts beside their directory
	}
	hooks, err := fsx.List(dir)
	for _, hook := range hooks {
		if hook.IsLink() {
			t.Hooks = append(t.Hooks, linkChain(dir+"/"+hook.Name)...)
		}
	}
	return err
}

// linkChain returns each symbolic link that an absolute path leads through, and last the resolved path, which need not
// exist.
func linkChain(path string) (chain []string) {
	const mostLinks = 40
	at := "/"
	rest := strings.Split(path, "/")
	for len(rest) > 0 {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil || len(chain) == mostLinks {
			at = next
			continue
		}
		chain = append(chain, next)
		rest = append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			at = "/"
		}
	}
	return append(chain, at)
}

// Configured returns the submodules whose own configuration may make git run something.
func (r Repo) Configured() (submodules []Repo) {
	if r.Top == "" {
		return nil
	}
	_ = fsx.Walk(r.Common+"/modules", func(path string, st fsx.Stat) bool { // usually there is no such directory
		if name := fsx.Base(path); name != "config" || !st.IsRegular() {
			isStorage := name == "objects" || name == "refs" || name == "logs"
			return !isStorage || !fsx.Probe(fsx.Parent(path)+"/HEAD").Exists()
		}
		data, _ := fsx.ReadFile(fsx.Disk, path) // git can't run what it can't read either
		if len(config.RiskySettings(nil, data, true)) == 0 {
			return false
		}
		if submodule := r.Owning(fsx.Parent(path)); submodule.Top != "" {
			submodules = append(submodules, submodule)
		}
		return false
	})
	return submodules
}
