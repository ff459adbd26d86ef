package control

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/config"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/vet"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// censorFor returns what keeps the credentials in a project's repositories from a task with a strict profile. hide
// has the user's own patterns.
func censorFor(p *project.Project, hide []string) *gitdir.Censor {
	users, patterns := policy.Policy{Settings: policy.Settings{Hide: hide}}, ""
	if len(hide) > 0 {
		patterns = fmt.Sprintf(" %.8x", fsx.HashBytes(fmt.Appendf(nil, "%q", hide)))
	}
	hides := func(dir, name string) bool {
		return len(hide) > 0 && users.Hides(p.Root, workingTreeOf(p, dir)+"/"+name, nil)
	}
	return &gitdir.Censor{
		Config: policy.WithoutTokens,
		Log:    policy.LogWithoutLogins,
		Objects: vet.Vetter{
			Layers:   p.Store.Layers,
			Cache:    p.Store.FrozenDir(),
			Stashes:  p.Store.Surveys() + "/stashes",
			Boot:     p.Store.Boot().ID,
			Env:      p.Env,
			IsSecret: policy.IsSecretIfUntracked,
			Hides:    hides,
			Patterns: patterns,
			Notify:   p.Notify,
		},
	}
}

// workingTreeOf returns the directory that has the files of the project's git directory, a submodule's or a clone's.
func workingTreeOf(p *project.Project, dir string) string {
	if repo := p.Repo(); dir == repo.Common {
		return repo.Top
	}
	settings, _ := fsx.ReadFile(fsx.Disk, dir+"/config") // without it, git too takes the directory above
	tree, _ := config.Get(settings, "core.worktree")
	if filepath.IsAbs(tree) {
		return tree
	}
	return filepath.Join(dir, cmp.Or(tree, ".."))
}

// lookForClones notes the clones that the project has now, if a censored view may be about to get a new one among some
// changed paths.
func (r *PausedRun) lookForClones(paths []string) {
	p := r.workspace.Project
	repo := p.Repo()
	mayBringClone := func(path string) bool {
		owner := repo.Owner(path, true)
		return owner != repo.Common && owner != "" || owner == "" && fsx.Probe(path).IsDir()
	}
	if r.Head.WithoutLogins && slices.ContainsFunc(paths, mayBringClone) {
		r.clones = visibility.OfRun(p, r.Head.Run).Clones()
	}
}

// catchUpRequest is CatchUpRequest with the clones that lookForClones has found.
func (r *PausedRun) catchUpRequest(h *store.Head, settings string) catchup.Request {
	request := CatchUpRequest(r.workspace, h, settings)
	request.Clones = append(request.Clones, r.clones...)
	return request
}
