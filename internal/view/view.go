//go:build unix

// Package view works out, from a policy, what a task is to see: which directories it
// can write to, which real paths are passed through, and what is hidden from it.
//
// It looks at the real files and changes none. How a View is built is up to packages
// snapshot and sandbox.
package view

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/ws/ws/internal/broker"
	"github.com/ws/ws/internal/fault"
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/git/index"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/project"
	"github.com/ws/ws/text"
	"golang.org/x/sys/unix"
)

// View is what a task is to see. All else is the host's, read-only.
type View struct {
	// These are copy-on-write.
	Own       []string // the project, and its git directories
	Cow       []string // what the user added
	Home, Tmp string   // "" if there is none

	// System means that all the rest is copy-on-write too.
	System bool
	// OnImage means that the rest is an image's, and not the host's.
	OnImage bool

	// Blank means that the task is to see nothing of the real home and /tmp.
	Blank bool

	project *project.Project
	policy  policy.Policy
	hidden  []string // without holes for what is shown
	named   []string // those of them that are hidden wholly, whatever they hold
}

// Of returns the view that a policy gives. cow is the workspace's added directories.
func Of(p *project.Project, pol policy.Policy, cow []string) View {
	v := View{Own: p.OwnDirs(), System: slices.Contains(cow, "/"), OnImage: pol.Image != "", project: p, policy: pol}
	v.Cow = slices.DeleteFunc(slices.Clone(cow), func(dir string) bool { return dir == "/" })
	v.Blank = pol.Profile == policy.Untrusted || v.OnImage
	v.Home = existing(p.Home)
	v.Tmp = existing(project.Resolve("/tmp"))
	v.named = pol.Hidden(p.Root, p.Store.Surveys(), trackedBy(p.Repo()))
	v.hidden = slices.Concat(pol.Stores(p.User()), v.named)
	return v
}

func existing(dir string) string {
	if dir == "" || !fsx.Probe(dir).IsDir() {
		return ""
	}
	return dir
}

// trackedBy returns a test for the paths that git tracks. It reads the index only if it is asked.
func trackedBy(repo gitrepo.Repo) func(path string) bool {
	index := sync.OnceValue(func() index.Index {
		index, _ := repo.Index() // if it can't be read, nothing counts as tracked
		return index
	})
	return func(path string) bool {
		return repo.Top != "" && len(index().Lookup(path[len(repo.Top)+1:])) > 0
	}
}

// StandIns returns what to show in place of those hidden files that also hold settings.
func (v View) StandIns(brokered []broker.Credential) []policy.StandIn {
	if v.Blank {
		return nil
	}
	return slices.DeleteFunc(policy.StandIns(v.project.User(), brokered), func(s policy.StandIn) bool {
		return !slices.Contains(v.hidden, s.Path) || fsx.WithinAny(s.Path, v.named)
	})
}

// HasHoles reports whether the user has asked to see something that would be hidden.
func (v View) HasHoles() bool { return len(v.policy.Show) > 0 }

// Shown returns the paths that the user has asked to see.
func (v View) Shown() []string { return resolved(v.policy.Show) }

// Shared returns the real paths that are passed through.
func (v View) Shared() (paths []string, _ error) {
	p := v.project
	for _, path := range v.policy.Share {
		resolved, err := filepath.EvalSymlinks(path)
		if err != nil {
			return nil, fault.New(fault.Usage, "--share: %w", err).Next("create it first, or leave it out")
		}
		if resolved == "/" || resolved == p.Root || fsx.WithinAny(resolved, []string{p.Store.State, "/proc"}) {
			return nil, fault.New(fault.Usage, "%s can't be shared: that would be no sandbox at all", text.Path(path)).
				Next("share only what the task needs")
		}
		paths = append(paths, resolved)
	}
	if v.policy.Profile == policy.Trusted {
		paths = append(paths, v.agentSockets()...)
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// agentSockets returns those of the user's ssh and gpg agents.
func (v View) agentSockets() (sockets []string) {
	const gpgAgent = "/S.gpg-agent"
	runtime := "/run/user/" + strconv.Itoa(os.Getuid())
	candidates := []string{
		v.project.Getenv("SSH_AUTH_SOCK"),
		runtime + "/gnupg" + gpgAgent,
		v.project.Home + "/.gnupg" + gpgAgent,
	}
	for _, path := range candidates {
		if !filepath.IsAbs(path) {
			continue
		}
		resolved := project.Resolve(path)
		if fsx.Probe(resolved).Type() == unix.S_IFSOCK {
			sockets = append(sockets, resolved)
		}
	}
	return sockets
}

// Hidden returns the paths to take out of the task's sight, the state among them.
// shared is what Shared returned, and also is more to hide.
func (v View) Hidden(shared, also []string) []string {
	shown := slices.Concat(shared, v.Own, v.Cow, resolved(v.policy.Show))
	return append(policy.Except(slices.Concat(v.hidden, also), shown), v.project.Store.State)
}

// Concealed returns a test for the paths whose content must not reach the task in any other way, as through a diff.
func (v View) Concealed() func(path string) bool {
	hidden := policy.Except(v.hidden, v.policy.Show)
	return func(path string) bool {
		return fsx.WithinAny(path, hidden) || v.Blank && !fsx.WithinAny(path, v.Own)
	}
}

// Withheld returns a test for the project's paths that must not leave this machine: those that are
// concealed, and those that would be if they were real. tracked goes by the workspace's index.
func (v View) Withheld(tracked func(path string) bool) func(path string, isDir bool) bool {
	concealed, shown := v.Concealed(), v.Shown()
	return func(path string, isDir bool) bool {
		return concealed(path) ||
			!fsx.WithinAny(path, shown) && v.policy.HidesByName(v.project.Root, path, isDir, tracked)
	}
}

func resolved(paths []string) (real []string) {
	for _, path := range paths {
		real = append(real, project.Resolve(path))
	}
	return real
}

// Surroundings returns a text that differs whenever what a policy hides outside the project does.
func Surroundings(p *project.Project, pol policy.Policy) string {
	user := p.User()
	return fmt.Sprintf("%q", [][]string{pol.Stores(user), pol.HiddenByPath(), p.OwnDirs()}) +
		fmt.Sprint(policy.StandIns(user, nil))
}
