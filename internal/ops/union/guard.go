package union

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitrepo"
	"github.com/ws/ws/internal/state/project"
)

// An editor runs git, outside any sandbox, as soon as it opens a directory. So every file that can tell git to run a
// program is guarded: it is served from the real project, or not at all.

// inGitDir lists the guarded files and directories of a git directory, which is any directory that has a HEAD.
var inGitDir = []string{
	"config", "config.worktree", "commondir", "hooks",
	"info/attributes", "rebase-merge/git-rebase-todo", "sequencer/todo",
}

// refuseRebase is served as the pre-rebase hook, since git would otherwise fail at the todo list without saying why.
const refuseRebase = `#!/bin/sh
echo "ws: git can't rebase in a mount, since a task could add commands to the todo list" >&2
echo "ws: next: in the real project, run ws sync -w %[1]s, or git rebase in ws shell -w %[1]s" >&2
exit 1
`

// guard holds what the real repository's configuration says about which other paths are guarded. It is read again at
// most once a second.
type guard struct {
	repo    gitrepo.Repo
	roots   []string // the project, and its git directories
	trusted gitrepo.Trusted
	expires time.Time
}

const guardLife = time.Second

// refresh reads the configuration again if that is due, and reports whether other paths may be guarded now.
func (g *guard) refresh(ctx context.Context, p *project.Project) (hasChanged bool) {
	if time.Now().Before(g.expires) {
		return false
	}
	last := *g
	g.expires = time.Now().Add(guardLife)
	g.repo = p.Repo()
	g.roots = p.OwnDirs()
	if g.repo.Top != "" {
		g.readTrusted(ctx)
	}
	return g.repo.Dir != last.repo.Dir || !slices.Equal(g.roots, last.roots) ||
		!reflect.DeepEqual(g.trusted, last.trusted)
}

func (g *guard) readTrusted(ctx context.Context) {
	var trusted gitrepo.Trusted
	for _, repo := range append(g.repo.Configured(), g.repo) {
		if trusted.Add(ctx, repo) != nil {
			return // git can't work with that configuration either; what was guarded stays so
		}
	}
	g.trusted = trusted
}

// source returns the files from which a path is read: the workspace's, unless the path is guarded.
func (t *Tree) source(path string) files {
	if fsx.Base(path) == ".git" && t.isPointer(path) {
		return madeUp{t, t.pointerText(path), 0o444}
	}
	if fsx.Base(path) == "pre-rebase" && slices.Contains(t.guard.trusted.Hooks, fsx.Parent(path)) {
		return madeUp{t, fmt.Sprintf(refuseRebase, t.workspace.Name), 0o555}
	}
	if t.isAlwaysGuarded(path) || t.mustNotBeLink(path) && t.has(path).IsLink() {
		return realFiles{fsx.Disk}
	}
	return t.view
}

// IsReadOnly reports whether a path is guarded, and so can't be changed.
func (t *Tree) IsReadOnly(path string) bool { return t.source(path) != t.view }

// WouldGuard reports whether a path would be guarded if it held a file of the type that mode gives.
func (t *Tree) WouldGuard(path string, mode fsx.Mode) bool {
	return t.IsReadOnly(path) || fsx.Base(path) == ".git" && !mode.IsDir() || mode.IsLink() && t.mustNotBeLink(path)
}

func (t *Tree) isAlwaysGuarded(path string) bool {
	trusted := &t.guard.trusted
	if fsx.WithinAny(path, trusted.Hooks) || slices.Contains(trusted.Included, path) || trusted.Runs(path) != "" {
		return true
	}
	for at := path; fsx.WithinAny(at, t.guard.roots) && at != "/"; at = fsx.Parent(at) {
		for _, name := range inGitDir {
			if strings.HasSuffix(at, "/"+name) && t.hasHEAD(at[:len(at)-len(name)-1]) {
				return true
			}
		}
	}
	return false
}

// mustNotBeLink reports whether a link at a path could lead git around the guard.
func (t *Tree) mustNotBeLink(path string) bool {
	trusted := &t.guard.trusted
	holdsTrusted := fsx.HoldsAny(path, trusted.Hooks) || fsx.HoldsAny(path, trusted.Included)
	if t.guard.repo.Owner(path, false) != "" || holdsTrusted {
		return true
	}
	leadsToGuarded := func(name string) bool { return strings.HasPrefix(name, fsx.Base(path)+"/") }
	return slices.ContainsFunc(inGitDir, leadsToGuarded) && t.hasHEAD(fsx.Parent(path))
}

func (t *Tree) hasHEAD(dir string) bool {
	if fsx.Base(dir) == ".git" {
		return true // a task could add a HEAD between two of git's reads
	}
	return t.has(dir+"/HEAD").Exists() || fsx.Probe(dir+"/HEAD").Exists()
}
