package workspace

import (
	"context"

	"github.com/ws/ws/internal/ops/doctor"
	"github.com/ws/ws/internal/policy"
)

// Diagnosis is the result of one of Doctor's tests.
type Diagnosis struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	// Optional marks a feature that ws can do without, so that its absence does not make the machine unfit.
	Optional bool   `json:"optional"`
	Remedy   string `json:"remedy,omitempty"` // what the user can do if the test failed
}

// Doctor reports what this machine and project support. It also starts real sandboxes over temporary files of its own,
// and tests that they confine a task. It never touches the project.
func (p *Project) Doctor(ctx context.Context) []Diagnosis {
	return convert(doctor.Examine(ctx, p.inner), func(d doctor.Diagnosis) Diagnosis { return Diagnosis(d) })
}

// ShownToAgents lists the paths in home that the agent profile shows to a task, apart from an agent's own files.
func (p *Project) ShownToAgents() ([]string, error) {
	config, err := p.inner.Config()
	if err != nil {
		return nil, err
	}
	resolved, err := config.Resolve(policy.Request{
		Flags:  policy.Settings{Profile: policy.Agent},
		Dir:    p.inner.Dir,
		Assess: func() string { return policy.Agent },
	})
	shown := policy.Except(resolved.Home(p.inner.User(), p.inner.Root).Shown, nil)
	return convert(shown, p.inner.Abbreviate), err
}
