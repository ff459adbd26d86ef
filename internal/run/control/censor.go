package control

import (
	"sync"

	"github.com/ws/ws/internal/base/fault"
	"github.com/ws/ws/internal/base/fsx"
	"github.com/ws/ws/internal/base/text"
	"github.com/ws/ws/internal/git/gitdir"
	"github.com/ws/ws/internal/git/stray"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/run/visibility"
	"github.com/ws/ws/internal/state/ground"
	"github.com/ws/ws/internal/state/project"
)

// censorFor returns what keeps the credentials in a project's repositories from a task with a strict profile.
func censorFor(p *project.Project) *gitdir.Censor {
	return &gitdir.Censor{Config: policy.WithoutTokens, Log: policy.LogWithoutLogins, Objects: straySearch(p).Find}
}

func straySearch(p *project.Project) stray.Search {
	return stray.Search{
		Env:      p.Env,
		Memo:     p.Store.Surveys() + "/stray",
		Hidden:   sync.OnceValue(func() []string { return visibility.Secrets(p) }),
		IsSecret: policy.IsSecretIfUntracked,
		Mirror: func(path string) string {
			if !fsx.Beneath(path, p.Root) {
				return ""
			}
			return p.Ground(ground.Hiding{}).Mirror() + fsx.Rest(path, p.Root)
		},
	}
}

// CheckCensored fails if git's objects have a copy of a hidden file that the latest frozen state could not leave out.
func CheckCensored(p *project.Project) error {
	name := straySearch(p).Exposed()
	if name == "" {
		return nil
	}
	return fault.New(fault.Failed, "git has packed a copy of %s, from a stash or git add, where a task could read it",
		text.Path(name)).
		Next("pop or drop any stash that has it, and run git gc --prune=now; or if the task may read all that git "+
			"holds, add --show %s", text.ShellWord(p.Abbreviate(p.Repo().Common)))
}
