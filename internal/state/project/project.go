// Package project finds a project, which is the directory that tasks run over. A Project holds what every operation
// needs: the project's directories, the user's environment and configuration, the store, and the way to tell the user
// things. A Workspace adds the name of one workspace.
package project

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/policy/agent"
	"github.com/ws/ws/internal/state/store"
)

// Options says how to find a project, and how to reach the user. workspace.Options documents the fields.
type Options struct {
	Dir         string
	Project     string
	Env         []string
	NoCollector bool
	Notify      func(message string)
	Progress    func(what string, done, total int)
}

// Project is a directory that tasks run over, with the user's settings. Its fields never change once it is open.
type Project struct {
	Root  string   // the real path of the project's directory
	Dir   string   // the directory that relative paths start from
	Home  string   // the user's home directory; "" if there is none
	Env   []string // the user's environment
	Store *store.Store

	options Options
	state   string // the state directory
}

// Open finds the project that o names, or else the project around o.Dir. It creates nothing.
func Open(o Options) (*Project, error) {
	p := &Project{Env: o.Env, options: o}
	if p.Env == nil {
		p.Env = os.Environ()
	}
	var err error
	p.Dir, err = Directory(cmp.Or(o.Dir, "."))
	if err != nil {
		return nil, err
	}
	p.Home = p.findHome()
	p.state, err = p.findState()
	if err != nil {
		return nil, err
	}
	if o.Project == "" {
		return p.At(p.search()), nil
	}
	root, err := Directory(p.Absolute(o.Project))
	if err == nil {
		return p.At(root), nil
	}
	// What is pending in a project that was removed can still be read or dropped.
	gone := p.At(Resolve(p.Absolute(o.Project)))
	if gone.Store.Removed() && gone.Store.Known() {
		return gone, nil
	}
	return nil, err
}

// At returns the project at root, with the same settings as p.
func (p *Project) At(root string) *Project {
	other := *p
	other.Root = root
	other.Store = store.At(p.state, root, p.Notify)
	return &other
}

// All returns every project that has state, including those that were moved or deleted.
func (p *Project) All() (all []*Project, _ error) {
	roots, err := store.Projects(p.state)
	for _, root := range roots {
		all = append(all, p.At(root))
	}
	return all, err
}

func (p *Project) findHome() string {
	if !filepath.IsAbs(p.Getenv("HOME")) {
		return ""
	}
	home, _ := Directory(p.Getenv("HOME")) // a missing directory counts as no home
	if home == "/" {
		return ""
	}
	return home
}

func (p *Project) findState() (string, error) {
	var state string
	switch {
	case p.Getenv("WS_HOME") != "":
		state = p.Getenv("WS_HOME")
	case filepath.IsAbs(p.Getenv("XDG_STATE_HOME")):
		state = p.Getenv("XDG_STATE_HOME") + "/ws"
	case p.Home != "":
		state = p.Home + "/.local/state/ws"
	default:
		return "", fault.New(fault.Usage, "there is no home directory to keep state in").
			Next("set WS_HOME to a directory of yours")
	}
	state, err := filepath.Abs(state)
	if err != nil {
		return "", err
	}
	return Resolve(state), nil
}

// search returns the project's root: the nearest directory, from Dir upward, that holds .git or .ws.toml. Failing that,
// it returns the nearest directory that has a workspace, or else Dir itself.
func (p *Project) search() string {
	var candidates []string
	for dir := p.Dir; dir != p.Home && dir != "/"; dir = fsx.Parent(dir) {
		if fsx.Probe(dir+"/.git").Exists() || fsx.Probe(dir+"/.ws.toml").Exists() {
			return dir
		}
		candidates = append(candidates, dir)
	}
	candidates = slices.DeleteFunc(candidates, func(dir string) bool { return !p.At(dir).Store.Known() })
	if slices.Equal(candidates, []string{p.Dir}) {
		return p.Dir // it is the answer either way, so its journal need not be read
	}
	for _, dir := range candidates {
		state, err := p.At(dir).Store.Current(context.Background())
		if err != nil || len(state.Names()) > 0 {
			return dir
		}
	}
	return p.Dir
}

// Getenv returns a variable of the user's environment.
func (p *Project) Getenv(name string) string { return policy.Get(p.Env, name) }

// Repo returns the git repository that the project is in. It looks again on each call.
func (p *Project) Repo() gitrepo.Repo { return gitrepo.Around(p.Root, p.Home, p.Env) }

// AsGitNames returns the project for the working tree that GIT_DIR and GIT_WORK_TREE name. If they name none, it
// returns p.
func (p *Project) AsGitNames(ctx context.Context) (*Project, error) {
	env, top, err := p.Repo().Named(ctx, p.Dir)
	if err != nil {
		return nil, fault.New(fault.Usage, "GIT_DIR and GIT_WORK_TREE name no working tree: %w", err).
			Next("correct them, or unset them")
	}
	if top == "" {
		return p, nil
	}
	root := top
	isOwnProject := p.options.Project != "" || fsx.Probe(p.ConfigFile()).Exists()
	if isOwnProject && fsx.Beneath(p.Root, top) {
		root = p.Root
	}
	named := p.At(root)
	named.Env = env
	return named, nil
}

// NeedRepo is like Repo, but fails if the project is not in a repository.
func (p *Project) NeedRepo() (gitrepo.Repo, error) {
	repo := p.Repo()
	if repo.Top == "" {
		return repo, fault.New(fault.Usage, "%s is not in a git repository", text.Path(p.Root)).Next("run this in one")
	}
	return repo, nil
}

// OwnDirs returns the project's root, and those of its git directories that lie outside the root.
func (p *Project) OwnDirs() []string {
	dirs := []string{p.Root}
	for _, dir := range p.Repo().Dirs() {
		if !fsx.WithinAny(dir, dirs) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Config reads the user's configuration file and the project's real .ws.toml. A workspace's version of .ws.toml is
// never read, so a task can't change its own policy.
func (p *Project) Config() (c policy.Config, err error) {
	c = policy.Config{Home: p.Home, Root: p.Root, Getenv: p.Getenv}
	dir := p.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(dir) {
		dir = p.Home + "/.config"
	}
	c.User, err = policy.Load(dir + "/ws/config.toml")
	if err != nil {
		return c, err
	}
	c.Project, err = policy.Load(p.ConfigFile())
	if len(c.Project.Agents) > 0 {
		return c, fault.New(fault.Usage, "%s has an [agent] table, which only your own file may have", p.ConfigFile()).
			Next("move it to %s", text.Path(dir+"/ws/config.toml"))
	}
	c.Trusted = c.Project.Hash != "" && c.Project.Hash == p.Store.TrustedHash()
	return c, err
}

// ConfigFile returns the path of the project's own configuration.
func (p *Project) ConfigFile() string { return p.Root + "/.ws.toml" }

// Trust records that the user trusts the project's .ws.toml as it is now. If trusted is false, it revokes the trust.
func (p *Project) Trust(ctx context.Context, trusted bool) error {
	c, err := p.Config()
	if err != nil {
		return err
	}
	if !trusted {
		return p.Store.Trust(ctx, "")
	}
	if c.Project.Hash == "" {
		return fault.New(fault.Usage, "%s has no .ws.toml to trust", text.Path(p.Root)).
			Next("write one first; docs/configuration.md lists the keys")
	}
	return p.Store.Trust(ctx, c.Project.Hash)
}

// User returns the user's home and environment, from which package agent finds agents' files and credential stores.
func (p *Project) User() agent.User { return agent.User{Home: p.Home, Getenv: p.Getenv} }
