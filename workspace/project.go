//go:build linux

package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"

	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/gitstate"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/text"
	"github.com/ws/ws/overlay"
)

// Init must be called first thing in main, or TestMain. In a process that this
// package started as a helper, it does the helper's work and never returns.
func Init() {
	fsx.ServeUnlock()
	initialised = true
	serveCollector()
}

var initialised bool

// Options say which project to open. The zero value is what the command line does.
type Options struct {
	Dir     string   // where to look from, and what relative paths start at; default the current directory
	Project string   // the project itself, instead of looking for it
	Env     []string // default os.Environ(); tasks and git get it, and HOME and WS_HOME are read from it
	// NoCollector keeps this program from ever starting the background process that
	// collects garbage about once an hour. Call GC instead.
	NoCollector bool

	// Notify gets things that the user should hear of, such as a recovery.
	Notify func(message string)
	// Progress is called during long work, from any goroutine.
	Progress func(what string, done, total int)
}

// Project is a directory that tasks run over.
type Project struct {
	options Options
	root    string
	dir     string // Options.Dir, resolved
	home    string // "" if there is none
	state   string // of all projects
	store   overlay.Store
}

// Open finds a project. It creates nothing.
func Open(o Options) (*Project, error) {
	if o.Env == nil {
		o.Env = os.Environ()
	}
	if !initialised {
		return nil, fault.New(fault.Usage, "the program has not called workspace.Init").Next("call it first thing in main")
	}
	p := &Project{options: o}
	var err error
	if p.dir, err = directory(cmp.Or(o.Dir, ".")); err != nil {
		return nil, err
	}
	if home := p.getenv("HOME"); filepath.IsAbs(home) {
		if p.home, _ = directory(home); p.home == "/" {
			p.home = ""
		}
	}
	switch xdg := p.getenv("XDG_STATE_HOME"); {
	case p.getenv("WS_HOME") != "":
		p.state = p.getenv("WS_HOME")
	case filepath.IsAbs(xdg):
		p.state = xdg + "/ws"
	case p.home != "":
		p.state = p.home + "/.local/state/ws"
	default:
		return nil, fault.New(fault.Usage, "there is no home directory to keep state in").Next("set WS_HOME to a directory of yours")
	}
	if p.state, err = filepath.Abs(p.state); err != nil {
		return nil, err
	}
	p.state = resolve(p.state)
	if o.Project == "" {
		return p.at(p.search()), nil
	}
	root, err := directory(p.absolute(o.Project))
	if err == nil {
		return p.at(root), nil
	}
	// What is pending in a project that was removed can still be read or dropped.
	if gone := p.at(resolve(p.absolute(o.Project))); gone.Removed() && gone.known() {
		return gone, nil
	}
	return nil, err
}

// Removed reports whether the project's directory is no longer there. It may only have been moved, or unmounted.
func (p *Project) Removed() bool {
	st, err := fsx.Disk.Lstat(p.root)
	return err == nil && !st.Exists()
}

// at returns the project at root, with the same settings as p.
func (p *Project) at(root string) *Project {
	other, sum := *p, sha256.Sum256([]byte(root))
	other.root = root
	other.store = overlay.Store{Dir: p.state + "/projects/" + hex.EncodeToString(sum[:8]), Project: root, KeepBinary: gitstate.IsIndex}
	return &other
}

func directory(path string) (string, error) {
	resolved, err := filepath.Abs(path)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if err != nil {
		return "", fault.New(fault.Usage, "%w", err).Next("name a directory that exists")
	} else if !fsx.Probe(resolved).IsDir() {
		return "", fault.New(fault.Usage, "%s is not a directory", text.Path(path)).Next("name a directory")
	}
	return resolved, nil
}

// resolve follows the links in as much of an absolute path as exists.
func resolve(path string) string {
	if fsx.Probe(path).IsDir() {
		return path
	} else if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

func (p *Project) search() string {
	marked := func(dir string) bool { return fsx.Probe(dir+"/.git").Exists() || fsx.Probe(dir+"/.ws.toml").Exists() }
	inUse := func(dir string) bool {
		if !fsx.Probe(p.at(dir).store.Dir).Exists() {
			return false
		} else if dir == p.dir && !p.knowsAbove(dir) {
			return true // it is the answer either way, so its journal need not be read
		}
		s, err := p.at(dir).read(context.Background())
		return err != nil || len(s.names()) > 0
	}
	for _, found := range []func(string) bool{marked, inUse} {
		for dir := p.dir; dir != p.home && dir != "/"; dir = fsx.Parent(dir) {
			if found(dir) {
				return dir
			}
		}
	}
	return p.dir
}

func (p *Project) knowsAbove(dir string) bool {
	for dir = fsx.Parent(dir); dir != p.home && dir != "/"; dir = fsx.Parent(dir) {
		if fsx.Probe(p.at(dir).store.Dir).Exists() {
			return true
		}
	}
	return false
}

// Root returns the project's absolute path.
func (p *Project) Root() string { return p.root }

func (p *Project) getenv(name string) string { return policy.Get(p.options.Env, name) }

func (p *Project) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(p.dir, path)
}

func (p *Project) repo() gitstate.Repo { return gitstate.Around(p.root, p.home, p.options.Env) }

func (p *Project) notify(message string) {
	if p.options.Notify != nil {
		p.options.Notify(message)
	}
}

func (p *Project) progress(what string) func(done, total int) {
	if p.options.Progress == nil {
		return nil
	}
	return func(done, total int) { p.options.Progress(what, done, total) }
}

// usable refuses the directories that can't be sandboxed.
func (p *Project) usable() error {
	if p.root == "/" || fsx.WithinAny(p.root, []string{"/proc", "/sys", p.state}) || p.root == "/dev" || p.root == "/run" {
		return fault.New(fault.Usage, "%s can't be a project", text.Path(p.root)).Next("change to the project's directory, or name it with --project")
	}
	return nil
}

// Workspace is a named set of pending changes. It exists from its first run
// until an apply or discard leaves nothing in it.
type Workspace struct {
	project *Project
	name    string
}

// Workspace returns the workspace of that name; "" is $WS_WORKSPACE, or else "default".
func (p *Project) Workspace(name string) (*Workspace, error) {
	name = cmp.Or(name, p.getenv("WS_WORKSPACE"), "default")
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	if len(name) > 64 || !strings.Contains(letters, name[:1]) || strings.Trim(name, letters+"._-") != "" {
		return nil, fault.New(fault.Usage, "%.80q is not a workspace name", name).
			Next("use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit")
	}
	return &Workspace{p, name}, nil
}

// Name returns the workspace's name.
func (w *Workspace) Name() string { return w.name }

// Project returns the project that the workspace is over.
func (w *Workspace) Project() *Project { return w.project }

// live is where the workspace keeps what is not a layer:
//
//	lock   held while a command may write
//	keep/  upper directories; between runs they hold only caches
//	tmp/   the upper directory of /tmp
//	run/   the present run's control socket, work directories and copies
func (w *Workspace) live() string { return w.project.store.Dir + "/live/" + w.name }

// flag is how a hint names this workspace.
func (w *Workspace) flag() string {
	if w.name == cmp.Or(w.project.getenv("WS_WORKSPACE"), "default") {
		return ""
	}
	return " -w " + w.name
}
