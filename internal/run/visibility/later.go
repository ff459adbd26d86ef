package visibility

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
	"github.com/ws/ws/internal/state/store"
)

// Later tells which files a policy hides among those that appear while a task runs. A View covers only the files that
// were there at the start.
type Later struct {
	project *project.Project
	policy  policy.Policy
	tracked func(path string) bool
	// Stores lists the credential stores that existed when this value was made.
	Stores []string
}

// AsOfNow returns the Later for a policy. Only the policy's profile, and the paths that it hides and shows, count.
// AsOfNow walks no directory.
func AsOfNow(p *project.Project, pol policy.Policy) Later {
	pol.LacksRepo = p.Repo().Top == ""
	stores := policy.Except(pol.Stores(p.User()), resolved(pol.Show))
	return Later{project: p, policy: pol, tracked: trackedBy(p.Repo()), Stores: stores}
}

// Hides reports whether there is a real file at path that the task must not see.
func (l Later) Hides(path string) bool {
	if fsx.WithinAny(path, l.Stores) {
		return true
	}
	if fsx.WithinAny(path, l.policy.Show) || fsx.HoldsAny(path, l.policy.Show) {
		return false
	}
	return l.policy.Hides(l.project.Root, path, l.tracked) && fsx.Probe(path).Exists()
}

// Clones is View.Clones for the project as it is now. It looks at every directory.
func (l Later) Clones() []string {
	hidden, clones := l.policy.Hidden(l.project.Root, l.project.Store.Surveys(), l.tracked)
	return censoredAmong(clones, hidden, resolved(l.policy.Show))
}

// IsCensored reports whether a path is part of the state or the objects of a clone inside the project. A task with a
// strict profile gets those only from a frozen layer, which has been through a gitdir.Censor.
func (l Later) IsCensored(path string) bool {
	if !l.policy.Strict() || !strings.Contains(path, "/.git/") || !fsx.Beneath(path, l.project.Root) {
		return false
	}
	repo, shown := l.project.Repo(), resolved(l.policy.Show)
	owner := repo.Owner(path, false)
	isClone := owner != repo.Common && policy.IsClone(strings.TrimPrefix(owner, l.project.Root+"/"))
	if !isClone || fsx.WithinAny(owner, shown) || fsx.WithinAny(repo.Common+"/config", shown) {
		return false
	}
	_, rel := repo.Split(path, gitdir.IsReal)
	return gitdir.KindOf(rel) == gitdir.State || gitdir.IsVetted(rel)
}

// CensoredIn returns the entries of some git directories for which IsCensored is true.
func (l Later) CensoredIn(clones []string) (paths []string) {
	for _, dir := range clones {
		names, _ := fsx.Disk.ReadDir(dir) // what can't be listed is hidden whole
		for _, name := range names {
			if l.IsCensored(dir + "/" + name) {
				paths = append(paths, dir+"/"+name)
			}
		}
	}
	return paths
}

// OfRun is AsOfNow for the policy that a run was started with.
func OfRun(p *project.Project, run *store.Run) Later {
	settings := policy.Settings{
		Profile: run.Profile,
		Hide:    text.Convert[string](run.Hide),
		Show:    text.Convert[string](run.Show),
	}
	settings.Share = settings.Show // a run's record has them in one list
	return AsOfNow(p, policy.Policy{Settings: settings})
}

// Hiding returns what a snapshot or any other ground must leave out under the policy. hidden lists the real paths that
// are already known to be hidden.
func (l Later) Hiding(hidden []string) ground.Hiding {
	p, root := l.policy, l.project.Root
	shown := resolved(slices.Concat(p.Show, p.Share))
	slices.Sort(shown)
	shown = slices.Compact(shown)
	hidden = slices.Concat(hidden, l.Stores)
	hidden = slices.DeleteFunc(hidden, func(path string) bool { return !fsx.Within(path, root) })
	hiding := ground.Hiding{Paths: hidden, Hides: func(path string, isDir bool) bool {
		isShown := fsx.WithinAny(path, shown) || fsx.HoldsAny(path, shown)
		return fsx.WithinAny(path, hidden) || l.IsCensored(path) ||
			!isShown && p.HidesByName(root, path, isDir, l.tracked)
	}}
	if p.Strict() || len(p.Hide) > 0 {
		hiding.Key = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%t %q %q", p.Strict(), p.Hide, shown)))[:16]
	}
	return hiding
}
