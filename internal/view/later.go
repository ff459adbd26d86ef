//go:build unix

package view

import (
	"github.com/ws/ws/internal/fsx"
	"github.com/ws/ws/internal/policy"
	"github.com/ws/ws/internal/project"
)

// Later tells what a policy hides of the files that appear while a task runs.
type Later struct {
	project *project.Project
	policy  policy.Policy
	tracked func(path string) bool
	// Stores holds the credential stores that there are now.
	Stores []string
}

// AsOfNow returns that for a policy, of which the profile and what it hides and shows count. It walks no directory.
func AsOfNow(p *project.Project, pol policy.Policy) Later {
	stores := policy.Except(pol.Stores(p.User()), resolved(pol.Show))
	return Later{project: p, policy: pol, tracked: trackedBy(p.Repo()), Stores: stores}
}

// Hides reports whether a real file is there that the task must not see.
func (l Later) Hides(path string) bool {
	if fsx.WithinAny(path, l.Stores) {
		return true
	}
	if fsx.WithinAny(path, l.policy.Show) || fsx.HoldsAny(path, l.policy.Show) {
		return false
	}
	return l.policy.Hides(l.project.Root, path, l.tracked) && fsx.Probe(path).Exists()
}
