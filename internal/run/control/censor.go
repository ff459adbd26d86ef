package control

import (
	"slices"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/vet"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/catchup"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// censorFor returns what keeps the credentials in a project's repositories from a task with a strict profile.
func censorFor(p *project.Project) *gitdir.Censor {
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
			Notify:   p.Notify,
		},
	}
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
